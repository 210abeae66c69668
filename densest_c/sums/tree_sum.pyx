"""Kernel sums over a k-d tree, with a bounded relative error at every query.

As in Gray and Moore (2003), "Nonparametric density estimation: toward computational tractability",
a node's bounding box bounds its contribution, and a node that cannot matter is pruned. Any other
node is added at once (`expansions.pxd`) or opened, and leaves are added term by term
(`leaf_sums.pxd`, `gaussian_leaves.pxi`). `sum_state.pxd` defines the sum and its data.
"""
from libc.float cimport DBL_EPSILON, DBL_MAX
from libc.math cimport INFINITY, M_LN2, M_LOG2E, NAN, exp, fabs
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from blocks cimport (
    Block, BlockJob, bits_at, first_vector, load_block, queries_at_most, queries_leaving_out,
    read_blocks, run_blocks, without_vector,
)
from checks cimport (
    ANY, check_at_least, check_equal, check_given, check_range, integer_matrix_data, matrix_data,
    optional_matrix_data, optional_vector_data, vector_data,
)
from constants cimport (
    BLOCK, DOUBLES, END_SUMS, EUCLIDEAN, EXPONENTIAL, FLOATS, GAUSSIAN, INTEGERS, MAX_MOMENTS,
    MAX_POWER, NO_EXPANSION, POWER_MOMENTS, PRODUCT_MOMENTS, QUADRATIC, RADIAL, ExpansionKind,
    Form,
)
from coordinates cimport entry, first_column, whiten, whitening_of
from distances cimport distances_to_box
from expansions cimport add_duplicates, add_expansion, find_moments
from lanes cimport (
    LANES, add_to, bits_le, f64v, load, lowest_bit, splat, store, vabs, vmax, vsqrt, where_bits,
    where_le,
)
from nodes cimport DUPLICATES, TreeView, box_of, position_data, view_of
from packed cimport packed_view_of
from parallel cimport run_tasks
from products cimport take_products
from sum_state cimport SumJob, SumModel, SumState
from tile cimport CHUNK, fill_zeros_then_inf
from vector_math cimport vexp2, vlog2
from walk cimport walk, walk_local_subtrees
from workspace cimport Workspace, empty_workspace, take

import numpy as np

include "gaussian_leaves.pxi"


cdef inline void add_mass(SumState* state, Py_ssize_t node, uint64_t active) noexcept nogil:
    """Add a node whose every term is its amplitude."""
    cdef Py_ssize_t at
    while active:
        at = first_vector(active)
        add_to(state.total + at, where_bits(
            bits_at(active, at), splat(state.model.masses[node]), splat(0.0)))
        active = without_vector(active, at)


cdef inline uint64_t negligible(SumState* state, Py_ssize_t node, uint64_t active) noexcept nogil:
    """The active queries that may prune a node of an unbounded kernel.

    Half of the allowed error is divided among the nodes in proportion to their mass. The other half
    is an error budget: a node that exceeds its own allowance may use 1/16 of what remains. Totals
    only grow, so an early decision stays valid.
    """
    cdef const SumModel* model = state.model
    cdef double mass = model.masses[node], mass_fraction = mass / model.masses[0]
    cdef double inverse_sq_scale = (
        model.min_inverse_sq_scales[node] if model.inverse_sq_scales else 1.0)
    # Where an exponent is so large that its rounding exceeds the differences between weights, this
    # prunes all but the nearest nodes.
    inverse_sq_scale *= 1.0 + 64.0 * DBL_EPSILON
    cdef double log2_mass = model.log2_masses[node] + 1e-3  # covers the error of the cubic below
    cdef uint64_t pruned = 0
    cdef Py_ssize_t at
    cdef f64v exponent, bound, budget
    cdef unsigned bits, by_mass
    while active:
        at = first_vector(active)
        exponent = load(state.block.min_distance + at) * inverse_sq_scale
        exponent = vsqrt(exponent) if model.form == EXPONENTIAL else exponent
        bound = vexp2(load(state.shift + at) - exponent + log2_mass, 3)
        budget = vmax(load(state.total + at), load(state.floor + at)) * (0.5 * model.pruning_rtol)
        by_mass = bits_le(bound, vmax(budget * mass_fraction, splat(1e-306)))
        bits = (
            bits_at(active, at)
            & (by_mass | bits_le(bound * 16.0, budget - load(state.budget_used + at))))
        add_to(state.budget_used + at, where_bits(bits & ~by_mass, bound, splat(0.0)))
        pruned |= <uint64_t>bits << at
        active = without_vector(active, at)
    return pruned


