"""Sampling a normal mean in units of its sd given the data, which removes the funnel."""

import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from bayesmodels._backend.extension_points import register_default_transform
from bayesmodels._backend.random_variables import Normals, NormalsRV, print_name
from bayesmodels._backend.types import Tensor


class MeanRV(NormalsRV):
    """Normal(mean, sd). Two more parameters, the posterior's mean and sd, serve the transform."""

    name = "normal_mean"
    extended_signature = "[rng],[size],(),(),(),()->[rng],()"
    _print_name = print_name("Normal")

    @staticmethod
    def draw(normals: Normals, mean: Tensor, sd: Tensor, *_: Tensor) -> Tensor:
        return mean + sd * normals()

    def logp(self, value: Tensor, mean: Tensor, sd: Tensor, *_: Tensor) -> Tensor:
        return pm.logp(pm.Normal.dist(mean, sd), value)

    def support_point(self, rv: Tensor, *parameters: Tensor) -> Tensor:
        return pt.full_like(rv, parameters[2])


class Standardised(Transform):
    name = "standardised"
    ndim_supp = 0

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return inputs[-2] + inputs[-1] * value

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return (value - inputs[-2]) / inputs[-1]

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return pt.full_like(value, pt.log(inputs[-1]))


@register_default_transform(MeanRV)
def _transform(op: MeanRV, rv: Tensor) -> Transform:
    return Standardised()
