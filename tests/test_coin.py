import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import integrate, stats

import bayesmodels as bm
from tests.oracles.regression import brute_force


@pytest.mark.parametrize(
    ("heads", "tails", "mle", "predictive", "mode"),
    [(2, 0, 1, 4 / 6, 3 / 4), (55, 45, 0.55, 57 / 104, 56 / 102)],
)
def test_textbook_estimates(heads, tails, mle, predictive, mode):
    coin = bm.Coin(2, 2)
    for data in ({"heads": heads, "tails": tails}, {"y": "H" * heads + "t" * tails}):
        assert coin.mle(**data).theta == pytest.approx(mle)
        assert coin.map(**data).theta == pytest.approx(mode)
        assert coin.posterior(**data).predictive().pdf(1) == pytest.approx(predictive)


def test_likelihood_and_evidence_are_the_sequences():
    assert bm.Coin(theta=0.5).log_likelihood(heads=55, tails=45) == pytest.approx(-69.31, abs=5e-3)
    assert bm.Coin(theta=1).log_likelihood("HH") == 0
    assert bm.Coin(theta=1).log_likelihood("HT") == -np.inf
    evidence = integrate.quad(lambda t: t**3 * (1 - t) * stats.beta(2, 5).pdf(t), 0, 1)[0]
    assert bm.Coin(2, 5).posterior("HHTH").log_evidence == pytest.approx(np.log(evidence))


@pytest.mark.parametrize(
    ("alpha", "beta", "flips", "mode"),
    [(1, 1, "HH", 1), (1, 1, "T", 0), (0.5, 0.5, "HHH", 1), (0.5, 2, "T", 0), (3, 2, "", 2 / 3)],
)
def test_map_at_the_boundary(alpha, beta, flips, mode):
    assert bm.Coin(alpha, beta).map(flips).theta == pytest.approx(mode)


@pytest.mark.parametrize("count", [1, 0.5])
def test_map_refuses_a_posterior_with_no_single_peak(count):
    with pytest.raises(ValueError, match="no single answer"):
        bm.Coin(count, count).map([])


def test_flip_by_flip_equals_all_at_once():
    exact, evidence = bm.Coin(2, 3).posterior([]), 0.0
    for flip in "HHTHT":
        evidence += exact.predictive().logpdf(flip == "H")
        exact = exact.update(flip)
    whole = bm.Coin(2, 3).posterior("HHTHT")
    assert exact["theta"].args == whole["theta"].args == (5, 5)
    assert exact.log_evidence == pytest.approx(evidence)


def test_a_beta_given_as_a_prior_stays_closed_form():
    exact = bm.Coin(theta=pm.Beta.dist(2, 3)).posterior("HHT")
    assert (exact.method, exact["theta"].mean()) == ("closed form", 0.5)


def test_quadrature_reproduces_the_closed_form():
    exact, truth = (s.posterior("HHTHH") for s in (bm.Coin(theta=pm.Uniform.dist(0, 1)), bm.Coin()))
    assert exact.method == "quadrature"
    assert exact.log_evidence == pytest.approx(truth.log_evidence, abs=1e-9)
    points, counts = np.array([0.01, 0.3, 0.9]), np.arange(11)
    for verb in ("pdf", "cdf", "ppf"):
        ours, theirs = (getattr(e["theta"], verb)(points) for e in (exact, truth))
        np.testing.assert_allclose(ours, theirs, rtol=1e-5)
    ours, theirs = exact.predictive(10), truth.predictive(10)
    np.testing.assert_allclose(ours.pdf(counts), theirs.pdf(counts), rtol=1e-6)
    np.testing.assert_array_equal(ours.ppf(points), theirs.ppf(points))
    np.testing.assert_allclose(theirs.cdf(counts), stats.betabinom(10, 5, 2).cdf(counts))
    assert ours.std() == pytest.approx(theirs.std())


