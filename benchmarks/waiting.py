"""How long a user waits, compiling included: beside `pm.sample`, and beside pymc-extras.

The second needs that package in an environment of its own, since it pins an older PyMC. It is
skipped unless PYMC_EXTRAS_PYTHON names that environment's interpreter.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pymc as pm

import bayesmodels as bm
from benchmarks.timing import Row, child_cpu_seconds, seconds

OURS = "import bayesmodels as bm; bm.LocalLevel().sample(bm.datasets.nile(), quiet=True)"
NORMAL = """
import numpy as np, pymc as pm
with pm.Model():
    y = np.random.default_rng(0).normal(size=100)
    pm.Normal("y", pm.Normal("mu"), pm.HalfNormal("sd"), observed=y)
    pm.sample(chains=4, quiet=True)
"""
WHOLE = """
import json, pymc as pm, bayesmodels as bm
spec = bm.LocalLevel(pm.HalfNormal.dist(170), pm.HalfNormal.dist(170), 1000, 1000)
idata = spec.sample(bm.datasets.nile(), random_seed=1, quiet=True)
idata = spec.sample_forecast(spec.sample_states(idata, random_seed=1), 10, random_seed=1)
results = idata["posterior"]["level_sd"], idata["posterior"]["state"], idata["predictions"]["y"]
print(json.dumps([float(result.mean()) for result in results]))
"""


def new_process(command, cache=None):
    """A command's CPU seconds and its last line of output, with compile caches in `cache`."""
    folders = (
        {}
        if cache is None
        else {"NUMBA_CACHE_DIR": cache, "PYTENSOR_FLAGS": f"base_compiledir={cache}"}
    )
    began = child_cpu_seconds()
    done = subprocess.run(
        command, env=os.environ | folders, check=True, capture_output=True, text=True
    )
    return child_cpu_seconds() - began, done.stdout.strip().rpartition("\n")[2]


def beside_pymc(toy):
    times = [
        min(new_process([sys.executable, "-c", code])[0] for _ in range(1 if toy else 3))
        for code in (OURS, NORMAL)
    ]
    peer = "`pm.sample` of a normal model"
    yield Row(
        "CPU time to the first `sample` of the Nile in a new process, cache full",
        peer,
        *times,
        target=1,
    )

    rng = np.random.default_rng(0)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), pm.HalfNormal("sd"), observed=rng.normal(size=100))
    times = seconds(
        lambda: bm.LocalLevel().sample(
            rng.normal(size=100).cumsum() + rng.normal(size=100), quiet=True
        ),
        lambda: pm.sample(model=model, chains=4, quiet=True),
        rounds=1 if toy else 3,
    )
    yield Row("`sample` again, on other data", peer, *times, target=3)


def beside_extras(python):
    program = Path(__file__).parent / "programs" / "nile_with_extras.py"
    commands = (
        [sys.executable, "-c", WHOLE],
        [python, program, json.dumps(bm.datasets.nile().tolist())],
    )
    with tempfile.TemporaryDirectory() as ours, tempfile.TemporaryDirectory() as theirs:
        for state in ("empty", "full"):
            runs = [new_process(*pair) for pair in zip(commands, (ours, theirs), strict=True)]
            np.testing.assert_allclose(*(json.loads(line) for _, line in runs), rtol=0.05)
            what = (
                f"CPU time to the Nile's posterior, states and forecast, new process, cache {state}"
            )
            yield Row(what, "pymc-extras", *(spent for spent, _ in runs), target=8)


def run(toy: bool) -> list[Row]:
    python = None if toy else os.environ.get("PYMC_EXTRAS_PYTHON")
    return [*beside_pymc(toy), *(beside_extras(python) if python else [])]
