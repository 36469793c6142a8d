"""Linking a kernel into a PyTensor graph by its address, so that it is compiled once."""

import hashlib
from functools import cache
from typing import Any

import llvmlite.binding as llvm
from numba.core import cgutils, types
from numba.extending import intrinsic

from bayesmodels.exact.addresses import address, emit_call
from bayesmodels.exact.cache import source_digest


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
