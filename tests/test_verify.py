import arviz as az
import numpy as np
import pytest
from scipy import signal, special

import bayesmodels as bm

EXACT = bm.Coin(2, 2).posterior("HHHHHHHTTT")
THETA = EXACT["theta"]


def chains(marginal=THETA, rho=0.5, draws=1000, seed=0):
    """Four autocorrelated chains with exactly this marginal."""
    shocks = np.random.default_rng(seed).normal(size=(4, draws + 500)) * np.sqrt(1 - rho**2)
    return marginal.ppf(special.ndtr(signal.lfilter([1], [1, -rho], shocks)[:, 500:]))


def judge(theta):
    return bm.verify(az.from_dict({"posterior": {"theta": theta}}), EXACT)


def test_right_draws_pass_and_are_described():
    report = judge(chains())
    assert report.passed
    assert report.table.loc["theta", "exact_q95"] == THETA.ppf(0.95)
    assert "PASSED" in str(report)
    assert "<table" in report._repr_html_()
    assert [ax.get_xlabel() for ax in report.plot()] == ["theta"]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda x: x - 0.5 * THETA.std(), "mean"),
        (lambda x: THETA.mean() + 1.2 * (x - THETA.mean()), "sd"),
        (lambda x: THETA.mean() + 0.8 * (x - THETA.mean()), "sd"),
        (lambda x: bm.Coin().posterior("HHHHHHHTTT")["theta"].ppf(THETA.cdf(x)), "mean"),
        (lambda x: np.vstack([x[:3], np.full(1000, THETA.mean())]), "a chain is stuck"),
        (lambda x: np.vstack([x[:3], THETA.mean() + 0.01 * (x[3] - THETA.mean())]), "FAILED"),
        (lambda x: np.where(x == x[0, 0], 1e6, x), "stray draws"),
        (lambda x: np.where(x == x[0, 0], np.nan, x), "not finite"),
    ],
    ids=["mean", "wide", "narrow", "no prior", "stuck", "barely moving", "stray", "nan"],
)
def test_wrong_draws_fail(spoil, words, seed):
    report = judge(spoil(chains(seed=seed)))
    assert not report.passed
    assert words in report.verdict


@pytest.mark.parametrize("theta", [chains(rho=0.995), chains(draws=15), chains(draws=4)])
def test_too_few_effective_draws_never_pass(theta):
    report = judge(theta)
    assert not report.passed
    assert "too few effective draws" in report.verdict


def test_false_alarms_are_at_most_one_in_a_hundred():
    """A quick look; `python -m benchmarks.verify_error_rates` has the full study."""
    alarms = sum(not judge(chains(rho=0.6, draws=300, seed=seed)).passed for seed in range(300))
    assert alarms <= 3


def test_entries_are_matched_by_label_and_prefix():
    table = bm.datasets.stack_loss()
    exact = bm.LinearRegression(3).posterior(table["loss"], x=table.drop(columns="loss"))
    draws = exact.sample(2000, random_seed=1)["posterior"].to_dataset().isel(term=[2, 0, 3, 1])
    named = az.from_dict({})
    named["posterior"] = draws.rename(weights="a::weights", term="a::term")
    assert bm.verify(named, exact, name="a").passed
    with pytest.raises(ValueError, match="pass the name="):
        bm.verify(named, exact)
    named["posterior"] = draws.drop_vars("term")
    assert not bm.verify(named, exact).passed


def test_bad_arguments():
    with pytest.raises(TypeError, match="idata must be a DataTree"):
        bm.verify(chains(), EXACT)
    with pytest.raises(TypeError, match="exact must be"):
        bm.verify(EXACT.sample(10), THETA)
    with pytest.raises(ValueError, match=r"theta must have shape \(\)"):
        judge(np.ones((4, 10, 2)))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("count", "flips"), [(0.04, "HHHH"), (0.002, "HHHH"), (0.001, "TTTT")])
def test_draws_that_round_to_a_bound_are_judged_fairly(count, flips, dtype):
    exact = bm.Coin(count, count).posterior(flips)

    def passes(count, seed):
        a, b = count + flips.count("H"), count + flips.count("T")
        theta = np.random.default_rng(seed).beta(a, b, (4, 1000)).astype(dtype)
        assert np.isin(theta, [0, 1]).mean() > 0.02
        return bm.verify(az.from_dict({"posterior": {"theta": theta}}), exact).passed

    assert all(passes(count, seed) for seed in range(5))
    assert not any(passes(2 * count, seed) for seed in range(5))
    at_bound = np.full((4, 1000), flips[0] == "H", dtype)
    assert not bm.verify(az.from_dict({"posterior": {"theta": at_bound}}), exact).passed


@pytest.mark.parametrize(("flips", "theta"), [("HHH", 7.0), ("TTT", -7.0)])
def test_draws_beyond_a_bound_have_not_been_rounded_to_it(flips, theta):
    draws = az.from_dict({"posterior": {"theta": np.full((4, 1000), theta)}})
    assert not bm.verify(draws, bm.Coin(1e-6, 1e-6).posterior(flips)).passed
