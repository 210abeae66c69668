"""Weighted means and covariances, and the whitening matrix of a covariance."""
from libc.math cimport fabs

from coordinates cimport whitening_of
from lanes cimport LANES, f64v, load, splat, sum_of
from parallel cimport run_tasks
from small_matrices cimport cholesky, invert_triangle

import numpy as np


cdef enum:
    STRIP = 128  # rows that are transposed at a time
    # The rows are summed in parts, one task each. Their number depends on the table alone, so the
    # thread count does not change the rounding.
    MAX_PARTS = 64
    MIN_PART_VALUES = 1 << 15
    MAX_SUM_VALUES = 1 << 23  # in the sums of all parts together


cdef struct MomentsJob:
    const double* table
    const double* weights
    const double* centre
    Py_ssize_t n, d, part_rows
    bint with_products
    double* strips  # for each thread: the weights, then each centred column
    double* parts  # for each part: Σw, Σw x, then Σw x xᵀ


cdef inline double strip_dot(const double* a, const double* b, const double* c) noexcept nogil:
    """Σ a b c over a strip, or Σ a b where c is NULL."""
    cdef f64v total = splat(0.0), product
    cdef Py_ssize_t v
    for v in range(STRIP // LANES):
        product = load(a + v * LANES) * load(b + v * LANES)
        total = total + (product * load(c + v * LANES) if c else product)
    return sum_of(total)


cdef void sum_part(void* pointer, Py_ssize_t part, int thread) noexcept nogil:
    """Add one part of the rows to its own sums."""
    cdef MomentsJob job = (<MomentsJob*>pointer)[0]
    cdef Py_ssize_t d = job.d, start = part * job.part_rows, rows, i, j, k
    cdef Py_ssize_t stop = min(start + job.part_rows, job.n)
    cdef double* weights = job.strips + thread * (d + 1) * STRIP
    cdef double* columns = weights + STRIP
    cdef double* out = job.parts + part * (1 + d + d * d)
    cdef double mass
    while start < stop:
        rows = min(<Py_ssize_t>STRIP, stop - start)
        mass = rows
        if job.weights:
            mass = 0.0
            for i in range(rows):
                weights[i] = job.weights[start + i]
                mass += weights[i]
        else:
            for i in range(rows):
                weights[i] = 1.0
        for i in range(rows, STRIP):
            weights[i] = 0.0
        out[0] += mass
        for j in range(d):
            for i in range(rows):
                columns[j * STRIP + i] = job.table[(start + i) * d + j] - job.centre[j]
            out[1 + j] += strip_dot(weights, columns + j * STRIP, NULL)
            if job.with_products:
                for k in range(j + 1):
                    out[1 + d + j * d + k] += strip_dot(
                        weights, columns + j * STRIP, columns + k * STRIP)
        start += STRIP


def moments(const double[:, ::1] table, const double[::1] weights, int n_threads):
    """The mean and the covariance (divided by Σw) of the rows; `weights` may be None.

    Two passes, so an offset costs no accuracy. The thread count does not change the result.
    """
    cdef Py_ssize_t n = table.shape[0], d = table.shape[1], size = 1 + d + d * d, part, j, k
    cdef Py_ssize_t n_parts = min(1 + n * d // 32768, <Py_ssize_t>MAX_PARTS, 1 + (1 << 23) // size)
    mean_array, covariance_array = np.empty(d), np.empty((d, d))
    cdef double[::1] mean = mean_array
    cdef double[:, ::1] covariance = covariance_array
    cdef double[::1] scratch = np.zeros(n_parts * size + n_threads * (d + 1) * STRIP)
    cdef double* total = &scratch[0]
    cdef MomentsJob job
    job.table = &table[0, 0]
    job.weights = &weights[0] if weights is not None else NULL
    job.centre = &mean[0]
    job.n, job.d, job.part_rows = n, d, (n + n_parts - 1) // n_parts
    job.parts = total
    job.strips = total + n_parts * size
    cdef int sweep
    cdef Py_ssize_t heaviest = 0 if weights is None else np.argmax(weights)
    for j in range(d):
        mean[j] = table[heaviest, j]
    for sweep in range(2):
        job.with_products = sweep
        scratch[:n_parts * size] = 0.0
        run_tasks(sum_part, &job, n_parts, n_threads)
        for part in range(1, n_parts):
            for j in range(size):
                total[j] += total[part * size + j]
        for j in range(d):
            total[1 + j] /= total[0]
            mean[j] += total[1 + j]
    for j in range(d):
        for k in range(j + 1):
            covariance[j, k] = total[1 + d + j * d + k] / total[0] - total[1 + j] * total[1 + k]
            covariance[k, j] = covariance[j, k]
    return mean_array, covariance_array


def whitening(const double[:, ::1] covariance, double least_share):
    """The lower-triangular A with A C Aᵀ = I, read from the lower triangle of C.

    None where a column keeps no more than `least_share` of its variance given those before it,
    a test of rank that does not depend on units.
    """
    cdef Py_ssize_t d = covariance.shape[0], i, j
    result = np.zeros((d, d))
    cdef double[:, ::1] factor = result
    for i in range(d):
        for j in range(i + 1):
            factor[i, j] = covariance[i, j]
    if not cholesky(&factor[0, 0], d, least_share):
        return None
    invert_triangle(&factor[0, 0], d)
    return result


def amplification(const double[:, ::1] whitening):
    """‖|A| |A⁻¹|‖∞ of a whitening matrix: how far the rounding in A x can exceed its result's."""
    cdef Py_ssize_t d = whitening.shape[0], i, j
    cdef double largest = 1.0, total
    if whitening_of(whitening).diagonal:
        return 1.0
    cdef double[:, ::1] inverse = np.array(whitening)
    invert_triangle(&inverse[0, 0], d)
    for i in range(d):  # each row's sum of sizes takes the place of its first entry
        inverse[i, 0] = fabs(inverse[i, 0])
        for j in range(1, i + 1):
            inverse[i, 0] += fabs(inverse[i, j])
        total = 0.0
        for j in range(i + 1):
            total += fabs(whitening[i, j]) * inverse[j, 0]
        largest = max(largest, total)
    return largest
