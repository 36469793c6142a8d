"""Finding the modes of a density of many coordinates, by Newton's method from many starts at once.

Derivatives are differences, so the density needs no gradient. They are taken along the columns of
a frame that is rescaled to the curvature at each step, so units and correlations do not matter.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from bayesmodels.exact.integrate.modes import MOST_MODES, LogDensity, axis_widths

_STEP = 0.05  # of the differences, in lengths of the frame
_LENGTHS = np.array([32, 8, 3, 1.5, 1, 0.5, 0.2, 0.05, 1e-2, 1e-3, 1e-5])  # in Newton steps
_FIRST_STARTS = 16
_NEGLIGIBLE = 20.0  # a mode this many nats lighter than the heaviest holds no mass that matters
_RIVAL = 8.0  # one within this many suggests that there are more to find


class Peak(NamedTuple):
    """A mode, and the normal distribution that fits there."""

    point: np.ndarray
    height: float  # the log density there
    root: np.ndarray  # a square root of the covariance; NaN if the density never falls
    rounded: bool = False  # whether it is a smooth maximum, and no kink, wall, ridge or neck

    @property
    def log_mass(self) -> float:
        return self.height + float(np.linalg.slogdet(self.root)[1])

    def distances(self, points: np.ndarray) -> np.ndarray:
        """In standard deviations."""
        return np.linalg.norm(np.linalg.solve(self.root, (points - self.point).T), axis=0)


class Survey(NamedTuple):
    """What a search has found."""

    peaks: list[Peak]  # those of significant mass, the heaviest first
    level: list[Peak]  # places where the density does not fall in some direction


def find_peaks(
    f: LogDensity,
    starts: np.ndarray,
    images: Callable[[np.ndarray], np.ndarray],
    fold: Callable[[np.ndarray], np.ndarray],
    rng: np.random.Generator,
) -> Survey:
    """Climb from more and more of `starts`, and then from far beyond the best mode.

    The starts are enough once every heavy mode has been reached twice, or up to four times if there
    are several. `images` gives the places where a mode is likely to have a twin. `fold` maps points
    to the one of their known twins that is to be kept.
    """
    heights = f(starts)
    starts = _best_and_any(starts[np.isfinite(heights)], heights[np.isfinite(heights)])
    peaks: list[Peak] = []
    level: list[Peak] = []
    visits: list[int] = []

    def search(points: np.ndarray, only_rounded: bool) -> list[Peak]:
        """Record where the climbs from `points` end, and return the modes that are new."""
        d, known = points.shape[1], len(peaks)
        ends, tops, frames, rounded = climb(f, points, np.tile(np.eye(d), (len(points), 1, 1)))
        if (moved := ~np.isclose(folded := fold(ends), ends).all(axis=1)).any():
            again = climb(f, folded[moved], np.tile(np.eye(d), (moved.sum(), 1, 1)))
            ends[moved], tops[moved], frames[moved], rounded[moved] = again
        smooth = np.isfinite(tops) & ~is_rough(f, ends, tops, -np.inf)
        for i in (i for i in np.argsort(-tops) if smooth[i] and rounded[i] >= only_rounded):
            peak = Peak(ends[i], tops[i], frames[i], rounded[i])
            if (same := _owner(f, peak, peaks)) is not None:
                visits[same] += 1
            elif np.isnan((peak := _measured(f, peak)).root).any():
                level.append(peak)
            elif np.isfinite(peak.log_mass):
                peaks.append(peak)
                visits.append(1)
        return peaks[known:]

    def explore(points: np.ndarray, only_rounded: bool = False) -> None:
        """Search from `points`, and from the images of each heavy mode that this finds."""
        while len(points) and len(_significant(peaks)) <= MOST_MODES:
            new = search(points, only_rounded)
            best = max((peak.log_mass for peak in peaks), default=np.inf)
            twins = [images(peak.point) for peak in new if peak.log_mass > best - _RIVAL]
            points = _unexplained(f, np.vstack(twins), peaks) if twins else points[:0]

    used = 0
    while used < len(starts):
        explore(starts[used : (used := max(2 * used, _FIRST_STARTS))])
        best = max((peak.log_mass for peak in peaks), default=np.inf)
        rivals = [n for peak, n in zip(peaks, visits, strict=True) if peak.log_mass > best - _RIVAL]
        if min(rivals, default=0) > min(len(rivals), 3) or (level and not peaks):
            break
    if peaks:  # a climb from so far off that stalls is no sign of a mode
        explore(_outposts(f, _significant(peaks)[0], rng), only_rounded=True)
    return Survey(_significant(peaks), level)


def _outposts(f: LogDensity, peak: Peak, rng: np.random.Generator) -> np.ndarray:
    """Far points, and the highest of the bumps that lie along the peak's axes.

    Where a heavy-tailed prior and the data conflict, each has a mode, and no prior draw is near
    that of the data.
    """
    d, sds = len(peak.point), np.linalg.norm(peak.root, axis=1)
    moves = np.array([[10], [30], [100], [1000]]) * rng.standard_normal((4, d)) * sds
    lines = np.vstack([np.diag(sds), peak.root.T])
    steps = np.geomspace(2, 1e5, 80) * rng.uniform(1, 1.15)
    rays = peak.point + np.vstack([lines, -lines])[:, None] * steps[:, None]
    heights = np.nan_to_num(f(rays.reshape(-1, d)), nan=-np.inf).reshape(rays.shape[:2])
    inner = heights[:, 1:-1]
    bumps = (
        (inner > heights[:, :-2] + 1e-3) & (inner > heights[:, 2:]) & (inner > peak.height - 1e3)
    )
    highest = np.argsort(-inner[bumps])[:_FIRST_STARTS]
    return np.vstack([peak.point + moves, peak.point - moves, rays[:, 1:-1][bumps][highest]])


def climb(
    f: LogDensity, points: np.ndarray, frames: np.ndarray, iterations: int = 60
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The fields of a `Peak` for each point, which moves only along its frame's columns."""
    points, heights, frames = points.copy(), f(points), frames.copy()
    _, d, m = frames.shape
    eye, (rows, columns) = np.eye(m), np.triu_indices(m, 1)
    offsets = _STEP * np.vstack([eye, -eye, eye[rows] + eye[columns]])
    idle = np.where(np.isfinite(heights) & (m > 0), 0, np.inf)
    rounded = np.zeros(len(points), bool)
    for _ in range(iterations):
        if not len(active := np.flatnonzero(idle < 4)):
            break
        around = points[active, None] + offsets @ frames[active].mT
        rises = f(around.reshape(-1, d)).reshape(len(active), -1) - heights[active, None]
        # Where a difference reaches beyond the support, or falls off a cliff, take a shorter one.
        wild = ~(np.abs(rises) < 1e3 + 1e-2 * np.abs(heights[active, None]))
        sides = wild[:, :m] | wild[:, m : 2 * m]
        shorter = np.where(sides.any(axis=1, keepdims=True), sides, wild.any(axis=1, keepdims=True))
        frames[active] *= np.where(shorter, 0.03, 1)[:, None]
        idle[active] += shorter.any(axis=1) / 4
        active, rises = active[~shorter.any(axis=1)], rises[~shorter.any(axis=1)]
        if not len(active):
            continue

        up, down = rises[:, :m], rises[:, m : 2 * m]
        hessians = (up + down)[..., None] * eye
        hessians[:, columns, rows] = rises[:, 2 * m :] - up[:, rows] - up[:, columns]
        curvatures, axes = np.linalg.eigh(hessians / _STEP**2)
        turn = axes / np.sqrt(np.maximum(np.abs(curvatures), 1e-3))[:, None]
        frames[active] = frames[active] @ turn
        steps = ((up - down)[:, None] / (2 * _STEP)) @ turn @ frames[active].mT
        trials = points[active, None] + _LENGTHS[:, None] * steps
        values = np.nan_to_num(f(trials.reshape(-1, d)), nan=-np.inf).reshape(len(active), -1)
        best = np.arange(len(active)), values.argmax(axis=1)
        gains = values[best] - heights[active]
        points[active[gains > 0]] = trials[best][gains > 0]
        heights[active] += np.maximum(gains, 0)
        rounded[active] = (np.abs(curvatures + 1) < 0.5).all(axis=1)
        rounded[active] &= np.abs(up - down).max(axis=1) < _STEP
        idle[active] = np.where(gains > 1e-2, 0, idle[active] + 1 + 3 * rounded[active])
    return points, heights, frames, rounded


