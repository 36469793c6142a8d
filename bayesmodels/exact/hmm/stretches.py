"""`forward_backward`'s recursion for one matrix of transitions, on several stretches at once.

The steps are cut into `LANES` stretches of equal length L, one for each lane of a vector. So *row*
s holds the steps s, L + s, 2 L + s and so on, as one vector for each state. Any places left over at
the end are padding: sequences of one step, whose table is 0.

A stretch starts from where its neighbour ends, which is not known yet, so the first sweep starts
each from a guess. The next starts each from its neighbour's end. A chain forgets its start, so that
sweep soon merges with the one before, to rounding, and can stop there. If it does not, more follow.
Each makes one more stretch exact, so `LANES` always suffice.
docs/methods/hmm-gradient.md has the details.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from bayesmodels.exact.hmm.forward_backward import LEAST_MASS, LEAST_PREDICTED, Expectation
from bayesmodels.exact.hmm.lanes import (
    LANES,
    Lanes,
    all_at_most,
    every,
    from_next,
    from_previous,
    larger,
    load,
    log,
    on_heap,
    on_stack,
    relative_to_largest,
    smaller,
    store,
    summed,
    transpose,
    where,
)
from bayesmodels.exact.hmm.vectors import total
from bayesmodels.exact.jit import helper, inlined, kernel

_SAME = 1e-14  # the relative difference up to which two sweeps agree


@inlined
def _same(new: Lanes, old: Lanes) -> bool:
    return all_at_most(larger(new - old, old - new), _SAME * new)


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
        # One block, since malloc hands several large ones back to the system after every call.
        emitted, n = on_heap((3 * K + 2) * L + K), L * LANES
        beta, scale = emitted[K * n :], emitted[2 * K * n :]
        is_first, alpha = scale[n:], scale[2 * n :]  # alpha's row s + 1 is the others' row s
        state, now, counts = vectors(K), vectors(K), matrix(K * K)

        # The emissions, relative to each step's largest.
        _exchange(table, emitted, L, True)
        logs, check = every(0.0), every(0.0)
        for s in range(L):
            top, below = relative_to_largest(emitted, s * K, 1, K)
            logs, check = logs + top, check + below
            store(is_first, s, 0.0)
        if not all_at_most(check, 0.0):  # NaN, or no state is possible
            return failure
        for g in range(len(bounds) - 1 + n - T):  # the sequences, then the padding
            t = bounds[g] if g < len(bounds) else T + g + 1 - len(bounds)
            is_first[t % L * LANES + t // L] = 1.0

        # Forwards. `state` holds the predicted probabilities.
        lowest, merged = every(1.0), False
        for sweep in range(LANES):
            for k in range(K):
                store(state, k, from_previous(load(state, k), 1 / K) if sweep else every(1 / K))
            for s in range(L):
                mass = every(-0.0)
                for k in range(K):
                    predicted = where(load(is_first, s), initial[k], load(state, k))
                    store(now, k, predicted * load(emitted, s * K + k))
                    mass = mass + load(now, k)
                factor, least = 1.0 / mass, mass * (LEAST_PREDICTED / LEAST_MASS)
                merged = sweep > 0
                for j in range(K):
                    inflow = every(-0.0)
                    for i in range(K):
                        inflow = inflow + load(now, i) * transition[0, i, j]
                    store(state, j, inflow * factor)
                    least, filtered = smaller(least, load(state, j)), load(now, j) * factor
                    merged = merged and _same(filtered, load(alpha, (s + 1) * K + j))
                    store(alpha, (s + 1) * K + j, filtered)
                store(scale, s, factor)
                lowest = smaller(lowest, least)
                if merged:
                    break
            if not all_at_most(LEAST_PREDICTED, lowest):
                return failure
            if merged:
                break

        product = every(1.0)  # of many factors, so that one logarithm serves them all
        for s in range(L):
            product = product * load(scale, s)
            if s == L - 1 or not all_at_most(product, 1e150):
                logs, product = logs - log(product), every(1.0)
            store(scale, s, where(load(is_first, s), 0.0, load(scale, s)))  # no move leads there
        value = summed(logs) - (n - T) * math.log(total(initial))
        if not abs(value) < np.inf:
            return failure

        # Backwards. `state` holds beta, and `now` the pull.
        for k in range(K):
            store(alpha, k, from_previous(load(alpha, L * K + k), 1 / K))
            store(state, k, 1.0)
        for sweep in range(LANES):
            for s in range(L - 1, -1, -1):
                merged = sweep > 0
                for k in range(K):
                    merged = merged and _same(load(state, k), load(beta, s * K + k))
                    store(beta, s * K + k, load(state, k))
                    store(now, k, load(emitted, s * K + k) * load(scale, s) * load(state, k))
                if merged:
                    break
                for i in range(K):
                    outflow = load(is_first, s)
                    for j in range(K):
                        outflow = outflow + load(now, j) * transition[0, i, j]
                    store(state, i, outflow)
            if merged:
                break
            mass = every(0.0)  # 1 but for rounding, which would keep the sweeps from merging
            for k in range(K):
                mass = mass + load(alpha, k) * load(state, k)
            for k in range(K):
                store(state, k, from_next(load(state, k) / mass, 1.0))

        # The moves; and the smoothed probabilities, in place of beta.
        for m in range(K * K):
            store(counts, m, 0.0)
        for s in range(L):
            for k in range(K):
                later = load(beta, s * K + k)
                store(now, k, load(emitted, s * K + k) * load(scale, s) * later)
                store(beta, s * K + k, load(alpha, (s + 1) * K + k) * later)
            for i in range(K):
                before = load(alpha, s * K + i)
                for j in range(K):
                    store(counts, i * K + j, load(counts, i * K + j) + before * load(now, j))
        smoothed, moves, first = np.empty((K, T)), np.empty(transition.shape), np.empty(K)
        _exchange(smoothed, beta, L, False)
        for i in range(len(table)):
            for j in range(len(table)):
                moves[0, i, j] = transition[0, i, j] * summed(load(counts, i * K + j))
            first[i] = 0.0
            for g in range(len(bounds) - 1):
                first[i] += smoothed[i, bounds[g]]
        return value, smoothed, moves, first

    return kernel(rescaled, f"_{size}")
