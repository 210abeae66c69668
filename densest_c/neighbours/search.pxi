# Finds each query's k-th distance. What lies within it is then a second, cheap walk.
# Included, not cimported, so that its larger functions need not be inlined.
from libc.float cimport DBL_EPSILON, DBL_MAX
from libc.math cimport INFINITY, ldexp, sqrt
from libc.stdint cimport uint64_t

from blocks cimport BLOCK, Block, lanes_at_most, lanes_le, lanes_skipping, load_block, run_blocks
from distances cimport EUCLIDEAN, Metric, lengthen
from dot_products cimport place_dots, room_for_dots
from lanes cimport LANES, f64v, load, lowest_bit, round_up, splat, store, vabs, vmin, vsqrt
from nodes cimport TreeView, size_of
from search_state cimport (
    Search, SearchJob, as_distance, as_value, measure, tie_margin, tied_above, tied_below,
)
from selection cimport FEW, count_between
from tile cimport CHUNK, fill_ramp
from walk cimport walk, walk_homes

include "leaf_scan.pxi"
include "candidates.pxi"


cdef enum:
    SHELL_FROM = 48  # the k from which one query's radius bounds its neighbours' radii usefully
    RESCALE = 260  # the power of two by which distances move if their squares are out of range


ctypedef void (*finish_t)(Search* search, uint64_t lanes) noexcept nogil


