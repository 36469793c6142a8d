"""SIMD operations on vectors of four floats, as Numba intrinsics.

The compiler vectorises only long loops, and a row of a state's covariance has a dozen entries or
so. Offsets count floats from the start of a C-ordered array.
"""

from collections.abc import Callable
from itertools import product

from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.datamodel import DataModelManager
from numba.core.typing import Signature
from numba.extending import intrinsic, models, register_model
from numba.types import Type

type _Emitter = Callable[..., ir.Value]
type _Definition = tuple[Signature, _Emitter]

_LLVM_VECTOR = ir.VectorType(ir.DoubleType(), 4)
_ZEROS = ir.Constant(_LLVM_VECTOR, None)


class Vector(Type):
    """Numba's type for four floats in one register."""

    def __init__(self) -> None:
        super().__init__(name="four floats")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, kind: Vector) -> None:
        super().__init__(manager, kind, _LLVM_VECTOR)


_VECTOR = Vector()


def _define(signature: Signature, emit: _Emitter) -> _Definition:
    """An intrinsic whose code is `emit(builder, *arguments)`.

    An array and the offset that follows it reach `emit` as one pointer.
    """

    def build(context: BaseContext, builder: ir.IRBuilder, _: Signature, values: tuple) -> ir.Value:
        if values and isinstance(array := signature.args[0], types.Array):
            if array.layout != "C":
                raise TypeError(f"SIMD needs a C-ordered array; got {array}")
            data = context.make_array(array)(context, builder, values[0]).data
            values = (builder.gep(data, [values[1]]), *values[2:])
        result = emit(builder, *values)
        return context.get_dummy_value() if signature.return_type == types.none else result

    return signature, build


def _shuffle(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, indices: list[int]) -> ir.Value:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(ir.IntType(32), 4), indices))


def _scaled(builder: ir.IRBuilder, a: ir.Value, x: ir.Value) -> ir.Value:
    first = builder.insert_element(_ZEROS, a, ir.IntType(32)(0))
    return builder.fmul(_shuffle(builder, first, first, [0] * 4), x, flags=["contract"])


@intrinsic
def load_scalar(_typing: object, array: Type, offset: Type) -> _Definition:
    """The float at `offset`."""
    return _define(types.float64(array, types.intp), ir.IRBuilder.load)


@intrinsic
def store_scalar(_typing: object, array: Type, offset: Type, value: Type) -> _Definition:
    """Write the float at `offset`."""
    signature = types.none(array, types.intp, types.float64)
    return _define(signature, lambda builder, pointer, x: builder.store(x, pointer))


@intrinsic
def load(_typing: object, array: Type, offset: Type) -> _Definition:
    """The four floats from `offset` on."""

    def emit(builder: ir.IRBuilder, pointer: ir.Value) -> ir.Value:
        return builder.load(builder.bitcast(pointer, _LLVM_VECTOR.as_pointer()), align=8)

    return _define(_VECTOR(array, types.intp), emit)


@intrinsic
def store(_typing: object, array: Type, offset: Type, vector: Type) -> _Definition:
    """Write four floats from `offset` on."""

    def emit(builder: ir.IRBuilder, pointer: ir.Value, x: ir.Value) -> ir.Value:
        return builder.store(x, builder.bitcast(pointer, _LLVM_VECTOR.as_pointer()), align=8)

    return _define(types.none(array, types.intp, _VECTOR), emit)


@intrinsic
def zeros(_typing: object) -> _Definition:
    return _define(_VECTOR(), lambda _: _ZEROS)


@intrinsic
def multiply_add(_typing: object, total: Type, factor: Type, vector: Type) -> _Definition:
    """total + factor · vector, for a scalar factor."""

    def emit(builder: ir.IRBuilder, y: ir.Value, a: ir.Value, x: ir.Value) -> ir.Value:
        return builder.fadd(y, _scaled(builder, a, x), flags=["contract"])

    return _define(_VECTOR(_VECTOR, types.float64, _VECTOR), emit)


@intrinsic
def scaled(_typing: object, factor: Type, vector: Type) -> _Definition:
    """factor · vector, for a scalar factor."""
    return _define(_VECTOR(types.float64, _VECTOR), _scaled)


@intrinsic
def mean(_typing: object, a: Type, b: Type) -> _Definition:
    """(a + b) / 2."""
    signature, half = _VECTOR(_VECTOR, _VECTOR), ir.Constant(_LLVM_VECTOR, [0.5] * 4)
    return _define(signature, lambda builder, x, y: builder.fmul(builder.fadd(x, y), half))


@intrinsic
def nonzero(_typing: object, vector: Type) -> _Definition:
    """A mask with one bit set for each entry that is not zero, NaN included."""

    def emit(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
        flags = builder.fcmp_unordered("!=", x, _ZEROS)
        return builder.zext(builder.bitcast(flags, ir.IntType(4)), ir.IntType(64))

    return _define(types.int64(_VECTOR), emit)


@intrinsic
def trailing_zeros(_typing: object, mask: Type) -> _Definition:
    """The place of the lowest bit that is set."""
    signature = types.int64(types.int64)
    return _define(signature, lambda builder, x: builder.cttz(x, ir.IntType(1)(0)))


@intrinsic
def transposed(_typing: object, rows: Type) -> _Definition:
    """The columns of a 4 by 4 block, from a tuple of its rows."""

    def emit(builder: ir.IRBuilder, block: ir.Value) -> ir.Value:
        a, b, c, d = (builder.extract_value(block, i) for i in range(4))
        pairs = [
            [_shuffle(builder, *two, indices) for two in ((a, b), (c, d))]
            for indices in ([0, 4, 2, 6], [1, 5, 3, 7])
        ]
        for i, (indices, pair) in enumerate(product(([0, 1, 4, 5], [2, 3, 6, 7]), pairs)):
            block = builder.insert_value(block, _shuffle(builder, pair[0], pair[1], indices), i)
        return block

    return _define(rows(rows), emit)


@intrinsic
def multiply_add_each(_typing: object, total: Type, a: Type, b: Type) -> _Definition:
    """total + a · b, entry by entry."""

    def emit(builder: ir.IRBuilder, y: ir.Value, u: ir.Value, v: ir.Value) -> ir.Value:
        return builder.fadd(y, builder.fmul(u, v, flags=["contract"]), flags=["contract"])

    return _define(_VECTOR(_VECTOR, _VECTOR, _VECTOR), emit)


@intrinsic
def summed(_typing: object, vector: Type) -> _Definition:
    """The sum of the four entries."""

    def emit(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
        x = builder.fadd(x, _shuffle(builder, x, x, [2, 3, 0, 1]))
        return builder.fadd(*(builder.extract_element(x, ir.IntType(32)(i)) for i in (0, 1)))

    return _define(types.float64(_VECTOR), emit)
