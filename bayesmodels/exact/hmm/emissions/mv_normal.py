"""Multivariate normal emissions: `mu` is (K, series), and `cov` is (K, series²)."""

import numpy as np
from numpy.random import Generator

from bayesmodels.exact.hmm.emissions import Arrays
from bayesmodels.exact.hmm.emissions.shared import LOG_ROOT_TAU, require_series
from bayesmodels.exact.jit import helper, inlined, kernel, part


@helper
def _whiten(y: np.ndarray, t: int, cov: np.ndarray, root: np.ndarray, white: np.ndarray) -> float:
    """Factor the covariance of the entries seen at step t; return the log density at the mean.

    `root` gets the Cholesky factor and `white` its inverse, both zero in the rows of gaps.
    """
    P, peak = len(y), 0.0
    for i in range(P):
        for j in range(P):
            root[i, j] = white[i, j] = 0.0
        if y[i, t] != y[i, t]:
            continue
        for j in range(i + 1):
            if y[j, t] == y[j, t]:
                left = 0.5 * (cov[i * P + j] + cov[j * P + i])
                for m in range(j):
                    left -= root[i, m] * root[j, m]
                root[i, j] = np.sqrt(left) if i == j else left / root[j, j]
        white[i, i] = 1 / root[i, i]
        for j in range(i):
            for m in range(j, i):
                white[i, j] -= root[i, m] * white[m, j] * white[i, i]
        peak -= np.log(root[i, i]) + LOG_ROOT_TAU
    return peak


@inlined
def _has_new_gaps(y: np.ndarray, t: int) -> bool:
    """Whether step t is the first, or has other gaps than the step before."""
    changed = t == 0
    for j in range(len(y) if t else 0):
        changed |= (y[j, t] == y[j, t]) != (y[j, t - 1] == y[j, t - 1])
    return changed


@inlined
def _z_score(y: np.ndarray, t: int, mu: np.ndarray, white: np.ndarray, i: int) -> float:
    """Entry i of step t, in sds from its mean given the entries before it."""
    z = 0.0
    for j in range(i + 1):
        z += white[i, j] * (y[j, t] - mu[j]) if y[j, t] == y[j, t] else 0.0
    return z


@kernel
def table(y: np.ndarray, mu: np.ndarray, cov: np.ndarray) -> np.ndarray:
    require_series(y, mu.shape[1])
    P, T = y.shape
    out, root, white, peak = np.empty((len(mu), T)), np.empty((P, P)), np.empty((P, P)), 0.0
    for k in range(len(mu)):
        center = mu[k]
        for t in range(T):
            if _has_new_gaps(y, t):
                peak = _whiten(y, t, cov[k], root, white)
            out[k, t] = peak
            for i in range(P):
                out[k, t] -= 0.5 * _z_score(y, t, center, white, i) ** 2
    return out


@kernel
def pullback(y: np.ndarray, weights: np.ndarray, mu: np.ndarray, cov: np.ndarray) -> Arrays:
    P, T = y.shape
    d_mu, d_cov = np.zeros(mu.shape), np.zeros(cov.shape)
    root, white, solved = np.empty((P, P)), np.empty((P, P)), np.empty(P)
    for k in range(len(mu)):
        center, count = mu[k], 0.0
        for t in range(T + 1):
            if t == T or _has_new_gaps(y, t):
                for i in range(P if count else 0):  # the precision's part, once for a run of steps
                    for j in range(P):
                        for m in range(P):
                            d_cov[k, i * P + j] -= 0.5 * count * white[m, i] * white[m, j]
                if t == T:
                    break
                _whiten(y, t, cov[k], root, white)
                count = 0.0
            if weights[k, t] == 0:
                continue
            count += weights[k, t]
            for i in range(P):  # solved = cov⁻¹ (y − mu)
                z, solved[i] = _z_score(y, t, center, white, i), 0.0
                for j in range(i + 1):
                    solved[j] += white[i, j] * z
            for i in range(P):
                d_mu[k, i] += weights[k, t] * solved[i]
                for j in range(P):
                    d_cov[k, i * P + j] += 0.5 * weights[k, t] * solved[i] * solved[j]
    return d_mu, d_cov


@kernel
def draw(path: np.ndarray, rng: Generator, mu: np.ndarray, cov: np.ndarray) -> np.ndarray:
    K, P = mu.shape
    y, roots, white = np.zeros((len(path), P)), np.zeros((K, P, P)), np.empty((P, P))
    for k in range(K):
        _whiten(np.zeros((P, 1)), 0, cov[k], roots[k], white)
    for t in range(len(path)):
        for j in range(P):
            z = rng.standard_normal()
            y[t, j] += mu[path[t], j]
            for i in range(j, P):
                y[t, i] += roots[path[t], i, j] * z
    return y


@part
def prepare(mu: np.ndarray, cov: np.ndarray) -> Arrays:
    K, P = mu.shape
    return mu, cov, np.empty((K, P, P)), np.empty((K, P, P))


@inlined
def entry(
    y: np.ndarray, j: int, t: int, logs: np.ndarray, state: int, rng: Generator, prepared: Arrays
) -> float:
    mu, cov, root, white = prepared
    is_first, drawn = True, np.nan
    for i in range(j):
        is_first &= y[i, t] != y[i, t]
    if is_first and _has_new_gaps(y, t):
        for k in range(len(logs)):
            _whiten(y, t, cov[k], root[k], white[k])
    for k in range(len(logs)):
        sd, z = root[k, j, j], _z_score(y, t, mu[k], white[k], j)
        logs[k] -= 0.5 * z * z + np.log(sd) + LOG_ROOT_TAU
        if k == state:
            drawn = y[j, t] + sd * (rng.standard_normal() - z)
    return drawn
