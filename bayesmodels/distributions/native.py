"""Calling a compiled kernel by its address.

Numba copies a callee into its caller and optimises it again, and PyTensor nests several callers
around each Op. Calling by address instead compiles a kernel once for all models.
"""

import hashlib
from collections.abc import Sequence
from functools import cache
from typing import Any

import llvmlite.binding as llvm
import numba
from numba.core import cgutils, types
from numba.extending import intrinsic

from bayesmodels.exact.jit import source_digest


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


@cache
def linked(kernel: Any, argument_types: tuple[Any, ...]) -> tuple[Any, int]:
    """A stand-in for `kernel` in compiled code, taking one tuple of arguments; and a cache version.

    The version changes with the kernel's source and with this package's, so that nothing built
    around the stand-in outlives either.
    """
    location, result_type = address(kernel, argument_types)
    glue = source_digest(linked)
    identity = f"{kernel.__name__} {source_digest(kernel.py_func)} {glue} {argument_types}"
    digest = hashlib.sha256(identity.encode()).hexdigest()[:24]
    symbol = f"bayesmodels_{digest}"
    llvm.add_symbol(symbol, location)

    @intrinsic
    def call(_typing: Any, packed: Any) -> Any:
        for given, expected in zip(packed, argument_types, strict=True):
            # Kernels leave their inputs alone, so a read-only array will do.
            if isinstance(given, types.Array) and given.copy(readonly=False) != expected:
                raise TypeError(f"{kernel.__name__} takes {expected}; got {given}")

        def build(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            signature = context.call_conv.get_function_type(result_type, argument_types)
            function = cgutils.get_or_insert_function(builder.module, signature, symbol)
            unpacked = cgutils.unpack_tuple(builder, arguments[0])
            return emit_call(context, builder, function, result_type, argument_types, unpacked)

        return result_type(packed), build

    return call, int(digest, 16)
