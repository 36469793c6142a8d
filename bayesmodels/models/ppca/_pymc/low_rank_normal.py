"""The distribution of a table with rows Normal(mu, W Wᵀ + sd² I), whose gaps are integrated out."""

from typing import Any

import pymc as pm
import pytensor.tensor as pt

from bayesmodels._backend.density_op import DensityOp
from bayesmodels.exact.ppca import low_rank
from bayesmodels.models.ppca._pymc.principal_frame import NormalsRV


class LowRank(DensityOp):
    """log p(y) of (y, loadings, mu, [noise_sd])."""

    float_ndims = (2, 2, 1, 1)

    def kernel(self) -> Any:
        return low_rank.density


class _LowRankRV(NormalsRV):
    """Given (like, loadings, mu, noise_sd)."""

    name = "low_rank_normal"
    extended_signature = "[rng],[size],(t,d),(d,k),(d),()->[rng],(t,d)"
    _print_name = ("LowRankNormal", "\\operatorname{LowRankNormal}")

    @staticmethod
    def draw(normals: Any, *parameters: Any) -> Any:
        like, loadings, mu, noise_sd = parameters
        signal = normals(like.shape[0], loadings.shape[1]) @ loadings.T
        return mu + signal + noise_sd * normals(*like.shape)


class LowRankNormal(pm.distributions.Continuous):
    rv_type = _LowRankRV
    rv_op = _LowRankRV.rv_op

    def support_point(rv: Any, size: Any, like: Any, loadings: Any, mu: Any, *_: Any) -> Any:
        return pt.full_like(rv, mu)

    def logp(value: Any, like: Any, loadings: Any, mu: Any, noise_sd: Any) -> Any:
        def density(*inputs: Any) -> Any:
            return LowRank()(*inputs[:3], inputs[3][None])[0]

        if value.ndim > 2:
            density = pt.vectorize(density, signature="(t,d),(d,k),(d),()->()")
        return density(value, loadings, mu, noise_sd)
