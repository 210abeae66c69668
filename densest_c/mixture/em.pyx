"""EM for Gaussian mixtures: many starts at once, each accelerated by SQUAREM.

Varadhan and Roland's SQUAREM takes two EM steps, leaps along the curve through the three states,
and takes one more step from there. A leap that loses likelihood is undone.
"""
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from em_steps cimport Constraint, add_tile, maximise, prepare
from gaussian_tiles cimport TILE, Shape, aligned, load_tile, shape_of
from lanes cimport round_up
from parallel cimport heartbeat, run_tasks, seconds

import numpy as np


cdef enum:
    # Rows are summed in chunks of a fixed size, into a fixed number of parts, so that neither
    # the thread count nor the order of tasks changes a bit of the result.
    LEAST_CHUNK_PRODUCTS = 1 << 16
    MOST_CHUNK_PRODUCTS = 1 << 25
    MAX_PARTS = 64
    MAX_PART_VALUES = 1 << 22
    FLOORING_PASSES = 16  # raising a covariance to the floor takes about this many d³ products


cdef enum Phase:
    FIRST_STEP
    SECOND_STEP
    LEAP


cdef struct Run:
    double* state  # the one that the next pass evaluates
    double* factors
    double* first  # a cycle's first state, then its fallback
    double* following
    double* parts  # the sums of each part, each followed by its log-likelihood
    Phase phase
    double likelihood  # of the last state that was kept; `state` is at least as good
    double cycle_start, last_gain, leap, longest_leap
    Py_ssize_t steps
    Py_ssize_t prepared  # how many components of the next state have their factors
    bint converged, failed


cdef struct Job:
    Shape shape
    Constraint constraint
    const double* points
    const double* weights
    const double* floor
    double tolerance
    Py_ssize_t max_steps, task_components
    Py_ssize_t n, size, chunk_rows, n_parts, part_size, first_chunk, scratch_size
    double* scratch
    Run* runs
    int64_t* active


