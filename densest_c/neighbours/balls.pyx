"""The ball around each query that holds k samples: its radius, and what is in and on it."""
from libc.math cimport INFINITY, NAN
from libc.stdint cimport uint64_t

from blocks cimport BLOCK, Block, lanes_le, lanes_skipping
from lanes cimport LANES, bits_le, count_lanes, f64v, load, lowest_bit, splat, sum_of, where_bits
from nodes cimport size_of, view_of, weight_of_copies
from search_state cimport Search, SearchJob, measure, tied_above, tied_below
from walk cimport walk

include "search.pxi"


cdef enum:  # the columns of `measures`
    INSIDE
    SURFACE
    INSIDE_WEIGHT
    SURFACE_WEIGHT
    SPACING
    N_MEASURES


cdef struct Job:
    SearchJob search
    double* radii
    double* measures
    bint any_measured


cdef struct State:
    Search search
    double[BLOCK] inner  # the surface runs from here to `reach`
    double[BLOCK][N_MEASURES] measures
    Py_ssize_t[BLOCK] witness  # the position of a sample on the surface


cdef inline void tally_node(
    State* state, int lane, Py_ssize_t node, Py_ssize_t skip, bint on_surface
) noexcept nogil:
    cdef const SearchJob* job = state.search.job
    state.measures[lane][INSIDE + on_surface] += size_of(job.batch.tree, node) - (skip >= 0)
    if job.weights:
        state.measures[lane][INSIDE_WEIGHT + on_surface] += job.masses[node] if skip < 0 else (
            weight_of_copies(job.batch.tree, node, job.weights, job.masses[node], skip))
    if on_surface:
        state.witness[lane] = job.batch.tree.nodes[node].start


cdef uint64_t test_tally(Block* block, Py_ssize_t node, uint64_t lanes) noexcept nogil:
    cdef State* state = <State*>block
    lanes = measure(&state.search, node, lanes, True)
    cdef uint64_t inside = lanes & ~lanes_le(block, state.inner, block.far)
    if inside:
        inside &= ~lanes_skipping(block, block.tree.nodes[node].start, block.tree.nodes[node].stop)
    lanes &= ~inside
    while inside:
        tally_node(state, lowest_bit(inside), node, -1, False)
        inside &= inside - 1
    return lanes


cdef inline void tally_copies(
    Search* search, int lane, Py_ssize_t node, Py_ssize_t skip
) noexcept nogil:
    cdef State* state = <State*>search
    tally_node(state, lane, node, skip, search.block.near[lane] >= state.inner[lane])


