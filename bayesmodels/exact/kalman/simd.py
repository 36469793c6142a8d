"""Four floats at a time, as one value for the processor's vector instructions.

The compiler's own vector loops are built for long rows, and fall back to one float at a time on
the rows of a dozen that a state has. Offsets count floats from the start of a C-ordered array.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, register_model

_VECTOR = ir.VectorType(ir.DoubleType(), 4)


class _Four(types.Type):
    def __init__(self) -> None:
        super().__init__(name="four floats")


_FOUR = _Four()


@register_model(_Four)
class _FourModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    if signature.args[0].layout != "C":
        raise TypeError(f"lanes need a C-ordered array; got {signature.args[0]}")
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(data, [arguments[1]])


def _shuffled(builder: Any, a: Any, b: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(ir.IntType(32), 4), lanes))


def _repeated(builder: Any, x: Any) -> Any:
    first = builder.insert_element(ir.Constant(_VECTOR, None), x, ir.IntType(32)(0))
    return _shuffled(builder, first, first, [0, 0, 0, 0])


@intrinsic
def one(_typing: Any, array: Any, offset: Any) -> Any:
    """The float at `offset`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, arguments))

    return types.float64(array, types.intp), build


@intrinsic
def put_one(_typing: Any, array: Any, offset: Any, value: Any) -> Any:
    """Write the float at `offset`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _pointer(context, builder, signature, arguments))
        return context.get_dummy_value()

    return types.none(array, types.intp, types.float64), build


@intrinsic
def get(_typing: Any, array: Any, offset: Any) -> Any:
    """The four floats from `offset` on."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _pointer(context, builder, signature, arguments)
        return builder.load(builder.bitcast(pointer, _VECTOR.as_pointer()), align=8)

    return _FOUR(array, types.intp), build


@intrinsic
def put(_typing: Any, array: Any, offset: Any, four: Any) -> Any:
    """Write four floats from `offset` on."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _pointer(context, builder, signature, arguments)
        builder.store(arguments[2], builder.bitcast(pointer, _VECTOR.as_pointer()), align=8)
        return context.get_dummy_value()

    return types.none(array, types.intp, _FOUR), build


@intrinsic
def zeros(_typing: Any) -> Any:
    return _FOUR(), lambda *_: ir.Constant(_VECTOR, None)


@intrinsic
def plus(_typing: Any, total: Any, factor: Any, four: Any) -> Any:
    """total + factor · four."""

    def build(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        term = builder.fmul(_repeated(builder, arguments[1]), arguments[2], flags=["contract"])
        return builder.fadd(arguments[0], term, flags=["contract"])

    return _FOUR(_FOUR, types.float64, _FOUR), build


@intrinsic
def mean(_typing: Any, a: Any, b: Any) -> Any:
    """(a + b) / 2."""

    def build(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.fmul(builder.fadd(*arguments), ir.Constant(_VECTOR, [0.5] * 4))

    return _FOUR(_FOUR, _FOUR), build


@intrinsic
def nonzero(_typing: Any, four: Any) -> Any:
    """A bit for each lane that is not zero. NaN is not."""

    def build(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        flags = builder.fcmp_unordered("!=", arguments[0], ir.Constant(_VECTOR, None))
        return builder.zext(builder.bitcast(flags, ir.IntType(4)), ir.IntType(64))

    return types.int64(_FOUR), build


@intrinsic
def transposed(_typing: Any, rows: Any) -> Any:
    """The columns of a 4 by 4 block, from a tuple of its rows."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b, c, d = cgutils.unpack_tuple(builder, arguments[0])
        pairs = [
            [_shuffled(builder, *two, lanes) for two in ((a, b), (c, d))]
            for lanes in ([0, 4, 2, 6], [1, 5, 3, 7])
        ]
        columns = [
            _shuffled(builder, top, bottom, lanes)
            for lanes in ([0, 1, 4, 5], [2, 3, 6, 7])
            for top, bottom in pairs
        ]
        return context.make_tuple(builder, signature.return_type, columns)

    return rows(rows), build
