"""Whatever carries labels is matched by them, or refused."""

import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import bayesmodels as bm

X = np.random.default_rng(1).normal(size=(30, 2))
Y = X @ [2, -1] + np.random.default_rng(2).normal(size=30)
FITTED = np.c_[np.ones(30), X] @ np.linalg.lstsq(np.c_[np.ones(30), X], Y)[0]
TABLE, NUMBERED = pd.DataFrame(X, columns=["a", "b"]), pd.DataFrame(X)
NILE = bm.datasets.nile()
LINE = bm.LinearRegression(noise_sd=1, prior_sd=np.inf)


def predict(fitted, new):
    return LINE.posterior(Y, x=fitted).predictive(x=new).mean()


@pytest.mark.parametrize(
    ("fitted", "new"),
    [
        (NUMBERED, NUMBERED[[1, 0]]),
        (NUMBERED, NUMBERED[[1, 0]].rename(columns=str)),
        (NUMBERED, NUMBERED.iloc[0][::-1]),
        (NUMBERED[[1, 0]], NUMBERED),
        (NUMBERED[[1, 0]], NUMBERED.iloc[0]),
        (TABLE, pa.table(TABLE[["b", "a"]])),
        (TABLE, pa.record_batch(TABLE[["b", "a"]])),
        (pa.table(TABLE), TABLE[["b", "a"]]),
        (TABLE, TABLE[["b", "a"]].to_records(index=False)),
        (TABLE, TABLE[["b", "a"]].to_dict("records")),
        (TABLE, [row[::-1] for _, row in TABLE.iterrows()]),
        (TABLE, next(TABLE[["b", "a"]].itertuples(index=False))),
        (TABLE, TABLE.iloc[0][::-1].rename("first")),
        (TABLE, X),
        (X, TABLE),
    ],
)
def test_new_rows_are_matched_by_their_columns(fitted, new):
    mean = predict(fitted, new)
    np.testing.assert_allclose(mean, FITTED[: len(mean)])


@pytest.mark.parametrize(
    ("fitted", "new"),
    [
        (TABLE, pd.Series({"b ": 1.0, "a": 2.0})),
        (TABLE, pd.Series({"c": 1.0, "d": 2.0})),
        (TABLE, pa.table({"a": [1.0], "c": [2.0]})),
        (NUMBERED, NUMBERED.rename(columns={0: 1, 1: 2})),
    ],
)
def test_new_rows_that_lack_a_column_are_refused(fitted, new):
    with pytest.raises(ValueError, match="x lacks the column"):
        predict(fitted, new)


def test_numbered_columns_beside_a_plain_array_keep_their_places_with_a_warning():
    with pytest.warns(UserWarning, match=r"numbered \['1', '0'\].*to_numpy"):
        np.testing.assert_allclose(predict(X[:, ::-1], NUMBERED[[1, 0]]), FITTED)


def test_a_fit_remembers_that_its_columns_were_numbered():
    idata = LINE.sample(Y, x=NUMBERED, draws=20, random_seed=1, quiet=True)
    same, swapped = (
        LINE.sample_predictive(idata, x=x, random_seed=1)["predictions/y"]
        for x in (NUMBERED, NUMBERED[[1, 0]])
    )
    xr.testing.assert_equal(same, swapped)


def level(offset):
    return bm.LinearGaussianSSM(1, 1, 100, 15000, observation_offset=offset)


DAM = pd.Series(-250.0 * (NILE.index >= 1899), NILE.index)
MOVES = pd.DataFrame([[0.9, 0.1], [0.3, 0.7]], ["calm", "storm"], ["calm", "storm"])
COV = pd.DataFrame([[2.0, 0.5], [0.5, 1]], ["a", "b"], ["a", "b"])
MU = pd.Series({"a": 0.0, "b": 3})
RATES = pd.Series({"calm": 2.0, "storm": 9})
e = bm.emissions

