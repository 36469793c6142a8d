"""StateSpace as a PyMC model: its density, its coordinates, its draws and its exact posterior."""

import pickle

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from scipy import stats

import bayesmodels as bm
from bayesmodels._backend.graphs import numpy_function

GAP = np.nan
STEP = 0.05


def swing(state, t, gravity):
    speed = state[1] - gravity * pt.sin(state[0]) * STEP
    return [state[0] + speed * STEP, speed]


def pendulum(noise=None, **options):
    return bm.StateSpace(
        transition=swing,
        observation=lambda state, t, noise_sd: pm.Normal.dist(pt.sin(state[0]), noise_sd),
        state_noise=pm.Normal.dist(0, [0.002, 0.06]) if noise is None else noise,
        initial=pm.Normal.dist([1.5, 0], [0.2, 0.5]),
        parameters={"gravity": pm.LogNormal.dist(2.2, 0.3), "noise_sd": pm.HalfNormal.dist(0.5)},
        **options,
    )


def test_a_nonlinear_model_of_two_states_has_no_reference():
    with pytest.raises(ValueError, match=r"no reference:.*linear and Gaussian"):
        pendulum().reference(np.zeros(5))


def drifting_counts():
    return bm.StateSpace(
        transition=lambda state, t: state,
        observation=lambda state, t: pm.Poisson.dist(pm.math.exp(state)),
        state_noise=lambda drift_sd: pm.Normal.dist(0, drift_sd),
        initial=pm.Normal.dist(3, 3),
        parameters={"drift_sd": pm.Gamma.dist(3, 12)},
    )


@pytest.mark.parametrize(
    ("parameterization", "noise"),
    [
        ("centered", "t"),
        ("whitened", "t"),
        ("whitened_shocks", "t"),
        ("noncentered", "t"),
        ("auto", "uniform"),
    ],
)
def test_every_parameterization_has_the_same_posterior(parameterization, noise):
    """The density in NUTS's coordinates is SciPy's joint density times a numerical Jacobian."""
    ours, theirs = {
        "t": (pm.StudentT.dist(4, mu=0.01, sigma=[0.05, 0.2]), stats.t(4, 0.01, [0.05, 0.2])),
        "uniform": (pm.Uniform.dist(-0.2, 0.3), stats.uniform(-0.2, 0.5)),
    }[noise]
    y, groups = np.array([1.0, 0.9, GAP, 0.7, 0.8]), np.array([0, 1, 0, 1, 0])
    model = pendulum(ours, parameterization=parameterization).model(y, groups=groups)
    values, logp = model.value_vars, model.logp()
    (state,) = model.replace_rvs_by_values([model["state"]])
    density = numpy_function(values, [logp, state])
    point = np.concatenate([[2.1, -2], np.random.default_rng(0).normal(size=10)])

    def at(x):
        return density(x[0], x[1], x[2:].reshape(5, 2))

    value, path = at(point)
    gravity, noise_sd = np.exp(point[:2])
    expected = stats.norm(2.2, 0.3).logpdf(point[0]) + stats.halfnorm(0, 0.5).logpdf(noise_sd)
    expected += point[1] + np.nansum(stats.norm(np.sin(path[:, 0]), noise_sd).logpdf(y))
    expected += stats.norm([1.5, 0], [0.2, 0.5]).logpdf(path[:2]).sum()
    speed = path[:3, 1] - gravity * np.sin(path[:3, 0]) * STEP
    expected += theirs.logpdf(path[2:] - np.c_[path[:3, 0] + speed * STEP, speed]).sum()
    moves = [(at(point + h), at(point - h)) for h in 1e-6 * np.eye(12)]
    jacobian = np.array([(up[1] - down[1]).ravel() / 2e-6 for up, down in moves[2:]])
    assert value == pytest.approx(expected + np.linalg.slogdet(jacobian)[1], abs=1e-6)

    if parameterization == "whitened":  # the kernels' adjoints
        slope = numpy_function(values, pt.grad(logp, values))(*point[:2], point[2:].reshape(5, 2))
        differences = [(up[0] - down[0]) / 2e-6 for up, down in moves]
        np.testing.assert_allclose(np.hstack([x.ravel() for x in slope]), differences, atol=1e-6)
    if (transform := model.rvs_to_transforms[model["state"]]) is not None:
        given = pt.matrix()
        (back,) = model.replace_rvs_by_values(
            [transform.forward(given, *model["state"].owner.inputs)]
        )
        recovered = numpy_function([*values[:2], given], [back])(*point[:2], path)[0]
        np.testing.assert_allclose(recovered.ravel(), point[2:], atol=1e-7)


