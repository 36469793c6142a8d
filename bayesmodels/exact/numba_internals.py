"""Every use of Numba's undocumented interfaces, apart from the code that intrinsics emit.

They make cached machine code give what a fresh compilation would. If they have changed, there is
one warning, and kernels are compiled afresh in each process. Only `address` and `emit_call` have no
such substitute: a change there raises an error.
"""

import inspect
import pickle
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import llvmlite
import numba
from llvmlite import ir
from llvmlite.binding import Linkage
from numba.core import cgutils, types

from bayesmodels._warnings import warn
from bayesmodels.exact import cache
from bayesmodels.exact.interrupts import raise_if_interrupted, raising_lost_interrupts

if TYPE_CHECKING:
    from numba.core.base import BaseContext
    from numba.core.typing import Signature

type Context = BaseContext
type Function = Callable[..., object]
type Values = Sequence[ir.Value]

_DOCUMENTED_OPTIONS = {"error_model", "fastmath", "nogil"}
_changes: set[str] = set()  # what has shown that Numba differs from what this module expects


def _note_change(error: Exception) -> None:
    raise_if_interrupted(error)
    is_first = not _changes
    _changes.add(change := f"{type(error).__name__}: {error}")
    if is_first:
        warn(
            f"The internals of Numba {numba.__version__} are not what bayesmodels expects "
            f"({change}). Results stay right, but kernels will be compiled again in every process. "
            "Upgrade bayesmodels, or install an earlier Numba."
        )


try:
    from numba.core.caching import FunctionCache, NullCache
    from numba.core.ccallback import CFunc
    from numba.core.codegen import JITCodeLibrary
    from numba.core.compiler import Compiler, CompileResult
    from numba.core.compiler_lock import global_compiler_lock
    from numba.core.cpu import CPUTargetOptions
    from numba.core.registry import CPUDispatcher
    from numba.core.serialize import dumps
except ImportError as error:
    _note_change(error)
    NullCache = CFunc = JITCodeLibrary = Compiler = CompileResult = CPUDispatcher = object
    global_compiler_lock = threading.RLock()


def jit(function: Function, options: dict[str, object], *, cached: bool) -> CPUDispatcher:
    """Like `numba.njit`. If `cached`, the code is self-contained and kept on disk."""
    if not _changes:
        try:
            for option in options:
                getattr(CPUTargetOptions, option)
            pipeline = _SelfContained if cached else Compiler
            compiled = _Dispatcher(function, targetoptions=options, pipeline_class=pipeline)
            if cached:
                compiled.disk = compiled._cache = _DiskCache(function)
            return compiled
        except Exception as error:
            _note_change(error)
    return numba.njit(function, **{key: options[key] for key in _DOCUMENTED_OPTIONS & {*options}})


def c_function(function: Function, signature: "Signature") -> CFunc:
    """Like `numba.cfunc`, but the code is self-contained and kept on disk."""
    with compiling():
        if not _changes:
            try:
                declared = signature.args, signature.return_type
                compiled = CFunc(function, declared, {}, {}, _SelfContained)
                compiled._cache = disk = _DiskCache(function)
                compiled.compile()
                disk.check_used()
                return compiled
            except (AttributeError, TypeError) as error:
                _note_change(error)
        return numba.cfunc(signature)(function)


def make_self_contained(dispatcher: CPUDispatcher) -> None:
    """Have another library's dispatcher compile as a kernel does."""
    if not _changes:
        dispatcher._compiler.pipeline_class = _SelfContained


@contextmanager
def compiling() -> Iterator[None]:
    """Hold Numba's lock, and do not lose a Ctrl-C that comes while LLVM calls back."""
    with global_compiler_lock, raising_lost_interrupts():
        yield


def address(dispatcher: CPUDispatcher, arguments: Sequence[types.Type]) -> tuple[int, types.Type]:
    """Compile, or load from disk; return the machine code's address and the result's type."""
    dispatcher.compile(tuple(arguments))
    compiled = dispatcher.overloads[tuple(arguments)]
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


