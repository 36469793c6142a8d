"""Sampling loadings and their mean in a basis that begins with the data's principal axes.

In that basis the sampler moves a lower triangular matrix L with a positive diagonal. Every W is
L Q for one such L and one orthogonal Q, with dW = Π L[j, j]^(k − 1 − j) dL dQ, so integrating Q out
leaves that Jacobian and no flat direction. The basis is only a change of coordinates: were it
badly chosen, sampling would be slower, and the posterior the same.

A PyMC transform can read nothing but its variable's inputs, so the frame rides along as those.
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.distributions.shape_utils import rv_size_is_none
from pymc.logprob.transforms import Transform
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor.random.utils import normalize_size_param
from scipy import special

from bayesmodels._backend.scope import Scope, as_model_input
from bayesmodels.exact.ppca.principal_axes import Frame
from bayesmodels.models.ppca.loadings import PrincipalLoadings


class NormalsRV(SymbolicRandomVariable):
    """A variable that `draw` makes of standard normals. The first parameter has a draw's shape."""

    @staticmethod
    def draw(normals: Any, *parameters: Any) -> Any:
        raise NotImplementedError

    @classmethod
    def rv_op(cls, *parameters: Any, size: Any = None, rng: Any = None) -> Any:
        parameters = tuple(map(pt.as_tensor, parameters))
        inner = [parameter.type() for parameter in parameters]
        outer_rng, size = normalize_rng_param(rng), normalize_size_param(size)
        state, batch = [outer_rng], () if rv_size_is_none(size) else tuple(size)

        def normals(*shape: Any) -> Any:
            next_rng, z = pt.random.normal(
                size=(*batch, *shape), rng=state[-1], return_next_rng=True
            )
            state.append(next_rng)
            return z

        draws = cls.draw(normals, *inner)
        draws = pt.specify_shape(draws, (None,) * len(batch) + inner[0].type.shape)
        op = cls(inputs=[outer_rng, size, *inner], outputs=[state[-1], draws])
        return op(outer_rng, size, *parameters)


def _principal(loadings: Any, reference: Any) -> Any:
    """`principal_axes.canonical`, as a graph."""
    if reference.type.shape[-1] > 1:
        gram = loadings.mT @ loadings
        gram = pt.switch(pt.abs(gram) < np.inf, gram, 0)  # LAPACK would raise; logp gives −inf
        loadings = loadings @ pt.linalg.eigh(gram)[1][..., ::-1]
    return loadings * pt.switch(pt.sum(loadings * reference, axis=-2, keepdims=True) < 0, -1, 1)


class _LoadingsRV(NormalsRV):
    """Given (start, sd, reference, *frame)."""

    name = "principal_loadings"
    extended_signature = "[rng],[size],(d,k),(d),(d,k),(d,k),(d,k),(d)->[rng],(d,k)"
    _print_name = ("PrincipalLoadings", "\\operatorname{PrincipalLoadings}")

    @staticmethod
    def draw(normals: Any, *parameters: Any) -> Any:
        start, sd, reference = parameters[:3]
        return _principal(sd[:, None] * normals(*start.shape), reference)


class _Loadings(pm.distributions.Continuous):
    rv_type = _LoadingsRV
    rv_op = _LoadingsRV.rv_op

    def support_point(rv: Any, size: Any, start: Any, *_: Any) -> Any:
        return pt.full_like(rv, start)

    def logp(value: Any, start: Any, sd: Any, *_: Any) -> Any:
        """The density of any one rotation; the transform's Jacobian counts them."""
        return _normal(value, 0, sd[..., None]).sum(axis=(-2, -1))


class _MeanRV(NormalsRV):
    """Given (start, mean, sd, *frame)."""

    name = "framed_normal"
    extended_signature = "[rng],[size],(d),(d),(d),(d,k),(d,k),(d)->[rng],(d)"
    _print_name = ("FramedNormal", "\\operatorname{FramedNormal}")

    @staticmethod
    def draw(normals: Any, *parameters: Any) -> Any:
        start, mean, sd = parameters[:3]
        return mean + sd * normals(*start.shape)


class _Mean(pm.distributions.Continuous):
    rv_type = _MeanRV
    rv_op = _MeanRV.rv_op

    def support_point(rv: Any, size: Any, start: Any, *_: Any) -> Any:
        return pt.full_like(rv, start)

    def logp(value: Any, start: Any, mean: Any, sd: Any, *_: Any) -> Any:
        return _normal(value, mean, sd).sum(axis=-1)


