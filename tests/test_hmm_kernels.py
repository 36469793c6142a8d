"""The HMM kernels that use the lanes of a vector, beside their plain versions."""

import numba
import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayesmodels as bm
from bayesmodels._backend.graphs import numpy_function
from bayesmodels._backend.start_transforms import LogRatios
from bayesmodels._backend.started_priors import with_start
from bayesmodels._core.spec import bind
from bayesmodels.exact.hmm import density, filters, forward_backward, lanes, logspace, stretches
from bayesmodels.exact.hmm.simplex import Simplex

CHAINS = {
    "forgetful": lambda K: 0.5 * np.eye(K) + 0.5 / K,
    "sticky": lambda K: (1 - 1e-9) * np.eye(K) + 1e-9 / K,
    "with zeros": lambda K: (np.eye(K) + np.roll(np.eye(K), 1, axis=1)) / 2,
    "periodic": lambda K: np.roll(np.eye(K), 1, axis=1),
    "rounded": lambda K: np.full((K, K), (1 + 9e-6) / K),
}


def case(K, T, chain, evidence, sequences):
    """(table, transition, initial, bounds), with single gaps and one long one."""
    rng = np.random.default_rng([K, T])
    table = -evidence * rng.exponential(size=(K, T)) + rng.normal(size=T)
    table[:, rng.random(T) < 0.1] = table[:, T // 3 : T // 2] = 0
    cuts = np.sort(rng.permutation(np.arange(1, T))[: sequences - 1])
    initial = rng.dirichlet(np.ones(K)) * (1 - 9e-6 if chain == "rounded" else 1)
    return table, CHAINS[chain](K)[None], initial, np.r_[0, cuts, T]


def assert_same(ours, theirs):
    for x, y in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(x, y, rtol=1e-11, atol=1e-13)


@pytest.mark.parametrize(("size", "K"), [(2, 2), (0, 1), (0, 5)])
@pytest.mark.parametrize("chain", CHAINS)
def test_stretches_equal_the_plain_recursion(size, K, chain):
    for T in [*range(1, 20), 63, 64, 65, 71, 72, 73, 500, 1001]:
        for evidence, sequences in [(0.01, 1), (0.01, 3), (1, 1), (3, 7), (1, T)]:
            inputs = case(K, T, chain, evidence, sequences)
            plain = forward_backward.rescaled_for(0)(*inputs)
            ours = stretches.rescaled_for(size)(*inputs)
            assert np.isfinite(ours[0]) or np.isnan(plain[0])
            if np.isfinite(ours[0]):
                assert_same(ours, logspace.expect(*inputs) if np.isnan(plain[0]) else plain)


def test_stretches_that_never_met_would_be_noticed():
    table, A, initial, bounds = case(2, 64, "sticky", 0.01, 1)
    apart = stretches.rescaled_for(2)(table, A, initial, np.arange(0, 65, 8))
    with pytest.raises(AssertionError):
        assert_same(apart[1:2], logspace.expect(table, A, initial, bounds)[1:2])


def test_stretches_keep_their_accuracy_over_a_long_series():
    inputs = case(2, 200_003, "forgetful", 30, 2)
    assert_same(stretches.rescaled_for(2)(*inputs), logspace.expect(*inputs))


@pytest.mark.parametrize("step", [0, 1, 37, 99])
@pytest.mark.parametrize(
    ("column", "A", "initial", "possible"),
    [
        ([-2000, 0], [[1, 0], [0.5, 0.5]], [1, 0], True),  # only a state out of reach explains it
        ([0, -2000], np.eye(2), [0.5, 0.5], True),  # a state underflows, and is needed later
        ([-np.inf, 0], [[0.9, 0.1], [0.2, 0.8]], [0.5, 0.5], True),
        ([-np.inf, 0], np.eye(2), [1, 0], False),
        ([-np.inf, -np.inf], [[0.9, 0.1], [0.2, 0.8]], [0.5, 0.5], False),
        ([np.nan, 0], [[0.9, 0.1], [0.2, 0.8]], [0.5, 0.5], False),
        ([0, np.inf], [[0.9, 0.1], [0.2, 0.8]], [0.5, 0.5], False),
    ],
)
def test_the_density_turns_to_logarithms_where_it_must(step, column, A, initial, possible):
    table = np.array([np.full(100, -30.0), np.zeros(100)])
    table[:, step] = column
    chain = np.array([A], float), np.array(initial, float)
    kernel, single = density.table_density(2, False, False), density.NO_ORDER
    value, weights, d_A, d_initial = kernel(table.T.copy(), *chain, single, single, 7)
    assert (value > -np.inf) == possible
    truth = logspace.expect(table, *chain, np.array([0, 100]))
    assert_same((value, weights.T, d_A * chain[0], d_initial * chain[1]), truth)


def test_the_exponential_is_right_to_rounding():
    exp = numba.njit(lambda x: lanes.exp(x))
    x = np.r_[0, -np.geomspace(1e-20, 699.9, 3000), -np.linspace(0, 3, 3000)]
    np.testing.assert_allclose([*map(exp, x)], np.exp(x), rtol=5e-16)
    assert [*map(exp, [0.0, -700.0, -1e300, -np.inf, np.nan])] == [1, 0, 0, 0, 0]


@pytest.mark.parametrize("kind", ["constant", "stationary", "varying", "mixture", "columns"])
def test_filters_in_lanes_equal_the_filter_of_each_draw(kind):
    rng, count, T = np.random.default_rng(0), filters.GROUP + 3, 45
    y, data = rng.normal(size=(T, 2) if kind == "columns" else T), {"groups": np.arange(T) % 3}
    y[rng.random(y.shape) < 0.2] = np.nan
    spec = {
        "constant": bm.HMM(2),
        "stationary": bm.HMM(2, initial="stationary"),
        "varying": bm.HMM(2, transition=rng.dirichlet([1, 1], (T, 2))),
        "mixture": bm.Mixture(2),
        "columns": bm.HMM(2, bm.emissions.StudentT()),
    }[kind]
    likelihood = bind(spec, y, {} if kind == "mixture" else data).likelihood
    problem = likelihood.problem
    values = {k: rng.uniform(0.5, 3, (count, *problem.shapes[k])) for k in problem.unknown}
    for name in {"transition", "initial", "weights"} & set(values):
        values[name] /= values[name].sum(-1, keepdims=True)
    terms = likelihood.pointwise(values, count, rng)[0]
    for ours, point in zip(terms, problem.points(values, count), strict=True):
        plain = problem.emission._one_step(problem.data, point, problem.forward(point)[1], rng)[0]
        np.testing.assert_allclose(
            ours, problem.data.by_row(plain).ravel()[~np.isnan(y.ravel())], 1e-12
        )


@pytest.mark.parametrize("transformed", [True, False])
def test_a_dirichlet_prior_under_log_ratios_keeps_its_density(transformed):
    alpha, start = np.array([0.01, 1, 4]), np.array([[0.2, 0.3, 0.5], [0.6, 0.3, 0.1]])
    ratios = LogRatios(Simplex.whole((2, 3)), start, np.zeros(2))
    with pm.Model() as model:
        rows = with_start(pm.Dirichlet.dist(alpha, shape=(2, 3)), ratios)
        model.register_rv(rows, "rows", default_transform=ratios if transformed else None)
    outputs = [model.logp(jacobian=False), *model.replace_rvs_by_values([rows])]
    function = numpy_function(model.value_vars, outputs)
    value, x = function(np.array([0.3, -2, 1, 0.5]) if transformed else start)
    assert value == pytest.approx(sum(stats.dirichlet.logpdf(row, alpha) for row in x), rel=1e-13)
    if transformed:  # where a share underflows
        assert np.isfinite(function(np.array([-2000.0, 0, 0, 0]))[0])
    else:
        assert function(np.array([[0.2, 0.3, 0.5], [0.6, -0.1, 0.5]]))[0] == -np.inf
