"""Spreads Gaussians of different widths onto small grids of quadrature nodes, in one or two
columns.

The adaptive grid route uses this to turn kernels of many bandwidths into weighted nodes with one
bandwidth. A *run* is a range of nearby samples that has a grid of its own, and is one task. Lengths
are in units of the nodes' spacing. A *line* is the nodes along the last axis.
"""
from libc.math cimport M_LOG2E, M_PI, ceil, floor
from libc.stdint cimport int64_t

from checks cimport (
    ANY, check_at_least, check_equal, check_given, check_range, index_data, integer_matrix_data,
    matrix_data, vector_data,
)
from lanes cimport LANES, add_to, f64v, load, store
from parallel cimport run_tasks
from vector_math cimport fast_exp2


cdef enum:
    MAX_RADIUS = 120  # of a sample's Gaussian, in nodes
    MAX_TAPS = 256  # holds twice that, and the padding to whole vectors


cdef struct VariableWidthJob:
    const double* coordinates  # d columns of `stride`
    Py_ssize_t d, stride
    const double* stds
    const double* weights
    double reach  # a Gaussian is spread out to at least this many standard deviations
    # By run; see `SampleRuns`.
    const int64_t* starts
    const int64_t* stops
    const int64_t* offsets
    const int64_t* corners  # (runs, d)
    const int64_t* shapes  # (runs, d)
    double* grids
    bint overhangs  # some Gaussian does not fit on its grid
    double[LANES] lane_numbers  # 0, 1, 2, ...


cdef inline void fill_taps(
    const VariableWidthJob* job, double* taps, double first, Py_ssize_t n_vectors, double rate
) noexcept nogil:
    """taps[i] = 2^(rate · (first + i)²), for `n_vectors` vectors."""
    cdef f64v steps
    cdef Py_ssize_t v
    for v in range(n_vectors):
        steps = load(job.lane_numbers) + (first + v * LANES)
        store(taps + v * LANES, fast_exp2(steps * steps * rate, 9))


cdef bint fits_on_grid(const VariableWidthJob* job, Py_ssize_t run) noexcept nogil:
    """Whether every node that the run's Gaussians reach is on its grid."""
    cdef Py_ssize_t i, j
    cdef double x, radius, corner, last
    cdef int fits = 1
    for j in range(job.d):
        corner, last = job.corners[run * job.d + j], job.shapes[run * job.d + j] - 1
        for i in range(job.starts[run], job.stops[run]):
            x, radius = job.coordinates[j * job.stride + i] - corner, job.reach * job.stds[i]
            fits &= (radius >= 0.0) & (radius <= <double>MAX_RADIUS)
            fits &= (x - radius >= -0.5) & (x + radius <= last + 0.5)
    return fits


cdef void spread_run(void* pointer, Py_ssize_t run, int thread) noexcept nogil:
    """Add each sample of a run to its grid, as the outer product of its taps on each axis."""
    cdef VariableWidthJob job = (<VariableWidthJob*>pointer)[0]
    cdef const int64_t* corner = job.corners + run * job.d
    cdef double* grid = job.grids + job.offsets[run]
    cdef double[MAX_TAPS] along, across  # the taps along a line, and those of the lines
    cdef Py_ssize_t line = job.shapes[run * job.d + job.d - 1], first_line = 0, n_lines = 1
    cdef Py_ssize_t first, n_vectors, i, v, k
    cdef double x, std, radius, rate, height
    cdef double* nodes
    cdef f64v taps
    if not fits_on_grid(<VariableWidthJob*>pointer, run):
        (<VariableWidthJob*>pointer).overhangs = True
        return
    across[0] = 1.0
    for i in range(job.starts[run], job.stops[run]):
        std = job.stds[i]
        radius, rate = job.reach * std, -0.5 * M_LOG2E / (std * std)
        height = job.weights[i] / (
            2.0 * M_PI * std * std if job.d == 2 else 2.5066282746310002 * std)  # √(2π)
        if job.d == 2:
            x = job.coordinates[i] - corner[0]
            first_line = <Py_ssize_t>ceil(x - radius)
            n_lines = <Py_ssize_t>floor(x + radius) + 1 - first_line
            fill_taps(&job, across, first_line - x, (n_lines + LANES - 1) // LANES, rate)
        x = job.coordinates[(job.d - 1) * job.stride + i] - corner[job.d - 1]
        first = <Py_ssize_t>ceil(x - radius) & -LANES  # whole vectors, so that stores line up
        n_vectors = (<Py_ssize_t>floor(x + radius) - first) // LANES + 1
        fill_taps(&job, along, first - x, n_vectors, rate)
        for v in range(n_vectors):
            taps = load(along + v * LANES) * height
            nodes = grid + first_line * line + first + v * LANES
            for k in range(n_lines):
                add_to(nodes + k * line, taps * across[k])


def spread_variable_width(
    const double[:, ::1] coordinates, const double[::1] stds, const double[::1] weights, runs,
    double reach, double[::1] grids, int n_threads,
):
    """Add each sample's weight times its normal density to `grids`, out to `reach` of its `stds`.

    `stds` and `weights` are `(n,)`, and `coordinates` is `(d, at least n)`. `runs` are
    `SampleRuns`, which say where each run's grid lies in the flat array `grids`.
    """
    cdef VariableWidthJob job
    job.stds = vector_data("stds", stds, ANY)
    cdef Py_ssize_t n = stds.shape[0], d = coordinates.shape[0], size = grids.shape[0], run, j
    job.weights = vector_data("weights", weights, n)
    job.coordinates = matrix_data("coordinates", coordinates, ANY, ANY)
    job.d, job.stride = d, coordinates.shape[1]
    check_range("The number of columns", d, 1, 2)
    check_at_least("The length of the coordinates", job.stride, n)
    job.grids, job.reach, job.overhangs = vector_data("grids", grids, size), reach, False

    check_given("runs", runs is not None)
    job.starts = index_data("starts", runs.starts, ANY, 0, n)
    cdef Py_ssize_t n_runs = len(runs.starts), room
    job.stops = index_data("stops", runs.stops, n_runs, 0, n)
    job.offsets = index_data("offsets", runs.offsets, n_runs, 0, size)
    job.corners = integer_matrix_data("corners", runs.corners, n_runs, d)
    job.shapes = integer_matrix_data("shapes", runs.shapes, n_runs, d)
    for run in range(n_runs):
        room = size - job.offsets[run]
        for j in range(d):
            check_range("The length of a run's axis", job.shapes[run * d + j], 1, room)
            room //= job.shapes[run * d + j]
        check_equal("A run's last axis modulo 8", job.shapes[run * d + d - 1] % 8, 0)

    for j in range(LANES):
        job.lane_numbers[j] = j
    run_tasks(spread_run, &job, n_runs, n_threads)
    if job.overhangs:
        raise ValueError(
            f"Each Gaussian must lie on its run's grid, and reach {<int>MAX_RADIUS} nodes at most.")
