"""A distribution known through weighted points: its marginals, and the errors of its averages."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike
from scipy import interpolate, special, stats

from bayesmodels.exact.marginal_base import BLOCK, Marginal

_SCORES = np.linspace(-4, 4, 33)  # the normal scores of the quantiles that shape a density
_ROUNDING = 1e-13  # a spread this small beside the mean is rounding error about a constant


@dataclass(frozen=True, eq=False)
class Cloud:
    """Weighted points, in batches that are independent of each other."""

    values: np.ndarray  # (scalar, point)
    weights: np.ndarray  # summing to 1
    batches: np.ndarray  # each point's, in rising order from 0

    def errors(self, terms: np.ndarray) -> np.ndarray:
        """The standard error of the weighted mean of each row of `terms`."""
        sums = np.array([terms[..., rows] @ self.weights[rows] for rows in self._slices]).T
        totals = np.array([self.weights[rows].sum() for rows in self._slices])
        misses = sums - sums.sum(axis=-1, keepdims=True) * totals
        return np.sqrt(np.sum(misses**2, axis=-1) * len(totals) / (len(totals) - 1))

    @cached_property
    def _slices(self) -> list[slice]:
        edges = np.searchsorted(self.batches, np.arange(self.batches[-1] + 2))
        return [slice(*ends) for ends in pairwise(edges.tolist())]

    def tally(self, scalar: int) -> "Cloud":
        """The distinct values of one scalar, each with all of its weight."""
        values, places = np.unique(self.values[scalar], return_inverse=True)
        return Cloud(
            values[None], np.bincount(places, self.weights), np.zeros(len(values), np.int8)
        )

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Independent draws, (count, scalar)."""
        return self.values[:, rng.choice(len(self.weights), count, p=self.weights)].T


def weighted_moments(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and sd of each row. A constant has its own value, and an sd of exactly 0."""
    means, sds = np.empty((2, len(values)))
    origin, step = values[:, np.argmax(weights)], max(1, BLOCK // 16 // values.shape[1])
    with np.errstate(invalid="ignore", over="ignore"):
        for rows in (slice(i, i + step) for i in range(0, len(values), step)):
            offsets = values[rows] - origin[rows, None]
            offsets -= (shift := offsets @ weights)[:, None]
            means[rows], sds[rows] = origin[rows] + shift, np.sqrt(offsets**2 @ weights)
    constant = sds <= _ROUNDING * np.abs(means)
    return np.where(constant, origin, means), np.where(constant, 0, sds)


class Weighted(Marginal):
    """One scalar, from its weighted values. Its mean and sd are given, and NaN if not known."""

    def __init__(self, cloud: Cloud, scalar: int, mean: float, sd: float, discrete: bool) -> None:
        self._cloud, self._scalar, self._mean, self._sd = cloud, scalar, mean, sd
        self.discrete = discrete or sd == 0

    def _sorted(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct values, and the probability of each or less."""
        if self._sd == 0:
            return np.array([self._mean]), np.ones(1)
        order = np.argsort(values := self._cloud.values[self._scalar])
        values, below = values[order], np.cumsum(self._cloud.weights[order])
        last = np.r_[values[1:] != values[:-1], True]
        return values[last], below[last] / below[-1]

    @cached_property
    def _table(self) -> tuple[np.ndarray, np.ndarray]:
        """`_sorted`, thinned to a few thousand steps that keep every atom and both tails."""
        values, below = self._sorted()
        if len(values) <= 2**14:
            return values, below
        levels = np.r_[np.linspace(0, 1, 2**14), special.ndtr(np.linspace(-7, 7, 2**11))]
        kept = np.minimum(np.searchsorted(below, levels), len(below) - 1)
        kept = np.unique(np.r_[kept, np.maximum(kept - 1, 0), len(below) - 1])
        return values[kept], below[kept]

    @cached_property
    def _score_curve(self) -> interpolate.PchipInterpolator:
        """The normal score of the cdf, as a smooth function of the value."""
        x, first = np.unique(self.ppf(special.ndtr(_SCORES)), return_index=True)
        return interpolate.PchipInterpolator(x, _SCORES[first], extrapolate=False)

    def mean(self) -> float:
        return self._mean

    def var(self) -> float:
        return self._sd**2

    def pdf(self, x: ArrayLike) -> np.ndarray:
        x = np.asarray(x, dtype=float)
        if self.discrete or len(self._table[0]) < 100:
            return self.cdf(x) - self.cdf(np.nextafter(x, -np.inf))
        curve = self._score_curve
        return np.where(np.isnan(x), x, np.nan_to_num(stats.norm.pdf(curve(x)) * curve(x, 1)))[()]

    def cdf(self, x: ArrayLike) -> np.ndarray:
        (values, below), x = self._table, np.asarray(x, dtype=float)
        return np.where(np.isnan(x), x, np.r_[0, below][np.searchsorted(values, x, "right")])[()]

    def ppf(self, q: ArrayLike) -> np.ndarray:
        (values, below), q = self._table, np.asarray(q, dtype=float)
        places = np.minimum(np.searchsorted(below, q), len(values) - 1)
        return np.where((q >= 0) & (q <= 1), values[places], np.nan)[()]
