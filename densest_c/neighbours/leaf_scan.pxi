# Computes the distances from a block's queries to the samples of a leaf, and passes each query's
# row of them to a callback. Part of `search.pxi`.
#
# With many columns, dot products in floats first *screen* the samples: only those that their error
# bound cannot rule out are measured in doubles.
from libc.math cimport INFINITY
from libc.stdint cimport uint64_t

from constants cimport EUCLIDEAN
from dot_products cimport centre_queries, centre_samples, use_floats
from lanes cimport (
    LANES, bits_le, bits_le32, count_bits, f32v, f64v, load, lowest_bit, splat, splat32, store,
)
from nodes cimport DUPLICATES, TreeView
from search_state cimport SearchState
from tile cimport CHUNK, GROUP, PAIR, Tile, fill_distances, fill_group, fill_strip, take_group


cdef enum:
    # The d from which floats screen the samples faster than doubles measure them.
    MIN_SCREENING_D = 10


# Takes a query's reduced distances to the `count` samples from position `start`.
ctypedef void (*row_t)(
    SearchState* search, int query, const double* row, Py_ssize_t start, Py_ssize_t count
) noexcept nogil


# Takes a leaf of equal samples, at `block.min_distance[query]`. `left_out` is in the leaf, or -1.
ctypedef void (*duplicates_t)(
    SearchState* search, int query, Py_ssize_t node, Py_ssize_t left_out
) noexcept nogil


# Takes one sample at a reduced distance. `for_each_within` ignores the result.
ctypedef bint (*sample_t)(
    SearchState* search, int query, double reduced, Py_ssize_t position
) noexcept nogil


cdef void fill_tile(SearchState* search) noexcept nogil:
    """Not inline, so that the callers share one copy of the loops for all metrics."""
    fill_distances(&search.tile, search.job.metric)


cdef double screening_error(SearchState* search, uint64_t active, Py_ssize_t start) noexcept nogil:
    """Set up `float_tile` and return its error bound, or return 0 if screening would not pay."""
    cdef double cutoff = search.cutoff[lowest_bit(active)], size
    if search.tile.d < MIN_SCREENING_D or search.job.metric != EUCLIDEAN or not cutoff < 1e30:
        return 0.0
    if not search.is_centred:
        centre_queries(&search.dots, &search.block, search.block.active, search.multipliers)
        search.is_centred = True
    size = centre_samples(
        &search.dots, search.block.tree, start, search.tile.count, search.multipliers)
    size = (search.tile.d + 6) * (size * 6e-8 + 1e-37)  # 6e-8 > 2^-24; 1e-37 covers underflow
    if not size < 0.01 * cutoff:
        return 0.0
    search.float_tile.d, search.float_tile.count = search.tile.d, search.tile.count
    use_floats(&search.dots, &search.float_tile)
    return size


cdef void screen_tile(SearchState* search, double error) noexcept nogil:
    """Compute the tile only where floats cannot rule the samples out; the rest is infinity.

    Queries with no such sample are dropped from the tile's members.
    """
    cdef Tile* tile = &search.tile
    cdef Tile single = tile[0]
    cdef f32v[GROUP * CHUNK / PAIR] approximate
    cdef f32v threshold
    cdef Py_ssize_t n_pairs = (tile.count + PAIR - 1) // PAIR, pair, query
    cdef uint64_t undecided
    cdef f64v* row
    cdef int member, kept = 0
    search.float_tile.size, search.float_tile.members = tile.size, tile.members
    fill_group(&search.float_tile, &approximate[0], tile.d, EUCLIDEAN, True, False)
    for member in range(tile.size):
        query, undecided = tile.members[member], 0
        threshold = splat32(
            min(search.cutoff[query] * 1.000001 - search.dots.query_sq_norms[query] + error, 1e38))
        for pair in range(n_pairs):
            undecided |= <uint64_t>(
                bits_le32(approximate[member * (CHUNK // PAIR) + pair], threshold) != 0) << pair
        if not undecided:
            continue
        row = <f64v*>search.rows + kept * (CHUNK // LANES)
        tile.members[kept] = single.members[0] = query
        kept += 1
        for pair in range(2 * n_pairs):
            row[pair] = splat(INFINITY)
        while undecided:
            pair = lowest_bit(undecided)
            undecided &= undecided - 1
            fill_strip(
                &single, row, 2 * pair, 2, 1, tile.d, EUCLIDEAN, False, tile.multipliers != NULL)
    tile.size = kept


cdef inline void visit_leaf(
    SearchState* search, Py_ssize_t node, uint64_t active, row_t take_row,
    duplicates_t take_duplicates,
) noexcept nogil:
    """Pass a leaf to the callbacks for each active query. A left-out sample is at infinity."""
    cdef const TreeView* tree = search.block.tree
    cdef Tile* tile = &search.tile
    cdef Py_ssize_t start = tree.nodes[node].start, stop = tree.nodes[node].stop, left_out, j, v
    cdef uint64_t remaining
    cdef int member, query
    cdef bint has_many_queries
    cdef double error
    if tree.nodes[node].axis == DUPLICATES:
        while active:
            query = lowest_bit(active)
            active &= active - 1
            left_out = (
                <Py_ssize_t>search.block.leave_out[query] if search.block.has_leave_out else -1)
            take_duplicates(search, query, node, left_out if start <= left_out < stop else -1)
        return
    while start < stop:
        tile.count = min(<Py_ssize_t>CHUNK, stop - start)
        tile.columns = tree.coordinates + start
        tile.base = search.job.zeros_then_inf + CHUNK - tile.count
        tile.stride, has_many_queries = tree.stride, tile.d > 3 and count_bits(active) > 2 * GROUP
        error = screening_error(search, active, start) if has_many_queries else 0.0
        if has_many_queries and not error:  # an aligned, compact copy is faster to read again
            for j in range(tile.d):
                for v in range((tile.count + PAIR - 1) // PAIR * 2):
                    store(search.dots.columns + j * CHUNK + v * LANES, load(
                        tree.coordinates + j * tree.stride + start + v * LANES))
            tile.columns, tile.stride = search.dots.columns, CHUNK
        remaining = active
        while remaining:
            remaining = take_group(tile, remaining)
            if error:
                screen_tile(search, error)
            else:
                fill_tile(search)
            for member in range(tile.size):
                query = tile.members[member]
                if search.block.has_leave_out:
                    left_out = <Py_ssize_t>search.block.leave_out[query] - start
                    if 0 <= left_out < tile.count:
                        search.rows[member * CHUNK + left_out] = INFINITY
                take_row(search, query, search.rows + member * CHUNK, start, tile.count)
        start += CHUNK


cdef inline void for_each_within(
    SearchState* search, int query, const double* row, Py_ssize_t start, Py_ssize_t count,
    sample_t take_sample,
) noexcept nogil:
    """Call `take_sample` on each sample in a row of distances that is within the query's cutoff."""
    cdef Py_ssize_t first = 0, v, i
    cdef uint64_t bits
    while first < count:
        bits = 0
        for v in range((min(count - first, 64) + LANES - 1) // LANES):
            bits |= <uint64_t>bits_le(
                load(row + first + v * LANES), splat(search.cutoff[query])) << v * LANES
        while bits:
            i = first + lowest_bit(bits)
            bits &= bits - 1
            take_sample(search, query, row[i], start + i)
        first += 64
