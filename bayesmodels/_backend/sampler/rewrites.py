"""Rewrites that replace the operations whose code PyTensor takes seconds to compile."""

import pytensor.tensor as pt
from numba.core.dispatcher import Dispatcher
from pytensor.graph import Apply, FunctionGraph, node_rewriter
from pytensor.graph.rewriting.basic import dfs_rewriter
from pytensor.tensor.basic import Split
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import Dot

from bayesmodels._backend.kernel_op import KernelOp, Shapes
from bayesmodels._backend.types import Tensor
from bayesmodels.exact.products import matrix_vector


class MatrixVector(KernelOp):
    __props__ = ("transposed",)

    def __init__(self, transposed: bool) -> None:
        self.transposed = transposed

    def kernel(self) -> Dispatcher:
        return matrix_vector

    def options(self) -> tuple[int, ...]:
        return (int(self.transposed),)

    def make_node(self, matrix: Tensor, vector: Tensor) -> Apply:
        out = pt.tensor(dtype="float64", shape=(matrix.type.shape[self.transposed],))
        return Apply(self, [matrix, vector], [out])

    def infer_shape(self, node: Apply, shapes: Shapes) -> Shapes:
        return [(shapes[0][self.transposed],)]


@node_rewriter([Dot])
def product_by_kernel(fgraph: FunctionGraph, node: Apply) -> list[Tensor] | None:
    left, right = node.inputs
    if left.dtype != "float64" or right.dtype != "float64":
        return None
    if right.type.shape[1] == 1:
        return [_product(left, right.squeeze(1), False)[:, None]]
    if left.type.shape[0] == 1:
        return [_product(right, left.squeeze(0), True)[None, :]]
    return None


def _product(matrix: Tensor, vector: Tensor, transposed: bool) -> Tensor:
    op = getattr(matrix.owner, "op", None)
    if isinstance(op, DimShuffle) and op.is_matrix_transpose:  # the kernel would need a copy
        return _product(matrix.owner.inputs[0], vector, not transposed)
    return MatrixVector(transposed)(matrix, vector)


@node_rewriter([Split])
def split_by_slices(fgraph: FunctionGraph, node: Apply) -> list[Tensor] | None:
    whole, sizes = node.inputs
    if not isinstance(sizes, pt.TensorConstant):
        return None
    ends, before = sizes.data.cumsum().tolist(), (slice(None),) * node.op.axis
    return [whole[*before, start:end] for start, end in zip([0, *ends], ends, strict=False)]


QUICKER = dfs_rewriter(product_by_kernel, split_by_slices)
