"""The families of a regression: how y is distributed around the linear predictor, eta."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from numpy import ndarray
from scipy import special

from bayesmodels.exact import observations
from bayesmodels.exact.observations import Distribution


class ResponseFamily(ABC):
    """`more` holds the trials, for a binomial, or else the parameters that `scales` names."""

    scales: ClassVar[tuple[str, ...]] = ()
    discrete: ClassVar[bool] = True

    @abstractmethod
    def law(self, eta: ndarray, *more: ndarray) -> Distribution: ...

    @abstractmethod
    def working(self, y: ndarray, eta: ndarray, *more: ndarray) -> tuple[ndarray, ndarray]:
        """The slope of the log density in eta, and a positive curvature for Newton's method."""

    @abstractmethod
    def mean(self, eta: ndarray, *more: ndarray) -> ndarray: ...

    def log_density(self, y: ndarray, eta: ndarray, *more: ndarray) -> ndarray:
        return self.law(eta, *more).log_density(y)

    @abstractmethod
    def start(self, y: ndarray, *more: ndarray) -> ndarray:
        """For each row, a finite eta that about fits it."""


class Normal(ResponseFamily):
    scales: ClassVar[tuple[str, ...]] = ("noise_sd",)
    discrete = False

    def law(self, eta: ndarray, *more: ndarray) -> Distribution:
        return observations.Normal(eta, *more)

    def working(self, y: ndarray, eta: ndarray, *more: ndarray) -> tuple[ndarray, ndarray]:
        return (y - eta) / more[0] ** 2, np.ones(len(y)) / more[0] ** 2

    def mean(self, eta: ndarray, *more: ndarray) -> ndarray:
        return eta

    def start(self, y: ndarray, *more: ndarray) -> ndarray:
        return y


class StudentT(Normal):
    scales = ("noise_sd", "noise_df")

    def law(self, eta: ndarray, *more: ndarray) -> Distribution:
        return observations.StudentT(eta, *more)

    def working(self, y: ndarray, eta: ndarray, *more: ndarray) -> tuple[ndarray, ndarray]:
        """The curvature is EM's weight, since the true one is negative at an outlier."""
        sd, df = more
        weights = (df + 1) / (df * sd**2 + (y - eta) ** 2)
        return weights * (y - eta), weights


class Binomial(ResponseFamily):
    def law(self, eta: ndarray, *more: ndarray) -> Distribution:
        return observations.Binomial(more[0], special.expit(eta))

    def log_density(self, y: ndarray, eta: ndarray, *more: ndarray) -> ndarray:
        """From the log odds, since a probability near 1 has lost its complement."""
        ways = -np.log1p(more[0]) - special.betaln(y + 1, more[0] - y + 1)
        return (
            ways
            + y * np.minimum(eta, 0)
            - (more[0] - y) * np.maximum(eta, 0)
            - more[0] * np.log1p(np.exp(-np.abs(eta)))
        )

    def working(self, y: ndarray, eta: ndarray, *more: ndarray) -> tuple[ndarray, ndarray]:
        p, q = special.expit(eta), special.expit(-eta)
        return y * q - (more[0] - y) * p, more[0] * p * q

    def mean(self, eta: ndarray, *more: ndarray) -> ndarray:
        return more[0] * special.expit(eta)

    def start(self, y: ndarray, *more: ndarray) -> ndarray:
        return np.log((y + 0.5) / (more[0] - y + 0.5))


class _Counts(ResponseFamily):
    def mean(self, eta: ndarray, *more: ndarray) -> ndarray:
        return np.exp(eta)

    def start(self, y: ndarray, *more: ndarray) -> ndarray:
        return np.log(y + 0.5)


class Poisson(_Counts):
    def law(self, eta: ndarray, *more: ndarray) -> Distribution:
        return observations.Poisson(np.exp(eta))

    def log_density(self, y: ndarray, eta: ndarray, *more: ndarray) -> ndarray:
        return y * eta - np.exp(eta) - special.gammaln(y + 1)

    def working(self, y: ndarray, eta: ndarray, *more: ndarray) -> tuple[ndarray, ndarray]:
        return y - np.exp(eta), np.exp(eta)


class NegativeBinomial(_Counts):
    """An infinite dispersion, which `mle` may find, is the Poisson."""

    scales = ("dispersion",)

    def law(self, eta: ndarray, *more: ndarray) -> Distribution:
        if np.all(more[0] == np.inf):
            return observations.Poisson(np.exp(eta))
        return observations.NegativeBinomial(np.exp(eta), more[0])

    def working(self, y: ndarray, eta: ndarray, *more: ndarray) -> tuple[ndarray, ndarray]:
        mean = np.exp(eta)
        share = 1 / (1 + mean / more[0])
        return (y - mean) * share, mean * share**2 * (1 + y / more[0])


FAMILIES: dict[str, ResponseFamily] = {
    "normal": Normal(),
    "student_t": StudentT(),
    "bernoulli": Binomial(),
    "binomial": Binomial(),
    "poisson": Poisson(),
    "negative_binomial": NegativeBinomial(),
}
