"""The forward-backward recursion over histories, for observations that depend on earlier states.

A history has only K successors, so a step takes K^(p + 1) operations, and not the square of that.
"""

import math

import numpy as np

from bayesmodels.exact.hmm.forward_backward import Expectation, impossible
from bayesmodels.exact.hmm.vectors import relative, start_of, total
from bayesmodels.exact.jit import kernel

# A history's probability may underflow. Its beta says by how much the later data would have raised
# it, so within these limits nothing that matters has been lost.
_LEAST_MASS, _MOST_BETA = 1e-50, 1e200


@kernel
def rescaled(
    table: np.ndarray, transition: np.ndarray, initial: np.ndarray, bounds: np.ndarray
) -> Expectation:
    """What `forward_backward.rescaled_for`'s kernels give, with a probability for each history."""
    (M, T), K = table.shape, transition.shape[1]
    R = M // K  # how many histories there are without their oldest state
    emitted, top = relative(table, np.zeros(M))
    value = total(top)
    if not abs(value) < np.inf:
        return impossible(table, transition, initial)
    newest = np.empty(R, np.int64)
    for r in range(R):
        newest[r] = r % K

    alpha, kept, scale = np.zeros((T, M)), np.zeros((T, R)), np.empty(T)
    for g in range(len(bounds) - 1):
        for t in range(max(bounds[g], 0), bounds[g + 1]):
            if t == bounds[g]:
                for k in range(K):
                    alpha[t, k] = initial[start_of(initial, g, K) + k]
            else:
                at = t - 1 if len(transition) > 1 else 0
                for oldest in range(K):
                    for r in range(R):
                        kept[t, r] += alpha[t - 1, r + R * oldest]
                for r in range(R):
                    for j in range(K):
                        alpha[t, j + K * r] = kept[t, r] * transition[at, newest[r], j]
            for m in range(M):
                alpha[t, m] *= emitted[m, t]
            mass = total(alpha[t])
            if not mass > _LEAST_MASS:
                return np.nan, table, transition, initial
            value, scale[t] = value + math.log(mass), 1 / mass
            for m in range(M):
                alpha[t, m] *= scale[t]

    smoothed, moves, first = np.empty((M, T)), np.zeros(transition.shape), np.zeros(len(initial))
    beta, pull, highest = np.empty(M), np.empty(M), 1.0
    for g in range(len(bounds) - 1):
        begin = max(bounds[g], 0)
        for m in range(M):
            beta[m] = 1.0
        for t in range(bounds[g + 1] - 1, begin - 1, -1):
            for m in range(M):
                smoothed[m, t] = alpha[t, m] * beta[m]
                pull[m] = emitted[m, t] * scale[t] * beta[m]
            at = t - 1 if len(transition) > 1 else 0
            for r in range(R if t > begin else 0):
                outflow = 0.0
                for j in range(K):
                    flow = transition[at, newest[r], j] * pull[j + K * r]
                    moves[at, newest[r], j] += kept[t, r] * flow
                    outflow += flow
                highest = max(highest, outflow)
                for oldest in range(K):
                    beta[r + R * oldest] = outflow
        for k in range(K):
            first[start_of(initial, g, K) + k] += smoothed[k, begin]
    if highest > _MOST_BETA:
        return np.nan, table, transition, initial
    return value, smoothed, moves, first
