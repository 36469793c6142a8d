"""What every exact marginal and predictive distribution offers, and what mixtures share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayesmodels._input.room import require_room

type RandomState = int | np.random.Generator | np.random.SeedSequence | None
type Size = int | tuple[int, ...] | None
type Verb = Callable[[np.ndarray], np.ndarray]

BLOCK = 2**22  # how many numbers one temporary array may hold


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
        return _in_blocks(self.ppf, levels, entries, 1)

    def __repr__(self) -> str:
        with np.printoptions(precision=6, threshold=8):
            return f"Marginal(mean={np.asarray(self.mean())}, sd={np.asarray(self.std())})"


class MixtureMarginal(Marginal):
    """Σ weights[k] · component k. Each value makes a term for each k, so work goes in blocks."""

    _weights: np.ndarray

    @property
    def _shape(self) -> tuple[int, ...]:
        """The shape of the array of distributions."""
        return ()

    @abstractmethod
    def _each(self, verb: str, x: np.ndarray) -> np.ndarray:
        """The components' pdf, logpdf, cdf or ppf, along the last axis, where x has length 1."""

    def _in_blocks(self, verb: Verb, x: ArrayLike) -> np.ndarray:
        return _in_blocks(verb, x, self._shape, len(self._weights))

    def pdf(self, x: ArrayLike) -> np.ndarray:
        return self._in_blocks(lambda x: self._each("pdf", x[..., None]) @ self._weights, x)

    def logpdf(self, x: ArrayLike) -> np.ndarray:
        return self._in_blocks(
            lambda x: special.logsumexp(self._each("logpdf", x[..., None]), -1, self._weights), x
        )

    def cdf(self, x: ArrayLike) -> np.ndarray:
        sums = self._in_blocks(lambda x: self._each("cdf", x[..., None]) @ self._weights, x)
        return np.minimum(sums, 1)

    def ppf(self, q: ArrayLike) -> np.ndarray:
        return self._in_blocks(self._quantiles, q)

    def _quantiles(self, q: np.ndarray) -> np.ndarray:
        each = self._each("ppf", q[..., None])
        return invert(self, q, each.min(axis=-1), each.max(axis=-1))


def require_room_for_draws(size: Size) -> None:
    """Refuse a `size=` of SciPy's kind whose draws would pass the limit."""
    count = 1 if size is None else math.prod(int(n) for n in np.ravel(size))
    require_room(count, f"{count:,} draws", "lower size")


def _in_blocks(verb: Verb, x: ArrayLike, entries: tuple[int, ...], cost: int) -> np.ndarray:
    """`verb(x)`, for distributions shaped `entries` that take `cost` numbers for each value."""
    shape = np.broadcast_shapes(np.shape(x), entries)
    count = math.prod(shape)
    if count * cost <= BLOCK:
        return verb(np.asarray(x, float))
    require_room(count, f"the values at {count:,} points", "pass them in parts")
    entries = shape[len(shape) - len(entries) :] if math.prod(entries) > 1 else ()
    rows, step = np.broadcast_to(x, shape).reshape(-1, *entries), BLOCK // cost
    step = max(1, step // math.prod(entries))
    out = np.empty(rows.shape)
    for start in range(0, len(rows), step):
        out[start : start + step] = verb(np.asarray(rows[start : start + step], float))
    return out.reshape(shape)[()]


def invert(marginal: Marginal, q: ArrayLike, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The least x between `low` and `high` at which the cdf reaches q, to the last bit."""
    inside = np.isfinite(low) & np.isfinite(high) & (low < high)
    ends = np.where(np.asarray(q) == 0, low, high)
    low, high = np.where(inside, np.nextafter(low, -np.inf), 0), np.where(inside, high, 0)
    return np.where(inside, bisect(marginal.cdf, q, low, high, 1e-25 * (high - low)), ends)[()]


def bisect(
    cdf: Verb, q: ArrayLike, low: np.ndarray, high: np.ndarray, tolerance: ArrayLike
) -> np.ndarray:
    """The least x above `low` at which `cdf` reaches q, or else `high`."""
    while np.any((low < (mid := low / 2 + high / 2)) & (mid < high) & (high - low > tolerance)):
        short = cdf(mid) < q
        low, high = np.where(short, mid, low), np.where(short, high, mid)
    return high
