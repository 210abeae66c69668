# Distances from a block's queries to the samples of a leaf.
from libc.math cimport INFINITY
from libc.stdint cimport uint64_t

from distances cimport EUCLIDEAN
from dot_products cimport centre_queries, centre_samples, use_floats
from lanes cimport LANES, bits_le32, count_bits, f32v, f64v, load, lowest_bit, splat, splat32, store
from nodes cimport COPIES, TreeView
from search_state cimport Search
from tile cimport CHUNK, GROUP, PAIR, Tile, fill_distances, fill_group, fill_strip, take_group


cdef enum:
    SCREEN_FROM = 10  # the d from which floats screen the samples faster than doubles measure them


# Given a lane, its row of distances to the samples from `start` on, and their number.
ctypedef void (*row_t)(
    Search* search, int lane, const double* row, Py_ssize_t start, Py_ssize_t count
) noexcept nogil


# Given a lane and a leaf of copies, at the distance `block.near[lane]`.
ctypedef void (*copies_t)(Search* search, int lane, Py_ssize_t node, Py_ssize_t skip) noexcept nogil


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
