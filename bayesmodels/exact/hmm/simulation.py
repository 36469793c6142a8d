"""Drawing states and observations, and each observation's one-step-ahead density."""

from collections.abc import Callable
from functools import cache

import numpy as np

from bayesmodels.exact.hmm.density import arrange, arrange_logistic, row_at
from bayesmodels.exact.hmm.emissions import Kernels, variant
from bayesmodels.exact.hmm.stationary import stationary
from bayesmodels.exact.hmm.vectors import is_distribution, normalize, pick, start_of
from bayesmodels.exact.jit import kernel, part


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
