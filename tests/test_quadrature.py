import numpy as np
import pytest
from scipy import special, stats

from bayesmodels.exact.domains import POSITIVE, REAL, UNIT
from bayesmodels.exact.integrate.quadrature import QuadratureError, integrate


@pytest.mark.parametrize(
    ("truth", "interval", "start"),
    [
        (stats.norm(1e7, 1e-2), REAL, 0.0),
        (stats.gamma(0.5, scale=1e-9), POSITIVE, 1.0),
        (stats.lognorm(2), POSITIVE, 1.0),
        (stats.t(3), REAL, 50.0),
        (stats.beta(0.7, 40), UNIT, 0.9),
        (stats.laplace(1, 2), REAL, 0.0),
    ],
)
def test_one_dimension(truth, interval, start):
    grid = integrate(lambda x: truth.logpdf(x[:, 0]) + 3, [interval], np.array([[start]]), ["x"])
    (found,) = grid.marginals
    assert grid.log_evidence == pytest.approx(3, abs=1e-6)
    assert found.mean() == pytest.approx(truth.mean(), abs=1e-6 * truth.std())
    assert found.std() == pytest.approx(truth.std(), rel=1e-6)
    q = np.array([1e-4, 0.3, 0.999])
    np.testing.assert_allclose(truth.cdf(found.ppf(q)), q, rtol=1e-5)
    np.testing.assert_allclose(found.pdf(truth.ppf(q)), truth.pdf(truth.ppf(q)), rtol=1e-5)
    assert found.cdf([-np.inf, np.inf]).tolist() == pytest.approx([0, 1])


def test_moments_that_do_not_exist_are_not_made_up():
    def marginal(truth, interval):
        return integrate(
            lambda x: truth.logpdf(x[:, 0]), [interval], np.ones((1, 1)), ["x"]
        ).marginals[0]

    assert marginal(stats.halfcauchy(), POSITIVE).mean() == np.inf
    assert marginal(stats.halfcauchy(), POSITIVE).median() == pytest.approx(1)
    assert np.isnan(marginal(stats.cauchy(), REAL).mean())
    two = marginal(stats.t(2, 5), REAL)
    assert (two.mean(), two.std()) == (pytest.approx(5), np.inf)


def test_three_dimensions_on_a_thin_ridge():
    root = np.array([[1, 0, 0], [-50, 0.05, 0], [3e3, 2, 0.5]])
    mean = np.array([5, -200, 1e4])
    truth = stats.multivariate_normal(mean, stats.Covariance.from_cholesky(root))
    grid = integrate(truth.logpdf, [REAL] * 3, np.zeros((1, 3)), list("abc"))
    assert grid.log_evidence == pytest.approx(0, abs=1e-6)
    np.testing.assert_allclose(
        [m.std() for m in grid.marginals], np.linalg.norm(root, axis=1), rtol=1e-6
    )
    white = np.linalg.solve(root, (grid.sample(40_000, np.random.default_rng(1)) - mean).T)
    np.testing.assert_allclose(np.cov(white), np.eye(3), atol=4 * np.sqrt(2 / 40_000))


def test_a_second_mode_is_counted():
    def log_density(x):
        parts = [stats.norm.logpdf(x, center, sd).sum(axis=1) for center, sd in ((0, 1), (12, 0.5))]
        return special.logsumexp(parts, axis=0, b=np.array([[0.9], [0.1]]))

    grid = integrate(log_density, [REAL] * 2, np.array([[1.0, 1], [15, 9]]), ["a", "b"])
    assert grid.marginals[0].mean() == pytest.approx(1.2, abs=1e-5)
    assert grid.marginals[1].cdf(6) == pytest.approx(0.9, abs=1e-5)


@pytest.mark.parametrize(
    "log_density",
    [
        lambda x: -np.log(x[:, 0]) - x[:, 0],  # infinite mass at 0
        lambda x: -np.log1p(x[:, 0]),  # and at infinity
        lambda x: -np.log(x[:, 0]) + np.logaddexp(-(np.log(x[:, 0]) ** 2), -9),  # a peak on a plain
    ],
)
def test_an_improper_density_is_refused(log_density):
    with pytest.raises(QuadratureError, match="x does not fall off"):
        integrate(log_density, [POSITIVE], np.ones((1, 1)), ["x"])
