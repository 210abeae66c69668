# The one tile loop: distances from a few queries to a chunk of samples, samples in the lanes.
from libc.math cimport INFINITY
from libc.stdint cimport uint64_t

from lanes cimport LANES, f32v, f64v, lowest_bit, splat, splat32
from walk cimport BLOCK, CHEBYSHEV, EUCLIDEAN, MANHATTAN, Metric, lengthen


cdef enum:
    CHUNK = 128  # samples in a tile, at most
    GROUP = 4  # queries in a tile, at most
    PAIR = 2 * LANES  # rows are filled to a multiple of this, or of twice this in floats

ctypedef fused vector:
    f64v
    f32v


cdef struct Tile:
    const void* columns
    Py_ssize_t stride, count, d  # the stride counts numbers
    const void* base  # where each sample's distance starts from; infinite past the last
    const void* queries  # d columns of BLOCK
    const double* scales  # multiply the differences; may be NULL
    void* rows  # the result: GROUP rows of CHUNK
    int size
    int[GROUP] members  # the lane of each row


cdef inline void fill_ramp(double* ramp) noexcept nogil:
    """CHUNK zeros, then infinities: `ramp + CHUNK - count` is a base for plain distances."""
    cdef Py_ssize_t i
    for i in range(CHUNK + PAIR):
        ramp[i] = 0.0 if i < CHUNK else INFINITY


cdef inline uint64_t take_group(Tile* tile, uint64_t lanes) noexcept nogil:
    """Make the first of the lanes the tile's members, and return the rest."""
    cdef int member
    tile.size = 0
    tile.members[0] = lowest_bit(lanes)
    for member in range(GROUP):
        tile.members[member] = lowest_bit(lanes) if lanes else tile.members[0]
        tile.size += lanes != 0
        lanes &= lanes - 1
    return lanes


cdef inline void fill_rows(
    const Tile* tile, vector* rows, int size, Py_ssize_t d, Metric metric, bint dots, bint scaled
) noexcept nogil:
    # With `dots`, a row is base + Σ query · sample; floats are for that alone.
    cdef Py_ssize_t number = 8 if vector is f64v else 4  # bytes
    cdef Py_ssize_t width = 8 * LANES // number, stride = tile.stride * number, pair, j
    cdef const char* columns = <const char*>tile.columns
    cdef const vector* base = <const vector*>tile.base
    cdef const char* queries[GROUP]
    cdef vector[GROUP][2] sums
    cdef vector query, sample
    cdef int member, half
    for member in range(size):
        queries[member] = <const char*>tile.queries + tile.members[member] * number
    for pair in range((tile.count + 2 * width - 1) // (2 * width)):
        for member in range(size):
            for half in range(2):
                sums[member][half] = base[2 * pair + half]
        for j in range(d):
            for member in range(size):
                if vector is f64v:
                    query = splat((<const double*>queries[member])[j * BLOCK])
                else:
                    query = splat32((<const float*>queries[member])[j * BLOCK])
                for half in range(2):
                    sample = (<const vector*>(columns + j * stride))[2 * pair + half]
                    if dots:
                        sums[member][half] = sums[member][half] + query * sample
                    elif vector is f64v:
                        sample = (sample - query) * tile.scales[j] if scaled else sample - query
                        sums[member][half] = lengthen(sums[member][half], sample, metric)
        for member in range(size):
            for half in range(2):
                rows[member * (CHUNK // width) + 2 * pair + half] = sums[member][half]


cdef inline void fill_group(
    const Tile* tile, vector* rows, Py_ssize_t d, Metric metric, bint dots, bint scaled
) noexcept nogil:
    if tile.size == 1:
        fill_rows(tile, rows, 1, d, metric, dots, scaled)
    elif tile.size == 2:
        fill_rows(tile, rows, 2, d, metric, dots, scaled)
    else:
        fill_rows(tile, rows, GROUP, d, metric, dots, scaled)


cdef inline void fill_squares(const Tile* tile) noexcept nogil:
    """Squared Euclidean distances without scales, unrolled for few columns."""
    cdef f64v* rows = <f64v*>tile.rows
    if tile.d == 1:
        fill_group(tile, rows, 1, EUCLIDEAN, False, False)
    elif tile.d == 2:
        fill_group(tile, rows, 2, EUCLIDEAN, False, False)
    elif tile.d == 3:
        fill_group(tile, rows, 3, EUCLIDEAN, False, False)
    else:
        fill_group(tile, rows, tile.d, EUCLIDEAN, False, False)


cdef inline void fill_distances(const Tile* tile, Metric metric) noexcept nogil:
    """Distances in any metric; only the Euclidean one may come without scales."""
    cdef f64v* rows = <f64v*>tile.rows
    if not tile.scales:
        fill_squares(tile)
    elif metric == EUCLIDEAN:
        fill_group(tile, rows, tile.d, EUCLIDEAN, False, True)
    elif metric == CHEBYSHEV:
        fill_group(tile, rows, tile.d, CHEBYSHEV, False, True)
    else:
        fill_group(tile, rows, tile.d, MANHATTAN, False, True)
