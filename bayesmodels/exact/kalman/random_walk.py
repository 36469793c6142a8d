"""The posterior of a local level's two sds, for a sampler.

With only two unknowns, carrying their derivatives forward beside the filter is quicker than the
adjoint: it takes one pass, and stores nothing.
"""

import numpy as np
from numpy import ndarray

from bayesmodels.exact import scales
from bayesmodels.exact.jit import helper
from bayesmodels.exact.kalman.algebra import zero_if_cancelled
from bayesmodels.exact.kalman.system import LOG_2PI, Arrays, Sequences, System


def arguments(system: System[ndarray], data: Sequences) -> Arrays:
    """What `density` takes as data, for the system in which both sds are 1."""
    elapsed = np.broadcast_to(system.transition_cov[:, 0, 0], len(data.y))
    start = np.array([system.initial_mean.item(), system.initial_cov.item()], float)
    return data.y[data.order, 0], elapsed[data.order], data.bounds, start


@helper
def _likelihood(sds: ndarray, data: Arrays) -> tuple[float, tuple[float, float]]:
    """q and h are the two variances. A name that ends in one is a derivative in that."""
    y, elapsed, bounds, start = data
    q, h = sds[0] * sds[0], sds[1] * sds[1]
    total, product, total_q, total_h = 0.0, 1.0, 0.0, 0.0  # of −2 log p(y)
    for g in range(len(bounds) - 1):
        a, P, diffuse = start[0], start[1], start[1] == np.inf
        a_q = a_h = P_q = P_h = 0.0
        for t in range(bounds[g], bounds[g + 1]):
            v, F = y[t] - a, P + h
            if np.isnan(y[t]):
                pass
            elif diffuse:
                a, P, P_q, P_h, diffuse = y[t], h, 0.0, 1.0, False
                total += LOG_2PI
            elif F != 0.0:
                precision, K = 1.0 / F, P / F
                rest, u = h * precision, v * precision  # 1 − K, and the error over its variance
                total += LOG_2PI + u * v
                total_q += P_q * (precision - u * u) - 2 * u * a_q
                total_h += (P_h + 1) * (precision - u * u) - 2 * u * a_h
                a, a_q, a_h = a + K * v, rest * (a_q + P_q * u), rest * (a_h + P_h * u) - K * u
                P, P_q, P_h = K * h, rest * rest * P_q, rest * rest * P_h + K * K
                if 1e-200 < product * F < 1e200:  # so that few logarithms are taken
                    product *= F
                else:
                    total, product = total + np.log(product) + np.log(F), 1.0
            elif zero_if_cancelled(v, abs(y[t]) + abs(a)) != 0.0:
                total = np.inf  # the prediction has no variance, and y differs from it
            P, P_q = P + q * elapsed[t], P_q + elapsed[t]
    return -0.5 * (total + np.log(product)), (-sds[0] * total_q, -sds[1] * total_h)


density = scales.posterior(_likelihood, "_of_a_random_walk")
"""Its values are the level's sd, and the noise's."""
