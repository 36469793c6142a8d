"""Integrating or maximising over a spec's unknown parameters, given its log-likelihood."""

import warnings
from collections.abc import Callable, Mapping, Sized
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bayesmodels.distributions.priors import Prior, Values
from bayesmodels.exact import quadrature
from bayesmodels.exact.domains import Covariances, Domain, Interval
from bayesmodels.exact.marginals import Marginal, Stacked
from bayesmodels.exact.maximize import Maximum, maximize, neighbours, slopes
from bayesmodels.models.posterior import Answer

type Stacks = dict[str, np.ndarray]
"""Values of the unknown parameters, each with one more axis in front."""

type LogLikelihood = Callable[[Stacks], np.ndarray]


class Convergence(NamedTuple):
    """How `mle` or `map` reached its answer."""

    method: str
    converged: bool
    trace: np.ndarray  # the log-likelihood (for `map`, plus the log prior) after each iteration


def warn_unconverged(
    verb: str, method: str, trace: Sized,
    advice: str = ", or look at convergence.trace on the result",
) -> None:  # fmt: skip
    """The one warning for a search that stopped short. The bootstrap knows it by its opening."""
    warnings.warn(
        f"{verb} has not converged after {len(trace) - 1} iterations of {method}; raise "
        f"max_iterations{advice}",
        RuntimeWarning,
        skip_file_prefixes=(str(Path(__file__).parents[1]),),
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


def integrate(
    log_likelihood: LogLikelihood,
    priors: Mapping[str, Prior],
    guesses: Mapping[str, np.ndarray],
    goal: float = 0.0,
) -> tuple[Answer, quadrature.Grid]:
    """The posterior by quadrature. `guesses` are values near which the likelihood is high."""
    shapes = {name: prior.shape for name, prior in priors.items()}
    sizes = {name: int(np.prod(shape)) for name, shape in shapes.items()}
    if sum(sizes.values()) > quadrature.MOST_UNKNOWNS:
        raise ValueError(
            f"no exact posterior: quadrature handles up to {quadrature.MOST_UNKNOWNS} unknown "
            f"numbers, and this spec has {sum(sizes.values())}, {sizes}. Fix some with given()"
        )
    intervals: list[Interval] = []
    for name, prior in priors.items():
        if not isinstance(prior.domain, Interval):
            raise ValueError(
                f"no exact posterior: quadrature needs each unknown to range over an interval, "
                f"and {name} ~ {prior!r} does not. Write it in terms of scalars, or fix it "
                "with given()"
            )
        intervals += prior.domain.entries(prior.shape)

    def log_density(columns: np.ndarray) -> np.ndarray:
        stacks = split(columns, shapes)
        out = log_prior(priors, stacks)
        if (possible := np.isfinite(out)).any():
            out[possible] += log_likelihood({name: x[possible] for name, x in stacks.items()})
        return out

    drawn: Stacks = {}
    rng, blocks = np.random.default_rng(0), []  # the draws only seed the search for modes
    for name, prior in priors.items():
        near = [guesses.get(name, prior.typical()), prior.typical()]
        spread = prior.draw(62, rng, drawn) if prior.proper else np.repeat([near[0]], 62, axis=0)
        drawn[name] = spread
        blocks.append(np.concatenate([near, spread]).reshape(64, -1))
    names = [name for name, size in sizes.items() for _ in range(size)]
    grid = quadrature.integrate(log_density, intervals, np.hstack(blocks), names, goal)

    marginals: dict[str, Marginal] = {}
    for name, shape in shapes.items():
        entries = [
            marginal for marginal, owner in zip(grid.marginals, names, strict=True) if owner == name
        ]
        marginals[name] = Stacked(entries, shape) if shape else entries[0]
    draw = partial(_draw_from_grid, grid, shapes)
    return Answer("quadrature", marginals, draw, grid.log_evidence, grid.error), grid


def _draw_from_grid(
    grid: quadrature.Grid,
    shapes: Mapping[str, tuple[int, ...]],
    count: int,
    rng: np.random.Generator,
) -> Stacks:
    return split(grid.sample(count, rng), shapes)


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

    def around(self, point: np.ndarray) -> Stacks:
        """The values at `point` and at its neighbours, for central differences."""
        return self.stacks(neighbours(point))

    def starts(self, count: int) -> list[np.ndarray]:
        """The start, and others scattered about it in a fixed pattern."""
        scatter = np.random.default_rng(0).normal(size=(count - 1, len(self.start)))
        return [self.start, *(self.start + scatter)]


def _is_log(domain: Domain) -> Any:
    if isinstance(domain, Covariances):
        return np.equal(*np.tril_indices(len(domain.scale)))
    return isinstance(domain, Interval) and np.isfinite(domain.lower) | np.isfinite(domain.upper)


def climb(
    score: Callable[[Stacks], tuple[float, np.ndarray]],
    priors: Mapping[str, Prior],
    coordinates: Coordinates,
    starts: int,
    max_iterations: int,
) -> Maximum:
    """Maximise the log-likelihood plus the log density of `priors`, with no Jacobian.

    `score` takes `coordinates.around(point)`, and gives the log-likelihood with its gradient.
    """

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        stacks = coordinates.around(point)
        with np.errstate(all="ignore"):
            value, gradient = score(stacks)
            if not priors:
                return value, gradient
            prior = log_prior(priors, stacks)
        return value + prior[0], gradient + slopes(prior)

    return maximize(objective, coordinates.starts(starts), max_iterations, coordinates.logs)


def settle(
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
