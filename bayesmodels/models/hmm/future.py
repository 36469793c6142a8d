"""The coming rows of a series with discrete states: their law, and draws of them."""

from dataclasses import replace

import numpy as np
from numpy import ndarray

from bayesmodels._core.series import laws
from bayesmodels._core.series.data import Variables
from bayesmodels.exact.hmm import logspace
from bayesmodels.models.hmm.data import Point
from bayesmodels.models.hmm.emissions.common.base import Outlook
from bayesmodels.models.hmm.problem import Problem

_Y, _STATES = ("time", "series"), ("time", "component")


def y_given(problem: Problem, point: Point, outlook: Outlook) -> Variables:
    """The probabilities of the states at some steps, and y's moments there."""
    emission, weights = problem.emission, problem.newest(outlook.weights[outlook.steps].T).T
    mean, sd = emission._y_moments(problem.data, point, outlook)
    found: Variables = {"state_probability": (_STATES, weights)}
    return (
        found | emission._forecast_extras(point, weights) | {"y_mean": (_Y, mean), "y_sd": (_Y, sd)}
    )


class End:
    """The steps of each sequence that a forecast needs: the coming ones, and their lags.

    A path that is drawn backwards from the last step may stop anywhere, so the rest play no part.
    """

    def __init__(self, whole: Problem, first: int) -> None:
        data, lags = whole.data, max(whole.emission._lags, default=0)
        needed, sequence = data.order >= first, data.codes[data.order]
        if lags:
            last = np.maximum.reduceat(
                np.where(data.seen, np.arange(len(data)), -1), data.bounds[:-1]
            )
            needed |= np.arange(len(data)) > last[sequence] - lags
        self.whole, self.steps = whole, np.flatnonzero(needed)
        self.problem = replace(whole, data=data.stretches(self.steps, sequence[self.steps]))
        rows = data.order[self.steps]
        self.coming = np.argsort(rows)[np.sum(rows < first) :]  # among those, in the user's order

    def _moves(self, point: Point) -> ndarray:
        A = self.whole.moves(point)
        return A if len(A) == 1 else A[self.steps]

    def expected(self, point: Point, filtered: ndarray, with_law: bool) -> Variables:
        """The states' probabilities and y's moments, from the log-probabilities at every step."""
        return self._expected(point, filtered, self._moves(point), with_law)

    def _expected(self, point: Point, filtered: ndarray, A: ndarray, with_law: bool) -> Variables:
        found = y_given(self.problem, point, Outlook(np.exp(filtered[self.steps]), A, self.coming))
        law = self.problem.emission._law(self.problem.data, point) if with_law else {}
        for name, x in law.items():
            shape = self.problem.states, len(self.problem.data.y)
            x = np.broadcast_to(x, (*np.shape(x)[:-2], *shape))
            dims = ("time", "component", "series")[-x.ndim :]
            found |= laws.parameter_variables({name: x[self.coming] if x.ndim == 3 else x}, dims)
        return found

    def drawn(
        self, point: Point, filtered: ndarray, with_law: bool, rng: np.random.Generator
    ) -> Variables:
        """One draw of y and its states, with its law. With lags, that is given the draws before."""
        problem, A, emission = self.problem, self._moves(point), self.problem.emission
        # A uniform for every step, so that a seed gives the end of the path that it gives whole.
        uniforms = rng.random(len(filtered))[self.steps]
        path = logspace.draw_path(filtered[self.steps], A, problem.data.bounds, uniforms)
        states = path[self.coming] % problem.states
        if emission._is_tied_to_rows:
            y = problem.draw(point, path % problem.states, rng)
            coming = y[self.coming]
        else:
            y = coming = problem.draw(point, states, rng)
        found: Variables = {"y": (_Y, coming), "state": (("time",), states)}
        if emission._SLOW_MOMENTS:
            return found
        if not emission._lags:
            return found | self._expected(point, filtered, A, with_law)
        outlook = Outlook(np.equal.outer(path, np.arange(filtered.shape[1])) * 1.0, A, self.coming)
        mean, sd = emission._y_moments(problem.data.holding(y), point, outlook)
        return found | {"y_mean": (_Y, mean), "y_sd": (_Y, sd)}

    def paths(
        self, point: Point, filtered: ndarray, count: int, rng: np.random.Generator
    ) -> ndarray:
        """Many draws of y, (draw, time, series), as that many copies of each sequence."""
        data, A = self.problem.data, self._moves(point)
        steps = np.tile(np.arange(len(data)), count)
        copies = data.stretches(steps, (data.codes + len(data) * np.arange(count)[:, None]).ravel())
        A = A if len(A) == 1 else A[steps]
        uniforms = rng.random(len(copies))
        path = logspace.draw_path(filtered[self.steps[steps]], A, copies.bounds, uniforms)
        y = self.problem.emission._draw(copies, point, path % self.problem.states, rng)
        return y.reshape(count, len(data), -1)[:, self.coming]
