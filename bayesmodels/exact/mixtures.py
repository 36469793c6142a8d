"""Mixtures of one family of SciPy's distributions, as forecasts are.

    F(y) = mean over draws s of Σₖ weights[s, k] · family.cdf(y, **parameters[s, k])

Each entry, such as one step of a forecast, has a mixture of its own.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from types import EllipsisType
from typing import Self

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike
from scipy import special, stats
from scipy.optimize import elementwise

NORMAL, LOG_NORMAL = "norm", "lognorm"
_PARTNERS = 32  # how many other draws each is paired with, in E|X − X′|

type Parameters = Mapping[str, ndarray]


@dataclass(frozen=True, eq=False)
class MixtureLaw:
    """The weights and each parameter are (draw, component, entry). Results are (..., entry)."""

    family: str  # its name in scipy.stats
    parameters: Parameters
    weights: ndarray

    @cached_property
    def _family(self) -> stats.rv_continuous | stats.rv_discrete:
        return getattr(stats, self.family)

    @property
    def discrete(self) -> bool:
        return isinstance(self._family, stats.rv_discrete)

    def _taking(self, index: slice | tuple[EllipsisType, ndarray]) -> Self:
        parameters = {name: x[index] for name, x in self.parameters.items()}
        return replace(self, parameters=parameters, weights=self.weights[index])

    def at(self, entries: ndarray) -> Self:
        """The law of some of the entries."""
        return self._taking((..., entries))

    def without_repeats(self) -> Self:
        """The same law with one draw, if all are alike."""
        alike = all((x == x[:1]).all() for x in (self.weights, *self.parameters.values()))
        return self._taking(slice(1)) if alike else self

    def proper(self) -> ndarray:
        """Whether each entry's parameters are finite and within the family's range."""
        parameters = self._finite()
        with np.errstate(invalid="ignore"):
            valid = ~np.isnan(self._family.support(**parameters)[0])
        return (valid & ~np.isnan(parameters.get("loc", 0))).all(axis=(0, 1))

    def _finite(self) -> Parameters:
        return {k: np.where(np.isfinite(x), x, np.nan) for k, x in self.parameters.items()}

    def cdf_by_draw(self, y: ndarray) -> ndarray:
        """P(Y ≤ y) under each draw, for a `y` that is (entry,) or (draw, 1, entry)."""
        with np.errstate(all="ignore"):
            if self.family == NORMAL:  # SciPy's checks take longer than the function
                each = special.ndtr((y - self.parameters["loc"]) / self.parameters["scale"])
            else:
                each = self._family.cdf(y, **self.parameters)
        return np.sum(self.weights * each, axis=1)

    def cdf(self, y: ArrayLike, /) -> ndarray:
        return self._by_row(lambda row: np.minimum(self.cdf_by_draw(row).mean(axis=0), 1), y)

    def log_density_by_draw(self, y: ndarray) -> ndarray:
        """The log density or mass of `y` under each draw."""
        density = self._family.logpmf if self.discrete else self._family.logpdf
        with np.errstate(divide="ignore"):
            return special.logsumexp(density(y, **self.parameters) + np.log(self.weights), axis=1)

    def moments_by_draw(self) -> tuple[ndarray, ndarray]:
        """The mean and the sd under each draw."""
        means, variances = self._family.stats(**self._finite())
        mean = np.sum(self.weights * means, axis=1)
        spread = np.sum(self.weights * (variances + (means - mean[:, None]) ** 2), axis=1)
        return mean, np.sqrt(spread)

    def ppf(self, q: ArrayLike, /) -> ndarray:
        return self._by_row(self._quantile, q)

    def _by_row(self, function: Callable[[ndarray], ndarray], x: ArrayLike) -> ndarray:
        entries = self.weights.shape[-1]
        x = np.asarray(x, float) + np.zeros(entries)
        return np.reshape([function(row) for row in x.reshape(-1, entries)], x.shape)

    def _quantile(self, q: ndarray) -> ndarray:
        """It lies between the least and the greatest of the components' quantiles."""
        shapes = {  # those of an HMM are the same at every entry
            name: x[..., :1] if (x == x[..., :1]).all() else x for name, x in self._finite().items()
        }
        loc, scale = shapes.pop("loc", 0), shapes.pop("scale", 1)
        each = loc + scale * self._family.ppf(q[:1] if (q == q[0]).all() else q, **shapes)
        low, high = (end(each, axis=(0, 1)) + np.zeros(len(q)) for end in (np.min, np.max))
        if not len(open_ := np.flatnonzero(low < high)):
            return low
        if self.discrete:
            while (low < high).any():
                middle = (low + high) // 2
                reached = self.cdf(middle) >= q
                low, high = np.where(reached, low, middle + 1), np.where(reached, middle, high)
            return high

        def excess(share: ndarray, i: ndarray) -> ndarray:
            return self.at(i).cdf(low[i] + share * (high - low)[i]) - q[i]

        tolerances = {"xatol": 1e-14, "xrtol": 1e-10}
        found = elementwise.find_root(excess, (-1e-3, 1.001), args=(open_,), tolerances=tolerances)
        # Rounding hides the change of sign only where the components are all but equal.
        low[open_] += np.where(found.status == -1, 0.5, found.x) * (high - low)[open_]
        return low

    def crps(self, y: ndarray) -> ndarray | None:
        """E|X − y| − E|X − X′| / 2, if the family has a formula for those.

        Among many draws, the second term pairs each with `_PARTNERS` others in place of all. That
        leaves an error well below the one that the draws have as a sample of the posterior.
        """
        if self.family == NORMAL:
            distance, mu, sd = _normal_distance, self.parameters["loc"], self.parameters["scale"]
            to_y = distance(mu, sd, y, np.zeros(1))
        elif self.family == LOG_NORMAL:
            mu, sd = np.log(self.parameters["scale"]), self.parameters["s"]
            distance, positive = _log_normal_distance, np.where(y > 0, y, 1)
            to_y = distance(mu, sd, np.log(positive), np.zeros(1))
            to_y = np.where(y > 0, to_y, np.exp(mu + sd**2 / 2) - y)
        else:
            return None
        weights, count = self.weights, len(mu)

        def between(shift: int) -> ndarray:
            """E|X − X′|, with X′ from the draw that is `shift` places on."""
            rolled = (np.roll(x, shift, 0).swapaxes(0, 1) for x in (weights, mu, sd))
            others = zip(*rolled, strict=True)
            total = sum(w[:, None] * distance(mu, sd, m[:, None], s[:, None]) for w, m, s in others)
            return np.sum(weights * total, axis=1).mean(axis=0)

        spread = between(0) / count
        if count - 1 > _PARTNERS:  # a shift makes the same pairs as its opposite does
            shifts = (np.arange(_PARTNERS // 2) + 0.5) * count / _PARTNERS
            apart = [between(shift) for shift in np.ceil(shifts).astype(int)]
        else:
            apart = [between(shift) for shift in range(1, count)]
        if apart:
            spread += np.mean(apart, axis=0) * (1 - 1 / count)
        return np.sum(weights * to_y, axis=1).mean(axis=0) - spread / 2


def _normal_distance(mu: ndarray, sd: ndarray, other_mu: ndarray, other_sd: ndarray) -> ndarray:
    """E|X − X′| for independent normal variables."""
    gap, spread = mu - other_mu, np.hypot(sd, other_sd)
    z = gap / spread
    return gap * special.erf(z / np.sqrt(2)) + spread * np.sqrt(2 / np.pi) * np.exp(-(z**2) / 2)


def _log_normal_distance(mu: ndarray, sd: ndarray, other_mu: ndarray, other_sd: ndarray) -> ndarray:
    """E|exp(X) − exp(X′)| for the same."""
    gap, spread = mu - other_mu, np.sqrt(2) * np.hypot(sd, other_sd)
    ours = np.exp(mu + sd**2 / 2) * special.erf((sd**2 + gap) / spread)
    return ours + np.exp(other_mu + other_sd**2 / 2) * special.erf((other_sd**2 - gap) / spread)
