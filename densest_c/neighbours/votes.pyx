"""The votes of each query's k nearest samples for their classes, for several k in one search.

All samples that are tied with the k-th vote too.
"""
from libc.stdint cimport int64_t, uint64_t

from blocks cimport Block
from checks cimport ANY, array3_data, check_at_least, check_given, index_data
from constants cimport BLOCK
from lanes cimport lowest_bit
from nodes cimport DUPLICATES, Node, TreeView, position_data, view_of
from search_state cimport SearchJob, SearchState, from_reduced, tied_above
from walk cimport walk
from workspace cimport Workspace, empty_workspace, take

import numpy as np

include "search.pxi"


cdef struct ClassTables:
    Py_ssize_t n_classes
    const int64_t* labels  # by position
    const int64_t* leaf_rows  # by node: for a leaf of duplicates, its row in `leaf_weights`
    const double* leaf_weights  # (such leaves, n_classes): the weight of each class in the leaf


cdef struct VoteJob:
    SearchJob search
    ClassTables classes
    const int64_t* ks  # increasing; the search is for the last
    Py_ssize_t n_ks
    bint by_distance
    double* votes  # (m, n_ks, n_classes)
    double* distances  # the same shape: the voters' distances, weighted and summed


cdef struct VoteState:
    SearchState search
    double* limits  # for each query and k: the largest reduced distance that votes
    double[BLOCK] nearest  # each query's least distance, if votes are by distance


cdef inline void take_limits(
    VoteState* state, Workspace* workspace, const VoteJob* job
) noexcept nogil:
    state.limits = take(workspace, job.search.blocks.block_size * job.n_ks)


cdef inline double* limits_of(const SearchState* search, int query) noexcept nogil:
    return (<const VoteState*>search).limits + query * (<VoteJob*>search.job).n_ks


cdef inline void cast_vote(
    VoteState* state, int query, double reduced, Py_ssize_t label, double weight
) noexcept nogil:
    """Add a vote to the smallest k whose ball holds it. `finish_votes` adds it to the larger."""
    cdef VoteJob* job = <VoteJob*>state.search.job
    cdef const double* limits = limits_of(&state.search, query)
    cdef double distance = from_reduced(&state.search, reduced)
    cdef double tie_tolerance = state.search.tie_tolerance[query]
    cdef Py_ssize_t at = state.search.block.rows[query] * job.n_ks, i
    for i in range(job.n_ks - 1):
        at += limits[i] < reduced
    at = at * job.classes.n_classes + label
    job.distances[at] += weight * distance * state.search.unit
    if job.by_distance and distance > tie_tolerance:
        # 1 / distance, relative to the nearest sample so that no vote overflows. If that is at
        # distance 0, the others get no vote.
        weight *= state.nearest[query] / distance if state.nearest[query] > tie_tolerance else 0.0
    job.votes[at] += weight


