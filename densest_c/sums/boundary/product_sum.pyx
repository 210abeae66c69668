"""Gaussian sums over all images (see `images.pyx`), as a product over the columns.

If the kernel factorises over the columns that have images, the sum over all images of a pair is a
product of one-dimensional sums. The cost then adds over the columns, while the number of images
multiplies. A column's images repeat after a *cycle*: its period, or twice its width if it reflects.
Queries and samples must be inside the intervals.
"""
from libc.math cimport INFINITY, M_LN2, log2
from libc.stdint cimport int64_t

from checks cimport (
    ANY, check_at_least, index_data, integer_data, matrix_data, optional_matrix_data, table_data,
    vector_data,
)
from coordinates cimport Whitening, entry, first_column, whitening_of
from intervals cimport Intervals, read_intervals
from lanes cimport (
    LANES, f64v, first_lanes, load, max_of, splat, store, sum_of, vabs, vmax, vmin, where_bits,
    where_le,
)
from parallel cimport run_tasks
from vector_math cimport fast_exp2, vexp2, vlog2
from workspace cimport Workspace, Workspaces, allocate, empty_workspace, take, workspace_at

import numpy as np


cdef struct Column:
    bint has_images
    double low, high, period  # its interval
    double scale  # its entry on the whitening matrix's diagonal
    double cycle  # in whitened units
    Py_ssize_t n_cycles  # that matter on either side


cdef struct ProductJob:
    # A term is 2^(log2_weight - inverse_sq_scale |whitening (q - x)|²).
    Py_ssize_t n, d, stride
    const double* samples  # x: d columns of `stride`
    const double* log2_weights  # these are padded to `stride` too
    const double* inverse_sq_scales
    Whitening whitening
    const Column* columns  # (d,)
    # One call.
    const double* queries  # (m, d)
    const int64_t* leave_out  # for each query, the row that it ignores, or -1; may be NULL
    Py_ssize_t m, task_size
    double* logs  # (m,): the log of each sum
    double* mean_differences  # (m, d), or NULL: Σ term · `differences` / Σ term; see `log_terms`
    Workspaces workspaces


cdef struct GradientScratch:
    # Each is d vectors.
    double* differences  # of the samples in hand
    double* sums  # Σ term · differences so far


cdef inline GradientScratch take_scratch(Workspace* workspace, Py_ssize_t d) noexcept nogil:
    cdef GradientScratch scratch
    scratch.differences = take(workspace, d * LANES)
    scratch.sums = take(workspace, d * LANES)
    return scratch


cdef struct ColumnFactor:
    # One column's sum over images, for one query and a vector of samples.
    f64v nearest  # the whitened distance to the nearest image
    f64v inverse_sq_scale
    f64v total  # Σ term, where the nearest image's term is 1
    f64v slope  # Σ term · distance · sign


cdef inline void add_image(ColumnFactor* factor, f64v distance, f64v sign) noexcept nogil:
    """Add an image at this whitened distance. `sign` is the distance's derivative by the query."""
    distance = vmin(distance, splat(1e300))
    cdef f64v excess = vmax(distance - factor.nearest, splat(0.0)) * (distance + factor.nearest)
    cdef f64v term = fast_exp2(-vmin(excess * factor.inverse_sq_scale, splat(1000.0)), 9)
    factor.total = factor.total + term
    factor.slope = factor.slope + term * where_le(
        excess * factor.inverse_sq_scale, splat(1000.0), distance * sign, splat(0.0))


cdef inline void add_cycles(
    ColumnFactor* factor, f64v distance, f64v sign, double cycle, Py_ssize_t count
) noexcept nogil:
    """Add the repeats of an image that is within half a cycle, out to `count` cycles each way."""
    cdef Py_ssize_t turn
    for turn in range(1, count + 1):
        add_image(factor, turn * cycle - distance, -sign)
        if turn < count:
            add_image(factor, turn * cycle + distance, sign)


