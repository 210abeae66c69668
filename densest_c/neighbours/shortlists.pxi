# With many columns, a first walk screens the samples in floats or integers; see `packed.pxd`. It
# leaves each query a *shortlist* of the samples that its bounds cannot rule out. Only those are
# measured in doubles, and later passes read the shortlist and not the tree. Part of `search.pxi`.
from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint64_t

from blocks cimport Block
from coordinates cimport gather_columns
from lanes cimport bits_le32, f32v, lowest_bit, splat32
from nodes cimport DUPLICATES, TreeView
from packed cimport MAX_QUERY_SQUARE, largest_size
from products cimport (
    Products, bound_gap, centre_on_leaf, multiply_group, query_term, start_chunk,
)
from search_state cimport SearchState, Shortlisted
from tile cimport CHUNK, PAIR
from walk cimport leaf_t, test_t, walk, walk_local_subtrees


cdef inline Shortlisted* shortlist_of(const SearchState* search, int query) noexcept nogil:
    return search.shortlists + query * search.job.shortlist_capacity


cdef inline void abandon_shortlist(SearchState* search, int query) noexcept nogil:
    """Take a query out of the first walk. It will search the tree in doubles."""
    search.shortlisted &= ~(<uint64_t>1 << query)
    search.cutoff[query] = -1.0


cdef void trim_shortlist(SearchState* search, int query) noexcept nogil:
    """Drop the entries beyond a query's cutoff."""
    cdef Shortlisted* entries = shortlist_of(search, query)
    cdef double cutoff = search.cutoff[query]
    cdef Py_ssize_t kept = 0, i
    for i in range(search.n_shortlisted[query]):
        entries[kept] = entries[i]
        kept += entries[i].distance <= cutoff
    search.n_shortlisted[query] = kept


cdef inline void make_room(SearchState* search, int query) noexcept nogil:
    """Leave room for a chunk. Without it, the bounds are too loose or the ties too many."""
    if search.n_shortlisted[query] > search.job.shortlist_capacity - CHUNK:
        trim_shortlist(search, query)
        if search.n_shortlisted[query] > search.job.shortlist_capacity - 2 * CHUNK:
            abandon_shortlist(search, query)


cdef inline void set_screen_limit(SearchState* search, int query) noexcept nogil:
    search.screen.limits[query] = (
        min(search.cutoff[query] - query_term(&search.screen, query), 1e38)
        if search.cutoff[query] >= 0.0 else -INFINITY)


