"""Evaluates a mixture on a table with categories and missing cells, as `table_tiles.pxd` has it."""
from libc.math cimport M_PI, M_SQRT1_2, erfc, exp, sqrt
from libc.stdint cimport int64_t

from checks cimport (
    ANY, array3_data, check_given, check_range, index_data, matrix_data, optional_matrix_data,
    table_data, vector_data,
)
from gaussian_tiles cimport TILE, ComponentLayout, TileBuffers, sum_terms, take_tile_buffers
from parallel cimport run_tasks
from table_tiles cimport (
    TableBuffers, TableCodes, load_table_tile, read_codes, table_layout, table_log_term,
    take_table_buffers,
)
from workspace cimport Workspace, Workspaces, allocate, empty_workspace, take, workspace_at

import numpy as np


cdef enum:
    TASK_POINTS = 64  # of `normal_tails`


cdef struct EvaluationJob:
    ComponentLayout layout
    TableCodes codes
    const double* factorised
    const double* precisions  # (k, d, d)
    const double* values  # (m, d)
    Py_ssize_t m, column
    Workspaces workspaces
    double* log_density  # (m,)
    # Each is (m, k) or NULL.
    double* responsibilities
    double* means
    double* stds


cdef struct EvaluationScratch:
    TileBuffers buffers
    TableBuffers table
    double* variances  # one column


cdef inline EvaluationScratch take_scratch(
    Workspace* workspace, const EvaluationJob* job
) noexcept nogil:
    cdef EvaluationScratch scratch
    scratch.buffers = take_tile_buffers(workspace, job.layout)
    scratch.table = take_table_buffers(workspace, job.layout.d, job.codes.n_columns)
    scratch.variances = take(workspace, TILE)
    return scratch


cdef void evaluate_task(void* pointer, Py_ssize_t index, int thread) noexcept nogil:
    cdef EvaluationJob* job = <EvaluationJob*>pointer
    cdef Py_ssize_t k = job.layout.k, d = job.layout.d, start = index * TILE, i, j
    cdef Py_ssize_t rows = min(<Py_ssize_t>TILE, job.m - start)
    cdef Workspace workspace = workspace_at(&job.workspaces, thread)
    cdef EvaluationScratch scratch = take_scratch(&workspace, job)
    cdef TileBuffers buffers = scratch.buffers
    cdef const double* component
    load_table_tile(job.values, job.codes, start, rows, d, buffers.tile, scratch.table)
    for j in range(k):
        component = job.factorised + j * job.layout.stride
        table_log_term(
            job.layout, job.codes.n_columns, component, job.precisions + j * d * d, buffers.tile,
            scratch.table, buffers.offsets, buffers.terms + j * TILE, job.column, scratch.variances)
        if job.column >= 0:
            for i in range(rows):
                job.means[(start + i) * k + j] = (
                    component[1 + job.column] + buffers.offsets[job.column * TILE + i])
                job.stds[(start + i) * k + j] = sqrt(scratch.variances[i])
    sum_terms(k, buffers.terms, -1000.0, buffers.log_density, buffers.totals)
    for i in range(rows):
        job.log_density[start + i] = buffers.log_density[i]
        if job.responsibilities:
            for j in range(k):
                job.responsibilities[(start + i) * k + j] = (
                    buffers.terms[j * TILE + i] / buffers.totals[i])


def evaluate(
    const double[:, ::1] factorised, const double[:, :, ::1] precisions,
    const double[:, ::1] values, const int64_t[:, ::1] codes, int n_threads,
    double[:, ::1] responsibilities=None, Py_ssize_t column=-1, double[:, ::1] means=None,
    double[:, ::1] stds=None,
):
    """The log-density of the cells that each row of `values` `(m, d)` and `codes` `(m, c)` has.

    Fills `responsibilities` `(m, k)` if given. For a `column` that is missing in every row, `means`
    and `stds` `(m, k)` get its normal distribution in each component, given the row.
    """
    cdef EvaluationJob job
    job.factorised = table_data("factorised", factorised)
    job.values = matrix_data("values", values, ANY, ANY)
    cdef Py_ssize_t m = values.shape[0], d = values.shape[1], k = factorised.shape[0]
    job.layout, job.m, job.column = table_layout(k, d, factorised.shape[1]), m, column
    job.precisions = array3_data("precisions", precisions, k, d, d)
    job.codes = read_codes(codes, m, job.layout)
    job.responsibilities = optional_matrix_data("responsibilities", responsibilities, m, k)
    check_range("column", column, -1, d - 1)
    check_given("Each of means and stds", column < 0 or not (means is None or stds is None))
    job.means = optional_matrix_data("means", means, m, k)
    job.stds = optional_matrix_data("stds", stds, m, k)
    result = np.empty(m)
    job.log_density = vector_data("result", result, m)
    cdef Workspace measured = empty_workspace()
    take_scratch(&measured, &job)
    _memory = allocate(&job.workspaces, measured, n_threads, False)
    run_tasks(evaluate_task, &job, (m + TILE - 1) // TILE, n_threads)
    return result


cdef struct TailJob:
    # Each of these three is (m, k).
    const double* weights
    const double* means
    const double* stds
    Py_ssize_t k, n_points
    double least_weight
    # Each of these has an entry for each point.
    const int64_t* rows
    const double* points
    const double* signs
    double* mass
    double* density


cdef void tail_task(void* pointer, Py_ssize_t index, int thread) noexcept nogil:
    cdef TailJob* job = <TailJob*>pointer
    cdef Py_ssize_t point, j
    cdef double mass, density, z
    for point in range(index * TASK_POINTS, min((index + 1) * TASK_POINTS, job.n_points)):
        mass = density = 0.0
        for j in range(job.rows[point] * job.k, (job.rows[point] + 1) * job.k):
            if job.weights[j] > job.least_weight:
                z = job.signs[point] * (job.points[point] - job.means[j]) / job.stds[j]
                mass += job.weights[j] * erfc(-z * M_SQRT1_2)
                density += job.weights[j] * exp(-0.5 * z * z) / job.stds[j]
        job.mass[point], job.density[point] = mass / 2.0, density / sqrt(2.0 * M_PI)


def normal_tails(
    const double[:, ::1] weights, const double[:, ::1] means, const double[:, ::1] stds,
    const int64_t[::1] rows, const double[::1] points, const double[::1] signs, double least_weight,
    int n_threads,
):
    """A tail's mass and the density at each of `points`, under the mixture in its row.

    `weights`, `means` and `stds` are `(m, k)`: a mixture of normals in each row. A sign of 1 asks
    for the lower tail, and -1 for the upper. Weights up to `least_weight` count as 0.
    """
    cdef TailJob job
    job.weights, job.k = table_data("weights", weights), weights.shape[1]
    job.means = matrix_data("means", means, weights.shape[0], job.k)
    job.stds = matrix_data("stds", stds, weights.shape[0], job.k)
    job.points, job.n_points = vector_data("points", points, ANY), points.shape[0]
    job.rows = index_data("rows", rows, job.n_points, 0, weights.shape[0] - 1)
    job.signs, job.least_weight = vector_data("signs", signs, job.n_points), least_weight
    mass, density = np.empty(job.n_points), np.empty(job.n_points)
    job.mass = vector_data("mass", mass, job.n_points)
    job.density = vector_data("density", density, job.n_points)
    run_tasks(tail_task, &job, (job.n_points + TASK_POINTS - 1) // TASK_POINTS, n_threads)
    return mass, density
