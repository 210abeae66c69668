# A block of nearby queries, and sets of its queries as bit masks.
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport calloc, free

from coordinates cimport gather
from lanes cimport ALL_LANES, LANES, bits_le, cache_line, load, lowest_bit, splat
from nodes cimport TreeView
from parallel cimport run_tasks, task_t


cdef enum:
    BLOCK = 64  # queries in a block, at most


cdef struct Batch:
    # A call's queries, in blocks.
    const TreeView* tree
    const double* queries
    const int64_t* order  # NULL where they are taken as they come
    const int64_t* cuts  # NULL for equal blocks
    const int64_t* skips  # for each query, the position that it leaves out; may be NULL
    Py_ssize_t m, block_size
    char* workspaces
    Py_ssize_t workspace_size


cdef struct Frame:
    Py_ssize_t node
    uint64_t lanes


cdef struct Block:
    const TreeView* tree
    Py_ssize_t size
    uint64_t lanes
    double* points  # d columns of BLOCK, in the tree's coordinates
    double* spare  # the caller's part of the workspace
    Frame* stack
    bint skipping
    cache_line aligned
    int64_t[BLOCK] rows
    double[BLOCK] skips
    double[BLOCK] near, far  # set by `measure_box`
    Py_ssize_t n_homes, largest_home
    Frame[BLOCK] homes  # subtrees that these lanes have walked already


cdef inline int run_blocks(
    task_t task, Batch* batch, const TreeView* tree, const double[:, ::1] queries, plan,
    Py_ssize_t spare,
) except -1:
    """Run `task` on each block of a `Plan`, with `spare` doubles of workspace.

    The Batch must be the first member of the task's job.
    """
    cdef const int64_t[::1] order, cuts, skips
    cdef int n_threads
    order, cuts, skips, batch.block_size, n_threads = plan
    batch.tree, batch.m = tree, queries.shape[0]
    if batch.m == 0:
        return 0
    batch.queries = &queries[0, 0]
    batch.order = &order[0] if order is not None else NULL
    batch.cuts = &cuts[0] if cuts is not None else NULL
    batch.skips = &skips[0] if skips is not None else NULL
    cdef Py_ssize_t n_blocks = (
        cuts.shape[0] - 1 if batch.cuts else (batch.m - 1) // batch.block_size + 1)
    batch.workspace_size = (
        8 * (tree.d * BLOCK + spare) + 2 * (tree.depth + 2) * sizeof(Frame) + 191) // 64 * 64
    cdef char* memory = <char*>calloc(n_threads, batch.workspace_size)
    if not memory:
        raise MemoryError
    batch.workspaces = memory + -<size_t>memory % 64
    try:
        return run_tasks(task, batch, n_blocks, n_threads)
    finally:
        free(memory)


cdef inline void load_block(
    Block* block, const Batch* batch, Py_ssize_t index, int thread
) noexcept nogil:
    cdef Py_ssize_t start = batch.cuts[index] if batch.cuts else index * batch.block_size, i
    cdef Py_ssize_t stop = (
        batch.cuts[index + 1] if batch.cuts else min(start + batch.block_size, batch.m))
    cdef char* workspace = batch.workspaces + thread * batch.workspace_size
    block.tree, block.size = batch.tree, stop - start
    block.lanes = ~<uint64_t>0 >> (BLOCK - block.size)
    block.points = <double*>workspace
    block.spare = block.points + batch.tree.d * BLOCK
    block.stack = <Frame*>(workspace + batch.workspace_size - 64) - 2 * (batch.tree.depth + 2)
    block.n_homes = block.largest_home = 0
    block.skipping = batch.skips != NULL
    for i in range(block.size):
        block.rows[i] = batch.order[start + i] if batch.order else start + i
    if block.skipping:
        for i in range(BLOCK):
            block.skips[i] = batch.skips[block.rows[i]] if i < block.size else -1
    gather(batch.queries, block.rows, block.size, batch.tree.d, block.points, BLOCK)


cdef inline Py_ssize_t first_vector(uint64_t lanes) noexcept nogil:
    """Where the first vector with any of the lanes starts."""
    return lowest_bit(lanes) & -LANES


cdef inline uint64_t without_vector(uint64_t lanes, Py_ssize_t at) noexcept nogil:
    return lanes & ~(<uint64_t>ALL_LANES << at)


cdef inline unsigned bits_at(uint64_t lanes, Py_ssize_t at) noexcept nogil:
    return (lanes >> at) & ALL_LANES


cdef inline uint64_t lanes_le(
    const Block* block, const double* values, const double* limits
) noexcept nogil:
    cdef uint64_t lanes = 0
    cdef Py_ssize_t v
    for v in range((block.size + LANES - 1) // LANES):
        lanes |= <uint64_t>bits_le(load(values + v * LANES), load(limits + v * LANES)) << v * LANES
    return lanes


cdef inline uint64_t lanes_at_most(
    const Block* block, const double* values, double limit
) noexcept nogil:
    cdef uint64_t lanes = 0
    cdef Py_ssize_t v
    for v in range((block.size + LANES - 1) // LANES):
        lanes |= <uint64_t>bits_le(load(values + v * LANES), splat(limit)) << v * LANES
    return lanes


cdef inline uint64_t lanes_skipping(
    const Block* block, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    """The lanes whose left-out sample is at one of these positions."""
    if not block.skipping:
        return 0
    return lanes_at_most(block, block.skips, stop - 1) & ~lanes_at_most(
        block, block.skips, start - 1)
