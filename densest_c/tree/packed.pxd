# A tree's samples, *packed* for computing squared distances as |q|² + |x|² - 2 q·x.
#
# That form is a matrix product, but it cancels, so each leaf's samples x and the queries q that
# visit it are relative to the leaf's own centre. A leaf is stored as *strips* of two SIMD vectors
# of samples. A strip holds, in this order and two vectors at a time:
#
# - its *words*: for each column a double or a float, or for each two columns two 16-bit integers;
# - each sample's *base*, which is its |x|² plus its offset, and infinity past the leaf's end;
# - with integers, the length that 1 stands for in each sample.
#
# Floats and integers give only bounds, and so serve to *screen* the samples. With η for
# `relative_error`, base - 2 q·x + `query_term` is a lower bound on |q - x|² + offset, and is at
# most 2 η (|q|² + |x|² + offset) + 2 TINY below it. docs/error-bounds.md derives η.
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int64_t

from constants cimport DOUBLES, FLOATS, Precision
from lanes cimport f64v, load, splat, store, vmax, vsqrt, where_le
from narrow_lanes cimport store_floats, store_pairs
from nodes cimport TreeView


cdef extern from *:
    """
    #define TINY 1e-30
    #define MAX_SAMPLE_SQUARE 1e30
    #define DISTANT_BASE 1e29
    #define MAX_QUERY_SQUARE 1e28
    """
    const double TINY  # covers underflow in floats
    # Floats could overflow beyond these values of |x|² and |q|². Such a query cannot be screened.
    # Such a sample has words of 0 and a base that is still a lower bound, but has no upper bound.
    const double MAX_SAMPLE_SQUARE, MAX_QUERY_SQUARE, DISTANT_BASE


cdef enum:
    INTEGER_NORM = 32767  # of each point as integers, so that no dot product overflows 32 bits


cdef struct PackedView:
    const TreeView* tree
    Precision precision
    Py_ssize_t n_words, word_bytes
    Py_ssize_t strip_size, strip_vectors  # the samples in a strip, and the vectors that it takes
    Py_ssize_t chunk_size  # whole strips of samples that fit in the cache, and in a tile
    double relative_error  # 0 for doubles, whose products are used as they are
    const double* multipliers  # (d,): multiply each column's differences
    f64v* strips
    double* largest_sizes  # by strip: the largest |x|² + offset
    const int64_t* first_strips  # by node
    double* centres  # by node, d each


cdef inline const PackedView* packed_view_of(packed, const TreeView* tree) except? NULL:
    """The view of a `packing.PackedSamples`, valid while that lives. None gives NULL."""
    if packed is None:
        return NULL
    cdef const PackedView* view = <const PackedView*>PyCapsule_GetPointer(packed.view, "PackedView")
    if view.tree != tree:
        raise ValueError("The packed samples must be those of this tree.")
    return view


cdef inline double largest_size(
    const PackedView* packed, Py_ssize_t node, Py_ssize_t first, Py_ssize_t count
) noexcept nogil:
    """The largest |x|² + offset among `count` of a leaf's samples, from a strip's first on."""
    cdef const double* sizes = (
        packed.largest_sizes + packed.first_strips[node] + first // packed.strip_size)
    cdef double largest = 0.0
    while count > 0:
        largest = max(largest, sizes[0])
        sizes, count = sizes + 1, count - packed.strip_size
    return largest


cdef inline f64v centred(
    const PackedView* packed, const double* points, Py_ssize_t stride, const double* centre,
    Py_ssize_t j,
) noexcept nogil:
    return (load(points + j * stride) - centre[j]) * packed.multipliers[j]


cdef inline f64v pack_vector(
    const PackedView* shared, const double* points, Py_ssize_t stride, Py_ssize_t node,
    double factor, char* words, Py_ssize_t word_stride, double* units,
) noexcept nogil:
    """Write `factor` times one vector of column-major `points` as words, and return their |x|².

    Words are `word_stride` bytes apart. With integers, `units` gets what 1 stands for.
    """
    cdef PackedView packed = shared[0]  # a copy, which stores to the words cannot change
    cdef Py_ssize_t d = packed.tree.d, j
    cdef const double* centre = packed.centres + node * d
    cdef f64v squares = splat(0.0), zero = splat(0.0), limit = splat(MAX_SAMPLE_SQUARE)
    cdef f64v step, second, scale = splat(factor)
    for j in range(d):
        step = centred(&packed, points, stride, centre, j)
        squares = squares + step * step
    if packed.precision == DOUBLES or packed.precision == FLOATS:
        for j in range(d):
            step = where_le(squares, limit, centred(&packed, points, stride, centre, j), zero)
            if packed.precision == DOUBLES:
                store(<double*>(words + j * word_stride), step * scale)
            else:
                store_floats(words + j * word_stride, step * scale)
        return squares
    cdef f64v norms = vsqrt(where_le(squares, limit, vmax(squares, splat(1e-36)), limit))
    scale = splat(INTEGER_NORM) / norms
    store(units, splat(factor) / scale)
    for j in range(packed.n_words):
        step = centred(&packed, points, stride, centre, 2 * j)
        second = centred(&packed, points, stride, centre, 2 * j + 1) if 2 * j + 1 < d else zero
        store_pairs(
            words + j * word_stride, where_le(squares, limit, step, zero) * scale,
            where_le(squares, limit, second, zero) * scale)
    return squares
