"""The prior of a scale that grows with another parameter."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from bayesmodels._backend.priors import Prior, Standard, brief
from bayesmodels._backend.types import Tensor, Values
from bayesmodels.exact.domains import POSITIVE, Interval


@dataclass(eq=False)
class Relative(Prior):
    """The parameter `name`, whose prior is the log-normal `base`, times LogNormal(`shift`, 1)."""

    name: str
    base: Standard
    shift: np.ndarray

    def __post_init__(self) -> None:
        self.shape = self.base.shape

    @property
    def domain(self) -> Interval:
        return POSITIVE

    def log_density(self, x: np.ndarray, others: Values) -> np.ndarray:
        logs = stats.lognorm.logpdf(x, 1, scale=others[self.name] * np.exp(self.shift))
        return logs.reshape(len(x), -1).sum(axis=1)

    def draw(self, count: int, rng: np.random.Generator, others: Values) -> np.ndarray:
        return others[self.name] * rng.lognormal(self.shift, 1, (count, *self.shape))

    def typical(self) -> np.ndarray:
        return self.base.typical() * np.exp(self.shift)

    def distribution(self) -> Tensor:
        """By itself, with the other parameter integrated out."""
        mu, sigma = self.base.arguments.values()
        alone = Standard("LogNormal", self.shape, mu=mu + self.shift, sigma=np.hypot(sigma, 1))
        return alone.distribution()

    def textbook(self, others: Values) -> Tensor:
        import pymc as pm

        from bayesmodels._backend.scope import as_model_input

        mu = pm.math.log(others[self.name]) + as_model_input(self.shift)
        return pm.LogNormal.dist(mu, 1.0, shape=self.shape)

    def __repr__(self) -> str:
        return f"{self.name} × LogNormal(mu={brief(self.shift)}, sigma=1)"
