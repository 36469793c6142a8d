"""The most probable path of states."""

from collections.abc import Callable
from functools import cache

import numpy as np

from bayesmodels.exact.hmm.vectors import moves_into, start_of
from bayesmodels.exact.jit import kernel, on_stack


@cache
def viterbi_for(size: int) -> Callable[..., tuple[float, np.ndarray]]:
    """The kernel, with its loops unrolled for `size` states; 0 serves any, and histories too."""
    vector, pointer = (on_stack(size), np.uint8) if size else (np.empty, np.uint32)

    def viterbi(
        table: np.ndarray, log_transition: np.ndarray, log_initial: np.ndarray, bounds: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """The path's log joint density with y, and the path. Ties go to the lower state."""
        K, T = size if size else len(table), table.shape[1]
        states = size if size else log_transition.shape[1]
        links = moves_into(K, states)
        came_from, path = np.empty((T, K), pointer), np.empty(T, np.int64)
        score, reach, value = vector((K,)), vector((K,)), 0.0
        for g in range(len(bounds) - 1):
            begin, end = max(bounds[g], 0), bounds[g + 1]
            for k in range(K):
                first = log_initial[start_of(log_initial, g, states) + k] if k < states else -np.inf
                score[k] = first + table[k, begin]
            for t in range(begin + 1, end):
                at = t - 1 if len(log_transition) > 1 else 0
                for j in range(K):
                    best, source = -np.inf, 0
                    for i in range(states):
                        m, a, b = (
                            (i, i, j) if size else (links[j, i, 0], links[j, i, 1], links[j, i, 2])
                        )
                        candidate = score[m] + log_transition[at, a, b]
                        source = max(source, i * (candidate > best))  # no branch to mispredict
                        best = candidate if i == 0 or candidate > best else best
                    reach[j], came_from[t, j] = best, source
                for k in range(K):
                    score[k] = reach[k] + table[k, t]
            state = 0
            for k in range(K):
                state = k if score[k] > score[state] else state
            value += score[state]
            for t in range(end - 1, begin, -1):
                path[t] = state
                source = int(came_from[t, state])
                state = source if size else links[state, source, 0]
            path[begin] = state
        return value, path

    return kernel(viterbi, f"_{size}")
