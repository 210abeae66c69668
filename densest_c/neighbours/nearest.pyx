"""The samples within each query's k-th distance: listed in order, or counted as votes."""
from libc.math cimport NAN, hypot
from libc.stdint cimport int64_t, uint64_t

from blocks cimport BLOCK, Block
from distances cimport EUCLIDEAN
from lanes cimport LANES, bits_le, count_lanes, f64v, load, lowest_bit, splat, store
from nodes cimport Node, TreeView, view_of
from search_state cimport SearchJob, SearchState, from_reduced, tied_above
from walk cimport walk

include "search.pxi"


cdef enum:
    MAX_RANKED_K = 64 * LANES  # up to this k, comparing all pairs in vectors beats a heap


cdef struct NeighboursJob:
    SearchJob search
    double* distances
    int64_t* indices
    # For votes:
    double* votes
    const int64_t* ks
    Py_ssize_t n_ks, n_classes
    bint by_distance
    const int64_t* labels  # by position
    const int64_t* slots  # for a leaf of copies, its row in `class_weights`
    const double* class_weights


cdef struct NeighboursState:
    SearchState search
    Py_ssize_t[BLOCK] n_listed
    double[BLOCK] nearest


ctypedef bint (*sample_t)(
    NeighboursState* state, int query, double reduced, Py_ssize_t position
) noexcept nogil


cdef inline void for_each_within(
    SearchState* search, int query, const double* row, Py_ssize_t start, Py_ssize_t count,
    sample_t take,
) noexcept nogil:
    """Call `take` on each sample of a row of distances that is within the query's cutoff."""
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
            take(<NeighboursState*>search, query, row[i], start + i)
        first += 64


cdef inline bint before(double distance, int64_t index, double other, int64_t row) noexcept nogil:
    """Neighbours are ordered by distance, and then by row."""
    return (distance < other) | ((distance == other) & (index < row))


cdef void sift_down(
    double* distances, int64_t* indices, Py_ssize_t size, Py_ssize_t at,
    double distance, int64_t index,
) noexcept nogil:
    """Put a neighbour at index `at` of a max-heap, and move it down to where it belongs."""
    cdef Py_ssize_t child = 2 * at + 1
    while child < size:
        if child + 1 < size:
            child += before(
                distances[child], indices[child], distances[child + 1], indices[child + 1])
        if not before(distance, index, distances[child], indices[child]):
            break
        distances[at], indices[at] = distances[child], indices[child]
        at, child = child, 2 * child + 1
    distances[at], indices[at] = distance, index


