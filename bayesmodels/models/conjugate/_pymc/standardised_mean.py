"""Sampling a normal mean in units of its sd given the data, which removes the funnel."""

import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from bayesmodels._backend.types import Tensor


class StandardisedMean(Transform):
    """mu = its prior's mean + shift + its prior's sd · narrowing · u"""

    name = "standardised"
    ndim_supp = 0

    def __init__(self, shift: Tensor, narrowing: Tensor) -> None:
        self._shift, self._narrowing = shift, narrowing

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return inputs[-2] + self._shift + inputs[-1] * self._narrowing * value

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return (value - inputs[-2] - self._shift) / (inputs[-1] * self._narrowing)

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return pt.log(inputs[-1] * self._narrowing) + pt.zeros_like(value)
