"""A posterior of up to three unknowns, by the trapezoid rule on a grid that places itself.

Each unknown is mapped to the whole line, where the rule converges geometrically for a smooth
density. The grid starts at the mode, grows until its faces hold no mass, and is halved until the
evidence, means and standard deviations stop changing. The last change is reported as the error,
which overstates it. Strongly correlated unknowns get one sheared grid each, and distant modes
get their own grids. Any mass on which those grids disagree counts as error too.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import permutations, product

import numpy as np
from scipy import ndimage, special

from bayesmodels.exact.domains import Interval
from bayesmodels.exact.integrate.modes import (
    MOST_MODES,
    LogDensity,
    Mode,
    covariance,
    find_modes,
    with_spikes,
)
from bayesmodels.exact.integrate.multimodal import Partition, TabulatedMixture
from bayesmodels.exact.integrate.scans import peaks_along
from bayesmodels.exact.marginals import Tabulated, log_stretch_slope, moments, stretch, unstretch

MOST_UNKNOWNS = 3
_GOAL = {1: 1e-9, 2: 1e-6, 3: 1e-4}  # by the number of unknowns
_TOLERATED = 2e-3
_MOST_NODES = {1: 100_000, 2: 600_000, 3: 6_000_000}
_NEGLIGIBLE = 27.0  # a node this many nats below the peak holds no mass that matters


class QuadratureError(ValueError):
    """The grid cannot give an answer that it can vouch for."""


@dataclass
class _Lattice:
    """Nodes u = center + shear @ stretch(t), where t runs over a box in steps of `step`."""

    intervals: Sequence[Interval]
    mode: Mode
    shear: np.ndarray
    first: np.ndarray  # the box's lowest corner
    step: float
    log_mass: np.ndarray  # the log density of t; NaN where floating point gives out

    def axis(self, j: int) -> np.ndarray:
        return self.first[j] + self.step * np.arange(self.log_mass.shape[j])

    def coordinates(self, t: np.ndarray) -> np.ndarray:
        return self.mode.point + stretch(t) @ self.shear.T

    def values(self, t: np.ndarray) -> np.ndarray:
        return _constrain(self.intervals, self.coordinates(t))

    def positions(self, where: np.ndarray) -> np.ndarray:
        return self.first + self.step * np.argwhere(where)

    def fill(self, f: LogDensity, where: np.ndarray) -> None:
        t = self.positions(where)
        volume = log_stretch_slope(t).sum(axis=1) + np.linalg.slogdet(self.shear)[1]
        self.log_mass[where] = f(self.coordinates(t)) + volume

    def clean(self) -> np.ndarray:
        return np.where(np.isnan(self.log_mass), -np.inf, self.log_mass)

    def importance(self) -> np.ndarray:
        """Each node's share of the mass or of a variance, in nats below the peak."""
        out = self.clean()
        usable = out > -np.inf
        center = _constrain(self.intervals, self.mode.point[None])
        spread = np.linalg.norm(self.shear, axis=1)
        width = np.abs(_constrain(self.intervals, (self.mode.point + spread)[None]) - center)
        distance = np.abs(self.values(self.positions(usable)) - center) / width
        out -= out.max()
        out[usable] += 2 * np.log(np.maximum(1, distance.max(axis=1)))
        return out

    def matters(self) -> np.ndarray:
        return self.importance() > -_NEGLIGIBLE

    def marginal(self, j: int) -> np.ndarray:
        others = tuple(k for k in range(self.log_mass.ndim) if k != j)
        return special.logsumexp(self.clean(), axis=others) if others else self.clean()

    def log_total(self) -> float:
        return float(special.logsumexp(self.clean()) + self.log_mass.ndim * np.log(self.step))

    def summary(self, j: int) -> tuple[float, float, float]:
        u = self.mode.point[j] + self.shear[j, j] * stretch(self.axis(j))
        mean, variance = moments(self.intervals[j].constrain(u), self.marginal(j))
        return self.log_total(), mean, np.sqrt(variance)

    def lost(self) -> float:
        """The share of the mass, per unit of t, in nodes that border on the unknown."""
        unknown = ndimage.binary_dilation(np.isnan(self.log_mass), border_value=1)
        return float(special.softmax(self.clean())[unknown].sum() / self.step)


