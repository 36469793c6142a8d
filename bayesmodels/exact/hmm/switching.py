"""An autoregression whose coefficients switch with the state: its draws, and its coming moments.

y[t] = level[s] + u[t]
u[t] = constant[s] + Σ ar[s, k] · u[t − 1 − k] + Normal(0, sd[s]), in state s
"""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy import ndarray

from bayesmodels.exact.jit import kernel


@kernel
def recur(
    kept: ndarray, earlier: ndarray, level: ndarray, constant: ndarray, ar: ndarray, shock: ndarray
) -> tuple[ndarray]:
    """`kept`, with a value in place of each NaN. All the arguments have a row for each of y's.

    `earlier` holds the row numbers of each row's lags, and −1 before a sequence begins. Such a lag
    is taken at the long-run mean of the row's state, or at 0 if that has none.
    """
    if not len(kept) == len(earlier) == len(ar) or earlier.shape[1] != ar.shape[1]:
        raise ValueError("an autoregression cannot change its number of rows; build a new model")
    y = kept.copy()
    for t in range(len(y)):
        if y[t] != y[t]:
            persistence, u = 0.0, constant[t] + shock[t]
            for k in range(ar.shape[1]):
                persistence += ar[t, k]
            resting = constant[t] / (1 - persistence) if abs(persistence) < 1 else 0.0
            for k in range(ar.shape[1]):
                row = earlier[t, k]
                u += ar[t, k] * (y[row] - level[row] if row >= 0 else resting)
            y[t] = level[t] + u
    return (y,)


def coming_moments(
    weights: ndarray,
    lags: ndarray,
    transitions: Iterable[ndarray],
    level: ndarray,
    constant: ndarray,
    ar: ndarray,
    sd: ndarray,
) -> Iterator[tuple[float, float]]:
    """The mean and variance of y at the first unobserved step, and after each of `transitions`.

    `weights` are the probabilities of that step's histories, and `lags` the last values of y,
    newest first. With v = (u[t], …, u[t − p + 1], 1), each state has E[v vᵀ; that state].
    """
    (K, p), histories = ar.shape, np.arange(len(weights))
    before = lags - level[histories[:, None] // K ** np.arange(1, p + 1) % K]
    origin = weights @ before[:, 0]  # from which u is measured, so that its size costs no digits
    F = np.tile(np.eye(p + 1, k=-1), (K, 1, 1))
    F[:, 0], F[:, p] = np.c_[ar, constant - origin * (1 - ar.sum(axis=1))], np.eye(p + 1)[p]
    v, moves = np.c_[before - origin, np.ones(len(weights))], iter(transitions)
    second = np.einsum("m,mi,mj->mij", weights, v, v).reshape(-1, K, p + 1, p + 1).sum(axis=0)
    while True:
        second = F @ second @ F.mT
        shares, first = second[:, p, p], second[:, 0, p]
        second[:, 0, 0] += shares * sd**2
        mean = first.sum() + shares @ level
        offsets = level - mean
        yield mean + origin, np.sum(second[:, 0, 0] + 2 * offsets * first + shares * offsets**2)
        if (A := next(moves, None)) is None:
            return
        second = np.tensordot(A.T, second, 1)
