# A *block* is a group of up to 64 nearby queries that walk the tree together. One task is one
# block.
#
# Within a block a query is known by its index, and a set of queries by a 64-bit mask. `active` is
# the set that an operation applies to. Per-query numbers are arrays of BLOCK, processed a vector at
# a time; `at` is the index of such a vector's first query.
from libc.stdint cimport int64_t, uint64_t

from checks cimport (
    ANY, check_at_least, check_equal, check_given, check_range, index_data, matrix_data,
)
from constants cimport BLOCK
from coordinates cimport gather_columns
from lanes cimport ALL_LANES, LANES, bits_le, cache_line, load, lowest_bit, splat
from nodes cimport TreeView
from parallel cimport run_tasks, task_t
from workspace cimport Workspace, Workspaces, allocate, take, take_bytes, workspace_at


cdef struct BlockJob:
    # A call's queries, and how they form blocks.
    const TreeView* tree
    const double* queries  # (m, d)
    const int64_t* order  # the rows of the queries, block after block; NULL for 0, 1, 2, ...
    const int64_t* cuts  # block i is order[cuts[i]:cuts[i + 1]]; NULL for equal blocks
    const int64_t* leave_out  # for each query, the position that it ignores, or -1; may be NULL
    bint any_left_out  # some entry of `leave_out` is not -1
    Py_ssize_t m, block_size, n_blocks
    int n_threads
    Workspaces workspaces


cdef struct Visit:
    # A node, and the queries that visit it.
    Py_ssize_t node
    uint64_t active


cdef struct Block:
    const TreeView* tree
    Py_ssize_t size  # the number of queries
    uint64_t active  # all of them
    double* points  # their coordinates: d columns of BLOCK
    # Pending visits. A depth-first walk holds at most one for each level and one more, which makes
    # depth + 2. The first that many are for `walk_local_subtrees`, and the rest for `walk`.
    Visit* stack
    bint has_leave_out
    cache_line aligned
    int64_t[BLOCK] rows  # each query's row in the call's arrays
    double[BLOCK] leave_out  # positions, as doubles so that vectors can compare them
    double[BLOCK] min_distance, max_distance  # to the node last given to `distances_to_box`
    # The subtrees that some queries have walked already; see `walk_local_subtrees`.
    Py_ssize_t n_local_subtrees, max_local_size
    Visit[BLOCK] local_subtrees


cdef inline int read_blocks(
    BlockJob* job, const TreeView* tree, const double[:, ::1] queries, blocks
) except -1:
    """Check and view the queries `(m, d)` and their `QueryBlocks`, which must outlive the job."""
    check_given("blocks", blocks is not None)
    cdef const int64_t[::1] order = blocks.order, cuts = blocks.cuts, leave_out = blocks.leave_out
    cdef Py_ssize_t m = queries.shape[0], i
    job.tree, job.queries, job.m = tree, matrix_data("queries", queries, m, tree.d), m
    job.block_size, job.n_threads = blocks.block_size, blocks.n_threads
    check_range("block_size", job.block_size, 1, BLOCK)
    job.order = index_data("order", order, m, 0, m - 1) if order is not None else NULL
    job.cuts, job.n_blocks = NULL, (m + job.block_size - 1) // job.block_size
    if cuts is not None:
        job.cuts, job.n_blocks = index_data("cuts", cuts, ANY, 0, m), cuts.shape[0] - 1
        check_at_least("The length of cuts", cuts.shape[0], 1)
        check_equal("The first of cuts", cuts[0], 0)
        check_equal("The last of cuts", cuts[job.n_blocks], m)
        for i in range(job.n_blocks):
            check_range("A step between cuts", cuts[i + 1] - cuts[i], 1, job.block_size)
    job.leave_out, job.any_left_out = NULL, False
    if leave_out is not None:
        job.leave_out = index_data("leave_out", leave_out, m, -1, tree.n - 1)
        for i in range(m):
            if job.leave_out[i] >= 0:
                job.any_left_out = True
                break
    return 0


cdef inline void take_block(
    Block* block, Workspace* workspace, const TreeView* tree
) noexcept nogil:
    block.points = take(workspace, tree.d * BLOCK)
    block.stack = <Visit*>take_bytes(workspace, 2 * (tree.depth + 2) * sizeof(Visit))


cdef inline int run_blocks(task_t task, BlockJob* job, Workspace measured) except -1:
    """Run `task` on each block. `job` must be the first member of the task's own job.

    `measured` is what a task takes from the workspace that `load_block` returns.
    """
    cdef Block block
    take_block(&block, &measured, job.tree)
    _memory = allocate(&job.workspaces, measured, job.n_threads, True)
    return run_tasks(task, job, job.n_blocks, job.n_threads)


cdef inline Workspace load_block(
    Block* block, const BlockJob* job, Py_ssize_t index, int thread
) noexcept nogil:
    """Load the queries of block `index`, and return the rest of the thread's workspace."""
    cdef Py_ssize_t start = job.cuts[index] if job.cuts else index * job.block_size, i
    cdef Py_ssize_t stop = (
        job.cuts[index + 1] if job.cuts else min(start + job.block_size, job.m))
    cdef Workspace workspace = workspace_at(&job.workspaces, thread)
    take_block(block, &workspace, job.tree)
    block.tree, block.size = job.tree, stop - start
    block.active = ~<uint64_t>0 >> (BLOCK - block.size)
    block.n_local_subtrees = block.max_local_size = 0
    block.has_leave_out = job.leave_out != NULL
    for i in range(block.size):
        block.rows[i] = job.order[start + i] if job.order else start + i
    if block.has_leave_out:
        for i in range(BLOCK):
            block.leave_out[i] = job.leave_out[block.rows[i]] if i < block.size else -1
    gather_columns(job.queries, block.rows, block.size, job.tree.d, block.points, BLOCK)
    return workspace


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


cdef inline Py_ssize_t left_out_index(
    const Block* block, int query, Py_ssize_t start
) noexcept nogil:
    """The position of the sample that a query leaves out, less `start`; negative for none."""
    return <Py_ssize_t>block.leave_out[query] - start if block.has_leave_out else -1


cdef inline uint64_t queries_leaving_out(
    const Block* block, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    """The queries whose left-out sample has a position in [start, stop)."""
    if not block.has_leave_out:
        return 0
    return queries_at_most(block, block.leave_out, stop - 1) & ~queries_at_most(
        block, block.leave_out, start - 1)
