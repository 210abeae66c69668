"""Counts rows into the cells of a rectangular grid, and looks up the cells of queries.

A *table* has one entry for each stored cell, and a last one for the rows outside the grid. A
*dense* table stores every cell, in C order. A *sparse* one stores only the occupied cells, which
are listed by their bin on each axis and found through a hash table.
"""
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, fabs
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint64_t
from libc.string cimport memset

from bin_search cimport OUTSIDE, Axis, BinGrid, LaneAxes, locate
from checks cimport (
    ANY, check_at_least, check_axis, check_given, check_range, matrix_data, optional_vector_data,
    vector_data,
)
from lanes cimport LANES, round_up
from parallel cimport run_tasks
from workspace cimport Workspace, Workspaces, allocate, empty_workspace, take_bytes, workspace_at

import numpy as np

from densest._compiled.records import DenseCounts, OccupiedCells


cdef enum:
    # Located at a time; few, so that the next strip's loads overlap the counting.
    STRIP_VALUES = 256
    TASK_VALUES = 1 << 20


cdef int read_axis(
    BinGrid* grid, Py_ssize_t column, const double[::1] edges, int64_t stride
) except -1:
    """Check and view one axis's edges, and find whether arithmetic can locate its bins."""
    cdef const double* values = vector_data("An axis's edges", edges, ANY)
    cdef int64_t bins = edges.shape[0] - 1
    check_range("The number of bins on an axis", bins, 1, INT32_MAX)
    cdef double inverse_width = bins / (values[bins] - values[0])
    # (x - low) * inverse_width never decreases in x, so its errors at the edges bound all others.
    cdef double edge_tolerance = 0.0 if 0.0 < inverse_width < INFINITY else 1.0
    cdef Py_ssize_t i, lane
    for i in range(bins + 1):
        edge_tolerance = max(edge_tolerance, fabs((values[i] - values[0]) * inverse_width - i))
    edge_tolerance += 1e-15 * bins
    cdef bint is_uniform = edge_tolerance < 0.2
    grid.axes[column] = Axis(values, bins, stride, is_uniform)
    grid.is_uniform &= is_uniform
    cdef LaneAxes* lanes
    for i in range(LANES):  # the rows of a group
        lanes, lane = grid.lane_axes + (i * grid.d + column) // LANES, (i * grid.d + column) % LANES
        lanes.low[lane], lanes.inverse_width[lane] = values[0], inverse_width
        lanes.bins[lane], lanes.stride[lane] = bins, stride
        lanes.edge_tolerance[lane] = edge_tolerance if is_uniform else -1.0
    return 0


cdef inline void take_axes(BinGrid* grid, Workspace* workspace) noexcept nogil:
    grid.axes = <Axis*>take_bytes(workspace, grid.d * sizeof(Axis))
    grid.lane_axes = <LaneAxes*>take_bytes(workspace, grid.d * sizeof(LaneAxes))


