"""The verbs of any linear Gaussian state-space model, given its system of matrices."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import partial
from operator import itemgetter
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayesmodels._backend.symbolic import is_symbolic
from bayesmodels._backend.types import Stacks, Values
from bayesmodels._core.fitting import snap_to_bounds
from bayesmodels._core.parameters import Kind
from bayesmodels._core.sequence import SequenceSpec, Variables
from bayesmodels._input.series import Series
from bayesmodels._progress import progress
from bayesmodels.exact.kalman import likelihood, simulation, square_root
from bayesmodels.exact.kalman.stacks import log_likelihoods, one_steps
from bayesmodels.exact.kalman.system import NDIMS, Sequences, System
from bayesmodels.exact.optimize.maximize import slopes
from bayesmodels.models.kalman.gaussian_em import run_em

if TYPE_CHECKING:
    from bayesmodels._backend.scope import Scope

_STACK_FLOATS = 4_000_000  # how much of a stack of systems is built at a time
_STACK_WORK = 300_000  # and its entries of y times states, which keeps Ctrl-C prompt
_STATE, _Y = ("sample", "time", "component"), ("sample", "time", "series")


def sequences(data: Series) -> Sequences:
    return Sequences(data.values, data.order, data.bounds)


class GaussianSequence(SequenceSpec):
    """A model whose states the Kalman filter integrates out."""

    def mle(
        self, y: Any = None, *, method: str = "gradient", max_iterations: int = 500, **data: Any
    ) -> Self:
        """The same spec with every parameter at its maximum likelihood value.

        `method` is `"gradient"`, from several starts, or `"em"`. The result's `convergence` holds
        the likelihood's trace, and there is a warning if it has not converged.
        """
        if method not in ("gradient", "em"):
            raise ValueError(f'method must be "gradient" or "em"; got {method!r}')
        return self._estimate(self._data(y, data), "mle", max_iterations, em=method == "em")

    def _maximize(self, data: Series, verb: str, max_iterations: int, em: bool = False) -> Self:
        self._require_posterior(data)
        if not em:
            return super()._maximize(data, verb, max_iterations)
        coordinates = self._coordinates(data, {})
        found = run_em(
            lambda stacks: self._system(data, {**self._known(), **stacks}),
            lambda point: self._score(data, coordinates.around(point)),
            sequences(data),
            coordinates,
            max_iterations,
        )
        return self._fitted(
            *snap_to_bounds(found, partial(self._at, data), coordinates, verb, "em")
        )

    @abstractmethod
    def _system(self, data: Series, values: Values) -> System:
        """The matrices at `values`: arrays, stacks of arrays, or PyTensor variables."""

    def _batches(
        self, data: Series, values: Values, count: int
    ) -> Iterator[tuple[System, int, slice]]:
        """The systems at `count` values, as stacks of bounded size, with their sizes and places."""
        slots = self._slots(data)
        stacked = [name for name in self._unknown() if values[name].ndim > len(slots[name].shape)]
        most = max(1, _STACK_WORK // (data.values.size * self._state_size(data)))
        done, size = 0, min(16, most)
        while done < count:
            size = min(size, count - done)
            place = slice(done, done + size)
            with np.errstate(all="ignore"):  # the kernels score what overflows as impossible
                batch = self._system(data, {**values, **{k: values[k][place] for k in stacked}})
            yield batch, size, place
            done += size
            size = min(max(1, _STACK_FLOATS * size // sum(map(np.size, batch))), most)

    def _systems(self, data: Series, values: Values, count: int, what: str) -> Iterator[System]:
        batches = self._batches(data, values, count)
        return progress((x for stack, n, _ in batches for x in stack.unstacked(n)), count, what)

    def _one_system(self, data: Series, values: Values) -> System:
        return next(next(self._batches(data, values, 1))[0].unstacked(1))

    def _log_likelihoods(self, data: Series, values: Values, count: int) -> np.ndarray:
        rows = sequences(data)
        if not self._unknown():
            return np.full(count, _both_ways(self._one_system(data, values), rows)[1])
        out, batches = np.empty(count), self._batches(data, values, count)
        for stack, size, place in progress(batches, count, "Likelihoods", itemgetter(1)):
            out[place] = log_likelihoods(stack, size, rows)
        return out

    def _require_posterior(self, data: Series) -> None:
        """Refuse a start so wide that the fast filter, which fitting uses, loses its digits."""
        if not self._unknown() or self._names(Kind.BORROWED):
            return
        values = {**self._known(), **self._guesses(data)}
        for name, prior in self._priors(
            data, [k for k in self._unknown() if k not in values]
        ).items():
            values[name] = prior.typical() if prior.stands_alone else np.ones(prior.shape)
        fast, careful = _both_ways(self._one_system(data, values), sequences(data))
        if fast != careful and not abs(fast - careful) < 1e-4:
            raise ValueError(
                "the first state's variance is so large beside the noise that rounding error would "
                'spoil the fit. Make the start "diffuse", which is exact, or narrower'
            )

    def _score(self, data: Series, stacks: Stacks) -> tuple[float, np.ndarray]:
        """The filter's exact gradient in the matrices, chained to differences of the matrices."""
        count = len(next(iter(stacks.values())))
        systems = self._system(data, {**self._known(), **stacks})
        value, gradient = likelihood.gradient(next(systems.unstacked(count)), sequences(data))
        total = np.zeros(count // 2)
        for piece, pull, ndim in zip(systems, gradient, NDIMS, strict=True):
            if piece.ndim > ndim:
                total += slopes(piece).reshape(len(total), -1) @ pull.ravel()
        return value, total

    def _improper(self, data: Series) -> str | None:
        typical = {name: prior.typical() for name, prior in self._priors(data).items()}
        if np.isinf(self._one_system(data, {**self._known(), **typical}).initial_cov).any():
            return "a diffuse start has none, so give the first state a finite variance"
        return super()._improper(data)

    def _observe(self, scope: "Scope", data: Series, variables: Values) -> None:
        from bayesmodels._backend.scope import as_model_input
        from bayesmodels.models.kalman._pymc.linear_gaussian import ONE_SEQUENCE, LinearGaussian

        def as_input(piece: Any) -> Any:
            return piece if is_symbolic(piece) else as_model_input(piece, dynamic_axes=1)

        observed, dims = self._observed_container(scope, data)
        system = System(*map(as_input, self._system(data, variables)))
        rows = (
            ONE_SEQUENCE if data.groups is None else (as_input(data.order), as_input(data.bounds))
        )
        scope.variable("y", LinearGaussian.rv_op(observed, *system, *rows), dims, observed=observed)

    def _moments(self, data: Series, system: System, smoothed: bool) -> square_root.States:
        run = square_root.smooth_states if smoothed else square_root.filter_states
        states = run(system, sequences(data))
        if states.log_likelihood == -np.inf:
            raise ValueError(
                f"y is impossible under {self!r}: with no noise, the model fixes a value that y "
                "contradicts. Give the observations or the states some noise"
            )
        return states

    def _states(self, data: Series, values: Values, smoothed: bool) -> Variables:
        states = self._moments(data, self._one_system(data, values), smoothed)
        return _state_variables(states.mean, states.cov)

    def _forecast(self, longer: Series, values: Values, first: int) -> Variables:
        system = self._one_system(longer, values)
        states = self._moments(longer, system, False)
        mean, cov = states.mean[first:], states.cov[first:]
        B, d, R = system.after(first)[3:6]
        y_mean = np.einsum("tpm,tkm->tkp", B, mean) + d[:, None]
        variance = np.einsum("tpm,tkmn,tpn->tkp", B, np.where(np.isinf(cov), 0, cov), B)
        variance = (
            np.maximum(variance, 0) + np.einsum("tpp->tp", R)[:, None]
        )  # ≥ 0 but for rounding
        diffuse = np.isinf(np.einsum("tkmm->tkm", cov))
        # A diffuse state may yet cancel out of y. The filter can tell, if given a value to score.
        for t, copy, j in np.argwhere(np.einsum("tpm,tkm->tkp", B != 0, diffuse)):
            entry, y = (first + t, copy * B.shape[1] + j), longer.values.copy()
            y[entry] = y_mean[t, copy, j]
            step = likelihood.one_step(system, sequences(longer)._replace(y=y))
            variance[t, copy, j] = step.variance[entry]
        return _state_variables(mean, cov) | {
            "y_mean": (_Y[1:], y_mean.reshape(len(mean), -1)),
            "y_sd": (_Y[1:], np.sqrt(variance).reshape(len(mean), -1)),
        }

    def _path(
        self, system: System, rows: Sequences, rng: np.random.Generator, needed: Any
    ) -> np.ndarray:
        path = square_root.draw_states(system, rows, rng)
        if np.isnan(path[needed]).any():
            if likelihood.log_likelihood(system, rows) == -np.inf:
                raise ValueError(
                    "y is impossible at one of the parameters' values, so it has no states"
                )
            raise ValueError(
                "a diffuse start has no draws until observed values pin it down, and these data "
                "have too few. Give the first state a finite variance, or pass data "
                "(like= in simulate)"
            )
        return path

    def _draw_states(
        self, data: Series, values: Values, count: int, rng: np.random.Generator
    ) -> Variables:
        rows, states = sequences(data), np.empty((count, len(data), self._state_size(data)))
        for i, system in enumerate(self._systems(data, values, count, "Drawing states")):
            states[i] = self._path(system, rows, rng, ...).reshape(len(data), -1)
        return {"state": (_STATE, states)}

    def _draw_future(
        self, longer: Series, values: Values, count: int, rng: np.random.Generator, first: int
    ) -> Variables:
        rows, steps = sequences(longer), len(longer) - first
        ahead = Sequences.single(longer.values[first:])
        states, y = (
            np.empty((count, steps, self._state_size(longer))),
            np.empty((count, *ahead.y.shape)),
        )
        for i, system in enumerate(self._systems(longer, values, count, "Forecasting")):
            path = self._path(system, rows, rng, slice(first, None))[first:]
            later = system.after(first)
            states[i], y[i] = (
                path.reshape(steps, -1),
                simulation.simulate(later, ahead, rng, path)[1],
            )
        return {"y": (_Y, y), "state": (_STATE, states)}

    def _replicate(
        self, data: Series, values: Values, count: int, rng: np.random.Generator, states: bool
    ) -> Variables:
        rows, firsts = sequences(data), data.order[data.bounds[:-1]]
        y = np.empty((count, *data.values.shape))
        paths = np.empty((count if states else 0, len(data), self._state_size(data)))
        for i, system in enumerate(self._systems(data, values, count, "Replicating")):
            known = None
            if np.isinf(system.initial_cov).any():
                smoothed = self._path(system, rows, rng, firsts)
                known = np.full_like(smoothed, np.nan)
                known[firsts] = smoothed[firsts]
            path, y[i] = simulation.simulate(system, rows, rng, known)
            if np.isnan(y[i]).any():
                raise ValueError(
                    "the parameters drawn make an impossible model; narrow their priors"
                )
            if states:
                paths[i] = path.reshape(len(data), -1)
        return {"y": (_Y, y), **({"state": (_STATE, paths)} if states else {})}

    def _scored(self, data: Series, values: Values) -> np.ndarray:
        variance = likelihood.one_step(self._one_system(data, values), sequences(data)).variance
        return (variance > 0) & (variance < np.inf)

    def _pointwise(
        self, data: Series, values: Values, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        rows, scored = sequences(data), np.flatnonzero(self._scored(data, values))
        terms, draws = np.empty((count, len(scored))), np.empty((count, len(scored)))
        y, batches = data.values.ravel()[scored], self._batches(data, values, count)
        for stack, size, place in progress(batches, count, "One-step-ahead terms", itemgetter(1)):
            errors, variances = one_steps(stack, size, rows, scored)
            draws[place] = y - errors + rng.standard_normal(errors.shape) * np.sqrt(variances)
            terms[place] = -0.5 * (errors**2 / variances + np.log(2 * np.pi * variances))
        return terms, draws


def _both_ways(system: System, rows: Sequences) -> tuple[float, float]:
    """The log-likelihood by the fast filter, and by the square-root one where they could differ."""
    fast = likelihood.log_likelihood(system, rows)
    if not np.any(np.isfinite(system.initial_cov) & (system.initial_cov > 0)):
        return fast, fast
    variance = likelihood.one_step(system, rows).variance
    usable = (variance > 0) & (variance < np.inf)
    widest = variance.max(axis=0, where=usable, initial=0)
    if fast > -np.inf and np.all(
        widest <= 1e6 * variance.min(axis=0, where=usable, initial=np.inf)
    ):
        return fast, fast
    valid = likelihood.log_likelihood(system, rows._replace(y=rows.y * np.nan)) == 0
    return fast, square_root.filter_states(system, rows).log_likelihood if valid else fast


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
