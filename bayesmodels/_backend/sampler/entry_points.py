"""The C functions through which nutpie calls a compiled density.

`nutpie.compile_pymc_model` builds them around the whole model on every call, which takes seconds.
These reach the model through a table of addresses. So they serve every model whose data have the
same types, and are cached on disk.
"""

from collections.abc import Sequence
from functools import cache

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from bayesmodels.exact.cache import digest
from bayesmodels.exact.numba_internals import (
    CFunc,
    Context,
    Function,
    Values,
    c_function,
    emit_array,
    emit_call,
)

type Pointer = types.CPointer

_DOUBLES = types.CPointer(types.double)
DENSITY = types.int64(types.uint64, _DOUBLES, _DOUBLES, _DOUBLES, types.voidptr)
EXPAND = types.int64(types.uint64, types.uint64, _DOUBLES, _DOUBLES, types.voidptr)


def address_table(density: int, data: Sequence[np.ndarray]) -> np.ndarray:
    """The density's address, then each array's address, shape and strides."""
    layouts = (word for x in data for word in (x.ctypes.data, *x.shape, *x.strides))
    return np.array([density, *layouts], dtype=np.int64)


@cache
def copy_entry() -> CFunc:
    """Has nutpie record the unconstrained point as it is."""

    def copy(size: int, _: int, point: Pointer, out: Pointer, _table: Pointer) -> int:
        for i in range(size):
            out[i] = point[i]
        return 0

    return c_function(copy, EXPAND)


@cache
def density_entry(result_type: types.Type, argument_types: tuple[types.Array, ...]) -> CFunc:
    """Calls the density that `address_table` names, on the data that it lists."""
    packed = types.Tuple(argument_types)

    @intrinsic
    def call(_typing: object, point: types.Array, table: Pointer) -> tuple[object, Function]:
        def build(context: Context, builder: ir.IRBuilder, _: object, values: Values) -> ir.Value:
            words = builder.bitcast(values[1], cgutils.intp_t.as_pointer())
            places = iter(range(1 + sum(1 + 2 * kind.ndim for kind in argument_types[1:])))

            def read() -> ir.Value:
                return builder.load(builder.gep(words, [cgutils.intp_t(next(places))]))

            location, arrays = read(), [values[0]]
            for kind in argument_types[1:]:
                data = builder.inttoptr(read(), context.get_data_type(kind.dtype).as_pointer())
                shape, steps = ([read() for _ in range(kind.ndim)] for _ in range(2))
                arrays.append(emit_array(context, builder, kind, data, shape=shape, strides=steps))
            together = context.make_tuple(builder, packed, arrays)
            return emit_call(context, builder, location, result_type(packed), [together])

        return result_type(point, table), build

    def density(size: int, point: Pointer, gradient: Pointer, logp: Pointer, table: Pointer) -> int:
        """nutpie takes a positive return value for a divergence, and a negative one as fatal."""
        try:
            value, slope = call(numba.carray(point, size), table)
        except Exception:
            return 1
        logp[0] = value.item()
        finite = np.isfinite(logp[0])
        for i in range(size):
            gradient[i] = slope[i]
            finite &= np.isfinite(slope[i])
        return 0 if finite else 3

    variant = digest(f"{result_type} {argument_types}")
    density.__qualname__ = density.__name__ = f"density_{variant}"
    return c_function(density, DENSITY)
