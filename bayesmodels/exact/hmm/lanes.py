"""A Numba type for `LANES` floats in one register, with arithmetic lane by lane.

`+`, `-`, `*` and `/` work on it, and a float beside it stands for that float in every lane. The
index of `load` and `store` counts such vectors from the start of a C-ordered array.
"""

import math
import operator
from collections.abc import Callable

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.core.base import BaseContext
from numba.core.datamodel import DataModelManager
from numba.core.typing import Signature
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from bayesmodels.exact.jit import Intrinsic, inlined, part
from bayesmodels.exact.numba_internals import emit_array

type _Emitter = Callable[..., ir.Value]
type _Definition = tuple[Signature, _Emitter]


def _register_width() -> int:
    """For the processor that Numba compiles for, whose features are in every cache key."""
    features = numba.config.CPU_FEATURES
    if features is None:
        try:
            features = binding.get_host_cpu_features().flatten()
        except RuntimeError:  # LLVM does not know this processor
            features = ""
    return 8 if "+avx512f" in features else 4


LANES = _register_width()

_VECTOR, _INDEX = ir.VectorType(ir.DoubleType(), LANES), ir.IntType(32)
_FUSED = ("contract",)
_ROUNDER = 1.5 * 2.0**52  # adding this leaves the nearest integer in the low bits
_LN2_HIGH, _LN2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10


class Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"{LANES} lanes")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, kind: Lanes) -> None:
        super().__init__(manager, kind, _VECTOR)


_LANES = Lanes()


@part
def on_heap(count: int) -> np.ndarray:
    """Room for `count` vectors, none of which straddles two cache lines."""
    floats = np.empty((count + 1) * LANES)
    return floats[-np.int64(floats.ctypes.data) // 8 % LANES :]


def on_stack(capacity: int) -> Intrinsic:
    """`on_heap` for at most `capacity` vectors, which the compiler can keep in registers."""

    @intrinsic
    def empty(_typing: object, count: types.Type) -> _Definition:
        kind = types.Array(types.float64, 1, "C")

        def build(context: BaseContext, builder: ir.IRBuilder, *_: object) -> ir.Value:
            room = cgutils.alloca_once(builder, _VECTOR, capacity)
            data = builder.bitcast(room, ir.DoubleType().as_pointer())
            size, stride = (context.get_constant(types.intp, n) for n in (capacity * LANES, 8))
            return emit_array(context, builder, kind, data, shape=[size], strides=[stride])

        return kind(count), build

    return empty


def _shuffled(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, places: list[int]) -> ir.Value:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_INDEX, LANES), places))


def _spread(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    if x.type == _VECTOR:
        return x
    first = builder.insert_element(_VECTOR(None), x, _INDEX(0))
    return _shuffled(builder, first, first, [0] * LANES)


def _lane_by_lane(emit: _Emitter) -> _Emitter:
    """The code `emit(builder, *vectors)`, for arguments that may be floats."""

    def build(_: BaseContext, builder: ir.IRBuilder, __: Signature, values: tuple) -> ir.Value:
        return emit(builder, *(_spread(builder, x) for x in values))

    return build


def _define_operator(function: Callable[..., object], instruction: str) -> None:
    pairs = [(_LANES, _LANES), (_LANES, types.float64), (types.float64, _LANES)]
    type_callable(function)(lambda _: lambda a, b: _LANES if (a, b) in pairs else None)
    build = _lane_by_lane(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=_FUSED))
    for pair in pairs:
        lower_builtin(function, *pair)(build)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


def _pointer(
    context: BaseContext, builder: ir.IRBuilder, kind: types.Array, array: ir.Value, at: ir.Value
) -> ir.Value:
    """To the vector that begins at the float `at`."""
    if kind.layout != "C" or kind.dtype != types.float64:
        raise TypeError(f"lanes need a C-ordered array of floats; got {kind}")
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [at], inbounds=True), _VECTOR.as_pointer())


