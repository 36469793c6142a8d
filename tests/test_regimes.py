"""Every emission, alone and in a dict, with and without covariates, against every path."""

import pickle

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import bayesmodels as bm
from bayesmodels._backend.graphs import numpy_function
from bayesmodels._core.spec import bind
from tests.oracles import regimes

E, Logistic, GAP, T = bm.emissions, bm.transitions.Logistic, np.nan, 7
STICKY, START = np.array([[0.8, 0.2], [0.3, 0.7]]), np.array([0.3, 0.7])
WEIGHTS = np.array([[-1, 0.8, 0.02], [-0.4, -1.1, -0.03]])
X = pd.DataFrame(np.random.default_rng(0).normal([0, 20], [1, 9], (T + 3, 2)), columns=["a", "b"])
X["trials"] = [5, 9, 3, 12, 0, 7, 6, 4, 8, 9]
REAL, AMOUNTS = [0.4, 2.9, GAP, -1.2, 3.3, 0.1, 2.2], [0.4, 2.9, GAP, 1.2, 7.3, 0.1, 2.2]
COUNTS, UNBROKEN = [0, 7, GAP, 11, 0, 1, 5], [0.4, 2.9, 1.7, -1.2, 3.3, 0.1, 2.2]
LAGS = {"mu": [-0.5, 1.5], "ar": [[0.5, -0.3], [0.2, 0.4]], "sd": [1.5, 0.8]}


def weibull(shape, scale):
    return pm.Weibull.dist(shape, scale)


# By name: the oracle's family, the parameters, how to make the emission, and y.
COLUMNS = {
    "gamma": (
        "Gamma",
        {"mean": [0.5, 3], "sd": [0.6, 2], "zero_probability": [0.2, 0.05]},
        E.Gamma,
        [0, *AMOUNTS[1:]],
    ),
    "angle": ("VonMises", {"mu": [3, 0.2], "kappa": [1.5, 0.7]}, E.VonMises, REAL),
    "student": ("StudentT", {"mu": [0, 2], "sd": [1, 0.5], "df": [3, 7]}, E.StudentT, REAL),
    "lognormal": ("LogNormal", {"mu": [-1, 1], "sd": [1, 0.5]}, E.LogNormal, AMOUNTS),
    "overdispersed": (
        "NegativeBinomial",
        {"mean": [1, 6], "dispersion": [2, 5]},
        E.NegativeBinomial,
        COUNTS,
    ),
    "binomial": ("Binomial", {"trials": 12, "p": [0.1, 0.6]}, E.Binomial, COUNTS),
    "trials": ("Binomial", {"p": [0.1, 0.6]}, lambda **p: E.Binomial("trials", **p), COUNTS),
    "regression": (
        "Regression",
        {"weights": [[0, 1], [2, -0.5]], "sd": [1, 0.6]},
        lambda **p: E.Regression(**p, columns="a"),
        REAL,
    ),
    "intercept": ("intercept", LAGS, lambda **p: E.Autoregressive(2, **p), UNBROKEN),
    "mean": ("mean", LAGS, lambda **p: E.Autoregressive(2, "mean", **p), UNBROKEN),
    "custom": (
        "Weibull",
        {"shape": [0.8, 2.5], "scale": [1, 4]},
        lambda **p: E.Custom(weibull, p),
        AMOUNTS,
    ),
    "poisson": ("Poisson", {"rate": [1, 6]}, E.Poisson, COUNTS),
    "category": (
        "Categorical",
        {"probs": [[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]]},
        E.Categorical,
        [0, 2, 1, GAP, 2, 0, 1],
    ),
}
TOGETHER = [("gamma", "angle"), ("poisson", "mean", "category", "regression")]
KEYS = [*((key,) for key in COLUMNS), *TOGETHER]
each = pytest.mark.parametrize("keys", KEYS, ids="-".join)
each_chain = pytest.mark.parametrize("chain", ["matrix", "logistic", "mixture"])


def model(keys, chain, rows=T):
    """A spec, y, the other data, and what every path gives. Rows past y's are gaps."""
    parts = {key: COLUMNS[key][2](**COLUMNS[key][1]) for key in keys}
    emission = parts if len(keys) > 1 else parts[keys[0]]
    spec, into, initial = bm.HMM(2, emission, STICKY, START), STICKY, START
    if chain == "logistic":
        spec = bm.HMM(2, emission, Logistic(["a", "b"], WEIGHTS), "stationary")
        into, initial = regimes.logistic(WEIGHTS, X[["a", "b"]].values[:rows]), "stationary"
    elif chain == "mixture":
        spec, into = bm.Mixture(2, emission, START), [START, START]
    table = pd.DataFrame({key: COLUMNS[key][3] for key in keys}, dtype=float)
    columns = [(*as_arrays(key), table[key].reindex(range(rows)).values) for key in keys]
    y, data = table if len(keys) > 1 else table[keys[0]], {"x": X[:T]} if spec._takes_x() else {}
    return spec, y, data, regimes.every_path(columns, X, into, initial)


