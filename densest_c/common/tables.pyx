"""Single passes over a row-major table: checking, copying and finding the range."""
from libc.math cimport INFINITY

from checks cimport ANY, check_at_least, matrix_data, optional_matrix_data
from lanes cimport LANES, add_to, f64v, load, store, vmax, vmin
from parallel cimport run_tasks
from workspace cimport Workspace, Workspaces, allocate, empty_workspace, take, workspace_at

import numpy as np


cdef enum:
    TASK_VALUES = 1 << 16


cdef struct ScanJob:
    # The table is read as a flat array, in *groups* that hold whole rows and whole vectors. So a
    # given offset within a group always holds the same column.
    const double* values
    double* copy  # may be NULL
    Py_ssize_t size, task_size, group_size
    Workspaces workspaces


cdef struct Ranges:
    # One thread's results so far, for each offset within a group.
    double* low
    double* high
    double* nan_flags  # Σ (x - x): NaN after a value that is not finite, and otherwise 0


cdef inline Ranges take_ranges(Workspace* workspace, Py_ssize_t group_size) noexcept nogil:
    cdef Ranges ranges
    ranges.low = take(workspace, group_size)
    ranges.high = take(workspace, group_size)
    ranges.nan_flags = take(workspace, group_size)
    return ranges


cdef inline Ranges ranges_of(const ScanJob* job, int thread) noexcept nogil:
    cdef Workspace workspace = workspace_at(&job.workspaces, thread)
    return take_ranges(&workspace, job.group_size)


cdef void scan_task(void* pointer, Py_ssize_t index, int thread) noexcept nogil:
    cdef ScanJob job = (<ScanJob*>pointer)[0]
    cdef Py_ssize_t start = index * job.task_size, group_size = job.group_size, offset, i
    cdef Py_ssize_t stop = min(start + job.task_size, job.size)
    cdef Ranges ranges = ranges_of(&job, thread)
    cdef double* low = ranges.low
    cdef double* high = ranges.high
    cdef double* nan_flags = ranges.nan_flags
    cdef f64v values
    while start + group_size <= stop:
        for i in range(group_size // LANES):
            offset = i * LANES
            values = load(job.values + start + offset)
            store(low + offset, vmin(values, load(low + offset)))
            store(high + offset, vmax(values, load(high + offset)))
            add_to(nan_flags + offset, values - values)
            if job.copy:
                store(job.copy + start + offset, values)
        start += group_size
    for i in range(start, stop):
        low[i - start] = min(low[i - start], job.values[i])
        high[i - start] = max(high[i - start], job.values[i])
        nan_flags[i - start] += job.values[i] - job.values[i]
        if job.copy:
            job.copy[i] = job.values[i]


def scan(const double[:, ::1] table, double[:, ::1] copy, int n_threads):
    """Each column's lowest and highest value, `(2, d)`, or None if a value is not finite.

    `table` is `(n, d)`. It is also written to `copy`, of the same shape, unless that is None.
    """
    cdef Py_ssize_t n = table.shape[0], d = table.shape[1], offset, column
    cdef ScanJob job
    cdef Ranges ranges
    cdef int thread
    job.values = matrix_data("table", table, n, d)
    job.copy = optional_matrix_data("copy", copy, n, d)
    check_at_least("The number of columns", d, 1)
    job.size = n * d
    job.group_size = d * LANES * max(1, 8 // d)  # several vectors, so that their updates overlap
    job.task_size = job.group_size * (1 + TASK_VALUES // job.group_size)
    cdef Workspace measured = empty_workspace()
    take_ranges(&measured, job.group_size)
    _memory = allocate(&job.workspaces, measured, n_threads, True)
    for thread in range(n_threads):
        ranges = ranges_of(&job, thread)
        for offset in range(job.group_size):
            ranges.low[offset], ranges.high[offset] = INFINITY, -INFINITY
    run_tasks(scan_task, &job, (job.size + job.task_size - 1) // job.task_size, n_threads)

    result = np.empty((2, d))
    cdef double[:, ::1] box = result
    for column in range(d):
        box[0, column], box[1, column] = INFINITY, -INFINITY
        for thread in range(n_threads):
            ranges, offset = ranges_of(&job, thread), column
            while offset < job.group_size:
                if ranges.nan_flags[offset] != 0.0:
                    return None
                box[0, column] = min(box[0, column], ranges.low[offset])
                box[1, column] = max(box[1, column], ranges.high[offset])
                offset += d
    return result


def all_finite(const double[:, ::1] table):
    """Whether a table holds neither NaN nor infinity; cheaper than `scan` on small ones."""
    cdef Py_ssize_t i
    cdef int bad = 0
    cdef const double* values = matrix_data("table", table, ANY, ANY)
    for i in range(table.shape[0] * table.shape[1]):
        bad |= values[i] - values[i] != 0.0
    return not bad