cdef inline void shortlist_row(
    SearchState* search, int query, float* row, Py_ssize_t start, Py_ssize_t count, double largest
) noexcept nogil:
    """Shortlist samples by their lower bounds, and make their upper bounds the candidates."""
    cdef Products* screen = &search.screen
    cdef Shortlisted* entries = shortlist_of(search, query) + search.n_shortlisted[query]
    cdef double* candidates = candidates_of(search, query)
    cdef double term = query_term(screen, query), gap = bound_gap(screen, query, largest), lower
    cdef double cutoff = search.cutoff[query]
    cdef f32v limit = splat32(screen.limits[query])
    cdef Py_ssize_t n_entries = 0, n_held = search.n_candidates[query], first = 0, v, i
    cdef uint64_t bits
    if search.block.has_leave_out and start <= search.block.leave_out[query] < start + count:
        row[<Py_ssize_t>search.block.leave_out[query] - start] = INFINITY
    while first < count:
        bits = 0
        for v in range((min(count - first, 64) + PAIR - 1) // PAIR):
            bits |= <uint64_t>bits_le32((<const f32v*>(row + first))[v], limit) << v * PAIR
        while bits:
            i = first + lowest_bit(bits)
            bits &= bits - 1
            lower = row[i] + term
            entries[n_entries] = Shortlisted(lower, start + i)
            n_entries += 1
            candidates[n_held] = lower + gap
            n_held += lower + gap <= cutoff
        first += 64
    search.n_shortlisted[query] += n_entries
    search.n_candidates[query] = n_held
    if n_held >= search.shrink_at[query]:
        shrink_cutoff(search, query)
    make_room(search, query)
    set_screen_limit(search, query)


cdef inline void shortlist_duplicates(
    SearchState* search, int query, Py_ssize_t node, Py_ssize_t left_out
) noexcept nogil:
    shortlist_of(search, query)[search.n_shortlisted[query]] = Shortlisted(
        search.block.min_distance[query], -1 - node)
    search.n_shortlisted[query] += 1
    collect_duplicates(search, query, node, left_out)
    make_room(search, query)


cdef void shortlist_leaf(Block* block, Py_ssize_t node, uint64_t active) noexcept nogil:
    cdef SearchState* search = <SearchState*>block
    cdef Products* screen = &search.screen
    cdef Py_ssize_t start = block.tree.nodes[node].start, first = 0, count
    cdef Py_ssize_t size = block.tree.nodes[node].stop - start
    cdef uint64_t remaining = active, screened
    cdef unsigned near
    cdef double largest
    cdef int query
    if block.tree.nodes[node].axis == DUPLICATES:
        visit_duplicates(search, node, active, shortlist_duplicates)
        return
    screened = centre_on_leaf(screen, block, node, active)
    while remaining:
        query = lowest_bit(remaining)
        remaining &= remaining - 1
        if not screened >> query & 1:
            abandon_shortlist(search, query)
        set_screen_limit(search, query)
    while first < size and active & search.shortlisted:
        count, remaining = min(screen.packed.chunk_size, size - first), active & search.shortlisted
        largest = largest_size(screen.packed, node, first, count)
        start_chunk(screen, first, count, remaining)
        while remaining:
            near = multiply_group(screen, &remaining, True)
            while near:
                shortlist_row(
                    search, screen.members[lowest_bit(near)],
                    <float*>screen.rows[lowest_bit(near)], start + first, count, largest)
                near &= near - 1
        first += count


cdef void measure_shortlist(SearchState* search, int query) noexcept nogil:
    """Replace the lower bounds by distances, rounded just as a walk in doubles rounds them."""
    cdef const TreeView* tree = search.block.tree
    cdef Shortlisted* entries = shortlist_of(search, query)
    cdef Py_ssize_t n_left = search.n_shortlisted[query], count, position, i
    cdef int64_t[CHUNK] rows
    search.tile.size, search.tile.members[0] = 1, query
    search.tile.columns, search.tile.stride = search.columns, CHUNK
    while n_left:
        count = min(n_left, <Py_ssize_t>CHUNK)
        for i in range(count):
            position = entries[i].position
            rows[i] = tree.order[position if position >= 0 else tree.nodes[-1 - position].start]
        gather_columns(search.job.samples, rows, count, tree.d, search.columns, CHUNK)
        search.tile.count, search.tile.base = count, search.job.zeros_then_inf + CHUNK - count
        fill_tile(search)
        for i in range(count):
            entries[i].distance = search.rows[i]
        entries, n_left = entries + count, n_left - count


cdef void make_shortlists(SearchState* search, uint64_t active) noexcept nogil:
    """Screen the samples for the active queries, whose searches must have been reset.

    `search.shortlisted` then marks the queries that got a shortlist.
    """
    cdef Py_ssize_t k = search.job.k
    cdef int query
    search.shortlisted = active
    for query in range(search.block.size):
        search.n_shortlisted[query] = 0
    walk_local_subtrees(&search.block, active, k + k // 2 + 1, test_cutoff, shortlist_leaf)
    walk(&search.block, 0, active, test_cutoff, shortlist_leaf, True)
    search.block.n_local_subtrees = search.block.max_local_size = 0
    active = search.shortlisted
    while active:
        query = lowest_bit(active)
        active &= active - 1
        if search.n_candidates[query] >= k:
            shrink_cutoff(search, query)
        if search.cutoff[query] < MAX_QUERY_SQUARE:
            trim_shortlist(search, query)
            measure_shortlist(search, query)
        else:
            abandon_shortlist(search, query)


cdef inline void visit_samples(
    SearchState* search, uint64_t active, test_t test, leaf_t leaf, bint nearest_first,
    row_t take_row, duplicates_t take_duplicates,
) noexcept nogil:
    """Walk the tree, or read the shortlists with the two callbacks that `leaf` uses."""
    cdef uint64_t listed = active & search.shortlisted
    cdef const Shortlisted* entries
    cdef double[PAIR] row
    cdef Py_ssize_t i
    cdef int query
    if active != listed:
        walk(&search.block, 0, active ^ listed, test, leaf, nearest_first)
    for i in range(PAIR):
        row[i] = INFINITY
    while listed:
        query = lowest_bit(listed)
        listed &= listed - 1
        entries = shortlist_of(search, query)
        for i in range(search.n_shortlisted[query]):
            if not entries[i].distance <= search.cutoff[query]:
                continue
            if entries[i].position >= 0:
                row[0] = entries[i].distance
                take_row(search, query, row, entries[i].position, 1)
            else:
                search.block.min_distance[query] = entries[i].distance
                visit_duplicates(
                    search, -1 - entries[i].position, <uint64_t>1 << query, take_duplicates)
