"""Numba's undocumented names, and the one warning if they are not as expected."""

import threading

import numba

from bayesmodels._warnings import warn
from bayesmodels.exact.interrupts import raise_if_interrupted

seen: set[str] = set()  # what has shown that Numba differs from what this package expects


def note(error: Exception) -> None:
    raise_if_interrupted(error)
    is_first = not seen
    seen.add(change := f"{type(error).__name__}: {error}")
    if is_first:
        warn(
            f"The internals of Numba {numba.__version__} are not what bayesmodels expects "
            f"({change}). Results stay right, but kernels will be compiled again in every process. "
            "Upgrade bayesmodels, or install an earlier Numba."
        )


try:
    from numba.core.caching import FunctionCache as FunctionCache
    from numba.core.caching import NullCache
    from numba.core.ccallback import CFunc
    from numba.core.codegen import JITCodeLibrary
    from numba.core.compiler import Compiler, CompileResult
    from numba.core.compiler_lock import global_compiler_lock
    from numba.core.cpu import CPUTargetOptions as CPUTargetOptions
    from numba.core.registry import CPUDispatcher
    from numba.core.registry import cpu_target as cpu_target
    from numba.core.runtime import rtsys as rtsys
    from numba.core.serialize import dumps as dumps
except ImportError as error:
    note(error)
    NullCache = CFunc = JITCodeLibrary = Compiler = CompileResult = CPUDispatcher = object
    global_compiler_lock = threading.RLock()
