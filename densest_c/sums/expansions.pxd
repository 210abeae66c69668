# Adds all samples of a node to a kernel sum at once, from moments that were computed in advance.
#
# The expansions are exact identities, not truncated series, so their only error is rounding. Their
# terms can cancel, so each is used only for the queries where `max_cancellation` bounds that.
# Below, u is the query and v a sample, both relative to the centre of the node's box.
from libc.math cimport isnan
from libc.stdint cimport uint64_t

from blocks cimport bits_at, first_vector, queries_leaving_out, without_vector
from constants cimport (
    BLOCK, END_SUMS, EXPONENTIAL, MAX_MOMENTS, MAX_POWER, POWER_MOMENTS, PRODUCT_MOMENTS,
)
from lanes cimport (
    LANES, add_to, bits_le, f64v, first_lanes, load, lowest_bit, splat, store, sum_of, vabs, vmax,
    vsqrt, where_bits, where_le,
)
from leaf_sums cimport profile, whiten_from_origin
from nodes cimport TreeView, box_of, weight_without
from sum_state cimport SumModel, SumState
from tile cimport CHUNK
from vector_math cimport vexp2, vlog2


cdef inline f64v add_powers(
    SumState* state, Py_ssize_t at, unsigned bits, f64v exponent
) noexcept nogil:
    """Add 2^-exponent to the totals of the lanes in `bits`, and return it in their units.

    Where it exceeds 2^40 in those units, the shift first moves to the exponent.
    """
    cdef f64v old = load(state.shift + at), factor, term
    cdef Py_ssize_t j
    bits &= bits_le(exponent, splat(1e308))
    cdef unsigned moved = bits & bits_le(exponent + 40.0, old)
    if moved:
        factor = where_le(old - exponent, splat(1000.0), vexp2(exponent - old, 9), splat(0.0))
        factor = where_bits(moved, factor, splat(1.0))
        store(state.shift + at, where_bits(moved, exponent, old))
        store(state.total + at, load(state.total + at) * factor)
        store(state.floor + at, load(state.floor + at) * factor)
        store(state.budget_used + at, load(state.budget_used + at) * factor)
        if state.mean_shift:
            for j in range(state.tile.d):
                store(
                    state.mean_shift + j * BLOCK + at,
                    load(state.mean_shift + j * BLOCK + at) * factor)
    term = where_bits(bits, vexp2(load(state.shift + at) - exponent, 9), splat(0.0))
    add_to(state.total + at, term)
    return term


cdef inline void add_duplicates(SumState* state, Py_ssize_t node, uint64_t active) noexcept nogil:
    """Add a leaf of equal samples with one local bandwidth factor, as a single term."""
    cdef const SumModel* model = state.model
    cdef const TreeView* tree = state.block.tree
    cdef Py_ssize_t start = tree.nodes[node].start, at, j
    cdef double inverse_sq_scale = (
        model.inverse_sq_scales[start] if model.inverse_sq_scales else 1.0)
    cdef uint64_t remaining = (
        active & queries_leaving_out(&state.block, start, tree.nodes[node].stop))
    cdef const double* queries = state.local_queries if state.box_margins else state.block.points
    cdef const double* sample = tree.coordinates + start
    cdef Py_ssize_t stride = tree.stride
    cdef double[BLOCK] masses
    cdef f64v square, step, term
    for j in range(BLOCK):
        masses[j] = model.masses[node]
    while remaining:
        j = lowest_bit(remaining)
        remaining &= remaining - 1
        masses[j] = weight_without(
            tree, node, model.amplitudes, model.masses[node], <Py_ssize_t>state.block.leave_out[j])
    if state.box_margins:
        whiten_from_origin(state, start, 1)
        sample, stride = state.local_columns, CHUNK

    remaining = active
    while remaining:
        at = first_vector(remaining)
        remaining = without_vector(remaining, at)
        square = splat(0.0)
        for j in range(tree.d):
            step = sample[j * stride] - load(queries + j * BLOCK + at)
            square = square + step * step
        square = square * inverse_sq_scale
        if model.uses_shift:
            square = vsqrt(square) if model.form == EXPONENTIAL else square
            term = add_powers(state, at, bits_at(active, at), square - vlog2(load(masses + at)))
            if state.mean_shift:
                for j in range(tree.d):
                    add_to(
                        state.mean_shift + j * BLOCK + at,
                        where_le(
                            term, splat(1e-300), splat(0.0),
                            (
                                term * inverse_sq_scale
                                * (sample[j * stride] - load(queries + j * BLOCK + at)))))
            continue
        term = profile(model, square)
        if model.cumulative:
            term = where_le(splat(sample[0]), load(queries + at), 1.0 - term, term)
        add_to(
            state.total + at, where_bits(bits_at(active, at), term * load(masses + at), splat(0.0)))


