"""Window counts and k-th distances in one column, from ranks in sorted values.

A rank is found in a static B-tree of fan-out 16: each level holds every 16th value of the level
below. Queries descend it in batches, so that their cache misses overlap.
"""
from libc.math cimport INFINITY, NAN, fabs, nextafter
from libc.stdint cimport int64_t

from checks cimport (
    ANY, check_at_least, check_equal, check_given, check_range, integer_data, integer_matrix_data,
    matrix_data, vector_data,
)
from lanes cimport LANES, bits_le, count_lanes, f64v, load, prefetch, splat
from parallel cimport run_tasks

import numpy as np


cdef enum:
    FAN_OUT = 16
    MAX_LEVELS = 16  # enough for 2^64 values
    BATCH = 64  # queries that descend together
    TASK_QUERIES = 1 << 13


cdef struct RankJob:
    const double* levels[MAX_LEVELS]  # from the root down; each is padded with NaN
    int n_levels
    const double* queries
    Py_ssize_t m, stride
    # For ranks:
    const double* limits
    Py_ssize_t n_limits
    int64_t* ranks  # (m, n_limits)
    # For counts:
    double half_width
    int64_t* counts
    # For k-th distances:
    const double* samples  # sorted
    Py_ssize_t n, k
    double* radii


cdef inline void find_ranks(
    const RankJob* job, const double* queries, Py_ssize_t count, double limit, int64_t* ranks
) noexcept nogil:
    """For each query, the number of values whose rounded `value - query` is at most `limit`."""
    cdef Py_ssize_t i, v, rank
    cdef const double* values
    cdef const double* next_level
    cdef f64v query
    cdef int level
    for i in range(count):
        ranks[i] = 0
    for level in range(job.n_levels):
        values, next_level = job.levels[level], job.levels[min(level + 1, job.n_levels - 1)]
        for i in range(count):
            rank, query = ranks[i] * FAN_OUT, splat(queries[i * job.stride])
            for v in range(FAN_OUT // LANES):
                rank += count_lanes(
                    bits_le(load(values + ranks[i] * FAN_OUT + v * LANES) - query, splat(limit)))
            ranks[i] = rank
            if values != next_level:
                prefetch(next_level + rank * FAN_OUT)
                prefetch(next_level + rank * FAN_OUT + 8)


cdef void rank_task(void* pointer, Py_ssize_t task, int thread) noexcept nogil:
    cdef const RankJob* job = <const RankJob*>pointer
    cdef Py_ssize_t start = task * TASK_QUERIES, stop = min(start + TASK_QUERIES, job.m)
    cdef Py_ssize_t count, limit, i
    cdef int64_t[BATCH] ranks
    while start < stop:
        count = min(<Py_ssize_t>BATCH, stop - start)
        for limit in range(job.n_limits):
            find_ranks(job, job.queries + start * job.stride, count, job.limits[limit], ranks)
            for i in range(count):
                job.ranks[(start + i) * job.n_limits + limit] = ranks[i]
        start += count


cdef void count_task(void* pointer, Py_ssize_t task, int thread) noexcept nogil:
    cdef const RankJob* job = <const RankJob*>pointer
    cdef Py_ssize_t start = task * TASK_QUERIES, stop = min(start + TASK_QUERIES, job.m), count, i
    cdef double before = nextafter(-job.half_width, -INFINITY)
    cdef int64_t[BATCH] lows
    while start < stop:
        count = min(<Py_ssize_t>BATCH, stop - start)
        find_ranks(job, job.queries + start, count, before, lows)
        find_ranks(job, job.queries + start, count, job.half_width, job.counts + start)
        for i in range(count):
            job.counts[start + i] -= lows[i]
        start += count


cdef void radius_task(void* pointer, Py_ssize_t task, int thread) noexcept nogil:
    cdef const RankJob* job = <const RankJob*>pointer
    cdef Py_ssize_t start = task * TASK_QUERIES, stop = min(start + TASK_QUERIES, job.m), k = job.k
    cdef Py_ssize_t count, i
    cdef int64_t[BATCH] firsts  # of each query's k nearest, which are consecutive
    cdef const double* nearest
    cdef double query, left, right, radius, inner, outer, margin
    while start < stop:
        count = min(<Py_ssize_t>BATCH, stop - start)
        find_ranks(job, job.queries + start, count, 0.0, firsts)
        for i in range(count):
            prefetch(job.samples + firsts[i])
            prefetch(job.samples + firsts[i] + k)
        for i in range(count):
            nearest, query = job.samples + firsts[i], job.queries[start + i]
            left, right = fabs(query - nearest[0]), fabs(nearest[k - 1] - query)
            radius = max(left, right)
            # The next distance on either side of the k-th shows whether that may be tied.
            inner = 0.0 if k == 1 else max(
                min(left, right), fabs(query - nearest[1 if left > right else k - 2]))
            outer = min(
                fabs(query - (nearest - 1)[0]) if firsts[i] else INFINITY,
                fabs(nearest[k] - query) if firsts[i] + k < job.n else INFINITY)
            margin = 4e-15 * (fabs(query) + radius)
            job.radii[start + i] = radius if inner + margin < radius < outer - margin else NAN
        start += count


cdef class Ranks:
    """The B-tree over sorted `values`."""

    cdef RankJob job
    cdef Py_ssize_t n_values
    cdef list levels  # keeps them alive

    def __cinit__(self, const double[:] values):
        check_given("values", values is not None)
        cdef double[::1] level
        self.n_values, self.levels = values.shape[0], []
        entries = np.asarray(values)
        while not self.levels or len(entries):
            memory = np.empty(len(entries) + FAN_OUT + 8)
            level = memory = memory[-memory.ctypes.data % 64 // 8:]  # from a cache line on
            memory[:len(entries)], memory[len(entries):] = entries, NAN
            self.levels.insert(0, level)
            entries = entries[FAN_OUT - 1::FAN_OUT]
        self.job.n_levels, self.job.stride = len(self.levels), 1
        for index, level in enumerate(self.levels):
            self.job.levels[index] = &level[0]

    def ranks(
        self, const double[:, ::1] queries, Py_ssize_t column, const double[::1] limits,
        int n_threads,
    ):
        """`(m, len(limits))`: the values with `value - query <= limit`, for a column of queries."""
        cdef RankJob job = self.job
        job.queries = matrix_data("queries", queries, ANY, ANY)
        job.m, job.stride = queries.shape[0], queries.shape[1]
        check_range("column", column, 0, job.stride - 1)
        job.queries += column if job.m else 0
        job.limits, job.n_limits = vector_data("limits", limits, ANY), limits.shape[0]
        result = np.empty((job.m, job.n_limits), np.int64)
        job.ranks = integer_matrix_data("result", result, job.m, job.n_limits)
        run_tasks(rank_task, &job, (job.m + TASK_QUERIES - 1) // TASK_QUERIES, n_threads)
        return result

    def count(self, const double[:, ::1] queries, double half_width, int n_threads):
        """The number of values with `abs(query - value) <= half_width`, at `queries` `(m, 1)`."""
        cdef RankJob job = self.job
        job.queries, job.m = matrix_data("queries", queries, ANY, 1), queries.shape[0]
        result = np.empty(job.m, np.int64)
        job.half_width, job.counts = half_width, integer_data("result", result, job.m)
        run_tasks(count_task, &job, (job.m + TASK_QUERIES - 1) // TASK_QUERIES, n_threads)
        return result

    def radii(
        self, const double[:, ::1] queries, const double[::1] samples, Py_ssize_t k, int n_threads
    ):
        """The k-th distance from `queries` `(m, 1)` to sorted `samples`; NaN where it may be tied.

        The values must be the n - k midpoints of samples[i] and samples[i + k]. A query past
        midpoint i is nearer to the second of those, so its rank is where its k nearest start.
        """
        cdef RankJob job = self.job
        job.queries, job.m = matrix_data("queries", queries, ANY, 1), queries.shape[0]
        check_at_least("k", k, 1)
        job.samples = vector_data("samples", samples, ANY)
        job.n, job.k = samples.shape[0], k
        check_equal("The number of samples less k", job.n - k, self.n_values)
        result = np.empty(job.m)
        job.radii = vector_data("result", result, job.m)
        run_tasks(radius_task, &job, (job.m + TASK_QUERIES - 1) // TASK_QUERIES, n_threads)
        return result
