"""The count or the weight of the samples in a box (a Parzen window) around each query.

A window has 2d *sides*, each an upper limit: side j on -x[j], and side d + j on x[j]. Rounded
subtraction is monotone, so `abs(query - x) <= half_width` is exactly equivalent to two comparisons
with suitable limits. A side *crosses* a node if it cuts through the node's box, and a leaf's
samples are compared only with those sides. Counts compare keys first; see `window_keys.pxd`.
"""
from libc.stdint cimport int16_t, int64_t, uint64_t
from libc.string cimport memcpy

from blocks cimport (
    Block, BlockJob, bits_at, load_block, queries_leaving_out, read_blocks, run_blocks,
)
from checks cimport check_axis, vector_data
from constants cimport BLOCK
from coordinates cimport range_and_mean
from lanes cimport (
    LANES, add_to, add_where_le, bits_le, cache_line, f64v, load, lowest_bit, round_up, splat,
    store, sum_of, vmax, where_bits,
)
from narrow_lanes cimport splat_i32
from nodes cimport DUPLICATES, TreeView, box_of, position_data, size_of, view_of, weight_without
from parallel cimport run_tasks
from walk cimport walk
from window_keys cimport (
    KEY_LANES, KEY_STRIP, KEY_VECTORS, OUTSIDE, KeyComparison, copy_keys, count_strip, counted,
    write_keys,
)
from workspace cimport Workspace, empty_workspace, take, take_bytes

import numpy as np


cdef enum:
    VECTORS = 8
    STRIP = VECTORS * LANES  # samples that are held in registers and compared at a time


cdef struct WindowJob:
    BlockJob blocks
    const double* half_widths  # (d,)
    const double* weights  # by position, padded; NULL to count
    const double* node_weights  # by node: the sum of its weights
    const int16_t* keys  # (d, n + KEY_LANES), by position; NULL to compare the numbers
    double* out  # (m,)


cdef struct WindowState:
    Block block
    const WindowJob* job
    double* limits  # 2d columns of BLOCK: each side of each query's window
    double* min_limits  # (2d,): over the block's queries
    double* max_limits
    Py_ssize_t n_crossing
    int64_t* crossing  # the sides that cross the node last tested, for some query
    double* columns  # for each crossing side, a strip of the samples' x[j] or -x[j]
    double common_total  # of the nodes that are inside every query's window
    cache_line aligned
    double[STRIP] weights  # of the strip, and 0 past its end
    double[BLOCK] totals  # for each query, of the other nodes that are wholly inside
    double[BLOCK * LANES] partial  # for each query, a vector of sums over single samples
    KeyComparison keys


cdef inline double next_up(double x) noexcept nogil:
    """nextafter(x, INFINITY) for a finite x, without a library call."""
    cdef int64_t bits
    if x == 0.0:
        return 5e-324
    memcpy(&bits, &x, 8)
    bits += 1 if bits >= 0 else -1
    memcpy(&x, &bits, 8)
    return x


cdef inline double limit_of(double point, double half_width) noexcept nogil:
    """The largest x for which x - query rounds to at most half_width."""
    # Differences round down until half an ulp past the width, so this is off by a few ulps at most.
    cdef double x = (point + half_width) + 0.5 * (next_up(half_width) - half_width)
    while not x - point <= half_width:
        x = -next_up(-x)
    while next_up(x) - point <= half_width:
        x = next_up(x)
    return x


