"""The forward-backward recursion in rescaled probabilities: the likelihood and the E-step.

Rescaling fails if a state's predicted probability underflows and later data need that state. So
where a probability comes near underflow, it gives up, and its caller turns to `logspace`.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from bayesmodels.exact.hmm.vectors import dot, relative, start_of, total
from bayesmodels.exact.jit import kernel, on_stack, part

type Expectation = tuple[float, np.ndarray, np.ndarray, np.ndarray]
"""log p(y); P(state | y), (K, T); the expected moves, shaped like `transition`; and the expected
number of sequences that start in each state. The arrays are zero if y is impossible."""

MOST_UNROLLED = 16
_RESCALE, LEAST_PREDICTED, LEAST_MASS = 1e-30, 1e-100, 1e-130


@part
def impossible(table: np.ndarray, transition: np.ndarray, initial: np.ndarray) -> Expectation:
    return -np.inf, np.zeros(table.shape), np.zeros(transition.shape), np.zeros(len(initial))


@part
def _count_moves(transition: np.ndarray, alpha: np.ndarray, pull: np.ndarray) -> np.ndarray:
    K, T = alpha.shape
    moves = np.zeros(transition.shape)
    for i in range(K):
        for j in range(K):
            if len(transition) == 1:
                moves[0, i, j] = transition[0, i, j] * dot(alpha[i, : T - 1], pull[j, 1:])
            else:
                for t in range(T - 1):
                    moves[t, i, j] = transition[t, i, j] * alpha[i, t] * pull[j, t + 1]
    return moves


@cache
def rescaled_for(size: int) -> Callable[..., Expectation]:
    """A kernel for the E-step, whose value is NaN where `logspace.expect` must serve instead.

    Its loops are unrolled for `size` states; 0 serves any number.
    """
    vector = on_stack(size) if size else np.empty

    def rescaled(
        table: np.ndarray, transition: np.ndarray, initial: np.ndarray, bounds: np.ndarray
    ) -> Expectation:
        K, T = size if size else len(table), table.shape[1]
        emitted, scale = relative(table, np.zeros(K))
        value = total(scale)
        if not abs(value) < np.inf:
            return impossible(table, transition, initial)
        alpha, now, ahead = np.empty((K, T)), vector((K,)), vector((K,))
        flat, stride = transition.reshape(-1), K * K if len(transition) > 1 else 0
        lowest = 1.0
        for g in range(len(bounds) - 1):
            begin, end = max(bounds[g], 0), bounds[g + 1]  # max spares the checks for a negative t
            for k in range(K):
                ahead[k] = initial[start_of(initial, g, K) + k]
            for t in range(begin, end):
                mass, factor = 0.0, 1.0
                for k in range(K):
                    now[k] = ahead[k] * emitted[k, t]
                    mass += now[k]
                if mass < _RESCALE or t == end - 1:
                    if mass < LEAST_MASS:
                        return np.nan, table, transition, initial
                    value += math.log(mass)
                    factor = 1 / mass
                    for k in range(K):
                        now[k] *= factor
                scale[t] = factor
                A, least = flat[t * stride :], 1.0
                for j in range(K):
                    alpha[j, t] = now[j]
                    inflow = now[0] * A[j]
                    for i in range(1, K):
                        inflow += now[i] * A[i * K + j]
                    ahead[j] = inflow
                    least = inflow if inflow < least else least
                lowest = least if least < lowest else lowest
        if lowest < LEAST_PREDICTED:
            return np.nan, table, transition, initial

        smoothed, first, pull = np.empty((K, T)), np.zeros(len(initial)), emitted
        for g in range(len(bounds) - 1):
            begin, end = max(bounds[g], 0), bounds[g + 1]
            for k in range(K):
                ahead[k] = 1.0
            for t in range(end - 1, begin, -1):
                for k in range(K):
                    smoothed[k, t] = alpha[k, t] * ahead[k]
                    now[k] = emitted[k, t] * scale[t] * ahead[k]
                    pull[k, t] = now[k]
                A = flat[(t - 1) * stride :]
                for i in range(K):
                    outflow = A[i * K] * now[0]
                    for j in range(1, K):
                        outflow += A[i * K + j] * now[j]
                    ahead[i] = outflow
            for k in range(K):
                smoothed[k, begin] = alpha[k, begin] * ahead[k]
                first[start_of(initial, g, K) + k] += smoothed[k, begin]
                pull[k, begin] = 0.0  # nothing moves from one sequence into the next
        return value, smoothed, _count_moves(transition, alpha, pull), first

    return kernel(rescaled, f"_{size}")


@kernel
def expect_independent(
    table: np.ndarray, transition: np.ndarray, weights: np.ndarray, bounds: np.ndarray
) -> Expectation:
    """The E-step of a mixture, in which every step is a first step."""
    K, T = table.shape
    logs = np.empty(K)
    for k in range(K):
        logs[k] = np.log(weights[k])
    shares, top = relative(table, logs)
    value = total(top)
    if not abs(value) < np.inf:
        return impossible(table, transition, weights)
    mass, first, product = np.zeros(T), np.empty(K), 1.0
    for k in range(K):
        for t in range(T):
            mass[t] += shares[k, t]
    for t in range(T):  # each mass lies between 1 and K, so one logarithm serves many
        product *= mass[t]
        if product > 1e200:
            value, product = value + math.log(product), 1.0
    for k in range(K):
        for t in range(T):
            shares[k, t] /= mass[t]
        first[k] = total(shares[k])
    return value + math.log(product), shares, np.zeros(transition.shape), first
