"""Standard errors from the observed information, where that has no closed form.

1. A coordinate is held if the likelihood is level from the estimate to a bound, or all along it.
2. Each other gets the step over which the likelihood falls by a set amount. That removes the units.
3. The information is the central difference of the gradient, extrapolated from two step lengths.
4. That is repeated one Newton step further on, with longer steps. An eigenvalue that is small and
   does not repeat is zero, and an error that does not repeat is not reported.
5. The delta method carries the inverse back to the parameters.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from bayesmodels._backend.types import Values
from bayesmodels._core.information.errors import (
    NO_MAXIMUM,
    UNIDENTIFIED,
    UNSTABLE,
    StandardErrors,
)
from bayesmodels._core.information.surface import Surface

MOST_FREE = 300
"""The work grows with the cube of the number of free parameters, and pickling a fit does it."""

_LEVEL = 1e-6  # a fall of the log-likelihood below this is within the searches' tolerance
_FALL = 1e-4  # the second difference over one step, which is then 1% of a standard error
_LONGEST_LOG = 0.02  # the longest step in a logarithm
_AGREE = 1e-2  # the share by which the two measurements of an error may differ
_SMALL, _ZERO = 1e-3, 1e-10  # eigenvalues of the information, scaled to a unit diagonal
_REPEATS = 0.3  # a small number that changes by more than this share is rounding error
_INVOLVED = 1e-4, 0.03  # cosines that put an entry on a ridge: if they repeat, and if not


class _Axes(NamedTuple):
    """What the likelihood does along each coordinate."""

    bound: np.ndarray
    flat: np.ndarray
    lengths: np.ndarray  # of the steps

    @property
    def free(self) -> np.ndarray:
        return ~(self.bound | self.flat)


class _Curvature(NamedTuple):
    """The likelihood at one point. Its coordinates count steps, each divided by its `unit`."""

    point: np.ndarray
    unit: np.ndarray
    sizes: np.ndarray  # the information's eigenvalues, smallest in magnitude first
    directions: np.ndarray  # its eigenvectors, as columns
    slopes: np.ndarray  # the gradient along those


def by_differences(surface: Surface, values: Values) -> StandardErrors:
    """The standard errors of `values`, which are at the origin of `surface`."""
    if surface.size > MOST_FREE:
        reason = f"there are {surface.size:,} free parameters, over the limit of {MOST_FREE}"
        return StandardErrors.missing(values, f"{reason}. Use bm.bootstrap")
    if not np.isfinite(top := surface.height(np.zeros(surface.size))):
        return StandardErrors.missing(values, UNSTABLE)
    axes = _survey(surface, top)
    steps = np.diag(axes.lengths)[axes.free]
    if (first := _measure(surface, np.zeros(surface.size), steps)) is None:
        return StandardErrors.missing(values, UNSTABLE)
    # An error is of use only if it is the same wherever the flat coordinates were left.
    point = _newton(surface, first, steps, top) + 25 * axes.flat * axes.lengths
    if (second := _measure(surface, point, 1.5 * steps)) is None:
        return StandardErrors.missing(values, UNSTABLE)

    sizes = first.sizes
    changed = np.abs(second.sizes - sizes) > _REPEATS * np.abs(sizes)
    null = (np.abs(sizes) < _SMALL) & (changed | (sizes < _ZERO))
    gain = np.sum(first.slopes[~null] ** 2 / sizes[~null]) / 2
    if (sizes[~null] < 0).any() or gain > 1e-3 or (np.abs(first.slopes[null]) > 1e-2).any():
        return StandardErrors.missing(values, NO_MAXIMUM)

    errors, reasons = {}, {}
    for name, chart in surface.charts.items():
        rough, rough_cosine = _spread(surface, name, first, steps, null)
        error, cosine = _spread(surface, name, second, 1.5 * steps, null)
        repeats = np.abs(cosine - rough_cosine) < _REPEATS * cosine
        on_ridge = np.maximum(cosine, rough_cosine) > np.where(repeats, *_INVOLVED)
        idle = _jacobian(surface, name, first.point, np.diag(axes.lengths)[axes.flat]).any(axis=0)
        causes = {
            chart.why_held: chart.on_bound(axes.bound[surface.places[name]]),
            UNIDENTIFIED: on_ridge | idle,
            UNSTABLE: ~(np.abs(error - rough) <= _AGREE * error),
        }
        missing, found = np.zeros(error.shape, bool), []
        for reason, where in causes.items():
            found += [reason] * bool((where & ~missing).any())
            missing |= where
        errors[name] = np.where(missing, np.nan, error)
        if found:
            reasons[name] = ". For other entries, ".join(found)
    return StandardErrors(errors, reasons)


def _survey(surface: Surface, top: float) -> _Axes:
    logs, sizes = surface.gathered(lambda x: x.logs), surface.gathered(lambda x: x.sizes)
    bound, flat = surface.gathered(lambda x: x.saturated), np.zeros(surface.size, bool)
    lengths, rounding = np.full(surface.size, _LONGEST_LOG), 1e-12 * (1 + abs(top))
    for j in np.flatnonzero(~bound).tolist():

        def fall(distance: float, axis: int = j) -> float:
            return top - surface.height(distance * (np.arange(surface.size) == axis))

        def is_level(*distances: float) -> bool:
            return all(-1e-3 < fall(distance) < _LEVEL + rounding for distance in distances)

        if logs[j] and (is_level(-1, -3, -10) or is_level(1, 3, 10)):
            flat[j] = is_level(1, -1, 3, -3, 10, -10, 30, -30, 100, -100)
            bound[j] = not flat[j]
            continue
        first, longest = (_LONGEST_LOG,) * 2 if logs[j] else (1e-3 * sizes[j], 1e4 * sizes[j])
        step, bend, at_edge = _step(fall, first, longest)
        if bend > rounding:
            lengths[j] = step
        else:
            bound[j], flat[j] = at_edge, not at_edge
            lengths[j] = first
    return _Axes(bound, flat, lengths)


def _step(fall: Callable[[float], float], step: float, longest: float) -> tuple[float, float, bool]:
    """A step, the second difference over it, and whether impossible values have cut it short."""
    bend, at_edge = 0.0, False
    for _ in range(40):
        if not np.isfinite(bend := abs(fall(step) + fall(-step))):
            step = longest = step / 20
            bend, at_edge = 0.0, True
        elif bend < 4 * _FALL and (bend > _FALL / 4 or step == longest):
            break
        else:
            step = min(step * np.sqrt(_FALL / max(bend, 1e-6 * _FALL)), longest)
    return step, bend, at_edge


def _extrapolated(difference: Callable[[int], np.ndarray]) -> np.ndarray:
    """Richardson's limit of a central difference, from those over one step and over two."""
    return (4 * difference(1) - difference(2)) / 3


