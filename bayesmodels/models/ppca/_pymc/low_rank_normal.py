"""The distribution of a table with rows MvNormal(mu, W Wᵀ + sd² I), with gaps integrated out."""

import pytensor.tensor as pt
from numba.core.dispatcher import Dispatcher

from bayesmodels._backend.density_op import DensityOp
from bayesmodels._backend.printing import Call, Writer
from bayesmodels._backend.random_variables import Normals, NormalsRV, print_name
from bayesmodels._backend.types import Tensor
from bayesmodels.exact.ppca import low_rank


class LowRank(DensityOp):
    """log p(y) of (y, loadings, mu, [noise_sd])."""

    float_ndims = (2, 2, 1, 1)

    def kernel(self) -> Dispatcher:
        return low_rank.density


class LowRankNormal(NormalsRV):
    """The parameters are (like, loadings, mu, noise_sd)."""

    name = "low_rank_normal"
    extended_signature = "[rng],[size],(t,d),(d,k),(d),()->[rng],(t,d)"
    _print_name = print_name("LowRankNormal")

    @staticmethod
    def draw(normals: Normals, *parameters: Tensor) -> Tensor:
        like, loadings, mu, noise_sd = parameters
        signal = normals(like.shape[0], loadings.shape[1]) @ loadings.T
        return mu + signal + noise_sd * normals(*like.shape)

    def written(self, write: Writer, *inputs: Tensor) -> Call:
        """The distribution of each row."""
        loadings, mu, noise_sd = map(write.text, inputs[3:])
        return write.call("MvNormal", mu, f"{loadings} @ {loadings}.T + {noise_sd}**2 * I")

    def support_point(self, rv: Tensor, *parameters: Tensor) -> Tensor:
        return pt.full_like(rv, parameters[2])  # mu

    def logp(self, value: Tensor, like: Tensor, *parameters: Tensor) -> Tensor:
        def density(*inputs: Tensor) -> Tensor:
            return LowRank()(*inputs[:3], inputs[3][None])[0]

        if value.ndim > 2:
            density = pt.vectorize(density, signature="(t,d),(d,k),(d),()->()")
        return density(value, *parameters)
