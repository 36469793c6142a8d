"""`forward_backward`'s recursion for one matrix of transitions, on several stretches at once.

The steps are cut into `LANES` stretches of equal length L, one for each lane of a vector. Step
lane · L + s has the *slot* s · LANES + lane, so that *row* s of the table is one vector for each
state. Any slots left over are padding: sequences of one step, whose table is 0.

A stretch starts from where its neighbour ends, which is not known yet. But a chain forgets its
start, so a short sweep from a guess finds the ends. Whole sweeps then follow until each stretch has
started from its neighbour's end, to rounding. That usually takes one, and at most `LANES`, since
each makes one more stretch exact. docs/hmm-gradient.md has the details.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from bayesmodels.exact.hmm.forward_backward import LEAST_MASS, LEAST_PREDICTED, Expectation
from bayesmodels.exact.hmm.lanes import (
    LANES,
    all_at_most,
    every,
    exp,
    from_next,
    from_previous,
    larger,
    load,
    log,
    on_heap,
    on_stack,
    smaller,
    store,
    summed,
    transpose,
    where,
)
from bayesmodels.exact.hmm.vectors import total
from bayesmodels.exact.jit import helper, kernel

_SAME = 1e-14  # the relative difference up to which a start is its neighbour's end


@helper
def _exchange(steps: np.ndarray, rows: np.ndarray, L: int, to_rows: bool) -> None:
    """Copy (K, T) to (L, K, LANES), with 0 for the padding; or else back."""
    K, T = steps.shape
    whole = max(T - (LANES - 1) * L, 0) // LANES * LANES
    for k in range(K):
        for s in range(0, whole, LANES):
            if to_rows:
                transpose(steps, k * T + s, L, rows, (s * K + k) * LANES, K * LANES)
            else:
                transpose(rows, (s * K + k) * LANES, K * LANES, steps, k * T + s, L)
        for s in range(whole, L):
            for lane in range(LANES):
                t, at = lane * L + s, (s * K + k) * LANES + lane
                if to_rows:
                    rows[at] = steps[k, t] if t < T else 0.0
                elif t < T:
                    steps[k, t] = rows[at]


@cache
def rescaled_for(size: int) -> Callable[..., Expectation]:
    """`forward_backward.rescaled_for(size)`, for one `transition` and one `initial`."""
    vectors = on_stack(size) if size else on_heap
    matrix = on_stack(size * size) if size else on_heap

    def rescaled(
        table: np.ndarray, transition: np.ndarray, initial: np.ndarray, bounds: np.ndarray
    ) -> Expectation:
        K, T = size if size else len(table), table.shape[1]
        L = (T + LANES - 1) // LANES
        failure = np.nan, table, transition, initial
        emitted, weights = on_heap(L * K), on_heap(L * K)
        alpha = on_heap((L + 1) * K)  # its row s + 1 is the others' row s
        scale, is_first = on_heap(L), on_heap(L)
        given, state, now = vectors(K), vectors(K), vectors(K)
        counts, short = matrix(K * K), min(L, 24 + L // 16)

        _exchange(table, emitted, L, True)
        logs, check = every(0.0), every(0.0)
        for s in range(L):
            top = every(-np.inf)
            for k in range(K):
                top = larger(top, load(emitted, s * K + k))
            for k in range(K):
                below = load(emitted, s * K + k) - top
                check = check + below
                store(emitted, s * K + k, exp(below))
            logs = logs + top
            store(is_first, s, 0.0)
        if not all_at_most(check, 0.0):  # NaN, or no state is possible
            return failure
        for g in range(len(bounds) - 1 + L * LANES - T):
            t = bounds[g] if g < len(bounds) else T + g + 1 - len(bounds)
            is_first[t % L * LANES + t // L] = 1.0

        for k in range(K):
            store(given, k, 1 / K)
        for sweep in range(LANES + 1):
            lowest = every(1.0)
            for k in range(K):
                store(state, k, load(given, k))
            for s in range(0 if sweep else L - short, L):
                mass = every(-0.0)
                for k in range(K):
                    predicted = where(load(is_first, s), initial[k], load(state, k))
                    store(now, k, predicted * load(emitted, s * K + k))
                    mass = mass + load(now, k)
                factor, least = 1.0 / mass, mass * (LEAST_PREDICTED / LEAST_MASS)
                for j in range(K):
                    inflow = every(-0.0)
                    for i in range(K):
                        inflow = inflow + load(now, i) * transition[0, i, j]
                    store(state, j, inflow * factor)
                    store(alpha, (s + 1) * K + j, load(now, j) * factor)
                    least = smaller(least, load(state, j))
                store(scale, s, factor)
                lowest = smaller(lowest, least)
            if not all_at_most(LEAST_PREDICTED, lowest):
                return failure
            settled = sweep > 0
            for k in range(K):
                old, new = load(given, k), from_previous(load(state, k), 1 / K)
                settled &= all_at_most(larger(new - old, old - new), _SAME * new)
                store(given, k, new)
            if settled:
                break

        product = every(1.0)
        for s in range(L):
            product = product * load(scale, s)
            if s == L - 1 or not all_at_most(product, 1e150):
                logs, product = logs - log(product), every(1.0)
        value = summed(logs) - (L * LANES - T) * math.log(total(initial))
        if not abs(value) < np.inf:
            return failure

        for k in range(K):
            store(alpha, k, from_previous(load(alpha, L * K + k), 1 / K))
            store(given, k, 1.0)
        for sweep in range(LANES + 1):
            for i in range(K):
                store(state, i, load(given, i))
            for m in range(K * K):
                store(counts, m, 0.0)
            for s in range((L if sweep else short) - 1, -1, -1):
                factor = where(load(is_first, s), 0.0, load(scale, s))
                for k in range(K):
                    store(weights, s * K + k, load(alpha, (s + 1) * K + k) * load(state, k))
                    store(now, k, load(emitted, s * K + k) * factor * load(state, k))
                for i in range(K):
                    before, outflow = load(alpha, s * K + i), load(is_first, s)
                    for j in range(K):
                        outflow = outflow + load(now, j) * transition[0, i, j]
                        store(counts, i * K + j, load(counts, i * K + j) + before * load(now, j))
                    store(state, i, outflow)
            mass, settled = every(0.0), sweep > 0  # 1 but for rounding, which must not build up
            for k in range(K):
                mass = mass + load(alpha, k) * load(state, k)
            for k in range(K):
                old, new = load(given, k), from_next(load(state, k) / mass, 1.0)
                settled &= all_at_most(larger(new - old, old - new), _SAME * new)
                store(given, k, new)
            if settled:
                break

        smoothed, moves, first = np.empty((K, T)), np.empty(transition.shape), np.empty(K)
        _exchange(smoothed, weights, L, False)
        for i in range(len(table)):
            for j in range(len(table)):
                moves[0, i, j] = transition[0, i, j] * summed(load(counts, i * K + j))
            first[i] = 0.0
            for g in range(len(bounds) - 1):
                first[i] += smoothed[i, bounds[g]]
        return value, smoothed, moves, first

    return kernel(rescaled, f"_{size}")
