"""Transitions that depend on covariates: a multinomial logit for each row of the matrix.

    log(A[t, i, j] / A[t, i, i]) = weights[move] · design[:, t]

The K (K − 1) *moves* are the pairs of different states, row by row. A[t] leads into step t + 1, and
`design` holds a 1 and that step's covariates. The first step's come last. So A[t − 1] is always
the matrix of step t, from which a sequence that begins there can take its stationary start.
"""

import math

import numpy as np

from bayesmodels.exact.hmm.stationary import stationary, stationary_pullback
from bayesmodels.exact.hmm.vectors import dot, relative
from bayesmodels.exact.jit import inlined, kernel


@inlined
def _move(i: int, j: int, states: int) -> int:
    return i * (states - 1) + j - (j > i)


@kernel
def entering(x: np.ndarray) -> np.ndarray:
    """The design, from covariates as (column, step)."""
    columns, T = x.shape
    design = np.ones((1 + columns, T))
    for c in range(columns):
        for t in range(T):
            design[1 + c, t] = x[c, t + 1 if t + 1 < T else 0]
    return design


@kernel
def matrices(weights: np.ndarray, design: np.ndarray) -> np.ndarray:
    """(step, K, K)."""
    K, (P, T) = int(math.sqrt(len(weights))) + 1, design.shape
    if len(weights) != K * (K - 1) or weights.shape[1] != P:
        raise ValueError("the weights must have a row for each move, and a column for each term")
    A = np.empty((T, K, K))
    for i in range(K):
        logits = np.zeros((K, T))
        for j in range(K):
            for c in range(P if j != i else 0):
                weight = weights[_move(i, j, K), c]
                for t in range(T):
                    logits[j, t] += weight * design[c, t]
        odds, totals = relative(logits, np.zeros(K))[0], np.zeros(T)
        for j in range(K):
            for t in range(T):
                totals[t] += odds[j, t]
        for t in range(T):
            totals[t] = 1 / totals[t]
        for j in range(K):
            for t in range(T):
                A[t, i, j] = odds[j, t] * totals[t]
    return A


@kernel
def starts(transition: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """For each sequence in turn, the stationary distribution of its first step's matrix."""
    K = transition.shape[1]
    initial = np.empty((len(bounds) - 1) * K)
    for g in range(len(bounds) - 1):
        shares = stationary(transition[bounds[g] - 1])
        for k in range(K):
            initial[g * K + k] = shares[k]
    return initial


@kernel
def pullback(
    design: np.ndarray,
    transition: np.ndarray,
    start: np.ndarray,
    bounds: np.ndarray,
    moves: np.ndarray,
    first: np.ndarray,
    is_stationary: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """The gradients of log p(y) in the weights and the start, from the E-step's counts.

    A logit's is its expected move, less the share that A gives it of all the moves from that state.
    A stationary start acts as further moves, which are written into `moves`.
    """
    (T, K, _), d_start = transition.shape, np.empty(len(start))
    for k in range(len(start)):
        d_start[k] = first[k] / start[k] if first[k] else 0.0
    for g in range(len(bounds) - 1 if is_stationary else 0):
        A, at = transition[bounds[g] - 1], g * K
        through = stationary_pullback(A, start[at : at + K], d_start[at : at + K])
        for i in range(K):
            for j in range(K):
                moves[bounds[g] - 1, i, j] = through[i, j] * A[i, j]

    d_weights, leaving, d_logit = np.empty((K * (K - 1), len(design))), np.empty(T), np.empty(T)
    for i in range(K):
        for t in range(T):
            leaving[t] = moves[t, i, 0]
        for j in range(1, K):
            for t in range(T):
                leaving[t] += moves[t, i, j]
        for j in range(K):
            if j != i:
                for t in range(T):
                    d_logit[t] = moves[t, i, j] - transition[t, i, j] * leaving[t]
                for c in range(len(design)):
                    d_weights[_move(i, j, K), c] = dot(d_logit, design[c])
    return d_weights, np.empty(0) if is_stationary else d_start
