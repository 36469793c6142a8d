"""The likelihood and the states of a model made of blocks."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from bayesmodels._backend.types import Operand, Stacks, Values
from bayesmodels._core.contract import Sampler
from bayesmodels._core.description import Description
from bayesmodels._core.series.covariates import CovariateData
from bayesmodels._core.series.data import Variables
from bayesmodels._core.series.likelihood import STATE_DIMS, Y_DIMS, SeriesLikelihood
from bayesmodels._input.room import require_room
from bayesmodels._progress import progress
from bayesmodels.exact.kalman.augmented import simulation, start
from bayesmodels.exact.kalman.augmented.likelihood import density
from bayesmodels.exact.kalman.augmented.states import Moments, moments
from bayesmodels.exact.optimize.maximize import slopes
from bayesmodels.models.structural.blocks import Blocks
from bayesmodels.models.structural.identification import observed_sequences

if TYPE_CHECKING:
    from bayesmodels._backend.scope import Scope

type Point = tuple[np.ndarray, np.ndarray]
"""At one value of the parameters: the coefficients, and what is added to y at each row."""


class BlockLikelihood(SeriesLikelihood[CovariateData]):
    """y is the states' signal, plus noise, plus a regression on `design` if there is one."""

    sampler = Sampler(target_accept=0.95, correlated=True)
    constant = 0.0  # added to the diffuse likelihood
    part_names: list[str]

    def __init__(self, spec: Description, blocks: Blocks, effects: np.ndarray) -> None:
        """`effects` are those of the diffuse start on each row, which the data must pin down."""
        super().__init__(blocks.data, blocks.states)
        self.spec, self.blocks, self.effects = spec, blocks, effects
        self.layout, self.y = blocks.layout, np.ascontiguousarray(blocks.data.values[:, 0])

    @abstractmethod
    def coefficients(self, values: Values) -> Operand:
        """Those of the blocks, as a vector, a stack of vectors or a PyTensor variable."""

    def weights(self, values: Values) -> Operand:
        """Likewise, those of `design`."""
        return np.zeros(0)

    def design(self, x: np.ndarray) -> np.ndarray:
        return x[:, :0]

    def offset(self, variables: Values, x: Operand) -> Operand:
        """`design` times `weights`, in a PyMC model."""
        return np.zeros(1)

    @abstractmethod
    def split(self, weights: np.ndarray, path: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
        """The parts of `y`, whose gaps are filled, along one path of the states."""

    @cached_property
    def pivots(self) -> np.ndarray:
        """Which rows only show the diffuse start, and so have no prediction."""
        marked = np.zeros(len(self.y), bool)
        for rows, _ in observed_sequences(self.data):
            marked[rows[start.pivots(self.effects[rows])]] = True
        return marked

    def _points(self, values: Values, count: int, what: str) -> Iterator[Point]:
        with np.errstate(all="ignore"):  # the kernels score what overflows as impossible
            stacks = [self.coefficients(values), self.weights(values)]
        coefficients, weights = (
            np.array(np.broadcast_to(x, (count, x.shape[-1])), order="C") for x in stacks
        )
        design = self.design(self.data.x)
        none = None if design.size else np.zeros(len(self.y))
        for i in progress(range(count), count, what):
            yield coefficients[i], design @ weights[i] if none is None else none

    def _require_possible(self, results: np.ndarray) -> None:
        if np.isnan(results).any():
            raise ValueError(
                f"y is impossible under {self.spec!r}: every scale is 0, or a component that must "
                "be stationary is not. Give it some noise, or narrow the priors"
            )

    # The density.

    def log_density(self, values: Values, count: int) -> np.ndarray:
        points, y, layout = self._points(values, count, "Likelihoods"), self.y, self.layout
        found = [density(y - offset, own, *layout, 0)[0] for own, offset in points]
        return np.array(found) + self.constant

    def value_and_gradient(self, known: Values, around: Stacks) -> tuple[float, np.ndarray]:
        """The filter's exact gradient, chained to differences of the coefficients and weights."""
        values, design = {**known, **around}, self.design(self.data.x)
        stacks = self.coefficients(values), self.weights(values)
        own, weights = (np.array(x[0] if x.ndim > 1 else x) for x in stacks)
        value, by_y, by_own = density(self.y - design @ weights, own, *self.layout, 1)
        pairs = zip(stacks, (by_own, -by_y @ design), strict=True)
        gradient = np.sum([slopes(x) @ pull for x, pull in pairs if x.ndim > 1], axis=0)
        return value + self.constant, gradient

    def add_to(self, scope: "Scope", variables: Values) -> None:
        from bayesmodels.models.structural._pymc.series import add_series

        own, offset = self.coefficients(variables), partial(self.offset, variables)
        y = add_series(scope, self.data, self.blocks, own, offset, self.constant)
        scope.show(y, lambda write: write.of_parameters(type(self.spec).__name__, variables))

    # Moments.

    def _moments(self, point: Point, states: bool = False, smoothed: bool = False) -> Moments:
        own, offset = point
        found = moments(self.y - offset, own, self.layout, self.pivots, states, smoothed)
        self._require_possible(found.y_variance)
        return found._replace(
            y_mean=np.where(found.y_variance < np.inf, found.y_mean + offset, np.nan)
        )

    def _variables(self, values: Values, smoothed: bool, first: int) -> Variables:
        self._require_start()
        found = self._moments(next(self._points(values, 1, "")), True, smoothed)
        y_mean, y_variance, mean, cov = (x[first:].copy() if first else x for x in found)
        return {
            "state_mean": (STATE_DIMS[1:], mean),
            "state_cov": (("time", "component", "component_2"), cov),
            "y_mean": (Y_DIMS[1:], y_mean[:, None]),
            "y_sd": (Y_DIMS[1:], np.sqrt(y_variance)[:, None]),
        }

    def states(self, values: Values, smoothed: bool) -> Variables:
        return self._variables(values, smoothed, 0)

    def forecast(self, values: Values, first: int) -> Variables:
        self.require_room_for_states(len(self.y))
        return self._variables(values, False, first)

    def scored(self, values: Values) -> np.ndarray:
        return (~np.isnan(self.y) & ~self.pivots)[:, None]

    def residuals(self, values: Values, rng: np.random.Generator) -> np.ndarray:
        found = self._moments(next(self._points(values, 1, "")))
        return ((self.y - found.y_mean) / np.sqrt(found.y_variance))[:, None]

    def _predictions(self, values: Values, count: int, rows: np.ndarray | slice) -> np.ndarray:
        """The mean and the sd of these rows, given the rows before: (2, count, row)."""
        out = np.empty((2, count, len(self.y[rows])))
        for i, (own, offset) in enumerate(self._points(values, count, "Predicting")):
            found = moments(self.y - offset, own, self.layout, self.pivots, False, False)
            out[0, i], out[1, i] = (found.y_mean + offset)[rows], found.y_variance[rows]
        self._require_possible(out)
        np.sqrt(out[1], out=out[1])
        return out

    def pointwise(
        self, values: Values, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        rows = np.flatnonzero(self.scored(values))
        mean, sd = self._predictions(values, count, rows)
        terms = -0.5 * (((self.y[rows] - mean) / sd) ** 2 + np.log(2 * np.pi)) - np.log(sd)
        return terms, mean + sd * rng.standard_normal(mean.shape)

    # Draws.

    def _require_start(self) -> None:
        if self.blocks.diffuse.any() and not self.data.n_observed:
            raise ValueError(
                "a diffuse start has no draws until observed values determine it, and there are "
                "none. Pass data (like= in simulate)"
            )

    def _draws(
        self, values: Values, count: int, what: int, rng: np.random.Generator
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for own, offset in self._points(values, count, "Drawing states"):
            path, y = simulation.draw(self.y - offset, own, *self.layout, what, rng)
            self._require_possible(y)
            yield path, y + offset

    def _drawn(
        self,
        values: Values,
        count: int,
        what: int,
        rng: np.random.Generator,
        first: int,
        states: bool,
    ) -> Variables:
        y = np.empty((count, len(self.y) - first, 1))
        paths = np.empty((*y.shape[:2], self.state_size * states))
        for i, (path, made) in enumerate(self._draws(values, count, what, rng)):
            y[i, :, 0], paths[i] = made[first:], path[first:, : paths.shape[2]]
        return {"y": (Y_DIMS, y), **({"state": (STATE_DIMS, paths)} if states else {})}

    def require_room_ahead(self, steps: int) -> None:
        """Its draws need no covariances."""
        require_room(4 * steps * self.state_size, f"a path of {steps:,} steps", "forecast fewer")

    def draw_states(self, values: Values, count: int, rng: np.random.Generator) -> Variables:
        return {"state": self._drawn(values, count, simulation.POSTERIOR, rng, 0, True)["state"]}

    def draw_future(
        self, values: Values, count: int, rng: np.random.Generator, first: int
    ) -> Variables:
        mean, sd = self._predictions(values, count, slice(first, None))[..., None]
        drawn = self._drawn(values, count, simulation.POSTERIOR, rng, first, True)
        return drawn | {"y_mean": (Y_DIMS, mean), "y_sd": (Y_DIMS, sd)}

    def replicate(
        self, values: Values, count: int, rng: np.random.Generator, states: bool
    ) -> Variables:
        return self._drawn(values, count, simulation.REPLICATE, rng, 0, states)

    def parts(self, values: Values, count: int, rng: np.random.Generator | None) -> np.ndarray:
        self._require_start()
        what = simulation.MEAN if rng is None else simulation.POSTERIOR
        out, gaps = np.empty((count, len(self.y), len(self.part_names))), np.isnan(self.y)
        weights = np.broadcast_to(stack := self.weights(values), (count, stack.shape[-1]))
        draws = self._draws(values, count, what, rng or np.random.default_rng(0))
        for i, (path, made) in enumerate(draws):
            out[i].T[:] = self.split(weights[i], path, np.where(gaps, made, self.y))
        return out
