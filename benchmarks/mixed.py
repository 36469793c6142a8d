"""Mixed models beside bambi with nutpie: effective draws a CPU second, under the same priors.

The licences of two data sets keep them out of the package. To include them, let RADON_CSV name a
table with the columns log_radon, floor and county, and SLEEPSTUDY_CSV one of lme4's `sleepstudy`.
"""

import logging
import os
import sys
import time
from collections.abc import Iterator
from typing import NamedTuple

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
from threadpoolctl import threadpool_limits

import bayesmodels as bm
from bayesmodels._backend.sampler.compiled import Compiled
from bayesmodels._core.spec import bind
from benchmarks.timing import Row, new_process, peak_gigabytes, seconds

OPTIONS = {"chains": 4, "draws": 1000, "cores": 1, "quiet": True, "nuts": {}}


class Job(NamedTuple):
    title: str
    frame: pd.DataFrame  # with the columns y, x and g
    scale: float  # of every prior
    slopes: bool
    target: float


def made_up(rows: int, groups: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    x, g = rng.normal(size=rows), rng.integers(groups, size=rows)
    y = 1 + 0.5 * x + rng.normal(size=groups)[g] + rng.normal(size=rows)
    return pd.DataFrame({"y": y, "x": x, "g": g})


def jobs() -> Iterator[Job]:
    if path := os.environ.get("RADON_CSV"):
        frame = pd.read_csv(path)[["log_radon", "floor", "county"]].set_axis(list("yxg"), axis=1)
        yield Job("radon, 919 rows in 85 counties", frame, 1, False, 8)
    if path := os.environ.get("SLEEPSTUDY_CSV"):
        frame = pd.read_csv(path)[["Reaction", "Days", "Subject"]].set_axis(list("yxg"), axis=1)
        yield Job("sleepstudy, intercepts and slopes", frame, 50, True, 3)
    yield Job("100,000 rows in 1,000 groups", made_up(100_000, 1000), 1, False, 100)


def formula(job: Job) -> str:
    return "y ~ x + (1 | g)" + " + (0 + x | g)" * job.slopes  # bambi has no correlations


def ours(job: Job, seed: int) -> tuple[list[np.ndarray], float]:
    """The draws and their CPU time, from reading the frame to drawing the last effect."""
    half = pm.HalfNormal.dist(job.scale)
    spec = bm.Regression(formula(job), prior_sd=10 * job.scale, noise_sd=half, g_sd=half)
    bind(spec, job.frame).sample(np.random.default_rng(0), OPTIONS | {"draws": 10})
    began = time.process_time()
    groups = bind(spec, job.frame).sample(np.random.default_rng(seed), OPTIONS)
    spent = time.process_time() - began
    assert not groups["sample_stats"]["diverging"].any()
    draws = [
        groups["posterior"][name].values for name in ("noise_sd", "g_sd", "weights", "g_effects")
    ]
    return [x.reshape(*x.shape[:2], -1) for x in draws], spent


def theirs(job: Job, seeds: range) -> Iterator[tuple[list[np.ndarray], float]]:
    """The same for nutpie alone, on bambi's model once it is built and compiled."""
    import bambi
    import nutpie

    wide, half = (
        bambi.Prior("Normal", mu=0, sigma=10 * job.scale),
        bambi.Prior("HalfNormal", sigma=job.scale),
    )
    terms = ["1|g", "x|g"][: 1 + job.slopes]
    priors = {"Intercept": wide, "x": wide, "sigma": half}
    priors |= {term: bambi.Prior("Normal", mu=0, sigma=half) for term in terms}
    model = bambi.Model(formula(job), job.frame, priors=priors, center_predictors=False)
    model.build()
    names = [["sigma"], [f"{term}_sigma" for term in terms], ["Intercept", "x"], terms]
    compiled = nutpie.compile_pymc_model(
        model.backend.model, var_names=[x for own in names for x in own]
    )
    for seed in seeds:
        began = time.process_time()
        trace = nutpie.sample(
            compiled, chains=4, cores=1, seed=seed, progress_bar=False, save_warmup=False
        )
        spent = time.process_time() - began
        draws = [np.stack([trace["posterior"][name].values for name in own], -1) for own in names]
        yield [x.reshape(*x.shape[:2], -1) for x in draws], spent


def rate(draws: list[np.ndarray], spent: float) -> float:
    """That of the worst scalar, the effects included."""
    return min(float(az.ess(x[..., j])) for x in draws for j in range(x.shape[-1])) / spent


@threadpool_limits.wrap(1)  # idle threads of BLAS would spin, and be counted
def compare(job: Job) -> Row:
    seeds = range(1, 4 if len(job.frame) < 10_000 else 2)
    rates = []
    for seed, other in zip(seeds, theirs(job, seeds), strict=True):
        own = ours(job, seed)
        for a, b in zip(*(np.dstack(side[0][:3]).T for side in (own, other)), strict=True):
            assert abs(a.mean() - b.mean()) < 4.5 * np.hypot(az.mcse(a.T), az.mcse(b.T)), job.title
        rates.append([rate(*own), rate(*other)])
    what = f"effective draws a CPU second: {job.title}"
    return Row(what, "bambi", *np.median(rates, axis=0), "", job.target, True)


def gradient(rows: int, groups: int):
    target = bind(bm.Regression("y ~ x + (1 | g)"), made_up(rows, groups))
    compiled = Compiled(target.sampled_model(), {})
    return lambda: compiled.density.function(compiled.start, *compiled.data)


def run(toy: bool) -> list[Row]:
    logging.getLogger("bambi").setLevel(logging.ERROR)
    groups = 10 if toy else 10_000
    many, few = seconds(
        gradient(100 * groups, groups), gradient(5 * groups, groups), budget=0.01 if toy else 2
    )
    rows = [
        Row(f"a gradient: {100 * groups:,} rows in {groups:,} groups", "5 rows a group", many, few)
    ]
    if toy:
        return rows
    peak = float(new_process([sys.executable, "-m", "benchmarks.mixed"])[1])
    rows.append(Row("peak memory of `sample` on those rows", "the limit", peak, 2, "GB", 1))
    return [*map(compare, jobs()), *rows]


if __name__ == "__main__":
    bm.Regression("y ~ x + (1 | g)").sample(made_up(1_000_000, 10_000), random_seed=1, quiet=True)
    print(peak_gigabytes())
