"""Spreads samples onto a grid with B-spline weights; `grid_geometry.pxd` describes the method.

Threads would collide on one grid, so each task has a *copy* of the grid and a fixed part of the
samples. The convolution adds the copies up.
"""
from libc.stdint cimport uint8_t
from libc.stdlib cimport calloc, free

from grid_geometry cimport (
    ORDER, SPLINE_VECTORS, GridGeometry, LocatedPoints, SplineWeights, allocate,
    find_spline_weights, locate, read_geometry, spline_weight,
)
from lanes cimport LANES, add_to, bits_le, f64v, load, prefetch, round_up, splat, store, vabs
from parallel cimport run_tasks

import numpy as np


cdef enum:
    ROUND_SAMPLES = 1 << 18  # samples that a copy takes between checks for Ctrl-C
    STRIP_WIDTH = 4 * LANES  # outputs that a convolution computes at once


cdef struct SpreadJob:
    GridGeometry geometry
    const double* samples  # (n, d)
    const double* weights  # NULL where all are 1
    Py_ssize_t start, stop  # the samples of this round
    Py_ssize_t n_copies
    double* grids  # (n_copies, n_cells)
    LocatedPoints* located  # one for each copy


cdef inline void spread_batch(
    const GridGeometry* geometry, const LocatedPoints* batch, const double* weights, double* grid,
    Py_ssize_t d,
) noexcept nogil:
    """Add each located point's weight times its spline to the ORDER^d nodes around it."""
    cdef LocatedPoints located = batch[0]
    cdef Py_ssize_t plane = geometry.strides[0], line = geometry.strides[max(d - 2, 0)]
    cdef Py_ssize_t k, i, a, b, part
    cdef f64v[ORDER * SPLINE_VECTORS] basis
    cdef f64v[ORDER][SPLINE_VECTORS] lines
    cdef SplineWeights spline
    cdef double weight
    cdef double* corner
    for k in range(ORDER * SPLINE_VECTORS):
        basis[k] = load(geometry.basis + k * LANES)
    for k in range(located.count):
        i = located.order[k] if d > 1 and located.order else k
        if located.cells[i] < 0:
            continue
        corner = grid + located.cells[i]
        find_spline_weights(&spline, basis, located.offsets + i, located.stride, d)
        for part in range(SPLINE_VECTORS):
            lines[0][part] = spline.weights[d - 1][part] * (weights[i] if weights else 1.0)
        if d > 1:
            for b in range(ORDER - 1, -1, -1):
                weight = spline_weight(&spline, d - 2, b)
                for part in range(SPLINE_VECTORS):
                    lines[b][part] = lines[0][part] * weight
        for a in range(ORDER if d == 3 else 1):
            weight = spline_weight(&spline, 0, a) if d == 3 else 1.0
            for b in range(ORDER if d > 1 else 1):
                for part in range(SPLINE_VECTORS):
                    add_to(corner + a * plane + b * line + part * LANES, lines[b][part] * weight)


cdef inline void spread_part(SpreadJob* job, Py_ssize_t copy, Py_ssize_t d) noexcept nogil:
    """Spread one copy's part of the round. `d` is a constant, so that the loops unroll."""
    cdef Py_ssize_t per_copy = (job.stop - job.start - 1) // job.n_copies + 1
    cdef Py_ssize_t start = job.start + copy * per_copy, stop = min(start + per_copy, job.stop)
    cdef Py_ssize_t count
    cdef LocatedPoints located = job.located[copy]
    while start < stop:
        count = min(job.geometry.batch_size, stop - start)
        locate(&job.geometry, &located, job.samples + start * d, count, d)
        spread_batch(
            &job.geometry, &located, job.weights + start if job.weights else NULL,
            job.grids + copy * job.geometry.n_cells, d)
        start += job.geometry.batch_size
    job.located[copy] = located


cdef void spread_task(void* job, Py_ssize_t copy, int thread) noexcept nogil:
    cdef Py_ssize_t d = (<SpreadJob*>job).geometry.d
    if d == 1:
        spread_part(<SpreadJob*>job, copy, 1)
    elif d == 2:
        spread_part(<SpreadJob*>job, copy, 2)
    else:
        spread_part(<SpreadJob*>job, copy, 3)


def spread(
    frame, const double[:, ::1] samples, const double[::1] weights, double[:, ::1] grids,
    int n_threads,
):
    """Add the samples that the frame serves to the `grids`, a fixed share to each.

    Returns the least and the greatest place of any sample, `(2, d)`.
    """
    cdef SpreadJob job
    cdef Py_ssize_t n = samples.shape[0], d = samples.shape[1], copy, j
    read_geometry(&job.geometry, frame)
    job.samples, job.weights = &samples[0, 0], &weights[0] if weights is not None else NULL
    job.grids, job.n_copies, job.stop = &grids[0, 0], grids.shape[0], 0
    job.located = <LocatedPoints*>calloc(job.n_copies, sizeof(LocatedPoints))
    if not job.located:
        raise MemoryError
    try:
        for copy in range(job.n_copies):
            allocate(job.located + copy, &job.geometry, n)
        while job.stop < n:
            job.start, job.stop = job.stop, min(n, job.stop + ROUND_SAMPLES * job.n_copies)
            run_tasks(spread_task, &job, job.n_copies, n_threads)
        return np.array([
            [min([job.located[copy].lowest[j] for copy in range(job.n_copies)]) for j in range(d)],
            [max([job.located[copy].highest[j] for copy in range(job.n_copies)]) for j in range(d)],
        ])
    finally:
        for copy in range(job.n_copies):
            free(job.located[copy].offsets)
        free(job.located)


