"""The adjoint of the filter: one backward sweep gives the gradient in every system matrix.

r is the gradient of the log-likelihood in the state's mean, and ½(r rᵀ − N) that in its
covariance; r1 and N1 are their terms in 1/κ. docs/methods/gradients.md has the derivation.
"""

import numpy as np
from numpy import ndarray

from bayesmodels.exact.jit import inlined, part
from bayesmodels.exact.kalman import algebra as la
from bayesmodels.exact.kalman.forward import Tape, pattern_changed
from bayesmodels.exact.kalman.system import Arrays


@inlined
def _back_through_entry(N: ndarray, Z: ndarray, j: int, g: ndarray, D: float) -> None:
    """N += D z zᵀ − z gᵀ − g zᵀ, which takes N back through one entry. It overwrites `g`."""
    la.add_outer(N, -1.0, g, 0, Z, j)
    for k in range(len(g)):
        g[k] = D * Z[j, k] - g[k]
    la.add_outer(N, 1.0, Z, j, g, 0)


@inlined
def _back_through_transition(N: ndarray, AT: ndarray, NA: ndarray, W: ndarray) -> None:
    """NA = N A, and then N = Aᵀ N A."""
    la.product(W, AT, N, False)
    la.transpose(NA, W)
    la.product(N, AT, NA, False)


@inlined
def _solve_transposed(L: ndarray, X: ndarray) -> None:
    """X = L⁻ᵀ X, which undoes `decorrelate` for a gradient."""
    for j in range(len(L) - 1, 0, -1):
        for k in range(j):
            for i in range(X.shape[1]):
                X[k, i] -= L[j, k] * X[j, i]


@inlined
def _steady_state_steps(step: int, arrays: Arrays, tape: Tape, moments: bool, sums: Arrays) -> int:
    """Take r alone back to the first step of the filter's steady state, and return that step.

    `sums` gets Σ r rᵀ, Σ r meanᵀ (if `moments`), Σ u uᵀ, Σ r, and in its first column Σ u.
    """
    At, Z, K, r, work, u = arrays
    rr, rm, uu, r_sum, u_sum = sums
    (p, m), source = Z.shape, tape.source[step + 1]
    la.clear(rr)
    la.clear(rm)
    la.clear(uu)
    la.clear(u_sum)
    for i in range(m):
        r_sum[i] = 0.0
    while step > source:
        at = np.uintp(step)  # skips the negative-index check
        for i in range(m):
            work[i] = r[i]
            r_sum[i] += r[i]
        la.add_outer(rr, 1.0, work, 0, work, 0)
        if moments:
            la.add_outer(rm, 1.0, work, 0, tape.mean, step)
        la.row_product(r, work, 0, At)
        for j in range(p - 1, -1, -1):
            u[j, 0] = tape.innovation[at, j] * tape.precision[np.uintp(source), j] - la.dot(K, j, r)
            for i in range(m):
                r[i] += Z[j, i] * u[j, 0]
        for j in range(p):
            u_sum[j, 0] += u[j, 0]
            for k in range(p):
                uu[j, k] += u[j, 0] * u[k, 0]
        step -= 1
    return step


