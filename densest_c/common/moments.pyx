"""Weighted means and covariances, and the whitening matrix of a covariance."""
from libc.math cimport fabs

from checks cimport matrix_data, optional_vector_data, table_data
from coordinates cimport whitening_of
from lanes cimport LANES, f64v, load, splat, sum_of
from parallel cimport run_tasks
from small_matrices cimport cholesky, invert_triangle
from workspace cimport Workspace, Workspaces, allocate, empty_workspace, take, workspace_at

import numpy as np


cdef enum:
    STRIP = 128  # rows that are transposed at a time
    # The rows are summed in parts, one task each. Their number depends on the table alone, so the
    # thread count does not change the rounding.
    MAX_PARTS = 64
    MIN_PART_VALUES = 1 << 15
    MAX_SUM_VALUES = 1 << 23  # in the sums of all parts together


cdef struct MomentsJob:
    const double* table  # (n, d)
    const double* weights  # NULL where all are 1
    const double* centre  # x below is a row minus this
    Py_ssize_t n, d, part_rows
    bint with_products
    double* parts  # for each part: Σw, Σw x, then Σw x xᵀ
    Workspaces workspaces


cdef struct Strip:
    double* weights  # STRIP of them, and 0 past the last row
    double* columns  # x: d columns of STRIP


cdef inline Strip take_strip(Workspace* workspace, Py_ssize_t d) noexcept nogil:
    cdef Strip strip
    strip.weights = take(workspace, STRIP)
    strip.columns = take(workspace, d * STRIP)
    return strip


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
    cdef Workspace workspace = workspace_at(&job.workspaces, thread)
    cdef Strip strip = take_strip(&workspace, d)
    cdef double* weights = strip.weights
    cdef double* columns = strip.columns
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
    """The mean `(d,)` and the covariance `(d, d)` of the rows of `table` `(n, d)`.

    `weights` is `(n,)` or None, and the covariance is divided by their sum. A first pass finds the
    mean, so that an offset costs no accuracy. The thread count does not change the result.
    """
    cdef Py_ssize_t n = table.shape[0], d = table.shape[1], size = 1 + d + d * d, part, j, k
    cdef MomentsJob job
    job.table, job.weights = table_data("table", table), optional_vector_data("weights", weights, n)
    cdef Py_ssize_t n_parts = min(
        1 + n * d // MIN_PART_VALUES, <Py_ssize_t>MAX_PARTS, 1 + MAX_SUM_VALUES // size)
    cdef Workspace measured = empty_workspace()
    take_strip(&measured, d)
    _memory = allocate(&job.workspaces, measured, n_threads, True)
    mean_array, covariance_array = np.empty(d), np.empty((d, d))
    cdef double[::1] mean = mean_array, parts = np.empty(n_parts * size)
    cdef double[:, ::1] covariance = covariance_array
    cdef double* total = &parts[0]  # the first part, to which the others are added
    job.centre, job.parts = &mean[0], total
    job.n, job.d, job.part_rows = n, d, (n + n_parts - 1) // n_parts
    cdef int sweep
    cdef Py_ssize_t heaviest = 0 if weights is None else np.argmax(weights)
    for j in range(d):
        mean[j] = table[heaviest, j]
    for sweep in range(2):
        job.with_products = sweep
        parts[:] = 0.0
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


def whitening(const double[:, ::1] covariance, double min_variance_fraction):
    """The lower-triangular A with A C Aᵀ = I, read from the lower triangle of C `(d, d)`.

    None if some column's variance given the earlier columns is at most `min_variance_fraction` of
    its whole variance. That test of rank does not depend on units.
    """
    cdef Py_ssize_t d = covariance.shape[0], i, j
    matrix_data("covariance", covariance, d, d)
    result = np.zeros((d, d))
    cdef double* factor = matrix_data("result", result, d, d)
    for i in range(d):
        for j in range(i + 1):
            factor[i * d + j] = covariance[i, j]
    if not cholesky(factor, d, min_variance_fraction):
        return None
    invert_triangle(factor, d)
    return result


def amplification(const double[:, ::1] whitening):
    """The condition number ‖|A| |A⁻¹|‖∞ of a lower-triangular A `(d, d)`; 1 if A is diagonal.

    It bounds the rounding error of A x, in units of the rounding of the result's largest entry.
    """
    cdef Py_ssize_t d = whitening.shape[0], i, j
    cdef double largest = 1.0, total
    if whitening_of(whitening, d).diagonal:
        return 1.0
    cdef double[:, ::1] inverse = np.array(whitening)
    invert_triangle(&inverse[0, 0], d)
    for i in range(d):  # a row's first entry is replaced by its sum of absolute values
        inverse[i, 0] = fabs(inverse[i, 0])
        for j in range(1, i + 1):
            inverse[i, 0] += fabs(inverse[i, j])
        total = 0.0
        for j in range(i + 1):
            total += fabs(whitening[i, j]) * inverse[j, 0]
        largest = max(largest, total)
    return largest
