"""Normal loadings that are rotated to their principal axes, as a PyMC distribution."""

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from scipy import special

from bayesmodels._backend.printing import Call, Writer
from bayesmodels._backend.random_variables import Normals, NormalsRV, print_name
from bayesmodels._backend.types import Tensor


def principal(loadings: Tensor, reference: Tensor) -> Tensor:
    """`principal_axes.canonical`, as a graph."""
    if reference.type.shape[-1] > 1:
        gram = loadings.mT @ loadings
        gram = pt.switch(pt.abs(gram) < np.inf, gram, 0)  # LAPACK would raise; logp gives −inf
        loadings = loadings @ pt.linalg.eigh(gram)[1][..., ::-1]
    return loadings * pt.switch(pt.sum(loadings * reference, axis=-2, keepdims=True) < 0, -1, 1)


def normal_logp(value: Tensor, mean: Tensor | float, sd: Tensor) -> Tensor:
    """The normal log-density, without PyMC's check of `sd`."""
    return -0.5 * ((value - mean) / sd) ** 2 - pt.log(sd * np.sqrt(2 * np.pi))


class LoadingsRV(NormalsRV):
    """The parameters are (start, sd, reference, *frame)."""

    name = "principal_loadings"
    extended_signature = "[rng],[size],(d,k),(d),(d,k),(d,k),(d,k),(d)->[rng],(d,k)"
    _print_name = print_name("PrincipalLoadings")

    @staticmethod
    def draw(normals: Normals, start: Tensor, sd: Tensor, reference: Tensor, *_: Tensor) -> Tensor:
        return principal(sd[:, None] * normals(*start.shape), reference)

    def written(self, write: Writer, *inputs: Tensor) -> Call:
        return write.call("PrincipalAxes", write.call("Normal", 0, inputs[3][:, None]))

    def logp(self, value: Tensor, start: Tensor, sd: Tensor, *_: Tensor) -> Tensor:
        """The density of any one rotation; the transform's Jacobian counts them."""
        return normal_logp(value, 0, sd[..., None]).sum(axis=(-2, -1))


def reflect(left: Tensor, right: Tensor, x: Tensor) -> Tensor:
    """B @ x; with `left` and `right` swapped, Bᵀ @ x."""
    return x - pt.dot(left, pt.dot(right.T, x))


class Triangular(Transform):
    """loadings = the principal axes of B @ diag(steps) @ L.

    The coordinates are L's diagonal, through a softplus, and then the entries below it.
    `principal_frame` derives the Jacobian.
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
        loadings = principal(reflect(left, right, steps[:, None] * lower), reference)
        return pt.specify_shape(loadings, (d, k))

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        start, _, _, left, right, steps = inputs[2:]
        d, k = start.type.shape
        rotated = reflect(right, left, value) / steps[:, None]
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
