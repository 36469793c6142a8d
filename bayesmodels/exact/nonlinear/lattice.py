"""The forward and backward recursions for a state that lives on evenly spaced nodes.

A distribution is a mass at each node, such that sums against smooth functions give their
expectations. Mass that lands between nodes is shared among the nearest `ORDER` by Lagrange's
weights, which keeps every moment below that order. So the nodes need not resolve the noise, only
what is integrated against it; single masses may be slightly negative. Places are in units of the
spacing, counted from the first node.
"""

import math

import numpy as np
from numpy import ndarray

from bayesmodels.exact.jit import helper, kernel

ORDER = 12
_SCALES = np.array(
    [
        (-1.0) ** (ORDER - 1 - k) / math.factorial(k) / math.factorial(ORDER - 1 - k)
        for k in range(ORDER)
    ]
)


@helper
def _stencil(place: float, size: int, weights: ndarray) -> int:
    """Fill in the weights and return their first node, or −1 if some node would be off the end."""
    if not ORDER // 2 - 1 <= place < size - ORDER // 2:
        return -1
    first = math.floor(place) - ORDER // 2 + 1
    x, product = place - first, 1.0
    for k in range(ORDER):
        weights[k] = product * _SCALES[k]
        product *= x - k
    product = 1.0
    for k in range(ORDER - 1, -1, -1):
        weights[k] *= product
        product *= x - k
    return first


@kernel
def share(places: ndarray, masses: ndarray, size: int) -> ndarray:
    """Put masses on `size` nodes. Those off the ends are dropped."""
    out, weights = np.zeros(size), np.zeros(ORDER)
    for i in range(len(places)):
        first = _stencil(places[i], size, weights) if masses[i] != 0 else -1
        if first >= 0:
            for k in range(ORDER):
                out[first + k] += masses[i] * weights[k]
    return out


@helper
def _convolve(source: ndarray, noise: ndarray, offset: int, out: ndarray) -> None:
    """out[i + offset + k] += source[i] * noise[k], within bounds."""
    for i in range(len(source)):
        mass = source[i]
        if abs(mass) > 1e-150:
            low, high = max(0, -i - offset), min(len(noise), len(out) - i - offset)
            if low < high:
                target, piece = out[i + offset + low : i + offset + high], noise[low:high]
                for k in range(high - low):
                    target[k] += mass * piece[k]


@kernel
def forward(
    initial: ndarray, places: ndarray, noise: ndarray, offset: int, likelihood: ndarray
) -> tuple:
    """The filtered masses (time, node), each step's evidence, and what it loses off the ends.

    `places` (time − 1, node) is where the transition takes each node, and noise[k] is the chance
    of a further move of `offset` + k nodes. Losses are (time, 3): by the transition downwards and
    upwards, and by the noise.
    """
    steps, size = likelihood.shape
    filtered, evidence, lost = np.zeros((steps, size)), np.zeros(steps), np.zeros((steps, 3))
    moved, weights = np.zeros(size), np.zeros(ORDER)
    for t in range(steps):
        now = filtered[t]
        for i in range(size):
            moved[i], now[i] = 0.0, 0.0 if t else initial[i]
        if t:
            for i in range(size):
                mass = filtered[t - 1, i]
                if abs(mass) > 1e-150:
                    first = _stencil(places[t - 1, i], size, weights)
                    if first < 0:
                        lost[t, 0 if places[t - 1, i] < size / 2 else 1] += abs(mass)
                        continue
                    for k in range(ORDER):
                        moved[first + k] += mass * weights[k]
            _convolve(moved, noise, offset, now)
        lost[t, 2] = 1.0
        for i in range(size):
            lost[t, 2] -= now[i]
            now[i] *= likelihood[t, i]
            evidence[t] += now[i]
        if not evidence[t] > 0:
            break
        for i in range(size):
            now[i] /= evidence[t]
    return filtered, evidence, lost


@kernel
def backward(
    filtered: ndarray,
    evidence: ndarray,
    places: ndarray,
    flipped: ndarray,
    offset: int,
    likelihood: ndarray,
) -> ndarray:
    """The smoothed masses, by the transpose of `forward`. `flipped` is its noise, reversed."""
    steps, size = likelihood.shape
    smoothed, weights = np.zeros((steps, size)), np.zeros(ORDER)
    later, spread = np.zeros(size), np.zeros(size)
    for i in range(size):
        later[i], smoothed[steps - 1, i] = 1.0, filtered[steps - 1, i]
    for t in range(steps - 2, -1, -1):
        for i in range(size):
            later[i] *= likelihood[t + 1, i] / evidence[t + 1]
            spread[i] = 0.0
        _convolve(later, flipped, 1 - len(flipped) - offset, spread)
        for i in range(size):
            later[i] = 0.0
            first = _stencil(places[t, i], size, weights) if abs(filtered[t, i]) > 1e-150 else -1
            if first >= 0:
                for k in range(ORDER):
                    later[i] += weights[k] * spread[first + k]
            smoothed[t, i] = filtered[t, i] * later[i]
    return smoothed
