# Finds each query's k-th smallest distance, its *radius*. A callback then does what the caller
# wants with it, usually by a second, cheap walk over the samples within the radius.
#
# The .pxi files are included, not cimported: all functions of a .pxd are inlined, and these are
# large or recursive. Their data is in `search_state.pxd`.
from libc.float cimport DBL_EPSILON, DBL_MAX
from libc.math cimport INFINITY, ldexp, sqrt
from libc.stdint cimport uint64_t

from blocks cimport (
    Block, load_block, queries_at_most, queries_le, queries_leaving_out, read_blocks, run_blocks,
)
from checks cimport check_given, check_range, vector_data
from constants cimport BLOCK, EUCLIDEAN, MANHATTAN, Metric
from distances cimport add_to_distance
from dot_products cimport take_dots
from lanes cimport LANES, f64v, load, lowest_bit, splat, store, vabs, vmin, vsqrt
from nodes cimport TreeView, position_data, size_of
from parallel cimport task_t
from search_state cimport (
    SearchJob, SearchState, distances_to_node, from_reduced, tie_margin, tied_above, tied_below,
    to_reduced,
)
from selection cimport MAX_BY_RANK, count_between
from tile cimport CHUNK, fill_zeros_then_inf
from walk cimport walk, walk_local_subtrees
from workspace cimport Workspace, take

include "leaf_scan.pxi"
include "candidates.pxi"


cdef enum:
    MIN_SHELL_K = 48  # the k from which one query's radius bounds its neighbours' radii usefully
    # The power of two by which distances move if their squares are out of range.
    RESCALE_POWER = 260


# Called for queries whose `radius` is known, in the current scale of the search.
ctypedef void (*finish_t)(SearchState* search, uint64_t active) noexcept nogil


