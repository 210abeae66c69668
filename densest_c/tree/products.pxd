# The matrix product of a block's queries with the packed samples of a leaf; see `packed.pxd`.
#
# `centre_on_leaf` packs the queries. Then, for each chunk of the leaf, `start_chunk` is called once
# and `multiply_group` until no query is left. A query's *row* holds base - 2 q·x for each sample.
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint64_t

from blocks cimport Block, first_vector, queries_at_most, without_vector
from constants cimport BLOCK, FLOATS
from lanes cimport (
    LANES, bits_le32, cache_line, count_bits, f32v, f64v, lowest_bit, prefetch, splat, splat32,
    store, vmin32,
)
from narrow_lanes cimport i32v, pair_products, splat_i32, to_floats
from packed cimport MAX_QUERY_SQUARE, TINY, PackedView, pack_vector
from tile cimport CHUNK
from workspace cimport Workspace, take_bytes


cdef enum:
    PRODUCT_GROUP = 4 + 4 * (LANES / 8)  # queries whose sums fit in the registers together

ctypedef fused accumulator:
    f64v
    f32v
    i32v


cdef struct Products:
    const PackedView* packed
    char* queries  # -2 q as words: for each vector of queries, each word of all its lanes
    Py_ssize_t node  # the leaf that they are centred on, or -1
    const f64v* chunk  # its first strip
    Py_ssize_t n_strips
    # The next chunk is fetched from memory, a little with each word, while this one is multiplied.
    const char* ahead
    Py_ssize_t ahead_step
    int size  # queries in the group
    Py_ssize_t[PRODUCT_GROUP] members  # their indices in the block
    cache_line aligned
    double[BLOCK] squares  # |q|²
    double[BLOCK] units  # with integers, what 1 stands for in a query's words
    double[BLOCK] limits  # set by the caller, to screen: a row is *near* if an entry is within this
    f32v[PRODUCT_GROUP] least  # of each member's row, lane by lane, unless the words are doubles
    double[PRODUCT_GROUP][CHUNK] rows  # one for each member; floats unless the words are doubles


cdef inline void take_products(
    Products* products, Workspace* workspace, const PackedView* packed
) noexcept nogil:
    products.packed, products.node = packed, -1
    if packed:
        products.queries = <char*>take_bytes(workspace, BLOCK * packed.n_words * packed.word_bytes)


cdef inline uint64_t centre_on_leaf(
    Products* products, const Block* block, Py_ssize_t node, uint64_t active
) noexcept nogil:
    """Pack the active queries for a leaf, and return those that are near enough for that."""
    cdef const PackedView* packed = products.packed
    cdef uint64_t remaining = active
    cdef Py_ssize_t at
    products.node = node
    while remaining:
        at = first_vector(remaining)
        remaining = without_vector(remaining, at)
        store(products.squares + at, pack_vector(
            packed, block.points + at, BLOCK, node, -2.0,
            products.queries + at * packed.n_words * packed.word_bytes, LANES * packed.word_bytes,
            products.units + at))
    return active & queries_at_most(block, products.squares, MAX_QUERY_SQUARE)


cdef inline double query_term(const Products* products, Py_ssize_t query) noexcept nogil:
    """What makes a query's row lower bounds on its squared distances; with doubles, the same."""
    return products.squares[query] * (1.0 - products.packed.relative_error) - TINY


cdef inline double bound_gap(
    const Products* products, Py_ssize_t query, double sample_size
) noexcept nogil:
    """From the lower bounds to the upper, where |x|² + offset is at most `sample_size`."""
    return 2.0 * (products.packed.relative_error * (products.squares[query] + sample_size) + TINY)