cdef void sum_task(void* pointer, Py_ssize_t index, int thread) noexcept nogil:
    cdef Job* job = <Job*>pointer
    cdef Run* run = job.runs + job.active[index // job.n_parts]
    cdef Py_ssize_t part = index % job.n_parts, d = job.shape.d, rows, i
    cdef Py_ssize_t start = (job.first_chunk + part) * job.chunk_rows
    cdef Py_ssize_t stop = min(start + job.chunk_rows, job.n)
    cdef double* sums = run.parts + part * job.part_size
    cdef double* weights = job.scratch + thread * job.scratch_size
    cdef double* tile = weights + TILE
    if job.first_chunk == 0:
        memset(sums, 0, job.part_size * sizeof(double))
    while start < stop:
        rows = min(<Py_ssize_t>TILE, stop - start)
        load_tile(job.points + start * d, rows, d, tile)
        for i in range(rows):
            weights[i] = job.weights[start + i] if job.weights else 1.0
        for i in range(rows, TILE):
            weights[i] = 0.0
        sums[job.size] += add_tile(job.shape, run.factors, tile, weights, tile + d * TILE, sums)
        start += TILE


cdef double leap_length(Shape shape, const Run* run, double* inverse_scales) noexcept nogil:
    """|first difference| / |second difference|, in a unit-free norm like Fisher's."""
    cdef Py_ssize_t d = shape.d, component, base, place, i, j
    cdef double first = 0.0, second = 0.0, root, scale, step, bend
    for component in range(shape.k):
        base = component * shape.stride
        root = sqrt(run.state[base])
        for i in range(d):
            place = base + 1 + d + (i if shape.diagonal else i * d + i)
            inverse_scales[i] = 1.0 / sqrt(run.state[place])
        i = j = 0
        for place in range(base, base + shape.stride):
            if place == base:
                scale = 1.0 / root
            elif place <= base + d:
                scale = root * inverse_scales[place - base - 1]
            else:
                scale = root * inverse_scales[i] * inverse_scales[j]
                j += 1
                if shape.diagonal:
                    i = j
                elif j == d:
                    i, j = i + 1, 0
            step = (run.state[place] - run.first[place]) * scale
            bend = (run.following[place] - run.state[place]) * scale - step
            first += step * step
            second += bend * bend
    return sqrt(first / second) if second > 0.0 else 1.0


cdef void propose_leap(Job* job, Run* run, double length) noexcept nogil:
    """Put a leap from (first, state, following) in `parts`; if too short, go on to `following`."""
    cdef double* leaped = run.parts  # its sums have been used
    cdef double step, total = 0.0
    cdef Py_ssize_t i
    run.prepared = 0
    if not length > 1.2:
        run.phase = FIRST_STEP
        run.state, run.following = run.following, run.state
        return
    run.phase, run.leap = LEAP, length
    for i in range(job.size):
        step = run.state[i] - run.first[i]
        leaped[i] = run.first[i] + length * (
            2.0 * step + length * (run.following[i] - run.state[i] - step))
    for i in range(job.shape.k):
        total += leaped[i * job.shape.stride]
    for i in range(job.shape.k):  # a long leap magnifies the rounding of the weights
        leaped[i * job.shape.stride] /= total


cdef void step_task(void* pointer, Py_ssize_t index, int thread) noexcept nogil:
    cdef Job* job = <Job*>pointer
    cdef Run* run = job.runs + job.active[index]
    cdef double* work = job.scratch + thread * job.scratch_size
    cdef double* sums = run.parts
    cdef double mass = 0.0, length = 0.0, likelihood, gain
    cdef Py_ssize_t part, i
    for part in range(1, job.n_parts):
        for i in range(job.size + 1):
            sums[i] += sums[part * job.part_size + i]
    for i in range(job.shape.k):
        mass += sums[i * job.shape.stride]
    likelihood = sums[job.size] / mass
    run.steps += 1
    run.prepared = 0
    if run.phase == LEAP and not likelihood >= run.likelihood:
        run.state, run.first = run.first, run.state
        run.longest_leap = max(2.0, run.leap / 4.0)
        run.phase = FIRST_STEP
    else:
        maximise(job.shape, job.constraint, sums, run.state, run.following)
        gain, run.likelihood = likelihood - run.likelihood, likelihood
        if run.phase == FIRST_STEP:
            # On a ridge one step gains far less than is left to gain; two cycles show it better.
            gain = likelihood - run.cycle_start
            run.converged = gain + run.last_gain < job.tolerance
            run.cycle_start, run.last_gain = likelihood, gain
            run.phase = SECOND_STEP
            run.first, run.state, run.following = run.state, run.following, run.first
        elif run.phase == SECOND_STEP:
            run.converged = gain < 1e-5 * job.tolerance
            # A leap needs a further step to test it.
            if job.tolerance > 0.0 and not run.converged and run.steps < job.max_steps:
                length = min(leap_length(job.shape, run, work), run.longest_leap)
            propose_leap(job, run, length)
        else:
            if run.leap == run.longest_leap:
                run.longest_leap *= 4.0
            run.phase = FIRST_STEP
            run.state, run.following = run.following, run.state
    run.converged &= job.tolerance > 0.0
    prepare_task(pointer, index, thread)


cdef void prepare_task(void* pointer, Py_ssize_t index, int thread) noexcept nogil:
    """Prepare more components of a run's next state. A leap that is no mixture is halved."""
    cdef Job* job = <Job*>pointer
    cdef Run* run = job.runs + job.active[index]
    cdef double* work = job.scratch + thread * job.scratch_size
    cdef bint is_leap
    cdef Py_ssize_t _
    for _ in range(job.task_components):
        if run.prepared == job.shape.k:
            return
        is_leap = run.phase == LEAP
        if prepare(
            job.shape, job.constraint, run.prepared, run.parts if is_leap else run.state,
            job.floor, not is_leap, run.factors, work,
        ):
            run.prepared += 1
            if is_leap and run.prepared == job.shape.k:
                memcpy(run.state, run.parts, job.size * sizeof(double))
                run.first, run.following = run.following, run.first
        elif is_leap:
            propose_leap(job, run, run.leap / 2.0)
        else:
            run.failed, run.prepared = True, job.shape.k


cdef int prepare_runs(Job* job, Py_ssize_t n_active, int n_threads) except -1:
    """Finish preparing the active runs. With many columns, Ctrl-C is seen between components."""
    cdef Py_ssize_t index
    for index in range(n_active):
        while job.runs[job.active[index]].prepared < job.shape.k:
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
    cdef Py_ssize_t n_runs = states.shape[0], k = states.shape[1], d = points.shape[1]
    cdef Py_ssize_t size = k * states.shape[2], n_active = n_runs, index, i
    cdef Job job
    job.shape, job.constraint = shape_of(k, d, states.shape[2]), <Constraint>constraint
    job.points, job.floor, job.n, job.size = &points[0, 0], &floor[0], points.shape[0], size
    job.weights = &weights[0] if weights is not None else NULL
    job.tolerance, job.max_steps = tolerance, max_steps
    job.task_components = 1 + MOST_CHUNK_PRODUCTS // (FLOORING_PASSES * d * job.shape.stride)
    job.part_size = round_up(size + 1, 16)
    job.n_parts = max(1, min(MAX_PARTS, MAX_PART_VALUES // size) // n_runs)
    job.chunk_rows = round_up(
        max(
            min((job.n - 1) // job.n_parts, MOST_CHUNK_PRODUCTS // size) + 1,
            LEAST_CHUNK_PRODUCTS // size, 4 * TILE,
        ),
        TILE,
    )
    job.n_parts = min(job.n_parts, (job.n - 1) // job.chunk_rows + 1)
    job.scratch_size = round_up(max(TILE * (3 + k + 2 * d), job.shape.stride), 16)

    cdef Py_ssize_t run_size = (4 + job.n_parts) * job.part_size
    cdef double[::1] memory = np.zeros(n_threads * job.scratch_size + n_runs * run_size + 8)
    cdef double[::1] run_memory = np.zeros(n_runs * sizeof(Run) // sizeof(double) + 1)
    cdef int64_t[::1] active = np.arange(n_runs, dtype=np.int64)
    job.scratch, job.runs, job.active = aligned(&memory[0]), <Run*>&run_memory[0], &active[0]
    cdef Run* run
    for index in range(n_runs):
        run = job.runs + index
        run.state = job.scratch + n_threads * job.scratch_size + index * run_size
        run.factors = run.state + job.part_size
        run.first = run.factors + job.part_size
        run.following = run.first + job.part_size
        run.parts = run.following + job.part_size
        run.likelihood = run.cycle_start = -INFINITY
        run.longest_leap = 4.0
        memcpy(run.state, &states[index, 0, 0], size * sizeof(double))

    cdef double last_beat = seconds()
    while True:
        prepare_runs(&job, n_active, n_threads)
        i = 0
        for index in range(n_active):
            run = job.runs + active[index]
            if not (run.converged or run.failed or run.steps == max_steps):
                active[i] = active[index]
                i += 1
        n_active = i
        if n_active == 0:
            break
        job.first_chunk = 0
        while job.first_chunk * job.chunk_rows < job.n:
            run_tasks(sum_task, &job, n_active * job.n_parts, n_threads)
            if not 0.0 <= seconds() - last_beat < 0.04:  # a round is too short for its own
                heartbeat(<double>job.runs[active[0]].steps / max_steps)
                last_beat = seconds()
            job.first_chunk += job.n_parts
        run_tasks(step_task, &job, n_active, n_threads)

    result = (
        np.empty(n_runs), np.empty(n_runs, np.int64), np.empty(n_runs, bool), np.empty((n_runs, k))
    )
    cdef double[::1] likelihoods = result[0]
    cdef int64_t[::1] steps = result[1]
    cdef unsigned char[::1] converged = result[2]
    cdef double[:, ::1] log_peaks = result[3]
    for index in range(n_runs):
        run = job.runs + index
        memcpy(&states[index, 0, 0], run.state, size * sizeof(double))
        likelihoods[index] = -INFINITY if run.failed else run.likelihood
        steps[index], converged[index] = run.steps, run.converged
        for i in range(k):
            log_peaks[index, i] = run.factors[i * job.shape.stride]
    return result
