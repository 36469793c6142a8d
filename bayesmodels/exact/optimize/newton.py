"""Newton's method with a line search, for objectives whose second derivatives are at hand."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Expansion(NamedTuple):
    """The second-order Taylor expansion of a function at one point."""

    value: float
    gradient: np.ndarray
    curvature: np.ndarray  # minus the Hessian


class Peak(NamedTuple):
    point: np.ndarray
    trace: np.ndarray  # the value at the start and after each iteration
    converged: bool
    least_curvature: float  # near 0 if the function only levels off


def ascend(
    value: Callable[[np.ndarray], float],
    expand: Callable[[np.ndarray], Expansion],
    point: np.ndarray,
    max_iterations: int,
) -> Peak:
    """Maximise from `point`, in coordinates where curvatures are of order 1 or more.

    Where the function is not concave the step uses the absolute value of each curvature, and so
    still points uphill.
    """
    trace, least_curvature = [value(point)], 0.0
    for _ in range(max_iterations):
        here = expand(point)
        curvatures, axes = np.linalg.eigh(here.curvature)
        least_curvature = float(curvatures[0])
        sizes = np.maximum(np.abs(curvatures), 1e-15 * max(1, curvatures[-1]))
        step = axes @ (here.gradient @ axes / sizes)
        decrement, rounding = here.gradient @ step, 1e-13 * (1 + abs(here.value))
        for _ in range(100):
            if (reached := value(point + step)) >= here.value - rounding:
                break
            step = step / 2
        else:
            break
        point = point + step
        trace.append(reached)
        if decrement < 1e-12 + rounding:
            return Peak(point, np.array(trace), True, least_curvature)
    return Peak(point, np.array(trace), False, least_curvature)
