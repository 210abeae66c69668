# The bin of each value of a strip of rows: by arithmetic on even axes, else by bisection.
from libc.stdint cimport int64_t, uint64_t

from lanes cimport (
    ALL_LANES, LANES, bits_le, f64v, load, lowest_bit, prefetch, splat, store, u64v, vabs, vmax,
    vmin, where_le,
)


cdef extern from *:
    """
    #define OUTSIDE ((int64_t)1 << 40)  /* a bin beyond any table; millions of them add safely */
    #define ROUNDER 6755399441055744.0  /* adding 1.5 * 2**52 leaves an integer in the low bits */
    """
    const int64_t OUTSIDE
    const double ROUNDER


cdef struct Axis:
    const double* edges
    int64_t bins, stride
    bint is_even


cdef struct Grid:
    # A period holds whole rows and whole vectors, so each of its places is one column.
    Py_ssize_t d, period, strip_rows
    int64_t n_cells
    bint is_even
    Axis* axes
    double* low
    double* inverse_width
    double* slack  # a position farther than this from an integer is surely in its bin
    double* bins
    double* stride


cdef inline int64_t beside_edge(const Axis* axis, double x, int64_t edge) noexcept nogil:
    """The bin of a value that is less than one bin from an edge; the last edge is inside."""
    cdef int64_t index = edge - (x < axis.edges[edge] or x == axis.edges[axis.bins])
    return index * axis.stride if <uint64_t>index < <uint64_t>axis.bins else OUTSIDE


cdef inline void search_column(
    const Axis* axis, const double* values, Py_ssize_t rows, Py_ssize_t d, int64_t* bins
) noexcept nogil:
    """Bisection of all rows in step, so that no branch depends on the data."""
    cdef const double* edges = axis.edges
    cdef int64_t length = axis.bins, half
    cdef Py_ssize_t i
    for i in range(rows):
        bins[i * d] = 0
    while length > 1:
        half = length // 2
        for i in range(rows):
            bins[i * d] += half * (values[i * d] >= edges[bins[i * d] + half])
        length -= half
    for i in range(rows):
        if edges[0] <= values[i * d] <= edges[axis.bins]:
            bins[i * d] *= axis.stride
        else:
            bins[i * d] = OUTSIDE


cdef inline bint locate_periods(
    const Grid* grid, const double* values, Py_ssize_t count, Py_ssize_t d, int64_t* bins
) noexcept nogil:
    cdef f64v zeros = splat(0.0), x, position, nearest, index, n_bins
    cdef Py_ssize_t vector, place, start, lane, _
    cdef unsigned doubtful
    cdef const double* constants = grid.low
    cdef Py_ssize_t period = d * LANES
    cdef const Axis* axes = grid.axes
    start = 0
    for _ in range(count):
        for vector in range(d):
            place = vector * LANES
            x, n_bins = load(values + start), load(constants + 3 * period + place)
            prefetch(values + start + 512)  # counting would otherwise leave memory idle
            zeros = zeros + (x - x)
            position = (x - load(constants + place)) * load(constants + period + place)
            position = vmin(vmax(position, splat(-0.5)), n_bins + 0.5)
            nearest = (position + splat(ROUNDER)) - splat(ROUNDER)
            index = where_le(nearest, position, nearest, nearest - 1.0)
            index = where_le(
                vabs(position + position - n_bins), n_bins,
                index * load(constants + 4 * period + place), splat(<double>OUTSIDE))
            store(
                <double*>(bins + start),
                <f64v>(<u64v>(index + splat(ROUNDER)) - <u64v>splat(ROUNDER)))
            doubtful = bits_le(vabs(position - nearest), load(constants + 2 * period + place))
            while doubtful:
                lane = lowest_bit(doubtful)
                bins[start + lane] = beside_edge(
                    axes + (place + lane) % d, values[start + lane],
                    <int64_t>(
                        (values[start + lane] - constants[place + lane])
                        * constants[period + place + lane] + 0.5))
                doubtful &= doubtful - 1
            start += LANES
    return bits_le(zeros, zeros) == ALL_LANES


cdef inline bint locate(
    const Grid* grid, const double* values, Py_ssize_t rows, Py_ssize_t d, int64_t* bins
) noexcept nogil:
    """Each value's bin times its axis's stride, or OUTSIDE. False if a value is not finite."""
    cdef Py_ssize_t whole = rows - rows % LANES, column, first, i
    cdef bint finite = locate_periods(grid, values, rows // LANES, d, bins)
    for i in range(whole * d, rows * d):
        finite &= values[i] - values[i] == 0.0
    if grid.is_even and whole == rows:
        return finite
    for column in range(d):
        first = whole if grid.axes[column].is_even else 0
        search_column(
            grid.axes + column, values + first * d + column, rows - first, d,
            bins + first * d + column)
    return finite
