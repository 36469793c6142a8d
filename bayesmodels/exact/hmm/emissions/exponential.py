"""Exponential emissions: `rate` is (K, series)."""

import numpy as np
from numpy.random import Generator

from bayesmodels.exact.hmm.emissions import Arrays
from bayesmodels.exact.hmm.emissions.shared import require_series, weighted_moments
from bayesmodels.exact.jit import kernel, part


@kernel
def table(y: np.ndarray, rate: np.ndarray) -> np.ndarray:
    require_series(y, rate.shape[1])
    out = np.zeros((len(rate), y.shape[1]))
    for k in range(len(rate)):
        for j in range(len(y)):
            own_rate, log_rate = rate[k, j], np.log(rate[k, j])
            for t in range(y.shape[1]):
                term = log_rate - own_rate * y[j, t] if y[j, t] >= 0 else -np.inf
                out[k, t] += term if y[j, t] == y[j, t] else 0.0
    return out


@kernel
def pullback(y: np.ndarray, weights: np.ndarray, rate: np.ndarray) -> Arrays:
    d_rate = np.empty(rate.shape)
    for k in range(len(rate)):
        for j in range(len(y)):
            count, waited, _ = weighted_moments(y[j], weights[k], 0.0, 1.0)
            d_rate[k, j] = count / rate[k, j] - waited
    return (d_rate,)


@kernel
def draw(path: np.ndarray, rng: Generator, rate: np.ndarray) -> np.ndarray:
    y = np.empty((len(path), rate.shape[1]))
    for t in range(len(path)):
        for j in range(rate.shape[1]):
            y[t, j] = rng.standard_exponential() / rate[path[t], j]
    return y


@part
def prepare(rate: np.ndarray) -> Arrays:
    return rate, np.log(rate)


@part
def entry(
    y: np.ndarray, j: int, t: int, logs: np.ndarray, state: int, rng: Generator, prepared: Arrays
) -> float:
    rate, log_rate = prepared
    for k in range(len(logs)):
        logs[k] += log_rate[k, j] - rate[k, j] * y[j, t]
    return rng.standard_exponential() / rate[state, j]