def log_volumes(frames: np.ndarray) -> np.ndarray:
    """The log of the volume that each frame's columns span, which is −inf if one of them is 0.

    Far from a mode, one column can be 1e-40 times as long as another. An SVD would lose it in
    rounding, so the lengths are taken out first.
    """
    lengths = np.hypot.reduce(frames, axis=1)
    directions = frames / np.where(lengths > 0, lengths, 1)[:, None]
    with np.errstate(divide="ignore"):
        return (np.log(lengths) + np.log(np.linalg.svd(directions, compute_uv=False))).sum(axis=1)


def is_rough(f: LogDensity, points: np.ndarray, heights: np.ndarray, top: float) -> np.ndarray:
    """Whether rounding errors swamp the density, as those of log-gamma do beyond 1e13.

    Errors that are small beside the fall from `top` do not count.
    """
    # All are to one side of the point, which may lie exactly on a jump.
    nudged = points * (1 + 1e-13 * (4 + np.array([0, 1, -1, 2.7, -2.7])))[:, None, None]
    with np.errstate(invalid="ignore"):
        around = f(nudged.reshape(-1, points.shape[1])).reshape(5, -1)
        noise = np.abs(around[1:].reshape(2, 2, -1).mean(axis=1) - around[0]).max(axis=0)
        slack = 1e-6 * np.maximum(top - heights, 0) + 1e-12 * np.maximum(-heights, 0)
        return np.isfinite(noise) & (noise > 0.02 + slack)


