"""Small dense linear algebra for the filters, in place and without allocation."""

import numpy as np
from numpy import ndarray

from bayesmodels.exact.jit import helper, inlined
from bayesmodels.exact.kalman import simd_products
from bayesmodels.exact.kalman.simd import load_scalar, store_scalar

_CANCELLED = 1e-11  # a sum this small, relative to its terms, is only rounding error
_ZERO_PIVOT = 1e-14
_NEGATIVE_PIVOT = 1e-9
TIDY_EVERY = 4  # steps between undoing the drift from symmetry, and looking for the steady state
CONVERGED = 4e-15  # the relative change of a covariance in its steady state, per state


@inlined
def zero_if_cancelled(total: float, terms: float) -> float:
    """`total`, or zero if it is only rounding error. `terms` is the sum of its terms' sizes."""
    return 0.0 if abs(total) <= _CANCELLED * terms else total


@inlined
def _copy(out: ndarray, to: int, source: ndarray, start: int, count: int) -> None:
    if count >= simd_products.MIN_COLUMNS**2:
        simd_products.copy(out, to, source, start, count)
        return
    for i in range(count):
        store_scalar(out, to + i, load_scalar(source, start + i))


@inlined
def load(source: ndarray, t: int, out: ndarray) -> None:
    """out = source[t]."""
    _copy(out, 0, source, t * out.size, out.size)


@inlined
def store(matrix: ndarray, out: ndarray, t: int) -> None:
    """out[t] = matrix."""
    _copy(out, t * matrix.size, matrix, 0, matrix.size)


@inlined
def assign(out: ndarray, matrix: ndarray) -> None:
    """out = matrix."""
    _copy(out, 0, matrix, 0, out.size)


@inlined
def clear(out: ndarray) -> None:
    """out = 0."""
    for i in range(out.size):
        store_scalar(out, i, 0.0)


@inlined
def transpose(out: ndarray, matrix: ndarray) -> None:
    """out = matrixᵀ, for a square matrix."""
    if len(out) >= simd_products.MIN_COLUMNS:
        simd_products.transpose(out, matrix)
        return
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = matrix[j, i]


@inlined
def symmetrise(matrix: ndarray) -> None:
    """matrix = (matrix + matrixᵀ) / 2."""
    if len(matrix) >= simd_products.MIN_COLUMNS:
        simd_products.symmetrise(matrix)
        return
    for i in range(matrix.shape[0]):
        for j in range(i):
            matrix[i, j] = matrix[j, i] = 0.5 * (matrix[i, j] + matrix[j, i])


@inlined
def product(out: ndarray, left: ndarray, right: ndarray, add: bool) -> None:
    """out = left @ right, for a square `right`; or with `add`, out += that."""
    if out.shape[1] >= simd_products.MIN_COLUMNS:
        simd_products.product(out, left, np.intp(0), len(out), right, np.bool_(add))
        return
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            total = out[i, j] if add else 0.0
            for k in range(left.shape[1]):
                total += left[i, k] * right[k, j]
            out[i, j] = total


@inlined
def add_outer(out: ndarray, factor: float, u: ndarray, row_u: int, v: ndarray, row_v: int) -> None:
    """out += factor · u[row_u] v[row_v]ᵀ, for a square `out`. A vector is its own row 0."""
    n = len(out)
    if n >= simd_products.MIN_COLUMNS:
        simd_products.add_outer(out, factor, u, np.intp(row_u), v, np.intp(row_v))
        return
    for i in range(n):
        for j in range(n):
            out[i, j] += factor * load_scalar(u, row_u * n + i) * load_scalar(v, row_v * n + j)


@inlined
def row_product(out: ndarray, weights: ndarray, row: int, matrix: ndarray) -> None:
    """out = weights[row] @ matrix, for a square matrix. A vector is its own row 0."""
    n = len(out)
    if n >= simd_products.MIN_COLUMNS:
        simd_products.product(out, weights, np.intp(row), np.intp(1), matrix, np.bool_(False))
        return
    for j in range(n):
        out[j] = load_scalar(weights, row * n) * matrix[0, j]
    for k in range(1, n):
        for j in range(n):
            out[j] += load_scalar(weights, row * n + k) * matrix[k, j]


@inlined
def accumulate(out: ndarray, t: int, factor: float, u: ndarray, v: ndarray, minus: ndarray) -> None:
    """out[t] += factor · (u vᵀ − minus)."""
    n = len(u)
    if n >= simd_products.MIN_COLUMNS:
        simd_products.accumulate(out, t * n * n, factor, u, v, minus)
        return
    for i in range(n):
        for j in range(n):
            out[t, i, j] += factor * (u[i] * v[j] - minus[i, j])


@inlined
def dot(matrix: ndarray, row: int, vector: ndarray) -> float:
    """matrix[row] @ vector."""
    total = matrix[row, 0] * vector[0]
    for j in range(1, vector.shape[0]):
        total += matrix[row, j] * vector[j]
    return total


@inlined
def all_positive(vector: ndarray) -> bool:
    positive = True
    for i in range(len(vector)):
        positive &= vector[i] > 0.0
    return positive


@inlined
def has_converged(new: ndarray, old: ndarray) -> bool:
    """Whether two covariances differ by rounding error only, each entry on its own scale."""
    tolerance = CONVERGED * len(new)
    for i in range(new.shape[0]):
        if not abs(new[i, i] - old[i, i]) <= tolerance * new[i, i]:
            return False
    for i in range(new.shape[0]):
        for j in range(i):
            if not abs(new[i, j] - old[i, j]) <= tolerance * np.sqrt(new[i, i] * new[j, j]):
                return False
    return True


