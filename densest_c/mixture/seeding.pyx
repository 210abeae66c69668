"""Greedy k-means++ seeding, which picks rows that lie far apart as a mixture's initial means.

Arthur and Vassilvitskii (2007), "k-means++: the advantages of careful seeding", draw each seed with
probability proportional to its squared distance from the nearest earlier seed. The greedy variant
draws several, and keeps the one that leaves the least sum of those squared distances.
"""
from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from checks cimport ANY, array3_data, table_data, vector_data
from parallel cimport run_tasks
from small_matrices cimport dot
from workspace cimport Workspace, Workspaces, allocate, empty_workspace, take, workspace_at

import numpy as np


cdef struct SeedingJob:
    const double* columns  # (d, n)
    const double* weights  # (n,)
    const double* draws  # (starts, k, trials), uniform on [0, 1)
    Py_ssize_t n, d, k, trials
    Py_ssize_t seed  # the number of the one that is being chosen
    double* nearest  # (starts, n): each row's squared distance to its nearest seed
    int64_t* seeds  # (starts, k)
    Workspaces workspaces


cdef struct SeedingScratch:
    # Each is (n,).
    double* cumulative  # the rows' unnormalised distribution function
    double* tried  # what `nearest` would be with the row of this trial
    double* best  # and with that of the best trial so far


cdef inline SeedingScratch take_scratch(Workspace* workspace, Py_ssize_t n) noexcept nogil:
    cdef SeedingScratch scratch
    scratch.cumulative = take(workspace, n)
    scratch.tried = take(workspace, n)
    scratch.best = take(workspace, n)
    return scratch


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
    cdef Workspace workspace = workspace_at(&job.workspaces, thread)
    cdef SeedingScratch scratch = take_scratch(&workspace, n)
    cdef double* cumulative = scratch.cumulative
    cdef double* tried = scratch.tried
    cdef double* best = scratch.best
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


def kmeans_plus_plus(
    const double[:, ::1] columns, const double[::1] weights, const double[:, :, ::1] draws,
    int n_threads,
):
    """The rows `(starts, k)` to use as seeds, for the data `columns` `(d, n)` and `weights` `(n,)`.

    `draws` `(starts, k, trials)` are the uniform random numbers to use.
    """
    cdef SeedingJob job
    job.columns, job.d, job.n = table_data("columns", columns), columns.shape[0], columns.shape[1]
    job.weights = vector_data("weights", weights, job.n)
    job.draws = array3_data("draws", draws, ANY, ANY, ANY)
    if not job.draws:
        raise ValueError("draws must have at least one start, one seed and one trial.")
    cdef Py_ssize_t n_starts = draws.shape[0], seed
    job.k, job.trials = draws.shape[1], draws.shape[2]
    result = np.empty((n_starts, job.k), np.int64)
    cdef int64_t[:, ::1] seeds = result
    cdef double[:, ::1] nearest = np.full((n_starts, job.n), INFINITY)
    job.seeds, job.nearest = &seeds[0, 0], &nearest[0, 0]
    cdef Workspace measured = empty_workspace()
    take_scratch(&measured, job.n)
    _memory = allocate(&job.workspaces, measured, n_threads, False)
    for seed in range(job.k):
        job.seed = seed
        run_tasks(next_seed, &job, n_starts, n_threads)
    return result