def _owner(f: LogDensity, new: Peak, peaks: Sequence[Peak]) -> int | None:
    """The known peak that a climb has reached again, or on whose slope or ridge it has stalled."""
    shares = np.array([0.05, 0.23, 0.53, 0.79, 0.95])[:, None]
    for k, peak in enumerate(peaks):
        if new.height > peak.height + 1:
            continue
        if peak.distances(new.point[None])[0] < 1:
            return k
        if not new.rounded and (peak.rounded or peak.height < new.height + _RIVAL):
            between = f(new.point + shares * (peak.point - new.point))
            if np.all(between > min(new.height, peak.height) - 1):
                return k
    return None


def _measured(f: LogDensity, peak: Peak) -> Peak:
    """The frame is stretched to where the density falls, if a kink or a wall has misled it."""
    point, height, frame, rounded = peak
    widths = axis_widths(lambda z: f(point + z @ frame.T), np.zeros(len(point)), height)
    peak = peak._replace(root=frame * np.where((widths > 0.4) & (widths < 1.5), 1, widths))
    if rounded or np.isnan(widths).any():
        return peak
    # In a corner, every slanting direction may meet a wall on both sides.
    square = peak._replace(root=np.diag(axis_widths(f, point, height)))
    return square if np.isfinite(square.root).all() and square.log_mass > peak.log_mass else peak


def _best_and_any(points: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """The points in their order, taking turns with the highest of them."""
    order = np.column_stack([np.arange(len(points)), np.argsort(-heights)]).ravel()
    return points[list(dict.fromkeys(order))]


def _unexplained(f: LogDensity, points: np.ndarray, peaks: Sequence[Peak]) -> np.ndarray:
    """The highest few of `points` that are far from every peak, and not far below the best."""
    points = points[np.isfinite(points).all(axis=1)]
    for peak in peaks:
        points = points[peak.distances(points) > 3]
    if not len(points):
        return points
    heights = np.nan_to_num(f(points), nan=-np.inf)
    high = np.argsort(-heights)[:MOST_MODES]
    return points[high[heights[high] > max(peak.height for peak in peaks) - 5 * _NEGLIGIBLE]]


def _significant(peaks: list[Peak]) -> list[Peak]:
    peaks = sorted(peaks, key=lambda peak: -peak.log_mass)
    return [peak for peak in peaks if peak.log_mass > peaks[0].log_mass - _NEGLIGIBLE]
