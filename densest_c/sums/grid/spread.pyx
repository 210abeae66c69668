"""Spreads samples onto a grid with B-spline weights; `grid_geometry.pxd` describes the method.

Threads would collide on one grid, so each task has a *copy* of the grid and a fixed part of the
samples. The convolution adds the copies up.
"""
from libc.math cimport INFINITY
from libc.stdint cimport uint8_t

from checks cimport ANY, check_at_least, check_axis, check_given, matrix_data, optional_vector_data
from constants cimport SPLINE_ORDER
from grid_geometry cimport (
    SPLINE_VECTORS, GridGeometry, LocatedPoints, SplineWeights, find_spline_weights, locate,
    read_geometry, spline_weight, take_located,
)
from lanes cimport LANES, add_to, f64v, load
from parallel cimport run_tasks
from workspace cimport Workspace, Workspaces, allocate, empty_workspace, workspace_at

import numpy as np


cdef enum:
    ROUND_SAMPLES = 1 << 18  # samples that a copy takes between checks for Ctrl-C


cdef struct SpreadJob:
    GridGeometry geometry
    const double* samples  # (n, d)
    const double* weights  # NULL where all are 1
    Py_ssize_t start, stop  # the samples of this round
    Py_ssize_t n_copies
    double* grids  # (n_copies, n_cells)
    double* boxes  # (n_copies, 2, d): the lowest and the highest coordinates that each has seen
    Py_ssize_t n
    Workspaces workspaces  # one for each copy


cdef inline void spread_batch(
    const GridGeometry* geometry, const LocatedPoints* batch, const double* weights, double* grid,
    Py_ssize_t d,
) noexcept nogil:
    """Add each located point's weight times its spline to the SPLINE_ORDER^d nodes around it."""
    cdef LocatedPoints located = batch[0]
    # A *line* is the nodes along the last axis, and a *plane* those along the last two.
    cdef Py_ssize_t plane_stride = geometry.strides[0]
    cdef Py_ssize_t line_stride = geometry.strides[max(d - 2, 0)]
    cdef Py_ssize_t k, i, a, b, v
    cdef f64v[SPLINE_ORDER * SPLINE_VECTORS] basis
    cdef f64v[SPLINE_ORDER][SPLINE_VECTORS] lines  # what the point adds to each line of a plane
    cdef SplineWeights spline
    cdef double weight
    cdef double* corner
    for k in range(SPLINE_ORDER * SPLINE_VECTORS):
        basis[k] = load(geometry.basis + k * LANES)
    for k in range(located.count):
        i = located.order[k] if d > 1 and located.order else k
        if located.cells[i] < 0:
            continue
        corner = grid + located.cells[i]
        find_spline_weights(&spline, basis, located.offsets + i, located.stride, d)
        for v in range(SPLINE_VECTORS):
            lines[0][v] = spline.weights[d - 1][v] * (weights[i] if weights else 1.0)
        if d > 1:
            for b in range(SPLINE_ORDER - 1, -1, -1):
                weight = spline_weight(&spline, d - 2, b)
                for v in range(SPLINE_VECTORS):
                    lines[b][v] = lines[0][v] * weight
        for a in range(SPLINE_ORDER if d == 3 else 1):
            weight = spline_weight(&spline, 0, a) if d == 3 else 1.0
            for b in range(SPLINE_ORDER if d > 1 else 1):
                for v in range(SPLINE_VECTORS):
                    add_to(
                        corner + a * plane_stride + b * line_stride + v * LANES,
                        lines[b][v] * weight)


cdef inline void spread_part(SpreadJob* job, Py_ssize_t copy, Py_ssize_t d) noexcept nogil:
    """Spread one copy's part of the round. `d` is a constant, so that the loops unroll."""
    cdef Py_ssize_t per_copy = (job.stop - job.start - 1) // job.n_copies + 1
    cdef Py_ssize_t start = job.start + copy * per_copy, stop = min(start + per_copy, job.stop)
    cdef Py_ssize_t count
    cdef Py_ssize_t j
    cdef Workspace workspace = workspace_at(&job.workspaces, copy)
    cdef LocatedPoints located = take_located(&workspace, &job.geometry, job.n)
    cdef double* box = job.boxes + copy * 2 * d
    while start < stop:
        count = min(job.geometry.batch_size, stop - start)
        locate(&job.geometry, &located, job.samples + start * d, count, d)
        spread_batch(
            &job.geometry, &located, job.weights + start if job.weights else NULL,
            job.grids + copy * job.geometry.n_cells, d)
        start += job.geometry.batch_size
    for j in range(d):
        box[j], box[d + j] = min(box[j], located.lowest[j]), max(box[d + j], located.highest[j])


