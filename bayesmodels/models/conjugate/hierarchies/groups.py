"""Each group's theta given the population, where it is conjugate.

A population has a center and a spread, each a stack (value, 1). `u` is theta on the whole line.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy import ndarray
from scipy import special

from bayesmodels._backend.types import Stacks, Values
from bayesmodels.exact import observations
from bayesmodels.exact.domains import REAL, UNIT, Interval
from bayesmodels.exact.observations.discrete import beta_draws


@dataclass(frozen=True, eq=False)
class ConjugateGroups(ABC):
    """A group whose y is NaN has the population's distribution."""

    y: ndarray
    precision: ndarray  # of each y: its sd, or its trials
    known: Values

    names: ClassVar[tuple[str, str]]  # of the center and the spread
    interval: ClassVar[Interval]

    @abstractmethod
    def updated(self, center: ndarray, spread: ndarray) -> tuple[ndarray, ndarray]:
        """The two parameters of each theta's distribution, given its y."""

    @staticmethod
    @abstractmethod
    def moments(first: ndarray, second: ndarray) -> tuple[ndarray, ndarray]:
        """The mean and the variance of that distribution."""

    @staticmethod
    @abstractmethod
    def shape_of_u(first: ndarray, second: ndarray) -> tuple[ndarray, ndarray]:
        """About where it lies in u, and its width there."""

    @staticmethod
    @abstractmethod
    def log_density_of_u(u: ndarray, first: ndarray, second: ndarray) -> ndarray: ...

    @staticmethod
    @abstractmethod
    def random(first: ndarray, second: ndarray, rng: np.random.Generator) -> ndarray: ...

    @staticmethod
    @abstractmethod
    def population_sd(center: ndarray, spread: ndarray) -> ndarray: ...

    @staticmethod
    @abstractmethod
    def with_least_sd(center: ndarray, spread: ndarray, least: ndarray) -> ndarray:
        """The nearest spread at which `population_sd` is about `least` or more."""

    @staticmethod
    @abstractmethod
    def given_theta(theta: ndarray, precision: ndarray) -> observations.Distribution:
        """The distribution of y."""

    def given(self, stacks: Values, count: int) -> tuple[ndarray, ndarray]:
        values = {**self.known, **stacks}
        return self.updated(*(np.broadcast_to(values[name], count)[:, None] for name in self.names))

    def draw(self, stacks: Values, count: int, rng: np.random.Generator) -> Stacks:
        return {"theta": self.random(*self.given(stacks, count), rng)}

    def means(self, stacks: Stacks, count: int) -> Stacks:
        return {"theta": self.moments(*self.given(stacks, count))[0]}

    def covariance(self, stacks: Stacks, masses: ndarray) -> ndarray:
        return np.diag(masses @ self.moments(*self.given(stacks, len(masses)))[1])


class NormalGroups(ConjugateGroups):
    names, interval = ("mu", "tau"), REAL

    def updated(self, center: ndarray, spread: ndarray) -> tuple[ndarray, ndarray]:
        """The mean and the sd."""
        gaps, total = np.isnan(self.y), np.hypot(spread, self.precision)
        pull = np.where(gaps, 0, (spread / total) ** 2 * (self.y - center))
        return center + pull, spread * np.where(gaps, 1, self.precision / total)

    @staticmethod
    def moments(first: ndarray, second: ndarray) -> tuple[ndarray, ndarray]:
        return first, second**2

    @staticmethod
    def shape_of_u(first: ndarray, second: ndarray) -> tuple[ndarray, ndarray]:
        return first, second

    @staticmethod
    def log_density_of_u(u: ndarray, first: ndarray, second: ndarray) -> ndarray:
        return observations.Normal(first, second).log_density(u)

    @staticmethod
    def random(first: ndarray, second: ndarray, rng: np.random.Generator) -> ndarray:
        return rng.normal(first, second)

    @staticmethod
    def population_sd(center: ndarray, spread: ndarray) -> ndarray:
        return spread * np.ones_like(center)

    @staticmethod
    def with_least_sd(center: ndarray, spread: ndarray, least: ndarray) -> ndarray:
        return np.maximum(spread, least)

    @staticmethod
    def given_theta(theta: ndarray, precision: ndarray) -> observations.Distribution:
        return observations.Normal(theta, precision)


class BetaGroups(ConjugateGroups):
    names, interval = ("mean", "concentration"), UNIT

    def updated(self, center: ndarray, spread: ndarray) -> tuple[ndarray, ndarray]:
        """The two shapes of the Beta."""
        successes, failures = np.nan_to_num(self.y), np.nan_to_num(self.precision - self.y)
        return center * spread + successes, (1 - center) * spread + failures

    @staticmethod
    def moments(first: ndarray, second: ndarray) -> tuple[ndarray, ndarray]:
        total = first + second
        return first / total, first / total * second / total / (total + 1)

    @staticmethod
    def shape_of_u(first: ndarray, second: ndarray) -> tuple[ndarray, ndarray]:
        return np.log(first / second), np.sqrt(1 / first + 1 / second)

    @staticmethod
    def log_density_of_u(u: ndarray, first: ndarray, second: ndarray) -> ndarray:
        return (
            first * special.log_expit(u)
            + second * special.log_expit(-u)
            - special.betaln(first, second)
        )

    @staticmethod
    def random(first: ndarray, second: ndarray, rng: np.random.Generator) -> ndarray:
        return beta_draws(first, second, first.shape, rng)

    @staticmethod
    def population_sd(center: ndarray, spread: ndarray) -> ndarray:
        return np.sqrt(center * (1 - center) / (spread + 1))

    @staticmethod
    def with_least_sd(center: ndarray, spread: ndarray, least: ndarray) -> ndarray:
        with np.errstate(divide="ignore", over="ignore"):
            return np.minimum(spread, center * (1 - center) / least**2)

    @staticmethod
    def given_theta(theta: ndarray, precision: ndarray) -> observations.Distribution:
        return observations.Binomial(precision, theta)
