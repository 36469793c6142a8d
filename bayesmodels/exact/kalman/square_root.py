"""The square-root filter and smoother, and draws of the path, by Givens rotations.

The state is kept as mean + Sᵀu + Uᵀδ, with u standard normal and δ flat. Each step rotates these
latent coordinates and records the old ones as a linear function of the new. Going backward
through those records needs no inverse and subtracts no covariances, so singular noise and bad
scaling do no harm and every covariance is positive semi-definite by construction.

A row of S or U holds one latent coordinate's effect on the state (the first m columns) and on
the previous step's latent coordinates (the rest). The records go into one flat array, the tape.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from bayesmodels.exact.jit import helper, kernel, part
from bayesmodels.exact.kalman import algebra as la
from bayesmodels.exact.kalman.forward import pattern_changed
from bayesmodels.exact.kalman.system import LOG_2PI, Arrays, Sequences, System, checked_rows

FILTER, SMOOTH, DRAW = 0, 1, 2
_UNUSED_RNG = np.random.default_rng(0)


class States(NamedTuple):
    mean: ndarray  # (T, k, m)
    cov: ndarray  # (T, k, m, m); ±inf along directions that are still diffuse
    log_likelihood: float  # −inf if the data are impossible; the moments are then meaningless


def filter_states(system: System[ndarray], data: Sequences) -> States:
    """Each state given the observations up to and including its own step."""
    return States(*sweep(data.y, tuple(system), data.order, data.bounds, FILTER, _UNUSED_RNG))


def smooth_states(system: System[ndarray], data: Sequences) -> States:
    """Each state given all observations."""
    return States(*sweep(data.y, tuple(system), data.order, data.bounds, SMOOTH, _UNUSED_RNG))


def draw_states(system: System[ndarray], data: Sequences, rng: Generator) -> ndarray:
    """One joint draw of all states, (T, k, m). It is NaN where the data leave a state diffuse."""
    path, _, value = sweep(data.y, tuple(system), data.order, data.bounds, DRAW, rng)
    return path if value > -np.inf else np.full_like(path, np.nan)


@helper
def _triangularise(X: ndarray, count: int, m: int, width: int) -> int:
    """Rotate `count` rows of X until at most m touch the first m columns; return how many do."""
    active = 0
    for column in range(m):
        for row in range(active + 1, count):
            if X[row, column] != 0.0:
                la.rotate(X, active, row, X[active, column], X[row, column], width, False)
                X[row, column] = 0.0
        if active < count and X[active, column] != 0.0:
            active += 1
    return active


@helper
def _observe(
    mean: ndarray, S: ndarray, U: ndarray, sizes: tuple, Z: ndarray, j: int, noise: float, v: float
) -> tuple[int, int, float, float]:
    """Condition on Z[j]·state + noise·e, found to be v above its mean.

    Returns the new numbers of rows of S and U, the variance (F or F∞) and v²/F.
    """
    g, k, width = sizes
    length = la.eliminate_loadings(U, k, Z, j, width) if k else 0.0
    if length != 0.0:  # solve for one flat coordinate; the noise e stays, as a new row of S
        for row in range(g):
            share = la.loading(Z, j, S, row) / length
            for i in range(width):
                S[row, i] = la.zero_if_cancelled(S[row, i] - share * U[k - 1, i], abs(S[row, i]))
        for i in range(width):
            mean[i] += U[k - 1, i] * v / length
            S[g, i] = -U[k - 1, i] * noise / length
        return g + (noise != 0.0), k - 1, length * length, 0.0
    if noise == 0.0:
        length = la.eliminate_loadings(S, g, Z, j, width) if g else 0.0
        if length == 0.0:
            return g, k, 0.0, 0.0
        g -= 1
    else:
        length = noise
        for i in range(width):
            S[g, i] = 0.0
        for row in range(g):
            loading = 0.0
            for i in range(Z.shape[1]):
                loading += Z[j, i] * S[row, i]
            if loading != 0.0:
                length = la.rotate(S, g, row, length, loading, width, False)
    for i in range(width):
        mean[i] += S[g, i] * (v / length)
    return g, k, length * length, (v / length) ** 2


@helper
def _write_cov(out: ndarray, t: int, copy: int, S: ndarray, g: int, U: ndarray, k: int) -> None:
    """out[t, copy] = SᵀS + ∞·UᵀU, over the state's columns."""
    for i in range(out.shape[2]):
        for j in range(i + 1):
            total = flat = terms = 0.0
            for row in range(g):
                total += S[row, i] * S[row, j]
            for row in range(k):
                flat += U[row, i] * U[row, j]
                terms += abs(U[row, i] * U[row, j])
            if la.zero_if_cancelled(flat, terms) != 0.0:
                total = flat * np.inf
            out[t, copy, i, j] = out[t, copy, j, i] = total


