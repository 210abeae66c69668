"""Spreads Gaussians of different widths onto small grids of quadrature nodes, in one or two
columns.

The adaptive grid route uses this to turn kernels of many bandwidths into weighted nodes with one
bandwidth. A *run* is a range of nearby samples that has a grid of its own, and is one task. Lengths
are in units of the nodes' spacing. A *line* is the nodes along the last axis.
"""
from libc.math cimport M_LOG2E, M_PI, ceil, floor
from libc.stdint cimport int64_t

from lanes cimport LANES, add_to, f64v, load, store
from parallel cimport run_tasks
from vector_math cimport fast_exp2


cdef enum:
    MAX_TAPS = 256

# The columns of the table of runs. With one column of data, a lattice is a single line.
cdef enum:
    START, STOP  # the run's samples
    OFFSET  # of its lattice in the result
    FIRST_LINE, FIRST_NODE  # the place of the lattice's corner
    N_LINES, LINE
    N_COLUMNS


cdef struct VariableWidthJob:
    const double* coordinates
    Py_ssize_t d, stride
    const double* stds
    const double* weights
    const int64_t* runs
    double reach
    double* grids
    double[LANES] lane_numbers


cdef inline void fill_taps(
    const VariableWidthJob* job, double* taps, double first, Py_ssize_t n_vectors, double rate
) noexcept nogil:
    """taps[i] = 2^(rate · (first + i)²), for `n_vectors` vectors."""
    cdef f64v steps
    cdef Py_ssize_t v
    for v in range(n_vectors):
        steps = load(job.lane_numbers) + (first + v * LANES)
        store(taps + v * LANES, fast_exp2(steps * steps * rate, 9))


cdef void spread_run(void* pointer, Py_ssize_t index, int thread) noexcept nogil:
    """Add each sample of a run to its grid, as the outer product of its taps on each axis."""
    cdef VariableWidthJob job = (<VariableWidthJob*>pointer)[0]
    cdef const int64_t* run = job.runs + index * N_COLUMNS
    cdef double[MAX_TAPS] along, across
    cdef Py_ssize_t line = run[LINE], first_line = 0, n_lines = 1, first, n_vectors, i, v, k
    cdef double x, std, radius, rate, height
    cdef double* nodes
    cdef f64v taps
    across[0] = 1.0
    for i in range(run[START], run[STOP]):
        std = job.stds[i]
        radius, rate = job.reach * std, -0.5 * M_LOG2E / (std * std)
        height = job.weights[i] / (
            2.0 * M_PI * std * std if job.d == 2 else 2.5066282746310002 * std)  # √(2π)
        if job.d == 2:
            x = job.coordinates[i] - run[FIRST_LINE]
            first_line = <Py_ssize_t>ceil(x - radius)
            n_lines = <Py_ssize_t>floor(x + radius) + 1 - first_line
            fill_taps(&job, across, first_line - x, (n_lines + LANES - 1) // LANES, rate)
        x = job.coordinates[(job.d - 1) * job.stride + i] - run[FIRST_NODE]
        first = <Py_ssize_t>ceil(x - radius) & -LANES  # whole vectors, so that stores line up
        n_vectors = (<Py_ssize_t>floor(x + radius) - first) // LANES + 1
        fill_taps(&job, along, first - x, n_vectors, rate)
        for v in range(n_vectors):
            taps = load(along + v * LANES) * height
            nodes = job.grids + run[OFFSET] + first_line * line + first + v * LANES
            for k in range(n_lines):
                add_to(nodes + k * line, taps * across[k])


def blur(
    const double[:, ::1] places, const double[::1] widths, const double[::1] weights,
    const int64_t[:, ::1] runs, double reach, double[::1] lattices, int n_threads,
):
    """Add each sample's weight times a normal density, out to `reach` of its widths at least.

    Lengths are in nodes. Each lattice must hold its samples' reach, in lines of whole cache lines,
    and no reach may pass 100 nodes.
    """
    cdef VariableWidthJob job
    cdef int lane
    job.coordinates, job.d, job.stride = &places[0, 0], places.shape[0], places.shape[1]
    job.stds, job.weights, job.runs = &widths[0], &weights[0], &runs[0, 0]
    job.reach, job.grids = reach, &lattices[0]
    for lane in range(LANES):
        job.lane_numbers[lane] = lane
    run_tasks(spread_run, &job, runs.shape[0], n_threads)
