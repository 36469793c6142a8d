"""Linking a kernel into a PyTensor graph by its address, so that it is compiled once."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Protocol

from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from bayesmodels.exact.cache import digest, package_digest, source_digest
from bayesmodels.exact.jit import Intrinsic, Kernel
from bayesmodels.exact.numba_internals import Context, Function, Values, address, emit_call


class CallsKernel(Protocol):
    def kernel(self) -> Kernel: ...


type Calls = list[tuple[CallsKernel, tuple[types.Type, ...], int]]
"""Ops, each with the types that it calls its kernel with, and the version that `linked` gave."""

_CALLS: ContextVar[Calls | None] = ContextVar("calls", default=None)


@contextmanager
def recording() -> Iterator[Calls]:
    """The calls that are linked inside this block. Stored code needs them linked again."""
    calls: Calls = []
    token = _CALLS.set(calls)
    try:
        yield calls
    finally:
        _CALLS.reset(token)


def linked_for(op: CallsKernel, argument_types: tuple[types.Type, ...]) -> tuple[Intrinsic, int]:
    """`linked` for an Op's kernel."""
    call, version = linked(op.kernel(), argument_types)
    if (calls := _CALLS.get()) is not None:
        calls.append((op, argument_types, version))
    return call, version


def linked(kernel: Kernel, argument_types: tuple[types.Type, ...]) -> tuple[Intrinsic, int]:
    """A stand-in for `kernel` in compiled code, taking one tuple of arguments; and a cache version.

    The version changes with the kernel's source and with that of this package, which has the Ops,
    so that nothing built around the stand-in outlives either.
    """
    # Numba types a kernel's `*arguments` as one tuple, but its machine code takes them one by one.
    named = argument_types[: kernel.py_func.__code__.co_argcount]
    starred = [types.Tuple(rest)] if (rest := argument_types[len(named) :]) else []
    location, result_type = address(kernel, [*named, *starred])
    call, symbol, version = _stand_in(kernel, argument_types, result_type)
    binding.add_symbol(symbol, location)  # each time, since it may be precompiled code or not
    return call, version


@cache
def _stand_in(
    kernel: Kernel, argument_types: tuple[types.Type, ...], result_type: types.Type
) -> tuple[Intrinsic, str, int]:
    version = digest(f"{source_digest(kernel)} {package_digest()} {argument_types}")
    symbol = f"bayesmodels_{version}"

    @intrinsic
    def call(_typing: object, packed: types.BaseTuple) -> tuple[object, Function]:
        for given, expected in zip(packed, argument_types, strict=True):
            # Kernels leave their inputs alone, so a read-only array will do.
            if isinstance(given, types.Array) and given.copy(readonly=False) != expected:
                raise TypeError(f"{kernel.__name__} takes {expected}; got {given}")

        def build(context: Context, builder: ir.IRBuilder, _: object, values: Values) -> ir.Value:
            arguments = cgutils.unpack_tuple(builder, values[0])
            return emit_call(context, builder, symbol, result_type(*argument_types), arguments)

        return result_type(packed), build

    return call, symbol, int(version, 16)
