/* The vector abstraction of the x86-64 and AArch64 kernels: INGOT_LANES floats or 32-bit integers.
 *
 * It rests on the vector types of GCC and Clang, so arithmetic is written with operators. What they
 * cannot express is one instruction of inline assembly on x86, because <immintrin.h> takes longer
 * to compile than a kernel does. Each function ends with a twin in plain C, which is used when the
 * compiler is not told of the instruction set. */

//: ingot_vf ingot_vi ingot_vu INGOT_INLINE INGOT_EACH_LANE
#if INGOT_LANES == 16 && defined(__AVX512F__) && defined(__AVX512BW__) && defined(__AVX512DQ__)
#define INGOT_AVX512
#define INGOT_X86
#elif INGOT_LANES == 8 && defined(__AVX2__) && defined(__FMA__)
#define INGOT_AVX2
#define INGOT_X86
#elif INGOT_LANES == 4 && defined(__aarch64__)
#define INGOT_NEON
#include <arm_neon.h>
#else
#pragma GCC diagnostic ignored "-Wpsabi"
#endif
/* An operand in a register or in memory. Clang would always choose memory. */
#ifdef __clang__
#define INGOT_ANYWHERE "v"
#else
#define INGOT_ANYWHERE "vm"
#endif
#define INGOT_INLINE static inline __attribute__((always_inline, unused))
#define INGOT_EACH_LANE(i) for (int i = 0; i < INGOT_LANES; ++i)
typedef float ingot_vf __attribute__((vector_size(4 * INGOT_LANES)));
typedef int32_t ingot_vi __attribute__((vector_size(4 * INGOT_LANES)));
typedef uint32_t ingot_vu __attribute__((vector_size(4 * INGOT_LANES)));
typedef float ingot_vf_unaligned
    __attribute__((vector_size(4 * INGOT_LANES), aligned(1), may_alias));

//: ingot_vf_load ingot_vf_store ingot_vf_splat ingot_vi_splat ingot_vf_zero
INGOT_INLINE ingot_vf ingot_vf_load(const void* p) { return *(const ingot_vf_unaligned*)p; }
INGOT_INLINE void ingot_vf_store(void* p, ingot_vf v) { *(ingot_vf_unaligned*)p = v; }
INGOT_INLINE ingot_vf ingot_vf_zero(void) { return (ingot_vf){0}; }
INGOT_INLINE ingot_vf ingot_vf_splat(float x) { return x - (ingot_vf){0}; }
INGOT_INLINE ingot_vi ingot_vi_splat(int32_t x) { return x + (ingot_vi){0}; }

//: ingot_vi_first
/* All bits set in the first n lanes. */
INGOT_INLINE ingot_vi ingot_vi_first(int n) {
#if INGOT_LANES == 16
  return (ingot_vi){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} < n;
#elif INGOT_LANES == 8
  return (ingot_vi){0, 1, 2, 3, 4, 5, 6, 7} < n;
#else
  return (ingot_vi){0, 1, 2, 3} < n;
#endif
}

//: ingot_vf_load_first
/* Reads n lanes and nothing past them. The others are zero. */
INGOT_INLINE ingot_vf ingot_vf_load_first(const void* p, int n) {
  ingot_vf v = {0};
  if (n == INGOT_LANES) return ingot_vf_load(p);
#if defined(INGOT_AVX512)
  __asm__("vmovups %1, %0%{%2%}%{z%}"
          : "=v"(v)
          : "m"(*(const char(*)[64])p), "Yk"((uint16_t)((1u << n) - 1)));
#elif defined(INGOT_AVX2)
  __asm__("vmaskmovps %1, %2, %0" : "=x"(v) : "m"(*(const char(*)[32])p), "x"(ingot_vi_first(n)));
#elif defined(INGOT_NEON)
  typedef double pair __attribute__((aligned(1), may_alias));
  if (n == 1) __asm__("ldr %s0, %1" : "=w"(v) : "m"(*(const ingot_float_bits*)p));
  if (n >= 2) __asm__("ldr %d0, %1" : "=w"(v) : "m"(*(const pair*)p));
  if (n == 3) v[2] = ((const ingot_float_bits*)p)[2];
#else
  INGOT_EACH_LANE(i) if (i < n) v[i] = ((const ingot_float_bits*)p)[i];
#endif
  return v;
}

//: ingot_float_bits
typedef float ingot_float_bits __attribute__((aligned(1), may_alias));

