"""Cholesky factors of small matrices, on one thread whatever LAPACK has been told."""

import numpy as np

from equiquant.jit import kernel
from equiquant_api.arrays import Floats


@kernel(reorder=True)
def cholesky(matrix: Floats) -> Floats:
    """The lower factor. Where rounding has eaten a pivot, a small one takes its place."""
    lower = np.zeros(matrix.shape)
    for i in range(len(matrix)):
        for j in range(i + 1):
            rest = matrix[i, j]
            for k in range(j):
                rest -= lower[i, k] * lower[j, k]
            lower[i, j] = rest / lower[j, j] if j < i else np.sqrt(max(rest, 1e-14 * matrix[i, i]))
    return lower


@kernel(reorder=True)
def whiten(lower: Floats, columns: Floats) -> Floats:
    """The inverse of `lower`, times `columns`."""
    result = columns.copy()
    for i in range(len(lower)):
        row = result[i]
        for j in range(i):
            factor, earlier = lower[i, j], result[j]
            for k in range(len(row)):
                row[k] -= factor * earlier[k]
        for k in range(len(row)):
            row[k] /= lower[i, i]
    return result


@kernel(reorder=True)
def solve(lower: Floats, vector: Floats) -> Floats:
    """The inverse of the matrix whose factor is `lower`, times `vector`."""
    result = vector.copy()
    for i in range(len(lower)):
        for j in range(i):
            result[i] -= lower[i, j] * result[j]
        result[i] /= lower[i, i]
    for i in range(len(lower) - 1, -1, -1):
        result[i] /= lower[i, i]
        for j in range(i):
            result[j] -= lower[i, j] * result[i]
    return result