cdef inline f64v monomial_of(
    const SumModel* model, const f64v* features, int moment
) noexcept nogil:
    """The product of the features that row `moment` of `model.monomials` lists."""
    cdef f64v product = splat(1.0)
    cdef int i
    for i in range(model.power):
        product = product * features[model.monomials[moment * (MAX_POWER + 1) + 1 + i]]
    return product


cdef inline void find_moments(
    const SumModel* model, const TreeView* tree, Py_ssize_t node, double* out
) noexcept nogil:
    """Write the `n_moments` weighted sums over a node's samples to `out`.

    They are of: products of the features (1, v, |v|²) for PRODUCT_MOMENTS; powers of v for
    POWER_MOMENTS; 2^-(distance to each end of the box) for END_SUMS.
    """
    cdef const double* box = box_of(tree, node)
    cdef Py_ssize_t d = tree.d, start = tree.nodes[node].start, stop = tree.nodes[node].stop, j
    cdef f64v[MAX_MOMENTS] features, parts, totals, compensation
    cdef f64v weight, step
    cdef unsigned valid
    cdef int moment
    for moment in range(model.n_moments):
        totals[moment] = compensation[moment] = splat(0.0)
    while start < stop:
        for moment in range(model.n_moments):
            parts[moment] = splat(0.0)
        for _ in range((min(stop - start, 16 * LANES) + LANES - 1) // LANES):
            valid = first_lanes(stop - start)
            weight = load(model.amplitudes + start) if model.amplitudes else splat(1.0)
            weight = where_bits(valid, weight, splat(0.0))
            features[0], features[d + 1] = splat(1.0), splat(0.0)
            for j in range(d):
                step = (
                    load(tree.coordinates + j * tree.stride + start)
                    - (0.5 * box[j] + 0.5 * box[d + j]))
                features[1 + j] = step = where_bits(valid, step, splat(0.0))
                features[d + 1] = features[d + 1] + step * step
            if model.expansion == END_SUMS:
                step = where_bits(valid, load(tree.coordinates + start), splat(box[0]))
                parts[0] = parts[0] + weight * vexp2(box[0] - step, 9)
                parts[1] = parts[1] + weight * vexp2(step - box[1], 9)
            elif model.expansion == POWER_MOMENTS:
                for moment in range(model.n_moments):
                    parts[moment] = parts[moment] + weight
                    weight = weight * features[1]
            else:
                for moment in range(model.n_moments):
                    parts[moment] = parts[moment] + weight * monomial_of(model, features, moment)
            start += LANES
        # Runs of 16 vectors are added by Kahan summation, so the error does not grow with n.
        for moment in range(model.n_moments):
            step = parts[moment] - compensation[moment]
            compensation[moment] = ((totals[moment] + step) - totals[moment]) - step
            totals[moment] = totals[moment] + step
    for moment in range(model.n_moments):
        out[moment] = sum_of(totals[moment])
        if model.expansion == PRODUCT_MOMENTS:
            out[moment] *= model.monomials[moment * (MAX_POWER + 1)]


cdef inline unsigned add_product_moments(
    SumState* state, Py_ssize_t node, Py_ssize_t at, unsigned bits
) noexcept nogil:
    """Add Σ (1 - |u - v|²)^power for the lanes where that is accurate, and return those.

    As 1 - |u - v|² = (1 - |u|²) + 2 u·v - |v|², the multinomial theorem separates u from v.
    """
    cdef const SumModel* model = state.model
    cdef const double* box = box_of(state.block.tree, node)
    cdef const double* moments = model.moments + node * model.n_moments
    cdef Py_ssize_t d = state.tile.d, j
    cdef f64v[MAX_MOMENTS] features
    cdef f64v square = splat(0.0), parts = splat(0.0), total = splat(0.0), step
    cdef double half
    cdef int moment
    for j in range(d):
        step = load(state.block.points + j * BLOCK + at) - (0.5 * box[j] + 0.5 * box[d + j])
        half = 0.5 * (box[d + j] - box[j])
        features[1 + j] = step + step
        square = square + step * step
        parts = parts + (vabs(step + step) + half) * half
    features[0], features[d + 1] = 1.0 - square, splat(-1.0)
    bits &= bits_le(
        parts + vabs(features[0]),
        (1.0 - load(state.block.max_distance + at)) * model.max_cancellation)
    if bits:
        for moment in range(model.n_moments):
            total = total + monomial_of(model, features, moment) * moments[moment]
        add_to(state.total + at, where_bits(bits, total, splat(0.0)))
    return bits


cdef inline unsigned add_power_moments(
    SumState* state, Py_ssize_t node, Py_ssize_t at, unsigned bits
) noexcept nogil:
    """Add a polynomial profile in one column for the lanes where that is accurate; return those.

    If the node lies on one side of the query, a term is P((1 - |u|) ± v), and Taylor's formula
    about 1 - |u| separates u from v.
    """
    cdef const SumModel* model = state.model
    cdef const double* box = box_of(state.block.tree, node)
    cdef const double* moments = model.moments + node * model.n_moments
    cdef f64v step = load(state.block.points + at) - (0.5 * box[0] + 0.5 * box[1])
    cdef f64v height = 1.0 - vabs(step), total = splat(0.0), sign_power = splat(1.0)
    cdef f64v sign = where_le(step, splat(0.0), splat(-1.0), splat(1.0))
    cdef double half = 0.5 * (box[1] - box[0])
    cdef f64v[MAX_MOMENTS] taylor
    cdef int degree, i
    bits &= bits_le(splat(half), vabs(step)) & bits_le(
        height + half, (height - half) * model.max_cancellation)
    if not bits:
        return 0
    for i in range(model.n_moments):
        taylor[i] = splat(model.polynomial[i])
    for degree in range(model.n_moments):  # synthetic division gives Taylor's coefficients
        for i in range(model.n_moments - 2, degree - 1, -1):
            taylor[i] = taylor[i] + taylor[i + 1] * height
        total = total + taylor[degree] * sign_power * moments[degree]
        sign_power = sign_power * sign
    if model.cumulative:
        total = where_le(step, splat(0.0), total, moments[0] - total)
    add_to(state.total + at, where_bits(bits, total, splat(0.0)))
    return bits


cdef inline unsigned add_end_sums(
    SumState* state, Py_ssize_t node, Py_ssize_t at, unsigned bits
) noexcept nogil:
    """Add the exponential kernel in one column for the lanes outside the node; return those.

    With e the nearer end of the box, 2^-|u - v| = 2^-|u - e| · 2^-|e - v|.
    """
    cdef const SumModel* model = state.model
    cdef const double* box = box_of(state.block.tree, node)
    cdef f64v point = load(state.block.points + at)
    cdef f64v gap = vmax(box[0] - point, point - box[1]), tail
    cdef f64v end_sum = where_le(
        point, splat(box[0]), splat(model.moments[2 * node]), splat(model.moments[2 * node + 1]))
    bits &= bits_le(splat(0.0), gap)
    if model.cumulative:
        tail = end_sum * where_le(gap, splat(1020.0), 0.5 * vexp2(-gap, 9), splat(0.0))
        tail = where_le(point, splat(box[0]), tail, model.masses[node] - tail)
        add_to(state.total + at, where_bits(bits, tail, splat(0.0)))
    else:
        add_powers(state, at, bits, gap - vlog2(end_sum))
    return bits


cdef inline uint64_t add_expansion(
    SumState* state, Py_ssize_t node, uint64_t active
) noexcept nogil:
    """Add the node for those active queries whose error bound allows it, and return them."""
    cdef const SumModel* model = state.model
    cdef uint64_t added = 0
    cdef Py_ssize_t at
    cdef unsigned bits
    if isnan(model.moments[node * model.n_moments]):
        return 0
    while active:
        at = first_vector(active)
        bits = bits_at(active, at)
        active = without_vector(active, at)
        if model.expansion == PRODUCT_MOMENTS:
            bits = add_product_moments(state, node, at, bits)
        elif model.expansion == POWER_MOMENTS:
            bits = add_power_moments(state, node, at, bits)
        else:
            bits = add_end_sums(state, node, at, bits)
        added |= <uint64_t>bits << at
    return added
