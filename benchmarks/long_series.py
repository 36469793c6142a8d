"""Time and peak memory of structural models as a series grows, each in a new process."""

import json
import subprocess
import sys
import time

import numpy as np
import pandas as pd
from statsmodels.datasets import co2

import bayesmodels as bm
from benchmarks.timing import peak_gigabytes

c = bm.components
YEAR = 365.25


def daily(years: int) -> tuple[bm.Structural, pd.Series, int]:
    days = pd.date_range("1980", periods=round(years * YEAR))
    spec = bm.Structural(c.Level(), c.Season(7, name="week"), c.Season(YEAR, 4, name="year"))
    rng = np.random.default_rng(0)
    seasons = 2 * (days.day_of_week > 4) + 5 * np.sin(2 * np.pi * np.arange(len(days)) / YEAR)
    y = seasons + np.cumsum(rng.normal(0, 0.1, len(days))) + rng.normal(size=len(days))
    return spec, pd.Series(y, days), 365


def weekly(years: int) -> tuple[bm.Structural, pd.Series, int]:
    y = co2.load_pandas().data["co2"][: round(years * YEAR / 7)]
    return bm.Structural(c.Trend(), c.Season(YEAR / 7, 3)), y, 104


JOBS = {"made-up days": (daily, [5, 10, 20]), "weekly CO₂": (weekly, [11, 22, 44])}


def table(toy: bool) -> list[str]:
    lines = [
        "| series | rows | `mle` and `forecast` | `sample` and `sample_forecast` |",
        "|---|--:|--:|--:|",
    ]
    for title, (_, sizes) in JOBS.items():
        for years in () if toy else sizes:
            command = [sys.executable, "-m", "benchmarks.long_series", title, str(years)]
            rows, *costs = json.loads(subprocess.check_output(command))
            cells = " | ".join(f"{spent:.1f} s, {peak:.2f} GB" for spent, peak in costs)
            lines.append(f"| {title}, {years} years | {rows:,} | {cells} |")
    return lines


if __name__ == "__main__":
    spec, y, steps = JOBS[sys.argv[1]][0](int(sys.argv[2]))
    began = time.process_time()
    spec.mle(y).forecast(y, steps)
    first, began = (time.process_time() - began, peak_gigabytes()), time.process_time()
    spec.sample_forecast(spec.sample(y, chains=2, draws=250, random_seed=0, quiet=True), steps)
    print(json.dumps([len(y), first, (time.process_time() - began, peak_gigabytes())]))
