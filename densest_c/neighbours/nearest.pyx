"""Lists the k nearest samples of each query, in order of distance."""
from libc.math cimport NAN, hypot
from libc.stdint cimport int64_t, uint64_t

from blocks cimport Block
from checks cimport ANY, integer_matrix_data, matrix_data
from constants cimport BLOCK, EUCLIDEAN
from lanes cimport LANES, bits_le, count_lanes, f64v, load, lowest_bit, splat, store
from nodes cimport Node, TreeView, view_of
from search_state cimport SearchJob, SearchState, from_reduced, tied_above
from workspace cimport empty_workspace

include "search.pxi"


cdef enum:
    MAX_RANKED_K = 64 * LANES  # up to this k, comparing all pairs in vectors beats a heap


cdef struct NearestJob:
    SearchJob search
    double* distances  # (m, k)
    int64_t* indices  # (m, k): the samples' rows


cdef struct NearestState:
    SearchState search
    Py_ssize_t[BLOCK] n_listed  # the samples that were offered to each query's list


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
        distance = hypot(distance, search.job.multipliers[j] * (
            tree.coordinates[j * tree.stride + position] - search.block.points[j * BLOCK + query]))
    return distance * search.job.unit


cdef inline bint list_sample(
    SearchState* search, int query, double reduced, Py_ssize_t position
) noexcept nogil:
    """Add a sample to a query's list, and return whether it is among the first k so far.

    The list reuses the memory of the query's candidates: k distances, a vector of padding, then k
    rows. If ties offer more than k samples, it becomes a max-heap of the first k.
    """
    cdef NearestState* state = <NearestState*>search
    cdef Py_ssize_t k = search.job.k, n_held = state.n_listed[query]
    cdef double* distances = candidates_of(search, query)
    cdef int64_t* indices = <int64_t*>(distances + k + LANES)
    cdef double distance = true_distance(search, query, reduced, position)
    cdef int64_t index = search.block.tree.order[position]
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
                search, query, search.block.min_distance[query], position):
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
    cdef NearestState* state = <NearestState*>search
    cdef NearestJob* job = <NearestJob*>search.job
    cdef Py_ssize_t k = job.search.k, at
    cdef double* distances
    cdef int64_t* indices
    cdef int query
    for query in range(search.block.size):
        state.n_listed[query] = 0
        search.cutoff[query] = tied_above(search, query, search.radius[query])
        if active >> query & 1:  # pads the last vector
            store(candidates_of(search, query) + k, splat(NAN))
    visit_samples(search, active, test_cutoff, list_leaf, False, list_row, list_duplicates)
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
    cdef NearestState state
    start_search(&state.search, <SearchJob*>job, index, thread)
    cdef bint uses_shells = state.search.job.k >= MIN_SHELL_K
    solve(&state.search, state.search.block.active, 0, uses_shells, finish_lists)


def nearest(
    tree, metric, const double[:, ::1] queries, blocks, double[:, ::1] distances,
    int64_t[:, ::1] indices,
):
    """Write the k nearest samples of `queries` `(m, d)` to `distances` and `indices` `(m, k)`.

    They are ordered by distance, and then by row. `metric` is a `SearchMetric`.
    """
    cdef NearestJob job
    job.distances = matrix_data("distances", distances, queries.shape[0], ANY)
    job.indices = integer_matrix_data("indices", indices, queries.shape[0], distances.shape[1])
    read_search(&job.search, view_of(tree), metric, queries, blocks, distances.shape[1])
    run_search(list_task, &job.search, empty_workspace())
