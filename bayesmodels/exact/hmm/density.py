"""log p(y) with its gradients, as one kernel for a sampler to call.

These take rows in the user's order. `order` lists them sequence by sequence, and it and `bounds`
are empty for a single sequence. An empty `initial` stands for the stationary distribution.

A kernel holds only the code that its arguments' shapes may need: whether the transition `varies` in
time, and whether the start `may_be_stationary`.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from bayesmodels.exact.hmm import forward_backward, logistic, logspace, memory, stretches
from bayesmodels.exact.hmm.emissions import Kernels, variant
from bayesmodels.exact.hmm.forward_backward import (
    MOST_UNROLLED,
    Expectation,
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

MEMORY = -2
"""In place of a number of states, asks for the kernel whose table has a row for each history."""


@inlined
def row_at(order: np.ndarray, t: int) -> int:
    return order[t] if len(order) else t


@part
def by_step(rows: np.ndarray, order: np.ndarray) -> np.ndarray:
    """(row, column) in the user's order, as (column, step) in the kernels'."""
    out = np.empty((rows.shape[1], len(rows)))
    if rows.shape[1] == 1 and not len(order):  # the commonest case, as a loop that vectorises
        for t in range(len(rows)):
            out[0, t] = rows[t, 0]
        return out
    for j in range(rows.shape[1]):
        for t in range(len(rows)):
            out[j, t] = rows[row_at(order, t), j]
    return out


@part
def by_row(steps: np.ndarray, order: np.ndarray) -> np.ndarray:
    """The inverse of `by_step`."""
    out = np.empty((steps.shape[1], len(steps)))
    for j in range(len(steps)):
        for t in range(len(out)):
            out[row_at(order, t), j] = steps[j, t]
    return out


@part
def edges_of(T: int, bounds: np.ndarray) -> np.ndarray:
    edges = np.zeros(max(len(bounds), 2), np.int64)
    for g in range(1, len(edges)):
        edges[g] = bounds[g] if len(bounds) else T
    return edges


@part
def arrange_logistic(
    weights: np.ndarray, initial: np.ndarray, x: np.ndarray, order: np.ndarray, bounds: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """`arrange` for transitions that depend on `x`: the matrices, start, bounds and design."""
    if len(order) and len(order) != len(x):
        raise ValueError("groups must have one label for each row of x")
    design, edges = logistic.entering(by_step(x, order)), edges_of(len(x), bounds)
    A = logistic.matrices(weights, design)
    return A, initial.copy() if len(initial) else logistic.starts(A, edges), edges, design


@part
def arrange(
    T: int, transition: np.ndarray, initial: np.ndarray, order: np.ndarray, bounds: np.ndarray
) -> tuple[np.ndarray, np.ndarray, bool]:
    """The transitions and bounds in the kernels' layout; and whether those rows are a chain's."""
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
    return moves, edges_of(T, bounds), valid


@kernel
def chain_gradients(
    transition: np.ndarray,
    start: np.ndarray,
    moves: np.ndarray,
    first: np.ndarray,
    order: np.ndarray,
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
    return d_transition, d_start


@kernel
def through_stationary(
    transition: np.ndarray, start: np.ndarray, d_transition: np.ndarray, d_start: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`chain_gradients`' results if the start is stationary, and so moves with the transitions."""
    through = stationary_pullback(transition[0], start, d_start)
    for i in range(len(start)):
        for j in range(len(start)):
            d_transition[0, i, j] += through[i, j]
    return d_transition, np.empty(0)


def unrolled(states: int | None) -> int:
    """The `size` to specialise a kernel on: the number of states if they are few, or else 0."""
    return states if states is not None and states <= MOST_UNROLLED else 0


def expectation(size: int, varies: bool) -> Callable[..., Expectation]:
    """The E-step's kernel for a `size`, and for a transition that `varies` in time, or may.

    Except for a mixture, a value of NaN asks for `logspace.expect` instead. The densities
    make that call themselves, since Numba optimises a function again in each caller above it.
    """
    if size < 0:
        return expect_independent if size == INDEPENDENT else memory.rescaled
    return (forward_backward if varies else stretches).rescaled_for(size)


def _variant(size: int, varies: bool, may_be_stationary: bool) -> str:
    name = {INDEPENDENT: "_independent", MEMORY: "_memory"}.get(size, f"_{size}")
    return name + "_varying" * varies + "_stationary" * may_be_stationary


