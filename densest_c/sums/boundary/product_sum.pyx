"""Gaussian sums over all images (see `images.pyx`), as a product over the columns.

If the kernel factorises over the columns that have images, the sum over all images of a pair is a
product of one-dimensional sums. The cost then adds over the columns, while the number of images
multiplies. A column's images repeat after a *cycle*: its period, or twice its width if it reflects.
Queries and samples must be inside the intervals.
"""
from libc.math cimport INFINITY, M_LN2, log2
from libc.stdint cimport int64_t

from lanes cimport (
    LANES, f64v, first_lanes, load, max_of, splat, store, sum_of, vabs, vmax, vmin, where_bits,
    where_le,
)
from parallel cimport run_tasks
from vector_math cimport fast_exp2, vexp2, vlog2

import numpy as np


cdef enum:  # the rows of the table, as in `images.pyx`
    LOW, HIGH, PERIOD


cdef struct ProductJob:
    const double* columns  # the samples, padded; then their log2 heights, and their stretches
    Py_ssize_t n, d, stride
    const double* table
    const double* whitening  # a term is 2^-(stretch |to_keys (q - x)|²)
    const int64_t* cycles  # how many of each column's cycles matter on either side
    const double* queries
    const int64_t* leave_out  # may be NULL
    Py_ssize_t m, task_size
    double* logs
    double* mean_differences  # may be NULL
    double* scratch  # for each thread, 3 d vectors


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
    ColumnFactor* factor, const ProductJob* job, Py_ssize_t j, double query, f64v sample
) noexcept nogil:
    """Sum over the images in column j."""
    cdef double low = job.table[LOW * job.d + j], high = job.table[HIGH * job.d + j]
    cdef double period = job.table[PERIOD * job.d + j], scale = job.whitening[j * job.d + j]
    cdef double cycle = (period if period else 2.0 * (high - low)) * scale
    cdef f64v distance = vabs(query - sample), below, above
    cdef f64v sign = where_le(sample, splat(query), splat(1.0), splat(-1.0))
    if period:  # the distance across the period's ends, from parts that are exact if it is short
        above = (high - vmax(sample, splat(query))) + (vmin(sample, splat(query)) - low)
        above = vabs(above + (period - (high - low)))
        sign, distance = where_le(distance, above, sign, -sign), vmin(distance, above)
    distance = factor.nearest = vmin(distance * scale, splat(1e300))
    factor.total, factor.slope = splat(1.0), distance * sign
    add_cycles(factor, distance, sign, cycle, job.cycles[j])
    if not period:
        below, above = (query - low) + (sample - low), (high - query) + (high - sample)
        distance = vmin(below, above) * scale
        sign = where_le(below, above, splat(1.0), splat(-1.0))
        add_image(factor, distance, sign)
        add_cycles(factor, distance, sign, cycle, job.cycles[j])


cdef inline f64v log_terms(
    const ProductJob* job, const double* query, Py_ssize_t at, double* differences,
    bint with_gradient,
) noexcept nogil:
    """log2 of the terms of the vector of samples at `at`, each summed over its images.

    With `with_gradient`, write d vectors to `differences`: half the derivative of -log2(term) by
    each whitened coordinate of the query.
    """
    cdef Py_ssize_t d = job.d, j, k
    cdef const double* samples = job.columns + at
    cdef f64v squares = splat(0.0), product = splat(1.0), logs = load(samples + d * job.stride)
    cdef f64v whitened
    cdef ColumnFactor factor
    factor.inverse_sq_scale = load(samples + (d + 1) * job.stride)
    for j in range(d):
        if job.table[LOW * d + j] > -INFINITY or job.table[HIGH * d + j] < INFINITY:
            fill_factor(&factor, job, j, query[j], load(samples + j * job.stride))
            squares, product = squares + factor.nearest * factor.nearest, product * factor.total
            if with_gradient:
                whitened = factor.slope / factor.total
        else:
            whitened = splat(0.0)
            for k in range(j + 1):
                if job.whitening[j * d + k]:
                    whitened = (
                        whitened
                        + job.whitening[j * d + k] * (query[k] - load(samples + k * job.stride)))
            squares = squares + whitened * whitened
        if with_gradient:
            store(differences + j * LANES, whitened * factor.inverse_sq_scale)
        if j % 32 == 31 or j == d - 1:  # before the product can overflow
            logs, product = logs + vlog2(product), splat(1.0)
    squares = squares * factor.inverse_sq_scale
    return where_le(squares, splat(1.7e308), logs - squares, splat(-INFINITY))


