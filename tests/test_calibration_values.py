"""PIT, coverage, CRPS and the log score; and reading DataTrees."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import integrate, special, stats

import bayesmodels as bm
from bayesmodels import calibration as cal
from bayesmodels._runs import uniformity
from tests.oracles import calibration as oracle


def tree(observed=None, **groups):
    """Each group maps names to (sample, row, ...) draws, which become two chains."""
    made = {
        group: xr.Dataset({
            name: (("chain", "draw", "row", "class")[: x.ndim + 1], x.reshape(2, -1, *x.shape[1:]))
            for name, x in variables.items()
        })
        for group, variables in groups.items()
    }  # fmt: skip
    if observed is not None:
        made["observed_data"] = xr.Dataset({name: ("row", y) for name, y in observed.items()})
    return xr.DataTree.from_dict(made)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_crps_of_draws_is_the_sum_over_pairs(rng):
    for draws in (rng.normal(1e9, 1, (60, 5)), rng.poisson(2, (60, 5)), rng.normal(size=(1, 5))):
        y = draws[0] + 1
        expected = np.mean([oracle.crps(*pair) for pair in zip(draws.T, y, strict=True)])
        assert cal.crps(draws, y) == pytest.approx(expected, rel=1e-12)
    named = xr.DataArray(draws.T, dims=("row", "draw"))
    assert cal.crps(named, y) == pytest.approx(expected)


def test_crps_of_exact_predictives():
    z, sd = np.array([-300, -1, 0, 0.3, 8]), np.array([1e-6, 1, 2, 1e6, 3])
    closed = sd * (z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5)
    assert cal.crps(stats.norm(0, sd), z * sd) == pytest.approx(closed.mean(), rel=1e-7)
    for frozen, y in [(stats.cauchy(), 2), (stats.gamma(0.5), 0.7), (stats.uniform(), -1.0)]:
        left = integrate.quad(lambda x, f=frozen: f.cdf(x) ** 2, -np.inf, y)[0]
        right = integrate.quad(lambda x, f=frozen: f.sf(x) ** 2, y, np.inf)[0]
        assert cal.crps(frozen, [y]) == pytest.approx(left + right, rel=1e-6)
    k, means, y = np.arange(200), [0.5, 30, 3], [0, 21, 90]
    pairs = [oracle.crps(k, at, stats.poisson.pmf(k, m)) for m, at in zip(means, y, strict=True)]
    assert cal.crps(stats.poisson(means), y) == pytest.approx(np.mean(pairs), rel=1e-8)


def test_exact_and_sampled_stand_side_by_side(rng):
    x = rng.normal(size=30)
    y = pd.Series(1 + x + rng.normal(size=30))
    exact = bm.LinearRegression().posterior(y[:20], x=x[:20]).predictive(x[20:])
    draws = exact.ppf((np.arange(200)[:, None] + 0.5) / 200)
    np.testing.assert_allclose(cal.pit(draws, y[20:]), cal.pit(exact, y[20:]), atol=0.006)
    assert cal.crps(draws, y[20:]) == pytest.approx(cal.crps(exact, y[20:]), rel=1e-3)
    assert cal.log_score(exact, y[20:]) == pytest.approx(-exact.logpdf(y[20:]).mean())
    assert cal.pit(exact, y[20:])["obs"].values.tolist() == list(range(20, 30))
    coin = bm.Coin().posterior("HHT").predictive()
    assert cal.crps(coin, [1, 0]) == pytest.approx(cal.brier([0.6, 0.6], [1, 0]))


@pytest.mark.parametrize("exactly", [True, False])
def test_counts_are_uniform_and_covered_at_the_stated_rate(rng, exactly):
    n = 3000
    y = rng.poisson(1.5, n)

    def predictive(mean):
        return stats.poisson(mean) if exactly else rng.poisson(mean, (300, n))

    right = predictive(1.5)
    pit = cal.pit(right, y, random_seed=1)
    assert pit.equals(cal.pit(right, y, random_seed=1))
    assert stats.kstest(pit, "uniform").pvalue > 0.001
    assert stats.kstest(cal.pit(predictive(1.8), y, random_seed=1), "uniform").pvalue < 1e-6
    curve = cal.coverage_curve(right, y, [0.5, 0.9])
    np.testing.assert_allclose(curve["coverage"], [0.5, 0.9], atol=2 / np.sqrt(n))
    assert cal.coverage(right, y, prob=0.5) == curve["coverage"][0.5]


def test_the_band_is_simultaneous_and_agrees_with_the_test(rng):
    found = [uniformity.as_ranks(rng.random(30)) for _ in range(300)]
    curves = [uniformity.ecdf_difference(*ranks, 0.1) for ranks in found]
    left = np.array([np.any((ecdf < low) | (ecdf > high)) for low, high, ecdf in curves])
    assert abs(left.mean() - 0.1) < 3 * np.sqrt(0.09 / 300)
    assert np.array_equal(left, [uniformity.p_value(*ranks) <= 0.1 for ranks in found])


def test_the_band_and_the_test_hold_for_many_values(rng):
    n, runs = 20_000, 10_000
    low, high = uniformity.band(n, 100, 0.1)
    counts = rng.multinomial(n, [0.01] * 100, runs).cumsum(axis=1)[:, :-1]
    left = np.any((counts < low) | (counts > high), axis=1)
    assert abs(left.mean() - 0.1) < 4 * np.sqrt(0.09 / runs)
    for i in (left.argmax(), left.argmin()):
        ranks = np.searchsorted(counts[i], np.arange(n), side="right")
        assert (uniformity.p_value(ranks, 100) <= 0.1) == left[i]
    # Far below the rounding error of the convolution, and still positive.
    assert 0 < uniformity.p_value(*uniformity.as_ranks(rng.random(n) ** 1.15)) < 1e-30


def test_report_finds_intervals_that_are_too_narrow(rng):
    y = rng.normal(size=300)
    good, bad = (cal.report(stats.norm(0, sd), y) for sd in (1, 0.6))
    assert good.p_value > 0.01 > bad.p_value
    assert bad.table.loc["coverage", "value"] == np.mean(np.abs(y) <= stats.norm.ppf(0.95, 0, 0.6))
    assert bad.table.loc["coverage", "high"] < 0.9
    assert [ax.get_xlabel() for ax in bad.plot()] == ["PIT", "level of the interval"]


def test_gaps_are_left_out_and_counted(rng):
    y, draws = rng.normal(size=30), rng.normal(size=(100, 30))
    y[::3] = np.nan
    seen, idata = ~np.isnan(y), tree({"z": y}, posterior_predictive={"z": draws})
    pit = cal.pit(idata)
    assert pit.attrs == {"scored_on": "in-sample", "gaps": 10}
    np.testing.assert_allclose(pit, np.mean(draws <= y, axis=0)[seen], atol=0.005)
    assert cal.crps(idata) == cal.crps(draws, y) == cal.crps(draws[:, seen], y[seen])
    assert cal.crps(stats.norm(np.arange(30)), y) == cal.crps(
        stats.norm(np.arange(30)[seen]), y[seen]
    )
    assert "10 gap(s)" in repr(cal.report(idata))
    wide = cal.pit(draws.reshape(100, 10, 3), y.reshape(10, 3))
    assert np.array_equal(np.isnan(wide), ~seen.reshape(10, 3))


def test_leave_one_out_matches_refitting(rng):
    y = rng.normal(size=10)
    mu = rng.normal(y.mean(), 10**-0.5, (20_000, 1))
    idata = tree(
        {"y": y},
        posterior={"mu": mu[:, 0]},
        posterior_predictive={"y": rng.normal(mu, 1, (20_000, 10))},
        log_likelihood={"y": stats.norm.logpdf(y, mu)},
    )
    refitted = stats.norm((y.sum() - y) / 9, np.sqrt(1 + 1 / 9))
    for score in (cal.log_score, cal.crps):
        assert score(idata, loo=True) == pytest.approx(score(refitted, y), abs=0.006)
        assert score(idata) < score(refitted, y) - 0.03
    np.testing.assert_allclose(cal.pit(idata, loo=True), refitted.cdf(y), atol=0.015)
    assert cal.log_score(idata, loo=True) == pytest.approx(-az.loo(idata).elpd / 10, abs=1e-3)
    assert cal.report(idata, loo=True).scored_on == "leave-one-out"
    assert cal.log_score(idata.drop_nodes("posterior_predictive")) == cal.log_score(idata)


def test_unreliable_weights_are_announced(rng):
    draws, y = rng.normal(size=(400, 2)), np.zeros(2)
    terms = np.column_stack([-3 * rng.exponential(size=400), np.zeros(400)])
    idata = tree({"y": y}, posterior_predictive={"y": draws}, log_likelihood={"y": terms})
    with pytest.warns(UserWarning, match="unreliable for 1 of 2"):
        cal.crps(idata, loo=True)


def test_an_event_is_found_wherever_the_tree_tells_it(rng):
    p = special.expit(rng.normal(size=50) + rng.normal(0, 0.3, (2000, 1)))
    y, drawn = rng.binomial(1, p[0]), rng.binomial(1, p)
    expected, decoy = cal.brier(p.mean(axis=0), y), {"q": 1 - p}
    trees = {
        "posterior/p": {"posterior": {"p": p, **decoy}, "posterior_predictive": {"y": drawn}},
        "log_likelihood": {
            "posterior": decoy,
            "log_likelihood": {"y": stats.bernoulli.logpmf(y, p)},
        },
        "the share of predictive draws": {"posterior": decoy, "posterior_predictive": {"y": drawn}},
    }
    for source, groups in trees.items():
        idata = tree({"y": y}, **groups)
        assert cal.report(idata).source == source
        assert cal.brier(idata) == pytest.approx(expected, abs=5e-3 if "share" in source else 1e-12)
    with pytest.raises(ValueError, match=r"unclear which of .* holds them"):
        cal.ece(tree({"y": y}, posterior={"p": p, **decoy}))


def test_held_out_classes_are_scored_against_labels_passed_in(rng):
    p = rng.dirichlet(np.ones(3), 40) * np.ones((200, 1, 1))
    drawn = (np.log(p) + rng.gumbel(size=p.shape)).argmax(axis=-1)
    y, names = drawn[0], np.array(["c", "a", "b"])
    idata = tree({"k": y[:5]}, predictions={"k": drawn, "theta": p})
    assert cal.nll(idata, y) == pytest.approx(cal.nll(p[0], y))
    assert cal.nll(idata, names[y], classes=names) == cal.nll(idata, y)
    assert cal.report(idata, y).scored_on == "held-out"
    counts = tree(predictions={"k": drawn})
    assert "crps" in cal.report(counts, y).table.index
    assert "ece" in cal.report(counts, y, kind="classes").table.index


def test_what_a_tree_lacks_is_named(rng):
    y, draws = rng.normal(size=6), rng.normal(size=(40, 6))
    two = tree({"a": y, "b": -y}, posterior_predictive={"a": draws, "b": draws})
    assert cal.crps(two, var_name="b") == cal.crps(draws, -y)
    shifted = two.copy()
    shifted["observed_data"] = two["observed_data"].dataset.assign_coords(row=range(1, 7))
    shifted["posterior_predictive"] = two["posterior_predictive"].dataset.assign_coords(
        row=range(6)
    )
    calls = {
        "var_name": lambda: cal.crps(two),
        "same rows": lambda: cal.crps(shifted, var_name="a"),
        "compute_log_likelihood": lambda: cal.crps(two, var_name="a", loo=True),
        "needs a density": lambda: cal.log_score(two, var_name="a"),
        "use pit": lambda: cal.ece(two, var_name="a"),
        "sample_posterior_predictive": lambda: cal.pit(tree({"a": y})),
        "shape": lambda: cal.crps(two, y[:3], var_name="a"),
        "ending in": lambda: cal.crps(draws.T, y),
        "whole numbers": lambda: cal.pit(stats.poisson(2), y),
        "prob": lambda: cal.coverage(draws, y, prob=90),
    }
    for message, call in calls.items():
        with pytest.raises(ValueError, match=message):
            call()


def test_gaps_that_pymc_imputed_are_counted(rng):
    y, draws = rng.normal(size=6), rng.normal(size=(40, 6))
    idata = tree(
        {"z_observed": y},
        posterior={"z_unobserved": draws[:, :2]},
        posterior_predictive={"z_observed": draws},
    )
    assert cal.crps(idata, var_name="z") == cal.crps(draws, y)
    assert cal.report(idata).gaps == 2
