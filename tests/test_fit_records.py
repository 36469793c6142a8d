"""Verbs refuse a fit that another model made."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
import xarray as xr

import bayesmodels as bm

NILE = bm.datasets.nile()
QUICK = {"draws": 5, "tune": 100, "chains": 1, "random_seed": 1, "quiet": True}
QUICK["compute_convergence_checks"] = False
X = np.linspace(0, 3, 20)


def ar1(transition=lambda phi: [[phi]], observation_cov=((0.1,),), **changes):
    priors = {"phi": pm.Uniform.dist(-1, 1), "shock_sd": pm.HalfNormal.dist(1)}
    return bm.LinearGaussianSSM(
        transition, [[1]], lambda shock_sd: [[shock_sd**2]], observation_cov,
        **{"initial_cov": "stationary", **changes}, parameters=priors,
    )  # fmt: skip


def counts(transition=lambda state, t: state, link=pm.math.exp, first=2):
    return bm.StateSpace(
        transition, lambda state, t: pm.Poisson.dist(link(state)),
        lambda drift_sd: pm.Normal.dist(0, drift_sd), pm.Normal.dist(first, 1),
        {"drift_sd": pm.Gamma.dist(4, 16)},
    )  # fmt: skip


e = bm.emissions
# The spec, its data, the same model written another way, and other models by what differs.
CASES = {
    "level": (
        bm.LocalLevel(noise_sd=120), (NILE, {}),
        bm.LocalLevel(pm.HalfNormal.dist(5), np.float32(120), initial_sd=np.inf),
        {
            "noise_sd was 120, and is 60": bm.LocalLevel(noise_sd=60),
            "initial_sd": bm.LocalLevel(noise_sd=120, initial_sd=10),
            "must be a fit of Tracking; got one of LocalLevel": bm.Tracking(1, 120, 0),
            "has draws of level_sd": bm.LocalLevel(40, 120),
        },
    ),
    "ar1": (
        ar1(), (np.sin(7 * X), {}),
        ar1(lambda phi: phi * np.ones((1, 1)), 0.1, initial_cov=["stationary"]),
        {
            "transition": ar1(lambda phi: [[-phi]]),
            "observation_cov": ar1(observation_cov=0.2),
            "initial_cov": ar1(initial_cov=1),
            "observation_offset": ar1(observation_offset=X),
        },
    ),
    "regression": (
        bm.LinearRegression(basis=np.sin), (np.cos(X), {"x": X}),
        bm.LinearRegression(prior_sd=3, basis=lambda x: np.sin(x)),
        {
            "basis differs": bm.LinearRegression(basis=np.cos),
            "basis was a function": bm.LinearRegression(),
            "intercept": bm.LinearRegression(basis=np.sin, intercept=False),
            "noise_df": bm.LinearRegression(basis=np.sin, noise_df=4),
        },
    ),
    "hmm": (
        bm.HMM(2, e.Poisson()), (bm.datasets.earthquakes().head(14), {}),
        bm.HMM(2, e.Poisson(pm.Gamma.dist(2, 0.1))),
        {
            "emission was Poisson, and is Exponential": bm.HMM(2, e.Exponential()),
            "number of states was 2, and is 3": bm.HMM(3, e.Poisson()),
            "initial was unknown, and is uniform": bm.HMM(2, e.Poisson(), initial="uniform"),
        },
    ),
    "state space": (
        counts(), (np.arange(30) % 5 + 5, {}),
        counts(lambda state, t: 1 * state),
        {
            "transition": counts(lambda state, t: state * (1 - 0.1 * (t > 20))),
            "observation": counts(link=lambda state: 2 * pm.math.exp(state)),
            "initial": counts(first=3),
        },
    ),
}  # fmt: skip


@pytest.mark.parametrize("case", CASES)
def test_a_saved_fit_serves_its_own_model_and_no_other(case, tmp_path):
    spec, (y, data), same, others = CASES[case]
    spec.sample(y, **data, **QUICK).to_netcdf(tmp_path / "fit.nc")
    with az.from_netcdf(tmp_path / "fit.nc") as idata:
        assert idata.attrs["bayesmodels_spec"] == repr(spec)
        ours, theirs = (x.sample_predictive(idata, random_seed=1) for x in (spec, same))
        xr.testing.assert_allclose(ours["predictions/y"], theirs["predictions/y"])
        for difference, other in others.items():
            with pytest.raises(ValueError, match=difference):
                other.sample_predictive(idata)


@pytest.fixture(scope="module")
def fit():
    return bm.LocalLevel(noise_sd=120).sample(NILE, **QUICK)


def test_a_fit_may_be_cut_short_or_have_its_draws_changed(fit):
    changed = fit.copy(deep=True)
    changed["posterior/level_sd"] = changed["posterior/level_sd"] * 2
    changed["constant_data"] = changed["constant_data"].sel(time=slice(1950))
    ahead = bm.LocalLevel(noise_sd=120).sample_forecast(changed, 1)
    assert ahead["predictions/time"].item() == 1951


def test_a_fit_with_no_record_is_checked_by_its_likelihood(fit):
    older = fit.copy()
    older.attrs = {k: v for k, v in fit.attrs.items() if not k.endswith(("_record", "_spec"))}
    bm.LocalLevel(noise_sd=120).sample_states(older.isel(draw=[3], missing_dims="ignore"))
    with pytest.warns(UserWarning, match="another model made it"):
        bm.LocalLevel(noise_sd=119).sample_states(older)
    bm.LocalLevel(noise_sd=119).sample_states(older.drop_nodes("log_likelihood"))
    with pytest.raises(ValueError, match="got one of LocalLevel"):
        bm.Tracking(1, 120, 0).sample_states(older)


def test_one_changed_entry_of_a_long_array_is_noticed():
    from bayesmodels._core import provenance

    values = np.random.default_rng(0).normal(size=10_000)
    idata = xr.DataTree()
    idata.attrs = provenance.attributes(bm.Coin(), {"offset": values})
    provenance.require_maker(idata, bm.Coin(), {"offset": values * (1 + 1e-15)})
    for other in (values[::-1], values + 1e-4 * (np.arange(10_000) == 77)):
        with pytest.raises(ValueError, match="offset differs"):
            provenance.require_maker(idata, bm.Coin(), {"offset": other})
