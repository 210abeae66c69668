"""The samples within each query's k-th distance: listed in order, or counted as votes."""
from libc.math cimport NAN, hypot
from libc.stdint cimport int64_t, uint64_t

from blocks cimport BLOCK, Block
from distances cimport EUCLIDEAN
from lanes cimport LANES, bits_le, count_lanes, f64v, load, lowest_bit, splat, store
from nodes cimport Node, TreeView, view_of
from search_state cimport Search, SearchJob, as_distance, tied_above
from walk cimport walk

include "search.pxi"


cdef enum:
    MOST_RANKED = 64 * LANES  # up to this k, comparing all pairs in vectors beats a heap


cdef struct Job:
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


cdef struct State:
    Search search
    Py_ssize_t[BLOCK] n_listed
    double[BLOCK] nearest


ctypedef bint (*sample_t)(State* state, int lane, double value, Py_ssize_t position) noexcept nogil


cdef inline void for_each_within(
    Search* search, int lane, const double* row, Py_ssize_t start, Py_ssize_t count, sample_t take
) noexcept nogil:
    cdef Py_ssize_t first = 0, v, i
    cdef uint64_t bits
    while first < count:
        bits = 0
        for v in range((min(count - first, 64) + LANES - 1) // LANES):
            bits |= <uint64_t>bits_le(
                load(row + first + v * LANES), splat(search.reach[lane])) << v * LANES
        while bits:
            i = first + lowest_bit(bits)
            bits &= bits - 1
            take(<State*>search, lane, row[i], start + i)
        first += 64


# A lane's list takes the place of its candidates: k distances, then k rows. If ties offer more, it
# becomes a heap with the last neighbour on top.

cdef inline bint before(double distance, int64_t index, double other, int64_t row) noexcept nogil:
    return (distance < other) | ((distance == other) & (index < row))


cdef void sift_down(
    double* distances, int64_t* indices, Py_ssize_t size, Py_ssize_t at,
    double distance, int64_t index,
) noexcept nogil:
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
    const Search* search, int lane, double value, Py_ssize_t position
) noexcept nogil:
    """A square underflows if its sample is far nearer than the k-th."""
    cdef const TreeView* tree = search.block.tree
    cdef double distance = 0.0
    cdef Py_ssize_t j
    if value > 1e-290 or search.job.metric != EUCLIDEAN:
        return as_distance(search, value) * search.unit
    for j in range(tree.d):
        distance = hypot(distance, search.job.scales[j] * (
            tree.keys[j * tree.stride + position] - search.block.points[j * BLOCK + lane]))
    return distance * search.job.unit


cdef inline bint list_sample(
    State* state, int lane, double value, Py_ssize_t position
) noexcept nogil:
    """Return whether the sample is among the first k so far."""
    cdef Py_ssize_t k = state.search.job.k, held = state.n_listed[lane]
    cdef double* distances = candidates_of(&state.search, lane)
    cdef int64_t* indices = <int64_t*>(distances + k + LANES)
    cdef double distance = true_distance(&state.search, lane, value, position)
    cdef int64_t index = state.search.block.tree.order[position]
    state.n_listed[lane] += 1
    if held < k:
        distances[held], indices[held] = distance, index
        return True
    if held == k:
        make_heap(distances, indices, k)
    if not before(distance, index, distances[0], indices[0]):
        return False
    sift_down(distances, indices, k, 0, distance, index)
    return True


cdef inline void list_row(
    Search* search, int lane, const double* row, Py_ssize_t start, Py_ssize_t count
) noexcept nogil:
    for_each_within(search, lane, row, start, count, list_sample)


cdef inline void list_copies(
    Search* search, int lane, Py_ssize_t node, Py_ssize_t skip
) noexcept nogil:
    cdef const Node* copies = search.block.tree.nodes + node
    cdef Py_ssize_t position
    for position in range(copies.start, copies.stop):  # in the order of their rows
        if position != skip and not list_sample(
                <State*>search, lane, search.block.near[lane], position):
            return


cdef void list_leaf(Block* block, Py_ssize_t node, uint64_t lanes) noexcept nogil:
    visit_leaf(<Search*>block, node, lanes, list_row, list_copies)


cdef inline void write_by_rank(
    const double* distances, const int64_t* indices, Py_ssize_t k, double* out, int64_t* out_indices
) noexcept nogil:
    cdef int[MOST_RANKED] n_equal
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
    cdef Py_ssize_t last
    make_heap(distances, indices, k)
    for last in range(k - 1, -1, -1):
        out[last], out_indices[last] = distances[0], indices[0]
        sift_down(distances, indices, last, 0, distances[last], indices[last])


cdef void finish_lists(Search* search, uint64_t lanes) noexcept nogil:
    cdef State* state = <State*>search
    cdef Job* job = <Job*>search.job
    cdef Py_ssize_t k = job.search.k, at
    cdef double* distances
    cdef int64_t* indices
    cdef int lane
    for lane in range(search.block.size):
        state.n_listed[lane] = 0
        search.reach[lane] = tied_above(search, lane, search.radius[lane])
        if lanes >> lane & 1:  # pads the last vector
            store(candidates_of(search, lane) + k, splat(NAN))
    walk(&search.block, 0, lanes, test_reach, list_leaf, False)
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        distances, at = candidates_of(search, lane), search.block.rows[lane] * k
        indices = <int64_t*>(distances + k + LANES)
        # A list that became a heap holds ties in the worst order for ranks.
        if k <= (MOST_RANKED if state.n_listed[lane] == k else 32):
            write_by_rank(distances, indices, k, job.distances + at, job.indices + at)
        else:
            write_by_heap(distances, indices, k, job.distances + at, job.indices + at)


