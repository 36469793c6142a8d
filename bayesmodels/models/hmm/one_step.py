"""Each observation's density and a draw of it, given those before, at many parameter values."""

from collections.abc import Iterator

import numpy as np

from bayesmodels._backend.types import Values
from bayesmodels._progress import progress
from bayesmodels.exact.hmm import density, filters
from bayesmodels.models.hmm.emissions.common.compiled import CompiledEmission
from bayesmodels.models.hmm.problem import Point, Problem

_BATCH_ENTRIES = 32_000  # few enough to stay in the processor's cache


def one_step_terms(
    problem: Problem, values: Values, count: int, places: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The log densities and the draws, (count, place). `places` index (step, series), flattened."""
    emission, y = problem.emission, problem.data.y
    terms = np.empty((count, len(places)))
    draws = np.empty(terms.shape, np.int64 if emission._discrete else float)
    by_entry = len(y) == 1 or not isinstance(emission, CompiledEmission)
    is_plain = by_entry and not emission._is_tied_to_rows
    group = filters.GROUP if is_plain else 1
    size = group * max(1, _BATCH_ENTRIES // (group * y.size))
    stacks = {name: np.broadcast_to(x, (count, *x.shape)) for name, x in problem.point({}).items()}
    stacks |= problem.stacks(values, count)
    kept = slice(None) if np.array_equal(places, np.arange(y.size)) else places
    batches = (range(first, min(first + size, count)) for first in range(0, count, size))
    for batch in progress(batches, count, "One-step-ahead terms", len):
        rows = slice(batch.start, batch.stop)
        points = {name: x[rows] for name, x in stacks.items()}
        found = _rescaled(problem, points, len(batch), rng) if is_plain else None
        for out, stack in zip((terms, draws), found or _in_logs(problem, points, rng), strict=True):
            out[rows] = stack.reshape(len(batch), -1)[:, kept]
    return terms, draws


def _each(points: Point) -> Iterator[Point]:
    """The points of a stack, one by one."""
    for entries in zip(*points.values(), strict=True):
        yield dict(zip(points, map(np.array, entries), strict=True))


def _chains(problem: Problem, points: Point) -> tuple[np.ndarray, ...]:
    """Stacks of the kernels' `transition` and `initial`."""
    if "transition" in points and points["transition"].ndim == 3 and "initial" in points:
        return points["transition"], points["initial"]
    if problem.independent:
        return np.empty((len(points["weights"]), 0)), points["weights"]
    return tuple(map(np.array, zip(*(problem.chain(x)[:2] for x in _each(points)), strict=True)))


def _rescaled(
    problem: Problem, points: Point, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray] | None:
    """For columns whose laws never change; None if a probability nears underflow."""
    emission, data, K, P = problem.emission, problem.data, problem.states, len(problem.data.y)
    filled = np.minimum(np.arange(count + -count % filters.GROUP), count - 1)
    points = {name: np.ascontiguousarray(x[filled]) for name, x in points.items()}
    # One call serves all the points, whose states are numbered on from one point to the next.
    joined = {name: points[name].reshape(len(filled) * K, -1) for name in emission._names}
    tables = emission._table(data, joined) if P == 1 else emission._log_densities(data, joined)
    tables = tables if P == 1 else np.ascontiguousarray(np.moveaxis(tables, -2, 0))
    inputs = (x.reshape(len(filled), -1) for x in (tables, *_chains(problem, points)))
    uniforms = rng.random((len(filled), data.y.size))
    masses, tops = np.empty(uniforms.shape), np.empty(uniforms.shape)
    if not filters.rescaled_for(density.unrolled(K))(*inputs, data.bounds, uniforms, masses, tops):
        return None
    terms, states = np.log(masses[:count], out=masses[:count]), uniforms[:count].astype(np.int64)
    terms += tops[:count]
    states += K * np.arange(count)[:, None]
    if P == 1:
        return terms, problem.draw(joined, states.ravel(), rng)
    logs, chosen = (x.reshape(count, P, -1).mT for x in (terms, states))
    return logs, emission._redraw(data, joined, chosen.reshape(-1, P), rng)


def _in_logs(problem: Problem, points: Point, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """For any number of series, and any probabilities."""
    found = [
        problem.emission._one_step(problem.data, x, problem.forward(x)[1], rng)
        for x in _each(points)
    ]
    return tuple(map(np.array, zip(*found, strict=True)))
