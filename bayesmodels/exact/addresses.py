"""Calling compiled code by its address.

Numba copies a callee into its caller and optimises it again, which takes seconds for a large
kernel. A call by address compiles the kernel once for all its callers.
"""

from collections.abc import Sequence

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from bayesmodels.exact.jit import Intrinsic
from bayesmodels.exact.numba_internals import Context, Function, Values, emit_call
from bayesmodels.exact.numba_internals import address as address


def array_type(dtype: str, ndim: int) -> types.Array:
    """Numba's type for a C-ordered array."""
    return types.Array(getattr(numba, "boolean" if dtype == "bool" else dtype), ndim, "C")


def caller(result_type: types.Type, argument_types: Sequence[types.Type]) -> Intrinsic:
    """For compiled code: `call(address, arguments)`, of a function with these types."""

    @intrinsic
    def call(_typing: object, location: object, packed: types.BaseTuple) -> tuple[object, Function]:
        if tuple(packed) != tuple(argument_types):
            raise TypeError(f"the function takes {argument_types}; got {packed}")

        def build(context: Context, builder: ir.IRBuilder, _: object, values: Values) -> ir.Value:
            arguments = cgutils.unpack_tuple(builder, values[1])
            return emit_call(context, builder, values[0], result_type(*argument_types), arguments)

        return result_type(location, packed), build

    return call
