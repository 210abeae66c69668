# SIMD vectors of 16-bit integers (i16v) and 32-bit integers (i32v), as wide as those of lanes.pxd.
from libc.stdint cimport int16_t, int32_t

from lanes cimport f32v, f64v


cdef extern from "narrow_lanes.h" nogil:
    # A cast between these keeps the bits.
    ctypedef int32_t i16v  # were it declared narrower, Cython would promote it to int
    ctypedef int32_t i32v

    i16v splat_i16(int16_t x)
    i32v splat_i32(int32_t x)
    f32v to_floats(i32v a)
    i32v pair_products(i32v a, i32v b)  # in each lane, the dot product of two 16-bit pairs
    i16v vmax_i16(i16v a, i16v b)
    i16v unsigned_min(i16v a, i16v b)
    bint any_zero(i16v a)
    int32_t sum_of_i32(i32v a)

    # Each writes one number for each double. The integers must fit in 16 bits.
    void store_floats(void* target, f64v a)
    void store_i16(int16_t* target, f64v a)  # rounds towards 0
    void store_pairs(void* target, f64v first, f64v second)  # rounds to the nearest
