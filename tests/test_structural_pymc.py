"""Structural and ARIMA as PyMC models."""

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import bayesmodels as bm
from bayesmodels._backend.graphs import numpy_function
from bayesmodels._core.spec import bind
from bayesmodels.exact.autoregression import is_stationary

c = bm.components
RNG = np.random.default_rng(0)
X, Y = RNG.normal(3, 1, size=(40, 2)), np.cumsum(RNG.normal(size=40))
Y[[7, 20]] = np.nan
SPECS = {
    "arima": bm.ARIMA((4, 0, 2), (1, 0, 1, 5)),
    "sum": bm.Structural(c.Trend(damping=None), c.Cycle(), c.ARMA(3), c.Regression(None)),
}


@pytest.mark.parametrize("reparameterize", [True, False])
@pytest.mark.parametrize("name", SPECS)
def test_the_samplers_density_is_the_posterior_with_its_jacobian(name, reparameterize):
    spec, rng = SPECS[name], np.random.default_rng(1)
    model, target = spec.model(Y, x=X, reparameterize=reparameterize), bind(spec, Y, {"x": X})
    names, inputs = [rv.name for rv in model.free_RVs], model.value_vars
    density, drawn = model.logp(), model.replace_rvs_by_values(model.free_RVs)
    gradient = pt.concatenate([part.ravel() for part in pt.grad(density, inputs)])
    function = numpy_function(inputs, [density, gradient, *drawn])
    shapes = [target.slots[name].shape for name in names]
    edges = np.cumsum([np.prod(shape, dtype=int) for shape in shapes])

    def at(point):
        return function(*map(np.reshape, np.split(point, edges[:-1]), shapes))

    point = rng.uniform(-1, 1, edges[-1])
    found, slope, *values = at(point)
    sides = [[at(point + sign * step) for step in 1e-6 * np.eye(len(point))] for sign in (1, -1)]
    up, down = (np.array([np.hstack([x[0], *x[2:]]) for x in side]) for side in sides)
    slopes, stacks = (up - down) / 2e-6, {k: x[None] for k, x in zip(names, values, strict=True)}
    prior = sum(target.priors[k].log_density(x, stacks) for k, x in stacks.items())
    wanted = target.log_likelihood(stacks) + prior + np.linalg.slogdet(slopes[:, 1:])[1]
    assert found == pytest.approx(wanted.item(), abs=1e-5)
    assert_allclose(slope, slopes[:, 0], rtol=1e-4, atol=1e-4)

    ar = model["ar"]
    back = model.rvs_to_transforms[ar].forward(values[names.index("ar")], *ar.owner.inputs)
    own = np.split(point, edges[:-1])[names.index("ar")]
    assert_allclose(numpy_function([], [back])()[0], own, atol=1e-8)


@pytest.mark.long
def test_sunspots_sample_cleanly_near_a_unit_root():
    y, spec = sm.datasets.sunspots.load_pandas().data["SUNACTIVITY"], bm.ARIMA((9, 0, 0))
    idata = spec.sample(y, draws=500, random_seed=0, quiet=True)
    assert not idata["sample_stats"]["diverging"].any()
    ar, fit = idata["posterior"]["ar"], sm.tsa.AutoReg(y, 9).fit()
    assert is_stationary(ar.values).all()
    assert az.ess(ar).min() > 1000
    assert (
        abs(ar.mean(("chain", "draw")) - fit.params.values[1:]) < 0.25 * fit.bse.values[1:]
    ).all()
    assert_allclose(ar.std(("chain", "draw")), fit.bse[1:], rtol=0.1)


@pytest.mark.long
def test_a_series_inside_a_users_model():
    with pm.Model():
        spec = bm.ARIMA((0, 1, 0), noise_sd=pm.HalfNormal("shared", 2), weights=[1, -1])
        spec.model(Y, x=X, name="a")
        idata = pm.sample(500, chains=2, random_seed=0, quiet=True)
        again = pm.sample_posterior_predictive(idata, random_seed=0, progressbar=False)
    exact = spec.given(noise_sd=pm.HalfNormal.dist(2)).posterior(Y, x=X)["noise_sd"]
    shared = idata["posterior"]["shared"]
    assert abs(shared.mean() - exact.mean()) < 4 * az.mcse(shared)
    changes = np.diff(again["posterior_predictive"]["a::y"].values - X @ [1, -1])
    assert np.std(changes / shared.values[..., None]) == pytest.approx(
        1, abs=4 / np.sqrt(2 * changes.size)
    )
    ahead = spec.sample_forecast(idata, x=[[5, 1]], name="a")["predictions"]
    assert_allclose(ahead["a::y_mean"], Y[-1] - X[-1] @ [1, -1] + 4)
