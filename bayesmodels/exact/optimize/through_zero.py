"""Maximising a likelihood of sds, any of which may be best at 0.

In logarithms that bound is infinitely far away, and a search crawls towards it. But a likelihood
sees only the square of an sd. So the search is over w, with sd = knee · sinh(w): like the logarithm
above the knee, and passing smoothly through 0 below it.
"""

from collections.abc import Sequence

import numpy as np
from numpy import ndarray
from scipy import optimize

from bayesmodels.exact.optimize.maximize import Maximum, Objective, is_flat

_KNEE = 0.3  # as a share of the typical value
_SAME_HEIGHT, _SAME_PLACE = 1e-3, 0.2
_FARTHEST = 30.0


def in_logarithms(of_scales: Objective) -> Objective:
    def objective(u: ndarray) -> tuple[float, ndarray]:
        value, gradient = of_scales(scales := np.exp(u))
        return value, gradient * scales

    return objective


def climb(
    of_scales: Objective,
    start: ndarray,
    typical: ndarray,
    max_iterations: int,
    known: Sequence[Maximum] = (),
) -> Maximum | None:
    """The maximum that L-BFGS reaches, or None if it does not converge. Points are logarithms.

    A search that comes to rest just under a `known` maximum ends there, and returns that one.
    """
    knee, trace, reached = _KNEE * np.exp(typical), list[float](), list[Maximum]()

    def objective(w: ndarray) -> tuple[float, ndarray]:
        value, gradient = of_scales(knee * np.sinh(w))
        return value, gradient * knee * np.cosh(w)

    def loss(w: ndarray) -> tuple[float, ndarray]:
        value, gradient = objective(w)
        if not np.isfinite(value + gradient.sum()) or np.abs(w).max() > _FARTHEST:
            raise FloatingPointError
        if not trace:
            trace.append(value)
        return -value, -gradient

    def is_just_under(top: Maximum, w: ndarray, value: float) -> bool:
        distance = np.abs(np.arcsinh(np.exp(top.point) / knee) - np.abs(w)).max()
        return top.converged and 0 < top.value - value < _SAME_HEIGHT and distance < _SAME_PLACE

    def record(intermediate_result: optimize.OptimizeResult) -> None:
        trace.append(value := -intermediate_result.fun)
        if value - trace[-2] < _SAME_HEIGHT:
            reached.extend(x for x in known if is_just_under(x, intermediate_result.x, value))
        if reached:
            raise StopIteration

    first = np.arcsinh(np.exp(start) / knee)
    options = {"maxiter": max_iterations, "maxcor": 20, "ftol": 1e-14, "gtol": 1e-8}
    with np.errstate(all="ignore"):
        try:
            found = optimize.minimize(
                loss, first, jac=True, method="L-BFGS-B", callback=record, options=options
            )
        except FloatingPointError:
            return None
        if reached:
            return reached[0]
        if np.abs(found.jac).max() > 1e-5 and not is_flat(objective, found.x, 1e-9):
            return None
        # An sd that has come to 0 needs a finite logarithm.
        point = np.maximum(np.log(knee * np.abs(np.sinh(found.x))), typical - _FARTHEST)
    return Maximum(point, -found.fun, np.array(trace), True)
