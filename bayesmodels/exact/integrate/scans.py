"""Looking for further peaks of a density along lines through a known one."""

import numpy as np

from bayesmodels.exact.domains import Interval
from bayesmodels.exact.integrate.modes import LogDensity

_REACH = 6 * np.sinh(np.arange(1, 28) / 3)  # in widths of the known peak, out to 24,000 of them
_FARTHEST_LOG = 12.0  # how far a coordinate that is a logarithm or logit is followed
_REFINEMENTS = 4


def peaks_along(
    f: LogDensity,
    point: np.ndarray,
    axis: int,
    width: float,
    interval: Interval,
    plausible: np.ndarray,
    nodes: int,
) -> np.ndarray:
    """The other local maxima, (n, d), of the log density `f` on one axis through `point`.

    The line is tried at growing distances from `point`, and evenly across the `plausible`
    coordinates. If it has several peaks, as a frequency's likelihood does, the even part is refined
    for as long as more appear.
    """
    here = point[axis]
    outward = here + width * np.r_[-_REACH, 0, _REACH]
    if np.isfinite(interval.lower) or np.isfinite(interval.upper):
        outward = outward[np.abs(outward - here) <= _FARTHEST_LOG]
        plausible = np.r_[plausible.clip(here - _FARTHEST_LOG, here + _FARTHEST_LOG), here]
    if np.isfinite(interval.lower) and np.isfinite(interval.upper):
        plausible = np.r_[plausible, -3, 3]
    low, high = interval.constrain(np.array([plausible.min(), plausible.max()]))

    def on_line(positions: np.ndarray) -> np.ndarray:
        points = np.repeat(point[None], len(positions), axis=0)
        points[:, axis] = positions
        return points

    positions, heights, peaks = np.empty(0), np.empty(0), np.empty(0, int)
    for level in range(_REFINEMENTS + 1):
        even = interval.unconstrain(np.linspace(low, high, nodes * 4**level + 1))
        new = np.setdiff1d(np.r_[outward, even[np.isfinite(even)]], positions)
        order = np.argsort(np.r_[positions, new])
        positions, heights = np.r_[positions, new][order], np.r_[heights, f(on_line(new))][order]
        before, peaks = len(peaks), _peaks(heights)
        if len(peaks) <= max(2, 1.2 * before):
            break
    return on_line(positions[peaks][np.abs(positions[peaks] - here) > width])


def _peaks(heights: np.ndarray) -> np.ndarray:
    """Where a sequence has risen and then falls, each by more than rounding could explain."""
    peaks, extreme, rising = [], 0, False
    for i, height in enumerate(heights):
        if np.isnan(height):
            continue
        record = heights[extreme]
        if np.isnan(record) or (height >= record if rising else height <= record):
            extreme = i
        elif abs(height - record) > 0.01 + 1e-6 * abs(max(height, record)):
            if rising:
                peaks.append(extreme)
            extreme, rising = i, not rising
    return np.array(peaks, int)