class _Dispatcher(CPUDispatcher):
    """What `numba.njit` returns, but Ctrl-C stays a `KeyboardInterrupt`."""

    disk: "_DiskCache | None" = None

    def __call__(self, *arguments: object) -> object:
        try:
            return super().__call__(*arguments)
        except SystemError as error:
            raise_if_interrupted(error)
            raise

    def compile(self, signature: object) -> object:
        with compiling():
            entry_point = super().compile(signature)
        if self.disk:
            self.disk.check_used()
        return entry_point


class _DiskCache(NullCache):
    """One file for each signature. Numba only chooses the folder, and serialises the code."""

    def __init__(self, function: Function) -> None:
        self._function = function
        self._searched = self._found_or_saved = False
        self._folder = ""
        with suppress(RuntimeError):  # the function has no file, or no folder can be written to
            self._folder = FunctionCache(function).cache_path

    def check_used(self) -> None:
        """After compiling: notice if Numba did not call on this cache."""
        if self._folder and not (self._searched and self._found_or_saved):
            _note_change(RuntimeError("it no longer calls the cache that it is given"))

    def _file(self, signature: object, cpu: object) -> tuple[Path, str]:
        """Where the code belongs, and all that must be the same for it to be used."""
        key = f"{self._function.__qualname__} {signature!r} {cpu} {sys.implementation.cache_tag}"
        module = Path(inspect.getfile(self._function)).stem
        name = f"{module}.{self._function.__name__.strip('<>')}.{cache.digest(key)}.nbc"
        versions = f"{numba.__version__} {llvmlite.__version__}"
        return Path(self._folder, name), f"{key} {versions} {cache.source_digest(self._function)}"

    def load_overload(self, *arguments: object, **keywords: object) -> CompileResult | None:
        return self._attempt(self._load, *arguments, **keywords)

    def save_overload(self, *arguments: object, **keywords: object) -> None:
        self._attempt(self._save, *arguments, **keywords)

    def _attempt(self, hook: Function, *arguments: object, **keywords: object) -> object:
        if self._folder and not _changes:
            try:
                return hook(*arguments, **keywords)
            except Exception as error:
                _note_change(error)
        return None

    def _load(self, signature: object, context: Context) -> CompileResult | None:
        context.refresh()
        content = cache.load(*self._file(signature, context.codegen().magic_tuple()))
        self._searched = True
        if content is None:
            return None
        self._found_or_saved = True
        return CompileResult._rebuild(context, *pickle.loads(content))

    def _save(self, signature: object, compiled: CompileResult) -> None:
        self._found_or_saved = True
        for function in compiled.library._final_module.functions:
            if function.linkage not in (Linkage.external, Linkage.internal, Linkage.private):
                raise RuntimeError("compiled code no longer keeps its helpers to itself")
        if not compiled.library.has_dynamic_globals:  # addresses that hold only in this process
            file = self._file(signature, compiled.codegen.magic_tuple())
            cache.save(*file, dumps(compiled._reduce()))


class _SelfContained(Compiler):
    """A pipeline whose machine code can call only its own copies of its helpers.

    Otherwise code calls a helper by name, and gets whichever code of that name the process loaded
    first. That may be another closure of the same function, since Numba tells closures apart by a
    counter that each process starts again (numba#10486). It may also be the same helper optimised
    on its own, which rounds differently.
    """

    def compile_extra(self, function: Function) -> CompileResult:
        try:
            library = _Library(self.state.targetctx.codegen(), function.__qualname__)
            library.enable_object_caching()
            self.state.library = library
        except Exception as error:
            _note_change(error)
        return super().compile_extra(function)


class _Library(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        super()._optimize_final_module()
        try:
            for function in self._final_module.functions:
                if function.linkage == Linkage.linkonce_odr:
                    function.linkage = Linkage.internal
        except AttributeError as error:
            _note_change(error)
