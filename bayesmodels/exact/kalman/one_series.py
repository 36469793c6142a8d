"""The filter and its adjoint for one series of a few states, as in docs/methods/gradients.md.

The covariances do not depend on the values of y, so they have passes of their own, forward and
back. Copies of a model that have the same start and the same gaps, as the axes of a track do,
share those passes.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import types
from numpy import ndarray

from bayesmodels.exact.jit import helper, part
from bayesmodels.exact.kalman import algebra as la
from bayesmodels.exact.kalman import small
from bayesmodels.exact.kalman.small import Small, add_to, agree, diagonal, dot, symmetric, write
from bayesmodels.exact.kalman.system import LOG_2PI, Arrays

MOST_STATES = 3

number = small.reader(types.float64)


class Gains(NamedTuple):
    """What the covariances' pass leaves, by step of one sequence."""

    source: ndarray  # the step that holds its entries of the rest: itself, until the steady state
    gain: ndarray  # K
    variance: ndarray  # F, or F∞ if that is above 0; 0 at a gap or where y is certain
    precision: ndarray  # 1/F; 0 for those, and for a diffuse entry
    cov: ndarray  # filtered P
    diffuse_gain: ndarray  # the term of K in 1/κ
    diffuse_cov: ndarray  # filtered P∞


@helper
def _count_alike(y: ndarray, rows: ndarray, P0: ndarray, first: int) -> int:
    """How many copies, from `first` on, have the same covariances."""
    for copy in range(first + 1, len(P0)):
        differs = False
        for t in rows:
            differs |= np.isnan(y[t, copy]) != np.isnan(y[t, first])
        for i in range(P0.shape[1]):
            for j in range(P0.shape[1]):
                differs |= P0[copy, i, j] != P0[first, i, j]
        if differs:
            return copy - first
    return len(P0) - first


