# Metrics, and the distances from a block's queries to a node's bounding box.
#
# Distances are kept in *reduced* form, which orders the same way and is cheaper: squared for the
# Euclidean metric, and as they are for the others.
from libc.stdint cimport uint64_t

from blocks cimport Block, first_vector, without_vector
from constants cimport BLOCK, CHEBYSHEV, EUCLIDEAN, Metric
from lanes cimport bits_le, f64v, load, splat, store, vabs, vmax
from nodes cimport box_of


cdef inline f64v add_to_distance(f64v distance, f64v step, Metric metric) noexcept nogil:
    """Add one column's difference to a reduced distance.

    Boxes and points both go through this, so rounding never puts a point outside its box's bounds.
    """
    if metric == EUCLIDEAN:
        return distance + step * step
    return vmax(distance, vabs(step)) if metric == CHEBYSHEV else distance + vabs(step)


cdef inline uint64_t distances_to_box(
    Block* block, Py_ssize_t node, uint64_t active, Metric metric, const double* multipliers,
    const double* box_margins, bint with_max, const double* cutoff,
) noexcept nogil:
    """Set `block.min_distance`, and return the active queries for which it is within `cutoff`.

    With `with_max`, also set `block.max_distance`. Each column's differences are multiplied by
    `multipliers`, and the box is widened by `box_margins`; either may be NULL.
    """
    cdef Py_ssize_t d = block.tree.d, at, j
    cdef const double* box = box_of(block.tree, node)
    cdef uint64_t remaining = active, within = 0
    cdef f64v min_distance, max_distance, below, above, gap, span
    while remaining:
        at = first_vector(remaining)
        remaining = without_vector(remaining, at)
        min_distance = max_distance = splat(0.0)
        for j in range(d):
            below = box[j] - load(block.points + j * BLOCK + at)
            above = load(block.points + j * BLOCK + at) - box[d + j]
            gap = vmax(vmax(below, above) - (box_margins[j] if box_margins else 0.0), splat(0.0))
            min_distance = add_to_distance(
                min_distance, gap * multipliers[j] if multipliers else gap, metric)
            if with_max:
                span = vmax(-below, -above)
                span = span + box_margins[j] if box_margins else span
                max_distance = add_to_distance(
                    max_distance, span * multipliers[j] if multipliers else span, metric)
        store(block.min_distance + at, min_distance)
        if with_max:
            store(block.max_distance + at, max_distance)
        within |= <uint64_t>bits_le(min_distance, load(cutoff + at)) << at
    return active & within
