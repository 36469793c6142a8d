"""Filtering, smoothing and drawing paths in logarithms, where no state's probability underflows."""

import math

import numpy as np

from bayesmodels.exact.hmm.vectors import normalize, pick
from bayesmodels.exact.jit import helper, kernel

_SAFE = 1e-200  # a sum this large has lost nothing that matters to underflow


@helper
def _log_inflow(logs: np.ndarray, A: np.ndarray, j: int) -> float:
    """log Σᵢ exp(logs[i]) A[i, j]."""
    top, mass = -np.inf, 0.0
    for i in range(len(logs)):
        if A[i, j] > 0 and logs[i] > -np.inf:
            term = logs[i] + math.log(A[i, j])
            if term > top:
                top, mass = term, mass * math.exp(top - term) + 1
            else:
                mass += math.exp(term - top)
    return top + math.log(mass) if mass else top


@kernel
def forward(
    table: np.ndarray, transition: np.ndarray, initial: np.ndarray, bounds: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """log p(y), and the states' log-probabilities before and after each observation, as (T, K).

    Those mean nothing if log p(y) is −inf.
    """
    K, T = table.shape
    predicted, filtered, weights = np.empty((T, K)), np.empty((T, K)), np.empty(K)
    value = 0.0
    for g in range(len(bounds) - 1):
        for t in range(bounds[g], bounds[g + 1]):
            for j in range(K):
                if t == bounds[g]:
                    predicted[t, j] = np.log(initial[j])
                elif len(transition) == 0:
                    predicted[t, j] = predicted[t - 1, j]
                else:
                    A, inflow = transition[t - 1 if len(transition) > 1 else 0], 0.0
                    for i in range(K):
                        inflow += weights[i] * A[i, j]
                    predicted[t, j] = (
                        math.log(inflow) if inflow > _SAFE else _log_inflow(filtered[t - 1], A, j)
                    )
                filtered[t, j] = predicted[t, j] + table[j, t]
            value += normalize(filtered[t], weights)
            if not abs(value) < np.inf:
                return -np.inf, predicted, filtered
    return value, predicted, filtered


@kernel
def expect(
    table: np.ndarray, transition: np.ndarray, initial: np.ndarray, bounds: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    """What `forward_backward.expect` gives, for any chain."""
    K, T = table.shape
    value, predicted, filtered = forward(table, transition, initial, bounds)
    smoothed, moves, first = np.zeros((K, T)), np.zeros(transition.shape), np.zeros(K)
    if value == -np.inf:
        return value, smoothed, moves, first
    for g in range(len(bounds) - 1):
        last = bounds[g + 1] - 1
        for k in range(K):
            smoothed[k, last] = math.exp(filtered[last, k])
        for t in range(last - 1, bounds[g] - 1, -1):
            at, mass = t if len(transition) > 1 else 0, 0.0
            for i in range(K):
                for j in range(K):
                    if transition[at, i, j] > 0 and smoothed[j, t + 1] > 0:
                        came = filtered[t, i] - predicted[t + 1, j] + math.log(transition[at, i, j])
                        move = math.exp(came) * smoothed[j, t + 1]
                        moves[at, i, j] += move
                        smoothed[i, t] += move
                mass += smoothed[i, t]
            for i in range(K):
                smoothed[i, t] /= mass  # 1 but for rounding, which must not build up
        for k in range(K):
            first[k] += smoothed[k, bounds[g]]
    return value, smoothed, moves, first


@kernel
def draw_path(
    filtered: np.ndarray, transition: np.ndarray, bounds: np.ndarray, uniforms: np.ndarray
) -> np.ndarray:
    """One joint draw of the states, backwards from `forward`'s filtered log-probabilities."""
    T, K = filtered.shape
    path, logs, weights = np.empty(T, np.int64), np.empty(K), np.empty(K)
    for g in range(len(bounds) - 1):
        for t in range(bounds[g + 1] - 1, bounds[g] - 1, -1):
            for k in range(K):
                logs[k] = filtered[t, k]
                if len(transition) and t + 1 < bounds[g + 1]:
                    logs[k] += np.log(transition[t if len(transition) > 1 else 0, k, path[t + 1]])
            normalize(logs, weights)
            path[t] = pick(weights, uniforms[t])
    return path
