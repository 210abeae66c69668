# Base-2 exponentials and logarithms of SIMD vectors; the C library's take one number at a time.
from libc.stdint cimport uint64_t

from lanes cimport (
    LANES, f32v, f64v, fraction, fraction32, fraction_of_sixteenth, lookup16, scale_by_floor,
    scale_by_floor32, splat, splat32, u32v, u64v, vmax, vmax32, vmin, where_le,
)


cdef extern from *:
    """
    #define ROOT(i) exp2((i) / 16.0)
    #define ROOTS(i) ROOT(i), ROOT(i + 1), ROOT(i + 2), ROOT(i + 3)
    #define sixteenth_roots ((const f64v*)(const double[]){ROOTS(0), ROOTS(4), ROOTS(8), ROOTS(12)})
    """
    const f64v* sixteenth_roots  # 2^(i / 16); the compiler works them out


cdef inline f64v exp2_polynomial(f64v f, int degree) noexcept nogil:
    """2**f on [-1/2, 1/2]. `degree` must be a constant.

    The Chebyshev interpolants of degree 3, 5 and 9 have relative errors of 1.0e-4, 1.1e-7 and
    1.9e-14.
    """
    cdef f64v power
    if degree == 3:
        power = f * 0.055838282946219855 + 0.24263947854625853
        return (power * f + 0.6931367338836215) * f + 0.9999245569508708
    if degree == 5:
        power = f * 0.0013390863364671234 + 0.009676031918322054
        power = (power * f + 0.05550357114219078) * f + 0.2402210748530834
        return (power * f + 0.6931471880262288) * f + 1.0000000754548972
    cdef f64v f2 = f * f
    power = f * 1.0205905413765595e-07 + 1.325964524488711e-06
    power = power * f2 + (f * 1.5252672924850737e-05 + 0.0001540343375125101)
    power = power * f2 + (f * 0.0013333558200794592 + 0.009618129193934313)
    power = power * f2 + (f * 0.05550410866465167 + 0.2402265069564034)
    return power * f2 + (f * 0.6931471805599462 + 1.0000000000000135)


cdef inline f64v vexp2(f64v t, int degree) noexcept nogil:
    """2**t, with t clamped to ±1020 (NaN counts as -1020)."""
    t = vmin(vmax(t, splat(-1020.0)), splat(1020.0))
    # Adding 1.5 * 2**52 leaves the nearest integer in the low bits.
    cdef f64v rounded = t + 6755399441055744.0
    cdef f64v power = exp2_polynomial(t - (rounded - 6755399441055744.0), degree)
    return <f64v>(<u64v>power + (<u64v>rounded << 52))


cdef inline f64v fast_exp2(f64v t, int degree) noexcept nogil:
    """2**t for t that is not NaN.

    Beyond ±1020 the result is only known to be at least as extreme as 2**±1020.
    """
    if LANES < 8:
        return vexp2(t, degree)
    if degree < 9:
        return scale_by_floor(exp2_polynomial(fraction(t), degree), t - fraction(t))
    # With a table of 2^(i/16), degree 5 on [-1/32, 1/32] has a relative error of 4.5e-15.
    # Adding 1.5 * 2**48 leaves the number of sixteenths in the low bits.
    cdef f64v f = fraction_of_sixteenth(t), whole = t - f
    cdef f64v root = lookup16(sixteenth_roots[0], sixteenth_roots[1], whole + 422212465065984.0)
    cdef f64v power = (f * 0.0013333781576784268 + 0.009618354747407538) * f + 0.0555041086566393
    power = ((power * f + 0.24022650687646874) * f + 0.6931471805599457) * f + 1.0000000000000044
    return power * scale_by_floor(root, whole)


cdef inline f32v add_exp2_32(f32v total, f32v t) noexcept nogil:
    """total + 2**t in floats, for t up to 100, by the polynomial of degree 5."""
    cdef f32v rounded, f, power
    t = vmax32(t, splat32(-100.0))  # subnormal results would be common, and are slow
    if LANES < 8:
        rounded = t + splat32(12583039.0)  # 1.5 * 2**23, and the bias of an exponent
        f = t - (rounded - splat32(12583039.0))
    else:
        f = fraction32(t)
    power = f * splat32(0.001339086336) + splat32(0.009676031918)
    power = (power * f + splat32(0.05550357114)) * f + splat32(0.2402210749)
    power = (power * f + splat32(0.6931471880)) * f + splat32(1.0000000755)
    if LANES < 8:
        return total + power * <f32v>(<u32v>rounded << 23)
    return total + scale_by_floor32(power, t - f)


cdef inline f64v floor_log2(f64v x) noexcept nogil:
    """The exponent of x >= 0; -1023 for zero and subnormals."""
    cdef uint64_t two_to_52 = <uint64_t>0x433 << 52
    return <f64v>((<u64v>x >> 52) | two_to_52) - (4503599627370496.0 + 1023.0)


cdef inline f64v vlog2(f64v x) noexcept nogil:
    """log2(x) to rounding, for normal x > 0."""
    cdef uint64_t low_bits = (<uint64_t>1 << 52) - 1, one = <uint64_t>0x3FF << 52
    cdef f64v mantissa = <f64v>((<u64v>x & low_bits) | one)
    cdef f64v halved = where_le(mantissa, splat(1.4142135623730951), splat(0.0), splat(1.0))
    mantissa = mantissa * (1.0 - halved * 0.5)
    # log(mantissa) = 2 atanh(s), whose series converges quickly as |s| < 0.172.
    cdef f64v s = (mantissa - 1.0) / (mantissa + 1.0)
    cdef f64v series = splat(1.0 / 19.0)
    cdef int term
    for term in range(9):
        series = series * (s * s) + 1.0 / (17 - 2 * term)
    return (floor_log2(x) + halved) + s * series * 2.8853900817779268  # 2 / log 2
