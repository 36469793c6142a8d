"""Every use of Numba's undocumented interfaces, apart from the code that intrinsics emit.

They make compiling quicker, and make cached machine code give what a fresh compilation would. If
they have changed, there is one warning, and kernels are compiled afresh in each process. Only
`address` and `emit_call` have no such substitute: a change there raises an error.
"""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numba
from llvmlite import ir
from numba.core import cgutils, types

from bayesmodels import _progress
from bayesmodels.exact import precompiled
from bayesmodels.exact.interrupts import raise_if_interrupted, raising_lost_interrupts
from bayesmodels.exact.numba_internals import changes, disk, libraries
from bayesmodels.exact.numba_internals.changes import CFunc as CFunc
from bayesmodels.exact.numba_internals.changes import Compiler, CPUDispatcher
from bayesmodels.exact.numba_internals.changes import CompileResult as CompileResult

if TYPE_CHECKING:
    from numba.core.base import BaseContext
    from numba.core.typing import Signature

type Context = BaseContext
type Function = Callable[..., object]
type Values = Sequence[ir.Value]

_DOCUMENTED_OPTIONS = {"error_model", "fastmath", "nogil"}
_RARE_COLLECTIONS = 50_000  # the compiler makes millions of objects, and keeps most of them


def jit(function: Function, options: dict[str, object], *, cached: bool) -> CPUDispatcher:
    """Like `numba.njit`. If `cached`, the code is self-contained and kept on disk."""
    if not changes.seen:
        try:
            for option in options:
                getattr(changes.CPUTargetOptions, option)
            pipeline = _Announced if cached else Compiler
            compiled = _Dispatcher(function, targetoptions=options, pipeline_class=pipeline)
            if cached:
                compiled.disk = compiled._cache = disk.DiskCache(function)
            if cached and precompiled.usable_on(disk.processor()):
                compiled.portable = _Dispatcher(function, targetoptions=options)
                compiled.portable._cache = disk.PrecompiledOr(compiled)
            return compiled
        except Exception as error:
            changes.note(error)
    return numba.njit(function, **{key: options[key] for key in _DOCUMENTED_OPTIONS & {*options}})


def c_function(function: Function, signature: "Signature") -> CFunc:
    """Like `numba.cfunc`, but the code is self-contained and kept on disk."""
    with locked():
        if not changes.seen:
            try:
                declared = signature.args, signature.return_type
                compiled = CFunc(function, declared, {}, {}, _Announced)
                compiled._cache = cache = disk.PrecompiledFirst(function)
                compiled.compile()
                cache.check_used()
                return compiled
            except (AttributeError, TypeError) as error:
                changes.note(error)
        return numba.cfunc(signature)(function)


def self_contained(function: Function, arguments: Sequence[types.Type]) -> CompileResult:
    """Compile a function as a kernel is compiled, but with no cache."""
    options = {"nopython": True, "no_cfunc_wrapper": True}
    compiled = numba.njit(function)
    if not changes.seen:
        compiled = _Dispatcher(function, targetoptions=options, pipeline_class=_Announced)
    compiled.compile(tuple(arguments))
    return compiled.overloads[tuple(arguments)]


@contextmanager
def locked() -> Iterator[None]:
    """Hold Numba's lock, and do not lose a Ctrl-C that comes while LLVM calls back."""
    with changes.global_compiler_lock, raising_lost_interrupts():
        yield


@contextmanager
def compiling() -> Iterator[None]:
    """Tell the user of the wait inside this block, and keep it short."""
    with locked(), _progress.compiling(), libraries.deferring_helpers():
        young, *older = gc.get_threshold()
        gc.set_threshold(young and max(young, _RARE_COLLECTIONS), *older)
        try:
            yield
        finally:
            gc.set_threshold(young, *older)


def address(dispatcher: CPUDispatcher, arguments: Sequence[types.Type]) -> tuple[int, types.Type]:
    """Compile, or load from disk; return the machine code's address and the result's type."""
    chosen = dispatcher.chosen() if isinstance(dispatcher, _Dispatcher) else dispatcher
    if tuple(arguments) not in chosen.overloads:
        chosen.compile(tuple(arguments))
    return address_of(chosen.overloads[tuple(arguments)])


def address_of(compiled: CompileResult) -> tuple[int, types.Type]:
    found = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
    return found, compiled.signature.return_type


def emit_call(
    context: Context,
    builder: ir.IRBuilder,
    target: ir.Value | str,
    signature: "Signature",
    arguments: Values,
) -> ir.Value:
    """Emit a call to an address or a symbol in Numba's own convention, passing on any exception."""
    convention, declared = context.call_conv, (signature.return_type, signature.args)
    function_type = convention.get_function_type(*declared)
    if isinstance(target, str):
        function = cgutils.get_or_insert_function(builder.module, function_type, target)
    else:
        function = builder.inttoptr(target, function_type.as_pointer())
    status, result = convention.call_function(builder, function, *declared, arguments)
    with cgutils.if_unlikely(builder, status.is_error):
        convention.return_status_propagate(builder, status)
    return result


def emit_array(
    context: Context, builder: ir.IRBuilder, kind: types.Array, data: ir.Value, **layout: object
) -> ir.Value:
    """Emit an array with a `shape` and `strides`, over memory that it does not own."""
    array = context.make_array(kind)(context, builder)
    itemsize = context.get_abi_sizeof(context.get_data_type(kind.dtype))
    context.populate_array(array, data=data, itemsize=itemsize, meminfo=None, **layout)
    return array._getvalue()


class _Announced(libraries.SelfContained):
    def compile_extra(self, function: Function) -> CompileResult:
        with compiling():
            return super().compile_extra(function)


class _Dispatcher(CPUDispatcher):
    """What `numba.njit` returns, but Ctrl-C stays a `KeyboardInterrupt`."""

    disk: "disk.DiskCache | None" = None
    portable: "_Dispatcher | None" = None  # its twin, if the package has precompiled code

    def chosen(self) -> "_Dispatcher":
        return self if self.portable is None or precompiled.is_large() else self.portable

    def __call__(self, *arguments: object) -> object:
        try:
            return CPUDispatcher.__call__(self.chosen(), *arguments)
        except SystemError as error:
            raise_if_interrupted(error)
            raise

    def get_call_template(self, arguments: Sequence[types.Type], keywords: object) -> object:
        """Numba would compile a helper again for each constant that it is called with."""
        return super().get_call_template([types.unliteral(x) for x in arguments], keywords)

    def compile(self, signature: object) -> object:
        with locked():
            entry_point = super().compile(signature)
        if self.disk:
            self.disk.check_used()
        return entry_point
