"""Weighted means and covariances, and the triangular factors of a covariance."""
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport fabs

from checks cimport matrix_data, optional_vector_data, table_data
from coordinates cimport whitening_of
from lanes cimport LANES, f64v, load, splat, sum_of
from parallel cimport run_tasks
from small_matrices cimport cholesky_rows, invert_rows
from workspace cimport Workspace, Workspaces, allocate, empty_workspace, take, workspace_at

import numpy as np


cdef enum:
    STRIP = 128  # rows that are transposed at a time
    # The rows are summed in parts, one task each. Their number depends on the table alone, so the
    # thread count does not change the rounding.
    MAX_PARTS = 64
    MIN_PART_VALUES = 1 << 15
    MAX_SUM_VALUES = 1 << 23  # in the sums of all parts together
    # A task sums the products of this many columns with those before them, about this many in all.
    BAND = 64
    TASK_PRODUCTS = 1 << 25
    TASK_ROWS = 8  # of a triangular matrix


cdef struct MomentsJob:
    const double* table  # (n, d)
    const double* weights  # NULL where all are 1
    const double* centre  # x below is a row minus this
    Py_ssize_t n, d, part_rows, n_bands
    Py_ssize_t round_start, round_rows  # the rows of each part that this round of tasks adds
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


cdef void sum_part(void* pointer, Py_ssize_t task, int thread) noexcept nogil:
    """Add one band of columns, in this round's rows of one part, to that part's sums."""
    cdef MomentsJob job = (<MomentsJob*>pointer)[0]
    cdef Py_ssize_t d = job.d, part = task // job.n_bands, rows, i, j, k
    cdef Py_ssize_t band_start = task % job.n_bands * BAND, band_stop = min(band_start + BAND, d)
    cdef Py_ssize_t start = part * job.part_rows + job.round_start
    cdef Py_ssize_t stop = min(start + job.round_rows, (part + 1) * job.part_rows, job.n)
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
        if band_start == 0:
            out[0] += mass
        for j in range(0 if job.with_products else band_start, band_stop):
            for i in range(rows):
                columns[j * STRIP + i] = job.table[(start + i) * d + j] - job.centre[j]
        for j in range(band_start, band_stop):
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
    cdef double[::1] mean = mean_array, parts = np.zeros(n_parts * size)
    cdef double[:, ::1] covariance = covariance_array
    cdef double* total = &parts[0]  # the first part, to which the others are added
    job.centre, job.parts = &mean[0], total
    job.n, job.d, job.part_rows = n, d, (n + n_parts - 1) // n_parts
    job.n_bands = (d + BAND - 1) // BAND
    job.round_rows = STRIP * (1 + TASK_PRODUCTS // (STRIP * d * min(d, <Py_ssize_t>BAND)))
    cdef int sweep
    cdef Py_ssize_t heaviest = 0 if weights is None else np.argmax(weights)
    for j in range(d):
        mean[j] = table[heaviest, j]
    for sweep in range(2):
        job.with_products, job.round_start = sweep, 0
        for part in range(n_parts):
            parts[part * size:part * size + 1 + d] = 0.0
        while job.round_start < job.part_rows:
            run_tasks(sum_part, &job, n_parts * job.n_bands, n_threads)
            job.round_start += job.round_rows
        for part in range(1, n_parts):
            for j in range(size):
                total[j] += total[part * size + j]
        for j in range(d):
            total[1 + j] /= total[0]
            mean[j] += total[1 + j]
    for j in range(d):
        PyErr_CheckSignals()
        for k in range(j + 1):
            covariance[j, k] = total[1 + d + j * d + k] / total[0] - total[1 + j] * total[1 + k]
            covariance[k, j] = covariance[j, k]
    return mean_array, covariance_array


cdef struct TriangleJob:
    double* matrix  # (d, d), replaced row after row by its factor or its inverse
    Py_ssize_t d
    Py_ssize_t n_rows  # d, or else the row at which the factorisation failed
    bint inverts
    double min_variance_fraction


cdef void triangle_task(void* pointer, Py_ssize_t task, int thread) noexcept nogil:
    """Tasks must run in order. Leading zeros are skipped, so a diagonal matrix costs d²."""
    cdef TriangleJob* job = <TriangleJob*>pointer
    cdef Py_ssize_t d = job.d, start = task * TASK_ROWS, stop = min(start + TASK_ROWS, d)
    cdef Py_ssize_t first = start, done, i, j
    if job.n_rows < d:
        return
    for i in range(start, stop):
        j = 0
        while j < first and job.matrix[i * d + j] == 0.0:
            j += 1
        first = j
    if job.inverts:
        invert_rows(job.matrix, d, start, stop, first)
    else:
        done = cholesky_rows(job.matrix, d, start, stop, first, job.min_variance_fraction)
        job.n_rows = d if done == stop else done


cdef Py_ssize_t transform_triangle(
    double[:, ::1] matrix, bint inverts, double min_variance_fraction
) except -1:
    cdef Py_ssize_t d = matrix.shape[0]
    cdef TriangleJob job = TriangleJob(
        matrix_data("matrix", matrix, d, d), d, d, inverts, min_variance_fraction)
    run_tasks(triangle_task, &job, (d + TASK_ROWS - 1) // TASK_ROWS, 1)
    return job.n_rows


cdef lower_triangle(const char* name, const double[:, ::1] matrix):
    cdef Py_ssize_t d = matrix.shape[0], i, j
    matrix_data(name, matrix, d, d)
    result = np.zeros((d, d))
    cdef double* lower = matrix_data("result", result, d, d)
    for i in range(d):
        for j in range(i + 1):
            lower[i * d + j] = matrix[i, j]
    return result


def root(const double[:, ::1] covariance, double min_variance_fraction):
    """The lower-triangular L with L Lᵀ = C, read from the lower triangle of C `(d, d)`; and d.

    It stops at a column whose variance given the earlier columns is at most `min_variance_fraction`
    of its whole variance, and gives that column in place of d. The test does not depend on units.
    """
    result = lower_triangle("covariance", covariance)
    return result, transform_triangle(result, False, min_variance_fraction)


def inverse(const double[:, ::1] triangle):
    """The inverse of a lower-triangular `(d, d)` matrix."""
    result = lower_triangle("triangle", triangle)
    transform_triangle(result, True, 0.0)
    return result


def whitening(const double[:, ::1] covariance, double min_variance_fraction):
    """The inverse of `root`, so that A C Aᵀ = I; None if that stops early."""
    result, n_rows = root(covariance, min_variance_fraction)
    if n_rows < covariance.shape[0]:
        return None
    transform_triangle(result, True, 0.0)
    return result


def amplification(const double[:, ::1] whitening):
    """The condition number ‖|A| |A⁻¹|‖∞ of a lower-triangular A `(d, d)`; 1 if A is diagonal.

    It bounds the rounding error of A x, in units of the rounding of the result's largest entry.
    """
    cdef Py_ssize_t d = whitening.shape[0], i, j
    cdef double largest = 1.0, total
    if whitening_of(whitening, d).diagonal:
        return 1.0
    cdef double[:, ::1] root = inverse(whitening)
    for i in range(d):  # a row's first entry is replaced by its sum of absolute values
        root[i, 0] = fabs(root[i, 0])
        for j in range(1, i + 1):
            root[i, 0] += fabs(root[i, j])
        total = 0.0
        for j in range(i + 1):
            total += fabs(whitening[i, j]) * root[j, 0]
        largest = max(largest, total)
    return largest
