/* SIMD vector types, and the operations on them that have no operator, for each instruction set.
   Cython cannot declare these itself. lanes.pxd says what each operation does. */
#pragma once
#include <math.h>
#include <stdint.h>

#if defined(__AVX512F__)
#define LANES 8
#define X86(operation) _mm512_##operation
#elif defined(__AVX2__)
#define LANES 4
#define X86(operation) _mm256_##operation
#elif defined(__SSE2__)
#define LANES 2
#define X86(operation) _mm_##operation
#else
#define LANES 2
#endif
#ifdef X86
#include <immintrin.h>
#elif defined(__aarch64__)
#define NEON
#include <arm_neon.h>
#endif

#define VECTOR __attribute__((vector_size(8 * LANES), aligned(4), may_alias))
typedef double f64v VECTOR;
typedef float f32v VECTOR;
typedef uint64_t u64v VECTOR;
typedef uint32_t u32v VECTOR;

/* A member of this type takes no room, and starts the next one on a cache line. */
typedef struct {} __attribute__((aligned(64))) cache_line;

/* BLEND is `mask ? a : b` lane by lane, where `bits` is the integer vector type of a and b. */
#define SHIM static inline __attribute__((always_inline))
#define EACH(count) for (int i = 0; i < (count); i++)
#define BLEND(bits, mask, a, b) \
    ((__typeof__(a))(((bits)(mask) & (bits)(a)) | (~(bits)(mask) & (bits)(b))))

SHIM f64v splat(double x) { return x - (f64v){0}; }
SHIM f32v splat32(float x) { return x - (f32v){0}; }
SHIM f64v vabs(f64v a) { return (f64v)((u64v)a & (UINT64_MAX >> 1)); }
SHIM f64v where_le(f64v a, f64v b, f64v yes, f64v no) { return BLEND(u64v, a <= b, yes, no); }

/* Minimum and maximum give b where a is NaN. Where only b is, the instruction sets differ. */
#ifdef X86
SHIM f64v vmin(f64v a, f64v b) { return X86(min_pd)(a, b); }
SHIM f64v vmax(f64v a, f64v b) { return X86(max_pd)(a, b); }
SHIM f32v vmin32(f32v a, f32v b) { return X86(min_ps)(a, b); }
SHIM f32v vmax32(f32v a, f32v b) { return X86(max_ps)(a, b); }
SHIM f64v vsqrt(f64v a) { return X86(sqrt_pd)(a); }
#elif defined(NEON)
SHIM f64v vmin(f64v a, f64v b) { return vminnmq_f64(a, b); }
SHIM f64v vmax(f64v a, f64v b) { return vmaxnmq_f64(a, b); }
SHIM f32v vmin32(f32v a, f32v b) { return vminnmq_f32(a, b); }
SHIM f32v vmax32(f32v a, f32v b) { return vmaxnmq_f32(a, b); }
SHIM f64v vsqrt(f64v a) { return vsqrtq_f64(a); }
#else
SHIM f64v vmin(f64v a, f64v b) { return BLEND(u64v, a < b, a, b); }
SHIM f64v vmax(f64v a, f64v b) { return BLEND(u64v, a > b, a, b); }
SHIM f32v vmin32(f32v a, f32v b) { return BLEND(u32v, a < b, a, b); }
SHIM f32v vmax32(f32v a, f32v b) { return BLEND(u32v, a > b, a, b); }
SHIM f64v vsqrt(f64v a) { EACH(LANES) a[i] = sqrt(a[i]); return a; }
#endif

