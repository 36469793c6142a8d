"""Sampling regression weights in coordinates where their posterior is standard normal.

Badly scaled or correlated predictors defeat a diagonal mass matrix, and an unknown noise or prior
scale makes a funnel. One basis diagonalises the data's precision and the prior's together, so the
weights' conditional mean and spread are cheap at any scales. This is only a change of coordinates,
with its Jacobian: were it wrong, sampling would be slower, and the posterior the same.
"""

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from bayesmodels._backend.graphs import Tensors
from bayesmodels._backend.priors import Prior
from bayesmodels._backend.scope import Scope, as_model_input
from bayesmodels._backend.types import Tensor, Values
from bayesmodels._backend.user_priors import is_unbounded
from bayesmodels.exact.regression.least_squares import Factor, condition
from bayesmodels.models.regression._pymc.weights_rv import (
    Frame,
    flatten,
    unflatten,
    weights_distribution,
)
from bayesmodels.models.regression.contrast_weights import as_gaussian
from bayesmodels.models.regression.gaussian_weights import GaussianWeights

# The places in the frame's matrices, and in its vectors.
_BASIS, _INVERSE, _PRIOR_LINEAR = range(3)
_ORIGIN, _LOG_DET, _DATA_PRECISION, _PRIOR_PRECISION, _DATA_LINEAR = range(5)


def _frame(data: Factor, noise_sd: float, prior: GaussianWeights) -> Frame:
    """The frame at a noise of about `noise_sd`. Its terms are those of a unit noise and scale."""
    reference = condition(data, noise_sd, prior.mean, prior.rows)
    design, response = data.triangle[:, :-1], data.triangle[:, -1]
    root = reference.root()
    rotation = np.linalg.svd(design @ root)[2]
    basis = root @ rotation.T
    data_rows, prior_rows = design @ basis, prior.rows @ basis
    matrices = [basis, rotation @ reference.triangle, prior_rows.T @ prior.rows]
    vectors = [
        reference.mean,
        -np.log(np.abs(np.diag(reference.triangle))),  # sums to log |det basis|
        np.sum(data_rows**2, axis=0),
        np.sum(prior_rows**2, axis=0),
        data_rows.T @ (response - design @ reference.mean),
    ]
    return Frame(np.array(matrices), np.array(vectors))


class Whitening(Transform):
    """weights = origin + basis @ (center + u · spread), where u is standard normal.

    On a `weights_distribution`, center and spread follow its mean, scale and noise. On any other
    prior they are 0 and 1, in the `frame` of a Gaussian that resembles it. Weights whose `shape`
    is a matrix's are flattened first.
    """

    name = "whitened"

    def __init__(self, shape: tuple[int, ...], frame: Frame | None = None) -> None:
        self._shape, self._frame, self.ndim_supp = shape, frame, len(shape)

    def _flat(self, x: Tensor) -> Tensor:
        return x if self.ndim_supp == 1 else flatten(x)

    def _shaped(self, x: Tensor) -> Tensor:
        return x if self.ndim_supp == 1 else unflatten(x, self._shape)

    def _parts(self, inputs: Tensors) -> Tensors:
        """The frame's matrices and vectors, the center, and the spread."""
        if self._frame is not None:
            return *map(pt.as_tensor, self._frame), 0.0, pt.as_tensor(1.0)
        mean, scale, _, _, noise_sd, matrices, vectors = inputs[2:]
        precision = vectors[_DATA_PRECISION] / noise_sd**2 + vectors[_PRIOR_PRECISION] / scale**2
        of_prior = pt.dot(self._flat(mean) - vectors[_ORIGIN], matrices[_PRIOR_LINEAR].T)
        linear = vectors[_DATA_LINEAR] / noise_sd**2 + of_prior / scale**2
        return matrices, vectors, linear / precision, 1 / pt.sqrt(precision)

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        matrices, vectors, center, spread = self._parts(inputs)
        shift = pt.dot(center + self._flat(value) * spread, matrices[_BASIS].T)
        return self._shaped(vectors[_ORIGIN] + shift)

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        matrices, vectors, center, spread = self._parts(inputs)
        z = pt.dot(self._flat(value) - vectors[_ORIGIN], matrices[_INVERSE].T)
        return self._shaped((z - center) / spread)

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        _, vectors, _, spread = self._parts(inputs)
        return pt.sum(vectors[_LOG_DET] + pt.log(spread))


def add_weights(
    scope: Scope,
    prior: Prior,
    gaussian: GaussianWeights,
    data: Factor,
    noise_sd: float,
    variables: Values,
) -> Tensor:
    """Add `weights`, (term,) or (term, contrast). `gaussian` is `prior` flattened, or resembles it.

    `noise_sd` is a value of the right size. The model's own, if it has one, is in `variables`.
    """
    frame, dims = _frame(data, noise_sd, gaussian), ("term", "contrast")[: len(prior.shape)]
    if as_gaussian(prior) is not None:
        mean = as_model_input(gaussian.mean.reshape(prior.shape))
        mean = mean + variables["prior_mean"] if gaussian.shifted else mean
        scale = variables["prior_sd"] if gaussian.scaled else 1.0
        noise = variables.get("noise_sd", noise_sd)
        distribution = weights_distribution(gaussian.rows, mean, scale, noise, frame)
        transform = Whitening(prior.shape)
    elif is_unbounded(distribution := prior.distribution()):
        transform = Whitening(prior.shape, frame)
    else:
        return prior.register(scope, "weights", dims, variables)
    return scope.variable("weights", distribution, dims, default_transform=transform)
