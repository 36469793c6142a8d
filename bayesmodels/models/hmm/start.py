"""Finding the posterior's main mode, and building the PyMC variables that start there."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bayesmodels._backend.priors import Prior
from bayesmodels._backend.types import Tensor, Values
from bayesmodels.exact.domains import Domain, Interval
from bayesmodels.exact.hmm.simplex import Simplex
from bayesmodels.models.hmm import labels
from bayesmodels.models.hmm.estimation import em
from bayesmodels.models.hmm.priors.arrays import Ordered, support
from bayesmodels.models.hmm.priors.circle import wrapped
from bayesmodels.models.hmm.priors.relative import Relative
from bayesmodels.models.hmm.priors.weights import Standardized, StandardizedNormal
from bayesmodels.models.hmm.problem import Point, Problem
from bayesmodels.models.hmm.transitions import WEIGHTS, moves_among

if TYPE_CHECKING:
    from bayesmodels._backend.scope import Scope

_STARTS = 10
_COMPARABLE = 3.0  # a mode within this many nats of the best holds mass that matters


class Mode(NamedTuple):
    point: Point
    counts: np.ndarray  # the expected number of observed steps in each state
    log_mass: float  # roughly, and up to a constant


def find_modes(
    problem: Problem, patterns: em.Patterns, priors: Mapping[str, Prior], exchangeable: bool
) -> list[Mode]:
    """The modes that EM finds from several starts, the most probable first under `priors`."""
    priors = {name: prior for name, prior in priors.items() if prior.stands_alone}
    typical = em.pooled_point(problem, patterns) | problem.point(
        {name: prior.typical() for name, prior in priors.items()}
    )
    if not problem.data.seen.any():
        return [Mode(typical, np.zeros(problem.states), 0.0)]
    runs = em.explore(problem, patterns, _STARTS, True, first=None if exchangeable else typical)
    short = problem.excerpt(em.SCREENED_STEPS)

    def as_mode(point: Point, counts: np.ndarray) -> Mode:
        """With its rough mass. A prior's typical value replaces one that it rules out."""
        angles = set(problem.emission._ANGLES) & set(priors)
        point = point | {name: wrapped(point[name], typical[name]) for name in angles}
        values, errors = problem.values(point), problem.errors(point, counts)
        total = sum(np.log(problem.own(k, errors[k])).sum() for k in errors if k in values)
        for name, prior in priors.items():
            if not np.isfinite(density := prior.log_density(values[name][None], values)[0]):
                inside = _within_support(prior, values[name], problem.own(name, typical[name]))
                point = point | {name: problem.point({name: inside})[name]}
                density = prior.log_density(inside[None], values)[0]
            total += density
        total += short.expect(point)[0]
        return Mode(point, counts, -np.inf if np.isnan(total) else total)

    def swaps(mode: Mode) -> Iterator[Mode]:
        for i, j in combinations(range(problem.states), 2):
            order = np.arange(problem.states)
            order[[i, j]] = j, i
            moved = labels.relabelled({k: mode.point[k] for k in problem.unknown}, order)
            moved |= {k: simplex.share(moved[k] + 1e-9) for k, simplex in patterns.items()}
            yield as_mode(mode.point | moved, mode.counts[order])

    def best_labels(mode: Mode) -> Mode:
        """Swap pairs of states for as long as that fits the priors and known values better."""
        for _ in range(problem.states**2):
            best = max(swaps(mode), key=lambda other: other.log_mass, default=mode)
            if not best.log_mass > mode.log_mass + 1e-6:
                break
            mode = best
        return mode

    scale = problem.data.seen.sum() / max(runs[0].counts.sum(), 1)
    with np.errstate(all="ignore"):
        modes = [as_mode(run.point, run.counts * scale) for run in em.distinct(runs)]
        if not exchangeable:
            modes = [*map(best_labels, modes[:4]), as_mode(typical, runs[0].counts * scale)]
            best = max(modes, key=lambda mode: mode.log_mass)
            modes += [
                other for other in swaps(best) if other.log_mass > best.log_mass - _COMPARABLE
            ]
    return sorted(modes, key=lambda mode: -mode.log_mass)


