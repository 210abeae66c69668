/* Vectors of 16-bit and 32-bit integers, and conversions from doubles to narrower numbers.
   narrow_lanes.pxd says what each operation does. */
#pragma once
#include "lanes.h"

#define UNALIGNED(bytes) __attribute__((vector_size(bytes), aligned(2), may_alias))
typedef int16_t i16v UNALIGNED(8 * LANES);
typedef uint16_t u16v UNALIGNED(8 * LANES);
typedef int32_t i32v UNALIGNED(8 * LANES);
/* These have one lane for each double of an f64v. */
typedef float narrow_f32v UNALIGNED(4 * LANES);
typedef int32_t narrow_i32v UNALIGNED(4 * LANES);
typedef int16_t narrow_i16v UNALIGNED(2 * LANES);

SHIM i16v splat_i16(int16_t x) { return x + (i16v){0}; }
SHIM i32v splat_i32(int32_t x) { return x + (i32v){0}; }
SHIM f32v to_floats(i32v a) { return __builtin_convertvector(a, f32v); }
SHIM void store_floats(void* target, f64v a) {
    *(narrow_f32v*)target = __builtin_convertvector(a, narrow_f32v);
}
SHIM void store_i16(int16_t* target, f64v a) {
    narrow_i32v whole = __builtin_convertvector(a, narrow_i32v);
    *(narrow_i16v*)target = __builtin_convertvector(whole, narrow_i16v);
}
SHIM void store_pairs(void* target, f64v first, f64v second) {
    /* Adding 1.5 * 2^52 leaves the nearest integer in the low bits. */
    u64v low = (u64v)(first + 0x1.8p52) & 0xffff, high = (u64v)(second + 0x1.8p52) << 16;
    *(narrow_i32v*)target = __builtin_convertvector(low | high, narrow_i32v);
}

#ifdef X86
typedef __typeof__(X86(set1_epi16)(0)) x86_integers;
#define ON_INTEGERS(operation, a, b) X86(operation)((x86_integers)(a), (x86_integers)(b))
SHIM i32v pair_products(i32v a, i32v b) { return (i32v)ON_INTEGERS(madd_epi16, a, b); }
SHIM i16v vmax_i16(i16v a, i16v b) { return (i16v)ON_INTEGERS(max_epi16, a, b); }
#if LANES > 2
SHIM i16v unsigned_min(i16v a, i16v b) { return (i16v)ON_INTEGERS(min_epu16, a, b); }
#else
SHIM i16v unsigned_min(i16v a, i16v b) {
    return (i16v)((u16v)a - (u16v)ON_INTEGERS(subs_epu16, a, b));
}
#endif
#if LANES == 8
SHIM int any_zero(i16v a) { return ON_INTEGERS(testn_epi16_mask, a, a) != 0; }
#else
SHIM int any_zero(i16v a) { return X86(movemask_epi8)((x86_integers)(a == 0)) != 0; }
#endif
#elif defined(__aarch64__)
#include <arm_neon.h>
SHIM i32v pair_products(i32v a, i32v b) {
    int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
    return (i32v)vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
}
SHIM i16v vmax_i16(i16v a, i16v b) { return (i16v)vmaxq_s16((int16x8_t)a, (int16x8_t)b); }
SHIM i16v unsigned_min(i16v a, i16v b) { return (i16v)vminq_u16((uint16x8_t)a, (uint16x8_t)b); }
SHIM int any_zero(i16v a) { return vminvq_u16((uint16x8_t)a) == 0; }
#else
SHIM i32v pair_products(i32v a, i32v b) {
    i16v x = (i16v)a, y = (i16v)b;
    EACH(2 * LANES) a[i] = x[2 * i] * y[2 * i] + x[2 * i + 1] * y[2 * i + 1];
    return a;
}
SHIM i16v vmax_i16(i16v a, i16v b) { return BLEND(u16v, a > b, a, b); }
SHIM i16v unsigned_min(i16v a, i16v b) { return BLEND(u16v, (u16v)a < (u16v)b, a, b); }
SHIM int any_zero(i16v a) { int found = 0; EACH(4 * LANES) found |= !a[i]; return found; }
#endif

SHIM int32_t sum_of_i32(i32v a) { int32_t sum = 0; EACH(2 * LANES) sum += a[i]; return sum; }
