"""What every exact marginal and predictive distribution offers."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import ArrayLike

from bayesmodels.exact.blockwise import Size, in_blocks, require_room_for_draws

type RandomState = int | np.random.Generator | np.random.SeedSequence | None


class Marginal(ABC):
    """A one-dimensional distribution, or an array of them, with SciPy's methods.

    An exact posterior gives one for each parameter, as ``exact["theta"]``. An array is treated
    entry by entry: arguments are broadcast against its shape, and dependence between entries is
    ignored. Results are arrays, or floats where they have no axes.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> theta = bm.Coin().posterior("HHT")["theta"]  # Beta(3, 2)
    >>> print(f"{theta.mean():.2f} ± {theta.std():.2f}")
    0.60 ± 0.20
    >>> print(theta.cdf([0.5, 1]).round(4))
    [0.3125 1.    ]
    >>> print("{:.2f} to {:.2f}".format(*theta.interval(0.9)))
    0.25 to 0.90
    >>> theta.rvs(1000, random_state=1).shape
    (1000,)
    """

    @abstractmethod
    def mean(self) -> np.ndarray | float:
        """The mean, E[X]. It is infinite or NaN where it does not exist."""

    @abstractmethod
    def var(self) -> np.ndarray | float:
        """The variance, E[(X − E[X])²]. It is infinite where the tails are too heavy for one."""

    @abstractmethod
    def pdf(self, x: ArrayLike) -> np.ndarray:
        """The density or, for counts, the probability P(X = x). Shapes are as for `cdf`."""

    @abstractmethod
    def cdf(self, x: ArrayLike) -> np.ndarray:
        """The cumulative distribution function, P(X ≤ x).

        Parameters
        ----------
        x : array_like
            Values of the variable.

        Returns
        -------
        numpy.ndarray
            Probabilities, in the shape of `x` broadcast against that of the distribution.
        """

    @abstractmethod
    def ppf(self, q: ArrayLike) -> np.ndarray:
        """The quantile function: the least x for which P(X ≤ x) ≥ q.

        Parameters
        ----------
        q : array_like
            Probabilities, from 0 to 1.

        Returns
        -------
        numpy.ndarray
            Quantiles, in the shape of `q` broadcast against that of the distribution.
        """

    def std(self) -> np.ndarray | float:
        """The standard deviation, the square root of `var`."""
        return np.sqrt(self.var())

    def median(self) -> np.ndarray:
        """The median, ``ppf(0.5)``."""
        return self.ppf(0.5)

    def logpdf(self, x: ArrayLike) -> np.ndarray:
        """The natural logarithm of `pdf`."""
        with np.errstate(divide="ignore"):
            return np.log(self.pdf(x))

    def sf(self, x: ArrayLike) -> np.ndarray:
        """The survival function, P(X > x). Shapes are as for `cdf`."""
        return 1 - self.cdf(x)

    def interval(self, confidence: float) -> tuple[np.ndarray, np.ndarray]:
        """The equal-tailed interval.

        Parameters
        ----------
        confidence : float
            The probability c that the interval holds, from 0 to 1.

        Returns
        -------
        lower, upper : numpy.ndarray
            The quantiles at (1 − c) / 2 and (1 + c) / 2.
        """
        return self.ppf((1 - confidence) / 2), self.ppf((1 + confidence) / 2)

    def rvs(self, size: Size = None, random_state: RandomState = None) -> np.ndarray:
        """Random draws. For joint draws of the parameters, use the posterior's `sample`.

        Parameters
        ----------
        size : int or tuple of int, optional
            The shape of the result, which must end in that of the distribution. By default there
            is one draw of each entry.
        random_state : int or numpy.random.Generator, optional
            The seed.

        Returns
        -------
        numpy.ndarray
            Independent draws.
        """
        require_room_for_draws(size)
        entries = np.shape(self.mean())
        levels = np.random.default_rng(random_state).random(entries if size is None else size)
        return in_blocks(self.ppf, levels, entries, 1)

    def __repr__(self) -> str:
        with np.printoptions(precision=6, threshold=8):
            return f"Marginal(mean={np.asarray(self.mean())}, sd={np.asarray(self.std())})"


def invert(marginal: Marginal, q: ArrayLike, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The least x between `low` and `high` at which the cdf reaches q, to the last bit."""
    inside = np.isfinite(low) & np.isfinite(high)
    ends = np.where(np.asarray(q) == 0, low, high)
    low, high = np.where(inside, np.nextafter(low, -np.inf), 0), np.where(inside, high, 0)
    least = 1e-25 * (high - low)
    while np.any((low < (middle := low / 2 + high / 2)) & (middle < high) & (high - low > least)):
        short = marginal.cdf(middle) < q
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    return np.where(inside, high, ends)[()]
