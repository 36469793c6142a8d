"""Operations on the rows of matrices whose sizes are multiples of four.

Offsets count floats from the start of a C-ordered array. The filter keeps a covariance and its
columns of means side by side, as one matrix [P | X], so that one operation on a row serves both.
"""

from numpy import ndarray

from bayesmodels.exact.jit import helper, inlined
from bayesmodels.exact.kalman import simd

_NEGLIGIBLE = 1e-100  # far above the subnormal floats, on which arithmetic is very slow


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
def dot(a: ndarray, at: int, b: ndarray, start: int, count: int) -> float:
    total = simd.zeros()
    for j in range(0, count, 4):
        total = simd.multiply_add_each(total, simd.load(a, at + j), simd.load(b, start + j))
    return simd.summed(total)


@inlined
def combine(out: ndarray, weights: ndarray, at: int, count: int, matrix: ndarray) -> None:
    """out = Σ weights[at + i] · matrix[i], over the first `count` rows."""
    width = matrix.shape[1]
    for j in range(0, width, 4):
        total = simd.zeros()
        for i in range(count):
            weight = simd.load_scalar(weights, at + i)
            total = simd.multiply_add(total, weight, simd.load(matrix, i * width + j))
        simd.store(out, j, total)


@inlined
def move(out: ndarray, places: ndarray, values: ndarray, by: int, joint: ndarray) -> None:
    """out = A [P | X], for A with `values` at `places`. With `by` = 1, A is transposed."""
    width = joint.shape[1]
    clear(out, 0, out.size)
    for e in range(len(values)):
        add(out, places[e, by] * width, values[e], joint, places[e, 1 - by] * width, width)


@inlined
def move_again(
    joint: ndarray, places: ndarray, values: ndarray, by: int, moved: ndarray, work: ndarray
) -> None:
    """joint = [A P Aᵀ | A X], from what `move` made."""
    size, width = joint.shape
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
    copy(joint, 0, moved, 0, joint.size)
    for i in range(size):
        for j in range(0, size, 4):
            simd.store(joint, i * width + j, simd.zeros())
    for e in range(len(values)):
        add(joint, places[e, by] * width, values[e], work, places[e, 1 - by] * size, size)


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
