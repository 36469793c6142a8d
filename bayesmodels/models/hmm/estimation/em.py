"""Expectation-maximisation, which for a hidden Markov model is Baum-Welch."""

from collections.abc import Iterator, Mapping
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesmodels.exact.hmm.simplex import Simplex
from bayesmodels.exact.hmm.stationary import stationary, stationary_pullback
from bayesmodels.models.hmm.emissions.common.base import MStep
from bayesmodels.models.hmm.problem import Point, Problem
from bayesmodels.models.hmm.transitions import WEIGHTS

type Patterns = Mapping[str, Simplex]
"""For each unknown that is rows of probabilities, which entries are free."""

type Counts = tuple[np.ndarray, np.ndarray, np.ndarray]  # of states, moves and first states

SCREENED_STEPS = 20_000  # starts are compared on at most about this many steps
_TOLERANCE = 1e-10  # the gain still to come, in nats, at which EM has converged


class Run(NamedTuple):
    point: Point
    trace: list[float]  # the log-likelihood at the start and after each iteration
    converged: bool
    collapsed: bool
    counts: np.ndarray  # the expected number of observed steps in each state

    @property
    def value(self) -> float:
        return self.trace[-1]


def iterate(
    problem: Problem,
    patterns: Patterns,
    point: Point,
    iterations: int,
    tolerance: float = _TOLERANCE,
    regularize: bool = False,
) -> Run:
    """EM from `point`. To `regularize` adds pseudo-observations that keep values off bounds."""
    trace: list[float] = []
    while True:
        value, weights, moves, first = problem.expect(point)
        trace.append(value)
        converged = value > -np.inf and _has_converged(trace, tolerance, regularize)
        if converged or value == -np.inf or len(trace) > iterations:
            return Run(point, trace, converged, False, problem.counts(weights))
        point = _m_step(problem, patterns, point, (weights, moves, first), regularize)
        if has_collapsed(problem, point):
            return Run(point, trace, False, True, problem.counts(weights))


def has_collapsed(problem: Problem, point: Point) -> bool:
    return problem.emission._has_collapsed(problem.data, point, problem.emission_unknown)


def _has_converged(trace: list[float], tolerance: float, regularize: bool) -> bool:
    """EM's gains shrink geometrically, so the last two say how much is still to come."""
    if len(trace) < 3:
        return False
    before, gain = trace[-2] - trace[-3], trace[-1] - trace[-2]
    if regularize:  # its objective is not quite the likelihood, which may therefore fall a little
        before, gain = abs(before), abs(gain)
    if gain <= 4e-16 * abs(trace[-1]):
        return True
    return gain < before and gain / (1 - gain / before) < tolerance


def _m_step(
    problem: Problem, patterns: Patterns, point: Point, expected: Counts, regularize: bool
) -> Point:
    weights, moves, first = expected
    new = dict(point)
    if free := problem.emission_unknown:
        new |= emission_step(problem, MStep(problem.data, weights, point, free, regularize))
    if problem.logistic is not None and WEIGHTS in problem.unknown:
        new[WEIGHTS] = problem.logistic._m_step(problem.data, point[WEIGHTS], moves)
    for name, simplex in patterns.items():
        if name in problem.emission._names:
            new[name] = simplex.share(new[name])
            continue
        counts = (moves.sum(axis=0) if name == "transition" else first) + regularize / 2
        counts = np.where((counts * simplex.free).any(-1, keepdims=True), counts, point[name])
        if name == "transition" and "initial" not in point and not regularize:
            new[name] = _stationary_step(simplex, point[name], counts, first)
        else:
            new[name] = simplex.share(counts)
    return new


def emission_step(problem: Problem, step: MStep) -> Point:
    """The free parameters after the emission's M-step, with the shared ones averaged."""
    emission = problem.emission
    updated = {name: x for name, x in emission._m_step(step).items() if name in step.free}
    for name in (name for name in emission._shared if name in updated):
        shares, x = problem.counts(step.weights) + 1e-300, updated[name]
        shares /= shares.sum()
        pooled = np.angle(shares @ np.exp(1j * x)) if name in emission._ANGLES else shares @ x
        updated[name] = np.tile(pooled, (problem.states, 1))
    return updated


