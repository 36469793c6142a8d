"""The bootstrap particle filter, and a smoother that draws paths backwards through it.

Particles are resampled, systematically, at every observed step. The product of the steps' mean
weights is an unbiased estimate of the likelihood.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from bayesmodels.exact.jit import kernel
from bayesmodels.exact.nonlinear.dynamics import Dynamics, Estimate

_BACKWARD_MOVES = 5


class Particles(NamedTuple):
    """The particles of one step."""

    points: ndarray  # (count, particle, m)
    weights: ndarray  # (count, particle)
    parents: ndarray  # (count, particle): the place of each one's parent in the step before
    log_term: ndarray  # (count,): the estimate of log p(y[t] | earlier rows)


@kernel
def _systematic(weights: ndarray, shifts: ndarray, size: int) -> ndarray:
    chosen = np.empty((len(weights), size), np.int64)
    for b in range(len(weights)):
        i, reached = 0, weights[b, 0]
        for k in range(size):
            while reached <= (k + shifts[b]) / size and i < weights.shape[1] - 1:
                i += 1
                reached += weights[b, i]
            chosen[b, k] = i
    return chosen


def resample(weights: ndarray, size: int, rng: Generator) -> ndarray:
    """`size` places along each row of `weights`, in order, by systematic resampling."""
    return _systematic(np.array(weights, order="C"), rng.random(len(weights)), size)


def run_filter(model: Dynamics, y: ndarray, particles: int, rng: Generator) -> Iterator[Particles]:
    """Filter one sequence (time, p), at each of the model's parameter values."""
    shape = (model.size[0], particles)
    points, weights = model.initial.draw(shape, rng), np.full(shape, 1 / particles)
    for t in range(len(y)):
        parents = resample(weights, particles, rng)
        if t:
            points = model.transition(_take(points, parents), t - 1) + model.noise.draw(shape, rng)
        weights, log_term = _normalised(model.log_observation(y[t], points, t).sum(axis=-1))
        yield Particles(points, weights, parents, log_term)


def estimate(
    model: Dynamics, y: ndarray, particles: int, rng: Generator, smoothed: bool
) -> tuple[Estimate, ndarray]:
    """The states at one parameter value, and the effective number of particles at each step."""
    steps = zip(*run_filter(model, y, particles, rng), strict=True)
    points, weights, parents, terms = (np.concatenate(part) for part in steps)
    effective = np.where(terms > -np.inf, 1 / np.sum(weights**2, axis=1), 0)
    if smoothed:
        places = _backward_sample(model, points, weights, parents, rng)
        weights = np.array([np.bincount(row, minlength=particles) for row in places]) / particles
        effective = np.minimum(effective, 1 / np.sum(weights**2, axis=1))
    return Estimate(points, weights, float(terms.sum())), effective


def likeliest_path(model: Dynamics, y: ndarray, particles: int, rng: Generator) -> ndarray:
    """The ancestry (time, m) of the heaviest last particle, at one parameter value."""
    steps = list(run_filter(model, y, particles, rng))
    place, path = np.argmax(steps[-1].weights[0]), []
    for step in reversed(steps):
        path.append(step.points[0, place])
        place = step.parents[0, place]
    return np.array(path[::-1])


def one_step(
    model: Dynamics, y: ndarray, mean: ndarray, sd: ndarray, particles: int, rng: Generator
) -> tuple[ndarray, ndarray]:
    """log p(entry | earlier entries), and a draw from it: both (count, time, p).

    This runs with few particles, so half of them are proposed from Normal(`mean`, `sd`), both
    (time, m), which should cover the posterior. The importance weights correct for that proposal.
    """
    (count, m), (steps, p) = model.size, y.shape
    shape, half = (count, particles), particles // 2
    terms, sources = np.zeros((count, steps, p)), np.empty((count, steps, p, m))
    points, weights = np.zeros((*shape, m)), np.full(shape, 1 / particles)
    for t in range(steps):
        law, origins = model.initial, points
        if t:
            parents = resample(weights, particles, rng)
            law, origins = model.noise, model.transition(_take(points, parents), t - 1)
        points, side = np.empty((*shape, m)), int(rng.integers(2))
        points[:, side::2] = origins[:, side::2] + law.draw((count, half), rng)
        points[:, 1 - side :: 2] = mean[t] + sd[t] * rng.standard_normal((count, half, m))
        with np.errstate(all="ignore"):
            log_q = -0.5 * ((points - mean[t]) / sd[t]) ** 2 - np.log(np.sqrt(2 * np.pi) * sd[t])
            log_weights = -np.log1p(np.exp(log_q.sum(axis=-1) - law.log_density(points - origins)))
        weights, level = _normalised(log_weights)
        entries = model.log_observation(y[t], points, t)
        for j in range(p):
            sources[:, t, j] = _take(points, resample(weights, 1, rng))[:, 0]
            log_weights = log_weights + entries[..., j]
            weights, after = _normalised(log_weights)
            with np.errstate(invalid="ignore"):
                terms[:, t, j], level = after - level, after
    draws = [
        np.einsum("bjj->bj", model.draw_observation(sources[:, t], t, rng)) for t in range(steps)
    ]
    return terms, np.stack(draws, axis=1)


def _take(points: ndarray, places: ndarray) -> ndarray:
    count, particles, m = points.shape
    return points.reshape(-1, m).take(places + particles * np.arange(count)[:, None], axis=0)


def _normalised(log_weights: ndarray) -> tuple[ndarray, ndarray]:
    """Weights that sum to 1, and the log of their mean; equal weights and −inf if all vanish."""
    log_weights = np.fmax(log_weights, -np.inf)  # NaN too is an impossible state
    top = log_weights.max(axis=1)
    possible = np.isfinite(top)
    weights = np.exp(log_weights - np.where(possible, top, 0)[:, None])
    weights[~possible] = 1
    total = weights.sum(axis=1)
    weights /= total[:, None]
    return weights, np.where(possible, top + np.log(total / weights.shape[1]), -np.inf)


def _backward_sample(
    model: Dynamics, points: ndarray, weights: ndarray, parents: ndarray, rng: Generator
) -> ndarray:
    """The places (time, path) of smoothed paths among the filter's particles.

    Each path starts from its own parent, which Metropolis moves swap for others drawn by weight.
    A step then costs O(particles), where exact backward sampling would cost its square.
    """
    steps, n = weights.shape
    places = np.empty((steps, n), np.int64)
    places[-1] = resample(weights[-1:], n, rng)[0]
    for t in reversed(range(steps - 1)):
        proposals = rng.choice(n, (_BACKWARD_MOVES, n), p=weights[t])
        proposals = np.vstack([parents[t + 1, places[t + 1]], proposals])
        moved = model.transition(points[t][None], t)[0]
        shocks = points[t + 1, places[t + 1]] - moved[proposals]
        scores = model.noise.log_density(shocks.reshape(1, proposals.size, -1)).reshape(-1, n)
        places[t], score = proposals[0], scores[0]
        for proposal, new_score in zip(proposals[1:], scores[1:], strict=True):
            accept = new_score + rng.exponential(size=n) > score
            places[t] = np.where(accept, proposal, places[t])
            score = np.where(accept, new_score, score)
    return places
