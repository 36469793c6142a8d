"""The Nile from a new process to posterior, states and forecast, beside pymc-extras.

That package pins an older PyMC, so it needs an environment of its own. This is skipped unless
PYMC_EXTRAS_PYTHON names that environment's interpreter.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np

import bayesmodels as bm
from benchmarks.timing import WITHOUT_JAX, Row, new_process

OURS = """
import json, pymc as pm, bayesmodels as bm
spec = bm.LocalLevel(pm.HalfNormal.dist(170), pm.HalfNormal.dist(170), 1000, 1000)
idata = spec.sample(bm.datasets.nile(), random_seed=1, quiet=True)
idata = spec.sample_forecast(spec.sample_states(idata, random_seed=1), 10, random_seed=1)
results = idata["posterior"]["level_sd"], idata["posterior"]["state"], idata["predictions"]["y"]
print(json.dumps([float(result.mean()) for result in results]))
"""


def run(toy: bool) -> list[Row]:
    if toy or not (python := os.environ.get("PYMC_EXTRAS_PYTHON")):
        return []
    program = Path(__file__).parent / "programs" / "nile_with_extras.py"
    flow = json.dumps(bm.datasets.nile().tolist())
    commands, rows = ([sys.executable, "-c", WITHOUT_JAX + OURS], [python, program, flow]), []
    with tempfile.TemporaryDirectory() as ours, tempfile.TemporaryDirectory() as theirs:
        for state, target in (("empty", 10), ("full", 15)):
            runs = [
                new_process(command, NUMBA_CACHE_DIR=at, PYTENSOR_FLAGS=f"base_compiledir={at}")
                for command, at in zip(commands, (ours, theirs), strict=True)
            ]
            means = [json.loads(output.splitlines()[-1]) for _, output in runs]
            np.testing.assert_allclose(*means, rtol=0.05)
            what = f"CPU time to the Nile's posterior, states and forecast, cache {state}"
            rows.append(Row(what, "pymc-extras", *(spent for spent, _ in runs), target=target))
    return rows
