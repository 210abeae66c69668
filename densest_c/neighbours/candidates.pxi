# Each query's list of candidates for its k-th distance.
from libc.math cimport nextafter
from libc.stdint cimport uint64_t

from blocks cimport Block
from lanes cimport LANES, bits_le, compress, count_lanes, f64v, load, splat, store
from nodes cimport size_of
from search_state cimport Search, as_distance, tied_above
from selection cimport keep_at_most, select
from tile cimport PAIR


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
