# Selection of the k-th smallest of an array (quickselect), and filters, a vector at a time.
from libc.math cimport INFINITY

from lanes cimport (
    LANES, add_where_le, bits_le, compress, count_lanes, f64v, first_lanes, load, max_of, splat,
    store, vmax, where_bits, where_le,
)


cdef enum:
    MAX_BY_RANK = 32  # up to this many, comparing all pairs beats partitioning
    PIVOT_SAMPLE = 8  # values from which a pivot is chosen


cdef inline double select_by_rank(
    const double* values, Py_ssize_t n, Py_ssize_t k, Py_ssize_t n_vectors
) noexcept nogil:
    """The k-th smallest of n values that fit in `n_vectors`, by ranking each against all."""
    cdef f64v[MAX_BY_RANK / LANES] held, not_below  # the values that are at least each held one
    cdef f64v best = splat(-INFINITY), value
    cdef Py_ssize_t i, v
    for v in range(n_vectors):
        held[v] = where_bits(first_lanes(n - v * LANES), load(values + v * LANES), splat(INFINITY))
        not_below[v] = splat(0.0)
    for i in range(n):
        value = splat(values[i])
        for v in range(n_vectors):
            not_below[v] = add_where_le(held[v], value, not_below[v], splat(1.0))
    for v in range(n_vectors):
        best = vmax(best, where_le(splat(n - k + 1), not_below[v], held[v], splat(-INFINITY)))
    return max_of(best)


cdef inline double select(
    const double* values, Py_ssize_t n, Py_ssize_t k, double* lower, double* upper
) noexcept nogil:
    """The k-th smallest of n finite values, for 1 <= k <= n.

    `lower` and `upper` are scratch. All three arrays have room for n + MAX_BY_RANK numbers.
    """
    cdef double[PIVOT_SAMPLE] sample
    cdef Py_ssize_t i, n_lower, n_upper
    cdef unsigned valid, bits
    cdef f64v pivot, part
    cdef double chosen
    while n > MAX_BY_RANK:
        for i in range(PIVOT_SAMPLE):
            sample[i] = values[(2 * i + 1) * n // (2 * PIVOT_SAMPLE)]
        # Aim just past the answer, towards the middle, so that the larger part is discarded.
        i = <Py_ssize_t>(<double>k / n * (PIVOT_SAMPLE - 3) + 2.3)
        chosen = select_by_rank(sample, PIVOT_SAMPLE, i, PIVOT_SAMPLE // LANES)
        pivot = splat(chosen)
        n_lower = n_upper = 0
        for i in range((n + LANES - 1) // LANES):
            part = load(values + i * LANES)
            valid = first_lanes(n - i * LANES)
            bits = valid & ~bits_le(pivot, part)
            store(lower + n_lower, compress(part, bits))
            n_lower += count_lanes(bits)
            bits = valid & ~bits_le(part, pivot)
            store(upper + n_upper, compress(part, bits))
            n_upper += count_lanes(bits)
        if k <= n_lower:
            values, n = lower, n_lower
        elif k > n - n_upper:
            values, k, n = upper, k - (n - n_upper), n_upper
        else:
            return chosen
    if n <= 16:
        return select_by_rank(values, n, k, 16 // LANES)
    if n <= 24:
        return select_by_rank(values, n, k, 24 // LANES)
    return select_by_rank(values, n, k, MAX_BY_RANK // LANES)


cdef inline Py_ssize_t keep_at_most(double* values, Py_ssize_t n, double limit) noexcept nogil:
    """Drop the values above `limit`, and return how many remain."""
    cdef Py_ssize_t v, kept = 0
    cdef unsigned bits
    cdef f64v part
    for v in range((n + LANES - 1) // LANES):
        part = load(values + v * LANES)
        bits = first_lanes(n - v * LANES) & bits_le(part, splat(limit))
        store(values + kept, compress(part, bits))
        kept += count_lanes(bits)
    return kept


cdef inline Py_ssize_t count_between(
    const double* values, Py_ssize_t n, double low, double high
) noexcept nogil:
    """The number of values in [low, high]."""
    cdef Py_ssize_t v, count = 0
    cdef f64v part
    for v in range((n + LANES - 1) // LANES):
        part = load(values + v * LANES)
        count += count_lanes(
            first_lanes(n - v * LANES) & bits_le(splat(low), part) & bits_le(part, splat(high)))
    return count
