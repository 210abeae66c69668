# Computes the distances from a block's queries to the samples of a leaf, and passes each query's
# row of them to a callback. Part of `search.pxi`.
from libc.math cimport INFINITY
from libc.stdint cimport uint64_t

from blocks cimport left_out_index
from lanes cimport LANES, bits_le, count_bits, load, lowest_bit, splat, store
from nodes cimport DUPLICATES, TreeView, size_of
from search_state cimport SearchState
from tile cimport CHUNK, GROUP, PAIR, Tile, fill_distances, take_group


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


cdef inline void visit_duplicates(
    SearchState* search, Py_ssize_t node, uint64_t active, duplicates_t take_duplicates
) noexcept nogil:
    cdef Py_ssize_t start = search.block.tree.nodes[node].start, left_out
    cdef int query
    while active:
        query = lowest_bit(active)
        active &= active - 1
        left_out = left_out_index(&search.block, query, start)
        take_duplicates(
            search, query, node,
            start + left_out if 0 <= left_out < size_of(search.block.tree, node) else -1)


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
    if tree.nodes[node].axis == DUPLICATES:
        visit_duplicates(search, node, active, take_duplicates)
        return
    while start < stop:
        tile.count = min(<Py_ssize_t>CHUNK, stop - start)
        tile.columns, tile.stride = tree.coordinates + start, tree.stride
        tile.base = search.job.zeros_then_inf + CHUNK - tile.count
        if tile.d > 3 and count_bits(active) > 2 * GROUP:  # a compact copy is faster to read again
            for j in range(tile.d):
                for v in range((tile.count + PAIR - 1) // PAIR * 2):
                    store(search.columns + j * CHUNK + v * LANES, load(
                        tree.coordinates + j * tree.stride + start + v * LANES))
            tile.columns, tile.stride = search.columns, CHUNK
        remaining = active
        while remaining:
            remaining = take_group(tile, remaining)
            fill_tile(search)
            for member in range(tile.size):
                query = tile.members[member]
                left_out = left_out_index(&search.block, query, start)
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
