"""The verbs of a model with discrete states, given its parameters or draws of them."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels._backend.types import Values
from bayesmodels._core.parameters import Slot
from bayesmodels._core.sequence import SequenceSpec, Variables
from bayesmodels._input import labels
from bayesmodels._input.room import require_room
from bayesmodels._input.series import Series
from bayesmodels._progress import progress
from bayesmodels.exact.hmm import density, logspace, simulation
from bayesmodels.exact.hmm.viterbi import viterbi_for
from bayesmodels.models.hmm.data import Observations
from bayesmodels.models.hmm.emissions.base import Emission
from bayesmodels.models.hmm.one_step import one_step_terms
from bayesmodels.models.hmm.problem import Point, Problem

_STATE, _Y = ("sample", "time"), ("sample", "time", "series")


class DiscreteStates(SequenceSpec):
    """Filtering, smoothing, decoding and drawing, for `HMM` and `Mixture` alike."""

    def decode(self, y: Any, **data: Any) -> xr.DataArray:
        """The most probable path of states. All parameters must be known.

        It is the best path as a whole, which the best state at each step need not add up to. Its
        attribute `log_joint` is log p(path, y).
        """
        series = self._data(y, data)
        problem, point = self._known_point(series, self._require_known("decode"))
        table, (A, start, bounds) = problem.table(point), problem.chain(point)
        # Unrolling takes a second to compile, which only a long series repays.
        viterbi = viterbi_for(density.unrolled(self._size) if len(series) > 20_000 else 0)
        with np.errstate(divide="ignore"):
            A = np.log(np.tile(start, (1, len(start), 1)) if problem.independent else A)
            value, path = viterbi(table, A, np.log(start), bounds)
        self._require_possible(value)
        made = self._labelled({"state": (("time",), problem.data.by_row(path))}, series)
        return made["state"].assign_attrs(log_joint=value)

    # What `HMM` and `Mixture` each supply.

    @property
    @abstractmethod
    def _size(self) -> int:
        """The number of states."""

    @abstractmethod
    def _chain_slots(self, data: Observations) -> dict[str, Slot]: ...

    def _settled(self) -> dict[str, np.ndarray]:
        """Values that settings imply, which the kernels take like known parameters."""
        return {}

    # The data.

    def _check_emission(self, value: Any) -> Emission:
        if not isinstance(value, Emission):
            got = f"the class {value.__name__}" if isinstance(value, type) else repr(value)
            raise TypeError(
                f"emission must be one of bm.emissions, such as bm.emissions.Normal(); got {got}. "
                "For any other distribution, use bm.distributions.HiddenMarkov in a PyMC model"
            )
        return value

    def _observations(self, series: Series, categories: pd.Index | None) -> Observations:
        """A series, checked against the emission, which says if one column keeps its axis."""
        self.emission._check_data(series.values)
        columns = series.columns
        if series.values.shape[1] == 1 and self.emission._columns() is None:
            columns = None
        elif columns is None:
            columns = pd.RangeIndex(1)
        require_room(len(series) * self._size, "the states' probabilities", "use fewer rows")
        data = Observations(series.values, series.labels, columns, series.groups, False, categories)
        self._slots(data)
        return data

    def _n_series(self) -> int | None:
        return self.emission._columns()

    def _components(self, data: Series) -> pd.Index:
        return pd.RangeIndex(self._size)

    def _state_size(self, data: Series) -> int:
        return 1

    def _coords(self, data: Any) -> dict[str, pd.Index]:
        return super()._coords(data) | self.emission._coords(data)

    def _companions(self, data: Any) -> Variables:
        variables = super()._companions(data)
        if data.categories is not None:
            variables["category_code"] = ("category",), np.arange(len(data.categories))
        return variables

    def _restore(self, stored: xr.Dataset) -> Series:
        categories = labels.decode(stored["category"]) if "category_code" in stored else None
        if (categories is None) == self.emission._HAS_CATEGORIES:
            raise ValueError(f"idata must be a fit with the emission {self.emission!r}")
        return self._observations(super()._restore(stored), categories)

    def _observed(self, data: Series, values: Values) -> xr.DataArray:
        observed = super()._observed(data, values)
        return observed.astype(np.int64) if self.emission._DISTRIBUTION.discrete else observed

    def _as_given(self, data: Any, y: np.ndarray) -> np.ndarray:
        """Draws in the form that y came in: whole numbers for counts, and labels for categories."""
        if data.categories is not None:
            return np.asarray(data.categories)[y.astype(np.int64)]
        return y.astype(np.int64) if self.emission._DISTRIBUTION.discrete else y

    def _slots(self, data: Any) -> dict[str, Slot]:
        if ("slots", self) not in data.memo:
            slots = self._chain_slots(data) | self.emission._slots(data, self._size)
            data.memo["slots", self] = {name: slots[name] for name in self.parameters}
        return data.memo["slots", self]

    def _problem(self, data: Any) -> Problem:
        shapes = {name: slot.shape for name, slot in self._slots(data).items()}
        shapes |= {name: value.shape for name, value in self._settled().items()}
        return Problem(data, self.emission, self._size, shapes, self._known() | self._settled())

    def _known_point(self, data: Any, values: Values) -> tuple[Problem, Point]:
        problem = self._problem(data)
        return problem, problem.point(values)

    def _require_possible(self, log_likelihood: float) -> None:
        if not log_likelihood > -np.inf:
            raise ValueError(
                f"y is impossible under {self!r}: no path of states that it allows could emit y"
            )

    # The verbs.

    def _log_likelihoods(self, data: Series, values: Values, count: int) -> np.ndarray:
        problem = self._problem(data)
        return np.array([problem.expect(point)[0] for point in problem.points(values, count)])

    def _states(self, data: Any, values: Values, smoothed: bool) -> Variables:
        problem, point = self._known_point(data, values)
        if smoothed:
            value, weights, *_ = problem.expect(point)
            self._require_possible(value)
            weights = weights.T / weights.sum(axis=0)[:, None]
        else:
            weights = np.exp(self._filtered(problem, point))
        return {"state_probability": (("time", "component"), data.by_row(weights))}

    def _filtered(self, problem: Problem, point: Point) -> np.ndarray:
        value, _, filtered = problem.forward(point)
        self._require_possible(value)
        return filtered

    def _forecast(self, longer: Any, values: Values, first: int) -> Variables:
        problem, point = self._known_point(longer, values)
        weights = np.exp(longer.by_row(self._filtered(problem, point))[first:])
        variables: Variables = {"state_probability": (("time", "component"), weights)}
        variables |= self.emission._forecast_extras(point, weights)
        means, variances = self.emission._moments(longer, point)
        mean = weights @ means
        spread = np.einsum("tk,tkp->tp", weights, variances + (means - mean[:, None]) ** 2)
        return variables | {"y_mean": (_Y[1:], mean), "y_sd": (_Y[1:], np.sqrt(spread))}

    def _each(self, problem: Problem, values: Values, count: int, what: str) -> Iterator[Point]:
        return progress(problem.points(values, count), count, what)

    def _path(self, problem: Problem, point: Point, rng: np.random.Generator) -> np.ndarray:
        A, _, bounds = problem.chain(point)
        filtered = self._filtered(problem, point)
        return problem.data.by_row(
            logspace.draw_path(filtered, A, bounds, rng.random(len(filtered)))
        )

    def _draw_states(
        self, data: Series, values: Values, count: int, rng: np.random.Generator
    ) -> Variables:
        problem, states = self._problem(data), np.empty((count, len(data)), np.int64)
        for i, point in enumerate(self._each(problem, values, count, "Drawing states")):
            states[i] = self._path(problem, point, rng)
        return {"state": (_STATE, states)}

    def _draw_future(
        self, longer: Series, values: Values, count: int, rng: np.random.Generator, first: int
    ) -> Variables:
        problem, states = self._problem(longer), np.empty((count, len(longer) - first), np.int64)
        y = np.empty((*states.shape, longer.values.shape[1]))
        for i, point in enumerate(self._each(problem, values, count, "Forecasting")):
            states[i] = self._path(problem, point, rng)[first:]
            y[i] = problem.draw(point, states[i], rng)
        return {"y": (_Y, self._as_given(longer, y)), "state": (_STATE, states)}

    def _replicate(
        self, data: Any, values: Values, count: int, rng: np.random.Generator, states: bool
    ) -> Variables:
        problem, y = self._problem(data), np.empty((count, *data.values.shape))
        paths = np.empty((count if states else 1, len(data)), np.int64)
        for i, point in enumerate(self._each(problem, values, count, "Replicating")):
            path = paths[i if states else 0]
            path[:] = data.by_row(simulation.walk(*problem.chain(point), rng.random(len(data))))
            y[i] = problem.draw(point, path, rng)
        return {
            "y": (_Y, self._as_given(data, y)),
            **({"state": (_STATE, paths)} if states else {}),
        }

    def _pointwise(
        self, data: Any, values: Values, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        scored = np.flatnonzero(self._scored(data, values))
        places = data.by_row(np.arange(data.values.size).reshape(data.values.shape)).ravel()[scored]
        return one_step_terms(self._problem(data), values, count, places, rng)
