"""A maximum on a bound is one only if the slope there says so."""

import numpy as np
import pymc as pm
import pytest
from scipy import optimize, stats

import bayesmodels as bm
from bayesmodels._core import fitting
from bayesmodels._core.spec import bind
from bayesmodels.exact.domains import POSITIVE, UNIT, Covariances
from bayesmodels.exact.optimize.maximize import maximize, slopes
from bayesmodels.models.hmm.estimation import em, estimate


def searches(function, domain, start):
    """Where BFGS alone ends, and where `climb` does."""
    coordinates = fitting.Coordinates({"x": domain}, {"x": np.array(start)})

    def score(stacks):
        values = np.array([function(x) for x in stacks["x"]])
        return values[0], slopes(values)

    plain = maximize(lambda u: score(coordinates.around(u)), [coordinates.start], 500)
    found = fitting.maximize_density(score, {}, coordinates, 1, 500)
    assert found.converged
    assert np.all(np.diff(found.trace) >= 0)
    return coordinates.stacks(np.array([plain.point, found.point]))["x"]


@pytest.mark.parametrize(
    ("function", "domain", "start", "best"),
    [
        (lambda sd: stats.norm(0, np.hypot(1, sd)).logpdf(2), POSITIVE, 1e-9, 3**0.5),
        (lambda p: -((p - 0.3) ** 2), UNIT, 1e-12, 0.3),
        (lambda p: -((p - 0.3) ** 2), UNIT, 1 - 1e-12, 0.3),
    ],
)
def test_a_search_goes_on_from_a_bound_that_is_no_maximum(function, domain, start, best):
    plain, found = searches(function, domain, start)
    assert found == pytest.approx(best, abs=1e-4)
    assert abs(plain - best) > 0.2


def test_a_singular_covariance_is_left_along_its_diagonal_or_off_it():
    # Raising either variance alone lowers this function, but raising them together does not.
    target = np.array([[-1.0, 3], [3, -1]])
    plain, found = searches(
        lambda cov: -np.sum((cov - target) ** 2), Covariances(np.ones(2)), 1e-24 * np.eye(2)
    )
    np.testing.assert_allclose(found, np.ones((2, 2)), atol=1e-3)  # the nearest covariance
    assert np.abs(plain).max() < 1e-6


@pytest.mark.parametrize("method", ["gradient", "em"])
def test_a_state_space_model_leaves_a_scale_of_zero(method):
    y = bm.datasets.nile().to_numpy(float)[:40] / 100
    steps = np.arange(len(y))

    def depth(variance):
        cov = 100 + variance * np.minimum.outer(steps, steps) + np.eye(len(y))
        return -stats.multivariate_normal(np.zeros(len(y)), cov).logpdf(y)

    best = optimize.minimize_scalar(depth, bounds=(0, 5), options={"xatol": 1e-9})
    spec = bm.LinearGaussianSSM(
        1, 1, lambda sd: sd**2, 1, initial_mean=0, initial_cov=100,
        parameters={"sd": pm.HalfNormal.dist(1e-8)},
    )  # fmt: skip
    assert spec.mle(y, method=method).log_likelihood(y) == pytest.approx(-best.fun, abs=1e-5)
    assert depth(0) > best.fun + 1


def test_a_true_maximum_at_zero_stays_there():
    fit = bm.LocalLevel().mle(np.tile([1.0, -1], 15))
    assert (fit.level_sd, fit.convergence.converged) == (0, True)


@pytest.mark.parametrize("weights", [[1e-40, 1], [1, 1e-40]])
def test_a_weight_of_zero_is_left(weights):
    y = np.r_[np.linspace(-1, 1, 12), np.linspace(1, 3, 8)]
    spec = bm.Mixture(2, bm.emissions.Normal([0, 2], 1))
    target = bind(spec, y)
    problem, patterns = target.problem, target.patterns
    start = problem.point({"weights": np.array(weights)})
    grid = np.linspace(0, 1, 20001)[:, None]
    heights = np.log(grid * stats.norm.pdf(y) + (1 - grid) * stats.norm.pdf(y, 2)).sum(axis=1)
    best = pytest.approx(grid[np.argmax(heights), 0], abs=1e-4)
    assert estimate._finish(problem, patterns, patterns, start, 500).point["weights"][0] == best
    assert estimate.by_gradient(problem, {}, patterns, [start], "mle", 500)[0]["weights"][0] == best
    assert em.iterate(problem, patterns, start, 500).point["weights"][0] != best


@pytest.mark.parametrize("model", [bm.Mixture, bm.HMM])
def test_the_advice_on_repeated_values_works(model):
    y = np.r_[np.full(30, 1.5), np.linspace(6, 9, 50)]
    for verb in (model(2).mle, model(2).map):
        with pytest.raises(
            ValueError, match=r"value 1.5 repeated 30 times.*InverseGamma"
        ) as refusal:
            verb(y)
        assert "map()" not in str(refusal.value)
        assert "map does not exist" not in str(refusal.value)
    fit = model(2, bm.emissions.Normal(sd=pm.InverseGamma.dist(2, 1))).map(y)
    # The density of that state's sd is sd^-(30 + 3) exp(-1 / sd).
    assert fit.emission.sd[0] == pytest.approx(1 / 33, rel=1e-3)
