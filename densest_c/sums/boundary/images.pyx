"""The method of images, for kernel sums on bounded and periodic columns.

Copies of a column's interval tile the real line; the interval itself has index 0. Each copy holds
one *image* of a point: shifted if the column is periodic, and otherwise mirrored in every copy with
an odd index. The sum at a query is the plain sum added over all its images. An image can matter
only if it is near the samples' bounding box, and its *gap* in a column is its distance to that box
in standard deviations of the kernel.
"""
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, M_LN2, exp, fabs, fmod, log
from libc.stdint cimport INT32_MAX, int8_t, int64_t
from libc.string cimport memcpy

from checks cimport (
    ANY, check_at_least, check_axis, check_given, check_range, index_data, integer_data,
    matrix_data, vector_data,
)
from intervals cimport Intervals, read_intervals
from lanes cimport LANES, f64v, load, splat, store, vmax, vmin, where_le

import numpy as np

from densest._compiled.records import ImageBatch


cdef enum:
    STRIP = 512  # queries whose nearest images are found at a time
    MAX_FAST_COLUMNS = 2  # up to this many columns with images, `list_nearest` can be used


cdef struct ImageSearch:
    Intervals intervals
    const double* box_low  # (d,): the samples' bounding box
    const double* box_high
    const double* inverse_stds  # (d,): one over the kernel's standard deviation
    const int64_t* columns  # those that have images
    Py_ssize_t d, n_columns
    # The query in hand.
    const double* query
    double max_sq_gap  # in any one column
    double* point  # (d,): the image that is being built
    int8_t* sign  # (d,): -1 where that is mirrored, and otherwise 1
    Py_ssize_t stop  # the value of `count` that it may not pass
    Py_ssize_t steps_left  # bounds the work that it may take
    # The images of all queries so far.
    double* images  # (count, d)
    int8_t* signs
    Py_ssize_t count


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
    cdef double low = search.intervals.low[j], high = search.intervals.high[j]
    cdef double period = search.intervals.period[j]
    cdef double x, before, beyond, gap, allowed = min(budget, search.max_sq_gap)
    for side in range(2):  # copies 0, 1, 2, ... and then -1, -2, ...; an open side has none beyond
        index, step = -side, 1 - 2 * side
        while index == 0 or high - low < INFINITY or (
            index == step and fabs(low if side else high) < INFINITY
        ):
            search.steps_left -= 1
            if search.steps_left < 0:
                return False
            x = image_of(search.query[j], index, low, high, period)
            before, beyond = search.box_low[j] - x, x - search.box_high[j]
            gap = max(before, beyond, 0.0) * search.inverse_stds[j]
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
    cdef double low = search.intervals.low[j], high = search.intervals.high[j]
    cdef double period = search.intervals.period[j]
    cdef double box_low = search.box_low[j], box_high = search.box_high[j]
    cdef double inverse_std = search.inverse_stds[j]
    # The nearest images are x - left below the box, and right - x above it; for a period, reversed.
    cdef double left = box_high - period if period else low - (box_low - low)
    cdef double right = box_low + period if period else high + (high - box_high)
    # Only if the box is inside the interval can the other images' gaps be bounded below.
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
        gap = vmax(below, above)
        if period:  # a second turn in the nearer direction can be closer than one in the other
            gap = vmin(gap, vmin(below, above) + period)
        gap = vmax(gap, splat(0.0)) * inverse_std if is_inside else splat(0.0)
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
                search.signs[search.count * d + j] = 1 if search.intervals.period[j] else -1
                total, largest = total + nearest.gaps[k][i], max(largest, nearest.gaps[k][i])
        search.count += (total <= budget) & (largest <= search.max_sq_gap)
    shared.count = search.count


cdef inline double log_lower_bound(double value) noexcept nogil:
    """log(value), rounded down to a multiple of log 2, for a normal number."""
    cdef int64_t bits
    memcpy(&bits, &value, 8)
    return (<int>(bits >> 52 & 2047) - 1023) * M_LN2


cdef struct ImageCutoff:  # see the Python record of this name
    double log_ceiling, constant, linear, quadratic, sum_factor


cdef struct Listing:
    # One call of `ImageFinder.find`.
    ImageSearch search
    Py_ssize_t capacity, limit  # on the number of images: of all queries, and of one
    int64_t* query_rows  # for each image
    double* log_floors
    bint hit_limit  # the query that did not fit has more images than the limit


