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
from checks cimport check_given, check_range, matrix_data, vector_data
from constants cimport BLOCK, EUCLIDEAN, FLOATS, INTEGERS, MANHATTAN, Metric
from distances cimport add_to_distance
from lanes cimport LANES, f64v, load, lowest_bit, splat, store, vabs, vmin, vsqrt
from nodes cimport TreeView, position_data, size_of
from packed cimport packed_view_of
from parallel cimport task_t
from products cimport take_products
from search_state cimport (
    SearchJob, SearchState, Shortlisted, distances_to_node, from_reduced, tie_margin, tied_above,
    tied_below, to_reduced,
)
from selection cimport MAX_BY_RANK, count_between
from tile cimport CHUNK, fill_zeros_then_inf
from walk cimport walk, walk_local_subtrees
from workspace cimport Workspace, take, take_bytes

include "leaf_scan.pxi"
include "candidates.pxi"
include "shortlists.pxi"


cdef enum:
    MIN_SHELL_K = 48  # the k from which one query's radius is a useful guess for those near it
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
    search.unit, search.shortlisted = job.unit / factor, 0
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
    """Forget all that is known or guessed of the active queries' radii."""
    cdef int query
    search.guessed = search.has_inner_cutoff = 0
    search.tied &= ~active
    for query in range(search.block.size):
        if active >> query & 1:
            search.inner_cutoff[query] = (
                tied_above(search, query, 0.0) if search.skip_duplicates else -1.0)
            search.cutoff[query] = DBL_MAX
            search.n_inside[query] = search.n_candidates[query] = 0
            search.shrink_at[query] = still_needed(search, query)


cdef inline void guess_radius(
    SearchState* search, int query, double low, double high
) noexcept nogil:
    """Have a query look only between two radii. A negative `low` sets no lower limit."""
    search.inner_cutoff[query] = to_reduced(search, low)
    search.cutoff[query] = search.guessed_cutoff[query] = to_reduced(search, high)
    search.shrink_at[query] = 2 * search.job.k + 16
    search.guessed |= <uint64_t>1 << query
    search.has_inner_cutoff |= <uint64_t>(low >= 0.0) << query


cdef uint64_t find_radii(SearchState* search, uint64_t active) noexcept nogil:
    """Set `radius` and `tied` for queries that were reset; return those whose guess was wrong."""
    cdef Block* block = &search.block
    cdef Py_ssize_t needed = 1 if search.skip_duplicates else search.job.k
    cdef int query
    cdef double low, high
    cdef uint64_t found = ~search.guessed, remaining = active
    # Without a guess, a query's cutoff comes from the nearest samples, so those are visited first.
    cdef bint is_ordered = active & ~(search.guessed | search.shortlisted) != 0
    if is_ordered:
        walk_local_subtrees(
            block, active & ~(search.guessed | search.shortlisted), needed + needed // 2 + 1,
            test_cutoff, collect_leaf)
    if search.has_inner_cutoff:
        walk(block, 0, active, test_shell, collect_leaf, is_ordered)
    else:
        visit_samples(
            search, active, test_cutoff, collect_leaf, is_ordered, collect_row, collect_duplicates)
    block.n_local_subtrees = block.max_local_size = 0
    while remaining:
        query = lowest_bit(remaining)
        remaining &= remaining - 1
        needed, search.radius[query] = still_needed(search, query), INFINITY
        if not 1 <= needed <= search.n_candidates[query]:
            continue
        search.radius[query] = from_reduced(search, nth_candidate(search, query, needed))
        low = tied_below(search, query, search.radius[query])
        high = tied_above(search, query, search.radius[query])
        search.tied |= <uint64_t>(1 < count_between(
            candidates_of(search, query), search.n_candidates[query], low, high)) << query
        if search.guessed >> query & 1 and high <= search.guessed_cutoff[query]:
            found |= <uint64_t>(search.inner_cutoff[query] < max(low, 0.0)) << query
    return active & ~found


cdef inline void update_radius_guess(SearchState* search) noexcept nogil:
    """Guess from this block's radii for the thread's next block, which is usually close by."""
    cdef double total = 0.0
    cdef int query
    for query in range(search.block.size):
        total += search.radius[query]
    total *= search.job.guess_factor / search.block.size
    search.radius_guess[0] = total if 1e-100 < total < 1e100 else 0.0


