"""Kinds of `Marginal`: SciPy's families, densities on a grid, mixtures, and arrays of these."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import integrate, interpolate, special, stats
from scipy.stats.distributions import rv_frozen

from bayesmodels.exact.domains import Interval
from bayesmodels.exact.marginal_base import (
    Marginal,
    MixtureMarginal,
    RandomState,
    Size,
    bisect,
    require_room_for_draws,
)


class Family(Marginal):
    """A SciPy distribution. For counts, `pdf` is the probability mass, as is `pmf`."""

    def __init__(self, frozen: rv_frozen) -> None:
        self._frozen = frozen
        self.discrete = hasattr(frozen, "pmf")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._frozen, name)

    def mean(self) -> np.ndarray:
        return self._frozen.mean()

    def var(self) -> np.ndarray:
        return self._frozen.var()

    def pdf(self, x: ArrayLike) -> np.ndarray:
        return self._frozen.pmf(x) if self.discrete else self._frozen.pdf(x)

    def logpdf(self, x: ArrayLike) -> np.ndarray:
        return self._frozen.logpmf(x) if self.discrete else self._frozen.logpdf(x)

    def cdf(self, x: ArrayLike) -> np.ndarray:
        return self._frozen.cdf(x)

    def sf(self, x: ArrayLike) -> np.ndarray:
        return self._frozen.sf(x)

    def ppf(self, q: ArrayLike) -> np.ndarray:
        return self._frozen.ppf(q)

    def rvs(self, size: Size = None, random_state: RandomState = None) -> np.ndarray:
        require_room_for_draws(size)
        return self._frozen.rvs(size=size, random_state=np.random.default_rng(random_state))


class Tabulated(Marginal):
    """A density known at the nodes of a grid, and interpolated in its logarithm between them.

    The grid is even in t. The value is `interval.constrain(center + scale * stretch(t))`.
    """

    def __init__(
        self, t: np.ndarray, log_mass: np.ndarray, center: float, scale: float, interval: Interval
    ) -> None:
        self._center, self._scale, self._interval = center, scale, interval
        usable = np.flatnonzero(np.isfinite(log_mass))
        span = slice(usable[0], usable[-1] + 1)
        t, log_mass = t[span], log_mass[span] - log_mass.max()
        self._moments = moments(self._value(t), log_mass)

        # Interpolate where there is mass; a spline through jumps or far tails would oscillate.
        heavy = np.flatnonzero(log_mass > -36)
        span = slice(heavy[0], heavy[-1] + 1)
        t, log_mass = t[span], log_mass[span]
        if len(t) > 6 and log_mass.min() > -36:
            self._spline = interpolate.make_interp_spline(t, log_mass, k=5)
        else:
            self._spline = interpolate.PchipInterpolator(t, np.maximum(log_mass, -700))
        self._t = np.linspace(t[0], t[-1], max(4097, 4 * len(t) - 3))
        density = np.exp(self._spline(self._t))
        below = np.maximum.accumulate(integrate.cumulative_simpson(density, x=self._t, initial=0))
        self._log_total = np.log(below[-1])
        self._below = below / below[-1]
        self._cdf = interpolate.CubicHermiteSpline(self._t, self._below, density / below[-1])

    def _value(self, t: np.ndarray) -> np.ndarray:
        return self._interval.constrain(self._center + self._scale * stretch(t))

    def _position(self, x: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The coordinates u and t of x, kept to the grid, and whether x lies on the grid."""
        x = np.asarray(x, dtype=float)
        ends = self._value(self._t[[0, -1]])
        u = self._interval.unconstrain(np.clip(x, *ends))
        t = np.clip(unstretch((u - self._center) / self._scale), self._t[0], self._t[-1])
        return u, t, ~((x < ends[0]) | (x > ends[1]))

    def mean(self) -> float:
        return self._moments[0]

    def var(self) -> float:
        return self._moments[1]

    def pdf(self, x: ArrayLike) -> np.ndarray:
        u, t, inside = self._position(x)
        log_slope = self._interval.log_slope(u) + np.log(self._scale) + log_stretch_slope(t)
        return (np.exp(self._spline(t) - self._log_total - log_slope) * inside)[()]

    def cdf(self, x: ArrayLike) -> np.ndarray:
        return np.clip(self._cdf(self._position(x)[1]), 0, 1)[()]

    def ppf(self, q: ArrayLike) -> np.ndarray:
        q = np.asarray(q, dtype=float)
        t = np.interp(q, self._below, self._t)
        step = self._t[1] - self._t[0]
        slope = np.maximum(self._cdf(t, 1), 1e-300)
        t = t - np.clip((self._cdf(t) - q) / slope, -step, step)  # one step of Newton's method
        return with_ends(self._value(t), q, self._interval.lower, self._interval.upper)

    def falls_as(self, power: float) -> None:
        """Say that the upper tail is x^−power, where the grid could not follow it far enough."""
        mean, variance = self._moments
        self._moments = mean if power > 2 else np.inf, variance if power > 3 else np.inf

    def nodes(self) -> tuple[np.ndarray, np.ndarray]:
        """Closely spaced values, and their log-probabilities, for taking expectations."""
        return self._value(self._t), special.log_softmax(self._spline(self._t))


