# The library's only OpenMP loop: it shares out tasks and stays responsive to Ctrl-C.
from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport parallel, threadid
from posix.time cimport timespec


cdef extern from "<time.h>" nogil:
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
    cdef timespec now
    timespec_get(&now, TIME_UTC)
    return now.tv_sec + 1e-9 * now.tv_nsec


cdef inline int heartbeat(double fraction_done) except -1:
    PyErr_CheckSignals()
    from densest._compiled import progress_listener
    listener = progress_listener.get()
    if listener is not None:
        listener(fraction_done)
    return 0


cdef inline int take_tasks(
    task_t task, void* job, Py_ssize_t n_tasks, Py_ssize_t* taken, int thread
) except -1 nogil:
    cdef Py_ssize_t index = fetch_add(taken, 1)
    cdef bint watches = thread == 0 and n_tasks > 1  # only the caller's thread sees signals
    cdef double last_beat = seconds() if watches else 0.0
    while index < n_tasks:
        task(job, index, thread)
        if watches and not 0.0 <= seconds() - last_beat < 0.04:
            with gil:
                try:
                    heartbeat(<double>(index + 1) / n_tasks)
                except BaseException:
                    fetch_add(taken, n_tasks)
                    raise
            last_beat = seconds()
        index = fetch_add(taken, 1)
    return 0


cdef inline int run_tasks(task_t task, void* job, Py_ssize_t n_tasks, int n_threads) except -1:
    """Run tasks 0 to n_tasks - 1 without the GIL, each on whichever thread is free."""
    cdef Py_ssize_t taken = 0
    cdef Py_ssize_t* counter = &taken
    with nogil:
        if n_threads > 1 and n_tasks > 1:
            with parallel(num_threads=n_threads):
                take_tasks(task, job, n_tasks, counter, threadid())
        else:
            take_tasks(task, job, n_tasks, counter, 0)
    return 0
