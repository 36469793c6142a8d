"""Splitting a density with distant modes into one part for each, and joining the parts' grids.

One grid cannot resolve narrow modes that lie far apart. Smooth weights that sum to 1 everywhere (a
partition of unity) give each a density of its own, which one grid can. Modes that overlap stay
together: a part's grid is made for its own modes, and could miss the part's share of another.
"""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from scipy import special
from scipy.sparse.csgraph import connected_components

from bayesmodels.exact.integrate.grid import (
    TOLERATED,
    Grid,
    Problem,
    QuadratureError,
    fit_grid,
    no_convergence,
    resolving_step,
)
from bayesmodels.exact.integrate.modes import LogDensity, Mode, find_modes, ridge_covariance
from bayesmodels.exact.marginals import TabulatedMixture

_DF = 16.0  # of the Student-t kernels: near normal at a mode, and gradual far from it

type WeightedPoints = tuple[np.ndarray, np.ndarray]  # coordinates (n, d), and n masses


class Partition:
    """A point is shared among the modes in proportion to a Student-t kernel about each.

    Each kernel is as high as its mode, which puts the borders in the valleys. With `halfway`, the
    kernels have equal tails instead, which puts the borders halfway between narrow modes.
    """

    def __init__(self, f: LogDensity, modes: Sequence[Mode], halfway: bool = False) -> None:
        self._f, self._modes = f, modes
        self._inv_roots = [np.linalg.inv(_root(f, mode)) for mode in modes]
        self._heights = [
            (_DF / len(inverse) + 1) * np.linalg.slogdet(inverse)[1] if halfway else mode.height
            for mode, inverse in zip(modes, self._inv_roots, strict=True)
        ]

    def groups(self, least_log_mass: float) -> list[np.ndarray]:
        """The modes' numbers, in groups. None has more than this mass at another group's modes."""
        d = len(self._modes[0].point)
        around = np.vstack([size * np.eye(d) for size in (-4, -2, 0, 2, 4)])
        linked = []
        for mode in self._modes:
            u = mode.point + around * mode.widths
            heights = np.fmax.reduce(self._f(u) + self._log_shares(u), axis=1)
            linked.append(heights + np.log(mode.widths).sum() > least_log_mass)
        count, labels = connected_components(np.array(linked), directed=False)
        return [np.flatnonzero(labels == label) for label in range(count)]

    def part(self, group: np.ndarray) -> LogDensity:
        """The log density times the share of a group of modes."""
        if len(group) == len(self._modes):
            return self._f
        return lambda u: self._f(u) + np.logaddexp.reduce(self._log_shares(u)[group], axis=0)

    def modes(self, group: np.ndarray, least_log_mass: float) -> list[Mode]:
        """A part's modes: its group's, and any that its share has in the tail of another mode."""
        part, own = self.part(group), [self._modes[k] for k in group]
        others = [mode for k, mode in enumerate(self._modes) if k not in group]
        if not others:
            return own
        d, sizes = len(own[0].point), 2.0 ** np.arange(1, 24, 0.5)
        around = np.vstack([size * np.eye(d) for size in np.r_[sizes, -sizes]])
        u = np.vstack([mode.point + around * mode.widths for mode in others])
        volumes = [np.log(mode.widths * abs(around).max(1)[:, None]).sum(1) for mode in others]
        starts = u[part(u) + np.concatenate(volumes) > least_log_mass]
        return find_modes(part, starts, known=own) if len(starts) else own

    def unseen(self, groups: Sequence[np.ndarray], parts: Sequence[WeightedPoints]) -> float:
        """The mass that the parts' grids count twice or not at all, as far as their borders show.

        A narrow mode leaves a narrow dip in a wide mode's part, which the wide grid can miss at
        every step size. But the mass on a border can be summed from either side, and the two sums
        must agree.
        """
        borders = []
        for u, masses in parts:
            on_modes = np.exp(self._log_shares(u)) @ masses
            borders.append([on_modes[group].sum() for group in groups])
        # Such a dip holds about `_DF` times the mass of its border.
        return float(_DF * np.abs(np.subtract(borders, np.transpose(borders))).sum())

    def _log_shares(self, u: np.ndarray) -> np.ndarray:
        kernels = []
        for mode, inverse, height in zip(self._modes, self._inv_roots, self._heights, strict=True):
            squares = np.sum(((u - mode.point) @ inverse.T) ** 2, axis=1)
            kernels.append(height - (_DF + u.shape[1]) / 2 * np.log1p(squares / _DF))
        return special.log_softmax(kernels, axis=0)


def _root(f: LogDensity, mode: Mode) -> np.ndarray:
    """A square root of the covariance at a mode: along the axes, unless it lies on a ridge."""
    cov = ridge_covariance(f, mode)
    return np.diag(mode.widths) if cov is None else np.linalg.cholesky(cov)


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


def fit_grids(f: LogDensity, modes: list[Mode], problem: Problem) -> Quadrature:
    """Grids for the modes that matter: one if it can resolve them all, and otherwise several.

    The posterior is split in its valleys or, if that does better, halfway between its modes.
    """
    modes = [mode for mode in modes if _importance(mode, modes[0]) > problem.goal / 100]
    if resolving_step(modes, np.diag(modes[0].widths)) >= 0.25:
        return fit_grid(f, modes, problem)
    best = _split(Partition(f, modes), modes, problem)
    if isinstance(best, JoinedGrids) and best.unseen > problem.goal:
        with suppress(QuadratureError):
            other = _split(Partition(f, modes, halfway=True), modes, problem)
            best = other if other.error < best.error else best
        if best.error > TOLERATED:
            raise no_convergence(problem.names)
    return best


def _split(partition: Partition, modes: list[Mode], problem: Problem) -> Quadrature:
    """One grid for each group of overlapping modes or, if it cannot resolve them, for each mode."""
    slight = problem.goal / 100
    least = modes[0].log_mass + np.log(slight)

    def grid(group: np.ndarray) -> Grid:
        own = [m for m in partition.modes(group, least) if _importance(m, modes[0]) > slight]
        if not own:  # as where the density has jumps
            raise no_convergence(problem.names)
        weight = min(1.0, max(_importance(mode, modes[0]) for mode in own))
        return fit_grid(partition.part(group), _best_center_first(own), problem, weight)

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
    """Reordered to begin with the mode about which the coarsest grid resolves all the others."""
    orders = ([*modes[k:], *modes[:k]] for k in range(len(modes)))
    return max(orders, key=lambda order: resolving_step(order, np.diag(order[0].widths)))


def _importance(mode: Mode, main: Mode) -> float:
    """Roughly what a mode adds to the main one's mass or variance, as a share of that."""
    distance = np.max(np.abs(mode.point - main.point) / main.widths)
    return float(np.exp(mode.log_mass - main.log_mass) * max(1, distance) ** 2)
