"""Time and peak memory at 1×, 10× and 100× the size, each in a new process."""

import json
import subprocess
import sys

import numpy as np

import bayesmodels as bm
from benchmarks.timing import peak_gigabytes, seconds


def gradient(spec, y, **data):
    model = spec.model(y, **data)
    function = model.logp_dlogp_function(ravel_inputs=True)
    function.set_extra_values({})
    start = model.initial_point()
    point = np.concatenate([np.ravel(start[v.name]) for v in model.continuous_value_vars])
    assert all(np.isfinite(part).all() for part in function(point))
    return lambda: function(point)


def tracking(n, rng):
    times = np.cumsum(rng.uniform(0.5, 1.5, n))
    return gradient(bm.Tracking(), rng.normal(size=(n, 2)).cumsum(axis=0), times=times)


def sequences(n, rng):
    return gradient(bm.LocalLevel(), rng.normal(size=n), groups=np.arange(n) // 100)


def hmm(n, rng):
    return gradient(bm.HMM(10), rng.normal(3 * rng.integers(10, size=n // 20).repeat(20)))


def covariates(n, rng):
    spec = bm.HMM(3, transition=bm.transitions.Logistic())
    y = rng.normal(3 * rng.integers(3, size=n // 20).repeat(20))
    return gradient(spec, y, x=rng.normal(size=(n, 2)))


def regression(n, rng):
    x = rng.normal(size=(n, 50))
    y = x[:, 0] + rng.normal(size=n)
    return lambda: bm.LinearRegression().posterior(y, x=x)


JOBS = {
    "value and gradient, six-state tracking at uneven times": tracking,
    "value and gradient, local level in sequences of 100": sequences,
    "value and gradient, HMM of ten states": hmm,
    "value and gradient, HMM of three states with two covariates": covariates,
    "exact posterior, regression on 50 columns": regression,
}


def measure(title: str, n: int) -> tuple[float, float]:
    (spent,) = seconds(JOBS[title](n, np.random.default_rng(0)), budget=0.2, rounds=2)
    return spent, peak_gigabytes()


def table(toy: bool) -> list[str]:
    sizes = [200] if toy else [10_000, 100_000, 1_000_000]
    lines = [f"| | {' | '.join(f'{n:,} rows' for n in sizes)} |", f"|---|{'--:|' * len(sizes)}"]
    for title in JOBS:
        cells = []
        for n in sizes:
            # A peak of memory needs a process of its own, but starting one takes long.
            command = [sys.executable, "-m", "benchmarks.scale", title, str(n)]
            here = toy and JOBS[title] is not regression
            spent, peak = (
                measure(title, n) if here else json.loads(subprocess.check_output(command))
            )
            cells.append(f"{1e3 * spent:,.1f} ms, {peak:.2f} GB")
        lines.append(f"| {title} | {' | '.join(cells)} |")
    return lines


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], int(sys.argv[2]))))
