"""Each observation's density and a draw of it, given those before, at many parameter values."""

from itertools import batched

import numpy as np

from bayesmodels._backend.types import Values
from bayesmodels._progress import progress
from bayesmodels.exact.hmm import density, simulation
from bayesmodels.models.hmm.problem import Point, Problem

_BATCH_ENTRIES = 30_000  # few enough to stay in the processor's cache


def one_step_terms(
    problem: Problem, values: Values, count: int, places: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The log densities and the draws, (count, place). `places` index (step, series), flattened."""
    emission, y = problem.emission, problem.data.y
    terms = np.empty((count, len(places)))
    draws = np.empty(terms.shape, np.int64 if emission._DISTRIBUTION.discrete else float)
    batches = batched(problem.points(values, count), max(1, _BATCH_ENTRIES // y.size))
    done = 0
    for points in progress(batches, count, "One-step-ahead terms", len):
        found = _rescaled(problem, points, rng) if len(y) == 1 else None
        for out, stack in zip((terms, draws), found or _in_logs(problem, points, rng), strict=True):
            out[done : done + len(points)] = stack.reshape(len(points), -1).take(places, axis=1)
        done += len(points)
    return terms, draws


def _rescaled(
    problem: Problem, points: tuple[Point, ...], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray] | None:
    """For one series; None if some state's probability nears underflow."""
    emission, shape = problem.emission, (len(points), len(problem.data))
    terms, states, uniforms = np.empty(shape), np.empty(shape, np.int64), rng.random(shape)
    step = simulation.rescaled_step_for(density.unrolled(problem.states))
    for i, point in enumerate(points):
        mass, top, accurate = step(
            problem.table(point), *problem.chain(point), uniforms[i], states[i]
        )
        if not accurate:
            return None
        np.add(np.log(mass), top, out=terms[i])
    # One call draws for all points, whose states are numbered on from one point to the next.
    states += problem.states * np.arange(len(points))[:, None]
    joined = {name: np.concatenate([x[name] for x in points]) for name in emission._names}
    return terms, problem.draw(joined, states.ravel(), rng)


def _in_logs(
    problem: Problem, points: tuple[Point, ...], rng: np.random.Generator
) -> tuple[np.ndarray, ...]:
    """For any number of series, and any probabilities."""
    found = [
        problem.emission._one_step(problem.data, x, problem.forward(x)[1], rng) for x in points
    ]
    return tuple(map(np.array, zip(*found, strict=True)))