cdef uint64_t test_unbounded(Block* block, Py_ssize_t node, uint64_t active) noexcept nogil:
    """The walk's test for an unbounded kernel without expansions: it only prunes."""
    cdef SumState* state = <SumState*>block
    active = distances_to_box(
        block, node, active, EUCLIDEAN, NULL, state.box_margins, False, state.cutoff)
    return active & ~negligible(state, node, active)


cdef uint64_t test_with_expansion(Block* block, Py_ssize_t node, uint64_t active) noexcept nogil:
    """The walk's test for all other sums: it prunes, or adds the node at once where it can."""
    cdef SumState* state = <SumState*>block
    cdef const SumModel* model = state.model
    cdef bint compact = model.form != GAUSSIAN and model.form != EXPONENTIAL
    cdef double min_inverse_sq_scale = (
        model.min_inverse_sq_scales[node] if model.inverse_sq_scales else 1.0)
    cdef double max_inverse_sq_scale = (
        model.max_inverse_sq_scales[node] if model.inverse_sq_scales else 1.0)
    cdef uint64_t within = distances_to_box(
        block, node, active, EUCLIDEAN, NULL, state.box_margins, True, state.cutoff)
    if compact:
        within &= queries_at_most(
            block, block.min_distance, (1.0 + 4.0 * DBL_EPSILON) / min_inverse_sq_scale)
    else:
        within &= ~negligible(state, node, within)
    if model.cumulative:  # a pruned node below the query adds its whole mass
        add_mass(
            state, node,
            active & ~within & ~queries_at_most(block, block.points, box_of(block.tree, node)[1]))
    if not within:
        return 0
    cdef uint64_t enclosed = within  # the queries whose kernel's support holds the whole node
    if compact:
        enclosed &= queries_at_most(block, block.max_distance, 1.0 / max_inverse_sq_scale)
    if enclosed:
        enclosed &= ~queries_leaving_out(
            block, block.tree.nodes[node].start, block.tree.nodes[node].stop)
    if model.form == QUADRATIC and model.power == 0 and not model.cumulative:
        add_mass(state, node, enclosed)
        return within & ~enclosed
    if enclosed and model.expansion != NO_EXPANSION and not state.box_margins:
        within &= ~add_expansion(state, node, enclosed)
    return within


cdef void add_leaf(Block* block, Py_ssize_t node, uint64_t active) noexcept nogil:
    cdef SumState* state = <SumState*>block
    cdef const SumModel* model = state.model
    cdef Py_ssize_t start = block.tree.nodes[node].start, stop = block.tree.nodes[node].stop
    if (
        block.tree.nodes[node].axis == DUPLICATES and model.masses[node] > 1e-280
        and (
            not model.inverse_sq_scales
            or model.min_inverse_sq_scales[node] == model.max_inverse_sq_scales[node])
    ):
        add_duplicates(state, node, active)
        return
    if state.job.packed and not state.box_margins:
        add_packed_leaf(state, node, active)
        return
    while start < stop:
        add_differences(state, active, start, min(<Py_ssize_t>CHUNK, stop - start))
        start += CHUNK


