# A *block* is a group of up to 64 nearby queries that walk the tree together. One task is one
# block.
#
# Within a block a query is known by its index, and a set of queries by a 64-bit mask. `active` is
# the set that an operation applies to. Per-query numbers are arrays of BLOCK, processed a vector at
# a time; `at` is the index of such a vector's first query.
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport calloc, free

from coordinates cimport gather_columns
from lanes cimport ALL_LANES, LANES, bits_le, cache_line, load, lowest_bit, splat
from nodes cimport TreeView
from parallel cimport run_tasks, task_t


cdef enum:
    BLOCK = 64  # queries in a block, at most


cdef struct BlockJob:
    # A call's queries, and how they form blocks.
    const TreeView* tree
    const double* queries  # (m, d)
    const int64_t* order  # the rows of the queries, block after block; NULL for 0, 1, 2, ...
    const int64_t* cuts  # block i is order[cuts[i]:cuts[i + 1]]; NULL for equal blocks
    const int64_t* leave_out  # for each query, the position that it ignores, or -1; may be NULL
    Py_ssize_t m, block_size
    char* workspaces
    Py_ssize_t workspace_size


cdef struct Visit:
    # A node, and the queries that visit it.
    Py_ssize_t node
    uint64_t active


cdef struct Block:
    const TreeView* tree
    Py_ssize_t size  # the number of queries
    uint64_t active  # all of them
    double* points  # their coordinates: d columns of BLOCK
    double* spare  # the caller's part of the workspace
    Visit* stack  # pending visits: depth + 2 for `walk_local_subtrees`, then as many for `walk`
    bint has_leave_out
    cache_line aligned
    int64_t[BLOCK] rows  # each query's row in the call's arrays
    double[BLOCK] leave_out  # positions, as doubles so that vectors can compare them
    double[BLOCK] min_distance, max_distance  # to the node last given to `distances_to_box`
    # The subtrees that some queries have walked already; see `walk_local_subtrees`.
    Py_ssize_t n_local_subtrees, max_local_size
    Visit[BLOCK] local_subtrees


cdef inline int run_blocks(
    task_t task, BlockJob* job, const TreeView* tree, const double[:, ::1] queries, plan,
    Py_ssize_t spare,
) except -1:
    """Run `task` on each block of a `Plan`, with `spare` doubles of workspace.

    The Batch must be the first member of the task's job.
    """
    cdef const int64_t[::1] order, cuts, leave_out
    cdef int n_threads
    order, cuts, leave_out, job.block_size, n_threads = plan
    job.tree, job.m = tree, queries.shape[0]
    if job.m == 0:
        return 0
    job.queries = &queries[0, 0]
    job.order = &order[0] if order is not None else NULL
    job.cuts = &cuts[0] if cuts is not None else NULL
    job.leave_out = &leave_out[0] if leave_out is not None else NULL
    cdef Py_ssize_t n_blocks = (
        cuts.shape[0] - 1 if job.cuts else (job.m - 1) // job.block_size + 1)
    job.workspace_size = (
        8 * (tree.d * BLOCK + spare) + 2 * (tree.depth + 2) * sizeof(Visit) + 191) // 64 * 64
    cdef char* memory = <char*>calloc(n_threads, job.workspace_size)
    if not memory:
        raise MemoryError
    job.workspaces = memory + -<size_t>memory % 64
    try:
        return run_tasks(task, job, n_blocks, n_threads)
    finally:
        free(memory)


cdef inline void load_block(
    Block* block, const BlockJob* job, Py_ssize_t index, int thread
) noexcept nogil:
    cdef Py_ssize_t start = job.cuts[index] if job.cuts else index * job.block_size, i
    cdef Py_ssize_t stop = (
        job.cuts[index + 1] if job.cuts else min(start + job.block_size, job.m))
    cdef char* workspace = job.workspaces + thread * job.workspace_size
    block.tree, block.size = job.tree, stop - start
    block.active = ~<uint64_t>0 >> (BLOCK - block.size)
    block.points = <double*>workspace
    block.spare = block.points + job.tree.d * BLOCK
    block.stack = <Visit*>(workspace + job.workspace_size - 64) - 2 * (job.tree.depth + 2)
    block.n_local_subtrees = block.max_local_size = 0
    block.has_leave_out = job.leave_out != NULL
    for i in range(block.size):
        block.rows[i] = job.order[start + i] if job.order else start + i
    if block.has_leave_out:
        for i in range(BLOCK):
            block.leave_out[i] = job.leave_out[block.rows[i]] if i < block.size else -1
    gather_columns(job.queries, block.rows, block.size, job.tree.d, block.points, BLOCK)


cdef inline Py_ssize_t first_vector(uint64_t active) noexcept nogil:
    """The `at` of the first vector that holds an active query."""
    return lowest_bit(active) & -LANES


cdef inline uint64_t without_vector(uint64_t active, Py_ssize_t at) noexcept nogil:
    """The active queries outside the vector at `at`."""
    return active & ~(<uint64_t>ALL_LANES << at)


cdef inline unsigned bits_at(uint64_t active, Py_ssize_t at) noexcept nogil:
    """The active queries of the vector at `at`, as a mask of its lanes."""
    return (active >> at) & ALL_LANES


cdef inline uint64_t queries_le(
    const Block* block, const double* values, const double* limits
) noexcept nogil:
    """The queries whose entry in `values` is at most their entry in `limits`."""
    cdef uint64_t chosen = 0
    cdef Py_ssize_t v
    for v in range((block.size + LANES - 1) // LANES):
        chosen |= <uint64_t>bits_le(load(values + v * LANES), load(limits + v * LANES)) << v * LANES
    return chosen


cdef inline uint64_t queries_at_most(
    const Block* block, const double* values, double limit
) noexcept nogil:
    """The queries whose entry in `values` is at most `limit`."""
    cdef uint64_t chosen = 0
    cdef Py_ssize_t v
    for v in range((block.size + LANES - 1) // LANES):
        chosen |= <uint64_t>bits_le(load(values + v * LANES), splat(limit)) << v * LANES
    return chosen


cdef inline uint64_t queries_leaving_out(
    const Block* block, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    """The queries whose left-out sample has a position in [start, stop)."""
    if not block.has_leave_out:
        return 0
    return queries_at_most(block, block.leave_out, stop - 1) & ~queries_at_most(
        block, block.leave_out, start - 1)