@helper
def _record(tape: ndarray, at: int, X: ndarray, start: int, stop: int, width: int) -> int:
    """Append rows of X to the tape; return the next free place."""
    for row in range(start, stop):
        for i in range(width):
            tape[at] = X[row, i]
            at += 1
    return at


@helper
def _expand(
    out: ndarray, X: ndarray, count: int, tape: ndarray, at: int, n: int, width: int, exact: bool
) -> None:
    """out = X[:count, m:m + n] @ the n tape rows at `at`, where m = X.shape[1] / 3."""
    m = X.shape[1] // 3
    for row in range(count):
        for i in range(width):
            total = terms = 0.0
            for j in range(n):
                term = X[row, m + j] * tape[at + j * width + i]
                total += term
                terms += abs(term)
            out[row, i] = la.zero_if_cancelled(total, terms) if exact else total


@helper
def _predict_rows(
    X: ndarray, count: int, A: ndarray, work: ndarray, first: int, width: int
) -> None:
    """Move rows through the transition, and set their later columns to the identity."""
    m = len(A)
    la.apply_transition(X, count, A, work)
    for row in range(count):
        for i in range(m, width):
            X[row, i] = i == m + first + row


@part
def _forward(
    y: ndarray, rows: ndarray, copy: int, system: Arrays, mode: int, means: ndarray, covs: ndarray
) -> tuple[float, ndarray, ndarray]:
    """Filter one sequence. Returns its log-likelihood, the tape, and the layout of each record."""
    A, c, Q, B, d, R, a0, P0 = system
    _, p, m = B.shape
    n, first = len(rows), copy * p
    mean, S, U = np.zeros((1, 3 * m)), np.zeros((3 * m + 1, 3 * m)), np.zeros((m, 3 * m))
    root, rest, work = np.empty((m, m)), np.empty((m, m)), np.empty(m)
    L, Z, h, e = np.empty((p, p)), np.empty((p, m)), np.empty(p), np.empty(p)
    center, At = mean[0], A[0]
    layout = np.empty((0 if mode == FILTER else n, 5), np.int64)
    tape, at = np.empty(0 if mode == FILTER else (n + 6) * (2 * m + 1) * 2 * m), 0

    g, k, width = la.factorise(P0, copy, S, rest), la.start_diffuse(P0, copy, U), m
    for i in range(m):
        center[i] = a0[copy, i]
    total, rank, correlated = 0.0, 0, False
    for step in range(n):
        t = rows[step]
        if g < 0 or rank < 0:
            return -np.inf, tape, layout
        if step == 0 or len(B) > 1 or len(R) > 1 or pattern_changed(y, t, rows[step - 1], first, p):
            correlated = la.decorrelate(y, t, first, B, R, L, Z, h)
        for j in range(p):
            e[j] = y[t, first + j] - d[t if len(d) > 1 else 0, j]
            if np.isnan(y[t, first + j]):
                e[j] = 0.0
                continue
            for i in range(j if correlated else 0):
                e[j] -= L[j, i] * e[i]
            v, size = e[j], abs(y[t, first + j]) + abs(e[j])
            for i in range(m):
                v -= Z[j, i] * center[i]
                size += abs(Z[j, i] * center[i])
            g, k, variance, square = _observe(center, S, U, (g, k, width), Z, j, np.sqrt(h[j]), v)
            if variance != 0.0:
                total -= 0.5 * (LOG_2PI + np.log(variance) + square)
            elif la.zero_if_cancelled(v, size) != 0.0:
                return -np.inf, tape, layout
        active = _triangularise(S, g, m, width)

        if mode == FILTER:
            for i in range(m):
                means[t, copy, i] = center[i]
            _write_cov(covs, t, copy, S, active, U, k)
        else:
            if at + (1 + g + k) * width > len(tape):  # records are longer while a state is diffuse
                longer = np.empty(len(tape) + len(tape) // 4 + (1 + g + k) * width)
                for i in range(at):
                    longer[i] = tape[i]
                tape = longer
            layout[step, 0], layout[step, 1], layout[step, 2] = at, active, k
            layout[step, 3], layout[step, 4] = g - active, width
            at = _record(tape, at, mean, 0, 1, width)
            at = _record(tape, at, S, 0, active, width)
            at = _record(tape, at, U, 0, k, width)
            at = _record(tape, at, S, active, g, width)
        if step == n - 1:
            break

        if len(A) > 1:
            At = A[t]
        width = m if mode == FILTER else m + active + k
        _predict_rows(S, active, At, work, 0, width)
        _predict_rows(U, k, At, work, active, width)
        for i in range(m):
            work[i] = c[t if len(c) > 1 else 0, i]
            for j in range(m):
                work[i] += At[i, j] * center[j]
        for i in range(width):
            center[i] = work[i] if i < m else 0.0
        if step == 0 or len(Q) > 1:
            rank = la.factorise(Q, t if len(Q) > 1 else 0, root, rest)
        for row in range(rank):
            for i in range(width):
                S[active + row, i] = root[row, i] if i < m else 0.0
        g = active + rank
    return total if np.isfinite(total) else -np.inf, tape, layout


@part
def _backward(
    rows: ndarray, copy: int, tape: ndarray, layout: ndarray, mode: int, rng: Generator, out: Arrays
) -> None:
    """Carry the last step's latent coordinates back to the first, as moments or as one draw."""
    means, covs = out
    m = means.shape[2]
    mean, S, U = np.zeros((1, 3 * m)), np.zeros((4 * m + 1, 3 * m)), np.zeros((m, 3 * m))
    new_mean, new_S, new_U = np.zeros((1, 3 * m)), np.zeros(S.shape), np.zeros(U.shape)
    latent = np.zeros((4 * m + 1, 2 * m))
    active, k = layout[-1, 1], layout[-1, 2]
    g = active if mode == SMOOTH else 0
    for i in range(active):
        S[i, m + i] = 1.0
        mean[0, m + i] = rng.standard_normal() if mode == DRAW else 0.0
    for i in range(k):
        U[i, m + active + i] = 1.0

    for step in range(len(rows) - 1, -1, -1):
        t, at, width = rows[step], layout[step, 0], layout[step, 4]
        n = layout[step, 1] + layout[step, 2]
        _expand(new_mean, mean, 1, tape, at + width, n, width, False)
        _expand(new_S, S, g, tape, at + width, n, width, False)
        _expand(new_U, U, k, tape, at + width, n, width, True)
        for i in range(width):
            mean[0, i] = new_mean[0, i] + tape[at + i]
            for row in range(k):
                U[row, i] = new_U[row, i]
        for i in range(m):
            means[t, copy, i] = mean[0, i]
            for row in range(k if mode == DRAW else 0):
                if U[row, i] != 0.0:
                    means[t, copy, i] = np.nan
        if mode == SMOOTH:
            _write_cov(covs, t, copy, new_S, g, U, k)

        # Coordinates that no later step depends on keep their standard normal distribution.
        for row in range(g):
            for i in range(m, width):
                latent[row, i - m] = new_S[row, i]
        for row in range(layout[step, 3]):
            start = at + (1 + n + row) * width
            if mode == DRAW:
                shock = rng.standard_normal()
                for i in range(m, width):
                    mean[0, i] += shock * tape[start + i]
            else:
                for i in range(m, width):
                    latent[g, i - m] = tape[start + i]
                g += 1
        g = _triangularise(latent, g, width - m, width - m)
        for row in range(g):
            for i in range(m, width):
                S[row, i] = latent[row, i - m]


@kernel
def sweep(
    y: ndarray, system: Arrays, order: ndarray, bounds: ndarray, mode: int, rng: Generator
) -> tuple[ndarray, ndarray, float]:
    """Means (or a draw), covariances and the log-likelihood, as `mode` asks."""
    order, bounds = checked_rows(y, system, order, bounds)
    copies, m = system[6].shape  # the initial mean
    means = np.zeros((len(y), copies, m))
    covs = np.zeros((0 if mode == DRAW else len(y), copies, m, m))
    total = 0.0
    for g in range(len(bounds) - 1):
        rows = order[bounds[g] : bounds[g + 1]]
        for copy in range(copies):
            value, tape, layout = _forward(y, rows, copy, system, mode, means, covs)
            if value == -np.inf:
                return means, covs, value
            total += value
            if mode != FILTER:
                _backward(rows, copy, tape, layout, mode, rng, (means, covs))
    return means, covs, total