cdef struct ConvolutionJob:
    # A *line* is the nodes along the axis. A task convolves a *strip* of `width` adjacent lines.
    double* grids
    Py_ssize_t n_cells
    Py_ssize_t length, inner  # the axis has `length` nodes, `inner` apart in memory
    Py_ssize_t width  # 1 on the last axis, whose lines are contiguous; otherwise STRIP_WIDTH
    Py_ssize_t n_strips  # that cover `inner` lines
    Py_ssize_t n_copies  # in the first pass, the copies to add up; afterwards 0
    const double* taps  # (2, n_taps): for each grid, a symmetric filter from its middle outwards
    Py_ssize_t n_taps
    double* buffers
    Py_ssize_t buffer_size


cdef inline Py_ssize_t strip_offset(const ConvolutionJob* job, Py_ssize_t at) noexcept nogil:
    """Where the node at index `at` of the buffer lies in the grid, relative to its strip."""
    return (
        at if job.inner == 1 else <size_t>at // STRIP_WIDTH * job.inner + <size_t>at % STRIP_WIDTH)


cdef void convolve_task(void* pointer, Py_ssize_t task, int thread) noexcept nogil:
    """Convolve one strip of both grids in place, through a zero-padded buffer."""
    cdef ConvolutionJob job = (<ConvolutionJob*>pointer)[0]
    cdef Py_ssize_t column = task % job.n_strips * STRIP_WIDTH, size = job.length * job.width
    cdef Py_ssize_t halo = (job.n_taps - 1) * job.width, first = 0, last = 0, at, v, tap, grid, copy
    cdef double* strip = job.grids + task // job.n_strips * job.length * job.inner + column
    cdef double* buffer = job.buffers + thread * job.buffer_size + round_up(halo, 8)
    cdef Py_ssize_t filled = STRIP_WIDTH if job.inner == 1 else job.inner - column
    cdef f64v[4] sums
    cdef f64v value
    for grid in range(2):
        if not (grid and job.n_copies):  # in the first pass, both grids have the same input
            first, last = size, 0
            for v in range(size // LANES):
                at = v * LANES
                value = splat(0.0)
                if at % STRIP_WIDTH < filled:
                    prefetch(strip + grid * job.n_cells + strip_offset(&job, at + 8 * STRIP_WIDTH))
                    for copy in range(grid, max(job.n_copies, grid + 1)):
                        value = value + load(strip + copy * job.n_cells + strip_offset(&job, at))
                store(buffer + at, value)
                if bits_le(splat(5e-324), vabs(value)):
                    first, last = min(first, at), at + LANES
        # The nonzero input is in [first, last). Nodes beyond the taps' reach of that stay zero.
        at = max(first - halo, 0) // STRIP_WIDTH * STRIP_WIDTH
        while first < last and at < min(last + halo, size):
            for v in range(4):
                sums[v] = splat(0.0)
            for tap in range(job.n_taps - 1, 0, -1):
                for v in range(4):
                    sums[v] = sums[v] + job.taps[grid * job.n_taps + tap] * (
                        load(buffer + at + v * LANES - tap * job.width)
                        + load(buffer + at + v * LANES + tap * job.width))
            for v in range(4):
                if v * LANES < filled and at + v * LANES < size:
                    store(
                        strip + grid * job.n_cells + strip_offset(&job, at) + v * LANES,
                        sums[v] + job.taps[grid * job.n_taps] * load(buffer + at + v * LANES))
            at += STRIP_WIDTH


def convolve(
    double[:, ::1] grids, shape, Py_ssize_t n_copies, const double[:, ::1] taps, int n_threads
):
    """Convolve the sum of the first `n_copies` grids with each row of `taps`, into grids 0 and 1.

    The last axis is a multiple of 8 long.
    """
    cdef ConvolutionJob job
    cdef double[::1] buffers
    job.grids, job.n_cells, job.inner = &grids[0, 0], grids.shape[1], 1
    job.taps, job.n_taps, job.n_copies = &taps[0, 0], taps.shape[1], n_copies
    for job.length in reversed(shape):
        job.width = 1 if job.inner == 1 else STRIP_WIDTH
        job.n_strips = (job.inner + STRIP_WIDTH - 1) // STRIP_WIDTH
        job.buffer_size = round_up((job.length + 2 * job.n_taps) * job.width + STRIP_WIDTH + 16, 8)
        buffers = np.zeros(n_threads * job.buffer_size + 8)
        job.buffers = &buffers[0] + -<size_t>&buffers[0] % 64 // 8
        run_tasks(
            convolve_task, &job, job.n_cells // (job.length * job.inner) * job.n_strips, n_threads)
        job.inner, job.n_copies = job.inner * job.length, 0


cdef struct ComparisonJob:
    const double* values
    const double* upper_values
    uint8_t* is_certified
    Py_ssize_t n_cells
    double factor, margin


cdef void compare_task(void* pointer, Py_ssize_t task, int thread) noexcept nogil:
    cdef ComparisonJob job = (<ComparisonJob*>pointer)[0]
    cdef Py_ssize_t i
    for i in range(task << 16, min((task + 1) << 16, job.n_cells)):
        job.is_certified[i] = job.upper_values[i] + job.margin <= job.factor * job.values[i]


def compare(
    const double[:, ::1] grids, double factor, double margin, uint8_t[::1] safe, int n_threads
):
    """safe = grids[1] + margin <= factor * grids[0], without temporary arrays."""
    cdef ComparisonJob job
    job.values, job.upper_values, job.is_certified = &grids[0, 0], &grids[1, 0], &safe[0]
    job.n_cells, job.factor, job.margin = grids.shape[1], factor, margin
    run_tasks(compare_task, &job, (job.n_cells >> 16) + 1, n_threads)
