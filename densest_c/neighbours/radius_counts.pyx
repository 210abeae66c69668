"""Counts in one sorted column, within a radius that differs for each query."""
from libc.stdint cimport int64_t

from checks cimport ANY, check_at_least, integer_data, vector_data
from parallel cimport run_tasks

import numpy as np


cdef enum:
    BATCH = 32  # queries that are bisected together, so that their cache misses overlap
    TASK_QUERIES = 1 << 13


cdef struct CountJob:
    const double* values  # sorted
    const double* queries
    const double* radii
    int64_t* counts
    Py_ssize_t n, m


cdef inline void count_batch(const CountJob* job, Py_ssize_t start, Py_ssize_t size) noexcept nogil:
    """Bisect for both ends without branches. Rounded subtraction is monotone, so it is exact."""
    cdef const double* values = job.values
    cdef const double* queries = job.queries + start
    cdef const double* radii = job.radii + start
    cdef Py_ssize_t[BATCH] lows, highs
    cdef Py_ssize_t length = job.n, half, i
    for i in range(size):
        lows[i] = highs[i] = 0
    while length > 1:
        half = length // 2
        for i in range(size):
            lows[i] += half & -<Py_ssize_t>(queries[i] - values[lows[i] + half] > radii[i])
            highs[i] += half & -<Py_ssize_t>(values[highs[i] + half] - queries[i] <= radii[i])
        length -= half
    for i in range(size):
        lows[i] += queries[i] - values[lows[i]] > radii[i]
        highs[i] += values[highs[i]] - queries[i] <= radii[i]
        job.counts[start + i] = highs[i] - lows[i]


cdef void count_task(void* pointer, Py_ssize_t task, int thread) noexcept nogil:
    cdef const CountJob* job = <const CountJob*>pointer
    cdef Py_ssize_t start = task * TASK_QUERIES, stop = min(start + TASK_QUERIES, job.m)
    while start < stop:
        count_batch(job, start, min(<Py_ssize_t>BATCH, stop - start))
        start += BATCH


def count_within(
    const double[::1] values, const double[::1] queries, const double[::1] radii, int n_threads
):
    """How many sorted `values` have `abs(query - value) <= radius`, for `(m,)` of each."""
    cdef CountJob job
    job.values, job.n = vector_data("values", values, ANY), values.shape[0]
    check_at_least("The number of values", job.n, 1)
    job.queries, job.m = vector_data("queries", queries, ANY), queries.shape[0]
    job.radii = vector_data("radii", radii, job.m)
    result = np.empty(job.m, np.int64)
    job.counts = integer_data("result", result, job.m)
    run_tasks(count_task, &job, (job.m + TASK_QUERIES - 1) // TASK_QUERIES, n_threads)
    return result
