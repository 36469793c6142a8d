"""The exact posterior of a model with discrete states: by enumeration, or else by quadrature."""

import math
from collections.abc import Mapping
from functools import partial
from itertools import product

import numpy as np

from bayesmodels._backend.priors import Prior
from bayesmodels._backend.types import Stacks
from bayesmodels._core import fitting
from bayesmodels._core.posterior import Answer, NoExactPosterior, covariance_of
from bayesmodels._progress import progress
from bayesmodels.exact.domains import POSITIVE, UNIT, Interval
from bayesmodels.exact.hmm.mixture_marginals import Affine
from bayesmodels.exact.hmm.path_enumeration import TooManyPaths
from bayesmodels.exact.hmm.simplex import Simplex
from bayesmodels.exact.integrate import quadrature
from bayesmodels.exact.marginals import Marginal, Stacked, covariance
from bayesmodels.models.hmm import enumeration, labels
from bayesmodels.models.hmm.estimation import em
from bayesmodels.models.hmm.labels import Key
from bayesmodels.models.hmm.priors.circle import wrapped
from bayesmodels.models.hmm.target import DiscreteTarget

_QUICK_PATHS = 2**16  # up to here, enumeration is quicker than quadrature
_MOST_STEPS = 2000


def solve(target: DiscreteTarget) -> Answer:
    problem, priors, patterns = target.problem, target.plain_priors, target.patterns
    sizes = {
        name: int(patterns[name].moving.sum() if name in patterns else np.prod(prior.shape))
        for name, prior in priors.items()
    }
    few, steps = sum(sizes.values()) <= quadrature.MOST_UNKNOWNS, len(problem.data)
    if (forms := enumeration.conjugate(problem, priors)) is None:
        why = (
            "conjugate priors (Dirichlet rows with a start that is not stationary, a Gamma rate, a "
            "Normal mu with a known sd)"
        )
    elif steps * math.log(problem.states) <= math.log(_QUICK_PATHS) or not few:
        why = f"a short sequence, and {problem.states}^{steps} paths are too many"
        if steps <= _MOST_STEPS or problem.states == 1:
            try:
                return enumeration.enumerate_paths(problem, forms, target.key)
            except TooManyPaths:
                pass
    if not few:
        raise NoExactPosterior(
            f"enumeration needs {why}; quadrature handles up to "
            f"{quadrature.MOST_UNKNOWNS} unknown numbers, and this spec has "
            f"{sum(sizes.values())}, {sizes}. Fix some with given()"
        )
    return _integrate(target)


