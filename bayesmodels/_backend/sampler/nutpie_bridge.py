"""Handing a compiled density to nutpie through entry points cached on disk, and reading its trace.

`nutpie.compile_pymc_model` builds C entry points around the whole model on every call, which
takes seconds. These reach the model through a table of addresses, and so serve every model whose
data have the same types.
"""

import hashlib
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
import pyarrow as pa
from numba import types
from numba.core import cgutils
from numba.core.ccallback import CFunc
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array
from nutpie.compile_pymc import CompiledPyMCModel

from bayesmodels._backend.sampler.compiled import Compiled
from bayesmodels.exact.addresses import emit_call
from bayesmodels.exact.cache import SelfContained, cache_on_disk
from bayesmodels.exact.interrupts import interruptible_compilation

_DOUBLES = types.CPointer(types.double)
_DENSITY = (types.uint64, _DOUBLES, _DOUBLES, _DOUBLES, types.voidptr)
_EXPAND = (types.uint64, types.uint64, _DOUBLES, _DOUBLES, types.voidptr)

_POINT = "point"  # the one variable in nutpie's trace: the flat, unconstrained position


def as_nutpie_model(compiled: Compiled, start: Callable[[int], np.ndarray]) -> Any:
    """What `nutpie.sample` takes. `start` gives a chain's first point from its seed."""
    table = [compiled.address]
    for array in compiled.data:
        table += [array.ctypes.data, *array.shape, *array.strides]
    size = len(compiled.start)
    return CompiledPyMCModel(
        dims={},
        compiled_logp_func=_density_entry(compiled.result_type, compiled.argument_types),
        compiled_expand_func=_copy_entry(),
        initial_point_func=start,
        shared_data={},
        shared_var_keys={},
        user_data=np.array(table, dtype=np.int64),
        n_expanded=size,
        shape_info=([_POINT], [slice(0, size)], [(size,)]),
        logp_func=compiled,  # keeps the code and the data alive
        expand_func=None,
        _n_dim=size,
        _shapes={_POINT: (size,)},
        _coords={},
    )


def read_trace(trace: Any, draws: int) -> tuple[np.ndarray, dict[str, Any]]:
    """From nutpie's raw trace: the points after warm-up, chains end to end, and their statistics.

    nutpie's own conversion takes as long as sampling a small model does. The statistics are the
    numbers that every draw has.
    """
    positions, statistics = (
        [batch.slice(batch.num_rows - draws, draws) for batch in map(pa.record_batch, batches)]
        for batches in trace.get_arrow_trace()
    )
    points = np.concatenate([batch[_POINT].flatten().to_numpy() for batch in positions])
    table = pa.Table.from_batches(statistics).drop_columns(["chain", "draw"])
    stats = {
        name: (("chain", "draw"), np.array(column).reshape(len(statistics), draws))
        for name, column in zip(table.column_names, table.columns, strict=True)
        if pa.types.is_primitive(column.type) and not column.null_count
    }
    return points.reshape(len(table), -1), stats


def _c_function(function: Callable[..., int], arguments: Any, variant: str = "") -> Any:
    function.__qualname__ = function.__name__ = function.__name__ + variant
    entry = CFunc(function, (arguments, types.int64), {}, {}, SelfContained)
    cache_on_disk(entry, function)
    with interruptible_compilation():
        entry.compile()
    return entry


@cache
def _copy_entry() -> Any:
    def copy(size: int, _: int, point: Any, out: Any, _table: Any) -> int:
        for i in range(size):
            out[i] = point[i]
        return 0

    return _c_function(copy, _EXPAND)


@cache
def _density_entry(result_type: Any, argument_types: tuple[Any, ...]) -> Any:
    packed = types.Tuple(argument_types)

    @intrinsic
    def call(_typing: Any, point: Any, table: Any) -> Any:
        def build(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            words = builder.bitcast(arguments[1], cgutils.intp_t.as_pointer())
            places = iter(range(1 + sum(1 + 2 * kind.ndim for kind in argument_types[1:])))

            def read() -> Any:
                return builder.load(builder.gep(words, [cgutils.intp_t(next(places))]))

            signature = context.call_conv.get_function_type(result_type, [packed])
            function = builder.inttoptr(read(), signature.as_pointer())
            values = [arguments[0]]
            for kind in argument_types[1:]:
                array = context.make_array(kind)(context, builder)
                data = builder.inttoptr(read(), array.data.type)
                shape, strides = ([read() for _ in range(kind.ndim)] for _ in range(2))
                itemsize = context.get_abi_sizeof(context.get_data_type(kind.dtype))
                populate_array(array, data, shape, strides, itemsize, meminfo=None)
                values.append(array._getvalue())
            together = context.make_tuple(builder, packed, values)
            return emit_call(context, builder, function, result_type, [packed], [together])

        return result_type(point, table), build

    def density(size: int, point: Any, gradient: Any, logp: Any, table: Any) -> int:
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

    variant = hashlib.sha256(f"{result_type} {argument_types}".encode()).hexdigest()[:16]
    return _c_function(density, _DENSITY, f"_{variant}")
