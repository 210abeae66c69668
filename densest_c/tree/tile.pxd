# The innermost distance loop. A *tile* is the matrix of reduced distances from a *group* of up to 4
# queries (its rows) to a *chunk* of up to 128 samples (its columns, which fill the SIMD lanes).
from libc.math cimport INFINITY
from libc.stdint cimport uint64_t

from constants cimport BLOCK, CHEBYSHEV, EUCLIDEAN, MANHATTAN, Metric
from distances cimport add_to_distance
from lanes cimport LANES, f64v, load, lowest_bit, splat, store


cdef enum:
    CHUNK = 128  # samples in a tile, at most
    GROUP = 4  # queries in a tile, at most
    PAIR = 2 * LANES  # rows are filled two vectors at a time: this many doubles


cdef struct Tile:
    const double* columns  # the chunk's coordinates, column-major
    Py_ssize_t stride  # between those columns, in numbers
    Py_ssize_t count, d  # samples and columns
    const double* base  # for each sample, a term added to its distances; infinite past the last
    const double* queries  # the block's coordinates: d columns of BLOCK
    const double* multipliers  # multiply each column's differences; may be NULL
    double* rows  # the result: GROUP rows of CHUNK
    int size  # queries in the group
    Py_ssize_t[GROUP] members  # their indices in the block


cdef inline void fill_zeros_then_inf(double* zeros_then_inf) noexcept nogil:
    """Write CHUNK zeros, then infinities.

    `zeros_then_inf + CHUNK - count` is then the `base` of a tile of plain distances to `count`
    samples.
    """
    cdef Py_ssize_t i
    for i in range(CHUNK + PAIR):
        zeros_then_inf[i] = 0.0 if i < CHUNK else INFINITY


cdef inline uint64_t take_group(Tile* tile, uint64_t active) noexcept nogil:
    """Make the first GROUP active queries the tile's members, and return the others."""
    cdef int member
    tile.size = 0
    tile.members[0] = lowest_bit(active)
    for member in range(GROUP):
        tile.members[member] = lowest_bit(active) if active else tile.members[0]
        tile.size += active != 0
        active &= active - 1
    return active


cdef inline void fill_strip(
    const Tile* tile, Py_ssize_t first, int width, int size, Py_ssize_t d, Metric metric,
    bint scaled,
) noexcept nogil:
    """Compute `width` vectors of each of `size` rows, from sample `first` on, in registers."""
    cdef const double* column = tile.columns + first
    cdef f64v[GROUP][4] sums
    cdef f64v query, step
    cdef Py_ssize_t j
    cdef int member, v
    for member in range(size):
        for v in range(width):
            sums[member][v] = load(tile.base + first + v * LANES)
    for j in range(d):
        for member in range(size):
            query = splat(tile.queries[j * BLOCK + tile.members[member]])
            for v in range(width):
                step = load(column + v * LANES) - query
                sums[member][v] = add_to_distance(
                    sums[member][v], step * tile.multipliers[j] if scaled else step, metric)
        column += tile.stride
    for member in range(size):
        for v in range(width):
            store(tile.rows + member * CHUNK + first + v * LANES, sums[member][v])


cdef inline void fill_rows(
    const Tile* shared, int size, Py_ssize_t d, Metric metric, bint scaled
) noexcept nogil:
    cdef Tile tile = shared[0]  # a copy, which stores to the rows cannot change
    cdef Py_ssize_t first = 0
    while LANES == 8 and first + PAIR < tile.count:  # only AVX-512 has the registers for this
        fill_strip(&tile, first, 4, size, d, metric, scaled)
        first += 2 * PAIR
    while first < tile.count:
        fill_strip(&tile, first, 2, size, d, metric, scaled)
        first += PAIR


cdef inline void fill_group(
    const Tile* tile, Py_ssize_t d, Metric metric, bint scaled
) noexcept nogil:
    """Compute the tile. Arguments that are constants select a specialised loop."""
    if tile.size == 1:
        fill_rows(tile, 1, d, metric, scaled)
    elif tile.size == 2:
        fill_rows(tile, 2, d, metric, scaled)
    else:
        fill_rows(tile, GROUP, d, metric, scaled)


cdef inline void fill_squares(const Tile* tile) noexcept nogil:
    """Compute squared Euclidean distances without multipliers, unrolled for up to three columns."""
    if tile.d == 1:
        fill_group(tile, 1, EUCLIDEAN, False)
    elif tile.d == 2:
        fill_group(tile, 2, EUCLIDEAN, False)
    elif tile.d == 3:
        fill_group(tile, 3, EUCLIDEAN, False)
    else:
        fill_group(tile, tile.d, EUCLIDEAN, False)


cdef inline void fill_distances(const Tile* tile, Metric metric) noexcept nogil:
    """Compute reduced distances in any metric. Only the Euclidean one may lack multipliers."""
    if not tile.multipliers:
        fill_squares(tile)
    elif metric == EUCLIDEAN:
        fill_group(tile, tile.d, EUCLIDEAN, True)
    elif metric == CHEBYSHEV:
        fill_group(tile, tile.d, CHEBYSHEV, True)
    else:
        fill_group(tile, tile.d, MANHATTAN, True)
