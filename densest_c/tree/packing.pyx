"""Packs a tree's samples in the form that `packed.pxd` describes."""
from cpython.pycapsule cimport PyCapsule_New
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int64_t

from checks cimport check_range, vector_data
from constants cimport DOUBLES, FLOATS, INTEGERS, Precision
from lanes cimport (
    LANES, f64v, first_lanes, load, max_of, splat, store, vmax, where_bits, where_le,
)
from narrow_lanes cimport store_floats
from nodes cimport Node, position_data, view_of
from packed cimport DISTANT_BASE, INTEGER_NORM, MAX_SAMPLE_SQUARE, PackedView, pack_vector
from parallel cimport run_tasks
from selection cimport select_by_rank
from tile cimport CHUNK

import numpy as np


cdef enum:
    CENTRE_SAMPLES = 16  # a leaf's centre is the median of this many, which outliers do not move
    TASK_VALUES = 1 << 16
    CHUNK_BYTES = 200_000  # within any second-level cache, beside the queries


cdef struct PackJob:
    const PackedView* packed
    const double* offsets  # by position; may be NULL
    const int64_t* leaves
    const int64_t* strip_leaves  # the node of each strip
    Py_ssize_t n_strips, task_strips


cdef void centre_task(void* pointer, Py_ssize_t task, int thread) noexcept nogil:
    cdef const PackJob* job = <const PackJob*>pointer
    cdef const PackedView* packed = job.packed
    cdef Py_ssize_t node = job.leaves[task], d = packed.tree.d, i, j
    cdef Node leaf = packed.tree.nodes[node]
    cdef Py_ssize_t count = min(leaf.stop - leaf.start, <Py_ssize_t>CENTRE_SAMPLES)
    cdef Py_ssize_t step = (leaf.stop - leaf.start) // count
    cdef double[CENTRE_SAMPLES] values
    for j in range(d):
        for i in range(CENTRE_SAMPLES):
            values[i] = packed.tree.coordinates[
                j * packed.tree.stride + leaf.start + min(i, count - 1) * step]
        packed.centres[node * d + j] = select_by_rank(
            values, count, count // 2 + 1, CENTRE_SAMPLES // LANES)


cdef inline void pack_strip(const PackJob* job, Py_ssize_t strip) noexcept nogil:
    cdef const PackedView* packed = job.packed
    cdef Py_ssize_t node = job.strip_leaves[strip], stop = packed.tree.nodes[node].stop, _
    cdef Py_ssize_t position = (
        packed.tree.nodes[node].start + (strip - packed.first_strips[node]) * packed.strip_size)
    cdef Py_ssize_t word_stride = 2 * sizeof(f64v)
    cdef char* words = <char*>(packed.strips + strip * packed.strip_vectors)
    cdef double[LANES] units
    cdef f64v sizes, base, largest = splat(0.0), limit = splat(MAX_SAMPLE_SQUARE)
    cdef unsigned valid
    for _ in range(packed.strip_size // LANES):
        sizes = pack_vector(
            packed, packed.tree.coordinates + position, packed.tree.stride, node, 1.0, words,
            word_stride, units)
        base = sizes + load(job.offsets + position) if job.offsets else sizes
        valid = first_lanes(stop - position)
        largest = where_bits(
            valid, vmax(largest, where_le(sizes, limit, base, splat(INFINITY))), largest)
        base = where_le(sizes, limit, base * (1.0 - packed.relative_error), splat(DISTANT_BASE))
        base = where_bits(valid, base, splat(INFINITY))
        if packed.precision == DOUBLES:
            store(<double*>(words + packed.n_words * word_stride), base)
        else:
            store_floats(words + packed.n_words * word_stride, base)
        if packed.precision == INTEGERS:
            store_floats(words + (packed.n_words + 1) * word_stride, load(units))
        position, words = position + LANES, words + LANES * packed.word_bytes
    packed.largest_sizes[strip] = max_of(largest)


cdef void pack_task(void* pointer, Py_ssize_t task, int thread) noexcept nogil:
    cdef const PackJob* job = <const PackJob*>pointer
    cdef Py_ssize_t strip
    for strip in range(task * job.task_strips, min((task + 1) * job.task_strips, job.n_strips)):
        pack_strip(job, strip)


cdef double relative_error(Precision precision, Py_ssize_t d) noexcept:
    cdef double roundoff = 2.0 ** -24, rounding = sqrt(d) / 2 / INTEGER_NORM
    if precision == DOUBLES:
        return 0.0
    if precision == FLOATS:
        return 1.01 * (d + 16) * roundoff
    return rounding * (2 + rounding) + 24 * roundoff


cdef class PackedSamples:
    """The samples of a `tree`, in a `Precision`.

    `multipliers` `(d,)` scale the columns. `offsets`, if given, are by position and not negative,
    and are added to the samples' squared distances.
    """

    cdef PackedView packed
    cdef readonly object view
    cdef object owned  # keeps alive all that the view points to

    def __cinit__(
        self, tree, int precision, const double[::1] multipliers, const double[::1] offsets,
        int n_threads,
    ):
        cdef PackedView* packed = &self.packed
        packed.tree = view_of(tree)
        cdef Py_ssize_t d = packed.tree.d
        check_range("precision", precision, DOUBLES, INTEGERS)
        packed.precision = <Precision>precision
        packed.multipliers = vector_data("multipliers", multipliers, d)
        packed.relative_error = relative_error(packed.precision, d)
        packed.n_words = (d + 1) // 2 if precision == INTEGERS else d
        packed.word_bytes = 8 if precision == DOUBLES else 4
        packed.strip_size = 2 * sizeof(f64v) // packed.word_bytes
        packed.strip_vectors = 2 * (packed.n_words + 1 + (precision == INTEGERS))
        packed.chunk_size = CHUNK
        while packed.chunk_size > packed.strip_size and (
                packed.chunk_size * packed.n_words * packed.word_bytes > CHUNK_BYTES):
            packed.chunk_size //= 2

        leaves = tree.leaves()
        counts = (leaves.stops - leaves.starts - 1) // packed.strip_size + 1
        starts = np.zeros(packed.tree.n_nodes, np.int64)
        starts[leaves.nodes] = counts.cumsum() - counts
        cdef const int64_t[::1] first_strips = starts, nodes = leaves.nodes
        cdef const int64_t[::1] strip_leaves = leaves.nodes.repeat(counts)
        cdef Py_ssize_t n_strips = strip_leaves.shape[0]
        cdef double[::1] memory = np.empty(n_strips * packed.strip_vectors * LANES + 8)
        cdef double[::1] largest_sizes = np.empty(n_strips)
        cdef double[::1] centres = np.empty(packed.tree.n_nodes * d)
        packed.strips = <f64v*>((<size_t>&memory[0] + 63) // 64 * 64)
        packed.largest_sizes, packed.centres = &largest_sizes[0], &centres[0]
        packed.first_strips = &first_strips[0]
        self.owned = tree, multipliers, memory, largest_sizes, centres, first_strips

        cdef PackJob job = PackJob(
            packed, position_data("offsets", offsets, packed.tree), &nodes[0], &strip_leaves[0],
            n_strips, 1 + TASK_VALUES // (d * packed.strip_size))
        run_tasks(centre_task, &job, nodes.shape[0], n_threads)
        run_tasks(pack_task, &job, (n_strips - 1) // job.task_strips + 1, n_threads)
        self.view = PyCapsule_New(packed, "PackedView", NULL)
