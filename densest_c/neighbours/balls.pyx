"""The smallest closed ball around each query that holds k samples, for k-NN density estimates.

A sample is on the ball's *surface* if its distance is tied with the radius, and *inside* if it is
nearer. To *tally* a ball is to count and weigh both kinds.
"""
from libc.math cimport INFINITY, NAN
from libc.stdint cimport uint64_t

from blocks cimport Block, queries_le, queries_leaving_out
from checks cimport optional_matrix_data, vector_data
from constants cimport BLOCK
from lanes cimport LANES, bits_le, count_lanes, f64v, load, lowest_bit, splat, sum_of, where_bits
from nodes cimport size_of, view_of, weight_without
from parallel cimport task_t
from search_state cimport SearchJob, SearchState, distances_to_node, tied_above, tied_below
from workspace cimport empty_workspace

import numpy as np

from densest._compiled.records import Balls, Spacing

include "search.pxi"


cdef enum:  # the measures of a ball; the fields of `Balls` explain them
    INSIDE
    SURFACE  # each surface measure follows its inside one
    INSIDE_WEIGHT
    SURFACE_WEIGHT
    SPACING
    N_MEASURES


cdef struct BallJob:
    SearchJob search
    double* radii  # (m,)
    double* measures  # (m, N_MEASURES), zero at first; NULL to mark a ball that needs them by NaN
    bint any_measured  # some row of `measures` was written


cdef struct BallState:
    SearchState search
    double[BLOCK] surface_start  # reduced distances from here to `cutoff` are on the surface
    double[BLOCK][N_MEASURES] measures
    Py_ssize_t[BLOCK] surface_sample  # the lowest position on the surface, in any visiting order


cdef inline void tally_node(
    BallState* state, int query, Py_ssize_t node, Py_ssize_t left_out, bint on_surface
) noexcept nogil:
    """Add a node's samples, but for `left_out` (or -1), to the inside or to the surface."""
    cdef const SearchJob* job = state.search.job
    state.measures[query][INSIDE + on_surface] += size_of(job.blocks.tree, node) - (left_out >= 0)
    if job.weights:
        state.measures[query][INSIDE_WEIGHT + on_surface] += (
            job.node_weights[node] if left_out < 0
            else (
                weight_without(
                    job.blocks.tree, node, job.weights, job.node_weights[node], left_out)))
    if on_surface:
        state.surface_sample[query] = min(
            state.surface_sample[query], job.blocks.tree.nodes[node].start)


cdef uint64_t test_tally(Block* block, Py_ssize_t node, uint64_t active) noexcept nogil:
    """The walk's test: prune the nodes outside the ball, and add those wholly inside."""
    cdef BallState* state = <BallState*>block
    active = distances_to_node(&state.search, node, active, True)
    cdef uint64_t inside = active & ~queries_le(block, state.surface_start, block.max_distance)
    if inside:
        inside &= ~queries_leaving_out(
            block, block.tree.nodes[node].start, block.tree.nodes[node].stop)
    active &= ~inside
    while inside:
        tally_node(state, lowest_bit(inside), node, -1, False)
        inside &= inside - 1
    return active


cdef inline void tally_duplicates(
    SearchState* search, int query, Py_ssize_t node, Py_ssize_t left_out
) noexcept nogil:
    cdef BallState* state = <BallState*>search
    tally_node(
        state, query, node, left_out,
        search.block.min_distance[query] >= state.surface_start[query])


