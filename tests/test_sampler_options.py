"""Each option of `pm.sample` is honoured or refused, and ArviZ finds what it looks for."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import bayesmodels as bm

NILE, LEVEL = bm.datasets.nile(), bm.LocalLevel()
# ArviZ's diagnostics use a name that xarray has deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:DataTree.ds is deprecated:FutureWarning")
QUIET = {"random_seed": 1, "quiet": True}


@pytest.fixture(scope="module")
def fit():
    return LEVEL.sample(NILE, **QUIET)


def test_statistics_have_arviz_s_names_beside_nutpie_s(fit):
    found = fit["sample_stats"]
    for ours, theirs in zip(
        ["lp", "tree_depth", "reached_max_treedepth", "acceptance_rate"],
        ["logp", "depth", "maxdepth_reached", "mean_tree_accept"],
        strict=True,
    ):
        np.testing.assert_array_equal(found[ours], found[theirs])
    assert not found["reached_max_treedepth"].any()


def test_saturated_trees_are_reported_by_us_and_by_arviz(capsys):
    with pytest.warns(RuntimeWarning, match=r"\d+% of transitions stopped at the maximum tree"):
        idata = LEVEL.sample(NILE, max_treedepth=1, **QUIET)
    assert az.diagnose(idata)
    assert "hit the maximum treedepth" in capsys.readouterr().out


def test_log_prior_is_each_prior_s_density(fit):
    prior = stats.halfnorm(scale=np.sqrt(np.mean(np.diff(NILE) ** 2)))
    for name in ("level_sd", "noise_sd"):
        np.testing.assert_allclose(fit["log_prior"][name], prior.logpdf(fit["posterior"][name]))


def test_power_scaling_tells_a_prior_that_fights_the_data(fit):
    assert az.psense_summary(fit).loc["noise_sd", "prior"] < 0.05
    against = bm.Coin(40, 2).sample("HTTTT" * 8, **QUIET)
    assert "conflict" in az.psense_summary(against).loc["theta", "diagnosis"]


def test_power_scaling_of_states_parameters_needs_their_dimension_renamed():
    idata = bm.HMM(2, bm.emissions.Poisson()).sample(bm.datasets.earthquakes(), **QUIET)
    idata["posterior"] = idata["posterior"].to_dataset().rename(component="regime")
    assert {"rate[0]", "rate[1]"} <= set(az.psense_summary(idata).index)


def test_a_wishart_s_density_is_scipy_s():
    from bayesmodels._backend.priors import Wishart

    prior = Wishart(4, np.array([[2e-8, 1e-5, 0], [1e-5, 1, 0.3], [0, 0.3, 1e4]]))
    x = prior.draw(5, np.random.default_rng(0), {})
    want = [stats.wishart.logpdf(one, 4, prior.scale) for one in x]
    np.testing.assert_allclose(prior.log_density(x, {}), want)
    indefinite = np.array([[1.0, 2, 2], [2, 1, 2], [2, 2, 1]])  # its determinant is positive
    assert (prior.log_density(np.array([indefinite, x[0] * np.nan]), {}) == -np.inf).all()


def test_var_names_keeps_those_variables(fit):
    some = LEVEL.sample(NILE, var_names=["noise_sd"], return_inferencedata=True, **QUIET)
    xr.testing.assert_equal(some["posterior"].to_dataset(), fit["posterior"].dataset[["noise_sd"]])
    xr.testing.assert_equal(some["log_likelihood/y"], fit["log_likelihood/y"])


def test_a_setting_means_the_same_wherever_it_is_given(fit):
    want = LEVEL.sample(NILE, target_accept=0.95, **QUIET)["posterior/noise_sd"]
    assert not want.equals(fit["posterior/noise_sd"])
    both = LEVEL.sample(NILE, target_accept=0.95, nuts={"target_accept": 0.95}, **QUIET)
    with pytest.warns(FutureWarning, match="pass nuts="):
        older = LEVEL.sample(NILE, nuts_sampler_kwargs={"target_accept": 0.95}, **QUIET)
    for idata in (both, older):
        xr.testing.assert_equal(idata["posterior/noise_sd"], want)


def test_initvals_broadcast_and_may_be_keyed_by_a_variable():
    spec, x = bm.LinearRegression(), np.arange(len(NILE))
    by_variable = {spec.model(NILE, x=x)["weights"]: 3}
    first, second, neither = (
        spec.sample(NILE, x=x, initvals=start, draws=5, **QUIET)["posterior/weights"]
        for start in ({"weights": [3, 3]}, by_variable, None)
    )
    assert first.equals(second)
    assert not first.equals(neither)
    with pytest.raises(ValueError, match="'x' in place of 'intercept'"):
        spec.sample(NILE, x=x, initvals={"weights": pd.Series({"x": 0, "intercept": 900})})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target_accept": 0.9, "nuts": {"target_accept": 0.8}}, "given twice, as 0.8 and 0.9"),
        ({"max_treedepth": 5, "nuts": {"maxdepth": 6}}, "max_treedepth is given twice"),
        ({"max_treedepth": 0}, "max_treedepth must be a whole number, at least 1"),
        ({"nuts": 0.9}, "nuts must be a dict"),
        ({"step": pm.Metropolis}, r"cannot take step=.*spec\.model\(y\)"),
        ({"model": pm.Model()}, "cannot take model="),
        ({"return_inferencedata": False}, "always returns a DataTree"),
        ({"var_names": ["sigma"]}, r"var_names must list some of \['level_sd', 'noise_sd'\]"),
        ({"initvals": {"noise_sd": [1, 2]}}, r"shape of noise_sd, \(\); got \(2,\)"),
        ({"initvals": [{"noise_sd": [1, 2]}] * 4}, "shape of noise_sd"),
        ({"initvals": [{"noise_sd": 1}]}, "one for each of the 4 chains"),
        ({"initvals": [{"sigma": 1}] * 4}, "initvals must name some of"),
        ({"draws": 10**9}, "draws=1,000,000,000 in each of 4 chains would take .* GiB"),
        ({"tune": 10**9}, "tune=1,000,000,000 .* GiB"),
        ({"chains": 10**7, "draws": 1}, "GiB"),
    ],
)
def test_what_cannot_be_honoured_is_refused_with_the_reason(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        LEVEL.sample(NILE, **options)