class _Chart:
    """Coordinates for quadrature: the unknowns as a few numbers, each in an interval.

    A row of probabilities has stick-breaking coordinates. Ordered states have one state's value,
    the `anchor`, and the `gaps` between neighbours. A grid gives only the marginals of its own
    axes, so there are several `views`: view r takes a row's entry r first, and state r as anchor.
    """

    def __init__(
        self, priors: Mapping[str, Prior], patterns: em.Patterns, key: Key | None, view: int
    ) -> None:
        self.shapes = {name: prior.shape for name, prior in priors.items()}
        self.patterns, self.view = patterns, view
        self.names: list[str] = []
        self.natural: list[Interval] = []
        self.pieces: list[tuple[str, int, np.ndarray]] = []  # parameter, first axis, flat entries
        for name, prior in priors.items():
            if name in patterns:
                for entries in _free_rows(patterns[name]):
                    turned = np.roll(entries, -view) if len(entries) > 2 else entries
                    self._add(name, turned, [UNIT] * (len(entries) - 1))
            elif isinstance(prior.domain, Interval):
                for i, interval in enumerate(prior.domain.entries(prior.shape)):
                    self._add(name, np.array([i]), [interval])
            else:
                raise NoExactPosterior(
                    f"quadrature needs each unknown to range over an interval, "
                    f"and {name} ~ {prior!r} does not. Fix it with given()"
                )
        self.ranked = [i for i, name in enumerate(self.names) if key and name == key.name]
        self.anchor = self.ranked[view % len(self.ranked)] if self.ranked else None
        self.gaps = [i for i in self.ranked if i != self.anchor]
        self.intervals = [POSITIVE if i in self.gaps else x for i, x in enumerate(self.natural)]
        self.views = max(
            len(self.ranked), *(n if (n := len(e)) > 2 else 1 for *_, e in self.pieces)
        )

    def _add(self, name: str, entries: np.ndarray, intervals: list[Interval]) -> None:
        self.pieces.append((name, len(self.names), entries))
        self.names += [name] * len(intervals)
        self.natural += intervals

    def stacks(self, columns: np.ndarray) -> tuple[Stacks, np.ndarray]:
        """The values at some points, and the log of the Jacobian determinant there."""
        columns, log_jacobian = columns.copy(), np.zeros(len(columns))
        if self.anchor is not None:
            line, at = self.natural[self.anchor], self.ranked.index(self.anchor)
            z = np.cumsum(np.c_[log_jacobian, columns[:, self.gaps]], axis=1)
            z = np.delete(z - z[:, [at]] + line.unconstrain(columns[:, [self.anchor]]), at, axis=1)
            columns[:, self.gaps] = line.constrain(z)
            log_jacobian += line.log_slope(z).sum(axis=1) + math.lgamma(len(self.ranked) + 1)
        flat = {name: np.zeros((len(columns), math.prod(s))) for name, s in self.shapes.items()}
        for name, simplex in self.patterns.items():
            flat[name] += simplex.fixed.ravel()
        for name, axis, entries in self.pieces:
            if name not in self.patterns:
                flat[name][:, entries[0]] = columns[:, axis]
                continue
            left = self._rest(name, entries)
            for i, entry in enumerate(entries[:-1]):
                log_jacobian += np.log(left)
                flat[name][:, entry] = left * columns[:, axis + i]
                left = left * (1 - columns[:, axis + i])
            flat[name][:, entries[-1]] = left
        return {name: x.reshape(-1, *self.shapes[name]) for name, x in flat.items()}, log_jacobian

    def columns(self, stacks: Stacks) -> np.ndarray:
        parts = []
        for name, _, entries in self.pieces:
            x = stacks[name].reshape(len(stacks[name]), -1)[:, entries]
            left = np.cumsum(x[:, ::-1], axis=1)[:, ::-1]
            parts.append((x / left)[:, :-1] if name in self.patterns else x)
        columns = np.hstack(parts)
        if self.anchor is not None:
            z = self.natural[self.anchor].unconstrain(columns[:, self.ranked])
            columns[:, self.gaps] = np.diff(z, axis=1)
        return columns

    def _rest(self, name: str, entries: np.ndarray) -> float:
        return self.patterns[name].rest.flat[entries[0] // self.shapes[name][-1]]

    def marginals(self, grid: quadrature.Quadrature) -> dict[tuple[str, int], Marginal]:
        """Those that this view shows, by parameter and flat entry."""
        found: dict[tuple[str, int], Marginal] = {}
        for name, axis, entries in (piece for piece in self.pieces if piece[1] not in self.gaps):
            found[name, entries[0]] = marginal = grid.marginals[axis]
            if name in self.patterns:
                rest = self._rest(name, entries)
                found[name, entries[0]] = Affine(0, rest, marginal)
                if len(entries) == 2:
                    found[name, entries[1]] = Affine(rest, -rest, marginal)
        return found


def _free_rows(simplex: Simplex) -> list[np.ndarray]:
    """The flat indices of each row's free entries."""
    free = simplex.free.reshape(-1, simplex.free.shape[-1])
    return [np.flatnonzero(row) + i * len(row) for i, row in enumerate(free) if row.any()]


def _integrate(target: DiscreteTarget) -> Answer:
    problem, priors, patterns = target.problem, target.unordered_priors, target.patterns
    key, main = target.key, target.main_mode.point
    rng, starts = np.random.default_rng(0), {}  # the draws only seed the search for modes
    points = [main, *(mode.point for mode in target.modes[1:])]
    points += em.from_rows(problem, patterns, main, rng)
    for name, prior in priors.items():
        for entry, peak in product(range(math.prod(prior.shape)), prior.components()[:, 1]):
            values = problem.own(name, main[name]).copy()
            values.flat[entry] = peak
            points.append(main | problem.point({name: values}))
    for name, prior in priors.items():
        near = np.array([problem.values(point)[name] for point in points])
        near = wrapped(near, prior.typical()) if name in problem.emission._ANGLES else near
        far = prior.draw(60, rng, {}) if prior.proper else np.repeat(near[:1], 60, axis=0)
        starts[name] = np.concatenate([near, far])
    if key is not None:
        own = {name: x for name, x in starts.items() if name not in problem.emission._shared}
        starts |= labels.sorted_by(own, key)

    def log_density(coordinates: _Chart, columns: np.ndarray) -> np.ndarray:
        stacks, out = coordinates.stacks(columns)
        out += fitting.log_prior(priors, stacks)
        if count := int((possible := np.isfinite(out)).sum()):
            points = problem.points({name: x[possible] for name, x in stacks.items()}, count)
            out[possible] += [problem.expect(x)[0] for x in progress(points, count, "Quadrature")]
        return out

    first = _Chart(priors, patterns, key, 0)
    grids, found = [], dict[tuple[str, int], Marginal]()
    for coordinates in (_Chart(priors, patterns, key, view) for view in range(first.views)):
        with np.errstate(invalid="ignore"):
            seeds = coordinates.columns(starts)
        grids.append(
            quadrature.integrate(
                partial(log_density, coordinates), coordinates.intervals, seeds, coordinates.names
            )
        )
        found = coordinates.marginals(grids[-1]) | found
    for name, simplex in patterns.items():
        fixed = np.flatnonzero(~simplex.free)
        found |= {(name, int(i)): Affine(simplex.fixed.flat[i]) for i in fixed}
    marginals: dict[str, Marginal] = {
        name: Stacked([found[name, i] for i in range(math.prod(shape))], shape)
        for name, shape in first.shapes.items()
    }
    error = max(np.ptp([grid.log_evidence for grid in grids]), *(grid.error for grid in grids))
    draw = partial(draw_from_chart, first, grids[0])
    return Answer("quadrature", marginals, draw, grids[0].log_evidence, error)


def draw_from_chart(
    coordinates: _Chart, grid: quadrature.Quadrature, count: int, rng: np.random.Generator
) -> Stacks:
    return coordinates.stacks(grid.sample(count, rng))[0]


@covariance_of(draw_from_chart)
def _chart_covariance(coordinates: _Chart, grid: quadrature.Quadrature) -> np.ndarray:
    with np.errstate(divide="ignore"):  # in the Jacobian, which the weights hold already
        stacks = coordinates.stacks(grid.nodes)[0]
    return covariance(np.hstack([x.reshape(len(x), -1) for x in stacks.values()]), grid.weights)