cdef inline void tally_row(
    Search* search, int lane, const double* row, Py_ssize_t start, Py_ssize_t count
) noexcept nogil:
    cdef State* state = <State*>search
    cdef const double* weights = search.job.weights
    cdef f64v inner = splat(state.inner[lane]), outer = splat(search.reach[lane])
    cdef f64v inside_weight = splat(0.0), part
    cdef Py_ssize_t v, n_inside = 0
    cdef unsigned within, surface
    for v in range((count + LANES - 1) // LANES):
        part = load(row + v * LANES)
        within = bits_le(part, outer)
        surface = within & bits_le(inner, part)
        n_inside += count_lanes(within ^ surface)
        if weights:
            part = load(weights + start + v * LANES)
            inside_weight = where_bits(within ^ surface, inside_weight + part, inside_weight)
        if surface:
            state.measures[lane][SURFACE] += count_lanes(surface)
            state.measures[lane][SURFACE_WEIGHT] += sum_of(where_bits(surface, part, splat(0.0)))
            state.witness[lane] = start + v * LANES + lowest_bit(surface)
    state.measures[lane][INSIDE] += n_inside
    state.measures[lane][INSIDE_WEIGHT] += sum_of(inside_weight)


cdef void tally_leaf(Block* block, Py_ssize_t node, uint64_t lanes) noexcept nogil:
    visit_leaf(<Search*>block, node, lanes, tally_row, tally_copies)


cdef void tally(State* state, uint64_t lanes) noexcept nogil:
    cdef Search* search = &state.search
    cdef int lane, column
    for lane in range(search.block.size):
        if lanes >> lane & 1:
            state.inner[lane] = tied_below(search, lane, search.radius[lane])
            search.reach[lane] = tied_above(search, lane, search.radius[lane])
            for column in range(N_MEASURES):
                state.measures[lane][column] = 0.0
    walk(&search.block, 0, lanes, test_tally, tally_leaf, False)


cdef void note_spacing(Search* search, uint64_t lanes) noexcept nogil:
    """The spacing counts only if the surface is nothing but the copies of the lane's point."""
    cdef State* state = <State*>search
    cdef int lane
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        if search.n_inside[lane] == state.measures[lane][SURFACE] and (
                search.radius[lane] < INFINITY):
            state.measures[lane][SPACING] = search.radius[lane] * search.unit


cdef void write_measures(State* state, uint64_t lanes) noexcept nogil:
    cdef Job* job = <Job*>state.search.job
    cdef int lane, column
    cdef double* out
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        out = job.measures + state.search.block.rows[lane] * N_MEASURES
        for column in range(N_MEASURES):
            out[column] = state.measures[lane][column]
        if not job.search.weights:
            out[INSIDE_WEIGHT], out[SURFACE_WEIGHT] = out[INSIDE], out[SURFACE]
    if not job.any_measured:
        job.any_measured = True


cdef void finish_balls(Search* search, uint64_t lanes) noexcept nogil:
    cdef State* state = <State*>search
    cdef Job* job = <Job*>search.job
    cdef Block* block = &search.block
    cdef uint64_t maybe_copies = 0
    cdef Py_ssize_t j
    cdef int lane
    for lane in range(block.size):
        if lanes >> lane & 1:
            # A distance within the last bits of the coordinates is tied with 0.
            job.radii[block.rows[lane]] = search.radius[lane] * search.unit * (
                search.radius[lane] > search.blur[lane])
    if not job.search.weights:  # without a tie, k - 1 samples are inside and one is on the surface
        lanes &= search.tied
    if not job.measures:
        while lanes:
            job.radii[block.rows[lowest_bit(lanes)]] = NAN
            lanes &= lanes - 1
    if not lanes:
        return
    tally(state, lanes)

    for lane in range(block.size):
        if lanes >> lane & 1 and not state.measures[lane][INSIDE] and (
                state.measures[lane][SURFACE] > 1):
            maybe_copies |= <uint64_t>1 << lane
            for j in range(block.tree.d):
                block.points[j * BLOCK + lane] = block.tree.keys[
                    j * block.tree.stride + state.witness[lane]]
    if maybe_copies:
        search.past_inside = True
        solve(search, maybe_copies, 0, False, note_spacing)
        search.past_inside = False
    write_measures(state, lanes)


cdef void ball_task(void* job, Py_ssize_t index, int thread) noexcept nogil:
    cdef State state
    start_search(&state.search, <SearchJob*>job, index, thread)
    cdef bint shells = state.search.job.k >= SHELL_FROM
    solve(&state.search, state.search.block.lanes, 0, shells, finish_balls)


cdef void tally_task(void* job, Py_ssize_t index, int thread) noexcept nogil:
    cdef State state
    cdef Search* search = &state.search
    cdef int lane
    start_search(search, <SearchJob*>job, index, thread)
    rescale(search, 0)
    for lane in range(search.block.size):
        search.radius[lane] = (<Job*>job).radii[search.block.rows[lane]] / search.unit
    tally(&state, search.block.lanes)
    write_measures(&state, search.block.lanes)


cdef void write_spacing(Search* search, uint64_t lanes) noexcept nogil:
    cdef Job* job = <Job*>search.job
    cdef int lane
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        job.radii[search.block.rows[lane]] = search.radius[lane] * search.unit
        job.measures[search.block.rows[lane] * N_MEASURES + SURFACE] = search.n_inside[lane]


cdef void spacing_task(void* job, Py_ssize_t index, int thread) noexcept nogil:
    cdef Search search
    start_search(&search, <SearchJob*>job, index, thread)
    search.past_inside = True
    solve(&search, search.block.lanes, 0, False, write_spacing)


def measure_balls(
    str what, tree, space, const double[:, ::1] queries, plan, Py_ssize_t k,
    double[::1] radii, double[:, ::1] measures,
):
    """Fill arrays for at least one query, and return whether any row of `measures` was written.

    "balls" finds the radii, and the measures where there are ties or weights; if `measures` is
    None, those radii are NaN instead. "tally" reads the radii.
    "spacing" counts the copies of each query as its surface, and its radius is the
    distance to the nearest different sample.
    """
    cdef Job job
    job.radii, job.any_measured = &radii[0], False
    job.measures = &measures[0, 0] if measures is not None else NULL
    run_search(
        ball_task if what == "balls" else tally_task if what == "tally" else spacing_task,
        &job.search, view_of(tree), space, queries, plan, k, 0)
    return job.any_measured
