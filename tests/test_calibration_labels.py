"""The order of classes, labelled rows and columns, the input's precision, and infinite scores."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from scipy import special, stats

import bayesmodels as bm

cal = bm.calibration
CODES = np.tile([0, 1, 1, 0, 1], 4)
P = np.where(np.eye(2)[CODES], 0.9, 0.1)
RIGHT, SWAPPED = -np.log(0.9), -np.log(0.1)


def categorical(categories):
    return pd.Categorical.from_codes(CODES, categories)


def arrow(categories):
    return pa.DictionaryArray.from_arrays(pa.array(CODES), pa.array(categories))


def arrow_series(categories):
    return pd.Series(pd.arrays.ArrowExtensionArray(arrow(categories)))


def enum(categories):
    return pl.Series(np.array(categories)[CODES], dtype=pl.Enum(categories))


def tree(**groups):
    return xr.DataTree.from_dict({name: y.to_dataset(name="y") for name, y in groups.items()})


@pytest.mark.parametrize(
    ("make", "categories", "expected"),
    [
        (categorical, ["low", "high"], RIGHT),
        (enum, ["low", "high"], RIGHT),
        (categorical, [2, 1], RIGHT),
        (categorical, [0.5, 0.25], RIGHT),
        (categorical, [1, 0], SWAPPED),  # column numbers
        (categorical, [True, False], SWAPPED),
        (arrow, ["low", "high"], SWAPPED),
        (arrow_series, [1, 0], SWAPPED),
        (lambda categories: pa.table({"y": arrow(categories)}), [1, 0], SWAPPED),
    ],
)
def test_unsorted_categories_are_warned_of_unless_their_order_is_given(make, categories, expected):
    labels = make(categories)
    for unnamed in (P, P[:, 1], pd.DataFrame(P)):
        with pytest.warns(UserWarning, match="not sorted.*classes=") as caught:
            assert cal.nll(unnamed, labels) == pytest.approx(expected)
        assert [warning.filename for warning in caught] == [__file__]
    assert cal.nll(P, labels, classes=categories) == pytest.approx(RIGHT)
    assert cal.nll(pd.DataFrame(P, columns=categories), labels) == pytest.approx(RIGHT)
    assert cal.nll(P, make(sorted(categories))) == pytest.approx(RIGHT)


def test_every_reader_of_labels_warns():
    labels, z = categorical([1, 0]), np.linspace(-3, 2, 20)
    drawn = tree(predictions=xr.DataArray(np.tile(CODES, (1, 9, 1)), dims=("chain", "draw", "i")))
    for call in (
        lambda: bm.decide.error_curve(P, labels),
        lambda: cal.fit_vector(z, labels),
        lambda: cal.BayesianTemperature(1).log_likelihood(labels, logits=z),
        lambda: cal.smooth_labels(labels),
        lambda: cal.brier(drawn, labels),
        lambda: bm.LogisticRegression().mle(arrow(["low", "high"])),
    ):
        with pytest.warns(UserWarning, match="classes="):
            call()
    assert cal.brier(drawn, categorical([1, 2])) == 0
    assert np.array_equal(cal.smooth_labels(categorical(["low", "high"]), epsilon=0.2).round(9), P)


def test_categories_count_where_a_class_is_absent():
    p = np.array([[0.7, 0.2, 0.1], [0.2, 0.7, 0.1]])
    assert cal.nll(p, pd.Categorical([1, 2], [1, 2, 3])) == pytest.approx(-np.log(0.7))
    assert cal.nll(p, [1, 2]) > 1


def test_refits_of_a_temperature_keep_the_order_of_its_classes():
    rng = np.random.default_rng(0)
    z = rng.normal(0, 2, 200)
    codes = (rng.random(200) < special.expit(z)).astype(int)
    labels = pd.Categorical.from_codes(codes, ["low", "high"])

    def refits(y):
        spec = cal.BayesianTemperature()
        return bm.bootstrap.parametric(spec, y, logits=z, draws=5, random_seed=0).replicates

    with pytest.warns(UserWarning, match="not sorted"):
        assert np.array_equal(refits(labels), refits(codes))


def test_labels_in_another_position_are_refused():
    y = pd.DataFrame({"a": [0.0, 1, 2], "b": [5.0, 6, 7]}, pd.Index([2001, 2002, 2003]))
    coords = {"year": y.index, "series": y.columns}
    drawn = xr.DataArray(np.tile(y, (4, 1, 1)), coords, ("draw", "year", "series"))
    columns = pd.DataFrame(np.tile(y["a"], (4, 1)), columns=y.index)
    exact = bm.LinearRegression(1, 0, 9).posterior(y["b"], x=y[["a"]])
    scaler = cal.fit_temperature(
        pd.DataFrame(P, columns=y.columns) * 2, CODES ^ (np.arange(20) < 3)
    )
    assert cal.crps(drawn, y) == cal.crps(columns, y["a"]) == 0
    assert cal.crps(drawn.expand_dims("chain").stack(sample=("chain", "draw")), y) == 0
    assert cal.log_score(exact.predictive(y[["a"]]), y["b"]) < 2
    states = bm.LocalLevel(1, 1).smooth(y["a"])
    for call in (
        lambda: cal.crps(drawn, y[["b", "a"]]),
        lambda: cal.crps(columns, y["a"].set_axis(y.index + 1)),
        lambda: cal.pit(stats.norm(y["a"]), y["a"][::-1]),
        lambda: cal.pit(exact.predictive(y[["a"]]), y["b"][::-1]),
        lambda: cal.pit(bm.decide.average_predictive([exact], x=y[["a"]]), y["b"][::-1]),
        lambda: cal.nll(pd.DataFrame(P, columns=["b", "a "]), categorical(["a", "b"])),
        lambda: scaler(y.set_axis(["b", "a "], axis=1)),
        lambda: bm.plots.joint(exact, mark=pd.Series(1.0, exact.coords("weights")["term"][::-1])),
        lambda: bm.plots.states(states, y["a"][::-1]),
    ):
        with pytest.raises(ValueError, match=r"paired with .* by position"):
            call()
    numbered = y["a"].reset_index(drop=True)
    with pytest.warns(UserWarning, match="to_numpy"):
        cal.pit(stats.norm(numbered), numbered[::-1])


def test_named_axes_are_found_by_name():
    p = xr.DataArray(np.random.default_rng(0).random((3, 3)), dims=("obs", "draw"))
    assert np.allclose(bm.decide.information_gain(p), bm.decide.information_gain(p.values.T))
    coins = {"a": bm.Coin().posterior("H"), "b": bm.Coin(2, 2).posterior("H")}
    prior = xr.DataArray([3, 1], {"model": ["b", "a"]})
    found = bm.decide.model_probabilities(coins, prior=prior)["probability"]
    assert found["b"] == pytest.approx(0.75)


@pytest.mark.parametrize("kind", [np.float16, np.float32])
def test_tolerances_follow_the_precision(kind):
    step = float(np.finfo(kind).eps)
    p = np.array([[0.5 + 2 * step, 0.25, 0.25], [1 + step, 0, 0]], kind)
    for given in (p, pd.DataFrame(p), list(p)):
        assert cal.brier(given, [0, 0]) == pytest.approx(0.1875, abs=2 * step)
    assert bm.decide.information_gain(np.stack([p, p])).max() < 1e-9
    edges = np.array([0.1, 0.2, 0.3, 0.6, 0.7], kind)
    counts = cal.reliability(edges, [0, 0, 1, 1, 1], bins=10)["count"]
    assert list(counts.index[counts > 0]) == [1, 2, 3, 6, 7]
    assert len(bm.decide.error_curve(np.array([0.3, 0.7, 0.4, 0.6], kind), [0, 1, 1, 0])) == 2
    with pytest.raises(ValueError, match="sum to 1"):
        cal.brier(np.array([[0.51, 0.25, 0.25]], kind), [0])


def test_double_precision_gets_no_slack_of_half_precision():
    with pytest.raises(ValueError, match="between 0 and 1"):
        cal.brier([1 + 2**-10, 0.5], [1, 0])


def test_a_score_that_is_not_finite_has_its_reason():
    drawn = xr.DataArray(np.zeros((1, 30, 2), int), dims=("chain", "draw", "obs"))
    for call, value, reason in [
        (lambda: cal.log_score(stats.expon(), [1, -1]), np.inf, "position 1.*outside"),
        (lambda: cal.log_score(drawn, [0, 3]), np.inf, "none of the 30 draws"),
        (lambda: cal.log_score(stats.gamma(0.5), [0, 1]), -np.inf, "density is infinite"),
        (lambda: cal.nll(tree(predictions=drawn), [0, 1]), np.inf, "no predictive draw"),
        (lambda: cal.report([0, 0.5], [1, 1]).table["value"]["nll"], np.inf, "probability 0"),
        (lambda: cal.report(drawn, [0, 3]).table["value"]["log_score"], np.inf, "none of"),
    ]:
        with pytest.warns(RuntimeWarning, match=reason):
            assert call() == value


@pytest.mark.parametrize("call", [cal.pit, cal.nll, cal.log_score])
def test_advice_on_missing_groups_suits_the_tree(call):
    def advice(dim, **attrs):
        idata = tree(observed_data=xr.DataArray([0.0, 1.0], dims=dim))
        idata.attrs = attrs
        with pytest.raises(ValueError, match="group") as caught:
            call(idata)
        return str(caught.value)

    assert "pm." not in advice("time", bayesmodels_format=1)
    assert advice("a::time").index("spec.sample(y)") < advice("a::time").index("pm.")
    assert "model=model" in advice("obs")
    assert "spec.sample" not in advice("obs")


def test_column_names_that_point_to_other_classes_are_warned_of():
    answers = categorical(["no", "yes"])
    for names, labels in [
        (["No", "Yes"], answers),
        (["p_no", "p_yes"], answers),
        (["p0", "p1"], CODES),
    ]:
        table = pd.DataFrame(P, columns=names)
        assert cal.nll(table, labels) == cal.nll(table[names[1]], labels) == pytest.approx(RIGHT)
        for turned in (table[names[::-1]], table[names[:1]], table[names[0]]):
            with pytest.warns(UserWarning, match="taken as those of the class.*classes="):
                assert cal.nll(turned, labels) == pytest.approx(SWAPPED)
    assert cal.nll(pd.DataFrame(P, columns=["p1", "p2"]), CODES) == pytest.approx(RIGHT)
