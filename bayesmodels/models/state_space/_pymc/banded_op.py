"""The kernels that whiten a path of states, as PyTensor Ops."""

from collections.abc import Callable

import pytensor.tensor as pt
from numba.core.dispatcher import Dispatcher
from pytensor.compile import optdb
from pytensor.gradient import grad_not_implemented
from pytensor.graph import Apply, FunctionGraph
from pytensor.graph.basic import equal_computations
from pytensor.graph.rewriting.basic import graph_rewriter

from bayesmodels._backend.graphs import Tensors
from bayesmodels._backend.kernel_op import KernelOp, Shapes, zeros_if_disconnected
from bayesmodels._backend.types import Tensor
from bayesmodels.exact.nonlinear import banded, stencil


def _row_shapes(shapes: Shapes) -> Shapes:
    steps, m = shapes[0][0], shapes[1][2]
    width = None if m is None else 2 * m
    return [(steps, width, width), (steps, width), (steps, width)]


# Each kernel, and the shapes of its outputs from those of its inputs.
_KERNELS: dict[str, tuple[Dispatcher, Callable[[Shapes], Shapes]]] = {
    "approximate": (stencil.approximate, _row_shapes),
    "approximate_back": (stencil.approximate_back, lambda shapes: shapes[:3]),
    "colour": (banded.colour, lambda shapes: [shapes[3], (1,)]),
    "pull_back": (banded.pull_back, lambda shapes: shapes[:4]),
    "whiten": (banded.whiten, lambda shapes: shapes[3:]),
}


class Banded(KernelOp):
    """One of the kernels, by name. `approximate` and `colour` have gradients."""

    __props__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name = name

    def kernel(self) -> Dispatcher:
        return _KERNELS[self.name][0]

    def make_node(self, *arguments: Tensor) -> Apply:
        inputs = [pt.as_tensor(x).astype("float64") for x in arguments]
        shapes = self.infer_shape(None, [x.type.shape for x in inputs])
        return Apply(self, inputs, [pt.tensor(dtype="float64", shape=shape) for shape in shapes])

    def infer_shape(self, node: Apply | None, shapes: Shapes) -> Shapes:
        return list(_KERNELS[self.name][1](shapes))

    def pullback(self, inputs: Tensors, outputs: Tensors, cotangents: Tensors) -> list[Tensor]:
        given = zeros_if_disconnected(cotangents, outputs)
        if self.name == "colour":
            return Banded("pull_back")(*inputs[:3], outputs[0], *given)
        known = Banded("approximate_back")(*inputs, *given) if self.name == "approximate" else []
        return known + [
            grad_not_implemented(self, i, inputs[i]) for i in range(len(known), len(inputs))
        ]


@graph_rewriter
def _merge_copies(fgraph: FunctionGraph) -> None:
    """Merge equal `Banded` nodes before the gradient is taken, or each costs a backward pass.

    PyMC builds a transform anew for each use, and PyTensor's own merging misses some copies.
    """
    if sum(isinstance(node.op, Banded) for node in fgraph.apply_nodes) < 3:
        return
    kept: list[Apply] = []
    for node in fgraph.toposort():
        if isinstance(node.op, Banded) and node in fgraph.apply_nodes:
            copies = (
                k for k in kept if k.op == node.op and equal_computations(k.inputs, node.inputs)
            )
            if (first := next(copies, None)) is None:
                kept.append(node)
            else:
                fgraph.replace_all(zip(node.outputs, first.outputs, strict=True), reason="merge")


optdb["canonicalize"].register("bayesmodels_merge_banded", _merge_copies, "fast_run")
