"""Matrices of a few entries as values in compiled code, so that they live in registers.

They have `@`, `.T` and, entry by entry, `+`, `-`, `*` and `>`. A vector is a column. Every
operation is written out in full, with no loop and no call, so it also compiles quickly.
"""

import operator
from collections.abc import Callable
from functools import reduce

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.datamodel import DataModelManager
from numba.core.typing import Signature
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import (
    intrinsic,
    lower_builtin,
    lower_getattr,
    models,
    register_model,
    type_callable,
)

from bayesmodels.exact.jit import Intrinsic
from bayesmodels.exact.numba_internals import Context, Values

type _Rows = list[list[ir.Value]]
type _Definition = tuple[Signature, Callable[..., ir.Value]]

_FLOAT = ir.DoubleType()


class Small(types.Type):
    """Numba's type for such a matrix."""

    def __init__(self, rows: int, columns: int) -> None:
        self.rows, self.columns = rows, columns
        super().__init__(name=f"small {rows} by {columns}")


@register_model(Small)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, kind: Small) -> None:
        super().__init__(manager, kind, ir.ArrayType(_FLOAT, kind.rows * kind.columns))


def _shape(kind: types.Type) -> tuple[int, int]:
    return (kind.rows, kind.columns) if isinstance(kind, Small) else (1, 1)


def _unpack(builder: ir.IRBuilder, kind: types.Type, value: ir.Value) -> _Rows:
    if not isinstance(kind, Small):
        return [[value]]
    entries = [builder.extract_value(value, i) for i in range(kind.rows * kind.columns)]
    return [entries[i : i + kind.columns] for i in range(0, len(entries), kind.columns)]


def _pack(builder: ir.IRBuilder, rows: _Rows) -> ir.Value:
    return cgutils.pack_array(builder, [entry for row in rows for entry in row])


def _lowering(emit: Callable[..., _Rows | ir.Value]) -> Callable[..., ir.Value]:
    """From a function of a builder and of each argument's rows."""

    def build(_: Context, builder: ir.IRBuilder, signature: Signature, values: Values) -> ir.Value:
        pairs = zip(signature.args, values, strict=True)
        result = emit(builder, *(_unpack(builder, *pair) for pair in pairs))
        return _pack(builder, result) if isinstance(result, list) else result

    return build


def _inner(builder: ir.IRBuilder, left: Values, right: Values) -> ir.Value:
    return reduce(builder.fadd, map(builder.fmul, left, right))


def _entrywise(function: Callable[..., object], emit: Callable[..., ir.Value]) -> None:
    """Define an operator on two matrices of one shape. A float on the left serves every entry."""

    def result(left: types.Type, right: types.Type) -> Small | None:
        return right if isinstance(right, Small) and left in (right, types.float64) else None

    def each(builder: ir.IRBuilder, left: _Rows, right: _Rows) -> _Rows:
        return [
            [emit(builder, left[i % len(left)][j % len(left[0])], x) for j, x in enumerate(row)]
            for i, row in enumerate(right)
        ]

    type_callable(function)(lambda _: result)
    for left in (Small, types.Float):
        lower_builtin(function, left, Small)(_lowering(each))


_entrywise(operator.add, ir.IRBuilder.fadd)
_entrywise(operator.sub, ir.IRBuilder.fsub)
_entrywise(operator.mul, ir.IRBuilder.fmul)
_entrywise(operator.gt, lambda b, x, y: b.uitofp(b.fcmp_ordered(">", x, y), _FLOAT))  # 1 or 0


@type_callable(operator.matmul)
def _type_product(_: object) -> Callable[..., Small | None]:
    def result(left: types.Type, right: types.Type) -> Small | None:
        if isinstance(left, Small) and isinstance(right, Small) and left.columns == right.rows:
            return Small(left.rows, right.columns)
        return None

    return result


@lower_builtin(operator.matmul, Small, Small)
@_lowering
def _product(builder: ir.IRBuilder, left: _Rows, right: _Rows) -> _Rows:
    return [[_inner(builder, row, column) for column in zip(*right, strict=True)] for row in left]


@infer_getattr
class _Attributes(AttributeTemplate):
    key = Small

    def resolve_T(self, kind: Small) -> Small:
        return Small(kind.columns, kind.rows)


@lower_getattr(Small, "T")
def _transposed(_: Context, builder: ir.IRBuilder, kind: Small, value: ir.Value) -> ir.Value:
    return _pack(builder, [list(x) for x in zip(*_unpack(builder, kind, value), strict=True)])


@intrinsic
def dot(_typing: object, left: Small, right: Small) -> _Definition:
    """leftᵀ right, of two vectors, as a float."""

    def emit(builder: ir.IRBuilder, x: _Rows, y: _Rows) -> ir.Value:
        return _inner(builder, [row[0] for row in x], [row[0] for row in y])

    return types.float64(left, left), _lowering(emit)


@intrinsic
def diagonal(_typing: object, matrix: Small) -> _Definition:
    signature = Small(matrix.rows, 1)(matrix)
    return signature, _lowering(lambda _, x: [[row[i]] for i, row in enumerate(x)])


