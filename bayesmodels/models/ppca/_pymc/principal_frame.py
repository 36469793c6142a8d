"""Sampling loadings and their mean in a basis that begins with the data's principal axes.

In that basis the sampler moves a lower triangular matrix L with a positive diagonal. Every W is
L Q for one such L and one orthogonal Q, with dW = Π L[j, j]^(k − 1 − j) dL dQ, so integrating Q out
leaves that Jacobian and no flat direction. The basis is only a change of coordinates: were it
badly chosen, sampling would be slower, and the posterior the same.
"""

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from scipy import special

from bayesmodels._backend.random_variables import Normals, NormalsRV, print_name
from bayesmodels._backend.scope import Scope
from bayesmodels._backend.types import Tensor
from bayesmodels.exact.ppca.principal_axes import Frame
from bayesmodels.models.ppca._pymc.loadings_rv import LoadingsRV, normal_logp, principal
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


def _reflect(left: Tensor, right: Tensor, x: Tensor) -> Tensor:
    """B @ x; with `left` and `right` swapped, Bᵀ @ x."""
    return x - pt.dot(left, pt.dot(right.T, x))


class Rotated(Transform):
    """mu = start + B @ (steps · u)."""

    name = "framed"
    ndim_supp = 1

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        start, _, _, left, right, steps = inputs[2:]
        return start + _reflect(left, right, steps * value)

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        start, _, _, left, right, steps = inputs[2:]
        return _reflect(right, left, value - start) / steps

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return pt.log(inputs[-1]).sum()


class Triangular(Transform):
    """loadings = the principal axes of B @ diag(steps) @ L.

    The coordinates are L's diagonal, through a softplus, and then the entries below it.
    """

    name = "triangular"
    ndim_supp = 2

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        start, _, reference, left, right, steps = inputs[2:]
        d, k = start.type.shape
        places = np.zeros((d, k), dtype=np.int64)
        places[np.diag_indices(k)] = 1 + np.arange(k)
        places[np.tril_indices(d, -1, k)] = 1 + np.arange(k, d * k - k * (k - 1) // 2)
        entries = pt.concatenate([pt.zeros(1), pt.softplus(value[:k]), value[k:]])
        lower = entries[places.ravel()].reshape((d, k))
        loadings = principal(_reflect(left, right, steps[:, None] * lower), reference)
        return pt.specify_shape(loadings, (d, k))

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        start, _, _, left, right, steps = inputs[2:]
        d, k = start.type.shape
        rotated = _reflect(right, left, value) / steps[:, None]
        lower = rotated @ pt.linalg.qr(rotated[:k].T, mode="economic")[0]
        lower = lower * pt.sign(pt.diagonal(lower[:k]))
        diagonal = pt.diagonal(lower[:k])
        below = lower[np.tril_indices(d, -1, k)]
        coordinates = pt.concatenate([diagonal + pt.log(-pt.expm1(-diagonal)), below])
        return pt.specify_shape(coordinates, (d * k - k * (k - 1) // 2,))

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        k, steps = inputs[2].type.shape[1], inputs[-1]
        rotations = k * np.log(2) + k * k / 2 * np.log(np.pi) - special.multigammaln(k / 2, k)
        powers = k - 1.0 - np.arange(k)
        diagonal = powers * pt.log(pt.softplus(value[:k])) - pt.softplus(-value[:k])
        return rotations + k * pt.log(steps).sum() + diagonal.sum()


def add_loadings(scope: Scope, prior: PrincipalLoadings, start: np.ndarray, frame: Frame) -> Tensor:
    """Add `loadings`, with chains that begin at `start`."""
    distribution = LoadingsRV.dist([start, prior.sd, prior.reference, *frame])
    dims = ("series", "component")
    return scope.variable("loadings", distribution, dims, default_transform=Triangular())


def add_mean(scope: Scope, normal: list[np.ndarray], start: np.ndarray, frame: Frame) -> Tensor:
    """Add `mu`, whose prior has the means and sds in `normal`."""
    distribution = _MeanRV.dist([start, *(np.broadcast_to(x, start.shape) for x in normal), *frame])
    return scope.variable("mu", distribution, ("series",), default_transform=Rotated())
