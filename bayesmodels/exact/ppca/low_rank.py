"""Rows y = mu + W z + noise, with z standard normal, conditioned on one entry at a time.

The covariance of z is kept as S Sᵀ and updated by Potter's rule, so it stays positive however small
the noise. A row costs O(columns · k²), or O(columns · k) if its gaps are those of the row before.
No matrix of columns by columns is formed. NaN in y is a gap.

With m and V the mean and covariance of z given a row, and a = (y − mu − W m) / sd² over its d
observed entries, the row's gradients are a in mu, a mᵀ − W V / sd² in W, and
sd |a|² − (d − k + tr V) / sd in sd.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from bayesmodels.exact.jit import helper, kernel


class Scores(NamedTuple):
    mean: ndarray  # (row, k): E[z | the row]
    root: ndarray  # (row, k, k): its covariance is root @ rootᵀ
    error: ndarray  # (row, column): each entry less its mean given those to its left
    variance: ndarray  # (row, column): of that error; NaN at gaps

    @property
    def cov(self) -> ndarray:
        return self.root @ self.root.mT


@helper
def _same_gaps(y: ndarray, n: int, other: int) -> bool:
    same = True
    for d in range(y.shape[1]):
        same &= np.isnan(y[n, d]) == np.isnan(y[other, d])
    return same


@helper
def _gains(
    row: ndarray, W: ndarray, sd: float, S: ndarray, gain: ndarray, variance: ndarray, f: ndarray
) -> None:
    """Fill in what depends only on where the row's gaps are. `f` is scratch."""
    k = len(f)
    for i in range(k):
        for j in range(k):
            S[i, j] = i == j
    for d in range(len(row)):
        variance[d] = np.nan
        if np.isnan(row[d]):
            continue
        v = sd * sd
        for j in range(k):
            f[j] = 0.0
            for i in range(k):
                f[j] += S[i, j] * W[d, i]
            v += f[j] * f[j]
        variance[d], shrink = v, 1 / (v + sd * np.sqrt(v))
        for i in range(k):
            g = 0.0
            for j in range(k):
                g += S[i, j] * f[j]
            gain[d, i] = g / v
            for j in range(k):
                S[i, j] -= shrink * g * f[j]


@helper
def _errors(
    row: ndarray, W: ndarray, mu: ndarray, gain: ndarray, m: ndarray, error: ndarray
) -> None:
    """Fill in the row's errors, and the mean `m` of its z."""
    for i in range(len(m)):
        m[i] = 0.0
    for d in range(len(row)):
        e = row[d] - mu[d]
        if not np.isnan(row[d]):
            for i in range(len(m)):
                e -= W[d, i] * m[i]
            for i in range(len(m)):
                m[i] += gain[d, i] * e
        error[d] = e


@kernel
def density(
    y: ndarray, W: ndarray, mu: ndarray, noise_sd: ndarray, wanted: int
) -> tuple[float, ndarray, ndarray, ndarray, ndarray]:
    """log p(y), and its gradients in the arguments if `wanted` is not 0; in y, if it is odd."""
    (columns, k), sd = W.shape, noise_sd[0]
    if y.shape[1] != columns or len(mu) != columns:
        raise ValueError("y, loadings and mu must agree on the number of columns")
    dy = np.zeros((len(y) if wanted & 1 else 0, columns))
    dW, gain, S = np.zeros((columns, k)), np.zeros((columns, k)), np.zeros((k, k))
    dmu, variance, error = np.zeros(columns), np.zeros(columns), np.zeros(columns)
    dsd, m, total, n, precision = np.zeros(1), np.zeros(k), 0.0, 0, 1 / (sd * sd)
    while n < len(y):
        first = n
        _gains(y[first], W, sd, S, gain, variance, m)
        while n < len(y) and _same_gaps(y, n, first):
            _errors(y[n], W, mu, gain, m, error)
            for d in range(columns):
                if np.isnan(y[n, d]):
                    continue
                total -= 0.5 * error[d] * error[d] / variance[d]
                if wanted:
                    a = y[n, d] - mu[d]
                    for i in range(k):
                        a -= W[d, i] * m[i]
                    a *= precision
                    dmu[d] += a
                    dsd[0] += sd * a * a
                    for i in range(k):
                        dW[d, i] += a * m[i]
                    if wanted & 1:
                        dy[n, d] = -a
            n += 1
        # What the rows of this run share. tr V = k − Σ |Sᵀw|² / sd², over rows w of W.
        for d in range(columns):
            if np.isnan(y[first, d]):
                continue
            total -= 0.5 * (n - first) * np.log(2 * np.pi * variance[d])
            dsd[0] -= (n - first) / sd
            for j in range(k if wanted else 0):
                f = 0.0
                for i in range(k):
                    f += S[i, j] * W[d, i]
                dsd[0] += (n - first) * f * f * precision / sd
                for i in range(k):
                    dW[d, i] -= (n - first) * S[i, j] * f * precision
    return (total if sd > 0 and np.isfinite(total) else -np.inf), dy, dW, dmu, dsd


@kernel
def _condition(y: ndarray, W: ndarray, mu: ndarray, sd: float, out: tuple, gain: ndarray) -> None:
    mean, root, error, variance = out
    for n in range(len(y)):
        if n == 0 or not _same_gaps(y, n, n - 1):
            _gains(y[n], W, sd, root[n], gain, variance[n], mean[n])
        else:
            for d in range(len(W)):
                variance[n, d] = variance[n - 1, d]
            for i in range(W.shape[1]):
                for j in range(W.shape[1]):
                    root[n, i, j] = root[n - 1, i, j]
        _errors(y[n], W, mu, gain, mean[n], error[n])


class Point(NamedTuple):
    """One value of the parameters."""

    loadings: ndarray  # (column, k)
    mu: ndarray  # (column,)
    noise_sd: float


def _contiguous(array: ndarray) -> ndarray:
    return np.require(array, float, ["C", "W", "E"])


def log_likelihood(y: ndarray, at: Point) -> float:
    return density(*map(_contiguous, (y, at.loadings, at.mu, np.array([at.noise_sd]))), 0)[0]


def gradient(y: ndarray, at: Point) -> tuple[float, Point]:
    arrays = map(_contiguous, (y, at.loadings, at.mu, np.array([at.noise_sd])))
    value, _, loadings, mu, noise_sd = density(*arrays, 0b1110)
    return value, Point(loadings, mu, noise_sd[0])


def scores(y: ndarray, at: Point) -> Scores:
    """The posterior of each row's z."""
    rows, k = len(y), at.loadings.shape[1]
    out = Scores(np.empty((rows, k)), np.empty((rows, k, k)), *np.empty((2, *y.shape)))
    arrays = map(_contiguous, (y, at.loadings, at.mu))
    _condition(*arrays, float(at.noise_sd), tuple(out), np.empty(at.loadings.shape))
    return out
