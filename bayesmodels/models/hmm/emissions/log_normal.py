"""Emissions whose logarithm is normal."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy import ndarray
from scipy import stats

from bayesmodels._backend.types import Parameter
from bayesmodels._core.description import declare
from bayesmodels._core.parameters import Slot
from bayesmodels.exact import observations
from bayesmodels.exact.domains import POSITIVE, Interval
from bayesmodels.models.hmm.data import Observations, Point
from bayesmodels.models.hmm.emissions.common.base import Emission, refuse
from bayesmodels.models.hmm.emissions.common.per_state import SHARED
from bayesmodels.models.hmm.emissions.common.slots import location_slot, per_state, scale_slot


@dataclass(frozen=True)
class Lognormal(observations.Normal):
    lower = 0
    scipy_name = "lognorm"

    def log_density(self, y: ndarray) -> ndarray:
        return np.where(y <= 0, -np.inf, super().log_density(np.log(y)) - np.log(y))

    def cdf(self, y: ndarray) -> ndarray:
        return stats.lognorm.cdf(y, **self.scipy_arguments())

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> ndarray:
        return rng.lognormal(self.mu, self.sd, shape)

    def moments(self) -> tuple[ndarray, ndarray]:
        mean = np.exp(self.mu + self.sd**2 / 2)
        return mean, mean**2 * np.expm1(self.sd**2)

    @classmethod
    def estimate(cls, y: ndarray, weights: ndarray) -> Self:
        return super().estimate(np.log(y), weights)

    def scipy_arguments(self) -> dict[str, ndarray]:
        return {"s": self.sd, "scale": np.exp(self.mu)}


class LogNormal(Emission):
    """Positive amounts with a long upper tail.

    In state k, log y ~ Normal(mu[k], sd[k]).

    Parameters
    ----------
    mu, sd : optional
        (state,), or (state, series). The default priors are those of `Normal`, applied to log y.
    shared : list of str
        The parameters that are the same in every state.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> bm.Mixture(2, bm.emissions.LogNormal()).mle([0.5, 2, 500, 2000]).mu.round(2) + 0
    array([0.  , 6.91])
    """

    _ARGUMENTS = declare(mu=per_state(), sd=per_state(POSITIVE, open_ends=True), shared=SHARED)
    _DISTRIBUTION = Lognormal
    _SCALES = ("sd",)

    def __init__(
        self, mu: Parameter = None, sd: Parameter = None, *, shared: Collection[str] = ()
    ) -> None:
        super().__init__(mu=mu, sd=sd, shared=shared)

    def _check_data(self, data: Observations) -> None:
        remedy = "For amounts that can be zero, use Gamma(zero_probability=None)"
        refuse(data, data.values <= 0, "positive amounts", remedy)

    def _slots(self, data: Observations, states: int) -> dict[str, Slot]:
        logs, layout = _logarithms(data), self._layout(data, states)
        mu = location_slot(logs, "mu", *layout)._replace(domain=Interval(center=logs.center))
        return {"mu": mu, "sd": scale_slot(logs, "sd", *layout)}

    def _features(self, data: Observations) -> ndarray:
        return _logarithms(data).y

    def _has_collapsed(self, data: Observations, point: Point, free: Collection[str]) -> bool:
        return super()._has_collapsed(_logarithms(data), point, free)


def _logarithms(data: Observations) -> Observations:
    return data.remembered("logarithms", lambda: replace(data, values=np.log(data.values)))
