"""Sorts a column on several threads: a sample sort, whose buckets NumPy sorts."""
from libc.stdint cimport int64_t, uint8_t

from checks cimport check_range, table_data
from parallel cimport run_tasks

import numpy as np


cdef enum:
    MAX_DEPTH = 8  # 2^8 buckets, whose numbers fit in a byte
    OVERSAMPLING = 32  # values for each bucket, from which the splitters are chosen
    TASK_VALUES = 1 << 15
    BATCH = 256


cdef struct SortJob:
    const double* values
    Py_ssize_t n, stride
    int depth
    const double* splitters  # a search tree: the children of entry i are 2i and 2i + 1
    uint8_t* buckets  # of each value
    int64_t* places  # for each task and bucket: its count, and then where its next value goes
    double* out
    void* parts  # a list with a view of `out` for each bucket


cdef void find_buckets(void* pointer, Py_ssize_t task, int thread) noexcept nogil:
    cdef SortJob job = (<SortJob*>pointer)[0]
    cdef Py_ssize_t start = task * TASK_VALUES, stop = min(start + TASK_VALUES, job.n), count, i
    cdef int64_t* counts = job.places + (task << job.depth)
    cdef Py_ssize_t[BATCH] nodes
    cdef int _
    while start < stop:
        count = min(<Py_ssize_t>BATCH, stop - start)
        for i in range(count):
            nodes[i] = 1
        for _ in range(job.depth):
            for i in range(count):
                nodes[i] += nodes[i] + (
                    job.values[(start + i) * job.stride] > job.splitters[nodes[i]])
        for i in range(count):
            job.buckets[start + i] = nodes[i] - (1 << job.depth)
            counts[nodes[i] - (1 << job.depth)] += 1
        start += count


cdef void fill_buckets(void* pointer, Py_ssize_t task, int thread) noexcept nogil:
    cdef SortJob job = (<SortJob*>pointer)[0]
    cdef int64_t* places = job.places + (task << job.depth)
    cdef Py_ssize_t i
    for i in range(task * TASK_VALUES, min((task + 1) * TASK_VALUES, job.n)):
        job.out[places[job.buckets[i]]] = job.values[i * job.stride]
        places[job.buckets[i]] += 1


cdef void sort_bucket(void* pointer, Py_ssize_t bucket, int thread) noexcept nogil:
    with gil:  # NumPy releases it while it sorts
        (<list>(<SortJob*>pointer).parts)[bucket].sort()


def sorted_column(const double[:, ::1] table, Py_ssize_t column, int depth, int n_threads):
    """A sorted copy of one column of `table` `(n, d)`, by way of 2^depth buckets."""
    cdef SortJob job
    job.values = table_data("table", table)
    job.n, job.stride, job.depth = table.shape[0], table.shape[1], depth
    check_range("column", column, 0, job.stride - 1)
    check_range("depth", depth, 1, MAX_DEPTH)
    job.values += column
    cdef Py_ssize_t n_buckets = 1 << depth, n_tasks = (job.n - 1) // TASK_VALUES + 1, level
    few = np.sort(np.asarray(table)[::1 + job.n // (OVERSAMPLING * n_buckets), column])
    fractions = [(np.arange(1 << level) + 0.5) / (1 << level) for level in range(depth)]
    cdef double[::1] splitters = few[(np.concatenate([[0.0], *fractions]) * len(few)).astype(int)]
    cdef uint8_t[::1] buckets = np.empty(job.n, np.uint8)
    counts, result = np.zeros((n_tasks, n_buckets), np.int64), np.empty(job.n)
    cdef int64_t[:, ::1] places = counts
    cdef double[::1] out = result
    job.splitters, job.buckets = &splitters[0], &buckets[0]
    job.places, job.out = &places[0, 0], &out[0]
    run_tasks(find_buckets, &job, n_tasks, n_threads)
    counts[:] = counts.T.cumsum().reshape(n_buckets, n_tasks).T - counts
    parts = np.split(result, counts[0, 1:])
    run_tasks(fill_buckets, &job, n_tasks, n_threads)
    job.parts = <void*>parts
    run_tasks(sort_bucket, &job, n_buckets, n_threads)
    return result
