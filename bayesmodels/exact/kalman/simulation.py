"""Forward draws of states and observations."""

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from bayesmodels.exact.jit import kernel, part
from bayesmodels.exact.kalman.algebra import factorise
from bayesmodels.exact.kalman.square_root import DRAW, sweep
from bayesmodels.exact.kalman.system import Arrays, Sequences, System, checked_rows


def simulate(
    system: System[ndarray], data: Sequences, rng: Generator, known: ndarray | None = None
) -> tuple[ndarray, ndarray]:
    """States (T, k, m) and observations (T, k·p) for the rows of `data`, whose values go unused.

    Rows of `known`, (T, k, m), that are not NaN fix those states, and the rest follow from them.
    A diffuse start has no draws: it must be fixed, or the result is NaN.
    """
    shape = (len(data.y), *system.initial_mean.shape)
    states = np.full(shape, np.nan) if known is None else np.array(known, order="C")
    return states, _simulate(states, tuple(system), data.order, data.bounds, rng)


@part
def _add_noise(out: ndarray, root: ndarray, rank: int, rng: Generator) -> None:
    for row in range(abs(rank)):
        shock = rng.standard_normal() if rank > 0 else np.nan
        for i in range(len(out)):
            out[i] += shock * root[row, i]


@part
def _affine(out: ndarray, matrices: ndarray, offsets: ndarray, t: int, x: ndarray) -> None:
    for i in range(len(out)):
        out[i] = offsets[t if len(offsets) > 1 else 0, i]
        for j in range(len(x)):
            out[i] += matrices[t if len(matrices) > 1 else 0, i, j] * x[j]


@kernel
def _simulate(
    states: ndarray, system: Arrays, order: ndarray, bounds: ndarray, rng: Generator
) -> ndarray:
    A, c, Q, B, d, R, a0, P0 = system
    (_, p, m), copies = B.shape, len(a0)
    y = np.empty((len(states), copies, p))
    Q_root, R_root, P_root = np.zeros((m, m)), np.zeros((p, p)), np.zeros((m, m))
    rest = np.empty((max(m, p), max(m, p)))
    Q_rank, R_rank = factorise(Q, 0, Q_root, rest), factorise(R, 0, R_root, rest)
    for g in range(len(bounds) - 1):
        for step in range(bounds[g], bounds[g + 1]):
            t = order[step]
            if len(R) > 1:
                R_rank = factorise(R, t, R_root, rest)
            if len(Q) > 1 and step > bounds[g]:
                Q_rank = factorise(Q, order[step - 1], Q_root, rest)
            for copy in range(copies):
                state = states[t, copy]
                if np.isnan(state[0]):
                    if step > bounds[g]:
                        _affine(state, A, c, order[step - 1], states[order[step - 1], copy])
                        _add_noise(state, Q_root, Q_rank, rng)
                    else:
                        for i in range(m):
                            state[i] = np.nan if P0[copy, i, i] == np.inf else a0[copy, i]
                        _add_noise(state, P_root, factorise(P0, copy, P_root, rest), rng)
                _affine(y[t, copy], B, d, t, state)
                _add_noise(y[t, copy], R_root, R_rank, rng)
    return y.reshape(len(states), copies * p)


@kernel
def replicate(
    like: ndarray,
    A: ndarray,
    c: ndarray,
    Q: ndarray,
    B: ndarray,
    d: ndarray,
    R: ndarray,
    a0: ndarray,
    P0: ndarray,
    order: ndarray,
    bounds: ndarray,
    rng: Generator,
) -> ndarray:
    """A new series shaped as `like`, whose smoothed first state stands in for a diffuse start."""
    if len(like) == 0:
        raise ValueError("steps is needed, to say how many rows to draw")
    system = (A, c, Q, B, d, R, a0, P0)
    order, bounds = checked_rows(like, system, order, bounds)
    copies, m = a0.shape
    states = np.full((len(like), copies, m), np.nan)
    if np.isinf(P0).any():
        path, _, value = sweep(like, system, order, bounds, np.int64(DRAW), rng)
        for t in order[bounds[:-1]]:
            for copy in range(copies):
                for i in range(m):
                    if value == -np.inf or np.isnan(path[t, copy, i]):
                        raise ValueError(
                            "a diffuse start has no draws unless observed data determine it; give "
                            "initial_cov finite variances"
                        )
                    states[t, copy, i] = path[t, copy, i]
    return _simulate(states, system, order, bounds, rng)
