# Each query's unordered list of the reduced distances that may be its k-th. Part of `search.pxi`.
#
# Appending in vectors and now and then selecting the k-th is faster than keeping a heap.
from libc.math cimport nextafter
from libc.stdint cimport uint64_t

from blocks cimport Block
from lanes cimport LANES, bits_le, compress, count_lanes, f64v, load, splat, store
from nodes cimport size_of
from search_state cimport SearchState, from_reduced, tied_above
from selection cimport keep_at_most, select
from tile cimport PAIR


cdef inline double* candidates_of(const SearchState* search, int query) noexcept nogil:
    return search.candidates + query * search.job.list_capacity


cdef inline Py_ssize_t still_needed(const SearchState* search, int query) noexcept nogil:
    """The rank, among a query's candidates, of the distance that it is looking for."""
    return 1 if search.skip_duplicates else search.job.k - search.n_inside[query]


cdef double nth_candidate(SearchState* search, int query, Py_ssize_t rank) noexcept nogil:
    """A query's candidate of this rank, counted from 1."""
    return select(
        candidates_of(search, query), search.n_candidates[query], rank,
        search.selection_scratch[0], search.selection_scratch[1])


cdef void shrink_cutoff(SearchState* search, int query) noexcept nogil:
    """Lower a query's cutoff to its k-th candidate so far, and drop the candidates beyond it."""
    cdef Py_ssize_t needed = still_needed(search, query), count, i
    cdef double* values = candidates_of(search, query)
    if needed < 1:  # the guessed inner cutoff already holds k samples
        search.cutoff[query], search.n_candidates[query] = -1.0, 0
        return
    cdef double kth = nth_candidate(search, query, needed)
    search.cutoff[query] = tied_above(search, query, from_reduced(search, kth))
    count = keep_at_most(values, search.n_candidates[query], search.cutoff[query])
    if count > needed + 4:  # one more than needed is enough to show a tie
        count = keep_at_most(values, count, nextafter(kth, -1.0))
        for i in range(count, needed + 1):
            values[i] = kth
        count = needed + 1
    search.n_candidates[query] = count
    search.shrink_at[query] = needed + max(needed // 2, 10)


cdef inline void collect_row(
    SearchState* search, int query, const double* row, Py_ssize_t start, Py_ssize_t count
) noexcept nogil:
    """Count the samples within the inner cutoff, and list the others within the cutoff."""
    cdef double* values = candidates_of(search, query)
    cdef f64v cutoff = splat(search.cutoff[query]), inner_cutoff = splat(search.inner_cutoff[query])
    cdef f64v part
    cdef Py_ssize_t n_held = search.n_candidates[query], n_inside = 0, v, half
    cdef unsigned inside, bits
    cdef bint has_inside = search.inner_cutoff[query] >= 0.0
    for v in range((count + PAIR - 1) // PAIR):
        for half in range(2):
            part = load(row + v * PAIR + half * LANES)
            inside = bits_le(part, inner_cutoff) if has_inside else 0
            bits = bits_le(part, cutoff) & ~inside
            store(values + n_held, compress(part, bits))
            n_held += count_lanes(bits)
            n_inside += count_lanes(inside)
    search.n_candidates[query] = n_held
    search.n_inside[query] += n_inside
    if n_held >= search.shrink_at[query]:
        shrink_cutoff(search, query)


cdef inline void collect_duplicates(
    SearchState* search, int query, Py_ssize_t node, Py_ssize_t left_out
) noexcept nogil:
    """`collect_row` for a leaf of equal samples."""
    cdef Py_ssize_t n_duplicates = size_of(search.block.tree, node) - (left_out >= 0), i
    cdef double* values = candidates_of(search, query) + search.n_candidates[query]
    cdef double reduced = search.block.min_distance[query]
    if reduced <= search.inner_cutoff[query]:
        search.n_inside[query] += n_duplicates
        return
    n_duplicates = min(n_duplicates, max(still_needed(search, query), 0) + 1)
    for i in range(n_duplicates):
        values[i] = reduced
    search.n_candidates[query] += n_duplicates
    if search.n_candidates[query] >= search.shrink_at[query]:
        shrink_cutoff(search, query)


cdef void collect_leaf(Block* block, Py_ssize_t node, uint64_t active) noexcept nogil:
    visit_leaf(<SearchState*>block, node, active, collect_row, collect_duplicates)