cdef inline uint64_t queries_reaching(
    const WindowState* state, Py_ssize_t side, double x
) noexcept nogil:
    """The queries whose limit on this side is at least x."""
    cdef uint64_t chosen = 0
    cdef Py_ssize_t v
    for v in range(BLOCK // LANES):
        chosen |= <uint64_t>bits_le(
            splat(x), load(state.limits + side * BLOCK + v * LANES)) << v * LANES
    return chosen


cdef uint64_t test_node(Block* block, Py_ssize_t node, uint64_t active) noexcept nogil:
    """The walk's test: prune the node or add it whole where possible, and set `crossing`."""
    cdef WindowState* state = <WindowState*>block
    cdef const TreeView* tree = block.tree
    cdef const double* box = box_of(tree, node)
    cdef Py_ssize_t d = tree.d, n_crossing = 0, i, j, side, at
    cdef bint is_outside = False
    for j in range(d):  # first for the whole block at once
        is_outside |= (-box[d + j] > state.max_limits[j]) | (box[j] > state.max_limits[d + j])
        state.crossing[n_crossing] = j
        n_crossing += -box[j] > state.min_limits[j]
        state.crossing[n_crossing] = d + j
        n_crossing += box[d + j] > state.min_limits[d + j]
    if is_outside:
        return 0
    cdef uint64_t enclosing = active, covering
    state.n_crossing = 0
    for i in range(n_crossing):
        side = state.crossing[i]
        active &= queries_reaching(state, side, -box[d + side] if side < d else box[side - d])
        covering = queries_reaching(state, side, -box[side] if side < d else box[side])
        enclosing &= covering
        state.crossing[state.n_crossing] = side
        state.n_crossing += active & ~covering != 0
    enclosing &= ~queries_leaving_out(block, tree.nodes[node].start, tree.nodes[node].stop)
    cdef double mass = state.job.node_weights[node] if state.job.weights else size_of(tree, node)
    if enclosing == block.active:
        state.common_total += mass
    elif enclosing:
        for i in range(BLOCK // LANES):
            at = i * LANES
            add_to(state.totals + at, where_bits(bits_at(enclosing, at), splat(mass), splat(0.0)))
    return active & ~enclosing


cdef inline void add_strip(
    WindowState* state, uint64_t active, int width, Py_ssize_t n_sides
) noexcept nogil:
    """Add the weights of `width` vectors of samples, where they are within `n_sides` limits."""
    cdef f64v[VECTORS] weights, first, excess
    cdef f64v[2] totals
    cdef f64v limit
    cdef const double* columns = state.columns
    cdef const double* limits = state.limits
    cdef const int64_t* sides = state.crossing
    cdef Py_ssize_t query, i, v
    for v in range(width):
        weights[v], first[v] = load(state.weights + v * LANES), load(columns + v * LANES)
    while active:
        query = lowest_bit(active)
        active &= active - 1
        limit = splat(limits[sides[0] * BLOCK + query])
        for v in range(width):
            excess[v] = first[v] - limit if n_sides > 1 else first[v]
        for i in range(1, n_sides):
            limit = splat(limits[sides[i] * BLOCK + query])
            for v in range(width):
                excess[v] = vmax(excess[v], load(columns + i * STRIP + v * LANES) - limit)
        totals[0], totals[1] = load(state.partial + query * LANES), splat(0.0)
        for v in range(width):
            totals[v % 2] = add_where_le(
                excess[v], splat(0.0) if n_sides > 1 else limit, totals[v % 2], weights[v])
        store(state.partial + query * LANES, totals[0] + totals[1])


cdef inline void add_vectors(WindowState* state, uint64_t active, int width) noexcept nogil:
    """`add_strip`, specialised for up to three crossing sides."""
    if state.n_crossing == 1:
        add_strip(state, active, width, 1)
    elif state.n_crossing == 2:
        add_strip(state, active, width, 2)
    elif state.n_crossing == 3:
        add_strip(state, active, width, 3)
    else:
        add_strip(state, active, width, max(state.n_crossing, 4))


cdef void add_samples(WindowState* state, uint64_t active, Py_ssize_t count) noexcept nogil:
    """Add the strip's first `count` samples, in a loop that is specialised for their number."""
    if count > 6 * LANES:
        add_vectors(state, active, 8)
    elif count > 4 * LANES:
        add_vectors(state, active, 6)
    elif count > 2 * LANES:
        add_vectors(state, active, 4)
    else:
        add_vectors(state, active, 2)


cdef inline void add_duplicates(
    WindowState* state, Py_ssize_t node, uint64_t active
) noexcept nogil:
    """Add a leaf of equal samples. Only queries that leave one of them out get this far."""
    cdef const WindowJob* job = state.job
    cdef double mass = job.node_weights[node] if job.weights else size_of(job.blocks.tree, node)
    cdef int query
    while active:
        query = lowest_bit(active)
        active &= active - 1
        state.totals[query] += weight_without(
            job.blocks.tree, node, job.weights, mass, <Py_ssize_t>state.block.leave_out[query])


cdef void compare_numbers(
    WindowState* state, uint64_t active, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    """Add the samples at these positions, which are in the node last tested."""
    cdef Block* block = &state.block
    cdef const double* weights = state.job.weights
    cdef const TreeView* tree = block.tree
    cdef Py_ssize_t d = tree.d, i, v, side, count, left_out
    cdef const double* coordinates
    cdef double kept
    cdef uint64_t leaving_out
    while start < stop:
        count = min(<Py_ssize_t>STRIP, stop - start)
        for i in range(state.n_crossing):
            side = state.crossing[i]
            coordinates = tree.coordinates + (side if side < d else side - d) * tree.stride + start
            for v in range(VECTORS):
                store(
                    state.columns + i * STRIP + v * LANES,
                    load(coordinates + v * LANES) * (-1.0 if side < d else 1.0))
        for v in range(VECTORS):
            store(state.weights + v * LANES, where_bits(
                bits_at(~<uint64_t>0 >> (64 - count), v * LANES),
                load(weights + start + v * LANES) if weights else splat(1.0), splat(0.0)))
        leaving_out = active & queries_leaving_out(block, start, start + count)
        add_samples(state, active & ~leaving_out, count)
        while leaving_out:
            left_out = <Py_ssize_t>block.leave_out[lowest_bit(leaving_out)] - start
            kept, state.weights[left_out] = state.weights[left_out], 0.0
            add_samples(state, leaving_out & -leaving_out, count)
            state.weights[left_out] = kept
            leaving_out &= leaving_out - 1
        start += STRIP


cdef inline void compare_keys(WindowState* state, Py_ssize_t node, uint64_t active) noexcept nogil:
    """Count a leaf's samples by their keys, and by their numbers where that leaves a doubt."""
    cdef const TreeView* tree = state.block.tree
    cdef KeyComparison* keys = &state.keys
    cdef const double* box = box_of(tree, node)
    cdef Py_ssize_t start = tree.nodes[node].start, stop = tree.nodes[node].stop, d = tree.d
    cdef Py_ssize_t n_sides = state.n_crossing, i, j, side, count
    cdef uint64_t undecided
    for i in range(n_sides):
        side = state.crossing[i]
        j = side if side < d else side - d
        write_keys(
            state.limits + side * BLOCK, state.block.size, -1.0 if side < d else 1.0, box[j],
            box[d + j], keys.limits + i * BLOCK)
        copy_keys(keys.limits + i * BLOCK, BLOCK, side < d, keys.limits + i * BLOCK)
    while start < stop:
        count = min(<Py_ssize_t>KEY_STRIP, stop - start)
        for i in range(n_sides):
            side = state.crossing[i]
            j = side if side < d else side - d
            copy_keys(
                state.job.keys + j * (tree.n + KEY_LANES) + start, count, side < d,
                keys.samples + i * KEY_STRIP)
        for i in range(count, round_up(count, KEY_VECTORS * KEY_LANES)):
            keys.samples[i] = OUTSIDE
        if n_sides == 1:
            undecided = count_strip(keys, active, count, 1)
        elif n_sides == 2:
            undecided = count_strip(keys, active, count, 2)
        else:
            undecided = count_strip(keys, active, count, n_sides)
        if undecided:
            compare_numbers(state, undecided, start, start + count)
        start += count


cdef void add_leaf(Block* block, Py_ssize_t node, uint64_t active) noexcept nogil:
    cdef WindowState* state = <WindowState*>block
    if block.tree.nodes[node].axis == DUPLICATES:
        add_duplicates(state, node, active)
    elif state.job.keys:
        compare_keys(state, node, active)
    else:
        if not state.n_crossing:  # the leaf is wholly inside, but holds a row to leave out
            state.n_crossing, state.crossing[0] = 1, 0
        compare_numbers(state, active, block.tree.nodes[node].start, block.tree.nodes[node].stop)


cdef inline void take_window(WindowState* state, Workspace* workspace, Py_ssize_t d) noexcept nogil:
    state.limits = take(workspace, 2 * d * BLOCK + LANES)  # `range_and_mean` reads past the end
    state.min_limits = take(workspace, 2 * d)
    state.max_limits = take(workspace, 2 * d)
    state.crossing = <int64_t*>take_bytes(workspace, 2 * d * sizeof(int64_t))
    state.columns = take(workspace, 2 * d * STRIP)
    state.keys.samples = <int16_t*>take_bytes(workspace, 2 * d * KEY_STRIP * sizeof(int16_t))
    state.keys.limits = <int16_t*>take_bytes(workspace, 2 * d * BLOCK * sizeof(int16_t))


cdef void window_task(void* pointer, Py_ssize_t index, int thread) noexcept nogil:
    cdef const WindowJob* job = <const WindowJob*>pointer
    cdef WindowState state
    cdef Block* block = &state.block
    cdef Py_ssize_t d = job.blocks.tree.d, query, side, j
    cdef double point
    cdef Workspace workspace = load_block(block, &job.blocks, index, thread)
    take_window(&state, &workspace, d)
    state.job, state.common_total = job, 0.0
    for side in range(2 * d):
        j = side if side < d else side - d
        for query in range(block.size):
            point = block.points[j * BLOCK + query]
            state.limits[side * BLOCK + query] = limit_of(
                -point if side < d else point, job.half_widths[j])
        range_and_mean(
            state.limits + side * BLOCK, block.size, state.min_limits + side,
            state.max_limits + side)
    for query in range(BLOCK):
        state.totals[query] = 0.0
    for query in range(block.size):
        store(state.partial + query * LANES, splat(0.0))
        state.keys.counts[query] = splat_i32(0)
    walk(block, 0, block.active, test_node, add_leaf, False)
    for query in range(block.size):
        job.out[block.rows[query]] = (
            state.common_total + state.totals[query] + sum_of(load(state.partial + query * LANES))
            + counted(&state.keys, query))


cdef struct KeyJob:
    const TreeView* tree
    const int64_t* leaves
    int16_t* keys


cdef void key_task(void* pointer, Py_ssize_t task, int thread) noexcept nogil:
    cdef KeyJob* job = <KeyJob*>pointer
    cdef const TreeView* tree = job.tree
    cdef Py_ssize_t node = job.leaves[task], start = tree.nodes[node].start, count, j
    cdef const double* box = box_of(tree, node)
    cdef int16_t[KEY_STRIP] keys  # whole vectors would overwrite the next leaf's
    while start < tree.nodes[node].stop:
        count = min(<Py_ssize_t>KEY_STRIP, tree.nodes[node].stop - start)
        for j in range(tree.d):
            write_keys(
                tree.coordinates + j * tree.stride + start, count, 1.0, box[j], box[tree.d + j],
                keys)
            memcpy(job.keys + j * (tree.n + KEY_LANES) + start, keys, count * sizeof(int16_t))
        start += count


def sample_keys(tree, int n_threads):
    """The keys of a tree's samples, for `window_sums`."""
    cdef const TreeView* view = view_of(tree)
    cdef const int64_t[::1] leaves = tree.leaves().nodes
    result = np.zeros((view.d, view.n + KEY_LANES), np.int16)
    cdef int16_t[:, ::1] keys = result
    cdef KeyJob job = KeyJob(view, &leaves[0], &keys[0, 0])
    run_tasks(key_task, &job, leaves.shape[0], n_threads)
    return result


def window_sums(
    tree, const double[::1] half_widths, const double[::1] weights, const double[::1] node_weights,
    const int16_t[:, ::1] keys, const double[:, ::1] queries, blocks, double[::1] out,
):
    """Write the weight in the window around each of `queries` `(m, d)` to `out` `(m,)`.

    `half_widths` is `(d,)`. `weights` are by position and padded, and `node_weights` are their
    sums by node; both are None to count the samples. `keys` speed up a count that leaves nothing
    out, and may be None.
    """
    cdef const TreeView* view = view_of(tree)
    cdef WindowJob job
    read_blocks(&job.blocks, view, queries, blocks)
    job.half_widths = vector_data("half_widths", half_widths, view.d)
    job.out = vector_data("out", out, job.blocks.m)
    job.weights = position_data("weights", weights, view)
    if job.weights:
        job.node_weights = vector_data("node_weights", node_weights, view.n_nodes)
    job.keys = NULL
    if keys is not None:
        check_axis("keys", 0, keys.shape[0], view.d)
        check_axis("keys", 1, keys.shape[1], view.n + KEY_LANES)
        if not (job.weights or job.blocks.any_left_out):
            job.keys = &keys[0, 0]
    cdef WindowState state
    cdef Workspace measured = empty_workspace()
    take_window(&state, &measured, view.d)
    run_blocks(window_task, &job.blocks, measured)
