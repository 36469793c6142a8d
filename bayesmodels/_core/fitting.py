"""Maximising a density over unknown parameters, in unconstrained coordinates."""

from collections.abc import Callable, Mapping, Sequence, Sized
from typing import NamedTuple

import numpy as np

from bayesmodels._backend.priors import Prior
from bayesmodels._backend.types import Stacks, Values
from bayesmodels._warnings import warn
from bayesmodels.exact.domains import Covariances, Domain, Interval
from bayesmodels.exact.integrate.scans import peaks_along
from bayesmodels.exact.optimize import through_zero
from bayesmodels.exact.optimize.boundary import Search, joined, resume_off_bounds
from bayesmodels.exact.optimize.maximize import Maximum, Objective, maximize, neighbours, slopes

type LogLikelihood = Callable[[Stacks], np.ndarray]

_MOST_RESTARTS = 6  # searches from other peaks, after those from the start
_MOST_SCANNED = 4  # with more unknowns, one line through them rarely meets another peak


class Convergence(NamedTuple):
    """How `mle` or `map` reached its answer.

    Attributes
    ----------
    method : str
        The algorithm, or `"closed form"`.
    converged : bool
        Whether it met its tolerance within `max_iterations`.
    trace : np.ndarray
        The log-likelihood after each iteration. For `map`, the log prior is added.
    """

    method: str
    converged: bool
    trace: np.ndarray


class ConvergenceWarning(RuntimeWarning):
    """The search of `mle` or `map` stopped before it had converged."""


def warn_unconverged(
    verb: str,
    method: str,
    trace: Sized,
    advice: str = ", or look at convergence.trace on the result",
) -> None:
    """The one warning for a search that stopped short."""
    warn(
        f"{verb} has not converged after {len(trace) - 1} iterations of {method}; raise "
        f"max_iterations{advice}. If it stopped short of that limit, it has stalled on a ridge or "
        "at a bound, and fewer unknowns may help",
        ConvergenceWarning,
    )


def log_prior(priors: Mapping[str, Prior], stacks: Values) -> np.ndarray:
    return np.sum(
        [prior.log_density(stacks[name], stacks) for name, prior in priors.items()], axis=0
    )


def draw_priors(priors: Mapping[str, Prior], count: int, rng: np.random.Generator) -> Stacks:
    """Joint draws. A prior may depend on the parameters before it."""
    stacks: Stacks = {}
    for name, prior in priors.items():
        stacks[name] = prior.draw(count, rng, stacks)
    return stacks


def split(columns: np.ndarray, shapes: Mapping[str, tuple[int, ...]]) -> Stacks:
    """Cut the columns of (n, scalars) into one stack for each parameter."""
    edges = np.cumsum([int(np.prod(shape)) for shape in shapes.values()])
    parts = zip(shapes.items(), np.split(columns, edges[:-1], axis=1), strict=True)
    return {name: part.reshape(len(columns), *shape) for (name, shape), part in parts}


