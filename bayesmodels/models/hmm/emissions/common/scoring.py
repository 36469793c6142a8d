"""The gradient, the M-step and standard errors of an emission that has only a density.

All three come from the scores, which are the derivatives of each observation's log density. The
M-step is one step of Fisher scoring that is sure not to lower the likelihood, which makes EM a
generalised EM.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesmodels.exact.domains import Interval
from bayesmodels.models.hmm.data import Point

_DIFFERENCE = 1e-5  # the step of a central difference
_MOST_HALVINGS = 12


@dataclass(frozen=True)
class Scoring:
    """A `table` near a `point`, in the unconstrained coordinates of the parameters in `domains`.

    A state's row of the table depends on its own parameters alone, so all states move at once.
    """

    table: Callable[[Point], np.ndarray]
    point: Point
    domains: Mapping[str, Interval]

    def gradient(self, weights: np.ndarray) -> Point:
        """Of Σ weights · table, in the parameters themselves; 0 for a value on its bound."""
        slopes = self._split(np.einsum("knt,kt->kn", self._scores(), weights))
        return {
            name: np.divide(slopes[name], unit, np.zeros(unit.shape), where=unit > 0)
            for name, unit in self._units().items()
        }

    def step(self, weights: np.ndarray) -> Point:
        """A point at which no state's Σ weights · table is lower."""

        def expected(point: Point) -> np.ndarray:
            return np.sum(weights * np.where(weights > 0, self.table(point), 0), axis=1)

        scores, before = self._scores(), expected(self.point)
        gradient = np.einsum("knt,kt->kn", scores, weights)
        # Adding |gradient| keeps each coordinate's step below about 1, and vanishes at the maximum.
        information = (scores * weights[:, None]) @ scores.mT
        information += np.abs(gradient)[..., None] * np.eye(gradient.shape[1])
        step = np.einsum("kmn,kn->km", np.linalg.pinv(information, hermitian=True), gradient)
        for _ in range(_MOST_HALVINGS):  # until each state gains a quarter of what its slope says
            trial = self._moved(step)
            enough = expected(trial) - before >= 0.25 * np.sum(gradient * step, axis=1)
            if enough.all():
                return trial
            step[~enough] /= 2
        return self._moved(step * enough[:, None])

    def errors(self, seen: np.ndarray, counts: np.ndarray) -> Point:
        """Rough standard errors after `counts` observations. None exceeds 1 in its coordinate."""
        shares = special.softmax(np.nan_to_num(self.table(self.point)), axis=0) * seen
        information = np.einsum("knt,kt->kn", self._scores() ** 2, shares)
        information *= counts / (shares.sum(axis=1, keepdims=True) + 1)
        errors = self._split(1 / np.sqrt(1 + information))
        return {name: errors[name] * unit for name, unit in self._units().items()}

    def _scores(self) -> np.ndarray:
        """(state, coordinate, step); 0 where an observation is impossible."""
        size = sum(self.point[name].shape[1] for name in self.domains)
        with np.errstate(invalid="ignore"):
            changes = [
                self.table(self._moved(shift)) - self.table(self._moved(-shift))
                for shift in _DIFFERENCE * np.eye(size)
            ]
        return np.nan_to_num(np.stack(changes, axis=1), posinf=0, neginf=0) / (2 * _DIFFERENCE)

    def _split(self, coordinates: np.ndarray) -> Point:
        ends = np.cumsum([self.point[name].shape[1] for name in self.domains])
        return dict(zip(self.domains, np.split(coordinates, ends[:-1], axis=-1), strict=True))

    def _moved(self, shift: np.ndarray) -> Point:
        moved = dict(self.point)
        for name, part in self._split(shift).items():
            domain, value = self.domains[name], self.point[name]
            moved[name] = np.where(part, domain.constrain(domain.unconstrain(value) + part), value)
        return moved

    def _units(self) -> Point:
        """The derivative of each value in its coordinate."""
        return {
            name: np.exp(domain.log_slope(domain.unconstrain(self.point[name])))
            for name, domain in self.domains.items()
        }
