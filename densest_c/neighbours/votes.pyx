"""The votes of each query's k nearest samples for their classes.

All samples that are tied with the k-th vote too. Only the classes that get a vote are visited, so
the time does not grow with the number of classes.
"""
from libc.math cimport INFINITY, log
from libc.stdint cimport int64_t, uint64_t

from blocks cimport Block
from checks cimport ANY, check_at_least, index_data, integer_data, matrix_data
from constants cimport BLOCK
from lanes cimport lowest_bit
from nodes cimport DUPLICATES, Node, TreeView, position_data, view_of
from search_state cimport SearchJob, SearchState, from_reduced, tied_above
from workspace cimport Workspace, empty_workspace, take, take_bytes

import numpy as np

include "search.pxi"


cdef struct ClassTables:
    Py_ssize_t n_classes
    const int64_t* labels  # by position
    # The classes in each leaf of duplicates, and their weights there. Those of a node are the
    # entries from leaf_starts[node] up to leaf_starts[node + 1].
    const int64_t* leaf_starts
    const int64_t* leaf_labels
    const double* leaf_weights


cdef struct VoteJob:
    SearchJob search
    ClassTables classes
    const int64_t* ks  # increasing; the search is for the last
    Py_ssize_t n_ks
    bint by_distance
    # Either one class's fraction of the vote is wanted, at every k:
    const int64_t* wanted  # (m,), or NULL
    double* fractions  # (m, n_ks)
    # or the result of the vote, at one k.
    double tie  # sums that differ by less than this fraction are tied
    int64_t* winners  # (m,)
    double* posterior  # (m, n_classes), or NULL
    double smoothing
    bint log


cdef struct Tally:
    # What one class got at one query. All are 0 between queries.
    double votes
    double distances  # the voters' distances, weighted and summed
    int64_t is_listed


cdef struct VoteState:
    SearchState search
    double[BLOCK] nearest  # each query's least distance, if votes are by distance
    # For each query and k.
    double* limits  # the largest reduced distance that votes
    double* wanted_votes  # two numbers: for the other classes, then for the wanted one
    # For each query and class.
    Tally* tallies
    int64_t* listed  # the classes that have a tally, of which there are `n_listed`
    Py_ssize_t[BLOCK] n_listed


cdef inline void take_votes(
    VoteState* state, Workspace* workspace, const VoteJob* job
) noexcept nogil:
    cdef Py_ssize_t size = job.search.blocks.block_size
    cdef Py_ssize_t n_tallies = 0 if job.wanted else size * job.classes.n_classes
    state.limits = take(workspace, size * job.n_ks)
    state.wanted_votes = take(workspace, 2 * size * job.n_ks)
    state.tallies = <Tally*>take_bytes(workspace, n_tallies * sizeof(Tally))
    state.listed = <int64_t*>take_bytes(workspace, n_tallies * sizeof(int64_t))


cdef inline double* limits_of(const SearchState* search, int query) noexcept nogil:
    return (<const VoteState*>search).limits + query * (<VoteJob*>search.job).n_ks


cdef inline void cast_vote(
    VoteState* state, int query, double reduced, Py_ssize_t label, double weight
) noexcept nogil:
    """A vote for the wanted class, or against it, goes to the smallest k whose ball holds it."""
    cdef VoteJob* job = <VoteJob*>state.search.job
    cdef const double* limits = limits_of(&state.search, query)
    cdef double distance = from_reduced(&state.search, reduced), vote = weight
    cdef double tie_tolerance = state.search.tie_tolerance[query]
    cdef Py_ssize_t at = query * job.n_ks, i
    if job.by_distance and distance > tie_tolerance:
        # 1 / distance, relative to the nearest sample so that no vote overflows. If that is at
        # distance 0, the others get no vote.
        vote *= state.nearest[query] / distance if state.nearest[query] > tie_tolerance else 0.0
    if job.wanted:
        for i in range(job.n_ks - 1):
            at += limits[i] < reduced
        state.wanted_votes[2 * at + (label == job.wanted[state.search.block.rows[query]])] += vote
        return
    cdef Tally* tally = state.tallies + query * job.classes.n_classes + label
    if not tally.is_listed:
        tally.is_listed = True
        state.listed[query * job.classes.n_classes + state.n_listed[query]] = label
        state.n_listed[query] += 1
    tally.votes += vote
    tally.distances += weight * distance * state.search.unit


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
    cdef Py_ssize_t at, label, i
    cdef double weight
    for at in range(job.classes.leaf_starts[node], job.classes.leaf_starts[node + 1]):
        label, weight = job.classes.leaf_labels[at], job.classes.leaf_weights[at]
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


