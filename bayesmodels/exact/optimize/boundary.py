"""Telling a maximum on a bound from a search that has merely stalled near one.

In log sd the slope is 2 · variance · (the slope in the variance), so it vanishes near sd = 0 even
where the likelihood rises with the variance. Logits do the same at both ends. A search stops there,
so the function is followed back from the bound until it either falls or has risen.
"""

from collections.abc import Callable, Iterator

import numpy as np

from bayesmodels.exact.optimize.maximize import Maximum

type Function = Callable[[np.ndarray], float]
type Search = Callable[[np.ndarray, int], Maximum]
"""Maps a start and a limit on the iterations to where the search ends."""

_MOVED = 3.0  # a logarithm that has gone this far from its start shows which way its bound lies
_PAST_START = 30.0


def resume_off_bounds(
    search: Search,
    function: Function,
    found: Maximum,
    start: np.ndarray,
    logs: np.ndarray,
    max_iterations: int,
) -> Maximum:
    """Go on from `found`, a search from `start`, for as long as leaving a bound gains anything.

    `logs` marks the coordinates that are logarithms or logits.
    """
    while np.isfinite(found.value) and (found.converged or len(found.trace) <= max_iterations):
        point, value = found.point, found.value
        for axis in range(len(point)):
            for trial, reached in _trials(function, point, value, axis, start[axis], logs[axis]):
                if reached > value + 100 * _rounding(value):
                    point, value = trial, reached
        if point is found.point:
            break
        left = max_iterations - len(found.trace)
        if left < 1:
            return Maximum(point, value, np.append(found.trace, value), False)
        found = joined(found, search(point, left))
    return found


def joined(first: Maximum, second: Maximum) -> Maximum:
    """`second`, with a trace that starts as that of `first` and goes on where it is higher."""
    higher = second.trace[second.trace >= first.value]
    return second._replace(trace=np.concatenate([first.trace, higher]))


def _rounding(value: float) -> float:
    return 1e-9 + 1e-13 * abs(value)


def _trials(
    function: Function, point: np.ndarray, value: float, axis: int, start: float, is_log: bool
) -> Iterator[tuple[np.ndarray, float]]:
    """Points on one axis, with their values. One is higher if the function rises that way."""

    def at(distance: float) -> tuple[np.ndarray, float]:
        trial = point.copy()
        trial[axis] += distance
        return trial, function(trial)

    back = start - point[axis]
    if not is_log:
        # An sd that may take either sign enters by its square, so a start at 0 never moves.
        if abs(back) < 1e-6 and abs(start) < 1e-6:
            yield from map(at, 4.0 ** -np.arange(7))
        return
    for sign in [np.sign(back)] if abs(back) > _MOVED else [1, -1]:
        # Bisect for where the function first falls. A rise, if any, comes just before.
        level, fallen, distance = 0.0, abs(back) + _PAST_START, 0.25
        while True:
            trial, reached = at(sign * distance)
            yield trial, reached
            if reached >= value - _rounding(value):
                level = distance
            else:
                fallen = distance
            if fallen - level <= 0.25:
                break
            distance = (level + fallen) / 2
