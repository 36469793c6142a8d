"""Drawing states and observations, and each observation's one-step-ahead density."""

from collections.abc import Callable
from functools import cache

import numpy as np

from bayesmodels.exact.hmm.density import arrange, row_at
from bayesmodels.exact.hmm.emissions import Kernels, variant
from bayesmodels.exact.hmm.forward_backward import LEAST_PREDICTED
from bayesmodels.exact.hmm.vectors import normalize, pick, relative
from bayesmodels.exact.jit import kernel, on_stack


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


@cache
def replicate_for(kernels: Kernels) -> Callable[..., np.ndarray]:
    """A kernel for one draw of all T rows, with the chain as `density`'s kernels take it."""
    draw = kernels.draw

    def replicate(
        T: int,
        transition: np.ndarray,
        initial: np.ndarray,
        order: np.ndarray,
        bounds: np.ndarray,
        rng: np.random.Generator,
        *parameters: np.ndarray,
    ) -> np.ndarray:
        if T == 0:
            raise ValueError("a draw needs a length: pass steps=, shape=, dims= or observed=")
        A, start, edges, valid = arrange(T, transition, initial, order, bounds)
        if not valid:
            raise ValueError(
                "initial and each row of transition must be probabilities that sum to 1"
            )
        uniforms, path = np.empty(T), np.empty(T, np.int64)
        for t in range(T):
            uniforms[t] = rng.random()
        steps = walk(A, start, edges, uniforms)
        for t in range(T):
            path[row_at(order, t)] = steps[t]
        return draw(path, rng, *parameters)

    return kernel(replicate, variant(kernels))


@cache
def rescaled_step_for(size: int) -> Callable[..., tuple[np.ndarray, np.ndarray, bool]]:
    """A kernel for each step's density given those before, as `mass` · exp(`top`).

    It also draws each of `states` given the steps before. The last result is False where
    underflow may have spoiled the others, and `one_step_for` must serve instead. Its loops are
    unrolled for `size` states; 0 serves any number.
    """
    vector = on_stack(size) if size else np.empty

    def rescaled_step(
        table: np.ndarray,
        transition: np.ndarray,
        initial: np.ndarray,
        bounds: np.ndarray,
        uniforms: np.ndarray,
        states: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray, bool]:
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

    return kernel(rescaled_step, f"_{size}")


@cache
def one_step_for(kernels: Kernels) -> Callable[..., tuple[np.ndarray, np.ndarray]]:
    """A kernel for each observed entry's log density and a draw, given all the entries before it.

    `predicted` is `logspace.forward`'s. Both results are (step, series), and unset at gaps.
    """
    prepare, entry = kernels.prepare, kernels.entry

    def one_step(
        y: np.ndarray, predicted: np.ndarray, rng: np.random.Generator, *parameters: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        (P, T), K = y.shape, predicted.shape[1]
        terms, draws = np.empty((T, P)), np.empty((T, P))
        logs, weights, prepared = np.empty(K), np.empty(K), prepare(*parameters)
        for t in range(T):
            for k in range(K):
                logs[k] = predicted[t, k]
                weights[k] = np.exp(logs[k])
            for j in range(P):
                if y[j, t] == y[j, t]:
                    draws[t, j] = entry(y, j, t, logs, pick(weights, rng.random()), rng, prepared)
                    terms[t, j] = normalize(logs, weights)
        return terms, draws

    return kernel(one_step, variant(kernels))
