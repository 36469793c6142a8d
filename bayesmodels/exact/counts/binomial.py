"""Counts of heads when the chance of heads is uncertain."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from bayesmodels.exact.marginal_base import MixtureMarginal, bisect
from bayesmodels.exact.marginals import Family, Tabulated

_LONGEST_TABLE = 10_000_000


def log_beta_ratio(alpha: float, beta: float, heads: int, tails: int) -> float:
    """The log probability of one sequence of flips under a Beta prior."""
    return float(special.betaln(alpha + heads, beta + tails) - special.betaln(alpha, beta))


class BetaBinomial(Family):
    """SciPy's distribution, with its masses summed once rather than for every quantile."""

    def __init__(self, n: int, alpha: float, beta: float) -> None:
        super().__init__(stats.betabinom(n, alpha, beta))
        self._n = n

    @cached_property
    def _below(self) -> np.ndarray:
        if self._n > _LONGEST_TABLE:
            raise ValueError(
                f"n must be at most {_LONGEST_TABLE:,} for cdf and ppf; got {self._n:,}"
            )
        sums = np.cumsum(self.pdf(np.arange(-1, self._n + 1)))
        return sums / sums[-1]

    def cdf(self, x: ArrayLike) -> np.ndarray:
        return np.interp(np.floor(x), np.arange(-1, self._n + 1), self._below)

    def sf(self, x: ArrayLike) -> np.ndarray:
        return 1 - self.cdf(x)

    def ppf(self, q: ArrayLike) -> np.ndarray:
        q = np.asarray(q, dtype=float)
        counts = np.where(q == 1, self._n, np.searchsorted(self._below, q * (1 - 1e-13)) - 1)
        return np.where((q >= 0) & (q <= 1), counts, np.nan)[()]


class BinomialMixture(MixtureMarginal):
    """Heads in n flips, averaged over a tabulated chance. `pdf` is the probability mass."""

    discrete = True
    pmf = MixtureMarginal.pdf

    def __init__(self, n: int, chance: Tabulated) -> None:
        self._n, self._chance = n, chance
        self._nodes, log_weights = chance.nodes()
        self._weights = np.exp(log_weights)
        # Each binomial must be wide enough to overlap those of the neighbouring nodes.
        spacing = np.diff(np.arcsin(np.sqrt(self._nodes)))[self._weights[1:] > 1e-12].max()
        if n > (most := int(0.1 / spacing**2)):
            raise ValueError(
                f"n must be at most {most:,} under this prior, which is not a Beta distribution; "
                f"got {n:,}"
            )

    def _each(self, verb: str, x: np.ndarray) -> np.ndarray:
        return getattr(stats.binom, verb.replace("pdf", "pmf"))(x, self._n, self._nodes)

    def mean(self) -> float:
        return self._n * self._chance.mean()

    def var(self) -> float:
        n, mean = self._n, self._chance.mean()
        return n * mean * (1 - mean) + n * (n - 1) * self._chance.var()

    def ppf(self, q: ArrayLike) -> np.ndarray:
        def cdf(x: np.ndarray) -> np.ndarray:
            counts, which = np.unique(x, return_inverse=True)
            return self.cdf(counts)[which]

        # Halving a power of 2 visits only whole numbers.
        q, top = np.asarray(q, dtype=float), 2.0 ** int(self._n).bit_length() - 1
        counts = np.minimum(bisect(cdf, q, np.array(-1.0), np.array(top), 1), self._n)
        return np.where((q >= 0) & (q <= 1), counts, np.nan)[()]