cdef inline void start_chunk(
    Products* products, Py_ssize_t first, Py_ssize_t count, uint64_t active
) noexcept nogil:
    """Turn to `count` of the leaf's samples, from a strip's first on."""
    cdef const PackedView* packed = products.packed
    cdef unsigned strip_size = packed.strip_size
    cdef unsigned n_groups = (count_bits(active) + PRODUCT_GROUP - 1) // PRODUCT_GROUP
    products.chunk = packed.strips + packed.strip_vectors * (
        packed.first_strips[products.node] + first // strip_size)
    products.n_strips = (<unsigned>count + strip_size - 1) // strip_size
    products.ahead = <const char*>(products.chunk + products.n_strips * packed.strip_vectors)
    products.ahead_step = min(<unsigned>(2 * sizeof(f64v)) // n_groups + 1, 64u)


cdef inline accumulator add_product(
    accumulator total, const char* word, accumulator samples
) noexcept nogil:
    if accumulator is f64v:
        return total + splat((<const double*>word)[0]) * samples
    elif accumulator is f32v:
        return total + splat32((<const float*>word)[0]) * samples
    else:
        return total + pair_products(splat_i32((<const int32_t*>word)[0]), samples)


cdef inline unsigned multiply_strips(Products* products, accumulator zero, int size) noexcept nogil:
    """Fill `size` rows, and return a bit for each that is near. `size` is a constant."""
    cdef Py_ssize_t word_bytes = 8 if accumulator is f64v else 4
    cdef Py_ssize_t n_words = products.packed.n_words, step = products.ahead_step, strip, j, query
    cdef Py_ssize_t strip_vectors = products.packed.strip_vectors
    cdef const accumulator* samples = <const accumulator*>products.chunk
    cdef const char* ahead = products.ahead
    cdef const char* queries[PRODUCT_GROUP]
    cdef float[PRODUCT_GROUP] units
    cdef accumulator[PRODUCT_GROUP][2] sums
    cdef f32v[PRODUCT_GROUP] least
    cdef f32v entries
    cdef unsigned near = 0
    cdef int member, v
    for member in range(size):
        query = products.members[member]
        queries[member] = (
            products.queries + ((query & -LANES) * n_words + (query & LANES - 1)) * word_bytes)
        if accumulator is not f64v:
            least[member] = splat32(INFINITY)
        if accumulator is i32v:
            units[member] = products.units[query]
    for strip in range(products.n_strips):
        for member in range(size):
            sums[member][0] = sums[member][1] = zero
        for j in range(n_words):
            prefetch(ahead)
            ahead += step
            for member in range(size):
                for v in range(2):
                    sums[member][v] = add_product(
                        sums[member][v], queries[member] + j * LANES * word_bytes,
                        samples[2 * j + v])
        # The base is added last, which keeps the partial sums, and so their errors, small.
        for member in range(size):
            for v in range(2):
                if accumulator is f64v:
                    (<f64v*>products.rows[member])[2 * strip + v] = (
                        sums[member][v] + samples[2 * n_words + v])
                else:
                    if accumulator is f32v:
                        entries = sums[member][v]
                    else:
                        entries = to_floats(sums[member][v]) * (
                            (<const f32v*>samples)[2 * n_words + 2 + v] * splat32(units[member]))
                    entries = entries + (<const f32v*>samples)[2 * n_words + v]
                    (<f32v*>products.rows[member])[2 * strip + v] = entries
                    least[member] = vmin32(entries, least[member])
        samples += strip_vectors
    products.ahead = ahead
    if accumulator is not f64v:
        for member in range(size):
            products.least[member] = least[member]
            near |= <unsigned>(bits_le32(
                least[member], splat32(products.limits[products.members[member]])) != 0) << member
    return near & ((1u << products.size) - 1)


cdef inline unsigned multiply_members(Products* products, accumulator zero) noexcept nogil:
    if products.size <= 2:
        return multiply_strips(products, zero, 2)
    if products.size <= 4:
        return multiply_strips(products, zero, 4)
    return multiply_strips(products, zero, PRODUCT_GROUP)


cdef inline unsigned multiply_group(
    Products* products, uint64_t* active, bint is_screen
) noexcept nogil:
    """Take a group from the active queries, fill its rows, and return a bit for each near one.

    `is_screen` is a constant, and says whether the words are narrower than doubles.
    """
    cdef uint64_t remaining = active[0]
    cdef int member
    products.size = min(count_bits(remaining), <int>PRODUCT_GROUP)
    for member in range(PRODUCT_GROUP):
        products.members[member] = lowest_bit(remaining if remaining else active[0])
        remaining &= remaining - 1
    active[0] = remaining
    if not is_screen:
        return multiply_members[f64v](products, splat(0.0))
    if products.packed.precision == FLOATS:
        return multiply_members[f32v](products, splat32(0.0))
    return multiply_members[i32v](products, splat_i32(0))
