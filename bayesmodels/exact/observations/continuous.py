"""Distributions of real numbers."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special, stats

from bayesmodels.exact.observations.base import Distribution, weighted_mean

_LARGE_DF = 200


@dataclass(frozen=True)
class Normal(Distribution):
    mu: np.ndarray
    sd: np.ndarray
    scipy_name = "norm"

    def log_density(self, y: np.ndarray) -> np.ndarray:
        return -0.5 * ((y - self.mu) / self.sd) ** 2 - np.log(self.sd * np.sqrt(2 * np.pi))

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return special.ndtr((y - self.mu) / self.sd)

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        return rng.normal(self.mu, self.sd, shape)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        return self.mu, self.sd**2

    @classmethod
    def estimate(cls, y: np.ndarray, weights: np.ndarray) -> Self:
        mu = weighted_mean(y, weights)
        return cls(mu, np.sqrt(weighted_mean((y - mu[..., None]) ** 2, weights)))

    def pymc_arguments(self) -> dict[str, np.ndarray]:
        return {"mu": self.mu, "sigma": self.sd}

    def scipy_arguments(self) -> dict[str, np.ndarray]:
        return {"loc": self.mu, "scale": self.sd}


@dataclass(frozen=True)
class MvNormal(Distribution):
    """An observation is a vector along the last axis, with one density and one CDF value."""

    mu: np.ndarray
    cov: np.ndarray  # with one more axis at the end
    multivariate = True
    scipy_name = "norm"

    def log_density(self, y: np.ndarray) -> np.ndarray:
        root = np.linalg.cholesky(self.cov)
        z = np.linalg.solve(root, (y - self.mu)[..., None])[..., 0]
        return np.sum(stats.norm.logpdf(z) - np.log(np.linalg.diagonal(root)), axis=-1)

    def cdf(self, y: np.ndarray) -> np.ndarray:
        """By SciPy's numerical integration, whose error is about 1e-5."""
        each = np.vectorize(stats.multivariate_normal.cdf, signature="(n),(n),(n,n)->()")
        return each(y, self.mu, self.cov)

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        return self.mu + (np.linalg.cholesky(self.cov) @ rng.standard_normal((*shape, 1)))[..., 0]

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        return self.mu, np.linalg.diagonal(self.cov)

    @classmethod
    def estimate(cls, y: np.ndarray, weights: np.ndarray) -> Self:
        """From y as (entry, observation). It has no correlations, which could make it singular."""
        normal = Normal.estimate(y, weights[..., None, :])
        return cls(normal.mu, normal.sd[..., None] ** 2 * np.eye(len(y)))

    def pymc_arguments(self) -> dict[str, np.ndarray]:
        return {"mu": self.mu, "cov": self.cov}

    def scipy_arguments(self) -> dict[str, np.ndarray]:
        return {"loc": self.mu, "scale": np.sqrt(np.linalg.diagonal(self.cov))}


@dataclass(frozen=True)
class StudentT(Distribution):
    mu: np.ndarray
    sd: np.ndarray  # the scale, which is less than the standard deviation
    df: np.ndarray
    scipy_name = "t"

    def log_density(self, y: np.ndarray) -> np.ndarray:
        """Written so that it keeps its digits as it nears the normal."""
        df, large = self.df, np.maximum(self.df, _LARGE_DF) ** -1.0
        exact = np.log(special.poch(df / 2, 0.5) / np.sqrt(df / 2))
        series = -large / 4 + large**3 / 24 - large**5 / 20
        peak = np.where(df < _LARGE_DF, exact, series) - np.log(np.sqrt(2 * np.pi) * self.sd)
        with np.errstate(over="ignore"):
            return peak - (self.df + 1) / 2 * np.log1p(((y - self.mu) / self.sd) ** 2 / self.df)

    def scores(self, y: np.ndarray) -> dict[str, np.ndarray]:
        z, df = (y - self.mu) / self.sd, self.df
        pull = (df + 1) * z / (df + z**2)
        # The difference of two digammas loses its digits as they near each other.
        exact = special.digamma((df + 1) / 2) - special.digamma(df / 2) - 1 / df
        large = np.maximum(df, _LARGE_DF) ** -2.0
        peak = np.where(df < _LARGE_DF, exact, large / 2 - large**2 / 4 + large**3 / 2)
        tails = (peak - np.log1p(z**2 / df) + pull * z / df) / 2
        return {"mu": pull / self.sd, "sd": (pull * z - 1) / self.sd, "df": tails}

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return special.stdtr(self.df, (y - self.mu) / self.sd)

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        return self.mu + self.sd * rng.standard_t(self.df, shape)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        mean, variance = stats.t.stats(self.df, self.mu, self.sd)
        return np.where(self.df > 1, mean, np.nan), variance

    @classmethod
    def estimate(cls, y: np.ndarray, weights: np.ndarray) -> Self:
        """Four degrees of freedom, with the data's mean and variance."""
        normal = Normal.estimate(y, weights)
        return cls(normal.mu, normal.sd / np.sqrt(2), np.full_like(normal.mu, 4))

    def pymc_arguments(self) -> dict[str, np.ndarray]:
        return {"mu": self.mu, "sigma": self.sd, "nu": self.df}

    def scipy_arguments(self) -> dict[str, np.ndarray]:
        return {"df": self.df, "loc": self.mu, "scale": self.sd}


@dataclass(frozen=True)
class Exponential(Distribution):
    rate: np.ndarray
    lower = 0
    scipy_name = "expon"

    def log_density(self, y: np.ndarray) -> np.ndarray:
        return np.where(y < 0, -np.inf, np.log(self.rate) - self.rate * y)

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return -np.expm1(-self.rate * np.maximum(y, 0))

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        return rng.standard_exponential(shape) / self.rate

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        return 1 / self.rate, 1 / self.rate**2

    @classmethod
    def estimate(cls, y: np.ndarray, weights: np.ndarray) -> Self:
        return cls(1 / weighted_mean(y, weights))

    def pymc_arguments(self) -> dict[str, np.ndarray]:
        return {"lam": self.rate}

    def scipy_arguments(self) -> dict[str, np.ndarray]:
        return {"scale": 1 / self.rate}