cdef void distances_to_point(
    const SearchState* search, const double* point, Py_ssize_t stride, double* distances
) noexcept nogil:
    """From each of a block's queries to a point whose coordinates are `stride` apart."""
    cdef Py_ssize_t v, j
    cdef f64v total
    for v in range((search.block.size + LANES - 1) // LANES):
        total = splat(0.0)
        for j in range(search.tile.d):
            total = add_to_distance(
                total, (load(search.block.points + j * BLOCK + v * LANES) - point[j * stride])
                * (search.multipliers[j] if search.multipliers else 1.0), search.job.metric)
        store(distances + v * LANES, vsqrt(total) if search.job.metric == EUCLIDEAN else total)


cdef int central_query(SearchState* search) noexcept nogil:
    """The query that is nearest to the mean of its block."""
    cdef double[BLOCK] distances
    cdef double* mean = search.columns
    cdef int query, central = 0
    cdef Py_ssize_t j
    for j in range(search.tile.d):
        mean[j] = 0.0
        for query in range(search.block.size):
            mean[j] += search.block.points[j * BLOCK + query] / search.block.size
    distances_to_point(search, mean, 1, distances)
    for query in range(search.block.size):
        central = query if distances[query] < distances[central] else central
    return central


cdef void guess_shells(
    SearchState* search, uint64_t active, int reference, double widening
) noexcept nogil:
    """Guess the active queries' radii from the known one of a query near them.

    Two balls differ in about their offset's fraction of their k samples, and the square root of
    that number is the noise in their counts. The density's own slope is allowed for too.
    """
    cdef double radius = search.radius[reference], offset, change
    cdef double[BLOCK] distances
    cdef int query
    if not 1e-140 < radius < 1e150:
        return
    distances_to_point(search, search.block.points + reference, BLOCK, distances)
    for query in range(search.block.size):
        offset = distances[query] / radius
        if active >> query & 1 and offset < 2.0:
            change = widening * (3.0 * sqrt(offset / search.job.k) + 0.1 * offset) / search.tile.d
            change = min(change, offset) * radius + 8.0 * tie_margin(search, query, radius)
            guess_radius(search, query, radius - change, radius + change)


cdef uint64_t find_near_last_radii(SearchState* search, uint64_t active) noexcept nogil:
    """Try the guess from the thread's last block, and return the queries that remain."""
    cdef int query
    if not search.radius_guess[0] > 0.0:
        return active
    reset_queries(search, active)
    for query in range(search.block.size):
        if active >> query & 1:
            guess_radius(search, query, -1.0, search.radius_guess[0])
    return find_radii(search, active)


cdef uint64_t find_in_shells(SearchState* search, uint64_t active) noexcept nogil:
    """Solve one query, then try thin shells and thick ones; return the queries that remain."""
    cdef int reference = central_query(search), widening = 1
    cdef uint64_t alone = <uint64_t>1 << reference
    if find_near_last_radii(search, alone):
        reset_queries(search, alone)
        find_radii(search, alone)
    active ^= alone
    while active and widening <= 4:
        reset_queries(search, active)
        guess_shells(search, active, reference, widening)
        active, widening = find_radii(search, active), 4 * widening
    return active


cdef inline void take_search(
    SearchState* search, Workspace* workspace, const SearchJob* job
) noexcept nogil:
    search.multiplier_memory = take(workspace, job.blocks.tree.d)
    search.radius_guess = take(workspace, 1)
    search.columns = take(workspace, job.blocks.tree.d * CHUNK)
    take_products(&search.screen, workspace, job.screen)
    search.shortlists = <Shortlisted*>take_bytes(
        workspace, job.blocks.block_size * job.shortlist_capacity * sizeof(Shortlisted))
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
    solved again at another power. With `uses_shells`, one query is solved first and guides
    the others; without it, a query's candidates include all of its k nearest.
    """
    cdef uint64_t large = 0, small = 0, rest = active
    cdef bint is_first = not (power or search.skip_duplicates)
    rescale(search, power)
    search.tied = 0
    if is_first and search.job.screen:
        reset_queries(search, active)
        make_shortlists(search, active)
    elif is_first and uses_shells and search.block.size > 3:
        rest = find_in_shells(search, active)
    elif is_first:
        rest = find_near_last_radii(search, active)
    if rest:
        reset_queries(search, rest)
        find_radii(search, rest)
    if is_first and search.job.guess_factor:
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
    job.screen, job.shortlist_capacity = packed_view_of(metric.screen, tree), 0
    if job.screen:
        check_range("The precision of screen", job.screen.precision, FLOATS, INTEGERS)
        job.samples = matrix_data("samples", metric.samples, tree.n, tree.d)
        job.shortlist_capacity = 2 * k + 6 * CHUNK
    # A list is shrunk at 2k + 16 at the latest, grows by a chunk or a leaf of duplicates at a time,
    # and `select` reads past its end.
    job.list_capacity = (2 * k + 16 + max(k + 1, <Py_ssize_t>CHUNK) + MAX_BY_RANK) // 8 * 8 + 8
    # A ball's count varies by about √k, so this allows four standard deviations.
    job.guess_factor = (1.0 + 4.0 / sqrt(k)) ** (1.0 / tree.d) if tree.d <= 3 else 0.0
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
