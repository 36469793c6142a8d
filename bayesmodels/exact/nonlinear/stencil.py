"""A Gaussian approximation of a path's posterior, from the model's values at a few points a step.

Step t has 2m + 1 points: a base point, then the base plus each of m steps, then minus each.
duals[t, i] · step j is 1 if i = j, and otherwise 0. Central differences there give the slope and
curvature of the log-likelihood along each step, and the transition's Jacobian. The result is in
the form that `banded` takes, for the path's distance from the base points.

logs    (time, 2m + 1)      the log-likelihood of each row at its points
moved   (time, 2m + 1, m)   the transition of the points of the row before
laws    (2, m + 1, m)       for the first state and the noise: a center, then an inverse root
frame   (time, 2m + 3, m)   the base point; the duals; those of the row before; the weight of each
                            standardised shock; 0 at a first row and otherwise 1
"""

import numpy as np
from numpy import ndarray

from bayesmodels.exact.jit import kernel


@kernel
def approximate(logs: ndarray, moved: ndarray, laws: ndarray, frame: ndarray) -> tuple:
    """Rows, weights and linear coefficients: m for the shock, then m for the observation."""
    steps, _, m = frame.shape
    rows = np.zeros((steps, 2 * m, 2 * m))
    weights, linear = np.zeros((steps, 2 * m)), np.zeros((steps, 2 * m))
    for t in range(steps):
        later = int(frame[t, 2 * m + 2, 0])
        for r in range(m):
            weights[t, r] = frame[t, 2 * m + 1, r]
            for k in range(m):
                scale, shock = laws[later, 1 + r, k], frame[t, 0, k] - laws[later, 0, k]
                rows[t, r, m + k], rows[t, m + r, m + k] = scale, frame[t, 1 + r, k]
                if later:
                    shock -= moved[t, 0, k]
                for i in range(m * later):
                    change = (moved[t, 1 + i, k] - moved[t, 1 + m + i, k]) / 2
                    for j in range(m):
                        rows[t, r, j] -= scale * change * frame[t, 1 + m + i, j]
                linear[t, r] -= weights[t, r] * scale * shock
            up, down = logs[t, 1 + r], logs[t, 1 + m + r]
            curvature = 2 * logs[t, 0] - up - down
            if abs(curvature) < np.inf:  # a row that curves upwards adds no precision
                weights[t, m + r], linear[t, m + r] = max(curvature, 0.0), (up - down) / 2
    return rows, weights, linear


@kernel
def approximate_back(
    logs: ndarray,
    moved: ndarray,
    laws: ndarray,
    frame: ndarray,
    d_rows: ndarray,
    d_weights: ndarray,
    d_linear: ndarray,
) -> tuple:
    """The gradients in `logs`, `moved` and `laws`, from those in `approximate`'s outputs."""
    steps, _, m = frame.shape
    d_logs, d_moved, d_laws = np.zeros(logs.shape), np.zeros(moved.shape), np.zeros(laws.shape)
    for t in range(steps):
        later = int(frame[t, 2 * m + 2, 0])
        for r in range(m):
            d_coefficient = d_linear[t, r] * frame[t, 2 * m + 1, r]
            for k in range(m):
                scale, shock = laws[later, 1 + r, k], frame[t, 0, k] - laws[later, 0, k]
                if later:
                    shock -= moved[t, 0, k]
                    d_moved[t, 0, k] += d_coefficient * scale
                d_laws[later, 0, k] += d_coefficient * scale
                d_laws[later, 1 + r, k] += d_rows[t, r, m + k] - d_coefficient * shock
                for i in range(m * later):
                    total = 0.0
                    for j in range(m):
                        total -= d_rows[t, r, j] * frame[t, 1 + m + i, j] / 2
                    d_laws[1, 1 + r, k] += total * (moved[t, 1 + i, k] - moved[t, 1 + m + i, k])
                    d_moved[t, 1 + i, k] += total * scale
                    d_moved[t, 1 + m + i, k] -= total * scale
            curvature = 2 * logs[t, 0] - logs[t, 1 + r] - logs[t, 1 + m + r]
            if abs(curvature) < np.inf:
                d_curvature = d_weights[t, m + r] if curvature > 0 else 0.0
                d_logs[t, 0] += 2 * d_curvature
                d_logs[t, 1 + r] = d_linear[t, m + r] / 2 - d_curvature
                d_logs[t, 1 + m + r] = -d_linear[t, m + r] / 2 - d_curvature
    return d_logs, d_moved, d_laws
