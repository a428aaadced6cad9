/* The vector abstraction of codegen/kernels/vector: INGOT_LANES floats or 32-bit integers.
 *
 * It rests on the vector types of GCC and Clang, so arithmetic is written with operators, and all
 * of it is portable. A file in isa/ may replace any section with one that has the same names. The
 * portable twin then serves where the compiler is not told of that instruction set. */

//: INGOT_PRELUDE
/* Passing vectors that the processor lacks is no matter between inlined functions. */
#pragma GCC diagnostic ignored "-Wpsabi"

//: ingot_vf ingot_vi ingot_vu ingot_vh ingot_vs INGOT_INLINE INGOT_EACH_LANE
/* These follow the INGOT_PRELUDE. */
#define INGOT_INLINE static inline __attribute__((always_inline, unused))
#define INGOT_EACH_LANE(i) for (int i = 0; i < INGOT_LANES; ++i)
typedef float ingot_vf __attribute__((vector_size(4 * INGOT_LANES)));
typedef int32_t ingot_vi __attribute__((vector_size(4 * INGOT_LANES)));
typedef uint32_t ingot_vu __attribute__((vector_size(4 * INGOT_LANES)));
/* An int16 for each lane, and two for each. */
typedef int16_t ingot_vh __attribute__((vector_size(2 * INGOT_LANES)));
typedef int16_t ingot_vs __attribute__((vector_size(4 * INGOT_LANES)));

//: ingot_vf_in_memory ingot_float_bits
typedef float ingot_vf_in_memory
    __attribute__((vector_size(4 * INGOT_LANES), aligned(1), may_alias));
typedef float ingot_float_bits __attribute__((aligned(1), may_alias));

//: ingot_vf_load ingot_vf_store ingot_vf_splat ingot_vi_splat ingot_vf_zero
INGOT_INLINE ingot_vf ingot_vf_load(const void* p) { return *(const ingot_vf_in_memory*)p; }
INGOT_INLINE void ingot_vf_store(void* p, ingot_vf v) { *(ingot_vf_in_memory*)p = v; }
INGOT_INLINE ingot_vf ingot_vf_zero(void) { return (ingot_vf){0}; }
INGOT_INLINE ingot_vf ingot_vf_splat(float x) { return x - (ingot_vf){0}; }
INGOT_INLINE ingot_vi ingot_vi_splat(int32_t x) { return x + (ingot_vi){0}; }

//: INGOT_STEPS
/* A list for each lane: i, i + step, and so on. */
#define INGOT_FOUR_STEPS(i, step) i, i + step, i + 2 * step, i + 3 * step
#define INGOT_EIGHT_STEPS(i, step) INGOT_FOUR_STEPS(i, step), INGOT_FOUR_STEPS(i + 4 * step, step)
#if INGOT_LANES == 16
#define INGOT_STEPS(i, step) INGOT_EIGHT_STEPS(i, step), INGOT_EIGHT_STEPS(i + 8 * step, step)
#elif INGOT_LANES == 8
#define INGOT_STEPS INGOT_EIGHT_STEPS
#else
#define INGOT_STEPS INGOT_FOUR_STEPS
#endif

//: ingot_vi_first
/* All bits set in the first n lanes. */
INGOT_INLINE ingot_vi ingot_vi_first(int n) { return (ingot_vi){INGOT_STEPS(0, 1)} < n; }

//: ingot_vf_load_part
INGOT_INLINE ingot_vf ingot_vf_load_part(const void* p, int n) {
  ingot_vf v = {0};
#pragma GCC unroll 16
  INGOT_EACH_LANE(i) if (i < n) v[i] = ((const ingot_float_bits*)p)[i];
  return v;
}

//: ingot_vf_store_part
INGOT_INLINE void ingot_vf_store_part(void* p, ingot_vf v, int n) {
#pragma GCC unroll 16
  INGOT_EACH_LANE(i) if (i < n)((ingot_float_bits*)p)[i] = v[i];
}

//: ingot_vf_load_first ingot_vf_store_first
/* These touch n lanes and nothing past them. The others are read as zero. */
INGOT_INLINE ingot_vf ingot_vf_load_first(const void* p, int n) {
  return n == INGOT_LANES ? ingot_vf_load(p) : ingot_vf_load_part(p, n);
}
INGOT_INLINE void ingot_vf_store_first(void* p, ingot_vf v, int n) {
  n == INGOT_LANES ? ingot_vf_store(p, v) : ingot_vf_store_part(p, v, n);
}

