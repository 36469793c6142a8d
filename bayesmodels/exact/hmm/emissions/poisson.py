"""Poisson emissions: `rate` is (K, series)."""

import math

import numpy as np
from numpy.random import Generator

from bayesmodels.exact.hmm.emissions import Arrays
from bayesmodels.exact.hmm.emissions.shared import require_series, weighted_moments
from bayesmodels.exact.jit import inlined, kernel, part

_LOG_FACTORIALS = np.array([math.lgamma(n + 1) for n in range(256)])


@inlined
def _log_factorial(count: float) -> float:
    """Infinite for what is not a count."""
    if count < 0 or count != np.floor(count):
        return np.inf
    return _LOG_FACTORIALS[int(count)] if count < 256 else math.lgamma(count + 1)


@kernel
def table(y: np.ndarray, rate: np.ndarray) -> np.ndarray:
    require_series(y, rate.shape[1])
    out, base = np.zeros((len(rate), y.shape[1])), np.empty(y.shape[1])
    for j in range(len(y)):
        for t in range(y.shape[1]):
            base[t] = _log_factorial(y[j, t]) if y[j, t] == y[j, t] else 0.0
        for k in range(len(rate)):
            mean, log_mean = rate[k, j], np.log(rate[k, j])
            at_zero = 0.0 if mean >= 0 else np.nan
            for t in range(y.shape[1]):
                term = (y[j, t] * log_mean if y[j, t] > 0 else at_zero) - mean - base[t]
                out[k, t] += term if y[j, t] == y[j, t] else 0.0
    return out


@kernel
def pullback(y: np.ndarray, weights: np.ndarray, rate: np.ndarray) -> Arrays:
    d_rate = np.empty(rate.shape)
    for k in range(len(rate)):
        for j in range(len(y)):
            count, events, _ = weighted_moments(y[j], weights[k], 0.0, 1.0)
            d_rate[k, j] = (events / rate[k, j] if events else 0.0) - count
    return (d_rate,)


@kernel
def draw(path: np.ndarray, rng: Generator, rate: np.ndarray) -> np.ndarray:
    y = np.empty((len(path), rate.shape[1]))
    for t in range(len(path)):
        for j in range(rate.shape[1]):
            y[t, j] = rng.poisson(rate[path[t], j])
    return y


@part
def prepare(rate: np.ndarray) -> Arrays:
    return rate, np.log(rate)


@part
def entry(
    y: np.ndarray, j: int, t: int, logs: np.ndarray, state: int, rng: Generator, prepared: Arrays
) -> float:
    (rate, log_rate), count = prepared, y[j, t]
    for k in range(len(logs)):
        logs[k] += (count * log_rate[k, j] if count else 0.0) - rate[k, j]
        logs[k] -= _log_factorial(count)
    return rng.poisson(rate[state, j])
