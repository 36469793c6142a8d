"""An exact test that ranks are uniform, and its simultaneous band for their ECDF.

The count of n uniform ranks up to each level is binomial. The statistic is the least two-sided tail
probability of any of those counts, as in Säilynoja, Bürkner and Vehtari's graphical test. The
chance that every count stays inside a band comes from a recursion over levels, with no simulation.
"""

from functools import lru_cache

import numpy as np
from scipy import stats


def _shares(levels: int) -> np.ndarray:
    return np.arange(1, levels) / levels


def counts(ranks: np.ndarray, levels: int) -> np.ndarray:
    """How many ranks are at most 0, 1, ..., levels − 2."""
    return np.cumsum(np.bincount(ranks, minlength=levels))[:-1]


@lru_cache(maxsize=2)
def _tails(n: int, levels: int) -> np.ndarray:
    """The smaller tail probability of each possible count, (level, count)."""
    possible, shares = np.arange(n + 1), _shares(levels)[:, None]
    # By symmetry the upper tails are the lower ones reversed, so mirrored counts tie exactly.
    lower = stats.binom.cdf(possible, n, shares)
    return np.minimum(lower, lower[::-1, ::-1])


def _limits(n: int, levels: int, tail: float) -> tuple[np.ndarray, np.ndarray]:
    """At each level, the least and the most counts whose tail probability exceeds `tail`."""
    allowed = _tails(n, levels) > tail
    low, high = allowed.argmax(axis=1), n - allowed[:, ::-1].argmax(axis=1)
    return low, np.where(allowed.any(axis=1), high, -1)


def _escape(n: int, low: np.ndarray, high: np.ndarray) -> float:
    """The chance that some count is outside its limits.

    Multinomial counts are independent Poisson ones, given their total. The chance of leaving at
    each level is summed, so that a tiny result keeps its digits.
    """
    levels = len(low) + 1
    step = np.trim_zeros(stats.poisson.pmf(np.arange(n + 1), n / levels), "b")
    to_end = _chances_to_end(n, levels)
    inside, first, total = np.ones(1), 0, 0.0
    for level in range(levels - 1):
        reached = np.convolve(inside, step)[: n + 1 - first]
        count = first + np.arange(len(reached))
        stays = (low[level] <= count) & (count <= high[level])
        total += reached[~stays] @ to_end[level, count[~stays]]
        if not stays.any():
            return 1.0
        inside, first = reached[stays], count[stays][0]
    return min(total, 1.0)


@lru_cache(maxsize=2)
def _chances_to_end(n: int, levels: int) -> np.ndarray:
    """The Poisson chance of going from each (level, count) to n, over that of a total of n."""
    rest = n * (1 - _shares(levels))[:, None]
    return stats.poisson.pmf(n - np.arange(n + 1), rest) / stats.poisson.pmf(n, n)


def p_value(ranks: np.ndarray, levels: int) -> float:
    """The chance that uniform ranks in 0, ..., levels − 1 stray as far as these."""
    n = len(ranks)
    least = _tails(n, levels)[np.arange(levels - 1), counts(ranks, levels)].min()
    return _escape(n, *_limits(n, levels, least))


@lru_cache(maxsize=32)
def band(n: int, levels: int, alpha: float) -> tuple[np.ndarray, np.ndarray]:
    """The limits that the counts leave exactly when their p-value is at most `alpha`."""
    tails = np.unique(np.append(_tails(n, levels), -1.0))
    safe, unsafe = 0, len(tails) - 1
    while unsafe - safe > 1:
        middle = (safe + unsafe) // 2
        if _escape(n, *_limits(n, levels, tails[middle])) <= alpha:
            safe = middle
        else:
            unsafe = middle
    return _limits(n, levels, tails[safe])
