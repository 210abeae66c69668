"""EM for Gaussian mixtures, on many starts at once, each accelerated by SQUAREM.

SQUAREM is from Varadhan and Roland (2008), "Simple and globally convergent methods for accelerating
the convergence of any EM algorithm". A *cycle* takes two EM steps θ₀ → θ₁ → θ₂. With r = θ₁ - θ₀
and v = θ₂ - θ₁ - r, it extrapolates to θ₀ + 2αr + α²v for the step length α = |r| / |v|, and takes
a third step from there. If the extrapolation lowers the likelihood, the start goes on from θ₂
instead. `em_steps.pxd` defines states and sums, and `table_steps.pxd` extends them to tables.
"""
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from checks cimport (
    ANY, array3_data, check_at_least, check_equal, check_range, index_data, matrix_data,
    optional_vector_data, vector_data,
)
from constants cimport FREE, MEANS_ONLY, CovarianceConstraint
from em_steps cimport add_tile, maximise, prepare
from gaussian_tiles cimport (
    TILE, ComponentLayout, TileBuffers, layout_of, load_tile, take_tile_buffers,
)
from lanes cimport round_up
from parallel cimport is_report_due, report_progress, run_tasks, seconds
from table_steps cimport TableJob, add_table_tile, maximise_slots, prepare_table, shrink
from table_tiles cimport TableBuffers, load_table_tile, read_codes, table_layout, take_table_buffers
from workspace cimport Workspace, Workspaces, allocate, empty_workspace, take, workspace_at

import numpy as np

from densest._compiled.records import EMResult


cdef enum:
    # Rows are summed in chunks of a fixed size, into a fixed number of partial sums (parts), so
    # that neither the thread count nor the order of tasks changes a bit of the result.
    MIN_CHUNK_PRODUCTS = 1 << 16  # multiplications in a chunk, which is one task
    MAX_CHUNK_PRODUCTS = 1 << 25
    MAX_PARTS = 64  # of all starts together
    MAX_PART_VALUES = 1 << 22  # numbers in those parts
    CLIPPING_PASSES = 16  # `clip_eigenvalues` takes about this many times d³ multiplications


cdef enum Phase:  # what `EMStart.state` is in the cycle
    FIRST_STEP  # θ₀
    SECOND_STEP  # θ₁
    EXTRAPOLATION


cdef struct EMStart:
    # One run of EM, from one initial state. Its three states swap their memory as it goes.
    double* state  # the one that the next E step evaluates
    double* factorised  # the same, factorised
    double* precisions  # of the same, for a table
    double* first  # θ₀; during EXTRAPOLATION, θ₂ to fall back on
    double* following  # the result of the M step
    double* parts  # the sums of each part, each followed by its log-likelihood
    Phase phase
    double likelihood  # the mean log-likelihood of the last state kept; `state` is at least as good
    double cycle_start  # that of θ₀
    double last_gain  # in likelihood, over the previous cycle
    double step_length, max_step_length  # α, and its limit, which grows while extrapolations work
    Py_ssize_t steps
    Py_ssize_t prepared  # how many components of the next state are factorised
    bint converged, failed


cdef struct EMJob:
    ComponentLayout layout
    CovarianceConstraint constraint
    const double* points  # (n, d)
    const double* weights  # NULL where all are 1
    const double* least_stds  # (d,)
    const TableJob* table  # NULL for rows of numbers alone
    double tolerance  # on the gain in mean log-likelihood
    Py_ssize_t max_steps
    Py_ssize_t task_components  # that one task factorises
    Py_ssize_t n
    Py_ssize_t size  # numbers in a state
    Py_ssize_t chunk_rows, n_parts, part_size
    Py_ssize_t first_chunk  # a round adds this chunk to part 0, the next to part 1, and so on
    Workspaces workspaces
    EMStart* starts
    int64_t* active  # the starts that have not finished


cdef struct EMScratch:
    TileBuffers buffers
    TableBuffers table
    double* weights  # of the tile's rows, and 0 past the last
    double* work  # as large as a component


