"""Drawing states and observations, and each observation's one-step-ahead density."""

from collections.abc import Callable
from functools import cache

import numpy as np

from bayesmodels.exact.hmm.density import arrange, arrange_logistic, row_at
from bayesmodels.exact.hmm.emissions import Kernels, variant
from bayesmodels.exact.hmm.forward_backward import LEAST_PREDICTED
from bayesmodels.exact.hmm.stationary import stationary
from bayesmodels.exact.hmm.vectors import is_distribution, normalize, pick, relative, start_of
from bayesmodels.exact.jit import kernel, on_stack, part


@kernel
def walk(
    transition: np.ndarray, initial: np.ndarray, bounds: np.ndarray, uniforms: np.ndarray
) -> np.ndarray:
    """A path of the chain."""
    path, K = np.empty(len(uniforms), np.int64), transition.shape[1]
    for g in range(len(bounds) - 1):
        for t in range(bounds[g], bounds[g + 1]):
            if t == bounds[g] or len(transition) == 0:
                at = start_of(initial, g, K)
                path[t] = pick(initial[at : at + K], uniforms[t])
            else:
                at = t - 1 if len(transition) > 1 else 0
                path[t] = pick(transition[at, path[t - 1]], uniforms[t])
    return path


@part
def _walk_rows(
    transition: np.ndarray,
    initial: np.ndarray,
    order: np.ndarray,
    bounds: np.ndarray,
    uniforms: np.ndarray,
) -> np.ndarray:
    """`walk`, with the path in the user's order."""
    steps, path = walk(transition, initial, bounds, uniforms), np.empty(len(uniforms), np.int64)
    for t in range(len(path)):
        path[row_at(order, t)] = steps[t]
    return path


@kernel
def path_of_rows(
    uniforms: np.ndarray,
    transition: np.ndarray,
    initial: np.ndarray,
    order: np.ndarray,
    bounds: np.ndarray,
) -> tuple[np.ndarray]:
    """A path, with the chain as `density.table_density` takes it."""
    if len(uniforms) == 0:
        raise ValueError("a draw needs a length: pass steps=, shape=, dims= or observed=")
    A, edges, valid = arrange(len(uniforms), transition, initial, order, bounds)
    start = initial if len(initial) else stationary(A[0])
    if not (valid and is_distribution(start)):
        raise ValueError("initial and each row of transition must be probabilities that sum to 1")
    return (_walk_rows(A, start, order, edges, uniforms),)


@kernel
def logistic_path_of_rows(
    uniforms: np.ndarray,
    weights: np.ndarray,
    initial: np.ndarray,
    x: np.ndarray,
    order: np.ndarray,
    bounds: np.ndarray,
) -> tuple[np.ndarray]:
    """A path, with the chain as `density.logistic_density` takes it."""
    if len(x) != len(uniforms):
        raise ValueError("x must have one row for each row of y")
    A, start, edges, _ = arrange_logistic(weights, initial, x, order, bounds)
    return (_walk_rows(A, start, order, edges, uniforms),)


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
        uniforms = np.empty(T)
        for t in range(T):
            uniforms[t] = rng.random()
        return draw(path_of_rows(uniforms, transition, initial, order, bounds)[0], rng, *parameters)

    return kernel(replicate, variant(kernels))


@cache
def rescaled_step_for(size: int) -> Callable[..., tuple[np.ndarray, np.ndarray, bool]]:
    """A kernel for each entry's density given those before, as `mass` · exp(`top`).

    The table has the steps of y's first column, then those of the next. The kernel also draws
    each of `states` given the entries before. The last result is False where underflow may have
    spoiled the others, and logarithms must serve instead. Its loops are unrolled for `size`
    states; 0 serves any number.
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
        K, T, entries = size if size else len(table), max(bounds[-1], 1), table.shape[1]
        emitted, top = relative(table, np.zeros(K))
        mass, now, ahead, P = np.empty(entries), vector((K,)), vector((K,)), entries // T
        flat, stride = transition.reshape(-1), K * K if len(transition) > 1 else 0
        for g in range(len(bounds) - 1):
            for k in range(K):
                ahead[k] = initial[start_of(initial, g, K) + k]
            for t in range(max(bounds[g], 0), bounds[g + 1]):
                factor = 1.0
                for k in range(K):
                    now[k] = ahead[k]
                for column in range(P):
                    at, below, total, state = max(column * T + t, 0), 0.0, 0.0, 0
                    for k in range(K):
                        share = now[k] * factor
                        if not share > LEAST_PREDICTED:
                            return mass, top, False
                        state += below <= uniforms[at]
                        below += share
                        now[k] = share * emitted[k, at]
                        total += now[k]
                    states[at], mass[at], factor = state - 1, total, 1 / total
                A = flat[t * stride :]
                if len(transition):
                    for j in range(K):
                        inflow = 0.0
                        for i in range(K):
                            inflow += now[i] * A[i * K + j]
                        ahead[j] = inflow * factor
        return mass, top, True

    return kernel(rescaled_step, f"_{size}")


@kernel
def condition(
    densities: np.ndarray, predicted: np.ndarray, uniforms: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each entry's log density and a draw of its state, given all the entries before it.

    `densities` are each state's, (series, K, T), and `predicted` is `logspace.forward`'s. The
    `uniforms` and both results are (step, series).
    """
    P, K, T = densities.shape
    terms, states = np.empty((T, P)), np.empty((T, P), np.int64)
    logs, weights = np.empty(K), np.empty(K)
    for t in range(T):
        for k in range(K):
            logs[k] = predicted[t, k]
            weights[k] = np.exp(logs[k])
        for j in range(P):
            states[t, j] = pick(weights, uniforms[t, j])
            for k in range(K):
                logs[k] += densities[j, k, t]
            terms[t, j] = normalize(logs, weights)
    return terms, states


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
