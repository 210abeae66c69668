# Finds each query's k-th distance. What lies within it is then a second, cheap walk.
# Included, not cimported, so that its larger functions need not be inlined.
from libc.float cimport DBL_EPSILON, DBL_MAX
from libc.math cimport INFINITY, ldexp, nextafter, sqrt
from libc.stdint cimport uint64_t

from dot_products cimport Dots, centre_queries, centre_samples, place_dots, room_for_dots, use_floats
from lanes cimport (
    LANES, bits_le, bits_le32, cache_line, compress, count_bits, count_lanes, f32v, f64v, load,
    lowest_bit, round_up, splat, splat32, store, vabs, vmin, vsqrt,
)
from nodes cimport COPIES, TreeView, size_of
from selection cimport FEW, count_between, keep_at_most, select
from tile cimport (
    CHUNK, GROUP, PAIR, Tile, fill_distances, fill_group, fill_ramp, fill_strip, take_group,
)
from walk cimport (
    BLOCK, CHEBYSHEV, EUCLIDEAN, MANHATTAN, Batch, Block, Metric, lanes_at_most, lanes_le,
    lanes_skipping, lengthen, load_block, measure_box, run_blocks, walk, walk_homes,
)


cdef enum:
    SHELL_FROM = 48  # the k from which one query's radius bounds its neighbours' radii usefully
    SCREEN_FROM = 10  # the d from which floats screen the samples faster than doubles measure them
    RESCALE = 260  # the power of two by which distances move if their squares are out of range


cdef struct SearchJob:
    Batch batch
    Metric metric
    const double* scales  # multiply the differences
    const double* largest_blurs  # for each column, after `scales`
    bint unscaled  # Euclidean, with all multipliers 1
    double unit  # results are multiplied by this
    const double* weights  # by position, padded; may be NULL
    const double* masses  # by node
    Py_ssize_t k, room  # `room` is the length of each lane's list of candidates
    double guess_factor  # a ball this much wider than its neighbours nearly always holds k
    bint overflowed
    double[2 * CHUNK + PAIR] ramp


cdef struct Search:
    # Distances here are in the walk's form (squared, if Euclidean), but for `radius` and `blur`.
    Block block
    SearchJob* job
    const double* scales
    double unit
    Tile tile
    bint past_inside  # look for the first sample beyond `lower`, not for the k-th of all
    uint64_t tied  # the lanes with a tie on the surface
    uint64_t bounded  # the lanes with a `lower`
    cache_line aligned
    double[GROUP * CHUNK] rows
    double[BLOCK] lower  # samples up to here are only counted, in `n_inside`
    double[BLOCK] reach  # samples beyond here cannot matter
    double[BLOCK] radius
    double[BLOCK] blur  # what the last bits of a query's coordinates can do to a distance
    Py_ssize_t[BLOCK] n_inside, n_candidates, limit
    double* guess  # outlives the block
    double* candidates
    bint is_centred
    Dots dots
    Tile screen  # the same samples as `tile`, in floats


# Given a lane, its row of distances to the samples from `start` on, and their number.
ctypedef void (*row_t)(
    Search* search, int lane, const double* row, Py_ssize_t start, Py_ssize_t count
) noexcept nogil
# Given a lane and a leaf of copies, at the distance `block.near[lane]`.
ctypedef void (*copies_t)(Search* search, int lane, Py_ssize_t node, Py_ssize_t skip) noexcept nogil
ctypedef void (*finish_t)(Search* search, uint64_t lanes) noexcept nogil


cdef inline double as_distance(const Search* search, double value) noexcept nogil:
    return sqrt(value) if search.job.metric == EUCLIDEAN else value


cdef inline double as_value(const Search* search, double distance) noexcept nogil:
    if distance < 0.0:
        return -1.0
    return min(distance * distance if search.job.metric == EUCLIDEAN else distance, DBL_MAX)


cdef inline double tie_margin(const Search* search, int lane, double distance) noexcept nogil:
    """Two distances that differ by no more than this are tied."""
    return search.blur[lane] + (6.0 + 0.5 * search.tile.d) * DBL_EPSILON * distance


cdef inline double tied_above(const Search* search, int lane, double distance) noexcept nogil:
    return as_value(search, distance + tie_margin(search, lane, distance))


cdef inline double tied_below(const Search* search, int lane, double distance) noexcept nogil:
    return as_value(search, distance - tie_margin(search, lane, distance))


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


