"""How often `verify` fails right draws, and passes wrong ones: the table of docs/methods/verify.md.

./run python -m benchmarks.verify_error_rates [TRIALS]
"""

import sys

import arviz as az
import numpy as np
from scipy import signal, special

import bayesmodels as bm

FAULTS = {
    "none": lambda x, mean, sd: x,
    "mean off by half an sd": lambda x, mean, sd: x + sd / 2,
    "sd 20% too large": lambda x, mean, sd: mean + 1.2 * (x - mean),
    "sd 20% too small": lambda x, mean, sd: mean + 0.8 * (x - mean),
}


def failures(exact, rho, fault, trials, rng):
    """The share of runs that fail, for four AR(1) chains of 1,000 draws with exact marginals.

    They are compared with those marginals alone. `verify_joint_rates` has the checks of dependence.
    """
    grid = np.linspace(-7, 7, 4001)
    tables = {name: marginal.ppf(special.ndtr(grid)) for name, marginal in exact.items()}
    failed = 0
    for _ in range(trials):
        draws = {}
        for name, marginal in exact.items():
            shocks = rng.normal(size=(4, 1300)) * np.sqrt(1 - rho**2)
            scores = signal.lfilter([1], [1, -rho], shocks)[:, 300:]
            draws[name] = fault(
                np.interp(scores, grid, tables[name]), marginal.mean(), marginal.std()
            )
        failed += not bm.verify(az.from_dict({"posterior": draws}), dict(exact)).passed
    return failed / trials


if __name__ == "__main__":
    trials, rng = int(sys.argv[1]) if sys.argv[1:] else 1000, np.random.default_rng(0)
    posteriors = {
        "coin, Beta(9, 5)": bm.Coin(2, 2).posterior("HHHHHHHTTT"),
        "coin, Beta(1, 21)": bm.Coin().posterior(heads=0, tails=20),
        "Nile, two scales": bm.LocalLevel().posterior(bm.datasets.nile()),
    }
    print(
        f"| posterior | autocorrelation | {' | '.join(FAULTS)} |\n|---|--:|{'--:|' * len(FAULTS)}"
    )
    for label, exact in posteriors.items():
        for rho in (0.5, 0.9):
            shares = [
                failures(exact, rho, fault, trials if name == "none" else trials // 10, rng)
                for name, fault in FAULTS.items()
            ]
            print(f"| {label} | {rho} | {' | '.join(f'{s:.1%}' for s in shares)} |", flush=True)
