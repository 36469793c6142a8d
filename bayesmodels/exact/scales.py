"""The posterior of scales with half-normal priors, over the coordinates that NUTS moves in."""

from collections.abc import Callable

import numpy as np
from numpy import ndarray

from bayesmodels.exact.jit import Kernel, helper, kernel

_LOG_PEAK = 0.5 * float(np.log(2 / np.pi))  # of the standard half-normal density


def softplus_numbers(start: ndarray, spread: ndarray) -> tuple[ndarray, ndarray]:
    """The knee and the center for which knee · softplus(center + u) suits a peak at `start`."""
    knee = spread / 2
    return knee, start / knee + np.log(-np.expm1(-start / knee))


def scales_at(points: ndarray, knee: ndarray, center: ndarray) -> ndarray:
    """knee · softplus(center + u) at each u of `points`, or exp(u) where the knee is 0."""
    logs = knee == 0
    return np.where(logs, np.exp(points * logs), knee * np.logaddexp(0, center + points))


@helper
def _scale(u: float, knee: float, center: float) -> tuple[float, float, float, float]:
    """The same for one u; its slope; the logarithm of that slope; and the slope of that."""
    if knee == 0:
        return np.exp(u), np.exp(u), u, 1.0
    x = center + u
    tail = np.log1p(np.exp(-abs(x)))
    rising, falling = max(x, 0.0) + tail, max(-x, 0.0) + tail
    return knee * rising, knee * np.exp(-falling), np.log(knee) - falling, np.exp(-rising)


def posterior(likelihood: Callable[..., tuple[float, ndarray]], variant: str) -> Kernel:
    """A kernel that gives the log-density of the coordinates, and its gradient.

    `likelihood(values, data)` gives its own in a vector of values. The kernel takes the point; a
    row (sigma, knee, center) for each scale; those values; which scale each is, or −1; and `data`.
    """

    def density(
        point: ndarray, table: ndarray, known: ndarray, which: ndarray, *data: ndarray
    ) -> tuple[float, ndarray]:
        values, slopes = np.empty(len(known)), np.empty(len(point))
        gradient, total = np.empty(len(point)), 0.0
        for j in range(len(known)):
            values[j] = known[j]
        for i in range(len(point)):
            x, slopes[i], log_slope, bend = _scale(point[i], table[i, 1], table[i, 2])
            z = x / table[i, 0]
            total += _LOG_PEAK - np.log(table[i, 0]) - 0.5 * z * z + log_slope
            gradient[i] = bend - z * (slopes[i] / table[i, 0])
            for j in range(len(known)):
                if which[j] == i:
                    values[j] = x
        value, pull = likelihood(values, data)
        for j in range(len(known)):
            if which[j] >= 0:
                gradient[which[j]] += pull[j] * slopes[which[j]]
        return total + value, gradient

    return kernel(density, variant)