cdef void make_heap(double* distances, int64_t* indices, Py_ssize_t k) noexcept nogil:
    cdef Py_ssize_t at
    for at in range(k // 2 - 1, -1, -1):
        sift_down(distances, indices, k, at, distances[at], indices[at])


cdef inline double true_distance(
    const SearchState* search, int query, double reduced, Py_ssize_t position
) noexcept nogil:
    """A sample's distance in the caller's units.

    Its square can underflow if the sample is far nearer than the k-th. It is then computed again.
    """
    cdef const TreeView* tree = search.block.tree
    cdef double distance = 0.0
    cdef Py_ssize_t j
    if reduced > 1e-290 or search.job.metric != EUCLIDEAN:
        return from_reduced(search, reduced) * search.unit
    for j in range(tree.d):
        distance = hypot(distance, search.job.scales[j] * (
            tree.coordinates[j * tree.stride + position] - search.block.points[j * BLOCK + query]))
    return distance * search.job.unit


cdef inline bint list_sample(
    NeighboursState* state, int query, double reduced, Py_ssize_t position
) noexcept nogil:
    """Add a sample to a query's list, and return whether it is among the first k so far.

    The list reuses the memory of the query's candidates: k distances, a vector of padding, then k
    rows. If ties offer more than k samples, it becomes a max-heap of the first k.
    """
    cdef Py_ssize_t k = state.search.job.k, n_held = state.n_listed[query]
    cdef double* distances = candidates_of(&state.search, query)
    cdef int64_t* indices = <int64_t*>(distances + k + LANES)
    cdef double distance = true_distance(&state.search, query, reduced, position)
    cdef int64_t index = state.search.block.tree.order[position]
    state.n_listed[query] += 1
    if n_held < k:
        distances[n_held], indices[n_held] = distance, index
        return True
    if n_held == k:
        make_heap(distances, indices, k)
    if not before(distance, index, distances[0], indices[0]):
        return False
    sift_down(distances, indices, k, 0, distance, index)
    return True


cdef inline void list_row(
    SearchState* search, int query, const double* row, Py_ssize_t start, Py_ssize_t count
) noexcept nogil:
    for_each_within(search, query, row, start, count, list_sample)


cdef inline void list_duplicates(
    SearchState* search, int query, Py_ssize_t node, Py_ssize_t left_out
) noexcept nogil:
    cdef const Node* leaf = search.block.tree.nodes + node
    cdef Py_ssize_t position
    for position in range(leaf.start, leaf.stop):  # in the order of their rows
        if position != left_out and not list_sample(
                <NeighboursState*>search, query, search.block.min_distance[query], position):
            return


cdef void list_leaf(Block* block, Py_ssize_t node, uint64_t active) noexcept nogil:
    visit_leaf(<SearchState*>block, node, active, list_row, list_duplicates)


cdef inline void write_by_rank(
    const double* distances, const int64_t* indices, Py_ssize_t k, double* out, int64_t* out_indices
) noexcept nogil:
    """Sort k neighbours into the outputs, by counting the distances below each."""
    cdef int[MAX_RANKED_K] n_equal
    cdef Py_ssize_t i, v, rank, at
    cdef f64v distance
    for i in range(k):
        n_equal[i] = 0
    for i in range(k):
        distance, rank = splat(distances[i]), k
        for v in range((k + LANES - 1) // LANES):
            rank -= count_lanes(bits_le(distance, load(distances + v * LANES)))
        at = rank + n_equal[rank]
        n_equal[rank] += 1
        out[at] = distances[i]
        while at > rank and indices[i] < out_indices[at - 1]:
            out_indices[at] = out_indices[at - 1]
            at -= 1
        out_indices[at] = indices[i]


cdef inline void write_by_heap(
    double* distances, int64_t* indices, Py_ssize_t k, double* out, int64_t* out_indices
) noexcept nogil:
    """Sort k neighbours into the outputs by heapsort."""
    cdef Py_ssize_t last
    make_heap(distances, indices, k)
    for last in range(k - 1, -1, -1):
        out[last], out_indices[last] = distances[0], indices[0]
        sift_down(distances, indices, last, 0, distances[last], indices[last])


cdef void finish_lists(SearchState* search, uint64_t active) noexcept nogil:
    """List the samples within each active query's radius, and write the first k in order."""
    cdef NeighboursState* state = <NeighboursState*>search
    cdef NeighboursJob* job = <NeighboursJob*>search.job
    cdef Py_ssize_t k = job.search.k, at
    cdef double* distances
    cdef int64_t* indices
    cdef int query
    for query in range(search.block.size):
        state.n_listed[query] = 0
        search.cutoff[query] = tied_above(search, query, search.radius[query])
        if active >> query & 1:  # pads the last vector
            store(candidates_of(search, query) + k, splat(NAN))
    walk(&search.block, 0, active, test_cutoff, list_leaf, False)
    while active:
        query = lowest_bit(active)
        active &= active - 1
        distances, at = candidates_of(search, query), search.block.rows[query] * k
        indices = <int64_t*>(distances + k + LANES)
        # A list that became a heap holds its ties in descending order, which is slow to rank.
        if k <= (MAX_RANKED_K if state.n_listed[query] == k else 32):
            write_by_rank(distances, indices, k, job.distances + at, job.indices + at)
        else:
            write_by_heap(distances, indices, k, job.distances + at, job.indices + at)


cdef void list_task(void* job, Py_ssize_t index, int thread) noexcept nogil:
    cdef NeighboursState state
    start_search(&state.search, <SearchJob*>job, index, thread)
    cdef bint uses_shells = state.search.job.k >= MIN_SHELL_K
    solve(&state.search, state.search.block.active, 0, uses_shells, finish_lists)


def nearest(
    tree, space, const double[:, ::1] queries, plan, double[:, ::1] distances,
    int64_t[:, ::1] indices,
):
    """Fill the `(m, k)` arrays, by distance and then by index, for at least one query."""
    cdef NeighboursJob job
    job.distances, job.indices = &distances[0, 0], &indices[0, 0]
    run_search(list_task, &job.search, view_of(tree), space, queries, plan, indices.shape[1], 0)


cdef inline double* limits_of(const SearchState* search, int query) noexcept nogil:
    return search.candidates + (search.job.blocks.block_size + 2) * search.job.list_capacity + (
        query * (<NeighboursJob*>search.job).n_ks)


cdef inline void cast_vote(
    NeighboursState* state, int query, double reduced, Py_ssize_t label, double weight
) noexcept nogil:
    """Add a vote to the smallest k whose ball holds it. `finish_votes` adds it to the larger."""
    cdef NeighboursJob* job = <NeighboursJob*>state.search.job
    cdef const double* limits = limits_of(&state.search, query)
    cdef double distance = from_reduced(&state.search, reduced)
    cdef double tie_tolerance = state.search.tie_tolerance[query]
    cdef Py_ssize_t at = state.search.block.rows[query] * job.n_ks, i
    for i in range(job.n_ks - 1):
        at += limits[i] < reduced
    at = at * job.n_classes + label
    job.distances[at] += weight * distance * state.search.unit
    if job.by_distance and distance > tie_tolerance:
        # 1 / distance, relative to the nearest sample so that no vote overflows. If that is at
        # distance 0, the others get no vote.
        weight *= state.nearest[query] / distance if state.nearest[query] > tie_tolerance else 0.0
    job.votes[at] += weight


cdef inline bint vote_sample(
    NeighboursState* state, int query, double reduced, Py_ssize_t position
) noexcept nogil:
    cdef NeighboursJob* job = <NeighboursJob*>state.search.job
    cast_vote(
        state, query, reduced, job.labels[position],
        job.search.weights[position] if job.search.weights else 1.0)
    return True


cdef inline void vote_row(
    SearchState* search, int query, const double* row, Py_ssize_t start, Py_ssize_t count
) noexcept nogil:
    for_each_within(search, query, row, start, count, vote_sample)


cdef inline void vote_duplicates(
    SearchState* search, int query, Py_ssize_t node, Py_ssize_t left_out
) noexcept nogil:
    """Cast one vote for each class of a leaf of equal samples."""
    cdef NeighboursJob* job = <NeighboursJob*>search.job
    cdef const double* weights = job.search.weights
    cdef const Node* leaf = search.block.tree.nodes + node
    cdef Py_ssize_t label, i
    cdef double weight
    for label in range(job.n_classes):
        weight = job.class_weights[job.slots[node] * job.n_classes + label]
        if left_out >= 0 and job.labels[left_out] == label:
            if not weights or 2.0 * weights[left_out] <= weight:
                weight -= weights[left_out] if weights else 1.0
            else:  # subtracting would cancel
                weight = 0.0
                for i in range(leaf.start, leaf.stop):
                    weight += weights[i] if i != left_out and job.labels[i] == label else 0.0
        cast_vote(<NeighboursState*>search, query, search.block.min_distance[query], label, weight)


cdef void vote_leaf(Block* block, Py_ssize_t node, uint64_t active) noexcept nogil:
    visit_leaf(<SearchState*>block, node, active, vote_row, vote_duplicates)


cdef void finish_votes(SearchState* search, uint64_t active) noexcept nogil:
    """Collect the votes of the samples within each active query's radius."""
    cdef NeighboursState* state = <NeighboursState*>search
    cdef NeighboursJob* job = <NeighboursJob*>search.job
    cdef Py_ssize_t i, at, row_size = job.n_ks * job.n_classes
    cdef int query
    for query in range(search.block.size):
        if active >> query & 1:
            search.cutoff[query] = tied_above(search, query, search.radius[query])
            for i in range(job.n_ks - 1):
                limits_of(search, query)[i] = tied_above(
                    search, query, from_reduced(search, nth_candidate(search, query, job.ks[i])))
            if job.by_distance:
                state.nearest[query] = from_reduced(search, nth_candidate(search, query, 1))
    walk(&search.block, 0, active, test_cutoff, vote_leaf, False)
    while active:
        at = search.block.rows[lowest_bit(active)] * row_size
        active &= active - 1
        for i in range(at + job.n_classes, at + row_size):
            job.votes[i] += job.votes[i - job.n_classes]
            job.distances[i] += job.distances[i - job.n_classes]


cdef void vote_task(void* job, Py_ssize_t index, int thread) noexcept nogil:
    cdef NeighboursState state
    start_search(&state.search, <SearchJob*>job, index, thread)
    solve(&state.search, state.search.block.active, 0, False, finish_votes)


def votes(
    tree, space, const double[:, ::1] queries, plan, const int64_t[::1] ks, bint by_distance,
    const int64_t[::1] labels, const int64_t[::1] slots, const double[:, ::1] class_weights,
    double[:, :, ::1] votes, double[:, :, ::1] distances,
):
    """Add to the `(m, len(ks), classes)` arrays of zeros, for at least one query."""
    cdef NeighboursJob job
    job.votes, job.distances, job.by_distance = &votes[0, 0, 0], &distances[0, 0, 0], by_distance
    job.ks, job.n_ks, job.n_classes = &ks[0], ks.shape[0], votes.shape[2]
    job.labels, job.slots, job.class_weights = &labels[0], &slots[0], &class_weights[0, 0]
    run_search(
        vote_task, &job.search, view_of(tree), space, queries, plan, ks[job.n_ks - 1], job.n_ks)