cdef void spread_task(void* job, Py_ssize_t copy, int thread) noexcept nogil:
    cdef Py_ssize_t d = (<SpreadJob*>job).geometry.d
    if d == 1:
        spread_part(<SpreadJob*>job, copy, 1)
    elif d == 2:
        spread_part(<SpreadJob*>job, copy, 2)
    else:
        spread_part(<SpreadJob*>job, copy, 3)


def spread(
    geometry, const double[:, ::1] samples, const double[::1] weights, double[:, ::1] grids,
    int n_threads,
):
    """Add the `samples` `(n, d)` that a `GridGeometry` covers to `grids` `(copies, cells)`.

    `weights` is `(n,)` or None. Returns the lowest and the highest grid coordinates of all samples,
    covered or not, `(2, d)`.
    """
    cdef SpreadJob job
    read_geometry(&job.geometry, geometry)
    cdef Py_ssize_t d = job.geometry.d, copy, j
    job.samples, job.n = matrix_data("samples", samples, ANY, d), samples.shape[0]
    job.weights = optional_vector_data("weights", weights, job.n)
    job.grids, job.n_copies = matrix_data("grids", grids, ANY, job.geometry.n_cells), grids.shape[0]
    check_at_least("The number of grids", job.n_copies, 1)
    box_array = np.empty((job.n_copies, 2, d))
    cdef double[:, :, ::1] boxes = box_array
    for copy in range(job.n_copies):
        for j in range(d):
            boxes[copy, 0, j], boxes[copy, 1, j] = INFINITY, -INFINITY
    job.boxes, job.stop = &boxes[0, 0, 0], 0
    cdef Workspace measured = empty_workspace()
    take_located(&measured, &job.geometry, job.n)
    _memory = allocate(&job.workspaces, measured, job.n_copies, False)
    while job.stop < job.n:
        job.start, job.stop = job.stop, min(job.n, job.stop + ROUND_SAMPLES * job.n_copies)
        run_tasks(spread_task, &job, job.n_copies, n_threads)
    for copy in range(1, job.n_copies):
        for j in range(d):
            boxes[0, 0, j] = min(boxes[0, 0, j], boxes[copy, 0, j])
            boxes[0, 1, j] = max(boxes[0, 1, j], boxes[copy, 1, j])
    return box_array[0]


cdef struct CellJob:
    GridGeometry geometry
    const double* samples
    const uint8_t* is_chosen  # by cell
    uint8_t* out
    Py_ssize_t n
    Workspaces workspaces


cdef void cell_task(void* pointer, Py_ssize_t task, int thread) noexcept nogil:
    cdef CellJob* job = <CellJob*>pointer
    cdef Py_ssize_t start = task * job.geometry.batch_size, d = job.geometry.d, i
    cdef Py_ssize_t count = min(job.geometry.batch_size, job.n - start)
    cdef Workspace workspace = workspace_at(&job.workspaces, thread)
    cdef LocatedPoints located = take_located(&workspace, &job.geometry, job.n)
    cdef const uint8_t* is_chosen = job.is_chosen
    cdef uint8_t* out = job.out + start
    locate(&job.geometry, &located, job.samples + start * d, count, d)
    for i in range(count):
        out[i] = located.cells[i] >= 0 and is_chosen[located.cells[i]]


def is_in_cells(
    geometry, const double[:, ::1] samples, const uint8_t[::1] is_chosen, int n_threads
):
    """Whether each of `samples` `(n, d)` is in one of the chosen cells of a `GridGeometry`."""
    cdef CellJob job
    read_geometry(&job.geometry, geometry)
    job.geometry.n_tiles = 0  # the samples need no sorting
    job.samples, job.n = matrix_data("samples", samples, ANY, job.geometry.d), samples.shape[0]
    check_given("is_chosen", is_chosen is not None)
    check_axis("is_chosen", 0, is_chosen.shape[0], job.geometry.n_cells)
    result = np.empty(job.n + 1, np.uint8)
    cdef uint8_t[::1] out = result
    job.is_chosen, job.out = &is_chosen[0], &out[0]
    cdef Workspace measured = empty_workspace()
    take_located(&measured, &job.geometry, job.n)
    _memory = allocate(&job.workspaces, measured, n_threads, False)
    run_tasks(cell_task, &job, (job.n - 1) // job.geometry.batch_size + (job.n > 0), n_threads)
    return result[:job.n].view(bool)