cdef void rescale(SearchState* search, int power) noexcept nogil:
    """Scale the job's multipliers by 2^power, and set the unit and the tie tolerances to match."""
    cdef const SearchJob* job = search.job
    cdef double* multipliers = search.multiplier_memory
    cdef double factor = ldexp(1.0, power)
    cdef Py_ssize_t v, j
    cdef f64v tie_tolerance
    for j in range(search.tile.d):
        multipliers[j] = min(job.multipliers[j] * factor, DBL_MAX)
    search.multipliers = NULL if job.unscaled and not power else multipliers
    search.tile.multipliers = search.multipliers
    search.unit, search.is_centred = job.unit / factor, False
    for v in range((search.block.size + LANES - 1) // LANES):
        tie_tolerance = splat(0.0)
        for j in range(search.tile.d):
            tie_tolerance = tie_tolerance + vmin(
                vabs(load(search.block.points + j * BLOCK + v * LANES)) * multipliers[j]
                * (3.0 * DBL_EPSILON), splat(job.max_tie_tolerances[j] * factor))
        store(search.tie_tolerance + v * LANES, tie_tolerance)


cdef uint64_t test_cutoff(Block* block, Py_ssize_t node, uint64_t active) noexcept nogil:
    """The walk's test that only prunes the nodes beyond each query's cutoff."""
    return distances_to_node(<SearchState*>block, node, active, False)


cdef uint64_t test_shell(Block* block, Py_ssize_t node, uint64_t active) noexcept nogil:
    """The walk's test that also counts the nodes wholly within `inner_cutoff`."""
    cdef SearchState* search = <SearchState*>block
    active = distances_to_node(search, node, active, True)
    cdef uint64_t inside = (
        active & search.has_inner_cutoff
        & queries_le(block, block.max_distance, search.inner_cutoff))
    if inside:
        inside &= ~queries_leaving_out(
            block, block.tree.nodes[node].start, block.tree.nodes[node].stop)
    active &= ~inside
    while inside:
        search.n_inside[lowest_bit(inside)] += size_of(block.tree, node)
        inside &= inside - 1
    return active


cdef inline void reset_queries(SearchState* search, uint64_t active) noexcept nogil:
    """Forget all that is known of the active queries' radii."""
    cdef int query
    search.has_inner_cutoff = 0
    for query in range(search.block.size):
        if active >> query & 1:
            search.inner_cutoff[query] = (
                tied_above(search, query, 0.0) if search.skip_duplicates else -1.0)
            search.cutoff[query] = DBL_MAX
            search.n_inside[query] = search.n_candidates[query] = 0
            search.shrink_at[query] = still_needed(search, query)


cdef uint64_t find_radii(SearchState* search, uint64_t active, double radius_guess) noexcept nogil:
    """Set `radius` and `tied` for queries that were reset.

    With a positive `radius_guess`, look only that far, and return the queries that need more.
    """
    cdef Block* block = &search.block
    cdef Py_ssize_t needed = 1 if search.skip_duplicates else search.job.k
    cdef int query
    cdef double radius
    cdef uint64_t missed = 0
    if radius_guess > 0.0:
        for query in range(block.size):
            search.cutoff[query] = to_reduced(search, radius_guess)
            search.shrink_at[query] = 2 * needed + 16
    else:
        walk_local_subtrees(
            block, active & ~search.has_inner_cutoff, needed + needed // 2 + 1, test_cutoff,
            collect_leaf)
    if search.has_inner_cutoff:
        walk(block, 0, active, test_shell, collect_leaf, True)
    else:
        walk(block, 0, active, test_cutoff, collect_leaf, True)
    block.n_local_subtrees = block.max_local_size = 0
    while active:
        query = lowest_bit(active)
        active &= active - 1
        needed = still_needed(search, query)
        search.radius[query] = INFINITY
        if search.n_candidates[query] >= needed:
            radius = from_reduced(search, nth_candidate(search, query, needed))
            search.radius[query] = radius
            search.tied |= <uint64_t>(1 < count_between(
                candidates_of(search, query), search.n_candidates[query],
                tied_below(search, query, radius), tied_above(search, query, radius))) << query
        radius = search.radius[query]
        if not radius + 2.0 * tie_margin(search, query, radius) < radius_guess:
            missed |= <uint64_t>1 << query
    return missed


cdef inline void update_radius_guess(SearchState* search) noexcept nogil:
    """Guess from this block's radii for the thread's next block, which is usually close by."""
    cdef double total = 0.0
    cdef int query
    for query in range(search.block.size):
        total += search.radius[query]
    total *= search.job.guess_factor / search.block.size
    search.radius_guess[0] = total if 1e-100 < total < 1e100 else 0.0


cdef inline int rank_offset(const SearchState* search, int query) noexcept nogil:
    """The c for which a query's radius is its (k + c)-th distance to all samples, or -1.

    It is 0 if the query leaves nothing out, and 1 if it leaves out a sample at its own location.
    """
    cdef const TreeView* tree = search.block.tree
    cdef Py_ssize_t left_out = (
        <Py_ssize_t>search.block.leave_out[query] if search.block.has_leave_out else -1)
    cdef const double* point = search.block.points + query
    cdef Py_ssize_t j
    if left_out >= 0:
        for j in range(tree.d):
            if tree.coordinates[j * tree.stride + left_out] != point[j * BLOCK]:
                return -1
    return left_out >= 0


cdef void bound_by_reference(SearchState* search, uint64_t active, int reference) noexcept nogil:
    """Set the active queries' two cutoffs from the known radius of a reference query.

    The radius is 1-Lipschitz in the query, so it differs from the reference's by at most the
    distance between the two. Only the samples in that spherical shell need to be listed.
    """
    cdef const double* points = search.block.points
    cdef double radius = search.radius[reference], gap
    cdef double[BLOCK] distances
    cdef Py_ssize_t v, j
    cdef f64v total
    cdef int query
    for v in range((search.block.size + LANES - 1) // LANES):
        total = splat(0.0)
        for j in range(search.tile.d):
            total = add_to_distance(
                total, (load(points + j * BLOCK + v * LANES) - points[j * BLOCK + reference])
                * (search.multipliers[j] if search.multipliers else 1.0), search.job.metric)
        store(distances + v * LANES, vsqrt(total) if search.job.metric == EUCLIDEAN else total)
    for query in range(search.block.size):
        gap = distances[query] + 8.0 * tie_margin(search, query, radius)
        if active >> query & 1 and 1e-140 < radius < 1e150 and gap < 0.5 * radius and (
                0 <= rank_offset(search, query) == rank_offset(search, reference)):
            search.inner_cutoff[query] = to_reduced(search, radius - gap)
            search.cutoff[query] = to_reduced(search, radius + gap)
            search.shrink_at[query] = search.job.k + search.job.k // 2
            search.has_inner_cutoff |= <uint64_t>1 << query


cdef inline void take_search(
    SearchState* search, Workspace* workspace, const SearchJob* job
) noexcept nogil:
    search.multiplier_memory = take(workspace, job.blocks.tree.d)
    search.radius_guess = take(workspace, 1)
    take_dots(&search.dots, workspace, job.blocks.tree.d)
    search.selection_scratch[0] = take(workspace, job.list_capacity)
    search.selection_scratch[1] = take(workspace, job.list_capacity)
    search.candidates = take(workspace, job.blocks.block_size * job.list_capacity)


cdef inline Workspace start_search(
    SearchState* search, SearchJob* job, Py_ssize_t index, int thread
) noexcept nogil:
    """Load the queries of block `index`, and return the rest of the thread's workspace."""
    cdef Workspace workspace = load_block(&search.block, &job.blocks, index, thread)
    take_search(search, &workspace, job)
    search.job, search.skip_duplicates = job, False
    search.tile.d, search.tile.stride = job.blocks.tree.d, job.blocks.tree.stride
    search.tile.queries, search.tile.rows = search.block.points, search.rows
    return workspace


cdef void solve(
    SearchState* search, uint64_t active, int power, bint uses_shells, finish_t finish
) noexcept nogil:
    """Find the radii of the active queries, and call `finish` on them.

    Distances are scaled by 2^power. Queries whose squared radius overflows or underflows are
    solved again at another power. With `uses_shells`, the middle query is solved first and bounds
    the others; without it, a query's candidates include all of its k nearest.
    """
    cdef uint64_t large = 0, small = 0, rest = active
    cdef int reference = search.block.size // 2
    cdef bint uses_guess = (
        search.job.guess_factor and not (power or search.skip_duplicates or uses_shells))
    rescale(search, power)
    search.tied = 0
    if uses_shells and reference > 1:
        rest ^= <uint64_t>1 << reference
        reset_queries(search, active ^ rest)
        find_radii(search, active ^ rest, 0.0)
    elif uses_guess and search.radius_guess[0] > 0.0:
        reset_queries(search, active)
        rest = find_radii(search, active, search.radius_guess[0])
        search.tied &= ~rest
    if rest:
        reset_queries(search, rest)
        if uses_shells and reference > 1:
            bound_by_reference(search, rest, reference)
        find_radii(search, rest, 0.0)
    if uses_guess:
        update_radius_guess(search)
    # Squares overflow from about 1e154, and lose digits well before they underflow at 1e-154.
    if search.job.metric == EUCLIDEAN and -2 * RESCALE_POWER < power <= 0:
        large = active & ~queries_at_most(&search.block, search.radius, 1e153)
    if search.job.metric == EUCLIDEAN and 0 <= power < 3 * RESCALE_POWER:
        small = active & queries_at_most(&search.block, search.radius, 1e-140)
        small &= queries_at_most(&search.block, search.tie_tolerance, 1e-140)
    active &= ~(large | small)
    if (
        not search.skip_duplicates
        and active & ~queries_at_most(&search.block, search.radius, DBL_MAX)
    ):
        search.job.overflowed = True
        return
    if active:
        finish(search, active)
    if large:
        solve(search, large, power - RESCALE_POWER, False, finish)
    if small:
        solve(search, small, power + RESCALE_POWER, False, finish)


cdef inline int read_search(
    SearchJob* job, const TreeView* tree, metric, const double[:, ::1] queries, blocks, Py_ssize_t k
) except -1:
    """Check and view a `SearchMetric`, the queries `(m, d)` and their `QueryBlocks`."""
    read_blocks(&job.blocks, tree, queries, blocks)
    check_range("k", k, 1, tree.n - job.blocks.any_left_out)
    check_given("metric", metric is not None)
    cdef int kind = metric.kind
    check_range("The kind of metric", kind, EUCLIDEAN, MANHATTAN)
    job.metric, job.unscaled, job.unit = <Metric>kind, metric.unscaled, metric.unit
    job.multipliers = vector_data("multipliers", metric.multipliers, tree.d)
    job.max_tie_tolerances = vector_data("max_tie_tolerances", metric.max_tie_tolerances, tree.d)
    job.weights = position_data("weights", metric.weights, tree)
    if job.weights:
        job.node_weights = vector_data("node_weights", metric.node_weights, tree.n_nodes)
    job.k, job.overflowed = k, False
    # A list is shrunk at 2k + 16 at the latest, grows by a chunk or a leaf of duplicates at a time,
    # and `select` reads past its end.
    job.list_capacity = (2 * k + 16 + max(k + 1, <Py_ssize_t>CHUNK) + MAX_BY_RANK) // 8 * 8 + 8
    # A ball's count varies by about √k, so this allows three standard deviations.
    job.guess_factor = (1.0 + 3.0 / sqrt(k)) ** (1.0 / tree.d) if tree.d <= 3 else 0.0
    fill_zeros_then_inf(job.zeros_then_inf)
    return 0


cdef inline int run_search(task_t task, SearchJob* job, Workspace measured) except -1:
    """Run `task` on each block. `job` must be the first member of the task's own job.

    `measured` is what a task takes from the workspace that `start_search` returns.
    """
    cdef SearchState search
    take_search(&search, &measured, job)
    run_blocks(task, &job.blocks, measured)
    if job.overflowed:
        raise ValueError(
            "The distance from a query to its k-th neighbour overflows float64; rescale the data.")
    return 0
