# The log-density of a Gaussian mixture over a tile of rows, one row in each lane.
# A tile is stored by column: TILE values of the first, then TILE of the second, and so on.
from libc.float cimport DBL_MAX
from libc.math cimport M_LN2, M_LOG2E
from libc.stdint cimport uintptr_t

from coordinates cimport transpose
from lanes cimport LANES, f64v, load, splat, store, vmax, where_le
from vector_math cimport vexp2, vlog2


cdef enum:
    BLOCK = 8  # vectors that are summed in registers at once
    VECTORS = 2 * BLOCK
    TILE = VECTORS * LANES


cdef struct Shape:
    # A component is `stride` numbers: a scalar, its mean, then a matrix or only its diagonal.
    # As a *factor* those are the log of its peak, the mean and the lower-triangular whitening.
    Py_ssize_t k, d, stride
    bint diagonal


cdef inline Shape shape_of(Py_ssize_t k, Py_ssize_t d, Py_ssize_t stride) noexcept nogil:
    return Shape(k, d, stride, stride == 1 + 2 * d)


cdef inline double* aligned(double* memory) noexcept nogil:
    """The first whole cache line, at most 7 doubles on."""
    return <double*>((<uintptr_t>memory + 63) & ~<uintptr_t>63)


cdef inline void load_tile(
    const double* rows, Py_ssize_t count, Py_ssize_t d, double* tile
) noexcept nogil:
    """Copies of the first row fill the tile."""
    cdef Py_ssize_t i, j
    transpose(rows, count, d, tile, TILE)
    if count < TILE:
        for j in range(d):
            for i in range(count, TILE):
                tile[j * TILE + i] = rows[j]


cdef inline void centre(
    const double* tile, const double* mean, Py_ssize_t d, double* offsets
) noexcept nogil:
    cdef Py_ssize_t j, v
    cdef f64v value
    for j in range(d):
        value = splat(mean[j])
        for v in range(VECTORS):
            store(offsets + j * TILE + v * LANES, load(tile + j * TILE + v * LANES) - value)


cdef inline void combine(
    const double* columns, const double* coefficients, Py_ssize_t step, Py_ssize_t count,
    f64v* total,
) noexcept nogil:
    """A block of Σ_j coefficients[j * step] * columns[j], over count >= 1 columns."""
    cdef Py_ssize_t j, v
    cdef f64v coefficient = splat(coefficients[0])
    for v in range(BLOCK):
        total[v] = coefficient * load(columns + v * LANES)
    for j in range(1, count):
        coefficient = splat(coefficients[j * step])
        for v in range(BLOCK):
            total[v] = total[v] + coefficient * load(columns + j * TILE + v * LANES)


cdef inline void whiten_column(
    Shape shape, const double* factor, const double* offsets, Py_ssize_t i, f64v* block
) noexcept nogil:
    cdef const double* whitening = factor + 1 + shape.d
    if shape.diagonal:
        combine(offsets + i * TILE, whitening + i, 1, 1, block)
    else:
        combine(offsets, whitening + i * shape.d, 1, i + 1, block)


cdef inline void log_terms(
    Shape shape, const double* factors, const double* tile, double* offsets, double* terms
) noexcept nogil:
    """Each component's log of weight times density; -DBL_MAX where the distance overflows."""
    cdef f64v[BLOCK] whitened, squares
    cdef Py_ssize_t component, half, place, i, v
    cdef const double* factor
    for component in range(shape.k):
        factor = factors + component * shape.stride
        centre(tile, factor + 1, shape.d, offsets)
        for half in range(VECTORS // BLOCK):
            place = half * BLOCK * LANES
            for v in range(BLOCK):
                squares[v] = splat(0.0)
            for i in range(shape.d):
                whiten_column(shape, factor, offsets + place, i, whitened)
                for v in range(BLOCK):
                    squares[v] = squares[v] + whitened[v] * whitened[v]
            for v in range(BLOCK):
                store(
                    terms + component * TILE + place + v * LANES,
                    vmax(splat(factor[0]) - squares[v] * 0.5, splat(-DBL_MAX)),
                )


cdef inline void sum_terms(
    Py_ssize_t k, double* terms, double least_power, double* log_density, double* totals
) noexcept nogil:
    """Log-sum-exp. Afterwards `terms / totals` are the components' shares of each row.

    A term below 2**least_power of the largest counts as 0.
    """
    cdef Py_ssize_t component, place, v
    cdef f64v top, total, power
    for v in range(VECTORS):
        place = v * LANES
        top, total = load(terms + place), splat(0.0)
        if k == 1:
            store(log_density + place, top)
            store(terms + place, splat(1.0))
            store(totals + place, splat(1.0))
            continue
        for component in range(1, k):
            top = vmax(top, load(terms + component * TILE + place))
        for component in range(k):
            power = (load(terms + component * TILE + place) - top) * splat(M_LOG2E)
            power = where_le(splat(least_power), power, vexp2(power, 9), splat(0.0))
            store(terms + component * TILE + place, power)
            total = total + power
        store(log_density + place, top + vlog2(total) * splat(M_LN2))
        store(totals + place, total)
