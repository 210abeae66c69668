"""Counts rows into the cells of a rectangular grid, and looks up the cells of queries.

A *table* has one entry for each stored cell, and a last one for the rows outside the grid. A
*dense* table stores every cell, in C order. A *sparse* one stores only the occupied cells, which
are listed by their bin on each axis and found through a hash table.
"""
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, int64_t, uint64_t

from bin_search cimport OUTSIDE, Axis, BinGrid, locate
from lanes cimport LANES, round_up
from parallel cimport run_tasks

import numpy as np


cdef enum:
    # Located at a time; few, so that the next strip's loads overlap the counting.
    STRIP_VALUES = 256
    TASK_VALUES = 1 << 20


cdef class Layout:
    """A grid's edges, prepared for the loops. Holds references to them; never pickled."""

    cdef BinGrid grid
    cdef readonly bint dense
    cdef list arrays

    def __init__(self, list edges, bint dense):
        cdef Py_ssize_t d = len(edges), group_size = d * LANES, column, offset, i
        cdef double[:, ::1] constants = np.empty((5, group_size))
        cdef int64_t[::1] axes = np.empty(d * sizeof(Axis) // 8 + 1, np.int64)
        cdef const double[::1] values
        cdef double inverse, edge_tolerance
        cdef bint is_uniform
        cdef int64_t bins, stride = 1
        self.dense, self.arrays = dense, [constants, axes, list(edges)]
        self.grid = BinGrid(
            d, group_size, round_up(STRIP_VALUES // d + 1, LANES), 0, True, <Axis*>&axes[0],
            &constants[0, 0], &constants[1, 0], &constants[2, 0], &constants[3, 0],
            &constants[4, 0])
        for column in reversed(range(d)):
            values = edges[column]
            bins = values.shape[0] - 1
            inverse = bins / (values[bins] - values[0])
            # The position (x - low) * inverse never decreases, so the edges' own errors bound it.
            edge_tolerance = 0.0 if 0.0 < inverse < INFINITY else 1.0
            for i in range(bins + 1):
                edge_tolerance = max(edge_tolerance, fabs((values[i] - values[0]) * inverse - i))
            edge_tolerance += 1e-15 * bins
            is_uniform = edge_tolerance < 0.2
            self.grid.axes[column] = Axis(&values[0], bins, stride, is_uniform)
            self.grid.is_uniform &= is_uniform
            for i in range(LANES):
                offset = i * d + column
                constants[0, offset], constants[1, offset] = values[0], inverse
                constants[2, offset] = edge_tolerance if is_uniform else -1.0
                constants[3, offset], constants[4, offset] = bins, stride
            if dense:
                stride *= bins
        self.grid.n_cells = stride


cdef inline int64_t dense_cell(const int64_t* bins, Py_ssize_t d, int64_t n_cells) noexcept nogil:
    """A row's index in a dense table, from its bins times their strides."""
    cdef int64_t cell = 0
    cdef Py_ssize_t j
    for j in range(d):
        cell += bins[j]
    return min(cell, n_cells)


cdef struct CellHashTable:
    # Open addressing with linear probing.
    int64_t* slots  # each holds an index into `cells`, or -1 if it is free
    int32_t* cells  # (c, d): each occupied cell's bin on each axis
    uint64_t mask  # the number of slots, a power of two, less one


cdef inline int64_t* find_slot(
    CellHashTable table, const int64_t* bins, Py_ssize_t d
) noexcept nogil:
    """The slot that holds a row's cell or is free for it; NULL outside the grid."""
    cdef uint64_t key = 0, seen = 0
    cdef int64_t cell, differences
    cdef Py_ssize_t j
    for j in range(d):
        seen |= bins[j]
        key = (key ^ (key >> 32) ^ <uint64_t>bins[j]) * 0x9E3779B97F4A7C15ULL + 1
    if seen & OUTSIDE:
        return NULL
    key = ((key ^ (key >> 32)) * 0x9E3779B97F4A7C15ULL) >> 24
    while True:
        cell, differences = table.slots[key & table.mask], 0
        if cell >= 0:
            for j in range(d):
                differences |= table.cells[cell * d + j] ^ bins[j]
        if differences == 0:
            return table.slots + (key & table.mask)
        key += 1


cdef struct BinningJob:
    const BinGrid* grid
    const double* points
    Py_ssize_t n, task_rows, first_task, table_size
    int64_t* scratch
    bint finite
    # Counting: one table for each task of a round.
    int64_t* counts
    const double* weights
    double* sums  # Σw and Σw², side by side
    # Looking up.
    CellHashTable hash
    const double* values
    double* results


cdef inline void visit_rows(
    BinningJob* shared, Py_ssize_t task, int thread, Py_ssize_t d
) noexcept nogil:
    """Count or look up the rows of one task. `d` is a constant where it is at most 3."""
    cdef BinningJob job = shared[0]
    cdef Py_ssize_t start = (job.first_task + task) * job.task_rows, rows, i
    cdef Py_ssize_t stop = min(start + job.task_rows, job.n), strip_rows = job.grid.strip_rows
    cdef int64_t* bins = job.scratch + thread * (strip_rows * d + 16)
    cdef int64_t n_cells = job.grid.n_cells, cell
    cdef int64_t* slot
    while start < stop:
        rows = min(strip_rows, stop - start)
        if not locate(job.grid, job.points + start * d, rows, d, bins):
            shared.finite = False
            return
        if job.counts:
            for i in range(rows):
                job.counts[task * job.table_size + dense_cell(bins + i * d, d, n_cells)] += 1
        elif job.sums:
            for i in range(rows):
                cell = 2 * (task * job.table_size + dense_cell(bins + i * d, d, n_cells))
                job.sums[cell] += job.weights[start + i]
                job.sums[cell + 1] += job.weights[start + i] * job.weights[start + i]
        elif job.hash.slots:
            for i in range(rows):
                slot = find_slot(job.hash, bins + i * d, d)
                cell = slot[0] if slot and slot[0] >= 0 else job.table_size - 1
                job.results[start + i] = job.values[cell]
        else:
            for i in range(rows):
                job.results[start + i] = job.values[dense_cell(bins + i * d, d, n_cells)]
        start += rows


cdef void visit_task(void* pointer, Py_ssize_t task, int thread) noexcept nogil:
    cdef BinningJob* job = <BinningJob*>pointer
    if job.grid.d == 1:
        visit_rows(job, task, thread, 1)
    elif job.grid.d == 2:
        visit_rows(job, task, thread, 2)
    elif job.grid.d == 3:
        visit_rows(job, task, thread, 3)
    else:
        visit_rows(job, task, thread, job.grid.d)


cdef bint visit(
    BinningJob* job, Layout layout, const double[:, ::1] points, int n_threads
) except -1:
    """Visit all rows, and return whether they are finite.

    Each round has one task for each table, so the order of a table's sums is fixed.
    """
    cdef Py_ssize_t d = layout.grid.d, n = points.shape[0]
    cdef Py_ssize_t n_rounds = n * d // (<Py_ssize_t>TASK_VALUES * n_threads) + 1
    cdef int64_t[::1] scratch = np.empty(n_threads * (layout.grid.strip_rows * d + 16), np.int64)
    job.grid, job.scratch, job.finite, job.n = &layout.grid, &scratch[0], True, n
    job.points = &points[0, 0] if n else NULL
    job.task_rows = round_up(n // (n_rounds * n_threads) + 1, LANES)
    while job.finite and job.first_task * job.task_rows < n:
        run_tasks(visit_task, job, n_threads, n_threads)
        job.first_task += n_threads
    return job.finite


def count_dense(
    Layout layout, const double[:, ::1] points, const double[::1] weights, int n_threads
):
    """The dense table of counts, or with weights of (Σw, Σw²); None if a value is not finite."""
    cdef BinningJob job = BinningJob(first_task=0, counts=NULL, sums=NULL)
    cdef int64_t[:, ::1] counts
    cdef double[:, :, ::1] sums
    job.table_size = layout.grid.n_cells + 17  # no two threads write to one cache line
    if weights is None:
        counts = tables = np.zeros((n_threads, job.table_size), np.int64)
        job.counts = &counts[0, 0]
    else:
        sums = tables = np.zeros((n_threads, job.table_size, 2))
        job.sums, job.weights = &sums[0, 0, 0], &weights[0]
    if not visit(&job, layout, points, n_threads):
        return None
    return tables[:, :layout.grid.n_cells + 1].sum(axis=0)


def look_up(
    Layout layout, const double[:, ::1] points, const double[::1] values, int n_threads,
    const int32_t[:, ::1] cells=None, const int64_t[::1] slots=None,
):
    """The entry of the table `values` for each finite row; the last one for an unlisted cell."""
    result = np.empty(points.shape[0])
    cdef double[::1] results = result
    cdef BinningJob job = BinningJob(first_task=0, counts=NULL, sums=NULL)
    job.values, job.table_size, job.results = &values[0], values.shape[0], &results[0]
    job.hash = CellHashTable(NULL, NULL, 0)
    if not layout.dense:
        job.hash = CellHashTable(<int64_t*>&slots[0], <int32_t*>&cells[0, 0], slots.shape[0] - 1)
    visit(&job, layout, points, n_threads)
    return result


def list_cells(Layout layout, const double[:, ::1] points):
    """The occupied cells `(c, d)` in order of appearance, each row's number among them (-1
    outside), and the slots that find them; None if a value is not finite.
    """
    cdef Py_ssize_t n = points.shape[0], d = layout.grid.d, start = 0, found = 0, rows, i, j
    arrays = (
        np.empty((n, d), np.int32), np.empty(n, np.int64),
        np.full(2 << int(n).bit_length(), -1, np.int64),
    )
    cdef int32_t[:, ::1] cells = arrays[0]
    cdef int64_t[::1] numbers = arrays[1], slots = arrays[2]
    cdef int64_t[::1] bins = np.empty(layout.grid.strip_rows * d, np.int64)
    cdef CellHashTable table = CellHashTable(&slots[0], &cells[0, 0], slots.shape[0] - 1)
    cdef int64_t* slot
    while start < n:
        rows = min(layout.grid.strip_rows, n - start)
        if not locate(&layout.grid, &points[start, 0], rows, d, &bins[0]):
            return None
        for i in range(rows):
            slot = find_slot(table, &bins[i * d], d)
            if slot and slot[0] < 0:
                for j in range(d):
                    cells[found, j] = <int32_t>bins[i * d + j]
                slot[0] = found
                found += 1
            numbers[start + i] = slot[0] if slot else -1
        start += rows
        PyErr_CheckSignals()
    return arrays[0][:found].copy(), arrays[1], arrays[2]
