"""Hashes of a table's rows, for finding duplicates and for subsamples that ignore row order."""
from libc.math cimport fabs, rint
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from checks cimport ANY, integer_data, matrix_data, vector_data
from parallel cimport run_tasks

import numpy as np


cdef enum:
    TASK_ROWS = 1024


cdef inline uint64_t mix(uint64_t bits) noexcept nogil:
    # The finaliser of SplitMix64 (Steele, Lea and Flood, 2014).
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL
    return bits ^ (bits >> 31)


cdef struct HashJob:
    const double* table
    const double* origins
    const double* per_cell
    const int64_t* salts
    Py_ssize_t n, d
    bint is_signed
    uint64_t* hashes


cdef void hash_task(void* pointer, Py_ssize_t task, int thread) noexcept nogil:
    cdef HashJob job = (<HashJob*>pointer)[0]
    cdef Py_ssize_t start = task * TASK_ROWS, stop = min(start + TASK_ROWS, job.n), i, j
    cdef uint64_t bits = 0, salt
    cdef double origin, per_cell, rounded
    for i in range(start, stop):
        job.hashes[i] = 0
    for j in range(job.d):
        origin, per_cell = job.origins[j], job.per_cell[j]
        salt = <uint64_t>(job.salts[j] + 1) * 0x9E3779B97F4A7C15ULL
        for i in range(start, stop):
            rounded = rint((job.table[i * job.d + j] - origin) * per_cell)
            rounded = rounded + 0.0 if job.is_signed else fabs(rounded)  # -0.0 becomes 0.0
            memcpy(&bits, &rounded, sizeof(bits))
            job.hashes[i] += mix(bits + salt)


def row_hashes(
    const double[:, ::1] table, const double[::1] origins, const double[::1] cells,
    const int64_t[::1] salts, bint is_signed=True, int n_threads=1,
):
    """A 64-bit hash of each row of `table` `(n, d)`; the other arrays are `(d,)`.

    Each value is first rounded to a whole number of its column's `cells` from its origin, whose
    sign counts only if `is_signed`. `salts` are integers that tell the columns apart, so permuting
    the columns along with their salts leaves the hashes unchanged.
    """
    cdef HashJob job
    job.table = matrix_data("table", table, ANY, ANY)
    job.n, job.d, job.is_signed = table.shape[0], table.shape[1], is_signed
    job.origins = vector_data("origins", origins, job.d)
    job.salts = integer_data("salts", salts, job.d)
    vector_data("cells", cells, job.d)
    per_cell, result = np.reciprocal(cells), np.empty(job.n + 1, np.uint64)
    cdef uint64_t[::1] hashes = result
    job.per_cell, job.hashes = vector_data("cells", per_cell, job.d), &hashes[0]
    run_tasks(hash_task, &job, (job.n + TASK_ROWS - 1) // TASK_ROWS, n_threads)
    return result[:job.n]


def clipped_means(const double[:, ::1] table, const double[::1] origins, const double[::1] units):
    """Each column's mean of (value - origin) / unit, clipped to ±2, for a `table` `(n, d)`."""
    matrix_data("table", table, ANY, ANY)
    vector_data("origins", origins, table.shape[1])
    vector_data("units", units, table.shape[1])
    result = np.zeros(table.shape[1])
    cdef double[::1] totals = result
    cdef Py_ssize_t i, j
    with nogil:
        for i in range(table.shape[0]):
            for j in range(table.shape[1]):
                totals[j] += min(max(table[i, j] - origins[j], -2.0 * units[j]), 2.0 * units[j])
    return result / units / table.shape[0]
