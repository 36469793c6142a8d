"""What every model promises, checked on each entry of models.yaml."""

import pickle
import re
from pathlib import Path
from types import SimpleNamespace

import arviz as az
import numpy as np
import pymc as pm
import pytest
import xarray as xr

import bayesmodels as bm
from bayesmodels._backend.graphs import numpy_function
from bayesmodels._cli import catalogue
from bayesmodels._core.spec import Spec

ENTRIES = catalogue.entries()
SLOW = "importance", *(f"quadrature over {x}" for x in ("three scales", "both coef", "the drift,"))
CASES = [
    pytest.param(name, marks=[pytest.mark.long] * entry.exact.startswith(SLOW))
    for name, entry in ENTRIES.items()
]


@pytest.fixture(scope="module", params=CASES)
def fit(request):
    entry = ENTRIES[request.param]
    spec, (y, data) = entry.spec(), entry.load()
    idata = spec.sample(y, **data, random_seed=1, quiet=True)
    exact = spec.reference(y, **data, random_seed=1)
    unknown = [name for name in exact if name not in getattr(spec, "_effect_names", ())]
    return SimpleNamespace(
        entry=entry, spec=spec, y=y, data=data, idata=idata, exact=exact, unknown=unknown
    )


def test_every_model_has_an_entry():
    specs = {
        name for name in bm.__all__ if name[0].isupper() and issubclass(getattr(bm, name), Spec)
    }
    assert specs == {entry.model for entry in ENTRIES.values()}


def test_entry_describes_itself(fit):
    assert fit.entry.exact.startswith(fit.exact.method)
    assert fit.exact.is_exact == (fit.exact.method != "importance sampling")
    assert (Path(__file__).parents[1] / fit.entry.notebook).is_file()


def test_draws_agree_with_the_exact_posterior(fit):
    report = bm.verify(fit.idata, fit.exact)
    assert report.passed, report
    assert report.table["r_hat"].max() <= 1.01

    name = next(iter(fit.exact))
    wrong = fit.idata.copy(deep=True)
    wrong["posterior"][name] = wrong["posterior"][name] + 0.5 * fit.exact[name].std()
    assert not bm.verify(wrong, fit.exact).passed


def test_exact_draws_agree_with_their_marginals(fit):
    exact = pickle.loads(pickle.dumps(fit.exact))
    report = bm.verify(exact.sample(4000, random_seed=2), exact)
    assert report.passed, report


def test_one_name_serves_spec_model_and_posterior(fit):
    model = fit.spec.model(fit.y, **fit.data)
    assert isinstance(model, pm.Model)
    assert [rv.name for rv in model.observed_RVs] == ["y"]
    assert not model.potentials
    assert set(fit.unknown) <= set(fit.spec.parameters) & set(model.named_vars)
    assert set(fit.unknown) == set(fit.spec.priors(fit.y, **fit.data))


def test_named_models_share_an_enclosing_one(fit):
    with pm.Model() as model:
        assert fit.spec.model(fit.y, name="a", **fit.data) is model
        fit.spec.model(fit.y, name="b", **fit.data)
    assert [rv.name for rv in model.observed_RVs] == ["a::y", "b::y"]
    assert all(name.startswith(("a::", "b::")) for name in [*model.named_vars, *model.coords])


def test_model_density_is_the_log_likelihood(fit):
    if fit.entry.model == "StateSpace":
        pytest.skip("its model holds the states, which the likelihood integrates out")
    values = {name: fit.idata["posterior"][name].values[0, 0] for name in fit.unknown}
    known = fit.spec.given(**values)
    (density,) = numpy_function([], [known.model(fit.y, **fit.data).logp()])()
    assert density == pytest.approx(known.log_likelihood(fit.y, **fit.data), rel=1e-9)


def test_arviz_reads_the_tree(fit):
    groups = {"posterior", "sample_stats", "log_likelihood", "posterior_predictive"}
    assert groups | {"observed_data", "constant_data"} <= set(fit.idata.children)
    observed = fit.idata["observed_data"]["y"]
    for group in ("log_likelihood", "posterior_predictive"):
        assert fit.idata[group]["y"].dims == ("chain", "draw", *observed.dims)
        assert np.isfinite(fit.idata[group]["y"]).all()
    assert fit.idata["posterior"]["chain"].values.tolist() == [0, 1, 2, 3]
    summary = az.summary(fit.idata, var_names=list(fit.exact), kind="stats")
    assert set(summary.index) == set(fit.exact.summary().index)


def test_one_seed_gives_one_answer(fit):
    again = fit.spec.sample(fit.y, **fit.data, random_seed=1, quiet=True)
    for group in ("posterior", "posterior_predictive"):
        xr.testing.assert_equal(again[group].to_dataset(), fit.idata[group].to_dataset())


