"""The likelihood and the states of any linear Gaussian model, given its system of matrices."""

from abc import abstractmethod
from collections.abc import Iterator
from operator import itemgetter
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesmodels._backend.symbolic import is_symbolic
from bayesmodels._backend.types import Operand, Stacks, Tensor, Values
from bayesmodels._core.description import Description, unknown_names
from bayesmodels._core.series.data import SeriesData, Variables
from bayesmodels._core.series.likelihood import STATE_DIMS, Y_DIMS, SeriesLikelihood
from bayesmodels._input.series import Series
from bayesmodels._progress import progress
from bayesmodels.exact.kalman import likelihood, observed, simulation, square_root
from bayesmodels.exact.kalman.stacks import log_likelihoods, one_steps
from bayesmodels.exact.kalman.system import NDIMS, Sequences, System
from bayesmodels.exact.optimize.maximize import slopes

if TYPE_CHECKING:
    from bayesmodels._backend.scope import Scope

_STACK_FLOATS = 4_000_000  # how much of a stack of systems is built at a time
_STACK_WORK = 300_000  # and its entries of y times states, which keeps Ctrl-C prompt


def sequences(data: Series) -> Sequences:
    return Sequences(data.values, data.order, data.bounds)


class KalmanLikelihood(SeriesLikelihood[SeriesData]):
    """A likelihood whose states the Kalman filter integrates out."""

    def __init__(self, spec: Description, data: SeriesData, components: pd.Index) -> None:
        super().__init__(data, components)
        self.spec, self.unknown, self.rows = spec, unknown_names(spec), sequences(data)

    @abstractmethod
    def system(self, values: Values) -> System:
        """The matrices at `values`: arrays, stacks of arrays, or PyTensor variables."""

    def ndim(self, name: str) -> int:
        """The number of axes of one value of an unknown."""
        return 0

    def _batches(self, values: Values, count: int) -> Iterator[tuple[System, int, slice]]:
        """The systems at `count` values, as stacks of bounded size, with their sizes and places."""
        stacked = [name for name in self.unknown if values[name].ndim > self.ndim(name)]
        most = max(1, _STACK_WORK // (self.data.values.size * self.state_size))
        done, size = 0, min(16, most)
        while done < count:
            size = min(size, count - done)
            place = slice(done, done + size)
            with np.errstate(all="ignore"):  # the kernels score what overflows as impossible
                batch = self.system({**values, **{k: values[k][place] for k in stacked}})
            yield batch, size, place
            done += size
            size = min(max(1, _STACK_FLOATS * size // sum(map(np.size, batch))), most)

    def _systems(self, values: Values, count: int, what: str) -> Iterator[System]:
        batches = self._batches(values, count)
        return progress((x for stack, n, _ in batches for x in stack.unstacked(n)), count, what)

    def one_system(self, values: Values) -> System:
        return next(next(self._batches(values, 1))[0].unstacked(1))

    def log_density(self, values: Values, count: int) -> np.ndarray:
        if not self.unknown:
            return np.full(count, both_ways(self.one_system(values), self.rows)[1])
        out, batches = np.empty(count), self._batches(values, count)
        for stack, size, place in progress(batches, count, "Likelihoods", itemgetter(1)):
            out[place] = log_likelihoods(stack, size, self.rows)
        return out

    def value_and_gradient(self, known: Values, around: Stacks) -> tuple[float, np.ndarray]:
        """The filter's exact gradient in the matrices, chained to differences of the matrices."""
        count = len(next(iter(around.values())))
        systems = self.system({**known, **around})
        value, gradient = likelihood.gradient(next(systems.unstacked(count)), self.rows)
        total = np.zeros(count // 2)
        for piece, pull, ndim in zip(systems, gradient, NDIMS, strict=True):
            if piece.ndim > ndim:
                total += slopes(piece).reshape(len(total), -1) @ pull.ravel()
        return value, total

    def add_to(self, scope: "Scope", variables: Values) -> None:
        from bayesmodels._backend.series_rv import ONE_SEQUENCE
        from bayesmodels.models.kalman._pymc.linear_gaussian import LinearGaussian

        def as_input(piece: Operand) -> Tensor:
            return piece if is_symbolic(piece) else scope.input(piece, dynamic_axes=1)

        seen, dims = self.data.add_to(scope)
        system = System(*map(as_input, self.system(variables)))
        rows = (
            ONE_SEQUENCE
            if self.data.groups is None
            else (as_input(self.data.order), as_input(self.data.bounds))
        )
        y = LinearGaussian.rv_op(seen, *system, *rows)
        y = scope.variable("y", y, dims, observed=seen)
        scope.show(y, lambda write: write.of_parameters(type(self.spec).__name__, variables))

    def _moments(self, system: System, smoothed: bool) -> square_root.States:
        run = square_root.smooth_states if smoothed else square_root.filter_states
        states = run(system, self.rows)
        if states.log_likelihood == -np.inf:
            raise self._impossible()
        return states

    def _impossible(self) -> ValueError:
        return ValueError(
            f"y is impossible under {self.spec!r}: with no noise, the model fixes a value "
            "that y contradicts. Give the observations or the states some noise"
        )

    def _variables(self, values: Values, smoothed: bool, first: int) -> Variables:
        system = self.one_system(values)
        states = self._moments(system, smoothed)
        mean, cov = states.mean[first:], states.cov[first:]
        if first and np.isfinite(cov).all():
            y_mean, y_sd = observed.through(system.after(first), mean, cov)
        else:
            y_mean, y_sd = (
                x[first:] for x in observed.y_moments(system, self.rows, states, smoothed)
            )
        return _state_variables(mean, cov) | {
            "y_mean": (Y_DIMS[1:], y_mean),
            "y_sd": (Y_DIMS[1:], y_sd),
        }

    def states(self, values: Values, smoothed: bool) -> Variables:
        return self._variables(values, smoothed, 0)

    def forecast(self, values: Values, first: int) -> Variables:
        return self._variables(values, False, first)

    def residuals(self, values: Values, rng: np.random.Generator) -> np.ndarray:
        system = self.one_system(values)
        if require_digits(system, self.rows, "the residuals") == -np.inf:
            raise self._impossible()
        return observed.standardised_errors(system, self.rows)

    def _path(
        self, system: System, rows: Sequences, rng: np.random.Generator, needed: slice | np.ndarray
    ) -> np.ndarray:
        path = square_root.draw_states(system, rows, rng)
        if np.isnan(path[needed]).any():
            if likelihood.log_likelihood(system, rows) == -np.inf:
                raise ValueError(
                    "y is impossible at one of the parameters' values, so the states cannot be "
                    "drawn"
                )
            raise ValueError(
                "a diffuse start has no draws until observed values determine it, and these data "
                "have too few. Give the first state a finite variance, or pass data (like= in "
                "simulate)"
            )
        return path

    def draw_states(self, values: Values, count: int, rng: np.random.Generator) -> Variables:
        rows, states = self.rows, np.empty((count, len(self.data), self.state_size))
        for i, system in enumerate(self._systems(values, count, "Drawing states")):
            states[i] = self._path(system, rows, rng, slice(None)).reshape(len(self.data), -1)
        return {"state": (STATE_DIMS, states)}

    def draw_future(
        self, values: Values, count: int, rng: np.random.Generator, first: int
    ) -> Variables:
        rows, steps = self.rows, len(self.data) - first
        ahead = Sequences.single(self.data.values[first:])
        states = np.empty((count, steps, self.state_size))
        y, y_mean, y_sd = np.empty((3, count, *ahead.y.shape))
        for i, system in enumerate(self._systems(values, count, "Forecasting")):
            path = self._path(system, rows, rng, slice(first, None))[first:]
            later = system.after(first)
            states[i], y[i] = (
                path.reshape(steps, -1),
                simulation.simulate(later, ahead, rng, path)[1],
            )
            mean, cov, _ = square_root.filter_states(system, rows)
            y_mean[i], y_sd[i] = observed.through(later, mean[first:], cov[first:])
        drawn: Variables = {"y": (Y_DIMS, y), "state": (STATE_DIMS, states)}
        return drawn | {"y_mean": (Y_DIMS, y_mean), "y_sd": (Y_DIMS, y_sd)}

    def replicate(
        self, values: Values, count: int, rng: np.random.Generator, states: bool
    ) -> Variables:
        rows, firsts = self.rows, self.data.order[self.data.bounds[:-1]]
        y = np.empty((count, *self.data.values.shape))
        paths = np.empty((count if states else 0, len(self.data), self.state_size))
        for i, system in enumerate(self._systems(values, count, "Replicating")):
            known = None
            if np.isinf(system.initial_cov).any():
                smoothed = self._path(system, rows, rng, firsts)
                known = np.full_like(smoothed, np.nan)
                known[firsts] = smoothed[firsts]
            path, y[i] = simulation.simulate(system, rows, rng, known)
            if np.isnan(y[i]).any():
                raise ValueError(
                    "the parameters that were drawn give an invalid model, whose simulated y is "
                    "NaN; narrow their priors"
                )
            if states:
                paths[i] = path.reshape(len(self.data), -1)
        return {"y": (Y_DIMS, y), **({"state": (STATE_DIMS, paths)} if states else {})}

    def scored(self, values: Values) -> np.ndarray:
        variance = likelihood.one_step(self.one_system(values), self.rows).variance
        return (variance > 0) & (variance < np.inf)

    def pointwise(
        self, values: Values, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        rows, scored = self.rows, np.flatnonzero(self.scored(values))
        terms, draws = np.empty((count, len(scored))), np.empty((count, len(scored)))
        y, batches = self.data.values.ravel()[scored], self._batches(values, count)
        for stack, size, place in progress(batches, count, "One-step-ahead terms", itemgetter(1)):
            errors, variances = one_steps(stack, size, rows, scored)
            observed.score_and_draw(y, errors, variances, rng, terms[place], draws[place])
        return terms, draws


def both_ways(system: System, rows: Sequences) -> tuple[float, float]:
    """The log-likelihood by the fast filter, and by the square-root one where they could differ."""
    fast = likelihood.log_likelihood(system, rows)
    if not _has_finite_start(system) and np.count_nonzero(np.isinf(system.initial_cov)) < 2:
        return fast, fast
    step = likelihood.one_step(system, rows)
    if fast > -np.inf and _within(step.variance, 1e6) and _within(step.diffuse_variance, 1e8):
        return fast, fast
    valid = likelihood.log_likelihood(system, rows._replace(y=rows.y * np.nan)) == 0
    return fast, square_root.filter_states(system, rows).log_likelihood if valid else fast


def _has_finite_start(system: System) -> bool:
    """Whether some state starts with a finite variance above 0."""
    return bool(np.any(np.isfinite(system.initial_cov) & (system.initial_cov > 0)))


def _within(variances: np.ndarray, ratio: float) -> bool:
    """Whether each series' positive, finite variances differ by no more than this ratio."""
    usable = (variances > 0) & (variances < np.inf)
    widest = variances.max(axis=0, where=usable, initial=0)
    return bool(np.all(widest <= ratio * variances.min(axis=0, where=usable, initial=np.inf)))


def require_digits(system: System, rows: Sequences, what: str) -> float:
    """The log-likelihood, unless rounding error would spoil what the fast filter gives."""
    fast, careful = both_ways(system, rows)
    if fast == careful or abs(fast - careful) < 1e-4:
        return careful
    if _has_finite_start(system):
        raise ValueError(
            "the first state's variance is so large compared with the noise that rounding error "
            f'would spoil {what}. Make the start "diffuse", which is exact, or use a smaller '
            "variance"
        )
    raise ValueError(
        "the first rows barely tell the diffuse states apart (as when daily data begin a yearly "
        f"season), so rounding error would spoil {what}. Give those states a finite initial_cov, "
        "or use bm.Structural, whose filter is made for this"
    )


def _state_variables(mean: np.ndarray, cov: np.ndarray) -> Variables:
    """Moments of independent copies of a model, (time, copy, ...), as those of one long state."""
    steps, copies, m = mean.shape
    joint = cov[:, 0] if copies == 1 else np.zeros((steps, copies * m, copies * m))
    for copy in range(copies if copies > 1 else 0):
        joint[:, copy * m : (copy + 1) * m, copy * m : (copy + 1) * m] = cov[:, copy]
    return {
        "state_mean": (("time", "component"), mean.reshape(steps, -1)),
        "state_cov": (("time", "component", "component_2"), joint),
    }
