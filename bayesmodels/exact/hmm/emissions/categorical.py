"""Categorical emissions: `probs` is (K, category), and y is one series of positions in it."""

import numpy as np
from numpy.random import Generator

from bayesmodels.exact.hmm.emissions import Arrays
from bayesmodels.exact.hmm.emissions.shared import require_series
from bayesmodels.exact.hmm.vectors import is_distribution, pick
from bayesmodels.exact.jit import kernel, part


@kernel
def table(y: np.ndarray, probs: np.ndarray) -> np.ndarray:
    require_series(y, 1)
    out, logs = np.zeros((len(probs), y.shape[1])), np.empty(probs.shape[1])
    for k in range(len(probs)):
        valid = is_distribution(probs[k])
        for c in range(len(logs)):
            logs[c] = np.log(probs[k, c]) if valid else np.nan
        for t in range(y.shape[1]):
            code = y[0, t]
            if code == code:
                known = 0 <= code < len(logs) and code == int(code)
                out[k, t] = logs[int(code)] if known else -np.inf
    return out


@kernel
def pullback(y: np.ndarray, weights: np.ndarray, probs: np.ndarray) -> Arrays:
    d_probs = np.zeros(probs.shape)
    for k in range(len(probs)):
        for t in range(y.shape[1]):
            if weights[k, t] > 0 and 0 <= y[0, t] < probs.shape[1]:
                d_probs[k, int(y[0, t])] += weights[k, t] / probs[k, int(y[0, t])]
    return (d_probs,)


@kernel
def draw(path: np.ndarray, rng: Generator, probs: np.ndarray) -> np.ndarray:
    y = np.empty((len(path), 1))
    for t in range(len(path)):
        y[t, 0] = pick(probs[path[t]], rng.random())
    return y


@part
def prepare(probs: np.ndarray) -> Arrays:
    return probs, np.log(probs)


@part
def entry(
    y: np.ndarray, j: int, t: int, logs: np.ndarray, state: int, rng: Generator, prepared: Arrays
) -> float:
    probs, log_probs = prepared
    for k in range(len(logs)):
        logs[k] += log_probs[k, int(y[j, t])]
    return pick(probs[state], rng.random())
