"""The prior that covers exactly the stationary, or the invertible, coefficients."""

import numpy as np

from bayesmodels._backend.priors import Prior, Standard
from bayesmodels._backend.types import Tensor, Values
from bayesmodels.exact import autoregression
from bayesmodels.exact.autoregression import StationaryRegion

STATIONARY, INVERTIBLE = StationaryRegion(1.0), StationaryRegion(-1.0)


def uniform_over(region: StationaryRegion, order: int) -> Prior:
    if order == 1:
        return Standard("Uniform", (1,), lower=-1, upper=1)
    return UniformOverRegion(region, order)


class UniformOverRegion(Prior):
    """Its partial autocorrelations are independent, and nearer to 0 the longer the lag."""

    def __init__(self, region: StationaryRegion, order: int) -> None:
        self.region, self.shape = region, (order,)

    @property
    def domain(self) -> StationaryRegion:
        return self.region

    def log_density(self, x: np.ndarray, others: Values) -> np.ndarray:
        inside = autoregression.is_stationary(self.region.sign * x)
        return np.where(inside, -autoregression.log_volume(*self.shape), -np.inf)

    def draw(self, count: int, rng: np.random.Generator, others: Values) -> np.ndarray:
        shares = rng.beta(*autoregression.uniform_shapes(*self.shape), (count, *self.shape))
        return self.region.sign * autoregression.from_partials(2 * shares - 1)

    def typical(self) -> np.ndarray:
        return np.zeros(self.shape)

    def distribution(self) -> Tensor:
        from bayesmodels.models.structural._pymc.lag_variables import uniform_over_region

        return uniform_over_region(self.region.sign, *self.shape)

    def __repr__(self) -> str:
        return f"{'Stationary' if self.region.sign > 0 else 'Invertible'}Uniform({self.shape[0]})"