cdef inline uint64_t measure(
    Search* search, Py_ssize_t node, uint64_t lanes, bint with_far
) noexcept nogil:
    cdef Block* block = &search.block
    cdef const double* scales = search.scales
    if not scales:
        return measure_box(block, node, lanes, EUCLIDEAN, NULL, NULL, with_far, search.reach)
    if search.job.metric == EUCLIDEAN:
        return measure_box(block, node, lanes, EUCLIDEAN, scales, NULL, with_far, search.reach)
    if search.job.metric == CHEBYSHEV:
        return measure_box(block, node, lanes, CHEBYSHEV, scales, NULL, with_far, search.reach)
    return measure_box(block, node, lanes, MANHATTAN, scales, NULL, with_far, search.reach)


cdef uint64_t test_reach(Block* block, Py_ssize_t node, uint64_t lanes) noexcept nogil:
    return measure(<Search*>block, node, lanes, False)


cdef void fill_tile(Search* search) noexcept nogil:
    fill_distances(&search.tile, search.job.metric)


cdef double screening_error(Search* search, uint64_t lanes, Py_ssize_t start) noexcept nogil:
    """Stage the chunk in floats and bound their error; or return 0 if they would not help."""
    cdef double reach = search.reach[lowest_bit(lanes)], size
    if search.tile.d < SCREEN_FROM or search.job.metric != EUCLIDEAN or not reach < 1e30:
        return 0.0
    if not search.is_centred:
        centre_queries(&search.dots, &search.block, search.block.lanes, search.scales)
        search.is_centred = True
    size = centre_samples(&search.dots, search.block.tree, start, search.tile.count, search.scales)
    size = (search.tile.d + 6) * (size * 6e-8 + 1e-37)
    if not size < 0.01 * reach:
        return 0.0
    search.screen.d, search.screen.count = search.tile.d, search.tile.count
    use_floats(&search.dots, &search.screen)
    return size