//: ingot_vf_word
INGOT_INLINE ingot_vf ingot_vf_word(const float* p) { return ingot_vf_splat(*p); }

//: ingot_vf_repeat
/* The n floats at p, over and over. n is 2 or 4. */
INGOT_INLINE ingot_vf ingot_vf_repeat(const void* p, int n) {
  ingot_vf v = {0};
  INGOT_EACH_LANE(i) memcpy((char*)&v + 4 * i, (const char*)p + 4 * (i % n), 4);
  return v;
}

//: ingot_vf_fma
INGOT_INLINE ingot_vf ingot_vf_fma(ingot_vf sum, ingot_vf a, ingot_vf b) { return sum + a * b; }

//: ingot_vf_fma_by
INGOT_INLINE ingot_vf ingot_vf_fma_by(ingot_vf sum, ingot_vf a, const float* b) {
  return ingot_vf_fma(sum, a, ingot_vf_splat(*b));
}

//: INGOT_FMA_LANE
#define INGOT_FMA_LANE(sum, a, b, lane) sum = ingot_vf_fma(sum, a, ingot_vf_splat(b[lane]))

//: ingot_vf_horner
INGOT_INLINE ingot_vf ingot_vf_horner(ingot_vf p, ingot_vf x, float c) {
  return ingot_vf_fma(ingot_vf_splat(c), p, x);
}

//: ingot_vi_select ingot_vf_select
/* Each lane of `mask` has all of its bits set, or none. */
INGOT_INLINE ingot_vi ingot_vi_select(ingot_vi mask, ingot_vi a, ingot_vi b) {
  return (mask & a) | (~mask & b);
}
INGOT_INLINE ingot_vf ingot_vf_select(ingot_vi mask, ingot_vf a, ingot_vf b) {
  return (ingot_vf)ingot_vi_select(mask, (ingot_vi)a, (ingot_vi)b);
}

//: ingot_vi_any
/* Whether any bit is set. */
INGOT_INLINE int ingot_vi_any(ingot_vi v) {
  typedef uint64_t wide __attribute__((vector_size(4 * INGOT_LANES)));
  uint64_t bits = 0;
#pragma GCC unroll 8
  for (int i = 0; i < INGOT_LANES / 2; ++i) bits |= ((wide)v)[i];
  return bits != 0;
}

//: ingot_vf_min ingot_vf_max
/* These give `b` if either is a NaN. */
INGOT_INLINE ingot_vf ingot_vf_min(ingot_vf a, ingot_vf b) { return ingot_vf_select(a < b, a, b); }
INGOT_INLINE ingot_vf ingot_vf_max(ingot_vf a, ingot_vf b) { return ingot_vf_select(a > b, a, b); }

//: ingot_vf_minimum ingot_vf_maximum
/* These give a NaN if either is one. */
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
  INGOT_EACH_LANE(i) x[i] = sqrtf(x[i]);
  return x;
}

//: ingot_vf_round_even ingot_vf_floor ingot_vf_ceil ingot_vf_trunc
INGOT_INLINE ingot_vf ingot_vf_round_even(ingot_vf x) {
  /* From 2^23 up, floats are whole numbers. */
  const ingot_vf size = ingot_vf_abs(x), whole = (size + 8388608.0f) - 8388608.0f;
  return ingot_vf_select(size < 8388608.0f, ingot_vf_with_sign(whole, x), x);
}
INGOT_INLINE ingot_vf ingot_vf_floor(ingot_vf x) {
  const ingot_vf nearest = ingot_vf_round_even(x);
  return ingot_vf_select(nearest > x, nearest - 1.0f, nearest);
}
INGOT_INLINE ingot_vf ingot_vf_ceil(ingot_vf x) { return -ingot_vf_floor(-x); }
INGOT_INLINE ingot_vf ingot_vf_trunc(ingot_vf x) {
  return ingot_vf_with_sign(ingot_vf_floor(ingot_vf_abs(x)), x);
}

//: ingot_vf_round_away
INGOT_INLINE ingot_vf ingot_vf_round_away(ingot_vf x) {
  /* Adding the float just below a half carries exactly the ties and what lies beyond them. */
  return ingot_vf_trunc(x + ingot_vf_with_sign(ingot_vf_splat(0.49999997f), x));
}

//: ingot_vf_evens ingot_vf_odds
#ifdef __clang__
#define INGOT_UNZIP(a, b, i) __builtin_shufflevector(a, b, INGOT_STEPS(i, 2))
#else
#define INGOT_UNZIP(a, b, i) __builtin_shuffle(a, b, (ingot_vi){INGOT_STEPS(i, 2)})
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