def build(m: int) -> Callable[..., float]:
    """The kernel's work for m states. It takes what `general.run` does."""
    matrix, vector = small.reader(Small(m, m)), small.reader(Small(m, 1))
    zero_matrix, zero_vector = small.zeros(Small(m, m)), small.zeros(Small(m, 1))
    tolerance = la.CONVERGED * m

    def covariances(
        y: ndarray, rows: ndarray, copy: int, system: Arrays, gains: Gains, U: ndarray
    ) -> tuple[float, int]:
        """Fill `gains`. Returns Σ log 2πF, and the number of diffuse steps.

        The rows of U[0] span what is still diffuse, as in `forward`. U[1] is scratch space.
        """
        A, _, Q, B, _, R, _, P0 = system
        sources, Ks, variances, precisions, covs, K1s, diffuse_covs = gains
        invariant = len(A) == 1 and len(Q) == 1 and len(B) == 1 and len(R) == 1
        span, spare = U[0], U[1, 0]
        write(U, 0, zero_matrix())
        diffuse, diffuse_steps = la.start_diffuse(P0, copy, span), 0
        P = matrix(P0, copy)
        P = symmetric(small.only(P, np.inf > diagonal(P)))
        total, product, count, variance, source = 0.0, 1.0, 0, 0.0, 0
        steady = was_seen = False
        for step in range(len(rows)):
            t = rows[step]
            seen = not np.isnan(y[t, copy])
            if not (steady and seen == was_seen):
                source, was_seen, before, z, h = step, seen, P, vector(B, t), number(R, t)
                M = P @ z
                F = dot(z, M) + h if seen else 0.0
                if h == 0.0 and 1e-14 * dot(z * z, diagonal(P)) >= F:
                    F = 0.0
                K, variance, precision = zero_vector(), F, 0.0
                if F != 0.0:
                    precision = 1.0 / F
                    K = precision * M
                if diffuse > 0:
                    diffuse_steps += 1
                    loadings = B[t if len(B) > 1 else 0]
                    length = la.eliminate_loadings(span, diffuse, loadings, 0, m) if seen else 0.0
                    if length * length > 0.0:
                        diffuse, variance, precision = diffuse - 1, length * length, 0.0
                        K = (1.0 / length) * vector(span, diffuse)
                        write(span, diffuse, zero_vector())
                        write(K1s, step, (1.0 / variance) * (M - F * K))
                    write(diffuse_covs, step, matrix(U, 0).T @ matrix(U, 0))
                    la.apply_transition(span, diffuse, A[t if len(A) > 1 else 0], spare)
                if variance != 0.0:  # (I − K zᵀ) P (I − K zᵀ)ᵀ + h K Kᵀ, accurate when h is tiny
                    P = P - M @ K.T
                    P = symmetric(P - K @ (P.T @ z - h * K).T)
                    if h == 0.0:  # states that y has fixed get a variance of exactly zero
                        P = small.only(P, diagonal(P) > 1e-14 * diagonal(before))
                write(Ks, step, K)
                write(covs, step, P)
                variances[step], precisions[step] = variance, precision

                At = matrix(A, t)
                P = symmetric(At @ P @ At.T + matrix(Q, t))
                steady = False
                if invariant and step >= diffuse_steps and step % la.TIDY_EVERY == 0:
                    steady = agree(P, before, tolerance)
            sources[step] = source
            if variance != 0.0:
                count += 1
                if 1e-200 < product * variance < 1e200:  # so that few logarithms are taken
                    product *= variance
                else:
                    total += np.log(product) + np.log(variance)
                    product = 1.0
        return total + np.log(product) + count * LOG_2PI, diffuse_steps

    def means(
        y: ndarray, rows: ndarray, copy: int, system: Arrays, gains: Gains, run: Arrays
    ) -> float:
        """Fill `run` with the errors, the filtered means and any terms. Returns Σ v²/F."""
        A, c, _, B, d, _, a0, _ = system
        sources, Ks, variances, precisions, _, _, _ = gains
        errors, filtered, terms = run
        a, squares = vector(a0, copy), 0.0
        for step in range(len(rows)):
            t, source = np.uintp(rows[step]), np.uintp(sources[step])  # no check for a sign
            z, value, variance = vector(B, t), y[t, copy], variances[source]
            v = 0.0 if np.isnan(value) else value - number(d, t) - dot(z, a)
            if variance == 0.0 and v != 0.0:
                size = abs(value) + abs(number(d, t)) + np.sqrt(dot(z * a, z * a))
                if la.zero_if_cancelled(v, size) != 0.0:
                    return np.inf  # the prediction has no variance, and y differs from it
            squares += v * v * precisions[source]
            a = a + v * vector(Ks, source)
            errors[step] = v
            write(filtered, step, a)
            if len(terms):
                diffuse = variance > 0.0 and precisions[source] == 0.0
                terms[0, t, copy], terms[1, t, copy] = v, np.inf if diffuse else variance
                terms[2, t, copy] = variance if diffuse else 0.0
            a = vector(c, t) + matrix(A, t) @ a
        return squares

    def means_back(
        rows: ndarray, copy: int, system: Arrays, tape: tuple, diffuse_steps: int, out: Arrays
    ) -> None:
        """Add the terms in r and u to the gradients."""
        A, _, _, B, _, _, _, _ = system
        (sources, Ks, variances, precisions, covs, K1s, diffuse_covs), (errors, filtered, _) = tape
        gy, gA, gc, gQ, gB, gd, gR, ga0, gP0 = out
        r = r1 = zero_vector()
        for step in range(len(rows) - 1, -1, -1):
            at = np.uintp(step)
            t, source = np.uintp(rows[at]), np.uintp(sources[at])
            z, K, v, ahead = vector(B, t), vector(Ks, source), errors[at], r
            add_to(gc, t, ahead)
            add_to(gQ, t, (0.5 * ahead) @ ahead.T)
            r = matrix(A, t).T @ ahead
            u = v * precisions[source] - dot(K, r)
            if len(covs):
                smoothed = vector(filtered, at) + matrix(covs, source) @ r
                if step < diffuse_steps:
                    r1 = matrix(A, t).T @ r1
                    smoothed = smoothed + matrix(diffuse_covs, at) @ r1
                    u1 = -dot(K, r1)
                    if variances[at] > 0.0 and precisions[at] == 0.0:
                        u1 += v / variances[at] - dot(vector(K1s, at), r)
                    r1 = r1 + u1 * z
                add_to(gA, t, ahead @ smoothed.T)
                add_to(gB, t, u * smoothed)
            r = r + u * z
            add_to(gd, t, u)
            add_to(gR, t, 0.5 * u * u)
            if len(gy):
                gy[t, copy] = -u
        add_to(ga0, copy, r)
        add_to(gP0, copy, (0.5 * r) @ r.T)

    def covariances_back(
        rows: ndarray, copies: tuple, system: Arrays, gains: Gains, diffuse_steps: int, out: Arrays
    ) -> None:
        """Add the terms in N and D, which are the same for each of the `copies`, a range."""
        A, _, _, B, _, _, _, _ = system
        sources, Ks, variances, precisions, covs, K1s, diffuse_covs = gains
        _, gA, _, gQ, gB, _, gR, _, gP0 = out
        N = N1 = ahead = zero_matrix()
        step, last = len(rows) - 1, -1
        while step >= 0:
            t, source, repeats = rows[step], sources[step], 1
            if source == last and step % la.TIDY_EVERY == 0 and agree(N, ahead, tolerance):
                repeats = step - source + 1  # N has settled too, so these steps are all alike
            weight, last, ahead = -float(repeats * (copies[1] - copies[0])), source, N
            At, z, K = matrix(A, t), vector(B, t), vector(Ks, source)
            add_to(gQ, t, (0.5 * weight) * N)
            NA = N @ At
            N = symmetric(At.T @ NA)
            g = N @ K
            D = precisions[source] + dot(K, g)
            add_to(gR, t, 0.5 * weight * D)
            if len(covs):
                add_to(gA, t, weight * (NA @ matrix(covs, source)))
                add_to(gB, t, weight * (K - matrix(covs, source) @ g))
                if step < diffuse_steps:
                    NA = N1 @ At
                    N1 = symmetric(At.T @ NA)
                    g1 = N1 @ K
                    add_to(gA, t, weight * (NA @ matrix(diffuse_covs, step)))
                    add_to(gB, t, -weight * (matrix(diffuse_covs, step) @ g1))
                    D1 = dot(K, g1)
                    if variances[step] > 0.0 and precisions[step] == 0.0:
                        D1 += 1.0 / variances[step] + 2.0 * dot(vector(K1s, step), g)
                        g1 = g1 + N @ vector(K1s, step)
                    N1 = N1 - g1 @ z.T + z @ (D1 * z - g1).T
            N = N - g @ z.T + z @ (D * z - g).T
            step -= repeats
        for copy in range(copies[0], copies[1]):
            add_to(gP0, copy, -0.5 * N)

    passes = (covariances, means, means_back, covariances_back)
    forward, forward_means, back_means, back = (part(f, f"_{m}", _nrt=False) for f in passes)

    def every_sequence(
        y: ndarray, sequences: tuple, system: Arrays, room: Arrays, terms: ndarray, out: tuple
    ) -> float:
        (order, bounds, _), (differentiate, gradients), P0 = sequences, out, system[7]
        sources, numbers, vectors, matrices, U = room
        gains = Gains(
            sources, vectors[0], numbers[0], numbers[1], matrices[0], vectors[1], matrices[1]
        )
        filtered, total = (numbers[2], vectors[2, : matrices.shape[1]], terms), 0.0
        for g in range(len(bounds) - 1):
            rows, first = order[bounds[g] : bounds[g + 1]], 0
            while first < len(P0):
                end = first + _count_alike(y, rows, P0, first)
                logs, diffuse_steps = forward(y, rows, first, system, gains, U)
                for copy in range(first, end):
                    total -= 0.5 * (logs + forward_means(y, rows, copy, system, gains, filtered))
                    if not np.isfinite(total):
                        return -np.inf
                    if differentiate:
                        back_means(rows, copy, system, (gains, filtered), diffuse_steps, gradients)
                if differentiate:
                    back(rows, (first, end), system, gains, diffuse_steps, gradients)
                first = end
        return total

    within = part(every_sequence, f"_{m}", _nrt=False)

    def run(
        y: ndarray, sequences: tuple, system: Arrays, keep: bool, terms: ndarray, out: tuple
    ) -> float:
        n = sequences[2]  # pages that are never written cost no memory
        by_step = np.empty((3, n)), np.empty((3, n, m)), np.empty((2, n if keep else 0, m, m))
        room = (np.empty(n, np.int64), *by_step, np.empty((2, m, m)))
        return within(y, sequences, system, room, terms, out)

    return part(run, f"_{m}")
