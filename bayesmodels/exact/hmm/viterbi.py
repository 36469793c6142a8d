"""The most probable path of states."""

import numpy as np

from bayesmodels.exact.jit import kernel


@kernel
def viterbi(
    table: np.ndarray, log_transition: np.ndarray, log_initial: np.ndarray, bounds: np.ndarray
) -> tuple[float, np.ndarray]:
    """The path's log joint density with y, and the path. Ties go to the lower state."""
    K, T = table.shape
    came_from, path = np.empty((T, K), np.int32), np.empty(T, np.int64)
    score, reach, value = np.empty(K), np.empty(K), 0.0
    for g in range(len(bounds) - 1):
        begin, end = max(bounds[g], 0), bounds[g + 1]
        for k in range(K):
            score[k] = log_initial[k] + table[k, begin]
        for t in range(begin + 1, end):
            at = t - 1 if len(log_transition) > 1 else 0
            for j in range(K):
                best, source = score[0] + log_transition[at, 0, j], 0
                for i in range(1, K):
                    candidate = score[i] + log_transition[at, i, j]
                    source += (i - source) * (candidate > best)  # no branch to mispredict
                    best = candidate if candidate > best else best
                reach[j], came_from[t, j] = best, source
            for k in range(K):
                score[k] = reach[k] + table[k, t]
        state = 0
        for k in range(K):
            state = k if score[k] > score[state] else state
        value += score[state]
        for t in range(end - 1, begin, -1):
            path[t] = state
            state = came_from[t, state]
        path[begin] = state
    return value, path
