"""Maximising a smooth function of unconstrained coordinates, to near full precision."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from numpy import ndarray
from scipy import optimize

type Objective = Callable[[ndarray], tuple[float, ndarray]]
"""Maps a point to the value there, −inf where it is impossible, and the gradient."""

STEP = 6e-6
"""The step for central differences: about the cube root of the rounding error."""

_DIVERGED = 40.0  # a logarithm that has moved this far is heading for a supremum at infinity


class Maximum(NamedTuple):
    point: ndarray
    value: float
    trace: ndarray  # the value at the start and after each iteration
    converged: bool


def neighbours(u: ndarray) -> ndarray:
    """u, then u + STEP along each axis, then u − STEP along each."""
    return u + STEP * np.vstack([np.zeros(len(u)), np.eye(len(u)), -np.eye(len(u))])


def slopes(values: ndarray) -> ndarray:
    """Central differences of values at `neighbours`. They are 0 where a value is not finite."""
    d = len(values) // 2
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(values[1 : d + 1] - values[d + 1 :], posinf=0, neginf=0) / (2 * STEP)


def maximize(
    objective: Objective,
    starts: Iterable[ndarray],
    max_iterations: int,
    logs: ndarray | bool = False,
) -> Maximum:
    """The best of the maxima that BFGS reaches from each start.

    `logs` marks the coordinates that are logarithms, in which a search stops if it diverges.
    """
    with np.errstate(all="ignore"):  # a search may overflow on its way; it is judged by its end
        runs = [_bfgs(objective, start, max_iterations, logs) for start in starts]
    best = max(run.value for run in runs)
    return max(runs, key=lambda run: (run.value >= best - 1e-9, run.converged))


def _bfgs(
    objective: Objective, point: ndarray, max_iterations: int, logs: ndarray | bool
) -> Maximum:
    value, gradient = objective(point)
    trace = [value]
    if not np.isfinite(value):
        return Maximum(point, -np.inf, np.array(trace), False)
    penalty = -value + abs(value) + 1e3  # stands in for infinity, which breaks a line search

    def loss(u: ndarray) -> tuple[float, ndarray]:
        value, gradient = objective(u)
        usable = np.isfinite(value) and np.isfinite(gradient).all()
        return (-value, -gradient) if usable else (penalty, np.zeros(len(u)))

    origin = point

    def record(intermediate_result: optimize.OptimizeResult) -> None:
        trace.append(-intermediate_result.fun)
        if np.abs((intermediate_result.x - origin) * logs).max() > _DIVERGED:
            raise StopIteration

    while (left := max_iterations + 1 - len(trace)) > 0:
        inverse = np.eye(len(point)) / max(1.0, np.abs(gradient).max())
        options = {"maxiter": left, "gtol": 1e-8, "hess_inv0": inverse}
        found = optimize.minimize(
            loss, point, jac=True, method="BFGS", callback=record, options=options
        )
        gain, point, value, gradient = -found.fun - value, found.x, -found.fun, -found.jac
        # Rounding error can stop BFGS early, so judge by the gain that its Hessian predicts.
        predicted = gradient @ found.hess_inv @ gradient
        if found.nit and 0 <= predicted < 1e-9 and np.abs(gradient).max() < 1e-2:
            return Maximum(point, value, np.array(trace), True)
        if gain <= 1e-12 * (1 + abs(value)) or np.abs((point - origin) * logs).max() > _DIVERGED:
            return Maximum(point, value, np.array(trace), is_flat(objective, point))
    return Maximum(point, value, np.array(trace), False)


def is_flat(objective: Objective, point: ndarray, tolerance: float = 1e-6) -> bool:
    """Whether Newton's step along each axis predicts a gain below `tolerance`."""
    gradient = objective(point)[1]
    for j in np.flatnonzero(np.abs(gradient) > tolerance):
        step = 1e-5 * np.sign(gradient[j])
        value, moved = objective(point + step * np.eye(len(point))[j])
        curvature = (gradient[j] - moved[j]) / step
        if not (np.isfinite(value) and gradient[j] ** 2 < 2 * tolerance * curvature):
            return False
    return True
