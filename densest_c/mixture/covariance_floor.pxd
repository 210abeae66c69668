# Enforces a least standard deviation for each column on a covariance matrix.
#
# Without such a constraint a mixture's likelihood is unbounded, as a component can collapse onto a
# few rows. Matrices are row-major (d, d), and only a covariance's lower triangle counts.
from libc.math cimport copysign, sqrt

from small_matrices cimport cholesky, dot


cdef inline void orthogonalise(
    double* rows, Py_ssize_t count, Py_ssize_t d, double* sq_lengths
) noexcept nogil:
    """Rotate the rows of a (count, d) matrix G until they are orthogonal (one-sided Jacobi).

    They are then the eigenvectors of GᵀG, and their squared lengths are its eigenvalues.
    """
    cdef Py_ssize_t i, j, m
    cdef double product, gap, tangent, cosine, sine, previous
    cdef bint rotated
    for _ in range(30):
        rotated = False
        for i in range(count):
            sq_lengths[i] = dot(rows + i * d, rows + i * d, d)
        for i in range(count):
            for j in range(i):
                product = dot(rows + i * d, rows + j * d, d)
                if product * product <= 1e-20 * sq_lengths[i] * sq_lengths[j]:
                    continue
                rotated = True
                gap = (sq_lengths[j] - sq_lengths[i]) / (2.0 * product)
                tangent = 1.0 / (gap + copysign(sqrt(1.0 + gap * gap), gap))
                cosine = 1.0 / sqrt(1.0 + tangent * tangent)
                sine = cosine * tangent
                sq_lengths[i] -= tangent * product
                sq_lengths[j] += tangent * product
                for m in range(d):
                    previous = rows[i * d + m]
                    rows[i * d + m] = cosine * previous - sine * rows[j * d + m]
                    rows[j * d + m] = sine * previous + cosine * rows[j * d + m]
        if not rotated:
            break


cdef inline double scaled_entry(
    const double* covariance, const double* least_stds, Py_ssize_t d, Py_ssize_t i, Py_ssize_t j
) noexcept nogil:
    """Entry (i, j) of the covariance in units of `least_stds`."""
    return covariance[max(i, j) * d + min(i, j)] / (least_stds[i] * least_stds[j])


cdef inline Py_ssize_t pivoted_cholesky(
    const double* covariance, const double* least_stds, Py_ssize_t d, double* rows,
    double* residuals,
) noexcept nogil:
    """Cholesky's method with the largest pivot first, for a covariance that may be singular.

    Returns the rank r, and writes r full rows G such that GᵀG is the covariance in units of
    `least_stds`. Returns -1 if it is far from positive semidefinite. `residuals` is scratch for d
    numbers.
    """
    cdef Py_ssize_t rank, pivot, i, m
    cdef double variance, coefficient
    cdef double* row
    for i in range(d):
        residuals[i] = scaled_entry(covariance, least_stds, d, i, i)
    for rank in range(d):
        pivot = 0
        for i in range(d):
            variance = scaled_entry(covariance, least_stds, d, i, i)
            if not residuals[i] > -1.0 - 1e-12 * variance:
                return -1
            if residuals[i] < 1e-12 + 1e-14 * variance:
                residuals[i] = 0.0
            pivot = i if residuals[i] > residuals[pivot] else pivot
        if residuals[pivot] == 0.0:
            return rank
        row = rows + rank * d
        for i in range(d):
            row[i] = scaled_entry(covariance, least_stds, d, pivot, i)
        for m in range(rank):
            coefficient = rows[m * d + pivot]
            for i in range(d):
                row[i] -= coefficient * rows[m * d + i]
        coefficient = 1.0 / sqrt(residuals[pivot])
        for i in range(d):
            row[i] = row[i] * coefficient if residuals[i] > 0.0 else 0.0
            residuals[i] -= row[i] * row[i]
        residuals[pivot] = 0.0
    return d


cdef inline bint clip_eigenvalues(
    double* covariance, const double* least_stds, Py_ssize_t d, double* work
) noexcept nogil:
    """Replace a covariance by the likeliest C for which C - diag(least_stds²) is semidefinite.

    In units of `least_stds`, that raises each eigenvalue below 1 to 1. `work` is scratch for d² + d
    numbers. Returns False, with nothing changed, if the covariance is far from semidefinite.
    """
    cdef Py_ssize_t rank, i, j, m
    cdef double* sq_lengths = work + d * d
    cdef double coefficient
    for i in range(d):
        for j in range(i + 1):
            work[i * d + j] = covariance[i * d + j]
        work[i * d + i] -= least_stds[i] * least_stds[i]
    if cholesky(work, d, 0.0):  # the usual case: the constraint holds already
        return True
    rank = pivoted_cholesky(covariance, least_stds, d, work, sq_lengths)
    if rank < 0:
        return False
    orthogonalise(work, rank, d, sq_lengths)
    for i in range(d):
        for j in range(i):
            covariance[i * d + j] = 0.0
        covariance[i * d + i] = least_stds[i] * least_stds[i]
    for m in range(rank):
        if sq_lengths[m] > 1.0:
            for i in range(d):
                work[m * d + i] *= least_stds[i]
                coefficient = (1.0 - 1.0 / sq_lengths[m]) * work[m * d + i]
                for j in range(i + 1):
                    covariance[i * d + j] += coefficient * work[m * d + j]
    return True