cdef void write_fractions(VoteState* state, int query) noexcept nogil:
    cdef VoteJob* job = <VoteJob*>state.search.job
    cdef double* votes = state.wanted_votes + 2 * query * job.n_ks
    cdef double* out = job.fractions + state.search.block.rows[query] * job.n_ks
    cdef double others = 0.0, wanted = 0.0
    cdef Py_ssize_t i
    for i in range(job.n_ks):
        others, wanted = others + votes[2 * i], wanted + votes[2 * i + 1]
        out[i] = wanted / (wanted + others)
        votes[2 * i] = votes[2 * i + 1] = 0.0


cdef Py_ssize_t find_winner(
    const Tally* tallies, const int64_t* listed, Py_ssize_t count, double tie
) noexcept nogil:
    """The class with most votes; then that with the least summed distance; then the first."""
    cdef double most = 0.0, nearest = INFINITY
    cdef Py_ssize_t winner = -1, i
    cdef const Tally* tally
    for i in range(count):
        most = max(most, tallies[listed[i]].votes)
    most *= 1.0 - tie
    for i in range(count):
        tally = tallies + listed[i]
        if tally.votes >= most:
            nearest = min(nearest, tally.distances)
    for i in range(count):
        tally = tallies + listed[i]
        if tally.votes >= most and not tally.distances * (1.0 - tie) > nearest:
            winner = listed[i] if winner < 0 else min(winner, listed[i])
    return max(winner, 0)


cdef void write_posterior(
    const VoteJob* job, const Tally* tallies, const int64_t* listed, Py_ssize_t count,
    Py_ssize_t winner, double* out,
) noexcept nogil:
    cdef double least = job.smoothing / job.classes.n_classes, total = 0.0, needed = 0.0
    cdef double without_votes = log(least) if job.log else least
    # Raises the winner of a tied vote just enough to show in the logarithm too.
    cdef double margin = 1.0 + 2.0 ** -48
    cdef Py_ssize_t i
    for i in range(job.classes.n_classes):
        out[i] = without_votes
    for i in range(count):
        total += tallies[listed[i]].votes
    for i in range(count):
        out[listed[i]] = tallies[listed[i]].votes / total * (1.0 - job.smoothing) + least
    for i in range(count):  # an argmax takes the first of equal entries
        if listed[i] < winner or out[listed[i]] > out[winner]:
            needed = max(needed, out[listed[i]] * margin)
    out[winner] = max(out[winner], needed)
    if job.log:
        for i in range(count):
            out[listed[i]] = log(out[listed[i]])


cdef void write_result(VoteState* state, int query) noexcept nogil:
    cdef VoteJob* job = <VoteJob*>state.search.job
    cdef Py_ssize_t n_classes = job.classes.n_classes, count = state.n_listed[query], i
    cdef Py_ssize_t row = state.search.block.rows[query]
    cdef Tally* tallies = state.tallies + query * n_classes
    cdef const int64_t* listed = state.listed + query * n_classes
    job.winners[row] = find_winner(tallies, listed, count, job.tie)
    if job.posterior:
        write_posterior(
            job, tallies, listed, count, job.winners[row], job.posterior + row * n_classes)
    for i in range(count):
        tallies[listed[i]] = Tally(0.0, 0.0, False)


cdef void finish_votes(SearchState* search, uint64_t active) noexcept nogil:
    """Collect the votes of the samples within each active query's radius."""
    cdef VoteState* state = <VoteState*>search
    cdef VoteJob* job = <VoteJob*>search.job
    cdef Py_ssize_t i
    cdef int query
    for query in range(search.block.size):
        if active >> query & 1:
            state.n_listed[query] = 0
            search.cutoff[query] = tied_above(search, query, search.radius[query])
            for i in range(job.n_ks - 1):
                limits_of(search, query)[i] = tied_above(
                    search, query, from_reduced(search, nth_candidate(search, query, job.ks[i])))
            if job.by_distance:
                state.nearest[query] = from_reduced(search, nth_candidate(search, query, 1))
    visit_samples(search, active, test_cutoff, vote_leaf, False, vote_row, vote_duplicates)
    while active:
        if job.wanted:
            write_fractions(state, lowest_bit(active))
        else:
            write_result(state, lowest_bit(active))
        active &= active - 1


cdef void vote_task(void* job, Py_ssize_t index, int thread) noexcept nogil:
    cdef VoteState state
    cdef Workspace workspace = start_search(&state.search, <SearchJob*>job, index, thread)
    take_votes(&state, &workspace, <VoteJob*>job)
    solve(&state.search, state.search.block.active, 0, False, finish_votes)


