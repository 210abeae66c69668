"""Covariance matrices: their rank, their whitening, and the check of one that a user gives."""

import numpy as np

from densest._compiled import moments
from densest._engine.matrices import is_diagonal, product, variances_of
from densest._types import Floats

# Both are fractions of a column's variance that remain once the columns before it are known.
COLLINEAR = 1e-12  # with less, a covariance estimated from data has no usable inverse
SINGULAR = 1e-14  # with less, a matrix is singular but for rounding
# Relative to the two standard deviations. A matrix from float32 or from an inverse is this far off.
_ASYMMETRY = 1e-6


def has_full_rank(covariance: Floats, tolerance: float = COLLINEAR) -> bool:
    """A test that does not depend on the columns' units."""
    return first_collinear_column(covariance, tolerance) is None


def first_collinear_column(covariance: Floats, tolerance: float = COLLINEAR) -> int | None:
    """The first column that those before it determine."""
    column = moments.root(np.ascontiguousarray(covariance), tolerance)[1]
    return column if column < len(covariance) else None


def whitening_of(covariance: Floats) -> Floats:
    """The lower-triangular A with A C Aᵀ = I."""
    whitening = moments.whitening(np.ascontiguousarray(covariance), 0.0)
    if whitening is None:
        raise ValueError(
            "A covariance is singular to the precision of float64. Drop the collinear columns, "
            "or the rows that lie extremely far out."
        )
    return whitening


def whiten(points: Floats, covariance: Floats) -> Floats:
    """A vector stands for a diagonal covariance."""
    if covariance.ndim == 1 or is_diagonal(covariance):
        return np.einsum("ij,j->ij", points, 1 / np.sqrt(variances_of(covariance)), order="C")
    return product(points, whitening_of(covariance).T)


def checked_covariance(matrix: Floats, name: str) -> Floats:
    """A user's square matrix as a new symmetric, positive definite one."""
    if not np.isfinite(matrix).all():
        raise ValueError(f"{name} contains NaN or infinity; a covariance must be finite.")
    if is_diagonal(matrix) and matrix.diagonal().min() > 0:
        return np.diag(matrix.diagonal())
    stds = np.sqrt(np.abs(matrix.diagonal()))
    is_asymmetric = np.abs(matrix - matrix.T) > _ASYMMETRY * np.outer(stds, stds)
    if is_asymmetric.any():
        row, column = np.argwhere(is_asymmetric)[0]
        raise ValueError(
            f"{name} is not symmetric: [{row}, {column}] is {matrix[row, column]} but "
            f"[{column}, {row}] is {matrix[column, row]}. Give a covariance matrix."
        )
    matrix = np.ascontiguousarray(np.where(matrix == matrix.T, matrix, matrix / 2 + matrix.T / 2))
    if not has_full_rank(matrix, SINGULAR):
        raise ValueError(
            f"{name} is not positive definite, as a covariance must be. Give positive variances, "
            "and correlations under which no column is determined by the others."
        )
    return matrix
