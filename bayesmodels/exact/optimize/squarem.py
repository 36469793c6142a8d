"""Running EM to its fixed point, with the squared extrapolation of Varadhan and Roland (2008).

Plain EM can need thousands of steps. An iteration here takes two, extrapolates from them, and
keeps the result only if it does better, so the likelihood still never falls.
"""

from collections.abc import Callable

import numpy as np

from bayesmodels.exact.optimize.maximize import Maximum, Objective, is_flat


def accelerate(
    step: Callable[[np.ndarray], np.ndarray],
    objective: Objective,
    point: np.ndarray,
    max_iterations: int,
) -> Maximum:
    """Iterate `step` until `objective` is flat."""
    trace, max_alpha = [objective(point)[0]], 4.0
    while np.isfinite(trace[-1]) and len(trace) <= max_iterations:
        once = step(point)
        twice = step(once)
        r, v = once - point, twice - 2 * once + point  # first and second differences
        best, value = twice, objective(twice)[0]
        alpha = min(max_alpha, float(np.linalg.norm(r) / max(np.linalg.norm(v), 1e-300)))
        far = point + 2 * alpha * r + alpha**2 * v
        if alpha > 1 and np.abs(far - point).max() < 3 and np.isfinite(objective(far)[0]):
            far = step(far)
            if (higher := objective(far)[0]) >= value:
                best, value = far, higher
        if best is twice:
            max_alpha = max(4.0, max_alpha / 4)
        elif alpha == max_alpha:
            max_alpha *= 4
        gain = value - trace[-1]
        if gain > 0:
            point = best
            trace.append(value)
        if not gain > 1e-9:
            flat = is_flat(objective, point, 1e-5)
            if flat or not gain > 0:
                return Maximum(point, trace[-1], np.array(trace), flat)
    return Maximum(point, trace[-1], np.array(trace), False)
