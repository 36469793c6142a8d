"""A spec and its data as a `Joint`. Its density is the package's own, and owes nothing to PyMC."""

import numpy as np

from bayesmodels._backend.types import Stacks
from bayesmodels._core.fitting import draw_priors, log_prior
from bayesmodels._core.reference.joint import STARTS, Joint
from bayesmodels._core.target import SpecTarget


class SpecJoint(Joint):
    allows_quadrature = False  # `spec.posterior` has tried it

    def __init__(self, target: SpecTarget) -> None:
        target.check_proper()
        self._target, self._integrand = target, target.integrand()
        priors = self._integrand.priors
        for prior in priors.values():
            prior.require_density()
        self._coordinates = self._integrand.coordinates or target.coordinates(priors)
        self.names, self.intervals = self._coordinates.names(), self._coordinates.intervals()
        self.axes, self.twins = target.axes, self._integrand.labellings
        self.may_be_improper = not all(prior.proper for prior in priors.values())
        self.require_small()

    def evaluate(self, u: np.ndarray) -> np.ndarray:
        stacks = self._coordinates.stacks(u)
        out = log_prior(self._integrand.priors, stacks) + self._coordinates.log_jacobian(u)
        if (possible := np.isfinite(out)).any():
            out[possible] += self._integrand.log_likelihood(_rows(stacks, possible))
        return out[:, None]

    def values(self, u: np.ndarray, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        stacks = self._coordinates.stacks(u)
        if self._integrand.complete is not None:
            stacks |= self._integrand.complete(stacks, rng)
        return np.hstack([stacks[name].reshape(len(u), -1) for name in self.axes])

    def starts(self) -> np.ndarray:
        """The data's guesses, then draws from the priors and points about the first guess."""
        coordinates, priors = self._coordinates, self._integrand.priors
        rng = np.random.default_rng(0)  # the draws only seed the search
        points = coordinates.start + rng.standard_normal((STARTS, len(self.names)))
        with np.errstate(all="ignore"):
            if not self.may_be_improper:
                points[::2] = coordinates.points(draw_priors(priors, STARTS // 2, rng))
            others = self._target.other_starts()
            leads = [coordinates.points(others)] if len(next(iter(others.values()), ())) else []
        return np.vstack([*leads, coordinates.start, points])

    def fold(self, u: np.ndarray) -> np.ndarray:
        if self.twins == 1:
            return u
        stacks = self._coordinates.stacks(u)
        relabelled = self._integrand.relabel(stacks)
        moved = ~_same(stacks, relabelled)
        if moved.any():
            u = u.copy()
            u[moved] = self._coordinates.points(_rows(relabelled, moved))
        return u

    def is_folded(self, u: np.ndarray) -> np.ndarray:
        if not len(u):
            return np.zeros(0, bool)
        stacks = self._coordinates.stacks(u)
        finite = np.all([np.isfinite(x).reshape(len(u), -1).all(1) for x in stacks.values()], 0)
        stacks = _rows(stacks, finite)
        finite[finite] = _same(stacks, self._integrand.relabel(stacks))
        return finite


def _rows(stacks: Stacks, chosen: np.ndarray) -> Stacks:
    return {name: stack[chosen] for name, stack in stacks.items()}


def _same(a: Stacks, b: Stacks) -> np.ndarray:
    return np.all([(a[name] == b[name]).reshape(len(a[name]), -1).all(axis=1) for name in a], 0)
