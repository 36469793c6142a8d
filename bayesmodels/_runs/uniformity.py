"""An exact test that ranks are uniform, and its simultaneous band for their ECDF.

Of n uniform ranks in 0, ..., levels − 1, the count up to each level is binomial. The statistic is
the least tail probability of any of those counts, as in Säilynoja, Bürkner and Vehtari's graphical
test. The chance that every count stays inside a band comes from a recursion over the levels, with
no simulation. SBC tests its ranks this way, and a calibration report its PIT values.
"""

from functools import lru_cache

import numpy as np
from scipy import signal, special, stats

_MOST_LEVELS = 100
_MOST_WITHOUT_FFT = 10_000  # ranks. The FFT is faster for more, but has errors of about 1e-14


def as_ranks(values: np.ndarray) -> tuple[np.ndarray, int]:
    """Values from 0 to 1 as the numbers of equal bins, with the number of bins. NaN is left out."""
    values = values[~np.isnan(values)]
    levels = min(_MOST_LEVELS, max(len(values), 10))
    return np.searchsorted(_shares(levels), values), levels


def p_value(ranks: np.ndarray, levels: int) -> float:
    """The chance that uniform ranks have a count at least as far into its tail as these have."""
    n, counts = len(ranks), _counts(ranks, levels)
    # By symmetry the upper tails are the lower ones reversed, so mirrored counts tie exactly.
    tail = stats.binom.cdf([counts, n - counts[::-1]], n, _shares(levels)).min()
    chance = _chance_of_leaving(n, _lower_limits(n, levels, tail))
    # These bounds always hold, so they limit the FFT's error in a tiny p-value.
    return float(np.clip(chance, tail, 2 * (levels - 1) * tail))


@lru_cache(maxsize=32)
def band(n: int, levels: int, alpha: float) -> tuple[np.ndarray, np.ndarray]:
    """The least and the most counts at each level, left exactly when the p-value is ≤ `alpha`."""
    small, large = alpha / (2 * levels), 1.0  # tail probabilities on either side of the band's
    wide, narrow = _lower_limits(n, levels, small), _lower_limits(n, levels, large)
    while sum(narrow) - sum(wide) > 1 and small < (tail := (small + large) / 2) < large:
        limits = _lower_limits(n, levels, tail)
        if _chance_of_leaving(n, limits) <= alpha:
            small, wide = tail, limits
        else:
            large, narrow = tail, limits
    return np.array(wide), n - np.array(wide[::-1])


def ecdf_difference(ranks: np.ndarray, levels: int, alpha: float) -> np.ndarray:
    """The band's two limits and the ECDF, less the uniform cdf, at `levels` + 1 even points."""
    counts = np.array([*band(len(ranks), levels, alpha), _counts(ranks, levels)])
    return np.pad(counts / len(ranks) - _shares(levels), [(0, 0), (1, 1)])


def _shares(levels: int) -> np.ndarray:
    return np.arange(1, levels) / levels


def _counts(ranks: np.ndarray, levels: int) -> np.ndarray:
    """How many ranks are at most 0, 1, ..., levels − 2."""
    return np.cumsum(np.bincount(ranks, minlength=levels))[:-1]


def _lower_limits(n: int, levels: int, tail: float) -> tuple[int, ...]:
    """At each level, the least count whose lower tail probability exceeds `tail`, by bisection."""
    below, above = np.full(levels - 1, -1), np.full(levels - 1, n + 1)
    while np.any(above - below > 1):
        middle = (below + above) // 2
        exceeds = stats.binom.cdf(middle, n, _shares(levels)) > tail
        below, above = np.where(exceeds, below, middle), np.where(exceeds, middle, above)
    return tuple(above.tolist())


@lru_cache(maxsize=64)
def _chance_of_leaving(n: int, low: tuple[int, ...]) -> float:
    """The chance that some count is below its limit, or above the mirror image of the limits.

    Multinomial counts are independent Poisson ones, given their total. The chance of first leaving
    at each level is summed, so that a tiny result keeps its digits.
    """
    levels = len(low) + 1
    convolve = np.convolve if n <= _MOST_WITHOUT_FFT else signal.fftconvolve
    step = _poisson_pmf(np.arange(n + 1), n / levels)
    least_step, step = int(np.argmax(step > 0)), np.trim_zeros(step)
    inside, first, total = np.ones(1), 0, 0.0
    for level, share in enumerate(_shares(levels)):
        first += least_step
        count = np.arange(first, min(first + len(inside) + len(step) - 1, n + 1))
        reached = convolve(inside, step)[: len(count)]
        stays = (low[level] <= count) & (count <= n - low[-1 - level])
        if not stays.any():
            return 1.0
        total += reached[~stays] @ _poisson_pmf(n - count[~stays], n * (1 - share))
        inside, first = reached[stays], count[stays][0]
    return min(float(total / _poisson_pmf(n, n)), 1.0)


def _poisson_pmf(count: np.ndarray | int, mean: float) -> np.ndarray:
    """Without the checks of `stats.poisson.pmf`, which would take most of the recursion's time."""
    return np.exp(special.xlogy(count, mean) - special.gammaln(count + 1) - mean)
