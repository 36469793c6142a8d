"""The likelihood of an `HMM` or a `Mixture`, with the discrete states summed out."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels._backend.types import Values
from bayesmodels._core.contract import Keywords, Model, Sampler
from bayesmodels._core.description import known_values
from bayesmodels._core.series import laws
from bayesmodels._core.series.data import Variables
from bayesmodels._core.series.likelihood import Y_DIMS, SeriesLikelihood
from bayesmodels._input.room import require_room
from bayesmodels._input.types import Coords
from bayesmodels._progress import progress
from bayesmodels.exact.hmm import density, logspace, simulation
from bayesmodels.exact.hmm.viterbi import viterbi_for
from bayesmodels.exact.normal_scores import normal_scores
from bayesmodels.models.hmm import future
from bayesmodels.models.hmm.data import Observations, Point
from bayesmodels.models.hmm.emissions.common.base import Outlook
from bayesmodels.models.hmm.emissions.common.compiled import CompiledEmission
from bayesmodels.models.hmm.emissions.common.lags import require_lags, scored_entries
from bayesmodels.models.hmm.one_step import one_step_terms
from bayesmodels.models.hmm.problem import Problem

if TYPE_CHECKING:
    from bayesmodels._backend.scope import Scope

_STATE_DIMS = ("sample", "time")
_PATHS = 4000  # how many a `forecast` with no law holds


class HiddenStates(SeriesLikelihood[Observations]):
    sampler = Sampler(
        advice=(
            "The chains may sit in different modes, and so disagree about what the states are. "
            "Compare them with az.plot_trace; fewer states or tighter priors may leave only one "
            "mode."
        )
    )

    def __init__(self, spec: Model, data: Observations) -> None:
        super().__init__(data, pd.RangeIndex(K := spec._size))
        self.spec, self.emission, self.state_size = spec, spec._emission._for_data(data), 1
        require_lags(data, self.emission._lags)
        for part in filter(None, (self.emission, spec._logistic)):
            part._check_rows(data)
        self.family = self.emission._family if data.categories is None else laws.CATEGORICAL
        # A gamma's mean and sd, or a line's weights, are correlated; a normal's hardly are.
        is_plain = isinstance(self.emission, CompiledEmission) and spec._logistic is None
        self.sampler = self.sampler._replace(correlated=not is_plain)
        shapes, known = {k: slot.shape for k, slot in spec._slots(data).items()}, known_values(spec)
        if isinstance(initial := getattr(spec, "initial", None), str) and initial == "uniform":
            shapes["initial"], known["initial"] = (K,), np.full(K, 1 / K)
        self.problem = Problem(data, self.emission, K, shapes, known, spec._logistic)

    def coords(self) -> Coords:
        logistic = self.problem.logistic
        moves = {} if logistic is None else logistic._coords(self.data, self.problem.states)
        return super().coords() | self.emission._coords(self.data) | moves

    def record(self) -> dict[str, object]:
        record = {"what the emission depends on": self.emission._record(self.data)}
        if (logistic := self.problem.logistic) is not None:
            record["what the transitions depend on"] = " + ".join(logistic._terms(self.data))
        return {name: text for name, text in record.items() if text}

    @cached_property
    def _scored(self) -> np.ndarray:
        return scored_entries(self.data, self.emission._lags)

    def scored(self, values: Values) -> np.ndarray:
        return self._scored

    def observed(self, values: Values) -> xr.DataArray:
        observed = super().observed(values)
        return observed.astype(np.int64) if self.emission._discrete else observed

    def _as_given(self, y: np.ndarray) -> np.ndarray:
        """Draws in the form that y came in: whole numbers for counts, and labels for categories.

        Among other columns, categories that are text stay as their positions.
        """
        if self.data.categories is not None:
            return np.asarray(self.data.categories)[y.astype(np.int64)]
        for j, categories in self.data.coded.items():
            if categories.dtype.kind in "biuf":
                y[..., j] = np.asarray(categories)[y[..., j].astype(np.int64)]
        return y.astype(np.int64) if self.emission._discrete and not self.data.coded else y

    def _require_possible(self, log_likelihood: float) -> None:
        if not log_likelihood > -np.inf:
            raise ValueError(
                f"y is impossible under {self.spec!r}: no path of states that it allows "
                "could emit y"
            )

    def log_density(self, values: Values, count: int) -> np.ndarray:
        return np.array([self.problem.expect(x)[0] for x in self.problem.points(values, count)])

    def add_to(self, scope: "Scope", variables: Values) -> None:
        from bayesmodels.models.hmm._pymc.observed import add_series

        add_series(scope, self.problem, variables, getattr(self.spec, "initial", None))

    def most_probable_path(self, values: Values) -> tuple[float, np.ndarray]:
        """log p(path, y) and the path, by Viterbi's algorithm."""
        problem, point = self.problem, self.problem.point(values)
        _, start, bounds = problem.chain(point)
        # Unrolling takes a second to compile, which only a long series repays.
        is_long = len(self.data) > 20_000 and not self.emission._memory
        viterbi = viterbi_for(density.unrolled(problem.states) if is_long else 0)
        with np.errstate(divide="ignore"):
            value, path = viterbi(
                problem.table(point), np.log(problem.moves(point)), np.log(start), bounds
            )
        self._require_possible(value)
        return value, self._states_of(path)

    def _states_of(self, histories: np.ndarray) -> np.ndarray:
        """In the user's order."""
        return self.data.by_row(
            histories % self.problem.states if self.emission._memory else histories
        )

    def _forward(self, point: Point) -> tuple[np.ndarray, np.ndarray]:
        """The states' log-probabilities before and after each step's observation."""
        value, predicted, filtered = self.problem.forward(point)
        self._require_possible(value)
        return predicted, filtered

    def states(self, values: Values, smoothed: bool) -> Variables:
        problem, point = self.problem, self.problem.point(values)
        if smoothed:
            value, weights, *_ = problem.expect(point)
            self._require_possible(value)
            of_y = weights = weights.T / weights.sum(axis=0)[:, None]
        else:
            of_y, weights = np.exp(self._forward(point))
        steps = self.data.by_row(np.arange(len(self.data)))
        y = future.y_given(problem, point, Outlook(of_y, problem.moves(point), steps))
        if self.data.categories is not None and self.data.categories.dtype.kind not in "biuf":
            del y["y_mean"], y["y_sd"]
        return y | {
            "state_probability": (("time", "component"), problem.newest(weights.T).T[steps])
        }

    def forecast(self, values: Values, first: int) -> Variables:
        point, end = self.problem.point(values), future.End(self.problem, first)
        filtered = self._forward(point)[1]
        return end.expected(point, filtered, with_law=not self.emission._lags and bool(self.family))

    def labelled_forecast(self, values: Values, first: int) -> xr.Dataset:
        """If SciPy has no law for the coming y, simulated paths describe it."""
        if self.family and not self.emission._lags:
            return super().labelled_forecast(values, first)
        point, end = self.problem.point(values), future.End(self.problem, first)
        width = self.data.values.shape[1] + self.problem.states ** (1 + self.emission._memory)
        size = 2 * _PATHS * len(end.steps) * width
        require_room(size, f"the {_PATHS:,} paths of this forecast", "forecast fewer steps")
        filtered = self._forward(point)[1]
        paths = end.paths(point, filtered, _PATHS, np.random.default_rng(0))
        found = end.expected(point, filtered, with_law=False)
        return self.labelled(found | {"y": (Y_DIMS, self._as_given(paths))}, first)

    def residuals(self, values: Values, rng: np.random.Generator) -> np.ndarray:
        point, y = self.problem.point(values), np.where(self._scored, self.data.values, np.nan)
        densities, below, above, masses = self.emission._log_cuts(self.data, point)
        y, predicted = self.data.by_step(y), self._forward(point)[0]
        return self.data.by_row(normal_scores(y, predicted, densities, (below, above), rng, masses))

    def _points(self, values: Values, count: int, what: str) -> Iterator[Point]:
        return progress(self.problem.points(values, count), count, what)

    def draw_states(self, values: Values, count: int, rng: np.random.Generator) -> Variables:
        states = np.empty((count, len(self.data)), np.int64)
        for i, point in enumerate(self._points(values, count, "Drawing states")):
            (A, _, bounds), uniforms = self.problem.chain(point), rng.random(len(self.data))
            states[i] = self._states_of(
                logspace.draw_path(self._forward(point)[1], A, bounds, uniforms)
            )
        return {"state": (_STATE_DIMS, states)}

    def draw_future(
        self, values: Values, count: int, rng: np.random.Generator, first: int
    ) -> Variables:
        end = future.End(self.problem, first)
        drawn: Variables = {}
        for i, point in enumerate(self._points(values, count, "Forecasting")):
            for name, (dims, x) in end.drawn(
                point, self._forward(point)[1], bool(self.family), rng
            ).items():
                if not i:
                    drawn[name] = ("sample", *dims), np.empty((count, *x.shape), x.dtype)
                drawn[name][1][i] = x
        return drawn | {"y": (Y_DIMS, self._as_given(drawn["y"][1]))}

    def drawn_future(
        self, values: Values, count: int, rng: np.random.Generator, first: int
    ) -> xr.Dataset:
        drawn = super().drawn_future(values, count, rng, first)
        if self.emission._lags and "y_mean" in drawn:
            drawn["y_mean"].attrs["given"] = "state"
        return drawn

    def replicate(
        self, values: Values, count: int, rng: np.random.Generator, states: bool
    ) -> Variables:
        data, problem, y = self.data, self.problem, np.empty((count, *self.data.values.shape))
        if self.emission._lags:  # which start from the values that the likelihood takes as given
            data = replace(data, values=np.where(self._scored, np.nan, data.values))
        paths = np.empty((count if states else 1, len(data)), np.int64)
        for i, point in enumerate(self._points(values, count, "Replicating")):
            path = paths[i if states else 0]
            path[:] = data.by_row(simulation.walk(*problem.chain(point), rng.random(len(data))))
            y[i] = self.emission._draw(data, point, path, rng)
        made: Variables = {"y": (Y_DIMS, self._as_given(y))}
        return made | {"state": (_STATE_DIMS, paths)} if states else made

    def simulate(self, values: Values, rng: np.random.Generator) -> xr.Dataset:
        """It can be fitted as it is, so categories that are text get their labels."""
        made, coded = super().simulate(values, rng), self.data.coded
        if self.data.categories is not None or all(x.dtype.kind in "biuf" for x in coded.values()):
            return made
        y = made["y"].values.astype(object)
        for j in (j for j, categories in coded.items() if categories.dtype.kind not in "biuf"):
            seen = ~np.isnan(codes := made["y"].values[:, j])
            y[seen, j] = np.asarray(coded[j])[codes[seen].astype(np.int64)]
        return made.assign(y=made["y"].copy(data=y))

    def replica(self, values: Values, rng: np.random.Generator) -> tuple[object, Keywords]:
        """The first values of an autoregression must say nothing of its parameters, so are 0."""
        if self.data.n_observed or not self.emission._lags:
            return super().replica(values, rng)
        zeros = replace(self.data, values=np.zeros(self.data.values.shape))
        return type(self)(self.spec, zeros).replica(values, rng)

    def pointwise(
        self, values: Values, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        data, scored = self.data, np.flatnonzero(self._scored)
        places = data.by_row(np.arange(data.values.size).reshape(data.values.shape)).ravel()[scored]
        return one_step_terms(self.problem, values, count, places, rng)