@intrinsic
def load(_typing: object, array: types.Type, index: types.Type) -> _Definition:
    def build(context: BaseContext, builder: ir.IRBuilder, _: Signature, values: tuple) -> ir.Value:
        at = builder.mul(values[1], values[1].type(LANES))
        return builder.load(_pointer(context, builder, array, values[0], at), align=8)

    return _LANES(array, types.intp), build


@intrinsic
def store(_typing: object, array: types.Type, index: types.Type, x: types.Type) -> _Definition:
    def build(context: BaseContext, builder: ir.IRBuilder, _: Signature, values: tuple) -> ir.Value:
        at = builder.mul(values[1], values[1].type(LANES))
        pointer = _pointer(context, builder, array, values[0], at)
        builder.store(_spread(builder, values[2]), pointer, align=8)
        return context.get_dummy_value()

    return types.none(array, types.intp, x), build


@intrinsic
def transpose(
    _typing: object,
    source: types.Type,
    source_at: types.Type,
    source_stride: types.Type,
    target: types.Type,
    target_at: types.Type,
    target_stride: types.Type,
) -> _Definition:
    """Copy a square of `LANES` rows, transposed. Its places and strides count floats."""

    def build(context: BaseContext, builder: ir.IRBuilder, _: Signature, values: tuple) -> ir.Value:
        def rows_of(kind: types.Array, array: ir.Value, at: ir.Value, stride: ir.Value) -> list:
            places = (builder.add(at, builder.mul(stride, at.type(i))) for i in range(LANES))
            return [_pointer(context, builder, kind, array, place) for place in places]

        rows = [builder.load(pointer, align=8) for pointer in rows_of(source, *values[:3])]
        for bit in (1 << power for power in range(LANES.bit_length() - 1)):
            low = [LANES + j - bit if j & bit else j for j in range(LANES)]
            high = [LANES + j if j & bit else j + bit for j in range(LANES)]
            rows = [  # swap this bit of each float's row with that of its column
                _shuffled(builder, rows[i & ~bit], rows[i | bit], high if i & bit else low)
                for i in range(LANES)
            ]
        for row, pointer in zip(rows, rows_of(target, *values[3:]), strict=True):
            builder.store(row, pointer, align=8)
        return context.get_dummy_value()

    return types.none(source, types.intp, types.intp, target, types.intp, types.intp), build


@intrinsic
def every(_typing: object, x: types.Type) -> _Definition:
    """A float in every lane."""
    return _LANES(types.float64), _lane_by_lane(lambda _, x: x)


@intrinsic
def where(_typing: object, flags: types.Type, a: types.Type, b: types.Type) -> _Definition:
    """`a` in the lanes whose flag is not 0, and `b` in the others."""

    def emit(builder: ir.IRBuilder, flags: ir.Value, a: ir.Value, b: ir.Value) -> ir.Value:
        return builder.select(builder.fcmp_unordered("!=", flags, _VECTOR(None)), a, b)

    return _LANES(flags, a, b), _lane_by_lane(emit)


def _choice(comparison: str) -> _Emitter:
    return _lane_by_lane(
        lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, b, a), b, a)
    )


@intrinsic
def smaller(_typing: object, a: types.Type, b: types.Type) -> _Definition:
    """The minimum, or `a` if either is NaN."""
    return _LANES(a, b), _choice("<")


@intrinsic
def larger(_typing: object, a: types.Type, b: types.Type) -> _Definition:
    """The maximum, or `a` if either is NaN."""
    return _LANES(a, b), _choice(">")