# Each makes a spec from a labelled argument, and has the data to go with it.
CASES = {
    "mu": (lambda v: bm.PPCA(1, [1, 2], v, 1), MU, TABLE),
    "given": (lambda v: bm.PPCA(1, [1, 2], noise_sd=1).given(mu=v), MU, TABLE),
    "loadings": (lambda v: bm.PPCA(1, v, 0, 1), MU, TABLE),
    "loadings frame": (lambda v: bm.PPCA(1, v, 0, 1), MU.to_frame(), TABLE),
    "DataArray": (lambda v: bm.PPCA(1, [1, 2], xr.DataArray(v), 1), MU, TABLE),
    "offset": (level, DAM, NILE),
    "offset frame": (level, DAM.to_frame(), NILE),
    "own": (
        lambda v: bm.LinearGaussianSSM(
            1, 1, 100, 15000, observation_offset=lambda dam: dam, parameters={"dam": v}
        ),
        DAM,
        NILE,
    ),
    "offset of each series": (
        lambda v: bm.LinearGaussianSSM(1, [[1], [1]], 1, 1, observation_offset=v), MU, TABLE,
    ),
    "transition": (lambda v: bm.HMM(2, e.Poisson([2, 9]), v, "uniform"), MOVES, [1, 8]),
    "rate": (lambda v: bm.HMM(2, e.Poisson(v), MOVES, "uniform"), RATES, [1, 8]),
    "given rate": (lambda v: bm.HMM(2, e.Poisson(), MOVES, "uniform").given(rate=v), RATES, [1, 8]),
    "cov": (lambda v: bm.Mixture(1, e.MvNormal([0, 1], v)), COV, TABLE),
    "probs": (
        lambda v: bm.Mixture(1, e.Categorical(v, "ab")), pd.Series({"a": 0.2, "b": 0.8}), "aab",
    ),
    "first state": (
        lambda v: bm.Tracking(1, 1, 0, initial_mean=v, initial_cov=1),
        pd.Series({"pos1": 1.0, "vel1": 2, "accel1": 0}),
        TABLE,
    ),
}  # fmt: skip


@pytest.mark.parametrize("case", CASES)
def test_a_labelled_argument_must_be_in_the_data_s_order(case):
    make, value, y = CASES[case]
    assert make(value).log_likelihood(y) == make(value.to_numpy()).log_likelihood(y)
    turned = value.iloc[::-1, ::-1] if case == "cov" else value[::-1]
    with pytest.raises(ValueError, match=r"by position, but has .* Put it in the order"):
        pickle.loads(pickle.dumps(make(turned))).log_likelihood(y)


def test_a_value_given_later_replaces_the_labels_too():
    spec = bm.PPCA(1, [1, 2], MU[::-1], 1).given(mu=[0, 3])
    assert spec.log_likelihood(TABLE) == bm.PPCA(1, [1, 2], MU, 1).log_likelihood(TABLE)


def test_regression_weights_and_their_prior_are_held_to_the_terms():
    weights = xr.DataArray([0.0, 1, 2], {"term": ["intercept", "b", "a"]})
    for spec in (bm.LinearRegression(weights=weights), bm.LinearRegression(1, weights, 1)):
        with pytest.raises(ValueError, match="the terms by position, but has 'b' in place of 'a'"):
            spec.posterior(Y, x=TABLE)
    with pytest.raises(ValueError, match="the terms by position"):
        bm.LogisticRegression(weights=weights).probabilities(TABLE)


def test_transposed_dimensions_are_refused():
    moves = xr.DataArray(np.full((2, 2), 0.5), dims=("component_2", "component"))
    with pytest.raises(ValueError, match="Transpose it"):
        bm.HMM(2, e.Poisson([2, 9]), moves, "uniform").log_likelihood([1])


