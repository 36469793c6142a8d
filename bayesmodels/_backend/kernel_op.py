"""A PyTensor Op that calls one Numba kernel, from Python or from a compiled graph."""

from collections.abc import Sequence

import numba
import numpy as np
import pytensor.tensor as pt
from numba.core.dispatcher import Dispatcher
from pytensor.gradient import DisconnectedType
from pytensor.graph import Apply, Op

from bayesmodels._backend.extension_points import (
    function_from_source,
    numba_njit,
    register_numba_op,
)
from bayesmodels._backend.graphs import Tensors
from bayesmodels._backend.native import linked_for
from bayesmodels._backend.types import Tensor
from bayesmodels.exact.addresses import array_type
from bayesmodels.exact.cache import digest

type Shapes = Sequence[tuple[Tensor | int | None, ...]]
"""The shape of each input or output of a node, as tensors or as far as its type knows."""


class KernelOp(Op):
    """The kernel takes (*inputs, *options), and returns a tuple that holds the outputs."""

    def kernel(self) -> Dispatcher:
        raise NotImplementedError

    def options(self) -> tuple[int, ...]:
        """The kernel's last arguments, which are fixed for this Op."""
        return ()

    def kept(self, node: Apply) -> Sequence[int]:
        """The place of each output among the kernel's results."""
        return range(len(node.outputs))

    def perform(
        self, node: Apply, inputs: Sequence[np.ndarray], outputs: Sequence[list[np.ndarray]]
    ) -> None:
        arrays = (np.require(x, None, ["C", "W", "E"]) for x in inputs)
        results = self.kernel()(*arrays, *self.options())
        for output, i in zip(outputs, self.kept(node), strict=True):
            output[0] = np.asarray(results[i])


def zeros_if_disconnected(cotangents: Tensors, outputs: Tensors) -> list[Tensor]:
    """The cotangents, with zeros for each output that the cost does not depend on."""
    return [
        pt.zeros_like(output) if isinstance(cotangent.type, DisconnectedType) else cotangent
        for cotangent, output in zip(cotangents, outputs, strict=True)
    ]


@register_numba_op(KernelOp)
def _compile(op: KernelOp, node: Apply, **_: object) -> tuple[Dispatcher, int]:
    arrays = [array_type(x.dtype, x.ndim) for x in node.inputs]
    call, version = linked_for(op, (*arrays, *[numba.int64] * len(op.options())))
    names = [f"x{i}" for i in range(len(arrays))]
    arguments = [f"np.ascontiguousarray({name})" for name in names]
    arguments += [f"np.int64({option})" for option in op.options()]
    results = [
        f"out[{i}]" if output.ndim else f"np.asarray(out[{i}])"
        for i, output in zip(op.kept(node), node.outputs, strict=True)
    ]
    source = (
        f"def call_kernel({', '.join(names)}):\n"
        f"    out = call(({', '.join(arguments)},))\n"
        f"    return {', '.join(results)}\n"
    )
    function = function_from_source(source, "call_kernel", {"np": np, "call": call})
    return numba_njit(function), int(digest(f"{version} {source}"), 16)
