"""Compiled emissions against their distributions, and an emission that has no kernels."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import optimize, special, stats

import bayesmodels as bm
from bayesmodels._backend.graphs import numpy_function
from bayesmodels._backend.priors import Standard
from bayesmodels._core.description import declare
from bayesmodels._core.parameters import Slot
from bayesmodels._core.spec import aligned, bind
from bayesmodels.exact import observations
from bayesmodels.exact.domains import POSITIVE
from bayesmodels.models.hmm.emissions.common.base import Emission
from bayesmodels.models.hmm.emissions.common.slots import location_slot, per_state, scale_slot
from tests.oracles.every_path import every_path

E, GAP = bm.emissions, np.nan
STICKY, START = np.array([[0.9, 0.1], [0.2, 0.8]]), np.array([0.3, 0.7])
COMPILED = [
    E.Normal([[0, 1], [3, 2]], [[1, 2], [0.5, 1]]),
    E.MvNormal([[0, 1], [3, 2]], [[[1, 0.5], [0.5, 2]], [[2, -1], [-1, 1]]]),
    E.Poisson([[2, 1], [9, 40]]),
    E.Exponential([[0.2, 1], [3, 2]]),
    E.Categorical([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]]),
]
each_compiled = pytest.mark.parametrize("emission", COMPILED, ids=lambda x: type(x).__name__)


def bound(emission, y):
    spec = bm.HMM(2, emission, STICKY, START)
    problem = bind(spec, y).problem
    return problem, problem.point({})


def simulated(emission, steps):
    return bm.HMM(2, emission, STICKY, START).simulate(steps, random_seed=0)["y"].values * 1.0


@each_compiled
def test_kernels_give_the_distribution_s_density_and_its_gradient(emission):
    y, rng = simulated(emission, 12), np.random.default_rng(0)
    problem, point = bound(emission, y)

    def table(point):
        logs = emission._distribution(point).log_density(y.reshape(12, 1, -1))
        return logs.reshape(12, 2, -1).sum(axis=2).T

    np.testing.assert_allclose(problem.table(point), table(point), rtol=1e-12)
    weights = rng.random((2, 12))
    for name, gradient in emission._pullback(problem.data, weights, point, point).items():
        shift = 1e-6 * rng.random(point[name].shape) * point[name]
        if name in emission._COVARIANCES:
            shift = shift + shift[:, [0, 2, 1, 3]]
        change = table(point | {name: point[name] + shift}) - table(point)
        assert np.sum(gradient * shift) == pytest.approx(np.sum(weights * change), rel=1e-3)

    predicted = problem.forward(point)[1]
    terms, _ = emission._one_step(problem.data, point, predicted, rng)
    np.testing.assert_allclose(terms.sum(1), special.logsumexp(predicted + table(point).T, axis=1))


@each_compiled
def test_kernels_draw_from_the_distribution(emission):
    rng, count = np.random.default_rng(0), 4000
    problem, point = bound(emission, simulated(emission, count))
    series, certain = len(problem.data.y), np.tile([-np.inf, 0], (count, 1))
    expected = emission._distribution(point).draw((count, 2, series), rng)[:, 1]
    along_path = problem.draw(point, np.ones(count, np.int64), rng)
    one_step = emission._one_step(problem.data, point, certain, rng)[1]
    for ours, theirs in ((along_path.sum(1), expected.sum(1)), (one_step[:, 0], expected[:, 0])):
        assert stats.ks_2samp(ours, theirs, method="asymp").pvalue > 1e-3


class StudentT(Emission):
    _ARGUMENTS = declare(mu=per_state(), sd=per_state(POSITIVE, True), df=per_state(POSITIVE, True))
    _DISTRIBUTION, _SCALES = observations.StudentT, ("sd",)

    def __init__(self, mu=None, sd=None, df=None):
        super().__init__(mu=mu, sd=sd, df=df)

    def _slots(self, data, states):
        shape, dims = self._layout(data, states)
        return {
            "mu": location_slot(data, "mu", shape, dims),
            "sd": scale_slot(data, "sd", shape, dims),
            "df": Slot(shape, dims, lambda: Standard("Gamma", shape, alpha=2, beta=0.1), POSITIVE),
        }


MU, SD, DF = (
    np.array([[0.0, 1], [5, 2]]),
    np.array([[1, 2], [0.5, 1]]),
    np.array([[3, 5], [4, 9.0]]),
)
TABLE = np.array([[0.3, 1.0], [GAP, 2.0], [12.5, GAP], [GAP, GAP], [5.1, 0.2], [4.4, 4.0]])
ONE_SERIES = StudentT(MU[:, 0], SD[:, 0], DF[:, 0])


def oracle(y, mu=MU, sd=SD, df=DF, transition=STICKY):
    table = np.nansum(stats.t.logpdf(y[:, None], df, mu, sd), axis=2)
    return every_path(table, transition, START)


def test_an_emission_without_kernels_matches_every_path():
    spec, expected = bm.HMM(2, StudentT(MU, SD, DF), STICKY, START), oracle(TABLE)
    assert spec.log_likelihood(TABLE) == pytest.approx(expected.log_likelihood, rel=1e-12)
    np.testing.assert_allclose(spec.smooth(TABLE)["state_probability"], expected.smoothed)
    np.testing.assert_array_equal(spec.decode(TABLE), expected.best)
    ahead = spec.forecast(TABLE, 1)["y_mean"][0]
    np.testing.assert_allclose(ahead, expected.smoothed[-1] @ STICKY @ MU)

    terms, _ = bind(spec, TABLE).likelihood.pointwise({}, 1, np.random.default_rng(0))
    places = np.arange(TABLE.size).reshape(TABLE.shape)
    so_far = [oracle(np.where(places <= i, TABLE, GAP)) for i in places[~np.isnan(TABLE)]]
    np.testing.assert_allclose(terms[0].cumsum(), [x.log_likelihood for x in so_far])


def test_an_emission_without_kernels_draws_from_its_distribution():
    spec = bm.HMM(2, StudentT(MU, SD, DF), STICKY, START)
    made = spec.simulate(4000, random_seed=0)
    z = (made["y"].values - MU[made["state"]]) / SD[made["state"]]
    assert stats.kstest(stats.t.cdf(z, DF[made["state"]]).ravel(), "uniform").pvalue > 1e-3
    assert stats.kstest(z.ravel(), "norm").pvalue < 1e-3

    row = TABLE[:1]  # the second entry's draw is given the first
    draws = bind(spec, row).likelihood.pointwise({}, 600, np.random.default_rng(0))[1]
    for j, shares in enumerate([START, oracle(row * [1, GAP]).smoothed[0]]):
        levels = stats.t.cdf(draws[:, j, None], DF[:, j], MU[:, j], SD[:, j]) @ shares
        assert stats.kstest(levels, "uniform").pvalue > 1e-3


@pytest.mark.parametrize("method", ["em", "gradient"])
def test_an_emission_without_kernels_is_fitted(method):
    truth = bm.Mixture(2, ONE_SERIES, START)
    y = truth.simulate(400, random_seed=0)["y"].values

    def loss(u):
        mu, sd, df = u[:2], np.exp(u[2:4]), np.exp(u[4:])
        return -special.logsumexp(stats.t.logpdf(y[:, None], df, mu, sd), 1, START).sum()

    best = optimize.minimize(loss, np.r_[MU[:, 0], np.log(SD[:, 0]), np.log(DF[:, 0])])
    fit = bm.Mixture(2, StudentT(), START).mle(y, method=method, starts=3)
    assert fit.log_likelihood(y) == pytest.approx(-best.fun, abs=1e-6)
    np.testing.assert_allclose(np.log(fit.emission.df), best.x[4:], atol=1e-3)
    assert (np.diff(fit.convergence.trace) > -1e-9).all()


def test_a_collapse_without_kernels_is_reported():
    with pytest.raises(ValueError, match="collapsed onto a point"):
        bm.Mixture(2, StudentT(df=4)).mle([1.0] * 8 + [3.1, 4.7, 5.2, 6.9], starts=2)


def test_states_without_kernels_are_matched():
    spec = bm.Mixture(2, StudentT(0, 1, [2, 30]), START)
    swapped = bm.Mixture(2, StudentT(0, 1, [25, 3]), [0.6, 0.4])
    np.testing.assert_array_equal(aligned(swapped, spec).emission.df, [3, 25])


@pytest.mark.parametrize("independent", [False, True])
def test_an_emission_without_kernels_in_a_pymc_model(independent):
    y, moves = (TABLE[:, :1], np.tile(START, (2, 1))) if independent else (TABLE, STICKY)
    mu, sd, df = (x[:, : y.shape[1]] for x in (MU, SD, DF))
    with pm.Model() as model:
        shift = pm.Flat("shift")
        if independent:
            bm.Mixture(2, StudentT(mu[:, 0], sd[:, 0], df[:, 0] + shift), START).model(y[:, 0])
        else:
            bm.HMM(2, StudentT(mu, sd, df + shift), moves, START).model(y)
    logp, (u,) = model.logp(), model.value_vars
    value, gradient = numpy_function([u], [logp, pt.grad(logp, u)])(0.0)
    low, middle, high = (oracle(y, mu, sd, df + h, moves).log_likelihood for h in (-1e-5, 0, 1e-5))
    assert value == pytest.approx(middle, rel=1e-12)
    assert gradient == pytest.approx((high - low) / 2e-5, rel=1e-6)


def test_an_emission_without_kernels_in_the_distribution():
    y = bm.distributions.HiddenMarkov.dist(StudentT(MU, SD, DF), STICKY, START)
    value = numpy_function([], [pm.logp(y, TABLE)])()[0]
    assert value == pytest.approx(oracle(TABLE).log_likelihood, rel=1e-12)


def test_a_multivariate_emission_without_kernels_is_refused():
    class Vectors(StudentT):
        _DISTRIBUTION = observations.MvNormal

    spec = bm.HMM(2, Vectors(MU, SD, DF), STICKY, START)
    for verb in (spec.log_likelihood, spec.model, lambda y: spec.simulate(3)):
        with pytest.raises(TypeError, match="needs compiled kernels"):
            verb(TABLE)
