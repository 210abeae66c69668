"""Kernel sums over the tree: which nodes to skip, to add whole, or to add pair by pair."""
from libc.float cimport DBL_EPSILON, DBL_MAX
from libc.math cimport INFINITY, M_LN2, M_LOG2E, NAN, exp, fabs
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from blocks cimport (
    BLOCK, Batch, Block, bits_at, first_vector, lanes_at_most, lanes_skipping, load_block,
    run_blocks, without_vector,
)
from coordinates cimport whiten, whitening_of
from distances cimport EUCLIDEAN, measure_box
from dot_products cimport centre_queries, place_dots, room_for_dots
from expansions cimport add_copies, add_summary, find_moments
from lanes cimport (
    LANES, add_to, bits_le, f64v, load, lowest_bit, splat, store, vabs, vmax, vsqrt, where_bits,
    where_le,
)
from leaf_sums cimport add_chunk
from nodes cimport COPIES, TreeView, box_of, view_of
from parallel cimport run_tasks
from sum_state cimport (
    EDGES, EXPONENTIAL, GAUSSIAN, NO_SUMMARY, QUADRATIC, Form, Model, Sum, SumJob, Summary,
)
from tile cimport CHUNK, fill_ramp
from vector_math cimport vexp2, vlog2
from walk cimport walk, walk_homes

import numpy as np


cdef inline void add_mass(Sum* state, Py_ssize_t node, uint64_t lanes) noexcept nogil:
    cdef Py_ssize_t at
    while lanes:
        at = first_vector(lanes)
        add_to(state.total + at, where_bits(
            bits_at(lanes, at), splat(state.model.masses[node]), splat(0.0)))
        lanes = without_vector(lanes, at)


cdef inline uint64_t negligible(Sum* state, Py_ssize_t node, uint64_t lanes) noexcept nogil:
    """The lanes that may skip a node of an unbounded kernel.

    Half of the allowed error is shared out by mass. The other half is a purse, of which a node
    may take a sixteenth of what is left. Totals only grow, so an early decision stays valid.
    """
    cdef const Model* model = state.model
    cdef double mass = model.masses[node], share = mass / model.masses[0]
    cdef double stretch = model.least_stretches[node] if model.stretches else 1.0
    # Where an exponent is so large that its rounding dwarfs the weights, only the least counts.
    stretch *= 1.0 + 64.0 * DBL_EPSILON
    cdef double log_mass = model.log_masses[node] + 1e-3  # covers the error of the cubic below
    cdef uint64_t skipped = 0
    cdef Py_ssize_t at
    cdef f64v exponent, bound, half
    cdef unsigned bits, by_mass
    while lanes:
        at = first_vector(lanes)
        exponent = load(state.block.near + at) * stretch
        exponent = vsqrt(exponent) if model.form == EXPONENTIAL else exponent
        bound = vexp2(load(state.shift + at) - exponent + log_mass, 3)
        half = vmax(load(state.total + at), load(state.floor + at)) * (0.5 * model.pruning)
        by_mass = bits_le(bound, vmax(half * share, splat(1e-306)))
        bits = bits_at(lanes, at) & (by_mass | bits_le(bound * 16.0, half - load(state.spent + at)))
        add_to(state.spent + at, where_bits(bits & ~by_mass, bound, splat(0.0)))
        skipped |= <uint64_t>bits << at
        lanes = without_vector(lanes, at)
    return skipped


cdef uint64_t test_unbounded(Block* block, Py_ssize_t node, uint64_t lanes) noexcept nogil:
    cdef Sum* state = <Sum*>block
    lanes = measure_box(block, node, lanes, EUCLIDEAN, NULL, state.slack, False, state.reach)
    return lanes & ~negligible(state, node, lanes)


