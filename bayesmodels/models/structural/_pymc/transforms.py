"""Coordinates about the posterior's mode, for the parameters of a model of blocks."""

import numpy as np
import pytensor.tensor as pt

from bayesmodels._backend.priors import Prior
from bayesmodels._backend.start_transforms import Centered, StartTransform
from bayesmodels._backend.started_priors import with_start
from bayesmodels._backend.types import Operand, Tensor
from bayesmodels.exact.autoregression import StationaryRegion
from bayesmodels.exact.domains import REAL, Interval
from bayesmodels.exact.scales import softplus_numbers
from bayesmodels.models.structural._pymc.lag_variables import LineGaps


class Softplus(StartTransform):
    """Positive numbers: like their logarithm below `knee`, and like themselves above it.

    A scale that may be zero has, on the log scale, a long flat tail and then a wall that grows as
    exp(2u). No one step size suits both, and NUTS diverges. Here the wall is only quadratic.
    """

    name = "softplus"

    def __init__(self, start: np.ndarray, spread: np.ndarray) -> None:
        self.ndim_supp, self.start = start.ndim, start
        knee, center = softplus_numbers(start, spread)
        self.numbers = {"knee": knee, "center": center}

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        c = self._read(inputs)
        return c.knee * pt.softplus(c.center + value)

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        c = self._read(inputs)
        return value / c.knee + pt.log1mexp(-value / c.knee) - c.center

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        c = self._read(inputs)
        return (pt.log(c.knee) - pt.softplus(-c.center - value)).sum(self._axes)


def about(prior: Prior, start: np.ndarray, center: Operand, scale: Operand) -> Tensor:
    """The prior of one real number, with a `center` and `scale` that follow other variables."""
    transform = Centered(REAL, start, np.ones(()), None)
    transform.numbers |= {"center": center, "scale": scale, "log_volume": pt.log(scale)}
    return with_start(prior.distribution(), transform)


def started(prior: Prior, start: np.ndarray, spread: np.ndarray) -> Tensor:
    """The prior, in coordinates about a peak's values and spread."""
    domain, transform, start = prior.domain, None, np.asarray(start)
    if isinstance(domain, StationaryRegion):
        return with_start(prior.distribution(), LineGaps(domain, start, spread))
    assert isinstance(domain, Interval)
    if np.all(domain.lower == 0) and np.all(domain.upper == np.inf):
        transform = Softplus(start, spread)
    return with_start(prior.distribution(), transform or Centered(domain, start, spread, None))
