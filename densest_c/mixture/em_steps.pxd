# The E step and the M step for a Gaussian mixture.
#
# Three kinds of array have the layout of `ComponentLayout`. For each component,
# - a *state* holds its weight, its mean and its covariance;
# - *sums* hold Σr, Σr u and Σr u uᵀ, where r is a row's weight times its responsibility and u = x -
#   mean;
# - the *factorised* form is as in `gaussian_tiles.pxd`.
#
# The sums are about each component's own mean, so a large offset in the data costs no accuracy.
from libc.math cimport M_PI, log, sqrt
from libc.string cimport memcpy

from constants cimport MEANS_ONLY, SPHERICAL, TIED, CovarianceConstraint
from covariance_floor cimport clip_eigenvalues
from gaussian_tiles cimport (
    TILE, VECTORS, ComponentLayout, TileBuffers, centre, log_terms, sum_terms,
)
from lanes cimport LANES, f64v, load, store, sum_of
from small_matrices cimport cholesky, invert_triangle


cdef inline double tile_dot(const f64v* held, const double* column) noexcept nogil:
    """The dot product of two columns of a tile."""
    cdef f64v[4] totals
    cdef Py_ssize_t v
    for v in range(4):
        totals[v] = held[v] * load(column + v * LANES)
    for v in range(4, VECTORS):
        totals[v % 4] = totals[v % 4] + held[v] * load(column + v * LANES)
    return sum_of((totals[0] + totals[1]) + (totals[2] + totals[3]))


