"""How often a calibration report raises an alarm on one-step errors: the table in its page.

./run python -m benchmarks._false_alarms
"""

import numpy as np
import xarray as xr
from scipy import signal, stats

import bayesmodels as bm

REPEATS = 1000
CASES = {  # rows, series, groups, share of gaps, lag-1 correlation
    "30 rows": (30, 1, 1, 0, 0),
    "100 rows, 5 groups, 20% gaps": (100, 1, 5, 0.2, 0),
    "50 rows, 3 series": (50, 3, 1, 0, 0),
    "1,000 rows": (1000, 1, 1, 0, 0),
    "100 rows, correlation −0.3": (100, 1, 1, 0, -0.3),
    "100 rows, correlation −0.7": (100, 1, 1, 0, -0.7),
}


def alarm(rows, series, groups, gaps, correlation, rng):
    shocks = rng.normal(0, np.sqrt(1 - correlation**2), (rows + 50, series))
    errors = signal.lfilter([1], [1, -correlation], shocks, axis=0)[50:]
    errors[rng.random(errors.shape) < gaps] = np.nan
    coords = {"group": ("time", np.arange(rows) % groups)}
    residuals = xr.DataArray(errors, coords, ("time", "series"), "residual")
    return bm.calibration.report(stats.norm(), residuals, random_seed=rng).p_value <= 0.05


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    for name, case in CASES.items():
        print(
            f"| {name} | {np.mean([alarm(*case, rng) for _ in range(REPEATS)]):.1%} |", flush=True
        )
