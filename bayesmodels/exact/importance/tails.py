"""Looking far from a mode: where arithmetic gives out, and whether the density falls off at all."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg

from bayesmodels.exact.importance.peaks import Peak, climb, is_rough, log_volumes
from bayesmodels.exact.integrate.modes import LogDensity, axis_widths

_REACH = 4 * 1.2 ** np.arange(64)  # in standard deviations, out to 400,000 of them
_FALLEN = 300.0  # nats below the mode, where a tail is followed no further


@dataclass(frozen=True)
class Fence:
    """The box within which floating point can follow a density."""

    center: np.ndarray
    ends: np.ndarray  # (2, coordinate): the box's corners

    @classmethod
    def before_noise(cls, f: LogDensity, start: np.ndarray) -> Self:
        """Beyond rounding noise a density can be smooth again and wrongly high, as a trap."""
        return cls(start, _ends(f, start, np.full(len(start), 0.5), at_nan=False))

    @classmethod
    def around(cls, f: LogDensity, peaks: list[Peak]) -> Self:
        """Follow each axis from the first peak, up to the first NaN or rounding noise."""
        point, root = peaks[0].point, peaks[0].root
        ends = _ends(f, point, np.linalg.norm(root, axis=1), at_nan=True)
        for other in peaks[1:]:
            reach = 10 * np.linalg.norm(other.root, axis=1)
            beyond = [other.point < ends[0], other.point > ends[1]]
            ends = np.where(beyond, [other.point - reach, other.point + reach], ends)
        return cls(point, ends)

    def holds(self, u: np.ndarray) -> np.ndarray:
        return ((self.ends[0] <= u) & (u <= self.ends[1])).all(axis=1)

    def enclosing(self, f: LogDensity) -> LogDensity:
        """`f` inside the box, and NaN, for unknown, outside."""

        if np.isinf(self.ends).all():
            return f

        def fenced(u: np.ndarray) -> np.ndarray:
            inside, out = self.holds(u), np.full(len(u), np.nan)
            out[inside] = f(u[inside])
            return out

        return fenced

    def at_edge(self, u: np.ndarray) -> np.ndarray:
        """For each entry of `u`, whether it is in the last fifth of the way to the fence."""
        low, high = self.center + 0.8 * (self.ends - self.center)
        return (u < low) | (u > high)


def _ends(f: LogDensity, point: np.ndarray, sds: np.ndarray, at_nan: bool) -> np.ndarray:
    d, sides = len(point), np.array([[-1.0], [1.0]])
    distances = (sides * sds)[..., None] * _REACH  # (side, axis, step)
    points = (point + distances[..., None] * np.eye(d)[:, None]).reshape(-1, d)
    heights, (top,) = f(points), f(point[None])
    lost = np.isnan(heights) & at_nan
    near = np.flatnonzero(heights > top - 1e6)
    lost[near] = is_rough(f, points[near], heights[near], top)
    lost = lost.reshape(distances.shape)
    last = np.take_along_axis(distances, lost.argmax(axis=2)[..., None], 2)[..., 0] / 1.2
    return point + np.where(lost.any(axis=2), last, sides * np.inf)


def endless_axes(f: LogDensity, peak: Peak) -> np.ndarray:
    """For each coordinate, whether its marginal density stays too high to have a finite integral.

    The coordinate is moved out in doubling steps, with the others at their best, and Laplace's
    approximation gives the marginal density there.
    """
    d, cov = len(peak.point), peak.root @ peak.root.T
    sds = np.sqrt(np.diag(cov))
    # A slanting ridge that is level, as with collinear predictors, ends only in rounding error.
    if (level := sds > np.fmax(1e12 * axis_widths(f, peak.point, peak.height), 1e6)).any():
        return level
    lines = cov / sds[:, None]
    moves = 2 * np.vstack([lines, -lines])
    across = [peak.root @ linalg.null_space(row[None]) for row in peak.root]
    frames, points = np.array(across * 2), np.tile(peak.point, (2 * d, 1))
    masses, holding = np.full(2 * d, np.inf), np.zeros(2 * d, bool)
    active = np.arange(2 * d)
    for step in range(22):
        moved, heights, frames[active], _ = climb(
            f, points[active] + moves[active], frames[active], 12
        )
        mass = heights + log_volumes(frames[active]) + step * np.log(2)
        known = ~np.isnan(heights)
        fallen = heights < peak.height - _FALLEN
        level = (mass > masses[active] - 0.05) & ~fallen & (step > 1)
        holding[active[known]], masses[active] = level[known], mass
        # The path may curve, so the next step goes on in the direction of this one.
        moves[active] = (moved - points[active]) * (2 if step else 1)
        points[active] = moved
        if not len(active := active[known & ~fallen]):
            break
    return holding.reshape(2, d).any(axis=0)
