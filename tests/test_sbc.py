import itertools
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import signal, stats

import bayesmodels as bm
from bayesmodels._backend import structure
from bayesmodels._checks.sbc import ranks
from bayesmodels._checks.sbc.report import judge
from bayesmodels._core.spec import bind
from bayesmodels._runs import uniformity

LINE = bm.LinearRegression(noise_sd=1, prior_sd=1)
X = np.array([1.0, 1.5, 2.0, 2.5])


def tree(**draws):
    variables = {
        name: (("chain", "draw", *(f"{name}_{i}" for i in range(x.ndim - 1))), x[None])
        for name, x in draws.items()
    }
    return xr.DataTree.from_dict({"posterior": xr.Dataset(variables)})


def line_fit(rows=slice(None), change=lambda cov: cov):
    """The line's posterior by formula, from some rows, with its covariance changed."""

    def fit(y, x, random_seed):
        design = np.column_stack([np.ones(len(y)), x])[rows]
        cov = np.linalg.inv(np.eye(2) + design.T @ design)
        rng = np.random.default_rng(random_seed)
        return tree(weights=rng.multivariate_normal(cov @ design.T @ y[rows], change(cov), 99))

    return fit


def test_p_values_match_enumeration():
    n, levels = 5, 4
    every = np.array(list(itertools.product(range(levels), repeat=n)))
    counts = np.array([[np.sum(row <= k) for k in range(levels - 1)] for row in every])
    binomial = stats.binom(n, np.arange(1, levels) / levels)
    least = np.minimum(binomial.cdf(counts), binomial.sf(counts - 1)).min(axis=1)
    low, high = uniformity.band(n, levels, 0.1)
    for i in np.unique(counts, axis=0, return_index=True)[1]:
        p = uniformity.p_value(every[i], levels)
        assert p == pytest.approx(np.mean(least <= least[i] * (1 + 1e-9)))
        assert (p <= 0.1) == np.any((counts[i] < low) | (counts[i] > high))


def test_band_holds_uniform_ranks_as_often_as_it_says():
    low, high = uniformity.band(200, 100, 0.05)
    counts = np.random.default_rng(0).multinomial(200, [0.01] * 100, 20_000).cumsum(axis=1)[:, :-1]
    assert np.any((counts < low) | (counts > high), axis=1).mean() == pytest.approx(0.05, abs=0.006)


def test_ties_are_broken_at_random():
    tied = ranks.rank(np.zeros(2000), np.zeros((99, 2000)), np.random.default_rng(0))
    assert set(tied) == set(range(100))
    assert uniformity.p_value(tied, 100) > 1e-3


def test_the_right_posterior_passes():
    report = bm.sbc(LINE, x=X, fit=line_fit(), random_seed=0)
    assert report.passed, report
    assert list(report.ranks) == ["weights[intercept]", "weights[x]", "log_likelihood"]
    assert report.table["coverage_90"].to_numpy() == pytest.approx(0.9, abs=0.07)
    assert "PASSED" in repr(report)
    assert "<table" in report._repr_html_()


@pytest.mark.parametrize(
    ("fit", "simulations"),
    [
        pytest.param(line_fit(rows=slice(0)), 50, id="ignores the data"),
        pytest.param(line_fit(rows=slice(3)), 500, id="leaves one observation out"),
        pytest.param(line_fit(change=lambda c: np.diag(np.diag(c))), 200, id="loses a correlation"),
    ],
)
def test_only_the_log_likelihood_catches_a_posterior_that(fit, simulations):
    report = bm.sbc(LINE, x=X, fit=fit, simulations=simulations, random_seed=1)
    assert not report.passed
    assert list(report.table["verdict"]) == ["ok", "ok", "draws fit too poorly"]


@pytest.mark.parametrize(("scale", "verdict"), [(0.6, "too narrow"), (2, "too wide")])
def test_a_wrong_width_is_caught_and_drawn(scale, verdict):
    report = bm.sbc(LINE, x=X, fit=line_fit(change=lambda cov: scale**2 * cov), random_seed=2)
    assert report.table["verdict"].iloc[1] == f"posterior {verdict}"
    panel = report.plot()[1]
    assert verdict in panel.get_title()
    points = np.column_stack(panel.lines[0].get_data())[1:-1]
    assert not panel.collections[0].get_paths()[0].contains_points(points).all()
    assert sum(bar.get_height() for bar in report.plot(kind="hist")[1].containers[0]) == 200