class TabulatedMixture(MixtureMarginal):
    """Σ weights[k] · parts[k]."""

    def __init__(self, weights: np.ndarray, parts: Sequence[Tabulated]) -> None:
        self._weights, self._parts = weights, parts

    def _each(self, verb: str, x: np.ndarray) -> np.ndarray:
        return np.concatenate([getattr(part, verb)(x) for part in self._parts], axis=-1)

    def mean(self) -> np.ndarray:
        with np.errstate(invalid="ignore"):  # infinite means of both signs make no mean
            return self._weights @ [part.mean() for part in self._parts]

    def var(self) -> np.ndarray | float:
        if not np.isfinite(mean := self.mean()):
            return np.inf
        return self._weights @ [part.var() + (part.mean() - mean) ** 2 for part in self._parts]

    def falls_as(self, power: float) -> None:
        for part in self._parts:
            part.falls_as(power)

    def nodes(self) -> tuple[np.ndarray, np.ndarray]:
        """Closely spaced values, and their log-probabilities, for taking expectations."""
        values, logs = zip(*(part.nodes() for part in self._parts), strict=True)
        weighted = [x + np.log(weight) for x, weight in zip(logs, self._weights, strict=True)]
        return np.concatenate(values), np.concatenate(weighted)


class NormalMixture(MixtureMarginal):
    """Σ weights[g] · Normal(means[g], sds[g]), for each entry along the other axes."""

    def __init__(
        self, weights: np.ndarray, means: np.ndarray, sds: np.ndarray, unbounded: ArrayLike = False
    ) -> None:
        """`unbounded` marks entries whose variance is infinite, which no finite sum can show."""
        self._weights, self._unbounded = weights, unbounded
        self._means, self._sds = np.moveaxis(means, 0, -1), np.moveaxis(sds, 0, -1)

    @property
    def _shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(self._means.shape, self._sds.shape)[:-1]

    def _each(self, verb: str, x: np.ndarray) -> np.ndarray:
        """Not the ppf, which `_quantiles` does without."""
        scores = (x - self._means) / self._sds
        if verb == "cdf":
            return special.ndtr(scores)
        logs = stats.norm.logpdf(scores) - np.log(self._sds)
        return logs if verb == "logpdf" else np.exp(logs)

    def mean(self) -> np.ndarray:
        origin = self._means[..., np.argmax(self._weights)]
        return origin + (self._means - origin[..., None]) @ self._weights

    def var(self) -> np.ndarray:
        spread = self._sds**2 + (self._means - np.asarray(self.mean())[..., None]) ** 2
        return np.where(self._unbounded, np.inf, spread @ self._weights)[()]

    def _quantiles(self, q: np.ndarray) -> np.ndarray:
        inner = np.where((q > 0) & (q < 1), q, 0.5)
        candidates = self._means + self._sds * special.ndtri(inner)[..., None]
        # Bisect on a scale that is linear near the bulk and logarithmic far from it.
        heaviest = np.argmax(self._weights)
        center, scale = self._means[..., heaviest], self._sds[..., heaviest]
        low = np.arcsinh((candidates.min(axis=-1) - center) / scale)
        high = np.arcsinh((candidates.max(axis=-1) - center) / scale)
        t = bisect(lambda t: self.cdf(center + scale * np.sinh(t)), inner, low, high, 1e-12)
        return with_ends(center + scale * np.sinh(t), q, -np.inf, np.inf)