//: ingot_vf_store_first
INGOT_INLINE void ingot_vf_store_first(void* p, ingot_vf v, int n) {
  if (n == INGOT_LANES) {
    ingot_vf_store(p, v);
    return;
  }
#if defined(INGOT_AVX512)
  __asm__("vmovups %1, %0%{%2%}" : "+m"(*(char(*)[64])p) : "v"(v), "Yk"((uint16_t)((1u << n) - 1)));
#elif defined(INGOT_AVX2)
  __asm__("vmaskmovps %1, %2, %0" : "+m"(*(char(*)[32])p) : "x"(v), "x"(ingot_vi_first(n)));
#else
  INGOT_EACH_LANE(i) if (i < n)((ingot_float_bits*)p)[i] = v[i];
#endif
}

//: ingot_vf_repeat
/* The n floats at p, over and over. n is 2 or 4. */
INGOT_INLINE ingot_vf ingot_vf_repeat(const void* p, int n) {
  ingot_vf v = {0};
#if defined(INGOT_X86)
  if (n == 2) {
    __asm__("vbroadcastsd %1, %0" : "=v"(v) : "m"(*(const char(*)[8])p));
  } else {
#if defined(INGOT_AVX512)
    __asm__("vbroadcastf32x4 %1, %0" : "=v"(v) : "m"(*(const char(*)[16])p));
#else
    __asm__("vbroadcastf128 %1, %0" : "=x"(v) : "m"(*(const char(*)[16])p));
#endif
  }
#else
  INGOT_EACH_LANE(i) memcpy((char*)&v + 4 * i, (const char*)p + 4 * (i % n), 4);
#endif
  return v;
}

//: ingot_vf_fma
/* sum + a * b. `volatile` keeps a tile in order: GCC would reorder it and run out of registers. */
INGOT_INLINE ingot_vf ingot_vf_fma(ingot_vf sum, ingot_vf a, ingot_vf b) {
#if defined(INGOT_X86)
  __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
#elif defined(INGOT_NEON)
  return vfmaq_f32(sum, a, b);
#else
  return sum + a * b;
#endif
}

//: ingot_vf_fma_by
/* sum + a * *b */
INGOT_INLINE ingot_vf ingot_vf_fma_by(ingot_vf sum, ingot_vf a, const float* b) {
#if defined(INGOT_AVX512)
  __asm__ volatile("vfmadd231ps %2%{1to16%}, %1, %0" : "+v"(sum) : "v"(a), "m"(*b));
  return sum;
#else
  return ingot_vf_fma(sum, a, ingot_vf_splat(*b));
#endif
}

//: ingot_vf_horner
/* p * x + c */
INGOT_INLINE ingot_vf ingot_vf_horner(ingot_vf p, ingot_vf x, float c) {
#if defined(INGOT_X86)
  __asm__("vfmadd213ps %2, %1, %0" : "+v"(p) : "v"(x), INGOT_ANYWHERE(ingot_vf_splat(c)));
  return p;
#else
  return ingot_vf_fma(ingot_vf_splat(c), p, x);
#endif
}

//: ingot_vi_select ingot_vf_select
/* Each lane of `mask` has all of its bits set, or none. */
INGOT_INLINE ingot_vi ingot_vi_select(ingot_vi mask, ingot_vi a, ingot_vi b) {
  return (mask & a) | (~mask & b);
}
INGOT_INLINE ingot_vf ingot_vf_select(ingot_vi mask, ingot_vf a, ingot_vf b) {
  return (ingot_vf)ingot_vi_select(mask, (ingot_vi)a, (ingot_vi)b);
}

