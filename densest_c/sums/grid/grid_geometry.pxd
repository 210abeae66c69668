# Where points fall on a grid of up to three axes, and their B-spline weights there.
from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libc.stdlib cimport malloc
from libc.string cimport memset

from coordinates cimport Whitening, transpose, whiten, whitening_of
from lanes cimport (
    LANES, bits_le, f64v, first_lanes, load, max_of, min_of, round_up, splat, store, vmax, vmin,
    where_bits,
)


cdef enum:
    ORDER = 8  # nodes of the stencil on each axis
    PARTS = ORDER / LANES  # vectors that hold them
    STRIP = 256
    CACHED_CELLS = 1 << 17  # on a larger grid, points are visited tile by tile
    SORTED_BATCH = 1 << 16
    PLAIN_BATCH = 1 << 10


cdef struct Lattice:
    Py_ssize_t d, n_cells
    Py_ssize_t[3] shape, strides, tile_strides
    Whitening whitening  # to cells
    const double* centre
    double[3] origin  # the centre's place, in cells
    double[3] low, high  # the places that are served
    double[ORDER * ORDER] basis  # by power of the distance from the cell's middle, then by node
    double tile_cells  # a tile's edge
    Py_ssize_t n_tiles  # 0 for no tiles
    Py_ssize_t batch  # points that are located at a time


cdef struct Located:
    # A batch of points. The arrays but `order` are in the points' own order.
    double* offsets  # from the middle of the cell; d columns of `stride`
    double* values
    int32_t* cells  # of the stencil's first node; -1 where a point is not served
    int32_t* tiles
    int32_t* order  # the served points, tile by tile; NULL without tiles
    int32_t* tile_starts
    Py_ssize_t stride, count
    double[3] least, most  # the places of all points so far


