# What a search for the k nearest samples carries through the walk.
from libc.float cimport DBL_EPSILON, DBL_MAX
from libc.math cimport sqrt
from libc.stdint cimport uint64_t

from blocks cimport BLOCK, Batch, Block
from distances cimport CHEBYSHEV, EUCLIDEAN, MANHATTAN, Metric, measure_box
from dot_products cimport Dots
from lanes cimport cache_line
from tile cimport CHUNK, GROUP, PAIR, Tile


cdef struct SearchJob:
    Batch batch
    Metric metric
    const double* scales  # multiply the differences
    const double* largest_blurs  # for each column, after `scales`
    bint unscaled  # Euclidean, with all multipliers 1
    double unit  # results are multiplied by this
    const double* weights  # by position, padded; may be NULL
    const double* masses  # by node
    Py_ssize_t k, room  # `room` is the length of each lane's list of candidates
    double guess_factor  # a ball this much wider than its neighbours nearly always holds k
    bint overflowed
    double[2 * CHUNK + PAIR] ramp


cdef struct Search:
    # Distances here are in the walk's form (squared, if Euclidean), but for `radius` and `blur`.
    Block block
    SearchJob* job
    const double* scales
    double unit
    Tile tile
    bint past_inside  # look for the first sample beyond `lower`, not for the k-th of all
    uint64_t tied  # the lanes with a tie on the surface
    uint64_t bounded  # the lanes with a `lower`
    cache_line aligned
    double[GROUP * CHUNK] rows
    double[BLOCK] lower  # samples up to here are only counted, in `n_inside`
    double[BLOCK] reach  # samples beyond here cannot matter
    double[BLOCK] radius
    double[BLOCK] blur  # what the last bits of a query's coordinates can do to a distance
    Py_ssize_t[BLOCK] n_inside, n_candidates, limit
    double* guess  # outlives the block
    double* candidates
    bint is_centred
    Dots dots
    Tile screen  # the same samples as `tile`, in floats


cdef inline double as_distance(const Search* search, double value) noexcept nogil:
    return sqrt(value) if search.job.metric == EUCLIDEAN else value


cdef inline double as_value(const Search* search, double distance) noexcept nogil:
    if distance < 0.0:
        return -1.0
    return min(distance * distance if search.job.metric == EUCLIDEAN else distance, DBL_MAX)


cdef inline double tie_margin(const Search* search, int lane, double distance) noexcept nogil:
    """Two distances that differ by no more than this are tied."""
    return search.blur[lane] + (6.0 + 0.5 * search.tile.d) * DBL_EPSILON * distance


cdef inline double tied_above(const Search* search, int lane, double distance) noexcept nogil:
    return as_value(search, distance + tie_margin(search, lane, distance))


cdef inline double tied_below(const Search* search, int lane, double distance) noexcept nogil:
    return as_value(search, distance - tie_margin(search, lane, distance))


cdef inline uint64_t measure(
    Search* search, Py_ssize_t node, uint64_t lanes, bint with_far
) noexcept nogil:
    cdef Block* block = &search.block
    cdef const double* scales = search.scales
    if not scales:
        return measure_box(block, node, lanes, EUCLIDEAN, NULL, NULL, with_far, search.reach)
    if search.job.metric == EUCLIDEAN:
        return measure_box(block, node, lanes, EUCLIDEAN, scales, NULL, with_far, search.reach)
    if search.job.metric == CHEBYSHEV:
        return measure_box(block, node, lanes, CHEBYSHEV, scales, NULL, with_far, search.reach)
    return measure_box(block, node, lanes, MANHATTAN, scales, NULL, with_far, search.reach)
