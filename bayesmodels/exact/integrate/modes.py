"""Finding where a density of a few unconstrained coordinates has its mass."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize

type LogDensity = Callable[[np.ndarray], np.ndarray]
"""Maps points (n, d) to n values, which are NaN beyond the range of floating point."""

_MOST_SEARCHES = 12  # after these, a start is used only if it is nearly as high as the best mode
MOST_MODES = 48
_NEGLIGIBLE = 30.0
_DISTANCES = 2.0 ** np.arange(-46, 40, 0.5)


class Mode(NamedTuple):
    point: np.ndarray
    height: float  # the log density there
    widths: np.ndarray  # along each axis, the distance at which the density has fallen by e^½

    @property
    def log_mass(self) -> float:
        return self.height + float(np.log(self.widths).sum())


def find_modes(
    f: LogDensity,
    starts: np.ndarray,
    more_starts: Callable[[Mode], np.ndarray] | None = None,
    known: Sequence[Mode] = (),
) -> list[Mode]:
    """Maximise from the best start, then from any that a dip separates from every mode so far.

    `more_starts` gives further starts from a new mode. Returns the modes of significant mass,
    `known` or new, the largest first. It stops at `MOST_MODES`. A width is NaN if the density
    never falls.
    """
    modes = list(known)
    starts, heights = _separated(f, starts, modes)
    for searches in range(4 * MOST_MODES):
        best = max((mode.height for mode in modes), default=-np.inf)
        if not len(starts) or len(_significant(modes)) >= MOST_MODES:
            break
        first = np.argmax(heights)
        if searches >= _MOST_SEARCHES and heights[first] < best - _NEGLIGIBLE:
            break
        mode = _local_mode(f, starts[first])
        if np.isnan(mode.widths).any():
            return [mode]
        apart = ~_connected(f, starts, heights, mode)
        apart[first] = False
        starts, heights = starts[apart], heights[apart]
        if any(_connected(f, mode.point[None], mode.height - 0.01, m)[0] for m in modes):
            continue
        modes.append(mode)
        if more_starts is not None and mode.height > best - _NEGLIGIBLE / 3:
            more, their_heights = _separated(f, more_starts(mode), modes)
            starts, heights = np.vstack([starts, more]), np.r_[heights, their_heights]
    return _significant(modes)


def with_spikes(
    f: LogDensity, modes: list[Mode], axis: int, centers: np.ndarray, widths: np.ndarray
) -> list[Mode]:
    """`modes`, and known narrow bumps along one axis that sit on them, however low these are."""
    found = list(modes)
    for mode in modes:
        for center, width in zip(centers, widths, strict=True):
            if not 0 < width < mode.widths[axis] / 2:
                continue
            point, sizes = mode.point.copy(), mode.widths.copy()
            point[axis], sizes[axis] = center, width
            seen = any(
                np.all((abs(m.point - point) < sizes) & (m.widths < 2 * sizes)) for m in found
            )
            if not seen and np.isfinite(height := f(point[None])[0]):
                found.append(Mode(point, height, sizes))
    return _significant(found)


def _significant(modes: list[Mode]) -> list[Mode]:
    modes = sorted(modes, key=lambda mode: -mode.log_mass)
    return [mode for mode in modes if mode.log_mass > modes[0].log_mass - _NEGLIGIBLE]


def _separated(
    f: LogDensity, points: np.ndarray, modes: list[Mode]
) -> tuple[np.ndarray, np.ndarray]:
    """The points of positive density that a dip separates from all `modes`, and their heights."""
    heights = f(points)
    points, heights = points[heights > -np.inf], heights[heights > -np.inf]
    for mode in modes:
        apart = ~_connected(f, points, heights, mode)
        points, heights = points[apart], heights[apart]
    return points, heights


def ridge_covariance(f: LogDensity, mode: Mode) -> np.ndarray | None:
    """The covariance of the Gaussian that fits at `mode`, if one does and is far from diagonal."""
    if (d := len(mode.point)) == 1:
        return None
    root = np.diag(mode.widths)
    signs = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])
    for step in (0.01, 0.1):  # the second pass measures along the axes that the first has found
        moves = np.stack([a * root.T[:, None] + b * root.T for a, b in signs])
        values = f(mode.point + step * moves.reshape(-1, d)).reshape(4, d, d)
        if not np.isfinite(values).all():
            return None
        differences = np.tensordot(-signs.prod(axis=1), values, 1)
        curvature, axes = np.linalg.eigh(differences / (4 * step**2))
        if curvature.min() <= 0:
            return None
        root = root @ axes / np.sqrt(curvature)
    cov = root @ root.T
    return cov if np.max(np.sqrt(np.diag(cov)) / mode.widths) > 3 else None


def _connected(
    f: LogDensity, points: np.ndarray, heights: np.ndarray | float, mode: Mode
) -> np.ndarray:
    """Whether the straight line from each point to `mode` stays as high as it starts."""
    shares = np.array([0.05, 0.23, 0.53, 0.79])[:, None, None]  # evenly spaced modes miss these
    between = points + shares * (mode.point - points)
    return np.all(f(between.reshape(-1, points.shape[1])).reshape(4, -1) >= heights - 1e-6, axis=0)


def _local_mode(f: LogDensity, start: np.ndarray) -> Mode:
    def loss(u: np.ndarray) -> float:
        value = f(u[None])[0]
        return -value if np.isfinite(value) else 1e300

    point, steps, height = start, np.full(len(start), 0.5), -np.inf
    # A simplex can collapse on a narrow ridge, so restart until nothing is gained.
    for _ in range(8):
        simplex = np.vstack([point, point + np.diag(steps)])
        options = {"initial_simplex": simplex, "xatol": np.inf, "fatol": 1e-5, "maxfev": 2000}
        found = optimize.minimize(loss, point, method="Nelder-Mead", options=options)
        gain, point, height = -found.fun - height, found.x, -found.fun
        widths = axis_widths(f, point, height)
        if gain < 1e-3 or np.isnan(widths).any():
            break
        steps = widths
    return Mode(point, height, widths)


def axis_widths(f: LogDensity, point: np.ndarray, height: float) -> np.ndarray:
    """Bisect for the first distance with a fall of ½, on both sides of every axis at once."""
    d = len(point)
    directions = np.vstack([np.eye(d), -np.eye(d)])
    low, high = np.zeros(2 * d, int), np.full(2 * d, len(_DISTANCES) - 1)
    fallen = np.zeros(2 * d, bool)
    while np.any(high - low > 1):
        middle = (low + high + 1) // 2
        values = f(point + _DISTANCES[middle, None] * directions)
        beyond = ~(values > height - 0.5)
        fallen = np.where(beyond, ~np.isnan(values), fallen)
        low, high = np.where(beyond, low, middle), np.where(beyond, middle, high)
    sides = np.where(fallen, _DISTANCES[low], np.nan).reshape(2, d)
    return np.maximum(sides.min(axis=0), sides.max(axis=0) / 8)  # it may jump to 0 on one side
