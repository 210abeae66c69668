# Adds a leaf to a Gaussian sum of one bandwidth, from packed samples. Part of `tree_sum.pyx`.
#
# Few terms carry such a sum. So each chunk is first screened in floats or integers, and a query's
# row of terms is then one of these:
#
# - *negligible*: every term is so small that n of them would not matter, and the row is dropped;
# - *weak*: the screen's own error in its sum fits in an error budget, and that sum is added;
# - *strong*: the row is computed again in doubles, or only its few large terms are.
from libc.math cimport INFINITY, M_LN2, fabs, log2, sqrt
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from blocks cimport first_vector, left_out_index, queries_at_most, without_vector
from lanes cimport (
    LANES, bits_le32, count_bits, f32v, f64v, load, lowest_bit, min_of32, prefetch, round_up, splat,
    splat32, store, sum_of, sum_of32, vmax, vmin, vmin32,
)
from leaf_sums cimport add_chunk, add_exponents, move_shift
from packed cimport TINY, largest_size
from products cimport (
    Products, bound_gap, centre_on_leaf, multiply_group, query_term, start_chunk,
)
from sum_state cimport SumModel, SumState
from tile cimport CHUNK, PAIR
from vector_math cimport add_exp2_32, floor_log2


cdef enum:
    # A row may use this many times its samples' share of what remains of the error budget. Most
    # rows use far less than they may.
    BUDGET_SHARES = 128
    TYPICAL_SUM = 2  # of a row, over its largest term; seldom less
    MAX_PAUSE = 15  # chunks


cdef void add_differences(
    SumState* state, uint64_t active, Py_ssize_t start, Py_ssize_t count
) noexcept nogil:
    """`add_chunk`, but not inline, so that its callers share one copy."""
    add_chunk(state, active, start, count)


cdef uint64_t start_screen(SumState* state, Py_ssize_t node, uint64_t active) noexcept nogil:
    """Centre the queries on a leaf, set the limits of their negligible rows, and return those that
    can be screened.
    """
    cdef Products* screen = &state.screen
    cdef uint64_t screened = centre_on_leaf(screen, &state.block, node, active)
    cdef double fraction = state.model.negligible_rtol / state.block.tree.n
    cdef Py_ssize_t at
    cdef f64v exponent
    while active:
        at = first_vector(active)
        active = without_vector(active, at)
        exponent = load(state.shift + at) - floor_log2(
            vmax(load(state.total + at), load(state.floor + at)) * fraction)
        store(screen.limits + at, vmin(
            exponent - load(screen.squares + at) * (1.0 - screen.packed.relative_error) + TINY,
            splat(1e38)))
    return screened


