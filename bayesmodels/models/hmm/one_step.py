"""Each observation's density and a draw of it, given those before, at many parameter values."""

from itertools import batched

import numpy as np

from bayesmodels._backend.types import Values
from bayesmodels._progress import progress
from bayesmodels.exact.hmm import density, simulation
from bayesmodels.models.hmm.emissions.common.compiled import CompiledEmission
from bayesmodels.models.hmm.problem import Point, Problem

_BATCH_ENTRIES = 30_000  # few enough to stay in the processor's cache


def one_step_terms(
    problem: Problem, values: Values, count: int, places: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The log densities and the draws, (count, place). `places` index (step, series), flattened."""
    emission, y = problem.emission, problem.data.y
    terms = np.empty((count, len(places)))
    draws = np.empty(terms.shape, np.int64 if emission._discrete else float)
    batches = batched(problem.points(values, count), max(1, _BATCH_ENTRIES // y.size))
    by_entry = len(y) == 1 or not isinstance(emission, CompiledEmission)
    done, is_plain = 0, by_entry and not emission._is_tied_to_rows
    for points in progress(batches, count, "One-step-ahead terms", len):
        found = _rescaled(problem, points, rng) if is_plain else None
        for out, stack in zip((terms, draws), found or _in_logs(problem, points, rng), strict=True):
            out[done : done + len(points)] = stack.reshape(len(points), -1).take(places, axis=1)
        done += len(points)
    return terms, draws


def _rescaled(
    problem: Problem, points: tuple[Point, ...], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray] | None:
    """For columns whose laws never change; None if a probability nears underflow."""
    emission, data, K = problem.emission, problem.data, problem.states
    shape, P = (len(points), data.y.size), len(data.y)
    terms, states, uniforms = np.empty(shape), np.empty(shape, np.int64), rng.random(shape)
    step = simulation.rescaled_step_for(density.unrolled(K))
    # One call serves all the points, whose states are numbered on from one point to the next.
    joined = {name: np.concatenate([x[name] for x in points]) for name in emission._names}
    tables = emission._table(data, joined) if P == 1 else emission._log_densities(data, joined)
    tables = np.ascontiguousarray(np.moveaxis(tables, -2, 0)).reshape(len(points), K, -1)
    for i, point in enumerate(points):
        mass, top, accurate = step(tables[i], *problem.chain(point), uniforms[i], states[i])
        if not accurate:
            return None
        np.add(np.log(mass), top, out=terms[i])
    states += K * np.arange(len(points))[:, None]
    if P == 1:
        return terms, problem.draw(joined, states.ravel(), rng)
    logs, chosen = (x.reshape(len(points), P, -1).mT for x in (terms, states))
    return logs, emission._redraw(data, joined, chosen.reshape(-1, P), rng)


def _in_logs(
    problem: Problem, points: tuple[Point, ...], rng: np.random.Generator
) -> tuple[np.ndarray, ...]:
    """For any number of series, and any probabilities."""
    found = [
        problem.emission._one_step(problem.data, x, problem.forward(x)[1], rng) for x in points
    ]
    return tuple(map(np.array, zip(*found, strict=True)))
