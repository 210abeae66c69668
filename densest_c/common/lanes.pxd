# SIMD vectors of doubles (f64v) and of floats (f32v). A lane is one element of a vector.
#
# Operators work lane by lane, and broadcast a scalar operand. `bits` is always a mask with one bit
# for each lane. Cython is told that the vector types are scalars, so that it passes the operators
# on to C.
from libc.stdint cimport uint32_t, uint64_t


cdef extern from "lanes.h" nogil:
    enum: LANES  # doubles in a vector; it holds twice as many floats

    ctypedef struct cache_line:  # aligns the next member of a struct
        pass
    ctypedef double f64v
    ctypedef float f32v
    # A cast to or from these keeps the bits.
    ctypedef uint64_t u64v
    ctypedef uint32_t u32v

    f64v splat(double x)  # x in every lane
    f64v vabs(f64v a)
    f64v vmin(f64v a, f64v b)  # vmin and vmax give b where a is a quiet NaN; b should not be NaN
    f64v vmax(f64v a, f64v b)
    f64v vsqrt(f64v a)
    f64v where_le(f64v a, f64v b, f64v yes, f64v no)  # yes if a <= b else no
    f64v add_where_le(f64v a, f64v b, f64v total, f64v term)  # total + (term if a <= b else 0)
    unsigned bits_le(f64v a, f64v b)  # bit i is set where a[i] <= b[i]
    f64v where_bits(unsigned bits, f64v yes, f64v no)  # yes in the lanes whose bit is set
    f64v compress(f64v a, unsigned bits)  # the chosen lanes first; the rest is arbitrary
    int count_lanes(unsigned bits)  # the number of set bits
    double sum_of(f64v a)  # sum_of, min_of and max_of reduce over the lanes
    double min_of(f64v a)
    double max_of(f64v a)

    # For AVX-512 alone:
    f64v fraction(f64v t)  # t less the nearest integer; 0 for infinity
    f64v fraction_of_sixteenth(f64v t)  # t less the nearest multiple of 1/16
    f32v fraction32(f32v t)
    f64v scale_by_floor(f64v a, f64v t)  # a * 2^floor(t)
    f32v scale_by_floor32(f32v a, f32v t)
    f64v lookup16(f64v low, f64v high, f64v index)  # one of 16, by the index's lowest four bits

    f32v splat32(float x)
    f32v vmin32(f32v a, f32v b)
    f32v vmax32(f32v a, f32v b)
    unsigned bits_le32(f32v a, f32v b)
    float sum_of32(f32v a)
    float min_of32(f32v a)

    int count_bits "__builtin_popcountll"(uint64_t bits)
    int lowest_bit "__builtin_ctzll"(uint64_t bits)  # its index; `bits` must not be 0
    void prefetch "__builtin_prefetch"(const void* address)


cdef enum:
    ALL_LANES = (1 << LANES) - 1


cdef inline f64v load(const double* source) noexcept nogil:
    """Read a whole vector. The address need not be aligned."""
    return (<const f64v*>source)[0]


cdef inline void store(double* target, f64v values) noexcept nogil:
    (<f64v*>target)[0] = values


cdef inline void add_to(double* target, f64v values) noexcept nogil:
    store(target, load(target) + values)


cdef inline unsigned first_lanes(Py_ssize_t count) noexcept nogil:
    """The bits of the first `count` lanes; any count is allowed."""
    return (1u << min(max(count, 0), <Py_ssize_t>LANES)) - 1


cdef inline Py_ssize_t round_up(Py_ssize_t count, Py_ssize_t multiple) noexcept nogil:
    return (count + multiple - 1) // multiple * multiple
