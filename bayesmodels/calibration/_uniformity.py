"""Whether PIT values are uniform: one test, and the band that draws it."""

from typing import NamedTuple

import numpy as np
from scipy import stats

_MOST_POINTS = 100


class Uniformity(NamedTuple):
    points: np.ndarray
    ecdf: np.ndarray
    low: np.ndarray  # uniform values stay within these at all points together
    high: np.ndarray
    p_value: float  # below 1 − prob just when the ECDF leaves the band, but for ties


def uniformity(values: np.ndarray, prob: float, draws: int, rng: np.random.Generator) -> Uniformity:
    """The statistic is the least binomial tail probability of the ECDF over a grid of points.

    Simulating counts on the grid, rather than values, makes the cost independent of their number.
    """
    n = len(values)
    cells = min(_MOST_POINTS, max(n, 10))
    points = np.arange(1, cells) / cells
    counts = np.searchsorted(np.sort(values), points, side="right")
    simulated = rng.multinomial(n, np.full(cells, 1 / cells), draws).cumsum(axis=1)[:, :-1]
    both = np.vstack([counts, simulated])
    tails = np.minimum(stats.binom.cdf(both, n, points), stats.binom.sf(both - 1, n, points))
    least = tails.min(axis=1)
    level = np.quantile(least[1:], 1 - prob, method="lower") * (1 - 1e-9)
    low, high = stats.binom.ppf(level, n, points), stats.binom.isf(level, n, points)
    p_value = np.mean(least <= least[0] * (1 + 1e-9))
    return Uniformity(points, counts / n, low / n, high / n, float(p_value))