cdef inline double tile_sum(const f64v* held) noexcept nogil:
    cdef f64v even = held[0], odd = held[1]
    cdef Py_ssize_t v
    for v in range(1, VECTORS // 2):
        even, odd = even + held[2 * v], odd + held[2 * v + 1]
    return sum_of(even + odd)


cdef inline bint is_zero(const double* terms) noexcept nogil:
    cdef f64v total = load(terms)
    cdef Py_ssize_t v
    for v in range(1, VECTORS):
        total = total + load(terms + v * LANES)
    return sum_of(total) == 0.0


cdef inline double weigh_terms(
    Py_ssize_t k, TileBuffers buffers, const double* weights
) noexcept nogil:
    """Turn log terms into terms that, times `totals`, are r; return the weighted log-likelihood."""
    cdef f64v[VECTORS] held
    cdef Py_ssize_t v
    # Responsibilities below 2^-64 are dropped, so that a distant component can be skipped.
    sum_terms(k, buffers.terms, -64.0, buffers.log_density, buffers.totals)
    for v in range(VECTORS):
        held[v] = load(weights + v * LANES)
        store(buffers.totals + v * LANES, held[v] / load(buffers.totals + v * LANES))
    return tile_dot(held, buffers.log_density)


cdef inline void add_moments(
    ComponentLayout layout, TileBuffers buffers, double* responsibilities, double* sums
) noexcept nogil:
    """Add `buffers.offsets` to one component's sums. Its terms become r on the way."""
    cdef Py_ssize_t d = layout.d, i, j, v
    cdef const double* offsets = buffers.offsets
    cdef f64v[VECTORS] held
    for v in range(VECTORS):
        held[v] = load(responsibilities + v * LANES) * load(buffers.totals + v * LANES)
        store(responsibilities + v * LANES, held[v])
    sums[0] += tile_sum(held)
    for i in range(d):
        for v in range(VECTORS):
            held[v] = load(responsibilities + v * LANES) * load(offsets + i * TILE + v * LANES)
        sums[1 + i] += tile_sum(held)
        if layout.diagonal:
            sums[1 + d + i] += tile_dot(held, offsets + i * TILE)
        else:
            for j in range(i + 1):
                sums[1 + d + i * d + j] += tile_dot(held, offsets + j * TILE)


cdef inline double add_tile(
    ComponentLayout layout, const double* factorised, TileBuffers buffers, const double* weights,
    double* all_sums,
) noexcept nogil:
    """The E step: add the rows of `buffers.tile` to the sums; return their weighted log-likelihood.
    """
    cdef Py_ssize_t component, offset
    log_terms(layout, factorised, buffers.tile, buffers.offsets, buffers.terms)
    cdef double log_likelihood = weigh_terms(layout.k, buffers, weights)
    for component in range(layout.k):
        if is_zero(buffers.terms + component * TILE):  # common where the rows are sorted
            continue
        offset = component * layout.stride
        centre(buffers.tile, factorised + offset + 1, layout.d, buffers.offsets)
        add_moments(layout, buffers, buffers.terms + component * TILE, all_sums + offset)
    return log_likelihood


cdef inline void maximise(
    ComponentLayout layout, CovarianceConstraint constraint, const double* all_sums,
    const double* old, double* new,
) noexcept nogil:
    """The M step: write the next state to `new`. `prepare` then enforces `least_stds` on it."""
    cdef Py_ssize_t d = layout.d, stride = layout.stride, component, i, j
    cdef double total = 0.0, inverse, pooled
    cdef const double* sums
    cdef double* state
    memcpy(new, old, layout.k * stride * sizeof(double))
    for component in range(layout.k):
        total += all_sums[component * stride]
    for component in range(layout.k):
        sums, state = all_sums + component * stride, new + component * stride
        if constraint != MEANS_ONLY:
            state[0] = max(sums[0] / total, 1e-300)
        if sums[0] < 1e-300:  # an empty component keeps its mean and covariance
            continue
        inverse = 1.0 / sums[0]
        for i in range(d):
            state[1 + i] += sums[1 + i] * inverse
        if constraint != MEANS_ONLY:
            for i in range(d):
                if layout.diagonal:
                    state[1 + d + i] = (
                        (sums[1 + d + i] - sums[1 + i] * inverse * sums[1 + i]) * inverse)
                else:
                    for j in range(i + 1):
                        state[1 + d + i * d + j] = inverse * (
                            sums[1 + d + i * d + j] - sums[1 + i] * inverse * sums[1 + j])
        if constraint == SPHERICAL:
            pooled = 0.0
            for i in range(d):
                pooled += state[1 + d + i] / d
            for i in range(d):
                state[1 + d + i] = pooled
    if constraint == TIED:
        for i in range(1 + d, stride):
            pooled = 0.0
            for component in range(layout.k):
                pooled += new[component * stride] * new[component * stride + i]
            for component in range(layout.k):
                new[component * stride + i] = pooled


cdef inline bint factorise(
    ComponentLayout layout, double* covariance, const double* least_stds, double* whitening,
    double* work,
) noexcept nogil:
    """Enforce `least_stds` on a covariance in place, and write its whitening matrix.

    Returns whether that succeeded. `work` is scratch for d² + d numbers.
    """
    cdef Py_ssize_t d = layout.d, i
    if layout.diagonal:
        for i in range(d):
            covariance[i] = max(covariance[i], least_stds[i] * least_stds[i])
            whitening[i] = 1.0 / sqrt(covariance[i])
        return True
    if not clip_eigenvalues(covariance, least_stds, d, work):
        return False
    memcpy(whitening, covariance, d * d * sizeof(double))
    if not cholesky(whitening, d, 1e-14):
        return False
    invert_triangle(whitening, d)
    return True


cdef inline bint prepare(
    ComponentLayout layout, CovarianceConstraint constraint, Py_ssize_t component, double* states,
    const double* least_stds, bint repair, double* factorised, double* work,
) noexcept nogil:
    """Enforce `least_stds` on one component of a state, and factorise it. Call it on each in order.

    Returns False if the weight is not positive, or if the covariance is not positive definite. With
    `repair`, such a covariance instead gets a ridge that grows until it is.
    """
    cdef Py_ssize_t d = layout.d, i, step = 1 if layout.diagonal else d + 1
    cdef Py_ssize_t matrix_bytes = (layout.stride - 1 - d) * sizeof(double)
    cdef double* state = states + component * layout.stride
    cdef double* gaussian = factorised + component * layout.stride
    cdef double ridge = 1e-12, log_peak = -0.5 * d * log(2.0 * M_PI)
    if not state[0] > 0.0:
        return False
    if constraint == TIED and component > 0:
        memcpy(state + 1 + d, states + 1 + d, matrix_bytes)
        memcpy(gaussian + 1 + d, factorised + 1 + d, matrix_bytes)
    else:
        # Rounding can spoil a covariance, as when one far row dominates all its columns.
        while not factorise(layout, state + 1 + d, least_stds, gaussian + 1 + d, work):
            if not repair or ridge > 1e300:
                return False
            for i in range(d):
                state[1 + d + i * step] += (
                    ridge * max(state[1 + d + i * step], least_stds[i] * least_stds[i]))
            ridge *= 100.0
    for i in range(d):
        log_peak += log(gaussian[1 + d + i * step])
    gaussian[0] = log_peak + log(state[0])
    memcpy(gaussian + 1, state + 1, d * sizeof(double))
    return True
