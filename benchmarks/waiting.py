"""How long a user waits in a new process, imports and compiling included.

The rows from source need this repository's history, for the released commit.
"""

import compileall
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pymc as pm

import bayesmodels as bm
from benchmarks.timing import WITHOUT_JAX, Row, new_process, seconds

ROOT = Path(__file__).parents[1]
RELEASED = "0348acf7535c416671eebf73e14597f5ccfb8f50"
PEER = "`pm.sample` of a normal model"

NILE = """
import bayesmodels as bm
spec, flow = bm.LocalLevel(), bm.datasets.nile()
assert bm.verify(spec.sample(flow, random_seed=1), spec.posterior(flow)).passed
"""
NORMAL = """
import numpy as np, pymc as pm
with pm.Model():
    y = np.random.default_rng(0).normal(size=100)
    pm.Normal("y", pm.Normal("mu"), pm.HalfNormal("sd"), observed=y)
    pm.sample(chains=4, quiet=True)
"""
SEASON = """
import numpy as np, pymc as pm, bayesmodels as bm
from scipy import linalg
A = linalg.block_diag([[1, 1], [0, 1]], np.vstack([-np.ones(11), np.eye(10, 11)]))
Q, B, scale = np.diag([1, 0.01, 0.1, *[0] * 10]), [[1, 0, 1, *[0] * 10]], pm.HalfNormal.dist(1)
spec = bm.LinearGaussianSSM(
    A, B, lambda q: q**2 * Q, lambda r: r**2 * np.eye(1), initial_cov=np.eye(13),
    parameters={"q": scale, "r": scale},
)
steps, noise = np.random.default_rng(0).normal(size=(2, 72))
spec.sample(steps.cumsum() + noise + np.sin(np.arange(72) * np.pi / 6), random_seed=1)
"""
TEN = """
from bayesmodels._cli import main
names = "coin longley nile ar1 tracking election drifting-counts earthquakes two-clusters ppca"
assert not any(main(["verify", name]) for name in names.split())  # in this one process
"""


def in_turns(calls, rounds):
    """The least time of each."""
    return np.min([[call() for call in calls] for _ in range(rounds)], axis=0)


def warm(code):
    return lambda: new_process([sys.executable, "-c", code])[0]


def cold(code, package):
    """With empty caches, and with bayesmodels from the folder `package`."""

    def run():
        with tempfile.TemporaryDirectory() as empty:
            caches = {"NUMBA_CACHE_DIR": empty, "PYTENSOR_FLAGS": f"base_compiledir={empty}"}
            command = [sys.executable, "-P", "-c", WITHOUT_JAX + code]
            return new_process(command, PYTHONPATH=str(package), **caches)[0]

    return run


def with_full_caches(toy):
    for start, where in (("", ", JAX installed"), (WITHOUT_JAX, ""))[toy:]:
        times = in_turns([warm(start + NILE), warm(start + NORMAL)], 1 if toy else 3)
        yield Row(f"sample and verify the Nile, caches full{where}", PEER, *times, target=2.5)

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
    yield Row("`sample` again, on other data, by the clock", PEER, *times, target=3)


def with_empty_caches(folder):
    ours, shipped, released = (folder / name for name in ("ours", "shipped", "released"))
    for copy in (ours, shipped):
        skipped = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / "bayesmodels", copy / "bayesmodels", ignore=skipped)
        shutil.copy(ROOT / "models.yaml", copy)
    (code := shipped / "bayesmodels" / "_precompiled").mkdir()
    new_process([sys.executable, "-m", "bayesmodels._cli.precompile", code, "nile"])
    subprocess.run(["git", "archive", "-o", folder / "old.zip", RELEASED], cwd=ROOT, check=True)
    shutil.unpack_archive(folder / "old.zip", released)
    compileall.compile_dir(folder, quiet=1)  # as installing does

    times = in_turns([cold(NILE, shipped), warm(WITHOUT_JAX + NORMAL)], 3)
    yield Row("sample and verify the Nile, precompiled, caches empty", PEER, *times, target=1.5)
    jobs = {"the Nile": NILE, "a first fit of 13 states": SEASON, "ten catalogue entries": TEN}
    for what, job in jobs.items():
        times = in_turns([cold(job, ours), cold(job, released)], 1)
        yield Row(f"{what}, from source, caches empty", "the first release", *times, target=2)


def run(toy: bool) -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        return [*with_full_caches(toy), *(() if toy else with_empty_caches(Path(folder)))]
