"""Drawing states and observations, and each observation's one-step-ahead density."""

from functools import cache
from typing import Any

import numpy as np

from bayesmodels.exact.hmm.density import arrange, row_at
from bayesmodels.exact.hmm.forward_backward import LEAST_PREDICTED
from bayesmodels.exact.hmm.tables import (
    CATEGORICAL,
    EXPONENTIAL,
    LOG_ROOT_TAU,
    MVNORMAL,
    POISSON,
    log_factorial,
    new_gaps,
    score,
    whiten,
)
from bayesmodels.exact.hmm.vectors import normalize, pick, relative
from bayesmodels.exact.jit import kernel, on_stack, part


@kernel
def walk(
    transition: np.ndarray, initial: np.ndarray, bounds: np.ndarray, uniforms: np.ndarray
) -> np.ndarray:
    """A path of the chain."""
    path = np.empty(len(uniforms), np.int64)
    for g in range(len(bounds) - 1):
        for t in range(bounds[g], bounds[g + 1]):
            if t == bounds[g] or len(transition) == 0:
                path[t] = pick(initial, uniforms[t])
            else:
                at = t - 1 if len(transition) > 1 else 0
                path[t] = pick(transition[at, path[t - 1]], uniforms[t])
    return path


@part
def _draw(family: int, a: np.ndarray, j: int, rng: np.random.Generator) -> float:
    """One entry from a family that is not Gaussian, given its state's row of parameters."""
    if family == POISSON:
        return float(rng.poisson(a[j]))
    if family == EXPONENTIAL:
        return rng.standard_exponential() / a[j]
    return float(pick(a, rng.random()))


@kernel
def emit(
    family: int, path: np.ndarray, a: np.ndarray, b: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Observations for a path, as (step, series)."""
    K, P = len(a), 1 if family == CATEGORICAL else a.shape[1]
    y, roots, white = np.zeros((len(path), P)), np.zeros((K, P, P)), np.empty((P, P))
    for k in range(K if family == MVNORMAL else 0):
        whiten(np.zeros((P, 1)), 0, b[k], roots[k], white)
    for t in range(len(path)):
        k = path[t]
        for j in range(P):
            if family > MVNORMAL:
                y[t, j] = _draw(family, a[k], j, rng)
            elif family == MVNORMAL:
                z = rng.standard_normal()
                y[t, j] += a[k, j]
                for i in range(j, P):
                    y[t, i] += roots[k, i, j] * z
            else:
                y[t, j] = a[k, j] + b[k, j] * rng.standard_normal()
    return y


@kernel
def replicate(
    family: int, T: int, a: np.ndarray, b: np.ndarray, transition: np.ndarray, initial: np.ndarray,
    order: np.ndarray, bounds: np.ndarray, rng: np.random.Generator,
) -> np.ndarray:  # fmt: skip
    """One draw of all the rows, with the arguments that `density`'s kernels take."""
    if T == 0:
        raise ValueError("a draw needs a length: pass steps=, shape=, dims= or observed=")
    A, start, edges, valid = arrange(T, transition, initial, order, bounds)
    if not valid:
        raise ValueError("initial and each row of transition must be probabilities that sum to 1")
    uniforms, path = np.empty(T), np.empty(T, np.int64)
    for t in range(T):
        uniforms[t] = rng.random()
    steps = walk(A, start, edges, uniforms)
    for t in range(T):
        path[row_at(order, t)] = steps[t]
    return emit(family, path, a, b, rng)


@cache
def quick_step_for(size: int) -> Any:
    """A kernel for each step's density given those before, as `mass` · exp(`top`).

    It also draws each of `states` given the steps before. The last result is False where
    underflow may have spoiled the others, and `one_step` must serve instead. Its loops are
    unrolled for `size` states; 0 serves any number.
    """
    vector = on_stack(size) if size else np.empty

    def quick_step(
        table: np.ndarray, transition: np.ndarray, initial: np.ndarray, bounds: np.ndarray,
        uniforms: np.ndarray, states: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray, bool]:  # fmt: skip
        K, T = size if size else len(table), table.shape[1]
        emitted, top = relative(table, np.zeros(K))
        mass, now, ahead = np.empty(T), vector((K,)), vector((K,))
        flat, stride = transition.reshape(-1), K * K if len(transition) > 1 else 0
        for g in range(len(bounds) - 1):
            for k in range(K):
                ahead[k] = initial[k]
            for t in range(max(bounds[g], 0), bounds[g + 1]):
                below, total, state = 0.0, 0.0, 0
                for k in range(K):
                    state += below <= uniforms[t]
                    below += ahead[k]
                    now[k] = ahead[k] * emitted[k, t]
                    total += now[k]
                    if not ahead[k] > LEAST_PREDICTED:
                        return mass, top, False
                states[t], mass[t] = state - 1, total
                A, factor = flat[t * stride :], 1 / total
                if len(transition):
                    for j in range(K):
                        inflow = 0.0
                        for i in range(K):
                            inflow += now[i] * A[i * K + j]
                        ahead[j] = inflow * factor
        return mass, top, True

    return kernel(quick_step, f"_{size}")


@kernel
def one_step(
    family: int, y: np.ndarray, a: np.ndarray, b: np.ndarray, predicted: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
    """Each observed entry's log density and a draw, given earlier steps and earlier entries.

    `predicted` is `logspace.forward`'s. Both results are (step, series), and unset at gaps.
    """
    (P, T), K = y.shape, len(a)
    terms, draws = np.empty((T, P)), np.empty((T, P))
    logs, weights, root, white = np.empty(K), np.empty(K), np.empty((K, P, P)), np.empty((K, P, P))
    log_a, log_b = np.log(a), np.log(np.abs(b))
    for t in range(T):
        if family == MVNORMAL and new_gaps(y, t):
            for k in range(K):
                whiten(y, t, b[k], root[k], white[k])
        for k in range(K):
            logs[k] = predicted[t, k]
            weights[k] = np.exp(logs[k])
        for j in range(P):
            value = y[j, t]
            if value != value:
                continue
            chosen = pick(weights, rng.random())
            if family > MVNORMAL:
                draws[t, j] = _draw(family, a[chosen], j, rng)
            for k in range(K):
                if family == CATEGORICAL:
                    logs[k] += log_a[k, int(value)]
                elif family == POISSON:
                    logs[k] += (value * log_a[k, j] if value else 0.0) - a[k, j]
                    logs[k] -= log_factorial(value)
                elif family == EXPONENTIAL:
                    logs[k] += log_a[k, j] - a[k, j] * value
                else:
                    if family == MVNORMAL:
                        sd, z = root[k, j, j], score(y, t, a[k], white[k], j)
                        log_sd = np.log(sd)
                    else:
                        sd, z, log_sd = b[k, j], (value - a[k, j]) / b[k, j], log_b[k, j]
                    logs[k] -= 0.5 * z * z + log_sd + LOG_ROOT_TAU
                    if k == chosen:
                        draws[t, j] = value + sd * (rng.standard_normal() - z)
            terms[t, j] = normalize(logs, weights)
    return terms, draws