class GridMixture(NormalMixture):
    """One normal for each node of a quadrature, standing in for an integral.

    Its moments are always right. Its shape is right only while neighbouring normals overlap.
    """

    @classmethod
    def of(
        cls, weights: np.ndarray, means: np.ndarray, sds: np.ndarray, growth: float
    ) -> "GridMixture":
        """An entry has no variance if at some node its sd is `growth` times what it usually is."""
        if growth == np.inf:
            return cls(weights, means, sds)
        bulk = np.median(sds[weights > 1e-3 * weights.max()], axis=0)
        return cls(weights, means, sds, sds.max(axis=0) > growth * bulk)

    @cached_property
    def _spacing(self) -> float:
        """The widest gap between neighbouring means in the bulk, in their own sds."""
        order = np.argsort(self._means, axis=-1)
        means, sds = (
            np.take_along_axis(x, order, -1) for x in np.broadcast_arrays(self._means, self._sds)
        )
        below = np.cumsum(self._weights[order], axis=-1)[..., :-1]
        gaps = np.diff(means, axis=-1) / np.maximum(sds[..., 1:], sds[..., :-1])
        return float(np.max(gaps, where=(below > 0.02) & (below < 0.98), initial=0))

    def _each(self, verb: str, x: np.ndarray) -> np.ndarray:
        if self._spacing > 1.6:  # the density then ripples by more than a part in a thousand
            raise ValueError(
                "the quadrature's grid is too coarse for this distribution's density and "
                "quantiles, as happens far from the data; its mean and sd are right. Use "
                "exact.sample for draws"
            )
        return super()._each(verb, x)


class Stacked(Marginal):
    """Scalar marginals arranged as an array."""

    def __init__(self, entries: Sequence[Marginal], shape: tuple[int, ...]) -> None:
        self._entries, self._shape = entries, shape

    def _each(self, verb: str, x: ArrayLike) -> np.ndarray:
        shape = np.broadcast_shapes(np.shape(x), self._shape)
        x = np.broadcast_to(x, shape)
        owner = np.broadcast_to(np.arange(len(self._entries)).reshape(self._shape), shape)
        out = np.empty(shape)
        for i, entry in enumerate(self._entries):
            out[owner == i] = getattr(entry, verb)(x[owner == i])
        return out

    def mean(self) -> np.ndarray:
        return np.reshape([entry.mean() for entry in self._entries], self._shape)

    def var(self) -> np.ndarray:
        return np.reshape([entry.var() for entry in self._entries], self._shape)

    def pdf(self, x: ArrayLike) -> np.ndarray:
        return self._each("pdf", x)

    def cdf(self, x: ArrayLike) -> np.ndarray:
        return self._each("cdf", x)

    def ppf(self, q: ArrayLike) -> np.ndarray:
        return self._each("ppf", q)


def stretch(t: np.ndarray) -> np.ndarray:
    """Even steps near 0 and geometric ones past ±3, so that few nodes reach a long tail."""
    return 3 * np.sinh(t / 3)


def unstretch(z: np.ndarray) -> np.ndarray:
    return 3 * np.arcsinh(z / 3)


def log_stretch_slope(t: np.ndarray) -> np.ndarray:
    return np.log(np.cosh(t / 3))


def moments(x: np.ndarray, log_mass: np.ndarray) -> tuple[float, float]:
    """Mean and variance over a grid. A sum that is still growing at the grid's ends diverges."""
    usable = np.flatnonzero(np.isfinite(log_mass))
    weights = special.softmax(log_mass[usable])
    origin = x[usable[np.argmax(weights)]]
    offset = x[usable] - origin
    first, second = weights * np.abs(offset), weights * offset**2
    far = np.abs(offset[[0, -1]]) > 1e6 * np.abs(offset[weights > 1e-3 * weights.max()]).max()
    down, up = far & (first[[0, -1]] > 1e-6 * first.sum())
    if down or up:
        return (np.nan if down and up else np.inf if up else -np.inf), np.inf
    shift = weights @ offset
    if np.any(far & (second[[0, -1]] > 1e-6 * second.sum())):
        return origin + shift, np.inf
    return origin + shift, weights @ (offset - shift) ** 2


def with_ends(x: np.ndarray, q: np.ndarray, lower: ArrayLike, upper: ArrayLike) -> np.ndarray:
    """Quantiles x, with the ends of the support at q = 0 and 1, and NaN beyond."""
    return np.select([q == 0, q == 1, (q > 0) & (q < 1)], [lower, upper, x], np.nan)[()]


def covariance(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """That of `points`, (point, scalar), whose weights sum to 1."""
    with np.errstate(over="ignore", invalid="ignore"):  # in a scalar with no finite variance
        offsets = points - points[np.argmax(weights)]
        scaled = (offsets - weights @ offsets) * np.sqrt(weights)[:, None]
        return scaled.T @ scaled
