# Linear algebra on small row-major (d, d) matrices. Only the lower triangle is read or written.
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


cdef inline bint cholesky(double* a, Py_ssize_t d, double min_variance_fraction) noexcept nogil:
    """Replace a covariance by its Cholesky factor, and return whether that succeeded.

    It fails if a column's variance given the earlier columns is at most `min_variance_fraction` of
    its whole variance.
    """
    cdef Py_ssize_t i, j
    cdef double residual
    for i in range(d):
        for j in range(i):
            a[i * d + j] = (a[i * d + j] - dot(a + i * d, a + j * d, j)) / a[j * d + j]
        residual = a[i * d + i] - dot(a + i * d, a + i * d, i)
        if not (residual > min_variance_fraction * a[i * d + i] and residual > 0.0):
            return False
        a[i * d + i] = sqrt(residual)
    return True


cdef inline void invert_triangle(double* a, Py_ssize_t d) noexcept nogil:
    """Invert a lower-triangular matrix in place."""
    cdef Py_ssize_t i, j, m
    cdef double coefficient, inverse
    for i in range(d):
        inverse = 1.0 / a[i * d + i]
        for m in range(i):
            coefficient = -a[i * d + m] * inverse
            a[i * d + m] = 0.0
            for j in range(m + 1):
                a[i * d + j] += coefficient * a[m * d + j]
        a[i * d + i] = inverse
