# The library's only OpenMP loop. It hands tasks to threads, reports progress and checks for Ctrl-C.
#
# A *job* is a struct with the inputs and outputs of one call; a *task* is a numbered piece of it.
from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport parallel, threadid

from checks cimport check_at_least


cdef extern from "<time.h>" nogil:
    struct timespec:
        long long tv_sec, tv_nsec
    int TIME_UTC
    int timespec_get(timespec* now, int base)

cdef extern from * nogil:
    """
    #define fetch_add(counter, step) __atomic_fetch_add(counter, step, __ATOMIC_RELAXED)
    """
    Py_ssize_t fetch_add(Py_ssize_t* counter, Py_ssize_t step)


# Does task `index` on `thread` (below n_threads). A task should end within about 50 ms.
ctypedef void (*task_t)(void* job, Py_ssize_t index, int thread) noexcept nogil


cdef inline double seconds() noexcept nogil:
    """Wall-clock time. It can jump, so callers allow for a negative interval."""
    cdef timespec now
    timespec_get(&now, TIME_UTC)
    return now.tv_sec + 1e-9 * now.tv_nsec


cdef inline int report_progress(double fraction_done) except -1:
    """Raise if Ctrl-C was pressed, and call the progress listener if there is one."""
    PyErr_CheckSignals()
    from densest._compiled import progress_listener
    listener = progress_listener.get()
    if listener is not None:
        listener(fraction_done)
    return 0


cdef inline int report_parallel_time(double elapsed) except -1:
    from densest._compiled import parallel_times
    times = parallel_times.get()
    if times is not None:
        times.append(elapsed)
    return 0


cdef struct TaskQueue:
    task_t task
    void* job
    Py_ssize_t n_tasks, n_threads
    Py_ssize_t next_task  # the first that no thread has claimed
    double last_report  # in `seconds()`
    volatile bint interrupted  # a report raised, so all threads stop


cdef inline bint is_report_due(double last_report) noexcept nogil:
    """Progress is reported 25 times a second."""
    return not 0.0 <= seconds() - last_report < 0.04


cdef inline int report_if_due(TaskQueue* queue, Py_ssize_t done) except -1 nogil:
    if is_report_due(queue.last_report):
        with gil:
            try:
                report_progress(<double>done / queue.n_tasks)
            except BaseException:
                queue.interrupted = True
                raise
        queue.last_report = seconds()
    return 0


cdef inline int take_tasks(TaskQueue* queue, int thread) except -1 nogil:
    """One thread's loop: claim and run tasks until none is left."""
    cdef Py_ssize_t index = 0, stop = 0, n_claimed
    while not queue.interrupted:
        if index == stop:
            # Neighbouring tasks share cached data, so take several, and fewer near the end.
            n_claimed = min(1 + (queue.n_tasks - index) // (32 * queue.n_threads), 32)
            index = fetch_add(&queue.next_task, n_claimed)
            stop = index + n_claimed
        if index >= queue.n_tasks:
            break
        queue.task(queue.job, index, thread)
        index += 1
        if thread == 0:  # only the caller's thread sees signals
            report_if_due(queue, index)
    return 0


cdef inline int run_tasks(task_t task, void* job, Py_ssize_t n_tasks, int n_threads) except -1:
    """Run tasks 0 to n_tasks - 1 without the GIL, each on whichever thread is free."""
    cdef TaskQueue queue
    cdef TaskQueue* shared = &queue
    check_at_least("n_threads", n_threads, 1)
    queue.task, queue.job, queue.n_tasks, queue.n_threads = task, job, n_tasks, n_threads
    queue.next_task, queue.last_report, queue.interrupted = 0, seconds(), False
    cdef double start = queue.last_report
    if n_threads > 1 and n_tasks > 1:
        with nogil, parallel(num_threads=n_threads):
            take_tasks(shared, threadid())
        report_parallel_time(seconds() - start)
    else:
        with nogil:
            take_tasks(shared, 0)
    return PyErr_CheckSignals()
