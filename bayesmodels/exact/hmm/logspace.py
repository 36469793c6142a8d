"""Filtering, smoothing and drawing paths in logarithms, where no state's probability underflows.

The table may have a row for each history, and the results are then of histories too.
"""

import math

import numpy as np

from bayesmodels.exact.hmm.vectors import moves_into, normalize, pick, start_of
from bayesmodels.exact.jit import helper, kernel

_SAFE = 1e-200  # a sum this large has lost nothing that matters to underflow


@helper
def _log_inflow(logs: np.ndarray, A: np.ndarray, links: np.ndarray) -> float:
    """log Σᵢ exp(logs[i]) A[i, j], over the `links` into one j."""
    top, mass = -np.inf, 0.0
    for i in range(len(links)):
        before, chance = logs[links[i, 0]], A[links[i, 1], links[i, 2]]
        if chance > 0 and before > -np.inf:
            term = before + math.log(chance)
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
    (M, T), K = table.shape, transition.shape[1]
    predicted, filtered, weights = np.empty((T, M)), np.empty((T, M)), np.empty(M)
    value, links = 0.0, moves_into(M, K)
    for g in range(len(bounds) - 1):
        for t in range(bounds[g], bounds[g + 1]):
            for j in range(M):
                if t == bounds[g]:
                    predicted[t, j] = np.log(initial[start_of(initial, g, K) + j] if j < K else 0.0)
                elif len(transition) == 0:
                    predicted[t, j] = predicted[t - 1, j]
                else:
                    at, inflow = t - 1 if len(transition) > 1 else 0, 0.0
                    for i in range(K):
                        inflow += (
                            weights[links[j, i, 0]] * transition[at, links[j, i, 1], links[j, i, 2]]
                        )
                    if inflow > _SAFE:
                        predicted[t, j] = math.log(inflow)
                    else:
                        predicted[t, j] = _log_inflow(filtered[t - 1], transition[at], links[j])
                filtered[t, j] = predicted[t, j] + table[j, t]
            value += normalize(filtered[t], weights)
            if not abs(value) < np.inf:
                return -np.inf, predicted, filtered
    return value, predicted, filtered


@kernel
def expect(
    table: np.ndarray, transition: np.ndarray, initial: np.ndarray, bounds: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    """The E-step, as a `forward_backward.Expectation`, for any chain."""
    (M, T), K = table.shape, transition.shape[1]
    value, predicted, filtered = forward(table, transition, initial, bounds)
    smoothed, moves, first = np.zeros((M, T)), np.zeros(transition.shape), np.zeros(len(initial))
    if value == -np.inf:
        return value, smoothed, moves, first
    links = moves_into(M, K)
    for g in range(len(bounds) - 1):
        last = bounds[g + 1] - 1
        for k in range(M):
            smoothed[k, last] = math.exp(filtered[last, k])
        for t in range(last - 1, bounds[g] - 1, -1):
            at, mass = t if len(transition) > 1 else 0, 0.0
            for j in range(M):
                for i in range(K):
                    m, a, b = links[j, i, 0], links[j, i, 1], links[j, i, 2]
                    if transition[at, a, b] > 0 and smoothed[j, t + 1] > 0:
                        came = filtered[t, m] - predicted[t + 1, j] + math.log(transition[at, a, b])
                        move = math.exp(came) * smoothed[j, t + 1]
                        moves[at, a, b] += move
                        smoothed[m, t] += move
                        mass += move
            for m in range(M):
                smoothed[m, t] /= mass  # 1 but for rounding, which must not build up
        for k in range(K):
            first[start_of(initial, g, K) + k] += smoothed[k, bounds[g]]
    return value, smoothed, moves, first


@kernel
def draw_path(
    filtered: np.ndarray, transition: np.ndarray, bounds: np.ndarray, uniforms: np.ndarray
) -> np.ndarray:
    """One joint draw of the states, backwards from `forward`'s filtered log-probabilities."""
    (T, M), K = filtered.shape, transition.shape[1]
    path, links = np.empty(T, np.int64), moves_into(M, K)
    logs, weights, last_logs, last_weights = np.empty(K), np.empty(K), np.empty(M), np.empty(M)
    for g in range(len(bounds) - 1):
        for t in range(bounds[g + 1] - 1, bounds[g] - 1, -1):
            if len(transition) == 0 or t + 1 == bounds[g + 1]:
                for m in range(M):
                    last_logs[m] = filtered[t, m]
                normalize(last_logs, last_weights)
                path[t] = pick(last_weights, uniforms[t])
                continue
            at, j = t if len(transition) > 1 else 0, path[t + 1]
            for i in range(K):
                chance = transition[at, links[j, i, 1], links[j, i, 2]]
                logs[i] = filtered[t, links[j, i, 0]] + np.log(chance)
            normalize(logs, weights)
            path[t] = links[j, pick(weights, uniforms[t]), 0]
    return path
