"""Marginals that are weighted sums of normal, gamma or beta densities, perhaps kept in order."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from types import EllipsisType
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import interpolate, special, stats

from bayesmodels.exact.domains import POSITIVE, REAL, UNIT, Interval
from bayesmodels.exact.marginal_base import Marginal, MixtureMarginal, bisect
from bayesmodels.exact.marginals import Tabulated, log_stretch_slope, stretch, unstretch, with_ends

type _Index = int | slice | np.ndarray | EllipsisType

_MOST_SUMMED = 3000  # a sum of more terms is tabulated, since each quantile would be slow
_CHUNK = 4096


@dataclass(frozen=True)
class Terms:
    """Many densities of one family: normal (mean, sd), gamma (shape, rate) or beta (α, β)."""

    family: Literal["normal", "gamma", "beta"]
    a: np.ndarray
    b: np.ndarray

    def __getitem__(self, index: _Index | tuple[_Index, ...]) -> "Terms":
        return replace(self, a=self.a[index], b=self.b[index])

    @property
    def interval(self) -> Interval:
        return {"normal": REAL, "gamma": POSITIVE, "beta": UNIT}[self.family]

    def evaluate(self, verb: str, *x: np.ndarray, **options: object) -> np.ndarray:
        """One of SciPy's methods, such as mean or cdf, for every term."""
        if self.family == "gamma":
            return getattr(stats.gamma, verb)(*x, self.a, scale=1 / self.b, **options)
        family = stats.norm if self.family == "normal" else stats.beta
        return getattr(family, verb)(*x, self.a, self.b, **options)

    def on_line(self, z: np.ndarray) -> np.ndarray:
        """The densities, (term, z), of the coordinate z that `interval` maps to a value."""
        a, b = self.a[:, None], self.b[:, None]
        if self.family == "normal":
            return np.exp(-0.5 * ((z - a) / b) ** 2) / (b * np.sqrt(2 * np.pi))
        if self.family == "gamma":
            return np.exp(a * (z + np.log(b)) - b * np.exp(z) - special.gammaln(a))
        return np.exp(a * special.log_expit(z) + b * special.log_expit(-z) - special.betaln(a, b))

    def extent(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """On that line: each mode, the width of its finest feature, and where its mass ends."""
        a, b = self.a, self.b
        if self.family == "normal":
            return a, b, a - 9 * b, a + 9 * b
        if self.family == "gamma":
            high = np.log((a + 9 * np.sqrt(a) + 45) / b)
            width = np.minimum(a**-0.5, 0.7)
            return np.log(np.maximum(a, 1) / b), width, np.log(a / b) - 40 / a - 9 * width, high
        mode, width = np.log(a / b), np.minimum(np.sqrt(1 / a + 1 / b), 0.7)
        return mode, width, mode - 40 / a - 9 * width, mode + 40 / b + 9 * width

    def merged(self, weights: np.ndarray) -> tuple["Terms", np.ndarray]:
        pairs, kinds = np.unique(self.a + 1j * self.b, return_inverse=True)
        return replace(self, a=pairs.real, b=pairs.imag), np.bincount(kinds, weights)


class Line:
    """Nodes that resolve every one of some terms, so that the trapezoid rule is all but exact."""

    def __init__(self, terms: Terms) -> None:
        mode, width, low, high = terms.extent()
        self.interval, self.center = terms.interval, float(np.median(mode))
        self.scale = max(float(mode.std()), float(width.min()))
        reach = (np.abs(mode - self.center) + 3 * width) / self.scale
        step = min(0.1, np.min(width / self.scale / np.hypot(1, reach / 3)) / 3)
        first, last = unstretch((np.array([low.min(), high.max()]) - self.center) / self.scale)
        if (last - first) / step > 4000:
            raise ValueError(
                "no exact posterior: a parameter's posterior is far narrower under some state "
                "sequences than under others, so no single grid can resolve it. Use narrower priors"
            )
        self.t = np.arange(first, last + step, step)
        self.z = self.center + self.scale * stretch(self.t)
        self.spacing = step * self.scale * np.exp(log_stretch_slope(self.t))

    def masses(self, terms: Terms) -> np.ndarray:
        return terms.on_line(self.z) * self.spacing

    def marginal(self, mass: np.ndarray) -> Marginal:
        logs = np.log(np.maximum(mass / mass.max(), 1e-300))
        return Tabulated(self.t, logs, self.center, self.scale, self.interval)


def weighted_sum(terms: Terms, weights: np.ndarray) -> Marginal:
    """The marginal whose density is Σ weights · terms."""
    terms, weights = terms.merged(weights / weights.sum())
    if len(weights) <= _MOST_SUMMED or terms.family == "beta":
        return Blend(terms, weights)
    line = Line(terms)
    return line.marginal(np.sum([weights[c] @ line.masses(terms[c]) for c in _chunks(weights)], 0))


def _chunks(weights: np.ndarray) -> Iterator[slice]:
    return (slice(first, first + _CHUNK) for first in range(0, len(weights), _CHUNK))


def _running_sum(size: int) -> np.ndarray:
    """The matrix that takes the masses at some nodes to the mass below each node."""
    nodes = np.arange(size)
    # Integrating the sinc interpolant up to each node converges as fast as the whole sum does.
    return 0.5 + special.sici(np.pi * (nodes - nodes[:, None]))[0] / np.pi


def _in_order(
    terms: Terms, line: Line, up_to: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each term's mass at each node, and the chances of order among those below it, and above."""
    K = terms.a.shape[1]
    masses = np.array([line.masses(terms[:, k]) for k in range(K)])
    below, above = np.ones(masses.shape), np.ones(masses.shape)
    for k in range(1, K):
        below[k] = (masses[k - 1] * below[k - 1]) @ up_to
        above[-1 - k] = (masses[-k] * above[-k]) @ up_to.T
    return masses, below, above


def ordered_moments(terms: Terms, center: float) -> np.ndarray:
    """For each product of K terms X, E[v vᵀ; X is increasing], where v = (1, X − center)."""
    K, line = terms.a.shape[1], Line(terms)
    rows, kinds = np.unique(np.hstack([terms.a, terms.b]), axis=0, return_inverse=True)
    distinct, up_to = replace(terms, a=rows[:, :K], b=rows[:, K:]), _running_sum(len(line.t))
    x, upper = line.interval.constrain(line.z) - center, np.zeros((len(rows), K + 1, K + 1))
    for chunk in _chunks(rows):
        masses, below, above = _in_order(distinct[chunk], line, up_to)
        upper[chunk, 0, 0] = (masses[0] * above[0]).sum(axis=1)
        for k in range(K):
            carried = masses[k] * below[k] * x
            upper[chunk, 0, k + 1] = (carried * above[k]).sum(axis=1)
            for later in range(k, K):
                carried = carried if later == k else carried @ up_to * masses[later]
                upper[chunk, k + 1, later + 1] = (carried * above[later]) @ x
    return (upper + np.triu(upper, 1).swapaxes(1, 2))[kinds]


class Ranking:
    """Sums of products of K independent terms, (product, K), restricted to increasing order.

    Attributes
    ----------
    chance : for each product, the probability that its terms come out in order
    marginals : the K marginals of the sum that is left
    """

    def __init__(self, terms: Terms, weights: np.ndarray) -> None:
        self._terms, self._weights, self._line = terms, weights, Line(terms)
        self._up_to = _running_sum(nodes := len(self._line.t))
        self.chance, mass = np.empty(len(weights)), np.zeros((terms.a.shape[1], nodes))
        for chunk in _chunks(weights):
            masses, in_order = self._masses_and_order(chunk)
            self.chance[chunk] = (masses[0] * in_order[0]).sum(axis=1)
            mass += weights[chunk] @ (masses * in_order)
        self.marginals = [self._line.marginal(row) for row in mass]

    def _masses_and_order(self, chunk: slice) -> tuple[np.ndarray, np.ndarray]:
        """Each term's mass at each node, and the chance that the others are in order around it."""
        masses, below, above = _in_order(self._terms[chunk], self._line, self._up_to)
        return masses, np.maximum(below, 0) * np.maximum(above, 0)

    def beside(self, k: int, alpha: np.ndarray) -> Marginal:
        """Another entry of the Dirichlet row whose ranked entry is beta term k, given its `alpha`.

        If that entry is v, the ranked one is (1 − v) times an independent beta.
        """
        key, others = self._terms.a[:, k], self._terms.b[:, k]
        rows, kinds = np.unique(np.c_[alpha, key, others - alpha], axis=0, return_inverse=True)
        in_order = np.zeros((len(rows), len(self._line.t)))
        for chunk in _chunks(self._weights):
            chances = self._masses_and_order(chunk)[1][k]
            np.add.at(in_order, kinds[chunk], self._weights[chunk, None] * chances)
        own = Terms("beta", rows[:, 0], rows[:, 1] + rows[:, 2])
        share = Terms("beta", rows[:, 1], rows[:, 2])
        outer, inner, line = Line(own), Line(share), self._line
        logs = special.log_expit(-outer.z)[:, None] + special.log_expit(inner.z)
        z = logs - np.log(np.maximum(-np.expm1(logs), 1e-300))
        t = np.clip(unstretch((z - line.center) / line.scale), line.t[0], line.t[-1])
        design = interpolate.make_interp_spline(line.t, in_order.T, k=5)
        basis = interpolate.BSpline.design_matrix(t.ravel(), design.t, 5)
        parts = zip(outer.masses(own), design.c.T, inner.masses(share), strict=True)
        mass = [first * ((basis @ c).reshape(t.shape) @ second) for first, c, second in parts]
        return outer.marginal(np.sum(mass, axis=0))


class Blend(MixtureMarginal):
    """A weighted sum of few enough terms to evaluate as it stands."""

    def __init__(self, terms: Terms, weights: np.ndarray) -> None:
        self._terms, self._weights = terms, weights

    def mean(self) -> float:
        return self._terms.evaluate("mean") @ self._weights

    def var(self) -> float:
        offsets = self._terms.evaluate("mean") - self.mean()
        return (self._terms.evaluate("var") + offsets**2) @ self._weights

    def _each(self, verb: str, x: np.ndarray) -> np.ndarray:
        return self._terms.evaluate(verb, x)

    def _quantiles(self, q: np.ndarray) -> np.ndarray:
        interval, (_, _, lows, highs) = self._terms.interval, self._terms.extent()
        low, high = lows.min(), highs.max()
        z = bisect(lambda z: self.cdf(interval.constrain(z)), q, low, high, (high - low) / 2**56)
        return with_ends(interval.constrain(z), q, interval.lower, interval.upper)


class Affine(Marginal):
    """shift + scale · X. With no X, it is the number `shift` for certain."""

    def __init__(self, shift: float, scale: float = 0.0, inner: Marginal | None = None) -> None:
        self._shift, self._scale, self._inner = shift, scale, inner

    def _back(self, x: ArrayLike) -> np.ndarray:
        return (np.asarray(x, float) - self._shift) / self._scale

    def mean(self) -> float:
        return self._shift + (0.0 if self._inner is None else self._scale * self._inner.mean())

    def var(self) -> float:
        return 0.0 if self._inner is None else self._scale**2 * self._inner.var()

    def pdf(self, x: ArrayLike) -> np.ndarray:
        if self._inner is None:
            return np.where(np.equal(x, self._shift), np.inf, 0.0)[()]
        return self._inner.pdf(self._back(x)) / abs(self._scale)

    def cdf(self, x: ArrayLike) -> np.ndarray:
        if self._inner is None:
            return np.greater_equal(x, self._shift) * 1.0
        return (self._inner.cdf if self._scale > 0 else self._inner.sf)(self._back(x))

    def ppf(self, q: ArrayLike) -> np.ndarray:
        q = np.asarray(q, float)
        if self._inner is None:
            return np.where((q >= 0) & (q <= 1), self._shift, np.nan)[()]
        return self._shift + self._scale * self._inner.ppf(q if self._scale > 0 else 1 - q)
