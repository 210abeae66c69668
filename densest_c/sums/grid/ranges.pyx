"""The range of each column after whitening, without storing the whitened points."""
from libc.math cimport INFINITY

from checks cimport check_range, table_data, vector_data
from constants cimport MAX_AXES
from coordinates cimport Whitening, range_and_mean, transpose, whiten, whitening_of
from lanes cimport LANES
from parallel cimport run_tasks

import numpy as np


cdef enum:
    STRIP = 256  # points that are whitened at a time
    TASK_POINTS = 1 << 14


cdef struct RangeJob:
    const double* points
    const double* centre
    Whitening whitening
    Py_ssize_t n, d
    double* boxes  # for each task: d lows, then d highs


cdef void range_task(void* pointer, Py_ssize_t task, int thread) noexcept nogil:
    cdef RangeJob job = (<RangeJob*>pointer)[0]
    cdef Py_ssize_t start = task * TASK_POINTS, stop = min(start + TASK_POINTS, job.n), count, j
    cdef double[MAX_AXES * STRIP + LANES] whitened
    cdef double* box = job.boxes + 2 * job.d * task
    cdef double low, high
    for j in range(job.d):
        box[j], box[job.d + j] = INFINITY, -INFINITY
    while start < stop:
        count = min(<Py_ssize_t>STRIP, stop - start)
        transpose(job.points + start * job.d, count, job.d, whitened, STRIP)
        whiten(job.whitening, job.centre, whitened, whitened, count, job.d, STRIP)
        for j in range(job.d):
            range_and_mean(whitened + j * STRIP, count, &low, &high)
            box[j], box[job.d + j] = min(box[j], low), max(box[job.d + j], high)
        start += STRIP


def whitened_box(
    const double[:, ::1] points, const double[::1] centre, const double[:, ::1] whitening,
    int n_threads,
):
    """The lowest and the highest `whitening` (point - `centre`), `(2, d)`, for d <= 3."""
    cdef RangeJob job
    job.points, job.n, job.d = table_data("points", points), points.shape[0], points.shape[1]
    check_range("The number of columns", job.d, 1, MAX_AXES)
    job.centre, job.whitening = vector_data("centre", centre, job.d), whitening_of(whitening, job.d)
    boxes = np.empty(((job.n - 1) // TASK_POINTS + 1, 2, job.d))
    cdef double[:, :, ::1] view = boxes
    job.boxes = &view[0, 0, 0]
    run_tasks(range_task, &job, view.shape[0], n_threads)
    return np.array([boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)])
