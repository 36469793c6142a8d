"""One-step predictions, and the filtered and smoothed states."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from bayesmodels.exact.jit import helper, kernel, part
from bayesmodels.exact.kalman.augmented import rows as la
from bayesmodels.exact.kalman.augmented.passes import Run, backward, forward, solve_start
from bayesmodels.exact.kalman.augmented.system import Layout, System, assemble, checked_rows, taken

_UNSEEN = 1e-7  # a smaller loading on a part of the start that no row has shown is rounding error


class Moments(NamedTuple):
    """By row. A variance is inf where the earlier rows leave it diffuse, and NaN if impossible."""

    y_mean: ndarray
    y_variance: ndarray
    mean: ndarray
    cov: ndarray


@kernel
def moments(
    y: ndarray, coefficients: ndarray, layout: Layout, pivots: ndarray, states: bool, smoothed: bool
) -> Moments:
    """Each y given the rows before it and, with `states`, each state given the rows up to its own.

    If `smoothed`, both are given all rows, and y is a new observation at that row. `pivots` marks
    the rows that first show some part of the start.
    """
    (order, bounds), n, m = checked_rows(y, layout), len(y), len(layout.units)
    system, count = assemble(coefficients, layout, m), m if states or smoothed else 0
    found = Moments(np.empty(n), np.empty(n), np.empty((n, count)), np.empty((n, count, count)))
    keep, z = np.empty(count, np.int64), layout.loadings
    for i in range(count):
        keep[i] = i
    for g in range(len(bounds) - 1):
        rows = order[bounds[g] : bounds[g + 1]]
        series = taken(y, rows)
        run = forward(series, rows, z, system, keep)
        if smoothed:
            solve_start(run, system.k)
            _smoothed(rows, z, system, run, backward(rows, z, system, keep, run).reach, found)
        else:
            _filtered(series, rows, layout.units, system, run, pivots, found)
    if not system.unit > 0:
        for t in range(n):
            found.y_mean[t] = found.y_variance[t] = np.nan
    return found


@helper
def _store(kept: ndarray, k: int, found: Moments, row: int) -> None:
    """The moments from the rows [P | S | mean], where S Sᵀ is the covariance due to the start."""
    m, size = len(kept), la.padded(len(kept))
    for i in range(m):
        found.mean[row, i] = kept[i, size + k]
        for j in range(i + 1):
            total = kept[i, j]
            for c in range(size, size + k):
                total += kept[i, c] * kept[j, c]
            found.cov[row, i, j] = found.cov[row, j, i] = total
        found.cov[row, i, i] = max(found.cov[row, i, i], 0.0)  # only rounding takes it below


@part
def _smoothed(
    rows: ndarray, z: ndarray, system: System, run: Run, reach: ndarray, found: Moments
) -> None:
    m, (size, width) = system.m, system.start.shape
    moved, row = np.empty((size, width)), np.empty(width)
    A, nothing = la.by_rows(system.moves, system.a, 0, size), row[:0]
    for t in range(len(rows)):
        kept, at = run.kept[t], rows[t] if len(z) > 1 else 0
        la.move(moved, A, kept, nothing, nothing)
        for i in range(m):
            la.combine(row, reach, (t * m + i) * size, m, moved)
            la.add(kept, i * width, -1.0, row, 0, size)
        _store(kept, system.k, found, rows[t])
        mean = variance = 0.0
        for i in range(m):
            mean += z[at, i] * found.mean[rows[t], i]
            for j in range(m):
                variance += z[at, i] * found.cov[rows[t], i, j] * z[at, j]
        found.y_mean[rows[t]], found.y_variance[rows[t]] = mean, max(variance, 0.0) + system.noise


@part
def _staircase(errors: ndarray, rows: ndarray, pivots: ndarray, k: int) -> ndarray:
    """An orthonormal basis for the start, of which the first j span what j pivots have shown."""
    basis, j = np.zeros((k + 1, errors.shape[1])), 0
    columns = basis.shape[1]
    for t in range(len(rows)):
        if pivots[rows[t]] and j < k:
            for c in range(k):
                basis[j, c] = errors[t, c]
            for _ in range(2):
                for i in range(j):
                    share = la.dot(basis, i * columns, basis, j * columns, columns)
                    la.add(basis, j * columns, -share, basis, i * columns, columns)
            length = np.sqrt(la.dot(basis, j * columns, basis, j * columns, columns))
            for c in range(k):
                basis[j, c] /= length
            j += 1
    basis[k, k] = 1.0
    turned = np.zeros((k + 1, columns))
    for i in range(k + 1):
        for c in range(k + 1):
            turned[c, i] = basis[i, c]
    return turned


@helper
def _resolve(x: ndarray, root: ndarray, rank: int, k: int) -> float:
    """Turn a quantity's columns into [S | mean], given the rows in the triangle `root`.

    Returns its largest loading on the part of the start that those rows have not shown.
    """
    unseen = 0.0
    for j in range(rank, k):
        unseen = max(unseen, abs(x[j]))
    for j in range(rank):
        x[j] = share = x[j] / root[j, j]
        for c in range(j + 1, k + 1):
            x[c] -= share * root[j, c]
    for j in range(rank, k):
        x[j] = 0.0
    return unseen


@part
def _filtered(
    y: ndarray,
    rows: ndarray,
    units: ndarray,
    system: System,
    run: Run,
    pivots: ndarray,
    found: Moments,
) -> None:
    """Recursive least squares for the start, by Givens rotations."""
    k, (size, width), count = system.k, system.start.shape, run.kept.shape[1]
    columns, rank = width - size, 0
    basis, root = _staircase(run.errors, rows, pivots, k), np.zeros((k, columns))
    error, x, unseen = np.empty(columns), np.empty(columns), np.empty(count)
    for t in range(len(rows)):
        row, seen = rows[t], not np.isnan(y[t])
        la.combine(error, run.errors, t * columns, k + 1, basis)
        la.copy(x, 0, error, 0, columns)
        diffuse = _resolve(x, root, rank, k) > _UNSEEN
        variance = run.variances[t]
        for j in range(rank):
            variance += x[j] ** 2
        found.y_mean[row] = (y[t] if seen else 0.0) - x[k]
        found.y_variance[row] = np.inf if (pivots[row] if seen else diffuse) else variance

        if seen:
            rank, weight = min(rank + pivots[row], k), np.sqrt(run.precisions[t])
            for c in range(k + 1):
                error[c] *= weight
            for j in range(k):
                length = np.sqrt(root[j, j] ** 2 + error[j] ** 2)
                if length > 0:
                    cos, sin = root[j, j] / length, error[j] / length
                    for c in range(j, k + 1):
                        old = root[j, c]
                        root[j, c] = cos * old + sin * error[c]
                        error[c] = cos * error[c] - sin * old
        if count:
            for i in range(count):
                at = (t * count + i) * width + size
                la.combine(x, run.kept, at, k + 1, basis)
                unseen[i] = _resolve(x, root, rank, k) / (units[i] or 1.0)
                la.copy(run.kept, at, x, 0, columns)
            _store(run.kept[t], k, found, row)
            for i in range(count):
                if unseen[i] > _UNSEEN:
                    found.cov[row, i, i] = np.inf