def _normal(value: Any, mean: Any, sd: Any) -> Any:
    return -0.5 * ((value - mean) / sd) ** 2 - pt.log(sd * np.sqrt(2 * np.pi))


def _reflect(left: Any, right: Any, x: Any) -> Any:
    """B @ x; with `left` and `right` swapped, Bᵀ @ x."""
    return x - pt.dot(left, pt.dot(right.T, x))


class Along(Transform):
    """mu = start + B @ (steps · u)."""

    name = "framed"
    ndim_supp = 1

    def backward(self, value: Any, *inputs: Any) -> Any:
        start, _, _, left, right, steps = inputs[2:]
        return start + _reflect(left, right, steps * value)

    def forward(self, value: Any, *inputs: Any) -> Any:
        start, _, _, left, right, steps = inputs[2:]
        return _reflect(right, left, value - start) / steps

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return pt.log(inputs[-1]).sum()


class Triangular(Transform):
    """loadings = the principal axes of B @ diag(steps) @ L.

    The coordinates are L's diagonal, through a softplus, and then the entries below it.
    """

    name = "triangular"
    ndim_supp = 2

    def backward(self, value: Any, *inputs: Any) -> Any:
        start, _, reference, left, right, steps = inputs[2:]
        d, k = start.type.shape
        places = np.zeros((d, k), dtype=np.int64)
        places[np.diag_indices(k)] = 1 + np.arange(k)
        places[np.tril_indices(d, -1, k)] = 1 + np.arange(k, d * k - k * (k - 1) // 2)
        entries = pt.concatenate([pt.zeros(1), pt.softplus(value[:k]), value[k:]])
        lower = entries[places.ravel()].reshape((d, k))
        loadings = _principal(_reflect(left, right, steps[:, None] * lower), reference)
        return pt.specify_shape(loadings, (d, k))

    def forward(self, value: Any, *inputs: Any) -> Any:
        start, _, _, left, right, steps = inputs[2:]
        d, k = start.type.shape
        turned = _reflect(right, left, value) / steps[:, None]
        lower = turned @ pt.linalg.qr(turned[:k].T, mode="economic")[0]
        lower = lower * pt.sign(pt.diagonal(lower[:k]))
        diagonal = pt.diagonal(lower[:k])
        below = lower[np.tril_indices(d, -1, k)]
        coordinates = pt.concatenate([diagonal + pt.log(-pt.expm1(-diagonal)), below])
        return pt.specify_shape(coordinates, (d * k - k * (k - 1) // 2,))

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        k, steps = inputs[2].type.shape[1], inputs[-1]
        rotations = k * np.log(2) + k * k / 2 * np.log(np.pi) - special.multigammaln(k / 2, k)
        powers = k - 1.0 - np.arange(k)
        diagonal = powers * pt.log(pt.softplus(value[:k])) - pt.softplus(-value[:k])
        return rotations + k * pt.log(steps).sum() + diagonal.sum()


def loadings_distribution(
    prior: PrincipalLoadings, start: np.ndarray | None = None, frame: Frame | None = None
) -> Any:
    """`prior` as an unnamed PyMC distribution."""
    frame = frame or Frame(np.zeros(prior.shape), np.zeros(prior.shape), prior.sd)
    parameters = (prior.typical() if start is None else start, prior.sd, prior.reference, *frame)
    return _Loadings.dist([as_model_input(parameter) for parameter in parameters])


def add_loadings(scope: Scope, prior: PrincipalLoadings, start: np.ndarray, frame: Frame) -> Any:
    distribution = loadings_distribution(prior, start, frame)
    dims = ("series", "component")
    return scope.variable("loadings", distribution, dims, default_transform=Triangular())


def add_mean(scope: Scope, normal: list[np.ndarray], start: np.ndarray, frame: Frame) -> Any:
    """Add `mu`, whose prior has the means and sds in `normal`."""
    parameters = (start, *(np.broadcast_to(x, start.shape) for x in normal), *frame)
    distribution = _Mean.dist([as_model_input(parameter) for parameter in parameters])
    return scope.variable("mu", distribution, ("series",), default_transform=Along())
