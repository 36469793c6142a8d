"""Operations on the rows of matrices whose sizes are multiples of four.

Offsets count floats from the start of a C-ordered array. The filter keeps a covariance and its
columns of means side by side, as one matrix [P | X], so that one operation on a row serves both.
"""

import numpy as np
from numpy import ndarray

from bayesmodels.exact.jit import helper, inlined, part
from bayesmodels.exact.kalman import simd

_NEGLIGIBLE = 1e-100  # far above the subnormal floats, on which arithmetic is very slow

type Sparse = tuple[ndarray, ndarray, ndarray]
"""A matrix by rows: where each row's entries start, and each entry's column and value."""


@inlined
def padded(size: int) -> int:
    return (size + 3) // 4 * 4


@inlined
def clear(out: ndarray, to: int, count: int) -> None:
    for j in range(0, count, 4):
        simd.store(out, to + j, simd.zeros())


@inlined
def copy(out: ndarray, to: int, source: ndarray, start: int, count: int) -> None:
    for j in range(0, count, 4):
        simd.store(out, to + j, simd.load(source, start + j))


@inlined
def add(out: ndarray, to: int, factor: float, source: ndarray, start: int, count: int) -> None:
    """out[to:] += factor · source[start:]."""
    for j in range(0, count, 4):
        total = simd.multiply_add(simd.load(out, to + j), factor, simd.load(source, start + j))
        simd.store(out, to + j, total)


@inlined
def any_nonzero(source: ndarray, start: int) -> bool:
    """Among the four floats from `start` on."""
    return simd.nonzero(simd.load(source, start)) != 0


@inlined
def dot(a: ndarray, at: int, b: ndarray, start: int, count: int) -> float:
    total = simd.zeros()
    for j in range(0, count, 4):
        total = simd.multiply_add_each(total, simd.load(a, at + j), simd.load(b, start + j))
    return simd.summed(total)


@inlined
def combine(out: ndarray, weights: ndarray, at: int, count: int, matrix: ndarray) -> None:
    """out = Σ weights[at + i] · matrix[i], over the first `count` rows."""
    width = matrix.shape[1]
    clear(out, 0, width)
    for i in range(count):
        weight = simd.load_scalar(weights, at + i)
        if weight != 0:
            add(out, 0, weight, matrix, i * width, width)


@inlined
def _times(
    out: ndarray, count: int, A: Sparse, source: ndarray, gain: ndarray, row: ndarray
) -> None:
    """out = A (source − gain rowᵀ), in the first `count` columns. `gain` may be empty."""
    starts, columns, values = A
    width, stride = out.shape[1], source.shape[1]
    for i in range(len(out)):
        first, end, to = np.uintp(starts[i]), np.uintp(starts[i + 1]), i * width
        if first == end:
            clear(out, to, count)
            continue
        share = 0.0
        for e in range(first, end if len(gain) else first):
            share -= values[e] * simd.load_scalar(gain, columns[e])
        value, start = values[first], columns[first] * stride
        for j in range(0, count, 4):
            total = simd.scaled(value, simd.load(source, start + j))
            if len(gain):
                total = simd.multiply_add(total, share, simd.load(row, j))
            simd.store(out, to + j, total)
        for e in range(first + np.uintp(1), end):
            add(out, to, values[e], source, columns[e] * stride, count)


@helper
def move(out: ndarray, A: Sparse, joint: ndarray, gain: ndarray, row: ndarray) -> None:
    """out = A ([P | X] − gain rowᵀ). With an empty `gain`, nothing is taken off."""
    _times(out, joint.shape[1], A, joint, gain, row)


@helper
def move_again(moved: ndarray, A: Sparse, work: ndarray) -> None:
    """Turn the [A P | A X] that `move` made into [A P Aᵀ | A X]."""
    size, width = moved.shape
    for i in range(0, size, 4):
        for j in range(0, size, 4):
            at = j * width + i
            a, b = simd.load(moved, at), simd.load(moved, at + width)
            c, d = simd.load(moved, at + 2 * width), simd.load(moved, at + 3 * width)
            a, b, c, d = simd.transposed((a, b, c, d))
            simd.store(work, i * size + j, a)
            simd.store(work, (i + 1) * size + j, b)
            simd.store(work, (i + 2) * size + j, c)
            simd.store(work, (i + 3) * size + j, d)
    nothing = A[2][:0]
    _times(moved, size, A, work, nothing, nothing)


@part
def by_rows(places: ndarray, values: ndarray, by: int, size: int) -> Sparse:
    """The matrix with `values` at `places`, or with `by` = 1 its transpose."""
    starts, columns = np.empty(size + 1, np.int64), np.empty(len(values), np.int64)
    in_order, count = np.empty(len(values)), 0
    for i in range(size):
        starts[i] = count
        for e in range(len(values)):
            if places[e, by] == i:
                columns[count], in_order[count] = places[e, 1 - by], values[e]
                count += 1
    starts[size] = count
    return starts, columns, in_order


@helper
def tidy(joint: ndarray, unit: float, k: int) -> None:
    """Undo rounding's drift from symmetry, and zero what has decayed out of all effect.

    `unit` is a typical entry of P. The first k columns of X have no units.
    """
    size = len(joint)
    for i in range(size):
        for j in range(i + 1):
            mean = 0.5 * (joint[i, j] + joint[j, i])
            joint[i, j] = joint[j, i] = 0.0 if abs(mean) < _NEGLIGIBLE * unit else mean
        for j in range(size, size + k):
            if abs(joint[i, j]) < _NEGLIGIBLE:
                joint[i, j] = 0.0