cdef inline void tally_row(
    SearchState* search, int query, const double* row, Py_ssize_t start, Py_ssize_t count
) noexcept nogil:
    cdef BallState* state = <BallState*>search
    cdef const double* weights = search.job.weights
    cdef f64v surface_start = splat(state.surface_start[query])
    cdef f64v surface_end = splat(search.cutoff[query])
    cdef f64v inside_weight = splat(0.0), part
    cdef Py_ssize_t v, n_inside = 0
    cdef unsigned within, surface
    for v in range((count + LANES - 1) // LANES):
        part = load(row + v * LANES)
        within = bits_le(part, surface_end)
        surface = within & bits_le(surface_start, part)
        n_inside += count_lanes(within ^ surface)
        if weights:
            part = load(weights + start + v * LANES)
            inside_weight = where_bits(within ^ surface, inside_weight + part, inside_weight)
        if surface:
            state.measures[query][SURFACE] += count_lanes(surface)
            state.measures[query][SURFACE_WEIGHT] += sum_of(where_bits(surface, part, splat(0.0)))
            state.surface_sample[query] = min(
                state.surface_sample[query], start + v * LANES + lowest_bit(surface))
    state.measures[query][INSIDE] += n_inside
    state.measures[query][INSIDE_WEIGHT] += sum_of(inside_weight)


cdef void tally_leaf(Block* block, Py_ssize_t node, uint64_t active) noexcept nogil:
    visit_leaf(<SearchState*>block, node, active, tally_row, tally_duplicates)


cdef void tally(BallState* state, uint64_t active) noexcept nogil:
    """Tally the balls of the active queries, whose radii are known."""
    cdef SearchState* search = &state.search
    cdef int query, column
    for query in range(search.block.size):
        if active >> query & 1:
            state.surface_start[query] = tied_below(search, query, search.radius[query])
            search.cutoff[query] = tied_above(search, query, search.radius[query])
            state.surface_sample[query] = search.block.tree.n
            for column in range(N_MEASURES):
                state.measures[query][column] = 0.0
    visit_samples(search, active, test_tally, tally_leaf, False, tally_row, tally_duplicates)


cdef void note_spacing(SearchState* search, uint64_t active) noexcept nogil:
    """Record the distance from a surface sample to the nearest different one.

    It counts only if the surface holds nothing but duplicates of that sample, or if the radius
    is 0. Rows that are all tied with the query need not be tied with each other.
    """
    cdef BallState* state = <BallState*>search
    cdef const double* radii = (<BallJob*>search.job).radii
    cdef int query
    while active:
        query = lowest_bit(active)
        active &= active - 1
        if search.radius[query] < INFINITY and (
                search.n_inside[query] == state.measures[query][SURFACE]
                or radii[search.block.rows[query]] == 0):
            state.measures[query][SPACING] = search.radius[query] * search.unit


cdef void write_measures(BallState* state, uint64_t active) noexcept nogil:
    cdef BallJob* job = <BallJob*>state.search.job
    cdef int query, column
    cdef double* out
    while active:
        query = lowest_bit(active)
        active &= active - 1
        out = job.measures + state.search.block.rows[query] * N_MEASURES
        for column in range(N_MEASURES):
            out[column] = state.measures[query][column]
        if not job.search.weights:
            out[INSIDE_WEIGHT], out[SURFACE_WEIGHT] = out[INSIDE], out[SURFACE]
    if not job.any_measured:
        job.any_measured = True


cdef void finish_balls(SearchState* search, uint64_t active) noexcept nogil:
    """Write the radii, and tally the balls that have ties or weights."""
    cdef BallState* state = <BallState*>search
    cdef BallJob* job = <BallJob*>search.job
    cdef Block* block = &search.block
    cdef uint64_t maybe_duplicates = 0
    cdef Py_ssize_t j
    cdef int query
    for query in range(block.size):
        if active >> query & 1:
            # A distance within the last bits of the coordinates is tied with 0.
            job.radii[block.rows[query]] = search.radius[query] * search.unit * (
                search.radius[query] > search.tie_tolerance[query])
    if not job.search.weights:  # without a tie, k - 1 samples are inside and one is on the surface
        active &= search.tied
    if not job.measures:
        while active:
            job.radii[block.rows[lowest_bit(active)]] = NAN
            active &= active - 1
    if not active:
        return
    tally(state, active)

    # A ball with an empty inside may hold just one point, many times over. Search again from a
    # sample on its surface, for the nearest different sample.
    for query in range(block.size):
        if active >> query & 1 and not state.measures[query][INSIDE] and (
                state.measures[query][SURFACE] > 1):
            maybe_duplicates |= <uint64_t>1 << query
            for j in range(block.tree.d):
                block.points[j * BLOCK + query] = block.tree.coordinates[
                    j * block.tree.stride + state.surface_sample[query]]
    if maybe_duplicates:
        search.skip_duplicates = True
        solve(search, maybe_duplicates, 0, False, note_spacing)
        search.skip_duplicates = False
    write_measures(state, active)


cdef void ball_task(void* job, Py_ssize_t index, int thread) noexcept nogil:
    cdef BallState state
    start_search(&state.search, <SearchJob*>job, index, thread)
    cdef bint uses_shells = state.search.job.k >= MIN_SHELL_K
    solve(&state.search, state.search.block.active, 0, uses_shells, finish_balls)


cdef void tally_task(void* job, Py_ssize_t index, int thread) noexcept nogil:
    cdef BallState state
    cdef SearchState* search = &state.search
    cdef int query
    start_search(search, <SearchJob*>job, index, thread)
    rescale(search, 0)
    for query in range(search.block.size):
        search.radius[query] = (<BallJob*>job).radii[search.block.rows[query]] / search.unit
    tally(&state, search.block.active)
    write_measures(&state, search.block.active)


cdef void write_spacing(SearchState* search, uint64_t active) noexcept nogil:
    """Write each query's number of duplicates, and its distance to the nearest other sample."""
    cdef BallJob* job = <BallJob*>search.job
    cdef int query
    while active:
        query = lowest_bit(active)
        active &= active - 1
        job.radii[search.block.rows[query]] = search.radius[query] * search.unit
        job.measures[search.block.rows[query] * N_MEASURES + SURFACE] = search.n_inside[query]


cdef void spacing_task(void* job, Py_ssize_t index, int thread) noexcept nogil:
    cdef SearchState search
    start_search(&search, <SearchJob*>job, index, thread)
    search.skip_duplicates = True
    solve(&search, search.block.active, 0, False, write_spacing)


cdef int run_balls(
    BallJob* job, task_t task, tree, metric, const double[:, ::1] queries, blocks, Py_ssize_t k,
    const double[::1] radii, double[:, ::1] measures,
) except -1:
    read_search(&job.search, view_of(tree), metric, queries, blocks, k)
    job.radii, job.any_measured = vector_data("radii", radii, queries.shape[0]), False
    job.measures = optional_matrix_data("measures", measures, queries.shape[0], N_MEASURES)
    return run_search(task, &job.search, empty_workspace())


cdef as_balls(radii, measures):
    return Balls(
        radius=radii, inside=measures[:, INSIDE], surface=measures[:, SURFACE],
        inside_weight=measures[:, INSIDE_WEIGHT], surface_weight=measures[:, SURFACE_WEIGHT],
        spacing=measures[:, SPACING])


def untied_radii(tree, metric, const double[:, ::1] queries, blocks, Py_ssize_t k):
    """The radii `(m,)` at `queries` `(m, d)`; NaN where a ball has ties or weights.

    Here and below, `metric` is a `SearchMetric` and `blocks` are `QueryBlocks`.
    """
    cdef BallJob job
    radii = np.empty(queries.shape[0])
    run_balls(&job, ball_task, tree, metric, queries, blocks, k, radii, None)
    return radii


def find_balls(tree, metric, const double[:, ::1] queries, blocks, Py_ssize_t k):
    """The `Balls` that hold k samples, around `queries` `(m, d)`."""
    cdef BallJob job
    cdef Py_ssize_t m = queries.shape[0], i
    cdef double* ball
    radii, measures = np.empty(m), np.zeros((m, N_MEASURES))
    run_balls(&job, ball_task, tree, metric, queries, blocks, k, radii, measures)
    if not job.any_measured:
        return Balls.untied(radii, k)
    if not job.search.weights:
        for i in range(m):
            ball = job.measures + i * N_MEASURES
            if ball[SURFACE] == 0.0:  # it has no tie, so it was not tallied
                ball[INSIDE] = ball[INSIDE_WEIGHT] = k - 1.0
                ball[SURFACE] = ball[SURFACE_WEIGHT] = 1.0
    return as_balls(radii, measures)


def tally_balls(tree, metric, const double[:, ::1] queries, blocks, const double[::1] radii):
    """The `Balls` of these `radii` `(m,)`, around `queries` `(m, d)`. Their spacing is 0."""
    cdef BallJob job
    measures = np.zeros((queries.shape[0], N_MEASURES))
    run_balls(&job, tally_task, tree, metric, queries, blocks, 1, radii, measures)
    return as_balls(np.array(radii), measures)


def find_spacing(tree, metric, const double[:, ::1] queries, blocks):
    """The `Spacing` of the samples at `queries` `(m, d)`."""
    cdef BallJob job
    distances, measures = np.empty(queries.shape[0]), np.zeros((queries.shape[0], N_MEASURES))
    run_balls(&job, spacing_task, tree, metric, queries, blocks, 1, distances, measures)
    return Spacing(n_duplicates=measures[:, SURFACE], distance=distances)
