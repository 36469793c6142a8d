"""The posterior of the sds of a model's two noises, for a sampler."""

import numpy as np
from numpy import ndarray

from bayesmodels.exact import scales
from bayesmodels.exact.jit import part
from bayesmodels.exact.kalman.stacks import call_kernel, kernel_address
from bayesmodels.exact.kalman.system import Arrays, Sequences, System

_NOISES = 0b1001000  # the gradients in Q and R


def arguments(system: System[ndarray], data: Sequences) -> Arrays:
    """What `density` takes as data, for a system in which both sds are 1."""
    return (np.array([kernel_address(system)]), data.y, *system.packed(), data.order, data.bounds)


@part
def _times(factor: float, x: ndarray) -> ndarray:
    out = np.empty(x.shape)
    for i in range(x.size):
        out.flat[i] = factor * x.flat[i]
    return out


@part
def _inner(x: ndarray, y: ndarray) -> float:
    total = 0.0
    for i in range(x.size):
        total += x.flat[i] * y.flat[i]
    return total


@part
def _likelihood(sds: ndarray, data: Arrays) -> tuple[float, tuple[float, float]]:
    location, y, A, c, Q, B, d, R, a0, P0, order, bounds = data
    system = A, c, _times(sds[0] * sds[0], Q), B, d, _times(sds[1] * sds[1], R), a0, P0
    out = call_kernel(location[0], (y, *system, order, bounds, np.int64(_NOISES)))
    return out[0], (2 * sds[0] * _inner(out[4], Q), 2 * sds[1] * _inner(out[7], R))


density = scales.posterior(_likelihood, "_of_noises")
"""Its values are the sd that multiplies the states' noise, and the one for the observations'."""
