# A mixture over a tile of a table that has categories and missing cells.
#
# A component is a Gaussian with a full matrix, as in `gaussian_tiles.pxd`, followed by a number for
# each *slot*: a probability in a state, and its logarithm once factorised. A slot is one outcome of
# one category column, and a row's *codes* are its slots. Slot 0 has probability 1, and stands for a
# missing cell. A missing number is NaN.
#
# With precision matrix P, the missing cells M of a row have the conditional covariance P_MM⁻¹. If
# they are set to their conditional means, the row's density over that conditional's peak is the
# density of its other cells. So rows need not be grouped by what they lack.
from libc.math cimport M_LN2, M_PI, isnan, log
from libc.stdint cimport int64_t

from checks cimport check_at_least, check_range, integer_matrix_data
from gaussian_tiles cimport TILE, VECTORS, ComponentLayout, centre, load_tile, log_term
from lanes cimport LANES, add_to, f64v, load, splat, store, sum_of, vmax
from vector_math cimport vlog2
from workspace cimport Workspace, take, take_bytes


cdef struct TableCodes:
    const int64_t* codes  # (rows, n_columns)
    Py_ssize_t n_columns, n_slots


cdef struct TableBuffers:
    int64_t* codes  # a column for each category column
    double* is_missing  # d columns of 0 or 1
    int64_t* gaps  # for each vector, the columns in which some lane is missing; d places each
    int64_t* n_gaps  # for each vector
    f64v* covariance  # of one vector's gaps given its other cells: a lower triangle
    f64v* pulls  # P · offsets, at those gaps
    f64v* pivot_column


cdef inline ComponentLayout table_layout(Py_ssize_t k, Py_ssize_t d, Py_ssize_t stride) except *:
    check_at_least("The number of components", k, 1)
    check_at_least("The size of a component with slots", stride, 2 + d + d * d)
    return ComponentLayout(k, d, stride, False)


cdef inline Py_ssize_t first_slot(ComponentLayout layout) noexcept nogil:
    return 1 + layout.d + layout.d * layout.d


cdef inline TableCodes read_codes(
    const int64_t[:, ::1] codes, Py_ssize_t n_rows, ComponentLayout layout
) except *:
    cdef TableCodes result
    cdef Py_ssize_t i
    result.codes = integer_matrix_data("codes", codes, n_rows, -1)
    result.n_columns, result.n_slots = codes.shape[1], layout.stride - first_slot(layout)
    for i in range(n_rows * result.n_columns):
        check_range("A code", result.codes[i], 0, result.n_slots - 1)
    return result


cdef inline TableBuffers take_table_buffers(
    Workspace* workspace, Py_ssize_t d, Py_ssize_t n_code_columns
) noexcept nogil:
    cdef TableBuffers buffers
    buffers.codes = <int64_t*>take_bytes(workspace, n_code_columns * TILE * sizeof(int64_t))
    buffers.is_missing = take(workspace, d * TILE)
    buffers.gaps = <int64_t*>take_bytes(workspace, VECTORS * d * sizeof(int64_t))
    buffers.n_gaps = <int64_t*>take_bytes(workspace, VECTORS * sizeof(int64_t))
    buffers.covariance = <f64v*>take(workspace, d * d * LANES)
    buffers.pulls = <f64v*>take(workspace, d * LANES)
    buffers.pivot_column = <f64v*>take(workspace, d * LANES)
    return buffers


cdef inline void load_table_tile(
    const double* values, TableCodes table, Py_ssize_t first_row, Py_ssize_t rows, Py_ssize_t d,
    double* tile, TableBuffers buffers,
) noexcept nogil:
    """Like `load_tile`, with 0 for each missing number."""
    cdef Py_ssize_t i, j, v
    cdef bint has_gap
    if d:
        load_tile(values + first_row * d, rows, d, tile)
    for j in range(table.n_columns):
        for i in range(TILE):
            buffers.codes[j * TILE + i] = (
                table.codes[(first_row + i) * table.n_columns + j] if i < rows else 0)
    for v in range(VECTORS):
        buffers.n_gaps[v] = 0
        for j in range(d):
            has_gap = False
            for i in range(j * TILE + v * LANES, j * TILE + (v + 1) * LANES):
                buffers.is_missing[i] = isnan(tile[i]) != 0
                if buffers.is_missing[i]:
                    tile[i], has_gap = 0.0, True
            if has_gap:
                buffers.gaps[v * d + buffers.n_gaps[v]] = j
                buffers.n_gaps[v] += 1