def as_arrays(key):
    return COLUMNS[key][0], {
        k: np.array(v) if np.ndim(v) else v for k, v in COLUMNS[key][1].items()
    }


@each
@each_chain
def test_the_exact_verbs_match_every_path(keys, chain):
    spec, y, data, expected = model(keys, chain)
    assert spec.log_likelihood(y, **data) == pytest.approx(expected.log_likelihood, rel=1e-11)
    np.testing.assert_allclose(spec.filter(y, **data)["state_probability"], expected.filtered)
    np.testing.assert_allclose(spec.smooth(y, **data)["state_probability"], expected.smoothed)
    np.testing.assert_array_equal(spec.decode(y, **data), expected.best)
    target = bind(spec, y, data)
    terms, _ = target.likelihood.pointwise(target.known, 1, np.random.default_rng(0))
    np.testing.assert_allclose(
        terms[0], expected.pointwise[target.likelihood.scored({})], atol=1e-12
    )
    assert terms.sum() == pytest.approx(expected.log_likelihood)
    assert pickle.loads(pickle.dumps(spec)).log_likelihood(y, **data) == spec.log_likelihood(
        y, **data
    )


def nudged(spec, name, size):
    """The spec with one parameter moved in an irregular direction that keeps rows summing to 1."""
    value = np.asarray(spec.parameters[name])
    direction = np.cos(1 + np.arange(value.size)).reshape(value.shape)
    if name.endswith(("transition", "initial", "probs")) or (name, value.ndim) == ("weights", 1):
        direction -= direction.mean(axis=-1, keepdims=True)
    return spec.given(**{name: value + size * direction}), direction


@each
@each_chain
def test_each_gradient_matches_differences(keys, chain):
    spec, y, data, _ = model(keys, chain)
    problem = bind(spec, y, data).problem
    point = problem.point({})
    object.__setattr__(problem, "known", {})
    for cached in ("unknown", "emission_unknown"):
        vars(problem).pop(cached, None)
    gradients = problem.gradient(point)[1]
    for name in spec.parameters:
        (high, direction), (low, _) = (nudged(spec, name, size) for size in (1e-6, -1e-6))
        slope = (high.log_likelihood(y, **data) - low.log_likelihood(y, **data)) / 2e-6
        assert gradients[name].ravel() @ direction.ravel() == pytest.approx(
            slope, rel=1e-5, abs=1e-7
        )


@pytest.mark.parametrize(
    ("keys", "chain"),
    [*((keys, "logistic") for keys in KEYS), (TOGETHER[1], "matrix"), (("mean",), "mixture")],
    ids=str,
)
def test_the_pymc_model_has_the_same_density_gradient_and_draws(keys, chain):
    spec, y, data, expected = model(keys, chain)
    directions = {name: nudged(spec, name, 0)[1] for name in spec.parameters}
    with pm.Model() as built:
        size = pm.Normal("size", 0, 1e-9)
        moved = {name: spec.parameters[name] + size * x for name, x in directions.items()}
        spec.given(**moved).model(y, **data)
    logp, (u,) = built.observedlogp, built.value_vars
    value, slope = numpy_function([u], [logp, pt.grad(logp, u)])(0.0)
    assert value == pytest.approx(expected.log_likelihood, rel=1e-11)
    high, low = (
        spec.given(**{k: spec.parameters[k] + h * x for k, x in directions.items()})
        for h in (1e-6, -1e-6)
    )
    change = high.log_likelihood(y, **data) - low.log_likelihood(y, **data)
    assert slope == pytest.approx(change / 2e-6, rel=1e-5)

    theirs = pm.draw(built["y"], 400, random_seed=0, mode="FAST_COMPILE").reshape(400, T, -1)
    target = bind(spec, y, data)
    ours = target.likelihood.replicate(target.known, 1, np.random.default_rng(0), False)["y"][1]
    assert ours.shape[1:] == theirs.shape[1:]
    for j, key in enumerate(keys):
        if key not in ("intercept", "mean", "angle"):
            chances = model((key,), chain)[3].chances[:, 0] @ np.eye(2)[expected.paths[:, -1]]
            first, second = (chances @ moments(key, T - 1, order) for order in (1, 2))
            assert abs(theirs[:, -1, j].mean() - first) < 4 * np.sqrt((second - first**2) / 400)
        elif key != "angle":
            np.testing.assert_array_equal(theirs[:, :2, j], np.tile(UNBROKEN[:2], (400, 1)))
            assert theirs[:, 2:, j].std(axis=0).min() > 0.5


