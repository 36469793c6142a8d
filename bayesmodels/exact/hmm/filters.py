"""One-step-ahead densities at many parameter values, with a filter in each lane of a vector.

`simulation.condition` is the plain version, in logarithms and for one value.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from bayesmodels.exact.hmm.forward_backward import LEAST_PREDICTED
from bayesmodels.exact.hmm.lanes import (
    LANES,
    all_at_most,
    every,
    larger,
    load,
    on_heap,
    on_stack,
    relative_to_largest,
    smaller,
    store,
    transpose,
    where,
)
from bayesmodels.exact.jit import helper, kernel

GROUP = 8
"""The number of points must be a multiple of this, which is one of `LANES` on any processor."""


@helper
def _to_lanes(points: np.ndarray, first: int, vectors: np.ndarray) -> None:
    """Make a vector of each column of the `LANES` rows from `first` on."""
    N = points.shape[1]
    for n in range(0, N - N % LANES, LANES):
        transpose(points, first * N + n, N, vectors, n * LANES, LANES)
    for n in range(N - N % LANES, N):
        for lane in range(LANES):
            vectors[n * LANES + lane] = points[first + lane, n]


@helper
def _from_lanes(points: np.ndarray, first: int, vectors: np.ndarray) -> None:
    """The inverse of `_to_lanes`."""
    N = points.shape[1]
    for n in range(0, N - N % LANES, LANES):
        transpose(vectors, n * LANES, LANES, points, first * N + n, N)
    for n in range(N - N % LANES, N):
        for lane in range(LANES):
            points[first + lane, n] = vectors[n * LANES + lane]


@cache
def rescaled_for(size: int) -> Callable[..., bool]:
    """A kernel for each entry's density given those before, as `masses` · exp(`tops`).

    Each argument but `bounds` has one flattened row for each point. A table has the steps of y's
    first column, then those of the next. The kernel also replaces each of `uniforms` by a draw of
    that entry's state, given the entries before. It returns False where underflow may have spoiled
    the results, and logarithms must serve instead. Its loops are unrolled for `size` states; 0
    serves any number.
    """
    vectors = on_stack(size) if size else on_heap

    def rescaled(
        tables: np.ndarray,
        transitions: np.ndarray,
        initials: np.ndarray,
        bounds: np.ndarray,
        uniforms: np.ndarray,
        masses: np.ndarray,
        tops: np.ndarray,
    ) -> bool:
        T, entries = bounds[len(bounds) - 1], uniforms.shape[1]
        K = size if size else tables.shape[1] // entries
        table, A = on_heap(tables.shape[1]), on_heap(transitions.shape[1])
        initial, uniform, spare = on_heap(initials.shape[1]), on_heap(entries), on_heap(entries)
        now, ahead = vectors(K), vectors(K)
        stride, P = K * K if transitions.shape[1] > K * K else 0, entries // T
        lowest, check = every(1.0), every(0.0)  # `check` stays at most 0 unless it meets a NaN
        for first in range(0, len(tables), LANES):
            _to_lanes(tables, first, table)
            _to_lanes(transitions, first, A)
            _to_lanes(initials, first, initial)
            _to_lanes(uniforms, first, uniform)
            for at in range(entries):
                top, below = relative_to_largest(table, at, entries, K)
                check = check + below
                store(spare, at, top)
            _from_lanes(tops, first, spare)
            for g in range(len(bounds) - 1):
                for k in range(K):
                    store(ahead, k, load(initial, (g * K if initials.shape[1] > K else 0) + k))
                for t in range(bounds[g], bounds[g + 1]):
                    factor = every(1.0)
                    for k in range(K):
                        store(now, k, load(ahead, k))
                    for column in range(P):
                        at, state = column * T + t, every(-1.0)
                        passed, mass = every(0.0), every(-0.0)
                        for k in range(K):
                            share = load(now, k) * factor
                            lowest = smaller(lowest, share)
                            state = where(
                                larger(passed - load(uniform, at), 0.0), state, state + 1.0
                            )
                            passed = passed + share
                            store(now, k, share * load(table, k * entries + at))
                            mass = mass + load(now, k)
                        store(uniform, at, state)
                        store(spare, at, mass)
                        factor = 1.0 / mass
                    if not transitions.shape[1]:
                        continue
                    for j in range(K):
                        inflow = every(-0.0)
                        for i in range(K):
                            inflow = inflow + load(now, i) * load(A, t * stride + i * K + j)
                        store(ahead, j, inflow * factor)
            _from_lanes(masses, first, spare)
            _from_lanes(uniforms, first, uniform)
        return all_at_most(LEAST_PREDICTED, lowest) and all_at_most(check, 0.0)

    return kernel(rescaled, f"_{size}")
