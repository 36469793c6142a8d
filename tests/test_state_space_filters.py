"""StateSpace with its parameters known: each filter against an answer reached another way."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from scipy import stats

import bayesmodels as bm
from tests.oracles import brute_path, joint_gaussian

GAP = np.nan
NORMAL = pm.Normal.dist(0, 1)


def stay(state, t):
    return state


def counts(state, t):
    return pm.Poisson.dist(pm.math.exp(state))


def noisy(state, t):
    return pm.Normal.dist(state, 0.5)


def scalars(result):
    return result["state_mean"].values[:, 0], result["state_cov"].values[:, 0, 0]


# Each is (y, the spec's arguments, the same in SciPy's terms).
SHORT = {
    "counts": (
        [2, GAP, 9],
        (stay, counts, pm.Normal.dist(0.1, 0.4), pm.Normal.dist(1, 0.7)),
        (stay, lambda s, t: stats.poisson(np.exp(s)), stats.norm(0.1, 0.4), stats.norm(1, 0.7)),
    ),
    "two modes": (
        [2.0, 1.0, 3.5],
        (
            lambda s, t: 2 * pm.math.sin(s) + 0.3 * t,
            lambda s, t: pm.Normal.dist(s**2 + 0.2 * t, 0.8),
            pm.Normal.dist(0, 0.5),
            pm.Normal.dist(0.2, 1),
        ),
        (
            lambda s, t: 2 * np.sin(s) + 0.3 * t,
            lambda s, t: stats.norm(s**2 + 0.2 * t, 0.8),
            stats.norm(0, 0.5),
            stats.norm(0.2, 1),
        ),
    ),
    "volatility with heavy-tailed noise": (
        [0.3, -2.0, 0.8],
        (
            lambda s, t: 0.5 * s,
            lambda s, t: pm.Normal.dist(0, pm.math.exp(s)),
            pm.StudentT.dist(nu=30, sigma=0.3),
            pm.Normal.dist(0, 0.6),
        ),
        (
            lambda s, t: 0.5 * s,
            lambda s, t: stats.norm(0, np.exp(s)),
            stats.t(30, scale=0.3),
            stats.norm(0, 0.6),
        ),
    ),
    "outlier with skewed noise": (
        [0.3, 4.0, 2.0],
        (
            stay,
            lambda s, t: pm.StudentT.dist(3, mu=s),
            pm.Gumbel.dist(0, 0.25),
            pm.Normal.dist(0, 0.6),
        ),
        (stay, lambda s, t: stats.t(3, s), stats.gumbel_r(0, 0.25), stats.norm(0, 0.6)),
    ),
}


@pytest.mark.parametrize("name", SHORT)
def test_grid_matches_brute_force_over_the_whole_path(name):
    y, ours, theirs = SHORT[name]
    spec, nodes = bm.StateSpace(*ours), np.linspace(-6, 8, 211)
    truth, smoothed = brute_path.integrate(y, *theirs, nodes), spec.smooth(y)
    assert (smoothed.attrs["method"], smoothed.attrs["accuracy"]) == ("grid", "exact")
    assert spec.log_likelihood(y) == pytest.approx(truth.log_likelihood, abs=1e-7)
    np.testing.assert_allclose(scalars(smoothed), [truth.mean, truth.variance], atol=1e-6)
    early = brute_path.integrate(y[:2], *theirs, nodes)
    mean, variance = scalars(spec.filter(y))
    assert (mean[1], variance[1]) == pytest.approx((early.mean[1], early.variance[1]), abs=1e-6)
    assert abs(mean[1] - truth.mean[1]) > 1e-2  # control: filtering is not smoothing


@pytest.mark.parametrize(
    ("unit", "offset", "drift", "start"),
    [
        (1, 0, 0.3, 1),
        (1e-8, 0, 0.3, 1),
        (1e8, 0, 0.3, 1),
        (1, 1e7, 0.3, 1),
        (1, 0, 1e-9, 1),
        (1, 0, 0.3, 1e4),
    ],
)
def test_grid_is_the_kalman_filter_at_any_scale(unit, offset, drift, start):
    y = offset + unit * np.array([0.4, -0.3, GAP, 0.9, 1.2, 0.1, GAP])
    spec = bm.StateSpace(
        stay,
        lambda s, t: pm.Normal.dist(s, 0.5 * unit),
        pm.Normal.dist(0, drift * unit),
        pm.Normal.dist(offset, start * unit),
    )
    truth = bm.LocalLevel(drift * unit, 0.5 * unit, offset, start * unit)
    for method in ("grid", "kalman"):
        mean, variance = scalars(spec.smooth(y, method=method))
        np.testing.assert_allclose(mean, scalars(truth.smooth(y))[0], atol=1e-6 * unit, rtol=0)
        np.testing.assert_allclose(variance, scalars(truth.smooth(y))[1], rtol=1e-6)
        assert spec.log_likelihood(y, method=method) == pytest.approx(
            truth.log_likelihood(y), abs=1e-6
        )


def test_grid_finds_a_mode_far_from_the_others():
    spec = bm.StateSpace(
        stay, lambda s, t: pm.Normal.dist(s**2, 1), pm.Normal.dist(0, 0.1), pm.Normal.dist(3, 30)
    )
    mean, _ = scalars(spec.smooth([400.0, 401.0], method="grid"))
    assert mean[0] == pytest.approx(20 * np.tanh(20 * 3 / 30**2), abs=0.01)


def test_grid_refuses_a_variance_that_does_not_exist():
    spec = bm.StateSpace(stay, noisy, pm.Cauchy.dist(0, 1), NORMAL)
    with pytest.raises(ValueError, match="cannot represent the state's distribution"):
        spec.filter([0.1, GAP], method="grid")
    assert spec.filter([0.1, GAP]).attrs["accuracy"] == "approximate"


@pytest.fixture(scope="module")
def linear():
    """Two states and two series with correlated noises, pieces that vary in time, and gaps."""
    rng = np.random.default_rng(0)
    A, B = 0.6 * rng.normal(size=(2, 9, 2, 2))
    c, d = rng.normal(size=(2, 9, 2))
    Q, R, P0 = (x @ x.T + 0.5 * np.eye(2) for x in rng.normal(size=(3, 2, 2)))
    spec = bm.StateSpace(
        lambda s, t: pt.as_tensor(A)[t] @ s + pt.as_tensor(c)[t],
        lambda s, t: pm.MvNormal.dist(pt.as_tensor(B)[t] @ s + pt.as_tensor(d)[t], R),
        pm.MvNormal.dist(np.zeros(2), Q),
        pm.MvNormal.dist([1.0, -2.0], P0),
    )
    y = spec.simulate(7, random_seed=1)["y"].values
    y[2], y[4, 0], y[5, 1] = GAP, GAP, GAP
    longer = np.vstack([y, np.full((2, 2), GAP)])
    truth = joint_gaussian.condition(
        longer, A, c, Q[None], B, d, R[None], np.array([1.0, -2.0]), P0
    )
    truth.y_mean = np.einsum("tpm,tm->tp", B, truth.mean) + d
    truth.y_sd = np.sqrt(np.einsum("tpm,tmn,tpn->tp", B, truth.cov, B) + np.diag(R))
    return spec, y, truth


@pytest.mark.parametrize("method", ["auto", "unscented"])
def test_linear_functions_give_the_kalman_answer(linear, method):
    spec, y, truth = linear
    smoothed, ahead = spec.smooth(y, method=method), spec.forecast(y, 2, method=method)
    assert smoothed.attrs["accuracy"] == ("exact" if method == "auto" else "approximate")
    assert spec.log_likelihood(y, method=method) == pytest.approx(truth.log_likelihood, rel=1e-10)
    np.testing.assert_allclose(smoothed["state_mean"], truth.mean[:7], atol=1e-10)
    np.testing.assert_allclose(smoothed["state_cov"], truth.cov[:7], atol=1e-10)
    np.testing.assert_allclose(ahead["y_mean"], truth.y_mean[7:], atol=1e-10)
    np.testing.assert_allclose(ahead["y_sd"], truth.y_sd[7:], atol=1e-10)
    with pytest.raises(ValueError, match="must cover every step, forecasts included"):
        spec.forecast(y, 3, method=method)


def test_particles_agree_with_the_dense_gaussian(linear):
    spec, y, truth = linear
    runs = [spec.smooth(y, particles=2000, random_seed=seed) for seed in range(24)]
    assert runs[0].attrs["accuracy"] == "approximate"
    assert "approximate" in repr(spec.log_likelihood(y, method="particle"))

    def worst_z(values, expected):
        return np.max(np.abs(np.mean(values, axis=0) - expected) / stats.sem(values))

    means = [run["state_mean"].values for run in runs]
    assert worst_z(means, truth.mean[:7]) < 4.5
    assert worst_z([run["state_cov"].values for run in runs], truth.cov[:7]) < 4.5
    assert (
        worst_z(np.exp([run.attrs["log_likelihood"] - truth.log_likelihood for run in runs]), 1)
        < 4.5
    )
    assert worst_z(means, spec.filter(y)["state_mean"].values) > 10  # control
    xr.testing.assert_identical(runs[0], spec.smooth(y, particles=2000))


@pytest.mark.parametrize(
    "transition",
    [
        lambda s, t: pt.switch(s > 1e6, 0, s),
        lambda s, t: s + pt.floor(s),
        lambda s, t: s * s,
        lambda s, t: 1 / s,
    ],
)
def test_only_linear_functions_count_as_linear(transition):
    with pytest.raises(ValueError, match="linear in the state"):
        bm.StateSpace(transition, noisy, NORMAL, NORMAL).filter([0.1], method="kalman")


def test_collapse_is_reported():
    spec = bm.StateSpace(stay, lambda s, t: pm.Normal.dist(s, 1e-3), NORMAL, NORMAL)
    with pytest.warns(RuntimeWarning, match="particles collapsed at 2 of 3 steps"):
        spec.filter([0.1, GAP, 0.5], method="particle")


def test_forecast_of_counts_has_the_lognormal_moments():
    spec = bm.StateSpace(stay, counts, pm.Normal.dist(0, 0.8), pm.Normal.dist(1, 0.5))
    ahead = spec.forecast(pd.Series([GAP] * 2, pd.date_range("2024-01-01", periods=2)), 8)
    variance = 0.25 + 0.64 * np.arange(2, 10)
    mean = np.exp(1 + variance / 2)
    np.testing.assert_allclose(ahead["y_mean"], mean, rtol=1e-6)
    np.testing.assert_allclose(ahead["y_sd"] ** 2, mean + mean**2 * np.expm1(variance), rtol=1e-6)
    assert ahead["time"].values[0] == np.datetime64("2024-01-03")


@pytest.mark.parametrize(
    ("observation", "mean"),
    [
        (lambda s, t: pm.ZeroInflatedPoisson.dist(0.7, pm.math.exp(s)), 0.7 * np.exp(0.25)),
        (
            lambda s, t: pm.Censored.dist(pm.Normal.dist(s, 0.5**0.5), 0, None),
            1 / np.sqrt(2 * np.pi),
        ),
        (lambda s, t: pm.Weibull.dist(1, pm.math.exp(s)), np.exp(0.25)),
    ],
)
def test_any_distribution_can_be_observed(observation, mean):
    spec = bm.StateSpace(stay, observation, pm.Normal.dist(0, 0.5), pm.Normal.dist(0, 0.5))
    ahead = spec.forecast([GAP], 1)
    assert ahead.attrs["accuracy"] == "approximate"  # y's moments come from draws
    assert abs(ahead["y_mean"].item() - mean) < 4.5 * ahead["y_sd"].item() / np.sqrt(100_000)
    y = spec.simulate(like=[1, GAP, 1, 1], random_seed=0)["y"]
    assert spec.log_likelihood(y, particles=20_000) == pytest.approx(
        spec.log_likelihood(y), abs=0.1
    )


def test_a_distribution_that_cannot_be_rebuilt_is_drawn_row_by_row():
    def positive_counts(state, t):
        return pm.Truncated.dist(pm.Poisson.dist(pm.math.exp(state)), lower=1)

    spec = bm.StateSpace(stay, positive_counts, pm.Normal.dist(0, 1e-9), pm.Normal.dist(0, 1e-9))
    y = spec.simulate(200, random_seed=0)["y"].values
    assert y.min() == 1
    assert abs(y.mean() - 1 / (1 - np.exp(-1))) < 4.5 * stats.sem(y)


def test_groups_are_independent_sequences():
    spec = bm.StateSpace(lambda s, t: s + 0.1 * t, counts, pm.Normal.dist(0, 0.3), NORMAL)
    y, groups = np.array([1, 7, 2, 9, 0.0]), np.array(list("ababa"))
    together, ahead = spec.smooth(y, groups=groups), spec.forecast(y, 2, groups=groups)
    for label in "ab":
        own = y[groups == label]
        np.testing.assert_allclose(
            together["state_mean"][groups == label], spec.smooth(own)["state_mean"]
        )
        np.testing.assert_allclose(
            ahead["y_sd"][ahead["group"] == label], spec.forecast(own, 2)["y_sd"]
        )
    parts = sum(spec.log_likelihood(y[groups == label]) for label in "ab")
    assert spec.log_likelihood(y, groups=groups) == pytest.approx(parts)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"transition": 0.9}, TypeError, "transition must be a function"),
        ({"transition": lambda s, t: [s, s]}, ValueError, "must return a state of shape"),
        ({"transition": lambda s, t: s[0]}, TypeError, r"The state has shape \(\)"),
        ({"transition": lambda s, t: s + pm.Normal.dist()}, ValueError, "random Normal"),
        ({"transition": lambda s, t, phi: phi * s}, ValueError, "takes 'phi'"),
        ({"observation": stay}, TypeError, "must return an unnamed PyMC distribution"),
        (
            {"observation": lambda s, t: pm.Normal("y", s)},
            TypeError,
            "must not create named variables",
        ),
        ({"state_noise": 0.1}, TypeError, "state_noise must be an unnamed PyMC distribution"),
        ({"state_noise": pm.Poisson.dist(1)}, TypeError, "must be continuous"),
        ({"state_noise": pm.Normal.dist(0, -1)}, ValueError, "must be a valid distribution"),
        ({"initial": pm.Flat.dist()}, ValueError, "must be a proper distribution"),
        ({"initial": pm.Normal.dist(shape=(2, 2))}, ValueError, "a number or a vector"),
        ({"parameters": {"spare": 1.0}}, ValueError, "no function takes"),
        ({"parameterization": "best"}, ValueError, "parameterization must be one of"),
    ],
)
def test_a_bad_description_is_refused_at_once(change, error, message):
    arguments = {
        "transition": stay,
        "observation": counts,
        "state_noise": NORMAL,
        "initial": NORMAL,
    }
    with pytest.raises(error, match=message):
        bm.StateSpace(**arguments | change)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([1, 2.5], {}, "whole numbers, since observation is discrete; got 2.5 at position 1"),
        ([[1, 2]], {}, "y must have 1 column"),
        ([1, -2], {"method": "grid"}, "impossible"),
        ([1, 2], {"method": "unscented"}, "to be pm.Normal or pm.MvNormal"),
        ([1, 2], {"method": "extended"}, "method must be one of"),
        ([1, 2], {"particles": 10**9}, "over the limit"),
    ],
)
def test_bad_data_and_options_are_refused(y, options, message):
    with pytest.raises(ValueError, match=message):
        bm.StateSpace(stay, counts, NORMAL, NORMAL).filter(y, **options)


def test_gaussian_volatility_is_never_left_to_the_unscented_filter():
    """y's mean is free of the state, so that filter's gain is zero and it would learn nothing."""
    one, spec = (
        bm.StateSpace(
            lambda state, t: 0.97 * state,
            lambda state, t: pm.Normal.dist(0, pm.math.exp(state / 2)),
            pm.Normal.dist(0, 0.35, shape=shape),
            pm.Normal.dist(0, 1.4, shape=shape),
        )
        for shape in ((), (2,))
    )
    y = np.tile([[4.0, 0.3], [-4.0, -0.3]], (5, 1))
    filtered = spec.filter(y)
    assert filtered.attrs["method"] == "particle"
    by_grid = [one.filter(column)["state_mean"][-1].item() for column in y.T]
    error = np.sqrt(
        np.diag(filtered["state_cov"][-1]) / filtered["effective_particles"].min().item()
    )
    assert np.all(np.abs(filtered["state_mean"][-1].values - by_grid) < 4 * error)
    with pytest.raises(ValueError, match="scales that do not depend on the state"):
        spec.filter(y, method="unscented")
