"""Cholesky factors of small matrices, and solves with them.

SciPy's would do the same, but LAPACK may wake its threads for matrices of a few dozen rows. With it, and the threads
left at their default, a solve of the clean source took 3% to 9% more CPU time.
"""

import numpy as np

from equiquant.jit import kernel
from equiquant_api.arrays import Floats

# A pivot under this part of its diagonal entry is rounding error: some fifty units in the last place.
LEAST_PIVOT = 1e-14


@kernel(reorder=True)
def cholesky(matrix: Floats) -> Floats:
    """The lower factor. Where rounding has eaten a pivot, a small one takes its place, so it never fails."""
    lower = np.zeros(matrix.shape)
    for i in range(len(matrix)):
        for j in range(i + 1):
            rest = matrix[i, j]
            for k in range(j):
                rest -= lower[i, k] * lower[j, k]
            lower[i, j] = rest / lower[j, j] if j < i else np.sqrt(max(rest, LEAST_PIVOT * matrix[i, i]))
    return lower


@kernel(reorder=True)
def whiten(lower: Floats, columns: Floats) -> Floats:
    """The inverse of `lower`, times `columns`."""
    result = columns.copy()
    for i in range(len(lower)):
        row = result[i]
        for j in range(i):
            factor = lower[i, j]
            earlier = result[j]
            for k in range(len(row)):
                row[k] -= factor * earlier[k]
        for k in range(len(row)):
            row[k] /= lower[i, i]
    return result


@kernel(reorder=True)
def solve(lower: Floats, vector: Floats) -> Floats:
    """The inverse of the matrix whose factor is `lower`, times `vector`."""
    result = vector.copy()
    for i in range(len(lower)):  # Forward substitution, with the factor.
        for j in range(i):
            result[i] -= lower[i, j] * result[j]
        result[i] /= lower[i, i]
    for i in range(len(lower) - 1, -1, -1):  # Back substitution, with its transpose.
        result[i] /= lower[i, i]
        for j in range(i):
            result[j] -= lower[i, j] * result[i]
    return result
