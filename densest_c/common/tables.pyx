"""Single passes over a row-major table: checking, copying and finding the range."""
from libc.math cimport INFINITY

from lanes cimport LANES, add_to, f64v, load, store, vmax, vmin
from parallel cimport run_tasks

import numpy as np


cdef enum:
    TASK_VALUES = 1 << 16


cdef struct ScanJob:
    const double* values
    double* copy
    Py_ssize_t size, task_size, group_size
    double* ranges  # for each thread: lows, highs and zeros (NaN after a bad value)


cdef void scan_task(void* pointer, Py_ssize_t index, int thread) noexcept nogil:
    # A period holds whole rows and whole vectors, so each of its places is one column.
    cdef ScanJob job = (<ScanJob*>pointer)[0]
    cdef Py_ssize_t start = index * job.task_size, group_size = job.group_size, offset, i
    cdef Py_ssize_t stop = min(start + job.task_size, job.size)
    cdef double* low = job.ranges + thread * (3 * group_size + 16)
    cdef double* high = low + group_size
    cdef double* nan_flags = high + group_size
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

    Fills `copy` on the way, unless that is None.
    """
    cdef Py_ssize_t d = table.shape[1], thread, offset, column
    cdef ScanJob job
    job.values = &table[0, 0]
    job.copy = &copy[0, 0] if copy is not None else NULL
    job.size = table.shape[0] * d
    job.group_size = d * LANES * max(1, 8 // d)
    job.task_size = job.group_size * (1 + TASK_VALUES // job.group_size)
    cdef double[:, ::1] ranges = np.zeros((n_threads, 3 * job.group_size + 16))
    for thread in range(n_threads):
        for offset in range(job.group_size):
            ranges[thread, offset] = INFINITY
            ranges[thread, job.group_size + offset] = -INFINITY
    job.ranges = &ranges[0, 0]
    run_tasks(scan_task, &job, (job.size + job.task_size - 1) // job.task_size, n_threads)

    result = np.empty((2, d))
    cdef double[:, ::1] box = result
    for column in range(d):
        box[0, column] = INFINITY
        box[1, column] = -INFINITY
        for thread in range(n_threads):
            offset = column
            while offset < job.group_size:
                if ranges[thread, 2 * job.group_size + offset] != 0.0:
                    return None
                box[0, column] = min(box[0, column], ranges[thread, offset])
                box[1, column] = max(box[1, column], ranges[thread, job.group_size + offset])
                offset += d
    return result


def all_finite(const double[:, ::1] table):
    """Whether a table holds neither NaN nor infinity; cheaper than `scan` on small ones."""
    cdef Py_ssize_t i
    cdef int bad = 0
    cdef const double* values = &table[0, 0] if table.shape[0] else NULL
    for i in range(table.shape[0] * table.shape[1]):
        bad |= values[i] - values[i] != 0.0
    return not bad