cdef class Voters:
    """The samples of a tree, with `labels` `(n,)` from 0 to n_classes - 1, in the order of rows.

    `sample_weights` are those of the `SearchMetric` that the calls get, and multiply the votes.
    With `by_distance`, a vote is also multiplied by the nearest sample's distance over its own.
    """

    cdef const TreeView* tree
    cdef ClassTables classes
    cdef bint by_distance
    cdef object owned  # keeps alive all that the pointers point to

    def __cinit__(
        self, tree, const double[::1] sample_weights, const int64_t[::1] labels,
        Py_ssize_t n_classes, bint by_distance,
    ):
        cdef const TreeView* view = view_of(tree)
        index_data("labels", labels, view.n, 0, n_classes - 1)
        cdef const double* weights = position_data("sample_weights", sample_weights, view)
        cdef int64_t[::1] ordered = np.empty(view.n, np.int64)
        cdef int64_t[::1] starts = np.zeros(view.n_nodes + 1, np.int64)
        cdef Py_ssize_t count = 0, node, i
        for i in range(view.n):
            ordered[i] = labels[view.order[i]]
        for node in range(view.n_nodes):
            if view.nodes[node].axis == DUPLICATES:
                count += min(view.nodes[node].stop - view.nodes[node].start, n_classes)
        cdef int64_t[::1] leaf_labels = np.empty(count + 1, np.int64)
        cdef double[::1] leaf_weights = np.zeros(count + 1)
        cdef int64_t[::1] last_entries = np.full(n_classes, -1, np.int64)  # of each class
        count = 0
        for node in range(view.n_nodes):
            if view.nodes[node].axis == DUPLICATES:
                for i in range(view.nodes[node].start, view.nodes[node].stop):
                    if last_entries[ordered[i]] < starts[node]:
                        last_entries[ordered[i]], leaf_labels[count] = count, ordered[i]
                        count += 1
                    leaf_weights[last_entries[ordered[i]]] += weights[i] if weights else 1.0
            starts[node + 1] = count
        self.tree, self.by_distance = view, by_distance
        self.classes = ClassTables(
            n_classes, &ordered[0], &starts[0], &leaf_labels[0], &leaf_weights[0])
        self.owned = tree, ordered, starts, leaf_labels, leaf_weights

    def vote(
        self, metric, const double[:, ::1] queries, blocks, int64_t k, double tie,
        int64_t[::1] winners, double[:, ::1] posterior=None, double smoothing=0.0,
        bint as_log=False,
    ):
        """Write the class that wins at each of `queries` `(m, d)` to `winners` `(m,)`.

        Sums that differ by less than the fraction `tie` are tied. `posterior` `(m, n_classes)`, if
        given, gets the fractions of the vote, of which `smoothing` is spread evenly, or their logs.
        """
        cdef VoteJob job
        cdef Py_ssize_t m = queries.shape[0]
        job.ks, job.n_ks, job.wanted, job.posterior = &k, 1, NULL, NULL
        job.tie, job.smoothing, job.log = tie, smoothing, as_log
        job.winners = integer_data("winners", winners, m)
        if posterior is not None:
            job.posterior = matrix_data("posterior", posterior, m, self.classes.n_classes)
        self.run(&job, metric, queries, blocks)

    def fractions(
        self, metric, const double[:, ::1] queries, blocks, const int64_t[::1] ks,
        const int64_t[::1] wanted, double[:, ::1] out,
    ):
        """Write the fraction of the vote for each query's class in `wanted` `(m,)` to `out`.

        That is `(m, len(ks))`: one search serves all of the increasing `ks`.
        """
        cdef VoteJob job
        cdef Py_ssize_t m = queries.shape[0], i
        job.ks, job.n_ks = index_data("ks", ks, ANY, 1, self.tree.n), ks.shape[0]
        check_at_least("The length of ks", job.n_ks, 1)
        for i in range(1, job.n_ks):
            check_at_least("A step between ks", ks[i] - ks[i - 1], 0)
        job.wanted = integer_data("wanted", wanted, m)
        job.fractions = matrix_data("out", out, m, job.n_ks)
        self.run(&job, metric, queries, blocks)

    cdef int run(self, VoteJob* job, metric, const double[:, ::1] queries, blocks) except -1:
        job.classes, job.by_distance = self.classes, self.by_distance
        read_search(&job.search, self.tree, metric, queries, blocks, job.ks[job.n_ks - 1])
        cdef VoteState state
        cdef Workspace measured = empty_workspace()
        take_votes(&state, &measured, job)
        return run_search(vote_task, &job.search, measured)
