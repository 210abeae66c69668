"""Evaluates a Gaussian mixture: its log-density, responsibilities, labels and gradient."""
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY
from libc.stdint cimport int64_t
from libc.string cimport memset

from checks cimport integer_data, matrix_data, optional_matrix_data, table_data, vector_data
from gaussian_tiles cimport (
    TILE, UNROLL, VECTORS, ComponentLayout, TileBuffers, centre, combine, layout_of, load_tile,
    log_terms, sum_terms, take_tile_buffers, whiten_column,
)
from lanes cimport LANES, add_to, f64v, load, store
from parallel cimport run_tasks
from workspace cimport Workspace, Workspaces, allocate, empty_workspace, take, workspace_at

import numpy as np


cdef enum:
    TASK_PRODUCTS = 1 << 19  # multiplications in one task


cdef struct GaussiansJob:
    ComponentLayout layout
    const double* factorised
    const double* queries  # (m, d)
    Py_ssize_t m, task_rows
    Workspaces workspaces
    double* log_density  # (m,)
    # At most one of these is not NULL.
    double* responsibilities  # (m, k)
    int64_t* labels  # (m,)
    double* gradient  # (m, d)


cdef struct GaussiansScratch:
    TileBuffers buffers
    # For `tile_gradient`; each is d columns.
    double* weighted
    double* gradient_sums


cdef inline GaussiansScratch take_scratch(
    Workspace* workspace, const GaussiansJob* job
) noexcept nogil:
    cdef GaussiansScratch scratch
    scratch.buffers = take_tile_buffers(workspace, job.layout)
    scratch.weighted = take(workspace, job.layout.d * TILE if job.gradient else 0)
    scratch.gradient_sums = take(workspace, job.layout.d * TILE if job.gradient else 0)
    return scratch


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
    cdef Workspace workspace = workspace_at(&job.workspaces, thread)
    cdef GaussiansScratch scratch = take_scratch(&workspace, &job)
    cdef double* values = scratch.buffers.log_density
    cdef double* totals = scratch.buffers.totals
    cdef double* terms = scratch.buffers.terms
    cdef double* tile = scratch.buffers.tile
    cdef double* offsets = scratch.buffers.offsets
    cdef double* gradient_sums = scratch.gradient_sums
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
                job.layout, job.factorised, tile, offsets, terms, scratch.weighted, gradient_sums)
            for j in range(d):
                for i in range(rows):
                    job.gradient[(start + i) * d + j] = -gradient_sums[j * TILE + i] / totals[i]
        start += TILE


def evaluate(
    const double[:, ::1] factorised, const double[:, ::1] queries, int n_threads,
    double[:, ::1] responsibilities=None, int64_t[::1] labels=None, double[:, ::1] gradient=None,
):
    """The log-density at `queries` `(m, d)`, for the `factorised` components `(k, stride)`.

    Also fills one of these, if given: `responsibilities` `(m, k)`, `labels` `(m,)` with the
    likeliest component, or the log-density's `gradient` `(m, d)`. They are arbitrary where it is
    -inf.
    """
    cdef Py_ssize_t m = queries.shape[0], d = queries.shape[1], k = factorised.shape[0]
    cdef GaussiansJob job
    job.factorised = table_data("factorised", factorised)
    job.queries, job.m = matrix_data("queries", queries, m, d), m
    job.layout = layout_of(k, d, factorised.shape[1])
    job.responsibilities = optional_matrix_data("responsibilities", responsibilities, m, k)
    job.labels = integer_data("labels", labels, m) if labels is not None else NULL
    job.gradient = optional_matrix_data("gradient", gradient, m, d)
    job.task_rows = TILE * (1 + TASK_PRODUCTS // (TILE * k * job.layout.stride))
    result = np.empty(m)
    job.log_density = vector_data("result", result, m)
    cdef Workspace measured = empty_workspace()
    take_scratch(&measured, &job)
    _memory = allocate(&job.workspaces, measured, n_threads, False)
    run_tasks(evaluate_task, &job, (m + job.task_rows - 1) // job.task_rows, n_threads)
    return result