cdef class BinEdges:
    """A grid, from a list of each axis's increasing `edges`, for dense or for sparse tables."""

    cdef BinGrid grid
    cdef readonly bint dense
    cdef object owned  # keeps alive all that the grid points to

    def __cinit__(self, list edges, bint dense):
        check_given("edges", edges is not None)
        cdef BinGrid* grid = &self.grid
        cdef Py_ssize_t d = len(edges), column
        check_at_least("The number of axes", d, 1)
        grid.d, grid.strip_rows = d, round_up(STRIP_VALUES // d + 1, LANES)
        grid.n_cells, grid.is_uniform = 1, True
        cdef Workspace workspace = empty_workspace()
        cdef Workspaces memory
        take_axes(grid, &workspace)
        self.dense, self.owned = dense, (list(edges), allocate(&memory, workspace, 1, False))
        workspace = workspace_at(&memory, 0)
        take_axes(grid, &workspace)
        for column in reversed(range(d)):
            read_axis(grid, column, edges[column], grid.n_cells)
            if dense:
                if grid.axes[column].bins > (OUTSIDE - 1) // grid.n_cells:
                    raise ValueError("A dense table must have fewer than 2^40 cells.")
                grid.n_cells *= grid.axes[column].bins


cdef const BinGrid* grid_of(BinEdges edges, bint dense) except NULL:
    check_given("edges", edges is not None)
    if edges.dense != dense:
        raise ValueError(f"edges must be prepared with dense={dense}.")
    return &edges.grid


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
    const double* points  # (n, d)
    Py_ssize_t n, task_rows
    Py_ssize_t first_task  # of this round
    Py_ssize_t table_size  # in entries
    Workspaces workspaces
    bint finite  # all values so far are
    # For counting, one of `counts` and `sums`, with one table for each task of a round.
    int64_t* counts
    double* sums  # an entry is Σw and Σw²
    const double* weights
    # For looking up.
    CellHashTable hash  # its slots are NULL for a dense table
    const double* values  # the table
    double* results  # (n,)


cdef inline int64_t* take_bins(Workspace* workspace, const BinGrid* grid) noexcept nogil:
    return <int64_t*>take_bytes(workspace, grid.strip_rows * grid.d * sizeof(int64_t))


cdef inline void visit_rows(
    BinningJob* shared, Py_ssize_t task, int thread, Py_ssize_t d
) noexcept nogil:
    """Count or look up the rows of one task. `d` is a constant where it is at most 3."""
    cdef BinningJob job = shared[0]
    cdef Py_ssize_t start = (job.first_task + task) * job.task_rows, rows, i
    cdef Py_ssize_t stop = min(start + job.task_rows, job.n), strip_rows = job.grid.strip_rows
    cdef Workspace workspace = workspace_at(&job.workspaces, thread)
    cdef int64_t* bins = take_bins(&workspace, job.grid)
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


cdef int start_job(BinningJob* job, const BinGrid* grid, const double[:, ::1] points) except -1:
    """Check and view the points. The caller then sets the fields of what the job is to do."""
    memset(job, 0, sizeof(BinningJob))
    job.grid, job.finite = grid, True
    job.points, job.n = matrix_data("points", points, ANY, grid.d), points.shape[0]
    return 0


cdef bint visit(BinningJob* job, int n_threads) except -1:
    """Visit all rows, and return whether they are finite.

    Each round has one task for each table, so the order of a table's sums is fixed.
    """
    cdef Workspace measured = empty_workspace()
    take_bins(&measured, job.grid)
    _memory = allocate(&job.workspaces, measured, n_threads, False)
    cdef Py_ssize_t n_rounds = job.n * job.grid.d // (<Py_ssize_t>TASK_VALUES * n_threads) + 1
    job.task_rows = round_up(job.n // (n_rounds * n_threads) + 1, LANES)
    while job.finite and job.first_task * job.task_rows < job.n:
        run_tasks(visit_task, job, n_threads, n_threads)
        job.first_task += n_threads
    return job.finite


def count_dense(
    BinEdges edges, const double[:, ::1] points, const double[::1] weights, int n_threads
):
    """The `DenseCounts` of `points` `(n, d)`, or None if a value is not finite.

    `weights` is `(n,)` or None.
    """
    cdef BinningJob job
    start_job(&job, grid_of(edges, True), points)
    job.weights = optional_vector_data("weights", weights, job.n)
    check_at_least("n_threads", n_threads, 1)
    cdef int64_t[:, ::1] counts
    cdef double[:, :, ::1] sums
    cdef Py_ssize_t n_entries = job.grid.n_cells + 1
    job.table_size = n_entries + 16  # no two threads write to one cache line
    if weights is None:
        counts = tables = np.zeros((n_threads, job.table_size), np.int64)
        job.counts = &counts[0, 0]
    else:
        sums = tables = np.zeros((n_threads, job.table_size, 2))
        job.sums = &sums[0, 0, 0]
    if not visit(&job, n_threads):
        return None
    table = tables[:, :n_entries].sum(axis=0)
    if weights is None:
        return DenseCounts(mass=table, squares=None)
    return DenseCounts(mass=table[:, 0].copy(), squares=table[:, 1].copy())


cdef object empty_hash_table(CellHashTable* table, const int32_t[:, ::1] cells):
    """Make a table that stays under half full with all of `cells`; keep the result while in use."""
    cdef int64_t[::1] slots = np.full(2 << int(cells.shape[0]).bit_length(), -1, np.int64)
    table.slots, table.mask = &slots[0], slots.shape[0] - 1
    table.cells = <int32_t*>&cells[0, 0] if cells.shape[0] else NULL
    return slots


def list_cells(BinEdges edges, const double[:, ::1] points):
    """The `OccupiedCells` of `points` `(n, d)`, or None if a value is not finite."""
    cdef const BinGrid* grid = grid_of(edges, False)
    cdef const double* values = matrix_data("points", points, ANY, grid.d)
    cdef Py_ssize_t n = points.shape[0], d = grid.d, start = 0, found = 0, rows, i, j
    cell_array, entry_array = np.empty((n, d), np.int32), np.empty(n, np.int64)
    cdef int32_t[:, ::1] cells = cell_array
    cdef int64_t[::1] entries = entry_array, bins = np.empty(grid.strip_rows * d, np.int64)
    cdef CellHashTable table
    _slots = empty_hash_table(&table, cells)
    cdef int64_t* slot
    while start < n:
        rows = min(grid.strip_rows, n - start)
        if not locate(grid, values + start * d, rows, d, &bins[0]):
            return None
        for i in range(rows):
            slot = find_slot(table, &bins[i * d], d)
            if slot and slot[0] < 0:
                for j in range(d):
                    cells[found, j] = <int32_t>bins[i * d + j]
                slot[0] = found
                found += 1
            entries[start + i] = slot[0] if slot else -1
        start += rows
        PyErr_CheckSignals()
    return OccupiedCells(cells=cell_array[:found].copy(), entries=entry_array)


cdef class CellFinder:
    """Finds points in tables over the `cells` `(c, d)` of a grid, or in dense tables for None."""

    cdef const BinGrid* grid
    cdef CellHashTable hash
    cdef Py_ssize_t table_size
    cdef object owned  # keeps alive all that the pointers point to

    def __cinit__(self, BinEdges edges, const int32_t[:, ::1] cells):
        self.grid, self.owned = grid_of(edges, cells is None), edges
        if cells is None:
            self.table_size = self.grid.n_cells + 1
            return
        cdef Py_ssize_t d = self.grid.d, cell, j
        check_axis("cells", 1, cells.shape[1], d)
        self.table_size = cells.shape[0] + 1
        self.owned = edges, cells, empty_hash_table(&self.hash, cells)
        cdef int64_t[::1] bins = np.empty(d, np.int64)
        for cell in range(cells.shape[0]):
            for j in range(d):
                bins[j] = cells[cell, j]
                check_range("A bin in cells", bins[j], 0, self.grid.axes[j].bins - 1)
            find_slot(self.hash, &bins[0], d)[0] = cell

    def look_up(self, const double[:, ::1] points, const double[::1] table, int n_threads):
        """The entry of `table` for each of the finite `points` `(n, d)`.

        A point that is outside the grid, or in a cell that is not stored, gets the last entry.
        """
        cdef BinningJob job
        start_job(&job, self.grid, points)
        job.hash, job.table_size = self.hash, self.table_size
        job.values = vector_data("table", table, self.table_size)
        result = np.empty(job.n)
        job.results = vector_data("result", result, job.n)
        visit(&job, n_threads)
        return result
