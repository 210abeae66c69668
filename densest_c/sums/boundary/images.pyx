"""The method of images, for kernel sums on bounded and periodic columns.

Copies of a column's interval tile the real line; the interval itself has index 0. Each copy holds
one *image* of a point: shifted if the column is periodic, and otherwise mirrored in every copy with
an odd index. The sum at a query is the plain sum added over all its images. An image can matter
only if it is near the samples' bounding box, and its *gap* in a column is its distance to that box
in standard deviations of the kernel.
"""
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, M_LN2, exp, fabs, fmod, log
from libc.stdint cimport int8_t, int64_t
from libc.string cimport memcpy

from lanes cimport LANES, f64v, load, splat, store, vmax, vmin, where_le

import numpy as np


cdef enum:
    STRIP = 512  # queries that are screened at a time
    MAX_FAST_COLUMNS = 2  # up to this many columns with images, the usual query has a quick path

# The rows of a table with one column for each column of the data.
cdef enum:
    LOW, HIGH, PERIOD  # a period of 0 means none
    BOX_LOW, BOX_HIGH  # the samples' range
    INVERSE_STD  # one over the kernel's standard deviation


cdef struct ImageSearch:
    const double* table
    const double* query
    const int64_t* columns  # those that have images
    Py_ssize_t d, n_columns
    double max_sq_gap
    double* point
    int8_t* sign
    double* images
    int8_t* signs
    Py_ssize_t count, stop, steps_left


cdef inline double image_of(
    double x, Py_ssize_t index, double low, double high, double period
) noexcept nogil:
    """The image of x in the copy of the interval that has this index."""
    if period > 0.0:
        return x + index * period
    if index % 2 == 0:
        return x + index * (high - low) if index else x
    if index < 0:
        return low - (x - low) + ((index + 1) * (high - low) if index < -1 else 0.0)
    return high + (high - x) + ((index - 1) * (high - low) if index > 1 else 0.0)


cdef bint list_images(
    ImageSearch* search, Py_ssize_t depth, double budget, bint moved
) noexcept nogil:
    """List the query's images in the columns from `depth` on; return False if they are too many.

    An image is listed if each squared gap is at most `max_sq_gap`, and their sum at most `budget`.
    `moved` says that an earlier column is outside the interval; the query itself is not listed.
    """
    cdef Py_ssize_t d = search.d, j = search.columns[depth], index, side, step, i
    cdef const double* table = search.table + j
    cdef double low = table[LOW * d], high = table[HIGH * d], period = table[PERIOD * d]
    cdef double x, before, beyond, gap, allowed = min(budget, search.max_sq_gap)
    for side in range(2):
        index, step = -side, 1 - 2 * side
        while index == 0 or high - low < INFINITY or (
            index == step and fabs(low if side else high) < INFINITY
        ):
            search.steps_left -= 1
            if search.steps_left < 0:
                return False
            x = image_of(search.query[j], index, low, high, period)
            before, beyond = table[BOX_LOW * d] - x, x - table[BOX_HIGH * d]
            gap = max(before, beyond, 0.0) * table[INVERSE_STD * d]
            if gap * gap <= allowed:
                search.point[j] = x
                search.sign[j] = -1 if period == 0.0 and index % 2 else 1
                if depth + 1 < search.n_columns:
                    if not list_images(search, depth + 1, budget - gap * gap, moved or index != 0):
                        return False
                elif moved or index != 0:
                    if search.count == search.stop:
                        return False
                    for i in range(d):
                        search.images[search.count * d + i] = search.point[i]
                        search.signs[search.count * d + i] = search.sign[i]
                    search.count += 1
            elif (before if side else beyond) > 0.0:
                break
            index += step
    return True


cdef struct NearestImages:
    # For each column with images and each query of a strip: the nearest image, and its squared gap.
    double[MAX_FAST_COLUMNS][STRIP] coordinates, gaps


