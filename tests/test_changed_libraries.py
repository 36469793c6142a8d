"""If a library changes what the direct route to nutpie relies on, `sample` uses `pm.sample`."""

import signal
from collections import OrderedDict

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from numba import types
from nutpie import compile_pymc
from pymc import progress_bar

import bayesmodels as bm
from bayesmodels._backend import structure
from bayesmodels._backend.sampler import (
    bars,
    compiled,
    entry_points,
    machine_code,
    nutpie_bridge,
    nuts,
)

COIN, FLIPS = bm.Coin(2, 3), "HTTHT"
QUIET = {"random_seed": 1, "quiet": True}


@pytest.fixture(autouse=True)
def no_change_seen_yet(monkeypatch):
    monkeypatch.setattr(nuts, "_changes", set())


@pytest.fixture
def pm_sample_calls(monkeypatch):
    """The options of each call that would have gone through `pm.sample`."""
    calls = []

    def record(model, seed, options):
        calls.append(options)
        return {"posterior": xr.Dataset()}

    monkeypatch.setattr(nuts, "_run_pymc", record)
    return calls


def sample_coin(**options):
    options = {"chains": 1, "draws": 5, "quiet": True, "nuts": {}, **options}
    return nuts.sample(COIN.model(FLIPS), np.random.default_rng(0), options)


def test_an_untested_nutpie_gives_the_same_kind_of_fit(monkeypatch):
    usual = COIN.sample(FLIPS, **QUIET)
    monkeypatch.setattr(nutpie_bridge.core, "__version__", "0.17.0")
    with pytest.warns(UserWarning, match=r"goes through pm\.sample.*0\.17\.0 has not been tested"):
        fit = COIN.sample(FLIPS, **QUIET)
    assert set(fit.children) == set(usual.children)
    for name, group in usual.children.items():
        assert fit[name].to_dataset().coords.equals(group.to_dataset().coords)
        for variable, values in group.data_vars.items():
            assert fit[name][variable].dims == values.dims
    assert set(fit["posterior"].data_vars) == set(usual["posterior"].data_vars)
    assert bm.verify(fit, COIN.posterior(FLIPS)).passed


def removed_class(monkeypatch):
    monkeypatch.delattr(progress_bar, "NutpieProgressBarManager")
    monkeypatch.setattr(bars.Bars, "wait", lambda self, _: self.of_pymc())


def other_fields(monkeypatch):
    monkeypatch.setattr(nutpie_bridge.core, "PyMcModel", lambda dims: None)


def other_c_types(monkeypatch):
    function, signature = compile_pymc._make_c_logp_func(1, None, np.zeros(()), [], {})
    narrower = types.int32(*signature.args)
    monkeypatch.setattr(compile_pymc, "_make_c_logp_func", lambda *_: (function, narrower))
    monkeypatch.delattr(nutpie_bridge.core, "PySampler")


def swapped_pointers(monkeypatch):
    made = (lambda dim, x_, logp_, out_, user_data_: 0), entry_points.DENSITY
    monkeypatch.setattr(compile_pymc, "_make_c_logp_func", lambda *_: made)
    monkeypatch.delattr(nutpie_bridge.core, "PySampler")


def other_positions(monkeypatch):
    run = nutpie_bridge.run_nutpie

    def shifted(*arguments, **keywords):
        points, stats = run(*arguments, **keywords)
        return points + 0.1, stats

    monkeypatch.setattr(nutpie_bridge, "run_nutpie", shifted)


def warm_up_last(monkeypatch):
    convert = nutpie_bridge.pa.record_batch
    monkeypatch.setattr(nutpie_bridge.pa, "record_batch", lambda batch: convert(batch)[::-1])


def other_initial_point(monkeypatch):
    monkeypatch.setattr(structure, "_KNOWN", OrderedDict())
    monkeypatch.setattr(compiled, "make_initial_point_expression", lambda model: None)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (removed_class, "ImportError"),
        (other_fields, "TypeError"),
        (other_c_types, "another calling convention"),
        (swapped_pointers, "another calling convention"),
        (other_positions, "another density"),
        (warm_up_last, "does not end with the draws"),
        (other_initial_point, "TypeError"),
    ],
)
def test_a_change_gives_one_warning(change, reason, monkeypatch, pm_sample_calls):
    change(monkeypatch)
    with pytest.warns(UserWarning, match=rf"goes through pm\.sample.*{reason}") as caught:
        sample_coin()
    sample_coin(initvals={"theta": 0.25})
    assert (len(caught), len(pm_sample_calls)) == (1, 2)
    assert pm_sample_calls[1]["initvals"] == {"theta": 0.25}


def test_a_user_s_error_is_raised_and_blames_no_library(pm_sample_calls):
    with pytest.raises(ValueError, match="inside each prior's support"):
        sample_coin(initvals={"theta": 2})
    with pytest.raises(AttributeError, match="Unknown settings attribute"):
        sample_coin(nuts={"adaptation_": "none"})
    assert sample_coin()["posterior"].sizes["draw"] == 5
    assert not pm_sample_calls


def test_ctrl_c_that_a_library_turns_into_an_error_blames_no_library(monkeypatch, pm_sample_calls):
    def interrupted(*_, **__):
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            raise RuntimeError("a callback failed") from None

    monkeypatch.setattr(compiled, "Compiled", interrupted)
    with pytest.raises(KeyboardInterrupt):
        sample_coin()
    assert not nuts._changes
    assert not pm_sample_calls


@pytest.mark.long
def test_reference_evaluates_one_point_at_a_time_without_the_machine_code(monkeypatch):
    monkeypatch.setattr(structure, "_KNOWN", OrderedDict())
    monkeypatch.delattr(machine_code, "machine_code")
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=[3, 5, 2])
    with pytest.warns(UserWarning, match="one point at a time"):
        assert bm.reference(model)["rate"].mean() == pytest.approx(3)


def test_nutpie_s_adaptations_take_the_direct_route_and_differ(pm_sample_calls):
    fits = [sample_coin(nuts={"adaptation": kind}) for kind in ("diag", "draw_diag", "low_rank")]
    assert not pm_sample_calls
    assert len({fit["posterior"]["theta"].values.tobytes() for fit in fits}) == 3