class Grid:
    """A normalised posterior: its marginals, its evidence, nodes for expectations, and draws."""

    def __init__(self, lattices: Sequence[_Lattice], error: float) -> None:
        self._lattice = main = lattices[0]
        self.log_evidence = main.log_total()
        self.error = max(error, float(np.ptp([lattice.log_total() for lattice in lattices])))
        self.marginals = [
            Tabulated(own.axis(j), own.marginal(j), own.mode.point[j], own.shear[j, j], interval)
            for j, (own, interval) in enumerate(zip(lattices, main.intervals, strict=True))
        ]
        kept = main.matters()
        self.nodes = main.values(main.positions(kept))  # (node, unknown)
        self.weights = special.softmax(main.log_mass[kept])

    def coordinates(self) -> np.ndarray:
        """The nodes, with each unknown mapped to the whole line."""
        return self._lattice.coordinates(self._lattice.positions(self._lattice.matters()))

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Independent draws, (count, unknown).

        A cell is picked by its mass and a point in it at random. That alone would widen the
        posterior, so Metropolis steps against the interpolated density remove the difference.
        """
        if len(self.marginals) == 1:
            return self.marginals[0].ppf(rng.random((count, 1)))
        lattice = self._lattice
        height = lattice.clean() - lattice.clean().max()
        chance = special.softmax(height).ravel()
        smooth = ndimage.spline_filter(np.maximum(height, -60), mode="mirror")
        places, scores = np.zeros((count, height.ndim)), np.full(count, -np.inf)
        for _ in range(12):
            cells = np.unravel_index(rng.choice(len(chance), count, p=chance), height.shape)
            proposed = np.transpose(cells) + rng.uniform(-0.5, 0.5, places.shape)
            score = ndimage.map_coordinates(smooth, proposed.T, mode="mirror", prefilter=False)
            score -= height[cells]
            accept = score + rng.exponential(size=count) > scores
            places[accept], scores[accept] = proposed[accept], score[accept]
        return lattice.values(lattice.first + lattice.step * places)


class JoinedGrids:
    """Like a `Grid`, for a posterior that was split into one part for each mode."""

    def __init__(
        self, parts: Sequence[Grid], partition: Partition, groups: Sequence[np.ndarray]
    ) -> None:
        logs = [part.log_evidence for part in parts]
        self._parts, self._shares = parts, special.softmax(logs)
        self.log_evidence = float(special.logsumexp(logs))
        self.marginals = [
            TabulatedMixture(self._shares, each)
            for each in zip(*(part.marginals for part in parts), strict=True)
        ]
        self.nodes = np.vstack([part.nodes for part in parts])
        masses = [share * part.weights for share, part in zip(self._shares, parts, strict=True)]
        self.weights = np.concatenate(masses)
        points = [
            (part.coordinates(), mass * self._leverage(part.nodes))
            for part, mass in zip(parts, masses, strict=True)
        ]
        self.unseen = partition.unseen(groups, points)
        self.error = max(float(self._shares @ [part.error for part in parts]), self.unseen)

    def _leverage(self, nodes: np.ndarray) -> np.ndarray:
        """How far mass at each node moves the evidence, and the means and sds that exist."""
        pairs = zip(self.marginals, nodes.T, strict=True)
        squares = [((x - m.mean()) / m.std()) ** 2 for m, x in pairs if np.isfinite(m.var())]
        return 1 + np.sum(squares, axis=0) / 2

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Independent draws, (count, unknown)."""
        owners = rng.choice(len(self._parts), count, p=self._shares)
        draws = np.empty((count, len(self.marginals)))
        for k in np.unique(owners):
            draws[owners == k] = self._parts[k].sample(int(np.sum(owners == k)), rng)
        return draws


type Quadrature = Grid | JoinedGrids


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
                out[usable] = log_density(_constrain(intervals, u[usable]))
                out += sum(interval.log_slope(column) for interval, column in pairs)
        return np.where(out == np.inf, np.nan, out)

    u = _unconstrain(intervals, starts)

    def leads(mode: Mode) -> np.ndarray:
        nodes = 12 if goal else 48  # a density that is known only roughly is also slow
        scans = [
            peaks_along(f, mode.point, j, mode.widths[j], interval, u[:, j], nodes)
            for j, interval in enumerate(intervals)
        ]
        images = _images(_constrain(intervals, mode.point[None])[0], names)
        return np.vstack([*scans, _unconstrain(intervals, images)])

    modes = find_modes(f, u, leads)
    if not modes:
        raise QuadratureError(f"the data are impossible at every value of {', '.join(names)} tried")
    if (flat := np.isnan(modes[0].widths)).any():
        raise _no_decay([name for name, never in zip(names, flat, strict=True) if never])
    if len(modes) >= MOST_MODES:
        raise QuadratureError(
            f"the posterior of {', '.join(names)} has {MOST_MODES} modes or more, too many for "
            "quadrature. Use a narrower prior, or fix a parameter with given()"
        )

    for j, (interval, quantiles) in enumerate(zip(intervals, spikes, strict=False)):
        low, center, high = interval.unconstrain(quantiles.T)
        with np.errstate(invalid="ignore"):
            modes = with_spikes(f, modes, j, center, np.abs(high - low) / 2)

    goal = max(goal, _GOAL[len(intervals)])
    modes = [mode for mode in modes if _importance(mode, modes[0]) > goal / 100]
    if _step_for(modes, np.diag(modes[0].widths)) >= 0.25:
        return _one_grid(f, intervals, modes, names, goal)
    return _in_parts(f, intervals, modes, names, goal)