cdef void list_task(void* job, Py_ssize_t index, int thread) noexcept nogil:
    cdef State state
    start_search(&state.search, <SearchJob*>job, index, thread)
    cdef bint shells = state.search.job.k >= SHELL_FROM
    solve(&state.search, state.search.block.lanes, 0, shells, finish_lists)


def nearest(
    tree, space, const double[:, ::1] queries, plan, double[:, ::1] distances,
    int64_t[:, ::1] indices,
):
    """Fill the `(m, k)` arrays, by distance and then by index, for at least one query."""
    cdef Job job
    job.distances, job.indices = &distances[0, 0], &indices[0, 0]
    run_search(list_task, &job.search, view_of(tree), space, queries, plan, indices.shape[1], 0)


# A vote goes to the first k whose ball holds it, and is added to the larger ones at the end.

cdef inline double* limits_of(const Search* search, int lane) noexcept nogil:
    return search.candidates + (search.job.batch.block_size + 2) * search.job.room + (
        lane * (<Job*>search.job).n_ks)


cdef inline void cast_vote(
    State* state, int lane, double value, Py_ssize_t label, double weight
) noexcept nogil:
    cdef Job* job = <Job*>state.search.job
    cdef const double* limits = limits_of(&state.search, lane)
    cdef double distance = as_distance(&state.search, value), blur = state.search.blur[lane]
    cdef Py_ssize_t at = state.search.block.rows[lane] * job.n_ks, i
    for i in range(job.n_ks - 1):
        at += limits[i] < value
    at = at * job.n_classes + label
    job.distances[at] += weight * distance * state.search.unit
    if job.by_distance and distance > blur:
        # Relative to the nearest, so that no vote overflows.
        weight *= state.nearest[lane] / distance if state.nearest[lane] > blur else 0.0
    job.votes[at] += weight


cdef inline bint vote_sample(
    State* state, int lane, double value, Py_ssize_t position
) noexcept nogil:
    cdef Job* job = <Job*>state.search.job
    cast_vote(
        state, lane, value, job.labels[position],
        job.search.weights[position] if job.search.weights else 1.0)
    return True


cdef inline void vote_row(
    Search* search, int lane, const double* row, Py_ssize_t start, Py_ssize_t count
) noexcept nogil:
    for_each_within(search, lane, row, start, count, vote_sample)


cdef inline void vote_copies(
    Search* search, int lane, Py_ssize_t node, Py_ssize_t skip
) noexcept nogil:
    cdef Job* job = <Job*>search.job
    cdef const double* weights = job.search.weights
    cdef const Node* copies = search.block.tree.nodes + node
    cdef Py_ssize_t label, i
    cdef double weight
    for label in range(job.n_classes):
        weight = job.class_weights[job.slots[node] * job.n_classes + label]
        if skip >= 0 and job.labels[skip] == label:
            if not weights or 2.0 * weights[skip] <= weight:
                weight -= weights[skip] if weights else 1.0
            else:  # subtracting would cancel
                weight = 0.0
                for i in range(copies.start, copies.stop):
                    weight += weights[i] if i != skip and job.labels[i] == label else 0.0
        cast_vote(<State*>search, lane, search.block.near[lane], label, weight)


cdef void vote_leaf(Block* block, Py_ssize_t node, uint64_t lanes) noexcept nogil:
    visit_leaf(<Search*>block, node, lanes, vote_row, vote_copies)


cdef void finish_votes(Search* search, uint64_t lanes) noexcept nogil:
    cdef State* state = <State*>search
    cdef Job* job = <Job*>search.job
    cdef Py_ssize_t i, at, row_size = job.n_ks * job.n_classes
    cdef int lane
    for lane in range(search.block.size):
        if lanes >> lane & 1:
            search.reach[lane] = tied_above(search, lane, search.radius[lane])
            for i in range(job.n_ks - 1):
                limits_of(search, lane)[i] = tied_above(
                    search, lane, as_distance(search, nth_candidate(search, lane, job.ks[i])))
            if job.by_distance:
                state.nearest[lane] = as_distance(search, nth_candidate(search, lane, 1))
    walk(&search.block, 0, lanes, test_reach, vote_leaf, False)
    while lanes:
        at = search.block.rows[lowest_bit(lanes)] * row_size
        lanes &= lanes - 1
        for i in range(at + job.n_classes, at + row_size):
            job.votes[i] += job.votes[i - job.n_classes]
            job.distances[i] += job.distances[i - job.n_classes]


cdef void vote_task(void* job, Py_ssize_t index, int thread) noexcept nogil:
    cdef State state
    start_search(&state.search, <SearchJob*>job, index, thread)
    solve(&state.search, state.search.block.lanes, 0, False, finish_votes)


def votes(
    tree, space, const double[:, ::1] queries, plan, const int64_t[::1] ks, bint by_distance,
    const int64_t[::1] labels, const int64_t[::1] slots, const double[:, ::1] class_weights,
    double[:, :, ::1] votes, double[:, :, ::1] distances,
):
    """Add to the `(m, len(ks), classes)` arrays of zeros, for at least one query."""
    cdef Job job
    job.votes, job.distances, job.by_distance = &votes[0, 0, 0], &distances[0, 0, 0], by_distance
    job.ks, job.n_ks, job.n_classes = &ks[0], ks.shape[0], votes.shape[2]
    job.labels, job.slots, job.class_weights = &labels[0], &slots[0], &class_weights[0, 0]
    run_search(
        vote_task, &job.search, view_of(tree), space, queries, plan, ks[job.n_ks - 1], job.n_ks)
