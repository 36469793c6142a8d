"""How often SBC's verdict is a false alarm, and how often it catches a fault.

./run python -m benchmarks.sbc_errors [RUNS]

The posterior is that of two independent normal means, each with a standard normal prior and four
observations. It is drawn by formula, so that thousands of whole runs are affordable; the thinning,
ranks and verdict are those of `bm.sbc`.
"""

import sys

import numpy as np
from scipy import signal

from bayesmodels._checks.sbc.ranks import KEPT, rank, thinned
from bayesmodels._checks.sbc.report import judge
from bayesmodels._runs.repeating import Refits

SIMULATIONS, OBSERVATIONS = 200, 4
PROCEDURES = {
    "right, independent draws": {},
    "right, a chain with only 99 effective draws": {"draws": 5 * KEPT, "rho": 2 / 3},
    "ignores the data": {"used": 0},
    "leaves out one observation of four": {"used": 3},
    "sd too small by 20%": {"scale": 0.8},
    "sd too small by 40%": {"scale": 0.6},
    "sd too large by 40%": {"scale": 1.4},
    "mean off by 0.3 sd": {"shift": 0.3},
}


def passes(
    rng: np.random.Generator, *, used: int = OBSERVATIONS, scale: float = 1, shift: float = 0,
    draws: int = KEPT, rho: float = 0,
) -> bool:  # fmt: skip
    truth = rng.normal(size=(SIMULATIONS, 2))
    y = truth + rng.normal(size=(OBSERVATIONS, SIMULATIONS, 2))
    shocks = rng.normal(size=(draws, SIMULATIONS, 2))
    shocks[1:] *= np.sqrt(1 - rho**2)
    z = thinned(signal.lfilter([1], [1, -rho], shocks, axis=0)[None])
    posterior = y[:used].sum(axis=0) / (used + 1) + (shift + scale * z) / np.sqrt(used + 1)
    values = np.concatenate([truth[None], posterior])
    heights = -np.sum((values - y.mean(axis=0)) ** 2, axis=-1, keepdims=True)
    table = np.concatenate([values, heights], axis=-1)
    rows = np.column_stack([rank(table[0], table[1:], rng), np.tile([KEPT, 0], (SIMULATIONS, 1))])
    refits = Refits(rows, np.arange(SIMULATIONS), SIMULATIONS, {}, None)
    return judge(refits, ["a", "b", "log_likelihood"]).passed


def main(runs: int = 2000) -> None:
    print("| posterior | runs | failed |\n|---|--:|--:|")
    for seed, (what, fault) in enumerate(PROCEDURES.items()):
        rng, count = np.random.default_rng(seed), runs if what.startswith("right") else runs // 10
        failed = np.mean([not passes(rng, **fault) for _ in range(count)])
        print(f"| {what} | {count:,} | {failed:.1%} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
