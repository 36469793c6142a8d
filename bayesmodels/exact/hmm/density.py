"""log p(y) with its gradients, as one kernel for a sampler to call.

These take rows in the user's order. `order` lists them sequence by sequence, and it and `bounds`
are empty for a single sequence. An empty `initial` stands for the stationary distribution.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from bayesmodels.exact.hmm.emissions import Kernels, variant
from bayesmodels.exact.hmm.forward_backward import (
    MOST_UNROLLED,
    expect_for,
    expect_independent,
    impossible,
)
from bayesmodels.exact.hmm.stationary import stationary, stationary_pullback
from bayesmodels.exact.hmm.vectors import is_distribution
from bayesmodels.exact.jit import inlined, kernel, part

type Density = Callable[..., tuple[float | np.ndarray, ...]]
"""A kernel that returns log p(y), then its gradient in each float argument."""

NO_ORDER = np.empty(0, np.int64)
"""The `order`, and the `bounds`, of a single sequence."""

INDEPENDENT = -1
"""In place of a number of states, asks for a mixture's kernel."""


@inlined
def row_at(order: np.ndarray, t: int) -> int:
    return order[t] if len(order) else t


@part
def by_step(rows: np.ndarray, order: np.ndarray) -> np.ndarray:
    """(row, column) in the user's order, as (column, step) in the kernels'."""
    out = np.empty((rows.shape[1], len(rows)))
    for j in range(rows.shape[1]):
        for t in range(len(rows)):
            out[j, t] = rows[row_at(order, t), j]
    return out


@part
def arrange(
    T: int, transition: np.ndarray, initial: np.ndarray, order: np.ndarray, bounds: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
    """The transitions, start and bounds in the kernels' layout; and whether they are a chain's."""
    steps, K, _ = transition.shape
    if (steps > 1 and steps != T) or (len(order) and len(order) != T):
        raise ValueError("groups, and transitions that vary in time, must have one row per step")
    if len(initial) and len(initial) != K:
        raise ValueError("initial must have one entry for each state")
    moves, valid = np.empty(transition.shape), T > 0
    for t in range(steps):
        for i in range(K):
            for j in range(K):
                moves[t, i, j] = transition[row_at(order, t) if steps > 1 else 0, i, j]
            valid &= is_distribution(moves[t, i])
    start = initial.copy() if len(initial) else stationary(moves[0])
    edges = np.zeros(max(len(bounds), 2), np.int64)
    for g in range(1, len(edges)):
        edges[g] = bounds[g] if len(bounds) else T
    return moves, start, edges, valid and is_distribution(start)


@kernel
def chain_gradients(
    transition: np.ndarray,
    start: np.ndarray,
    moves: np.ndarray,
    first: np.ndarray,
    order: np.ndarray,
    is_stationary: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """The gradients in the transitions and the start: expected counts over probabilities.

    A probability of exactly zero is structural, and gets a gradient of zero.
    """
    steps, K, _ = transition.shape
    d_transition, d_start = np.empty(transition.shape), np.empty(K)
    for i in range(K):
        d_start[i] = first[i] / start[i] if first[i] else 0.0
        for t in range(steps):
            for j in range(K):
                slope = moves[t, i, j] / transition[t, i, j] if moves[t, i, j] else 0.0
                d_transition[row_at(order, t) if steps > 1 else 0, i, j] = slope
    if not is_stationary:
        return d_transition, d_start
    through = stationary_pullback(transition[0], start, d_start)
    for i in range(K):
        for j in range(K):
            d_transition[0, i, j] += through[i, j]
    return d_transition, np.empty(0)


def unrolled(states: int | None) -> int:
    """The `size` to specialise a kernel on: the number of states if they are few, or else 0."""
    return states if states is not None and states <= MOST_UNROLLED else 0


@cache
def table_density(size: int) -> Density:
    """The kernel for any emission, given its table as (row, state)."""
    expect = expect_for(size)

    def density(
        rows: np.ndarray,
        transition: np.ndarray,
        initial: np.ndarray,
        order: np.ndarray,
        bounds: np.ndarray,
        wanted: int,
    ) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
        T, K = rows.shape
        if transition.shape[1] != K or transition.shape[2] != K:
            raise ValueError("transition and emission must have the same number of states")
        A, start, edges, valid = arrange(T, transition, initial, order, bounds)
        d_rows = np.zeros(rows.shape)
        if not valid:
            return -np.inf, d_rows, np.zeros(transition.shape), np.zeros(initial.shape)
        value, smoothed, moves, first = expect(by_step(rows, order), A, start, edges)
        for k in range(K):
            for t in range(T):
                d_rows[row_at(order, t), k] = smoothed[k, t]
        d_A, d_start = chain_gradients(A, start, moves, first, order, len(initial) == 0)
        return value, d_rows, d_A, d_start

    return kernel(density, f"_table_{size}")


@cache
def emission_density(kernels: Kernels, count: int, size: int) -> Density:
    """The kernel for a compiled emission, which has `count` parameters.

    It takes (rows, *parameters, transition, initial, order, bounds, wanted). It has no gradient in
    the rows, and returns them in its place.
    """
    expect = expect_independent if size == INDEPENDENT else expect_for(size)
    tabulate, pullback = kernels.table, kernels.pullback

    def density(rows: np.ndarray, *arguments: np.ndarray) -> tuple[float | np.ndarray, ...]:
        parameters = arguments[:count]
        transition, initial, order, bounds, _ = arguments[count:]
        A, start, edges, valid = arrange(len(rows), transition, initial, order, bounds)
        y = by_step(rows, order)
        table = tabulate(y, *parameters)
        value, smoothed, moves, first = (
            expect(table, A, start, edges) if valid else impossible(table, A)
        )
        gradients = pullback(y, smoothed, *parameters)
        if value > -np.inf:
            chain = chain_gradients(A, start, moves, first, order, len(initial) == 0)
        else:
            chain = np.zeros(A.shape), np.zeros(initial.shape)
            for gradient in gradients:
                gradient.fill(0.0)
        return value, rows, *gradients, *chain

    return kernel(density, f"{variant(kernels)}_{'independent' if size == INDEPENDENT else size}")
