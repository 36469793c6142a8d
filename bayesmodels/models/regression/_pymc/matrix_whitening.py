"""`whitening` for weights that form a matrix: the same distribution and transform, flattened."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor.random.utils import normalize_size_param

from bayesmodels._backend.priors import Prior
from bayesmodels._backend.scope import Scope, as_model_input
from bayesmodels._backend.types import Values
from bayesmodels._backend.user_priors import is_unbounded
from bayesmodels.exact.regression.least_squares import Factor
from bayesmodels.models.regression._pymc.whitening import Whitening, _frame, _Weights, _WeightsRV
from bayesmodels.models.regression.contrast_weights import as_gaussian
from bayesmodels.models.regression.gaussian_weights import GaussianWeights


def _flat(matrix: Any) -> Any:
    return matrix.reshape((*tuple(matrix.shape)[:-2], -1))


def _folded(vector: Any, shape: Any) -> Any:
    return vector.reshape((*tuple(vector.shape)[:-1], *shape))


class _MatrixRV(SymbolicRandomVariable):
    name = "gaussian_weight_matrix"
    extended_signature = "[rng],[size],(t,c),(),(p,p),(p),(),(a,p,p),(b,p)->[rng],(t,c)"
    _print_name = _WeightsRV._print_name

    @classmethod
    def rv_op(cls, *parameters: Any, size: Any = None, rng: Any = None) -> Any:
        parameters = tuple(map(pt.as_tensor, parameters))
        mean, *rest = inner = [parameter.type() for parameter in parameters]
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        next_rng, flat = _WeightsRV.rv_op(_flat(mean), *rest, size=size, rng=rng).owner.outputs
        outputs = [next_rng, _folded(flat, tuple(mean.shape)[-2:])]
        return cls(inputs=[rng, size, *inner], outputs=outputs)(rng, size, *parameters)


class _Matrix(pm.distributions.Continuous):
    rv_type = _MatrixRV
    rv_op = _MatrixRV.rv_op

    def support_point(rv: Any, size: Any, mean: Any, *parameters: Any) -> Any:
        return parameters[-1][0].reshape(mean.shape)  # the frame's anchor

    def logp(value: Any, mean: Any, *parameters: Any) -> Any:
        return _Weights.logp(_flat(value), _flat(mean), *parameters)


class _MatrixWhitening(Whitening):
    ndim_supp = 2

    def __init__(self, shape: tuple[int, ...], frame: Any = None) -> None:
        super().__init__(frame)
        self._shape = shape

    def _parts(self, inputs: Any) -> tuple[Any, Any, Any, Any]:
        if self._frame is None:
            inputs = (*inputs[:2], _flat(inputs[2]), *inputs[3:])
        return super()._parts(inputs)

    def backward(self, value: Any, *inputs: Any) -> Any:
        return _folded(super().backward(_flat(value), *inputs), self._shape)

    def forward(self, value: Any, *inputs: Any) -> Any:
        return _folded(super().forward(_flat(value), *inputs), self._shape)


def matrix_distribution(
    prior: GaussianWeights, mean: Any, scale: Any = 1.0, frame: Any = None
) -> Any:
    """`prior`, over the flattened weights, as an unnamed distribution shaped like `mean`."""
    frame = frame or (prior.rows[None], prior.mean[None])
    parameters = (mean, scale, prior.rows, np.abs(np.diag(prior.rows)), 1.0, *frame)
    return _Matrix.dist([as_model_input(parameter) for parameter in parameters])


def add_weight_matrix(
    scope: Scope, prior: Prior, gaussian: GaussianWeights, data: Factor, variables: Values
) -> Any:
    """Add `weights` (term, contrast) to a model. `gaussian` is `prior`, or resembles it."""
    frame, dims = _frame(data, 1.0, gaussian), ("term", "contrast")
    if as_gaussian(prior) is not None:
        mean = as_model_input(gaussian.mean.reshape(prior.shape))
        mean = mean + variables["prior_mean"] if gaussian.shifted else mean
        scale = variables["prior_sd"] if gaussian.scaled else 1.0
        distribution = matrix_distribution(gaussian, mean, scale, frame)
        transform = _MatrixWhitening(prior.shape)
    elif is_unbounded(distribution := prior.distribution()):
        transform = _MatrixWhitening(prior.shape, frame)
    else:
        return prior.register(scope, "weights", dims, variables)
    return scope.variable("weights", distribution, dims, default_transform=transform)
