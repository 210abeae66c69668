# Counts a leaf's samples in a window by comparing 16-bit *keys*, four times as many to a vector.
#
# A key is a coordinate's place in its leaf's box, from 0 to LAST_KEY, and a window's limit gets a
# key by the same monotone function. So where two keys differ, the numbers differ the same way.
# Where they are equal, the caller must compare the numbers.
from libc.stdint cimport int16_t, uint64_t

from constants cimport BLOCK
from lanes cimport LANES, f64v, load, lowest_bit, splat, vmax, vmin
from narrow_lanes cimport (
    any_zero, i16v, i32v, pair_products, splat_i16, store_i16, sum_of_i32, unsigned_min, vmax_i16,
)


cdef enum:
    LAST_KEY = 32000
    OUTSIDE = 32500  # above every limit, and no difference from one overflows
    KEY_LANES = 4 * LANES
    KEY_STRIP = 256  # samples that are compared at a time
    KEY_VECTORS = 4  # of those, that are held in registers together


cdef struct KeyComparison:
    # For each of the sides that cross a leaf. A lower side's keys are reversed, so that a sample
    # is inside where its key is below the limit's on every side.
    int16_t* samples  # a strip of KEY_STRIP
    int16_t* limits  # BLOCK
    i32v[BLOCK] counts  # for each query, a vector of negated counts so far


cdef inline void write_keys(
    const double* values, Py_ssize_t count, double sign, double low, double high, int16_t* keys
) noexcept nogil:
    """The keys of `sign` times `values`, in whole vectors. Beyond the box they stop one past it."""
    cdef double scale = min(LAST_KEY / (0.5 * high - 0.5 * low), 1e300)  # halves do not overflow
    cdef Py_ssize_t v
    cdef f64v place
    for v in range((count + LANES - 1) // LANES):
        place = (load(values + v * LANES) * (0.5 * sign) - 0.5 * low) * scale
        store_i16(keys + v * LANES, vmin(vmax(place, splat(-1.0)), splat(LAST_KEY + 1.0)))


cdef inline void copy_keys(
    const int16_t* keys, Py_ssize_t count, bint is_reversed, int16_t* target
) noexcept nogil:
    """Copy whole vectors; `target` may be `keys`."""
    cdef Py_ssize_t v
    cdef i16v part
    for v in range((count + KEY_LANES - 1) // KEY_LANES):
        part = (<const i16v*>keys)[v]
        (<i16v*>target)[v] = splat_i16(LAST_KEY) - part if is_reversed else part


cdef inline uint64_t count_strip(
    KeyComparison* comparison, uint64_t active, Py_ssize_t count, Py_ssize_t n_sides
) noexcept nogil:
    """Count a strip of samples for the active queries, and return those that met an equal key.

    The keys of side 0 must be filled up with OUTSIDE to a multiple of KEY_VECTORS vectors. That
    alone rules the padding out, whatever the other sides hold.
    """
    cdef const int16_t* limits = comparison.limits
    cdef Py_ssize_t n_steps = (count - 1) // (KEY_VECTORS * KEY_LANES) + 1, query, step, side, v
    cdef const i16v* samples
    cdef i16v[KEY_VECTORS] excess
    cdef i16v limit, total, least
    cdef uint64_t undecided = 0
    while active:
        query = lowest_bit(active)
        active &= active - 1
        total, least = splat_i16(0), splat_i16(-1)
        for step in range(n_steps):
            samples = <const i16v*>comparison.samples + step * KEY_VECTORS
            limit = splat_i16(limits[query])
            for v in range(KEY_VECTORS):
                excess[v] = samples[v] - limit
            for side in range(1, n_sides):
                limit = splat_i16(limits[side * BLOCK + query])
                for v in range(KEY_VECTORS):
                    excess[v] = vmax_i16(
                        excess[v], samples[side * (KEY_STRIP // KEY_LANES) + v] - limit)
            for v in range(KEY_VECTORS):
                total = total + (excess[v] >> 15)  # -1 where it is negative
                least = unsigned_min(least, excess[v])
        if any_zero(least):
            undecided |= <uint64_t>1 << query
        else:
            comparison.counts[query] = (
                comparison.counts[query] + pair_products(<i32v>total, <i32v>splat_i16(1)))
    return undecided


cdef inline double counted(const KeyComparison* comparison, Py_ssize_t query) noexcept nogil:
    return -sum_of_i32(comparison.counts[query])
