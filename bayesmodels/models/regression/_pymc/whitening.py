"""Sampling regression weights in coordinates where their posterior is standard normal.

Badly scaled or correlated predictors defeat a diagonal mass matrix, and an unknown noise or prior
scale makes a funnel. One basis diagonalises the data's precision and the prior's together, so the
weights' conditional mean and spread are cheap at any scales. This is only a change of coordinates,
with its Jacobian: were it wrong, sampling would be slower, and the posterior the same.
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.distributions.shape_utils import rv_size_is_none
from pymc.logprob.transforms import Transform
from pymc.pytensorf import normalize_rng_param
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.random.utils import normalize_size_param

from bayesmodels._backend.priors import Prior
from bayesmodels._backend.scope import Scope, as_model_input
from bayesmodels._backend.types import Values
from bayesmodels._backend.user_priors import is_unbounded
from bayesmodels.exact.regression import least_squares
from bayesmodels.models.regression.gaussian_weights import GaussianWeights


class _WeightsRV(SymbolicRandomVariable):
    """Draws given (mean, scale, rows, precisions).

    The noise and the frame's matrices and vectors follow. They serve only the transform, which in
    PyMC can read nothing but constants and its variable's own inputs.
    """

    name = "gaussian_weights"
    extended_signature = "[rng],[size],(p),(),(p,p),(p),(),(a,p,p),(b,p)->[rng],(p)"
    _print_name = ("GaussianWeights", "\\operatorname{GaussianWeights}")

    @classmethod
    def rv_op(cls, *parameters: Any, size: Any = None, rng: Any = None) -> Any:
        parameters = tuple(map(pt.as_tensor, parameters))
        inner = [parameter.type() for parameter in parameters]
        mean, scale, rows, precisions = inner[:4]
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        shape = mean.shape if rv_size_is_none(size) else (*size, mean.shape[-1])
        next_rng, z = pt.random.normal(size=shape, rng=rng, return_next_rng=True)
        proper = CheckAndRaise(ValueError, "weights has a flat prior, which has no draws")
        rows = proper(rows, pt.all(precisions > 0))
        draws = mean + scale[..., None] * pt.linalg.solve_triangular(rows, z, b_ndim=1)
        return cls(inputs=[rng, size, *inner], outputs=[next_rng, draws])(rng, size, *parameters)


class _Weights(pm.distributions.Continuous):
    rv_type = _WeightsRV
    rv_op = _WeightsRV.rv_op

    def support_point(rv: Any, size: Any, *parameters: Any) -> Any:
        return parameters[-1][0]  # the frame's anchor

    def logp(value: Any, mean: Any, scale: Any, rows: Any, precisions: Any, *_: Any) -> Any:
        z = _times(rows, value - mean) / scale[..., None]
        heights = precisions / scale[..., None] / np.sqrt(2 * np.pi)
        return pt.sum(pt.log(pt.switch(precisions > 0, heights, 1)) - 0.5 * z**2, axis=-1)


def weights_distribution(
    prior: GaussianWeights, mean: Any, scale: Any = 1.0, noise_sd: Any = 1.0, frame: Any = None
) -> Any:
    """`prior` as an unnamed PyMC distribution, at a mean and scale that may be variables."""
    frame = frame or (prior.rows[None], prior.mean[None])
    parameters = (mean, scale, prior.rows, np.abs(np.diag(prior.rows)), noise_sd, *frame)
    return _Weights.dist([as_model_input(parameter) for parameter in parameters])


def _frame(
    data: least_squares.Factor, noise_sd: float, prior: GaussianWeights
) -> tuple[np.ndarray, np.ndarray]:
    """The matrices and vectors of `Whitening`, for a noise of about `noise_sd`."""
    reference = least_squares.condition(data, noise_sd, prior.mean, prior.rows)
    design, response = data.triangle[:, :-1], data.triangle[:, -1]
    root = reference.root()
    rotation = np.linalg.svd(design @ root)[2]
    basis = root @ rotation.T
    seen, believed = design @ basis, prior.rows @ basis
    matrices = [basis, rotation @ reference.triangle, believed.T @ prior.rows]
    vectors = [
        reference.mean,  # the anchor
        -np.log(np.abs(np.diag(reference.triangle))),  # sums to log |det basis|
        np.sum(seen**2, axis=0),  # the data's precision, at unit noise
        np.sum(believed**2, axis=0),  # the prior's, at unit scale
        seen.T @ (response - design @ reference.mean),  # the data's pull from the anchor
    ]
    return np.array(matrices), np.array(vectors)


class Whitening(Transform):
    """weights = anchor + basis @ (center + u · spread), where u is standard normal.

    On a `weights_distribution`, center and spread follow its mean, scale and noise. On any other
    prior they are 0 and 1, in the `frame` of a Gaussian that resembles it.
    """

    name = "whitened"
    ndim_supp = 1

    def __init__(self, frame: tuple[np.ndarray, np.ndarray] | None = None) -> None:
        self._frame = frame

    def _parts(self, inputs: Any) -> tuple[Any, Any, Any, Any]:
        if self._frame is not None:
            return *map(pt.as_tensor, self._frame), 0.0, pt.as_tensor(1.0)  # type: ignore[return-value]
        mean, scale, _, _, noise_sd, matrices, vectors = inputs[2:]
        precision = vectors[2] / noise_sd**2 + vectors[3] / scale**2
        pull = vectors[4] / noise_sd**2 + _times(matrices[2], mean - vectors[0]) / scale**2
        return matrices, vectors, pull / precision, 1 / pt.sqrt(precision)

    def backward(self, value: Any, *inputs: Any) -> Any:
        matrices, vectors, center, spread = self._parts(inputs)
        return vectors[0] + _times(matrices[0], center + value * spread)

    def forward(self, value: Any, *inputs: Any) -> Any:
        matrices, vectors, center, spread = self._parts(inputs)
        return (_times(matrices[1], value - vectors[0]) - center) / spread

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        _, vectors, _, spread = self._parts(inputs)
        return pt.sum(vectors[1] + pt.log(spread))


def _times(matrix: Any, vector: Any) -> Any:
    return pt.dot(vector, matrix.T)


def add_weights(
    scope: Scope, prior: Prior, gaussian: GaussianWeights, data: least_squares.Factor,
    noise_sd: float, variables: Values,
) -> Any:  # fmt: skip
    """Add `weights` to a model. `gaussian` is `prior` itself, or resembles it.

    `noise_sd` is a value of the right size; the model's own is in `variables`.
    """
    frame = _frame(data, noise_sd, gaussian)
    if GaussianWeights.of(prior) is not None:
        mean = as_model_input(gaussian.mean)
        mean = mean + variables["prior_mean"] if gaussian.shifted else mean
        scale = variables["prior_sd"] if gaussian.scaled else 1.0
        distribution = weights_distribution(gaussian, mean, scale, variables["noise_sd"], frame)
        return scope.variable("weights", distribution, ("term",), default_transform=Whitening())
    if not is_unbounded(distribution := prior.distribution()):
        return prior.register(scope, "weights", ("term",), variables)
    return scope.variable("weights", distribution, ("term",), default_transform=Whitening(frame))
