"""One adaptive grid for the trapezoid rule, centred on a mode.

The grid grows until its faces hold no mass. Its step is then halved until the evidence, means and
standard deviations stop changing. The last change is reported as the error, which overstates it.
Strongly correlated unknowns get one sheared lattice each.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage, special

from bayesmodels.exact.domains import Interval
from bayesmodels.exact.integrate.modes import LogDensity, Mode, ridge_covariance
from bayesmodels.exact.marginals import Tabulated, log_stretch_slope, moments, stretch, unstretch

TOLERATED = 2e-3  # an answer with a larger error is refused
_MOST_NODES = {1: 100_000, 2: 600_000, 3: 6_000_000}  # by the number of unknowns
_NEGLIGIBLE = 27.0  # a node this many nats below the peak holds no mass that matters


class QuadratureError(ValueError):
    """Quadrature cannot reach the accuracy that is required."""


class Problem(NamedTuple):
    """What is integrated over, and how accurately."""

    intervals: Sequence[Interval]  # the range of each unknown
    names: Sequence[str]
    goal: float  # the error to aim for


@dataclass
class _Lattice:
    """Nodes u = center + shear @ stretch(t), where t runs over a box in steps of `step`."""

    intervals: Sequence[Interval]
    mode: Mode
    shear: np.ndarray
    first: np.ndarray  # the box's lowest corner
    step: float
    log_mass: np.ndarray  # the log density of t; NaN beyond the range of floating point

    def axis(self, j: int) -> np.ndarray:
        return self.first[j] + self.step * np.arange(self.log_mass.shape[j])

    def coordinates(self, t: np.ndarray) -> np.ndarray:
        return self.mode.point + stretch(t) @ self.shear.T

    def values(self, t: np.ndarray) -> np.ndarray:
        return constrain(self.intervals, self.coordinates(t))

    def positions(self, where: np.ndarray) -> np.ndarray:
        return self.first + self.step * np.argwhere(where)

    def fill(self, f: LogDensity, where: np.ndarray) -> None:
        t = self.positions(where)
        volume = log_stretch_slope(t).sum(axis=1) + np.linalg.slogdet(self.shear)[1]
        self.log_mass[where] = f(self.coordinates(t)) + volume

    def without_nan(self) -> np.ndarray:
        """`log_mass`, with NaN taken as no mass."""
        return np.where(np.isnan(self.log_mass), -np.inf, self.log_mass)

    def importance(self) -> np.ndarray:
        """Each node's share of the mass or of a variance, in nats below the peak."""
        out = self.without_nan()
        usable = out > -np.inf
        center = constrain(self.intervals, self.mode.point[None])
        spread = np.linalg.norm(self.shear, axis=1)
        width = np.abs(constrain(self.intervals, (self.mode.point + spread)[None]) - center)
        distance = np.abs(self.values(self.positions(usable)) - center) / width
        out -= out.max()
        out[usable] += 2 * np.log(np.maximum(1, distance.max(axis=1)))
        return out

    def significant(self) -> np.ndarray:
        return self.importance() > -_NEGLIGIBLE

    def marginal(self, j: int) -> np.ndarray:
        logs = self.without_nan()
        others = tuple(k for k in range(logs.ndim) if k != j)
        if not others:
            return logs
        sums = special.logsumexp(logs, axis=others)
        if (unknown := np.isnan(self.log_mass)).any():
            # Where another coordinate runs out first, a tail only seems to end. It is cut there.
            edges = np.where(ndimage.binary_dilation(unknown), logs, -np.inf).max(axis=others)
            if len(whole := np.flatnonzero(edges < sums - 5)):
                sums[: whole[0]] = sums[whole[-1] + 1 :] = -np.inf
        return sums

    def log_total(self) -> float:
        return float(special.logsumexp(self.without_nan()) + self.log_mass.ndim * np.log(self.step))

    def summary(self, j: int) -> tuple[float, float, float]:
        """The log evidence, and the mean and sd of unknown j."""
        u = self.mode.point[j] + self.shear[j, j] * stretch(self.axis(j))
        mean, variance = moments(self.intervals[j].constrain(u), self.marginal(j))
        return self.log_total(), mean, np.sqrt(variance)

    def lost(self) -> float:
        """The share of the mass, per unit of t, in nodes next to a face or to a NaN."""
        unknown = ndimage.binary_dilation(np.isnan(self.log_mass), border_value=1)
        return float(special.softmax(self.without_nan())[unknown].sum() / self.step)

    def grow(self, f: LogDensity) -> None:
        """Push out each face of the box until no node on it is significant."""
        d, extra = self.log_mass.ndim, round(2 / self.step)
        while self.log_mass.size < _MOST_NODES[d]:
            significant = self.significant()
            faces = [[significant.take(end, j).any() for end in (0, -1)] for j in range(d)]
            pad = np.array(faces) * extra
            if not pad.any():
                return
            new = np.pad(np.zeros(significant.shape, bool), pad, constant_values=True)
            self.log_mass = np.pad(self.log_mass, pad)
            self.first = self.first - self.step * pad[:, 0]
            self.fill(f, new)

    def halve(self, f: LogDensity, everywhere: bool) -> None:
        """Halve the step. New nodes far from the mass are set to zero, unless `everywhere`."""
        d = self.log_mass.ndim
        old = (slice(None, None, 2),) * d
        finer = np.full([2 * n - 1 for n in self.log_mass.shape], -np.inf)
        finer[old] = self.log_mass
        new = np.full(finer.shape, everywhere)
        new[old] |= self.importance() > -_NEGLIGIBLE - 10
        new = ndimage.maximum_filter(new, size=5)
        new[old] &= finer[old] == -np.inf
        self.log_mass, self.step = finer, self.step / 2
        self.fill(f, new)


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
        kept = main.significant()
        self.nodes = main.values(main.positions(kept))  # (node, unknown)
        self.weights = special.softmax(main.log_mass[kept])

    def coordinates(self) -> np.ndarray:
        """The nodes, with each unknown mapped to the whole line."""
        return self._lattice.coordinates(self._lattice.positions(self._lattice.significant()))

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Independent draws, (count, unknown).

        A cell is picked by its mass and a point in it at random. That alone would widen the
        posterior, so Metropolis steps against the interpolated density remove the difference.
        """
        if len(self.marginals) == 1:
            return self.marginals[0].ppf(rng.random((count, 1)))
        lattice = self._lattice
        height = lattice.without_nan() - lattice.without_nan().max()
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


def fit_grid(f: LogDensity, modes: list[Mode], problem: Problem, weight: float = 1.0) -> Grid:
    """The grid about `modes[0]`. For a part of a posterior, tolerances are divided by `weight`."""
    d, tolerated = len(problem.intervals), TOLERATED / weight
    problem = problem._replace(goal=min(problem.goal / weight, 1e-2))
    if (cov := ridge_covariance(f, modes[0])) is not None:
        sheared = [_refine(f, modes, problem, _shear(cov, j), [j]) for j in range(d)]
        lattices, error = [lattice for lattice, _ in sheared], max(e for _, e in sheared)
    else:
        lattices, error = [], np.inf
    if error > tolerated:
        lattice, error = _refine(f, modes, problem, np.diag(modes[0].widths), range(d))
        lattices = [lattice] * d
    if max(lattice.lost() for lattice in lattices) > tolerated / 100:
        raise no_decay(problem.names)
    if not error <= tolerated or (grid := Grid(lattices, error)).error > tolerated:
        raise no_convergence(problem.names)
    return grid


def _refine(
    f: LogDensity, modes: list[Mode], problem: Problem, shear: np.ndarray, watched: Sequence[int]
) -> tuple[_Lattice, float]:
    """Grow and refine one lattice. Returns it with its error for the `watched` unknowns."""
    intervals, _, goal = problem
    d, spots = len(intervals), _mode_positions(modes, shear)
    first, last = np.floor(spots.min(axis=1)) - 4, np.ceil(spots.max(axis=1)) + 4
    shape = (last - first + 1).astype(int)
    lattice = _Lattice(intervals, modes[0], shear, first, 1.0, np.empty(shape))
    lattice.fill(f, np.ones(shape, bool))
    lattice.grow(f)

    needed = resolving_step(modes, shear)
    error = np.inf
    while (error > goal or lattice.step > needed) and lattice.log_mass.size * 2**d < _MOST_NODES[d]:
        before = np.array([lattice.summary(j) for j in watched])
        lattice.halve(f, everywhere=lattice.step > needed)
        lattice.grow(f)
        after = np.array([lattice.summary(j) for j in watched])
        with np.errstate(invalid="ignore", divide="ignore"):
            change = np.abs(after - before) / np.where([True, False, False], 1, after[:, 2:])
        error = np.max(change, where=np.isfinite(after[:, 2:]) | [True, False, False], initial=0)
        error = np.inf if np.isnan(error) else error
    return lattice, np.inf if lattice.step > needed else max(float(error), lattice.lost())


def _shear(cov: np.ndarray, j: int) -> np.ndarray:
    """A square root of `cov` under which unknown j depends on axis j alone."""
    order = [j, *(k for k in range(len(cov)) if k != j)]
    shear = np.empty_like(cov)
    shear[np.ix_(order, order)] = np.linalg.cholesky(cov[np.ix_(order, order)])
    return shear


def _mode_positions(modes: list[Mode], shear: np.ndarray) -> np.ndarray:
    """Where the modes lie, (axis, mode), on a lattice about the first."""
    offsets = np.transpose([mode.point - modes[0].point for mode in modes])
    return unstretch(np.linalg.solve(shear, offsets))


def resolving_step(modes: list[Mode], shear: np.ndarray) -> float:
    """The step at which a lattice has a node within each lesser mode's width."""
    pairs = zip(modes[1:], _mode_positions(modes, shear).T[1:], strict=True)
    steps = (m.widths / np.diag(shear) / np.exp(log_stretch_slope(spot)) for m, spot in pairs)
    return min(map(np.min, steps), default=np.inf)


def constrain(intervals: Sequence[Interval], u: np.ndarray) -> np.ndarray:
    """Values (n, d), from coordinates on the whole line."""
    return np.transpose([i.constrain(column) for i, column in zip(intervals, u.T, strict=True)])


def no_convergence(names: Sequence[str]) -> QuadratureError:
    return QuadratureError(
        f"quadrature over {', '.join(names)} did not converge: the posterior has an abrupt edge, a "
        "curved ridge or widely separated modes. Fix a parameter with given(), or use smoother "
        "priors"
    )


def no_decay(names: Sequence[str]) -> QuadratureError:
    return QuadratureError(
        f"the posterior of {', '.join(names)} does not fall off in its tails, so it is improper or "
        "has mass at values too extreme for floating point, as when the model fits the data with "
        "no error at all. Give a prior that vanishes at the extremes (a Gamma or LogNormal for a "
        "scale), or fix the parameter with given()"
    )
