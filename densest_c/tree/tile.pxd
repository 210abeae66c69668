# The innermost distance loop. A *tile* is the matrix of reduced distances from a *group* of up to 4
# queries (its rows) to a *chunk* of up to 128 samples (its columns, which fill the SIMD lanes).
from libc.math cimport INFINITY
from libc.stdint cimport uint64_t

from constants cimport BLOCK, CHEBYSHEV, EUCLIDEAN, MANHATTAN, Metric
from distances cimport add_to_distance
from lanes cimport LANES, f32v, f64v, lowest_bit, splat, splat32


cdef enum:
    CHUNK = 128  # samples in a tile, at most
    GROUP = 4  # queries in a tile, at most
    PAIR = 2 * LANES  # rows are filled two vectors at a time: this many doubles, or twice in floats

ctypedef fused vector:
    f64v
    f32v


cdef struct Tile:
    # The void pointers are to doubles, or all to floats.
    const void* columns  # the chunk's coordinates, column-major
    Py_ssize_t stride  # between those columns, in numbers
    Py_ssize_t count, d  # samples and columns
    const void* base  # for each sample, a term added to its distances; infinite past the last
    const void* queries  # the block's coordinates: d columns of BLOCK
    const double* multipliers  # multiply each column's differences; may be NULL
    void* rows  # the result: GROUP rows of CHUNK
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
    const Tile* tile, vector* rows, Py_ssize_t first, int width, int size, Py_ssize_t d,
    Metric metric, bint as_dot_products, bint scaled,
) noexcept nogil:
    """Compute `width` vectors of each of `size` rows, from vector `first` on, in registers.

    With `as_dot_products`, an entry is Σ query · sample + base, added in that order to keep the
    partial sums small; see `dot_products.pxd`. Floats are used only for that.
    """
    cdef Py_ssize_t item_size = 8 if vector is f64v else 4, j
    cdef const char* column = <const char*>(<const vector*>tile.columns + first)
    cdef const vector* base = <const vector*>tile.base + first
    cdef vector[GROUP][4] sums
    cdef vector query, sample
    cdef int member, v
    for member in range(size):
        for v in range(width):
            if not as_dot_products:
                sums[member][v] = base[v]
            elif vector is f64v:
                sums[member][v] = splat(0.0)
            else:
                sums[member][v] = splat32(0.0)
    for j in range(d):
        for member in range(size):
            if vector is f64v:
                query = splat((<const double*>tile.queries)[j * BLOCK + tile.members[member]])
            else:
                query = splat32((<const float*>tile.queries)[j * BLOCK + tile.members[member]])
            for v in range(width):
                sample = (<const vector*>column)[v]
                if as_dot_products:
                    sums[member][v] = sums[member][v] + query * sample
                elif vector is f64v:
                    sample = (sample - query) * tile.multipliers[j] if scaled else sample - query
                    sums[member][v] = add_to_distance(sums[member][v], sample, metric)
        column += tile.stride * item_size
    for member in range(size):
        for v in range(width):
            rows[member * (CHUNK * item_size // sizeof(vector)) + first + v] = (
                sums[member][v] + base[v] if as_dot_products else sums[member][v])


cdef inline void fill_rows(
    const Tile* shared, vector* rows, int size, Py_ssize_t d, Metric metric, bint as_dot_products,
    bint scaled,
) noexcept nogil:
    cdef Tile tile = shared[0]  # a copy, which stores to the rows cannot change
    cdef Py_ssize_t per_pair = PAIR if vector is f64v else 2 * PAIR, first = 0
    cdef Py_ssize_t n_vectors = (tile.count + per_pair - 1) // per_pair * 2
    while LANES == 8 and first + 4 <= n_vectors:  # only AVX-512 has the registers for this
        fill_strip(&tile, rows, first, 4, size, d, metric, as_dot_products, scaled)
        first += 4
    while first < n_vectors:
        fill_strip(&tile, rows, first, 2, size, d, metric, as_dot_products, scaled)
        first += 2


cdef inline void fill_group(
    const Tile* tile, vector* rows, Py_ssize_t d, Metric metric, bint as_dot_products, bint scaled
) noexcept nogil:
    """Compute the tile. Arguments that are constants select a specialised loop."""
    if tile.size == 1:
        fill_rows(tile, rows, 1, d, metric, as_dot_products, scaled)
    elif tile.size == 2:
        fill_rows(tile, rows, 2, d, metric, as_dot_products, scaled)
    else:
        fill_rows(tile, rows, GROUP, d, metric, as_dot_products, scaled)


cdef inline void fill_squares(const Tile* tile) noexcept nogil:
    """Compute squared Euclidean distances without multipliers, unrolled for up to three columns."""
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
    """Compute reduced distances in any metric. Only the Euclidean one may lack multipliers."""
    cdef f64v* rows = <f64v*>tile.rows
    if not tile.multipliers:
        fill_squares(tile)
    elif metric == EUCLIDEAN:
        fill_group(tile, rows, tile.d, EUCLIDEAN, False, True)
    elif metric == CHEBYSHEV:
        fill_group(tile, rows, tile.d, CHEBYSHEV, False, True)
    else:
        fill_group(tile, rows, tile.d, MANHATTAN, False, True)
