"""Effective draws for each CPU second, beside Stan. Skipped unless CMDSTAN names its folder.

micromamba create -p ENV -c conda-forge cmdstan
micromamba run -p ENV ./run python -m benchmarks stan
"""

import hashlib
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm

import bayesmodels as bm
from benchmarks.timing import Row, child_cpu_seconds


def jobs():
    """For each job: its title, Stan's program, the same model as a spec, the data, Stan's start."""
    wide = pm.HalfNormal.dist(170)
    yield (
        "Nile local level",
        "level",
        bm.LocalLevel(wide, wide, 1000, 1000),
        bm.datasets.nile().values,
        {"level_sd": 80, "noise_sd": 80},
    )
    emission = bm.emissions.Normal(pm.Normal.dist(3, 5), pm.HalfNormal.dist(2))
    spec = bm.HMM(3, emission, pm.Dirichlet.dist(np.ones(3)), "uniform")
    truth = spec.given(mu=[0, 3, 6], sd=[1, 1, 1], transition=0.05 + 0.85 * np.eye(3))
    y = truth.simulate(1000, random_seed=0)["y"].values
    yield (
        "Gaussian HMM, 3 states, T = 1,000",
        "hmm",
        spec,
        y,
        {"mu": np.quantile(y, [0.2, 0.5, 0.8]).tolist()},
    )
    spec = bm.Tracking(
        pm.HalfNormal.dist(1), pm.HalfNormal.dist(2), pm.HalfNormal.dist(0.5), initial_cov=100
    )
    y = spec.given(accel_sd=0.3, noise_sd=1, alpha=0.2).simulate(200, random_seed=0)["y"].values
    yield (
        "six-state tracking, T = 200",
        "tracking",
        spec,
        y,
        {"alpha": 0.3, "accel_sd": 0.5, "noise_sd": 1},
    )


def built(name):
    """The compiled program, kept between runs in the temporary folder."""
    source = (Path(__file__).parent / "programs" / f"{name}.stan").read_text()
    program = (
        Path(tempfile.gettempdir())
        / f"stan_{name}_{hashlib.sha256(source.encode()).hexdigest()[:8]}"
    )
    if not program.exists():
        program.with_suffix(".stan").write_text(source)
        flags = ["STAN_NO_RANGE_CHECKS=true", "STANCFLAGS=--O1", "PRECOMPILED_HEADERS=false"]
        subprocess.run(
            ["make", "-C", os.environ["CMDSTAN"], *flags, program], check=True, capture_output=True
        )
    return program


def stan_draws(program, y, start, folder):
    """Four chains at Stan's defaults, as (chain, draw) by column, and their CPU seconds."""
    (folder / "data.json").write_text(
        json.dumps({"T": len(y), "y": y.reshape(len(y), -1).T.tolist()})
    )
    (folder / "start.json").write_text(json.dumps(start))
    command = (
        "sample num_chains=4 data file=data.json init=start.json random seed=1 output file=o.csv"
    )
    began = child_cpu_seconds()
    subprocess.run([program, *command.split()], cwd=folder, check=True, capture_output=True)
    spent = child_cpu_seconds() - began
    chains = [pd.read_csv(folder / f"o_{chain}.csv", comment="#") for chain in range(1, 5)]
    return {
        name: np.array([c[name] for c in chains]) for name in chains[0] if not name.endswith("__")
    }, spent


def run(toy: bool) -> list[Row]:
    if toy or "CMDSTAN" not in os.environ:
        return []
    rows = []
    for title, name, spec, y, start in jobs():
        with tempfile.TemporaryDirectory() as folder:
            theirs, their_time = stan_draws(built(name), y, start, Path(folder))
        spec.sample(y, random_seed=0, quiet=True)
        began = time.process_time()
        posterior = spec.sample(y, cores=1, random_seed=1, quiet=True)["posterior"]
        our_time = time.process_time() - began
        ours = {}
        for column, draws in theirs.items():
            variable, *index = column.split(".")
            ours[column] = posterior[variable].values[:, :, *(int(i) - 1 for i in index)]
            error = np.hypot(az.mcse(draws), az.mcse(ours[column]))
            assert abs(draws.mean() - ours[column].mean()) < 4.5 * error, f"they differ on {column}"
        rates = [
            min(float(az.ess(draws)) for draws in side.values()) / spent
            for side, spent in ((ours, our_time), (theirs, their_time))
        ]
        rows.append(Row(f"effective draws a CPU second: {title}", "Stan", *rates, "", 50, True))
    return rows
