"""Bootstrap intervals from replicates (draw, entry), as in Efron and Tibshirani's chapter 14.

BCa takes the replicates' quantile at Φ(z0 + (z0 + z) / (1 − a·(z0 + z))) for a normal quantile z.
Φ(z0) is the share of replicates below the estimate, and the acceleration a is a sixth of the
skewness of the estimate's linear part.
"""

import numpy as np
from scipy import special

_TIE = 1e-9  # a replicate within this many sds of the estimate differs from it by rounding only


def tails(prob: float) -> np.ndarray:
    """The two quantile levels of a central interval."""
    return np.array([1 - prob, 1 + prob]) / 2


def shares(replicates: np.ndarray, estimate: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The share of replicates below the estimate, and the share tied with it."""
    slack = _TIE * replicates.std(axis=0)
    below = np.mean(replicates < estimate - slack, axis=0)
    return below, np.mean(replicates <= estimate + slack, axis=0) - below


def bca(replicates: np.ndarray, z0: np.ndarray, a: np.ndarray, prob: float) -> np.ndarray:
    """The BCa interval, as (end, entry)."""
    shifted = z0 + special.ndtri(tails(prob))[:, None]
    stretch = 1 - a * shifted
    # At stretch = 0 the level reaches 0 or 1; beyond, the formula would wrap to the other tail.
    z = np.divide(shifted, stretch, out=np.copysign(np.inf, shifted), where=stretch > 0)
    levels = special.ndtr(z0 + z)
    return np.transpose([np.quantile(x, q) for x, q in zip(replicates.T, levels.T, strict=True)])


def _third_moment(values: np.ndarray) -> np.ndarray:
    """Σd³ / (Σd²)^1.5 of each column's deviations d, and 0 for a constant column."""
    varies = np.ptp(values, axis=0) > 0
    d = values[:, varies] - values[:, varies].mean(axis=0)
    d /= np.abs(d).max(axis=0)
    out = np.zeros(values.shape[1])
    out[varies] = np.sum(d**3, axis=0) / np.sum(d**2, axis=0) ** 1.5
    return out


def jackknife_acceleration(left_out: np.ndarray, strata: np.ndarray | None = None) -> np.ndarray:
    """The acceleration, from the statistic with each row or group of rows left out in turn.

    `strata` numbers the stratum that each was left out of. A stratum of m then counts by its
    deviations from its own mean, times (m − 1) / m: Efron and Tibshirani's equation 15.36.
    """
    if strata is not None:
        _, firsts, sizes = np.unique(strata, return_index=True, return_counts=True)
        shifted = left_out - left_out[firsts][strata]  # a constant stratum gives exact zeros
        totals = np.zeros((len(sizes), left_out.shape[1]))
        np.add.at(totals, strata, shifted)
        m = sizes[strata, None]
        left_out = (shifted - totals[strata] / m) * (m - 1) / m
    return -_third_moment(left_out) / 6


def score_acceleration(replicates: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The acceleration, from each simulated data set's score at the parameters that made it.

    Regressing an estimate on the scores gives the score in its least favourable direction.
    """
    scores = scores - scores.mean(axis=0)
    sizes = scores.std(axis=0)
    scores = scores[:, sizes > 0] / sizes[sizes > 0]
    slopes = np.linalg.lstsq(scores, replicates - replicates.mean(axis=0), rcond=1e-8)[0]
    return np.sqrt(len(scores)) * _third_moment(scores @ slopes) / 6