def _in_parts(
    f: LogDensity,
    intervals: Sequence[Interval],
    modes: list[Mode],
    names: Sequence[str],
    goal: float,
) -> Quadrature:
    """Split the posterior in its valleys or, if that does better, halfway between its modes."""
    best = _split(Partition(f, modes), intervals, modes, names, goal)
    if isinstance(best, JoinedGrids) and best.unseen > goal:
        with suppress(QuadratureError):
            other = _split(Partition(f, modes, halfway=True), intervals, modes, names, goal)
            best = other if other.error < best.error else best
        if best.error > _TOLERATED:
            raise _no_convergence(names)
    return best


def _split(
    partition: Partition,
    intervals: Sequence[Interval],
    modes: list[Mode],
    names: Sequence[str],
    goal: float,
) -> Quadrature:
    """One grid for each group of overlapping modes or, if it cannot resolve them, for each mode."""
    least = modes[0].log_mass + np.log(goal / 100)

    def grid(group: np.ndarray) -> Grid:
        own = [m for m in partition.modes(group, least) if _importance(m, modes[0]) > goal / 100]
        weight = min(1.0, max(_importance(mode, modes[0]) for mode in own))
        part = partition.part(group)
        return _one_grid(part, intervals, _best_center_first(own), names, goal, weight)

    pairs = []
    for group in partition.groups(least):
        try:
            pairs.append((group, grid(group)))
        except QuadratureError:
            if len(group) == 1:
                raise
            pairs.extend((alone, grid(alone)) for alone in group[:, None])
    groups, parts = zip(*pairs, strict=True)
    return parts[0] if len(parts) == 1 else JoinedGrids(parts, partition, groups)


def _best_center_first(modes: list[Mode]) -> list[Mode]:
    """Led by the mode about which the coarsest grid resolves all the others."""
    orders = ([*modes[k:], *modes[:k]] for k in range(len(modes)))
    return max(orders, key=lambda order: _step_for(order, np.diag(order[0].widths)))


