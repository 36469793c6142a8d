"""What `HMM` and `Mixture` need of an emission, and how its distribution alone provides it."""

from collections.abc import Collection, Iterator
from functools import partial
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

import numpy as np
from numpy import ndarray

from bayesmodels._backend.priors import Prior
from bayesmodels._backend.types import Operand, Tensor, Values
from bayesmodels._core.series.data import Variables
from bayesmodels._input.types import Coords, DataLike
from bayesmodels.exact.domains import REAL, Domain, Interval
from bayesmodels.exact.hmm import simulation
from bayesmodels.exact.observations import Distribution
from bayesmodels.models.hmm.covariates import Chosen
from bayesmodels.models.hmm.data import Categories, Observations, Point
from bayesmodels.models.hmm.emissions.common.conjugate import Conjugate
from bayesmodels.models.hmm.emissions.common.partitions import partitions
from bayesmodels.models.hmm.emissions.common.per_state import PerState
from bayesmodels.models.hmm.emissions.common.scoring import Scoring

if TYPE_CHECKING:
    from bayesmodels.models.hmm._pymc.rows import Rows


class MStep(NamedTuple):
    """What the M-step of an emission works from."""

    data: Observations
    weights: ndarray
    point: Point
    free: Collection[str]
    regularize: bool  # to look for starting values, with a fraction of an observation in each state


class Outlook(NamedTuple):
    """What is known of the states, for y's moments at some of the steps."""

    weights: ndarray  # (step, state), for all the steps
    transition: ndarray  # (1 or step, K, K)
    steps: ndarray


