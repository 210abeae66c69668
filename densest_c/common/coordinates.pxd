# Turns rows of data into whitened columns, the layout that the vector loops read.
#
# Whitened coordinates are A (x - centre), for a lower-triangular A that gives the kernel unit
# scale. In a column-major buffer, column j starts at `j * stride`.
from libc.stdint cimport int64_t

from checks cimport matrix_data
from lanes cimport (
    LANES, f64v, first_lanes, load, max_of, min_of, prefetch, splat, store, sum_of, vmax, vmin,
    where_bits,
)


cdef struct Whitening:
    const double* matrix  # A: lower triangular; NULL for none
    Py_ssize_t stride  # between its rows; 0 where `matrix` holds the diagonal alone
    bint diagonal


cdef inline Whitening whitening_of(const double[:, ::1] matrix, Py_ssize_t d) except *:
    """View a `(d, d)` matrix, or a diagonal as `(1, d)`. It must outlive the result."""
    cdef Whitening whitening
    cdef Py_ssize_t rows = 1 if matrix is not None and matrix.shape[0] == 1 else d, j, k
    whitening.matrix = matrix_data("whitening", matrix, rows, d)
    whitening.stride, whitening.diagonal = 0 if rows == 1 else d, True
    for j in range(rows):
        for k in range(j):
            if matrix[j, k] != 0.0:
                whitening.diagonal = False
                return whitening
    return whitening


cdef inline Py_ssize_t first_column(Whitening whitening, Py_ssize_t j) noexcept nogil:
    """Row j is 0 before this column, and after column j."""
    return j if whitening.diagonal else 0


cdef inline double entry(Whitening whitening, Py_ssize_t j, Py_ssize_t k) noexcept nogil:
    """For k from `first_column` to j."""
    return whitening.matrix[j * whitening.stride + k]


cdef inline void transpose_by_row(
    const double* rows, Py_ssize_t count, Py_ssize_t d, double* columns, Py_ssize_t stride
) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(count):
        for j in range(d):
            columns[j * stride + i] = rows[i * d + j]


cdef inline void transpose(
    const double* rows, Py_ssize_t count, Py_ssize_t d, double* columns, Py_ssize_t stride
) noexcept nogil:
    """Copy `count` rows of d numbers into column-major `columns`."""
    cdef Py_ssize_t i, j
    # With a constant width the compiler shuffles whole vectors.
    if d == 1:
        transpose_by_row(rows, count, 1, columns, stride)
    elif d == 2:
        transpose_by_row(rows, count, 2, columns, stride)
    elif d == 3:
        transpose_by_row(rows, count, 3, columns, stride)
    else:
        for j in range(d):
            for i in range(count):
                columns[j * stride + i] = rows[i * d + j]


cdef inline void gather_columns(
    const double* table, const int64_t* rows, Py_ssize_t count, Py_ssize_t d,
    double* columns, Py_ssize_t stride,
) noexcept nogil:
    """Copy the chosen rows of `table` into `columns`. The last is repeated to fill its vector."""
    cdef Py_ssize_t i, j
    for i in range(count):
        prefetch(table + rows[i] * d)
    for j in range(d):
        for i in range(count):
            columns[j * stride + i] = table[rows[i] * d + j]
        for i in range(count, (count + LANES - 1) // LANES * LANES):
            columns[j * stride + i] = columns[j * stride + count - 1]


cdef inline f64v clamp_finite(f64v values) noexcept nogil:
    """Replace infinity and NaN by a finite number whose square still overflows."""
    return vmax(vmin(values, splat(1e308)), splat(-1e308))


cdef inline void whiten(
    Whitening whitening, const double* centre, const double* source, double* target,
    Py_ssize_t count, Py_ssize_t d, Py_ssize_t stride,
) noexcept nogil:
    """target = A (source - centre), for column-major buffers that are padded to whole vectors.

    Columns are computed last to first, so `target` may be `source`.
    """
    cdef Py_ssize_t j, k, v
    cdef f64v total
    for j in range(d - 1, -1, -1):
        for v in range((count + LANES - 1) // LANES):
            total = splat(0.0)
            for k in range(first_column(whitening, j), j + 1):
                total = total + entry(whitening, j, k) * (
                    load(source + k * stride + v * LANES) - centre[k])
            store(target + j * stride + v * LANES, clamp_finite(total))


cdef inline double range_and_mean(
    const double* column, Py_ssize_t size, double* low, double* high
) noexcept nogil:
    """Write a column's minimum to `low` and its maximum to `high`, and return its mean.

    Reads up to one vector past the column's end.
    """
    cdef Py_ssize_t n_full_vectors = size // LANES, v
    cdef f64v first = splat(column[0])
    cdef f64v values = where_bits(
        first_lanes(size % LANES), load(column + n_full_vectors * LANES), first)
    cdef f64v lowest = values, highest = values, total = values - first
    for v in range(n_full_vectors):
        values = load(column + v * LANES)
        lowest = vmin(lowest, values)
        highest = vmax(highest, values)
        total = total + (values - first)
    low[0] = min_of(lowest)
    high[0] = max_of(highest)
    return column[0] + sum_of(total) / size
