"""What `HMM` and `Mixture` need of an emission, and how its distribution alone provides it."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property, partial
from typing import ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import special

from bayesmodels._backend.priors import Prior
from bayesmodels._backend.types import Values
from bayesmodels._core.description import Description
from bayesmodels._core.parameters import Slot
from bayesmodels._input.arrays import place
from bayesmodels._input.types import Coords, DataLike
from bayesmodels.exact.domains import REAL, Domain, Interval
from bayesmodels.exact.observations import Distribution
from bayesmodels.models.hmm.data import Observations, Point
from bayesmodels.models.hmm.emissions.conjugate import Conjugate
from bayesmodels.models.hmm.emissions.partitions import partitions
from bayesmodels.models.hmm.emissions.scoring import Scoring
from bayesmodels.models.hmm.probabilities import given_shape


class MStep(NamedTuple):
    """What the M-step of an emission works from."""

    data: Observations
    weights: np.ndarray
    point: Point
    free: Collection[str]
    regularize: bool  # to look for starting values, with a fraction of an observation in each state


class Emission(Description, ABC):
    """The distribution of an observation given its state.

    A subclass declares its arguments, names its `_DISTRIBUTION` and fills `_slots`. Everything else
    has a default, which takes the columns of y as independent given the state, and works from the
    distribution's density, draws and starting values. Closed forms may replace any of them.

    A `point` holds each parameter as (state, entry). `weights` are the states' probabilities,
    (state, step), and `free` names the parameters that are unknown.
    """

    _DISTRIBUTION: ClassVar[type[Distribution]]
    _SCALE: ClassVar[str | None] = None  # the parameter that goes to 0 if a state collapses
    _COLLAPSE_REMEDY: ClassVar[str | None] = None  # the advice then, if it is not about a _SCALE
    _ROWS: ClassVar[tuple[str, ...]] = ()  # the parameters that are rows of probabilities
    _COVARIANCES: ClassVar[tuple[str, ...]] = ()  # those that are covariance matrices
    _DIMS: ClassVar[Mapping[str, tuple[str, ...]]] = {}  # of one state's value, if not y's columns
    _HAS_CATEGORIES: ClassVar[bool] = False  # whether `_encode` gives any

    @cached_property
    def _names(self) -> tuple[str, ...]:
        """Those of its parameters."""
        return tuple(self.parameters)

    @abstractmethod
    def _slots(self, data: Observations, states: int) -> dict[str, Slot]:
        """Each parameter's shape, default prior and range. One without a range is a location."""

    # The distribution.

    def _distribution(self, values: Values) -> Distribution:
        """With parameters whose last axis is for y's columns, after any others."""
        return self._DISTRIBUTION(**{name: values[name] for name in self._names})

    def _require_univariate(self) -> None:
        if self._DISTRIBUTION.multivariate:
            raise TypeError(f"{type(self).__name__} is multivariate, so it needs compiled kernels")

    def _log_densities(self, data: Observations, point: Point) -> np.ndarray:
        """(step, state, series), and 0 at gaps."""
        self._require_univariate()
        y = data.y.T[:, None]
        with np.errstate(all="ignore"):  # NaN, from a value out of range, scores as impossible
            return np.where(np.isnan(y), 0, self._distribution(point).log_density(np.nan_to_num(y)))

    def _table(self, data: Observations, point: Point) -> np.ndarray:
        """log p(y[t] | state k), as (state, step)."""
        return np.ascontiguousarray(self._log_densities(data, point).sum(axis=2).T)

    def _draw(
        self, data: Observations, point: Point, path: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Observations for a path of states, as (step, series)."""
        self._require_univariate()
        along = self._distribution({name: point[name][path] for name in self._names})
        return along.draw((len(path), len(data.y)), rng).astype(float)

    def _one_step(
        self, data: Observations, point: Point, predicted: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each entry's log density and a draw, given all the entries before it, as (step, series).

        `predicted` holds the states' log-probabilities given the steps before, (step, state).
        """
        densities, logs = self._log_densities(data, point), predicted
        terms, draws = np.empty((2, *data.y.T.shape))
        for j in range(len(data.y)):
            states = np.argmax(logs + rng.gumbel(size=logs.shape), axis=1)
            draws[:, j] = self._draw(data, point, states, rng)[:, j]
            terms[:, j] = special.logsumexp(logs + densities[..., j], axis=1)
            logs = logs + densities[..., j] - terms[:, j, None]
        return terms, draws

    def _given_left(self, data: Observations, point: Point) -> Distribution:
        """Each entry's law in each state, given those to its left: (step, state, series)."""
        self._require_univariate()
        return self._distribution(point)

    def _moments(self, data: Observations, point: Point) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the variance of each series in each state."""
        return self._distribution(point).moments()

    def _forecast_extras(
        self, point: Point, probabilities: np.ndarray
    ) -> dict[str, tuple[tuple[str, ...], np.ndarray]]:
        """What a forecast holds besides y's moments, from the (time, state) `probabilities`."""
        return {}

    # Fitting.

    def _estimate(self, data: Observations, weights: np.ndarray) -> Point:
        """The distribution's starting values, with a neutral one in place of any on a bound."""
        with np.errstate(all="ignore"):
            columns = [
                self._DISTRIBUTION.estimate(y[seen], weights[:, seen])
                for y, seen in zip(data.y, ~np.isnan(data.y), strict=True)
            ]
        point = {}
        for name, slot in self._slots(data, len(weights)).items():
            value = np.stack([getattr(column, name) for column in columns], axis=1)
            domain = self._interval(name, slot.domain or REAL)
            inside = (domain.lower < value) & (value < domain.upper)
            point[name] = np.where(inside, value, domain.constrain(np.zeros(value.shape)))
        return point

    def _start_values(self, data: Observations) -> Point:
        """Valid values for one state, from all the data."""
        return self._estimate(data, np.ones((1, len(data))))

    def _partitions(
        self, data: Observations, states: int, rng: np.random.Generator
    ) -> Iterator[np.ndarray]:
        """Endless first guesses at the weights."""
        return partitions(self._features(data), data.seen, states, rng)

    def _features(self, data: Observations) -> np.ndarray:
        """y on a scale where distance tells states apart."""
        return data.y

    def _m_step(self, step: MStep) -> Point:
        """Free parameters that raise Σ weights · table. A state with no data keeps its values."""
        if step.regularize:
            return self._estimate(step.data, step.weights + 0.01 / len(step.data))
        return self._scoring(step.data, step.point, step.free).step(step.weights)

    def _pullback(
        self, data: Observations, weights: np.ndarray, point: Point, free: Collection[str]
    ) -> Point:
        """The gradient of Σ weights · table, in the `free` parameters at least."""
        return self._scoring(data, point, free).gradient(weights)

    def _errors(self, data: Observations, point: Point, counts: np.ndarray) -> Point:
        """Rough standard errors, were each state seen `counts` times, (state, 1)."""
        some = data.excerpt(2000)
        return self._scoring(some, point, self._names).errors(some.seen, counts)

    def _scoring(self, data: Observations, point: Point, free: Collection[str]) -> Scoring:
        unit = point[self._SCALE] if self._SCALE else data.unit
        domains = {
            name: self._interval(name, slot.domain or Interval(center=point[name], scale=unit))
            for name, slot in self._slots(data, len(point[self._names[0]])).items()
            if name in free
        }
        return Scoring(partial(self._table, data), point, domains)

    def _interval(self, name: str, domain: Domain) -> Interval:
        if not isinstance(domain, Interval):
            raise TypeError(
                f"{type(self).__name__} cannot be fitted numerically, since {name} does not range "
                "over an interval. It needs its own M-step, gradient and standard errors"
            )
        return domain

    def _domains(self, data: Observations, states: int) -> dict[str, Domain]:
        """Where `mle` searches for each parameter."""
        locations = Interval(center=data.center, scale=data.unit)
        return {name: slot.domain or locations for name, slot in self._slots(data, states).items()}

    def _has_collapsed(self, data: Observations, point: Point, free: Collection[str]) -> bool:
        """Whether a state has shrunk onto a point, where the likelihood has no bound."""
        if self._SCALE is None or self._SCALE not in free:
            return False
        least = 1e-9 * data.unit + data.resolution(data.center)  # differences resolve no less
        return bool((point[self._SCALE] <= least).any())

    def _conjugate(self, data: Observations, known: Point, prior: Prior) -> Conjugate | None:
        """How to integrate out its one unknown, which has this `prior`, if there is a way."""
        return None

    def _position(self, points: Point, reference: Point) -> np.ndarray:
        """Coordinates, (..., state, entry), in which states are close if their data look alike.

        By default they are each state's CDF at some draws from the `reference`'s states.
        """
        states, series = reference[self._names[0]].shape
        y = self._distribution(reference).draw((16, states, series), np.random.default_rng(0))
        each = self._distribution({name: points[name][..., None, :] for name in self._names})
        levels = each.cdf(y.reshape(-1, series))
        return levels.reshape(*levels.shape[:-2], -1)

    # The data.

    def _encode(self, y: DataLike) -> tuple[DataLike, pd.Index | None]:
        """y as numbers, and the categories that those stand for, if any."""
        return y, None

    def _check_data(self, values: np.ndarray) -> None:
        """Refuse observations, (row, series), that no state could emit."""

    def _coords(self, data: Observations) -> Coords:
        """The labels of the dimensions that only its parameters have."""
        return {}

    def _for_data(self, data: Observations) -> Self:
        """This emission, remembering what it needs in order to read other data the same way."""
        return self

    # The shapes of the parameters.

    @cached_property
    def _shapes(self) -> dict[str, tuple[int, ...]]:
        """The shapes of the parameters that were given."""
        shapes = {name: given_shape(value) for name, value in self.parameters.items()}
        return {name: shape for name, shape in shapes.items() if shape is not None}

    def _core_ndim(self, name: str) -> int:
        """How many axes a parameter may have and yet be the same for all states."""
        return 0

    def _columns(self) -> int | None:
        """How many columns of y the parameters describe; None for a plain vector, or if unsaid."""
        return max((shape[1] for shape in self._shapes.values() if len(shape) == 2), default=None)

    def _check_states(self, states: int) -> None:
        for name, shape in self._shapes.items():
            if len(shape) > self._core_ndim(name) and shape[0] not in (1, states):
                raise ValueError(
                    f"{name} must have one row for each of the {states} states; got shape {shape}"
                )

    def _layout(self, data: Observations, states: int) -> tuple[tuple[int, ...], tuple[str, ...]]:
        """The shape and dims of a parameter with one entry for each state and series."""
        if data.columns is None:
            return (states,), ("component",)
        wanted = (states, len(data.columns))
        for name, shape in self._shapes.items():
            if len(shape) == 1 == self._core_ndim(name) + 1 and shape[0] > 1:
                raise ValueError(
                    f"{name} must have shape {wanted}, a row for each state and a column for each "
                    f"of y's, or broadcast to that from two axes; got {shape}"
                )
            if len(shape) > 0 and shape[-1] not in (1, wanted[1]):
                raise ValueError(
                    f"y must have {shape[-1]} columns, as {name} of shape {shape} says; "
                    f"got {wanted[1]}"
                )
        return wanted, ("component", "series")


def refuse(values: np.ndarray, wrong: np.ndarray, needs: str) -> None:
    """Raise an error that shows the first observation that is `wrong`, if any is."""
    if wrong.any():
        where = place(wrong[:, 0] if wrong.shape[1] == 1 else wrong)
        raise ValueError(f"y must hold {needs}; got {values[wrong][0]:g}{where}")


def ratio(top: np.ndarray, bottom: np.ndarray, otherwise: np.ndarray | float) -> np.ndarray:
    """top / bottom, but `otherwise` where the bottom is 0."""
    return np.where(bottom > 0, top / np.where(bottom > 0, bottom, 1), otherwise)
