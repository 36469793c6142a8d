"""Splitting a density with distant modes into one part for each, and joining the parts' marginals.

One grid cannot resolve narrow modes that lie far apart. Smooth weights that sum to 1 everywhere (a
partition of unity) give each a density of its own, which one grid can. Modes that overlap stay
together: a part's grid is made for its own modes, and could miss the part's share of another.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
from scipy.sparse.csgraph import connected_components

from bayesmodels.exact.integrate.modes import LogDensity, Mode, covariance, find_modes
from bayesmodels.exact.marginals import Marginal, Tabulated
from bayesmodels.exact.regression.student import invert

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
        """A part's modes: its group's, and any island that it gets in the tail of another."""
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

        A narrow mode cuts a notch in a wide one's part, and the wide grid can step over it at every
        halving. But the mass on a border can be summed from either side, and the sums must agree.
        """
        borders = []
        for u, masses in parts:
            on_modes = np.exp(self._log_shares(u)) @ masses
            borders.append([on_modes[group].sum() for group in groups])
        # A notch holds about `_DF` times the mass of its border.
        return float(_DF * np.abs(np.subtract(borders, np.transpose(borders))).sum())

    def _log_shares(self, u: np.ndarray) -> np.ndarray:
        kernels = []
        for mode, inverse, height in zip(self._modes, self._inv_roots, self._heights, strict=True):
            squares = np.sum(((u - mode.point) @ inverse.T) ** 2, axis=1)
            kernels.append(height - (_DF + u.shape[1]) / 2 * np.log1p(squares / _DF))
        return special.log_softmax(kernels, axis=0)


def _root(f: LogDensity, mode: Mode) -> np.ndarray:
    """A square root of the covariance at a mode: along the axes, unless it lies on a ridge."""
    cov = covariance(f, mode) if len(mode.point) > 1 else None
    if cov is None or np.max(np.sqrt(np.diag(cov)) / mode.widths) < 3:
        return np.diag(mode.widths)
    return np.linalg.cholesky(cov)


class TabulatedMixture(Marginal):
    """Σ weights[k] · parts[k]."""

    def __init__(self, weights: np.ndarray, parts: Sequence[Tabulated]) -> None:
        self._weights, self._parts = weights, parts

    def _average(self, values: Sequence[ArrayLike]) -> np.ndarray:
        with np.errstate(invalid="ignore"):  # infinite means of both signs make no mean
            return np.tensordot(self._weights, np.array(values), 1)[()]

    def mean(self) -> np.ndarray:
        return self._average([part.mean() for part in self._parts])

    def var(self) -> np.ndarray | float:
        if not np.isfinite(mean := self.mean()):
            return np.inf
        return self._average([part.var() + (part.mean() - mean) ** 2 for part in self._parts])

    def pdf(self, x: ArrayLike) -> np.ndarray:
        return self._average([part.pdf(x) for part in self._parts])

    def cdf(self, x: ArrayLike) -> np.ndarray:
        return np.minimum(self._average([part.cdf(x) for part in self._parts]), 1)

    def ppf(self, q: ArrayLike) -> np.ndarray:
        each = np.array([part.ppf(q) for part in self._parts])
        low, high = each.min(axis=0), each.max(axis=0)
        return np.where(low == high, low, invert(self, q, low, high))[()]

    def nodes(self) -> tuple[np.ndarray, np.ndarray]:
        """Closely spaced values, and their log-probabilities, for taking expectations."""
        values, logs = zip(*(part.nodes() for part in self._parts), strict=True)
        weighted = [x + np.log(weight) for x, weight in zip(logs, self._weights, strict=True)]
        return np.concatenate(values), np.concatenate(weighted)
