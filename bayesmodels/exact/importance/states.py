"""The modes of a density's terms, when it is a sum over discrete states.

The sum can hide them. One state's hill may lie beyond another's, and an unknown that a state
leaves out spreads into a wide slab under the other states' spike.
"""

from collections.abc import Sequence

import numpy as np
from scipy import special

from bayesmodels.exact.importance.peaks import Peak, climb, is_rough
from bayesmodels.exact.integrate.modes import MOST_MODES, LogDensity

_LEAST_SHARE = 1e-6
_CLIMBS = 64  # or one for each state, if that is more
_BLOCK = 2**22  # numbers held at once


def state_peaks(term: LogDensity, states: int, starts: np.ndarray) -> list[Peak]:
    """The best mode of each state that has one. `term` takes points that end with their state."""
    starts, d = starts[: max(1, _CLIMBS // states)], starts.shape[1]
    rows = np.column_stack([np.tile(starts, (states, 1)), np.arange(states).repeat(len(starts))])
    best: dict[float, Peak] = {}
    for block in np.array_split(rows, 1 + len(rows) * (d + 1) ** 3 // _BLOCK):
        ends, tops, frames, rounded = climb(
            term, block, np.tile(np.eye(d + 1, d), (len(block), 1, 1))
        )
        rounded &= ~is_rough(term, ends, tops, -np.inf)
        for end, top, frame in zip(ends[rounded], tops[rounded], frames[rounded], strict=True):
            peak = Peak(end[:-1], top, frame[:-1], True)
            best[end[-1]] = max(peak, best.get(end[-1], peak), key=lambda x: x.log_mass)
    return list(best.values())


def with_uncovered(peaks: Sequence[Peak], others: Sequence[Peak]) -> list[Peak]:
    """`peaks`, and those of `others` that a proposal at these would miss; the heaviest first."""
    every = sorted([*peaks, *others], key=lambda peak: -peak.log_mass)
    least = special.logsumexp([peak.log_mass for peak in every]) + np.log(_LEAST_SHARE)
    for reach in (3, 6):
        kept = list(peaks)
        for peak in (peak for peak in every if peak.log_mass > least):
            if len(kept) <= MOST_MODES and not any(_covers(x, peak, reach) for x in kept):
                kept.append(peak)
        if len(kept) <= MOST_MODES:
            break
    return sorted(kept, key=lambda peak: -peak.log_mass)


def _covers(peak: Peak, other: Peak, reach: float) -> bool:
    """Whether `other` is near, and in no direction much wider or narrower."""
    if peak.distances(other.point[None])[0] > reach:
        return False
    ratios = np.linalg.svd(np.linalg.solve(peak.root, other.root), compute_uv=False)
    return bool(ratios[0] < reach and ratios[-1] > 1 / reach)