def moments(key, t, order):
    """In each state."""
    return np.array(
        [regimes.law(*as_arrays(key), None, X, t, [k] * (t + 1)).moment(order) for k in (0, 1)]
    )


@pytest.mark.parametrize("chain", ["matrix", "logistic"])
@pytest.mark.parametrize("key", [key for key in COLUMNS if key != "angle"])
def test_forecasts_have_the_moments_of_every_path(key, chain):
    spec, y, data, expected = model((key,), chain, T + 3)
    ahead = spec.forecast(y, 3, **data, **({"future_x": X[T:]} if data else {}))
    np.testing.assert_allclose(ahead["state_probability"], expected.smoothed[T:])
    chances = expected.chances[:, -1]
    for t in range(T, T + 3):
        if key in ("intercept", "mean"):
            paths, kinds = np.unique(expected.paths[:, T - 2 : t + 1], axis=0, return_inverse=True)
            means, variances = regimes.autoregression_ahead(
                key, as_arrays(key)[1], y.values[-2:], paths
            )
            first, second = chances @ means[kinds], chances @ (variances + means**2)[kinds]
        else:
            first, second = (expected.smoothed[t] @ moments(key, t, order) for order in (1, 2))
        row, sd = ahead.isel(time=t - T), np.sqrt(second - first**2)
        np.testing.assert_allclose([row["y_mean"], row["y_sd"]], [first, sd], rtol=1e-7)
        if "y" in row:
            assert abs(row["y"].mean() - first) < 4 * sd / np.sqrt(row["y"].size)
            assert row["y"].std() == pytest.approx(sd, rel=0.1)
    assert np.isfinite(bm.calibration.crps(ahead, [1, 2, 1]))


@pytest.mark.parametrize("keys", [("mean",), ("trials",), ("custom",), TOGETHER[1]], ids="-".join)
def test_drawn_states_and_futures_follow_the_exact_ones(keys, fit_at):
    known, y, data, expected = model(keys, "logistic", T + 3)
    spec, count = known.given(transition_weights=None), 500
    idata = fit_at(spec, y, data, transition_weights=np.tile(WEIGHTS, (count, 1, 1)))
    states = spec.sample_states(idata, random_seed=0)["posterior"]["state"]
    drawn = spec.sample_forecast(idata, x=X[T:], random_seed=0)["predictions"]
    shares = np.r_[states.mean(("chain", "draw")), drawn["state"].mean(("chain", "draw"))]
    assert np.abs(shares - expected.smoothed[:, 1]).max() < 4 * 0.5 / np.sqrt(count)
    exact = known.forecast(y, x=X)
    errors = (drawn["y"].mean(("chain", "draw")) - exact["y_mean"]) / exact["y_sd"]
    assert np.abs(errors).max() < 4 / np.sqrt(count)
    assert spec.sample_predictive(idata)["predictions"]["y"].shape[2:] == y.shape


def test_the_log_score_of_an_autoregression_s_draws_is_that_of_every_path(fit_at):
    known, y, _, expected = model(("mean",), "matrix", T + 2)
    spec = known.given(transition=None)
    ahead = spec.sample_forecast(
        fit_at(spec, y, {}, transition=np.tile(STICKY, (2000, 1, 1))), 2, random_seed=0
    )
    means, variances = regimes.autoregression_ahead(
        "mean", as_arrays("mean")[1], y.values, expected.paths
    )
    density = expected.chances[:, -1] @ stats.norm.pdf(1, means, np.sqrt(variances))
    assert bm.calibration.log_score(ahead, [GAP, 1]) == pytest.approx(-np.log(density), abs=0.06)


@pytest.mark.parametrize("key", ["gamma", "student", "lognormal", "regression", "mean", "custom"])
def test_residuals_are_the_normal_scores_of_every_path(key):
    spec, y, data, expected = model((key,), "logistic")
    found = spec.residuals(y, **data, random_seed=0).values
    for t in np.flatnonzero(y.notna() & (y != 0))[2 * (key == "mean") :]:

        def cdf(path, t=t):
            return regimes.law(*as_arrays(key), y.values, X, t, path).cdf(y[t])

        level = expected.chances[:, t] @ regimes.by_history(cdf, expected.paths, t, 2)
        assert special.ndtr(found[t]) == pytest.approx(level, rel=1e-7)
    assert np.isnan(found).sum() == (2 if key == "mean" else 1)


