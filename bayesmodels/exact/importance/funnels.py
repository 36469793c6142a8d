"""A change of coordinates that straightens a funnel, or a ridge that bends with one coordinate.

In a hierarchy, the other unknowns are nearly normal once the groups' scale is given, but their
centre and spread depend on it. Laplace's approximation gives both at each step along that scale,
as in INLA (Rue, Martino and Chopin 2009). Measured from that centre and in that spread, the others
hardly depend on the scale. The map's Jacobian is exact, however poor the approximation.
"""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from scipy import interpolate, special

from bayesmodels.exact.importance.peaks import climb, log_volumes
from bayesmodels.exact.integrate.modes import LogDensity

_PROBE = 0.25  # the longest step, in units such as a logarithm's
_FALLEN = 22.0  # nats of marginal density, after which the funnel is followed no further
_CHANGE = 0.2  # in the log of a spread, from one step to the next
_MOST_STEPS = 300
_MOST_MISFIT = 100.0  # nats; with more, the others are nowhere near normal
_LEAST_BEND = 0.05  # that is worth a map


class _Slices(NamedTuple):
    """The others' mode and spread, where one coordinate is held. Each field has a row a slice."""

    points: np.ndarray
    frames: np.ndarray  # (slice, coordinate, other): roots of the covariance, 0 in the held row
    log_masses: np.ndarray  # NaN where there is no smooth maximum

    @classmethod
    def near(cls, f: LogDensity, points: np.ndarray, frames: np.ndarray) -> Self:
        points, heights, frames, rounded = climb(f, points, frames)
        return cls(points, frames, np.where(rounded, heights + log_volumes(frames), np.nan))

    def changes_to(self, other: Self) -> np.ndarray:
        """The most that the log of the spread differs, in any direction."""
        ratios = np.linalg.svd(np.linalg.pinv(self.frames) @ other.frames, compute_uv=False)
        return np.abs(np.log(ratios + 1e-300)).max(axis=1)

    def misfits(self, f: LogDensity) -> np.ndarray:
        """How far each slice is from normal: the mean gap in log density at some draws."""
        count, d, m = self.frames.shape
        z = np.vstack([np.zeros(m), np.random.default_rng(0).standard_normal((64, m))])
        logs = f((self.points[:, None] + z @ self.frames.mT).reshape(-1, d)).reshape(count, -1)
        return np.fmin(np.abs(logs - logs[:, :1] + np.sum(z * z, axis=1) / 2), 1e3).mean(axis=1)


