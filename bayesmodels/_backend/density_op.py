"""A log-density and its gradients as the outputs of one node, computed by one kernel."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numba
import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, disconnected_type, grad_not_implemented
from pytensor.graph import Apply, Op, node_rewriter
from pytensor.link.numba.cache import compile_numba_function_src
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key
from pytensor.tensor.rewriting.basic import register_specialize

from bayesmodels._backend.native import linked
from bayesmodels.exact.addresses import array_type


class DensityOp(Op):
    """Inputs are float arrays, then integer arrays. Outputs are the value, then gradients.

    `pullback` only scales those outputs, so the kernel runs once for a value with its gradient.
    Bit i of `wanted` asks for the gradient in input i; a rewrite clears the bits nobody uses.
    A subclass names its kernel, which takes (*inputs, wanted) and returns (value, *gradients).
    """

    __props__ = ("sizes", "wanted")
    float_ndims: ClassVar[tuple[int, ...]]
    integer_ndims: ClassVar[tuple[int, ...]] = ()

    def __init__(self, sizes: tuple[int | None, ...] = (), wanted: int | None = None) -> None:
        self.sizes = sizes  # whatever `kernel` specialises on
        self.wanted = (1 << len(self.float_ndims)) - 1 if wanted is None else wanted

    def kernel(self) -> Any:
        raise NotImplementedError

    def __str__(self) -> str:
        return type(self).__name__

    @property
    def differentiated(self) -> list[int]:
        return [i for i in range(len(self.float_ndims)) if self.wanted >> i & 1]

    @property
    def layout(self) -> list[tuple[str, int]]:
        floats = [("float64", ndim) for ndim in self.float_ndims]
        return floats + [("int64", ndim) for ndim in self.integer_ndims]

    def make_node(self, *arguments: Any) -> Apply:
        inputs = []
        for argument, (dtype, ndim) in zip(arguments, self.layout, strict=True):
            inputs.append(pt.as_tensor(argument).astype(dtype))
            if inputs[-1].ndim != ndim:
                raise TypeError(
                    f"input {len(inputs)} of {self} needs {ndim} axes; got {argument.type}"
                )
        return Apply(self, inputs, [pt.dscalar(), *(inputs[i].type() for i in self.differentiated)])

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], outputs: Any) -> None:
        value, *gradients = self.kernel()(
            *(np.require(x, None, ["C", "W", "E"]) for x in inputs), self.wanted
        )
        outputs[0][0] = np.asarray(value)
        for output, i in zip(outputs[1:], self.differentiated, strict=True):
            output[0] = gradients[i]

    def infer_shape(self, node: Apply, shapes: Any) -> list[Any]:
        return [(), *(shapes[i] for i in self.differentiated)]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[dtype == "float64"] * len(node.outputs) for dtype, _ in self.layout]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        rest = [disconnected_type() for _ in self.integer_ndims]
        if any(not isinstance(c.type, DisconnectedType) for c in cotangents[1:]):
            why = "its kernel has first derivatives only"
            count = len(self.float_ndims)
            return [grad_not_implemented(self, i, inputs[i], why) for i in range(count)] + rest
        full = type(self)(self.sizes)
        gradients = outputs[1:] if self == full else full(*inputs)[1:]
        return [cotangents[0] * gradient for gradient in gradients] + rest


@register_specialize
@node_rewriter([DensityOp])
def skip_unused_gradients(fgraph: Any, node: Apply) -> dict[Any, Any] | None:
    pairs = zip(node.op.differentiated, node.outputs[1:], strict=True)
    used = {i: output for i, output in pairs if fgraph.clients[output]}
    if len(used) == len(node.outputs) - 1:
        return None
    leaner = type(node.op)(node.op.sizes, sum(1 << i for i in used))
    kept = [node.outputs[0], *used.values()]
    return dict(zip(kept, leaner(*node.inputs, return_list=True), strict=True))


@register_funcify_default_op_cache_key(DensityOp)
def _compile(op: DensityOp, node: Apply, **_: Any) -> tuple[Any, int]:
    call, version = linked(op.kernel(), (*(array_type(*x) for x in op.layout), numba.int64))
    names = [f"x{i}" for i in range(len(op.layout))]
    arguments = "".join(f"np.ascontiguousarray({name}), " for name in names)
    gradients = "".join(f", out[{i + 1}]" for i in op.differentiated)
    source = (
        f"def density({', '.join(names)}):\n"
        f"    out = call(({arguments}np.int64({op.wanted})))\n"
        f"    return np.asarray(out[0]){gradients}\n"
    )
    function = compile_numba_function_src(source, "density", {"np": np, "call": call})
    return numba_njit(function), version