class Coordinates:
    """The unknown parameters as one unconstrained vector."""

    def __init__(self, domains: Mapping[str, Domain], start: Mapping[str, np.ndarray]) -> None:
        self.domains = domains
        parts = {
            name: domain.unconstrain(np.asarray(start[name])[None])
            for name, domain in domains.items()
        }
        self._shapes = {name: part.shape[1:] for name, part in parts.items()}
        self.start = np.nan_to_num(
            np.concatenate([part.ravel() for part in parts.values()]), posinf=0, neginf=0
        )
        logs = [np.broadcast_to(_is_log(domains[k]), x.shape).ravel() for k, x in parts.items()]
        self.logs = np.concatenate(logs)  # which coordinates are logarithms or logits

    def stacks(self, points: np.ndarray) -> Stacks:
        parts = split(points, self._shapes)
        with np.errstate(all="ignore"):
            return {name: domain.constrain(parts[name]) for name, domain in self.domains.items()}

    def entries(self, point: np.ndarray) -> Stacks:
        """One number for each coordinate, cut into an array for each parameter."""
        return {name: part[0] for name, part in split(point[None], self._shapes).items()}

    def points(self, stacks: Stacks) -> np.ndarray:
        """The coordinates of values. Any that is left out or out of range takes the start's."""
        count = len(next(iter(stacks.values())))
        parts = split(np.repeat(self.start[None], count, axis=0), self._shapes)
        parts |= {name: self.domains[name].unconstrain(stack) for name, stack in stacks.items()}
        points = np.hstack([part.reshape(count, -1) for part in parts.values()])
        return np.where(np.isfinite(points), points, self.start)

    def log_jacobian(self, points: np.ndarray) -> np.ndarray:
        parts = split(points, self._shapes)
        return np.sum([domain.log_jacobian(parts[k]) for k, domain in self.domains.items()], axis=0)

    def names(self) -> list[str]:
        """For each coordinate, the parameter that it belongs to."""
        return [name for name, shape in self._shapes.items() for _ in range(int(np.prod(shape)))]

    def intervals(self) -> list[Interval | None]:
        """For each coordinate, the interval that it ranges over, if it is one number by itself."""
        found: list[Interval | None] = []
        for name, domain in self.domains.items():
            shape = self._shapes[name]
            if isinstance(domain, Interval):
                found += domain.entries(shape)
            else:
                found += [None] * int(np.prod(shape))
        return found

    def full_rank(self, point: np.ndarray) -> np.ndarray | None:
        """A point nearby whose covariance matrices are well inside their range, if this is not."""
        parts, singular = split(point[None].copy(), self._shapes), False
        for name, domain in self.domains.items():
            if isinstance(domain, Covariances):
                cov = domain.constrain(parts[name])
                sizes = np.maximum(np.sqrt(np.diag(cov[0])), 0.1 * domain.scale)
                if np.linalg.eigvalsh(cov / np.outer(sizes, sizes)).min() < 1e-6:
                    parts[name] = domain.unconstrain(cov + 0.01 * np.diag(sizes**2))
                    singular = True
        return np.concatenate([part.ravel() for part in parts.values()]) if singular else None

    def around(self, point: np.ndarray) -> Stacks:
        """The values at `point` and at its neighbours, for central differences."""
        return self.stacks(neighbours(point))

    def starts(self, count: int) -> list[np.ndarray]:
        """The start, and others scattered about it in a fixed pattern."""
        scatter = np.random.default_rng(0).normal(size=(count - 1, len(self.start)))
        return [self.start, *(self.start + scatter)]


def _is_log(domain: Domain) -> np.ndarray | np.bool_ | bool:
    if isinstance(domain, Covariances):
        return np.equal(*np.tril_indices(len(domain.scale)))
    return isinstance(domain, Interval) and np.isfinite(domain.lower) | np.isfinite(domain.upper)


def maximize_density(
    score: Callable[[Stacks], tuple[float, np.ndarray]],
    priors: Mapping[str, Prior],
    coordinates: Coordinates,
    starts: int,
    max_iterations: int,
    others: Stacks | None = None,
    of_scales: Objective | None = None,
) -> Maximum:
    """Maximise the log-likelihood plus the log density of `priors`, with no Jacobian.

    `score` takes `coordinates.around(point)`, and gives the log-likelihood with its gradient.
    `others` are values near further peaks of the likelihood. If all the unknowns are sds,
    `of_scales` may give the whole density and its gradient in them, which is far quicker.
    """
    for prior in priors.values():
        prior.warn_of_hole()

    def by_differences(point: np.ndarray) -> tuple[float, np.ndarray]:
        stacks = coordinates.around(point)
        with np.errstate(all="ignore"):
            value, gradient = score(stacks)
            if not priors:
                return value, gradient
            prior = log_prior(priors, stacks)
        return value + prior[0], gradient + slopes(prior)

    objective = through_zero.in_logarithms(of_scales) if of_scales else by_differences

    def search(point: np.ndarray, iterations: int, known: Sequence[Maximum] = ()) -> Maximum:
        typical = coordinates.start
        found = of_scales and through_zero.climb(of_scales, point, typical, iterations, known)
        return found or maximize(objective, [point], iterations, coordinates.logs)

    runs: list[Maximum] = []
    for start in coordinates.starts(starts):
        run = search(start, max_iterations, runs)
        if not any(abs(run.value - seen.value) < 1e-7 and seen.converged for seen in runs):
            runs.append(off_bounds(search, objective, run, coordinates, max_iterations))
    top = max(run.value for run in runs)
    best = max(runs, key=lambda run: (run.value >= top - 1e-9, run.converged))

    leads = [coordinates.points(others)] if others and len(next(iter(others.values()))) else []
    if starts > 1 and best.converged and len(best.point) <= _MOST_SCANNED:
        leads += _peaks_in_ranges(objective, best.point, coordinates)
    for lead in _promising(objective, np.vstack(leads), best) if leads else ():
        run = search(lead, max_iterations)
        # A search that has not converged may be chasing a scale of 0, which is no maximum.
        if run.converged and run.value > best.value + 1e-7:
            best = off_bounds(search, objective, run, coordinates, max_iterations)
    return best


