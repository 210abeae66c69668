"""Interpolates kernel sums from a convolved grid, and checks each against its error bound.

There are two grids: the values V, and upper values U that were convolved with the kernel plus its
error envelope. At a query the error is at most E = U - V + relative_rounding · U + absolute_error.
The query is *resolved* if E <= rtol · (V - E). `grid_geometry.pxd` describes the method.
"""
from libc.math cimport INFINITY, M_LN2, M_LOG2E, NAN, exp
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy

from checks cimport (
    ANY, check_at_least, check_axis, check_given, matrix_data, optional_vector_data, vector_data,
)
from constants cimport SPLINE_ORDER
from grid_geometry cimport (
    SPLINE_VECTORS, GridGeometry, LocatedPoints, SplineWeights, find_spline_weights, locate,
    read_geometry, spline_weight, take_located,
)
from lanes cimport (
    LANES, bits_le, count_lanes, f64v, first_lanes, load, splat, store, sum_of, where_le,
)
from parallel cimport fetch_add, run_tasks
from vector_math cimport vlog2
from workspace cimport Workspace, Workspaces, allocate, empty_workspace, workspace_at

import numpy as np


cdef enum:
    MIN_TASK_QUERIES = 1 << 13
    TASK_NODES = 1 << 16


cdef struct ConvolvedGrid:
    GridGeometry geometry
    const double* values  # V
    const double* upper_values  # U
    # By cell: all its queries are resolved, so U need not be read. That holds even after a term of
    # up to `max_own_fraction` of V is subtracted.
    const uint8_t* is_certified
    double tolerance, max_own_fraction
    double absolute_error  # what the samples beyond the convolution's taps can add up to
    double relative_rounding


cdef struct GatherJob:
    const ConvolvedGrid* grid
    const double* queries  # (m, d)
    Py_ssize_t m, task_size
    const double* own_terms  # for leave-one-out: the term to subtract at each query; may be NULL
    # For each query, or NULL: the error is at most rtol * max(sum, floor).
    const double* log_floors
    double log_unit  # the log of the true sum over the grid's value
    double log_scale  # the log of a further factor, which the floors do not include
    bint log  # whether `out` gets logarithms
    double* out  # (m,)
    double* errors  # (m,), or NULL: a query beyond the tolerance gets its value, and its error here
    Py_ssize_t n_unresolved
    const LocatedPoints* located  # one for each thread


