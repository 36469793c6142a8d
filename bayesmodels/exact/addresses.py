"""Calling compiled code by its address.

Numba copies a callee into its caller and optimises it again, which takes seconds for a large
kernel. A call by address compiles the kernel once for all its callers.
"""

from collections.abc import Sequence
from typing import Any

import numba
from numba.core import cgutils, types
from numba.extending import intrinsic


def array_type(dtype: str, ndim: int) -> Any:
    """Numba's type for a C-ordered array."""
    return types.Array(getattr(numba, "boolean" if dtype == "bool" else dtype), ndim, "C")


def address(dispatcher: Any, argument_types: Sequence[Any]) -> tuple[int, Any]:
    """Compile, or load from disk; return the machine code's address and the result's type."""
    dispatcher.compile(tuple(argument_types))
    compiled = dispatcher.overloads[tuple(argument_types)]
    found = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
    return found, compiled.signature.return_type


def emit_call(
    context: Any, builder: Any, function: Any, result_type: Any, argument_types: Any, arguments: Any
) -> Any:
    """Emit a call in Numba's own convention, passing on any exception."""
    status, result = context.call_conv.call_function(
        builder, function, result_type, argument_types, arguments
    )
    with cgutils.if_unlikely(builder, status.is_error):
        context.call_conv.return_status_propagate(builder, status)
    return result


def caller(result_type: Any, argument_types: Sequence[Any]) -> Any:
    """For compiled code: `call(address, arguments)`, of a function with these types."""

    @intrinsic
    def call(_typing: Any, location: Any, packed: Any) -> Any:
        if tuple(packed) != tuple(argument_types):
            raise TypeError(f"the function takes {argument_types}; got {packed}")

        def build(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            signature = context.call_conv.get_function_type(result_type, argument_types)
            function = builder.inttoptr(arguments[0], signature.as_pointer())
            unpacked = cgutils.unpack_tuple(builder, arguments[1])
            return emit_call(context, builder, function, result_type, argument_types, unpacked)

        return result_type(location, packed), build

    return call
