"""A fit and its spec outlive the process that made them."""

import os
import pickle
import subprocess
import sys

import arviz as az
import h5netcdf
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayesmodels as bm
from bayesmodels._version import FORMAT_VERSION

NAMES = ["level", "tracking", "hmm"]
SEED, STEPS = 3, 4

CHILD = f"""
import pickle
from pathlib import Path

import arviz as az

for name in {NAMES}:
    spec = pickle.loads(Path(name + ".pickle").read_bytes())
    idata = spec.sample_states(az.from_netcdf(name + ".nc"), random_seed={SEED})
    spec.sample_forecast(idata, {STEPS}, random_seed={SEED}).to_netcdf(name + "-again.nc")
"""


def cases():
    """Each spec, with its data. Each has a setting that the file does not hold."""
    days = pd.date_range("2021-02-25", periods=30, tz="Europe/Paris")  # the clocks then go forward
    flow = pd.Series(bm.datasets.nile().to_numpy()[:30], days).mask(days.day.isin([2, 3, 26]))
    yield bm.LocalLevel(initial_mean=1000, initial_sd=200), flow, {}

    times = np.cumsum(np.random.default_rng(0).exponential(size=25))
    tracking = bm.Tracking(initial_cov=[100, 1, 0.01])
    truth = tracking.given(accel_sd=0.3, noise_sd=1, alpha=0.2)
    yield tracking, truth.simulate(times=times, random_seed=1)["y"], {"times": times}

    hmm = bm.HMM(2, bm.emissions.Poisson(), initial=[0.9, 0.1])
    yield hmm, bm.datasets.earthquakes().head(30), {}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("saved")


@pytest.fixture(scope="module")
def fits(folder):
    """The fits as sampled here, once a new process has drawn from their files."""
    quick = {"draws": 10, "tune": 100, "chains": 2, "compute_convergence_checks": False}
    fits = {}
    for name, (spec, y, data) in zip(NAMES, cases(), strict=True):
        idata = spec.sample(y, **data, **quick, random_seed=1, quiet=True)
        idata.to_netcdf(folder / f"{name}.nc")
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(spec))
        fits[name] = spec, idata
    environment = os.environ | {"PYTHONHASHSEED": "random", "TZ": "Pacific/Auckland"}
    subprocess.run(
        [sys.executable, "-W", "error", "-c", CHILD], cwd=folder, env=environment, check=True
    )
    return fits


@pytest.mark.parametrize("name", NAMES)
def test_a_new_process_draws_the_same_states_and_forecasts(name, fits, folder):
    spec, idata = fits[name]
    here, other_seed = (
        spec.sample_forecast(spec.sample_states(idata, random_seed=seed), STEPS, random_seed=seed)
        for seed in (SEED, SEED + 1)
    )
    with az.from_netcdf(folder / f"{name}-again.nc") as there:
        for path in ("posterior/state", "predictions/state", "predictions/y"):
            xr.testing.assert_identical(there[path], here[path])
            assert not there[path].equals(other_seed[path])


@pytest.mark.usefixtures("fits")
@pytest.mark.parametrize("name", NAMES)
def test_the_file_records_both_versions_and_verbs_keep_them(name, folder):
    for path in (folder / f"{name}.nc", folder / f"{name}-again.nc"):
        with h5netcdf.File(path, "r") as file:
            assert file.attrs["bayesmodels_version"] == bm.__version__
            assert file.attrs["bayesmodels_format"] == FORMAT_VERSION
