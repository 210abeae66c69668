# Adds the samples of a leaf to a kernel sum, one term for each pair of a query and a sample.
#
# `add_chunk` computes a tile of squared distances, and reduces each row to that query's total.
from libc.math cimport INFINITY, exp2
from libc.stdint cimport uint64_t

from blocks cimport left_out_index
from constants cimport BLOCK, EXPONENTIAL, GAUSSIAN, QUADRATIC
from coordinates cimport gather_columns, whiten
from lanes cimport (
    LANES, f64v, first_lanes, load, min_of, round_up, splat, store, sum_of, vmax, vmin, vsqrt,
    where_bits, where_le,
)
from nodes cimport TreeView
from sum_state cimport SumModel, SumState
from tile cimport CHUNK, PAIR, Tile, fill_squares, take_group
from vector_math cimport fast_exp2, vexp2


cdef inline f64v horner(const SumModel* model, f64v x) noexcept nogil:
    """The model's polynomial at x."""
    cdef f64v value = splat(model.polynomial[model.n_coefficients - 1])
    cdef int degree
    for degree in range(model.n_coefficients - 2, -1, -1):
        value = value * x + model.polynomial[degree]
    return value


cdef inline f64v quadratic(f64v square, int power) noexcept nogil:
    """(1 - r²)^power within the unit ball, and 0 outside; `square` is r²."""
    cdef f64v height = vmax(1.0 - square, splat(0.0))
    if power == 0:
        return where_le(square, splat(1.0), splat(1.0), splat(0.0))
    return height if power == 1 else height * height if power == 2 else height * height * height


cdef inline f64v profile(const SumModel* model, f64v square) noexcept nogil:
    """A compact kernel's profile at r² = `square`. For a cumulative sum, any kernel's mass beyond
    r.

    The model's polynomial P is in 1 - r, except for the Gaussian's tail, which is 2^-r² P((2 - r) /
    (2 + r)) / (2 + r).
    """
    if model.form == QUADRATIC and not model.cumulative:
        return quadratic(square, model.power)
    cdef f64v r = vsqrt(vmin(square, splat(1e10))), inverse, tail
    if model.form == GAUSSIAN:
        inverse = splat(1.0) / (2.0 + r)
        tail = vexp2(-square, 9) * inverse * horner(model, (2.0 - r) * inverse)
        return where_le(square, splat(1020.0), tail, splat(0.0))
    if model.form == EXPONENTIAL:
        return where_le(r, splat(1020.0), 0.5 * vexp2(-r, 9), splat(0.0))
    return horner(model, vmax(1.0 - r, splat(0.0)))


cdef inline void whiten_from_origin(
    SumState* state, Py_ssize_t start, Py_ssize_t count
) noexcept nogil:
    """Fill `local_columns` with A (sample - origin), from the samples' original rows."""
    cdef const TreeView* tree = state.block.tree
    cdef double* columns = state.local_columns
    gather_columns(state.model.samples, tree.order + start, count, tree.d, columns, CHUNK)
    whiten(state.model.whitening, state.origin, columns, columns, count, tree.d, CHUNK)


