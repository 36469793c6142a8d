"""Compiling kernels with Numba.

A kernel is cached on disk under a digest of its file or, in a subpackage of `exact`, of that whole
subpackage. So it may call only code from there, from here and from `addresses`.

Fast-math may fuse a multiply with an add, and in `hmm/vectors.py` reorder a sum. NaN and infinity
always keep their meaning.
"""

from collections.abc import Callable
from typing import Any

from numba.core import cgutils, types
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from bayesmodels.exact.cache import SelfContained, cache_on_disk
from bayesmodels.exact.interrupts import interruptible_compilation, raise_if_interrupted

_OPTIONS = {
    "nopython": True,
    "error_model": "numpy",
    "fastmath": {"contract"},
    "no_cfunc_wrapper": True,
}


class _Interruptible(CPUDispatcher):
    """What `numba.njit` returns, but Ctrl-C stays a `KeyboardInterrupt`."""

    def __call__(self, *arguments: Any) -> Any:
        try:
            return super().__call__(*arguments)
        except SystemError as error:
            raise_if_interrupted(error)
            raise

    def compile(self, signature: Any) -> Any:
        with interruptible_compilation():
            return super().compile(signature)


def _jit(function: Callable[..., Any], variant: str, pipeline: type, **options: Any) -> Any:
    """Machine code is known by its function's name, so each closure needs a name of its own."""
    if function.__closure__ and not variant:
        raise TypeError(f"{function.__qualname__} is a closure, so it needs a variant")
    function.__qualname__ = function.__name__ = function.__name__ + variant
    return _Interruptible(function, targetoptions=_OPTIONS | options, pipeline_class=pipeline)


def kernel(function: Callable[..., Any], variant: str = "") -> Any:
    """Compile on first use and cache on disk. Closures of one function each need a `variant`."""
    compiled = _jit(function, variant, SelfContained, nogil=True)
    cache_on_disk(compiled, function)
    return compiled


def part(function: Callable[..., Any], variant: str = "", **options: Any) -> Any:
    """Compile a function that only kernels call."""
    return _jit(function, variant, Compiler, no_cpython_wrapper=True, **options)


def helper(function: Callable[..., Any]) -> Any:
    """A part that does not allocate, and so need not count references to arrays."""
    return part(function, _nrt=False)


def inlined(function: Callable[..., Any]) -> Any:
    """A helper that is merged into its caller, where constant sizes unroll its loops."""
    return part(function, _nrt=False, forceinline=True)


def on_stack(capacity: int) -> Any:
    """Like `np.empty` for a shape tuple of at most `capacity` floats, but on the stack.

    The compiler knows that such an array overlaps no other, and can keep it in registers.
    """

    @intrinsic
    def empty(_typing: Any, shape: Any) -> Any:
        array_type = types.Array(types.float64, len(shape), "C")

        def build(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            sizes = cgutils.unpack_tuple(builder, arguments[0])
            strides = [context.get_constant(types.intp, 8)]
            for size in sizes[:0:-1]:
                strides.insert(0, builder.mul(strides[0], size))
            data = cgutils.alloca_once(builder, context.get_value_type(types.float64), capacity)
            array = context.make_array(array_type)(context, builder)
            populate_array(array, data, sizes, strides, strides[-1], meminfo=None)
            return array._getvalue()

        return array_type(shape), build

    return empty
