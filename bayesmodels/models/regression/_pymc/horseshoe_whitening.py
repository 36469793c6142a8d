"""Sampling a horseshoe's weights in coordinates that are standard normal given the scales.

A centred horseshoe makes a funnel of each weight that is near 0, and a non-centred one makes a
ridge of each that the data determine. Standardising by the weights' conditional posterior removes
both, for one Cholesky factorisation a gradient. NUTS then sees the scales' marginal posterior.
"""

import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from bayesmodels._backend.graphs import Tensors
from bayesmodels._backend.scope import Scope
from bayesmodels._backend.types import Tensor, Values
from bayesmodels.exact.regression.least_squares import Factor
from bayesmodels.models.regression.horseshoe import Horseshoe


class Conditional(Transform):
    """weights = mean + root @ (shares · L⁻ᵀ (L⁻¹ b + u)), where u is standard normal.

    `root` is the slab's, and `shares` are the prior's sds over the slab's. In the coordinates where
    the prior is standard normal, L Lᵀ is the posterior's precision and b its linear term.
    `horseshoe_distribution` says what the inputs hold.
    """

    name = "conditional"
    ndim_supp = 1

    def _parts(self, inputs: Tensors) -> Tensors:
        """The shares, L, and L⁻¹ b."""
        *_, precisions, noise_sd, matrices, vectors = inputs
        shares = vectors[2] / precisions
        ratios = shares / noise_sd
        precision = pt.eye(shares.shape[0]) + ratios[:, None] * matrices[2] * ratios
        lower = pt.linalg.cholesky(precision)
        center = pt.linalg.solve_triangular(lower, ratios * vectors[1] / noise_sd, lower=True)
        return shares, lower, center

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        (shares, lower, center), mean, root = self._parts(inputs), inputs[2], inputs[-2][0]
        z = pt.linalg.solve_triangular(lower.T, center + value, lower=False)
        return mean + pt.dot(root, shares * z)

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        (shares, lower, center), mean, rows = self._parts(inputs), inputs[2], inputs[-2][1]
        return pt.dot(pt.dot(rows, value - mean) / shares, lower) - center

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        precisions, lower = inputs[5], self._parts(inputs)[1]
        return -pt.sum(pt.log(precisions) + pt.log(pt.diagonal(lower)))


def add_horseshoe(scope: Scope, prior: Horseshoe, data: Factor, variables: Values) -> Tensor:
    """Add `weights`, given the scales in `variables`."""
    distribution = prior.distribution_given(variables, data)
    return scope.variable("weights", distribution, ("term",), default_transform=Conditional())
