"""Draws of the states given y, and of whole new series."""

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from bayesmodels.exact.jit import helper, kernel, part
from bayesmodels.exact.kalman.augmented.passes import forward, solve_start
from bayesmodels.exact.kalman.augmented.system import (
    Layout,
    System,
    assemble,
    checked_rows,
    entry_values,
    taken,
)

MEAN, POSTERIOR, REPLICATE = range(3)
"""What `draw` makes: the smoothed mean of the states, a draw of them given y, or a new series."""

_ZERO_PIVOT = 1e-14


@kernel
def draw(
    y: ndarray,
    coefficients: ndarray,
    loadings: ndarray,
    units: ndarray,
    weights: ndarray,
    entries: ndarray,
    lags: ndarray,
    order: ndarray,
    bounds: ndarray,
    what: int,
    rng: Generator,
) -> tuple[ndarray, ndarray]:
    """A path of the states, and an observation of each row with new noise. NaN if impossible.

    A draw given y is a draw from the model, moved by the smoothed mean of y less that draw's own y
    (Durbin and Koopman, 2002). A new series takes its diffuse states from the start of such a draw,
    or starts them at 0 if y is all gaps.
    """
    layout, m = Layout(loadings, units, weights, entries, lags, order, bounds), len(units)
    (order, bounds), system = checked_rows(y, layout), assemble(coefficients, layout, m)
    values, root = entry_values(coefficients, layout), _root(system.settled_cov)
    path, made = np.zeros((len(y), m)), np.zeros(len(y))
    sd = 0.0 if what == MEAN else coefficients[0]
    for g in range(len(bounds) - 1):
        rows, seen, possible = order[bounds[g] : bounds[g + 1]], False, system.unit > 0
        series = taken(y, rows)
        for t in range(len(rows)):
            seen |= not np.isnan(series[t])
        if what != REPLICATE or (seen and system.k):
            if what != MEAN:
                _walk(rows, layout, values, system.settled, root, rng, path)
                for t in range(len(rows)):
                    series[t] -= _signal(loadings, path, rows[t]) + sd * rng.standard_normal()
            possible &= _add_smoothed(series, rows, loadings, system, path)
        if what == REPLICATE:
            _walk(rows, layout, values, system.settled, root, rng, path)
        for row in rows:
            noise = sd * rng.standard_normal() if possible else np.nan
            made[row] = _signal(loadings, path, row) + noise
    return path, made


@helper
def _signal(z: ndarray, path: ndarray, row: int) -> float:
    total = 0.0
    for i in range(path.shape[1]):
        total += z[row if len(z) > 1 else 0, i] * path[row, i]
    return total


@part
def _root(cov: ndarray) -> ndarray:
    """A Cholesky factor of a covariance that may be singular."""
    root = np.zeros(cov.shape)
    for j in range(len(cov)):
        for i in range(j, len(cov)):
            total = cov[i, j]
            for c in range(j):
                total -= root[i, c] * root[j, c]
            if i == j and not total > _ZERO_PIVOT * cov[j, j]:
                break
            root[i, j] = np.sqrt(total) if i == j else total / root[j, j]
    return root


@part
def _walk(
    rows: ndarray,
    layout: Layout,
    values: ndarray,
    settled: ndarray,
    root: ndarray,
    rng: Generator,
    path: ndarray,
) -> None:
    """Fill `path` with a draw from the model, whose diffuse states start where `path` has them."""
    entries, m = layout.entries, path.shape[1]
    width = m
    for e in range(len(values)):
        width = max(width, entries[e, 1] + 1)
    inputs = np.empty(width)
    for i in range(len(settled)):
        inputs[i], total = rng.standard_normal(), 0.0
        for j in range(i + 1):
            total += root[i, j] * inputs[j]
        path[rows[0], settled[i]] = total
    for t in range(1, len(rows)):
        for i in range(m):
            inputs[i], path[rows[t], i] = path[rows[t - 1], i], 0.0
        for i in range(m, width):
            inputs[i] = rng.standard_normal()
        for e in range(len(values)):
            path[rows[t], entries[e, 0]] += values[e] * inputs[entries[e, 1]]


@part
def _add_smoothed(y: ndarray, rows: ndarray, z: ndarray, system: System, path: ndarray) -> bool:
    """Add the smoothed means to `path`, by the fast state smoother. False if y is impossible."""
    n, m, k, size = len(y), system.m, system.k, len(system.start)
    moves, pairs = system.moves, system.pairs
    run = forward(y, rows, z, system, np.empty(0, np.int64))
    possible = solve_start(run, k) > -np.inf
    r, mean = np.zeros((n + 1, m)), np.zeros((n + 1, m))
    for t in range(n - 1, -1, -1):
        for e in range(len(moves)):
            r[t, moves[e, 1]] += system.a[e] * r[t + 1, moves[e, 0]]
        pull = run.precisions[t] * run.errors[t, k]
        for i in range(m):
            pull -= run.gains[t, i] * r[t, i]
        for i in range(m):
            r[t, i] += z[rows[t] if len(z) > 1 else 0, i] * pull
    for i in range(m):
        for j in range(m):
            mean[0, i] += system.start[i, j] * r[0, j]
        for c in range(k):
            mean[0, i] += system.start[i, size + c] * run.errors[n + c, k]
    for t in range(n):
        for i in range(m):
            path[rows[t], i] += mean[t, i]
        for e in range(len(moves)):
            mean[t + 1, moves[e, 0]] += system.a[e] * mean[t, moves[e, 1]]
        for e in range(len(pairs)):
            mean[t + 1, pairs[e, 0]] += system.q[e] * r[t + 1, pairs[e, 1]]
    return possible
