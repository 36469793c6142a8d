"""The stationary distribution of a chain with one closed class, and its derivative.

States are eliminated from the last down, as Grassmann, Taksar and Heyman do it. Nothing is
subtracted, so small probabilities keep their relative accuracy and zeros stay zero.
"""

import numpy as np

from bayesmodels.exact.hmm.vectors import dot, total
from bayesmodels.exact.jit import kernel, part


@part
def _eliminate(A: np.ndarray) -> tuple[np.ndarray, int]:
    """The reduced chains, with each state's rate of leaving on the diagonal; and the state left."""
    P = A.copy()
    for n in range(len(P) - 1, 0, -1):
        P[n, n] = total(P[n, :n])
        if P[n, n] == 0:  # it never reaches the states below it, which are therefore transient
            return P, n
        for i in range(n):
            P[i, n] /= P[n, n]
            for j in range(n):
                P[i, j] += P[i, n] * P[n, j]
    return P, 0


@kernel
def stationary(A: np.ndarray) -> np.ndarray:
    P, root = _eliminate(A)
    pi = np.zeros(len(A))
    pi[root] = 1.0
    for n in range(root + 1, len(A)):
        for i in range(n):
            pi[n] += pi[i] * P[i, n]
    mass = total(pi)
    for n in range(len(A)):
        pi[n] /= mass
    return pi


@kernel
def stationary_of_each(matrices: np.ndarray) -> np.ndarray:
    shares = np.empty(matrices.shape[:2])
    for i in range(len(matrices)):
        pi = stationary(matrices[i])
        for k in range(len(pi)):
            shares[i, k] = pi[k]
    return shares


@kernel
def stationary_pullback(A: np.ndarray, pi: np.ndarray, slope: np.ndarray) -> np.ndarray:
    """The gradient of slope · π in A, up to a constant in each row.

    It is π[i] h[j], where h solves (I − A) h = slope − slope · π.
    """
    P, root = _eliminate(A)
    K, average = len(A), dot(slope, pi)
    source, h, out = np.empty(K), np.zeros(K), np.empty((K, K))
    for n in range(K):
        source[n] = slope[n] - average
    for n in range(K - 1, root, -1):
        for i in range(n):
            source[i] += P[i, n] * source[n]
    for n in range(root + 1, K):
        h[n] = (source[n] + dot(P[n, :n], h[:n])) / P[n, n]
    for i in range(K):
        for j in range(K):
            out[i, j] = pi[i] * h[j]
    return out
