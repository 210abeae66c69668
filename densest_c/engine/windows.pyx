"""The count or the weight of the samples in a box around each query, exact at the edges."""
from libc.stdint cimport uint64_t

from lanes cimport (
    LANES, add_to, bits_le, f64v, first_lanes, load, lowest_bit, splat, store, sum_of, vabs, vmax,
    where_bits,
)
from nodes cimport COPIES, TreeView, box_of, size_of, view_of
from tile cimport CHUNK
from walk cimport (
    BLOCK, Batch, Block, bits_at, first_vector, lanes_skipping, load_block, run_blocks, walk,
    weight_of_copies, without_vector,
)


cdef struct Job:
    Batch batch
    const double* half_widths
    const double* weights  # by position; NULL to count
    const double* masses  # by node
    double* out


cdef struct State:
    Block block
    const Job* job
    double[BLOCK] totals
    double[BLOCK * LANES] partial  # a vector for each lane, summed at the end
    uint64_t* crossing  # for each column, the lanes whose window ends inside the last node tested


cdef uint64_t test_node(Block* block, Py_ssize_t node, uint64_t lanes) noexcept nogil:
    # Rounded differences are monotone, so these tests agree with those of the points.
    cdef State* state = <State*>block
    cdef const TreeView* tree = block.tree
    cdef const double* box = box_of(tree, node)
    cdef uint64_t left, touching, covering, covering_all = lanes
    cdef Py_ssize_t d = tree.d, j, at
    cdef f64v half, above_low, below_high
    for j in range(d):
        half = splat(state.job.half_widths[j])
        touching = covering = 0
        for at in range((block.size + LANES - 1) // LANES):
            above_low = load(block.points + j * BLOCK + at * LANES) - box[j]
            below_high = box[d + j] - load(block.points + j * BLOCK + at * LANES)
            touching |= <uint64_t>bits_le(vmax(-above_low, -below_high), half) << at * LANES
            covering |= <uint64_t>bits_le(vmax(above_low, below_high), half) << at * LANES
        lanes &= touching
        if not lanes:
            return 0
        covering_all &= covering
        state.crossing[j] = ~covering
    if not covering_all:
        return lanes
    covering_all &= ~lanes_skipping(block, tree.nodes[node].start, tree.nodes[node].stop)
    cdef f64v mass = splat(state.job.masses[node] if state.job.weights else size_of(tree, node))
    left = covering_all
    while left:
        at = first_vector(left)
        left = without_vector(left, at)
        add_to(state.totals + at, where_bits(bits_at(covering_all, at), mass, splat(0.0)))
    return lanes & ~covering_all


cdef inline void add_chunk(
    State* state, uint64_t lanes, Py_ssize_t start, Py_ssize_t n_vectors, const double* weights,
    const Py_ssize_t* axes, Py_ssize_t n_axes,
) noexcept nogil:
    cdef const TreeView* tree = state.block.tree
    cdef const double* half_widths = state.job.half_widths
    cdef Py_ssize_t lane, v, i, j
    cdef f64v total, beyond, excess = splat(0.0)
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        total = load(state.partial + lane * LANES)
        for v in range(n_vectors):
            for i in range(n_axes):
                j = axes[i]
                beyond = vabs(
                    load(tree.keys + j * tree.stride + start + v * LANES)
                    - state.block.points[j * BLOCK + lane]) - half_widths[j]
                excess = vmax(excess, beyond) if i else beyond
            total = where_bits(
                bits_le(excess, splat(0.0)), total + load(weights + v * LANES), total)
        store(state.partial + lane * LANES, total)


cdef void add_leaf(Block* block, Py_ssize_t node, uint64_t lanes) noexcept nogil:
    cdef State* state = <State*>block
    cdef const Job* job = state.job
    cdef const TreeView* tree = block.tree
    cdef Py_ssize_t start = tree.nodes[node].start, stop = tree.nodes[node].stop
    cdef Py_ssize_t n_axes = 0, j, v, count, n_vectors, lane, own
    cdef double[CHUNK] weights
    cdef double kept
    cdef uint64_t skipping
    if tree.nodes[node].axis == COPIES:  # only lanes that leave one of them out come here
        while lanes:
            lane = lowest_bit(lanes)
            lanes &= lanes - 1
            state.totals[lane] += weight_of_copies(
                tree, node, job.weights, job.masses[node] if job.weights else stop - start,
                <Py_ssize_t>block.skips[lane])
        return

    # Most leaves lie across one side of the windows, and need only that column.
    cdef Py_ssize_t* axes = <Py_ssize_t*>block.spare
    axes[0] = 0
    for j in range(tree.d):
        if state.crossing[j] & lanes:
            axes[n_axes] = j
            n_axes += 1
    while start < stop:
        count = min(<Py_ssize_t>CHUNK, stop - start)
        n_vectors = (count + LANES - 1) // LANES
        for v in range(n_vectors):
            store(weights + v * LANES, where_bits(
                first_lanes(count - v * LANES),
                load(job.weights + start + v * LANES) if job.weights else splat(1.0), splat(0.0)))
        skipping = lanes & lanes_skipping(block, start, start + count)
        if n_axes <= 1:
            add_chunk(state, lanes & ~skipping, start, n_vectors, weights, axes, 1)
        elif n_axes == 2:
            add_chunk(state, lanes & ~skipping, start, n_vectors, weights, axes, 2)
        else:
            add_chunk(state, lanes & ~skipping, start, n_vectors, weights, axes, n_axes)
        while skipping:
            own = <Py_ssize_t>block.skips[lowest_bit(skipping)] - start
            kept, weights[own] = weights[own], 0.0
            add_chunk(state, skipping & -skipping, start, n_vectors, weights, axes, max(n_axes, 1))
            weights[own] = kept
            skipping &= skipping - 1
        start += CHUNK


cdef void window_task(void* job, Py_ssize_t index, int thread) noexcept nogil:
    cdef State state
    cdef Py_ssize_t lane
    state.job = <const Job*>job
    load_block(&state.block, &state.job.batch, index, thread)
    state.crossing = <uint64_t*>state.block.spare + state.block.tree.d
    for lane in range(BLOCK):
        state.totals[lane] = 0.0
    for lane in range(state.block.size):
        store(state.partial + lane * LANES, splat(0.0))
    walk(&state.block, 0, state.block.lanes, test_node, add_leaf, False)
    for lane in range(state.block.size):
        state.job.out[state.block.rows[lane]] = (
            state.totals[lane] + sum_of(load(state.partial + lane * LANES)))


def window_sums(
    tree, const double[::1] half_widths, const double[::1] weights, const double[::1] masses,
    const double[:, ::1] queries, plan, double[::1] out,
):
    """Fill `out`. `weights` (by position, padded) and `masses` (by node) are None to count."""
    cdef Job job
    job.half_widths, job.out = &half_widths[0], &out[0] if out.shape[0] else NULL
    job.weights = &weights[0] if weights is not None else NULL
    job.masses = &masses[0] if masses is not None else NULL
    run_blocks(window_task, &job.batch, view_of(tree), queries, plan, 2 * queries.shape[1])