def _measure(surface: Surface, point: np.ndarray, steps: np.ndarray) -> _Curvature | None:
    """None if the likelihood is not finite all around `point`."""
    if not len(steps):
        return _Curvature(point, np.ones(0), np.ones(0), np.eye(0), np.ones(0))

    @cache
    def bends(k: int) -> np.ndarray:
        below, above = (
            np.array([surface.gradient(point + move, k * steps) for move in sign * k * steps])
            for sign in (-1, 1)
        )
        return (below - above) / (2 * k**2)

    information = _extrapolated(bends)
    gradient = _extrapolated(lambda k: surface.gradient(point, k * steps) / k)
    unit = np.abs(np.diag(bends(1))) ** -0.5
    information = (information + information.T) / 2 * unit * unit[:, None]
    if not (np.isfinite(information).all() and np.isfinite(gradient).all()):
        return None
    sizes, directions = np.linalg.eigh(information)
    order = np.argsort(np.abs(sizes))
    directions = directions[:, order]
    return _Curvature(point, unit, sizes[order], directions, (gradient * unit) @ directions)


def _newton(surface: Surface, at: _Curvature, steps: np.ndarray, top: float) -> np.ndarray:
    """Newton's step, without any direction in which it is long and goes downhill."""
    point = at.point
    for size, slope, direction in zip(at.sizes, at.slopes, at.directions.T, strict=True):
        if size > _ZERO:
            move = slope / size * (direction * at.unit) @ steps
            if abs(slope) < 1e-2 * size or surface.height(point + move) > top - _LEVEL:
                point = point + move
    return point


def _jacobian(surface: Surface, name: str, point: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The change in one parameter over each step: (step, *its shape)."""
    report, place = surface.charts[name].reported, surface.places[name]
    origin, own = point[place], steps[:, place]
    jacobian = np.zeros((len(steps), *report(origin[None]).shape[1:]))
    if len(moves := own[moving := own.any(axis=1)]):
        jacobian[moving] = _extrapolated(
            lambda k: (report(origin + k * moves) - report(origin - k * moves)) / (2 * k)
        )
    return jacobian


def _spread(
    surface: Surface, name: str, at: _Curvature, steps: np.ndarray, null: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One parameter's standard errors, and each entry's cosine with the `null` directions."""
    along = np.tensordot(_jacobian(surface, name, at.point, steps).T * at.unit, at.directions, 1)
    error = np.sqrt(along[..., ~null] ** 2 @ (1 / at.sizes[~null]))
    cosine = np.linalg.norm(along[..., null], axis=-1) / np.linalg.norm(along, axis=-1)
    return error.T, cosine.T
