"""How often the bootstrap's 90% intervals hold the truth.

./run python -m benchmarks.bootstrap_coverage [DATA_SETS]
"""

import sys
from collections.abc import Iterator

import numpy as np
from scipy import signal

import bayesmodels as bm
from bayesmodels.bootstrap import Result

METHODS = ("percentile", "basic", "bca")
DRAWS = 499


def correlation(a: np.ndarray, b: np.ndarray) -> float:
    a, b = a - a.mean(), b - b.mean()
    return a @ b / np.sqrt((a @ a) * (b @ b))


def weighted_mean(x: np.ndarray, weights: np.ndarray) -> float:
    return x @ weights


def studies(rng: np.random.Generator) -> Iterator[tuple[str, Result, float]]:
    """For one data set of each kind: what it is, its bootstrap, and the truth."""
    options, boot = {"draws": DRAWS, "random_seed": rng}, bm.bootstrap
    normal, skewed = rng.normal(size=100), rng.exponential(size=20)
    a = rng.normal(size=30)
    b = 0.7 * a + np.sqrt(1 - 0.7**2) * rng.normal(size=30)
    series = signal.lfilter([1], [1, -0.6], rng.normal(size=400))[100:]
    mean = np.ndarray.mean
    yield "`nonparametric` | mean of 100 normals", boot.nonparametric(mean, normal, **options), 0
    yield (
        "`nonparametric` | mean of 20 exponentials",
        boot.nonparametric(mean, skewed, **options),
        1,
    )
    yield "`nonparametric` | variance of 30 normals", boot.nonparametric(np.var, a, **options), 1
    pairs = boot.nonparametric(correlation, a, b, **options)
    yield "`nonparametric` | correlation 0.7 of 30 pairs", pairs, 0.7
    yield "`bayesian` | mean of 20 exponentials", boot.bayesian(weighted_mean, skewed, **options), 1
    yield "`block` | mean of 300 steps of AR(1), 0.6", boot.block(mean, series, **options), 0
    yield "`nonparametric` | the same series", boot.nonparametric(mean, series, **options), 0


def model_studies(rng: np.random.Generator) -> Iterator[tuple[str, Result, float]]:
    result = bm.bootstrap.parametric(
        bm.LinearRegression(), rng.normal(size=15), draws=DRAWS, random_seed=rng
    )
    yield "`parametric` | sd of 15 normals", result["noise_sd"], 1


def main(data_sets: int = 1000) -> None:
    print("| bootstrap | statistic | data sets | percentile | basic | BCa |")
    print("|---|---|--:|--:|--:|--:|")
    for make, count in ((studies, data_sets), (model_studies, data_sets // 5)):
        held: dict[str, list[list[bool]]] = {}
        for seed in range(count):
            for what, result, truth in make(np.random.default_rng(seed)):
                ends = [result.interval(0.9, method) for method in METHODS]
                held.setdefault(what, []).append([low <= truth <= high for low, high in ends])
        for what, rows in held.items():
            shares = " | ".join(f"{share:.1%}" for share in np.mean(rows, axis=0))
            print(f"| {what} | {count:,} | {shares} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