cdef inline double interpolate(
    const double* corner, const SplineWeights* spline, Py_ssize_t plane_stride,
    Py_ssize_t line_stride, Py_ssize_t d,
) noexcept nogil:
    """The spline-weighted sum of the SPLINE_ORDER^d nodes from `corner` on.

    A *line* is the nodes along the last axis, and a *plane* those along the last two.
    """
    cdef f64v[SPLINE_ORDER] lines
    cdef f64v total = splat(0.0), even, odd
    cdef Py_ssize_t a, b, v
    cdef double weight
    for v in range(SPLINE_VECTORS):
        for a in range(SPLINE_ORDER if d == 3 else 1):
            weight = spline_weight(spline, 0, a) if d == 3 else 1.0
            for b in range(SPLINE_ORDER if d > 1 else 1):
                even = load(corner + a * plane_stride + b * line_stride + v * LANES) * weight
                lines[b] = lines[b] + even if a else even
        even = lines[0]
        if d > 1:
            even = even * spline_weight(spline, d - 2, 0)
            odd = lines[1] * spline_weight(spline, d - 2, 1)
            for b in range(1, SPLINE_ORDER // 2):
                even = even + lines[2 * b] * spline_weight(spline, d - 2, 2 * b)
                odd = odd + lines[2 * b + 1] * spline_weight(spline, d - 2, 2 * b + 1)
            even = even + odd
        even = even * spline.weights[d - 1][v]
        total = total + even if v else even
    return sum_of(total)


cdef double certify(
    const GatherJob* job, Py_ssize_t query, double value, double upper
) noexcept nogil:
    """The value less the query's own term if the query is resolved, and otherwise -1."""
    cdef const ConvolvedGrid* grid = job.grid
    cdef double error = upper - value + grid.relative_rounding * upper + grid.absolute_error
    value = max(value - job.own_terms[query], 0.0) if job.own_terms else max(value, 0.0)
    if error <= grid.tolerance * (value - error):
        return value
    if job.errors:
        job.errors[query] = error
        return value
    if not job.log_floors:
        return -1.0
    # A whole power of two just below the floor spares a call to exp.
    cdef double power = (job.log_floors[query] - job.log_unit) * M_LOG2E + 1023.0
    cdef uint64_t bits = <uint64_t>min(max(power, 0.0), 2046.0) << 52
    memcpy(&power, &bits, 8)
    return value if error <= grid.tolerance * power else -1.0


cdef inline void gather_batch(
    const GatherJob* job, const LocatedPoints* batch, Py_ssize_t start, Py_ssize_t d
) noexcept nogil:
    """Write the sums of a located batch to its `values`; -1 where they are unresolved."""
    cdef LocatedPoints located = batch[0]
    cdef const ConvolvedGrid* grid = job.grid
    cdef const double* values = grid.values
    cdef const uint8_t* is_certified = grid.is_certified
    cdef const double* own_terms = job.own_terms
    cdef Py_ssize_t plane_stride = grid.geometry.strides[0]
    cdef Py_ssize_t line_stride = grid.geometry.strides[max(d - 2, 0)]
    cdef Py_ssize_t k, i, cell
    cdef f64v[SPLINE_ORDER * SPLINE_VECTORS] basis
    cdef SplineWeights spline
    cdef double value
    for k in range(SPLINE_ORDER * SPLINE_VECTORS):
        basis[k] = load(grid.geometry.basis + k * LANES)
    for k in range(located.count):
        i = located.order[k] if d > 1 and located.order else k
        cell = located.cells[i]
        if cell < 0:
            continue
        find_spline_weights(&spline, basis, located.offsets + i, located.stride, d)
        value = interpolate(values + cell, &spline, plane_stride, line_stride, d)
        if (
            not is_certified[cell]
            or (own_terms and own_terms[start + i] > grid.max_own_fraction * value)
        ):
            value = certify(
                job, start + i, value,
                interpolate(grid.upper_values + cell, &spline, plane_stride, line_stride, d))
        elif own_terms:
            value -= own_terms[start + i]
        located.values[i] = value


cdef inline void gather_task_in(
    GatherJob* job, Py_ssize_t task, int thread, Py_ssize_t d
) noexcept nogil:
    """Write the results of one task's queries. `d` is a constant, so that the loops unroll."""
    cdef const GridGeometry* geometry = &job.grid.geometry
    cdef LocatedPoints located = job.located[thread]
    cdef Py_ssize_t start = task * job.task_size, stop = min(start + job.task_size, job.m)
    cdef Py_ssize_t n_unresolved = 0, count, v
    cdef double log_scale = job.log_unit + job.log_scale, scale = exp(log_scale)
    cdef f64v value, result
    cdef double[LANES] last
    while start < stop:
        count = min(geometry.batch_size, stop - start)
        locate(geometry, &located, job.queries + start * d, count, d)
        for v in range((count + LANES - 1) // LANES):
            store(located.values + v * LANES, splat(-1.0))
        gather_batch(job, &located, start, d)
        for v in range((count + LANES - 1) // LANES):
            value = load(located.values + v * LANES)
            n_unresolved += count_lanes(
                first_lanes(count - v * LANES) & bits_le(value, splat(-1.0)))
            result = value * scale
            if job.log:
                result = where_le(
                    value, splat(1e-300), splat(-INFINITY), vlog2(value) * M_LN2 + log_scale)
            result = where_le(value, splat(-1.0), splat(NAN), result)
            store(job.out + start + v * LANES if (v + 1) * LANES <= count else &last[0], result)
        memcpy(job.out + start + count - count % LANES, last, count % LANES * sizeof(double))
        start += count
    fetch_add(&job.n_unresolved, n_unresolved)


cdef void gather_task(void* pointer, Py_ssize_t task, int thread) noexcept nogil:
    cdef GatherJob* job = <GatherJob*>pointer
    cdef Py_ssize_t d = job.grid.geometry.d
    if d == 1:
        gather_task_in(job, task, thread, 1)
    elif d == 2:
        gather_task_in(job, task, thread, 2)
    else:
        gather_task_in(job, task, thread, 3)


cdef class Interpolator:
    """A convolved grid, checked once so that a call with few queries costs little.

    `values`, `upper_values` and `is_certified` have one entry for each cell of the `GridGeometry`.
    `bound` is a `GridErrorBound`.
    """

    cdef ConvolvedGrid grid
    cdef object owned  # keeps alive all that the grid points to

    def __cinit__(
        self, geometry, const double[::1] values, const double[::1] upper_values,
        const uint8_t[::1] is_certified, bound,
    ):
        cdef ConvolvedGrid* grid = &self.grid
        read_geometry(&grid.geometry, geometry)
        grid.values = vector_data("values", values, grid.geometry.n_cells)
        grid.upper_values = vector_data("upper_values", upper_values, grid.geometry.n_cells)
        check_given("is_certified", is_certified is not None)
        check_axis("is_certified", 0, is_certified.shape[0], grid.geometry.n_cells)
        grid.is_certified = &is_certified[0]
        check_given("bound", bound is not None)
        grid.tolerance, grid.max_own_fraction = bound.tolerance, bound.max_own_fraction
        grid.absolute_error, grid.relative_rounding = bound.absolute_error, bound.relative_rounding
        self.owned = geometry, values, upper_values, is_certified

    def evaluate(
        self, const double[:, ::1] queries, double[::1] out, bint log, double log_unit,
        double log_scale, const double[::1] own_terms, const double[::1] log_floors, int n_threads,
        double[::1] errors=None,
    ):
        """Write the sums at `queries` `(m, d)`, times exp(log_unit + log_scale), to `out` `(m,)`.

        With `log`, write their logarithms. `own_terms`, `log_floors` and `errors` are `(m,)` or
        None, as in `GatherJob`. An unresolved query gets NaN, and the result is their number.
        """
        cdef const GridGeometry* geometry = &self.grid.geometry
        cdef GatherJob job
        job.grid, job.m = &self.grid, queries.shape[0]
        job.queries = matrix_data("queries", queries, job.m, geometry.d)
        job.out = vector_data("out", out, job.m)
        job.own_terms = optional_vector_data("own_terms", own_terms, job.m)
        job.log_floors = optional_vector_data("log_floors", log_floors, job.m)
        job.errors = optional_vector_data("errors", errors, job.m)
        job.log, job.log_unit, job.log_scale, job.n_unresolved = log, log_unit, log_scale, 0
        check_at_least("n_threads", n_threads, 1)
        if job.m == 0:
            return 0
        job.task_size = min(
            max(geometry.batch_size, <Py_ssize_t>MIN_TASK_QUERIES), (job.m - 1) // n_threads + 1)
        # The parts are cut here and not in the task, whose inner loop GCC then compiles better.
        cdef Workspaces workspaces
        cdef Workspace workspace = empty_workspace()
        take_located(&workspace, geometry, job.task_size)
        _memory = allocate(&workspaces, workspace, n_threads, False)
        cdef Workspaces table
        _table_memory = allocate(&table, Workspace(0, n_threads * sizeof(LocatedPoints)), 1, False)
        cdef LocatedPoints* located = <LocatedPoints*>table.start
        cdef int thread
        for thread in range(n_threads):
            workspace = workspace_at(&workspaces, thread)
            located[thread] = take_located(&workspace, geometry, job.task_size)
        job.located = located
        run_tasks(gather_task, &job, (job.m - 1) // job.task_size + 1, n_threads)
        return job.n_unresolved


cdef struct NodeJob:
    const double* values
    const double* upper_values
    uint8_t* out
    Py_ssize_t n_nodes
    double factor, absolute_error


cdef void certify_task(void* pointer, Py_ssize_t task, int thread) noexcept nogil:
    cdef NodeJob job = (<NodeJob*>pointer)[0]
    cdef Py_ssize_t i
    for i in range(task * TASK_NODES, min((task + 1) * TASK_NODES, job.n_nodes)):
        job.out[i] = job.upper_values[i] + job.absolute_error <= job.factor * job.values[i]


def certify_nodes(
    const double[::1] values, const double[::1] upper_values, double factor, double absolute_error,
    int n_threads,
):
    """`upper_values + absolute_error <= factor * values` as bytes, without temporary arrays."""
    cdef NodeJob job
    job.values, job.n_nodes = vector_data("values", values, ANY), values.shape[0]
    job.upper_values = vector_data("upper_values", upper_values, job.n_nodes)
    job.factor, job.absolute_error = factor, absolute_error
    result = np.empty(job.n_nodes, np.uint8)
    cdef uint8_t[::1] out = result
    job.out = &out[0] if job.n_nodes else NULL
    run_tasks(certify_task, &job, (job.n_nodes + TASK_NODES - 1) // TASK_NODES, n_threads)
    return result