cdef inline void largest_coordinates(
    const SumState* state, const double* points, double* out
) noexcept nogil:
    """Write each query's largest absolute coordinate to `out`."""
    cdef Py_ssize_t v, j
    cdef f64v largest
    for v in range((state.block.size + LANES - 1) // LANES):
        largest = splat(0.0)
        for j in range(state.tile.d):
            largest = vmax(largest, vabs(load(points + j * BLOCK + v * LANES)))
        store(out + v * LANES, largest)


cdef inline void widen_boxes(SumState* state) noexcept nogil:
    """Set `box_margins` to a bound on each column's rounding error near `origin`."""
    cdef const SumModel* model = state.model
    cdef Py_ssize_t d = state.tile.d, j, k
    cdef double size
    state.box_margins = state.margin_memory
    for j in range(d):
        size = 0.0
        for k in range(first_column(model.whitening, j), j + 1):
            size += fabs(entry(model.whitening, j, k)) * min(
                fabs(state.origin[k] - model.centre[k]), 1e308)
        state.box_margins[j] = 2 * (d + 2) * DBL_EPSILON * min(size, 1e308) + model.coordinate_error


cdef void sum_queries(SumState* state, uint64_t active) noexcept nogil:
    """Walk the whole tree for the active queries."""
    cdef Block* block = &state.block
    block.n_local_subtrees = block.max_local_size = 0
    if block.tree.n_nodes == 1:
        add_leaf(block, 0, active)
    elif state.model.uses_shift and (state.model.expansion == NO_EXPANSION or state.box_margins):
        walk_local_subtrees(block, active, 2, test_unbounded, add_leaf)
        walk(block, 0, active, test_unbounded, add_leaf, True)
    else:
        walk(block, 0, active, test_with_expansion, add_leaf, state.model.form == GAUSSIAN)


cdef inline void take_sum(SumState* state, Workspace* workspace, const SumJob* job) noexcept nogil:
    cdef Py_ssize_t d = job.blocks.tree.d
    take_products(&state.products, workspace, job.packed)
    take_products(&state.screen, workspace, job.screen)
    state.origin = take(workspace, d)
    state.local_queries = take(workspace, d * BLOCK)
    state.local_columns = take(workspace, d * CHUNK)
    state.raw_queries = take(workspace, d * BLOCK)
    state.margin_memory = take(workspace, d)
    state.mean_shift = take(workspace, d * BLOCK) if job.mean_shift else NULL


cdef inline void start_sum(SumState* state, const SumJob* job) noexcept nogil:
    """Set a block's sums to zero, and whiten its queries."""
    cdef const SumModel* model = job.model
    cdef Py_ssize_t d = job.blocks.tree.d, query, j
    state.job, state.model, state.box_margins = job, model, NULL
    state.tile.d, state.tile.multipliers, state.tile.rows = d, NULL, state.rows
    state.budget_share = <double>BUDGET_SHARES / job.blocks.tree.n
    state.pause = state.next_pause = 0
    for query in range((state.block.size + LANES - 1) // LANES * LANES):
        state.total[query] = state.floor[query] = 0.0
        state.budget_used[query] = state.weak_error[query] = 0.0
        state.shift[query] = INFINITY if model.uses_shift else 0.0
        state.cutoff[query] = DBL_MAX
        if job.mean_shift:
            for j in range(d):
                state.mean_shift[j * BLOCK + query] = 0.0
    if job.log_floors and model.uses_shift:
        for query in range(state.block.size):
            state.shift[query] = (job.log_unit - job.log_floors[state.block.rows[query]]) * M_LOG2E
            state.floor[query] = 1.0 if state.shift[query] < INFINITY else 0.0
    memcpy(state.raw_queries, state.block.points, d * BLOCK * sizeof(double))
    whiten(
        model.whitening, model.centre, state.raw_queries, state.block.points, state.block.size, d,
        BLOCK)


cdef inline void finish_sum(SumState* state) noexcept nogil:
    """Write a block's results to the rows of its queries."""
    cdef const SumJob* job = state.job
    cdef Py_ssize_t d = state.tile.d, v, query, j, row
    cdef double[BLOCK] logs
    cdef f64v total, value
    for v in range((state.block.size + LANES - 1) // LANES):
        total = load(state.total + v * LANES)
        # A factor of 2^64 lifts a subnormal total into the range of the logarithm.
        value = (vlog2(total * 18446744073709551616.0) - 64.0 - load(state.shift + v * LANES))
        store(logs + v * LANES, where_le(
            total, splat(0.0), splat(-INFINITY), value * M_LN2 + (job.log_unit + job.log_scale)))
    for query in range(state.block.size):
        row = state.block.rows[query]
        if state.model.cumulative:
            job.out[row] = state.total[query]
        else:
            job.out[row] = logs[query] if job.log else exp(logs[query])
        if job.mean_shift:
            for j in range(d):
                job.mean_shift[row * d + j] = (
                    state.mean_shift[j * BLOCK + query] / state.total[query])


cdef void sum_task(void* job, Py_ssize_t index, int thread) noexcept nogil:
    """Compute the sums of one block of queries."""
    cdef SumState state
    cdef Block* block = &state.block
    cdef Workspace workspace = load_block(block, <const BlockJob*>job, index, thread)
    take_sum(&state, &workspace, <const SumJob*>job)
    start_sum(&state, <const SumJob*>job)
    cdef const SumModel* model = state.model
    cdef double[BLOCK] sizes, local_sizes
    cdef Py_ssize_t d = state.tile.d, j, reference
    largest_coordinates(&state, block.points, sizes)
    cdef uint64_t active = block.active & queries_at_most(block, sizes, model.max_coordinate)
    cdef uint64_t distant = block.active & ~active
    if active:
        sum_queries(&state, active)
    # Far from the centre, whitened coordinates are too coarsely rounded to subtract, and only guide
    # the walk. One query becomes the origin for itself and those near it, and differences from the
    # origin are taken before whitening.
    while distant:
        reference = lowest_bit(distant)
        for j in range(d):
            state.origin[j] = state.raw_queries[j * BLOCK + reference]
        whiten(
            model.whitening, state.origin, state.raw_queries, state.local_queries, block.size,
            d, BLOCK)
        largest_coordinates(&state, state.local_queries, local_sizes)
        active = distant & queries_at_most(block, local_sizes, model.max_coordinate)
        widen_boxes(&state)
        sum_queries(&state, active)
        distant &= ~active
    finish_sum(&state)


cdef struct MomentJob:
    const SumModel* model
    const TreeView* tree
    double* moments


cdef void moment_task(void* job, Py_ssize_t node, int thread) noexcept nogil:
    """Compute the moments of one node, or mark it as having no expansion."""
    cdef const SumModel* model = (<MomentJob*>job).model
    cdef const TreeView* tree = (<MomentJob*>job).tree
    cdef double* out = (<MomentJob*>job).moments + node * model.n_moments
    cdef const double* box = box_of(tree, node)
    cdef double diagonal = 0.0
    cdef Py_ssize_t j
    for j in range(tree.d):
        diagonal += (box[tree.d + j] - box[j]) * (box[tree.d + j] - box[j])
    out[0] = NAN
    # A wider node never fits in a compact kernel.
    if model.expansion == END_SUMS or diagonal <= 4.0:
        find_moments(model, tree, node, out)
    if model.expansion == END_SUMS and min(out[0], out[1]) < 1e-280:  # underflow would show
        out[0] = NAN


cdef int read_expansion(SumModel* model, expansion, Py_ssize_t d) except -1:
    """Check and view a `KernelExpansion`."""
    check_given("expansion", expansion is not None)
    cdef const double[::1] polynomial = expansion.polynomial
    cdef int form = expansion.form, kind = expansion.kind
    check_range("form", form, GAUSSIAN, RADIAL)
    check_range("The kind of expansion", kind, NO_EXPANSION, END_SUMS)
    model.form, model.power, model.cumulative = <Form>form, expansion.power, expansion.cumulative
    model.expansion, model.n_moments = <ExpansionKind>kind, expansion.n_moments
    model.uses_shift = not model.cumulative and model.form in (GAUSSIAN, EXPONENTIAL)
    check_range("power", model.power, 0, MAX_POWER)
    model.polynomial = optional_vector_data("polynomial", polynomial, ANY)
    model.n_coefficients = polynomial.shape[0] if polynomial is not None else 0
    if model.form == RADIAL or (model.cumulative and model.form != EXPONENTIAL):
        check_at_least("The length of polynomial", model.n_coefficients, 1)
    if model.cumulative or model.expansion in (POWER_MOMENTS, END_SUMS):
        check_equal("The number of columns", d, 1)

    cdef Py_ssize_t moment, i
    if model.expansion != NO_EXPANSION:
        check_range("n_moments", model.n_moments, 1, MAX_MOMENTS)
    if model.expansion == END_SUMS:
        check_equal("n_moments", model.n_moments, 2)
    elif model.expansion == POWER_MOMENTS:
        check_equal("n_moments", model.n_moments, model.n_coefficients)
    elif model.expansion == PRODUCT_MOMENTS:
        check_range("The number of columns", d, 1, MAX_MOMENTS - 2)
        model.monomials = integer_matrix_data(
            "monomials", expansion.monomials, model.n_moments, MAX_POWER + 1)
        for moment in range(model.n_moments):
            for i in range(1, MAX_POWER + 1):
                check_range(
                    "A feature in monomials", model.monomials[moment * (MAX_POWER + 1) + i], 0,
                    d + 1)
    return 0


cdef int read_terms(SumModel* model, const TreeView* tree, by_position, by_node) except -1:
    """Check and view the `SampleTerms` and the `NodeTerms`."""
    check_given("by_position", by_position is not None)
    check_given("by_node", by_node is not None)
    model.amplitudes = position_data("amplitudes", by_position.amplitudes, tree)
    model.neg_log2_weights = position_data("neg_log2_weights", by_position.neg_log2_weights, tree)
    model.inverse_sq_scales = position_data(
        "inverse_sq_scales", by_position.inverse_sq_scales, tree)
    model.masses = vector_data("masses", by_node.masses, tree.n_nodes)
    model.log2_masses = vector_data("log2_masses", by_node.log2_masses, tree.n_nodes)
    if model.inverse_sq_scales:
        model.min_inverse_sq_scales = vector_data(
            "min_inverse_sq_scales", by_node.min_inverse_sq_scales, tree.n_nodes)
        model.max_inverse_sq_scales = vector_data(
            "max_inverse_sq_scales", by_node.max_inverse_sq_scales, tree.n_nodes)
    return 0


cdef int read_limits(SumModel* model, limits) except -1:
    """Copy the `SumLimits`."""
    check_given("limits", limits is not None)
    model.pruning_rtol = limits.pruning_rtol
    model.exp2_degree = limits.exp2_degree
    model.max_coordinate = limits.max_coordinate
    model.coordinate_error = limits.coordinate_error
    model.negligible_rtol = limits.negligible_rtol
    model.weak_rtol = limits.weak_rtol
    model.max_dot_norms = limits.max_dot_norms
    model.max_large_terms = limits.max_large_terms if model.whitening.stride == 0 else 0
    model.max_cancellation = limits.max_cancellation
    return 0


cdef class TreeSum:
    """A kernel sum over `samples` `(n, d)`, whose `tree` holds `whitening` (sample - `centre`).

    `expansion`, `by_position`, `by_node` and `limits` are a `KernelExpansion`, `SampleTerms`,
    `NodeTerms` and `SumLimits`.
    """

    cdef SumModel model
    cdef const TreeView* tree
    cdef object owned  # keeps alive all that the model points to

    def __cinit__(
        self, tree, const double[:, ::1] samples, const double[::1] centre,
        const double[:, ::1] whitening, expansion, by_position, by_node, limits, int n_threads,
    ):
        cdef SumModel* model = &self.model
        self.tree = view_of(tree)
        model.samples = matrix_data("samples", samples, self.tree.n, self.tree.d)
        model.centre = vector_data("centre", centre, self.tree.d)
        model.whitening = whitening_of(whitening, self.tree.d)
        read_expansion(model, expansion, self.tree.d)
        read_terms(model, self.tree, by_position, by_node)
        read_limits(model, limits)
        fill_zeros_then_inf(model.zeros_then_inf)

        cdef double[:, ::1] moments = None
        cdef MomentJob job
        if model.expansion != NO_EXPANSION:
            moments = np.empty((self.tree.n_nodes, model.n_moments))
            job.model, job.tree, job.moments = model, self.tree, &moments[0, 0]
            run_tasks(moment_task, &job, self.tree.n_nodes, n_threads)
            model.moments = job.moments
        self.owned = tree, samples, centre, whitening, expansion, by_position, by_node, moments

    def evaluate(
        self, const double[:, ::1] queries, blocks, double[::1] out, bint log=False,
        double log_unit=0.0, double log_scale=0.0, const double[::1] log_floors=None,
        double[:, ::1] mean_shift=None, packed=None, screen=None,
    ):
        """Write the sums at `queries` `(m, d)`, times exp(log_unit + log_scale), to `out` `(m,)`.

        With `log`, write their logarithms. A cumulative sum ignores those three arguments.
        `log_floors` `(m,)` and the output `mean_shift` `(m, d)` are as in `SumJob`, and so are
        the `PackedSamples` `packed` and `screen`, which serve only a Gaussian sum of one bandwidth.
        """
        cdef SumJob job
        read_blocks(&job.blocks, self.tree, queries, blocks)
        job.model, job.log, job.log_unit, job.log_scale = &self.model, log, log_unit, log_scale
        job.out = vector_data("out", out, job.blocks.m)
        job.log_floors = optional_vector_data("log_floors", log_floors, job.blocks.m)
        job.mean_shift = optional_matrix_data("mean_shift", mean_shift, job.blocks.m, self.tree.d)
        job.packed = packed_view_of(packed, self.tree)
        job.screen = packed_view_of(screen, self.tree)
        if job.packed:
            check_equal("The precision of packed", job.packed.precision, DOUBLES)
            check_given("screen", screen is not None)
            check_range("The precision of screen", job.screen.precision, FLOATS, INTEGERS)
        cdef SumState state
        cdef Workspace measured = empty_workspace()
        take_sum(&state, &measured, &job)
        run_blocks(sum_task, &job.blocks, measured)
