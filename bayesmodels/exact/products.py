"""A matrix times a vector, by plain loops."""

import numpy as np
from numpy import ndarray

from bayesmodels.exact.hmm.vectors import dot
from bayesmodels.exact.jit import kernel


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
            out[i] = dot(matrix[i], vector)
    return (out,)
