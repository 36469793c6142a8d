"""The most probable path of states."""

from collections.abc import Callable
from functools import cache

import numpy as np

from bayesmodels.exact.jit import kernel, on_stack


@cache
def viterbi_for(size: int) -> Callable[..., tuple[float, np.ndarray]]:
    """The kernel, with its loops unrolled for `size` states; 0 serves any number."""
    vector, pointer = (on_stack(size), np.uint8) if size else (np.empty, np.uint32)

    def viterbi(
        table: np.ndarray, log_transition: np.ndarray, log_initial: np.ndarray, bounds: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """The path's log joint density with y, and the path. Ties go to the lower state."""
        K, T = size if size else len(table), table.shape[1]
        came_from, path = np.empty((T, K), pointer), np.empty(T, np.int64)
        score, reach, value = vector((K,)), vector((K,)), 0.0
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
                        source = max(source, i * (candidate > best))  # no branch to mispredict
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

    return kernel(viterbi, f"_{size}")