cdef inline bint vote_sample(
    SearchState* search, int query, double reduced, Py_ssize_t position
) noexcept nogil:
    cdef VoteJob* job = <VoteJob*>search.job
    cast_vote(
        <VoteState*>search, query, reduced, job.classes.labels[position],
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
    cdef VoteJob* job = <VoteJob*>search.job
    cdef const double* weights = job.search.weights
    cdef const Node* leaf = search.block.tree.nodes + node
    cdef Py_ssize_t label, i
    cdef double weight
    for label in range(job.classes.n_classes):
        weight = (
            job.classes.leaf_weights[job.classes.leaf_rows[node] * job.classes.n_classes + label])
        if left_out >= 0 and job.classes.labels[left_out] == label:
            if not weights or 2.0 * weights[left_out] <= weight:
                weight -= weights[left_out] if weights else 1.0
            else:  # subtracting would cancel
                weight = 0.0
                for i in range(leaf.start, leaf.stop):
                    weight += (
                        weights[i] if i != left_out and job.classes.labels[i] == label else 0.0)
        cast_vote(<VoteState*>search, query, search.block.min_distance[query], label, weight)


cdef void vote_leaf(Block* block, Py_ssize_t node, uint64_t active) noexcept nogil:
    visit_leaf(<SearchState*>block, node, active, vote_row, vote_duplicates)


cdef void finish_votes(SearchState* search, uint64_t active) noexcept nogil:
    """Collect the votes of the samples within each active query's radius."""
    cdef VoteState* state = <VoteState*>search
    cdef VoteJob* job = <VoteJob*>search.job
    cdef Py_ssize_t i, at, row_size = job.n_ks * job.classes.n_classes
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
        for i in range(at + job.classes.n_classes, at + row_size):
            job.votes[i] += job.votes[i - job.classes.n_classes]
            job.distances[i] += job.distances[i - job.classes.n_classes]


cdef void vote_task(void* job, Py_ssize_t index, int thread) noexcept nogil:
    cdef VoteState state
    cdef Workspace workspace = start_search(&state.search, <SearchJob*>job, index, thread)
    take_limits(&state, &workspace, <VoteJob*>job)
    solve(&state.search, state.search.block.active, 0, False, finish_votes)


cdef class Voters:
    """The samples of a tree, with `labels` `(n,)` from 0 to n_classes - 1, in the order of rows.

    `metric` is a `SearchMetric`, and its weights multiply the votes. With `by_distance`, a vote is
    also multiplied by the nearest sample's distance over its own.
    """

    cdef const TreeView* tree
    cdef ClassTables classes
    cdef bint by_distance
    cdef object metric
    cdef object owned  # keeps alive all that the pointers point to

    def __cinit__(
        self, tree, metric, const int64_t[::1] labels, Py_ssize_t n_classes, bint by_distance
    ):
        cdef const TreeView* view = view_of(tree)
        check_given("metric", metric is not None)
        index_data("labels", labels, view.n, 0, n_classes - 1)
        cdef const double* weights = position_data("weights", metric.weights, view)
        cdef int64_t[::1] ordered = np.empty(view.n, np.int64)
        cdef int64_t[::1] leaf_rows = np.zeros(view.n_nodes, np.int64)
        cdef Py_ssize_t n_leaves = 0, node, i
        for i in range(view.n):
            ordered[i] = labels[view.order[i]]
        for node in range(view.n_nodes):
            if view.nodes[node].axis == DUPLICATES:
                leaf_rows[node] = n_leaves
                n_leaves += 1
        cdef double[:, ::1] leaf_weights = np.zeros((max(n_leaves, 1), n_classes))
        for node in range(view.n_nodes):
            if view.nodes[node].axis == DUPLICATES:
                for i in range(view.nodes[node].start, view.nodes[node].stop):
                    leaf_weights[leaf_rows[node], ordered[i]] += weights[i] if weights else 1.0
        self.tree, self.metric, self.by_distance = view, metric, by_distance
        self.classes = ClassTables(n_classes, &ordered[0], &leaf_rows[0], &leaf_weights[0, 0])
        self.owned = tree, ordered, leaf_rows, leaf_weights

    def add_votes(
        self, const double[:, ::1] queries, blocks, const int64_t[::1] ks, double[:, :, ::1] votes,
        double[:, :, ::1] distances,
    ):
        """Add the votes at `queries` `(m, d)` for each of the increasing `ks`.

        `votes` and `distances` are `(m, len(ks), n_classes)`, and must start as zeros. The latter
        gets the sum of the voters' weights times their distances.
        """
        cdef Py_ssize_t m = queries.shape[0], n_classes = self.classes.n_classes, i
        cdef VoteJob job
        job.classes, job.by_distance = self.classes, self.by_distance
        job.ks, job.n_ks = index_data("ks", ks, ANY, 1, self.tree.n), ks.shape[0]
        check_at_least("The length of ks", job.n_ks, 1)
        for i in range(1, job.n_ks):
            check_at_least("A step between ks", ks[i] - ks[i - 1], 0)
        job.votes = array3_data("votes", votes, m, job.n_ks, n_classes)
        job.distances = array3_data("distances", distances, m, job.n_ks, n_classes)
        read_search(&job.search, self.tree, self.metric, queries, blocks, ks[job.n_ks - 1])
        cdef VoteState state
        cdef Workspace measured = empty_workspace()
        take_limits(&state, &measured, &job)
        run_search(vote_task, &job.search, measured)
