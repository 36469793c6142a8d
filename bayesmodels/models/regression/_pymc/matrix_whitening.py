"""`whitening` for the weights of a classifier with several contrasts."""

from bayesmodels._backend.priors import Prior
from bayesmodels._backend.scope import Scope
from bayesmodels._backend.types import Tensor, Values
from bayesmodels.exact.regression.least_squares import Factor
from bayesmodels.models.regression._pymc.whitening import add_weights
from bayesmodels.models.regression.gaussian_weights import GaussianWeights


def add_weight_matrix(
    scope: Scope, prior: Prior, gaussian: GaussianWeights, data: Factor, variables: Values
) -> Tensor:
    """`add_weights` for a model with no noise."""
    return add_weights(scope, prior, gaussian, data, 1.0, variables)
