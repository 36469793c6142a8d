"""A Gaussian over a whole path whose precision is banded, as a map from standard normal draws.

Step t holds some rows a over the stacked states (x[t − 1], x[t]), each with a weight w and a linear
coefficient c. The precision is P = Σ w a aᵀ = L Lᵀ, the linear term is b = Σ c a, and

    x = L⁻ᵀ (L⁻¹ b + u)

is a draw if u is standard normal. `pull_back` runs the same loops in reverse. Bands are stored
as band[i, k] = P[i, i − k]; the rows of step 0 must be zero in their first half.
"""

import numpy as np
from numpy import ndarray

from bayesmodels.exact.jit import helper, kernel, part


@part
def _factor(rows: ndarray, weights: ndarray, linear: ndarray) -> tuple[ndarray, ndarray]:
    """L and L⁻¹ b."""
    steps, count, width = rows.shape
    m = width // 2
    L, z = np.zeros((steps * m, width)), np.zeros(steps * m)
    for t in range(steps):
        low = 0 if t else m
        for r in range(count):
            for i in range(low, width):
                z[(t - 1) * m + i] += linear[t, r] * rows[t, r, i]
                for j in range(low, i + 1):
                    L[(t - 1) * m + i, i - j] += weights[t, r] * rows[t, r, i] * rows[t, r, j]
    for i in range(len(z)):
        low = max(0, i - width + 1)
        for j in range(low, i + 1):
            total = L[i, i - j]
            for k in range(low, j):
                total -= L[i, i - k] * L[j, j - k]
            L[i, i - j] = np.sqrt(total) if j == i else total / L[j, 0]
    _solve_lower(L, z)
    return L, z


@helper
def _solve_lower(L: ndarray, x: ndarray) -> None:
    for i in range(len(x)):
        for k in range(1, min(L.shape[1], i + 1)):
            x[i] -= L[i, k] * x[i - k]
        x[i] /= L[i, 0]


@helper
def _solve_upper(L: ndarray, x: ndarray) -> None:
    for i in range(len(x) - 1, -1, -1):
        x[i] /= L[i, 0]
        for k in range(1, min(L.shape[1], i + 1)):
            x[i - k] -= L[i, k] * x[i]


@kernel
def colour(rows: ndarray, weights: ndarray, linear: ndarray, u: ndarray) -> tuple:
    """x, flat like u, and log |dx/du| as an array of one."""
    L, x = _factor(rows, weights, linear)
    log_det = np.zeros(1)
    for i in range(len(x)):
        x[i] += u[i]
        log_det[0] -= np.log(L[i, 0])
    _solve_upper(L, x)
    return x, log_det


@kernel
def whiten(rows: ndarray, weights: ndarray, linear: ndarray, x: ndarray) -> tuple:
    """The u that `colour` maps to x."""
    L, u = _factor(rows, weights, linear)
    for i in range(len(u)):
        u[i] = -u[i]
    for i in range(len(u)):
        for k in range(min(L.shape[1], i + 1)):
            u[i - k] += L[i, k] * x[i]
    return (u,)


@kernel
def pull_back(
    rows: ndarray, weights: ndarray, linear: ndarray, x: ndarray, dx: ndarray, d_log_det: ndarray
) -> tuple:
    """The gradients in `colour`'s four inputs, from its output x and those in its outputs."""
    steps, count, width = rows.shape
    m = width // 2
    L, z = _factor(rows, weights, linear)
    du, db, dL = np.zeros(len(x)), np.zeros(len(x)), np.zeros(L.shape)
    for i in range(len(x)):
        du[i] = dx[i]
    _solve_lower(L, du)
    for i in range(len(x)):
        db[i] = du[i]
    _solve_upper(L, db)
    for i in range(len(x)):
        dL[i, 0] = -d_log_det[0] / L[i, 0]
        for k in range(min(width, i + 1)):
            dL[i, k] -= x[i] * du[i - k] + db[i] * z[i - k]
    for i in range(len(x) - 1, -1, -1):  # dL becomes the gradient in the band of P
        low = max(0, i - width + 1)
        for j in range(i, low - 1, -1):
            total = dL[i, i - j] / (2 * L[i, 0] if j == i else L[j, 0])
            if j < i:
                dL[j, 0] -= total * L[i, i - j]
            for k in range(low, j):
                dL[i, i - k] -= total * L[j, j - k]
                dL[j, j - k] -= total * L[i, i - k]
            dL[i, i - j] = total
    d_rows = np.zeros(rows.shape)
    d_weights, d_linear = np.zeros(linear.shape), np.zeros(linear.shape)
    for t in range(steps):
        low = 0 if t else m
        for r in range(count):
            for i in range(low, width):
                d_linear[t, r] += db[(t - 1) * m + i] * rows[t, r, i]
                d_rows[t, r, i] += db[(t - 1) * m + i] * linear[t, r]
                for j in range(low, i + 1):
                    total = dL[(t - 1) * m + i, i - j]
                    d_weights[t, r] += total * rows[t, r, i] * rows[t, r, j]
                    d_rows[t, r, i] += total * weights[t, r] * rows[t, r, j]
                    d_rows[t, r, j] += total * weights[t, r] * rows[t, r, i]
    return d_rows, d_weights, d_linear, du