@intrinsic
def symmetric(_typing: object, matrix: Small) -> _Definition:
    """(matrix + matrixᵀ) / 2."""

    def emit(builder: ir.IRBuilder, x: _Rows) -> _Rows:
        for i in range(len(x)):
            for j in range(i):
                x[i][j] = x[j][i] = builder.fmul(builder.fadd(x[i][j], x[j][i]), _FLOAT(0.5))
        return x

    return matrix(matrix), _lowering(emit)


@intrinsic
def only(_typing: object, matrix: Small, kept: Small) -> _Definition:
    """`matrix`, with zeros in each row and column whose entry of the vector `kept` is 0."""

    def emit(builder: ir.IRBuilder, x: _Rows, flags: _Rows) -> _Rows:
        keep = [builder.fcmp_ordered("!=", flag, _FLOAT(0)) for (flag,) in flags]
        return [
            [
                builder.select(builder.and_(keep[i], keep[j]), y, _FLOAT(0))
                for j, y in enumerate(row)
            ]
            for i, row in enumerate(x)
        ]

    return matrix(matrix, kept), _lowering(emit)


@intrinsic
def agree(_typing: object, new: Small, old: Small, tolerance: types.Float) -> _Definition:
    """Whether two covariances differ by no more than `tolerance`, each entry on its own scale."""

    def emit(builder: ir.IRBuilder, x: _Rows, y: _Rows, share: _Rows) -> ir.Value:
        root = builder.module.declare_intrinsic("llvm.sqrt", [_FLOAT])
        size = builder.module.declare_intrinsic("llvm.fabs", [_FLOAT])
        sds, close = [builder.call(root, [row[i]]) for i, row in enumerate(x)], []
        for i in range(len(x)):
            for j in range(i + 1):
                change = builder.call(size, [builder.fsub(x[i][j], y[i][j])])
                allowed = builder.fmul(builder.fmul(share[0][0], sds[i]), sds[j])
                close.append(builder.fcmp_ordered("<=", change, allowed))
        return reduce(builder.and_, close)

    return types.boolean(new, new, types.float64), _lowering(emit)


# Rows of C-ordered arrays. An array of one row has that row at every t, and one of none takes
# what is written to it and keeps nothing.


def _row(
    context: Context, builder: ir.IRBuilder, kind: types.Array, values: Values, size: int
) -> tuple[list[ir.Value], ir.Value]:
    """Pointers to the entries of array[t], for `values` (array, t); and whether it has rows."""
    if kind.layout != "C" or kind.dtype != types.float64:
        raise TypeError(f"small matrices need a C-ordered array of floats; got {kind}")
    array = context.make_array(kind)(context, builder, values[0])
    length, whole = builder.extract_value(array.shape, 0), cgutils.intp_t
    t = builder.select(builder.icmp_signed(">", length, whole(1)), values[1], whole(0))
    first = builder.gep(array.data, [builder.mul(t, whole(size))])
    pointers = [builder.gep(first, [whole(i)]) for i in range(size)]
    return pointers, builder.icmp_signed(">", length, whole(0))


def reader(kind: Small | types.Float) -> Intrinsic:
    """For compiled code: `read(array, t)`, which gives that row as a matrix or a float."""
    rows, columns = _shape(kind)

    @intrinsic
    def read(_typing: object, array: types.Array, t: types.Integer) -> _Definition:
        def build(context: Context, builder: ir.IRBuilder, _: object, values: Values) -> ir.Value:
            entries = list(
                map(builder.load, _row(context, builder, array, values, rows * columns)[0])
            )
            return _pack(builder, [entries]) if isinstance(kind, Small) else entries[0]

        return kind(array, types.intp), build

    return read


def zeros(kind: Small) -> Intrinsic:
    """For compiled code: a function of nothing, which gives zeros of this shape."""
    rows = [[_FLOAT(0)] * kind.columns] * kind.rows
    return intrinsic(lambda _typing: (kind(), _lowering(lambda _: rows)))


def _storing(array: types.Array, x: types.Type, adding: bool) -> _Definition:
    def build(context: Context, builder: ir.IRBuilder, _: object, values: Values) -> ir.Value:
        entries = [entry for row in _unpack(builder, x, values[2]) for entry in row]
        pointers, exists = _row(context, builder, array, values, len(entries))
        with builder.if_then(exists):
            for pointer, entry in zip(pointers, entries, strict=True):
                total = builder.fadd(builder.load(pointer), entry) if adding else entry
                builder.store(total, pointer)
        return context.get_dummy_value()

    return types.none(array, types.intp, x), build


@intrinsic
def write(_typing: object, array: types.Array, t: types.Integer, x: types.Type) -> _Definition:
    """array[t] = x."""
    return _storing(array, x, adding=False)


@intrinsic
def add_to(_typing: object, array: types.Array, t: types.Integer, x: types.Type) -> _Definition:
    """array[t] += x."""
    return _storing(array, x, adding=True)
