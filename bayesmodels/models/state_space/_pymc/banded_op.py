"""The kernels that whiten a path of states, as PyTensor Ops."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile import optdb
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph import Apply, Op
from pytensor.graph.basic import equal_computations
from pytensor.graph.rewriting.basic import graph_rewriter
from pytensor.link.numba.cache import compile_numba_function_src
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key

from bayesmodels._backend.native import linked
from bayesmodels.exact.addresses import array_type
from bayesmodels.exact.nonlinear import banded, stencil

__all__ = ["Banded"]


def _row_shapes(heights: Any, moved: Any, *_: Any) -> list[Any]:
    steps, width = heights[0], None if moved[2] is None else 2 * moved[2]
    return [(steps, width, width), (steps, width), (steps, width)]


# Each kernel's module, and the shapes of its outputs from those of its inputs.
_KERNELS: dict[str, tuple[Any, Any]] = {
    "approximate": (stencil, _row_shapes),
    "approximate_back": (stencil, lambda *shapes: shapes[:3]),
    "colour": (banded, lambda *shapes: (shapes[3], (1,))),
    "pull_back": (banded, lambda *shapes: shapes[:4]),
    "whiten": (banded, lambda *shapes: shapes[3:]),
}


class Banded(Op):
    """One of the kernels, by name. `approximate` and `colour` have gradients."""

    __props__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name = name

    @property
    def kernel(self) -> Any:
        return getattr(_KERNELS[self.name][0], self.name)

    def make_node(self, *arguments: Any) -> Apply:
        inputs = [pt.as_tensor(x).astype("float64") for x in arguments]
        shapes = self.infer_shape(None, [x.type.shape for x in inputs])
        return Apply(self, inputs, [pt.tensor(dtype="float64", shape=shape) for shape in shapes])

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], outputs: Any) -> None:
        results = self.kernel(*(np.require(x, None, ["C", "W"]) for x in inputs))
        for output, result in zip(outputs, results, strict=True):
            output[0] = result

    def infer_shape(self, node: Any, shapes: Any) -> list[Any]:
        return list(_KERNELS[self.name][1](*shapes))

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        given = [
            pt.zeros_like(output) if isinstance(c.type, DisconnectedType) else c
            for c, output in zip(cotangents, outputs, strict=True)
        ]
        if self.name == "colour":
            return Banded("pull_back")(*inputs[:3], outputs[0], *given)
        known = Banded("approximate_back")(*inputs, *given) if self.name == "approximate" else []
        return known + [
            grad_not_implemented(self, i, inputs[i]) for i in range(len(known), len(inputs))
        ]


@graph_rewriter
def _merge_copies(fgraph: Any) -> None:
    """PyMC builds a transform anew for each use, and PyTensor's own merging misses some copies.

    Left apart until the gradient is taken, each would cost a backward pass and its compiling.
    """
    if sum(isinstance(node.op, Banded) for node in fgraph.apply_nodes) < 3:
        return
    kept: list[Apply] = []
    for node in fgraph.toposort():
        if isinstance(node.op, Banded) and node in fgraph.apply_nodes:
            twins = (
                k for k in kept if k.op == node.op and equal_computations(k.inputs, node.inputs)
            )
            if (twin := next(twins, None)) is None:
                kept.append(node)
            else:
                fgraph.replace_all(zip(node.outputs, twin.outputs, strict=True), reason="merge")


optdb["canonicalize"].register("bayesmodels_merge_banded", _merge_copies, "fast_run")


@register_funcify_default_op_cache_key(Banded)
def _compile(op: Banded, node: Apply, **_: Any) -> tuple[Any, int]:
    kinds = tuple(array_type("float64", x.ndim) for x in node.inputs)
    call, version = linked(op.kernel, kinds)
    names = [f"x{i}" for i in range(len(kinds))]
    arguments = "".join(f"np.ascontiguousarray({name}), " for name in names)
    pick = "[0]" if len(node.outputs) == 1 else ""
    source = f"def banded({', '.join(names)}):\n    return call(({arguments})){pick}\n"
    function = compile_numba_function_src(source, "banded", {"np": np, "call": call})
    return numba_njit(function), version