def _stationary_step(
    simplex: Simplex, A: np.ndarray, moves: np.ndarray, first: np.ndarray
) -> np.ndarray:
    """Transitions that raise Σ moves log A + Σ first log π(A), which has no closed-form maximum.

    Each entry is scaled by its slope, and the step is halved until the sum has risen.
    """

    def objective(A: np.ndarray) -> float:
        return special.xlogy(moves, A).sum() + special.xlogy(first, stationary(A)).sum()

    pi = stationary(A)
    through = stationary_pullback(A, pi, np.divide(first, pi, np.zeros(len(A)), where=pi > 0))
    target = simplex.share(moves + A * (through - through.min(axis=1, keepdims=True)))
    floor = objective(A)
    for _ in range(20):
        if objective(target) >= floor:
            return target
        target = (target + A) / 2
    return A


def starts(problem: Problem, patterns: Patterns, rng: np.random.Generator) -> Iterator[Point]:
    """Endless starting points: one regularised M-step from each of the emission's partitions."""
    K, data = problem.states, problem.data
    partitions = problem.emission._partitions(data, K, rng)
    if not problem.independent:  # a left-to-right chain passes through its states in turn
        lengths = np.diff(data.bounds)
        elapsed = np.arange(len(data)) - np.repeat(data.bounds[:-1], lengths)
        in_turn = np.eye(K)[:, elapsed * K // np.repeat(lengths, lengths)]
        partitions = chain(islice(partitions, 2), [in_turn], partitions)
    pooled = pooled_point(problem, patterns)
    for i, partition in enumerate(partitions):
        weights = np.ascontiguousarray(0.999 * partition + 0.001 / K)
        moves = len(data) / K * (1 / K + (4, 4, 4, 0, 20)[i % 5] * np.eye(K))[None]
        first = weights.sum(axis=1) if problem.independent else np.ones(K)
        yield _m_step(problem, patterns, pooled, (weights, moves, first), True)


def from_rows(
    problem: Problem, patterns: Patterns, point: Point, rng: np.random.Generator
) -> list[Point]:
    """Short runs from `point` with each state moved to a random row of the data.

    With more clusters than states, every way to pair them is a mode, and several may be as high.
    """
    short, name = problem.excerpt(SCREENED_STEPS), problem.emission._names[0]
    rows = short.data.y.T[np.isfinite(short.data.y).all(axis=0)]
    if name in patterns or name not in problem.unknown or not len(rows):
        return []
    found, K = [], problem.states
    for _ in range(8 * K**2):
        nearest = np.full(len(rows), np.inf)  # as in k-means++, far rows are likelier to be next
        weights, chances = np.zeros((K, len(short.data))), np.ones(len(rows))
        for k in range(K):
            center = rows[rng.choice(len(rows), p=chances / chances.sum())]
            nearest = np.minimum(nearest, np.abs(rows - center).sum(axis=1))
            chances = nearest if nearest.any() else np.ones(len(rows))
            distances = np.nan_to_num(np.abs(short.data.y.T - center).sum(axis=1), nan=np.inf)
            weights[k] = distances <= np.quantile(distances[distances < np.inf], 0.1)
        located = emission_step(short, MStep(short.data, weights, point, [name], True))[name]
        run = iterate(short, patterns, point | {name: located}, 4, 1e-2, regularize=True)
        found.append(run.point)
    return found


def pooled_point(problem: Problem, patterns: Patterns) -> Point:
    """Valid values for an M-step to start from, the same in every state."""
    values = {name: simplex.share(simplex.free) for name, simplex in patterns.items()}
    point = problem.point(values | ({WEIGHTS: np.zeros(())} if WEIGHTS in problem.unknown else {}))
    if rest := set(problem.unknown) - set(point):
        pooled = problem.emission._start_values(problem.data)
        point |= {name: np.tile(pooled[name].ravel(), (problem.states, 1)) for name in rest}
    return point


def explore(
    problem: Problem,
    patterns: Patterns,
    count: int,
    regularize: bool,
    iterations: int = 60,
    first: Point | None = None,
) -> list[Run]:
    """Short runs from `count` starts, and from `first`; the highest leads. No seed is needed."""
    short = problem.excerpt(SCREENED_STEPS)
    if not short.data.seen.any():
        short = problem
    points = islice(starts(short, patterns, np.random.default_rng(0)), count)
    runs = [
        iterate(short, patterns, point, iterations, 1e-2, regularize)
        for point in chain([first] if first else [], points)
    ]
    return sorted(runs, key=lambda run: -run.value)


def distinct(runs: list[Run]) -> list[Run]:
    """Those that reached different likelihoods, and so different modes."""
    return [run for i, run in enumerate(runs) if i == 0 or runs[i - 1].value - run.value > 0.03]
