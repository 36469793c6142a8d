"""A half-normal scale that is sampled relative to another variable.

Where the data fix only the ratio of a scale to some function of another parameter, their posterior
is a bent ridge. Sampling the logarithm of that ratio straightens it. The prior is unchanged.
"""

from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.logprob.transforms import Transform
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor.random.utils import normalize_size_param

from bayesmodels._backend.scope import Scope, as_model_input


class _SteeredRV(SymbolicRandomVariable):
    """Draws given sigma. The unit and the start are inputs only for the transform to read."""

    name = "steered_halfnormal"
    extended_signature = "[rng],[size],(),(),()->[rng],()"
    _print_name = ("SteeredHalfNormal", "\\operatorname{SteeredHalfNormal}")

    @classmethod
    def rv_op(cls, *parameters: Any, size: Any = None, rng: Any = None) -> Any:
        inner = [parameter.type() for parameter in parameters]
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        next_rng, z = pt.random.normal(0, inner[0], size=size, rng=rng, return_next_rng=True)
        return cls(inputs=[rng, size, *inner], outputs=[next_rng, abs(z)])(rng, size, *parameters)


class _Steered(pm.distributions.Continuous):
    rv_type = _SteeredRV
    rv_op = _SteeredRV.rv_op

    def support_point(rv: Any, size: Any, sigma: Any, unit: Any, start: Any) -> Any:
        return start * unit

    def logp(value: Any, sigma: Any, *_: Any) -> Any:
        return pm.logp(pm.HalfNormal.dist(sigma), value)


class _LogRatio(Transform):
    name = "logratio"

    def forward(self, value: Any, *inputs: Any) -> Any:
        return pt.log(value / inputs[3])

    def backward(self, value: Any, *inputs: Any) -> Any:
        return pt.exp(value) * inputs[3]

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return value + pt.log(inputs[3])


def add_scale_as_ratio(scope: Scope, name: str, sigma: Any, unit: Any, start: float) -> Any:
    """Add name ~ HalfNormal(sigma), sampled as log(name / unit) from the ratio `start`."""
    distribution = _Steered.dist(
        [as_model_input(sigma), as_model_input(unit), as_model_input(start)]
    )
    return scope.variable(name, distribution, (), default_transform=_LogRatio())
