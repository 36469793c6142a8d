"""What every distribution of single observations provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np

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

    def log_mass(self, y: np.ndarray) -> np.ndarray:
        """log P(Y = y), which is the step of the cdf there."""
        return self.log_density(y) if self.discrete else np.full(np.shape(y), -np.inf)

    def scores(self, y: np.ndarray) -> dict[str, np.ndarray] | None:
        """The derivative of `log_density` in each parameter; None leaves that to differences."""
        return None

    def map(self, change: Callable[[np.ndarray], np.ndarray]) -> Self:
        """The same family, with each of its parameters changed."""
        return replace(self, **{k: change(x) for k, x in vars(self).items()})  # type: ignore[type-var]


def weighted_mean(y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.sum(weights * y, axis=-1) / np.sum(weights, axis=-1)
