"""Single passes over a row-major table: checking, copying and finding the range."""
from libc.math cimport INFINITY, fabs

from checks cimport ANY, check_at_least, matrix_data, optional_matrix_data
from lanes cimport LANES, add_to, f64v, load, splat, store, vmax, vmin
from parallel cimport run_tasks
from workspace cimport Workspace, Workspaces, allocate, empty_workspace, take_bytes, workspace_at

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
    # One thread's results so far, for one vector of a group.
    double[LANES] low, high
    double[LANES] nan_flags  # Σ (x - x): NaN after a value that is not finite, and otherwise 0


cdef inline Ranges* take_ranges(Workspace* workspace, Py_ssize_t group_size) noexcept nogil:
    return <Ranges*>take_bytes(workspace, group_size // LANES * sizeof(Ranges))


cdef inline Ranges* ranges_of(const ScanJob* job, int thread) noexcept nogil:
    cdef Workspace workspace = workspace_at(&job.workspaces, thread)
    return take_ranges(&workspace, job.group_size)


cdef void scan_task(void* pointer, Py_ssize_t index, int thread) noexcept nogil:
    cdef ScanJob job = (<ScanJob*>pointer)[0]
    cdef Py_ssize_t start = index * job.task_size, stop = min(start + job.task_size, job.size)
    cdef Py_ssize_t i, v, lane
    cdef Ranges* ranges = ranges_of(&job, thread)
    cdef f64v values
    while start + job.group_size <= stop:
        for v in range(job.group_size // LANES):
            values = load(job.values + start + v * LANES)
            store(ranges[v].low, vmin(values, load(ranges[v].low)))
            store(ranges[v].high, vmax(values, load(ranges[v].high)))
            add_to(ranges[v].nan_flags, values - values)
            if job.copy:
                store(job.copy + start + v * LANES, values)
        start += job.group_size
    for i in range(start, stop):
        v, lane = (i - start) // LANES, (i - start) % LANES
        ranges[v].low[lane] = min(ranges[v].low[lane], job.values[i])
        ranges[v].high[lane] = max(ranges[v].high[lane], job.values[i])
        ranges[v].nan_flags[lane] += job.values[i] - job.values[i]
        if job.copy:
            job.copy[i] = job.values[i]


def scan(const double[:, ::1] table, double[:, ::1] copy, int n_threads):
    """Each column's lowest and highest value, `(2, d)`, or None if a value is not finite.

    `table` is `(n, d)`. It is also written to `copy`, of the same shape, unless that is None.
    """
    cdef Py_ssize_t n = table.shape[0], d = table.shape[1], offset, column, v, lane
    cdef ScanJob job
    cdef Ranges* ranges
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
        for v in range(job.group_size // LANES):
            store(ranges[v].low, splat(INFINITY))
            store(ranges[v].high, splat(-INFINITY))
    run_tasks(scan_task, &job, (job.size + job.task_size - 1) // job.task_size, n_threads)

    result = np.empty((2, d))
    cdef double[:, ::1] box = result
    for column in range(d):
        box[0, column], box[1, column] = INFINITY, -INFINITY
        for thread in range(n_threads):
            ranges, offset = ranges_of(&job, thread), column
            while offset < job.group_size:
                v, lane = offset // LANES, offset % LANES
                if ranges[v].nan_flags[lane] != 0.0:
                    return None
                box[0, column] = min(box[0, column], ranges[v].low[lane])
                box[1, column] = max(box[1, column], ranges[v].high[lane])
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


def count_short_steps(const double[:, ::1] table, Py_ssize_t stride):
    """In every `stride`-th row, the cells nearer to the next row's than to that of a distant row.

    Also gives the number of those that are farther.
    """
    cdef const double* values = matrix_data("table", table, ANY, ANY)
    cdef Py_ssize_t n = table.shape[0], d = table.shape[1], row = 1, shorter = 0, longer = 0, j
    cdef double half, step, jump
    check_at_least("stride", stride, 1)
    while row < n - 1:
        for j in range(d):
            half = 0.5 * values[row * d + j]  # differences of halves do not overflow
            step = fabs(0.5 * values[(row + 1) * d + j] - half)
            jump = fabs(0.5 * values[(row + n - n // 2) % n * d + j] - half)
            shorter, longer = shorter + (step < jump), longer + (step > jump)
        row += stride
    return shorter, longer
