"""Normal loadings that are rotated to their principal axes, as a PyMC distribution."""

import numpy as np
import pytensor.tensor as pt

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

    def logp(self, value: Tensor, start: Tensor, sd: Tensor, *_: Tensor) -> Tensor:
        """The density of any one rotation; the transform's Jacobian counts them."""
        return normal_logp(value, 0, sd[..., None]).sum(axis=(-2, -1))
