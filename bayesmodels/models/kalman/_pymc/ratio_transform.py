"""A half-normal scale that is sampled relative to another variable.

Where the data fix only the ratio of a scale to some function of another parameter, their posterior
is a bent ridge. Sampling the logarithm of that ratio straightens it. The prior is unchanged.
"""

import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from bayesmodels._backend.random_variables import Normals, NormalsRV, print_name
from bayesmodels._backend.scope import Scope
from bayesmodels._backend.types import Operand, Tensor


class _HalfNormalRV(NormalsRV):
    """The parameters are (sigma, unit, start). The last two serve only the sampler."""

    name = "ratio_halfnormal"
    extended_signature = "[rng],[size],(),(),()->[rng],()"
    _print_name = print_name("RatioHalfNormal")

    @staticmethod
    def draw(normals: Normals, sigma: Tensor, *_: Tensor) -> Tensor:
        return abs(sigma * normals())

    def logp(self, value: Tensor, sigma: Tensor, *_: Tensor) -> Tensor:
        return pm.logp(pm.HalfNormal.dist(sigma), value)

    def support_point(self, rv: Tensor, *parameters: Tensor) -> Tensor:
        _, unit, start = parameters
        return start * unit


class _LogRatio(Transform):
    """log(value / unit), where the unit is the variable's fourth input."""

    name = "logratio"

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return pt.log(value / inputs[3])

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return pt.exp(value) * inputs[3]

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return value + pt.log(inputs[3])


def add_scale_as_ratio(
    scope: Scope, name: str, sigma: Operand, unit: Operand, start: float
) -> Tensor:
    """Add name ~ HalfNormal(sigma), sampled as log(name / unit) from the ratio `start`."""
    distribution = _HalfNormalRV.dist([sigma, unit, start])
    return scope.variable(name, distribution, (), default_transform=_LogRatio())
