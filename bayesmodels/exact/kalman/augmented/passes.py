"""The filter's pass forward over one sequence, the solution for its start, and the pass back.

Each column of X is filtered as a series of its own: those of the diffuse states with data that are
all zero. Any start is then a linear combination of the columns.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from bayesmodels.exact.jit import part
from bayesmodels.exact.kalman.augmented import rows as la
from bayesmodels.exact.kalman.augmented.system import System

_TIDY_EVERY = 16


class Run(NamedTuple):
    """What the pass forward leaves. At a gap the errors are those of a y of 0."""

    variances: ndarray  # (n,): of each row given the start and the rows before
    precisions: ndarray  # (n,): one over that, or 0 at a gap
    gains: ndarray  # (n, size)
    errors: ndarray  # (n + columns, columns): each column's, over an identity matrix
    kept: ndarray  # (n, kept, width): some rows of [P | X], given the rows up to each one's own


class Pull(NamedTuple):
    """What the pass back leaves: the log-likelihood's gradient, and the smoother's terms."""

    y: ndarray
    noise: float
    a: ndarray  # valid for the entries in the kept columns
    q: ndarray
    first: ndarray  # [N | r] before the first row
    reach: ndarray  # (n, kept, size): those rows of P Aᵀ N; the smoothed covariance is P − that A P


@part
def forward(y: ndarray, rows: ndarray, z: ndarray, system: System, keep: ndarray) -> Run:
    """Filter `y`, whose loadings are the `rows` of `z`, and keep the states numbered in `keep`."""
    n, m, k = len(y), system.m, system.k
    pairs, q, (size, width) = system.pairs, system.q, system.start.shape
    columns, A = width - size, la.by_rows(system.moves, system.a, 0, size)
    joint, moved, work = np.empty((size, width)), np.empty((size, width)), np.empty((size, size))
    row, gain, variances, precisions = np.empty(width), np.zeros(size), np.empty(n), np.zeros(n)
    gains, errors = np.zeros((n, size)), np.zeros((n + columns, columns))
    kept = np.empty((n, len(keep), width))
    la.copy(joint, 0, system.start, 0, joint.size)
    for c in range(columns):
        errors[n + c, c] = 1.0

    for t in range(n):
        at = rows[t] if len(z) > 1 else 0
        la.combine(row, z, at * z.shape[1], m, joint)
        variance = system.noise
        for i in range(m):
            variance += z[at, i] * row[i]
        variances[t] = variance
        if not np.isnan(y[t]):
            precisions[t] = 1 / variance
            la.add(gains, t * size, precisions[t], row, 0, size)
            row[size + k] -= y[t]
        la.copy(gain, 0, gains, t * size, size)
        la.add(errors, t * columns, -1.0, row, size, columns)
        for j in range(len(keep)):
            to = (t * len(keep) + j) * width
            la.copy(kept, to, joint, keep[j] * width, width)
            la.add(kept, to, -gain[keep[j]], row, 0, width)

        # Conditioning takes gain · rowᵀ off [P | X]. It is done in one pass with the transition.
        la.move(moved, A, joint, gain, row)
        la.move_again(moved, A, work)
        joint, moved = moved, joint
        for e in range(len(q)):
            joint[pairs[e, 0], pairs[e, 1]] += q[e]
        if t % _TIDY_EVERY == _TIDY_EVERY - 1:
            la.tidy(joint, system.unit, k)
    return Run(variances, precisions, gains, errors, kept)


@part
def solve_start(run: Run, k: int) -> float:
    """The log-likelihood, with the start integrated over a flat prior.

    Modified Gram-Schmidt makes the first k columns of the errors orthonormal, and column k the
    errors from the best start. The identity under them becomes the matrix that does so.
    """
    errors, precisions, n = run.errors, run.precisions, len(run.precisions)
    columns, total = errors.shape[1], 0.0
    for t in range(n):
        if precisions[t] != 0:
            total += np.log(2 * np.pi * run.variances[t])
    sums = np.empty(columns)
    for j in range(k + 1):
        first = j // 4 * 4
        la.clear(sums, 0, columns)
        for t in range(n):
            weight = precisions[t] * errors[t, j]
            la.add(sums, first, weight, errors, t * columns + first, columns - first)
        square = sums[j]
        if j == k:
            total += square
            break
        total += np.log(square)
        for c in range(columns):
            sums[c] = sums[c] / square if c > j else 0.0
        scale = 1 / np.sqrt(square)
        for t in range(n + columns):
            error = errors[t, j]
            la.add(errors, t * columns + first, -error, sums, first, columns - first)
            errors[t, j] = error * scale
    return -0.5 * total if abs(total) < np.inf else -np.inf


@part
def backward(rows: ndarray, z: ndarray, system: System, keep: ndarray, run: Run) -> Pull:
    """The disturbance smoother, after `solve_start`. It smooths the means in `run.kept`.

    The gradient of the diffuse likelihood is the usual one (Koopman and Shephard, 1992), with the
    orthonormal columns as k more series of data.
    """
    n, m, k, moves, a = len(rows), system.m, system.k, system.moves, system.a
    pairs, (size, width) = system.pairs, system.start.shape
    columns, kept, errors = width - size, run.kept, run.errors
    joint, moved, work = np.zeros((size, width)), np.empty((size, width)), np.empty((size, size))
    row, mean, loading, pulled = np.empty(width), np.empty(columns), np.zeros(size), np.empty(size)
    by_y, by_a, by_q, by_noise = np.zeros(n), np.zeros(len(a)), np.zeros(len(pairs)), 0.0
    reach, solution = np.empty((n, len(keep), size)), errors[n:]
    turned, nothing = la.by_rows(moves, a, 1, size), row[:0]

    for t in range(n - 1, -1, -1):
        for e in range(len(pairs)):
            i, j = pairs[e, 0], pairs[e, 1]
            outer = la.dot(joint, i * width + size, joint, j * width + size, columns)
            by_q[e] += 0.5 * (outer - joint[i, j])
        la.move(moved, turned, joint, nothing, nothing)
        for j in range(len(keep)):
            at = (t * len(keep) + j) * width
            la.combine(row, kept, at, m, moved)
            la.combine(mean, kept, at + size, k + 1, solution)
            la.add(mean, 0, 1.0, row, size, columns)
            la.copy(kept, at + size, mean, 0, columns)
            la.copy(reach, (t * len(keep) + j) * size, row, 0, size)
            for e in range(len(a)):
                if moves[e, 1] == keep[j]:
                    i = moves[e, 0]
                    by_a[e] += la.dot(joint, i * width + size, mean, 0, columns) - row[i]
        la.move_again(moved, turned, work)
        joint, moved = moved, joint

        precision = run.precisions[t]
        if precision != 0:
            at = rows[t] if len(z) > 1 else 0
            for i in range(m):
                loading[i] = z[at, i]
            la.combine(row, run.gains, t * size, m, joint)
            spread = precision + la.dot(row, 0, run.gains, t * size, size)
            la.copy(pulled, 0, row, 0, size)
            la.add(row, 0, -spread, loading, 0, size)
            la.add(row, size, -precision, errors, t * columns, columns)
            by_y[t] = row[size + k]
            by_noise += 0.5 * (la.dot(row, size, row, size, columns) - spread)
            for i in range(m):
                if loading[i] != 0:
                    la.add(joint, i * width, -loading[i], row, 0, width)
            for j in range(0, size, 4):
                if la.any_nonzero(loading, j):
                    for i in range(m):
                        la.add(joint, i * width + j, -pulled[i], loading, j, 4)
        if t % _TIDY_EVERY == 0:
            la.tidy(joint, 1 / system.unit, 0)
    return Pull(by_y, by_noise, by_a, by_q, joint, reach)