cdef inline void prepare_tile(SumState* state, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
    """Point the tile at the `count` samples from position `start`."""
    cdef const TreeView* tree = state.block.tree
    cdef const SumModel* model = state.model
    cdef Py_ssize_t v
    state.tile.count = count
    if state.box_margins:
        whiten_from_origin(state, start, count)
        state.tile.columns, state.tile.stride = state.local_columns, CHUNK
        state.tile.queries = state.local_queries
    else:
        state.tile.columns, state.tile.stride = tree.coordinates + start, tree.stride
        state.tile.queries = state.block.points
    state.tile.base = model.zeros_then_inf + CHUNK - count
    if (
        model.uses_shift and model.form == GAUSSIAN and model.neg_log2_weights
        and not model.inverse_sq_scales
    ):
        for v in range(round_up(count, PAIR) // LANES):
            store(state.base + v * LANES, where_bits(
                first_lanes(count - v * LANES), load(model.neg_log2_weights + start + v * LANES),
                splat(INFINITY)))
        state.tile.base = state.base


cdef inline void move_shift(SumState* state, int query, double shift) noexcept nogil:
    """Give a query a lower shift, and rescale all that is held in units of 2^-shift."""
    cdef double factor = exp2(shift - state.shift[query]) if state.shift[query] < INFINITY else 0.0
    cdef Py_ssize_t j
    state.shift[query] = shift
    state.total[query] *= factor
    state.floor[query] *= factor
    state.budget_used[query] *= factor
    state.weak_error[query] *= factor
    if state.mean_shift:
        for j in range(state.tile.d):
            state.mean_shift[j * BLOCK + query] *= factor


cdef inline double sum_powers(
    const double* row, Py_ssize_t count, double offset, int degree
) noexcept nogil:
    """Σ 2^(offset - row[i])."""
    cdef f64v even = splat(0.0), odd = splat(0.0)
    cdef Py_ssize_t pair
    for pair in range((count + PAIR - 1) // PAIR):
        even = even + fast_exp2(offset - load(row + pair * PAIR), degree)
        odd = odd + fast_exp2(offset - load(row + pair * PAIR + LANES), degree)
    return sum_of(even + odd)


cdef inline double min_of_row(const double* row, Py_ssize_t count) noexcept nogil:
    cdef f64v least = splat(INFINITY)
    cdef Py_ssize_t v
    for v in range((count + LANES - 1) // LANES):
        least = vmin(least, load(row + v * LANES))
    return min_of(least)


cdef inline void add_exponents(
    SumState* state, int query, const double* row, Py_ssize_t count, double query_term, int degree
) noexcept nogil:
    """Add Σ 2^-(row[i] + query_term) to a query's total.

    The shift moves only if the row's sum exceeds about 2^40 in the current units. It then becomes
    the least exponent in the row, and the row is summed again.
    """
    cdef double part = INFINITY, least
    while True:
        if state.shift[query] < INFINITY:
            part = sum_powers(row, count, state.shift[query] - query_term, degree)
        if part < 1e12:
            state.total[query] += part
            return
        least = min_of_row(row, count) + query_term
        if not least < state.shift[query]:
            return
        move_shift(state, query, least)


cdef inline void add_mean_shift(
    SumState* state, int query, const double* row, Py_ssize_t start
) noexcept nogil:
    """Add Σ term · inverse_sq_scale · (sample - query), for a row of exponents that was just added.
    """
    cdef const Tile* tile = &state.tile
    cdef Py_ssize_t n_vectors = (tile.count + LANES - 1) // LANES, j, v
    cdef f64v[CHUNK / LANES] terms
    cdef f64v total, exponent
    for v in range(n_vectors):
        exponent = state.shift[query] - load(row + v * LANES)
        terms[v] = where_le(splat(-1000.0), exponent, vexp2(exponent, 9), splat(0.0))
        if state.model.inverse_sq_scales:
            terms[v] = terms[v] * load(state.model.inverse_sq_scales + start + v * LANES)
    for j in range(tile.d):
        total = splat(0.0)
        for v in range(n_vectors):
            total = where_le(terms[v], splat(0.0), total, total + terms[v] * (
                load(tile.columns + j * tile.stride + v * LANES)
                - tile.queries[j * BLOCK + query]))
        state.mean_shift[j * BLOCK + query] += sum_of(total)


cdef inline double sum_quadratic(
    const double* row, const double* amplitudes, Py_ssize_t count, int power
) noexcept nogil:
    cdef f64v even = splat(0.0), odd = splat(0.0)
    cdef Py_ssize_t pair, at
    for pair in range((count + PAIR - 1) // PAIR):
        at = pair * PAIR
        even = even + quadratic(load(row + at), power) * load(amplitudes + at)
        odd = odd + quadratic(load(row + at + LANES), power) * load(amplitudes + at + LANES)
    return sum_of(even + odd)


cdef inline double sum_profile(SumState* state, int query, const double* row) noexcept nogil:
    """Σ amplitude · profile over a row of r², for a sum that uses no shift."""
    cdef const SumModel* model = state.model
    cdef const Tile* tile = &state.tile
    if model.form == QUADRATIC and not model.cumulative:
        if model.power == 1:
            return sum_quadratic(row, state.amplitudes, tile.count, 1)
        return sum_quadratic(row, state.amplitudes, tile.count, model.power)
    cdef f64v total = splat(0.0), term, point = splat(tile.queries[query])
    cdef Py_ssize_t v
    for v in range((tile.count + LANES - 1) // LANES):
        term = profile(model, load(row + v * LANES))
        if model.cumulative:
            term = where_le(load(tile.columns + v * LANES), point, 1.0 - term, term)
        total = total + term * load(state.amplitudes + v * LANES)
    return sum_of(total)


cdef inline void add_row(SumState* state, int query, double* row, Py_ssize_t start) noexcept nogil:
    """Add a row of squared distances to a query's sum. The row is overwritten.

    For a Gaussian without local bandwidth factors, it already includes `neg_log2_weights`.
    """
    cdef const SumModel* model = state.model
    cdef Py_ssize_t v
    cdef f64v value
    if model.inverse_sq_scales or (model.uses_shift and model.form == EXPONENTIAL):
        for v in range(round_up(state.tile.count, PAIR) // LANES):
            value = load(row + v * LANES)
            if model.inverse_sq_scales:
                value = value * load(model.inverse_sq_scales + start + v * LANES)
            if model.uses_shift and model.form == EXPONENTIAL:
                value = vsqrt(value)
            if model.uses_shift and model.neg_log2_weights:
                value = value + load(model.neg_log2_weights + start + v * LANES)
            store(row + v * LANES, value)
    if not model.uses_shift:
        state.total[query] += sum_profile(state, query, row)
    elif model.exp2_degree == 9:
        add_exponents(state, query, row, state.tile.count, 0.0, 9)
    else:
        add_exponents(state, query, row, state.tile.count, 0.0, 5)
    if state.mean_shift:
        add_mean_shift(state, query, row, start)


cdef inline void add_chunk(
    SumState* state, uint64_t active, Py_ssize_t start, Py_ssize_t count
) noexcept nogil:
    """Add the `count` samples from position `start` to the sums of the active queries."""
    cdef const SumModel* model = state.model
    cdef Tile* tile = &state.tile
    cdef Py_ssize_t v, left_out
    cdef int member, query
    cdef double* row
    prepare_tile(state, start, count)
    if not model.uses_shift:
        for v in range(round_up(count, PAIR) // LANES):
            store(state.amplitudes + v * LANES, where_bits(
                first_lanes(count - v * LANES),
                load(model.amplitudes + start + v * LANES) if model.amplitudes else splat(1.0),
                splat(0.0)))

    while active:
        active = take_group(tile, active)
        fill_squares(tile)
        for member in range(tile.size):
            query, row = tile.members[member], state.rows + member * CHUNK
            left_out = left_out_index(&state.block, query, start)
            if 0 <= left_out < count:
                row[left_out] = INFINITY
            add_row(state, query, row, start)
