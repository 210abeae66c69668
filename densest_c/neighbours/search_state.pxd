# What a search for the k nearest samples carries through the walk.
from libc.float cimport DBL_EPSILON, DBL_MAX
from libc.math cimport sqrt
from libc.stdint cimport uint64_t

from blocks cimport BLOCK, Block, BlockJob
from distances cimport CHEBYSHEV, EUCLIDEAN, MANHATTAN, Metric, distances_to_box
from dot_products cimport DotProducts
from lanes cimport cache_line
from tile cimport CHUNK, GROUP, PAIR, Tile


cdef struct SearchJob:
    BlockJob blocks
    Metric metric
    const double* scales  # multiply the differences
    const double* max_tie_tolerances  # for each column, after `scales`
    bint unscaled  # Euclidean, with all multipliers 1
    double unit  # results are multiplied by this
    const double* weights  # by position, padded; may be NULL
    const double* masses  # by node
    Py_ssize_t k, list_capacity  # `list_capacity` is the length of each lane's list of candidates
    double guess_factor  # a ball this much wider than its neighbours nearly always holds k
    bint overflowed
    double[2 * CHUNK + PAIR] zeros_then_inf


cdef struct SearchState:
    # Distances here are in the walk's form (squared, if Euclidean), but for `radius` and
    # `tie_tolerance`.
    Block block
    SearchJob* job
    const double* scales
    double unit
    Tile tile
    bint skip_duplicates  # look for the first sample beyond `inner_cutoff`, not for the k-th of all
    uint64_t tied  # the lanes with a tie on the surface
    uint64_t has_inner_cutoff  # the lanes with a `inner_cutoff`
    cache_line aligned
    double[GROUP * CHUNK] rows
    double[BLOCK] inner_cutoff  # samples up to here are only counted, in `n_inside`
    double[BLOCK] cutoff  # samples beyond here cannot matter
    double[BLOCK] radius
    double[BLOCK] tie_tolerance  # what the last bits of a query's coordinates can do to a distance
    Py_ssize_t[BLOCK] n_inside, n_candidates, shrink_at
    double* radius_guess  # outlives the block
    double* candidates
    bint is_centred
    DotProducts dots
    Tile float_tile  # the same samples as `tile`, in floats


cdef inline double from_reduced(const SearchState* search, double reduced) noexcept nogil:
    return sqrt(reduced) if search.job.metric == EUCLIDEAN else reduced


cdef inline double to_reduced(const SearchState* search, double distance) noexcept nogil:
    if distance < 0.0:
        return -1.0
    return min(distance * distance if search.job.metric == EUCLIDEAN else distance, DBL_MAX)


cdef inline double tie_margin(const SearchState* search, int query, double distance) noexcept nogil:
    """Two distances that differ by no more than this are tied."""
    return search.tie_tolerance[query] + (6.0 + 0.5 * search.tile.d) * DBL_EPSILON * distance


cdef inline double tied_above(const SearchState* search, int query, double distance) noexcept nogil:
    return to_reduced(search, distance + tie_margin(search, query, distance))


cdef inline double tied_below(const SearchState* search, int query, double distance) noexcept nogil:
    return to_reduced(search, distance - tie_margin(search, query, distance))


cdef inline uint64_t distances_to_node(
    SearchState* search, Py_ssize_t node, uint64_t active, bint with_max
) noexcept nogil:
    cdef Block* block = &search.block
    cdef const double* scales = search.scales
    if not scales:
        return distances_to_box(block, node, active, EUCLIDEAN, NULL, NULL, with_max, search.cutoff)
    if search.job.metric == EUCLIDEAN:
        return distances_to_box(
            block, node, active, EUCLIDEAN, scales, NULL, with_max, search.cutoff)
    if search.job.metric == CHEBYSHEV:
        return distances_to_box(
            block, node, active, CHEBYSHEV, scales, NULL, with_max, search.cutoff)
    return distances_to_box(block, node, active, MANHATTAN, scales, NULL, with_max, search.cutoff)
