"""The log-likelihood, with its gradient in y and in the coefficients."""

import numpy as np
from numpy import ndarray

from bayesmodels.exact.jit import kernel, part
from bayesmodels.exact.kalman import algebra
from bayesmodels.exact.kalman.augmented import rows as la
from bayesmodels.exact.kalman.augmented.passes import Pull, backward, forward, solve_start
from bayesmodels.exact.kalman.augmented.system import (
    CONSTANT,
    Layout,
    System,
    assemble,
    checked_rows,
    entry_values,
    taken,
)
from bayesmodels.exact.kalman.stationary import stationary


@kernel
def density(
    y: ndarray,
    coefficients: ndarray,
    loadings: ndarray,
    units: ndarray,
    weights: ndarray,
    entries: ndarray,
    lags: ndarray,
    order: ndarray,
    bounds: ndarray,
    wanted: int,
) -> tuple[float, ndarray, ndarray]:
    """log p(y) and, unless `wanted` is 0, its gradients in `y` and in the `coefficients`.

    The states that are lags of y are left out of a sequence with no gaps, which is differenced
    instead. That is the same likelihood at a fraction of the work.
    """
    layout = Layout(loadings, units, weights, entries, lags, order, bounds)
    order, bounds = checked_rows(y, layout)
    values, total = entry_values(coefficients, layout), 0.0
    by_y, by_coefficient = np.zeros(len(y)), np.zeros(len(coefficients))
    for g in range(len(bounds) - 1):
        rows = order[bounds[g] : bounds[g + 1]]
        series, lost = taken(y, rows), lags[0] if lags[0] < len(rows) else 0
        for t in range(len(rows)):
            lost = 0 if np.isnan(series[t]) else lost
        m = len(units) - lost
        for t in range(lost, len(rows)):
            for j in range(lost):
                series[t] -= loadings[0, m + j] * y[rows[t - 1 - j]]

        system = assemble(coefficients, layout, m)
        keep = _varying_columns(system, entries, wanted)
        run = forward(series[lost:], rows[lost:], loadings, system, keep)
        value = solve_start(run, system.k) if system.unit > 0 else -np.inf
        if value == -np.inf:
            return value, np.zeros(len(y)), np.zeros(len(coefficients))
        total += value - 0.5 * lost * np.log(2 * np.pi)
        for i in range(m):
            total += np.log(units[i] or 1.0)
        if not wanted:
            continue

        pull = backward(rows[lost:], loadings, system, keep, run)
        for t in range(lost, len(rows)):
            by_y[rows[t]] += pull.y[t - lost]
            for j in range(lost):
                by_y[rows[t - 1 - j]] -= loadings[0, m + j] * pull.y[t - lost]
        by_entry = _by_entry(system, pull, values)
        by_coefficient[0] += 2 * coefficients[0] * pull.noise
        for e in range(len(values)):
            if entries[e, 2] != CONSTANT:
                by_coefficient[entries[e, 2]] += weights[e] * by_entry[e]
    return total, by_y, by_coefficient


@part
def _varying_columns(system: System, entries: ndarray, wanted: int) -> ndarray:
    """The columns of A that hold a coefficient, whose states the gradient needs."""
    keep, count = np.empty(system.m, np.int64), 0
    for j in range(system.m if wanted else 0):
        for e in range(len(system.a)):
            if system.moves[e, 1] == j and entries[system.moves[e, 2], 2] != CONSTANT:
                keep[count] = j
                count += 1
                break
    return keep[:count]


@part
def _by_entry(system: System, pull: Pull, values: ndarray) -> ndarray:
    """The gradient in the layout's entries, through the steps and through the stationary start."""
    settled, first, s = system.settled, pull.first, len(system.settled)
    size, width = first.shape
    by_cov, turned, place = np.empty((s, s)), np.empty((s, s)), np.empty(system.m, np.int64)
    for i in range(system.m):
        place[i] = -1
    for i in range(s):
        place[settled[i]] = i
        for j in range(s):
            at, other = settled[i] * width + size, settled[j] * width + size
            outer = la.dot(first, at, first, other, width - size)
            by_cov[i, j] = 0.5 * (outer - first[settled[i], settled[j]])
            turned[i, j] = system.settled_transition[j, i]
    moved = np.empty((s, s))
    if s:  # P = A P Aᵀ + Q has the adjoint W = Aᵀ W A + ∂P, with ∂Q = W and ∂A = 2 W A P
        by_cov = stationary(turned, np.zeros(s), by_cov)[1]
        algebra.product(moved, system.settled_transition, system.settled_cov, False)

    by_entry = np.zeros(len(values))
    for e in range(len(system.a)):
        i, j, total = place[system.moves[e, 0]], place[system.moves[e, 1]], pull.a[e]
        for c in range(s if i >= 0 else 0):
            total += 2 * by_cov[i, c] * moved[c, j]
        by_entry[system.moves[e, 2]] = total
    for e in range(len(system.q)):
        i, j = place[system.pairs[e, 0]], place[system.pairs[e, 1]]
        total = pull.q[e] + (by_cov[i, j] if i >= 0 else 0.0)
        by_entry[system.pairs[e, 2]] += 2 * total * values[system.pairs[e, 3]]
    return by_entry
