# Locates points on a regular grid of up to three axes, and gives their B-spline weights.
#
# A Gaussian sum on a grid has three steps, as in particle-mesh methods and non-uniform FFTs:
# *spread* each sample onto the nodes around it with a B-spline, *convolve* the grid along each
# axis, and *gather* each query's value from the nodes around it with the same B-spline.
# docs/error-bounds.md bounds the error.
#
# Coordinates here are in units of the grid's spacing. A point's *cell* is the integer nearest to
# its coordinates, and its spline covers the SPLINE_ORDER nodes from there on along each axis. A
# large grid is divided into *tiles*, and points are visited tile by tile to stay in the cache.
from libc.math cimport INFINITY
from libc.stdint cimport INT32_MAX, int32_t
from libc.string cimport memcpy, memset

from checks cimport check_given, check_range, matrix_data, vector_data
from constants cimport MAX_AXES, SPLINE_ORDER
from coordinates cimport Whitening, transpose, whiten, whitening_of
from lanes cimport (
    LANES, bits_le, f64v, first_lanes, load, max_of, min_of, round_up, splat, store, vmax, vmin,
    where_bits,
)
from workspace cimport Workspace, take, take_bytes


cdef enum:
    SPLINE_VECTORS = SPLINE_ORDER / LANES  # vectors that hold a spline's weights on one axis
    STRIP = 256  # points that are whitened at a time
    CACHED_CELLS = 1 << 17  # a larger grid has tiles
    # Points that are located at a time, with tiles and without.
    SORTED_BATCH = 1 << 16
    PLAIN_BATCH = 1 << 10


cdef struct GridGeometry:
    Py_ssize_t d, n_cells
    Py_ssize_t[MAX_AXES] shape, strides, tile_strides  # in C order
    # A point x has the coordinates whitening (x - origin) + origin_in_cells.
    Whitening whitening
    const double* origin
    double[MAX_AXES] origin_in_cells
    double[MAX_AXES] low, high  # the coordinates that the grid covers; other points are ignored
    # Spline weights as polynomials in the offset: by power, then node.
    double[SPLINE_ORDER * SPLINE_ORDER] basis
    double tile_cells  # a tile's edge
    Py_ssize_t n_tiles  # 0 for no tiles
    Py_ssize_t batch_size  # points that are located at a time


cdef struct LocatedPoints:
    # A batch of points. All arrays but `order` and `tile_starts` are in the points' own order.
    double* offsets  # from the middle of the cell, in [-1/2, 1/2]: d columns of `stride`
    double* values  # for the caller's use
    int32_t* cells  # flat indices; -1 for a point that the grid does not cover
    int32_t* tiles  # likewise; this and the next two are NULL without tiles
    int32_t* order  # the covered points, tile by tile
    int32_t* tile_starts  # for the counting sort that gives `order`
    Py_ssize_t stride
    Py_ssize_t count  # the points to visit
    double[MAX_AXES] lowest, highest  # the coordinates of all points so far, covered or not


