"""Compiling kernels with Numba.

A kernel is cached on disk under a digest of its module, the modules that this imports, and whatever
the kernel captures: see `cache.source_digest`.

Fast-math may fuse a multiply with an add, and where a part asks for it, reorder a sum. NaN and
infinity always keep their meaning.
"""

from typing import TYPE_CHECKING

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from bayesmodels.exact.cache import module_digest
from bayesmodels.exact.numba_internals import Context, Function, Values, emit_array, jit

if TYPE_CHECKING:
    from numba.core.dispatcher import Dispatcher
    from numba.core.extending import _Intrinsic

type Kernel = Dispatcher
"""A function that Numba compiles on first use."""

type Intrinsic = _Intrinsic
"""A function that only compiled code can call, and that emits its own instructions."""

_OPTIONS = {
    "nopython": True,
    "error_model": "numpy",
    "fastmath": {"contract"},
    "no_cfunc_wrapper": True,
}


def _jit(function: Function, variant: str, cached: bool, **options: object) -> Kernel:
    """Machine code is known by its function's name, so each closure needs a name of its own."""
    if function.__closure__ and not variant:
        raise TypeError(f"{function.__qualname__} is a closure, so it needs a variant")
    function.__qualname__ = function.__name__ = function.__name__ + variant
    for module in (__name__, function.__module__):
        module_digest(module)  # now, since a file may be edited before the first call
    return jit(function, _OPTIONS | options, cached=cached)


def kernel(function: Function, variant: str = "") -> Kernel:
    """Compile on first use and cache on disk. Closures of one function each need a `variant`."""
    return _jit(function, variant, cached=True, nogil=True)


def part(function: Function, variant: str = "", **options: object) -> Kernel:
    """Compile a function that only kernels call."""
    return _jit(function, variant, cached=False, no_cpython_wrapper=True, **options)


def helper(function: Function) -> Kernel:
    """A part that does not allocate, and so need not count references to arrays."""
    return part(function, _nrt=False)


def inlined(function: Function) -> Kernel:
    """A helper that is merged into its caller, where constant sizes unroll its loops."""
    return part(function, _nrt=False, forceinline=True)


def on_stack(capacity: int) -> Intrinsic:
    """Like `np.empty` for a shape tuple of at most `capacity` floats, but on the stack.

    The compiler knows that such an array overlaps no other, and can keep it in registers.
    """

    @intrinsic
    def empty(_typing: object, shape: types.BaseTuple) -> tuple[object, Function]:
        kind = types.Array(types.float64, len(shape), "C")

        def build(context: Context, builder: ir.IRBuilder, _: object, values: Values) -> ir.Value:
            sizes = cgutils.unpack_tuple(builder, values[0])
            strides = [context.get_constant(types.intp, 8)]
            for size in sizes[:0:-1]:
                strides.insert(0, builder.mul(strides[0], size))
            data = cgutils.alloca_once(builder, context.get_value_type(types.float64), capacity)
            return emit_array(context, builder, kind, data, shape=sizes, strides=strides)

        return kind(shape), build

    return empty
