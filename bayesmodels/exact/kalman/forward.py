"""The covariance form of the Kalman filter, one observed entry at a time.

The state's covariance is P + κ UᵀU as κ → ∞, where the rows of U span what is still diffuse.
An entry that sees U removes exactly one of its rows, so no threshold depends on the data's units.
Once a time-invariant filter's covariance has reached its steady state, only the mean is updated.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from bayesmodels.exact.jit import inlined, part
from bayesmodels.exact.kalman import algebra as la
from bayesmodels.exact.kalman.system import LOG_2PI, Arrays

_AMPLE_NOISE = 0.1  # as a share of the prediction's variance


class Tape(NamedTuple):
    """The forward values that reverse-mode differentiation needs, by step of one sequence."""

    source: ndarray  # the step that holds its gains and covariance: itself, until the steady state
    gain: ndarray  # K: (step, p, m)
    precision: ndarray  # 1/F: (step, p); 0 for a gap or a diffuse entry
    innovation: ndarray  # v: (step, p)
    mean: ndarray  # filtered: (step, m)
    cov: ndarray  # filtered P: (step, m, m)
    diffuse_gain: ndarray  # the term of K in 1/κ
    diffuse_precision: ndarray  # the term of 1/F in 1/κ
    diffuse_cov: ndarray  # filtered UᵀU


@inlined
def pattern_changed(y: ndarray, t: int, other: int, first: int, p: int) -> bool:
    """Whether two rows have their gaps in different places."""
    changed = False
    for j in range(first, first + p):
        changed |= np.isnan(y[t, j]) != np.isnan(y[other, j])
    return changed


@inlined
def _correct(P: ndarray, K: ndarray, Z: ndarray, j: int, h: float, work: ndarray) -> None:
    """Turn P − M Kᵀ into (I − K z) P (I − K z)ᵀ + h K Kᵀ.

    For an entry that is not diffuse they differ only by rounding, which matters when h is tiny.
    """
    la.row_product(work, Z, j, P)
    for k in range(len(work)):
        work[k] -= h * K[j, k]
    la.add_outer(P, -1.0, K, j, work, 0)
    la.symmetrise(P)


@inlined
def _zero_known_states(P: ndarray, before: ndarray) -> None:
    """After a noise-free entry, give states that it has fixed a variance of exactly zero."""
    for i in range(len(P)):
        if P[i, i] <= 1e-14 * before[i, i]:
            for k in range(len(P)):
                P[i, k] = P[k, i] = 0.0


@inlined
def _steady_state_steps(
    y: ndarray, rows: ndarray, step: int, first: int, arrays: Arrays, tape: Tape, keep: bool
) -> tuple[int, float]:
    """Update the mean alone, up to the next gap or the last step. Returns that step and Σ v²/F."""
    AT, c, Z, d, K, precision, a, work, terms = arrays
    (p, m), source, squares = Z.shape, tape.source[step - 1], 0.0
    while step < len(rows) - 1:
        at, t = np.uintp(step), np.uintp(rows[np.uintp(step)])  # skips the negative-index check
        gap = False
        for j in range(p):
            gap |= np.isnan(y[t, np.uintp(first + j)])
        if gap:
            break
        tc, td = (t if len(c) > 1 else np.uintp(0)), (t if len(d) > 1 else np.uintp(0))
        for j in range(p):
            v = y[t, np.uintp(first + j)] - d[td, j] - la.dot(Z, j, a)
            for i in range(m):
                a[i] += K[j, i] * v
            squares += v * v * precision[j]
            tape.innovation[at, j] = v
            if len(terms):
                terms[0, t, first + j], terms[1, t, first + j] = v, 1.0 / precision[j]
        tape.source[at] = source
        for i in range(m if keep else 0):
            tape.mean[at, i] = a[i]
        la.row_product(work, a, 0, AT)
        for i in range(m):
            a[i] = c[tc, i] + work[i]
        step += 1
    return step, squares


@part
def forward(
    y: ndarray, rows: ndarray, copy: int, system: Arrays, tape: Tape, keep: bool, terms: ndarray
) -> tuple[float, int]:
    """Filter one sequence. Returns its log-likelihood and its number of diffuse steps.

    `keep` stores the filtered moments. `terms`, unless empty, gets each entry's v, F and F∞.
    """
    A, c, Q, B, d, R, a0, P0 = system
    _, p, m = B.shape
    a, M, work = np.empty((m,)), np.empty((m,)), np.empty((m,))
    e, variance = np.empty((p,)), np.empty((p,))
    P, before, At, Qt = np.empty((m, m)), np.empty((m, m)), np.empty((m, m)), np.empty((m, m))
    W, Wt, K, Z = np.empty((m, m)), np.empty((m, m)), np.empty((p, m)), np.empty((p, m))
    AT, h, precision = np.empty((m, m)), np.empty((p,)), np.empty((p,))
    U, L, Z_all, h_all = np.empty((m, m)), np.empty((p, p)), np.empty((1, p, m)), np.empty((p,))
    A_all, spare = np.empty((1, m, m)), np.empty((m,))

    first, n = copy * p, len(rows)
    invariant = len(A) == 1 and len(Q) == 1 and len(B) == 1 and len(R) == 1
    diffuse = la.start_diffuse(P0, copy, U)
    for i in range(m):
        a[i] = a0[copy, i]
        for k in range(m):
            unknown = P0[copy, i, i] == np.inf or P0[copy, k, k] == np.inf
            P[i, k] = 0.0 if unknown else 0.5 * (P0[copy, i, k] + P0[copy, k, i])

    total, product, count, diffuse_steps, source = 0.0, 1.0, 0, 0, 0
    steady = correlated = False
    step = -1
    while step < n - 1:
        step += 1
        if steady and not correlated and la.all_positive(precision):
            start, arrays = step, (AT, c, Z, d, K, precision, a, work, terms)
            step, squares = _steady_state_steps(y, rows, step, first, arrays, tape, keep)
            for j in range(p):
                squares -= (step - start) * np.log(precision[j])
            total, count = total + squares, count + (step - start) * p
        t = rows[step]
        if step == 0 or len(B) > 1 or len(R) > 1 or pattern_changed(y, t, rows[step - 1], first, p):
            correlated = la.decorrelate(y, t, first, B, R, L, Z_all[0], h_all)
            la.load(Z_all, 0, Z)
            for j in range(p):
                h[j] = h_all[j]
            steady = False
        if not steady:
            source = step
            if step % la.TIDY_EVERY == 0 or not la.all_positive(h):
                la.assign(before, P)
            diffuse_steps += diffuse > 0
        tape.source[step] = source

        td = t if len(d) > 1 else 0
        for j in range(p):
            seen = not np.isnan(y[t, first + j])
            e[j] = y[t, first + j] - d[td, j] if seen else 0.0
            for k in range(j if correlated else 0):
                e[j] -= L[j, k] * e[k]
            v = e[j] - la.dot(Z, j, a) if seen else 0.0
            infinite = 0.0
            if not steady:
                la.row_product(M, Z, j, P)
                F = la.dot(Z, j, M) + h[j] if seen else 0.0
                if h[j] == 0.0:
                    size = 0.0
                    for i in range(m):
                        size += Z[j, i] * Z[j, i] * before[i, i]
                    F = 0.0 if 1e-14 * size >= F else F
                if seen and diffuse > 0:
                    length = la.eliminate_loadings(U, diffuse, Z_all[0], j, m)
                    infinite = length * length
                    if infinite > 0.0:
                        diffuse -= 1
                        for i in range(m):
                            K[j, i] = U[diffuse, i] / length
                            tape.diffuse_gain[step, j, i] = (M[i] - K[j, i] * F) / infinite
                if step < diffuse_steps:
                    tape.diffuse_precision[step, j] = 1.0 / infinite if infinite > 0.0 else 0.0
                if infinite > 0.0:
                    variance[j], precision[j] = infinite, 0.0
                elif F != 0.0:
                    variance[j], precision[j] = F, 1.0 / F
                    for i in range(m):
                        K[j, i] = M[i] / F
                else:
                    variance[j] = precision[j] = 0.0
                    for i in range(m):
                        K[j, i] = 0.0
                if variance[j] != 0.0:
                    la.add_outer(P, -1.0, M, 0, K, j)
                    if infinite > 0.0 or h[j] < _AMPLE_NOISE * F:
                        _correct(P, K, Z, j, h[j], work)
                    if h[j] == 0.0:
                        _zero_known_states(P, before)
                tape.precision[step, j] = precision[j]
                for i in range(m):
                    tape.gain[step, j, i] = K[j, i]

            if variance[j] != 0.0:
                count += 1
                total += v * v * precision[j]
                # Variances are multiplied up, so that few logarithms are taken.
                if 1e-200 < product * variance[j] < 1e200:
                    product *= variance[j]
                else:
                    total += np.log(product) + np.log(variance[j])
                    product = 1.0
            elif seen:
                size = abs(y[t, first + j]) + abs(d[td, j])
                for i in range(m):
                    size += abs(Z[j, i] * a[i])
                if la.zero_if_cancelled(v, size) != 0.0:
                    return -np.inf, 0  # the prediction has no variance, and y differs from it
            for i in range(m):
                a[i] += K[j, i] * v
            tape.innovation[step, j] = v
            if terms.size:
                terms[0, t, first + j] = v
                terms[1, t, first + j] = np.inf if infinite > 0.0 else variance[j]
                terms[2, t, first + j] = infinite

        if keep:
            for i in range(m):
                tape.mean[step, i] = a[i]
            if not steady:
                la.store(P, tape.cov, step)
            if step < diffuse_steps:
                for i in range(m):
                    for k in range(m):
                        overlap = 0.0
                        for row in range(diffuse):
                            overlap += U[row, i] * U[row, k]
                        tape.diffuse_cov[step, i, k] = overlap
        if step == n - 1:
            break

        if step == 0 or len(A) > 1:
            la.load(A, t if len(A) > 1 else 0, At)
            la.transpose(AT, At)
        tc = t if len(c) > 1 else 0
        la.row_product(work, a, 0, AT)
        for i in range(m):
            a[i] = c[tc, i] + work[i]
        if not steady:
            if step == 0 or len(Q) > 1:
                la.load(Q, t if len(Q) > 1 else 0, Qt)
                la.symmetrise(Qt)
            la.product(W, At, P, False)
            la.transpose(Wt, W)
            la.assign(P, Qt)
            la.product(P, At, Wt, True)
            if step % la.TIDY_EVERY == 0:
                la.symmetrise(P)
                steady = invariant and step >= diffuse_steps and la.has_converged(P, before)
            if diffuse > 0:
                la.store(At, A_all, 0)
                la.apply_transition(U, diffuse, A_all[0], spare)
    return -0.5 * (total + np.log(product) + count * LOG_2PI), diffuse_steps
