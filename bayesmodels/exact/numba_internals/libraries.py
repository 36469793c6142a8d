"""How compiled functions are joined: a caller gets its own copy of each helper, optimised once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from llvmlite import ir
from llvmlite.binding import Linkage

from bayesmodels.exact.numba_internals import changes
from bayesmodels.exact.numba_internals.changes import Compiler, CompileResult, JITCodeLibrary


class SelfContained(Compiler):
    """A pipeline whose machine code can call only its own copies of its helpers.

    Otherwise code calls a helper by name, and gets whichever code of that name the process loaded
    first. That may be another closure of the same function, since Numba tells closures apart by a
    counter that each process starts again (numba#10486). It may also be the same helper optimised
    on its own, which rounds differently.
    """

    def compile_extra(self, function: Callable[..., object]) -> CompileResult:
        try:
            library = Private(self.state.targetctx.codegen(), function.__qualname__)
            library.enable_object_caching()
            self.state.library = library
        except Exception as error:
            changes.note(error)
        return super().compile_extra(function)


class Private(JITCodeLibrary):
    """Its helpers are marked as its own, so the optimiser also drops those that it has merged."""

    def _optimize_final_module(self) -> None:
        self._claim_helpers(runtime=False)  # the optimiser knows Numba's runtime by its names
        try:  # Numba would run a lighter round first, which gains these kernels nothing
            passes, builder = self._codegen._module_pass_manager()
            passes.run(self._final_module, builder)
        except (AttributeError, TypeError) as error:
            changes.note(error)
            super()._optimize_final_module()
        self._claim_helpers(runtime=True)

    def _claim_helpers(self, runtime: bool) -> None:
        try:
            for function in self._final_module.functions:
                is_runtime = not function.name.startswith("_ZN")
                if function.linkage == Linkage.linkonce_odr and is_runtime == runtime:
                    # The optimiser may change how it is called. Under its old name, it could then
                    # be found in place of the original.
                    function.linkage, function.name = Linkage.internal, f"own.{function.name}"
        except AttributeError as error:
            changes.note(error)


@contextmanager
def deferring_helpers() -> Iterator[None]:
    """Make each function that is compiled inside this block a `Deferred`. Hold Numba's lock."""
    codegen = None if changes.seen else changes.cpu_target.target_context.codegen()
    if codegen is None or "create_library" in vars(codegen):
        yield
        return
    codegen.create_library = partial(Deferred, codegen)
    try:
        yield
    finally:
        del codegen.create_library


class Deferred(JITCodeLibrary):
    """A function that is not optimised or made into machine code until its address is needed.

    Numba does both for every function, and then again inside each caller. Most are only ever
    called from compiled code, and for those the first round is wasted.
    """

    _waiting = False
    _needs_environment = False

    def add_ir_module(self, module: ir.Module) -> None:
        # Code that touches Python objects reads a global, which Numba fills in at its address.
        self._needs_environment |= str(module).count("NumbaEnv") > 1
        super().add_ir_module(module)

    def finalize(self) -> None:
        self._waiting = not self._needs_environment
        super().finalize()

    def _optimize_final_module(self) -> None:
        if not self._waiting:
            super()._optimize_final_module()

    def _finalize_final_module(self) -> None:
        if self._waiting:
            self._finalize_dynamic_globals()
            self._finalized = True
        else:
            super()._finalize_final_module()

    def _catch_up(self) -> None:
        if self._waiting:
            self._waiting, self._shared_module = False, None
            self._optimize_final_module()
            self._finalize_final_module()

    @property
    def codegen(self) -> object:
        return _WithoutEnvironment(self._codegen) if self._waiting else self._codegen

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        if self._waiting and all(x.name != name for x in self.get_defined_functions()):
            return 0
        self._catch_up()
        return super().get_pointer_to_function(name)

    def serialize_using_object_code(self) -> object:
        self._ensure_finalized()
        self._catch_up()
        return super().serialize_using_object_code()


class _WithoutEnvironment:
    """Numba's code generator, for a function that has no address and never reads that global."""

    def __init__(self, codegen: object) -> None:
        self._codegen = codegen

    def __getattr__(self, name: str) -> Any:
        return getattr(self._codegen, name)

    def set_env(self, name: str, environment: object) -> None:
        pass
