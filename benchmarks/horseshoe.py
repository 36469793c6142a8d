"""How cleanly the horseshoe samples, and how much it gains where 3 slopes are not 0.

./run python -m benchmarks.horseshoe [DATA_SETS]
"""

import sys

import arviz as az
import numpy as np

import bayesmodels as bm

DESIGNS = ((50, 20, 0.0), (40, 30, 0.0), (30, 50, 0.7))  # rows, slopes, correlation


def trial(rows: int, slopes: int, correlation: float, seed: int) -> tuple[float, ...]:
    rng, truth = np.random.default_rng(seed), np.zeros(slopes)
    truth[:3] = 3, -2, 1.5
    x = rng.normal(size=(rows, slopes + 1))
    x = x[:, 1:] * np.sqrt(1 - correlation) + x[:, :1] * np.sqrt(correlation)
    y = 5 + x @ truth + rng.normal(size=rows)
    idata = bm.LinearRegression(horseshoe=3).sample(y, x=x, random_seed=seed + 1000, quiet=True)
    summary = az.summary(idata, kind="diagnostics", round_to="none")
    sparse = idata["posterior"]["weights"].mean(("chain", "draw")).values[1:]
    dense = bm.LinearRegression().posterior(y, x=x)["weights"].mean()[1:]
    return (
        idata["sample_stats"]["diverging"].sum().item(),
        summary["r_hat"].max(),
        summary["ess_bulk"].min(),
        np.linalg.norm(sparse - truth) / np.linalg.norm(dense - truth),
    )


def main(count: int = 5) -> None:
    print("| rows | slopes | correlation | divergences | worst R-hat | least ESS | error ratio |")
    for design in DESIGNS:
        diverged, r_hat, ess, ratio = np.transpose([trial(*design, seed) for seed in range(count)])
        figures = f"{diverged.sum():.0f} | {r_hat.max():.3f} | {ess.min():.0f} | {ratio.mean():.2f}"
        print(f"| {' | '.join(f'{x:g}' for x in design)} | {figures} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
