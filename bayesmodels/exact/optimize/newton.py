"""Newton's method with a line search, for objectives whose second derivatives are at hand."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

type Derivatives = tuple[np.ndarray, np.ndarray]
"""The gradient at one point, and the curvature: minus the Hessian."""


class Peak(NamedTuple):
    point: np.ndarray
    trace: np.ndarray  # the value at the start and after each iteration
    converged: bool
    least_curvature: float  # near 0 if the function only levels off


def ascend(
    value: Callable[[np.ndarray], float],
    derivatives: Callable[[np.ndarray], Derivatives],
    rows: np.ndarray,
    target: np.ndarray,
    max_iterations: int,
) -> Peak:
    """Maximise value(u) − |rows @ u − target|² / 2, from u = 0.

    The second term is a normal prior, if any. Curvatures should be of order 1 or more.
    Where the function is not concave the step uses the absolute value of each curvature, and so
    still points uphill.
    """

    def height(u: np.ndarray) -> float:
        return float(value(u) - np.sum((rows @ u - target) ** 2) / 2)

    point, precision = np.zeros(rows.shape[1]), rows.T @ rows
    trace, least_curvature = [height(point)], 0.0
    for _ in range(max_iterations):
        gradient, curvature = derivatives(point)
        gradient = gradient - (rows @ point - target) @ rows
        curvatures, axes = np.linalg.eigh(curvature + precision)
        least_curvature = float(curvatures[0])
        sizes = np.maximum(np.abs(curvatures), 1e-15 * max(1, curvatures[-1]))
        step = axes @ (gradient @ axes / sizes)
        decrement, rounding = gradient @ step, 1e-13 * (1 + abs(trace[-1]))
        for _ in range(100):
            if (reached := height(point + step)) >= trace[-1] - rounding:
                break
            step = step / 2
        else:
            break
        point = point + step
        trace.append(reached)
        if decrement < 1e-12 + rounding:
            return Peak(point, np.array(trace), True, least_curvature)
    return Peak(point, np.array(trace), False, least_curvature)
