"""The stationary mean and covariance of a linear system, as a PyTensor Op."""

import pytensor.tensor as pt
from numba.core.dispatcher import Dispatcher
from pytensor.graph import Apply

from bayesmodels._backend.graphs import Tensors
from bayesmodels._backend.kernel_op import KernelOp, Shapes, zeros_if_disconnected
from bayesmodels._backend.types import Tensor
from bayesmodels.exact.kalman.stationary import stationary


class Stationary(KernelOp):
    """(A, c, Q) to the solutions of mean = A mean + c and cov = A cov Aᵀ + Q."""

    __props__ = ()

    def kernel(self) -> Dispatcher:
        return stationary

    def make_node(self, *arguments: Tensor) -> Apply:
        A, c, Q = (pt.as_tensor(x).astype("float64") for x in arguments)
        return Apply(self, [A, c, Q], [c.type(), Q.type()])

    def infer_shape(self, node: Apply, shapes: Shapes) -> Shapes:
        return shapes[1:]

    def pullback(self, inputs: Tensors, outputs: Tensors, cotangents: Tensors) -> list[Tensor]:
        """The adjoints solve the same two equations, with Aᵀ for A."""
        A, (mean, cov) = inputs[0], outputs
        for_mean, for_cov = zeros_if_disconnected(cotangents, outputs)
        for_c, for_Q = self(A.T, for_mean, (for_cov + for_cov.T) / 2)
        return [pt.outer(for_c, mean) + 2 * for_Q @ A @ cov, for_c, for_Q]