@helper
def factorise(covs: ndarray, t: int, root: ndarray, rest: ndarray) -> int:
    """Write rows of `root` with covs[t] = rootᵀ root, and return how many: the rank.

    Returns −1 if covs[t] is no covariance. This is Cholesky's method, pivoting on the state that
    has the largest share of its variance left. A state of infinite variance counts as zero.
    """
    n = covs.shape[1]
    for i in range(n):
        if not covs[t, i, i] >= 0.0:
            return -1
        for j in range(n):
            diffuse = covs[t, i, i] == np.inf or covs[t, j, j] == np.inf
            rest[i, j] = 0.0 if diffuse else 0.5 * (covs[t, i, j] + covs[t, j, i])
    for rank in range(n):
        pivot, share = -1, _ZERO_PIVOT
        for i in range(n):
            if rest[i, i] > share * covs[t, i, i]:
                pivot, share = i, rest[i, i] / covs[t, i, i]
        if pivot < 0:
            for i in range(n):
                for j in range(i + 1):
                    scale = np.sqrt(covs[t, i, i]) * np.sqrt(covs[t, j, j])
                    if rest[i, j] != 0.0 and not abs(rest[i, j]) <= _NEGATIVE_PIVOT * scale:
                        return -1
            return rank
        scale = 1.0 / np.sqrt(rest[pivot, pivot])
        for i in range(n):
            root[rank, i] = rest[pivot, i] * scale
        for i in range(n):
            if root[rank, i] != 0.0:
                for j in range(n):
                    rest[i, j] -= root[rank, i] * root[rank, j]
        for i in range(n):
            rest[pivot, i] = rest[i, pivot] = 0.0
    return n


@helper
def decorrelate(
    y: ndarray, t: int, first: int, B: ndarray, R: ndarray, L: ndarray, Z: ndarray, h: ndarray
) -> bool:
    """Make the noises of y[t, first:first + p] independent, over the entries that were seen.

    Writes R = L diag(h) Lᵀ, with L unit lower triangular, and Z = L⁻¹ B. Returns whether any
    noises were correlated, that is, whether L differs from the identity.
    """
    p, m = Z.shape
    tb, tr = (t if len(B) > 1 else 0), (t if len(R) > 1 else 0)
    correlated = False
    for j in range(p):
        seen = not np.isnan(y[t, first + j])
        h[j] = R[tr, j, j] if seen else 0.0
        mixed = False
        for i in range(j):
            total = 0.0
            if seen and h[i] > 0.0:
                total = 0.5 * (R[tr, j, i] + R[tr, i, j])
                for k in range(i if mixed else 0):
                    total -= L[j, k] * h[k] * L[i, k]
                total /= h[i]
            L[j, i] = total
            h[j] -= total * total * h[i]
            mixed = mixed or total != 0.0
        if h[j] <= _ZERO_PIVOT * R[tr, j, j]:
            h[j] = 0.0
        for k in range(m):
            total, terms = B[tb, j, k], 0.0
            for i in range(j if mixed else 0):
                total -= L[j, i] * Z[i, k]
                terms += abs(L[j, i] * Z[i, k])
            Z[j, k] = zero_if_cancelled(total, terms)
        correlated = correlated or mixed
    return correlated


@helper
def rotate(X: ndarray, keep: int, drop: int, f: float, g: float, n: int, exact: bool) -> float:
    """The Givens rotation of two rows of X that takes their loadings (f, g) to (length, 0).

    Touches the first n columns, and returns the length. With `exact`, cancelled sums become zero.
    """
    length = np.sqrt(f * f + g * g)
    if not 1e-150 < length < 1e150:
        length = np.hypot(f, g)
    cos, sin = f / length, g / length
    for j in range(n):
        u, v = X[keep, j], X[drop, j]
        X[keep, j], X[drop, j] = cos * u + sin * v, cos * v - sin * u
        if exact:
            X[keep, j] = zero_if_cancelled(X[keep, j], abs(cos * u))
            X[drop, j] = zero_if_cancelled(X[drop, j], abs(sin * u))
    return length


@helper
def loading(matrix: ndarray, row: int, X: ndarray, column: int) -> float:
    """matrix[row] @ X[column], with a cancelled sum made zero."""
    total = terms = 0.0
    for j in range(matrix.shape[1]):
        total += matrix[row, j] * X[column, j]
        terms += abs(matrix[row, j] * X[column, j])
    return zero_if_cancelled(total, terms)


@helper
def eliminate_loadings(X: ndarray, count: int, Z: ndarray, j: int, n: int) -> float:
    """Rotate the first `count` rows of X until only the last loads on Z[j]; return that loading."""
    last = count - 1
    length = loading(Z, j, X, last)
    for row in range(last):
        other = loading(Z, j, X, row)
        if other != 0.0:
            length = rotate(X, last, row, length, other, n, True)
    return length


@helper
def apply_transition(X: ndarray, count: int, A: ndarray, work: ndarray) -> None:
    """Replace the state part x of each of the first `count` rows of X by A x."""
    for row in range(count):
        for i in range(len(A)):
            work[i] = loading(A, i, X, row)
        for i in range(len(A)):
            X[row, i] = work[i]


@helper
def start_diffuse(P0: ndarray, copy: int, U: ndarray) -> int:
    """Write one unit row of U for each diffuse state, and return how many."""
    count = 0
    for i in range(P0.shape[1]):
        if P0[copy, i, i] == np.inf:
            for j in range(P0.shape[1]):
                U[count, j] = i == j
            count += 1
    return count