def unvisited_share(problem: Problem, modes: list[Mode], draws: Mapping[str, np.ndarray]) -> float:
    """Roughly the mass of the most probable mode that lies outside all the draws; 0 if none."""
    for mode in modes[1:]:
        if mode.log_mass > modes[0].log_mass - _COMPARABLE:
            for name, stack in draws.items():
                low, high = stack.min(axis=0), stack.max(axis=0)
                value = problem.own(name, mode.point[name])
                if name in problem.emission._ANGLES:
                    value = wrapped(value, (low + high) / 2)
                if np.any(
                    np.abs(value - (low + high) / 2) > 0.75 * (high - low) + 1e-6 * np.abs(value)
                ):
                    return float(1 / (1 + np.exp(modes[0].log_mass - mode.log_mass)))
    return 0.0


def _within_support(prior: Prior, value: np.ndarray, typical: np.ndarray) -> np.ndarray:
    """`value`, but `typical` where the prior's support does not reach."""
    if isinstance(prior.domain, Interval):
        inside = (value > prior.domain.lower) & (value < prior.domain.upper)
        if not inside.all():
            return np.where(inside, value, typical)
    return typical


def _errors(problem: Problem, mode: Mode, name: str) -> np.ndarray:
    """Rough standard errors of one parameter, in its own shape."""
    if name != WEIGHTS or problem.logistic is None:
        return problem.own(name, problem.errors(mode.point, mode.counts)[name])
    moves = problem.expect(mode.point)[2].sum(axis=0)[moves_among(problem.states)]
    matrix = problem.logistic._standardized(problem.data, problem.states).matrix
    return 1 / np.sqrt(1 + moves[:, None]) / np.diag(matrix)


def _is_unbounded(prior: Prior, interval: Interval | None) -> bool:
    if interval is None:
        return isinstance(prior, StandardizedNormal)
    return not (np.isfinite(interval.lower) | np.isfinite(interval.upper)).any()


def register(
    scope: "Scope",
    problem: Problem,
    mode: Mode,
    name: str,
    prior: Prior,
    dims: tuple[str, ...],
    domain: Domain | None,
    variables: Values,
) -> Tensor:
    """Add one parameter to a PyMC model, so that chains start at `mode`."""
    from bayesmodels._backend import start_transforms
    from bayesmodels._backend.started_priors import with_start
    from bayesmodels.models.hmm._pymc.priors import Sheared

    entry = None
    if isinstance(prior, Ordered):
        entry, prior = prior.entry if support(prior.base) is not None else None, prior.base
    distribution = (
        prior.textbook(variables) if isinstance(prior, Relative) else prior.distribution()
    )
    start = problem.own(name, mode.point[name])
    shared, interval = name in problem.emission._shared, support(prior)
    transform: start_transforms.StartTransform
    if isinstance(pattern := domain, Simplex):
        if not pattern.moving.any():
            raise ValueError(
                f"{name}'s prior fixes every entry, so there is nothing to learn; give its value "
                "instead"
            )
        first = mode.counts.sum() if problem.independent else len(problem.data.bounds) - 1
        totals = (
            first if name == problem.start_name else mode.counts.sum() if shared else mode.counts
        )
        transform = start_transforms.LogRatios(pattern, start, np.asarray(totals))
    elif isinstance(domain, Standardized) and entry is None and _is_unbounded(prior, interval):
        spread = _errors(problem, mode, name) * np.diag(domain.matrix)
        spread[..., 0] = spread.min(axis=-1)  # at the covariates' means, it is known best
        transform = Sheared(domain.matrix, domain.inverse, start, spread)
    elif name in problem.emission._COVARIANCES and not shared:
        transform = start_transforms.CenteredCholesky(start, mode.counts)
    elif interval is not None:
        with np.errstate(all="ignore"):
            outside = ~np.isfinite(interval.unconstrain(start))
        start = np.where(outside, interval.constrain(np.zeros(start.shape)), start)
        transform = start_transforms.Centered(interval, start, _errors(problem, mode, name), entry)
    else:
        return scope.variable(name, distribution, dims)
    return scope.variable(name, with_start(distribution, transform, entry), dims)
