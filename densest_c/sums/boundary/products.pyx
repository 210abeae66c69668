"""Gaussian sums over all images, where each bounded or periodic column is a factor of its own.

A pair's factor is a sum over that column's images, so the cost adds over the columns, where the
number of images multiplies. Queries and samples must be inside the intervals.
"""
from libc.math cimport INFINITY, M_LN2, log2
from libc.stdint cimport int64_t

from lanes cimport (
    LANES, f64v, first_lanes, load, max_of, splat, store, sum_of, vabs, vmax, vmin, where_bits,
    where_le,
)
from parallel cimport run_tasks
from vector_math cimport quick_exp2, vexp2, vlog2

import numpy as np


cdef enum:  # the rows of the table, as in `images.pyx`
    LOW, HIGH, PERIOD


cdef struct Job:
    const double* columns  # the samples, padded; then their log2 heights, and their stretches
    Py_ssize_t n, d, stride
    const double* table
    const double* to_keys  # a term is 2^-(stretch |to_keys (q - x)|²)
    const int64_t* cycles  # how many of each column's cycles matter on either side
    const double* queries
    const int64_t* skips  # may be NULL
    Py_ssize_t m, task_size
    double* logs
    double* slopes  # may be NULL
    double* scratch  # for each thread, 3 d vectors


cdef struct Factor:
    f64v nearest, stretch  # the distance that the terms are relative to
    f64v total, slope


cdef inline void add_image(Factor* factor, f64v distance, f64v sign) noexcept nogil:
    """`sign` is the derivative of the distance by the query."""
    distance = vmin(distance, splat(1e300))
    cdef f64v excess = vmax(distance - factor.nearest, splat(0.0)) * (distance + factor.nearest)
    cdef f64v term = quick_exp2(-vmin(excess * factor.stretch, splat(1000.0)), 9)
    factor.total = factor.total + term
    factor.slope = factor.slope + term * where_le(
        excess * factor.stretch, splat(1000.0), distance * sign, splat(0.0))


cdef inline void add_cycles(
    Factor* factor, f64v distance, f64v sign, double cycle, Py_ssize_t count
) noexcept nogil:
    """The images that follow one within half a cycle, out to `count` cycles."""
    cdef Py_ssize_t turn
    for turn in range(1, count + 1):
        add_image(factor, turn * cycle - distance, -sign)
        if turn < count:
            add_image(factor, turn * cycle + distance, sign)


cdef inline void fill_factor(
    Factor* factor, const Job* job, Py_ssize_t j, double query, f64v sample
) noexcept nogil:
    cdef double low = job.table[LOW * job.d + j], high = job.table[HIGH * job.d + j]
    cdef double period = job.table[PERIOD * job.d + j], scale = job.to_keys[j * job.d + j]
    cdef double cycle = (period if period else 2.0 * (high - low)) * scale
    cdef f64v distance = vabs(query - sample), below, above
    cdef f64v sign = where_le(sample, splat(query), splat(1.0), splat(-1.0))
    if period:  # the way round the seam, in parts that are exact where it is short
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
    const Job* job, const double* query, Py_ssize_t at, double* pulls, bint with_pulls
) noexcept nogil:
    """log2 of a vector of terms; and in `pulls`, half the slope of -log2 in each key."""
    cdef Py_ssize_t d = job.d, j, k
    cdef const double* samples = job.columns + at
    cdef f64v squares = splat(0.0), product = splat(1.0), logs = load(samples + d * job.stride), key
    cdef Factor factor
    factor.stretch = load(samples + (d + 1) * job.stride)
    for j in range(d):
        if job.table[LOW * d + j] > -INFINITY or job.table[HIGH * d + j] < INFINITY:
            fill_factor(&factor, job, j, query[j], load(samples + j * job.stride))
            squares, product = squares + factor.nearest * factor.nearest, product * factor.total
            if with_pulls:
                key = factor.slope / factor.total
        else:
            key = splat(0.0)
            for k in range(j + 1):
                if job.to_keys[j * d + k]:
                    key = key + job.to_keys[j * d + k] * (query[k] - load(samples + k * job.stride))
            squares = squares + key * key
        if with_pulls:
            store(pulls + j * LANES, key * factor.stretch)
        if j % 32 == 31 or j == d - 1:  # before the product can overflow
            logs, product = logs + vlog2(product), splat(1.0)
    squares = squares * factor.stretch
    return where_le(squares, splat(1.7e308), logs - squares, splat(-INFINITY))


cdef inline void sum_at(
    const Job* job, Py_ssize_t row, double* scratch, bint with_slopes
) noexcept nogil:
    """Each lane holds its sum relative to its largest term so far."""
    cdef Py_ssize_t d = job.d, skip = job.skips[row] if job.skips else -1, v, j
    cdef double* pulls = scratch + d * LANES
    cdef f64v top = splat(-1.7e308), total = splat(0.0), logs, kept, term
    cdef unsigned valid
    for j in range(d):
        store(scratch + j * LANES, splat(0.0))
    for v in range((job.n + LANES - 1) // LANES):
        valid = first_lanes(job.n - v * LANES)
        if skip >= 0 and skip // LANES == v:
            valid &= ~(1u << skip % LANES)
        logs = log_terms(job, job.queries + row * d, v * LANES, pulls, with_slopes)
        logs = where_bits(valid, logs, splat(-INFINITY))
        kept, top = share_of(top, vmax(top, logs)), vmax(top, logs)
        term = share_of(logs, top)
        total = total * kept + term
        if with_slopes:
            for j in range(d):
                store(scratch + j * LANES, weighted(kept, load(scratch + j * LANES)) + weighted(
                    term, load(pulls + j * LANES)))
    kept = share_of(top, splat(max_of(top)))
    cdef double whole = sum_of(total * kept)
    job.logs[row] = (max_of(top) + log2(whole)) * M_LN2
    if with_slopes:
        for j in range(d):
            job.slopes[row * d + j] = sum_of(weighted(kept, load(scratch + j * LANES))) / whole


cdef inline f64v share_of(f64v logs, f64v top) noexcept nogil:
    """2^(logs - top). It is exactly 1 for the top itself, so that no rounding piles up."""
    return where_le(top, logs, splat(1.0), where_le(
        top - logs, splat(1000.0), vexp2(logs - top, 9), splat(0.0)))


cdef inline f64v weighted(f64v share, f64v value) noexcept nogil:
    return where_le(share, splat(0.0), splat(0.0), share * value)


cdef void sum_task(void* work, Py_ssize_t task, int thread) noexcept nogil:
    cdef Job job = (<Job*>work)[0]
    cdef double* scratch = job.scratch + thread * 3 * job.d * 8
    cdef Py_ssize_t row
    for row in range(task * job.task_size, min((task + 1) * job.task_size, job.m)):
        if job.slopes:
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
    cdef Job job
    job.columns, job.n, job.d, job.stride = &columns[0, 0], n, queries.shape[1], columns.shape[1]
    job.table, job.to_keys, job.cycles = &table[0, 0], &to_keys[0, 0], &cycles[0]
    job.queries, job.m, job.task_size = &queries[0, 0], queries.shape[0], task_size
    job.skips = &skips[0] if skips is not None else NULL
    job.slopes = &pulls[0, 0] if pulls is not None else NULL
    result = np.empty(job.m)
    cdef double[::1] logs = result, scratch = np.empty(n_threads * 3 * job.d * 8)
    job.logs, job.scratch = &logs[0], &scratch[0]
    run_tasks(sum_task, &job, (job.m - 1) // task_size + 1, n_threads)
    return result
