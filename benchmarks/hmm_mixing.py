"""How often default settings give chains that agree, and how many effective draws a second.

Run as `python -m benchmarks.hmm_mixing [faithful.csv]`. Old Faithful's licence keeps it out of the
package, so it is included only if you pass a table with the columns eruptions and waiting.
"""

import sys
import time

import arviz as az
import numpy as np
import pandas as pd

import bayesmodels as bm
from benchmarks.hmm import truth

SEEDS = range(10)


def study(title: str, spec, make_data) -> None:
    spec.sample(make_data(0), draws=10, tune=10, quiet=True, compute_convergence_checks=False)
    found = []
    for seed in SEEDS:
        y, began = make_data(seed), time.process_time()
        idata = spec.sample(y, random_seed=seed, quiet=True)
        seconds = time.process_time() - began
        table = az.summary(idata, kind="diagnostics", round_to="none")
        diverged = int(idata["sample_stats"]["diverging"].sum())
        found.append((table["r_hat"].max(), table["ess_bulk"].min(), seconds, diverged))
    rhat, ess, seconds, diverged = np.transpose(found)
    cells = [
        title,
        f"{np.sum((rhat <= 1.01) & (ess >= 400))} of {len(SEEDS)}",
        f"{rhat.max():.3f}",
        f"{ess.min():,.0f}",
        f"{diverged.sum():.0f}",
        f"{np.median(ess / seconds):,.0f}",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    print("| data | seeds that pass | worst R-hat | least ESS | divergences | ESS a CPU second |")
    print("|---|--:|--:|--:|--:|--:|")
    quakes = bm.datasets.earthquakes()
    study("earthquakes, 3 Poisson states", bm.HMM(3, bm.emissions.Poisson()), lambda _: quakes)
    study(
        "1,000 simulated steps, 3 Gaussian states",
        bm.HMM(3),
        lambda seed: truth(3).simulate(1000, random_seed=seed)["y"],
    )
    for path in sys.argv[1:]:
        geyser = pd.read_csv(path)
        study("Old Faithful's waiting times", bm.Mixture(2), lambda _, y=geyser: y["waiting"])
        both = bm.Mixture(2, bm.emissions.MvNormal())
        study("Old Faithful, both columns", both, lambda _, y=geyser: y[["eruptions", "waiting"]])


if __name__ == "__main__":
    main()