cdef void screen_tile(Search* search, double error) noexcept nogil:
    """Measure only the vectors that floats cannot rule out, and keep only the rows with any."""
    cdef Tile* tile = &search.tile
    cdef Tile single = tile[0]
    cdef f32v[GROUP * CHUNK / PAIR] rough
    cdef f32v limit
    cdef Py_ssize_t n_pairs = (tile.count + PAIR - 1) // PAIR, pair, lane
    cdef uint64_t doubtful
    cdef f64v* row
    cdef int member, kept = 0
    search.screen.size, search.screen.members = tile.size, tile.members
    fill_group(&search.screen, &rough[0], tile.d, EUCLIDEAN, True, False)
    for member in range(tile.size):
        lane, doubtful = tile.members[member], 0
        limit = splat32(
            min(search.reach[lane] * 1.000001 - search.dots.lengths[lane] + error, 1e38))
        for pair in range(n_pairs):
            doubtful |= <uint64_t>(
                bits_le32(rough[member * (CHUNK // PAIR) + pair], limit) != 0) << pair
        if not doubtful:
            continue
        row = <f64v*>search.rows + kept * (CHUNK // LANES)
        tile.members[kept] = single.members[0] = lane
        kept += 1
        for pair in range(2 * n_pairs):
            row[pair] = splat(INFINITY)
        while doubtful:
            pair = lowest_bit(doubtful)
            doubtful &= doubtful - 1
            fill_strip(&single, row, 2 * pair, 2, 1, tile.d, EUCLIDEAN, False, tile.scales != NULL)
    tile.size = kept


cdef inline void visit_leaf(
    Search* search, Py_ssize_t node, uint64_t lanes, row_t take_row, copies_t take_copies
) noexcept nogil:
    cdef const TreeView* tree = search.block.tree
    cdef Tile* tile = &search.tile
    cdef Py_ssize_t start = tree.nodes[node].start, stop = tree.nodes[node].stop, skip, j, v
    cdef uint64_t left
    cdef int member, lane
    cdef bint is_busy
    cdef double error
    if tree.nodes[node].axis == COPIES:
        while lanes:
            lane = lowest_bit(lanes)
            lanes &= lanes - 1
            skip = <Py_ssize_t>search.block.skips[lane] if search.block.skipping else -1
            take_copies(search, lane, node, skip if start <= skip < stop else -1)
        return
    while start < stop:
        tile.count = min(<Py_ssize_t>CHUNK, stop - start)
        tile.columns, tile.base = tree.keys + start, search.job.ramp + CHUNK - tile.count
        tile.stride, is_busy = tree.stride, tile.d > 3 and count_bits(lanes) > 2 * GROUP
        error = screening_error(search, lanes, start) if is_busy else 0.0
        if is_busy and not error:  # a copy is aligned, and in few pages
            for j in range(tile.d):
                for v in range((tile.count + PAIR - 1) // PAIR * 2):
                    store(search.dots.columns + j * CHUNK + v * LANES, load(
                        tree.keys + j * tree.stride + start + v * LANES))
            tile.columns, tile.stride = search.dots.columns, CHUNK
        left = lanes
        while left:
            left = take_group(tile, left)
            if error:
                screen_tile(search, error)
            else:
                fill_tile(search)
            for member in range(tile.size):
                lane = tile.members[member]
                if search.block.skipping:
                    skip = <Py_ssize_t>search.block.skips[lane] - start
                    if 0 <= skip < tile.count:
                        search.rows[member * CHUNK + skip] = INFINITY
                take_row(search, lane, search.rows + member * CHUNK, start, tile.count)
        start += CHUNK


cdef inline double* candidates_of(const Search* search, int lane) noexcept nogil:
    return search.candidates + (lane + 2) * search.job.room  # the first two lists are scratch


cdef inline Py_ssize_t still_needed(const Search* search, int lane) noexcept nogil:
    return 1 if search.past_inside else search.job.k - search.n_inside[lane]


cdef double nth_candidate(Search* search, int lane, Py_ssize_t rank) noexcept nogil:
    return select(
        candidates_of(search, lane), search.n_candidates[lane], rank,
        search.candidates, search.candidates + search.job.room)


cdef void tighten(Search* search, int lane) noexcept nogil:
    """Lower a lane's reach to its k-th candidate so far, and drop those beyond."""
    cdef Py_ssize_t needed = still_needed(search, lane), count, i
    cdef double* values = candidates_of(search, lane)
    cdef double kth = nth_candidate(search, lane, needed)
    search.reach[lane] = tied_above(search, lane, as_distance(search, kth))
    count = keep_at_most(values, search.n_candidates[lane], search.reach[lane])
    if count > needed + 4:  # one more than needed is enough to show a tie
        count = keep_at_most(values, count, nextafter(kth, -1.0))
        for i in range(count, needed + 1):
            values[i] = kth
        count = needed + 1
    search.n_candidates[lane] = count
    search.limit[lane] = needed + max(needed // 2, 10)


cdef inline void offer_row(
    Search* search, int lane, const double* row, Py_ssize_t start, Py_ssize_t count
) noexcept nogil:
    cdef double* values = candidates_of(search, lane)
    cdef f64v reach = splat(search.reach[lane]), lower = splat(search.lower[lane]), part
    cdef Py_ssize_t held = search.n_candidates[lane], n_inside = 0, v, half
    cdef unsigned inside, bits
    for v in range((count + PAIR - 1) // PAIR):
        for half in range(2):
            part = load(row + v * PAIR + half * LANES)
            inside = bits_le(part, lower)
            bits = bits_le(part, reach) & ~inside
            store(values + held, compress(part, bits))
            held += count_lanes(bits)
            n_inside += count_lanes(inside)
    search.n_candidates[lane] = held
    search.n_inside[lane] += n_inside
    if held >= search.limit[lane]:
        tighten(search, lane)


cdef inline void offer_copies(
    Search* search, int lane, Py_ssize_t node, Py_ssize_t skip
) noexcept nogil:
    cdef Py_ssize_t copies = size_of(search.block.tree, node) - (skip >= 0), i
    cdef double* values = candidates_of(search, lane) + search.n_candidates[lane]
    cdef double value = search.block.near[lane]
    if value <= search.lower[lane]:
        search.n_inside[lane] += copies
        return
    copies = min(copies, still_needed(search, lane) + 1)
    for i in range(copies):
        values[i] = value
    search.n_candidates[lane] += copies
    if search.n_candidates[lane] >= search.limit[lane]:
        tighten(search, lane)


cdef void offer_leaf(Block* block, Py_ssize_t node, uint64_t lanes) noexcept nogil:
    visit_leaf(<Search*>block, node, lanes, offer_row, offer_copies)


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
    for lane in range(block.size if guess > 0.0 else 0):
        search.reach[lane], search.limit[lane] = as_value(search, guess), 2 * needed + 16
    if guess <= 0.0:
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
    for j in range(tree.d if skip >= 0 else 0):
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