cdef inline bint list_query(
    Listing* listing, const NearestImages* nearest, Py_ssize_t i, Py_ssize_t row, double log_sum,
    double budget, bint only_nearest,
) noexcept nogil:
    """List the images of `search.query`, number i of its strip. Return whether they fit.

    `only_nearest` says that each column has at most its nearest image in range.
    """
    cdef ImageSearch* search = &listing.search
    cdef Py_ssize_t d = search.d, first = search.count, j
    cdef double log_floor
    search.stop = min(listing.capacity, first + listing.limit)
    search.steps_left = 4 * listing.limit * search.n_columns
    if only_nearest and first + (1 << MAX_FAST_COLUMNS) <= search.stop:
        if d == 1:  # a constant width unrolls the copies
            list_nearest(search, nearest, i, budget, 1)
        elif d == 2:
            list_nearest(search, nearest, i, budget, 2)
        else:
            list_nearest(search, nearest, i, budget, d)
        # These are written past the count, so that no branch depends on it.
        log_floor = log_sum - log_lower_bound(2 * (search.count - first) - 1)
        for j in range(first, first + (1 << MAX_FAST_COLUMNS)):
            listing.query_rows[j], listing.log_floors[j] = row, log_floor
        return True
    for j in range(d):
        search.point[j] = search.query[j]
    if not list_images(search, 0, budget, False):
        listing.hit_limit = search.steps_left < 0 or search.count == first + listing.limit
        search.count = first
        return False
    for j in range(first, search.count):
        listing.query_rows[j] = row
        listing.log_floors[j] = log_sum - log_lower_bound(2 * (search.count - first) - 1)
    return True


cdef Py_ssize_t list_queries(
    Listing* listing, ImageCutoff cutoff, const double* queries, const double* values, bint is_log,
    double log_scale, Py_ssize_t start, Py_ssize_t m,
) noexcept nogil:
    """List the images of the queries from row `start` on; return the first row that won't fit."""
    cdef ImageSearch* search = &listing.search
    cdef double[STRIP] log_sums, max_sq_gaps, gaps, second_gaps
    cdef int[STRIP] near  # the queries of a strip that may have an image in range
    cdef NearestImages nearest
    cdef Py_ssize_t size, n_near, i, k
    cdef double t, value
    while start < m:
        size = min(<Py_ssize_t>STRIP, m - start)
        for i in range(size):
            value = values[start + i]
            log_sums[i] = max((value if is_log else log_lower_bound(value)) - log_scale, -DBL_MAX)
            t = max(cutoff.log_ceiling - log_sums[i], 0.0)
            max_sq_gaps[i] = min(
                cutoff.constant + t * (cutoff.linear + t * cutoff.quadratic), DBL_MAX)
            gaps[i] = INFINITY
            second_gaps[i] = INFINITY if search.n_columns <= MAX_FAST_COLUMNS else 0.0
        for k in range(search.n_columns):
            find_nearest_images(
                search, k, queries + start * search.d, size, gaps, second_gaps, &nearest)
        n_near = 0
        for i in range(size):
            near[n_near] = i
            n_near += gaps[i] <= max_sq_gaps[i]
        for k in range(n_near):
            i = near[k]
            search.query, search.max_sq_gap = queries + (start + i) * search.d, max_sq_gaps[i]
            if not list_query(
                listing, &nearest, i, start + i, log_sums[i], max_sq_gaps[i] * cutoff.sum_factor,
                second_gaps[i] > max_sq_gaps[i],
            ):
                return start + i
        start += size
    return m


