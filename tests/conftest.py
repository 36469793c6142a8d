import json
import signal
from pathlib import Path
from types import SimpleNamespace

import matplotlib
import numpy as np
import pandas as pd
import pytest
import scipy.linalg  # noqa: F401  (loads the BLAS that is limited below)
import xarray as xr
from hypothesis import settings
from threadpoolctl import threadpool_limits

from bayesmodels import _progress
from bayesmodels._core import fits
from bayesmodels._core.spec import bind
from bayesmodels._input.labels import encode

matplotlib.use("Agg")
threadpool_limits(1, "blas")  # the tests already run on every core
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores Ctrl-C
_progress._DISPLAY.said_compiling = True  # what a test prints must not depend on the caches
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

CASES = Path(__file__).parents[2] / "shared" / "cases"


@pytest.fixture(scope="session")
def case():
    """Load a reference case by name, or skip the test where the cases are absent."""

    def load(name):
        folder = CASES / name
        if not folder.is_dir():
            pytest.skip("the reference cases are not beside this checkout")
        tables = {path.stem: pd.read_csv(path) for path in folder.glob("*.csv")}
        description = json.loads((folder / "case.json").read_text())
        return SimpleNamespace(
            model=description["model"], reference=description["reference"], **tables
        )

    return load


@pytest.fixture(autouse=True)
def close_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")


@pytest.fixture(scope="session")
def fit_at():
    """A fit of one chain whose draws are the given stacks, made with no sampler."""

    def make(spec, y, data, **stacks):
        target = bind(spec, y, data)
        variables = {
            k: (("chain", "draw", *target.slots[k].dims), x[None]) for k, x in stacks.items()
        }
        draws = np.arange(len(next(iter(stacks.values()))))
        posterior = xr.Dataset(variables, {"chain": [0], "draw": draws})
        used = set(target.coords) & set(posterior.dims) - {"time"}
        posterior = posterior.assign_coords({dim: encode(target.coords[dim], dim) for dim in used})
        values, rng = {**target.known, **stacks}, np.random.default_rng(0)
        return fits.completed(target, {"posterior": posterior}, values, rng, {"quiet": True})

    return make
