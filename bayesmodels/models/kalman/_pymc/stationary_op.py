"""The stationary mean and covariance of a linear system, as a PyTensor Op."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key

from bayesmodels._backend.native import linked
from bayesmodels.exact.addresses import array_type
from bayesmodels.exact.kalman.stationary import stationary


class Stationary(Op):
    """(A, c, Q) to the solutions of mean = A mean + c and cov = A cov Aᵀ + Q."""

    __props__ = ()

    def make_node(self, *arguments: Any) -> Apply:
        A, c, Q = (pt.as_tensor(x).astype("float64") for x in arguments)
        return Apply(self, [A, c, Q], [c.type(), Q.type()])

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], outputs: Any) -> None:
        outputs[0][0], outputs[1][0] = stationary(*(np.array(x, order="C") for x in inputs))

    def infer_shape(self, node: Apply, shapes: Any) -> Any:
        return shapes[1:]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        """The adjoints solve the same two equations, with Aᵀ for A."""
        A, (mean, cov) = inputs[0], outputs
        pull_mean, pull_cov = (
            pt.zeros_like(output) if isinstance(pull.type, DisconnectedType) else pull
            for pull, output in zip(cotangents, outputs, strict=True)
        )
        for_c, for_Q = self(A.T, pull_mean, (pull_cov + pull_cov.T) / 2)
        return [pt.outer(for_c, mean) + 2 * for_Q @ A @ cov, for_c, for_Q]


@register_funcify_default_op_cache_key(Stationary)
def _compile(op: Stationary, node: Apply, **_: Any) -> tuple[Any, int]:
    call, version = linked(stationary, tuple(array_type("float64", n) for n in (2, 1, 2)))

    @numba_njit
    def solve(A: Any, c: Any, Q: Any) -> Any:
        return call((np.ascontiguousarray(A), np.ascontiguousarray(c), np.ascontiguousarray(Q)))

    return solve, version
