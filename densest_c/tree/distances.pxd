# Distances from a block's queries to a node's box.
from libc.stdint cimport uint64_t

from blocks cimport BLOCK, Block, first_vector, without_vector
from lanes cimport bits_le, f64v, load, splat, store, vabs, vmax
from nodes cimport box_of


cdef enum Metric:  # Euclidean distances are kept squared
    EUCLIDEAN
    CHEBYSHEV
    MANHATTAN


cdef inline f64v lengthen(f64v distance, f64v step, Metric metric) noexcept nogil:
    """Add a coordinate's difference. Boxes and points share this, so rounding is monotone."""
    if metric == EUCLIDEAN:
        return distance + step * step
    return vmax(distance, vabs(step)) if metric == CHEBYSHEV else distance + vabs(step)


cdef inline uint64_t measure_box(
    Block* block, Py_ssize_t node, uint64_t lanes, Metric metric, const double* scales,
    const double* slack, bint with_far, const double* reach,
) noexcept nogil:
    """Set the lanes' least (and greatest) distance to a node; return those within `reach`.

    Differences are multiplied by `scales`, and the box is widened by `slack`; either may be NULL.
    """
    cdef Py_ssize_t d = block.tree.d, at, j
    cdef const double* box = box_of(block.tree, node)
    cdef uint64_t left = lanes, within = 0
    cdef f64v near, far, below, above, gap, span
    while left:
        at = first_vector(left)
        left = without_vector(left, at)
        near = far = splat(0.0)
        for j in range(d):
            below = box[j] - load(block.points + j * BLOCK + at)
            above = load(block.points + j * BLOCK + at) - box[d + j]
            gap = vmax(vmax(below, above) - (slack[j] if slack else 0.0), splat(0.0))
            near = lengthen(near, gap * scales[j] if scales else gap, metric)
            if with_far:
                span = vmax(-below, -above)
                span = span + slack[j] if slack else span
                far = lengthen(far, span * scales[j] if scales else span, metric)
        store(block.near + at, near)
        if with_far:
            store(block.far + at, far)
        within |= <uint64_t>bits_le(near, load(reach + at)) << at
    return lanes & within
