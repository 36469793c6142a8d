"""The likelihood of an `HMM` or a `Mixture`, with the discrete states summed out."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels._backend.types import Values
from bayesmodels._core.contract import Model, Sampler
from bayesmodels._core.description import known_values
from bayesmodels._core.series import laws
from bayesmodels._core.series.data import Variables
from bayesmodels._core.series.likelihood import Y_DIMS, SeriesLikelihood
from bayesmodels._input.types import Coords
from bayesmodels._progress import progress
from bayesmodels.exact.hmm import density, logspace, simulation
from bayesmodels.exact.hmm.viterbi import viterbi_for
from bayesmodels.exact.normal_scores import normal_scores
from bayesmodels.models.hmm.data import Observations, Point
from bayesmodels.models.hmm.one_step import one_step_terms
from bayesmodels.models.hmm.problem import Problem

if TYPE_CHECKING:
    from bayesmodels._backend.printing import Call, Writer
    from bayesmodels._backend.scope import Scope

_STATE_DIMS = ("sample", "time")


class HiddenStates(SeriesLikelihood[Observations]):
    sampler = Sampler(
        advice="The chains may sit in different modes, each with its own idea of what the states "
        "are. Compare them with az.plot_trace; fewer states or tighter priors may leave one mode."
    )

    def __init__(self, spec: Model, data: Observations) -> None:
        super().__init__(data, pd.RangeIndex(K := spec._size))
        self.spec, self.emission, self.state_size = spec, spec.emission, 1
        numeric = spec.emission._DISTRIBUTION.scipy_name
        self.family = numeric if data.categories is None else laws.CATEGORICAL
        shapes, known = {k: slot.shape for k, slot in spec._slots(data).items()}, known_values(spec)
        if isinstance(initial := getattr(spec, "initial", None), str) and initial == "uniform":
            shapes["initial"], known["initial"] = (K,), np.full(K, 1 / K)
        self.problem = Problem(data, spec.emission, K, shapes, known)

    def coords(self) -> Coords:
        return super().coords() | self.emission._coords(self.data)

    def observed(self, values: Values) -> xr.DataArray:
        observed = super().observed(values)
        return observed.astype(np.int64) if self.emission._DISTRIBUTION.discrete else observed

    def _as_given(self, y: np.ndarray) -> np.ndarray:
        """Draws in the form that y came in: whole numbers for counts, and labels for categories."""
        if self.data.categories is not None:
            return np.asarray(self.data.categories)[y.astype(np.int64)]
        return y.astype(np.int64) if self.emission._DISTRIBUTION.discrete else y

    def _require_possible(self, log_likelihood: float) -> None:
        if not log_likelihood > -np.inf:
            raise ValueError(
                f"y is impossible under {self.spec!r}: no path of states that it allows "
                "could emit y"
            )

    def log_density(self, values: Values, count: int) -> np.ndarray:
        return np.array([self.problem.expect(x)[0] for x in self.problem.points(values, count)])

    def add_to(self, scope: "Scope", variables: Values) -> None:
        import pytensor.tensor as pt

        from bayesmodels.models.hmm._pymc.any_emission import series

        data, problem, K = self.data, self.problem, self.problem.states
        inputs = {
            name: scope.input(value, dynamic_axes=int(value.ndim == 3))
            for name, value in problem.point({}).items()
        }
        for name in problem.unknown:
            x = pt.specify_shape(variables[name].astype("float64"), problem.shapes[name])
            if name in self.emission.parameters and x.ndim != 2:
                x = x[:, None] if x.ndim == 1 else x.reshape((K, -1))
            inputs[name] = x
        transition = inputs.get("transition", np.empty((0, K, K)))
        rows = (density.NO_ORDER, density.NO_ORDER)
        if data.groups is not None:
            rows = scope.input(data.order, 1), scope.input(data.bounds, 1)
        observed, dims = data.add_to(scope)
        transition = transition[None] if transition.ndim == 2 else transition
        chain = transition, inputs.get(problem.start_name, np.empty(0)), *rows
        y = series(self.emission, inputs, observed, chain, problem.independent)
        y = scope.variable("y", y, dims, observed=observed)
        scope.show(y, lambda write: self._written(write, variables))

    def _written(self, write: "Writer", variables: Values) -> "Call":
        own = {name: variables[name] for name in self.emission.parameters}
        chain = {name: value for name, value in variables.items() if name not in own}
        if isinstance(initial := getattr(self.spec, "initial", None), str):
            chain["initial"] = repr(initial)
        family = "Mixture" if self.problem.independent else "HiddenMarkov"
        emission = write.of_parameters(type(self.emission).__name__, own)
        return write.of_parameters(family, chain | {"emission": emission})

    def most_probable_path(self, values: Values) -> tuple[float, np.ndarray]:
        """log p(path, y) and the path, by Viterbi's algorithm."""
        problem, point = self.problem, self.problem.point(values)
        table, (A, start, bounds) = problem.table(point), problem.chain(point)
        # Unrolling takes a second to compile, which only a long series repays.
        viterbi = viterbi_for(density.unrolled(problem.states) if len(self.data) > 20_000 else 0)
        with np.errstate(divide="ignore"):
            A = np.log(np.tile(start, (1, len(start), 1)) if problem.independent else A)
            value, path = viterbi(table, A, np.log(start), bounds)
        self._require_possible(value)
        return value, self.data.by_row(path)

    def _forward(self, point: Point) -> tuple[np.ndarray, np.ndarray]:
        """The states' log-probabilities before and after each step's observation."""
        value, predicted, filtered = self.problem.forward(point)
        self._require_possible(value)
        return predicted, filtered

    def _y_given(self, point: Point, weights: np.ndarray) -> Variables:
        """y's moments, from the (time, state) probabilities."""
        means, variances = self.emission._moments(self.data, point)
        mean = weights @ means
        spread = np.einsum("tk,tkp->tp", weights, variances + (means - mean[:, None]) ** 2)
        moments: Variables = {"y_mean": (Y_DIMS[1:], mean), "y_sd": (Y_DIMS[1:], np.sqrt(spread))}
        return self.emission._forecast_extras(point, weights) | moments

    def states(self, values: Values, smoothed: bool) -> Variables:
        point = self.problem.point(values)
        if smoothed:
            value, weights, *_ = self.problem.expect(point)
            self._require_possible(value)
            of_y = weights = weights.T / weights.sum(axis=0)[:, None]
        else:
            of_y, weights = np.exp(self._forward(point))
        y = self._y_given(point, self.data.by_row(of_y))
        if self.data.categories is not None and self.data.categories.dtype.kind not in "biuf":
            del y["y_mean"], y["y_sd"]
        return {"state_probability": (("time", "component"), self.data.by_row(weights))} | y

    def _ahead(self, point: Point, filtered: np.ndarray, first: int) -> Variables:
        weights = np.exp(self.data.by_row(filtered)[first:])
        parameters = self.emission._distribution(point).scipy_arguments()
        law = laws.parameter_variables(parameters, ("component", "series"))
        states: Variables = {"state_probability": (("time", "component"), weights)}
        return states | self._y_given(point, weights) | law

    def forecast(self, values: Values, first: int) -> Variables:
        point = self.problem.point(values)
        return self._ahead(point, self._forward(point)[1], first)

    def residuals(self, values: Values, rng: np.random.Generator) -> np.ndarray:
        point, y = self.problem.point(values), self.data.y.T
        predicted, each = self._forward(point)[0], self.emission._given_left(self.data, point)
        filled = np.nan_to_num(y)[:, None]
        densities, tails = each.log_density(filled), each.log_tails(filled)
        scores = normal_scores(y, predicted, densities, tails, rng if each.discrete else None)
        return self.data.by_row(scores)

    def _points(self, values: Values, count: int, what: str) -> Iterator[Point]:
        return progress(self.problem.points(values, count), count, what)

    def _path(self, point: Point, filtered: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        A, _, bounds = self.problem.chain(point)
        return self.data.by_row(logspace.draw_path(filtered, A, bounds, rng.random(len(filtered))))

    def draw_states(self, values: Values, count: int, rng: np.random.Generator) -> Variables:
        states = np.empty((count, len(self.data)), np.int64)
        for i, point in enumerate(self._points(values, count, "Drawing states")):
            states[i] = self._path(point, self._forward(point)[1], rng)
        return {"state": (_STATE_DIMS, states)}

    def draw_future(
        self, values: Values, count: int, rng: np.random.Generator, first: int
    ) -> Variables:
        y = np.empty((count, *self.data.values[first:].shape))
        states = np.empty(y.shape[:2], np.int64)
        law: Variables = {}
        for i, point in enumerate(self._points(values, count, "Forecasting")):
            filtered = self._forward(point)[1]
            states[i] = self._path(point, filtered, rng)[first:]
            y[i] = self.problem.draw(point, states[i], rng)
            for name, (dims, x) in self._ahead(point, filtered, first).items():
                if not i:
                    law[name] = ("sample", *dims), np.empty((count, *x.shape))
                law[name][1][i] = x
        return {"y": (Y_DIMS, self._as_given(y)), "state": (_STATE_DIMS, states)} | law

    def replicate(
        self, values: Values, count: int, rng: np.random.Generator, states: bool
    ) -> Variables:
        data, problem, y = self.data, self.problem, np.empty((count, *self.data.values.shape))
        paths = np.empty((count if states else 1, len(data)), np.int64)
        for i, point in enumerate(self._points(values, count, "Replicating")):
            path = paths[i if states else 0]
            path[:] = data.by_row(simulation.walk(*problem.chain(point), rng.random(len(data))))
            y[i] = problem.draw(point, path, rng)
        made: Variables = {"y": (Y_DIMS, self._as_given(y))}
        return made | {"state": (_STATE_DIMS, paths)} if states else made

    def pointwise(
        self, values: Values, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        data, scored = self.data, np.flatnonzero(self.scored(values))
        places = data.by_row(np.arange(data.values.size).reshape(data.values.shape)).ravel()[scored]
        return one_step_terms(self.problem, values, count, places, rng)
