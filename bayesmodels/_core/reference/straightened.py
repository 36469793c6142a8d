"""A `Joint` in coordinates that take out a funnel."""

import numpy as np

from bayesmodels._core.reference.joint import Joint
from bayesmodels.exact.importance.funnels import Straightening


class StraightenedJoint(Joint):
    """The same posterior as `inner`, which must have no labels to fold."""

    allows_quadrature = False

    def __init__(self, inner: Joint, straightening: Straightening, starts: np.ndarray) -> None:
        self._inner, self._map, self._starts = inner, straightening, starts
        self.names, self.axes, self.states = inner.names, inner.axes, inner.states
        self.whole_numbers, self.summed = inner.whole_numbers, inner.summed
        self.intervals, self.may_be_improper = [None] * len(inner.names), inner.may_be_improper

    def evaluate(self, u: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            inner, log_jacobian = self._map.forward(u)
        return self._inner.log_terms(inner) + log_jacobian[:, None]

    log_terms = evaluate  # the inner one has already said where floating point gives out

    def values(self, u: np.ndarray, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self._inner.values(self._map.forward(u)[0], states, rng)

    def starts(self) -> np.ndarray:
        return self._map.backward(self._starts)

    def images(self, point: np.ndarray) -> np.ndarray:
        return self._map.backward(self._inner.images(self._map.forward(point[None])[0][0]))