@intrinsic
def all_at_most(_typing: object, a: types.Type, b: types.Type) -> _Definition:
    """Whether a ≤ b in every lane."""

    def emit(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
        bits = builder.bitcast(builder.fcmp_ordered("<=", a, b), ir.IntType(LANES))
        return builder.icmp_unsigned("==", bits, bits.type(-1))

    return types.boolean(a, b), _lane_by_lane(emit)


def _shift(places: list[int]) -> _Emitter:
    return _lane_by_lane(lambda builder, x, fill: _shuffled(builder, x, fill, places))


@intrinsic
def from_previous(_typing: object, x: types.Type, fill: types.Type) -> _Definition:
    """Each lane gets the one before it, and the first gets `fill`."""
    return _LANES(x, fill), _shift([LANES, *range(LANES - 1)])


@intrinsic
def from_next(_typing: object, x: types.Type, fill: types.Type) -> _Definition:
    """Each lane gets the one after it, and the last gets `fill`."""
    return _LANES(x, fill), _shift([*range(1, LANES + 1)])


@intrinsic
def summed(_typing: object, x: types.Type) -> _Definition:
    """The sum of the lanes."""

    def emit(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
        for shift in range(1, LANES.bit_length()):
            partners = [lane ^ (LANES >> shift) for lane in range(LANES)]
            x = builder.fadd(x, _shuffled(builder, x, x, partners))
        return builder.extract_element(x, _INDEX(0))

    return types.float64(x), _lane_by_lane(emit)


@intrinsic
def log(_typing: object, x: types.Type) -> _Definition:
    """The logarithm, by one call of libm for each lane."""

    def emit(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
        kind, name = ir.FunctionType(_VECTOR, [_VECTOR]), f"llvm.log.v{LANES}f64"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [x])

    return _LANES(x), _lane_by_lane(emit)


@intrinsic
def exp(_typing: object, x: types.Type) -> _Definition:
    """exp(x) for x ≤ 0, to rounding error, and 0 below e⁻⁷⁰⁰ or for NaN.

    It takes lanes, or a float. Unlike libm's, it lets the compiler vectorise a loop over floats.
    """

    def build(_: BaseContext, builder: ir.IRBuilder, __: Signature, values: tuple) -> ir.Value:
        (x,), word = values, ir.IntType(64)
        is_vector = x.type == _VECTOR
        integers = ir.VectorType(word, LANES) if is_vector else word

        def constant(value: float, kind: ir.Type = x.type) -> ir.Value:
            return kind([value] * LANES if is_vector else value)

        def fused(a: ir.Value, b: ir.Value, c: ir.Value) -> ir.Value:
            return builder.fadd(builder.fmul(a, b, flags=_FUSED), c, flags=_FUSED)

        rounded = fused(x, constant(1 / math.log(2)), constant(_ROUNDER))
        n = builder.fsub(rounded, constant(_ROUNDER))
        r = fused(n, constant(-_LN2_LOW), fused(n, constant(-_LN2_HIGH), x))
        # Taylor's series to r¹³ is 1 + r (odd + r even). Those two chains in r² run side by side.
        square = builder.fmul(r, r)
        odd, even = (constant(1 / math.factorial(power)) for power in (13, 12))
        for power in range(11, 1, -2):
            odd = fused(odd, square, constant(1 / math.factorial(power)))
            if power > 3:
                even = fused(even, square, constant(1 / math.factorial(power - 1)))
        even = fused(even, square, constant(0.5))
        series = fused(fused(fused(odd, r, even), r, constant(1.0)), r, constant(1.0))
        biased = builder.add(builder.bitcast(rounded, integers), constant(1023, integers))
        power_of_two = builder.bitcast(builder.shl(biased, constant(52, integers)), x.type)
        in_range = builder.fcmp_ordered(">", x, constant(-700.0))
        return builder.select(in_range, builder.fmul(series, power_of_two), constant(0.0))

    return x(x), build


@inlined
def relative_to_largest(logs: np.ndarray, first: int, stride: int, count: int) -> tuple:
    """Replace `count` vectors by their exponentials, relative to the largest in each lane.

    Returns that largest, and a sum that is at most 0 unless a lane has a NaN or only −inf.
    """
    top, check = every(-np.inf), every(0.0)
    for k in range(count):
        top = larger(top, load(logs, first + k * stride))
    for k in range(count):
        below = load(logs, first + k * stride) - top
        check = check + below
        store(logs, first + k * stride, exp(below))
    return top, check
