# Row-major (d, d) matrices, of which only the lower triangle is read or written.
from libc.math cimport copysign, sqrt

from lanes cimport LANES, f64v, load, splat, sum_of


cdef inline double dot(const double* a, const double* b, Py_ssize_t size) noexcept nogil:
    cdef f64v lanes = splat(0.0)
    cdef double total = 0.0
    cdef Py_ssize_t i
    if size >= LANES:
        for i in range(size // LANES):
            lanes = lanes + load(a + i * LANES) * load(b + i * LANES)
        total = sum_of(lanes)
    for i in range(size - size % LANES, size):
        total += a[i] * b[i]
    return total


cdef inline bint cholesky(double* a, Py_ssize_t d, double least_share) noexcept nogil:
    """Cholesky's factor in place.

    Fails where a column keeps no more than `least_share` of its variance given those before it.
    """
    cdef Py_ssize_t i, j
    cdef double rest
    for i in range(d):
        for j in range(i):
            a[i * d + j] = (a[i * d + j] - dot(a + i * d, a + j * d, j)) / a[j * d + j]
        rest = a[i * d + i] - dot(a + i * d, a + i * d, i)
        if not (rest > least_share * a[i * d + i] and rest > 0.0):
            return False
        a[i * d + i] = sqrt(rest)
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


cdef inline void orthogonalise(double* rows, Py_ssize_t d, double* squares) noexcept nogil:
    """Rotate the rows of a whole matrix G until they are orthogonal (one-sided Jacobi).

    They are then the eigenvectors of GᵀG, and their squared lengths are its eigenvalues.
    """
    cdef Py_ssize_t i, j, m
    cdef double product, gap, tangent, cosine, sine, kept
    cdef bint rotated
    for _ in range(30):
        rotated = False
        for i in range(d):
            squares[i] = dot(rows + i * d, rows + i * d, d)
        for i in range(d):
            for j in range(i):
                product = dot(rows + i * d, rows + j * d, d)
                if product * product <= 1e-20 * squares[i] * squares[j]:
                    continue
                rotated = True
                gap = (squares[j] - squares[i]) / (2.0 * product)
                tangent = 1.0 / (gap + copysign(sqrt(1.0 + gap * gap), gap))
                cosine = 1.0 / sqrt(1.0 + tangent * tangent)
                sine = cosine * tangent
                squares[i] -= tangent * product
                squares[j] += tangent * product
                for m in range(d):
                    kept = rows[i * d + m]
                    rows[i * d + m] = cosine * kept - sine * rows[j * d + m]
                    rows[j * d + m] = sine * kept + cosine * rows[j * d + m]
        if not rotated:
            break


cdef inline bint shifted_cholesky(
    const double* covariance, const double* floor, double shift, Py_ssize_t d, double* factor
) noexcept nogil:
    """The factor of the covariance in units of the standard deviations `floor`, plus shift I."""
    cdef Py_ssize_t i, j
    for i in range(d):
        for j in range(i + 1):
            factor[i * d + j] = covariance[i * d + j] / (floor[i] * floor[j])
        factor[i * d + i] += shift
    return cholesky(factor, d, 0.0)


cdef inline bint raise_to_floor(
    double* covariance, const double* floor, Py_ssize_t d, double* work
) noexcept nogil:
    """Replace a covariance by the likeliest C for which C - diag(floor²) is semidefinite.

    In units of the floor, that raises each eigenvalue to 1. `work` holds d² + d numbers.
    Fails, with nothing changed, if the covariance is far from semidefinite.
    """
    cdef Py_ssize_t i, j, m
    cdef double* squares = work + d * d
    cdef double coefficient
    if shifted_cholesky(covariance, floor, -1.0, d, work):
        return True
    if not shifted_cholesky(covariance, floor, 1.0, d, work):
        return False
    for i in range(d):
        for j in range(i):
            work[j * d + i], work[i * d + j] = work[i * d + j], 0.0
    orthogonalise(work, d, squares)
    for i in range(d):
        for j in range(i):
            covariance[i * d + j] = 0.0
        covariance[i * d + i] = floor[i] * floor[i]
    for m in range(d):
        for i in range(d if squares[m] > 2.0 else 0):  # the shift added 1 to each eigenvalue
            work[m * d + i] *= floor[i]
            coefficient = (1.0 - 2.0 / squares[m]) * work[m * d + i]
            for j in range(i + 1):
                covariance[i * d + j] += coefficient * work[m * d + j]
    return True
