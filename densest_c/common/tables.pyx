"""Single passes over a row-major table: checking, copying and finding the range."""
from libc.math cimport INFINITY

from lanes cimport LANES, add_to, f64v, load, store, vmax, vmin
from parallel cimport run_tasks

import numpy as np


cdef enum:
    TASK_VALUES = 1 << 16


cdef struct Scan:
    const double* values
    double* copy
    Py_ssize_t size, task_size, period
    double* ranges  # for each thread: lows, highs and zeros (NaN after a bad value)


cdef void scan_task(void* job, Py_ssize_t index, int thread) noexcept nogil:
    # A period holds whole rows and whole vectors, so each of its places is one column.
    cdef Scan scan = (<Scan*>job)[0]
    cdef Py_ssize_t start = index * scan.task_size, period = scan.period, place, i
    cdef Py_ssize_t stop = min(start + scan.task_size, scan.size)
    cdef double* low = scan.ranges + thread * (3 * period + 16)
    cdef double* high = low + period
    cdef double* zero = high + period
    cdef f64v values
    while start + period <= stop:
        for i in range(period // LANES):
            place = i * LANES
            values = load(scan.values + start + place)
            store(low + place, vmin(values, load(low + place)))
            store(high + place, vmax(values, load(high + place)))
            add_to(zero + place, values - values)
            if scan.copy:
                store(scan.copy + start + place, values)
        start += period
    for i in range(start, stop):
        low[i - start] = min(low[i - start], scan.values[i])
        high[i - start] = max(high[i - start], scan.values[i])
        zero[i - start] += scan.values[i] - scan.values[i]
        if scan.copy:
            scan.copy[i] = scan.values[i]


def scan(const double[:, ::1] table, double[:, ::1] copy, int n_threads):
    """Each column's lowest and highest value, `(2, d)`, or None if a value is not finite.

    Fills `copy` on the way, unless that is None.
    """
    cdef Py_ssize_t d = table.shape[1], thread, place, column
    cdef Scan job
    job.values = &table[0, 0]
    job.copy = &copy[0, 0] if copy is not None else NULL
    job.size = table.shape[0] * d
    job.period = d * LANES * max(1, 8 // d)
    job.task_size = job.period * (1 + TASK_VALUES // job.period)
    cdef double[:, ::1] ranges = np.zeros((n_threads, 3 * job.period + 16))
    for thread in range(n_threads):
        for place in range(job.period):
            ranges[thread, place] = INFINITY
            ranges[thread, job.period + place] = -INFINITY
    job.ranges = &ranges[0, 0]
    run_tasks(scan_task, &job, (job.size + job.task_size - 1) // job.task_size, n_threads)

    result = np.empty((2, d))
    cdef double[:, ::1] box = result
    for column in range(d):
        box[0, column] = INFINITY
        box[1, column] = -INFINITY
        for thread in range(n_threads):
            place = column
            while place < job.period:
                if ranges[thread, 2 * job.period + place] != 0.0:
                    return None
                box[0, column] = min(box[0, column], ranges[thread, place])
                box[1, column] = max(box[1, column], ranges[thread, job.period + place])
                place += d
    return result


def all_finite(const double[:, ::1] table):
    """Whether a table holds neither NaN nor infinity; cheaper than `scan` on small ones."""
    cdef Py_ssize_t i
    cdef int bad = 0
    cdef const double* values = &table[0, 0] if table.shape[0] else NULL
    for i in range(table.shape[0] * table.shape[1]):
        bad |= values[i] - values[i] != 0.0
    return not bad
