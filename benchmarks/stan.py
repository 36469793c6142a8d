"""Effective draws for each CPU second, beside Stan. Skipped unless CMDSTAN names its folder.

micromamba create -p ENV -c conda-forge cmdstan
micromamba run -p ENV ./run python -m benchmarks stan

The elk's licence keeps them out of the package. To include them, let ELK_CSV name a table of
moveHMM's `elk_data`, with the columns id, step (in km), angle and dist_water_std.
"""

import hashlib
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm

import bayesmodels as bm
from bayesmodels._core.spec import Spec, bind
from benchmarks.timing import Row, child_cpu_seconds


@dataclass
class Job:
    title: str
    program: str
    spec: Spec  # the same model
    y: np.ndarray | pd.DataFrame
    start: dict[str, object]  # Stan's
    data: dict[str, object] = field(default_factory=dict)  # besides y, for the spec and for Stan
    stan_data: dict[str, object] = field(default_factory=dict)
    target: float = 100


def elk(path: str) -> Job:
    tracks, e = pd.read_csv(path), bm.emissions
    emission = {"step": e.Gamma(zero_probability=None), "angle": e.VonMises()}
    spec, y = bm.HMM(2, emission, bm.transitions.Logistic()), tracks[["step", "angle"]]
    data = {"x": tracks[["dist_water_std"]], "groups": tracks["id"]}
    priors = bind(spec, y, data).plain_priors
    stan_data = {
        "water": tracks["dist_water_std"].tolist(),
        "first": (~tracks["id"].duplicated()).astype(int).tolist(),
        "step_priors": [
            [float(x) for x in priors["step_mean"].named_as("LogNormal")],
            [float(priors["step_sd"].shift), 1],
        ],
    }
    start = {k: v.tolist() for k, v in spec.map(y, **data).parameters.items()} | {
        "initial": [0.5, 0.5],
        "step_zero_probability": [0.01, 0.01],
    }
    return Job("four elk, 735 rows, with a covariate", "elk", spec, y, start, data, stan_data, 30)


def jobs() -> Iterator[Job]:
    wide = pm.HalfNormal.dist(170)
    yield Job(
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
    yield Job(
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
    yield Job(
        "six-state tracking, T = 200",
        "tracking",
        spec,
        y,
        {"alpha": 0.3, "accel_sd": 0.5, "noise_sd": 1},
    )
    scale, c = pm.HalfNormal.dist(0.05), bm.components
    parts = c.Trend(scale, pm.HalfNormal.dist(0.005)), c.Season(12, sd=scale)
    yield Job(
        "trend and monthly season, T = 72",
        "season",
        bm.Structural(*parts, noise_sd=scale),
        np.log(bm.datasets.air_passengers().values[:72]),
        {"level_sd": 0.02, "slope_sd": 0.001, "season_sd": 0.01, "noise_sd": 0.01},
    )
    if "ELK_CSV" in os.environ:
        yield elk(os.environ["ELK_CSV"])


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


def stan_draws(job, folder):
    """Four chains at Stan's defaults, as (chain, draw) by column, and their CPU seconds."""
    program, y = built(job.program), np.asarray(job.y)
    data = {"T": len(y), "y": y.reshape(len(y), -1).T.tolist(), **job.stan_data}
    (folder / "data.json").write_text(json.dumps(data))
    (folder / "start.json").write_text(json.dumps(job.start))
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
    for job in jobs():
        with tempfile.TemporaryDirectory() as folder:
            theirs, their_time = stan_draws(job, Path(folder))
        job.spec.sample(job.y, **job.data, random_seed=0, quiet=True)
        began = time.process_time()
        idata = job.spec.sample(job.y, **job.data, cores=1, random_seed=1, quiet=True)
        our_time = time.process_time() - began
        ours = {}
        for column, draws in theirs.items():
            variable, *index = column.split(".")
            ours[column] = idata["posterior"][variable].values[:, :, *(int(i) - 1 for i in index)]
            error = np.hypot(az.mcse(draws), az.mcse(ours[column]))
            assert abs(draws.mean() - ours[column].mean()) < 4.5 * error, f"they differ on {column}"
        rates = [
            min(float(az.ess(draws)) for draws in side.values()) / spent
            for side, spent in ((ours, our_time), (theirs, their_time))
        ]
        what = f"effective draws a CPU second: {job.title}"
        rows.append(Row(what, "Stan", *rates, "", job.target, True))
    return rows