cdef inline EMScratch take_scratch(Workspace* workspace, const EMJob* job) noexcept nogil:
    cdef EMScratch scratch
    scratch.buffers = take_tile_buffers(workspace, job.layout)
    if job.table:
        scratch.table = take_table_buffers(workspace, job.layout.d, job.table.codes.n_columns)
    scratch.weights = take(workspace, TILE)
    scratch.work = take(workspace, job.layout.stride)
    return scratch


cdef inline EMScratch scratch_of(const EMJob* job, int thread) noexcept nogil:
    cdef Workspace workspace = workspace_at(&job.workspaces, thread)
    return take_scratch(&workspace, job)


cdef inline void take_start(EMStart* start, Workspace* workspace, const EMJob* job) noexcept nogil:
    start.state = take(workspace, job.size)
    start.factorised = take(workspace, job.size)
    start.precisions = take(workspace, job.size if job.table else 0)
    start.first = take(workspace, job.size)
    start.following = take(workspace, job.size)
    start.parts = take(workspace, job.n_parts * job.part_size)


cdef void sum_task(void* pointer, Py_ssize_t index, int thread) noexcept nogil:
    """The E step for one start, over one chunk of rows."""
    cdef EMJob* job = <EMJob*>pointer
    cdef EMStart* start = job.starts + job.active[index // job.n_parts]
    cdef Py_ssize_t part = index % job.n_parts, d = job.layout.d, rows, i
    cdef Py_ssize_t first_row = (job.first_chunk + part) * job.chunk_rows
    cdef Py_ssize_t stop = min(first_row + job.chunk_rows, job.n)
    cdef double* sums = start.parts + part * job.part_size
    cdef EMScratch scratch = scratch_of(job, thread)
    cdef double* weights = scratch.weights
    if job.first_chunk == 0:
        memset(sums, 0, job.part_size * sizeof(double))
    while first_row < stop:
        rows = min(<Py_ssize_t>TILE, stop - first_row)
        for i in range(rows):
            weights[i] = job.weights[first_row + i] if job.weights else 1.0
        for i in range(rows, TILE):
            weights[i] = 0.0
        if job.table:
            load_table_tile(
                job.points, job.table.codes, first_row, rows, d, scratch.buffers.tile,
                scratch.table)
            sums[job.size] += add_table_tile(
                job.layout, job.table.codes, start.factorised, start.precisions, scratch.buffers,
                scratch.table, weights, sums)
        else:
            load_tile(job.points + first_row * d, rows, d, scratch.buffers.tile)
            sums[job.size] += add_tile(job.layout, start.factorised, scratch.buffers, weights, sums)
        first_row += TILE


cdef double squarem_step_length(
    ComponentLayout layout, const EMStart* start, double* inverse_scales
) noexcept nogil:
    """|r| / |v|, in a norm that does not depend on the data's units.

    Like the Fisher information, it measures a component's parameters in its own standard
    deviations, and weighs them by its weight.
    """
    cdef Py_ssize_t d = layout.d, component, base, offset, i, j
    cdef double first = 0.0, second = 0.0, root, scale, step, second_difference
    for component in range(layout.k):
        base = component * layout.stride
        root = sqrt(start.state[base])
        for i in range(d):
            offset = base + 1 + d + (i if layout.diagonal else i * d + i)
            inverse_scales[i] = 1.0 / sqrt(start.state[offset])
        i = j = 0
        for offset in range(base, base + layout.stride):
            if offset == base:
                scale = 1.0 / root
            elif offset <= base + d:
                scale = root * inverse_scales[offset - base - 1]
            else:
                scale = root * inverse_scales[i] * inverse_scales[j]
                j += 1
                if layout.diagonal:
                    i = j
                elif j == d:
                    i, j = i + 1, 0
            step = (start.state[offset] - start.first[offset]) * scale
            second_difference = (start.following[offset] - start.state[offset]) * scale - step
            first += step * step
            second += second_difference * second_difference
    return sqrt(first / second) if second > 0.0 else 1.0


cdef void propose_extrapolation(EMJob* job, EMStart* start, double length) noexcept nogil:
    """Write the extrapolation of (first, state, following) with this step length to `parts`.

    A length of 1 gives θ₂. If it is hardly more, the next cycle starts from θ₂ at once.
    """
    cdef double* extrapolated = start.parts  # the M step is done with its sums
    cdef double step, total = 0.0
    cdef Py_ssize_t i
    start.prepared = 0
    if not length > 1.2:
        start.phase = FIRST_STEP
        start.state, start.following = start.following, start.state
        return
    start.phase, start.step_length = EXTRAPOLATION, length
    for i in range(job.size):
        step = start.state[i] - start.first[i]
        extrapolated[i] = start.first[i] + length * (
            2.0 * step + length * (start.following[i] - start.state[i] - step))
    for i in range(job.layout.k):
        total += extrapolated[i * job.layout.stride]
    for i in range(job.layout.k):  # a long step magnifies the rounding of the weights' sum
        extrapolated[i * job.layout.stride] /= total


cdef void step_task(void* pointer, Py_ssize_t index, int thread) noexcept nogil:
    """The M step for one start, its convergence test, and the move to its next phase."""
    cdef EMJob* job = <EMJob*>pointer
    cdef EMStart* start = job.starts + job.active[index]
    cdef double* work = scratch_of(job, thread).work
    cdef double* sums = start.parts
    cdef double mass = 0.0, length = 0.0, likelihood, gain
    cdef Py_ssize_t part, i
    for part in range(1, job.n_parts):
        for i in range(job.size + 1):
            sums[i] += sums[part * job.part_size + i]
    for i in range(job.layout.k):
        mass += sums[i * job.layout.stride]
    likelihood = sums[job.size] / mass
    start.steps += 1
    start.prepared = 0
    if start.phase == EXTRAPOLATION and not likelihood >= start.likelihood:
        start.state, start.first = start.first, start.state
        start.max_step_length = max(2.0, start.step_length / 4.0)
        start.phase = FIRST_STEP
    else:
        maximise(job.layout, job.constraint, sums, start.state, start.following)
        if job.table:
            maximise_slots(job.layout, job.table, sums, start.following)
            shrink(job.layout, job.table, sums, start.following)
        gain, start.likelihood = likelihood - start.likelihood, likelihood
        if start.phase == FIRST_STEP:
            # Where EM is slow, one step's gain is far less than what remains, so the test is on the
            # gain over two cycles.
            gain = likelihood - start.cycle_start
            start.converged = gain + start.last_gain < job.tolerance
            start.cycle_start, start.last_gain = likelihood, gain
            start.phase = SECOND_STEP
            start.first, start.state, start.following = start.state, start.following, start.first
        elif start.phase == SECOND_STEP:
            start.converged = gain < 1e-5 * job.tolerance
            # An extrapolation must be followed by a step that tests it.
            if job.tolerance > 0.0 and not start.converged and start.steps < job.max_steps:
                length = min(squarem_step_length(job.layout, start, work), start.max_step_length)
            propose_extrapolation(job, start, length)
        else:
            if start.step_length == start.max_step_length:
                start.max_step_length *= 4.0
            start.phase = FIRST_STEP
            start.state, start.following = start.following, start.state
    start.converged &= job.tolerance > 0.0
    prepare_task(pointer, index, thread)


cdef void prepare_task(void* pointer, Py_ssize_t index, int thread) noexcept nogil:
    """Factorise up to `task_components` more components of a start's next state.

    If an extrapolation is not a valid mixture, its step length is halved.
    """
    cdef EMJob* job = <EMJob*>pointer
    cdef EMStart* start = job.starts + job.active[index]
    cdef double* work = scratch_of(job, thread).work
    cdef bint is_extrapolated
    cdef Py_ssize_t _, offset
    for _ in range(job.task_components):
        if start.prepared == job.layout.k:
            return
        is_extrapolated = start.phase == EXTRAPOLATION
        if prepare(
            job.layout, job.constraint, start.prepared,
            start.parts if is_extrapolated else start.state, job.least_stds, not is_extrapolated,
            start.factorised, work,
        ):
            if job.table:
                offset = start.prepared * job.layout.stride
                prepare_table(
                    job.layout, start.state + offset, start.factorised + offset,
                    start.precisions + start.prepared * job.layout.d * job.layout.d)
            start.prepared += 1
            if is_extrapolated and start.prepared == job.layout.k:
                memcpy(start.state, start.parts, job.size * sizeof(double))
                start.first, start.following = start.following, start.first
        elif is_extrapolated:
            propose_extrapolation(job, start, start.step_length / 2.0)
        else:
            start.failed, start.prepared = True, job.layout.k


cdef int prepare_starts(EMJob* job, Py_ssize_t n_active, int n_threads) except -1:
    """Finish factorising the active starts, in rounds that are short enough to see Ctrl-C."""
    cdef Py_ssize_t index
    for index in range(n_active):
        while job.starts[job.active[index]].prepared < job.layout.k:
            run_tasks(prepare_task, job, n_active, n_threads)
    return 0


cdef void divide_rows(EMJob* job, Py_ssize_t n_starts) noexcept:
    """Choose the chunks and the parts, from the sizes of the problem alone."""
    cdef Py_ssize_t size = job.size
    job.part_size = round_up(size + 1, 16)
    job.n_parts = max(1, min(MAX_PARTS, MAX_PART_VALUES // size) // n_starts)
    job.chunk_rows = round_up(
        max(
            min((job.n - 1) // job.n_parts, MAX_CHUNK_PRODUCTS // size) + 1,
            MIN_CHUNK_PRODUCTS // size, 4 * TILE,
        ),
        TILE,
    )
    job.n_parts = min(job.n_parts, (job.n - 1) // job.chunk_rows + 1)


cdef int iterate(EMJob* job, Py_ssize_t n_active, int n_threads) except -1:
    """Take EM steps on all active starts together, until each has finished."""
    cdef double last_report = seconds()
    cdef Py_ssize_t index, n_unfinished
    cdef EMStart* start
    while True:
        prepare_starts(job, n_active, n_threads)
        n_unfinished = 0
        for index in range(n_active):
            start = job.starts + job.active[index]
            if not (start.converged or start.failed or start.steps == job.max_steps):
                job.active[n_unfinished] = job.active[index]
                n_unfinished += 1
        n_active = n_unfinished
        if n_active == 0:
            return 0
        job.first_chunk = 0
        while job.first_chunk * job.chunk_rows < job.n:
            run_tasks(sum_task, job, n_active * job.n_parts, n_threads)
            if is_report_due(last_report):  # one round is too short for `run_tasks` to report
                report_progress(<double>job.starts[job.active[0]].steps / job.max_steps)
                last_report = seconds()
            job.first_chunk += job.n_parts
        run_tasks(step_task, job, n_active, n_threads)


cdef result_of(const EMJob* job, Py_ssize_t n_starts):
    result = EMResult(
        likelihood=np.empty(n_starts), steps=np.empty(n_starts, np.int64),
        converged=np.empty(n_starts, bool), log_peaks=np.empty((n_starts, job.layout.k)))
    cdef double[::1] likelihood = result.likelihood
    cdef int64_t[::1] steps = result.steps
    cdef unsigned char[::1] converged = result.converged
    cdef double[:, ::1] log_peaks = result.log_peaks
    cdef const EMStart* start
    cdef Py_ssize_t index, i
    for index in range(n_starts):
        start = job.starts + index
        likelihood[index] = -INFINITY if start.failed else start.likelihood
        steps[index], converged[index] = start.steps, start.converged
        for i in range(job.layout.k):
            log_peaks[index, i] = start.factorised[i * job.layout.stride]
    return result


cdef int read_table(TableJob* job, table, Py_ssize_t n, ComponentLayout layout) except -1:
    job.codes = read_codes(table.codes, n, layout)
    job.slot_stops = index_data(
        "slot_stops", table.slot_stops, job.codes.n_columns, 1, job.codes.n_slots)
    job.slot_shares = vector_data("slot_shares", table.slot_shares, job.codes.n_slots)
    job.slot_rows, job.covariance_rows = table.slot_rows, table.covariance_rows
    job.fading_rows, job.correlation_factor = table.fading_rows, table.correlation_factor
    return 0


def run_em(
    const double[:, ::1] points, const double[::1] weights, double[:, :, ::1] states,
    const double[::1] least_stds, int constraint, Py_ssize_t max_steps, double tolerance,
    int n_threads, table=None,
):
    """Run EM in place on each of `states` `(starts, k, stride)`, and return an `EMResult`.

    `points` is `(n, d)`, `weights` is `(n,)` or None, and `constraint` is a `CovarianceConstraint`.
    No covariance falls below diag(least_stds²). A `tolerance` of 0 takes `max_steps` plain EM
    steps. With an `EMTable`, whose prior the likelihood does not show, it must be 0; `points` may
    then hold NaN, and d may be 0.
    """
    cdef Py_ssize_t n_starts = states.shape[0], d = points.shape[1], index
    cdef EMJob job
    cdef TableJob table_job
    job.points, job.n = matrix_data("points", points, ANY, ANY), points.shape[0]
    check_at_least("The number of rows", job.n, 1)
    job.weights = optional_vector_data("weights", weights, job.n)
    job.least_stds = vector_data("least_stds", least_stds, d)
    cdef double* state_data = array3_data("states", states, ANY, ANY, ANY)
    check_at_least("The number of starts", n_starts, 1)
    check_range("constraint", constraint, FREE, MEANS_ONLY)
    check_at_least("max_steps", max_steps, 0)
    if table is None:
        job.layout, job.table = layout_of(states.shape[1], d, states.shape[2]), NULL
    else:
        check_equal("For a table, constraint", constraint, FREE)
        check_equal("For a table, tolerance > 0", tolerance > 0.0, False)
        job.layout, job.table = table_layout(states.shape[1], d, states.shape[2]), &table_job
        read_table(&table_job, table, job.n, job.layout)
    job.size, job.constraint = job.layout.k * job.layout.stride, <CovarianceConstraint>constraint
    job.tolerance, job.max_steps = tolerance, max_steps
    job.task_components = 1 + MAX_CHUNK_PRODUCTS // (CLIPPING_PASSES * d * job.layout.stride + 1)
    divide_rows(&job, n_starts)

    cdef Workspace workspace = empty_workspace()
    take_scratch(&workspace, &job)
    _thread_memory = allocate(&job.workspaces, workspace, n_threads, True)
    cdef double[::1] start_table = np.zeros(n_starts * sizeof(EMStart) // sizeof(double) + 1)
    cdef int64_t[::1] active = np.arange(n_starts, dtype=np.int64)
    job.starts, job.active = <EMStart*>&start_table[0], &active[0]
    cdef Workspaces start_workspaces
    workspace = empty_workspace()
    take_start(job.starts, &workspace, &job)
    _start_memory = allocate(&start_workspaces, workspace, n_starts, True)
    cdef EMStart* start
    for index in range(n_starts):
        start, workspace = job.starts + index, workspace_at(&start_workspaces, index)
        take_start(start, &workspace, &job)
        start.likelihood = start.cycle_start = -INFINITY
        start.max_step_length = 4.0
        memcpy(start.state, state_data + index * job.size, job.size * sizeof(double))

    iterate(&job, n_starts, n_threads)
    for index in range(n_starts):
        memcpy(state_data + index * job.size, job.starts[index].state, job.size * sizeof(double))
    return result_of(&job, n_starts)
