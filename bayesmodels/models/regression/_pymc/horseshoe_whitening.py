"""Sampling weights under a horseshoe in coordinates where, given the scales, they are round.

A centred horseshoe makes a funnel of each weight that is near 0, and a non-centred one makes a
ridge of each that the data pin down. Standardising by the weights' conditional posterior removes
both, for one Cholesky factorisation a gradient. NUTS then sees the scales' marginal posterior.
"""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from bayesmodels._backend.scope import Scope, as_model_input
from bayesmodels._backend.types import Values
from bayesmodels.exact.regression import least_squares
from bayesmodels.models.regression._pymc.whitening import _Weights
from bayesmodels.models.regression.horseshoe import Horseshoe


class Conditional(Transform):
    """weights = mean + root @ (shares · L⁻ᵀ (L⁻¹ pull + u)), where u is standard normal.

    `root` is the slab's, and L Lᵀ the posterior precision where the prior's is the identity.
    """

    name = "conditional"
    ndim_supp = 1

    def _parts(self, inputs: Any) -> tuple[Any, Any, Any]:
        _, _, _, precisions, noise_sd, matrices, vectors = inputs[2:]
        shares = vectors[2] / precisions
        reach = shares / noise_sd
        precision = pt.eye(shares.shape[0]) + reach[:, None] * matrices[2] * reach
        lower = pt.linalg.cholesky(precision)
        pull = pt.linalg.solve_triangular(lower, reach * vectors[1] / noise_sd, lower=True)
        return shares, lower, pull

    def backward(self, value: Any, *inputs: Any) -> Any:
        shares, lower, pull = self._parts(inputs)
        z = pt.linalg.solve_triangular(lower.T, pull + value, lower=False)
        return inputs[2] + pt.dot(inputs[-2][0], shares * z)

    def forward(self, value: Any, *inputs: Any) -> Any:
        shares, lower, pull = self._parts(inputs)
        return pt.dot(pt.dot(inputs[-2][1], value - inputs[2]) / shares, lower) - pull

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return -pt.sum(pt.log(inputs[5]) + pt.log(pt.diagonal(self._parts(inputs)[1])))


def horseshoe_distribution(prior: Horseshoe, data: least_squares.Factor, variables: Values) -> Any:
    """`prior` given the scales in `variables`. `data` serves only the transform."""
    root, slab = prior.root(), np.abs(np.diag(prior.rows))
    design, response = data.triangle[:, :-1], data.triangle[:, -1]
    seen = design @ root
    matrices = as_model_input([root, prior.rows, seen.T @ seen])
    vectors = as_model_input([prior.mean, seen.T @ (response - design @ prior.mean), slab])

    noise_sd, overall, local = (as_model_input(variables[name]) for name in prior.NEEDS)
    slopes = pt.sqrt(1 + (as_model_input(prior.ratios) / (noise_sd * overall * local)) ** 2)
    tightening = pt.concatenate([pt.ones(prior.first), slopes])
    rows, precisions = matrices[1] * tightening[:, None], vectors[2] * tightening
    return _Weights.dist(
        [
            as_model_input(prior.mean),
            as_model_input(1.0),
            rows,
            precisions,
            noise_sd,
            matrices,
            vectors,
        ]
    )


def add_horseshoe(
    scope: Scope, prior: Horseshoe, data: least_squares.Factor, variables: Values
) -> Any:
    distribution = horseshoe_distribution(prior, data, variables)
    return scope.variable("weights", distribution, ("term",), default_transform=Conditional())