cdef inline double sum_in_floats(const float* row, Py_ssize_t count, double offset) noexcept nogil:
    """Σ 2^(offset - row[i]), for exponents of at most 100."""
    cdef f32v even = splat32(0.0), odd = splat32(0.0), offsets = splat32(offset)
    cdef Py_ssize_t pair
    for pair in range((count + 2 * PAIR - 1) // (2 * PAIR)):
        even = add_exp2_32(even, offsets - (<const f32v*>row)[2 * pair])
        odd = add_exp2_32(odd, offsets - (<const f32v*>row)[2 * pair + 1])
    return sum_of32(even + odd)


cdef inline double power_above(double exponent) noexcept nogil:
    """At least 2^exponent and at most 6.2% more, for an exponent from -1000 to 1000.

    Its bits are linear in the exponent, which interpolates between the powers of two.
    """
    cdef int64_t bits = <int64_t>((exponent + 1023.001) * 4503599627370496.0)
    memcpy(&exponent, &bits, 8)
    return exponent


cdef inline double weak_allowance(
    const SumState* state, int query, Py_ssize_t count
) noexcept nogil:
    """The error that a row of `count` samples may take from a query's budget."""
    cdef double budget = state.model.weak_rtol * max(state.total[query], state.floor[query])
    return (budget - state.weak_error[query]) * min(count * state.budget_share, 0.5)


cdef inline bint add_if_weak(
    SumState* state, int query, Py_ssize_t count, double upper, double half_gap, double rounding
) noexcept nogil:
    """Add the middle of a row's bounds, of which `upper` is the higher, if its error is allowed."""
    cdef double value = upper * (1.0 - half_gap), error = upper * (half_gap + rounding)
    cdef double allowance = weak_allowance(state, query, count)
    if state.total[query] >= state.floor[query]:  # the value itself then raises the budget
        allowance += state.model.weak_rtol * value
    if not error <= allowance:
        return False
    state.total[query] += value
    state.weak_error[query] += error
    return True


cdef inline double exact_exponent(
    const SumState* state, int query, Py_ssize_t position
) noexcept nogil:
    """One term's exponent from the original rows, under a diagonal whitening."""
    cdef const SumModel* model = state.model
    cdef Py_ssize_t d = state.tile.d, v, j
    cdef const double* sample = model.samples + state.block.tree.order[position] * d
    cdef const double* point = state.job.blocks.queries + state.block.rows[query] * d
    cdef const double* scales = model.whitening.matrix
    cdef double exponent = model.neg_log2_weights[position] if model.neg_log2_weights else 0.0
    cdef double difference
    cdef f64v squares = splat(0.0), step
    for v in range(d // LANES):
        step = (load(sample + v * LANES) - load(point + v * LANES)) * load(scales + v * LANES)
        squares = squares + step * step
    for j in range(d // LANES * LANES, d):
        difference = (sample[j] - point[j]) * scales[j]
        exponent += difference * difference
    return exponent + sum_of(squares)


cdef bint add_large_terms_apart(
    SumState* state, int query, float* row, Py_ssize_t start, Py_ssize_t count, double offset,
    double half_gap, double rounding,
) noexcept nogil:
    """If a row is weak but for a few terms, add those in doubles and the rest as it is."""
    cdef const SumModel* model = state.model
    cdef double largest_weak = weak_allowance(state, query, count) / count / (half_gap + rounding)
    cdef f32v limit = splat32(min(offset - log2(max(largest_weak, 1e-300)), 1e38))
    cdef Py_ssize_t[CHUNK] large
    cdef Py_ssize_t n_large = 0, v, i
    cdef unsigned bits
    for v in range((count + PAIR - 1) // PAIR):
        bits = bits_le32((<const f32v*>row)[v], limit)
        if n_large + count_bits(bits) > model.max_large_terms:
            return False
        while bits:
            large[n_large] = v * PAIR + lowest_bit(bits)
            n_large, bits = n_large + 1, bits & (bits - 1)
    for i in range(n_large):
        row[large[i]] = INFINITY
        prefetch(model.samples + state.block.tree.order[start + large[i]] * state.tile.d)
    if not add_if_weak(
            state, query, count, sum_in_floats(row, count, offset), half_gap, rounding):
        return False
    for i in range(round_up(n_large, PAIR)):
        state.rows[i] = exact_exponent(state, query, start + large[i]) if i < n_large else INFINITY
    add_exponents(state, query, state.rows, n_large, 0.0, 9)
    return True


cdef inline bint add_screened_row(
    SumState* state, int query, float* row, double least, Py_ssize_t start, Py_ssize_t count,
    double largest,
) noexcept nogil:
    """Add a row of lower bounds on exponents, whose `least` is known; or return False if strong."""
    cdef double term = query_term(&state.screen, query)
    cdef double gap = bound_gap(&state.screen, query, largest)
    # A term that is surely 2^20 times the unit of the sum so far makes a far better floor.
    if least + term + gap < state.shift[query] - 20.0:
        move_shift(state, query, least + term + gap)
        state.floor[query] = max(state.floor[query], 1.0)
    cdef double offset = state.shift[query] - term
    # Floats serve only if no term exceeds 2^40, and the offset is rounded by under 0.001.
    if not (offset - least < 40.0 and fabs(offset) < 1e4):
        return False
    # The row's largest term often settles it without a sum.
    cdef double top = power_above(max(offset - least, -100.0))
    cdef double allowance = weak_allowance(state, query, count)
    if top * count <= allowance:
        state.weak_error[query] += top * count
        return True
    # Both are fractions of the row's sum. The second covers the exponential and the sum in floats.
    cdef double half_gap = min(0.5 * M_LN2 * gap, 0.5), rounding = 6e-8 * (fabs(offset) + 100.0)
    cdef double likely_error = TYPICAL_SUM * top * (half_gap + rounding - state.model.weak_rtol)
    if likely_error <= allowance and add_if_weak(
            state, query, count, sum_in_floats(row, count, offset), half_gap, rounding):
        return True
    return state.model.max_large_terms and add_large_terms_apart(
        state, query, row, start, count, offset, half_gap, rounding)


cdef uint64_t screen_chunk(
    SumState* state, uint64_t active, Py_ssize_t first, Py_ssize_t count
) noexcept nogil:
    """Handle the negligible and weak rows of a chunk, and return the queries of the strong."""
    cdef Products* screen = &state.screen
    cdef Py_ssize_t start = state.block.tree.nodes[screen.node].start + first, left_out, v
    cdef f32v least
    cdef double largest = largest_size(screen.packed, screen.node, first, count)
    cdef uint64_t strong = 0
    cdef unsigned near
    cdef float* row
    cdef int query
    start_chunk(screen, first, count, active)
    while active:
        near = multiply_group(screen, &active, True)
        while near:
            query, row = screen.members[lowest_bit(near)], <float*>screen.rows[lowest_bit(near)]
            least = screen.least[lowest_bit(near)]
            near &= near - 1
            left_out = left_out_index(&state.block, query, start)
            if 0 <= left_out < count:
                row[left_out], least = INFINITY, splat32(INFINITY)
                for v in range((count + PAIR - 1) // PAIR):
                    least = vmin32((<const f32v*>row)[v], least)
            if not add_screened_row(state, query, row, min_of32(least), start, count, largest):
                strong |= <uint64_t>1 << query
    return strong


cdef void add_products(
    SumState* state, uint64_t active, Py_ssize_t first, Py_ssize_t count
) noexcept nogil:
    """Add a chunk of packed doubles, by plain differences where dot products would cancel."""
    cdef Products* products = &state.products
    cdef Py_ssize_t start = state.block.tree.nodes[products.node].start + first, left_out
    cdef double room = state.model.max_dot_norms - sqrt(
        largest_size(products.packed, products.node, first, count))
    cdef uint64_t accurate = (
        active & queries_at_most(&state.block, products.squares, room * room) if room > 0.0 else 0)
    cdef int member, query
    cdef double* row
    if active != accurate:
        add_differences(state, active & ~accurate, start, count)
    if accurate:
        start_chunk(products, first, count, accurate)
    while accurate:
        multiply_group(products, &accurate, False)
        for member in range(products.size):
            query, row = products.members[member], products.rows[member]
            left_out = left_out_index(&state.block, query, start)
            if 0 <= left_out < count:
                row[left_out] = INFINITY
            if state.model.exp2_degree == 9:
                add_exponents(state, query, row, count, products.squares[query], 9)
            else:
                add_exponents(state, query, row, count, products.squares[query], 5)


cdef void add_packed_leaf(SumState* state, Py_ssize_t node, uint64_t active) noexcept nogil:
    cdef Py_ssize_t size = state.block.tree.nodes[node].stop - state.block.tree.nodes[node].start
    cdef Py_ssize_t first = 0, stop, count
    cdef uint64_t screened = 0, strong
    state.screen.node = state.products.node = -1
    while first < size:
        stop, strong = min(first + state.screen.packed.chunk_size, size), active
        if state.pause:
            state.pause -= 1
        else:
            if state.screen.node < 0:
                screened = start_screen(state, node, active)
            if screened:
                strong ^= screened ^ screen_chunk(state, screened, first, stop - first)
            # Where most rows are strong, as under a wide kernel, the screen is tried less often.
            if 3 * count_bits(strong) > 2 * count_bits(active):
                state.pause = state.next_pause
                state.next_pause = min(2 * state.pause + 1, <int>MAX_PAUSE)
            else:
                state.next_pause = 0
        if strong and state.products.node < 0:
            centre_on_leaf(&state.products, &state.block, node, active)
        while strong and first < stop:
            count = min(state.products.packed.chunk_size, stop - first)
            add_products(state, strong, first, count)
            first += count
        first = stop
