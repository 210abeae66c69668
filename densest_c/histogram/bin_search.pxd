# Finds the bin of each value in a strip of rows: by arithmetic on a uniform axis, and by bisection
# on any other. Either way the result is exactly what comparing with the edges gives.
#
# Rows are read as they lie in memory, in *groups* of LANES rows, which are d vectors. So a given
# lane of a group's given vector always holds the same column.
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
    const double* edges  # bins + 1, increasing
    int64_t bins
    int64_t stride  # between its bins in a dense table; 1 for a sparse one
    bint is_uniform  # its bins are equal enough for arithmetic to find them


cdef struct LaneAxes:
    # For one vector of a group: the axis that each lane's value belongs to.
    double[LANES] low, inverse_width, bins, stride
    # (x - low) * inverse_width is surely in x's bin if it is farther than this from an integer.
    double[LANES] edge_tolerance


cdef struct BinGrid:
    Py_ssize_t d
    Py_ssize_t strip_rows  # rows that are located at a time; a multiple of LANES
    int64_t n_cells  # of a dense table
    bint is_uniform  # all axes are
    Axis* axes  # (d,)
    LaneAxes* lane_axes  # (d,)


cdef inline int64_t beside_edge(const Axis* axis, double x, int64_t edge) noexcept nogil:
    """The bin (times the stride) of a value less than one bin from this edge, or OUTSIDE.

    A bin includes its lower edge, and the last bin its upper edge too.
    """
    cdef int64_t index = edge - (x < axis.edges[edge] or x == axis.edges[axis.bins])
    return index * axis.stride if <uint64_t>index < <uint64_t>axis.bins else OUTSIDE


cdef inline void search_column(
    const Axis* axis, const double* values, Py_ssize_t rows, Py_ssize_t d, int64_t* bins
) noexcept nogil:
    """Find the bins of one column by bisection, all rows in step so that no branch depends on them.
    """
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


cdef inline bint locate_groups(
    const BinGrid* grid, const double* values, Py_ssize_t count, Py_ssize_t d, int64_t* bins
) noexcept nogil:
    """Find the bins of `count` groups by arithmetic, and return whether all values are finite.

    The results for an axis that is not uniform are arbitrary.
    """
    cdef f64v nan_flags = splat(0.0), x, position, nearest, index, n_bins
    cdef Py_ssize_t vector, start, lane, _
    cdef unsigned near_edge
    cdef const LaneAxes* lane_axes = grid.lane_axes
    cdef const LaneAxes* axis
    cdef const Axis* axes = grid.axes
    start = 0
    for _ in range(count):
        for vector in range(d):
            axis = lane_axes + vector
            x, n_bins = load(values + start), load(axis.bins)
            prefetch(values + start + 512)  # the next strip loads while this one is counted
            nan_flags = nan_flags + (x - x)
            position = (x - load(axis.low)) * load(axis.inverse_width)
            position = vmin(vmax(position, splat(-0.5)), n_bins + 0.5)
            nearest = (position + splat(ROUNDER)) - splat(ROUNDER)
            index = where_le(nearest, position, nearest, nearest - 1.0)
            index = where_le(
                vabs(position + position - n_bins), n_bins,
                index * load(axis.stride), splat(<double>OUTSIDE))
            store(
                <double*>(bins + start),
                <f64v>(<u64v>(index + splat(ROUNDER)) - <u64v>splat(ROUNDER)))
            near_edge = bits_le(vabs(position - nearest), load(axis.edge_tolerance))
            while near_edge:
                lane = lowest_bit(near_edge)
                bins[start + lane] = beside_edge(
                    axes + (vector * LANES + lane) % d, values[start + lane],
                    <int64_t>(
                        (values[start + lane] - axis.low[lane]) * axis.inverse_width[lane] + 0.5))
                near_edge &= near_edge - 1
            start += LANES
    return bits_le(nan_flags, nan_flags) == ALL_LANES


cdef inline bint locate(
    const BinGrid* grid, const double* values, Py_ssize_t rows, Py_ssize_t d, int64_t* bins
) noexcept nogil:
    """Write each value's bin times its axis's stride, or OUTSIDE. False if a value is not finite.
    """
    cdef Py_ssize_t grouped_rows = rows - rows % LANES, column, first, i
    cdef bint finite = locate_groups(grid, values, rows // LANES, d, bins)
    for i in range(grouped_rows * d, rows * d):
        finite &= values[i] - values[i] == 0.0
    if grid.is_uniform and grouped_rows == rows:
        return finite
    for column in range(d):
        first = grouped_rows if grid.axes[column].is_uniform else 0
        search_column(
            grid.axes + column, values + first * d + column, rows - first, d,
            bins + first * d + column)
    return finite