cdef inline void sum_at(
    const ProductJob* job, Py_ssize_t row, double* scratch, bint with_gradient
) noexcept nogil:
    """Compute the results of one query. Each lane holds its sum relative to its largest term."""
    cdef Py_ssize_t d = job.d, left_out = job.leave_out[row] if job.leave_out else -1, v, j
    cdef double* differences = scratch + d * LANES
    cdef f64v largest = splat(-1.7e308), total = splat(0.0), logs, rescaling, term
    cdef unsigned valid
    for j in range(d):
        store(scratch + j * LANES, splat(0.0))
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
                    scratch + j * LANES,
                    weighted(rescaling, load(scratch + j * LANES))
                    + weighted(term, load(differences + j * LANES)))
    rescaling = relative_term(largest, splat(max_of(largest)))
    cdef double grand_total = sum_of(total * rescaling)
    job.logs[row] = (max_of(largest) + log2(grand_total)) * M_LN2
    if with_gradient:
        for j in range(d):
            job.mean_differences[row * d + j] = (
                sum_of(weighted(rescaling, load(scratch + j * LANES))) / grand_total)


cdef inline f64v relative_term(f64v logs, f64v largest) noexcept nogil:
    """2^(logs - largest). It is exactly 1 for the largest itself, so no rounding accumulates."""
    return where_le(largest, logs, splat(1.0), where_le(
        largest - logs, splat(1000.0), vexp2(logs - largest, 9), splat(0.0)))


cdef inline f64v weighted(f64v weight, f64v value) noexcept nogil:
    """weight · value, and 0 for a weight of 0 even if the value is not finite."""
    return where_le(weight, splat(0.0), splat(0.0), weight * value)


cdef void sum_task(void* pointer, Py_ssize_t task, int thread) noexcept nogil:
    cdef ProductJob job = (<ProductJob*>pointer)[0]
    cdef double* scratch = job.scratch + thread * 3 * job.d * 8
    cdef Py_ssize_t row
    for row in range(task * job.task_size, min((task + 1) * job.task_size, job.m)):
        if job.mean_differences:
            sum_at(&job, row, scratch, True)
        else:
            sum_at(&job, row, scratch, False)


def log_sums(
    const double[:, ::1] columns, Py_ssize_t n, const double[:, ::1] table,
    const double[:, ::1] to_keys, const int64_t[::1] cycles, const double[:, ::1] queries,
    const int64_t[::1] skips, double[:, ::1] pulls, Py_ssize_t task_size, int n_threads,
):
    """The logarithm of the sum at each of at least one query.

    Fills `pulls`, unless None, with the terms' mean of the stretch times the key's difference.
    """
    cdef ProductJob job
    job.columns, job.n, job.d, job.stride = &columns[0, 0], n, queries.shape[1], columns.shape[1]
    job.table, job.whitening, job.cycles = &table[0, 0], &to_keys[0, 0], &cycles[0]
    job.queries, job.m, job.task_size = &queries[0, 0], queries.shape[0], task_size
    job.leave_out = &skips[0] if skips is not None else NULL
    job.mean_differences = &pulls[0, 0] if pulls is not None else NULL
    result = np.empty(job.m)
    cdef double[::1] logs = result, scratch = np.empty(n_threads * 3 * job.d * 8)
    job.logs, job.scratch = &logs[0], &scratch[0]
    run_tasks(sum_task, &job, (job.m - 1) // task_size + 1, n_threads)
    return result