@pytest.fixture(scope="module")
def level():
    return bm.StateSpace(
        lambda state, t: state,
        lambda state, t, noise_sd: pm.Normal.dist(state, noise_sd),
        lambda level_sd: pm.Normal.dist(0, level_sd),
        pm.Normal.dist(1000, 300),
        {"level_sd": pm.HalfNormal.dist(100), "noise_sd": pm.HalfNormal.dist(200)},
    )


def test_whitening_is_perfect_for_a_linear_model_however_weak_or_sharp_the_data(level):
    y = bm.datasets.nile().iloc[:30]
    model = level.model(y)
    density = numpy_function(model.value_vars, [model.logp([model["state"], model["y"]])])
    u = np.random.default_rng(0).normal(size=(30, 1))
    for scales in [(40, 120), (0.1, 120), (150, 0.1)]:
        marginal = bm.LocalLevel(*scales, 1000, 300).log_likelihood(y)
        assert density(*np.log(scales), u)[0] == pytest.approx(
            marginal + stats.norm.logpdf(u).sum()
        )


def test_a_linear_model_has_the_kalman_posterior_and_maximum(level):
    y, ours = bm.datasets.nile(), level.given(noise_sd=120)
    theirs = bm.LocalLevel(pm.HalfNormal.dist(100), 120, 1000, 300)
    exact, truth = ours.posterior(y), theirs.posterior(y)
    assert exact.log_evidence == pytest.approx(truth.log_evidence, abs=1e-8)
    assert exact["level_sd"].mean() == pytest.approx(truth["level_sd"].mean())
    assert ours.mle(y).level_sd == pytest.approx(theirs.mle(y).level_sd, rel=1e-5)


def test_the_model_draws_what_simulate_does():
    spec = bm.StateSpace(
        lambda state, t: 0.5 * state + t,
        lambda state, t: pm.Normal.dist(state * np.array([1, 2]), 1),
        pm.Laplace.dist(0, 1),
        pm.Normal.dist(4, 2),
    )
    model = spec.model(np.zeros((4, 2)), groups=[0, 0, 1, 0])
    drawn = pm.draw(model["y"], 1000, random_seed=0, mode="FAST_COMPILE")[..., 1]
    made = spec.simulate(groups=np.repeat(np.arange(500), 3), random_seed=0)["y"].values[:, 1]
    for draws, steps in [(drawn, [0, 1, 0, 2]), (made.reshape(500, 3), [0, 1, 2])]:
        mean, variance = 2 * np.array([4, 2, 2])[steps], 4 * np.array([4, 3, 2.75])[steps] + 1
        squares = (draws - mean) ** 2
        assert np.all(np.abs(draws.mean(axis=0) - mean) < 4.5 * stats.sem(draws))
        assert np.all(np.abs(squares.mean(axis=0) - variance) < 4.5 * stats.sem(squares))