def _peaks_in_ranges(
    objective: Objective, point: np.ndarray, coordinates: Coordinates
) -> list[np.ndarray]:
    """Other peaks along each unknown that has two bounds, as a frequency does."""

    def heights(points: np.ndarray) -> np.ndarray:
        return np.array([objective(u)[0] for u in points])

    return [
        peaks_along(heights, point, j, 1e-2, interval, np.zeros(1), 24)
        for j, interval in enumerate(coordinates.intervals())
        if interval is not None and np.isfinite(interval.upper - interval.lower)
    ]


def _promising(objective: Objective, points: np.ndarray, best: Maximum) -> list[np.ndarray]:
    """The highest few `points` that do not simply lie on the slope of `best`."""
    heights = np.array([objective(point)[0] for point in points])
    chosen: list[np.ndarray] = []
    for i in np.argsort(-heights)[: 2 * _MOST_RESTARTS]:
        between = (points[i] + share * (best.point - points[i]) for share in (0.1, 0.3, 0.6))
        if heights[i] > best.value or any(objective(u)[0] < heights[i] - 1e-6 for u in between):
            chosen.append(points[i])
    return chosen[:_MOST_RESTARTS]


def off_bounds(
    search: Search,
    objective: Objective,
    found: Maximum,
    coordinates: Coordinates,
    max_iterations: int,
) -> Maximum:
    """`found`, or a higher maximum if it had only stalled at a bound or a singular covariance."""

    def resumed(run: Maximum) -> Maximum:
        start, logs = coordinates.start, coordinates.logs
        return resume_off_bounds(
            search, lambda u: objective(u)[0], run, start, logs, max_iterations
        )

    with np.errstate(all="ignore"):
        found = resumed(found)
        # A singular matrix can be left in directions that no one coordinate follows.
        if found.converged and (inside := coordinates.full_rank(found.point)) is not None:
            again = resumed(search(inside, max_iterations))
            if again.value > found.value + 1e-6:
                found = joined(found, again)
    return found


def snap_to_bounds(
    found: Maximum, height: LogLikelihood, coordinates: Coordinates, verb: str, method: str
) -> tuple[dict[str, np.ndarray], Convergence]:
    """The values at a maximum, put on a bound where they were heading for one."""
    names = ", ".join(coordinates.domains)
    if not np.isfinite(found.value):
        raise ValueError(f"{verb} found no value of {names} at which the data are possible")
    far = np.abs(found.point - coordinates.start) * coordinates.logs > 20
    back = found.point - 2 * far * np.sign(found.point - coordinates.start)
    with np.errstate(all="ignore"):  # a bounded density, as at a singular covariance, has levelled
        rising = far.any() and not found.value - height(coordinates.stacks(back[None]))[0] < 1e-3
    if not found.converged and rising:
        raise ValueError(
            f"{verb} does not exist: the density grows without bound at an extreme of {names}, as "
            "when the data can be fitted with no error at all. Fix a scale with given()"
        )
    if not found.converged:
        warn_unconverged(verb, method, found.trace)
    best = coordinates.stacks(found.point[None])
    for name, domain in coordinates.domains.items():
        if isinstance(domain, Interval) and found.converged:
            u = domain.unconstrain(best[name])
            first = domain.unconstrain(coordinates.stacks(coordinates.start[None])[name])
            with np.errstate(invalid="ignore"):
                bounds = np.where(u < first, domain.lower, domain.upper)
                heading = np.isfinite(bounds) & ~(np.abs(u - first) < 3)
            for index in np.argwhere(heading):
                trial = {**best, name: best[name].copy()}
                trial[name][*index] = bounds[*index]
                with np.errstate(all="ignore"):
                    if -1e-9 < height(trial)[0] - found.value < 1e-3:
                        best = trial
    values = {name: stack[0] for name, stack in best.items()}
    return values, Convergence(method, found.converged, found.trace)