def test_thinning_allows_for_autocorrelation():
    noise = np.random.default_rng(0).normal(size=(400, 2, 3000))
    chains = signal.lfilter([1], [1, -0.95], noise)[..., 500:]
    truths = stats.norm.ppf((np.arange(400) + 0.5) / 400) / np.sqrt(1 - 0.95**2)
    assert 99 < np.median([ranks._ess(x) for x in chains[:9]]) < 300

    def p_value(keep):
        kept = np.transpose([keep(x) for x in chains])
        return uniformity.p_value(ranks.rank(truths, kept, np.random.default_rng(2)), 100)

    assert p_value(ranks.thinned) > 1e-3
    assert p_value(lambda x: x[0, :99]) < 1e-3


def test_default_priors_are_fixed_once_from_like():
    like = np.array([90.0, 110, 95, 120])
    prior, firsts = bm.LinearRegression(noise_sd=1e-3).priors(like)["weights"], []

    def note(y, random_seed):
        firsts.append(y[0])
        return tree(weights=np.random.default_rng(random_seed).normal(size=(99, 1)))

    bm.sbc(bm.LinearRegression(noise_sd=1e-3), like=like, fit=note, simulations=60, random_seed=0)
    theirs = pm.draw(prior, 2000, random_seed=0, mode="FAST_COMPILE").ravel()
    assert stats.ks_2samp(firsts, theirs).pvalue > 1e-3


def test_failed_simulations_are_told_and_many_prevent_a_pass():
    def fit(y, random_seed):
        return bm.Coin(alpha=y[0]).posterior(y)

    with pytest.warns(RuntimeWarning, match="simulations failed"):
        report = bm.sbc(bm.Coin(), n=3, fit=fit, simulations=50, random_seed=0)
    assert len(report.ranks) + sum(report.failures.values()) == 50
    assert report.verdict.startswith("INCONCLUSIVE")
    assert "alpha must be above 0" in report.verdict


def test_nuts_on_a_spec_compiles_once_and_lengthens_short_chains():
    options = {"n": 12, "draws": 60, "tune": 150, "random_seed": 0}
    with ThreadPoolExecutor(2) as pool:
        first = bm.sbc(bm.Coin(2, 3), simulations=4, executor=pool, **options)
    known = set(structure._KNOWN)
    report = bm.sbc(bm.Coin(2, 3), simulations=30, **options)
    assert report.passed, report
    assert set(structure._KNOWN) == known
    assert report.diagnostics["ess"].min() >= 99
    pd.testing.assert_frame_equal(
        first.ranks, bm.sbc(bm.Coin(2, 3), simulations=4, **options).ranks
    )
    wrong = bm.sbc(bm.Coin(2, 3), fit=bm.Coin(20, 3), simulations=15, **options)
    assert wrong.table.loc["theta", "verdict"] == "posterior too high"


@pytest.mark.long
def test_nuts_on_a_users_model_with_an_ordered_prior():
    observed = np.full((3, 2), 50.0)
    with pm.Model(coords={"side": ["low", "high"]}) as model:
        ordered = pm.distributions.transforms.ordered
        mu = pm.Normal("mu", 0, 2, dims="side", transform=ordered, initval=[-1, 1])
        pm.Normal("z", mu, 1, observed=pm.Data("z_data", observed))
    report = bm.sbc(model, simulations=40, random_seed=0)
    assert report.passed, report
    assert list(report.ranks) == ["mu[low]", "mu[high]", "log_likelihood"]
    assert np.array_equal(model.rvs_to_values[model["z"]].get_value(), observed)


def test_a_sampled_path_is_ranked_with_the_likelihood_given_it():
    walk = bm.StateSpace(
        transition=lambda state, t: state,
        observation=lambda state, t, noise_sd: pm.Normal.dist(state + t, noise_sd),
        state_noise=pm.Normal.dist(),
        initial=pm.Normal.dist(),
        parameters={"noise_sd": pm.HalfNormal.dist()},
    )
    target = bind(walk, [1, None, 1, 1, 1]).with_states()
    data = target.simulate({"noise_sd": np.array(0.5)}, np.random.default_rng(0))
    truth = data.truth
    stacks = {name: np.stack([value, 2 * value]) for name, value in truth.items()}
    means, sds = stacks["state"][..., 0] + np.arange(5), stacks["noise_sd"][:, None]
    expected = np.nansum(stats.norm.logpdf(data.y, means, sds), axis=1)
    assert target.with_data(data).log_likelihood(stacks) == pytest.approx(expected)
    assert np.array_equal(target.quantities(stacks)[1][0], truth["state"][[0, 2, 4]])