@cache
def table_density(size: int, varies: bool, may_be_stationary: bool) -> Density:
    """The kernel for any emission, given its table as (row, state)."""
    expect, has_memory = expectation(size, varies), size == MEMORY

    def density(
        rows: np.ndarray,
        transition: np.ndarray,
        initial: np.ndarray,
        order: np.ndarray,
        bounds: np.ndarray,
        wanted: int,
    ) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
        T, K = rows.shape
        if transition.shape[1] != transition.shape[2] or not (
            has_memory or transition.shape[1] == K
        ):
            raise ValueError("transition and emission must have the same number of states")
        A, edges, valid = arrange(T, transition, initial, order, bounds)
        start = stationary(A[0]) if may_be_stationary and not len(initial) else initial
        if not (valid and is_distribution(start)):
            return (
                -np.inf,
                np.zeros(rows.shape),
                np.zeros(transition.shape),
                np.zeros(initial.shape),
            )
        table = by_step(rows, order)
        value, smoothed, moves, first = expect(table, A, start, edges)
        if value != value:
            value, smoothed, moves, first = logspace.expect(table, A, start, edges)
        d_A, d_start = chain_gradients(A, start, moves, first, order)
        if may_be_stationary and not len(initial):
            d_A, d_start = through_stationary(A, start, d_A, d_start)
        return value, by_row(smoothed, order), d_A, d_start

    return kernel(density, f"_table{_variant(size, varies, may_be_stationary)}")


@cache
def logistic_density(size: int) -> Density:
    """`table_density` with the weights and covariates of `logistic` in place of the transitions."""
    expect = expectation(size, True)

    def density(
        rows: np.ndarray,
        weights: np.ndarray,
        initial: np.ndarray,
        x: np.ndarray,
        order: np.ndarray,
        bounds: np.ndarray,
        wanted: int,
    ) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
        if len(x) != len(rows):
            raise ValueError("x must have one row for each row of y")
        if len(initial) and not is_distribution(initial):
            return -np.inf, np.zeros(rows.shape), np.zeros(weights.shape), np.zeros(initial.shape)
        A, start, edges, design = arrange_logistic(weights, initial, x, order, bounds)
        table = by_step(rows, order)
        value, smoothed, moves, first = expect(table, A, start, edges)
        if value != value:
            value, smoothed, moves, first = logspace.expect(table, A, start, edges)
        d_weights, d_start = logistic.pullback(
            design, A, start, edges, moves, first, len(initial) == 0
        )
        return value, by_row(smoothed, order), d_weights, d_start

    return kernel(density, f"_logistic{_variant(size, False, False)}")


@cache
def emission_density(
    kernels: Kernels, count: int, size: int, varies: bool, may_be_stationary: bool
) -> Density:
    """The kernel for a compiled emission, which has `count` parameters.

    It takes (rows, *parameters, transition, initial, order, bounds, wanted). It has no gradient in
    the rows, and returns them in its place.
    """
    expect, is_chain = expectation(size, varies), size != INDEPENDENT
    tabulate, pullback = kernels.table, kernels.pullback

    def density(rows: np.ndarray, *arguments: np.ndarray) -> tuple[float | np.ndarray, ...]:
        parameters = arguments[:count]
        transition, initial, order, bounds, _ = arguments[count:]
        A, edges, valid = arrange(len(rows), transition, initial, order, bounds)
        start = stationary(A[0]) if may_be_stationary and not len(initial) else initial
        valid &= is_distribution(start)
        y = by_step(rows, order)
        table = tabulate(y, *parameters)
        value, smoothed, moves, first = (
            expect(table, A, start, edges) if valid else impossible(table, A, start)
        )
        if is_chain and value != value:
            value, smoothed, moves, first = logspace.expect(table, A, start, edges)
        gradients = pullback(y, smoothed, *parameters)
        if value > -np.inf:
            chain = chain_gradients(A, start, moves, first, order)
            if may_be_stationary and not len(initial):
                chain = through_stationary(A, start, *chain)
        else:
            chain = np.zeros(A.shape), np.zeros(initial.shape)
            for gradient in gradients:
                gradient.fill(0.0)
        return value, rows, *gradients, *chain

    return kernel(density, variant(kernels) + _variant(size, varies, may_be_stationary))


@cache
def table_by_row(kernels: Kernels) -> Density:
    """A compiled emission's table as (row, state), from (rows, *parameters), in a tuple."""
    tabulate = kernels.table

    def table(rows: np.ndarray, *parameters: np.ndarray) -> tuple[np.ndarray]:
        order = np.empty(0, np.int64)
        return (by_row(tabulate(by_step(rows, order), *parameters), order),)

    return kernel(table, variant(kernels))


@cache
def pullback_by_row(kernels: Kernels) -> Density:
    """Its gradients in the parameters, from (rows, weights, *parameters)."""
    pull = kernels.pullback

    def pullback(
        rows: np.ndarray, weights: np.ndarray, *parameters: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        order = np.empty(0, np.int64)
        return pull(by_step(rows, order), by_step(weights, order), *parameters)

    return kernel(pullback, variant(kernels))