//: ingot_vf_min ingot_vf_max
/* A NaN in `b` comes through. */
INGOT_INLINE ingot_vf ingot_vf_min(ingot_vf a, ingot_vf b) {
#if defined(INGOT_X86)
  __asm__("vminps %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
  return a;
#else
  return ingot_vf_select(a < b, a, b);
#endif
}
INGOT_INLINE ingot_vf ingot_vf_max(ingot_vf a, ingot_vf b) {
#if defined(INGOT_X86)
  __asm__("vmaxps %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
  return a;
#else
  return ingot_vf_select(a > b, a, b);
#endif
}

//: ingot_vf_minimum ingot_vf_maximum
/* A NaN in either comes through. */
INGOT_INLINE ingot_vf ingot_vf_minimum(ingot_vf a, ingot_vf b) {
  return (ingot_vf)((ingot_vi)ingot_vf_min(a, b) | (a != a));
}
INGOT_INLINE ingot_vf ingot_vf_maximum(ingot_vf a, ingot_vf b) {
  return (ingot_vf)((ingot_vi)ingot_vf_max(a, b) | (a != a));
}

//: ingot_vf_add_compensated
/* A step of Kahan's sum. `excess` starts at zero, and holds what rounding has added so far. */
INGOT_INLINE ingot_vf ingot_vf_add_compensated(ingot_vf sum, ingot_vf term, ingot_vf* excess) {
  const ingot_vf corrected = term - *excess, next = sum + corrected;
  *excess = (ingot_vf)((ingot_vi)((next - sum) - corrected) & (ingot_vf_abs(next) < INFINITY));
  return next;
}

//: ingot_vf_abs ingot_vf_with_sign
INGOT_INLINE ingot_vf ingot_vf_abs(ingot_vf x) { return (ingot_vf)((ingot_vi)x & INT32_MAX); }
INGOT_INLINE ingot_vf ingot_vf_with_sign(ingot_vf x, ingot_vf sign) {
  return (ingot_vf)(((ingot_vi)x & INT32_MAX) | ((ingot_vi)sign & INT32_MIN));
}

//: ingot_vf_sqrt
INGOT_INLINE ingot_vf ingot_vf_sqrt(ingot_vf x) {
#if defined(INGOT_X86)
  __asm__("vsqrtps %0, %0" : "+v"(x));
#elif defined(INGOT_NEON)
  x = vsqrtq_f32(x);
#else
  INGOT_EACH_LANE(i) x[i] = sqrtf(x[i]);
#endif
  return x;
}

//: ingot_vf_round_even ingot_vf_floor ingot_vf_ceil ingot_vf_round_away
#if defined(INGOT_AVX512)
#define INGOT_ROUND(x, mode, neon, libm) __asm__("vrndscaleps $" #mode ", %0, %0" : "+v"(x))
#elif defined(INGOT_AVX2)
#define INGOT_ROUND(x, mode, neon, libm) __asm__("vroundps $" #mode ", %0, %0" : "+x"(x))
#elif defined(INGOT_NEON)
#define INGOT_ROUND(x, mode, neon, libm) x = neon(x)
#else
#define INGOT_ROUND(x, mode, neon, libm) INGOT_EACH_LANE(i) x[i] = libm(x[i])
#endif
INGOT_INLINE ingot_vf ingot_vf_round_even(ingot_vf x) {
  INGOT_ROUND(x, 8, vrndnq_f32, nearbyintf);
  return x;
}
INGOT_INLINE ingot_vf ingot_vf_floor(ingot_vf x) {
  INGOT_ROUND(x, 9, vrndmq_f32, floorf);
  return x;
}
INGOT_INLINE ingot_vf ingot_vf_ceil(ingot_vf x) {
  INGOT_ROUND(x, 10, vrndpq_f32, ceilf);
  return x;
}
INGOT_INLINE ingot_vf ingot_vf_round_away(ingot_vf x) {
  /* Adding the float just below a half carries exactly the ties and what lies beyond them. */
  x += ingot_vf_with_sign(ingot_vf_splat(0.49999997f), x);
  INGOT_ROUND(x, 11, vrndq_f32, truncf);
  return x;
}

//: ingot_vf_evens ingot_vf_odds
#if INGOT_LANES == 16
#define INGOT_EVERY_OTHER(i)                                                                     \
  i, i + 2, i + 4, i + 6, i + 8, i + 10, i + 12, i + 14, i + 16, i + 18, i + 20, i + 22, i + 24, \
      i + 26, i + 28, i + 30
#elif INGOT_LANES == 8
#define INGOT_EVERY_OTHER(i) i, i + 2, i + 4, i + 6, i + 8, i + 10, i + 12, i + 14
#else
#define INGOT_EVERY_OTHER(i) i, i + 2, i + 4, i + 6
#endif
#ifdef __clang__
#define INGOT_UNZIP(a, b, i) __builtin_shufflevector(a, b, INGOT_EVERY_OTHER(i))
#else
#define INGOT_UNZIP(a, b, i) __builtin_shuffle(a, b, (ingot_vi){INGOT_EVERY_OTHER(i)})
#endif
/* Every other lane of `a`, then of `b`. */
INGOT_INLINE ingot_vf ingot_vf_evens(ingot_vf a, ingot_vf b) { return INGOT_UNZIP(a, b, 0); }
INGOT_INLINE ingot_vf ingot_vf_odds(ingot_vf a, ingot_vf b) { return INGOT_UNZIP(a, b, 1); }

//: ingot_vf_add_pairs
INGOT_INLINE ingot_vf ingot_vf_add_pairs(ingot_vf a, ingot_vf b) {
  return ingot_vf_evens(a, b) + ingot_vf_odds(a, b);
}

//: ingot_vf_total
/* The sum of the lanes, in every lane. */
INGOT_INLINE ingot_vf ingot_vf_total(ingot_vf x) {
  if (INGOT_LANES > 8) x = ingot_vf_add_pairs(x, x);
  if (INGOT_LANES > 4) x = ingot_vf_add_pairs(x, x);
  x = ingot_vf_add_pairs(x, x);
  return ingot_vf_add_pairs(x, x);
}

//: ingot_vf_largest
/* The largest lane, in every lane. */
INGOT_INLINE ingot_vf ingot_vf_largest(ingot_vf x) {
  for (int n = INGOT_LANES; n > 1; n /= 2) {
    x = ingot_vf_max(ingot_vf_evens(x, x), ingot_vf_odds(x, x));
  }
  return x;
}

//: ingot_vf_transpose
/* Copies a square of INGOT_LANES rows, turning rows into columns. Strides count 4-byte elements. */
static __attribute__((noinline, unused)) void ingot_vf_transpose(void* to, ptrdiff_t to_stride,
                                                                 const void* from,
                                                                 ptrdiff_t from_stride, int rows,
                                                                 int columns) {
  ingot_vf v[INGOT_LANES], next[INGOT_LANES];
#pragma GCC unroll 16
  INGOT_EACH_LANE(i) {
    const ptrdiff_t row = i < rows ? i : 0;
    v[i] = ingot_vf_load_first((const char*)from + 4 * row * from_stride, columns);
  }
#pragma GCC unroll 4
  for (int round = 0; round < INGOT_LANES / 8 + 2; ++round) {
#pragma GCC unroll 8
    for (int i = 0; i < INGOT_LANES / 2; ++i) {
      next[i] = ingot_vf_evens(v[2 * i], v[2 * i + 1]);
      next[i + INGOT_LANES / 2] = ingot_vf_odds(v[2 * i], v[2 * i + 1]);
    }
#pragma GCC unroll 16
    INGOT_EACH_LANE(i) v[i] = next[i];
  }
#pragma GCC unroll 16
  INGOT_EACH_LANE(i) {
    if (i < columns) ingot_vf_store_first((char*)to + 4 * i * to_stride, v[i], rows);
  }
}

//: ingot_copy_floats ingot_zero_floats
/* Compilers turn a memcpy or memset of known size into string instructions, which start slowly. */
INGOT_INLINE void ingot_copy_floats(float* to, const float* from, ptrdiff_t n) {
  const ptrdiff_t rest = (ptrdiff_t)((size_t)n % INGOT_LANES), whole = n - rest;
  for (ptrdiff_t i = 0; i < whole; i += INGOT_LANES) {
    ingot_vf v = ingot_vf_load(from + i);
    __asm__ volatile("");
    ingot_vf_store(to + i, v);
  }
  if (rest > 0)
    ingot_vf_store_first(to + whole, ingot_vf_load_first(from + whole, (int)rest), (int)rest);
}
INGOT_INLINE void ingot_zero_floats(float* to, ptrdiff_t n) {
  for (; n > 0; n -= INGOT_LANES, to += INGOT_LANES) {
    ingot_vf_store_first(to, ingot_vf_zero(), n < INGOT_LANES ? (int)n : INGOT_LANES);
    if (n <= INGOT_LANES) break;
  }
}

//: INGOT_FMA_LANE
/* sum += a * b[lane] */
#if defined(INGOT_NEON)
#define INGOT_FMA_LANE(sum, a, b, lane) \
  __asm__ volatile("fmla %0.4s, %1.4s, %2.s[" #lane "]" : "+w"(sum) : "w"(a), "w"(b))
#else
#define INGOT_FMA_LANE(sum, a, b, lane) sum = ingot_vf_fma(sum, a, ingot_vf_splat(b[lane]))
#endif
