"""Matrix arithmetic that stays quick, and hears Ctrl-C, with thousands of columns."""

import math

import numpy as np

from densest._types import Floats, Ints

# With fewer columns BLAS gains little, and its threads would spin and take cores from the sums.
_BLAS_COLUMNS = 64
_BATCH_PRODUCTS = 1 << 28


def is_diagonal(matrix: Floats) -> bool:
    """For a square matrix."""
    return bool(np.count_nonzero(matrix) == np.count_nonzero(matrix.diagonal()))


def variances_of(covariance: Floats) -> Floats:
    """For a covariance matrix, or the vector that stands for a diagonal one."""
    return covariance if covariance.ndim == 1 else covariance.diagonal()


def marginal_covariance(covariance: Floats, columns: Ints) -> Floats:
    """A matrix gives a matrix, and a vector a vector."""
    return covariance[np.ix_(*[columns] * covariance.ndim)]


def product(rows: Floats, matrix: Floats) -> Floats:
    """`rows @ matrix`, in C order. As in the compiled loops, overflow gives no warning."""
    is_narrow = len(matrix) < _BLAS_COLUMNS
    step = math.ceil(_BATCH_PRODUCTS / (8 if is_narrow else 1) / matrix.size)
    result = np.empty((len(rows), matrix.shape[1]))
    for start in range(0, len(rows), step):
        batch = slice(start, start + step)
        if is_narrow:
            np.einsum("ij,jk->ik", rows[batch], matrix, out=result[batch])
        else:
            with np.errstate(all="ignore"):
                np.matmul(rows[batch], matrix, out=result[batch])
    return result


def precise_product(rows: Floats, matrix: Floats) -> Floats:
    """`product` with about 20 more bits in its sums, for a `matrix` of entries up to 1.

    The leading bits of both multiply and add exactly, and the rest is small (Ozaki et al. 2012).
    """
    unit = 2.0 ** -((53 - len(matrix).bit_length()) // 2)
    row_units = np.ldexp(unit, np.frexp(np.abs(rows).max(axis=1, keepdims=True))[1])
    leading_rows, leading = np.rint(rows / row_units) * row_units, np.rint(matrix / unit) * unit
    rest = product(leading_rows, matrix - leading) + product(rows - leading_rows, matrix)
    return product(leading_rows, leading) + rest
