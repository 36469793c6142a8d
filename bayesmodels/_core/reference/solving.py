"""Choosing the method: enumeration, quadrature, or importance sampling."""

from contextlib import suppress
from functools import cached_property
from typing import cast

import numpy as np

from bayesmodels._core.reference import exactly
from bayesmodels._core.reference.answer import IMPORTANCE, Solution
from bayesmodels._core.reference.joint import Joint, NoReference
from bayesmodels._core.reference.straightened import StraightenedJoint
from bayesmodels._core.reference.weighing import (
    MOST_POINTS,
    USUAL_GOALS,
    Goals,
    TooUneven,
    no_decay,
    too_uneven,
    weigh,
)
from bayesmodels._input.arrays import as_number
from bayesmodels._warnings import warn
from bayesmodels.exact.importance.funnels import Straightening
from bayesmodels.exact.importance.peaks import Peak, find_peaks
from bayesmodels.exact.importance.states import state_peaks, with_uncovered
from bayesmodels.exact.importance.tails import Fence, endless_axes
from bayesmodels.exact.integrate.grid import QuadratureError
from bayesmodels.exact.integrate.modes import MOST_MODES
from bayesmodels.exact.integrate.quadrature import MOST_UNKNOWNS

_SHARP = 0.5  # a funnel that bends more is always taken out
_MOST_PROBED = 30  # with more unknowns, a funnel is only looked for once the proposal fits poorly


def check_tolerance(tolerance: float | None) -> float | None:
    return None if tolerance is None else as_number(tolerance, "tolerance", above=0)


def solve(joint: Joint, rng: np.random.Generator, tolerance: float | None) -> Solution:
    """The posterior of `joint`, exactly if that can be done."""
    if not joint.names:
        return exactly.by_enumeration(joint, rng)
    goals = USUAL_GOALS if tolerance is None else [(tolerance, MOST_POINTS)]
    solution = _Problem(joint, rng, goals, may_straighten=joint.twins == 1).solve()
    if tolerance is not None and solution.method == IMPORTANCE and solution.error > tolerance:
        warn(
            f"the reference's error is {solution.error:.2g} sd, over tolerance={tolerance:g}, and "
            "importance sampling has reached its limit on the number of points"
        )
    return solution


class _Problem:
    """One set of coordinates. If they prove bad, it may try others that take out a funnel."""

    def __init__(
        self, joint: Joint, rng: np.random.Generator, goals: Goals, may_straighten: bool
    ) -> None:
        self._joint, self._rng, self._goals, self._may_straighten = (
            joint,
            rng,
            goals,
            may_straighten,
        )
        starts = joint.starts()
        self._starts = starts[np.isfinite(joint.log_density(starts))]
        if not len(self._starts):
            raise joint.impossible()
        self._fence = Fence.before_noise(joint.log_density, self._starts[0])
        self._modes: list[Peak] = []

    def solve(self) -> Solution:
        try:
            return self._as_it_is()
        except TooUneven:
            if self._straightened is None:
                raise
            return self._straightened

    def _as_it_is(self) -> Solution:
        joint, rng = self._joint, self._rng
        self._modes = peaks = _peaks(joint, self._fence, self._starts, rng)
        fence = Fence.around(self._fence.enclosing(joint.log_density), peaks)
        f = fence.enclosing(joint.log_density)
        if joint.may_be_improper and (endless := endless_axes(f, peaks[0])).any():
            raise no_decay([name for name, flag in zip(joint.names, endless, strict=True) if flag])
        if joint.allows_quadrature and len(joint.names) <= MOST_UNKNOWNS:
            with suppress(QuadratureError):  # a cliff or a curved ridge, which sampling may manage
                return exactly.by_quadrature(joint, peaks, self._starts, fence, rng)
        if self._has_sharp_funnel() and self._straightening_will_do():
            return cast(Solution, self._straightened)
        found = weigh(joint, peaks, fence, rng, self._goals, self._straightening_will_do)
        return Solution.of(found, joint)

    def _straightening_will_do(self) -> bool:
        return self._straightened is not None and self._straightened.error <= self._goals[-1][0]

    def _has_sharp_funnel(self) -> bool:
        """A proposal can miss the thin end of one and seem to fit, so it is not even tried."""
        simple = self._joint.states == 1 and sum(peak.rounded for peak in self._modes) <= 1
        if not simple or len(self._joint.names) > _MOST_PROBED:
            return False
        return self._straightening is not None and self._straightening.bend > _SHARP

    def _best_starts(self) -> np.ndarray:
        return np.vstack([*(peak.point for peak in self._modes if peak.rounded), self._starts])

    @cached_property
    def _straightening(self) -> Straightening | None:
        f = self._fence.enclosing(self._joint.log_density)
        return Straightening.find(f, self._best_starts()[0]) if self._may_straighten else None

    @cached_property
    def _straightened(self) -> Solution | None:
        """The solution in coordinates that take out a funnel, if there is one."""
        if self._straightening:
            joint = StraightenedJoint(self._joint, self._straightening, self._best_starts())
            with suppress(NoReference):
                return _Problem(joint, self._rng, self._goals, may_straighten=False).solve()
        return None


def _peaks(joint: Joint, fence: Fence, starts: np.ndarray, rng: np.random.Generator) -> list[Peak]:
    f = fence.enclosing(joint.log_density)
    peaks, level = find_peaks(f, starts, joint.images, joint.fold, rng)
    best = max((peak.height for peak in peaks), default=-np.inf)
    if joint.may_be_improper and any(peak.height > best - 20 for peak in level):
        raise no_decay(joint.names)
    if len(peaks) > MOST_MODES and 2 * sum(peak.rounded for peak in peaks) < len(peaks):
        raise too_uneven(
            joint, "the density has no clear maximum, as happens when a scale can shrink to 0"
        )
    if joint.states > 1 and peaks:

        def term(rows: np.ndarray) -> np.ndarray:
            u, states = rows[:, :-1], np.rint(rows[:, -1]).astype(int)
            return np.where(fence.holds(u), joint.evaluate_states(u, states), np.nan)

        places = np.vstack([*(peak.point for peak in peaks), starts])
        peaks = with_uncovered(peaks, state_peaks(term, joint.states, places))
    if len(peaks) > MOST_MODES:
        raise NoReference(
            f"the posterior has more than {MOST_MODES} modes. If its labels can be swapped, order "
            "them with transform=pm.distributions.transforms.ordered; otherwise narrow the priors"
        )
    if peaks:
        return peaks
    # A funnel's density has no maximum. The proposal must then find its way from the starts.
    low, middle, high = np.quantile(starts, [0.16, 0.5, 0.84], axis=0)
    root = np.diag(np.where(high > low, (high - low) / 2, 1))
    return [Peak(middle, float(np.nanmax(f(starts))), root)]
