"""Evaluates a Gaussian mixture: its log-density, responsibilities, labels and gradient."""
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY
from libc.stdint cimport int64_t
from libc.string cimport memset

from gaussian_tiles cimport (
    TILE, UNROLL, VECTORS, ComponentLayout, aligned, centre, combine, layout_of, load_tile,
    log_terms, sum_terms, whiten_column,
)
from lanes cimport LANES, add_to, f64v, load, store
from parallel cimport run_tasks

import numpy as np


cdef enum:
    TASK_PRODUCTS = 1 << 19  # multiplications in one task


cdef struct GaussiansJob:
    ComponentLayout layout
    const double* factorised
    const double* queries
    Py_ssize_t m, task_rows, scratch_size
    double* scratch
    double* log_density
    double* responsibilities
    double* gradient
    int64_t* labels


cdef void tile_gradient(
    ComponentLayout layout, const double* factorised, const double* tile, double* offsets,
    const double* terms, double* weighted, double* gradient_sums,
) noexcept nogil:
    """gradient_sums = Σ term · AᵀA (x - mean), over the components.

    `offsets` and `weighted` are scratch for d columns each.
    """
    cdef f64v[UNROLL] vectors
    cdef Py_ssize_t d = layout.d, component, half, offset, i, v
    cdef const double* gaussian
    cdef const double* term
    memset(gradient_sums, 0, d * TILE * sizeof(double))
    for component in range(layout.k):
        gaussian = factorised + component * layout.stride
        centre(tile, gaussian + 1, d, offsets)
        for half in range(VECTORS // UNROLL):
            offset = half * UNROLL * LANES
            term = terms + component * TILE + offset
            for i in range(d):
                whiten_column(layout, gaussian, offsets + offset, i, vectors)
                for v in range(UNROLL):
                    store(weighted + i * TILE + v * LANES, vectors[v] * load(term + v * LANES))
            for i in range(d):
                if layout.diagonal:
                    combine(weighted + i * TILE, gaussian + 1 + d + i, 1, 1, vectors)
                else:
                    combine(weighted + i * TILE, gaussian + 1 + d + i * d + i, d, d - i, vectors)
                for v in range(UNROLL):
                    add_to(gradient_sums + i * TILE + offset + v * LANES, vectors[v])


cdef void evaluate_task(void* pointer, Py_ssize_t index, int thread) noexcept nogil:
    cdef GaussiansJob job = (<GaussiansJob*>pointer)[0]
    cdef Py_ssize_t k = job.layout.k, d = job.layout.d, start = index * job.task_rows
    cdef Py_ssize_t stop = min(start + job.task_rows, job.m), rows, i, j, best
    cdef double* values = job.scratch + thread * job.scratch_size
    cdef double* totals = values + TILE
    cdef double* terms = totals + TILE
    cdef double* tile = terms + k * TILE
    cdef double* offsets = tile + d * TILE
    cdef double* gradient_sums = offsets + d * TILE
    while start < stop:
        rows = min(<Py_ssize_t>TILE, stop - start)
        load_tile(job.queries + start * d, rows, d, tile)
        log_terms(job.layout, job.factorised, tile, offsets, terms)
        sum_terms(k, terms, -1000.0, values, totals)
        for i in range(rows):
            job.log_density[start + i] = values[i] if values[i] > -DBL_MAX else -INFINITY
        if job.responsibilities:
            for j in range(k):
                for i in range(TILE):
                    terms[j * TILE + i] /= totals[i]
            for i in range(rows):
                for j in range(k):
                    job.responsibilities[(start + i) * k + j] = terms[j * TILE + i]
        elif job.labels:
            for i in range(rows):
                best = 0
                for j in range(1, k):
                    best = j if terms[j * TILE + i] > terms[best * TILE + i] else best
                job.labels[start + i] = best
        elif job.gradient:
            tile_gradient(
                job.layout, job.factorised, tile, offsets, terms, gradient_sums + d * TILE,
                gradient_sums)
            for j in range(d):
                for i in range(rows):
                    job.gradient[(start + i) * d + j] = -gradient_sums[j * TILE + i] / totals[i]
        start += TILE


def evaluate(
    const double[:, ::1] factors,
    const double[:, ::1] queries,
    int n_threads,
    double[:, ::1] shares=None,
    int64_t[::1] labels=None,
    double[:, ::1] gradient=None,
):
    """The log-density at each query. Fills one of `shares`, `labels` and `gradient`, if given.

    Where a query is so far out that the log-density is -inf, those three hold nothing of use.
    """
    cdef Py_ssize_t m = queries.shape[0], d = queries.shape[1], k = factors.shape[0]
    result = np.empty(m)
    if m == 0:
        return result
    cdef double[::1] log_density = result
    cdef GaussiansJob job
    job.layout = layout_of(k, d, factors.shape[1])
    job.factorised, job.queries, job.m = &factors[0, 0], &queries[0, 0], m
    job.task_rows = TILE * (1 + TASK_PRODUCTS // (TILE * k * job.layout.stride))
    job.scratch_size = TILE * (2 + k + d * (2 if gradient is None else 4))
    cdef double[::1] scratch = np.empty(n_threads * job.scratch_size + 8)
    job.scratch = aligned(&scratch[0])
    job.log_density = &log_density[0]
    job.responsibilities = &shares[0, 0] if shares is not None else NULL
    job.labels = &labels[0] if labels is not None else NULL
    job.gradient = &gradient[0, 0] if gradient is not None else NULL
    run_tasks(evaluate_task, &job, (m + job.task_rows - 1) // job.task_rows, n_threads)
    return result
