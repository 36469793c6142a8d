"""Loops over long vectors, written so that the compiler can use vector instructions."""

import math
from collections.abc import Callable

import numpy as np

from bayesmodels.exact.hmm.lanes import exp
from bayesmodels.exact.jit import helper, inlined, part

SUM_TOLERANCE = 1e-5  # how far from 1 a tensor's probabilities may sum, as in pm.Categorical


def summing[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """A helper that may add its terms in any order. NaN and infinity keep their meaning."""
    return part(function, _nrt=False, fastmath={"contract", "reassoc"})


@summing
def total(x: np.ndarray) -> float:
    out = 0.0
    for t in range(len(x)):
        out += x[t]
    return out


@summing
def dot(x: np.ndarray, y: np.ndarray) -> float:
    out = 0.0
    for t in range(len(x)):
        out += x[t] * y[t]
    return out


@inlined
def start_of(initial: np.ndarray, g: int, states: int) -> int:
    """Where in `initial` the first probabilities of sequence g are."""
    return g * states if len(initial) > states else 0


@part
def moves_into(histories: int, states: int) -> np.ndarray:
    """For each history and each that can precede it: that one, its newest state, and the next."""
    links = np.empty((histories, states, 3), np.int64)
    for m in range(histories):
        for i in range(states):
            before = m // states + i * (histories // states)
            links[m, i, 0], links[m, i, 1], links[m, i, 2] = before, before % states, m % states
    return links


@helper
def is_distribution(p: np.ndarray) -> bool:
    for k in range(len(p)):
        if not p[k] >= 0:
            return False
    return abs(total(p) - 1) <= SUM_TOLERANCE


@helper
def _update_maximum(top: np.ndarray, row: np.ndarray, offset: float) -> None:
    for t in range(len(top)):
        value = row[t] + offset
        top[t] = value if (value > top[t]) | (value != value) else top[t]


@helper
def _exponentiate(out: np.ndarray, row: np.ndarray, offset: float, top: np.ndarray) -> None:
    for t in range(len(top)):
        out[t] = exp(row[t] + offset - top[t])


@part
def relative(table: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """exp(table[k, t] + offsets[k] − top[t]), and `top`, each step's largest exponent or NaN."""
    out, top = np.empty(table.shape), np.empty(table.shape[1])
    for t in range(len(top)):
        top[t] = -np.inf
    for k in range(len(table)):
        _update_maximum(top, table[k], offsets[k])
    for k in range(len(table)):
        _exponentiate(out[k], table[k], offsets[k], top)
    return out, top


@helper
def pick(weights: np.ndarray, uniform: float) -> int:
    """The index at which the running sum of `weights` passes a share `uniform` of their total."""
    left, chosen = uniform * total(weights), 0
    for k in range(len(weights)):
        if weights[k] > 0:
            chosen = k
            left -= weights[k]
            if left < 0:
                break
    return chosen


@helper
def normalize(logs: np.ndarray, weights: np.ndarray) -> float:
    """Make `logs` log-probabilities and `weights` probabilities; return the log of the old sum."""
    top = -np.inf
    for k in range(len(logs)):
        top = max(top, logs[k])
    if top == -np.inf:
        return top
    mass = 0.0
    for k in range(len(logs)):
        weights[k] = math.exp(logs[k] - top)
        mass += weights[k]
    log_mass = math.log(mass)
    for k in range(len(logs)):
        logs[k] = logs[k] - top - log_mass
        weights[k] /= mass
    return top + log_mass
