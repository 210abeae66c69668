# Linear algebra on row-major (d, d) matrices. Only the lower triangle is read or written.
from libc.math cimport sqrt

from lanes cimport LANES, f64v, load, splat, sum_of


cdef inline double dot(const double* a, const double* b, Py_ssize_t size) noexcept nogil:
    cdef f64v partial = splat(0.0)
    cdef double total = 0.0
    cdef Py_ssize_t i
    if size >= LANES:
        for i in range(size // LANES):
            partial = partial + load(a + i * LANES) * load(b + i * LANES)
        total = sum_of(partial)
    for i in range(size - size % LANES, size):
        total += a[i] * b[i]
    return total


cdef inline void eliminate(
    double* a, Py_ssize_t d, Py_ssize_t i, Py_ssize_t j, Py_ssize_t first
) noexcept nogil:
    """Entry (i, j) of the Cholesky factor, given that row i is 0 before column `first`."""
    a[i * d + j] = (
        a[i * d + j] - dot(a + i * d + first, a + j * d + first, j - first)) / a[j * d + j]


cdef inline Py_ssize_t cholesky_rows(
    double* a, Py_ssize_t d, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t first,
    double min_variance_fraction,
) noexcept nogil:
    """Continue `cholesky` from row `start`; return `stop`, or the row before it that fails.

    These rows are 0 before column `first`. They share one pass over the earlier rows.
    """
    cdef Py_ssize_t i, j
    cdef double residual
    for j in range(first, start):
        for i in range(start, stop):
            eliminate(a, d, i, j, first)
    for i in range(start, stop):
        for j in range(start, i):
            eliminate(a, d, i, j, first)
        residual = a[i * d + i] - dot(a + i * d + first, a + i * d + first, i - first)
        if not (residual > min_variance_fraction * a[i * d + i] and residual > 0.0):
            return i
        a[i * d + i] = sqrt(residual)
    return stop


cdef inline bint cholesky(double* a, Py_ssize_t d, double min_variance_fraction) noexcept nogil:
    """Replace a covariance by its Cholesky factor, and return whether that succeeded.

    It fails if a column's variance given the earlier columns is at most `min_variance_fraction` of
    its whole variance.
    """
    return cholesky_rows(a, d, 0, d, 0, min_variance_fraction) == d


cdef inline void substitute(
    double* a, Py_ssize_t d, Py_ssize_t i, Py_ssize_t m, double inverse
) noexcept nogil:
    """Add row m of the inverse to row i, whose diagonal entry will be `inverse`."""
    cdef double coefficient = -a[i * d + m] * inverse
    cdef Py_ssize_t j
    a[i * d + m] = 0.0
    for j in range(m + 1):
        a[i * d + j] += coefficient * a[m * d + j]


cdef inline void invert_rows(
    double* a, Py_ssize_t d, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t first
) noexcept nogil:
    """Continue `invert_triangle` from row `start`, with arguments as for `cholesky_rows`."""
    cdef Py_ssize_t i, m
    cdef double inverse
    for m in range(first, start):
        for i in range(start, stop):
            substitute(a, d, i, m, 1.0 / a[i * d + i])
    for i in range(start, stop):
        inverse = 1.0 / a[i * d + i]
        for m in range(start, i):
            substitute(a, d, i, m, inverse)
        a[i * d + i] = inverse


cdef inline void invert_triangle(double* a, Py_ssize_t d) noexcept nogil:
    """Invert a lower-triangular matrix in place."""
    invert_rows(a, d, 0, d, 0)
