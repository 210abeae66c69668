# Vectors of doubles and of floats. Operators work lane by lane, and broadcast a scalar operand.
from libc.stdint cimport uint32_t, uint64_t


cdef extern from "lanes.h" nogil:
    enum: LANES  # doubles in a vector; it holds twice as many floats

    ctypedef double f64v
    ctypedef float f32v
    # A cast to or from these keeps the bits.
    ctypedef uint64_t u64v
    ctypedef uint32_t u32v

    f64v splat(double x)
    f64v vabs(f64v a)
    f64v vmin(f64v a, f64v b)
    f64v vmax(f64v a, f64v b)
    f64v vsqrt(f64v a)
    f64v where_le(f64v a, f64v b, f64v yes, f64v no)
    unsigned bits_le(f64v a, f64v b)  # bit i is set where a[i] <= b[i]
    f64v where_bits(unsigned bits, f64v yes, f64v no)
    f64v compress(f64v a, unsigned bits)  # the chosen lanes first; the rest is arbitrary
    int count_lanes(unsigned bits)
    double sum_of(f64v a)
    double min_of(f64v a)
    double max_of(f64v a)

    f32v splat32(float x)
    f32v vmin32(f32v a, f32v b)
    f32v vmax32(f32v a, f32v b)
    float sum_of32(f32v a)

    int count_bits "__builtin_popcountll"(uint64_t bits)
    int lowest_bit "__builtin_ctzll"(uint64_t bits)
    void prefetch "__builtin_prefetch"(const void* address)


cdef enum:
    ALL_LANES = (1 << LANES) - 1


cdef inline f64v load(const double* source) noexcept nogil:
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