cdef inline void fill_factor(
    ColumnFactor* factor, const Column* column, double query, f64v sample
) noexcept nogil:
    """Sum over the images in one column."""
    cdef double low = column.low, high = column.high, period = column.period
    cdef double scale = column.scale, cycle = column.cycle
    cdef f64v distance = vabs(query - sample), below, above
    cdef f64v sign = where_le(sample, splat(query), splat(1.0), splat(-1.0))
    if period:  # the distance across the period's ends, from parts that are exact if it is short
        above = (high - vmax(sample, splat(query))) + (vmin(sample, splat(query)) - low)
        above = vabs(above + (period - (high - low)))
        sign, distance = where_le(distance, above, sign, -sign), vmin(distance, above)
    distance = factor.nearest = vmin(distance * scale, splat(1e300))
    factor.total, factor.slope = splat(1.0), distance * sign
    add_cycles(factor, distance, sign, cycle, column.n_cycles)
    if not period:
        below, above = (query - low) + (sample - low), (high - query) + (high - sample)
        distance = vmin(below, above) * scale
        sign = where_le(below, above, splat(1.0), splat(-1.0))
        add_image(factor, distance, sign)
        add_cycles(factor, distance, sign, cycle, column.n_cycles)


cdef inline f64v log_terms(
    const ProductJob* job, const double* query, Py_ssize_t at, double* differences,
    bint with_gradient,
) noexcept nogil:
    """log2 of the terms of the vector of samples at `at`, each summed over its images.

    With `with_gradient`, write d vectors to `differences`: half the derivative of -log2(term) by
    each whitened coordinate of the query.
    """
    cdef Py_ssize_t d = job.d, j, k
    cdef const double* samples = job.samples + at
    cdef f64v squares = splat(0.0), product = splat(1.0), logs = load(job.log2_weights + at)
    cdef f64v whitened
    cdef ColumnFactor factor
    factor.inverse_sq_scale = load(job.inverse_sq_scales + at)
    for j in range(d):
        if job.columns[j].has_images:
            fill_factor(&factor, job.columns + j, query[j], load(samples + j * job.stride))
            squares, product = squares + factor.nearest * factor.nearest, product * factor.total
            if with_gradient:
                whitened = factor.slope / factor.total
        else:
            whitened = splat(0.0)
            for k in range(first_column(job.whitening, j), j + 1):
                if entry(job.whitening, j, k):
                    whitened = whitened + entry(job.whitening, j, k) * (
                        query[k] - load(samples + k * job.stride))
            squares = squares + whitened * whitened
        if with_gradient:
            store(differences + j * LANES, whitened * factor.inverse_sq_scale)
        if j % 32 == 31 or j == d - 1:  # before the product can overflow
            logs, product = logs + vlog2(product), splat(1.0)
    squares = squares * factor.inverse_sq_scale
    return where_le(squares, splat(1.7e308), logs - squares, splat(-INFINITY))