cdef inline void find_nearest_images(
    const ImageSearch* search, Py_ssize_t k, const double* queries, Py_ssize_t size,
    double* gaps, double* second_gaps, NearestImages* nearest,
) noexcept nogil:
    """Find each query's nearest image in the k-th column that has images.

    `gaps` is lowered to its squared gap, and `second_gaps` to a lower bound for all other images.
    """
    cdef Py_ssize_t d = search.d, j = search.columns[k]
    cdef Py_ssize_t slot = min(k, <Py_ssize_t>MAX_FAST_COLUMNS - 1), i
    cdef const double* table = search.table + j
    cdef double low = table[LOW * d], high = table[HIGH * d], period = table[PERIOD * d]
    cdef double box_low = table[BOX_LOW * d], box_high = table[BOX_HIGH * d]
    cdef double inverse_std = table[INVERSE_STD * d]
    # The nearest images are x - left below the box, and right - x above it; for a period, reversed.
    cdef double left = box_high - period if period else low - (box_low - low)
    cdef double right = box_low + period if period else high + (high - box_high)
    # Only if the box is inside the interval are all other images farther than those two.
    cdef bint is_inside = low <= box_low and box_high <= high
    cdef double[STRIP] values
    cdef f64v x, below, above, edge, gap
    for i in range(size):
        values[i] = queries[i * d + j]
    for i in range((size + LANES - 1) // LANES):
        x = load(values + i * LANES)
        below, above = x - left, right - x
        if period:
            x = x + where_le(below, above, splat(period), splat(-period))
        else:
            edge = where_le(below, above, splat(low), splat(high))
            x = edge + (edge - x)
        store(nearest.coordinates[slot] + i * LANES, x)
        gap = vmax(vmin(below, above), splat(0.0)) * inverse_std
        store(nearest.gaps[slot] + i * LANES, gap * gap)
        store(gaps + i * LANES, vmin(load(gaps + i * LANES), gap * gap))
        gap = vmax(vmax(below, above), splat(0.0)) * inverse_std if is_inside else splat(0.0)
        store(second_gaps + i * LANES, vmin(load(second_gaps + i * LANES), gap * gap))


cdef inline void list_nearest(
    ImageSearch* shared, const NearestImages* nearest, Py_ssize_t i, double budget, Py_ssize_t d
) noexcept nogil:
    """`list_images` for a query that has at most one image in range in each column."""
    cdef ImageSearch search = shared[0]
    cdef Py_ssize_t moved, k, j
    cdef double total, largest
    for moved in range(1, 1 << search.n_columns):
        total = largest = 0.0
        for j in range(d):
            search.images[search.count * d + j] = search.query[j]
            search.signs[search.count * d + j] = 1
        for k in range(MAX_FAST_COLUMNS):
            if moved >> k & 1:
                j = search.columns[k]
                search.images[search.count * d + j] = nearest.coordinates[k][i]
                search.signs[search.count * d + j] = 1 if search.table[PERIOD * d + j] else -1
                total, largest = total + nearest.gaps[k][i], max(largest, nearest.gaps[k][i])
        search.count += (total <= budget) & (largest <= search.max_sq_gap)
    shared.count = search.count


cdef inline double log_lower_bound(double value) noexcept nogil:
    """log(value), rounded down to a multiple of log 2, for a normal number."""
    cdef int64_t bits
    memcpy(&bits, &value, 8)
    return (<int>(bits >> 52 & 2047) - 1023) * M_LN2


def find(
    const double[:, ::1] queries, const double[::1] values, bint is_log, double log_scale,
    Py_ssize_t start, const double[:, ::1] table, const int64_t[::1] columns,
    (double, double, double, double, double) reach, Py_ssize_t capacity, Py_ssize_t limit,
):
    """The images, but for the queries themselves, of as many rows from `start` on as fit.

    `values` are exp(log_scale) S, or their logarithms, for the kernel sums S at the queries.
    `reach` is (ceiling, a, b, c, stretch). With t = ceiling - log S, an image is listed if its
    gaps to the box, in standard deviations, have squares of at most a + b t + c t² each, and
    `stretch` times that in sum.

    Gives the images, their signs (-1 where mirrored), their rows, lower bounds on log(S / the
    row's count of images), the next row, and whether that row has more images than `limit`.
    """
    cdef Py_ssize_t m = queries.shape[0], d = queries.shape[1], row = start, size, i, j, k, first
    cdef Py_ssize_t n_near
    image_array, sign_array = np.empty((capacity + 1, d)), np.empty((capacity + 1, d), np.int8)
    row_array, floor_array = np.empty(capacity, np.int64), np.empty(capacity)
    cdef double[:, ::1] images = image_array
    cdef int8_t[:, ::1] signs = sign_array
    cdef int64_t[::1] query_rows = row_array
    cdef double[::1] log_floors = floor_array
    cdef double[STRIP] log_sums, max_sq_gaps, gaps, second_gaps
    cdef NearestImages nearest
    cdef int[STRIP] near
    cdef double t, x
    cdef bint fits = True, too_many = False
    cdef ImageSearch search
    search.table, search.columns = &table[0, 0], &columns[0]
    search.d, search.n_columns, search.count = d, columns.shape[0], 0
    search.images, search.signs = &images[0, 0], &signs[0, 0]
    search.point, search.sign = &images[capacity, 0], &signs[capacity, 0]
    signs[capacity, :] = 1
    with nogil:
        while fits and row < m:
            start, size = row, min(<Py_ssize_t>STRIP, m - row)
            for i in range(size):
                x = values[start + i]
                log_sums[i] = max((x if is_log else log_lower_bound(x)) - log_scale, -DBL_MAX)
                t = max(reach[0] - log_sums[i], 0.0)
                max_sq_gaps[i] = min(reach[1] + t * (reach[2] + t * reach[3]), DBL_MAX)
                gaps[i] = INFINITY
                second_gaps[i] = INFINITY if columns.shape[0] <= MAX_FAST_COLUMNS else 0.0
            for k in range(columns.shape[0]):
                find_nearest_images(
                    &search, k, &queries[start, 0], size, gaps, second_gaps, &nearest)
            n_near = 0
            for i in range(size):
                near[n_near] = i
                n_near += gaps[i] <= max_sq_gaps[i]
            row = start + size
            for k in range(n_near):
                i, first = near[k], search.count
                search.query, search.max_sq_gap = &queries[start + i, 0], max_sq_gaps[i]
                search.stop = min(capacity, first + limit)
                search.steps_left = 4 * limit * search.n_columns
                if (
                    second_gaps[i] > max_sq_gaps[i]
                    and first + (1 << MAX_FAST_COLUMNS) <= search.stop
                ):
                    if d == 1:  # a constant width unrolls the copies
                        list_nearest(&search, &nearest, i, max_sq_gaps[i] * reach[4], 1)
                    elif d == 2:
                        list_nearest(&search, &nearest, i, max_sq_gaps[i] * reach[4], 2)
                    else:
                        list_nearest(&search, &nearest, i, max_sq_gaps[i] * reach[4], d)
                    # Written past the count, so that no branch depends on it.
                    x = log_sums[i] - log_lower_bound(2 * (search.count - first) - 1)
                    for j in range(first, first + (1 << MAX_FAST_COLUMNS)):
                        query_rows[j], log_floors[j] = start + i, x
                    continue
                for j in range(d):
                    search.point[j] = search.query[j]
                fits = list_images(&search, 0, max_sq_gaps[i] * reach[4], False)
                if not fits:
                    too_many = search.steps_left < 0 or search.count == first + limit
                    row, search.count = start + i, first
                    break
                for j in range(first, search.count):
                    query_rows[j] = start + i
                    log_floors[j] = log_sums[i] - log_lower_bound(2 * (search.count - first) - 1)
    size = search.count
    return (
        image_array[:size], sign_array[:size], row_array[:size], floor_array[:size], row, too_many
    )


def add(double[::1] totals, const int64_t[::1] owners, const double[::1] terms, bint is_log):
    """Add each term to the total of its row, as logarithms if `is_log`. Rows come in runs."""
    cdef Py_ssize_t start = 0, stop, i, row
    cdef double largest, total
    with nogil:
        if not is_log:
            for i in range(owners.shape[0]):
                totals[owners[i]] += terms[i]
        else:
            while start < owners.shape[0]:
                row, stop = owners[start], start
                largest = totals[row]
                while stop < owners.shape[0] and owners[stop] == row:
                    largest = max(largest, terms[stop])
                    stop += 1
                if largest > -INFINITY:
                    total = 1.0 if totals[row] == largest else exp(totals[row] - largest)
                    for i in range(start, stop):
                        total += exp(terms[i] - largest)
                    totals[row] = largest + log(total)
                start = stop


def fold(double[:, ::1] points, const double[:, ::1] table, int8_t[:, ::1] signs):
    """Replace points by their images inside the intervals; -1 in `signs`, if any, marks a mirror.

    `table` needs only its first three rows. Points that are inside keep every bit.
    """
    cdef Py_ssize_t i, j
    cdef double low, high, period, cycle, x
    cdef bint mirrored
    with nogil:
        for j in range(points.shape[1]):
            low, high, period = table[LOW, j], table[HIGH, j], table[PERIOD, j]
            if not (low > -INFINITY or high < INFINITY):
                continue
            cycle = period if period else 2 * (high - low)
            for i in range(points.shape[0]):
                x = points[i, j]
                if x < low - cycle / 2 or x > high + cycle / 2:
                    x = low + fmod(fmod(x, cycle) - fmod(low, cycle), cycle)  # fmod is exact
                    x += cycle if x < low else 0.0
                if period:
                    x += period * (<int>(x < low) - <int>(x >= high))
                    points[i, j] = x if low <= x < high else low
                elif x < low or x > high or x != points[i, j]:
                    mirrored = x < low or x > high
                    if mirrored:
                        x = low + (low - x) if x < low else high - (x - high)
                    points[i, j] = min(max(x, low), high)
                    if mirrored and signs is not None:
                        signs[i, j] = -1