class Straightening:
    """Coordinates in which the density is about standard normal.

    Coordinate `held` becomes the normal score of its marginal, and the others become their
    standardised distances from their centre.
    """

    def __init__(self, held: int, slices: _Slices, bend: float) -> None:
        self.bend = bend  # the change in the log of a spread, over one sd of the held coordinate
        points, frames, log_masses = slices
        self._held, self._others = held, np.arange(points.shape[1]) != held
        self._knots = points[:, held]
        masses = special.softmax(log_masses + np.log(np.gradient(self._knots)))
        below, above = np.cumsum(masses) - masses / 2, np.cumsum(masses[::-1])[::-1] - masses / 2
        scores = np.where(below < above, special.ndtri(below), -special.ndtri(above))
        self._unscore = interpolate.PchipInterpolator(scores, self._knots)
        self._end_slopes = (np.diff(self._knots) / np.diff(scores))[[0, -1]]
        self._center = interpolate.CubicSpline(self._knots, points[:, self._others])
        roots = np.linalg.qr(frames[:, self._others].mT, mode="r").mT
        self._roots = roots * np.sign(np.diagonal(roots, axis1=1, axis2=2))[:, None]

    @classmethod
    def find(cls, f: LogDensity, start: np.ndarray) -> Self | None:
        """Along the coordinate that changes the others' spread the most; None if none does."""
        if (d := len(start)) < 2:
            return None
        frames = np.array([np.delete(np.eye(d), j, axis=1) for j in range(d)])
        middle = _Slices.near(f, np.tile(start, (d, 1)), frames)
        if not len(held := np.flatnonzero(np.isfinite(middle.log_masses))):
            return None
        middle = _Slices(*(field[held] for field in middle))
        sds, _ = _sds_and_rates(f, middle, held, np.full(len(held), _PROBE))
        sds, rates = _sds_and_rates(f, middle, held, np.minimum(sds, _PROBE))
        if (bends := rates * sds).max() < _LEAST_BEND:
            return None
        # Along a ridge many coordinates move together. Only the scale leaves the others normal.
        misfits = np.where(bends > bends.max() / 4, middle.misfits(f), np.inf)
        if misfits[k := np.argmin(misfits)] > _MOST_MISFIT:
            return None
        first = _Slices(*(field[k : k + 1] for field in middle))
        longest = min(sds[k] / 2, _PROBE)
        move = min(longest, _CHANGE / rates[k]) * np.eye(d)[held[k]]
        below, above = (list(_walk(f, first, side * move, held[k], longest)) for side in (-1, 1))
        every = _Slices(*map(np.concatenate, zip(*below[::-1], first, *above, strict=True)))
        kept = every.log_masses > every.log_masses.max() - _FALLEN
        slices = _Slices(*(field[kept] for field in every))
        return cls(held[k], slices, bends[k]) if kept.sum() > 3 else None

    def forward(self, w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The density's own coordinates, and the log of the Jacobian."""
        u, standard, scores = w.copy(), w[:, self._others], w[:, self._held]
        inside = np.clip(scores, *self._unscore.x[[0, -1]])
        outer_slopes = self._end_slopes[(scores > inside).astype(int)]
        u[:, self._held] = self._unscore(inside) + outer_slopes * (scores - inside)
        slopes = np.where(scores == inside, self._unscore(inside, 1), outer_slopes)
        centers, places, shares = self._locate(u)
        for k in np.unique(places):
            rows = places == k
            low, high = standard[rows] @ self._roots[k : k + 2].mT
            centers[rows] += low + shares[rows] * (high - low)
        u[:, self._others] = centers
        diagonals = np.diagonal(self._roots, axis1=1, axis2=2)
        low, high = diagonals[places], diagonals[places + 1]
        return u, np.log(slopes) + np.log(low + shares * (high - low)).sum(axis=1)

    def backward(self, u: np.ndarray) -> np.ndarray:
        """Roughly the inverse of `forward`, for a few points to start a search from."""
        centers, places, shares = self._locate(u)
        low, high, w = self._roots[places], self._roots[places + 1], u.copy()
        offsets = (u[:, self._others] - centers)[..., None]
        w[:, self._others] = np.linalg.solve(low + shares[..., None] * (high - low), offsets)[
            ..., 0
        ]
        w[:, self._held] = np.interp(u[:, self._held], self._knots, self._unscore.x)
        return w

    def _locate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each point's centre, the knot below it, and how far it is towards the next."""
        x = np.clip(np.nan_to_num(points[:, self._held]), self._knots[0], self._knots[-1])
        places = np.minimum(np.searchsorted(self._knots, x, "right"), len(self._knots) - 1) - 1
        shares = (x - self._knots[places]) / np.diff(self._knots)[places]
        return self._center(x), places, shares[:, None]


def _sds_and_rates(
    f: LogDensity, middle: _Slices, held: np.ndarray, steps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each held coordinate's marginal sd, up to 2, and how fast it changes the log of a spread."""
    moves = steps[:, None] * np.eye(middle.points.shape[1])[held]
    low, high = (_Slices.near(f, middle.points + side * moves, middle.frames) for side in (-1, 1))
    curvatures = (2 * middle.log_masses - low.log_masses - high.log_masses) / steps**2
    rates = low.changes_to(high) / (2 * steps)
    return np.fmax(curvatures, 0.25) ** -0.5, np.where(np.isnan(curvatures), 0, rates)


def _walk(
    f: LogDensity, here: _Slices, move: np.ndarray, held: int, longest: float
) -> Iterator[_Slices]:
    """Slices in one direction, until their mass is negligible or their mode is lost."""
    best = here.log_masses[0]
    for _ in range(_MOST_STEPS):
        there = _Slices.near(f, here.points + move, here.frames)
        if not there.log_masses[0] > best - _FALLEN:
            return
        (move,), (change,) = there.points - here.points, here.changes_to(there)
        move *= min(np.clip(_CHANGE / (change + 1e-9), 0.7, 1.5), longest / abs(move[held]))
        best, here = max(best, there.log_masses[0]), there
        yield here
