"""Measures of class probabilities, from arrays."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from sklearn import metrics
from sklearn.calibration import calibration_curve

from bayesmodels import calibration as cal
from bayesmodels.exact.counts import poisson_binomial
from tests.oracles import calibration as oracle


def classified(n=400, k=4, seed=0, sharpen=1.0):
    rng = np.random.default_rng(seed)
    logits = rng.normal(0, 2, (n, k))
    labels = (logits + rng.gumbel(size=(n, k))).argmax(axis=1)
    return special.softmax(sharpen * logits, axis=1), labels


@pytest.mark.parametrize("part", ["validation", "test"])
@pytest.mark.parametrize("when", ["before", "after"])
def test_cifar_scores(case, part, when):
    cifar = case("calibration_cifar10")
    table, expected = getattr(cifar, part), cifar.reference[part][when]
    temperature = cifar.reference["temperature"] if when == "after" else 1
    p, y = special.softmax(table.iloc[:, 1:].to_numpy() / temperature, axis=1), table["label"]
    found = {"nll": cal.nll(p, y), "brier": cal.brier(p, y)}
    found |= {f"ece_{bins}": cal.ece(p, y, bins=bins) for bins in (10, 15)}
    assert found == pytest.approx({key: expected[key] for key in found}, abs=1e-7)


@pytest.mark.parametrize("forecast", ["Logistic", "EMOS", "ENS", "EPC"])
def test_niamey_decomposition(case, forecast):
    rain = case("calibration_niamey_rain")
    expected = rain.reference["computed_with_scipy_isotonic_regression"][forecast]
    parts = cal.brier_decomposition(rain.data[forecast], rain.data["obs"])
    assert parts == pytest.approx([expected[k] for k in ("brier", "mcb", "dsc", "unc")], abs=1e-9)


def test_scores_agree_with_scikit_learn():
    p, y = classified()
    assert cal.nll(p, y) == pytest.approx(metrics.log_loss(y, p))
    assert cal.brier(p, y) == pytest.approx(metrics.brier_score_loss(y, p))
    assert cal.brier(p[:, 0], y == 0) == pytest.approx(metrics.brier_score_loss(y == 0, p[:, 0]))
    for strategy in ("uniform", "quantile"):
        table = cal.reliability(p[:, 0], y == 0, bins=8, strategy=strategy)
        curve = calibration_curve(y == 0, p[:, 0], n_bins=8, strategy=strategy)
        np.testing.assert_allclose(table[["accuracy", "confidence"]].T, curve)
        assert cal.mce(p[:, 0], y == 0, 8, strategy=strategy) == pytest.approx(
            np.abs(np.subtract(*curve)).max()
        )


def test_multiclass_errors_follow_their_definitions():
    p, y = classified()
    assert cal.ece(p, y) == pytest.approx(oracle.ece(p.max(axis=1), p.argmax(axis=1) == y, 15))
    each = [oracle.ece(p[:, k], y == k, 15) for k in range(4)]
    assert cal.classwise_ece(p, y) == pytest.approx(np.mean(each))
    parts = cal.brier_decomposition(p, y)
    assert parts.uncertainty == pytest.approx(1 - np.sum((np.bincount(y) / len(y)) ** 2))
    assert min(parts) > 0


@given(
    st.lists(st.tuples(st.integers(0, 100), st.booleans()), min_size=1, max_size=30),
    st.sampled_from([1, 4, 5, 10, 15, 20, 25, 50, 100]),
    st.sampled_from([np.float32, np.float64]),
)
def test_claims_on_an_edge_fall_below_it(rows, bins, dtype):
    percent, true = np.transpose(rows)
    p = (percent / 100).astype(dtype)
    assert cal.ece(p, true, bins) == pytest.approx(oracle.ece(p, true, bins), abs=1e-6)


def test_empty_bins_and_certainty():
    table = cal.reliability([0.0, 0.3, np.nextafter(0.3, 1), 1.0], [0, 1, 0, 1], bins=10)
    assert table["count"].tolist() == [1, 0, 1, 1, 0, 0, 0, 0, 0, 1]
    assert table["accuracy"].isna().tolist() == (table["count"] == 0).tolist()
    assert cal.nll([0.0, 1.0], [0, 1]) == cal.ece([0.0, 1.0], [0, 1]) == 0
    with pytest.warns(RuntimeWarning, match="nll is inf for 1 of the 2 .* probability 0"):
        assert cal.nll([0.0, 1.0], [1, 1]) == np.inf
    with pytest.warns(RuntimeWarning, match="nll is inf"):
        assert cal.report([0.0, 1.0], [1, 1]).p_value < 0.001
    assert cal.report([0.0, 1.0], [0, 1]).p_value == 1


def test_equal_counts_keep_ties_together():
    p, y = np.repeat([0.2, 0.5, 0.9], [10, 80, 10]), np.arange(100) >= 50
    table = cal.reliability(p, y, bins=10, strategy="quantile")
    assert table["count"].tolist() == [10, 80, 10]
    shuffle = np.random.default_rng(0).permutation(100)
    pd.testing.assert_frame_equal(
        table, cal.reliability(p[shuffle], y[shuffle], bins=10, strategy="quantile")
    )
    assert cal.reliability([0.5] * 4, [0, 1, 0, 1], strategy="quantile")["count"].tolist() == [4]


@pytest.mark.parametrize("n", [1, 2, 7])
def test_the_band_rests_on_the_exact_count(n):
    chances = np.random.default_rng(n).random(n)
    masses = oracle.successes(chances)
    np.testing.assert_allclose(poisson_binomial.pmf(chances), masses, atol=1e-15)
    band = cal.reliability(chances, np.ones(n), bins=1, prob=0.8).iloc[0]
    expected = np.searchsorted(masses.cumsum(), [0.1, 0.9]) / n
    assert band[["band_low", "band_high"]].tolist() == pytest.approx(expected)


@pytest.mark.parametrize("slope", [1.0, 0.8, 0.4])
def test_ece_interval_covers_and_the_test_holds_its_level(slope):
    rng, runs = np.random.default_rng(1), 150
    truth = (1 - slope) / 4  # the mean of |p − (½ + slope·(p − ½))| for uniform p
    tests = []
    for _ in range(runs):
        p = rng.random(400)
        y = rng.random(400) < 0.5 + slope * (p - 0.5)
        tests.append(cal.ece_test(p, y, bins=4, draws=199, random_seed=rng))
    tests, margin = pd.DataFrame(tests), 3 * np.sqrt(0.09 / runs)
    assert ((tests["low"] <= truth) & (truth <= tests["high"])).mean() > 0.9 - margin
    rejected = (tests["p_value"] <= 0.1).mean()
    if slope == 1:
        assert abs(rejected - 0.1) < margin
        assert tests["expected"].mean() == pytest.approx(tests["ece"].mean(), rel=0.1)
    if slope == 0.4:
        assert rejected > 0.95
        assert tests["low"].mean() > truth / 2


def test_labels_in_every_form():
    p, y = classified(k=3)
    names, expected = np.array(["owl", "cat", "dog"]), cal.nll(p, y)
    assert cal.nll(p, names[y], classes=names) == expected
    with pytest.warns(UserWarning, match="not sorted"):
        assert cal.nll(p, pd.Categorical(names[y], names)) == expected
    assert cal.nll(pd.DataFrame(p, columns=names), pd.Series(names[y])) == expected
    assert cal.nll(pl.DataFrame(p, schema=list(names)), pl.Series(names[y])) == expected
    assert cal.nll(p, y + 1, classes=[1, 2, 3]) == cal.nll(p, y[:, None] * 1.0) == expected
    assert cal.nll(p[:, :1], y == 0) == cal.nll(p[:, 0], pd.array(y == 0, "Int8"))
    with pytest.warns(UserWarning, match="sorted order"):
        assert cal.nll(p[:, [1, 2, 0]], names[y]) == expected


def test_a_class_may_be_absent_and_a_label_missing():
    p, y = classified(k=3)
    there = y != 1
    assert cal.nll(p[there], y[there]) == pytest.approx(
        metrics.log_loss(y[there], p[there], labels=[0, 1, 2])
    )
    gappy = pd.Series(y, dtype="Int64").where(there)
    assert cal.ece(p, gappy) == cal.ece(p[there], y[there])
    assert cal.report(p, gappy).gaps == np.sum(~there)


def test_rounded_rows_are_accepted_as_they_are():
    p, y = classified(k=100, sharpen=0.3)
    for rounded in (p.round(3), p.astype(np.float32), p.round(3).astype(np.float32)):
        assert cal.brier(rounded, y) == pytest.approx(np.sum((rounded - np.eye(100)[y]) ** 2) / 400)
    with pytest.raises(ValueError, match="sum to 1"):
        cal.brier(0.97 * p, y)


@pytest.mark.parametrize(
    ("p", "y", "message"),
    [
        ([[2.0, -1.0]], [0], "logits"),
        ([-0.4, 2.2], [0, 1], "logits"),
        ([[30, 70]], [0], "percentages"),
        ([30, 70], [0, 1], "percentages"),
        ([[0.2, 0.3]], [0], "row 0 sums to 0.5"),
        ([0.2, np.nan], [0, 1], "missing"),
        ([], [], "at least one row"),
        ([0.2, 0.4], [0], "one entry for each"),
        ([0.2, 0.4], [1, 2], "classes="),
        ([0.2, 0.4], [-1, 1], "classes="),
        ([0.2, 0.4], ["a", "a"], "classes="),
        ([0.2, 0.4], [0.5, 1], "class labels"),
        ([0.2, 0.4], [None, None], "observed value"),
        ([[0.2, 0.8]] * 2, [[0, 1]] * 2, "argmax"),
        (pd.Series([0.2, 0.4], [1, 0]), pd.Series([0, 1]), "same index"),
    ],
)
def test_bad_input_is_named(p, y, message):
    with pytest.raises(ValueError, match=message):
        cal.ece(p, y)


def test_bad_options_are_named():
    for options in ({"bins": 0}, {"bins": 10**12}, {"strategy": "even"}, {"loo": True}):
        with pytest.raises((ValueError, TypeError), match=next(iter(options))):
            cal.ece([0.5], [1], **options)


def test_report_tells_calibrated_from_overconfident():
    good, bad = (cal.report(*classified(2000, sharpen=s)) for s in (1, 2))
    assert good.p_value > 0.01 > bad.p_value
    assert "no sign" in repr(good)
    assert "miscalibrated" in bad._repr_html_()
    assert bad.table.loc["nll", "value"] == cal.nll(*classified(2000, sharpen=2))
    assert bad.plot().get_xlabel() == "confidence"
