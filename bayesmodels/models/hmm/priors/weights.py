"""Weights of covariates, measured as if those were centred and had an sd of 1."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bayesmodels._backend.priors import Prior, Standard, brief
from bayesmodels._backend.types import Tensor, Values
from bayesmodels.exact.domains import Domain, Interval


def standardizing(x: np.ndarray) -> np.ndarray:
    """The matrix that takes a row of weights, intercept first, to those of the standardised `x`.

    `x` is (column, step). A column that does not vary keeps its units.
    """
    matrix = np.eye(1 + len(x))
    if x.size:
        spread = x.std(axis=1)
        matrix[1:] = np.c_[x.mean(axis=1), np.diag(np.where(spread > 0, spread, 1))]
    return matrix


@dataclass(frozen=True, eq=False)
class Standardized:
    """Rows of weights, whose coordinates are (weights @ `matrix` − `center`) / `scale`."""

    matrix: np.ndarray
    center: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, matrix: np.ndarray, level: float, spread: float, slope_sd: float) -> Self:
        """Around a `level` at the covariates' means, and no effect of any."""
        first = np.arange(len(matrix)) == 0
        return cls(matrix, level * first, np.where(first, spread, slope_sd))

    @cached_property
    def inverse(self) -> np.ndarray:
        sds = np.diag(self.matrix)
        inverse = np.diag(1 / sds)
        inverse[1:, 0] = -self.matrix[1:, 0] / sds[1:]
        return inverse

    def constrain(self, u: np.ndarray) -> np.ndarray:
        return (self.center + self.scale * u) @ self.inverse

    def unconstrain(self, x: np.ndarray) -> np.ndarray:
        return (x @ self.matrix - self.center) / self.scale

    def log_jacobian(self, u: np.ndarray) -> np.ndarray:
        rows = u[0].size // len(self.matrix)
        return np.full(len(u), rows * np.log(self.scale / np.diag(self.matrix)).sum())

    def simplest(self) -> Domain:
        """An interval, if there is only an intercept."""
        return self if len(self.matrix) > 1 else Interval(center=self.center, scale=self.scale)


class StandardizedNormal(Prior):
    """Independent rows of weights, which are standard normal in their domain's coordinates."""

    def __init__(self, shape: tuple[int, ...], domain: Standardized) -> None:
        self.shape, self._domain = shape, domain

    @property
    def domain(self) -> Standardized:
        return self._domain

    def log_density(self, x: np.ndarray, others: Values) -> np.ndarray:
        u = self.domain.unconstrain(x)
        squares = (u**2 + np.log(2 * np.pi)).reshape(len(x), -1).sum(axis=1)
        return -squares / 2 - self.domain.log_jacobian(u)

    def draw(self, count: int, rng: np.random.Generator, others: Values) -> np.ndarray:
        return self.domain.constrain(rng.standard_normal((count, *self.shape)))

    def typical(self) -> np.ndarray:
        return self.domain.constrain(np.zeros(self.shape))

    def distribution(self) -> Tensor:
        from bayesmodels.models.hmm._pymc.priors import StandardizedRV

        domain = self.domain
        factors = domain.scale[:, None] * domain.inverse, domain.matrix / domain.scale
        return StandardizedRV.dist([self.typical(), *factors])

    def __repr__(self) -> str:
        center, scale = brief(self.domain.center), brief(self.domain.scale)
        return f"Normal(mu={center}, sigma={scale}), for x centred and scaled to an sd of 1"


def standardized_normal(shape: tuple[int, ...], domain: Standardized) -> Prior:
    if shape[-1] == 1:
        return Standard("Normal", shape, mu=domain.center, sigma=domain.scale)
    return StandardizedNormal(shape, domain)
