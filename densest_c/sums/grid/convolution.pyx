"""Convolves a grid with a separable filter, one axis at a time; see `grid_geometry.pxd`."""
from checks cimport ANY, check_at_least, check_equal, check_range, matrix_data
from constants cimport MAX_AXES
from grid_geometry cimport read_shape
from lanes cimport LANES, bits_le, f64v, load, prefetch, round_up, splat, store, vabs
from parallel cimport run_tasks
from workspace cimport Workspace, Workspaces, allocate, empty_workspace, take, workspace_at


cdef enum:
    STRIP_WIDTH = 4 * LANES  # outputs that are computed at once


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
    Workspaces workspaces


cdef inline Py_ssize_t strip_offset(const ConvolutionJob* job, Py_ssize_t at) noexcept nogil:
    """Where the node at index `at` of the buffer lies in the grid, relative to its strip."""
    return (
        at if job.inner == 1 else <size_t>at // STRIP_WIDTH * job.inner + <size_t>at % STRIP_WIDTH)


cdef inline double* take_buffer(Workspace* workspace, const ConvolutionJob* job) noexcept nogil:
    """Room for a strip, with zeros on either side as far as the taps reach."""
    cdef Py_ssize_t halo = round_up((job.n_taps - 1) * job.width, 8)
    cdef double* memory = take(workspace, halo + job.length * job.width + STRIP_WIDTH + halo)
    return memory + halo if memory else NULL


cdef void convolve_task(void* pointer, Py_ssize_t task, int thread) noexcept nogil:
    """Convolve one strip of both grids in place, through a zero-padded buffer."""
    cdef ConvolutionJob job = (<ConvolutionJob*>pointer)[0]
    cdef Py_ssize_t column = task % job.n_strips * STRIP_WIDTH, size = job.length * job.width
    cdef Py_ssize_t halo = (job.n_taps - 1) * job.width, first = 0, last = 0, at, v, tap, grid, copy
    cdef double* strip = job.grids + task // job.n_strips * job.length * job.inner + column
    cdef Workspace workspace = workspace_at(&job.workspaces, thread)
    cdef double* buffer = take_buffer(&workspace, &job)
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
    """Add up the first `n_copies` of `grids` `(at least 2, cells)`, and convolve the sum twice.

    Grid i is overwritten with the result for row i of `taps` `(2, n_taps)`, a symmetric filter from
    its middle outwards. `shape` is that of one grid, and its last entry is a multiple of 8.
    """
    cdef ConvolutionJob job
    cdef Py_ssize_t[MAX_AXES] lengths
    job.n_cells = read_shape(lengths, shape)
    cdef Py_ssize_t d = len(shape), axis
    check_equal("The last axis's length modulo 8", lengths[d - 1] % 8, 0)
    job.grids = matrix_data("grids", grids, ANY, job.n_cells)
    check_at_least("The number of grids", grids.shape[0], 2)
    check_range("n_copies", n_copies, 1, grids.shape[0])
    job.taps, job.n_taps = matrix_data("taps", taps, 2, ANY), taps.shape[1]
    check_at_least("The number of taps", job.n_taps, 1)
    job.inner, job.n_copies = 1, n_copies
    cdef Workspace measured
    for axis in range(d - 1, -1, -1):
        job.length, job.width = lengths[axis], 1 if job.inner == 1 else STRIP_WIDTH
        job.n_strips = (job.inner + STRIP_WIDTH - 1) // STRIP_WIDTH
        measured = empty_workspace()
        take_buffer(&measured, &job)
        _memory = allocate(&job.workspaces, measured, n_threads, True)
        run_tasks(
            convolve_task, &job, job.n_cells // (job.length * job.inner) * job.n_strips, n_threads)
        job.inner, job.n_copies = job.inner * job.length, 0
