"""The distribution that points are drawn from: a mixture of skewed Student-t distributions."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Self

import numpy as np
from scipy import special

EXTRA_UNIFORMS = 2  # beyond one for each coordinate: the component, and the t's radius


@dataclass(frozen=True, eq=False)
class Component:
    """center + root @ sinh(arcsinh(z) + skew), where z is a standard multivariate t.

    The skew is that of Jones and Pewsey (2009). It matters because the logarithm of a scale or of
    a small probability is skewed, and a small misfit in each of many coordinates multiplies up.
    """

    center: np.ndarray
    root: np.ndarray
    skew: np.ndarray
    df: float

    @classmethod
    def matching(cls, mean: np.ndarray, cov: np.ndarray, lean: np.ndarray, df: float) -> Self:
        """With about these moments. `lean` is E[y |y|] of each whitened coordinate y."""
        skews, leans, means, sds = _moments_by_skew()
        skew = np.interp(lean, leans, skews)
        root = symmetric_root(cov) / np.interp(skew, skews, sds)
        return cls(mean - root @ np.interp(skew, skews, means), root, skew, df)

    @cached_property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and covariance that `matching` was given."""
        skews, _, means, sds = _moments_by_skew()
        root = self.root * np.interp(self.skew, skews, sds)
        return self.center + self.root @ np.interp(self.skew, skews, means), root @ root.T

    @cached_property
    def _inverse(self) -> tuple[np.ndarray, float]:
        return np.linalg.inv(self.root).T, np.linalg.slogdet(self.root)[1]

    def place(self, uniforms: np.ndarray) -> np.ndarray:
        """Points, from a uniform number for the radius and one for each coordinate."""
        radius = np.sqrt(self.df / 2 / special.gammaincinv(self.df / 2, uniforms[:, :1]))
        z = special.ndtri(uniforms[:, 1:]) * radius
        skewed = z * np.cosh(self.skew) + np.sqrt(1 + z * z) * np.sinh(self.skew)
        return self.center + skewed @ self.root.T

    def locate(self, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """|z|² at each point, and log |dz/du|."""
        inverse, log_volume = self._inverse
        z = (u - self.center) @ inverse
        if not self.skew.any():
            return np.einsum("ij,ij->i", z, z), np.full(len(u), -log_volume)
        hypotenuse = np.sqrt(1 + z * z)
        slopes = np.cosh(self.skew) - z / hypotenuse * np.sinh(self.skew)
        z = z * np.cosh(self.skew) - hypotenuse * np.sinh(self.skew)
        return np.einsum("ij,ij->i", z, z), np.log(slopes.prod(axis=1)) - log_volume

    def log_density(self, squares: np.ndarray, log_slopes: np.ndarray) -> np.ndarray:
        """From what `locate` returns."""
        d, df = len(self.center), self.df
        constant = special.gammaln((df + d) / 2) - special.gammaln(df / 2)
        constant -= d / 2 * np.log(df * np.pi)
        return constant + log_slopes - (df + d) / 2 * np.log1p(squares / df)


@dataclass(frozen=True, eq=False)
class Proposal:
    """A mixture in standard coordinates, which `origin` and `basis` turn into the density's own."""

    components: list[Component]
    shares: np.ndarray
    origin: np.ndarray
    basis: np.ndarray

    def place(self, uniforms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Points in standard coordinates, and their log density in the density's own."""
        owners = np.searchsorted(np.cumsum(self.shares)[:-1], uniforms[:, 0])
        v = np.empty((len(uniforms), len(self.origin)))
        for k, component in enumerate(self.components):
            v[owners == k] = component.place(uniforms[owners == k, 1:])
        terms = np.array([part.log_density(*part.locate(v)) for part in self.components])
        return v, mixed(terms, self.shares) - np.linalg.slogdet(self.basis)[1]

    def to_density(self, v: np.ndarray) -> np.ndarray:
        return self.origin + v @ self.basis.T

    def to_standard(self, u: np.ndarray) -> np.ndarray:
        return np.linalg.solve(self.basis, (u - self.origin).T).T

    def with_df(self, df: float) -> Self:
        return replace(self, components=[replace(part, df=df) for part in self.components])

    def defended(self, share: float) -> Self:
        """With a wide Cauchy added, which keeps the weights bounded in the far tails."""
        means, covs = map(np.array, zip(*(part.moments for part in self.components), strict=True))
        offsets = means - (mean := self.shares @ means)
        cov = np.tensordot(self.shares, covs + offsets[:, :, None] * offsets[:, None], 1)
        wide = Component(mean, 1.5 * symmetric_root(cov), np.zeros(len(mean)), 1.0)
        shares = np.r_[(1 - share) * self.shares, share]
        return replace(self, components=[*self.components, wide], shares=shares)


def mixed(log_terms: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """log Σ shares[k] exp(log_terms[k]), several times as fast as SciPy's general function."""
    top = log_terms.max(axis=0)
    return top + np.log(shares @ np.exp(log_terms - top))


def symmetric_root(cov: np.ndarray) -> np.ndarray:
    """The square root that turns the axes least, so that each keeps its own skew."""
    sds = np.sqrt(np.diag(cov))
    variances, axes = np.linalg.eigh(cov / np.outer(sds, sds))
    return sds[:, None] * (axes * np.sqrt(np.maximum(variances, 1e-15))) @ axes.T


@cache
def _moments_by_skew() -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """A table of skews, and of the lean, mean and sd that each gives a standard normal."""
    skews, z = np.linspace(-1, 1, 41), np.linspace(-8, 8, 801)
    weights, x = special.softmax(-0.5 * z**2), np.sinh(np.arcsinh(z) + skews[:, None])
    means = x @ weights
    sds = np.sqrt((x - means[:, None]) ** 2 @ weights)
    y = (x - means[:, None]) / sds[:, None]
    return skews, (y * np.abs(y)) @ weights, means, sds
