# The data of a search for each query's k-th smallest distance, its *radius*.
#
# Distances are reduced (see `distances.pxd`) unless a name says radius or tolerance. Two distances
# are *tied* if rounding the coordinates could have caused their difference. `nodes.pxd` says what
# a sample's position is.
from libc.float cimport DBL_EPSILON, DBL_MAX
from libc.math cimport sqrt
from libc.stdint cimport uint64_t

from blocks cimport Block, BlockJob
from constants cimport BLOCK, CHEBYSHEV, EUCLIDEAN, MANHATTAN, Metric
from distances cimport distances_to_box
from lanes cimport cache_line
from packed cimport PackedView
from products cimport Products
from tile cimport CHUNK, GROUP, PAIR, Tile


cdef struct SearchJob:
    BlockJob blocks
    Metric metric
    const double* multipliers  # (d,): multiply each column's differences
    const double* max_tie_tolerances  # (d,): cap what each column adds to `tie_tolerance`
    bint unscaled  # the metric is Euclidean and all multipliers are 1
    double unit  # converts a distance to the caller's units
    const double* weights  # by position, padded; NULL where all are 1
    const double* node_weights  # by node: the sum of its weights
    Py_ssize_t k
    Py_ssize_t list_capacity  # of each query's list of candidates
    double guess_factor  # a ball this much wider than nearby radii nearly always holds k; or 0
    const PackedView* screen  # the samples in floats or integers; NULL for no shortlists
    const double* samples  # (n, d): the rows from which shortlists are measured
    Py_ssize_t shortlist_capacity
    bint overflowed  # some radius is infinite at every scale
    double[2 * CHUNK + PAIR] zeros_then_inf  # masks the unused end of a tile; see tile.pxd


cdef struct Shortlisted:
    double distance  # a lower bound, until the shortlist is measured
    Py_ssize_t position  # of a sample; or -1 - node, for a leaf of duplicates


cdef struct SearchState:
    Block block
    SearchJob* job
    # The job's multipliers times a power of two, and its unit divided by it; see `rescale`.
    const double* multipliers  # NULL where all are 1
    double* multiplier_memory  # (d,): where those are held
    double unit
    Tile tile
    bint skip_duplicates  # find the nearest sample that differs from the query, not the k-th
    uint64_t tied  # the queries with several samples at their radius
    uint64_t guessed  # the queries whose cutoffs are guesses, which may prove wrong
    uint64_t has_inner_cutoff  # those of them with a lower limit too
    cache_line aligned  # not data: it starts the next member on a cache line
    double[GROUP * CHUNK] rows  # the tile's distances
    # For each query:
    double[BLOCK] inner_cutoff  # samples up to here are only counted, in `n_inside`
    double[BLOCK] cutoff  # samples beyond here cannot matter; those in between are candidates
    double[BLOCK] guessed_cutoff
    double[BLOCK] radius  # the result
    double[BLOCK] tie_tolerance  # how far the last bits of its coordinates can move a distance
    Py_ssize_t[BLOCK] n_inside, n_candidates
    Py_ssize_t[BLOCK] shrink_at  # the number of candidates at which the cutoff is lowered
    double* radius_guess  # one number, left by the thread's previous block; 0 for none
    double* candidates  # one list for each query
    double* selection_scratch[2]  # two more lists
    double* columns  # a copy of a chunk's coordinates: d columns of CHUNK
    # For `shortlists.pxi`:
    uint64_t shortlisted  # the queries that have a shortlist
    Shortlisted* shortlists  # one for each query
    Py_ssize_t[BLOCK] n_shortlisted
    Products screen


cdef inline double from_reduced(const SearchState* search, double reduced) noexcept nogil:
    return sqrt(reduced) if search.job.metric == EUCLIDEAN else reduced


cdef inline double to_reduced(const SearchState* search, double distance) noexcept nogil:
    """The reduced form of a distance. A negative one gives -1, which no sample is within."""
    if distance < 0.0:
        return -1.0
    return min(distance * distance if search.job.metric == EUCLIDEAN else distance, DBL_MAX)


cdef inline double tie_margin(const SearchState* search, int query, double distance) noexcept nogil:
    """Two distances that differ by no more than this are tied."""
    return search.tie_tolerance[query] + (6.0 + 0.5 * search.tile.d) * DBL_EPSILON * distance


cdef inline double tied_above(const SearchState* search, int query, double distance) noexcept nogil:
    """The largest reduced distance that is tied with `distance`."""
    return to_reduced(search, distance + tie_margin(search, query, distance))


cdef inline double tied_below(const SearchState* search, int query, double distance) noexcept nogil:
    """The smallest reduced distance that is tied with `distance`."""
    return to_reduced(search, distance - tie_margin(search, query, distance))


cdef inline uint64_t distances_to_node(
    SearchState* search, Py_ssize_t node, uint64_t active, bint with_max
) noexcept nogil:
    """`distances_to_box` in the search's metric: the active queries within their cutoff."""
    cdef Block* block = &search.block
    cdef const double* multipliers = search.multipliers
    if not multipliers:
        return distances_to_box(block, node, active, EUCLIDEAN, NULL, NULL, with_max, search.cutoff)
    if search.job.metric == EUCLIDEAN:
        return distances_to_box(
            block, node, active, EUCLIDEAN, multipliers, NULL, with_max, search.cutoff)
    if search.job.metric == CHEBYSHEV:
        return distances_to_box(
            block, node, active, CHEBYSHEV, multipliers, NULL, with_max, search.cutoff)
    return distances_to_box(
        block, node, active, MANHATTAN, multipliers, NULL, with_max, search.cutoff)