cdef inline void sum_at(
    const ProductJob* job, Py_ssize_t row, GradientScratch scratch, bint with_gradient
) noexcept nogil:
    """Compute the results of one query. Each lane holds its sum relative to its largest term."""
    cdef Py_ssize_t d = job.d, left_out = job.leave_out[row] if job.leave_out else -1, v, j
    cdef double* differences = scratch.differences
    cdef f64v largest = splat(-1.7e308), total = splat(0.0), logs, rescaling, term
    cdef unsigned valid
    for j in range(d):
        store(scratch.sums + j * LANES, splat(0.0))
    for v in range((job.n + LANES - 1) // LANES):
        valid = first_lanes(job.n - v * LANES)
        if left_out >= 0 and left_out // LANES == v:
            valid &= ~(1u << left_out % LANES)
        logs = log_terms(job, job.queries + row * d, v * LANES, differences, with_gradient)
        logs = where_bits(valid, logs, splat(-INFINITY))
        rescaling, largest = relative_term(largest, vmax(largest, logs)), vmax(largest, logs)
        term = relative_term(logs, largest)
        total = total * rescaling + term
        if with_gradient:
            for j in range(d):
                store(
                    scratch.sums + j * LANES,
                    weighted(rescaling, load(scratch.sums + j * LANES))
                    + weighted(term, load(differences + j * LANES)))
    rescaling = relative_term(largest, splat(max_of(largest)))
    cdef double grand_total = sum_of(total * rescaling)
    job.logs[row] = (max_of(largest) + log2(grand_total)) * M_LN2
    if with_gradient:
        for j in range(d):
            job.mean_differences[row * d + j] = (
                sum_of(weighted(rescaling, load(scratch.sums + j * LANES))) / grand_total)


cdef inline f64v relative_term(f64v logs, f64v largest) noexcept nogil:
    """2^(logs - largest). It is exactly 1 for the largest itself, so no rounding accumulates."""
    return where_le(largest, logs, splat(1.0), where_le(
        largest - logs, splat(1000.0), vexp2(logs - largest, 9), splat(0.0)))


cdef inline f64v weighted(f64v weight, f64v value) noexcept nogil:
    """weight · value, and 0 for a weight of 0 even if the value is not finite."""
    return where_le(weight, splat(0.0), splat(0.0), weight * value)


cdef void sum_task(void* pointer, Py_ssize_t task, int thread) noexcept nogil:
    cdef ProductJob job = (<ProductJob*>pointer)[0]
    cdef Workspace workspace = workspace_at(&job.workspaces, thread)
    cdef GradientScratch scratch = take_scratch(&workspace, job.d)
    cdef Py_ssize_t row
    for row in range(task * job.task_size, min((task + 1) * job.task_size, job.m)):
        if job.mean_differences:
            sum_at(&job, row, scratch, True)
        else:
            sum_at(&job, row, scratch, False)


cdef object read_columns(ProductJob* job, record, const int64_t[::1] cycles):
    """Fill `job.columns` from Python's `Intervals`; keep the result while they are in use."""
    cdef Py_ssize_t d = job.d, j
    cdef Intervals intervals
    read_intervals(&intervals, record, d)
    integer_data("cycles", cycles, d)
    cdef double[:, ::1] memory = np.empty((d, sizeof(Column) // sizeof(double)))
    cdef Column* columns = <Column*>&memory[0, 0]
    cdef double low, high, period, scale
    for j in range(d):
        low, high, period = intervals.low[j], intervals.high[j], intervals.period[j]
        scale = entry(job.whitening, j, j)
        columns[j] = Column(
            has_images=low > -INFINITY or high < INFINITY, low=low, high=high, period=period,
            scale=scale, cycle=(period if period else 2.0 * (high - low)) * scale,
            n_cycles=cycles[j])
    job.columns = columns
    return memory


cdef class ProductSum:
    """The sum over `samples` `(n, d)` and their images in the `Intervals`.

    `log2_weights` and `inverse_sq_scales` are `(n,)`, as in `ProductJob`. `cycles` `(d,)` is how
    many of each column's cycles matter on either side.
    """

    cdef ProductJob job
    cdef object owned  # keeps alive all that the job points to

    def __cinit__(
        self, const double[:, ::1] samples, const double[::1] log2_weights,
        const double[::1] inverse_sq_scales, const double[:, ::1] whitening, intervals,
        const int64_t[::1] cycles,
    ):
        cdef ProductJob* job = &self.job
        cdef Py_ssize_t n = samples.shape[0], d = samples.shape[1]
        table_data("samples", samples)
        vector_data("log2_weights", log2_weights, n)
        vector_data("inverse_sq_scales", inverse_sq_scales, n)
        job.whitening = whitening_of(whitening, d)
        # An odd number of cache lines keeps the columns out of each other's cache sets.
        job.n, job.d, job.stride = n, d, 8 * (n // 8 + 1 | 1)
        by_column = np.zeros((d, job.stride))
        weights, scales = np.zeros(job.stride), np.ones(job.stride)
        by_column[:, :n] = np.asarray(samples).T
        weights[:n], scales[:n] = log2_weights, inverse_sq_scales
        job.samples = table_data("samples", by_column)
        job.log2_weights = vector_data("weights", weights, job.stride)
        job.inverse_sq_scales = vector_data("scales", scales, job.stride)
        self.owned = by_column, weights, scales, whitening, read_columns(job, intervals, cycles)

    def log_sums(
        self, const double[:, ::1] queries, const int64_t[::1] leave_out,
        double[:, ::1] mean_differences, Py_ssize_t task_size, int n_threads,
    ):
        """The logarithm of the sum at each of `queries` `(m, d)`, `task_size` of them to a task.

        `leave_out` `(m,)` and the output `mean_differences` `(m, d)` may be None.
        """
        cdef ProductJob job = self.job
        job.queries, job.m = matrix_data("queries", queries, ANY, job.d), queries.shape[0]
        job.leave_out = NULL
        if leave_out is not None:
            job.leave_out = index_data("leave_out", leave_out, job.m, -1, job.n - 1)
        job.mean_differences = optional_matrix_data(
            "mean_differences", mean_differences, job.m, job.d)
        check_at_least("task_size", task_size, 1)
        result = np.empty(job.m)
        job.logs, job.task_size = vector_data("result", result, job.m), task_size
        cdef Workspace measured = empty_workspace()
        take_scratch(&measured, job.d)
        _memory = allocate(&job.workspaces, measured, n_threads, False)
        run_tasks(sum_task, &job, (job.m + task_size - 1) // task_size, n_threads)
        return result
