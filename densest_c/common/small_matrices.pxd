# Row-major (d, d) matrices, of which only the lower triangle is read or written.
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
    """Cholesky's factor in place.

    Fails where a column keeps no more than `min_variance_fraction` of its variance given those before it.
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