def test_a_prior_with_two_narrow_modes():
    prior = pm.Mixture.dist([0.7, 0.3], pm.Beta.dist([900, 2700], [2100, 900]))
    exact = bm.Coin(theta=prior).posterior("HHT")

    def log_density(t):
        mix = 0.7 * stats.beta.pdf(t, 900, 2100) + 0.3 * stats.beta.pdf(t, 2700, 900)
        return np.log(mix * t**2 * (1 - t))

    evidence, (mean,), (sd,) = brute_force(log_density, np.linspace(0.2, 0.85, 801))
    found = exact.log_evidence, exact["theta"].mean(), exact["theta"].std()
    np.testing.assert_allclose(found, (evidence, mean, sd), rtol=1e-7)


def test_a_prior_whose_support_pymc_does_not_declare():
    coin = bm.Coin(theta=pm.LogitNormal.dist(0, 1))
    assert coin.model("HT").value_vars[0].name == "theta_logodds__"
    assert coin.posterior("HT")["theta"].mean() == pytest.approx(0.5)


def test_map_under_another_prior_reaches_its_bound():
    coin = bm.Coin(theta=pm.Uniform.dist(0.2, 0.6))
    assert coin.map("HHHH").theta == 0.6
    assert coin.map("HT").theta == pytest.approx(0.5)
    assert coin.mle("HHHH").theta == 1


@pytest.mark.parametrize("theta", [None, pm.Uniform.dist(0, 1)])
def test_billions_of_flips(theta):
    counts = {"heads": 3 * 10**9, "tails": 2 * 10**9}
    exact = bm.Coin(theta=theta).posterior(**counts)
    assert exact["theta"].std() == pytest.approx(np.sqrt(0.24 / 5e9), rel=1e-5)
    if theta is None:
        idata = bm.Coin().sample(**counts, random_seed=1, quiet=True)
        assert bm.verify(idata, exact).passed
        assert bm.Coin().sample_predictive(idata, n=3)["predictions"]["y"].shape == (4, 1000, 3)


def test_hoeffding():
    assert bm.Coin.hoeffding_bound(100, 0.1) == pytest.approx(2 * np.exp(-2))
    n = bm.Coin.flips_needed(0.1, 0.05)
    assert n == 185
    assert bm.Coin.hoeffding_bound(n, 0.1) <= 0.05 < bm.Coin.hoeffding_bound(n - 1, 0.1)
    assert 2 * stats.binom.cdf(0.4 * n, n, 0.5) < 0.05


@pytest.mark.parametrize(
    "flips",
    [
        "HtH",
        "h, t, h",
        ["heads", "T", "h"],
        [True, False, True],
        np.array([[1.0], [0], [1]]),
        [1, None, 0, 1],
        pd.Series([True, False, pd.NA, True], dtype="boolean"),
        pd.Series(list("HTH"), dtype="category"),
    ],
)
def test_forms_of_flips(flips):
    assert bm.Coin().posterior(flips)["theta"].args == (3, 2)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: bm.Coin().posterior(), TypeError, "y is needed"),
        (lambda: bm.Coin().mle([]), ValueError, "y must have an observed value"),
        (lambda: bm.Coin().sample([np.nan]), ValueError, "y must have an observed value"),
        (lambda: bm.Coin().posterior([0, 2]), ValueError, "got 2 at position 1"),
        (lambda: bm.Coin().posterior("HXT"), ValueError, "'X' at position 1"),
        (lambda: bm.Coin().posterior([np.inf]), ValueError, "y must be finite"),
        (lambda: bm.Coin().posterior(heads=3), TypeError, "tails is needed"),
        (lambda: bm.Coin().posterior("H", heads=1, tails=1), TypeError, "got both"),
        (lambda: bm.Coin().posterior(heads=1.5, tails=1), ValueError, "heads must be a whole"),
        (lambda: bm.Coin().posterior("H", x=[1]), TypeError, "got x="),
        (lambda: bm.Coin(alpha=0), ValueError, "alpha must be above 0"),
        (lambda: bm.Coin(theta=1.5), ValueError, "theta must be between 0 and 1"),
        (lambda: bm.Coin(theta=pm.Normal.dist()), ValueError, "theta needs a prior that keeps"),
        (lambda: bm.Coin(theta=stats.beta(1, 1)), TypeError, "unnamed PyMC distribution"),
        (lambda: bm.Coin().log_likelihood("H"), ValueError, "no value for theta"),
        (lambda: bm.Coin(theta=0.5).posterior("H"), ValueError, "needs an unknown parameter"),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words):
        call()
