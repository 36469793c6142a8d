"""A log-density and its gradients as the outputs of one node, computed by one kernel."""

from typing import ClassVar

import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, disconnected_type, grad_not_implemented
from pytensor.graph import Apply, FunctionGraph, node_rewriter
from pytensor.tensor.rewriting.basic import register_specialize

from bayesmodels._backend.graphs import Tensors
from bayesmodels._backend.kernel_op import KernelOp, Shapes
from bayesmodels._backend.types import Tensor


class DensityOp(KernelOp):
    """Inputs are float arrays, then fixed ones, then integer arrays.

    Outputs are the value, then its gradients in the first kind.

    `pullback` only scales those outputs, so the kernel runs once for a value with its gradient.
    Bit i of `wanted` asks for the gradient in input i; a rewrite clears the bits nobody uses.
    A subclass names its kernel, which takes (*inputs, wanted) and returns (value, *gradients).
    """

    __props__ = ("sizes", "wanted")
    float_ndims: ClassVar[tuple[int, ...]]
    fixed_ndims: ClassVar[tuple[int, ...]] = ()
    integer_ndims: ClassVar[tuple[int, ...]] = ()

    def __init__(self, sizes: tuple[int | None, ...] = (), wanted: int | None = None) -> None:
        self.sizes = sizes  # whatever `kernel` specialises on
        self.wanted = (1 << len(self.float_ndims)) - 1 if wanted is None else wanted

    def __str__(self) -> str:
        return type(self).__name__

    @property
    def differentiated(self) -> list[int]:
        return [i for i in range(len(self.float_ndims)) if self.wanted >> i & 1]

    @property
    def layout(self) -> list[tuple[str, int]]:
        floats = [("float64", ndim) for ndim in (*self.float_ndims, *self.fixed_ndims)]
        return floats + [("int64", ndim) for ndim in self.integer_ndims]

    def options(self) -> tuple[int, ...]:
        return (self.wanted,)

    def kept(self, node: Apply) -> list[int]:
        return [0, *(i + 1 for i in self.differentiated)]

    def make_node(self, *arguments: Tensor) -> Apply:
        inputs = []
        for argument, (dtype, ndim) in zip(arguments, self.layout, strict=True):
            inputs.append(pt.as_tensor(argument).astype(dtype))
            if inputs[-1].ndim != ndim:
                raise TypeError(
                    f"input {len(inputs)} of {self} needs {ndim} axes; got {argument.type}"
                )
        return Apply(self, inputs, [pt.dscalar(), *(inputs[i].type() for i in self.differentiated)])

    def infer_shape(self, node: Apply, shapes: Shapes) -> Shapes:
        return [(), *(shapes[i] for i in self.differentiated)]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[dtype == "float64"] * len(node.outputs) for dtype, _ in self.layout]

    def pullback(self, inputs: Tensors, outputs: Tensors, cotangents: Tensors) -> list[Tensor]:
        count = len(self.float_ndims)
        fixed = range(count, count + len(self.fixed_ndims))
        rest = [grad_not_implemented(self, i, inputs[i], "it is data") for i in fixed]
        rest += [disconnected_type() for _ in self.integer_ndims]
        if any(not isinstance(c.type, DisconnectedType) for c in cotangents[1:]):
            why = "its kernel has first derivatives only"
            return [grad_not_implemented(self, i, inputs[i], why) for i in range(count)] + rest
        full = type(self)(self.sizes)
        gradients = outputs[1:] if self == full else full(*inputs)[1:]
        return [cotangents[0] * gradient for gradient in gradients] + rest


@register_specialize
@node_rewriter([DensityOp])
def skip_unused_gradients(fgraph: FunctionGraph, node: Apply) -> dict[Tensor, Tensor] | None:
    pairs = zip(node.op.differentiated, node.outputs[1:], strict=True)
    used = {i: output for i, output in pairs if fgraph.clients[output]}
    if len(used) == len(node.outputs) - 1:
        return None
    leaner = type(node.op)(node.op.sizes, sum(1 << i for i in used))
    kept = [node.outputs[0], *used.values()]
    return dict(zip(kept, leaner(*node.inputs, return_list=True), strict=True))
