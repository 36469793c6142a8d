"""200 simulations of SBC on the local level, beside 20 calls of `pm.sample` on it."""

import time

import pymc as pm

import bayesmodels as bm
from benchmarks.timing import Row


def run(toy: bool) -> list[Row]:
    simulations, calls = (20, 1) if toy else (200, 20)
    flow, spec = bm.datasets.nile(), bm.LocalLevel()
    exact = spec.posterior(flow)

    # Each side is timed once, with whatever it compiles. SBC goes first, on the colder cache.
    began = time.perf_counter()
    report = bm.sbc(spec, like=flow, simulations=simulations, random_seed=0)
    ours, began = time.perf_counter() - began, time.perf_counter()
    fits = [pm.sample(model=spec.model(flow), random_seed=i, quiet=True) for i in range(calls)]
    theirs = time.perf_counter() - began

    assert report.passed, report
    assert bm.verify(fits[0], exact).passed
    what = f"SBC, {simulations} simulations of the local level (T = 100)"
    return [Row(what, f"{calls} calls of pm.sample", ours, theirs, target=1)]
