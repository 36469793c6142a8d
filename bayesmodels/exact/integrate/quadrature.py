"""A posterior of up to three unknowns, by the trapezoid rule on adaptive grids.

Each unknown is mapped to the whole line, where the rule converges geometrically for a smooth
density. This module searches for the modes, `grid` integrates around one, and `multimodal` gives
distant modes a grid each.
"""

from collections.abc import Callable, Sequence
from itertools import permutations, product

import numpy as np

from bayesmodels.exact.domains import Interval
from bayesmodels.exact.integrate.grid import Problem, QuadratureError, constrain, no_decay
from bayesmodels.exact.integrate.modes import MOST_MODES, LogDensity, Mode, find_modes, with_spikes
from bayesmodels.exact.integrate.multimodal import Quadrature, fit_grids
from bayesmodels.exact.integrate.scans import peaks_along

MOST_UNKNOWNS = 3
_GOAL = {1: 1e-9, 2: 1e-6, 3: 1e-4}  # by the number of unknowns


def integrate(
    log_density: Callable[[np.ndarray], np.ndarray],
    intervals: Sequence[Interval],
    starts: np.ndarray,
    names: Sequence[str],
    goal: float = 0.0,
    spikes: Sequence[np.ndarray] = (),
) -> Quadrature:
    """Normalise `log_density`, which maps values (n, d) to n numbers.

    `starts`, (n, d), should hold a point near every mode. `names` serve the error messages.
    `spikes` has, for each unknown, a row of the 16%, 50% and 84% points of each known bump.
    `goal` stops the refining early, for a density that is itself known no better than that.
    """

    def f(u: np.ndarray) -> np.ndarray:
        pairs = list(zip(intervals, u.T, strict=True))
        usable = np.all([interval.resolves(column) for interval, column in pairs], axis=0)
        out = np.full(len(u), np.nan)
        if usable.any():
            with np.errstate(all="ignore"):
                out[usable] = log_density(constrain(intervals, u[usable]))
                out += sum(interval.log_slope(column) for interval, column in pairs)
        return np.where(out == np.inf, np.nan, out)

    return integrate_coordinates(f, intervals, _unconstrain(intervals, starts), names, goal, spikes)


def integrate_coordinates(
    f: LogDensity,
    intervals: Sequence[Interval],
    u: np.ndarray,
    names: Sequence[str],
    goal: float = 0.0,
    spikes: Sequence[np.ndarray] = (),
) -> Quadrature:
    """The same for a density of the unconstrained coordinates, from the starts `u`."""

    def more_starts(mode: Mode) -> np.ndarray:
        nodes = 12 if goal else 48  # a density that is known only roughly is also slow
        scans = [
            peaks_along(f, mode.point, j, mode.widths[j], interval, u[:, j], nodes)
            for j, interval in enumerate(intervals)
        ]
        images = _symmetric_images(constrain(intervals, mode.point[None])[0], names)
        return np.vstack([*scans, _unconstrain(intervals, images)])

    modes = find_modes(f, u, more_starts)
    if not modes:
        raise QuadratureError(f"the data are impossible at every value of {', '.join(names)} tried")
    if (flat := np.isnan(modes[0].widths)).any():
        raise no_decay([name for name, never in zip(names, flat, strict=True) if never])
    if len(modes) >= MOST_MODES:
        raise QuadratureError(
            f"the posterior of {', '.join(names)} has {MOST_MODES} modes or more, too many for "
            "quadrature. Use a narrower prior, or fix a parameter with given()"
        )

    for j, (interval, quantiles) in enumerate(zip(intervals, spikes, strict=False)):
        low, center, high = interval.unconstrain(quantiles.T)
        with np.errstate(invalid="ignore"):
            modes = with_spikes(f, modes, j, center, np.abs(high - low) / 2)

    return fit_grids(f, modes, Problem(intervals, names, max(goal, _GOAL[len(intervals)])))


def _symmetric_images(values: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """`values` with signs changed and a parameter's entries reordered: the usual symmetries."""
    orders = [o for o in permutations(range(len(names))) if [names[i] for i in o] == list(names)]
    signs = np.array(list(product([1, -1], repeat=len(names))))
    return (values[np.array(orders)][:, None] * signs).reshape(-1, len(names))[1:]


def _unconstrain(intervals: Sequence[Interval], values: np.ndarray) -> np.ndarray:
    """The coordinates of those rows of `values` that lie inside the intervals."""
    u = np.transpose([i.unconstrain(x) for i, x in zip(intervals, values.T, strict=True)])
    return u[np.isfinite(u).all(axis=1)]
