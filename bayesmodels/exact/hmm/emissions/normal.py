"""Normal emissions: `mu` and `sd` are (K, series)."""

import numpy as np
from numpy.random import Generator

from bayesmodels.exact.hmm.emissions import Arrays
from bayesmodels.exact.hmm.emissions.shared import LOG_ROOT_TAU, require_series, weighted_moments
from bayesmodels.exact.jit import inlined, kernel, part


@kernel
def table(y: np.ndarray, mu: np.ndarray, sd: np.ndarray) -> np.ndarray:
    require_series(y, mu.shape[1])
    out = np.empty((len(mu), y.shape[1]))
    for k in range(len(mu)):
        for j in range(len(y)):
            center, factor, peak = mu[k, j], 1 / sd[k, j], -np.log(sd[k, j]) - LOG_ROOT_TAU
            for t in range(y.shape[1]):
                z = (y[j, t] - center) * factor
                term = peak - 0.5 * z * z if y[j, t] == y[j, t] else 0.0
                out[k, t] = out[k, t] + term if j else term
    return out


@kernel
def pullback(y: np.ndarray, weights: np.ndarray, mu: np.ndarray, sd: np.ndarray) -> Arrays:
    d_mu, d_sd = np.empty(mu.shape), np.empty(sd.shape)
    for k in range(len(mu)):
        for j in range(len(y)):
            count, first, second = weighted_moments(y[j], weights[k], mu[k, j], 1 / sd[k, j])
            d_mu[k, j], d_sd[k, j] = first / sd[k, j], (second - count) / sd[k, j]
    return d_mu, d_sd


@kernel
def draw(path: np.ndarray, rng: Generator, mu: np.ndarray, sd: np.ndarray) -> np.ndarray:
    y = np.empty((len(path), mu.shape[1]))
    for t in range(len(path)):
        for j in range(mu.shape[1]):
            y[t, j] = mu[path[t], j] + sd[path[t], j] * rng.standard_normal()
    return y


@part
def prepare(mu: np.ndarray, sd: np.ndarray) -> Arrays:
    return mu, sd, np.log(sd)


@inlined
def entry(
    y: np.ndarray, j: int, t: int, logs: np.ndarray, state: int, rng: Generator, prepared: Arrays
) -> float:
    mu, sd, log_sd = prepared
    for k in range(len(logs)):
        z = (y[j, t] - mu[k, j]) / sd[k, j]
        logs[k] -= 0.5 * z * z + log_sd[k, j] + LOG_ROOT_TAU
    return mu[state, j] + sd[state, j] * rng.standard_normal()