cdef inline Py_ssize_t read_shape(Py_ssize_t* lengths, shape) except -1:
    """Copy a grid's shape to `lengths`, which has room for MAX_AXES; return its number of cells."""
    cdef Py_ssize_t n_cells = 1, j
    check_given("shape", shape is not None)
    check_range("The number of axes", len(shape), 1, MAX_AXES)
    for j in range(len(shape)):
        lengths[j] = shape[j]
        # Cells are numbered in 32 bits.
        check_range("The length of an axis", lengths[j], SPLINE_ORDER, INT32_MAX // n_cells)
        n_cells *= lengths[j]
    return n_cells


cdef inline int read_geometry(GridGeometry* geometry, record) except -1:
    """Check and view Python's `GridGeometry`, which must outlive this one."""
    check_given("geometry", record is not None)
    geometry.n_cells = read_shape(geometry.shape, record.shape)
    cdef Py_ssize_t d = len(record.shape), stride = 1, j
    geometry.d, geometry.whitening = d, whitening_of(record.to_cells, d)
    geometry.origin = vector_data("origin", record.origin, d)
    cdef const double* origin_in_cells = vector_data("origin_in_cells", record.origin_in_cells, d)
    cdef const double* low = vector_data("low", record.low, d)
    cdef const double* high = vector_data("high", record.high, d)
    cdef const double* basis = matrix_data("basis", record.basis, SPLINE_ORDER, SPLINE_ORDER)
    memcpy(geometry.basis, basis, sizeof(geometry.basis))
    geometry.tile_cells = 8.0 if d == 3 else 32.0 if d == 2 else 4096.0
    geometry.n_tiles = 1
    for j in range(d - 1, -1, -1):
        geometry.strides[j], geometry.tile_strides[j] = stride, geometry.n_tiles
        stride *= geometry.shape[j]
        geometry.n_tiles *= geometry.shape[j] // <Py_ssize_t>geometry.tile_cells + 2
        geometry.origin_in_cells[j] = origin_in_cells[j]
        geometry.low[j] = low[j]
        geometry.high[j] = high[j]
        if low[j] < -0.5 or high[j] >= geometry.shape[j] - SPLINE_ORDER + 0.5:
            raise ValueError("low and high must keep every covered point's spline on the grid.")
    if geometry.n_cells <= CACHED_CELLS or d == 1:
        geometry.n_tiles = 0
    geometry.batch_size = SORTED_BATCH if geometry.n_tiles else PLAIN_BATCH
    return 0


cdef inline LocatedPoints take_located(
    Workspace* workspace, const GridGeometry* geometry, Py_ssize_t n_points
) noexcept nogil:
    """Room for one batch out of `n_points`."""
    cdef LocatedPoints located
    # An odd number of cache lines keeps the columns out of each other's cache sets.
    cdef Py_ssize_t stride = round_up(min(n_points, geometry.batch_size), 16) + 8, j
    located.stride, located.count = stride, 0
    located.offsets = take(workspace, geometry.d * stride)
    located.values = take(workspace, stride)
    located.cells = <int32_t*>take_bytes(workspace, stride * sizeof(int32_t))
    located.tiles = located.order = located.tile_starts = NULL
    if geometry.n_tiles and 4 * n_points > geometry.n_tiles:  # sorting fewer does not pay
        located.tiles = <int32_t*>take_bytes(workspace, stride * sizeof(int32_t))
        located.order = <int32_t*>take_bytes(workspace, stride * sizeof(int32_t))
        located.tile_starts = <int32_t*>take_bytes(
            workspace, (geometry.n_tiles + 1) * sizeof(int32_t))
    for j in range(MAX_AXES):
        located.lowest[j], located.highest[j] = INFINITY, -INFINITY
    return located


cdef inline f64v nearest_integer(f64v x) noexcept nogil:
    """Round |x| < 2^51 by adding and subtracting 1.5 * 2^52."""
    return (x + 6755399441055744.0) - 6755399441055744.0


cdef inline void locate_strip(
    const GridGeometry* geometry, LocatedPoints* located, const double* points, Py_ssize_t start,
    Py_ssize_t count, Py_ssize_t d,
) noexcept nogil:
    """Fill `offsets`, `cells` and `tiles` for up to STRIP points from index `start`."""
    cdef double[MAX_AXES * STRIP] coordinates
    cdef double[STRIP] cells, tiles
    cdef f64v[MAX_AXES] lowest, highest
    cdef f64v coordinate, cell, flat, tile
    cdef Py_ssize_t v, i, j
    cdef unsigned covered
    transpose(points + start * d, count, d, coordinates, STRIP)
    for j in range(d):
        lowest[j], highest[j] = splat(located.lowest[j]), splat(located.highest[j])
        for i in range(count, round_up(count, LANES)):
            coordinates[j * STRIP + i] = coordinates[j * STRIP]
    whiten(geometry.whitening, geometry.origin, coordinates, coordinates, count, d, STRIP)
    for v in range((count + LANES - 1) // LANES):
        covered = first_lanes(LANES)
        flat = tile = splat(0.0)
        for j in range(d):
            coordinate = load(coordinates + j * STRIP + v * LANES) + geometry.origin_in_cells[j]
            lowest[j], highest[j] = vmin(lowest[j], coordinate), vmax(highest[j], coordinate)
            covered &= (
                bits_le(splat(geometry.low[j]), coordinate)
                & bits_le(coordinate, splat(geometry.high[j])))
            cell = nearest_integer(coordinate)
            store(located.offsets + j * located.stride + start + v * LANES, coordinate - cell)
            flat = flat + cell * <double>geometry.strides[j]
            if d > 1:
                tile = tile + nearest_integer(cell * (1.0 / geometry.tile_cells)) * (
                    <double>geometry.tile_strides[j])
        store(cells + v * LANES, where_bits(covered, flat, splat(-1.0)))
        store(tiles + v * LANES, where_bits(covered, tile, splat(-1.0)))
    for j in range(d):
        located.lowest[j], located.highest[j] = min_of(lowest[j]), max_of(highest[j])
    cdef int32_t* out = located.cells + start
    for i in range(count):
        out[i] = <int32_t>cells[i]
    if located.order:
        out = located.tiles + start
        for i in range(count):
            out[i] = <int32_t>tiles[i]


cdef inline void locate(
    const GridGeometry* geometry, LocatedPoints* located, const double* points, Py_ssize_t count,
    Py_ssize_t d,
) noexcept nogil:
    """Locate a batch of `count` points, and sort them by tile if there are tiles.

    The caller then visits `located.count` points: those in `order`, or else all that have a cell.
    """
    cdef Py_ssize_t strip, i
    for strip in range((count + STRIP - 1) // STRIP):
        i = strip * STRIP
        locate_strip(geometry, located, points, i, min(<Py_ssize_t>STRIP, count - i), d)
    located.count = count
    if not located.order:
        return
    cdef int32_t* starts = located.tile_starts
    cdef const int32_t* tiles = located.tiles
    memset(starts, 0, (geometry.n_tiles + 1) * sizeof(int32_t))
    for i in range(count):
        if tiles[i] >= 0:
            starts[tiles[i] + 1] += 1
    for i in range(geometry.n_tiles):
        starts[i + 1] += starts[i]
    located.count = starts[geometry.n_tiles]
    for i in range(count):
        if tiles[i] >= 0:
            located.order[starts[tiles[i]]] = i
            starts[tiles[i]] += 1


cdef struct SplineWeights:
    f64v[MAX_AXES][SPLINE_VECTORS] weights  # of one point's SPLINE_ORDER nodes on each axis


cdef inline void find_spline_weights(
    SplineWeights* spline, const f64v* basis, const double* offsets, Py_ssize_t stride, Py_ssize_t d
) noexcept nogil:
    """Evaluate the basis polynomials at one point's offsets, by Horner's rule."""
    cdef Py_ssize_t j, part, power
    cdef f64v weight
    for j in range(d):
        for part in range(SPLINE_VECTORS):
            weight = basis[(SPLINE_ORDER - 1) * SPLINE_VECTORS + part]
            for power in range(SPLINE_ORDER - 2, -1, -1):
                weight = weight * offsets[j * stride] + basis[power * SPLINE_VECTORS + part]
            spline.weights[j][part] = weight


cdef inline double spline_weight(
    const SplineWeights* spline, Py_ssize_t axis, Py_ssize_t node
) noexcept nogil:
    # `volatile` forces a broadcast from memory, which is cheaper than one from a register.
    return (<const volatile double*>spline.weights[axis])[node]
