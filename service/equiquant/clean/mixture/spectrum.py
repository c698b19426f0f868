"""A covariance as principal axes and their variances, estimated fairly from however few rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import isotonic_regression

from equiquant_api.arrays import Floats

FOLDS = 4


@dataclass(frozen=True, eq=False)
class Spectrum:
    """A symmetric matrix that scales each of some orthonormal axes by its value, and all other directions by `rest`."""

    axes: Floats
    """(dim, count)."""
    values: Floats
    rest: float

    @classmethod
    def of(cls, rows: Floats) -> Self:
        """The covariance of two or more rows whose mean is zero, with the largest variance first.

        Along axes that the rows chose themselves, the large variances come out too large and the small ones too small.
        So each is measured on rows that had no part in choosing its axis (Abadir, Distaso and Zikes 2014; Lam 2016).
        """
        count, dim = rows.shape
        folds = np.array_split(rows, min(FOLDS, count))
        rank = min(dim, count - len(folds[0]))
        squares = np.zeros(rank)
        for fold, held_out in enumerate(folds):
            others = np.concatenate(folds[:fold] + folds[fold + 1 :])
            along = held_out @ principal_axes(others)[:, :rank]
            squares += np.einsum("ij,ij->j", along, along)
        return cls._smoothed(principal_axes(rows)[:, :rank], squares, rows)

    @classmethod
    def along(cls, axes: Floats, rows: Floats) -> Self:
        """The rows' variances along axes that others chose, taken to fall from each axis to the next."""
        return cls._smoothed(axes, np.sum((rows @ axes) ** 2, axis=0), rows)

    @classmethod
    def _smoothed(cls, axes: Floats, squares: Floats, rows: Floats) -> Self:
        """From the rows' sums of squares along the axes."""
        dim, rank = axes.shape
        rest = max(np.vdot(rows, rows) - squares.sum(), 0) / (dim - rank) if rank < dim else 0.0
        return cls(axes, isotonic_regression(squares, increasing=False).x / len(rows), rest / len(rows))

    def __rmatmul__(self, rows: Floats) -> Floats:
        along = rows @ self.axes
        if self.axes.shape[1] == len(self.axes):
            return (along * self.values) @ self.axes.T
        return self.rest * rows + (along * (self.values - self.rest)) @ self.axes.T

    __array_ufunc__ = None  # So that numpy leaves `rows @ spectrum` to the method above.


def principal_axes(rows: Floats) -> Floats:
    """As columns, in order of falling variance about zero."""
    if len(rows) < rows.shape[1]:
        return np.linalg.svd(rows, full_matrices=False).Vh.T
    return np.linalg.eigh(rows.T @ rows).eigenvectors[:, ::-1]
