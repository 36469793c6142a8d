"""Each distribution of single observations, against SciPy and PyMC."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

from bayesmodels._backend.graphs import numpy_function
from bayesmodels.exact import observations

PROBS, COV = np.array([0.2, 0.5, 0.3]), np.array([[1, 0.6], [0.6, 2]])
CASES = [
    (observations.Normal(np.array(1.0), np.array(2.0)), stats.norm(1, 2)),
    (observations.StudentT(np.array(1.0), np.array(2.0), np.array(9.0)), stats.t(9, 1, 2)),
    (observations.Exponential(np.array(0.25)), stats.expon(scale=4)),
    (observations.Poisson(np.array(3.5)), stats.poisson(3.5)),
    (observations.NegativeBinomial(np.array(6.0), np.array(2.0)), stats.nbinom(2, 0.25)),
    (observations.Binomial(np.array(12), np.array(0.3)), stats.binom(12, 0.3)),
    (observations.BetaBinomial(*map(np.array, (12, 0.25, 8.0))), stats.betabinom(12, 2, 6)),
    (observations.Bernoulli(np.array(0.3)), stats.bernoulli(0.3)),
    (observations.Categorical(np.log(PROBS)), stats.rv_discrete(values=(range(3), PROBS))),
]
each_case = pytest.mark.parametrize(
    ("ours", "theirs"), CASES, ids=[type(ours).__name__ for ours, _ in CASES]
)


def pymc_density(ours, y):
    twin = getattr(pm, type(ours).__name__).dist(**ours.pymc_arguments())
    return numpy_function([], [pm.logp(twin, y)])()[0]


def test_every_distribution_has_a_case():
    tested = {type(ours) for ours, _ in CASES} | {observations.MvNormal}
    kinds = observations.Distribution.__subclasses__()  # an emission's own is tested with it
    assert tested == {kind for kind in kinds if kind.__module__.startswith(observations.__name__)}


@each_case
def test_density_cdf_and_moments(ours, theirs):
    y = theirs.ppf([0.01, 0.3, 0.8, 0.99])
    expected = theirs.logpmf(y) if ours.discrete else theirs.logpdf(y)
    np.testing.assert_allclose(ours.log_density(y), expected, rtol=1e-12)
    np.testing.assert_allclose(pymc_density(ours, y.astype(int) if ours.discrete else y), expected)
    np.testing.assert_allclose(ours.cdf(y), theirs.cdf(y), rtol=1e-12)
    np.testing.assert_allclose(ours.cdf(y - 5), theirs.cdf(y - 5), rtol=1e-12)
    np.testing.assert_allclose(ours.moments(), theirs.stats(), rtol=1e-12)
    assert ours.lower == theirs.support()[0]


@each_case
def test_draws(ours, theirs):
    y = ours.draw((40, 500), np.random.default_rng(0))
    assert y.shape == (40, 500)
    edges = theirs.ppf(np.linspace(0.05, 0.95, 10))
    # By the Dvoretzky-Kiefer-Wolfowitz inequality, a larger gap has a chance below 1e-3.
    assert np.abs((y[..., None] <= edges).mean(axis=(0, 1)) - theirs.cdf(edges)).max() < 0.014


@each_case
def test_an_estimate_has_the_weighted_moments(ours, theirs):
    y, weights = theirs.ppf([0.1, 0.5, 0.8, 0.95]), np.array([[1, 2, 0, 3], [2, 2, 1, 1]])
    means, variances = ours.estimate(y, weights).moments()
    for mean, variance, counts in zip(means, variances, weights, strict=True):
        assert mean == pytest.approx(np.repeat(y, counts).mean())
        if type(ours).__name__ not in ("Poisson", "Exponential", "Binomial"):  # tied to the mean
            assert variance == pytest.approx(np.repeat(y, counts).var())


def test_multivariate_normal():
    ours, theirs = (
        observations.MvNormal(np.r_[1.0, -1], COV),
        stats.multivariate_normal([1, -1], COV),
    )
    y = np.array([[0.3, 0.2], [2.0, -3], [1.5, 0.5]])
    np.testing.assert_allclose(ours.log_density(y), theirs.logpdf(y), rtol=1e-12)
    np.testing.assert_allclose(pymc_density(ours, y), theirs.logpdf(y))
    np.testing.assert_allclose(ours.cdf(y), theirs.cdf(y), atol=1e-4)
    np.testing.assert_allclose(ours.moments(), [[1, -1], [1, 2]])
    draws = ours.draw((5000, 2), np.random.default_rng(0))
    for v in np.array([[1, 0], [1, 1], [1, -1]]):
        assert stats.kstest(draws @ v, stats.norm(v @ [1, -1], (v @ COV @ v) ** 0.5).cdf)[1] > 1e-3
    start, repeated = ours.estimate(y.T, np.array([1, 2, 1])), y[[0, 1, 1, 2]]
    np.testing.assert_allclose(start.mu, repeated.mean(axis=0))
    np.testing.assert_allclose(start.cov, np.diag(repeated.var(axis=0)))
