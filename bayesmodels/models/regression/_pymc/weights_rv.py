"""The priors of regression weights as PyMC distributions, made from arrays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.raise_op import CheckAndRaise
from scipy import linalg

from bayesmodels._backend.printing import Call, Writer
from bayesmodels._backend.random_variables import Normals, NormalsRV, print_name
from bayesmodels._backend.scope import as_model_input
from bayesmodels._backend.types import Operand, Tensor
from bayesmodels.exact.regression.least_squares import Factor

# A covariance matrix holds a weight's sd given the others only if that is this share of its sd.
_LEAST_OWN_SPREAD = 1e-4


class Frame(NamedTuple):
    """What a transform of the weights reads. Each transform says what the two stacks hold."""

    matrices: Operand  # (a, p, p)
    vectors: Operand  # (b, p); the first is the sampler's starting point


class _WeightsRV(NormalsRV):
    """rows @ (weights − mean) / scale ~ Normal(0, I).

    The parameters are (mean, scale, rows, precisions, noise_sd, *frame). `precisions` is the size
    of the diagonal of `rows`, and those after it serve only the transform.
    """

    name = "gaussian_weights"
    extended_signature = "[rng],[size],(p),(),(p,p),(p),(),(a,p,p),(b,p)->[rng],(p)"
    _print_name = print_name("GaussianWeights")

    @staticmethod
    def draw(normals: Normals, *parameters: Tensor) -> Tensor:
        mean, scale, rows, precisions = parameters[:4]
        proper = CheckAndRaise(ValueError, "weights has a flat prior, which has no draws")
        rows, z = proper(rows, pt.all(precisions > 0)), normals(mean.shape[-1])
        return mean + scale[..., None] * pt.linalg.solve_triangular(rows, z, b_ndim=1)

    def logp(self, value: Tensor, *parameters: Tensor) -> Tensor:
        mean, scale, rows, precisions = parameters[:4]
        z = pt.dot(value - mean, rows.T) / scale[..., None]
        heights = precisions / scale[..., None] / np.sqrt(2 * np.pi)
        return pt.sum(pt.log(pt.switch(precisions > 0, heights, 1)) - 0.5 * z**2, axis=-1)

    def support_point(self, rv: Tensor, *parameters: Tensor) -> Tensor:
        return parameters[-1][0]

    def written(self, write: Writer, *inputs: Tensor) -> Call:
        """By its precision, which a flat entry has too."""
        mean, scale, rows = inputs[2:5]
        if mean.ndim > 1 or not isinstance(rows, pt.TensorConstant) or np.triu(rows.data, 1).any():
            return write.call("MvNormal", mean, tau=rows.T @ rows / scale**2)
        return write.call("Normal", mean, scale / abs(pt.diagonal(rows)))


class _WeightMatrixRV(_WeightsRV):
    """The same over the entries of a matrix. Only `mean` has the matrix's shape."""

    name = "gaussian_weight_matrix"
    extended_signature = "[rng],[size],(t,c),(),(p,p),(p),(),(a,p,p),(b,p)->[rng],(t,c)"

    @staticmethod
    def draw(normals: Normals, *parameters: Tensor) -> Tensor:
        mean, *rest = parameters
        return unflatten(_WeightsRV.draw(normals, flatten(mean), *rest), tuple(mean.shape)[-2:])

    def logp(self, value: Tensor, *parameters: Tensor) -> Tensor:
        return super().logp(flatten(value), flatten(parameters[0]), *parameters[1:])

    def support_point(self, rv: Tensor, *parameters: Tensor) -> Tensor:
        return parameters[-1][0].reshape(parameters[0].shape)


def flatten(matrix: Tensor) -> Tensor:
    """Join the last two axes."""
    return matrix.reshape((*tuple(matrix.shape)[:-2], -1))


def unflatten(vector: Tensor, shape: Sequence[int | Tensor]) -> Tensor:
    """Split the last axis into `shape`."""
    return vector.reshape((*tuple(vector.shape)[:-1], *shape))


def weights_distribution(
    rows: np.ndarray,
    mean: Operand,
    scale: Operand | float = 1.0,
    noise_sd: Operand | float = 1.0,
    frame: Frame | None = None,
) -> Tensor:
    """The Gaussian prior as an unnamed distribution, over a vector or a matrix as `mean` is."""
    frame = frame or Frame(rows[None], mean.reshape((1, -1)))
    rv = _WeightsRV if mean.ndim == 1 else _WeightMatrixRV
    return rv.dist([mean, scale, rows, np.abs(np.diag(rows)), noise_sd, *frame])


def textbook_weights(
    rows: np.ndarray,
    mean: Operand,
    scale: Operand,
    shape: tuple[int, ...],
    correlation: np.ndarray | None = None,
) -> Tensor | None:
    """The Gaussian prior as PyMC's own distribution, or None if none of those can hold it.

    `scale` multiplies each row's sd. The columns of a matrix of weights have this `correlation`.
    """
    if not (proper := np.diag(rows) != 0).all():
        return None if proper.any() else pm.Flat.dist(shape=shape)
    root = linalg.solve_triangular(rows, np.eye(len(rows)))
    if correlation is None and not np.triu(rows, 1).any():
        sds = np.abs(np.diag(root))
        return pm.Normal.dist(mean, scale if np.all(sds == 1) else sds * scale, shape=shape)
    if np.min(np.abs(np.diag(root)) / np.linalg.norm(root, axis=1)) < _LEAST_OWN_SPREAD:
        return None
    cov = (root * scale**2) @ root.T
    if correlation is None:
        return pm.MvNormal.dist(mean, cov, shape=shape)
    mean = pt.broadcast_to(mean, shape)
    return pm.MatrixNormal.dist(mean, rowcov=cov, colcov=correlation, shape=shape)


def horseshoe_factors(ratios: np.ndarray, scales: Sequence[Operand], size: int) -> Tensor:
    """The slab's sd over each weight's, given (noise_sd, global_scale, local_scale)."""
    noise_sd, overall, local = map(as_model_input, scales)
    slopes = pt.sqrt(1 + (as_model_input(ratios) / (noise_sd * overall * local)) ** 2)
    return pt.concatenate([pt.ones(size - len(ratios)), slopes])


def horseshoe_distribution(
    rows: np.ndarray, mean: np.ndarray, ratios: np.ndarray, scales: Sequence[Operand], data: Factor
) -> Tensor:
    """The horseshoe within the slab (`rows`, `mean`), given (noise_sd, global_scale, local_scale).

    The frame serves the transform. Its matrices are the slab's root, `rows`, and the data's
    precision in that root's coordinates. Its vectors are `mean`, the data's linear term in those
    coordinates, and the size of the diagonal of `rows`.
    """
    root = linalg.solve_triangular(rows, np.eye(len(rows)))
    design, response = data.triangle[:, :-1], data.triangle[:, -1]
    scaled_design = design @ root
    linear = scaled_design.T @ (response - design @ mean)
    matrices = as_model_input([root, rows, scaled_design.T @ scaled_design])
    vectors = as_model_input([mean, linear, np.abs(np.diag(rows))])

    scales = [as_model_input(scale) for scale in scales]
    noise_sd, factors = scales[0], horseshoe_factors(ratios, scales, len(mean))
    shrunk_rows, precisions = matrices[1] * factors[:, None], vectors[2] * factors
    return _WeightsRV.dist([mean, 1.0, shrunk_rows, precisions, noise_sd, matrices, vectors])
