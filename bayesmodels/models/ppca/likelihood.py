"""The likelihood of probabilistic PCA, with each row's scores integrated out."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from bayesmodels._backend.types import Stacks, Values
from bayesmodels._core.contract import Sampler
from bayesmodels._core.series.data import SeriesData, Variables
from bayesmodels._core.series.likelihood import STATE_DIMS, Y_DIMS, SeriesLikelihood
from bayesmodels._progress import progress
from bayesmodels.exact.optimize.maximize import slopes
from bayesmodels.exact.ppca import low_rank, ppca_estimates
from bayesmodels.exact.ppca.low_rank import Point

if TYPE_CHECKING:
    from bayesmodels._backend.scope import Scope


class LowRankRows(SeriesLikelihood[SeriesData]):
    """Independent rows, so a forecast is simply further rows."""

    sampler = Sampler(
        advice=(
            "Unless the prior on loadings is a normal centred on 0, their sign and rotation are "
            "not fixed for you: use a prior that identifies them. Otherwise try fewer components, "
            "or a higher target_accept."
        )
    )

    def _points(self, values: Values, count: int, what: str = "Quadrature") -> Iterator[Point]:
        width = self.data.values.shape[1]
        shapes = zip(Point._fields, ((width, self.state_size), (width,), ()), strict=True)
        stacks = (np.broadcast_to(values[name], (count, *shape)) for name, shape in shapes)
        return progress(map(Point, *stacks), count, what)

    def _from(self, first: int) -> "LowRankRows":
        rows = replace(self.data, values=self.data.values[first:], labels=self.data.labels[first:])
        return LowRankRows(rows, self.components)

    def log_density(self, values: Values, count: int) -> np.ndarray:
        y = self.data.values
        return np.array([low_rank.log_likelihood(y, at) for at in self._points(values, count)])

    def value_and_gradient(self, known: Values, around: Stacks) -> tuple[float, np.ndarray]:
        (at,) = self._points({**known, **{name: x[0] for name, x in around.items()}}, 1)
        value, slope = low_rank.gradient(self.data.values, at)
        pulls = (np.tensordot(slopes(x), getattr(slope, k), x.ndim - 1) for k, x in around.items())
        return value, sum(pulls, np.zeros(()))

    def add_to(self, scope: "Scope", variables: Values) -> None:
        from bayesmodels.models.ppca._pymc.low_rank_normal import LowRankNormal

        observed, dims = self.data.add_to(scope)
        if isinstance(mu := variables["mu"], np.ndarray):
            variables = {**variables, "mu": mu * np.ones(self.data.values.shape[1])}
        parameters = [scope.input(variables[name]) for name in Point._fields]
        y = LowRankNormal.dist([observed, *parameters])
        y = scope.variable("y", y, dims, observed=observed)
        scope.show(y, lambda write: write.distribution(y))

    def states(self, values: Values, smoothed: bool) -> Variables:
        scores = low_rank.scores(self.data.values, next(self._points(values, 1)))
        return {
            "state_mean": (STATE_DIMS[1:], scores.mean),
            "state_cov": ((*STATE_DIMS[1:], "component_2"), scores.cov),
        }

    def filled(self, values: Values) -> Variables:
        """The mean and sd of each gap, given the rest of its row."""
        mean, sd = ppca_estimates.fill(self.data.values, next(self._points(values, 1)))
        return {"y_mean": (Y_DIMS[1:], mean), "y_sd": (Y_DIMS[1:], sd)}

    def forecast(self, values: Values, first: int) -> Variables:
        return self._from(first).states(values, True) | self._from(first).filled(values)

    def draw_states(self, values: Values, count: int, rng: np.random.Generator) -> Variables:
        states = np.empty((count, len(self.data), self.state_size))
        for i, at in enumerate(self._points(values, count, "Drawing scores")):
            states[i] = _scores(self.data.values, at, rng)
        return {"state": (STATE_DIMS, states)}

    def draw_gaps(self, values: Values, count: int, rng: np.random.Generator) -> Variables:
        """The table with its gaps filled, along a first dimension `sample`."""
        table, y = self.data.values, np.empty((count, *self.data.values.shape))
        for i, at in enumerate(self._points(values, count, "Filling gaps")):
            y[i] = np.where(np.isnan(table), _observations(at, _scores(table, at, rng), rng), table)
        return {"y": (Y_DIMS, y)}

    def draw_future(
        self, values: Values, count: int, rng: np.random.Generator, first: int
    ) -> Variables:
        return self._from(first).replicate(values, count, rng, True)

    def replicate(
        self, values: Values, count: int, rng: np.random.Generator, states: bool
    ) -> Variables:
        scores = rng.standard_normal((count, len(self.data), self.state_size))
        y = np.empty((count, *self.data.values.shape))
        for i, at in enumerate(self._points(values, count, "Replicating")):
            y[i] = _observations(at, scores[i], rng)
        return {"y": (Y_DIMS, y), **({"state": (STATE_DIMS, scores)} if states else {})}

    def pointwise(
        self, values: Values, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        y, seen = self.data.values, self.scored(values)
        terms, draws = np.empty((2, count, np.count_nonzero(seen)))
        for i, at in enumerate(self._points(values, count, "Pointwise terms")):
            error, variance = (x[seen] for x in low_rank.scores(y, at)[2:])
            terms[i] = -0.5 * (error**2 / variance + np.log(2 * np.pi * variance))
            draws[i] = rng.normal(y[seen] - error, np.sqrt(variance))
        return terms, draws


def _scores(y: np.ndarray, at: Point, rng: np.random.Generator) -> np.ndarray:
    """One draw of each row's scores, given the row."""
    scores = low_rank.scores(y, at)
    return scores.mean + np.einsum(
        "nij,nj->ni", scores.root, rng.standard_normal(scores.mean.shape)
    )


def _observations(at: Point, scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.normal(at.mu + scores @ at.loadings.T, at.noise_sd)
