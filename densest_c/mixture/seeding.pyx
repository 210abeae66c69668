"""Greedy k-means++ seeding, which picks rows that lie far apart as a mixture's initial means.

Arthur and Vassilvitskii (2007), "k-means++: the advantages of careful seeding", draw each seed with
probability proportional to its squared distance from the nearest earlier seed. The greedy variant
draws several, and keeps the one that leaves the least sum of those squared distances.
"""
from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from parallel cimport run_tasks
from small_matrices cimport dot

import numpy as np


cdef struct SeedingJob:
    const double* columns
    const double* weights
    const double* draws
    Py_ssize_t n, d, k, trials, seed
    double* nearest  # for each start, each row's squared distance to its nearest seed
    double* scratch
    int64_t* seeds


cdef void distances_with(
    SeedingJob* job, Py_ssize_t row, const double* nearest, double* result
) noexcept nogil:
    """Write each row's squared distance to its nearest seed, if `row` were added to the seeds."""
    cdef Py_ssize_t n = job.n, i, j
    cdef const double* column
    cdef double value
    for i in range(n):
        result[i] = 0.0
    for j in range(job.d):
        column = job.columns + j * n
        value = column[row]
        for i in range(n):
            result[i] += (column[i] - value) * (column[i] - value)
    for i in range(n):
        result[i] = min(result[i], nearest[i])


cdef void next_seed(void* pointer, Py_ssize_t start, int thread) noexcept nogil:
    """Choose seed number `job.seed` of one start. The first is drawn by weight alone."""
    cdef SeedingJob* job = <SeedingJob*>pointer
    cdef Py_ssize_t n = job.n, offset = start * job.k + job.seed, trial, low, high, middle, i
    cdef double* nearest = job.nearest + start * n
    cdef double* cumulative = job.scratch + thread * 3 * n
    cdef double* tried = cumulative + n
    cdef double* best = tried + n
    cdef double total = 0.0, lowest_cost = INFINITY, cost
    for i in range(n):
        total += job.weights[i] * (nearest[i] if job.seed else 1.0)
        cumulative[i] = total
    for trial in range(job.trials if job.seed else 1):
        low, high = 0, n - 1
        while low < high:
            middle = (low + high) // 2
            if cumulative[middle] > job.draws[offset * job.trials + trial] * total:
                high = middle
            else:
                low = middle + 1
        distances_with(job, low, nearest, tried)
        cost = dot(tried, job.weights, n)
        if trial == 0 or cost < lowest_cost * (1.0 - 1e-9):  # rounding must not settle a tie
            lowest_cost, job.seeds[offset] = cost, low
            best, tried = tried, best
    for i in range(n):
        nearest[i] = best[i]


def spread_seeds(
    const double[:, ::1] columns, const double[::1] weights, const double[:, :, ::1] draws,
    int n_threads,
):
    """`(starts, k)` rows of a `(d, n)` table, from uniform `draws` `(starts, k, trials)`."""
    cdef SeedingJob job
    job.d, job.n = columns.shape[0], columns.shape[1]
    job.k, job.trials = draws.shape[1], draws.shape[2]
    result = np.empty((draws.shape[0], job.k), np.int64)
    cdef int64_t[:, ::1] seeds = result
    cdef double[::1] memory = np.full((3 * n_threads + draws.shape[0]) * job.n, INFINITY)
    job.columns, job.weights, job.draws = &columns[0, 0], &weights[0], &draws[0, 0, 0]
    job.scratch, job.nearest = &memory[0], &memory[3 * n_threads * job.n]
    job.seeds = &seeds[0, 0]
    cdef Py_ssize_t seed
    for seed in range(job.k):
        job.seed = seed
        run_tasks(next_seed, &job, draws.shape[0], n_threads)
    return result
