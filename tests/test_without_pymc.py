"""A posterior that is sampled without PyMC is that of the spec's model, in the same coordinates."""

import subprocess
import sys

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import bayesmodels as bm
from bayesmodels._cli import catalogue
from bayesmodels._core.spec import bind
from bayesmodels._core.target import SpecTarget

c = bm.components
FLOW = bm.datasets.nile().values[:40].astype(float)
GAPS = np.where(np.arange(40) % 7 == 3, np.nan, FLOW)
LOGS = np.log(bm.datasets.air_passengers().values[:40])
RNG = pt.random.shared_rng(seed=0)
WIDE = pm.HalfNormal.dist(170)
PANEL = {"times": np.arange(40.0) ** 1.1, "groups": np.arange(40) % 2}
X = {"x": np.cos(np.arange(40.0))[:, None]}

CASES = {
    "level": (bm.LocalLevel(), FLOW, {}),
    "level, own priors and start": (bm.LocalLevel(WIDE, WIDE, 1000, 300), GAPS, PANEL),
    "level, one known": (bm.LocalLevel(level_sd=30), GAPS, {}),
    "level with no noise": (bm.LocalLevel(noise_sd=0), FLOW, {}),
    "level from a known start": (bm.LocalLevel(None, 0, FLOW[0], 0), FLOW, {}),
    "level after gaps": (bm.LocalLevel(), np.r_[np.nan, np.nan, GAPS[2:]] * 1e-90, PANEL),
    "trend and season": (bm.Structural(c.Trend(), c.Season(12)), LOGS, {}),
    "waves and covariate": (
        bm.Structural(c.Trend(0.01, damping=0.9), c.Season(12, 2), c.Regression(), noise_sd=0.02),
        LOGS,
        X,
    ),
    "known cycle": (bm.Structural(c.Level(WIDE), c.Cycle(9, 0.8)), GAPS, {}),
}
for name, entry in catalogue.entries().items():
    if entry.model in ("LocalLevel", "Structural"):
        CASES[name] = (entry.spec(), *entry.load())


def test_the_cases_cover_every_target_that_has_this_route():
    def own(kind):
        below = [x for child in kind.__subclasses__() for x in own(child)]
        return [kind] * ("without_pymc" in vars(kind)) + below

    assert all(getattr(bm, name) for name in bm.__all__)  # which imports every target
    assert {*own(SpecTarget)} == {SpecTarget, *(type(bind(*case)) for case in CASES.values())}


@pytest.mark.parametrize("name", CASES)
def test_density_gradient_and_start_are_the_model_s(name):
    spec, y, data = CASES[name]
    ours, model = bind(spec, y, data).without_pymc(), spec.model(y, **data)
    outputs = [model.logp(), model.dlogp(), *model.replace_rvs_by_values(model.free_RVs)]
    theirs = pm.compile(model.value_vars, outputs, mode="FAST_COMPILE")
    for shift in np.random.default_rng(0).normal(size=(4, len(ours.start))) * [[0], [1], [1], [4]]:
        point = ours.start + shift
        value, gradient, *named = theirs(*point)
        found = ours.density.function(point, *ours.data)
        assert found[0] == pytest.approx(value, rel=1e-11)
        np.testing.assert_allclose(found[1], gradient, rtol=1e-8, atol=1e-9)
        expanded = ours.expand(point[None])
        assert list(expanded) == [rv.name for rv in model.free_RVs]
        np.testing.assert_allclose(np.ravel(list(expanded.values())), named, rtol=1e-13)
    start = pm.initial_point.make_initial_point_expression(
        free_rvs=model.free_RVs,
        rvs_to_transforms=model.rvs_to_transforms,
        initval_strategies={},
        return_transformed=True,
    )
    np.testing.assert_allclose(ours.start, pm.compile([], start, mode="FAST_COMPILE")(), atol=1e-9)


@pytest.mark.parametrize(
    "spec",
    [
        bm.LocalLevel(pm.Exponential.dist(0.01)),
        bm.LocalLevel(pm.HalfNormal.rv_op(2.0, 1.0, rng=RNG, return_next_rng=True)[1]),
        bm.LocalLevel(initial_mean=None, initial_sd=100),
        bm.Structural(c.Level(pm.HalfCauchy.dist(50))),
        bm.Structural(c.Trend(damping=None)),
        bm.Structural(c.Level(), c.ARMA(1, 0)),
    ],
)
def test_any_other_prior_or_unknown_is_left_to_pymc(spec):
    assert bind(spec, FLOW, {}).without_pymc() is None


def test_the_nile_is_sampled_and_verified_with_neither_pymc_nor_matplotlib():
    code = """
import sys, bayesmodels as bm
spec, y = bm.LocalLevel(), bm.datasets.nile()
assert bm.verify(spec.sample(y, random_seed=1, quiet=True), spec.posterior(y)).passed
assert not {"pymc", "pytensor", "matplotlib"} & set(sys.modules)
import nutpie
assert nutpie._lib is sys.modules["nutpie._lib"]
"""
    subprocess.run([sys.executable, "-W", "error", "-c", code], check=True)
