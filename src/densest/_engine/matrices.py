"""Matrix arithmetic that stays quick, and hears Ctrl-C, with thousands of columns."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from densest._types import Floats, Ints

# With fewer columns BLAS gains little, and its threads would spin and take cores from the sums.
_BLAS_COLUMNS = 64
_BATCH_PRODUCTS = 1 << 28
_QUICK_LAPACK_VALUES = 400**2  # LAPACK decomposes a matrix of this size within about 0.1 s


def is_diagonal(matrix: Floats) -> bool:
    """For a square matrix."""
    return bool(np.count_nonzero(matrix) == np.count_nonzero(matrix.diagonal()))


def variances_of(covariance: Floats) -> Floats:
    """For a covariance matrix, or the vector that stands for a diagonal one."""
    return covariance if covariance.ndim == 1 else covariance.diagonal()


def marginal_covariance(covariance: Floats, columns: Ints) -> Floats:
    """A matrix gives a matrix, and a vector a vector."""
    return covariance[np.ix_(*[columns] * covariance.ndim)]


def product(rows: Floats, matrix: Floats, use_blas: bool = False) -> Floats:
    """`rows @ matrix`, in C order. As in the compiled loops, overflow gives no warning.

    `use_blas` is for callers that run no compiled loop next, and so can take BLAS at any width.
    """
    is_narrow = len(matrix) < _BLAS_COLUMNS and not use_blas
    if is_narrow and len(rows) * matrix.size <= _BATCH_PRODUCTS / 8:
        return np.einsum("ij,jk->ik", rows, matrix, order="C")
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


def gram(rows: Floats) -> Floats:
    """`rows @ rows.T`, exactly symmetric."""
    lower = np.tril(product(rows, rows.T))
    return lower + np.tril(lower, -1).T


def log_determinant(covariance: Floats) -> float:
    return float(interruptibly(np.linalg.slogdet, covariance)[1])


def interruptibly(function: Callable[..., Any], matrix: Floats, *arguments: Any) -> Any:
    """A function of `np.linalg`, which is itself deaf to Ctrl-C.

    For a large matrix it runs on another thread. After an interrupt, that thread ends unobserved.
    """
    if matrix.size <= _QUICK_LAPACK_VALUES:
        return function(matrix, *arguments)
    from concurrent.futures import ThreadPoolExecutor, wait

    pool = ThreadPoolExecutor(1)
    future = pool.submit(function, matrix, *arguments)
    pool.shutdown(wait=False)
    while not future.done():
        wait([future], timeout=0.04)  # on Windows, an endless wait would be deaf too
    return future.result()


def precise_product(rows: Floats, matrix: Floats) -> Floats:
    """`product` with about 20 more bits in its sums, for a `matrix` of entries up to 1.

    The leading bits of both multiply and add exactly, and the rest is small (Ozaki et al. 2012).
    """
    unit = 2.0 ** -((53 - len(matrix).bit_length()) // 2)
    row_units = np.ldexp(unit, np.frexp(np.abs(rows).max(axis=1, keepdims=True))[1])
    leading_rows, leading = np.rint(rows / row_units) * row_units, np.rint(matrix / unit) * unit
    rest = product(leading_rows, matrix - leading) + product(rows - leading_rows, matrix)
    return product(leading_rows, leading) + rest
