"""The ways of giving parameters, and what sampling promises, across models."""

import signal
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest

import bayesmodels as bm
from bayesmodels._backend import structure
from bayesmodels._backend.graphs import numpy_function
from bayesmodels._core import contract

NILE = bm.datasets.nile()


def test_imports_are_light():
    code = """
import sys
import bayesmodels as bm
assert not {"pymc", "matplotlib", "numba", "pandas"} & set(sys.modules)
y = bm.datasets.nile()
bm.LocalLevel().mle(y).smooth(y)
bm.LinearGaussianSSM(lambda a: [[a]], 1, 1, 1, parameters={"a": 0.5}).log_likelihood(y)
bm.Coin().posterior("HT").predictive()
bm.LinearRegression().posterior(y, x=y.index)
assert not {"pymc", "pytensor", "matplotlib"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-W", "error", "-c", code], check=True)


def test_a_prior_is_copied_and_may_be_used_twice():
    prior = pm.HalfNormal.dist(100)
    model = bm.LocalLevel(prior, prior).model(NILE)
    assert prior.name is None
    draws = pm.draw(model.free_RVs, random_seed=1, mode="FAST_COMPILE")
    assert draws[0] != draws[1]


def test_priors_can_be_read_and_given_back():
    priors = bm.LocalLevel().priors(NILE)
    assert str(priors).splitlines()[0] == "level_sd ~ HalfNormal(sigma=167.325)"
    assert bm.LocalLevel(**priors).map(NILE).level_sd == pytest.approx(
        bm.LocalLevel().map(NILE).level_sd
    )


def test_priors_that_cannot_be_sampled_are_refused():
    for prior in (pm.HalfNormal.dist(pm.HalfNormal.dist(1)), 2 * pm.HalfNormal.dist(1)):
        with pytest.raises(ValueError, match="level_sd has an unnamed prior nested in it"):
            bm.LocalLevel(prior)
    with pytest.raises(TypeError, match="needs a continuous prior"):
        bm.LocalLevel(pm.Poisson.dist(1))
    with pytest.raises(ValueError, match=r"broadcasts to \(2,\)"):
        bm.LinearRegression(weights=pm.Normal.dist(shape=3)).model([1, 2, 4], x=[1, 2, 3])


def test_a_hierarchy_sampled_by_pymc_serves_the_verbs():
    dates = pd.date_range("2021-02-27", periods=60, tz="Europe/Paris")
    y, groups = pd.Series(NILE.values[:60], dates), np.repeat(["u", "v"], 30)
    with pm.Model() as model:
        scale = pm.HalfNormal("scale", 200)
        spec = bm.LocalLevel(level_sd=scale / 3, noise_sd=scale)
        spec.model(y, groups=groups, name="a")
        other = bm.LocalLevel(40, pm.HalfNormal.dist(scale))
        other.model(NILE[60:], name="b")
        with pytest.raises(ValueError, match="a different name="):
            spec.model(y, name="a")
        idata = pm.sample(draws=50, chains=1, random_seed=1, quiet=True)
    assert [rv.name for rv in model.free_RVs] == ["scale", "b::noise_sd"]
    drawn = spec.sample_forecast(spec.sample_states(idata, name="a"), 2, name="a")
    drawn = other.sample_forecast(drawn, 3, name="b")
    assert drawn["posterior"]["a::state"].dims == ("chain", "draw", "a::time", "a::component")
    assert drawn["predictions"]["a::group"].values.tolist() == list("uuvv")
    assert drawn["predictions"]["a::time"].values[0] == dates[30].to_datetime64()  # a 23-hour day
    assert drawn["predictions"]["b::time"].values.tolist() == [1971, 1972, 1973]
    with pytest.raises(ValueError, match="pass the name="):
        spec.sample_states(idata)
    with pytest.raises(ValueError, match="a variable of an enclosing model"):
        spec.sample(y)


def test_a_regressions_data_can_be_replaced():
    model = bm.LinearRegression(0.001, weights=[1, 2]).model([1, 2, 4], x=[1, 2, 3])
    pm.set_data({"x": [[10.0], [20.0]]}, model=model, coords={"obs": [0, 1]})
    np.testing.assert_allclose(numpy_function([], [model["y"]])()[0], [21, 41], atol=0.01)


def test_a_reused_compiled_model_answers_for_the_new_call():
    bm.LocalLevel().sample(NILE, draws=10, quiet=True, compute_convergence_checks=False)
    before = len(structure._KNOWN)
    other = pd.Series(1e-3 * NILE.values[:40], pd.RangeIndex(500, 540))
    idata = bm.LocalLevel().sample(other, random_seed=1, quiet=True)
    assert len(structure._KNOWN) == before
    assert bm.verify(idata, bm.LocalLevel().posterior(other)).passed
    assert idata["observed_data"]["time"][0] == 501
    for alpha in (2, 30):  # one graph, but for a constant in the user's prior
        coin = bm.Coin(theta=pm.Beta.dist(alpha, 3))
        assert bm.verify(
            coin.sample("HTT", random_seed=1, quiet=True), coin.posterior("HTT")
        ).passed


def test_a_changed_helper_is_never_served_from_the_cache(tmp_path):
    folder = tmp_path / "kernels"
    folder.mkdir()
    (folder / "main.py").write_text(
        "from bayesmodels.exact.jit import kernel\nfrom kernels.aid import aid\n"
        "@kernel\ndef run():\n    return aid()\n"
    )
    code = "from kernels.main import run; print(run(), len(run.stats.cache_hits))"
    outputs = []
    for answer in (1, 1, 22):
        aid = (
            f"from bayesmodels.exact.jit import helper\n@helper\ndef aid():\n    return {answer}\n"
        )
        (folder / "aid.py").write_text(aid)
        outputs.append(
            subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()
        )
    assert outputs == [["1", "0"], ["1", "1"], ["22", "0"]]


def test_ctrl_c_stops_sampling_and_the_next_call_succeeds():
    steps, noise = np.random.default_rng(0).normal(size=(2, 2000))
    spec, y = bm.LocalLevel(), steps.cumsum() + noise
    idata = spec.sample(y, draws=20, chains=1, quiet=True, random_seed=0)
    threading.Timer(1, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        spec.sample(y, tune=2_000_000, quiet=True)
    again = spec.sample(y, draws=20, chains=1, quiet=True, random_seed=0)
    np.testing.assert_array_equal(again["posterior"]["level_sd"], idata["posterior"]["level_sd"])


@pytest.mark.parametrize("holder", [np.asarray, lambda x: pytensor.shared(x, borrow=True)])
def test_a_prior_is_never_answered_with_earlier_numbers(holder):
    heads = np.array(1.0)
    spec = bm.Coin(theta=pm.Beta.dist(holder(heads), 1))
    assert spec.posterior("H")["theta"].mean() == pytest.approx(2 / 3)
    heads[...] = 3
    alpha = spec.theta.owner.inputs[2].eval(mode="FAST_COMPILE")
    assert spec.posterior("H")["theta"].mean() == pytest.approx((alpha + 1) / (alpha + 2))


@pytest.mark.parametrize("quiet", [True, False])
def test_quiet_sampling_shows_no_progress_afterwards_either(quiet, monkeypatch, capsys):
    monkeypatch.setattr("bayesmodels._progress._PATIENCE", -1)
    y = np.random.default_rng(0).normal(size=2000).cumsum()
    bm.LocalLevel().sample(y, draws=400, chains=1, compute_convergence_checks=False, quiet=quiet)
    assert ("One-step-ahead terms" in capsys.readouterr().err) != quiet


def test_bad_mixing_is_said_plainly():
    with pytest.warns(RuntimeWarning, match="has not mixed, so do not trust"):
        bm.LocalLevel().sample(
            NILE, tune=1, max_treedepth=1, target_accept=0.99, random_seed=1, quiet=True
        )


def test_what_would_not_fit_is_left_out_or_refused(monkeypatch):
    monkeypatch.setattr(contract, "MAX_BYTES", 1000)
    with pytest.warns(UserWarning, match="log_likelihood and posterior_predictive are left out"):
        idata = bm.LocalLevel().sample(NILE, random_seed=1, quiet=True)
    assert "log_likelihood" not in idata.children
    with pytest.raises(ValueError, match=r"would take 14\.9 GiB.*thin idata"):
        bm.LocalLevel().sample_forecast(idata, 100_000)


def test_a_fit_from_a_newer_format_is_refused():
    idata = bm.Coin().sample("HT", random_seed=1, quiet=True)
    idata.attrs["bayesmodels_format"] += 1
    with pytest.raises(ValueError, match="Upgrade bayesmodels"):
        bm.Coin().sample_predictive(idata)
