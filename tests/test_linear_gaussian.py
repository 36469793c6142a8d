"""`bm.distributions.LinearGaussian` in a model of one's own."""

import cloudpickle as pickle
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytensor.gradient import verify_grad
from pytensor.scan.op import Scan

import bayesmodels as bm
from bayesmodels._backend.graphs import numpy_function
from bayesmodels.models.kalman._pymc.kalman_op import Kalman

LinearGaussian = bm.distributions.LinearGaussian
Y = np.array([0.3, np.nan, -0.4, 1.2, 0.8, 0.1, np.nan, -1.0])
SPEC = bm.LinearGaussianSSM(pm.Uniform.dist(-1, 1), 1, 1, 0.1, initial_cov="stationary")


def evaluate(graph):
    return numpy_function([], [graph])()[0]


def own_model(observed=Y):
    with pm.Model() as model:
        phi = pm.Uniform("transition", -1, 1, shape=(1, 1))
        LinearGaussian(
            "y",
            phi,
            [[1]],
            [[1]],
            [[0.1]],
            initial_cov="stationary",
            observed=observed() if callable(observed) else observed,
        )
    return model


def test_logp_depends_on_the_value_and_broadcasts():
    dist, known = (
        LinearGaussian.dist(0.5, 1, 1, 0.1, initial_cov="stationary"),
        SPEC.given(transition=0.5),
    )
    values = np.stack([Y, 2 * Y])
    expected = [known.log_likelihood(y) for y in values]
    assert expected[0] != expected[1]
    assert [evaluate(pm.logp(dist, y)) for y in values] == pytest.approx(expected)
    np.testing.assert_allclose(evaluate(pm.logp(dist, values[..., None])), expected)
    grouped = LinearGaussian.dist(0.5, 1, 1, 0.1, initial_cov="stationary", groups=list("ab") * 4)
    assert evaluate(pm.logp(grouped, Y)) == pytest.approx(
        known.log_likelihood(Y, groups=list("ab") * 4)
    )


@pytest.mark.parametrize("stationary", [False, True])
def test_gradients_reach_every_piece(stationary):
    rng = np.random.default_rng(0)

    def logp(y, A, B, Q, R, a0, P0, c, d):
        Q, R, P0 = (root @ root.T for root in (Q, R, P0))
        start = (
            {"initial_cov": "stationary"} if stationary else {"initial_mean": a0, "initial_cov": P0}
        )
        dist = LinearGaussian.dist(
            0.4 * A, B, Q, R, transition_offset=c, observation_offset=d, **start
        )
        return pm.logp(dist, y) + 0 * (a0.sum() + P0.sum())

    shapes = [(4, 3), (2, 2), (4, 3, 2), (2, 3), (3, 4), (2,), (2, 3), (2,), (4, 3)]

    def shaped(*inputs):
        return logp(*(pt.specify_shape(x, shape) for x, shape in zip(inputs, shapes, strict=True)))

    verify_grad(shaped, [rng.normal(size=shape) for shape in shapes], rng=rng, mode="FAST_COMPILE")


@pytest.mark.parametrize(("phi", "q"), [(1.0, 1.0), (1.5, 1.0), (0.5, -1.0)])
def test_an_impossible_proposal_scores_minus_infinity(phi, q):
    x = pt.dvector(shape=(2,))
    logp = pm.logp(LinearGaussian.dist(x[0], 1, x[1], 0.1, initial_cov="stationary"), Y)
    value, gradient = numpy_function([x], [logp, pt.grad(logp, x)])([phi, q])
    assert value == -np.inf
    assert np.isfinite(gradient).all()


def test_one_native_node_gives_value_and_gradient():
    function = bm.LocalLevel().model(bm.datasets.nile()).logp_dlogp_function(ravel_inputs=True)
    ops = [node.op for node in function._pytensor_function.maker.fgraph.apply_nodes]
    (op,) = (op for op in ops if isinstance(op, Kalman))
    assert op.differentiated == [3, 6]  # the two covariances, and nothing unused
    assert not any(isinstance(op, Scan) for op in ops)


def test_draws_are_native_and_have_the_stationary_covariance():
    dist = LinearGaussian.dist(0.8, 1, 1, 0.1, initial_cov="stationary", steps=3, size=(5000,))
    draws = pm.draw(dist, random_seed=1)  # Numba's object mode would warn
    expected = 0.8 ** np.abs(np.subtract.outer(range(3), range(3))) / 0.36 + 0.1 * np.eye(3)
    np.testing.assert_allclose(np.cov(draws.T), expected, atol=4 * 2.9 * np.sqrt(2 / 5000))
    with pytest.raises(ValueError, match="diffuse start has no draws"):
        pm.draw(LinearGaussian.dist(1, 1, 1, 1, steps=3), mode="FAST_COMPILE")
    with pytest.raises(ValueError, match="steps is needed"):
        pm.draw(LinearGaussian.dist(1, 1, 1, 1, initial_cov=1), mode="FAST_COMPILE")


def test_pymcs_own_tools_work():
    model = pickle.loads(pickle.dumps(own_model(lambda: pm.Data("data", np.zeros(3)))))
    python = {"compile_kwargs": {"mode": "FAST_COMPILE"}}
    with model:
        pm.set_data({"data": np.nan_to_num(Y)})
        model["data"].set_value(Y)
        assert pm.sample_prior_predictive(5, **python)["prior_predictive"]["y"].shape == (1, 5, 8)
        mode = pm.find_MAP(
            return_inferencedata=True, jitter=True, progressbar=False, random_seed=1, **python
        )
        assert mode["posterior"]["transition"].item() == pytest.approx(
            SPEC.map(Y).transition.item(), abs=1e-4
        )
        idata = pm.sample(
            nuts_sampler="pymc",
            tune=300,
            chains=2,
            cores=2,
            mp_ctx="spawn",
            random_seed=1,
            quiet=True,
        )
        pm.compute_log_likelihood(idata, progressbar=False, **python)
    assert bm.verify(idata, SPEC.posterior(Y)).passed
    known = SPEC.given(transition=idata["posterior"]["transition"].values[1, 3])
    assert idata["log_likelihood"]["y"][1, 3] == pytest.approx(known.log_likelihood(Y))


def test_nan_is_a_gap_and_not_imputed():
    assert [rv.name for rv in own_model().free_RVs] == ["transition"]
