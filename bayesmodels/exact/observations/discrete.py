"""Distributions of counts and of categories."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special, stats

from bayesmodels.exact.observations.base import Distribution, weighted_mean

_LARGE = 1e4

_LARGEST_RATE = 9e18  # whose counts still fit in 64 bits


def require_drawable(rate: np.ndarray) -> None:
    """Refuse a Poisson rate whose counts would overflow."""
    if np.any(rate > _LARGEST_RATE):
        raise ValueError(
            f"a count's rate must be at most {_LARGEST_RATE:.0e} for it to be drawn; got "
            f"{np.nanmax(rate):.3g}. If the parameters were drawn from their priors, narrow those. "
            "In a regression, the rate grows exponentially with the weights"
        )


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
        require_drawable(self.rate)
        return rng.poisson(self.rate, shape)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        return self.rate, self.rate

    @classmethod
    def estimate(cls, y: np.ndarray, weights: np.ndarray) -> Self:
        return cls(weighted_mean(y, weights))

    def pymc_arguments(self) -> dict[str, np.ndarray]:
        return {"mu": self.rate}

    def scipy_arguments(self) -> dict[str, np.ndarray]:
        return {"mu": self.rate}


@dataclass(frozen=True)
class NegativeBinomial(Distribution):
    """Its variance is mean + mean² / dispersion."""

    mean: np.ndarray
    dispersion: np.ndarray
    discrete = True
    lower = 0
    scipy_name = "nbinom"

    def log_density(self, y: np.ndarray) -> np.ndarray:
        """Written so that it keeps its digits as it nears the Poisson."""
        mean, size = self.mean, self.dispersion
        rising = _log_rising(size, y) - special.gammaln(y + 1)
        return rising + special.xlogy(y, mean) - (size + y) * np.log1p(mean / size)

    def scores(self, y: np.ndarray) -> dict[str, np.ndarray]:
        mean, size = self.mean, self.dispersion
        excess, share = (y - mean) / (size + mean), np.where(y > 0, y / mean, 0)
        exact = special.digamma(y + size) - special.digamma(size) - np.log1p(y / size)
        rest = np.where(size < _LARGE, exact, y / (2 * size * (size + y)))
        return {"mean": share - 1 - excess, "dispersion": rest + np.log1p(excess) - excess}

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return stats.nbinom.cdf(y, **self.scipy_arguments())

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        rates = rng.gamma(self.dispersion, self.mean / self.dispersion, shape)
        require_drawable(rates)
        return rng.poisson(rates)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        return self.mean, self.mean + self.mean**2 / self.dispersion

    @classmethod
    def estimate(cls, y: np.ndarray, weights: np.ndarray) -> Self:
        """By moments, with at least a tenth more variance than a Poisson has."""
        mean = weighted_mean(y, weights)
        excess = weighted_mean((y - mean[..., None]) ** 2, weights) - mean
        return cls(mean, mean**2 / np.maximum(excess, mean / 10))

    def pymc_arguments(self) -> dict[str, np.ndarray]:
        return {"mu": self.mean, "alpha": self.dispersion}

    def scipy_arguments(self) -> dict[str, np.ndarray]:
        """SciPy's p rounds to 1 near the Poisson. At this size, the two agree to about 10⁻⁸."""
        size = np.minimum(self.dispersion, 1e8 * (1 + self.mean))
        return {"n": size, "p": size / (size + self.mean)}


def _log_rising(size: np.ndarray, y: np.ndarray) -> np.ndarray:
    """log Γ(size + y) − log Γ(size) − y log size, by Stirling's series for a large size."""
    exact = special.gammaln(size + y) - special.gammaln(size) - y * np.log(size)
    series = (size + y - 0.5) * np.log1p(y / size) - y - y / (12 * size * (size + y))
    return np.where(size < _LARGE, exact, series)