class Emission(PerState):
    """The distribution of an observation given its state.

    A subclass declares its arguments, names its `_DISTRIBUTION` and fills `_slots`. Everything else
    has a default, which takes the columns of y as independent given the state, and works from the
    distribution's density, draws and starting values. Closed forms may replace any of them.

    A `point` holds each parameter as (state, entry). `weights` are the states' probabilities,
    (state, step), and `free` names the parameters that are unknown. With `_memory`, tables and
    weights have a row for each history.
    """

    _DISTRIBUTION: ClassVar[type[Distribution]]
    _SCALES: tuple[str, ...] = ()  # the parameters that go to 0 if a state collapses
    _COLLAPSE_REMEDY: str | None = None  # the advice then, if it is not about a scale
    _ROWS: tuple[str, ...] = ()  # the parameters that are rows of probabilities
    _COVARIANCES: tuple[str, ...] = ()  # those that are covariance matrices
    _ANGLES: tuple[str, ...] = ()  # those that are directions
    _CODED: tuple[int, ...] = ()  # the columns for which `_encode` gives categories
    _SLOW_MOMENTS = False  # whether y's moments take too long to give for every draw

    # What an observation depends on besides its own state.

    @property
    def _covariates(self) -> Chosen:
        return ()

    @property
    def _lags(self) -> tuple[int, ...]:
        """For each column, how many of its earlier values; empty if none has any."""
        return ()

    @property
    def _memory(self) -> int:
        """How many earlier states."""
        return 0

    @property
    def _is_tied_to_rows(self) -> bool:
        return self._covariates != () or bool(self._lags)

    # The distribution.

    @property
    def _discrete(self) -> bool:
        return self._DISTRIBUTION.discrete

    @property
    def _family(self) -> str | None:
        """The name in `scipy.stats` of each entry's law."""
        return self._DISTRIBUTION.scipy_name

    def _require_univariate(self) -> None:
        if self._DISTRIBUTION.multivariate:
            raise TypeError(f"{type(self).__name__} is multivariate, so it needs compiled kernels")

    def _distribution(self, values: Values) -> Distribution:
        """With parameters whose last axis is for y's columns, after any others."""
        self._require_univariate()
        return self._DISTRIBUTION(**{name: values[name] for name in self._names})

    def _given_x(self, values: Values, x: Operand) -> Distribution:
        """The same, (row, state, series), given its covariates as (row, column)."""
        return self._distribution(values)

    def _at_steps(self, data: Observations, point: Point) -> Distribution:
        """Each entry's law in each state. Its parameters broadcast to (step, state, series)."""
        self._require_univariate()
        return self._given_x(point, data.covariates(self._covariates).T)

    def _along_steps(self, data: Observations, point: Point) -> Distribution:
        """The same as (series, state, step), in which NumPy's loops are long."""
        return self._at_steps(data, point).map(lambda x: np.array(x, ndmin=3).T)

    def _log_densities(self, data: Observations, point: Point) -> ndarray:
        """(series, state, step), and 0 at gaps."""
        y = data.y[:, None]
        with np.errstate(all="ignore"):  # NaN, from a value out of range, scores as impossible
            return np.where(np.isnan(y), 0, self._along_steps(data, point).log_density(y))

    def _table(self, data: Observations, point: Point) -> ndarray:
        """log p(y[t] | state k), as (state, step)."""
        return np.ascontiguousarray(self._log_densities(data, point).sum(axis=0))

    def _draw(
        self, data: Observations, point: Point, path: ndarray, rng: np.random.Generator
    ) -> ndarray:
        """Observations for a path of states, as (row, series).

        If it `_is_tied_to_rows`, the path has a state for each of the data's. With `_lags`, it
        keeps the values that were observed, and draws only the gaps.
        """
        states = data.by_step(path) if self._is_tied_to_rows else path
        y = self._redraw(data, point, states[:, None], rng)
        return data.by_row(y) if self._is_tied_to_rows else y

    def _redraw(
        self, data: Observations, point: Point, states: ndarray, rng: np.random.Generator
    ) -> ndarray:
        """Each entry again, given the data's earlier rows and its own state: (step, series)."""
        shape = len(states), len(data.y)

        def chosen(x: ndarray) -> ndarray:
            x = np.array(x, ndmin=3, copy=None)
            if len(x) == x.shape[2] == 1 < x.shape[1]:  # the commonest case, and much the fastest
                return x.ravel().take(states)
            steps, columns = (np.arange(n) for n in x.shape[::2])
            return x[steps[:, None], states if x.shape[1] > 1 else 0, columns]

        return self._at_steps(data, point).map(chosen).draw(shape, rng).astype(float)

    def _one_step(
        self, data: Observations, point: Point, predicted: ndarray, rng: np.random.Generator
    ) -> tuple[ndarray, ndarray]:
        """Each entry's log density and a draw, given all the entries before it, as (step, series).

        `predicted` holds the states' log-probabilities given the steps before, (step, state).
        """
        densities = np.ascontiguousarray(self._log_densities(data, point))
        terms, states = simulation.condition(densities, predicted, rng.random(data.y.T.shape))
        return terms, self._redraw(data, point, states, rng)

    def _given_left(self, data: Observations, point: Point) -> Distribution:
        """Each entry's law in each state, given those to its left: (step, state, series)."""
        return self._at_steps(data, point)

    def _log_cuts(self, data: Observations, point: Point) -> ndarray:
        """Under those laws, the logs of each entry's density, P(Y < y), P(Y > y) and P(Y = y)."""
        law, y = self._given_left(data, point), np.nan_to_num(data.y.T)[:, None]
        with np.errstate(all="ignore"):
            cuts = law.log_density(y), *law.log_tails(y), law.log_mass(y)
        return np.array(np.broadcast_arrays(*cuts))

    def _moments(self, data: Observations, point: Point) -> tuple[ndarray, ndarray]:
        """The mean and the variance of each series in each state, and at each step if they vary."""
        law = self._at_steps(data, point) if self._is_tied_to_rows else self._distribution(point)
        return law.moments()

    def _y_moments(
        self, data: Observations, point: Point, outlook: Outlook
    ) -> tuple[ndarray, ndarray]:
        """The mean and the sd of y, (step, series), with the states summed out."""
        weights = outlook.weights[outlook.steps, :, None]
        means, variances = (
            np.where(weights > 0, x[outlook.steps] if np.ndim(x) == 3 else x, 0)
            for x in self._moments(data, point)
        )
        with np.errstate(invalid="ignore"):  # a heavy tail has no mean
            mean = np.sum(weights * means, axis=1)
            return mean, np.sqrt(np.sum(weights * (variances + (means - mean[:, None]) ** 2), 1))

    def _law(self, data: Observations, point: Point) -> dict[str, ndarray]:
        """The parameters of its `_family`, which broadcast to (step, state, series)."""
        law = self._at_steps(data, point) if self._is_tied_to_rows else self._distribution(point)
        return law.scipy_arguments()

    def _forecast_extras(self, point: Point, probabilities: ndarray) -> Variables:
        """What a forecast holds besides y's moments, from the (time, state) `probabilities`."""
        return {}

    # The same in a PyMC model, where `values` are tensors.

    def _table_graph(self, rows: "Rows", values: Values) -> Tensor:
        """(row, state)."""
        return rows.table(self._given_x(values, rows.covariates(self._covariates)))

    def _draw_graph(self, rows: "Rows", values: Values, path: Tensor) -> Tensor:
        """(row, series)."""
        return rows.draws(self._given_x(values, rows.covariates(self._covariates)), path)

    # Fitting.

    def _has_closed_step(self, free: Collection[str]) -> bool:
        """Whether `_m_step` goes straight to the maximum, so that EM is worth finishing."""
        return False

    def _estimate(self, data: Observations, weights: ndarray) -> Point:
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
            if not (inside := (domain.lower < value) & (value < domain.upper)).all():
                value = np.where(inside, value, domain.constrain(np.zeros(value.shape)))
            point[name] = value
        return point

    def _start_values(self, data: Observations) -> Point:
        """Valid values for one state, from all the data."""
        return self._estimate(data, np.ones((1, len(data))))

    def _partitions(
        self, data: Observations, states: int, rng: np.random.Generator
    ) -> Iterator[ndarray]:
        """Endless first guesses at the weights."""
        return partitions(self._features(data), data.seen, states, rng)

    def _features(self, data: Observations) -> ndarray:
        """y on a scale where distance tells states apart."""
        return data.y

    def _m_step(self, step: MStep) -> Point:
        """Free parameters that raise Σ weights · table. A state with no data keeps its values."""
        if step.regularize:
            return self._estimate(step.data, step.weights + 0.01 / len(step.data))
        return self._scoring(step.data, step.point, step.free).step(step.weights)

    def _pullback(
        self, data: Observations, weights: ndarray, point: Point, free: Collection[str]
    ) -> Point:
        """The gradient of Σ weights · table, in the `free` parameters at least."""
        y = data.y[:, None]
        with np.errstate(all="ignore"):
            scores = self._along_steps(data, point).scores(y)
        if scores is None:
            return self._scoring(data, point, free).gradient(weights)
        used = (weights > 0) & ~np.isnan(y)
        return {name: np.vecdot(np.where(used, scores[name], 0), weights).T for name in free}

    def _errors(self, data: Observations, point: Point, counts: ndarray) -> Point:
        """Rough standard errors, were each state seen `counts` times, (state, 1)."""
        some = data.excerpt(2000)
        return self._scoring(some, point, self._names).errors(some.seen, counts)

    def _scoring(self, data: Observations, point: Point, free: Collection[str]) -> Scoring:
        unit = point[self._SCALES[0]] if self._SCALES else data.unit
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
        least = 1e-9 * data.unit + data.resolution(data.center)  # differences resolve no less
        return any((point[name] <= least).any() for name in self._SCALES if name in free)

    def _conjugate(self, data: Observations, known: Point, prior: Prior) -> Conjugate | None:
        """How to integrate out its one unknown, which has this `prior`, if there is a way."""
        return None

    def _position(self, points: Point, reference: Point) -> ndarray:
        """Coordinates, (..., state, entry), in which states are close if their data look alike.

        By default they are each state's CDF at some draws from the `reference`'s states.
        """
        states, series = reference[self._names[0]].shape
        y = self._distribution(reference).draw((16, states, series), np.random.default_rng(0))
        each = self._distribution({name: points[name][..., None, :] for name in self._names})
        levels = each.cdf(y.reshape(-1, series))
        return levels.reshape(*levels.shape[:-2], -1)

    # The data.

    def _encode(self, y: DataLike) -> tuple[DataLike, Categories]:
        """y as numbers, and the categories that those stand for, if any."""
        return y, {}

    def _check_data(self, data: Observations) -> None:
        """Refuse an observation that no state could emit."""

    def _check_rows(self, data: Observations) -> None:
        """Refuse a whole series that it cannot be fitted to."""

    def _coords(self, data: Observations) -> Coords:
        """The labels of the dimensions that only its parameters have."""
        return {}

    def _for_data(self, data: Observations) -> Self:
        """This emission, remembering what it needs in order to read other data the same way."""
        return self

    def _collapsible(self, data: Observations) -> list[ndarray]:
        """For each column, the values that a state could shrink onto."""
        return data.observed_columns()

    def _record(self, data: Observations) -> str:
        """The settings that the likelihood depends on, for a fit to record."""
        return ""


def refuse(data: Observations, wrong: ndarray, needs: str, remedy: str) -> None:
    """Raise an error that shows the first observation that is `wrong`, (row, series), if any is."""
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        raise ValueError(
            f"{data.name_of(column)} must hold {needs}; got {data.values[row, column]:g} "
            f"{where_is(data, row)}. {remedy}"
        )


def where_is(data: Observations, row: int) -> str:
    label = data.labels[row]
    return f"at position {row}" + (f" (the row {label})" if str(label) != str(row) else "")


def require_counts(data: Observations) -> None:
    needs = "counts, whole numbers from 0 up"
    refuse(data, data.values < 0, needs, "If that stands for a missing value, write NaN")
    remedy = "Round it, or use an emission for real numbers, such as Gamma"
    refuse(data, data.values % 1 > 0, needs, remedy)


def ratio(top: ndarray, bottom: ndarray, otherwise: ndarray | float) -> ndarray:
    """top / bottom, but `otherwise` where the bottom is 0."""
    return np.where(bottom > 0, top / np.where(bottom > 0, bottom, 1), otherwise)