def test_labels_that_may_be_meant_keep_their_places_with_a_warning():
    plain = level(DAM.to_numpy()).log_likelihood(NILE)
    with pytest.warns(UserWarning, match="'1870' in place of '1871'"):
        assert level(DAM.set_axis(DAM.index - 1)).log_likelihood(NILE) == plain
    assert level(DAM.reset_index(drop=True)).log_likelihood(NILE) == plain
    assert level(DAM.set_axis(DAM.index.astype(str))).log_likelihood(NILE) == plain
    with pytest.warns(UserWarning, match="the columns of y by position"):
        bm.PPCA(1, [1, 2], MU.set_axis(["x", "y"]), 1).log_likelihood(TABLE)


def test_the_coming_values_of_a_piece_are_held_to_the_coming_labels():
    coming = pd.Series([-250.0, 0], [1971, 1972])
    ahead = level(DAM).forecast(NILE, 2, future={"observation_offset": coming})
    assert np.diff(ahead["y_mean"]).item() == pytest.approx(250)
    with pytest.raises(ValueError, match=r"future\['observation_offset'\] is paired"):
        level(DAM).forecast(NILE, 2, future={"observation_offset": coming[::-1]})


def test_a_fitted_spec_refuses_its_columns_in_other_places():
    fit = bm.Mixture(1).mle(TABLE)
    with pytest.raises(ValueError, match="'b' in place of 'a'"):
        fit.log_likelihood(TABLE.set_axis(["b", "c"], axis=1))


def test_the_distributions_hold_labels_to_what_is_observed():
    with pm.Model():
        bm.distributions.LinearGaussian("a", 1, 1, 1, 1, observation_offset=DAM, observed=NILE)
        with pytest.raises(ValueError, match="observation_offset is paired"):
            bm.distributions.LinearGaussian("b", 1, 1, 1, 1, 0, 1, 0, DAM[::-1], observed=NILE)
        bm.distributions.HiddenMarkov("c", e.Poisson(RATES), MOVES, observed=[1, 8])
        with pytest.raises(ValueError, match="rate is paired with the states in transition"):
            bm.distributions.HiddenMarkov("d", e.Poisson(RATES[::-1]), MOVES, observed=[1, 8])


MASKED = np.ma.masked_equal([[1, 2.0], [-9, 1]], -9)


@pytest.mark.parametrize(
    "rows", [list(MASKED), tuple(MASKED), [[1, 2], MASKED[1]], [list(row) for row in MASKED]]
)
def test_masks_in_a_list_of_rows_are_gaps(rows):
    want = stats.multivariate_normal([0, 0], [[2, 1], [1, 2]]).logpdf([1, 2])
    want += stats.norm(0, 2**0.5).logpdf(1)
    assert bm.PPCA(1, [1, 1], 0, 1).log_likelihood(rows) == pytest.approx(want)


def test_rows_whose_labels_disagree_are_refused():
    with pytest.raises(ValueError, match="rows must have their labels in one order"):
        bm.PPCA(1, [1, 2], 0, 1).log_likelihood([MU, MU[::-1]])


@pytest.mark.parametrize("wrap", [lambda y: {"y": y}, pa.array, lambda y: pa.table({"y": y})])
def test_a_categorical_keeps_its_order_in_any_container(wrap):
    y = pd.Series(pd.Categorical((X[:, 1] < Y).astype(int), [1, 0], ordered=True))
    assert bm.LogisticRegression().mle(wrap(y), x=X[:, 0]).classes == (1, 0)


def test_new_rows_on_their_side_are_refused():
    for turned in (TABLE.head(2).T, TABLE.head(2).to_xarray().to_dataarray()):
        with pytest.raises(ValueError, match="got them as its rows"):
            predict(TABLE, turned)


def test_periods_are_held_to_the_dates_that_they_start_on():
    y = NILE.set_axis(pd.date_range("2024-01-01", periods=100))
    offset = DAM.set_axis(y.index.to_period("D"))
    assert level(offset).log_likelihood(y) == level(DAM).log_likelihood(NILE)
    with pytest.raises(ValueError, match="by position"):
        level(offset[::-1]).log_likelihood(y)