@dataclass(frozen=True)
class Binomial(Distribution):
    trials: np.ndarray
    p: np.ndarray
    discrete = True
    lower = 0
    scipy_name = "binom"

    def log_density(self, y: np.ndarray) -> np.ndarray:
        failures = self.trials - y
        ways = -np.log1p(self.trials) - special.betaln(y + 1, np.abs(failures) + 1)
        logs = ways + special.xlogy(y, self.p) + special.xlog1py(failures, -self.p)
        return np.where(failures < 0, -np.inf, logs)

    def scores(self, y: np.ndarray) -> dict[str, np.ndarray]:
        failures = self.trials - y
        against = np.where(failures > 0, failures / (1 - self.p), 0)
        return {"p": np.where(y > 0, y / self.p, 0) - against}

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return stats.binom.cdf(y, self.trials, self.p)

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        return rng.binomial(np.asarray(self.trials, np.int64), self.p, shape)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        return self.trials * self.p, self.trials * self.p * (1 - self.p)

    @classmethod
    def estimate(cls, y: np.ndarray, weights: np.ndarray) -> Self:
        """As many trials as the highest count."""
        return cls(y.max(), weighted_mean(y, weights) / y.max())

    def pymc_arguments(self) -> dict[str, np.ndarray]:
        return {"n": self.trials.astype("int64"), "p": self.p}

    def scipy_arguments(self) -> dict[str, np.ndarray]:
        return {"n": self.trials, "p": self.p}


@dataclass(frozen=True)
class BetaBinomial(Distribution):
    """A binomial whose chance is Beta(mean · concentration, (1 − mean) · concentration)."""

    trials: np.ndarray
    mean: np.ndarray
    concentration: np.ndarray
    discrete = True
    lower = 0
    scipy_name = "betabinom"

    def log_density(self, y: np.ndarray) -> np.ndarray:
        """Written so that it keeps its digits as it nears the binomial."""
        n, a, b = self.scipy_arguments().values()
        with np.errstate(divide="ignore", invalid="ignore"):
            rising = [
                np.where(k > 0, _log_rising(x, k), 0) for x, k in ((a, y), (b, n - y), (a + b, n))
            ]
        plain = Binomial(n, self.mean).log_density(y)
        return np.where(plain > -np.inf, plain + rising[0] + rising[1] - rising[2], -np.inf)

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return stats.betabinom.cdf(y, **self.scipy_arguments())

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        n, a, b = self.scipy_arguments().values()
        return Binomial(n, beta_draws(a, b, shape, rng)).draw(shape, rng)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        mean, variance = Binomial(self.trials, self.mean).moments()
        return mean, variance * (1 + (self.trials - 1) / (self.concentration + 1))

    @classmethod
    def estimate(cls, y: np.ndarray, weights: np.ndarray) -> Self:
        """By moments, with as many trials as the highest count."""
        plain = Binomial.estimate(y, weights)
        mean, variance = plain.moments()
        excess = weighted_mean((y - mean[..., None]) ** 2, weights) / variance - 1
        correlation = np.clip(excess / np.maximum(plain.trials - 1, 1), 0.01, 0.99)
        return cls(plain.trials, plain.p, 1 / correlation - 1)

    def pymc_arguments(self) -> dict[str, np.ndarray]:
        n, a, b = self.scipy_arguments().values()
        return {"n": n.astype("int64"), "alpha": a, "beta": b}

    def scipy_arguments(self) -> dict[str, np.ndarray]:
        mean, total = self.mean, self.concentration
        return {"n": self.trials, "a": mean * total, "b": (1 - mean) * total}


def beta_draws(
    a: np.ndarray, b: np.ndarray, shape: tuple[int, ...], rng: np.random.Generator
) -> np.ndarray:
    """From Beta(a, b). With a shape of 0, all of its mass is at one end."""
    inside = (a > 0) & (b > 0)
    return np.where(inside, rng.beta(np.where(inside, a, 1), np.where(inside, b, 1), shape), a > 0)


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
        return cls(weighted_mean(y, weights))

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
        shares = [weighted_mean(y == code, weights) for code in range(int(y.max()) + 1)]
        with np.errstate(divide="ignore"):
            return cls(np.log(np.stack(shares, axis=-1)))

    def pymc_arguments(self) -> dict[str, np.ndarray]:
        return {"logit_p": self.log_probs}

    def log_tails(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        beyond = np.arange(self.log_probs.shape[-1]) - np.asarray(y)[..., None]
        below, above = (np.where(x, self.log_probs, -np.inf) for x in (beyond < 0, beyond > 0))
        return special.logsumexp(below, axis=-1), special.logsumexp(above, axis=-1)
