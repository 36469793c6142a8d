"""SIMD versions of the products in `algebra`, for matrices of four columns or more.

They work on tiles of four vectors, which cover up to sixteen columns. Where the columns do not
divide by four, the last vector overlaps the one before. A whole tile is read before any of it is
written, so an overlap only computes the same number twice.
"""

import numpy as np
from numpy import ndarray

from bayesmodels.exact.jit import helper, inlined
from bayesmodels.exact.kalman import simd
from bayesmodels.exact.kalman.simd import load, mean, multiply_add, nonzero, store, transposed

MIN_COLUMNS = 4

type _Tile = tuple[simd.Vector, ...]
type _Offsets = tuple[int, ...]  # where each vector of a tile begins


@inlined
def _tile(start: int, n: int) -> _Offsets:
    """The tile that covers the columns from `start` on, and leaves none or at least four."""
    last = n - 4 if n - start <= 16 else min(start + 12, n - 8)
    return start, min(start + 4, last), min(start + 8, last), last


@inlined
def _read(array: ndarray, row: int, at: _Offsets) -> _Tile:
    a, b, c, d = row + at[0], row + at[1], row + at[2], row + at[3]
    return load(array, a), load(array, b), load(array, c), load(array, d)


@inlined
def _write(array: ndarray, row: int, at: _Offsets, x: _Tile, middle: bool) -> None:
    """If the `middle` two vectors are not stored, the compiler also drops their arithmetic."""
    store(array, row + at[0], x[0])
    if middle:
        store(array, row + at[1], x[1])
        store(array, row + at[2], x[2])
    store(array, row + at[3], x[3])


@inlined
def _multiply_add(total: _Tile, w: float, x: _Tile) -> _Tile:
    a, b = multiply_add(total[0], w, x[0]), multiply_add(total[1], w, x[1])
    return a, b, multiply_add(total[2], w, x[2]), multiply_add(total[3], w, x[3])


@inlined
def _product_tile(arguments: tuple, at: _Offsets, middle: bool) -> None:
    """One tile of each row of `product`, from that function's arguments."""
    out, left, first, rows, right, add = arguments
    n, zero = len(right), simd.zeros()
    for i in range(rows):
        total = _read(out, i * n, at) if add else (zero, zero, zero, zero)
        row, block = (first + i) * n, 0
        while block < n:  # visit only the entries of `left` that are not zero
            among = _tile(block, n)
            entries = _read(left, row, among)
            bits = nonzero(entries[0]) | nonzero(entries[3]) << among[3] - block
            if middle:
                bits |= nonzero(entries[1]) << among[1] - block
                bits |= nonzero(entries[2]) << among[2] - block
            while bits:
                k = block + simd.trailing_zeros(bits)
                w = simd.load_scalar(left, row + k)
                total = _multiply_add(total, w, _read(right, k * n, at))
                bits &= bits - 1
            block = among[3] + 4
        _write(out, i * n, at, total, middle)


@helper
def product(out: ndarray, left: ndarray, first: int, rows: int, right: ndarray, add: bool) -> None:
    """out = left[first:first + rows] @ right, for a square `right`; or with `add`, out += that."""
    n, start, arguments = len(right), 0, (out, left, first, rows, right, add)
    if n <= 8:
        _product_tile(arguments, _tile(0, n), np.bool_(False))
        return
    while start < n:
        at = _tile(start, n)
        _product_tile(arguments, at, np.bool_(True))
        start = at[3] + 4


@helper
def add_outer(out: ndarray, factor: float, u: ndarray, row_u: int, v: ndarray, row_v: int) -> None:
    """out += factor · u[row_u] v[row_v]ᵀ, for a square `out`. A vector is its own row 0."""
    n, start = len(out), 0
    while start < n:
        at = _tile(start, n)
        row = _read(v, row_v * n, at)
        for i in range(n):
            w = factor * simd.load_scalar(u, row_u * n + i)
            if w != 0.0:
                _write(out, i * n, at, _multiply_add(_read(out, i * n, at), w, row), n > 8)
        start = at[3] + 4


@helper
def accumulate(
    out: ndarray, to: int, factor: float, u: ndarray, v: ndarray, minus: ndarray
) -> None:
    """From the float `to` on, out += factor · (u vᵀ − minus)."""
    n, start = len(u), 0
    while start < n:
        at = _tile(start, n)
        row = _read(v, 0, at)
        for i in range(n):
            total = _multiply_add(_read(out, to + i * n, at), -factor, _read(minus, i * n, at))
            _write(out, to + i * n, at, _multiply_add(total, factor * u[i], row), n > 8)
        start = at[3] + 4


@helper
def copy(out: ndarray, to: int, source: ndarray, start: int, count: int) -> None:
    """Copy `count` floats, between arrays that do not overlap."""
    for j in range(0, count, 4):
        store(out, to + min(j, count - 4), load(source, start + min(j, count - 4)))


@helper
def transpose(out: ndarray, matrix: ndarray) -> None:
    """out = matrixᵀ, for a square matrix."""
    n = len(out)
    down = (0, n, 2 * n, 3 * n)
    for row in range(0, n, 4):
        for column in range(0, n, 4):
            i, j = min(row, n - 4), min(column, n - 4)
            _write(out, i * n + j, down, transposed(_read(matrix, j * n + i, down)), True)


@helper
def symmetrise(matrix: ndarray) -> None:
    """matrix = (matrix + matrixᵀ) / 2. Averaging a pair twice changes nothing."""
    n = len(matrix)
    down = (0, n, 2 * n, 3 * n)
    for row in range(0, n, 4):
        for column in range(0, row + 1, 4):
            i, j = min(row, n - 4), min(column, n - 4)
            a, b = _read(matrix, i * n + j, down), transposed(_read(matrix, j * n + i, down))
            block = mean(a[0], b[0]), mean(a[1], b[1]), mean(a[2], b[2]), mean(a[3], b[3])
            _write(matrix, i * n + j, down, block, True)
            _write(matrix, j * n + i, down, transposed(block), True)
