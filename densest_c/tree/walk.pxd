# The one traversal: a block of nearby queries descends the tree together.
#
# A set of the block's queries is a bit mask, called `lanes`. What a walk computes is up to its
# two callbacks, and is kept in a struct whose first member is the Block.
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport calloc, free

from coordinates cimport gather
from lanes cimport (
    ALL_LANES, LANES, bits_le, cache_line, f64v, load, lowest_bit, splat, store, vabs, vmax,
)
from nodes cimport Node, TreeView, box_of, size_of
from parallel cimport run_tasks, task_t


cdef enum:
    BLOCK = 64  # queries in a block, at most

cdef enum Metric:  # Euclidean distances are kept squared
    EUCLIDEAN
    CHEBYSHEV
    MANHATTAN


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


# Returns the lanes that must look inside the node, having dealt with it for the others.
ctypedef uint64_t (*test_t)(Block* block, Py_ssize_t node, uint64_t lanes) noexcept nogil
ctypedef void (*leaf_t)(Block* block, Py_ssize_t node, uint64_t lanes) noexcept nogil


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
    for i in range(BLOCK if block.skipping else 0):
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


cdef inline double weight_of_copies(
    const TreeView* tree, Py_ssize_t node, const double* weights, double mass, Py_ssize_t skip
) noexcept nogil:
    """A node's `mass` without the sample at position `skip`, free of cancellation."""
    cdef Py_ssize_t i
    cdef double rest = 0.0
    if not weights:
        return mass - 1.0
    if 2.0 * weights[skip] <= mass:
        return mass - weights[skip]
    for i in range(tree.nodes[node].start, tree.nodes[node].stop):  # for one sample at most
        rest += weights[i] if i != skip else 0.0
    return rest


cdef inline f64v lengthen(f64v distance, f64v step, Metric metric) noexcept nogil:
    """Add a coordinate's difference. Boxes and points share this, so rounding is monotone."""
    if metric == EUCLIDEAN:
        return distance + step * step
    return vmax(distance, vabs(step)) if metric == CHEBYSHEV else distance + vabs(step)


cdef inline uint64_t measure_box(
    Block* block, Py_ssize_t node, uint64_t lanes, Metric metric, const double* scales,
    const double* slack, bint with_far, const double* reach,
) noexcept nogil:
    """Set the lanes' least (and greatest) distance to a node; return those within `reach`.

    Differences are multiplied by `scales`, and the box is widened by `slack`; either may be NULL.
    """
    cdef Py_ssize_t d = block.tree.d, at, j
    cdef const double* box = box_of(block.tree, node)
    cdef uint64_t left = lanes, within = 0
    cdef f64v near, far, below, above, gap, span
    while left:
        at = first_vector(left)
        left = without_vector(left, at)
        near = far = splat(0.0)
        for j in range(d):
            below = box[j] - load(block.points + j * BLOCK + at)
            above = load(block.points + j * BLOCK + at) - box[d + j]
            gap = vmax(vmax(below, above) - (slack[j] if slack else 0.0), splat(0.0))
            near = lengthen(near, gap * scales[j] if scales else gap, metric)
            if with_far:
                span = vmax(-below, -above)
                span = span + slack[j] if slack else span
                far = lengthen(far, span * scales[j] if scales else span, metric)
        store(block.near + at, near)
        if with_far:
            store(block.far + at, far)
        within |= <uint64_t>bits_le(near, load(reach + at)) << at
    return lanes & within


cdef inline bint right_is_nearer(
    const Block* block, const Node* node, Py_ssize_t lane
) noexcept nogil:
    cdef Py_ssize_t d = block.tree.d, j
    cdef const double* left = box_of(block.tree, node.left)
    cdef const double* right = left + 2 * d
    cdef double x, to_left, to_right, lead = 0.0
    for j in range(d):
        x = block.points[j * BLOCK + lane]
        to_left = max(max(left[j] - x, x - left[d + j]), 0.0)
        to_right = max(max(right[j] - x, x - right[d + j]), 0.0)
        lead += (to_left - to_right) * (to_left + to_right)
    return lead > 0.0


cdef inline void walk(
    Block* block, Py_ssize_t root, uint64_t lanes, test_t test, leaf_t leaf, bint nearest_first
) noexcept nogil:
    """Visit a subtree, less the lanes' homes."""
    cdef Frame* top = block.stack + block.tree.depth + 2
    cdef Frame* bottom = top
    cdef Py_ssize_t index = root, i, first
    cdef const Node* node
    while True:
        node = block.tree.nodes + index
        if node.stop - node.start <= block.largest_home:
            for i in range(block.n_homes):
                lanes &= ~block.homes[i].lanes if block.homes[i].node == index else lanes
        if lanes:
            lanes = test(block, index, lanes)
        if lanes and node.axis >= 0:
            first = nearest_first and right_is_nearer(block, node, lowest_bit(lanes))
            top[0] = Frame(node.left + 1 - first, lanes)
            top += 1
            index = node.left + first
            continue
        if lanes:
            leaf(block, index, lanes)
        if top == bottom:
            return
        top -= 1
        index, lanes = top.node, top.lanes


cdef inline void walk_homes(
    Block* block, uint64_t lanes, Py_ssize_t least_size, test_t test, leaf_t leaf
) noexcept nogil:
    """Let each lane first walk the smallest subtree of `least_size` that holds its query.

    That gives it a bound to prune with, however far the block's other queries are. The caller
    then walks the root, and must not let a lane take a node whole that holds its home.
    """
    cdef Frame* top = block.stack + 1
    cdef const Node* node
    cdef Py_ssize_t index, side
    cdef uint64_t left, part, staying
    block.n_homes = block.largest_home = 0
    block.stack[0] = Frame(0, lanes)
    while top != block.stack:
        top -= 1
        index, staying = top.node, top.lanes
        node = block.tree.nodes + index
        if node.axis >= 0:
            left = lanes_at_most(block, block.points + node.axis * BLOCK, node.split)
            for side in range(2):
                part = staying & (~left if side else left)
                if part and size_of(block.tree, node.left + side) >= least_size:
                    top[0] = Frame(node.left + side, part)
                    top += 1
                    staying &= ~part
        if staying:
            walk(block, index, staying, test, leaf, True)
            block.homes[block.n_homes] = Frame(index, staying)
            block.n_homes += 1
            block.largest_home = max(block.largest_home, node.stop - node.start)
