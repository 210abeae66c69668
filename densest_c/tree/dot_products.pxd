# Squared distances as |q|² + |x|² - 2 q·x, which takes one fused multiply-add for each column.
#
# That form cancels, so queries q and samples x are first centred on the mean of the block's
# queries. With R = max |q| + max |x| after centring, the error is at most (d + 5) u R² for a unit
# roundoff u.
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport uint64_t

from blocks cimport Block, bits_at
from constants cimport BLOCK
from lanes cimport (
    LANES, add_to, cache_line, count_bits, f64v, first_lanes, load, max_of, round_up, splat, store,
    sum_of, vmax, where_bits,
)
from nodes cimport TreeView
from tile cimport CHUNK, PAIR, Tile
from workspace cimport Workspace, take, take_bytes


cdef struct DotProducts:
    double* origin  # (d,): the point that all below are relative to
    double* queries  # q: d columns of BLOCK
    double* minus_twice  # -2 q
    float* minus_twice32  # the same in floats
    double* columns  # x: d columns of CHUNK
    float* columns32  # the same in floats, and `base` as a further column
    double max_query_norm
    cache_line aligned
    double[BLOCK] query_sq_norms  # |q|²
    double[CHUNK] base  # |x|², and infinity past the last sample


cdef inline void take_dots(DotProducts* dots, Workspace* workspace, Py_ssize_t d) noexcept nogil:
    dots.origin = take(workspace, d)
    dots.queries = take(workspace, d * BLOCK)
    dots.minus_twice = take(workspace, d * BLOCK)
    dots.minus_twice32 = <float*>take_bytes(workspace, d * BLOCK * sizeof(float))
    dots.columns = take(workspace, d * CHUNK)
    dots.columns32 = <float*>take_bytes(workspace, (d + 1) * CHUNK * sizeof(float))


cdef inline void centre_queries(
    DotProducts* dots, const Block* block, uint64_t active, const double* multipliers
) noexcept nogil:
    """Put the origin at the active queries' mean, and fill all that depends on the queries.

    Each column's differences are multiplied by `multipliers`, unless that is NULL.
    """
    cdef Py_ssize_t n_vectors = (block.size + LANES - 1) // LANES, j, v
    cdef const double* points
    cdef f64v total, step, largest = splat(0.0)
    for v in range(n_vectors):
        store(dots.query_sq_norms + v * LANES, splat(0.0))
    for j in range(block.tree.d):
        points, total = block.points + j * BLOCK, splat(0.0)
        for v in range(n_vectors):
            total = where_bits(bits_at(active, v * LANES), total + load(points + v * LANES), total)
        dots.origin[j] = sum_of(total) / count_bits(active)
        for v in range(n_vectors):
            step = (
                (load(points + v * LANES) - dots.origin[j])
                * (multipliers[j] if multipliers else 1.0))
            step = where_bits(bits_at(active, v * LANES), step, splat(0.0))
            store(dots.queries + j * BLOCK + v * LANES, step)
            store(dots.minus_twice + j * BLOCK + v * LANES, step * -2.0)
            add_to(dots.query_sq_norms + v * LANES, step * step)
        for v in range(n_vectors * LANES):
            dots.minus_twice32[j * BLOCK + v] = dots.minus_twice[j * BLOCK + v]
    for v in range(n_vectors):
        largest = vmax(largest, load(dots.query_sq_norms + v * LANES))
    dots.max_query_norm = sqrt(max_of(largest))


cdef inline double centre_samples(
    DotProducts* dots, const TreeView* tree, Py_ssize_t start, Py_ssize_t count,
    const double* multipliers,
) noexcept nogil:
    """Fill `columns` and `base` for `count` samples from position `start`, and return R²."""
    cdef Py_ssize_t first, j, v
    cdef f64v[4] sq_norms
    cdef unsigned[4] valid
    cdef f64v step, largest = splat(0.0)
    cdef const double* coordinates
    cdef double* columns
    for first in range((count + 2 * PAIR - 1) // (2 * PAIR)):
        coordinates = tree.coordinates + start + first * 2 * PAIR
        columns = dots.columns + first * 2 * PAIR
        for v in range(4):
            sq_norms[v], valid[v] = splat(0.0), first_lanes(count - first * 2 * PAIR - v * LANES)
        for j in range(tree.d):
            for v in range(4):
                step = load(coordinates + j * tree.stride + v * LANES) - dots.origin[j]
                step = where_bits(
                    valid[v], step * multipliers[j] if multipliers else step, splat(0.0))
                store(columns + j * CHUNK + v * LANES, step)
                sq_norms[v] = sq_norms[v] + step * step
        for v in range(4):
            largest = vmax(largest, sq_norms[v])
            store(
                dots.base + first * 2 * PAIR + v * LANES,
                where_bits(valid[v], sq_norms[v], splat(INFINITY)))
    cdef double radius = sqrt(max_of(largest)) + dots.max_query_norm
    return radius * radius


cdef inline void use_floats(DotProducts* dots, Tile* tile) noexcept nogil:
    """Round the chunk to floats, and point the tile at it."""
    cdef Py_ssize_t padded = round_up(tile.count, 2 * PAIR), d = tile.d, j, i
    cdef const double* source
    cdef float* target
    for j in range(d + 1):
        source = dots.columns + j * CHUNK if j < d else &dots.base[0]
        target = dots.columns32 + j * CHUNK
        for i in range(padded):
            target[i] = source[i]
    tile.columns, tile.stride = dots.columns32, CHUNK
    tile.base, tile.queries = dots.columns32 + d * CHUNK, dots.minus_twice32