#if LANES == 8
SHIM unsigned bits_le(f64v a, f64v b) { return _mm512_cmp_pd_mask(a, b, _CMP_LE_OQ); }
SHIM unsigned bits_le32(f32v a, f32v b) { return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ); }
SHIM f64v where_bits(unsigned bits, f64v yes, f64v no) {
    return _mm512_mask_blend_pd(bits, no, yes);
}
SHIM f64v add_where_le(f64v a, f64v b, f64v total, f64v term) {
    return _mm512_mask_add_pd(total, _mm512_cmp_pd_mask(a, b, _CMP_LE_OQ), total, term);
}
SHIM f64v compress(f64v a, unsigned bits) { return _mm512_mask_compress_pd(a, bits, a); }
SHIM double sum_of(f64v a) { return _mm512_reduce_add_pd(a); }
SHIM float sum_of32(f32v a) { return _mm512_reduce_add_ps(a); }
SHIM float min_of32(f32v a) { return _mm512_reduce_min_ps(a); }
SHIM double min_of(f64v a) { return _mm512_reduce_min_pd(a); }
SHIM double max_of(f64v a) { return _mm512_reduce_max_pd(a); }
#else
SHIM unsigned bits_le(f64v a, f64v b) {
#ifdef X86
    return X86(movemask_pd)((f64v)(a <= b));
#elif defined(NEON)
    return vaddvq_u64(vcleq_f64(a, b) & (uint64x2_t){1, 2});
#else
    return (a[0] <= b[0]) | (a[1] <= b[1]) << 1;
#endif
}
SHIM unsigned bits_le32(f32v a, f32v b) {
#ifdef X86
    return X86(movemask_ps)((f32v)(a <= b));
#elif defined(NEON)
    return vaddvq_u32(vcleq_f32(a, b) & (uint32x4_t){1, 2, 4, 8});
#else
    return (a[0] <= b[0]) | (a[1] <= b[1]) << 1 | (a[2] <= b[2]) << 2 | (a[3] <= b[3]) << 3;
#endif
}
SHIM f64v where_bits(unsigned bits, f64v yes, f64v no) {
    u64v own = {0};
    EACH(LANES) own[i] = 1u << i;
    return BLEND(u64v, (own & bits) == own, yes, no);
}
SHIM f64v add_where_le(f64v a, f64v b, f64v total, f64v term) {
    return total + (f64v)((u64v)(a <= b) & (u64v)term);
}
SHIM f64v compress(f64v a, unsigned bits) {
#if LANES == 4
    /* Nibble i of an entry is the 32-bit half that moves to place i. */
    static const uint32_t halves[16] = {
        0, 0x10, 0x32, 0x3210, 0x54, 0x5410, 0x5432, 0x543210,
        0x76, 0x7610, 0x7632, 0x763210, 0x7654, 0x765410, 0x765432, 0x76543210};
    u32v order = (halves[bits] - (u32v){0}) >> (u32v){0, 4, 8, 12, 16, 20, 24, 28};
    return (f64v)_mm256_permutevar8x32_ps((__m256)a, (__m256i)order);
#else
    return (f64v){a[~bits & 1], a[1]};
#endif
}
SHIM double sum_of(f64v a) { double s = a[0]; EACH(LANES - 1) s += a[i + 1]; return s; }
#if LANES == 4
/* Combines the halves, then the pairs, then neighbours. */
#define REDUCE32(operation, a) \
    __m128 b = operation(_mm256_castps256_ps128(a), _mm256_extractf128_ps(a, 1)); \
    b = operation(b, _mm_movehl_ps(b, b)); \
    return operation(b, _mm_movehdup_ps(b))[0]
SHIM float sum_of32(f32v a) { REDUCE32(_mm_add_ps, a); }
SHIM float min_of32(f32v a) { REDUCE32(_mm_min_ps, a); }
#else
SHIM float sum_of32(f32v a) { return (a[0] + a[2]) + (a[1] + a[3]); }
SHIM float min_of32(f32v a) { float s = a[0]; EACH(4) s = a[i] < s ? a[i] : s; return s; }
#endif
SHIM double min_of(f64v a) { double s = a[0]; EACH(LANES) s = a[i] < s ? a[i] : s; return s; }
SHIM double max_of(f64v a) { double s = a[0]; EACH(LANES) s = a[i] > s ? a[i] : s; return s; }
#endif

/* Only AVX-512 has these. Other builds never call them, and get placeholders that compile. */
#if LANES == 8
#define fraction(t) _mm512_reduce_pd(t, 8)
#define fraction_of_sixteenth(t) _mm512_reduce_pd(t, 4 << 4 | 8)
#define fraction32(t) _mm512_reduce_ps(t, 8)
#define scale_by_floor _mm512_scalef_pd
#define scale_by_floor32 _mm512_scalef_ps
#define lookup16(low, high, index) _mm512_permutex2var_pd(low, (__m512i)(index), high)
#else
#define fraction(t) (t)
#define fraction_of_sixteenth(t) (t)
#define fraction32(t) (t)
#define scale_by_floor(a, t) (a)
#define scale_by_floor32(a, t) (a)
#define lookup16(low, high, index) (low)
#endif

/* Baseline x86-64 has no popcount instruction, so two lanes are counted by arithmetic. */
SHIM int count_lanes(unsigned bits) {
    return LANES == 2 ? (bits + 1) >> 1 : __builtin_popcount(bits);
}
