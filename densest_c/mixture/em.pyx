"""EM for Gaussian mixtures, on many starts at once, each accelerated by SQUAREM.

SQUAREM is from Varadhan and Roland (2008), "Simple and globally convergent methods for accelerating
the convergence of any EM algorithm". A *cycle* takes two EM steps θ₀ → θ₁ → θ₂. With r = θ₁ - θ₀
and v = θ₂ - θ₁ - r, it extrapolates to θ₀ + 2αr + α²v for the step length α = |r| / |v|, and takes
a third step from there. If the extrapolation lowers the likelihood, the start goes on from θ₂
instead. `em_steps.pxd` defines states and sums.
"""
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from em_steps cimport CovarianceConstraint, add_tile, maximise, prepare
from gaussian_tiles cimport TILE, ComponentLayout, aligned, layout_of, load_tile
from lanes cimport round_up
from parallel cimport is_report_due, report_progress, run_tasks, seconds

import numpy as np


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
    const double* min_stds  # (d,)
    double tolerance  # on the gain in mean log-likelihood
    Py_ssize_t max_steps
    Py_ssize_t task_components  # that one task factorises
    Py_ssize_t n
    Py_ssize_t size  # numbers in a state
    Py_ssize_t chunk_rows, n_parts, part_size
    Py_ssize_t first_chunk  # a round adds this chunk to part 0, the next to part 1, and so on
    Py_ssize_t scratch_size
    double* scratch
    EMStart* starts
    int64_t* active  # the starts that have not finished


cdef void sum_task(void* pointer, Py_ssize_t index, int thread) noexcept nogil:
    """The E step for one start, over one chunk of rows."""
    cdef EMJob* job = <EMJob*>pointer
    cdef EMStart* start = job.starts + job.active[index // job.n_parts]
    cdef Py_ssize_t part = index % job.n_parts, d = job.layout.d, rows, i
    cdef Py_ssize_t first_row = (job.first_chunk + part) * job.chunk_rows
    cdef Py_ssize_t stop = min(first_row + job.chunk_rows, job.n)
    cdef double* sums = start.parts + part * job.part_size
    cdef double* weights = job.scratch + thread * job.scratch_size
    cdef double* tile = weights + TILE
    if job.first_chunk == 0:
        memset(sums, 0, job.part_size * sizeof(double))
    while first_row < stop:
        rows = min(<Py_ssize_t>TILE, stop - first_row)
        load_tile(job.points + first_row * d, rows, d, tile)
        for i in range(rows):
            weights[i] = job.weights[first_row + i] if job.weights else 1.0
        for i in range(rows, TILE):
            weights[i] = 0.0
        sums[job.size] += add_tile(
            job.layout, start.factorised, tile, weights, tile + d * TILE, sums)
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
    cdef double* work = job.scratch + thread * job.scratch_size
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
    cdef double* work = job.scratch + thread * job.scratch_size
    cdef bint is_extrapolated
    cdef Py_ssize_t _
    for _ in range(job.task_components):
        if start.prepared == job.layout.k:
            return
        is_extrapolated = start.phase == EXTRAPOLATION
        if (
            prepare(
                job.layout, job.constraint, start.prepared,
                start.parts if is_extrapolated else start.state, job.min_stds, not is_extrapolated,
                start.factorised, work)
        ):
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


def improve(
    const double[:, ::1] points,
    const double[::1] weights,
    double[:, :, ::1] states,
    const double[::1] floor,
    int constraint,
    Py_ssize_t max_steps,
    double tolerance,
    int n_threads,
):
    """Run EM on each of `states` `(starts, k, stride)`, in place. `weights` may be None.

    No covariance falls below the standard deviations `floor`. A tolerance of 0 runs `max_steps`
    plain steps. Returns, for each start: a lower bound on its mean log-likelihood (-inf if it
    overflowed), its steps, whether it converged, and the log of each component's peak.
    """
    cdef Py_ssize_t n_starts = states.shape[0], k = states.shape[1], d = points.shape[1]
    cdef Py_ssize_t size = k * states.shape[2], n_active = n_starts, index, i
    cdef EMJob job
    job.layout, job.constraint = layout_of(k, d, states.shape[2]), <CovarianceConstraint>constraint
    job.points, job.min_stds, job.n, job.size = &points[0, 0], &floor[0], points.shape[0], size
    job.weights = &weights[0] if weights is not None else NULL
    job.tolerance, job.max_steps = tolerance, max_steps
    job.task_components = 1 + MAX_CHUNK_PRODUCTS // (CLIPPING_PASSES * d * job.layout.stride)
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
    job.scratch_size = round_up(max(TILE * (3 + k + 2 * d), job.layout.stride), 16)

    cdef Py_ssize_t start_size = (4 + job.n_parts) * job.part_size
    cdef double[::1] memory = np.zeros(n_threads * job.scratch_size + n_starts * start_size + 8)
    cdef double[::1] start_memory = np.zeros(n_starts * sizeof(EMStart) // sizeof(double) + 1)
    cdef int64_t[::1] active = np.arange(n_starts, dtype=np.int64)
    job.scratch = aligned(&memory[0])
    job.starts = <EMStart*>&start_memory[0]
    job.active = &active[0]
    cdef EMStart* start
    for index in range(n_starts):
        start = job.starts + index
        start.state = job.scratch + n_threads * job.scratch_size + index * start_size
        start.factorised = start.state + job.part_size
        start.first = start.factorised + job.part_size
        start.following = start.first + job.part_size
        start.parts = start.following + job.part_size
        start.likelihood = start.cycle_start = -INFINITY
        start.max_step_length = 4.0
        memcpy(start.state, &states[index, 0, 0], size * sizeof(double))

    cdef double last_report = seconds()
    while True:
        prepare_starts(&job, n_active, n_threads)
        i = 0
        for index in range(n_active):
            start = job.starts + active[index]
            if not (start.converged or start.failed or start.steps == max_steps):
                active[i] = active[index]
                i += 1
        n_active = i
        if n_active == 0:
            break
        job.first_chunk = 0
        while job.first_chunk * job.chunk_rows < job.n:
            run_tasks(sum_task, &job, n_active * job.n_parts, n_threads)
            if is_report_due(last_report):  # one round is too short for `run_tasks` to report
                report_progress(<double>job.starts[active[0]].steps / max_steps)
                last_report = seconds()
            job.first_chunk += job.n_parts
        run_tasks(step_task, &job, n_active, n_threads)

    result = (
        np.empty(n_starts), np.empty(n_starts, np.int64), np.empty(n_starts, bool),
        np.empty((n_starts, k)))
    cdef double[::1] likelihoods = result[0]
    cdef int64_t[::1] steps = result[1]
    cdef unsigned char[::1] converged = result[2]
    cdef double[:, ::1] log_peaks = result[3]
    for index in range(n_starts):
        start = job.starts + index
        memcpy(&states[index, 0, 0], start.state, size * sizeof(double))
        likelihoods[index] = -INFINITY if start.failed else start.likelihood
        steps[index], converged[index] = start.steps, start.converged
        for i in range(k):
            log_peaks[index, i] = start.factorised[i * job.layout.stride]
    return result