cdef class ImageFinder:
    """Lists the images of queries that an `ImageCutoff` keeps.

    `intervals` are `Intervals`, and `columns` lists those that have images. `box` `(2, d)` is the
    samples' bounding box, and `inverse_stds` `(d,)` is one over the kernel's standard deviations.
    """

    cdef ImageSearch search
    cdef ImageCutoff cutoff
    cdef object owned  # keeps alive all that the search points to

    def __cinit__(
        self, intervals, const int64_t[::1] columns, const double[:, ::1] box,
        const double[::1] inverse_stds, cutoff,
    ):
        cdef ImageSearch* search = &self.search
        search.box_low, search.d = matrix_data("box", box, 2, ANY), box.shape[1]
        search.inverse_stds = vector_data("inverse_stds", inverse_stds, search.d)
        read_intervals(&search.intervals, intervals, search.d)
        search.columns = index_data("columns", columns, ANY, 0, search.d - 1)
        check_range("The number of columns with images", columns.shape[0], 1, search.d)
        search.box_high, search.n_columns = &box[1, 0], columns.shape[0]
        check_given("cutoff", cutoff is not None)
        self.cutoff = ImageCutoff(
            log_ceiling=cutoff.log_ceiling, constant=cutoff.constant, linear=cutoff.linear,
            quadratic=cutoff.quadratic, sum_factor=cutoff.sum_factor)
        self.owned = intervals, columns, box, inverse_stds

    def find(
        self, const double[:, ::1] queries, const double[::1] values, bint is_log, double log_scale,
        Py_ssize_t start, Py_ssize_t capacity, Py_ssize_t limit,
    ):
        """The `ImageBatch` of as many `queries` `(m, d)` from row `start` on as fit in `capacity`.

        `values` `(m,)` is exp(log_scale) times the plain sum at each query, or with `is_log` the
        logarithm of that. One query may have `limit` images.
        """
        cdef Py_ssize_t m = queries.shape[0], d = self.search.d, stop
        cdef const double* points = matrix_data("queries", queries, m, d)
        cdef const double* sums = vector_data("values", values, m)
        check_range("start", start, 0, m)
        check_at_least("capacity", capacity, 1)
        check_range("limit", limit, 1, INT32_MAX)
        # The extra row is the image that is being built.
        image_array, sign_array = np.empty((capacity + 1, d)), np.empty((capacity + 1, d), np.int8)
        row_array, floor_array = np.empty(capacity, np.int64), np.empty(capacity)
        cdef double[:, ::1] images = image_array
        cdef int8_t[:, ::1] signs = sign_array
        signs[capacity, :] = 1
        cdef Listing listing = Listing(
            search=self.search, capacity=capacity, limit=limit, hit_limit=False,
            query_rows=integer_data("query_rows", row_array, capacity),
            log_floors=vector_data("log_floors", floor_array, capacity))
        listing.search.images, listing.search.signs = &images[0, 0], &signs[0, 0]
        listing.search.point, listing.search.sign = &images[capacity, 0], &signs[capacity, 0]
        listing.search.count = 0
        with nogil:
            stop = list_queries(&listing, self.cutoff, points, sums, is_log, log_scale, start, m)
        cdef Py_ssize_t count = listing.search.count
        return ImageBatch(
            points=image_array[:count], signs=sign_array[:count], query_rows=row_array[:count],
            log_floors=floor_array[:count], stop=stop, hit_limit=listing.hit_limit)


def add_terms(
    double[::1] totals, const int64_t[::1] query_rows, const double[::1] terms, bint is_log
):
    """totals[query_rows[i]] += terms[i], where with `is_log` both hold logarithms.

    Equal rows should be adjacent, so that each total's logarithm is taken once.
    """
    cdef Py_ssize_t n_terms = terms.shape[0], start = 0, stop, i, row
    cdef double largest, total
    vector_data("totals", totals, ANY)
    vector_data("terms", terms, ANY)
    index_data("query_rows", query_rows, n_terms, 0, totals.shape[0] - 1)
    if not is_log:
        with nogil:
            for i in range(n_terms):
                totals[query_rows[i]] += terms[i]
        return
    with nogil:
        while start < n_terms:
            row, stop = query_rows[start], start
            largest = totals[row]
            while stop < n_terms and query_rows[stop] == row:
                largest = max(largest, terms[stop])
                stop += 1
            if largest > -INFINITY:
                total = 1.0 if totals[row] == largest else exp(totals[row] - largest)
                for i in range(start, stop):
                    total += exp(terms[i] - largest)
                totals[row] = largest + log(total)
            start = stop


def fold(double[:, ::1] points, intervals, int8_t[:, ::1] signs):
    """Replace `points` `(n, d)` by their images inside the `Intervals`. Those inside keep every
    bit.

    Where a coordinate is mirrored, write -1 to `signs` `(n, d)`, unless that is None.
    """
    cdef Py_ssize_t i, j
    cdef double low, high, period, cycle, x
    cdef bint mirrored
    cdef Intervals bounds
    matrix_data("points", points, ANY, ANY)
    read_intervals(&bounds, intervals, points.shape[1])
    if signs is not None:
        check_axis("signs", 0, signs.shape[0], points.shape[0])
        check_axis("signs", 1, signs.shape[1], points.shape[1])
    with nogil:
        for j in range(points.shape[1]):
            low, high, period = bounds.low[j], bounds.high[j], bounds.period[j]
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