cdef uint64_t test_whole(Block* block, Py_ssize_t node, uint64_t lanes) noexcept nogil:
    """The test for every sum that can take a node whole."""
    cdef Sum* state = <Sum*>block
    cdef const Model* model = state.model
    cdef bint compact = model.form != GAUSSIAN and model.form != EXPONENTIAL
    cdef double least = model.least_stretches[node] if model.stretches else 1.0
    cdef double most = model.most_stretches[node] if model.stretches else 1.0
    cdef uint64_t within = measure_box(
        block, node, lanes, EUCLIDEAN, NULL, state.slack, True, state.reach)
    if compact:
        within &= lanes_at_most(block, block.near, (1.0 + 4.0 * DBL_EPSILON) / least)
    else:
        within &= ~negligible(state, node, within)
    if model.cumulative:  # what is left out is a tail: below the query, it is a tail short of 1
        add_mass(
            state, node,
            lanes & ~within & ~lanes_at_most(block, block.points, box_of(block.tree, node)[1]))
    if not within:
        return 0
    cdef uint64_t whole = within
    if compact:
        whole &= lanes_at_most(block, block.far, 1.0 / most)
    if whole:
        whole &= ~lanes_skipping(block, block.tree.nodes[node].start, block.tree.nodes[node].stop)
    if model.form == QUADRATIC and model.power == 0 and not model.cumulative:
        add_mass(state, node, whole)
        return within & ~whole
    if whole and model.summary != NO_SUMMARY and not state.slack:
        within &= ~add_summary(state, node, whole)
    return within


cdef void add_leaf(Block* block, Py_ssize_t node, uint64_t lanes) noexcept nogil:
    cdef Sum* state = <Sum*>block
    cdef const Model* model = state.model
    cdef Py_ssize_t start = block.tree.nodes[node].start, stop = block.tree.nodes[node].stop
    if block.tree.nodes[node].axis == COPIES and model.masses[node] > 1e-280 and (
            not model.stretches or model.least_stretches[node] == model.most_stretches[node]):
        add_copies(state, node, lanes)
        return
    while start < stop:
        add_chunk(state, lanes, start, min(<Py_ssize_t>CHUNK, stop - start))
        start += CHUNK