cdef void rescale(Search* search, int power) noexcept nogil:
    """Set the scales, the unit and the blurs for the block's points."""
    cdef const SearchJob* job = search.job
    cdef double* scales = search.block.spare
    cdef double factor = ldexp(1.0, power)
    cdef Py_ssize_t v, j
    cdef f64v blur
    for j in range(search.tile.d):
        scales[j] = min(job.scales[j] * factor, DBL_MAX)
    search.scales = search.tile.scales = NULL if job.unscaled and not power else scales
    search.unit, search.is_centred = job.unit / factor, False
    for v in range((search.block.size + LANES - 1) // LANES):
        blur = splat(0.0)
        for j in range(search.tile.d):
            blur = blur + vmin(
                vabs(load(search.block.points + j * BLOCK + v * LANES)) * scales[j]
                * (3.0 * DBL_EPSILON), splat(job.largest_blurs[j] * factor))
        store(search.blur + v * LANES, blur)


cdef uint64_t test_reach(Block* block, Py_ssize_t node, uint64_t lanes) noexcept nogil:
    return measure(<Search*>block, node, lanes, False)


cdef uint64_t test_shell(Block* block, Py_ssize_t node, uint64_t lanes) noexcept nogil:
    """Count the nodes that lie wholly within `lower`."""
    cdef Search* search = <Search*>block
    lanes = measure(search, node, lanes, True)
    cdef uint64_t inside = lanes & search.bounded & lanes_le(block, block.far, search.lower)
    if inside:
        inside &= ~lanes_skipping(block, block.tree.nodes[node].start, block.tree.nodes[node].stop)
    lanes &= ~inside
    while inside:
        search.n_inside[lowest_bit(inside)] += size_of(block.tree, node)
        inside &= inside - 1
    return lanes


cdef inline void open_lanes(Search* search, uint64_t lanes) noexcept nogil:
    cdef int lane
    search.bounded = 0
    for lane in range(search.block.size):
        if lanes >> lane & 1:
            search.lower[lane] = tied_above(search, lane, 0.0) if search.past_inside else -1.0
            search.reach[lane] = DBL_MAX
            search.n_inside[lane] = search.n_candidates[lane] = 0
            search.limit[lane] = still_needed(search, lane)


cdef uint64_t find_radii(Search* search, uint64_t lanes, double guess) noexcept nogil:
    """Set `radius` and `tied` for lanes that were opened.

    With a positive `guess`, look only that far, and return the lanes for which that was too little.
    """
    cdef Block* block = &search.block
    cdef Py_ssize_t needed = 1 if search.past_inside else search.job.k
    cdef int lane
    cdef double radius
    cdef uint64_t missed = 0
    if guess > 0.0:
        for lane in range(block.size):
            search.reach[lane], search.limit[lane] = as_value(search, guess), 2 * needed + 16
    else:
        walk_homes(block, lanes & ~search.bounded, needed + needed // 2 + 1, test_reach, offer_leaf)
    if search.bounded:
        walk(block, 0, lanes, test_shell, offer_leaf, True)
    else:
        walk(block, 0, lanes, test_reach, offer_leaf, True)
    block.n_homes = block.largest_home = 0
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        needed = still_needed(search, lane)
        search.radius[lane] = INFINITY
        if search.n_candidates[lane] >= needed:
            radius = search.radius[lane] = as_distance(search, nth_candidate(search, lane, needed))
            search.tied |= <uint64_t>(1 < count_between(
                candidates_of(search, lane), search.n_candidates[lane],
                tied_below(search, lane, radius), tied_above(search, lane, radius))) << lane
        radius = search.radius[lane]
        missed |= <uint64_t>(not radius + 2.0 * tie_margin(search, lane, radius) < guess) << lane
    return missed


cdef inline void note_radii(Search* search) noexcept nogil:
    """The thread's next block is usually close by, and in few columns has radii much like these."""
    cdef double total = 0.0
    cdef int lane
    for lane in range(search.block.size):
        total += search.radius[lane]
    total *= search.job.guess_factor / search.block.size
    search.guess[0] = total if 1e-100 < total < 1e100 else 0.0


cdef inline int rank_offset(const Search* search, int lane) noexcept nogil:
    """By how much a lane's k-th distance ranks later among all samples; -1 if that varies."""
    cdef const TreeView* tree = search.block.tree
    cdef Py_ssize_t skip = <Py_ssize_t>search.block.skips[lane] if search.block.skipping else -1, j
    if skip >= 0:
        for j in range(tree.d):
            if tree.keys[j * tree.stride + skip] != search.block.points[j * BLOCK + lane]:
                return -1
    return skip >= 0


cdef void bound_by_anchor(Search* search, uint64_t lanes, int anchor) noexcept nogil:
    """The radius is 1-Lipschitz, so near a solved query only a thin shell is in doubt."""
    cdef const double* points = search.block.points
    cdef double radius = search.radius[anchor], apart
    cdef double[BLOCK] distances
    cdef Py_ssize_t v, j
    cdef f64v total
    cdef int lane
    for v in range((search.block.size + LANES - 1) // LANES):
        total = splat(0.0)
        for j in range(search.tile.d):
            total = lengthen(
                total, (load(points + j * BLOCK + v * LANES) - points[j * BLOCK + anchor])
                * (search.scales[j] if search.scales else 1.0), search.job.metric)
        store(distances + v * LANES, vsqrt(total) if search.job.metric == EUCLIDEAN else total)
    for lane in range(search.block.size):
        apart = distances[lane] + 8.0 * tie_margin(search, lane, radius)
        if lanes >> lane & 1 and 1e-140 < radius < 1e150 and apart < 0.5 * radius and (
                0 <= rank_offset(search, lane) == rank_offset(search, anchor)):
            search.lower[lane] = as_value(search, radius - apart)
            search.reach[lane] = as_value(search, radius + apart)
            search.limit[lane] = search.job.k + search.job.k // 2
            search.bounded |= <uint64_t>1 << lane


cdef inline void start_search(
    Search* search, SearchJob* job, Py_ssize_t index, int thread
) noexcept nogil:
    load_block(&search.block, &job.batch, index, thread)
    search.job, search.past_inside = job, False
    search.tile.d, search.tile.stride = job.batch.tree.d, job.batch.tree.stride
    search.tile.queries, search.tile.rows = search.block.points, search.rows
    place_dots(&search.dots, search.block.spare + round_up(search.tile.d + 1, 8), search.tile.d)
    search.guess = search.block.spare + search.tile.d
    search.candidates = search.dots.local + room_for_dots(search.tile.d)


cdef void solve(
    Search* search, uint64_t lanes, int power, bint shells, finish_t finish
) noexcept nogil:
    """Find the lanes' radii and `finish` them, at another scale where squares are out of range.

    Without `shells`, a lane's candidates are all of its k nearest.
    """
    cdef uint64_t large = 0, small = 0, rest = lanes
    cdef int anchor = search.block.size // 2
    cdef bint guesses = search.job.guess_factor and not (power or search.past_inside or shells)
    rescale(search, power)
    search.tied = 0
    if shells and anchor > 1:
        rest ^= <uint64_t>1 << anchor
        open_lanes(search, lanes ^ rest)
        find_radii(search, lanes ^ rest, 0.0)
    elif guesses and search.guess[0] > 0.0:
        open_lanes(search, lanes)
        rest = find_radii(search, lanes, search.guess[0])
        search.tied &= ~rest
    if rest:
        open_lanes(search, rest)
        if shells and anchor > 1:
            bound_by_anchor(search, rest, anchor)
        find_radii(search, rest, 0.0)
    if guesses:
        note_radii(search)
    if search.job.metric == EUCLIDEAN and -2 * RESCALE < power <= 0:
        large = lanes & ~lanes_at_most(&search.block, search.radius, 1e153)
    if search.job.metric == EUCLIDEAN and 0 <= power < 3 * RESCALE:
        small = lanes & lanes_at_most(&search.block, search.radius, 1e-140)
        small &= lanes_at_most(&search.block, search.blur, 1e-140)
    lanes &= ~(large | small)
    if not search.past_inside and lanes & ~lanes_at_most(&search.block, search.radius, DBL_MAX):
        search.job.overflowed = True
        return
    if lanes:
        finish(search, lanes)
    if large:
        solve(search, large, power - RESCALE, False, finish)
    if small:
        solve(search, small, power + RESCALE, False, finish)


cdef inline int run_search(
    void (*task)(void*, Py_ssize_t, int) noexcept nogil, SearchJob* job, const TreeView* tree,
    space, const double[:, ::1] queries, plan, Py_ssize_t k, Py_ssize_t spare,
) except -1:
    """Run tasks in a `Space`. Each lane's `spare` doubles follow the lists of candidates."""
    cdef const double[::1] scales, largest_blurs, weights, masses
    cdef int metric
    metric, scales, largest_blurs, job.unscaled, job.unit, weights, masses = space
    job.metric, job.scales, job.k, job.overflowed = <Metric>metric, &scales[0], k, False
    job.largest_blurs = &largest_blurs[0]
    job.weights = &weights[0] if weights is not None else NULL
    job.masses = &masses[0] if masses is not None else NULL
    job.room = (2 * k + 16 + max(k + 1, <Py_ssize_t>CHUNK) + FEW) // 8 * 8 + 8
    job.guess_factor = (1.0 + 3.0 / sqrt(k)) ** (1.0 / tree.d) if tree.d <= 3 else 0.0
    fill_ramp(job.ramp)
    cdef Py_ssize_t block_size = plan[3]
    run_blocks(
        task, &job.batch, tree, queries, plan,
        round_up(tree.d + 1, 8) + room_for_dots(tree.d) + (block_size + 2) * (job.room + spare))
    if job.overflowed:
        raise ValueError(
            "The distance from a query to its k-th neighbour overflows float64; rescale the data.")
    return 0
