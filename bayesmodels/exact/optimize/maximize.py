"""Maximising a smooth function of unconstrained coordinates, to near full precision."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize

type Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]
"""Maps a point to the value there, −inf where it is impossible, and the gradient."""

STEP = 6e-6
"""The step for central differences: about the cube root of the rounding error."""

_RUNAWAY = 40.0  # a search that has gone this far is chasing a supremum at infinity


class Maximum(NamedTuple):
    point: np.ndarray
    value: float
    trace: np.ndarray  # the value at the start and after each iteration
    converged: bool


def neighbours(u: np.ndarray) -> np.ndarray:
    """u, then u + STEP along each axis, then u − STEP along each."""
    return u + STEP * np.vstack([np.zeros(len(u)), np.eye(len(u)), -np.eye(len(u))])


def slopes(values: np.ndarray) -> np.ndarray:
    """Central differences of values at `neighbours`. They are 0 where a value is not finite."""
    d = len(values) // 2
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(values[1 : d + 1] - values[d + 1 :], posinf=0, neginf=0) / (2 * STEP)


def maximize(
    objective: Objective, starts: Iterable[np.ndarray], max_iterations: int, logs: Any = False
) -> Maximum:
    """The best of the maxima that BFGS reaches from each start.

    `logs` marks the coordinates that are logarithms, in which a search stops if it runs away.
    """
    with np.errstate(all="ignore"):  # a search may overflow on its way; it is judged by its end
        runs = [_climb(objective, start, max_iterations, logs) for start in starts]
    best = max(run.value for run in runs)
    return max(runs, key=lambda run: (run.value >= best - 1e-9, run.converged))


def _climb(objective: Objective, point: np.ndarray, max_iterations: int, logs: Any) -> Maximum:
    value, gradient = objective(point)
    trace = [value]
    if not np.isfinite(value):
        return Maximum(point, -np.inf, np.array(trace), False)
    wall = -value + abs(value) + 1e3  # stands in for infinity, which derails a line search

    def depth(u: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = objective(u)
        usable = np.isfinite(value) and np.isfinite(gradient).all()
        return (-value, -gradient) if usable else (wall, np.zeros(len(u)))

    origin = point

    def note(intermediate_result: optimize.OptimizeResult) -> None:
        trace.append(-intermediate_result.fun)
        if np.abs((intermediate_result.x - origin) * logs).max() > _RUNAWAY:
            raise StopIteration

    while (left := max_iterations + 1 - len(trace)) > 0:
        options = {
            "maxiter": left,
            "gtol": 1e-8,
            "hess_inv0": np.eye(len(point)) / max(1.0, np.abs(gradient).max()),
        }
        found = optimize.minimize(
            depth, point, jac=True, method="BFGS", callback=note, options=options
        )
        gain, point, value, gradient = -found.fun - value, found.x, -found.fun, -found.jac
        # BFGS stops when rounding error hides further gains; what its model still promises tells.
        if (
            found.nit
            and 0 <= gradient @ found.hess_inv @ gradient < 1e-9
            and np.abs(gradient).max() < 1e-2
        ):
            return Maximum(point, value, np.array(trace), True)
        if gain <= 1e-12 * (1 + abs(value)) or np.abs((point - origin) * logs).max() > _RUNAWAY:
            return Maximum(point, value, np.array(trace), is_flat(objective, point))
    return Maximum(point, value, np.array(trace), False)


def is_flat(objective: Objective, point: np.ndarray, tolerance: float = 1e-6) -> bool:
    """Whether Newton's step along each axis promises less than `tolerance`."""
    gradient = objective(point)[1]
    for j in np.flatnonzero(np.abs(gradient) > tolerance):
        step = 1e-5 * np.sign(gradient[j])
        value, moved = objective(point + step * np.eye(len(point))[j])
        curvature = (gradient[j] - moved[j]) / step
        if not (np.isfinite(value) and gradient[j] ** 2 < 2 * tolerance * curvature):
            return False
    return True
