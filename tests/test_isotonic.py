"""Isotonic calibration, against scikit-learn and a published decomposition."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.isotonic import IsotonicRegression

import bayesmodels as bm

cal = bm.calibration


def votes(count, rows=300, seed=0):
    """The shares of ten trees' votes, with ties, zeros and ones; and labels that they overstate."""
    rng = np.random.default_rng(seed)
    truth = rng.dirichlet(np.full(count, 0.4), rows)
    return rng.multinomial(10, truth) / 10, rng.multinomial(1, 0.7 * truth + 0.3 / count).argmax(1)


def oracle(claims, hits, new):
    return IsotonicRegression(out_of_bounds="clip").fit(claims, hits).predict(new)


@pytest.mark.parametrize("squeeze", [0, 0.2])
def test_two_classes_agree_with_scikit_learn(squeeze):
    p, y = votes(2)
    claims, new = squeeze / 2 + (1 - squeeze) * p[:, 1], np.linspace(0, 1, 201)
    expected = oracle(claims, y, new)
    both = np.column_stack([1 - claims, claims])
    for scaler in (cal.fit_isotonic(claims, y), cal.fit_isotonic(both, y)):
        assert np.allclose(scaler(new), expected)
        assert np.allclose(scaler(np.column_stack([1 - new, new])).T, [1 - expected, expected])
    assert not np.allclose(new, expected, atol=0.05)


def test_several_classes_are_fitted_against_the_rest():
    (p, y), new = votes(4), np.random.default_rng(1).dirichlet(np.ones(4), 50)
    each = np.column_stack([oracle(p[:, k], y == k, new[:, k]) for k in range(4)])
    found = cal.fit_isotonic(p, y)(new)
    assert np.allclose(found, each / each.sum(axis=1, keepdims=True))
    assert not np.allclose(found, each)


def test_ties_are_pooled_by_their_counts():
    scaler = cal.fit_isotonic([0.2, 0.2, 0.2, 0.2, 0.7], [0, 1, 1, 1, 0])
    assert scaler([0.2, 0.7]) == pytest.approx([0.6, 0.6])  # unweighted, it would be 0.375
    assert cal.fit_isotonic([0.5, 0.5], [0, 1])([0, 0.5, 1]).tolist() == [0.5] * 3


def test_zeros_and_ones_come_out_exact_and_a_row_of_zeros_is_uniform():
    wide = np.array(
        [[0.4, 0.3, 0.3, 0], [0, 0.4, 0.3, 0.3], [0.3, 0, 0.4, 0.3], [0.3, 0.3, 0, 0.4]]
    )
    scaler = cal.fit_isotonic(wide, range(4))
    assert (scaler(wide) == np.eye(4)).all()
    assert scaler([[0.3, 0.3, 0.3, 0.1]]).tolist() == [[0.25] * 4]


def test_tiny_probabilities_are_interpolated():
    assert cal.fit_isotonic([0, 2e-320], [0, 1])([1e-320]) == pytest.approx(0.5)


def test_rain_in_niamey(case):
    rain = case("calibration_niamey_rain")
    y = rain.data["obs"]
    for name, known in rain.reference["computed_with_scipy_isotonic_regression"].items():
        p = rain.data[name]
        gain = cal.brier(p, y) - cal.brier(cal.fit_isotonic(p, y)(p), y)
        assert gain == pytest.approx(known["mcb"], abs=1e-9)
        assert gain > 0.01


def test_labels_and_columns_are_read_as_for_a_temperature():
    p, y = votes(3)
    names, expected = np.array(["c", "a", "b"]), cal.fit_isotonic(p[1:], y[1:])(p)
    table, labels = pd.DataFrame(p, columns=names), [None, *names[y[1:]].tolist()]
    scaler = cal.fit_isotonic(table, labels)
    assert scaler.classes == ("c", "a", "b")
    assert (scaler(pl.from_pandas(table)) == expected).all()
    assert (cal.fit_isotonic(p, labels, classes=names)(p) == expected).all()
    with pytest.raises(ValueError, match="in the order of the fit"):
        scaler(table[["a", "b", "c"]])
    with pytest.raises(ValueError, match="one column for each of the 3 classes"):
        scaler(p[:, 0])


@pytest.mark.parametrize("fit", [cal.fit_isotonic, cal.fit_temperature, cal.fit_vector])
def test_a_table_of_one_column_is_that_column(fit):
    table, y = pd.DataFrame({"p": [0.1] * 3 + [0.9] * 3}), [0, 0, 1, 0, 1, 1]
    assert (fit(table, y)(table) == fit(table["p"], y)(table["p"])).all()


def test_it_prints_pickles_and_plots():
    p, y = votes(3)
    scaler = cal.fit_isotonic(p, y)
    data = pickle.dumps(scaler)
    assert b"_isotonic" not in data
    assert (pickle.loads(data)(p) == scaler(p)).all()
    assert repr(scaler) == f"IsotonicScaler(levels={[len(set(v)) for v in scaler.values]})"
    with pytest.warns(RuntimeWarning, match="is inf"):
        before, after = scaler.plot(p, y)
    assert before.get_title().startswith("Before: NLL inf")
    assert after.get_title().startswith(f"After: NLL {cal.nll(scaler(p), y):.3f}")


def test_an_absent_class_is_announced():
    with pytest.warns(RuntimeWarning, match=r"no row of the class\(es\) \[1\]"):
        assert cal.fit_isotonic([0.2, 0.9], [0, 0])([1.0]) == 0


@pytest.mark.parametrize(
    ("probabilities", "labels", "message"),
    [
        ([-2.0, 3.0], [0, 1], "probabilities .* look like logits"),
        ([0.2, np.nan], [0, 1], "probabilities must have no missing"),
        ([[0.2, 0.2], [0.5, 0.5]], [0, 1], "probabilities must sum to 1"),
        ([0.2, 0.3], [0], "labels must have one entry for each"),
        ([0.2, 0.3], [None, None], "labels must have an observed value"),
    ],
)
def test_bad_input_is_refused(probabilities, labels, message):
    with pytest.raises(ValueError, match=message):
        cal.fit_isotonic(probabilities, labels)


def test_the_other_scalers_point_here_for_zeros():
    with pytest.raises(ValueError, match="fit_isotonic"):
        cal.fit_temperature(*votes(3), probabilities=True)
