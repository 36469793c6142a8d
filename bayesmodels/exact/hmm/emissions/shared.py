"""Checks and weighted sums that the kernels of several emissions use."""

import math

import numpy as np

from bayesmodels.exact.hmm.vectors import summing
from bayesmodels.exact.jit import inlined, kernel

LOG_ROOT_TAU = 0.5 * math.log(2 * math.pi)


@inlined
def require_series(y: np.ndarray, count: int) -> None:
    if len(y) != count:
        raise ValueError("y must have as many columns as the emission describes")


@summing
def weighted_moments(
    y: np.ndarray, weights: np.ndarray, center: float, factor: float
) -> tuple[float, float, float]:
    """Σ w, Σ w z and Σ w z² over the observed steps, for z = (y − center) · factor."""
    count = first = second = 0.0
    for t in range(len(y)):
        used = (y[t] == y[t]) & (weights[t] != 0)
        z = _standardized(y[t], center, factor) if used else 0.0
        count += weights[t] if used else 0.0
        first += weights[t] * z
        second += weights[t] * z * z
    return count, first, second


@inlined
def _standardized(y: float, center: float, factor: float) -> float:
    return (y - center) * factor  # kept apart so that `summing` may not rearrange it


@kernel
def moments(y: np.ndarray, weights: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """`weighted_moments` about `centers`, for each state and series: (3, K, series)."""
    out = np.empty((3, len(weights), len(y)))
    for k in range(len(weights)):
        for j in range(len(y)):
            sums = weighted_moments(y[j], weights[k], centers[k, j], 1.0)
            out[0, k, j], out[1, k, j], out[2, k, j] = sums
    return out
