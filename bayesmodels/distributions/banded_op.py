"""The kernels of `exact.nonlinear.banded`, as PyTensor Ops."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph import Apply, Op
from pytensor.link.numba.cache import compile_numba_function_src
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key

from bayesmodels.distributions.native import array_type, linked
from bayesmodels.exact.nonlinear import banded

__all__ = ["Banded"]

# For each kernel's outputs, the input whose shape it has; None for an array of one.
_LIKE = {"colour": (3, None), "whiten": (3,), "pull_back": (0, 1, 2, 3)}


class Banded(Op):
    """One of the kernels, by name. Only `colour` has a gradient."""

    __props__ = ("kernel",)

    def __init__(self, kernel: str) -> None:
        self.kernel = kernel

    def make_node(self, *arguments: Any) -> Apply:
        inputs = [pt.as_tensor(x).astype("float64") for x in arguments]
        one = pt.TensorType("float64", (1,))
        return Apply(
            self, inputs, [one() if i is None else inputs[i].type() for i in _LIKE[self.kernel]]
        )

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], outputs: Any) -> None:
        results = getattr(banded, self.kernel)(*(np.require(x, None, "CWE") for x in inputs))
        for output, result in zip(outputs, results, strict=True):
            output[0] = result

    def infer_shape(self, node: Apply, shapes: Any) -> list[Any]:
        return [(1,) if i is None else shapes[i] for i in _LIKE[self.kernel]]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        if self.kernel != "colour":
            raise NotImplementedError(f"{self.kernel} has no gradient")
        given = [
            pt.zeros_like(output) if isinstance(c.type, DisconnectedType) else c
            for c, output in zip(cotangents, outputs, strict=True)
        ]
        return Banded("pull_back")(*inputs[:3], outputs[0], *given)


@register_funcify_default_op_cache_key(Banded)
def _compile(op: Banded, node: Apply, **_: Any) -> tuple[Any, int]:
    kinds = tuple(array_type("float64", x.ndim) for x in node.inputs)
    call, version = linked(getattr(banded, op.kernel), kinds)
    names = [f"x{i}" for i in range(len(kinds))]
    arguments = "".join(f"np.ascontiguousarray({name}), " for name in names)
    pick = "[0]" if len(node.outputs) == 1 else ""
    source = f"def banded({', '.join(names)}):\n    return call(({arguments})){pick}\n"
    function = compile_numba_function_src(source, "banded", {"np": np, "call": call})
    return numba_njit(function), version