cdef inline int read_lattice(Lattice* lattice, frame) except -1:
    """Fill a Lattice from a `Frame`, which must outlive it."""
    cdef const double[:, ::1] matrix, places, basis
    cdef const double[::1] centre
    cdef Py_ssize_t j
    shape, matrix, centre, places, basis = frame
    lattice.d, lattice.whitening, lattice.centre = len(shape), whitening_of(matrix), &centre[0]
    lattice.tile_cells = 8.0 if lattice.d == 3 else 32.0 if lattice.d == 2 else 4096.0
    lattice.n_cells = lattice.n_tiles = 1
    for j in range(lattice.d - 1, -1, -1):
        lattice.shape[j], lattice.strides[j] = shape[j], lattice.n_cells
        lattice.tile_strides[j] = lattice.n_tiles
        lattice.n_cells *= lattice.shape[j]
        lattice.n_tiles *= lattice.shape[j] // <Py_ssize_t>lattice.tile_cells + 2
        lattice.origin[j] = places[0, j]
        lattice.low[j], lattice.high[j] = places[1, j], places[2, j]
    for j in range(ORDER * ORDER):
        lattice.basis[j] = basis[j // ORDER, j % ORDER]
    if lattice.n_cells <= CACHED_CELLS or lattice.d == 1:
        lattice.n_tiles = 0
    lattice.batch = SORTED_BATCH if lattice.n_tiles else PLAIN_BATCH
    return 0


cdef inline int allocate(Located* located, const Lattice* lattice, Py_ssize_t n_points) except -1:
    """Make room for batches out of `n_points`. The caller frees `offsets`."""
    cdef Py_ssize_t stride = round_up(min(n_points, lattice.batch), 16) + 8, j
    # Sorting a few points costs more than it saves.
    cdef Py_ssize_t n_tiles = lattice.n_tiles if 4 * n_points > lattice.n_tiles else 0
    located.offsets = <double*>malloc(stride * (8 * lattice.d + 20) + 4 * n_tiles + 8)
    if not located.offsets:
        raise MemoryError
    located.stride, located.values = stride, located.offsets + lattice.d * stride
    located.cells = <int32_t*>(located.values + stride)
    located.tiles, located.tile_starts = located.cells + stride, located.cells + 3 * stride
    located.order = located.cells + 2 * stride if n_tiles else NULL
    for j in range(3):
        located.least[j], located.most[j] = INFINITY, -INFINITY
    return 0


cdef inline f64v nearest_integer(f64v x) noexcept nogil:
    return (x + 6755399441055744.0) - 6755399441055744.0


cdef inline void locate_strip(
    const Lattice* lattice, Located* located, const double* points, Py_ssize_t start,
    Py_ssize_t count, Py_ssize_t d,
) noexcept nogil:
    cdef double[3 * STRIP] places
    cdef double[STRIP] cells, tiles
    cdef f64v[3] least, most
    cdef f64v place, cell, flat, tile
    cdef Py_ssize_t v, i, j
    cdef unsigned served
    transpose(points + start * d, count, d, places, STRIP)
    for j in range(d):
        least[j], most[j] = splat(located.least[j]), splat(located.most[j])
        for i in range(count, round_up(count, LANES)):
            places[j * STRIP + i] = places[j * STRIP]
    whiten(lattice.whitening, lattice.centre, places, places, count, d, STRIP)
    for v in range((count + LANES - 1) // LANES):
        served = first_lanes(LANES)
        flat = tile = splat(0.0)
        for j in range(d):
            place = load(places + j * STRIP + v * LANES) + lattice.origin[j]
            least[j], most[j] = vmin(least[j], place), vmax(most[j], place)
            served &= bits_le(splat(lattice.low[j]), place) & bits_le(place, splat(lattice.high[j]))
            cell = nearest_integer(place)
            store(located.offsets + j * located.stride + start + v * LANES, place - cell)
            flat = flat + cell * <double>lattice.strides[j]
            if d > 1:
                tile = tile + nearest_integer(cell * (1.0 / lattice.tile_cells)) * (
                    <double>lattice.tile_strides[j])
        store(cells + v * LANES, where_bits(served, flat, splat(-1.0)))
        store(tiles + v * LANES, where_bits(served, tile, splat(-1.0)))
    for j in range(d):
        located.least[j], located.most[j] = min_of(least[j]), max_of(most[j])
    cdef int32_t* out = located.cells + start
    for i in range(count):
        out[i] = <int32_t>cells[i]
    out = located.tiles + start
    if located.order:
        for i in range(count):
            out[i] = <int32_t>tiles[i]


cdef inline void locate(
    const Lattice* lattice, Located* located, const double* points, Py_ssize_t count, Py_ssize_t d
) noexcept nogil:
    """Afterwards visit `located.count` points: those in `order`, or all that have a cell."""
    cdef Py_ssize_t strip, i
    for strip in range((count + STRIP - 1) // STRIP):
        i = strip * STRIP
        locate_strip(lattice, located, points, i, min(<Py_ssize_t>STRIP, count - i), d)
    located.count = count
    if not located.order:
        return
    cdef int32_t* starts = located.tile_starts
    cdef const int32_t* tiles = located.tiles
    memset(starts, 0, 4 * (lattice.n_tiles + 1))
    for i in range(count):
        if tiles[i] >= 0:
            starts[tiles[i] + 1] += 1
    for i in range(lattice.n_tiles):
        starts[i + 1] += starts[i]
    located.count = starts[lattice.n_tiles]
    for i in range(count):
        if tiles[i] >= 0:
            located.order[starts[tiles[i]]] = i
            starts[tiles[i]] += 1


cdef struct Stencil:
    f64v[3][PARTS] weights


cdef inline void find_stencil(
    Stencil* stencil, const f64v* basis, const double* offsets, Py_ssize_t stride, Py_ssize_t d
) noexcept nogil:
    cdef Py_ssize_t j, part, power
    cdef f64v weight
    for j in range(d):
        for part in range(PARTS):
            weight = basis[(ORDER - 1) * PARTS + part]
            for power in range(ORDER - 2, -1, -1):
                weight = weight * offsets[j * stride] + basis[power * PARTS + part]
            stencil.weights[j][part] = weight


cdef inline double stencil_weight(
    const Stencil* stencil, Py_ssize_t axis, Py_ssize_t node
) noexcept nogil:
    # Volatile, because a broadcast from memory is free and one from a register is not.
    return (<const volatile double*>stencil.weights[axis])[node]
