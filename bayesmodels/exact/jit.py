"""Compiling kernels with Numba, with a disk cache that cannot go stale.

Numba judges a cached function by its own file alone, and would miss a change to a helper in
another. Here the judge is a digest of the kernel's source: its file or, for a kernel in a
subpackage of `exact`, that whole subpackage. So a kernel may call only code from there, from
here and from `addresses`.

Fast-math may fuse a multiply with an add, and in `hmm/vectors.py` reorder a sum. NaN and infinity
always keep their meaning.
"""

import contextlib
import hashlib
import inspect
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import cgutils, types
from numba.core.caching import FunctionCache
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}}


def source_digest(function: Callable[..., Any]) -> str:
    """A digest of all the source that `function` may depend on."""
    path = Path(inspect.getfile(inspect.unwrap(function)))
    return _digest(path if path.parent == Path(__file__).parent else path.parent)


@cache
def _digest(path: Path) -> str:
    files = [Path(__file__), Path(__file__).with_name("addresses.py")]
    files += sorted(path.glob("*.py")) if path.is_dir() else [path]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:16]


class _DigestCache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = source_digest(function)

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return signature, codegen.magic_tuple()  # the name and the digest say the rest


def cache_on_disk(compiled: Any, function: Callable[..., Any]) -> None:
    """Give Numba's wrapper of `function` a cache, if any folder can be written to."""
    with contextlib.suppress(RuntimeError):
        compiled._cache = _DigestCache(function)


def kernel(function: Callable[..., Any], variant: str = "") -> Any:
    """Compile on first use and cache on disk. Closures of one function each need a `variant`."""
    function.__qualname__ = function.__name__ = function.__name__ + variant
    compiled = numba.njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    cache_on_disk(compiled, function)
    return compiled


def part(function: Callable[..., Any], **options: bool) -> Any:
    """Compile a function that only kernels call."""
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **options, **_OPTIONS)(
        function
    )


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