def _images(values: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """`values` with signs changed and a parameter's entries reordered: the usual symmetries."""
    orders = [o for o in permutations(range(len(names))) if [names[i] for i in o] == list(names)]
    signs = np.array(list(product([1, -1], repeat=len(names))))
    return (values[np.array(orders)][:, None] * signs).reshape(-1, len(names))[1:]


def _importance(mode: Mode, main: Mode) -> float:
    """Roughly what a mode adds to the main one's mass or variance, as a share of that."""
    distance = np.max(np.abs(mode.point - main.point) / main.widths)
    return float(np.exp(mode.log_mass - main.log_mass) * max(1, distance) ** 2)


def _one_grid(
    f: LogDensity,
    intervals: Sequence[Interval],
    modes: list[Mode],
    names: Sequence[str],
    goal: float,
    weight: float = 1.0,
) -> Grid:
    """The grid about `modes[0]`. A part of a posterior may err the more, the less its `weight`."""
    d, goal, tolerated = len(intervals), min(goal / weight, 1e-2), _TOLERATED / weight
    cov = covariance(f, modes[0]) if d > 1 else None
    if cov is not None and np.max(np.sqrt(np.diag(cov)) / modes[0].widths) > 3:
        sheared = [_cover(f, intervals, modes, _shear(cov, j), [j], goal) for j in range(d)]
        lattices, error = [lattice for lattice, _ in sheared], max(e for _, e in sheared)
    else:
        lattices, error = [], np.inf
    if error > tolerated:
        lattice, error = _cover(f, intervals, modes, np.diag(modes[0].widths), range(d), goal)
        lattices = [lattice] * d
    if max(lattice.lost() for lattice in lattices) > tolerated / 100:
        raise _no_decay(names)
    if not error <= tolerated or (grid := Grid(lattices, error)).error > tolerated:
        raise _no_convergence(names)
    return grid


def _unconstrain(intervals: Sequence[Interval], values: np.ndarray) -> np.ndarray:
    """The coordinates of those rows of `values` that lie inside the intervals."""
    u = np.transpose([i.unconstrain(x) for i, x in zip(intervals, values.T, strict=True)])
    return u[np.isfinite(u).all(axis=1)]


def _constrain(intervals: Sequence[Interval], u: np.ndarray) -> np.ndarray:
    return np.transpose([i.constrain(column) for i, column in zip(intervals, u.T, strict=True)])


def _no_convergence(names: Sequence[str]) -> QuadratureError:
    return QuadratureError(
        f"quadrature over {', '.join(names)} did not converge: the posterior has a cliff, a "
        "curved ridge or distant modes. Fix a parameter with given(), or use smoother priors"
    )


def _no_decay(names: Sequence[str]) -> QuadratureError:
    return QuadratureError(
        f"the posterior of {', '.join(names)} does not fall off, so it is improper or beyond "
        "floating point, as when the data fit with no error at all. Give a prior that vanishes "
        "at the extremes (a Gamma or LogNormal for a scale), or fix the parameter with given()"
    )


def _shear(cov: np.ndarray, j: int) -> np.ndarray:
    """A square root of `cov` under which unknown j depends on axis j alone."""
    order = [j, *(k for k in range(len(cov)) if k != j)]
    shear = np.empty_like(cov)
    shear[np.ix_(order, order)] = np.linalg.cholesky(cov[np.ix_(order, order)])
    return shear


def _spots(modes: list[Mode], shear: np.ndarray) -> np.ndarray:
    """Where the modes lie, (axis, mode), on a lattice about the first."""
    offsets = np.transpose([mode.point - modes[0].point for mode in modes])
    return unstretch(np.linalg.solve(shear, offsets))


def _step_for(modes: list[Mode], shear: np.ndarray) -> float:
    """The step at which a lattice has a node within each lesser mode's width."""
    pairs = zip(modes[1:], _spots(modes, shear).T[1:], strict=True)
    steps = (m.widths / np.diag(shear) / np.exp(log_stretch_slope(spot)) for m, spot in pairs)
    return min(map(np.min, steps), default=np.inf)


def _cover(
    f: LogDensity, intervals: Sequence[Interval], modes: list[Mode], shear: np.ndarray,
    watched: Sequence[int], goal: float,
) -> tuple[_Lattice, float]:  # fmt: skip
    """Grow and refine one lattice. Returns it with its error for the `watched` unknowns."""
    d = len(intervals)
    spots = _spots(modes, shear)
    first, last = np.floor(spots.min(axis=1)) - 4, np.ceil(spots.max(axis=1)) + 4
    lattice = _Lattice(
        intervals, modes[0], shear, first, 1.0, np.empty((last - first + 1).astype(int))
    )
    lattice.fill(f, np.ones(lattice.log_mass.shape, bool))
    _grow(f, lattice)

    needed = _step_for(modes, shear)
    error = np.inf
    while (error > goal or lattice.step > needed) and lattice.log_mass.size * 2**d < _MOST_NODES[d]:
        before = np.array([lattice.summary(j) for j in watched])
        _halve(f, lattice, everywhere=lattice.step > needed)
        _grow(f, lattice)
        after = np.array([lattice.summary(j) for j in watched])
        with np.errstate(invalid="ignore", divide="ignore"):
            change = np.abs(after - before) / np.where([True, False, False], 1, after[:, 2:])
        error = np.max(change, where=np.isfinite(after[:, 2:]) | [True, False, False], initial=0)
        error = np.inf if np.isnan(error) else error
    return lattice, np.inf if lattice.step > needed else max(float(error), lattice.lost())


def _grow(f: LogDensity, lattice: _Lattice) -> None:
    """Push out each face of the box until nothing on it matters."""
    d, extra = lattice.log_mass.ndim, round(2 / lattice.step)
    while lattice.log_mass.size < _MOST_NODES[d]:
        matters = lattice.matters()
        pad = np.array([[matters.take(end, j).any() for end in (0, -1)] for j in range(d)]) * extra
        if not pad.any():
            return
        new = np.pad(np.zeros(matters.shape, bool), pad, constant_values=True)
        lattice.log_mass = np.pad(lattice.log_mass, pad)
        lattice.first = lattice.first - lattice.step * pad[:, 0]
        lattice.fill(f, new)


def _halve(f: LogDensity, lattice: _Lattice, everywhere: bool) -> None:
    """Halve the step. New nodes far from any that matter are left at zero mass, unless told."""
    d = lattice.log_mass.ndim
    old = (slice(None, None, 2),) * d
    finer = np.full([2 * n - 1 for n in lattice.log_mass.shape], -np.inf)
    finer[old] = lattice.log_mass
    new = np.full(finer.shape, everywhere)
    new[old] |= lattice.importance() > -_NEGLIGIBLE - 10
    new = ndimage.maximum_filter(new, size=5)
    new[old] &= finer[old] == -np.inf
    lattice.log_mass, lattice.step = finer, lattice.step / 2
    lattice.fill(f, new)