@part
def adjoint(
    y: ndarray,
    rows: ndarray,
    copy: int,
    system: Arrays,
    tape: Tape,
    diffuse_steps: int,
    out: Arrays,
) -> None:
    """Add one sequence's gradients to those arrays of `out` that are not empty."""
    A, _, _, B, _, R, _, _ = system
    gy, gA, gc, gQ, gB, gd, gR, ga0, gP0 = out
    _, p, m = B.shape
    r, r1, s = np.empty((m,)), np.empty((m,)), np.empty((m,))
    g, g1, work = np.empty((m,)), np.empty((m,)), np.empty((m,))
    N, N1, after, AT = np.empty((m, m)), np.empty((m, m)), np.empty((m, m)), np.empty((m, m))
    NA, NA1, W, NAP = np.empty((m, m)), np.empty((m, m)), np.empty((m, m)), np.empty((m, m))
    P, Pinf, K, Z = np.empty((m, m)), np.empty((m, m)), np.empty((p, m)), np.empty((p, m))
    C, G, GN, GB = np.empty((p, m)), np.empty((p, m)), np.empty((p, m)), np.empty((p, m))
    At, u, D, Dt = np.empty((m, m)), np.empty((p, 1)), np.empty((p, p)), np.empty((p, p))
    L, Z_all, h_all = np.empty((p, p)), np.empty((1, p, m)), np.empty((p,))

    first, n = copy * p, len(rows)
    moments = gA.size > 0 or gB.size > 0
    for i in range(m):
        r[i] = r1[i] = 0.0
    la.clear(N)
    la.clear(N1)
    steady = correlated = False  # steady: N has converged, and so has all that depends on it
    summable = gy.size == 0 and gB.size == 0 and len(gc) <= 1 and len(gd) <= 1
    step = n
    while step > 0:
        step -= 1
        if steady and summable and not correlated:
            # Sum over the steps of the steady state, then turn the sums into gradients.
            start = step
            step = _steady_state_steps(
                step, (At, Z, K, r, work, u), tape, gA.size > 0, (W, NA1, Dt, g, C)
            )
            if gA.size:
                la.product(N1, At, P, False)
                la.product(NA1, W, N1, True)
                la.clear(N1)
            for i in range(m):
                for k in range(m):
                    if gA.size:
                        gA[0, i, k] += NA1[i, k] - (start - step) * NAP[i, k]
                    if gQ.size:
                        gQ[0, i, k] += 0.5 * (W[i, k] - (start - step) * after[i, k])
                if gc.size:
                    gc[0, i] += g[i]
            for j in range(p):
                for k in range(p if gR.size else 0):
                    gR[0, j, k] += 0.5 * (Dt[j, k] - (start - step) * D[j, k])
                if gd.size:
                    gd[0, j] += C[j, 0]
        t, source = rows[step], tape.source[step]
        last, diffuse = step == n - 1, step < diffuse_steps
        shared = not last and source == tape.source[step + 1]
        steady = shared and step < n - 2 and (steady or la.has_converged(N, after))
        if not shared:
            if last or len(B) > 1 or len(R) > 1 or pattern_changed(y, t, rows[step + 1], first, p):
                correlated = la.decorrelate(y, t, first, B, R, L, Z_all[0], h_all)
                la.load(Z_all, 0, Z)
            la.load(tape.gain, source, K)
            if moments:
                la.load(tape.cov, source, P)
                if diffuse:
                    la.load(tape.diffuse_cov, step, Pinf)

        # Back through the transition from this step to the next.
        if last or len(A) > 1:
            la.load(A, t if len(A) > 1 else 0, At)
            la.transpose(AT, At)
        if not steady:
            la.assign(after, N)
            _back_through_transition(N, AT, NA, W)
            if step % la.TIDY_EVERY == 0:
                la.symmetrise(N)
            if diffuse:
                _back_through_transition(N1, AT, NA1, W)
                la.symmetrise(N1)
            if gA.size:
                la.product(NAP, NA, P, False)
                if diffuse:
                    la.product(NAP, NA1, Pinf, True)
        for i in range(m):
            work[i] = r[i]
        la.row_product(r, work, 0, At)
        if diffuse:
            for i in range(m):
                g[i] = r1[i]
            la.row_product(r1, g, 0, At)
        if moments:
            for i in range(m):  # the smoothed state
                s[i] = tape.mean[step, i] + la.dot(P, i, r)
                if diffuse:
                    s[i] += la.dot(Pinf, i, r1)
        if gA.size:
            la.accumulate(gA, t if len(gA) > 1 else 0, 1.0, work, s, NAP)
        if gQ.size:
            la.accumulate(gQ, t if len(gQ) > 1 else 0, 0.5, work, work, after)
        if gc.size:
            at = t if len(gc) > 1 else 0
            for i in range(m):
                gc[at, i] += work[i]

        # G holds the gains of the whole row, and GB = G (N P − I).
        if gB.size and not steady:
            la.assign(G, K)
            for j in range(1, p):
                for i in range(m):
                    work[i] = Z[j, i]
                for k in range(j):
                    overlap = la.dot(G, k, work)
                    for i in range(m):
                        G[k, i] -= overlap * K[j, i]
            for j in range(p):
                for i in range(m):
                    GB[j, i] = -G[j, i]
            la.product(GN, G, N, False)
            la.product(GB, GN, P, True)
            if diffuse:
                la.product(GN, G, N1, False)
                la.product(GB, GN, Pinf, True)
            if correlated:
                _solve_transposed(L, GB)

        # Back through the row's entries. D is the covariance of u, and C[k] that of r and u[k].
        for j in range(p - 1, -1, -1):
            v, precision = tape.innovation[step, j], tape.precision[source, j]
            u[j, 0] = v * precision - la.dot(K, j, r)
            if not steady:
                la.row_product(g, K, j, N)
                D[j, j] = precision + la.dot(K, j, g)
                if diffuse:
                    infinite = tape.diffuse_precision[step, j]
                    la.row_product(g1, K, j, N1)
                    u1, D1 = v * infinite - la.dot(K, j, r1), infinite + la.dot(K, j, g1)
                    for i in range(m if infinite > 0.0 else 0):
                        K1 = tape.diffuse_gain[step, j, i]
                        u1 -= K1 * r[i]
                        D1 += 2.0 * K1 * g[i]
                        for k in range(m):
                            g1[k] += K1 * N[i, k]
                    for i in range(m):
                        r1[i] += Z[j, i] * u1
                    _back_through_entry(N1, Z, j, g1, D1)
                if gR.size and p > 1:
                    for i in range(m):
                        work[i] = K[j, i]
                        C[j, i] = Z[j, i] * D[j, j] - g[i]
                    for k in range(j + 1, p):
                        D[j, k] = D[k, j] = -la.dot(C, k, work)
                        for i in range(m):
                            C[k, i] += Z[j, i] * D[j, k]
                _back_through_entry(N, Z, j, g, D[j, j])
            for i in range(m):
                r[i] += Z[j, i] * u[j, 0]
        if correlated:
            _solve_transposed(L, u)
            if gR.size and not steady:
                _solve_transposed(L, D)
                la.transpose(Dt, D)
                _solve_transposed(L, Dt)
                la.assign(D, Dt)

        for j in range(p):
            if gy.size:
                gy[t, first + j] = -u[j, 0]
            if gd.size:
                gd[t if len(gd) > 1 else 0, j] += u[j, 0]
            if gB.size:
                at = t if len(gB) > 1 else 0
                for i in range(m):
                    gB[at, j, i] += u[j, 0] * s[i] + GB[j, i]
            if gR.size:
                at = t if len(gR) > 1 else 0
                for k in range(p):
                    gR[at, j, k] += 0.5 * (u[j, 0] * u[k, 0] - D[j, k])

    for i in range(m):
        if ga0.size:
            ga0[copy, i] += r[i]
        for k in range(m if gP0.size else 0):
            gP0[copy, i, k] += 0.5 * (r[i] * r[k] - N[i, k])
