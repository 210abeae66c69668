"""Reads sums off a convolved grid, where their error bound meets the tolerance."""
from libc.math cimport INFINITY, M_LN2, M_LOG2E, NAN, exp
from libc.stdint cimport uint8_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy

from grid_geometry cimport (
    ORDER, PARTS, Lattice, Located, Stencil, allocate, find_stencil, locate, read_lattice,
    stencil_weight,
)
from lanes cimport (
    LANES, bits_le, count_lanes, f64v, first_lanes, load, splat, store, sum_of, where_le,
)
from parallel cimport fetch_add, run_tasks
from vector_math cimport vlog2


cdef struct Field:
    Lattice lattice
    const double* values
    const double* uppers  # bound the values and their errors together
    const uint8_t* safe  # by cell: the tolerance holds all over it, with `headroom` to spare
    double tolerance, headroom
    double margin  # the error that samples beyond the stencil's reach can add up to
    double rounding  # relative to an upper value


cdef struct Job:
    const Field* field
    const double* queries
    Py_ssize_t m, task_size
    const double* own  # each query's own term, to subtract; may be NULL
    const double* log_floors  # may be NULL
    double log_unit, log_scale
    bint log
    double* out
    Py_ssize_t n_refused
    Located* located


cdef inline double interpolate(
    const double* corner, const Stencil* stencil, Py_ssize_t plane, Py_ssize_t line, Py_ssize_t d
) noexcept nogil:
    cdef f64v[ORDER] lines
    cdef f64v total = splat(0.0), even, odd
    cdef Py_ssize_t a, b, part
    cdef double weight
    for part in range(PARTS):
        for a in range(ORDER if d == 3 else 1):
            weight = stencil_weight(stencil, 0, a) if d == 3 else 1.0
            for b in range(ORDER if d > 1 else 1):
                even = load(corner + a * plane + b * line + part * LANES) * weight
                lines[b] = lines[b] + even if a else even
        even = lines[0]
        if d > 1:
            even = even * stencil_weight(stencil, d - 2, 0)
            odd = lines[1] * stencil_weight(stencil, d - 2, 1)
            for b in range(1, ORDER // 2):
                even = even + lines[2 * b] * stencil_weight(stencil, d - 2, 2 * b)
                odd = odd + lines[2 * b + 1] * stencil_weight(stencil, d - 2, 2 * b + 1)
            even = even + odd
        even = even * stencil.weights[d - 1][part]
        total = total + even if part else even
    return sum_of(total)


cdef double certify(const Job* job, Py_ssize_t query, double value, double upper) noexcept nogil:
    """The value less the query's own term, or -1 unless its bound meets the tolerance."""
    cdef const Field* field = job.field
    cdef double error = upper - value + field.rounding * upper + field.margin
    value = max(value - job.own[query], 0.0) if job.own else max(value, 0.0)
    if error <= field.tolerance * (value - error):
        return value
    if not job.log_floors:
        return -1.0
    # A whole power of two just below the floor spares a call to exp.
    cdef double power = (job.log_floors[query] - job.log_unit) * M_LOG2E + 1023.0
    cdef uint64_t bits = <uint64_t>min(max(power, 0.0), 2046.0) << 52
    memcpy(&power, &bits, 8)
    return value if error <= field.tolerance * power else -1.0


cdef inline void gather_batch(
    const Job* job, const Located* batch, Py_ssize_t start, Py_ssize_t d
) noexcept nogil:
    cdef Located located = batch[0]
    cdef const Field* field = job.field
    cdef const double* values = field.values
    cdef const uint8_t* safe = field.safe
    cdef const double* own = job.own
    cdef Py_ssize_t plane = field.lattice.strides[0], line = field.lattice.strides[max(d - 2, 0)]
    cdef Py_ssize_t k, i, cell
    cdef f64v[ORDER * PARTS] basis
    cdef Stencil stencil
    cdef double value
    for k in range(ORDER * PARTS):
        basis[k] = load(field.lattice.basis + k * LANES)
    for k in range(located.count):
        i = located.order[k] if d > 1 and located.order else k
        cell = located.cells[i]
        if cell < 0:
            continue
        find_stencil(&stencil, basis, located.offsets + i, located.stride, d)
        value = interpolate(values + cell, &stencil, plane, line, d)
        if not safe[cell] or (own and own[start + i] > field.headroom * value):
            value = certify(
                job, start + i, value, interpolate(field.uppers + cell, &stencil, plane, line, d))
        elif own:
            value -= own[start + i]
        located.values[i] = value


cdef inline void gather_task_in(Job* job, Py_ssize_t task, int thread, Py_ssize_t d) noexcept nogil:
    cdef const Lattice* lattice = &job.field.lattice
    cdef Located located = job.located[thread]
    cdef Py_ssize_t start = task * job.task_size, stop = min(start + job.task_size, job.m)
    cdef Py_ssize_t n_refused = 0, count, v
    cdef double log_scale = job.log_unit + job.log_scale, scale = exp(log_scale)
    cdef f64v value, result
    cdef double[LANES] last
    while start < stop:
        count = min(lattice.batch, stop - start)
        locate(lattice, &located, job.queries + start * d, count, d)
        for v in range((count + LANES - 1) // LANES):
            store(located.values + v * LANES, splat(-1.0))
        gather_batch(job, &located, start, d)
        for v in range((count + LANES - 1) // LANES):
            value = load(located.values + v * LANES)
            n_refused += count_lanes(first_lanes(count - v * LANES) & bits_le(value, splat(-1.0)))
            result = value * scale
            if job.log:
                result = where_le(
                    value, splat(1e-300), splat(-INFINITY), vlog2(value) * M_LN2 + log_scale)
            result = where_le(value, splat(-1.0), splat(NAN), result)
            store(job.out + start + v * LANES if (v + 1) * LANES <= count else &last[0], result)
        memcpy(job.out + start + count - count % LANES, last, count % LANES * sizeof(double))
        start += count
    fetch_add(&job.n_refused, n_refused)


cdef void gather_task(void* job, Py_ssize_t task, int thread) noexcept nogil:
    cdef Py_ssize_t d = (<Job*>job).field.lattice.d
    if d == 1:
        gather_task_in(<Job*>job, task, thread, 1)
    elif d == 2:
        gather_task_in(<Job*>job, task, thread, 2)
    else:
        gather_task_in(<Job*>job, task, thread, 3)


cdef class Gatherer:
    """A convolved grid, bound once so that a small call costs little."""

    cdef Field field
    cdef object owned

    def __init__(self, frame, const double[:, ::1] grids, const uint8_t[::1] safe, bounds):
        cdef Field* field = &self.field
        read_lattice(&field.lattice, frame)
        field.values, field.uppers, field.safe = &grids[0, 0], &grids[1, 0], &safe[0]
        field.tolerance, field.headroom, field.margin, field.rounding = bounds
        self.owned = frame, grids, safe

    def evaluate(
        self, const double[:, ::1] queries, double[::1] out, bint log, double log_unit,
        double log_scale, const double[::1] own, const double[::1] log_floors, int n_threads,
    ):
        """Fill `out` for at least one query, with NaN where refused; return how many were."""
        cdef Job job
        cdef int thread
        job.field, job.out = &self.field, &out[0]
        job.queries, job.m = &queries[0, 0], queries.shape[0]
        job.log, job.log_unit, job.log_scale, job.n_refused = log, log_unit, log_scale, 0
        job.own = &own[0] if own is not None else NULL
        job.log_floors = &log_floors[0] if log_floors is not None else NULL
        job.task_size = min(max(self.field.lattice.batch, 8192), (job.m - 1) // n_threads + 1)
        job.located = <Located*>calloc(n_threads, sizeof(Located))
        if not job.located:
            raise MemoryError
        try:
            for thread in range(n_threads):
                allocate(job.located + thread, &self.field.lattice, job.task_size)
            run_tasks(gather_task, &job, (job.m - 1) // job.task_size + 1, n_threads)
        finally:
            for thread in range(n_threads):
                free(job.located[thread].offsets)
            free(job.located)
        return job.n_refused
