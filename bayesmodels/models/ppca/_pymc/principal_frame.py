"""Sampling loadings and their mean in a basis that begins with the data's principal axes.

In that basis the sampler moves a lower triangular matrix L with a positive diagonal. Every W is
L Q for one such L and one orthogonal Q, with dW = Π L[j, j]^(k − 1 − j) dL dQ, so integrating Q out
leaves that Jacobian and no flat direction. The basis is only a change of coordinates: were it
badly chosen, sampling would be slower, and the posterior the same.
"""

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from bayesmodels._backend.random_variables import Normals, NormalsRV, print_name
from bayesmodels._backend.scope import Scope
from bayesmodels._backend.types import Tensor
from bayesmodels.exact.ppca.principal_axes import Frame
from bayesmodels.models.ppca._pymc.loadings_rv import LoadingsRV, Triangular, normal_logp, reflect
from bayesmodels.models.ppca.loadings import PrincipalLoadings


class _MeanRV(NormalsRV):
    """Independent normal entries. The parameters are (start, mean, sd, *frame)."""

    name = "framed_normal"
    extended_signature = "[rng],[size],(d),(d),(d),(d,k),(d,k),(d)->[rng],(d)"
    _print_name = print_name("FramedNormal")

    @staticmethod
    def draw(normals: Normals, start: Tensor, mean: Tensor, sd: Tensor, *_: Tensor) -> Tensor:
        return mean + sd * normals(*start.shape)

    def logp(self, value: Tensor, start: Tensor, mean: Tensor, sd: Tensor, *_: Tensor) -> Tensor:
        return normal_logp(value, mean, sd).sum(axis=-1)


class Rotated(Transform):
    """mu = start + B @ (steps · u)."""

    name = "framed"
    ndim_supp = 1

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        start, _, _, left, right, steps = inputs[2:]
        return start + reflect(left, right, steps * value)

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        start, _, _, left, right, steps = inputs[2:]
        return reflect(right, left, value - start) / steps

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return pt.log(inputs[-1]).sum()


def add_loadings(scope: Scope, prior: PrincipalLoadings, start: np.ndarray, frame: Frame) -> Tensor:
    """Add `loadings`, with chains that begin at `start`."""
    distribution = LoadingsRV.dist([start, prior.sd, prior.reference, *frame])
    dims = ("series", "component")
    return scope.variable("loadings", distribution, dims, default_transform=Triangular())


def add_mean(scope: Scope, normal: list[np.ndarray], start: np.ndarray, frame: Frame) -> Tensor:
    """Add `mu`, whose prior has the means and sds in `normal`."""
    distribution = _MeanRV.dist([start, *(np.broadcast_to(x, start.shape) for x in normal), *frame])
    return scope.variable("mu", distribution, ("series",), default_transform=Rotated())
