"""How long a user waits for `sample`, compiling included, beside `pm.sample`."""

import sys

import numpy as np
import pymc as pm

import bayesmodels as bm
from benchmarks.timing import Row, new_process, seconds

OURS = "import bayesmodels as bm; bm.LocalLevel().sample(bm.datasets.nile(), quiet=True)"
NORMAL = """
import numpy as np, pymc as pm
with pm.Model():
    y = np.random.default_rng(0).normal(size=100)
    pm.Normal("y", pm.Normal("mu"), pm.HalfNormal("sd"), observed=y)
    pm.sample(chains=4, quiet=True)
"""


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


def run(toy: bool) -> list[Row]:
    return list(beside_pymc(toy))
