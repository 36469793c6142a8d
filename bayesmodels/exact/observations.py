"""The distributions of single observations, for regressions and hidden states alike.

Each holds its parameters as arrays that broadcast against each other and against `y`. For
`pymc_arguments` they may be PyTensor variables.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy import special, stats

from bayesmodels.exact import normal_scores


class Distribution(ABC):
    """One family of observations. Its class has the name of the PyMC distribution."""

    discrete: ClassVar[bool] = False
    multivariate: ClassVar[bool] = False  # whether one observation is a vector, along the last axis
    lower: ClassVar[float] = -np.inf  # where the support begins
    upper: ClassVar[float] = np.inf
    scipy_name: ClassVar[str | None] = None  # the family of each entry in scipy.stats, if any

    @abstractmethod
    def log_density(self, y: np.ndarray) -> np.ndarray:
        """log p(y), entry by entry."""

    @abstractmethod
    def cdf(self, y: np.ndarray) -> np.ndarray:
        """P(Y ≤ y), entry by entry."""

    @abstractmethod
    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        """Independent draws, of a `shape` that the parameters broadcast to."""

    @abstractmethod
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the variance of each entry."""

    @classmethod
    @abstractmethod
    def estimate(cls, y: np.ndarray, weights: np.ndarray) -> Self:
        """Starting values for a search, from weighted observations along the last axis."""

    @abstractmethod
    def pymc_arguments(self) -> dict[str, np.ndarray]:
        """The parameters under PyMC's names."""

    def scipy_arguments(self) -> dict[str, np.ndarray]:
        """The parameters of `scipy_name`, entry by entry."""
        return {}

    def log_tails(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """log P(Y < y) and log P(Y > y). Without a `scipy_name`, the second ends near 1e-16."""
        if self.scipy_name is not None:
            return normal_scores.log_tails(self.scipy_name, self.scipy_arguments(), y)
        with np.errstate(divide="ignore"):
            return np.log(self.cdf(y - self.discrete)), np.log1p(-self.cdf(y))


def _mean(y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.sum(weights * y, axis=-1) / np.sum(weights, axis=-1)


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
        mu = _mean(y, weights)
        return cls(mu, np.sqrt(_mean((y - mu[..., None]) ** 2, weights)))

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
        peak = stats.t.logpdf(0, self.df) - np.log(self.sd)
        with np.errstate(over="ignore"):
            return peak - (self.df + 1) / 2 * np.log1p(((y - self.mu) / self.sd) ** 2 / self.df)

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return special.stdtr(self.df, (y - self.mu) / self.sd)

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        return self.mu + self.sd * rng.standard_t(self.df, shape)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        return stats.t.stats(self.df, self.mu, self.sd)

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
        return cls(1 / _mean(y, weights))

    def pymc_arguments(self) -> dict[str, np.ndarray]:
        return {"lam": self.rate}

    def scipy_arguments(self) -> dict[str, np.ndarray]:
        return {"scale": 1 / self.rate}


@dataclass(frozen=True)
class Poisson(Distribution):
    rate: np.ndarray
    discrete = True
    lower = 0
    scipy_name = "poisson"

    def log_density(self, y: np.ndarray) -> np.ndarray:
        return stats.poisson.logpmf(y, self.rate)

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return stats.poisson.cdf(y, self.rate)

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        return rng.poisson(self.rate, shape)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        return self.rate, self.rate

    @classmethod
    def estimate(cls, y: np.ndarray, weights: np.ndarray) -> Self:
        return cls(_mean(y, weights))

    def pymc_arguments(self) -> dict[str, np.ndarray]:
        return {"mu": self.rate}

    def scipy_arguments(self) -> dict[str, np.ndarray]:
        return {"mu": self.rate}


@dataclass(frozen=True)
class Bernoulli(Distribution):
    p: np.ndarray
    upper = 1
    discrete = True
    lower = 0
    scipy_name = "bernoulli"

    def log_density(self, y: np.ndarray) -> np.ndarray:
        return np.where(y == 1, special.xlogy(1, self.p), special.xlog1py(1, -self.p))

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return stats.bernoulli.cdf(y, self.p)

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        return (rng.random(shape) < self.p).astype(np.int64)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        return self.p, self.p * (1 - self.p)

    @classmethod
    def estimate(cls, y: np.ndarray, weights: np.ndarray) -> Self:
        return cls(_mean(y, weights))

    def pymc_arguments(self) -> dict[str, np.ndarray]:
        return {"p": self.p}

    def scipy_arguments(self) -> dict[str, np.ndarray]:
        return {"p": self.p}


@dataclass(frozen=True)
class Categorical(Distribution):
    """An observation is the position of its category, counted from 0."""

    log_probs: np.ndarray  # with one more axis at the end, for the categories
    discrete = True
    lower = 0

    def log_density(self, y: np.ndarray) -> np.ndarray:
        codes = np.asarray(y, np.int64)[..., None]
        ndim = max(codes.ndim, self.log_probs.ndim)
        logs, codes = (np.array(x, ndmin=ndim, copy=None) for x in (self.log_probs, codes))
        return np.take_along_axis(logs, codes, axis=-1)[..., 0]

    def cdf(self, y: np.ndarray) -> np.ndarray:
        below = np.arange(self.log_probs.shape[-1]) <= np.asarray(y)[..., None]
        return np.sum(np.exp(self.log_probs) * below, axis=-1)

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        below = np.cumsum(np.exp(self.log_probs), axis=-1)
        chance = rng.random((*shape, 1)) * below[..., -1:]
        return (below[..., :-1] <= chance).sum(axis=-1)

    def moments(self, levels: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Those of the positions, or of the numbers `levels` that they stand for."""
        probs = np.exp(self.log_probs)
        levels = np.arange(probs.shape[-1]) if levels is None else levels
        mean = probs @ levels
        return mean, np.sum(probs * (levels - mean[..., None]) ** 2, axis=-1)

    @classmethod
    def estimate(cls, y: np.ndarray, weights: np.ndarray) -> Self:
        """The shares of the categories up to the highest in `y`."""
        shares = [_mean(y == code, weights) for code in range(int(y.max()) + 1)]
        with np.errstate(divide="ignore"):
            return cls(np.log(np.stack(shares, axis=-1)))

    def pymc_arguments(self) -> dict[str, np.ndarray]:
        return {"logit_p": self.log_probs}

    def log_tails(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        beyond = np.arange(self.log_probs.shape[-1]) - np.asarray(y)[..., None]
        below, above = (np.where(x, self.log_probs, -np.inf) for x in (beyond < 0, beyond > 0))
        return special.logsumexp(below, axis=-1), special.logsumexp(above, axis=-1)
