"""A Gaussian approximation of a path's posterior, from the model's values at a few points a step.

Step t has 2m + 1 points: an anchor, then the anchor plus each of m steps, then minus each.
duals[t, i] · step j is 1 if i = j, and otherwise 0. Central differences there give the slope and
bend of the log-likelihood along each step, and the transition's Jacobian. The result is in the
form that `banded` takes, for the path's distance from the anchors.

heights (time, 2m + 1)      the log-likelihood of each row at its points
moved   (time, 2m + 1, m)   the transition of the points of the row before
laws    (2, m + 1, m)       for the first state and the noise: a center, then an inverse root
frame   (time, 2m + 3, m)   the anchor; the duals; those of the row before; how far to trust each
                            standardised shock as Gaussian; 0 at a first row and otherwise 1
"""

import numpy as np

from bayesmodels.exact.jit import kernel

__all__ = ["approximate", "approximate_back"]


@kernel
def approximate(
    heights: np.ndarray, moved: np.ndarray, laws: np.ndarray, frame: np.ndarray
) -> tuple:
    """Rows, weights and pulls: m for the shock, then m for the observation."""
    steps, _, m = frame.shape
    rows = np.zeros((steps, 2 * m, 2 * m))
    weights, pulls = np.zeros((steps, 2 * m)), np.zeros((steps, 2 * m))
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
                pulls[t, r] -= weights[t, r] * scale * shock
            up, down = heights[t, 1 + r], heights[t, 1 + m + r]
            bend = 2 * heights[t, 0] - up - down
            if abs(bend) < np.inf:  # a row that curves upwards adds no precision
                weights[t, m + r], pulls[t, m + r] = max(bend, 0.0), (up - down) / 2
    return rows, weights, pulls


@kernel
def approximate_back(
    heights: np.ndarray, moved: np.ndarray, laws: np.ndarray, frame: np.ndarray,
    d_rows: np.ndarray, d_weights: np.ndarray, d_pulls: np.ndarray,
) -> tuple:  # fmt: skip
    """The gradients in `heights`, `moved` and `laws`, from those in `approximate`'s outputs."""
    steps, _, m = frame.shape
    d_heights, d_moved, d_laws = (
        np.zeros(heights.shape),
        np.zeros(moved.shape),
        np.zeros(laws.shape),
    )
    for t in range(steps):
        later = int(frame[t, 2 * m + 2, 0])
        for r in range(m):
            d_pull = d_pulls[t, r] * frame[t, 2 * m + 1, r]
            for k in range(m):
                scale, shock = laws[later, 1 + r, k], frame[t, 0, k] - laws[later, 0, k]
                if later:
                    shock -= moved[t, 0, k]
                    d_moved[t, 0, k] += d_pull * scale
                d_laws[later, 0, k] += d_pull * scale
                d_laws[later, 1 + r, k] += d_rows[t, r, m + k] - d_pull * shock
                for i in range(m * later):
                    total = 0.0
                    for j in range(m):
                        total -= d_rows[t, r, j] * frame[t, 1 + m + i, j] / 2
                    d_laws[1, 1 + r, k] += total * (moved[t, 1 + i, k] - moved[t, 1 + m + i, k])
                    d_moved[t, 1 + i, k] += total * scale
                    d_moved[t, 1 + m + i, k] -= total * scale
            bend = 2 * heights[t, 0] - heights[t, 1 + r] - heights[t, 1 + m + r]
            if abs(bend) < np.inf:
                d_bend = d_weights[t, m + r] if bend > 0 else 0.0
                d_heights[t, 0] += 2 * d_bend
                d_heights[t, 1 + r] = d_pulls[t, m + r] / 2 - d_bend
                d_heights[t, 1 + m + r] = -d_pulls[t, m + r] / 2 - d_bend
    return d_heights, d_moved, d_laws
