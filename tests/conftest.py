import json
import signal
from pathlib import Path
from types import SimpleNamespace

import matplotlib
import pandas as pd
import pytest
import scipy.linalg  # noqa: F401  (loads the BLAS that is limited below)
from hypothesis import settings
from threadpoolctl import threadpool_limits

matplotlib.use("Agg")
threadpool_limits(1, "blas")  # the tests already run on every core
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores Ctrl-C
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
