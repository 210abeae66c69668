# The log-density of a Gaussian mixture over a *tile* of TILE rows, one row in each SIMD lane.
#
# A tile is column-major: TILE values of the first column, then TILE of the second, and so on. A
# component is *factorised* when it is stored as the log of its weighted peak density, its mean, and
# its whitening matrix A, the inverse of its covariance's Cholesky factor.
from libc.float cimport DBL_MAX
from libc.math cimport M_LN2, M_LOG2E

from checks cimport check_at_least, check_equal
from coordinates cimport transpose
from lanes cimport LANES, f64v, load, splat, store, vmax, where_le
from vector_math cimport vexp2, vlog2
from workspace cimport Workspace, take


cdef enum:
    UNROLL = 8  # vectors that are summed in registers at once
    VECTORS = 2 * UNROLL  # in a column of a tile
    TILE = VECTORS * LANES


cdef struct ComponentLayout:
    # A mixture is k components of `stride` numbers each: a scalar, a vector of d, and then a
    # (d, d) matrix of which the lower triangle counts, or only its diagonal.
    Py_ssize_t k, d, stride
    bint diagonal


cdef inline ComponentLayout layout_of(Py_ssize_t k, Py_ssize_t d, Py_ssize_t stride) except *:
    check_at_least("The number of components", k, 1)
    check_at_least("The number of columns", d, 1)
    if stride != 1 + 2 * d:
        check_equal("The size of a component with a full matrix", stride, 1 + d + d * d)
    return ComponentLayout(k, d, stride, stride == 1 + 2 * d)


cdef struct TileBuffers:
    double* tile  # d columns
    double* offsets  # d columns: the tile less a component's mean
    double* terms  # k columns
    double* totals  # one column
    double* log_density  # one column


cdef inline TileBuffers take_tile_buffers(
    Workspace* workspace, ComponentLayout layout
) noexcept nogil:
    cdef TileBuffers buffers
    buffers.tile = take(workspace, layout.d * TILE)
    buffers.offsets = take(workspace, layout.d * TILE)
    buffers.terms = take(workspace, layout.k * TILE)
    buffers.totals = take(workspace, TILE)
    buffers.log_density = take(workspace, TILE)
    return buffers


cdef inline void load_tile(
    const double* rows, Py_ssize_t count, Py_ssize_t d, double* tile
) noexcept nogil:
    """Transpose `count` rows into a tile, and pad it with the first row."""
    cdef Py_ssize_t i, j
    transpose(rows, count, d, tile, TILE)
    if count < TILE:
        for j in range(d):
            for i in range(count, TILE):
                tile[j * TILE + i] = rows[j]


cdef inline void centre(
    const double* tile, const double* mean, Py_ssize_t d, double* offsets
) noexcept nogil:
    """offsets = tile - mean."""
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
    """total = Σ_j coefficients[j * step] · columns[j], for UNROLL vectors and count >= 1 columns.
    """
    cdef Py_ssize_t j, v
    cdef f64v coefficient = splat(coefficients[0])
    for v in range(UNROLL):
        total[v] = coefficient * load(columns + v * LANES)
    for j in range(1, count):
        coefficient = splat(coefficients[j * step])
        for v in range(UNROLL):
            total[v] = total[v] + coefficient * load(columns + j * TILE + v * LANES)


cdef inline void whiten_column(
    ComponentLayout layout, const double* gaussian, const double* offsets, Py_ssize_t i,
    f64v* vectors,
) noexcept nogil:
    """UNROLL vectors of column i of A · offsets, for one factorised component."""
    cdef const double* whitening = gaussian + 1 + layout.d
    if layout.diagonal:
        combine(offsets + i * TILE, whitening + i, 1, 1, vectors)
    else:
        combine(offsets, whitening + i * layout.d, 1, i + 1, vectors)


cdef inline void log_term(
    ComponentLayout layout, const double* gaussian, const double* offsets, double* term
) noexcept nogil:
    """The log of one component's weight times its density; -DBL_MAX if the distance overflows."""
    cdef f64v[UNROLL] whitened, squares
    cdef Py_ssize_t half, offset, i, v
    for half in range(VECTORS // UNROLL):
        offset = half * UNROLL * LANES
        for v in range(UNROLL):
            squares[v] = splat(0.0)
        for i in range(layout.d):
            whiten_column(layout, gaussian, offsets + offset, i, whitened)
            for v in range(UNROLL):
                squares[v] = squares[v] + whitened[v] * whitened[v]
        for v in range(UNROLL):
            store(
                term + offset + v * LANES,
                vmax(splat(gaussian[0]) - squares[v] * 0.5, splat(-DBL_MAX)),
            )


cdef inline void log_terms(
    ComponentLayout layout, const double* factorised, const double* tile, double* offsets,
    double* terms,
) noexcept nogil:
    """Write each component's `log_term` to a column of `terms`. `offsets` is scratch for d columns.
    """
    cdef Py_ssize_t component
    cdef const double* gaussian
    for component in range(layout.k):
        gaussian = factorised + component * layout.stride
        centre(tile, gaussian + 1, layout.d, offsets)
        log_term(layout, gaussian, offsets, terms + component * TILE)


cdef inline void sum_terms(
    Py_ssize_t k, double* terms, double min_exponent, double* log_density, double* totals
) noexcept nogil:
    """Log-sum-exp over the k columns of `terms`, into `log_density`.

    Afterwards `terms / totals` are the responsibilities. A term below 2**min_exponent of the
    largest counts as 0.
    """
    cdef Py_ssize_t component, offset, v
    cdef f64v largest, total, power
    for v in range(VECTORS):
        offset = v * LANES
        largest, total = load(terms + offset), splat(0.0)
        if k == 1:
            store(log_density + offset, largest)
            store(terms + offset, splat(1.0))
            store(totals + offset, splat(1.0))
            continue
        for component in range(1, k):
            largest = vmax(largest, load(terms + component * TILE + offset))
        for component in range(k):
            power = (load(terms + component * TILE + offset) - largest) * splat(M_LOG2E)
            power = where_le(splat(min_exponent), power, vexp2(power, 9), splat(0.0))
            store(terms + component * TILE + offset, power)
            total = total + power
        store(log_density + offset, largest + vlog2(total) * splat(M_LN2))
        store(totals + offset, total)
