"""Kernels for small matrices: products, Cholesky factors and solves with them, and eigenvectors.

numpy and SciPy would do the same. But at these sizes their calls cost more than the arithmetic, other kernels could not
make them without loading BLAS, and BLAS may wake threads that then spin on the cores that ingest needs.
"""

import math

import numpy as np

from equiquant.jit import kernel
from equiquant.simd.inlining import inlined, unsigned
from equiquant_api.arrays import Floats

# A pivot under this part of its diagonal entry is rounding error: some fifty units in the last place.
LEAST_PIVOT = 1e-14
# Jacobi's method doubles its digits with each sweep once it is near. A matrix of seven rows needs five or six.
MOST_SWEEPS = 12


@kernel(reorder=True)
def gram(rows: Floats) -> Floats:
    """`rows @ rows.T`."""
    result = np.empty((len(rows), len(rows)))
    last = len(rows) - 1
    # A square of four entries at a time, which reads each row half as often. An odd last row is taken twice.
    for top in range(0, len(rows), 2):
        bottom = min(top + 1, last)
        for left in range(0, top + 1, 2):
            right = min(left + 1, last)
            top_left = top_right = bottom_left = bottom_right = 0.0
            for k in range(rows.shape[1]):
                top_left += rows[top, k] * rows[left, k]
                top_right += rows[top, k] * rows[right, k]
                bottom_left += rows[bottom, k] * rows[left, k]
                bottom_right += rows[bottom, k] * rows[right, k]
            result[top, left] = result[left, top] = top_left
            result[top, right] = result[right, top] = top_right
            result[bottom, left] = result[left, bottom] = bottom_left
            result[bottom, right] = result[right, bottom] = bottom_right
    return result


@kernel(reorder=True)
def product(left: Floats, right: Floats) -> Floats:
    """`left @ right`."""
    result = np.zeros((len(left), right.shape[1]))
    for i in range(len(left)):
        for k in range(len(right)):
            factor = left[i, k]
            for j in range(right.shape[1]):
                result[i, j] += factor * right[k, j]
    return result


@kernel()
def enlarged(matrix: Floats, rows: int, columns: int, fill: float) -> Floats:
    """A copy with this many rows and columns. The new ones hold `fill`."""
    result = np.full((rows, columns), fill)
    copy_into(result, matrix)
    return result


@inlined
def copy_into(room: Floats, matrix: Floats) -> None:
    """Fill the first rows and columns of `room`. An assignment to a slice would take numba a second to compile."""
    for i in range(len(matrix)):
        for j in range(matrix.shape[1]):
            room[i, j] = matrix[i, j]


@kernel(reorder=True)
def cholesky(matrix: Floats) -> Floats:
    """The lower factor. Where rounding has eaten a pivot, a small one takes its place, so it never fails."""
    lower = np.zeros(matrix.shape)
    for j in range(len(matrix)):  # By columns, whose entries need not wait for one another.
        for i in range(j, len(matrix)):
            rest = matrix[i, j]
            for k in range(j):
                rest -= lower[unsigned(i), k] * lower[j, k]
            lower[unsigned(i), j] = rest
        pivot = np.sqrt(max(lower[j, j], LEAST_PIVOT * matrix[j, j]))
        lower[j, j] = pivot
        for i in range(j + 1, len(matrix)):
            lower[unsigned(i), j] /= pivot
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
        rest = result[i]
        for j in range(i):
            rest -= lower[i, j] * result[j]
        result[i] = rest / lower[i, i]
    for i in range(len(lower) - 1, -1, -1):  # Back substitution, with its transpose.
        found = result[i] / lower[i, i]
        result[i] = found
        for j in range(i):
            result[j] -= lower[i, j] * found
    return result


@kernel()
def eigensystem(symmetric: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues in rising order, and the eigenvectors in columns, by Jacobi's rotations."""
    size = len(symmetric)
    matrix = symmetric.copy()
    axes = np.zeros(matrix.shape)
    for i in range(size):
        axes[i, i] = 1
    for _ in range(MOST_SWEEPS):
        for p in range(size):
            for q in range(p + 1, size):
                if abs(matrix[p, q]) > LEAST_PIVOT * (abs(matrix[p, p]) + abs(matrix[q, q])):
                    _rotate(matrix, axes, p, q)

    values = np.full(size, np.nan)  # Where the matrix holds NaN, some ranks go to no axis.
    vectors = np.full(matrix.shape, np.nan)
    for i in range(size):
        rank = 0
        for j in range(size):
            if matrix[j, j] < matrix[i, i] or (matrix[j, j] == matrix[i, i] and j < i):
                rank += 1
        values[rank] = matrix[i, i]
        for row in range(size):
            vectors[row, rank] = axes[row, i]
    return values, vectors


@inlined
def _rotate(matrix: Floats, axes: Floats, p: int, q: int) -> None:
    """Turn the axes p and q by the least angle that makes `matrix[p, q]` zero."""
    cotangent = (matrix[q, q] - matrix[p, p]) / (2 * matrix[p, q])  # Of twice the angle.
    tangent = math.copysign(1.0, cotangent) / (abs(cotangent) + math.sqrt(1 + cotangent * cotangent))
    cos = 1 / math.sqrt(1 + tangent * tangent)
    sin = tangent * cos
    for k in range(len(matrix)):
        matrix[k, p], matrix[k, q] = cos * matrix[k, p] - sin * matrix[k, q], sin * matrix[k, p] + cos * matrix[k, q]
        axes[k, p], axes[k, q] = cos * axes[k, p] - sin * axes[k, q], sin * axes[k, p] + cos * axes[k, q]
    for k in range(len(matrix)):
        matrix[p, k], matrix[q, k] = cos * matrix[p, k] - sin * matrix[q, k], sin * matrix[p, k] + cos * matrix[q, k]