@pytest.mark.parametrize("rate", [1.0, 5000.0])
@pytest.mark.long
def test_counts_mix_and_match_the_grid_whether_weak_or_sharp(rate):
    spec, rng = drifting_counts(), np.random.default_rng(0)
    y = rng.poisson(rate * np.exp(np.cumsum(rng.normal(0, 0.2, 20)))).astype(float)
    y[7] = GAP
    idata = spec.sample(y, draws=500, random_seed=0, quiet=True)
    assert az.ess(idata).to_dataset().to_dataarray().min() > 400
    assert not idata["sample_stats"]["diverging"].any()

    # Averaging the grid's answers over the unknown gives the answer for the states and forecasts.
    scales = np.linspace(0.02, 0.9, 23)
    known = [spec.given(drift_sd=scale) for scale in scales]
    smoothed = xr.concat([k.smooth(np.append(y, GAP))["state_mean"] for k in known], "scale")
    weights = np.exp(
        [k.log_likelihood(y) for k in known] + stats.gamma(3, scale=1 / 12).logpdf(scales)
    )
    weights /= weights.sum()
    ahead = spec.sample_forecast(idata, 1, random_seed=0)["predictions"]["state"]
    states = xr.concat([spec.sample_states(idata)["posterior"]["state"], ahead], "time")
    for draws, truth in [
        (states[..., 0], weights @ smoothed.values[..., 0]),
        (idata["posterior"]["drift_sd"], weights @ scales),
    ]:
        error = az.mcse(draws.rename("x").to_dataset())["x"]
        assert np.all(np.abs(draws.mean(("chain", "draw")) - truth) < 4.5 * error)
        assert np.any(np.abs(draws.mean(("chain", "draw")) - 1.1 * truth) > 4.5 * error)  # control

    # The pointwise terms are one step ahead: with the states given, they would be far higher.
    typical = np.argmin(np.abs(scales - weights @ scales))
    near = np.abs(idata["posterior"]["drift_sd"].values - scales[typical]) < 0.01
    terms = np.log(np.exp(idata["log_likelihood"]["y"].values[near]).mean(axis=0))
    assert terms.sum() == pytest.approx(known[typical].log_likelihood(y), abs=0.5)


def test_pendulum_is_tracked_and_its_gravity_found():
    spec = pendulum()
    truth = spec.given(gravity=9.81, noise_sd=0.2)
    made = truth.simulate(80, random_seed=0)
    y = made["y"]
    unscented, particle = truth.smooth(y), truth.smooth(y, particles=10_000)
    assert unscented.attrs["method"] == "unscented"
    sd = np.sqrt(np.einsum("tii->ti", unscented["state_cov"]))
    assert np.abs((unscented["state_mean"] - made["state"]) / sd).max() < 4
    assert np.abs((unscented["state_mean"] - particle["state_mean"]) / sd).max() < 0.5
    assert truth.log_likelihood(y) == pytest.approx(particle.attrs["log_likelihood"], abs=0.5)
    assert truth.given(gravity=7).log_likelihood(y) < truth.log_likelihood(y) - 5  # control

    fit = spec.mle(y)
    assert "approximate" in fit.convergence.method
    assert 0 <= fit.log_likelihood(y) - truth.log_likelihood(y) < stats.chi2(2).ppf(0.999) / 2
    with pytest.raises(ValueError, match="no exact posterior"):
        spec.posterior(y)
    with pytest.raises(ValueError, match="mle needs a one-dimensional state, or Gaussian noises"):
        pendulum(pm.Laplace.dist(0, 0.1)).mle(y)


def test_unknowns_may_come_from_an_enclosing_model():
    spec = pickle.loads(pickle.dumps(drifting_counts()))
    with pm.Model() as model:
        shared = spec.given(drift_sd=pm.HalfNormal("scale", 0.3) / 2)
        shared.model([3, 4, GAP], name="a")
        shared.model([9, 7], name="b")
    assert [rv.name for rv in model.free_RVs] == ["scale", "a::state", "b::state"]
    slope = numpy_function(model.value_vars, [model.dlogp()])(
        -1.0, np.ones((3, 1)), np.ones((2, 1))
    )
    assert np.isfinite(slope).all()
    with pytest.raises(ValueError, match="uses 'scale' from outside"):
        bm.StateSpace(lambda s, t: model["scale"] * s, spec.observation, spec.initial, spec.initial)