cdef inline f64v invert_lanes(f64v* matrix, Py_ssize_t size, f64v* column) noexcept nogil:
    """Invert a positive definite matrix in each lane by sweeps; return log2 of its determinant."""
    cdef f64v log_determinant = splat(0.0), pivot, inverse, scaled
    cdef Py_ssize_t a, b, p
    for p in range(size):
        for a in range(size):
            column[a] = matrix[max(a, p) * size + min(a, p)]
        pivot = vmax(column[p], splat(1e-100))
        inverse = splat(1.0) / pivot
        log_determinant = log_determinant + vlog2(pivot)
        for a in range(size):
            if sum_of(column[a] * column[a]) == 0.0:  # independent, or never missing in one lane
                continue
            scaled = column[a] * inverse
            for b in range(a + 1):
                matrix[a * size + b] = matrix[a * size + b] - scaled * column[b]
        for a in range(size):
            matrix[max(a, p) * size + min(a, p)] = column[a] * inverse
        matrix[p * size + p] = -inverse
    for a in range(size):
        for b in range(a + 1):
            matrix[a * size + b] = -matrix[a * size + b]
    return log_determinant


cdef inline f64v fill_gaps(
    Py_ssize_t d, const double* precision, TableBuffers buffers, Py_ssize_t v, double* offsets
) noexcept nogil:
    """Set the missing offsets of vector v to their conditional means, and write their covariance.

    Returns minus the log of the conditional's peak. A lane in which a gap's cell is present has a
    row of the identity there.
    """
    cdef Py_ssize_t size = buffers.n_gaps[v], a, b, j
    cdef const int64_t* gaps = buffers.gaps + v * d
    cdef const double* is_missing = buffers.is_missing + v * LANES
    cdef double* cells = offsets + v * LANES
    cdef f64v* matrix = buffers.covariance
    cdef f64v n_missing = splat(0.0), mask, total
    for a in range(size):
        mask = load(is_missing + gaps[a] * TILE)
        store(cells + gaps[a] * TILE, load(cells + gaps[a] * TILE) * (splat(1.0) - mask))
        n_missing = n_missing + mask
    for a in range(size):
        mask, total = load(is_missing + gaps[a] * TILE), splat(0.0)
        for j in range(d):
            total = total + load(cells + j * TILE) * precision[gaps[a] * d + j]
        buffers.pulls[a] = total * mask
        for b in range(a + 1):
            matrix[a * size + b] = (
                mask * load(is_missing + gaps[b] * TILE) * precision[gaps[a] * d + gaps[b]])
        matrix[a * size + a] = matrix[a * size + a] + (splat(1.0) - mask)
    cdef f64v log_determinant = invert_lanes(matrix, size, buffers.pivot_column)
    for a in range(size):
        total = splat(0.0)
        for b in range(size):
            total = total - matrix[max(a, b) * size + min(a, b)] * buffers.pulls[b]
        add_to(cells + gaps[a] * TILE, total)
    return (n_missing * log(2.0 * M_PI) - log_determinant * M_LN2) * 0.5


cdef inline void table_log_term(
    ComponentLayout layout, Py_ssize_t n_code_columns, const double* component,
    const double* precision, const double* tile, TableBuffers buffers, double* offsets,
    double* term, Py_ssize_t column, double* variances,
) noexcept nogil:
    """The log of one factorised component's weight times its density, at the cells that are there.

    `offsets` is left filled in. Where the cell of `column` is missing, its conditional variance
    goes to `variances`; -1 asks for none.
    """
    cdef f64v[VECTORS] corrections
    cdef const double* log_probabilities = component + first_slot(layout)
    cdef Py_ssize_t a, i, j, v, size
    centre(tile, component + 1, layout.d, offsets)
    for v in range(VECTORS):
        size = buffers.n_gaps[v]
        corrections[v] = fill_gaps(layout.d, precision, buffers, v, offsets) if size else splat(0.0)
        for a in range(size):
            if buffers.gaps[v * layout.d + a] == column:
                store(variances + v * LANES, buffers.covariance[a * size + a])
    log_term(layout, component, offsets, term)
    for v in range(VECTORS):
        add_to(term + v * LANES, corrections[v])
    for j in range(n_code_columns):
        for i in range(TILE):
            term[i] += log_probabilities[buffers.codes[j * TILE + i]]
