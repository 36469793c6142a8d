"""The matrices of structural components and of ARIMA, written out densely from the textbook."""

from types import SimpleNamespace

import numpy as np
from scipy import linalg, signal, stats


def turn(angle):
    return np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])


def settled(A, Q):
    return linalg.solve_discrete_lyapunov(A, Q)


def diffuse(size):
    return np.diag(np.full(size, np.inf))


def level(sd):
    return np.eye(1), np.eye(1) * sd**2, [1], diffuse(1)


def trend(level_sd, slope_sd, damping):
    slope = np.inf if damping == 1 else slope_sd**2 / (1 - damping**2)
    A, Q = np.array([[1, 1], [0, damping]]), np.diag([level_sd**2, slope_sd**2])
    return A, Q, [1, 0], np.diag([np.inf, slope])


def season(period, harmonics, sd):
    if harmonics is None:
        A, first = np.eye(period - 1, k=-1), np.eye(period - 1)[0]
        A[0] = -1
        return A, np.diag(first) * sd**2, first, diffuse(period - 1)
    waves = range(1, harmonics + 1)
    A = linalg.block_diag(
        *([[-1]] if 2 * j == period else turn(2 * np.pi * j / period) for j in waves)
    )
    return A, np.eye(len(A)) * sd**2, (np.arange(len(A)) + 1) % 2, diffuse(len(A))


def cycle(period, damping, sd):
    A, Q = damping * turn(2 * np.pi / period), np.eye(2) * sd**2
    return A, Q, [1, 0], diffuse(2) if damping == 1 else settled(A, Q)


def arma(ar, ma, sd):
    size = max(len(ar), len(ma) + 1)
    A, shock = np.eye(size, k=1), np.zeros(size)
    A[: len(ar), 0], shock[: len(ma) + 1] = ar, [1, *ma]
    Q = np.outer(shock, shock) * sd**2
    return A, Q, np.eye(size)[0], settled(A, Q)


def regression(x, sd):
    return np.eye(x.shape[1]), np.diag(np.ones(x.shape[1]) * np.square(sd)), x, diffuse(x.shape[1])


def summed(parts, noise_sd, steps):
    """The arguments of `joint_gaussian.condition`, after y."""
    A, Q, P0 = (linalg.block_diag(*(part[i] for part in parts)) for i in (0, 1, 3))
    B = np.hstack([np.broadcast_to(part[2], (steps, len(part[0]))) for part in parts])
    m, R = len(A), np.full((1, 1, 1), noise_sd**2)
    return A[None], np.zeros((1, m)), Q[None], B[:, None], np.zeros((1, 1)), R, np.zeros(m), P0


def lag_polynomial(coefficients, step):
    terms = np.zeros(1 + step * len(coefficients))
    terms[0], terms[step::step] = 1, coefficients
    return terms


def arima(y, d, D, s, ar, ma, seasonal_ar, seasonal_ma, sd):
    """All of y as one Gaussian, given its first d + s·D values, which must be observed.

    Returns the log-likelihood of the later observed values, and the moments of all given those.
    """
    left = np.convolve(lag_polynomial(-np.array(ar), 1), lag_polynomial(-np.array(seasonal_ar), s))
    right = np.convolve(lag_polynomial(ma, 1), lag_polynomial(seasonal_ma, s))
    effect = sd * signal.lfilter(right, left, np.eye(1, 20_000)[0])
    differences = np.ones(1)
    for step in [1] * d + [s] * D:
        differences = np.convolve(differences, lag_polynomial([-1], step))
    k, n = len(differences) - 1, len(y)
    cov = linalg.toeplitz([effect[lag:] @ effect[: len(effect) - lag] for lag in range(n - k)])
    matrix = linalg.toeplitz(np.r_[differences, np.zeros(n - k - 1)], np.eye(n)[0])[k:]
    undo = np.linalg.inv(matrix[:, k:])
    mean, cov = -undo @ matrix[:, :k] @ y[:k], undo @ cov @ undo.T
    seen = ~np.isnan(y[k:])
    inner = cov[np.ix_(seen, seen)]
    gain = np.linalg.solve(inner, cov[seen]).T
    law = stats.multivariate_normal(
        mean[seen], stats.Covariance.from_cholesky(np.linalg.cholesky(inner))
    )
    return SimpleNamespace(
        log_likelihood=law.logpdf(y[k:][seen]),
        mean=np.r_[y[:k], mean + gain @ (y[k:] - mean)[seen]],
        variance=np.r_[np.zeros(k), np.diag(cov - gain @ cov[seen])],
    )