cdef inline void largest_coordinates(
    const Sum* state, const double* points, double* out
) noexcept nogil:
    cdef Py_ssize_t v, j
    cdef f64v largest
    for v in range((state.block.size + LANES - 1) // LANES):
        largest = splat(0.0)
        for j in range(state.tile.d):
            largest = vmax(largest, vabs(load(points + j * BLOCK + v * LANES)))
        store(out + v * LANES, largest)


cdef inline void widen_boxes(Sum* state) noexcept nogil:
    """Bound the error of the keys near the anchor, column by column."""
    cdef const Model* model = state.model
    cdef Py_ssize_t d = state.tile.d, j, k
    cdef double size
    state.slack = state.rows_in + 2 * d * BLOCK
    for j in range(d):
        size = 0.0
        for k in range(j + 1):
            size += fabs(model.whitening.matrix[j * d + k]) * min(
                fabs(state.dots.anchor[k] - model.centre[k]), 1e308)
        state.slack[j] = 2 * (d + 2) * DBL_EPSILON * min(size, 1e308) + model.key_error


cdef void sum_lanes(Sum* state, uint64_t lanes) noexcept nogil:
    cdef Block* block = &state.block
    block.n_homes = block.largest_home = 0
    if block.tree.n_nodes == 1:
        add_leaf(block, 0, lanes)
    elif state.model.shifted and (state.model.summary == NO_SUMMARY or state.slack):
        walk_homes(block, lanes, 2, test_unbounded, add_leaf)
        walk(block, 0, lanes, test_unbounded, add_leaf, True)
    else:
        walk(block, 0, lanes, test_whole, add_leaf, state.model.form == GAUSSIAN)


cdef inline void start_sum(Sum* state, const SumJob* job) noexcept nogil:
    cdef const Model* model = job.model
    cdef Py_ssize_t d = job.batch.tree.d, lane, j
    cdef double* spare = state.block.spare
    state.job, state.model, state.slack = job, model, NULL
    state.tile.d, state.tile.scales, state.tile.rows = d, NULL, state.rows
    place_dots(&state.dots, spare, d)
    state.rows_in, state.uses_dots = spare + room_for_dots(d), False
    state.gradients = state.rows_in + d * BLOCK if job.gradients else NULL
    for lane in range((state.block.size + LANES - 1) // LANES * LANES):
        state.total[lane] = state.spent[lane] = state.floor[lane] = 0.0
        state.shift[lane] = INFINITY if model.shifted else 0.0
        state.reach[lane] = DBL_MAX
        if job.gradients:
            for j in range(d):
                state.gradients[j * BLOCK + lane] = 0.0
    if job.log_floors and model.shifted:
        for lane in range(state.block.size):
            state.shift[lane] = (job.log_unit - job.log_floors[state.block.rows[lane]]) * M_LOG2E
            state.floor[lane] = 1.0 if state.shift[lane] < INFINITY else 0.0
    memcpy(state.rows_in, state.block.points, d * BLOCK * sizeof(double))
    whiten(
        model.whitening, model.centre, state.rows_in, state.block.points, state.block.size, d,
        BLOCK)


cdef inline void finish_sum(Sum* state) noexcept nogil:
    cdef const SumJob* job = state.job
    cdef Py_ssize_t d = state.tile.d, v, lane, j, row
    cdef double[BLOCK] logs
    cdef f64v total, value
    for v in range((state.block.size + LANES - 1) // LANES):
        total = load(state.total + v * LANES)
        # The factor lifts a subnormal total into the range of the logarithm.
        value = (vlog2(total * 18446744073709551616.0) - 64.0 - load(state.shift + v * LANES))
        store(logs + v * LANES, where_le(
            total, splat(0.0), splat(-INFINITY), value * M_LN2 + (job.log_unit + job.log_scale)))
    for lane in range(state.block.size):
        row = state.block.rows[lane]
        if state.model.cumulative:
            job.out[row] = state.total[lane]
        else:
            job.out[row] = logs[lane] if job.log else exp(logs[lane])
        if job.gradients:
            for j in range(d):
                job.gradients[row * d + j] = state.gradients[j * BLOCK + lane] / state.total[lane]


cdef void sum_task(void* job, Py_ssize_t index, int thread) noexcept nogil:
    cdef Sum state
    cdef Block* block = &state.block
    load_block(block, <const Batch*>job, index, thread)
    start_sum(&state, <const SumJob*>job)
    cdef const Model* model = state.model
    cdef double[BLOCK] key_sizes, local_sizes
    cdef Py_ssize_t d = state.tile.d, j, anchor
    largest_coordinates(&state, block.points, key_sizes)
    cdef uint64_t lanes = block.lanes & lanes_at_most(block, key_sizes, model.largest_key)
    cdef uint64_t remote = block.lanes & ~lanes
    if lanes:
        if model.dot_limit > 0.0 and not state.gradients and block.size > 2:
            state.uses_dots = True
            centre_queries(&state.dots, block, lanes, NULL)
        sum_lanes(&state, lanes)
        state.uses_dots = False
    # Far from the centre, keys only guide the walk; differences are taken before whitening.
    while remote:
        anchor = lowest_bit(remote)
        for j in range(d):
            state.dots.anchor[j] = state.rows_in[j * BLOCK + anchor]
        whiten(
            model.whitening, state.dots.anchor, state.rows_in, state.dots.local, block.size, d,
            BLOCK)
        largest_coordinates(&state, state.dots.local, local_sizes)
        lanes = remote & lanes_at_most(block, local_sizes, model.largest_key)
        widen_boxes(&state)
        sum_lanes(&state, lanes)
        remote &= ~lanes
    finish_sum(&state)


cdef struct MomentJob:
    const Model* model
    const TreeView* tree
    double* moments


cdef void moment_task(void* job, Py_ssize_t node, int thread) noexcept nogil:
    cdef const Model* model = (<MomentJob*>job).model
    cdef const TreeView* tree = (<MomentJob*>job).tree
    cdef double* out = (<MomentJob*>job).moments + node * model.n_moments
    cdef const double* box = box_of(tree, node)
    cdef double diagonal = 0.0
    cdef Py_ssize_t j
    for j in range(tree.d):
        diagonal += (box[tree.d + j] - box[j]) * (box[tree.d + j] - box[j])
    out[0] = NAN
    if model.summary == EDGES or diagonal <= 4.0:  # a wider node never fits in a compact kernel
        find_moments(model, tree, node, out)
    if model.summary == EDGES and min(out[0], out[1]) < 1e-280:  # underflow would show
        out[0] = NAN


cdef inline const double* first_of(const double[::1] values) noexcept:
    return &values[0] if values is not None else NULL


cdef class TreeSum:
    """A kernel's sum over a tree of whitened samples. `sum_state.pxd` explains the arguments."""

    cdef Model model
    cdef const TreeView* tree
    cdef object owned  # all that the model points to

    def __init__(
        self, tree, const double[:, ::1] samples, const double[::1] centre,
        const double[:, ::1] whitening, shape, by_position, by_node, limits, int n_threads,
    ):
        cdef Model* model = &self.model
        cdef const double[::1] polynomial
        cdef const int64_t[:, ::1] factors
        cdef double[:, ::1] moments = None
        cdef int form, summary
        self.tree = view_of(tree)
        model.samples, model.centre = &samples[0, 0], &centre[0]
        model.whitening = whitening_of(whitening)
        form, model.power, model.cumulative, polynomial, summary, model.n_moments, factors = shape
        model.form, model.summary = <Form>form, <Summary>summary
        model.shifted = not model.cumulative and model.form in (GAUSSIAN, EXPONENTIAL)
        model.polynomial = first_of(polynomial)
        model.n_coefficients = polynomial.shape[0] if polynomial is not None else 0
        model.factors = &factors[0, 0] if factors is not None else NULL
        model.amplitudes, model.depths = first_of(by_position[0]), first_of(by_position[1])
        model.stretches, model.masses = first_of(by_position[2]), first_of(by_node[0])
        model.least_stretches, model.most_stretches = first_of(by_node[1]), first_of(by_node[2])
        model.log_masses = first_of(by_node[3])
        (
            model.pruning, model.degree, model.largest_key, model.key_error, model.float_limit,
            model.dot_limit, model.deepest, model.cancellation,
        ) = limits
        fill_ramp(model.ramp)

        cdef MomentJob job
        if model.summary != NO_SUMMARY:
            moments = np.empty((self.tree.n_nodes, model.n_moments))
            job.model, job.tree, job.moments = model, self.tree, &moments[0, 0]
            run_tasks(moment_task, &job, self.tree.n_nodes, n_threads)
            model.moments = job.moments
        self.owned = tree, samples, centre, whitening, shape, by_position, by_node, moments

    def evaluate(
        self, const double[:, ::1] queries, plan, double[::1] out, bint log=False,
        double log_unit=0.0, double log_scale=0.0, const double[::1] log_floors=None,
        double[:, ::1] gradients=None,
    ):
        """Fill `out` for at least one query, and `gradients` with the mean pull in key units."""
        cdef SumJob job
        cdef Py_ssize_t d = self.tree.d
        job.model, job.out, job.log = &self.model, &out[0], log
        job.log_unit, job.log_scale, job.log_floors = log_unit, log_scale, first_of(log_floors)
        job.gradients = &gradients[0, 0] if gradients is not None else NULL
        run_blocks(
            sum_task, &job.batch, self.tree, queries, plan,
            room_for_dots(d) + 2 * d * BLOCK + d)
