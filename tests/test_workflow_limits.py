"""Huge requests are refused at once, and Ctrl-C is never taken for a failed refit."""

import tracemalloc

import numpy as np
import pytest

import bayesmodels as bm
from bayesmodels.exact import marginal_base
from bayesmodels.exact.marginals import NormalMixture

HUGE = 10**12
X = np.arange(10.0)
COIN = bm.Coin().posterior("HT")
LINE = bm.LinearRegression(1, 0, 1)
MIXTURE = NormalMixture(np.full(50, 0.02), np.arange(100.0).reshape(50, 2), np.ones((50, 2)))


@pytest.mark.parametrize(
    "call",
    [
        lambda: COIN["theta"].rvs(HUGE),
        lambda: COIN.predictive(3).rvs((HUGE, HUGE)),
        lambda: MIXTURE.rvs((HUGE, 2)),
        lambda: MIXTURE.cdf(np.broadcast_to(0.0, (HUGE, 1))),
        lambda: LINE.posterior(X, x=X).sample(2**62),
        lambda: bm.decide.average_predictive([COIN]).rvs(HUGE),
        lambda: bm.decide.simulate_bandit([0.5], HUGE),
        lambda: bm.bootstrap.nonparametric(np.mean, X, draws=HUGE),
        lambda: bm.bootstrap.sampling_distribution(LINE.given(weights=[0]), np.mean, HUGE),
        lambda: bm.sbc(LINE, n=HUGE),
        lambda: bm.sbc(bm.Coin(), n=3, draws=HUGE),
        lambda: bm.sbc(bm.Coin(), n=3, simulations=HUGE),
        lambda: bm.calibration.ece([0.5], [1], bins=HUGE),
        lambda: bm.calibration.ece_test([0.5], [1], draws=HUGE),
        lambda: bm.calibration.smooth_labels([1], 10**8),
        lambda: bm.plots.regression(LINE.posterior(X, x=X), X, x=X, curves=10**7),
    ],
)
def test_a_huge_request_is_refused_with_its_size(call):
    with pytest.raises(ValueError, match=r"would take [\d,.]+ GiB"):
        call()


def test_a_mixture_works_in_blocks(monkeypatch):
    def cdf_and_peak():
        tracemalloc.start()
        try:
            return MIXTURE.cdf(x=x), tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    x = np.linspace(0, 100, 2000).reshape(-1, 1)
    (whole, most), draws = cdf_and_peak(), MIXTURE.rvs((30, 2), 0)
    monkeypatch.setattr(marginal_base, "BLOCK", 1000)
    blocked, less = cdf_and_peak()
    assert np.allclose(blocked, whole, rtol=1e-12)
    assert less < most / 10
    assert np.allclose(MIXTURE.rvs((30, 2), 0), draws, rtol=1e-9)


def interrupted_at(call, cause=KeyboardInterrupt):
    """A mean that fails once, as a jitted function does when Ctrl-C comes while it runs."""
    calls = iter(range(1000))

    def mean(y):
        if next(calls) == call:
            raise SystemError("returned a result with an exception set") from cause()
        return np.mean(y)

    return mean


def test_an_interrupt_in_compiled_code_keeps_what_was_finished():
    with pytest.warns(RuntimeWarning, match="Only 5 of 20"):
        result = bm.bootstrap.nonparametric(interrupted_at(6), X, draws=20)
    assert (len(result.replicates), result.failed, result.complete) == (5, 0, False)
    with pytest.warns(RuntimeWarning, match=r"SystemError.*\(number 5\)"):
        result = bm.bootstrap.nonparametric(interrupted_at(6, MemoryError), X, draws=20)
    assert (list(result.failed_replicates), result.complete) == ([5], True)


@pytest.mark.parametrize(
    "call",
    [
        lambda: bm.bootstrap.nonparametric(interrupted_at(0), X),
        lambda: bm.bootstrap.nonparametric(interrupted_at(1), bm.datasets.nile()),
        lambda: bm.bootstrap.nonparametric(interrupted_at(5), X, draws=2).acceleration,
        lambda: bm.bootstrap.sampling_distribution(bm.Coin(theta=0.5), interrupted_at(0), 5),
    ],
)
def test_an_interrupt_outside_the_refits_is_raised(call):
    with pytest.raises(KeyboardInterrupt):
        call()