@each
def test_residuals_of_simulated_data_are_standard_normal(keys):
    spec, *_ = model(keys, "logistic")
    x = X.sample(1200, replace=True, random_state=0, ignore_index=True)
    y = spec.simulate(x=x, random_seed=0)["y"]
    found = spec.residuals(y, x=x, random_seed=1)
    assert found.shape == y.shape
    for column in found.values.reshape(len(x), -1)[2:].T:
        assert stats.kstest(column, "norm").pvalue > 1e-3
        assert abs(np.corrcoef(column[1:], column[:-1])[0, 1]) < 0.1
    if len(keys) == 1 and keys != ("regression",):
        wrong = spec.given(transition_weights=[[-9, 0, 0], [9, 0, 0]]).residuals(
            y, x=x, random_seed=1
        )
        assert stats.kstest(wrong.values[2:], "norm").pvalue < 1e-3


@pytest.mark.parametrize("keys", [("mean",), ("trials",), *TOGETHER], ids="-".join)
def test_interleaved_groups_are_separate_sequences_with_their_own_starts(keys):
    spec, y, _, _ = model(keys, "logistic")
    other, x = y[::-1].reset_index(drop=True), X[:T][::-1].reset_index(drop=True)
    both, xs = (pd.concat(pair).sort_index(kind="stable") for pair in ([y, other], [X[:T], x]))
    data = {"x": xs, "groups": ["p", "q"] * T}
    parts = [(y, X[:T]), (other, x)]
    assert spec.log_likelihood(both, **data) == pytest.approx(
        sum(spec.log_likelihood(a, x=b) for a, b in parts)
    )
    ahead = spec.forecast(both, 3, **data, future_x=pd.concat([X[T:], X[T:]]))
    for i, (a, b) in enumerate(parts):
        for verb in ("filter", "smooth"):
            whole, alone = getattr(spec, verb)(both, **data), getattr(spec, verb)(a, x=b)
            for name in ("state_probability", "y_mean", "y_sd"):
                np.testing.assert_allclose(whole[name][i::2], alone[name])
        np.testing.assert_array_equal(spec.decode(both, **data)[i::2], spec.decode(a, x=b))
        alone = spec.forecast(a, x=b, future_x=X[T:])
        np.testing.assert_allclose(ahead["y_sd"][3 * i : 3 * i + 3], alone["y_sd"])
    with pm.Model() as built:
        spec.given(transition_weights=WEIGHTS + pm.Flat("shift")).model(both, **data)
    logp, (u,) = built.logp(), built.value_vars
    value, slope = numpy_function([u], [logp, pt.grad(logp, u)])(0.0)
    low, middle, high = (
        spec.given(transition_weights=WEIGHTS + h).log_likelihood(both, **data)
        for h in (-1e-7, 0, 1e-7)
    )
    np.testing.assert_allclose([value, slope], [middle, (high - low) / 2e-7], rtol=1e-6)


def test_three_states_with_covariates_and_memory():
    rng = np.random.default_rng(1)
    p = {
        "mu": np.array([-1, 0.5, 2]),
        "ar": rng.normal(0, 0.4, (3, 2)),
        "sd": np.array([1, 0.5, 2]),
    }
    weights, y, x = rng.normal(size=(6, 2)), np.array(UNBROKEN[:6]), X[["a"]][:6]
    spec = bm.HMM(3, E.Autoregressive(2, "mean", **p), Logistic(weights=weights), "stationary")
    expected = regimes.every_path(
        [("mean", p, y)], x, regimes.logistic(weights, x.values), "stationary"
    )
    assert spec.log_likelihood(y, x=x) == pytest.approx(expected.log_likelihood)
    np.testing.assert_allclose(spec.smooth(y, x=x)["state_probability"], expected.smoothed)
    np.testing.assert_array_equal(spec.decode(y, x=x), expected.best)


def test_a_history_that_underflows_is_not_lost():
    p = {"mu": np.array([0.0, 60]), "ar": np.array([[30.0], [30.0]]), "sd": np.array([1.0, 1])}
    y = np.array([0, 0, -1800.0, 0, 0])
    spec = bm.HMM(2, E.Autoregressive(1, "mean", **p), STICKY, START)
    expected = regimes.every_path([("mean", p, y)], X, STICKY, START)
    assert spec.log_likelihood(y) == pytest.approx(expected.log_likelihood)
    np.testing.assert_allclose(spec.smooth(y)["state_probability"], expected.smoothed, atol=1e-12)