def test_a_users_discrete_model_with_their_own_sampler():
    with pm.Model() as model:
        pm.Normal("y", 2 * pm.Bernoulli("on", 0.5), 1, observed=0.0)

    def run(slope):
        def fit(y, random_seed):
            rng = np.random.default_rng(random_seed)
            return tree(on=1 * (rng.logistic(size=99) < slope * (y - 1)))

        return bm.sbc(model, fit=fit, simulations=150, random_seed=0)

    assert run(slope=2).passed
    assert not run(slope=0).passed
    with pytest.raises(ValueError, match="continuous unknowns; got 'on'"):
        bm.sbc(model)


def test_models_that_cannot_be_simulated_are_refused():
    with pm.Model() as model:
        mu = pm.Flat("mu")
        with pytest.raises(ValueError, match="an observed variable"):
            bm.sbc(model)
        pm.Normal("y", mu, observed=[0.0])
        with pytest.raises(ValueError, match="proper priors"):
            bm.sbc(model)
        with pytest.raises(ValueError, match="var_names"):
            bm.sbc(model, var_names=["nu"])
        pm.Potential("penalty", -(mu**2))
        with pytest.raises(ValueError, match="Potential"):
            bm.sbc(model)


@pytest.mark.parametrize(
    ("model", "options", "error", "message"),
    [
        (bm.LocalLevel(), {"n": 20}, ValueError, "like="),
        (bm.LinearRegression(1, prior_sd=np.inf), {"n": 5}, ValueError, "flat prior"),
        (bm.Coin(theta=0.5), {"n": 5}, ValueError, "needs an unknown"),
        (bm.Coin(), {}, TypeError, "like="),
        (bm.Coin(), {"n": 5, "like": "HT"}, TypeError, "both"),
        (bm.Coin(), {"n": 5, "simulations": 0}, ValueError, "simulations"),
        (bm.Coin(), {"n": 5, "simulations": 10**9}, ValueError, "GiB"),
        (bm.Coin(), {"n": 5, "draws": 10}, ValueError, "at least 99"),
        (bm.Coin(), {"n": 5, "drawz": 10}, TypeError, "drawz"),
        (bm.Coin(), {"n": 5, "fit": LINE}, ValueError, "theta"),
        (
            bm.Coin(),
            {"n": 5, "fit": lambda y, random_seed: 1},
            ValueError,
            "must return a DataTree",
        ),
        (bm.Coin, {"n": 5}, TypeError, "must be a spec"),
    ],
)
def test_bad_input(model, options, error, message):
    with pytest.raises(error, match=message):
        bm.sbc(model, **options)


def test_failed_simulations_are_named_by_number():
    calls = iter(range(100))

    def fit(y, random_seed):
        if (number := next(calls)) in (3, 7, 11):
            raise RuntimeError("gave up" if number < 10 else "ran out")
        return bm.Coin().posterior(y)

    with pytest.warns(RuntimeWarning, match=r"gave up \(numbers 3, 7\); .*ran out \(number 11\)"):
        report = bm.sbc(bm.Coin(), n=5, fit=fit, simulations=12, random_seed=0)
    assert report.failures == {"RuntimeError: gave up": 2, "RuntimeError: ran out": 1}
    assert report.failed_simulations[11] == "RuntimeError: ran out"
    assert sorted([*report.failed_simulations, *report.ranks.index]) == list(range(12))
    assert "numbers 3, 7" in report.verdict


def test_variables_need_no_dims():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("w", shape=2), 1, shape=(3, 2), observed=np.zeros((3, 2)))
    report = bm.sbc(model, simulations=3, random_seed=0)
    assert list(report.ranks) == ["w[0]", "w[1]", "log_likelihood"]
    assert len(report.ranks) == 3


def test_another_spec_fits_the_classes_in_the_models_own_order():
    model, x = bm.LogisticRegression(prior_sd=1, classes=[1, 0]), np.linspace(-2, 2, 20)
    options = {"x": x, "simulations": 3, "random_seed": 1}
    by_other = bm.sbc(model, fit=bm.LogisticRegression(prior_sd=1), **options)
    assert by_other.ranks.equals(bm.sbc(model, **options).ranks)


def test_ranks_that_are_uneven_with_the_right_centre_and_spread_are_explained():
    lumps = np.tile([21, 78], 100)
    rows = np.column_stack([lumps, np.arange(200) % 100, np.full(200, 500), np.zeros(200)])
    run = SimpleNamespace(
        rows=rows, numbers=range(200), failed={}, failures={}, stopped=None, notes=lambda _: []
    )
    report = judge(run, ["theta", "log_likelihood"])
    assert list(report.table["verdict"]) == ["posterior misshapen", "ok"]
    assert "Misshapen means that the ranks are uneven" in report.verdict
