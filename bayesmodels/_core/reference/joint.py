"""What a model supplies to have its posterior integrated: a density over the whole space."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sized
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy import special

from bayesmodels._backend.types import Stacks
from bayesmodels._input.types import Coords
from bayesmodels._progress import progress
from bayesmodels.exact.domains import Interval

_MOST_UNKNOWNS = 60
STARTS = 128
_BLOCK = 2**13  # evaluations between two looks at the clock
_SATURATED = 30.0  # beyond this, a logarithm or a logit may round to its bound
_MOST_LABELS = 6


class NoReference(ValueError):
    """No answer can be trusted. The message gives the reason, and a remedy."""

    def __init__(self, message: str) -> None:
        super().__init__(f"no reference: {message.removeprefix('no reference: ')}")


class Joint(ABC):
    """p(unknowns, y), with the continuous unknowns as unconstrained coordinates u.

    The discrete unknowns together take one of `states` values, which are summed over.
    """

    names: list[str]  # for each coordinate, the unknown that it belongs to
    intervals: list[Interval | None]  # and the range of the scalar that it alone decides, if so
    axes: dict[str, Coords]  # the quantities to report
    whole_numbers: frozenset[str] = frozenset()  # those of them that are discrete
    summed: frozenset[str] = frozenset()  # and those that are discrete unknowns
    states = 1
    twins = 1  # how many relabellings of the unknowns `fold` maps to one
    may_be_improper = False
    allows_quadrature = True

    @abstractmethod
    def evaluate(self, u: np.ndarray) -> np.ndarray:
        """The log density, Jacobian included, as (point, state)."""

    @abstractmethod
    def values(self, u: np.ndarray, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The scalars of `axes`, as (point, scalar)."""

    @abstractmethod
    def starts(self) -> np.ndarray:
        """About `STARTS` points from which to look for modes, the most promising first."""

    def evaluate_states(self, u: np.ndarray, states: np.ndarray) -> np.ndarray:
        """`evaluate`, at one state for each point."""
        return self.evaluate(u)[np.arange(len(u)), states]

    def images(self, point: np.ndarray) -> np.ndarray:
        """Where a mode at `point` is likely to have a twin."""
        return np.empty((0, len(point)))

    def fold(self, u: np.ndarray) -> np.ndarray:
        """Of all relabellings of each point, the one that is reported."""
        return u

    def is_folded(self, u: np.ndarray) -> np.ndarray:
        """Whether `fold` leaves each point as it is."""
        return np.isclose(self.fold(u), u).all(axis=1)

    def impossible(self) -> NoReference:
        return NoReference(
            "the density is zero or not a number at every value of the unknowns that was tried. "
            "Check that the data are possible under the model"
        )

    def log_terms(self, u: np.ndarray) -> np.ndarray:
        """`evaluate`, with −inf for impossible points and NaN where floating point cannot tell."""
        step, out = max(1, _BLOCK // self.states), np.full((len(u), self.states), np.nan)
        usable = np.flatnonzero(((self._limits[0] <= u) & (u <= self._limits[1])).all(axis=1))
        blocks = (usable[i : i + step] for i in range(0, len(usable), step))
        with np.errstate(all="ignore"):
            for rows in progress(blocks, len(usable), "Evaluating the density", len):
                out[rows] = self.evaluate(u[rows])
        if len(lost := usable[~np.isfinite(out[usable].max(axis=1))]):
            terms, others = out[lost], [interval is None for interval in self.intervals]
            terms[np.isnan(terms)] = -np.inf  # as samplers take it
            far = (np.abs(u[lost][:, others]) > _SATURATED).any(axis=1)
            terms[(terms.max(axis=1) == np.inf) | (far & np.isinf(terms.max(axis=1)))] = np.nan
            out[lost] = terms
        return out

    def log_density(self, u: np.ndarray) -> np.ndarray:
        """With the discrete unknowns summed out."""
        if self.states == 1:
            return self.log_terms(u)[:, 0]
        blocks = np.array_split(u, 1 + len(u) * self.states // 2**22)
        return np.concatenate([special.logsumexp(self.log_terms(x), axis=1) for x in blocks])

    def require_small(self) -> None:
        if len(self.names) > _MOST_UNKNOWNS:
            sizes = {name: self.names.count(name) for name in dict.fromkeys(self.names)}
            raise NoReference(
                f"the model is too large: it has {len(self.names):,} continuous unknowns, {sizes}, "
                f"and importance sampling takes at most {_MOST_UNKNOWNS}. Check the sampler on a "
                "smaller version of the model, integrate some unknowns out, or use bm.sbc"
            )

    @cached_property
    def _limits(self) -> np.ndarray:
        """The coordinates between which floating point tells values from their bounds."""
        limits = np.array([[-1e30], [1e30]]).repeat(len(self.intervals), axis=1)
        trials = np.arange(-160, 160.25, 0.25)
        for j, interval in enumerate(self.intervals):
            if interval is not None and not (told := interval.resolves(trials)).all():
                limits[:, j] = trials[told].min(initial=160), trials[told].max(initial=-160)
        return limits


def scalar_count(axes: Mapping[str, Sized]) -> int:
    return math.prod(map(len, axes.values()))


def symmetric_images(values: dict[str, np.ndarray]) -> Stacks:
    """Values with signs changed, or with two labels swapped wherever they may occur."""
    images = [{name: -x for name, x in values.items()}]
    for count in (1, 2):
        images += [{k: -values[k] for k in names} for names in combinations(values, count)][:64]
    for name, x in values.items():
        for entry in range(x.size if 1 < x.size <= _MOST_LABELS else 0):
            images.append({name: np.where(np.arange(x.size).reshape(x.shape) == entry, -x, x)})
    for size in {n for x in values.values() for n in x.shape if 1 < n <= _MOST_LABELS}:
        for i, j in combinations(range(size), 2):
            order = np.arange(size)
            order[[i, j]] = j, i
            for axes in (slice(None), slice(1), slice(-1, None)):
                images.append({name: _reordered(x, order, axes) for name, x in values.items()})
    return {name: np.array([image.get(name, x) for image in images]) for name, x in values.items()}


def _reordered(x: np.ndarray, order: np.ndarray, axes: slice) -> np.ndarray:
    for axis in range(x.ndim)[axes]:
        x = x.take(order, axis) if x.shape[axis] == len(order) else x
    return x