def test_a_saved_fit_predicts_the_same(fit, tmp_path):
    thin = fit.idata.isel(draw=slice(20), missing_dims="ignore")
    before = thin.copy(deep=True)
    thin.to_netcdf(tmp_path / "fit.nc")
    verbs = {"sample_predictive": {}, "sample_states": {}, "sample_forecast": {"steps": 3}}
    with xr.open_datatree(tmp_path / "fit.nc") as saved:
        assert saved.attrs["bayesmodels_version"] == bm.__version__
        for verb, options in verbs.items():
            if not hasattr(fit.spec, verb):
                continue
            group = "posterior" if verb == "sample_states" else "predictions"
            fresh, reloaded = (
                getattr(fit.spec, verb)(tree, random_seed=3, **options) for tree in (thin, saved)
            )
            xr.testing.assert_equal(fresh[group].to_dataset(), reloaded[group].to_dataset())
            fresh.to_netcdf(tmp_path / f"{verb}.nc")
    xr.testing.assert_identical(thin, before)


def test_estimates_are_specs_that_climb(fit):
    best, mode = (verb(fit.y, **fit.data) for verb in (fit.spec.mle, fit.spec.map))
    assert type(best) is type(fit.spec)
    for name in fit.unknown:
        assert np.isfinite(best.parameters[name]).all()
    at_mean = fit.spec.given(**{name: fit.exact[name].mean() for name in fit.unknown})
    top, *others = (spec.log_likelihood(fit.y, **fit.data) for spec in (best, mode, at_mean))
    assert top >= max(others) - 1e-6


def test_simulation_is_like_the_data(fit):
    first, same, other = (
        fit.spec.simulate(like=fit.y, **fit.data, random_seed=s) for s in (4, 4, 5)
    )
    assert len(first["y"]) == len(fit.y)
    assert set(fit.exact) <= set(first.data_vars)
    assert first.equals(same)
    assert not first.equals(other)


def log_posterior(fit, values):
    """By PyMC's own densities of the priors, and with no Jacobian."""
    priors = dict(fit.spec.priors(fit.y, **fit.data))
    if "step_sd" in values:  # whose prior is a multiple of the mean, and is listed by itself
        priors["step_sd"] = pm.LogNormal.dist(np.log(values["step_mean"] / 2), 1)
    if fit.entry.model == "NormalInverseGamma":  # mu's is listed with sd integrated out
        priors["mu"] = pm.Normal.dist(fit.spec.mean, values["sd"] / np.sqrt(fit.spec.count))
    terms = numpy_function([], [pm.logp(priors[name], x).sum() for name, x in values.items()])()
    return sum(terms) + fit.spec.given(**values).log_likelihood(fit.y, **fit.data)


def test_map_is_a_peak_of_the_posterior(fit):
    found = fit.spec.map(fit.y, **fit.data).parameters
    mode = {name: np.asarray(found[name]) for name in fit.unknown}
    draws = fit.exact.sample(4, random_seed=5)["posterior"]
    away = [{name: draws[name].values[0, i] for name in mode} for i in range(4)]

    def between(start, end, share):
        return {name: (1 - share) * start[name] + share * end[name] for name in mode}

    top = log_posterior(fit, mode)
    assert all(log_posterior(fit, between(mode, end, 0.01)) < top for end in away)
    # The same test, from a point a tenth of the way to a draw, finds a step that climbs.
    near = between(mode, away[0], 0.1)
    assert log_posterior(fit, between(near, mode, 0.1)) > log_posterior(fit, near)


def test_spec_is_immutable_and_pickles(fit):
    with pytest.raises(AttributeError, match="does not change"):
        setattr(fit.spec, next(iter(fit.exact)), 1.0)
    copy = pickle.loads(pickle.dumps(fit.spec))
    assert repr(copy) == repr(fit.spec)
    assert repr(copy.priors(fit.y, **fit.data)) == repr(fit.spec.priors(fit.y, **fit.data))
    xr.testing.assert_identical(
        *(spec.simulate(like=fit.y, **fit.data, random_seed=6) for spec in (copy, fit.spec))
    )
    known = fit.spec.given(**{name: fit.exact[name].mean() for name in fit.unknown})
    scores = [
        x.log_likelihood(fit.y, **fit.data) for x in (known, pickle.loads(pickle.dumps(known)))
    ]
    assert scores[0] == scores[1]
    with pytest.raises(TypeError, match="nonsense"):
        fit.spec.given(nonsense=1)


def test_pickles_name_no_file_that_could_move(fit):
    for value in (fit.spec, fit.exact):
        paths = re.findall(rb"bayesmodels\.[\w.]+", pickle.dumps(value))
        assert set(paths) - {b"bayesmodels._cli.examples"} == {b"bayesmodels._stored"}
