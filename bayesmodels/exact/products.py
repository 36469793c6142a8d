"""A matrix times a vector, by plain loops."""

import numpy as np
from numpy import ndarray

from bayesmodels.exact.jit import kernel, part


def _dot(x: ndarray, y: ndarray) -> float:
    total = 0.0
    for j in range(len(x)):
        total += x[j] * y[j]
    return total


_dot_in_any_order = part(_dot, _nrt=False, fastmath={"contract", "reassoc"})


@kernel
def matrix_vector(matrix: ndarray, vector: ndarray, transposed: int) -> tuple[ndarray]:
    """matrix @ vector, or matrixᵀ @ vector."""
    rows, columns = matrix.shape
    if len(vector) != (rows if transposed else columns):
        raise ValueError("the shapes of a matrix and a vector do not agree")
    out = np.zeros(columns if transposed else rows)
    for i in range(rows):
        if transposed:
            weight = vector[i]
            for j in range(columns):
                out[j] += weight * matrix[i, j]
        else:
            out[i] = _dot_in_any_order(matrix[i], vector)
    return (out,)
