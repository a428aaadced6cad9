/* What AVX2 and AVX-512 spell alike. Instructions are inline assembly, because <immintrin.h> takes
 * longer to compile than a kernel does. In tiles they are `volatile`, which keeps them in order:
 * GCC would reorder them and run out of registers. */

//: INGOT_ANYWHERE INGOT_APPLY
/* An operand in a register or in memory. Clang would always choose memory. */
#ifdef __clang__
#define INGOT_ANYWHERE "v"
#else
#define INGOT_ANYWHERE "vm"
#endif
#define INGOT_APPLY(instruction, x, y) \
  __asm__(instruction " %2, %1, %0" : "=v"(x) : "v"(x), INGOT_ANYWHERE(y))

//: INGOT_CPU_HAS_AVX2
#define INGOT_CPU_HAS_AVX2                                                                  \
  (__builtin_cpu_init(), __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && \
                             __builtin_cpu_supports("bmi2"))

//: ingot_vf_word
/* Where windows overlap, GCC would keep a word for its next use, and spill the sums for it. */
INGOT_INLINE ingot_vf ingot_vf_word(const float* p) {
  ingot_vf v;
  __asm__ volatile("vbroadcastss %1, %0" : "=v"(v) : "m"(*p));
  return v;
}

//: ingot_vi_word
INGOT_INLINE ingot_vi ingot_vi_word(const void* p) {
  ingot_vi v;
  __asm__ volatile("vpbroadcastd %1, %0" : "=v"(v) : "m"(*(const char(*)[4])p));
  return v;
}

//: ingot_vf_repeat
INGOT_INLINE ingot_vf ingot_vf_repeat(const void* p, int n) {
  ingot_vf v;
  if (n == 2) {
    __asm__ volatile("vbroadcastsd %1, %0" : "=v"(v) : "m"(*(const char(*)[8])p));
  } else {
    __asm__ volatile(INGOT_BROADCAST_FOUR " %1, %0" : "=v"(v) : "m"(*(const char(*)[16])p));
  }
  return v;
}

//: ingot_vf_fma
INGOT_INLINE ingot_vf ingot_vf_fma(ingot_vf sum, ingot_vf a, ingot_vf b) {
  __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
}

//: ingot_vf_horner
INGOT_INLINE ingot_vf ingot_vf_horner(ingot_vf p, ingot_vf x, float c) {
  __asm__("vfmadd213ps %2, %1, %0" : "+v"(p) : "v"(x), INGOT_ANYWHERE(ingot_vf_splat(c)));
  return p;
}

//: ingot_vf_less_logs_of_two
INGOT_INLINE ingot_vf ingot_vf_less_logs_of_two(ingot_vf x, ingot_vf n) {
  return ingot_vf_fma(x, n, ingot_vf_splat(-0.693147181f));
}

//: ingot_vf_erf
/* A quotient of polynomials, which takes half as long as the form that needs no divider. */
INGOT_INLINE ingot_vf ingot_vf_erf(ingot_vf x) {
  const ingot_vf size = ingot_vf_min(ingot_vf_splat(4.0f), ingot_vf_abs(x)), t = size * size;
  ingot_vf p = ingot_vf_horner(t, ingot_vf_splat(2.050081548e-06f), 2.848842123e-04f);
  ingot_vf q = ingot_vf_horner(t, ingot_vf_splat(3.809173359e-05f), 1.162549015e-03f);
  p = ingot_vf_horner(p, t, 3.765670350e-03f), q = ingot_vf_horner(q, t, 1.496932283e-02f);
  p = ingot_vf_horner(p, t, 5.274888873e-02f), q = ingot_vf_horner(q, t, 1.141096130e-01f);
  p = ingot_vf_horner(p, t, 1.904076785e-01f), q = ingot_vf_horner(q, t, 5.020771623e-01f);
  p = ingot_vf_horner(p, t, 1.128379107e+00f), q = ingot_vf_horner(q, t, 1.0f);
  const ingot_vf y = ingot_vf_min(ingot_vf_splat(1.0f), p * size / q);
  return ingot_vf_with_sign(y, x);
}

//: ingot_vf_min ingot_vf_max
INGOT_INLINE ingot_vf ingot_vf_min(ingot_vf a, ingot_vf b) {
  __asm__("vminps %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
  return a;
}
INGOT_INLINE ingot_vf ingot_vf_max(ingot_vf a, ingot_vf b) {
  __asm__("vmaxps %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
  return a;
}

//: ingot_vf_sqrt
INGOT_INLINE ingot_vf ingot_vf_sqrt(ingot_vf x) {
  __asm__("vsqrtps %0, %0" : "+v"(x));
  return x;
}

//: ingot_vf_round_even ingot_vf_floor ingot_vf_ceil ingot_vf_trunc
#define INGOT_ROUNDING(name, mode)                        \
  INGOT_INLINE ingot_vf name(ingot_vf x) {                \
    __asm__(INGOT_ROUND " $" #mode ", %0, %0" : "+v"(x)); \
    return x;                                             \
  }
INGOT_ROUNDING(ingot_vf_round_even, 8)
INGOT_ROUNDING(ingot_vf_floor, 9)
INGOT_ROUNDING(ingot_vf_ceil, 10)
INGOT_ROUNDING(ingot_vf_trunc, 11)

//: ingot_vi_min ingot_vi_max
INGOT_INLINE ingot_vi ingot_vi_min(ingot_vi a, ingot_vi b) {
  INGOT_APPLY("vpminsd", a, b);
  return a;
}
INGOT_INLINE ingot_vi ingot_vi_max(ingot_vi a, ingot_vi b) {
  INGOT_APPLY("vpmaxsd", a, b);
  return a;
}

//: ingot_vs_load_bytes
INGOT_INLINE ingot_vs ingot_vs_load_bytes(const void* p, int is_signed) {
  ingot_vs v;
  if (is_signed) {
    __asm__("vpmovsxbw %1, %0" : "=v"(v) : "m"(*(const char(*)[2 * INGOT_LANES]) p));
  } else {
    __asm__("vpmovzxbw %1, %0" : "=v"(v) : "m"(*(const char(*)[2 * INGOT_LANES]) p));
  }
  return v;
}

//: ingot_vi_dot_halves
INGOT_INLINE ingot_vi ingot_vi_dot_halves(ingot_vi sum, ingot_vi w, ingot_vi x) {
  ingot_vi products;
  __asm__ volatile("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
                   : "+v"(sum), "=&v"(products)
                   : "v"(x), "v"(w));
  return sum;
}

//: ingot_vi_dot_byte_pairs
INGOT_INLINE ingot_vi ingot_vi_dot_byte_pairs(ingot_vi sum, ingot_vi w, ingot_vi x) {
  ingot_vi products;
  __asm__ volatile("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
                   : "+v"(sum), "=&v"(products)
                   : "v"(x), "v"(w), "v"(ingot_vi_splat(0x10001)));
  return sum;
}

//: ingot_vi_chain
INGOT_INLINE ingot_vi ingot_vi_chain(ingot_vi sums, ingot_vi w, ingot_vi x) {
  return ingot_vi_dot_pairs(sums, x, w);
}

//: ingot_vi_begin_chain ingot_vi_ones ingot_vi_end_chain
INGOT_INLINE ingot_vi ingot_vi_begin_chain(const int32_t* center, ingot_vi w, ingot_vi x) {
  ingot_vi sums;
  __asm__ volatile("vpmaddubsw %2, %1, %0\n\tvpaddw %3, %0, %0"
                   : "=v"(sums)
                   : "v"(x), "v"(w), "m"(*(const char(*)[4 * INGOT_LANES]) center));
  return sums;
}
/* Loaded anew for each chain, since no register is free to keep it. */
INGOT_INLINE ingot_vi ingot_vi_ones(void) {
  static const int32_t word = 0x10001;
  ingot_vi ones;
  __asm__ volatile("vbroadcastss %1, %0" : "=v"(ones) : "m"(word));
  return ones;
}
INGOT_INLINE void ingot_vi_end_chain(ingot_vi* sum, ingot_vi chain, ingot_vi ones) {
  __asm__ volatile("vpmaddwd %2, %1, %1\n\tvpaddd %0, %1, %1\n\tvmovups %1, %0"
                   : "+m"(*sum), "+v"(chain)
                   : "v"(ones));
}

//: ingot_wide ingot_wide_product
typedef uint64_t ingot_wide __attribute__((vector_size(4 * INGOT_LANES)));
/* Of the signed lower halves. */
INGOT_INLINE ingot_wide ingot_wide_product(ingot_wide a, ingot_wide b) {
  INGOT_APPLY("vpmuldq", a, b);
  return a;
}

//: ingot_vi_mul_high
INGOT_INLINE ingot_vi ingot_vi_mul_high(ingot_vi a, ingot_vi b) {
  const ingot_wide even = ingot_wide_product((ingot_wide)a, (ingot_wide)b);
  const ingot_wide odd = ingot_wide_product((ingot_wide)a >> 32, (ingot_wide)b >> 32);
  return ingot_upper_halves((even + (1u << 30)) << 1, (odd + (1u << 30)) << 1);
}

//: ingot_vi_multiply_add_high
INGOT_INLINE ingot_vi ingot_vi_multiply_add_high(ingot_vi x, const int32_t* table) {
  const ingot_wide even = ingot_wide_product((ingot_wide)x, (ingot_wide)ingot_vi_load(table));
  const ingot_wide odd =
      ingot_wide_product((ingot_wide)x >> 32, (ingot_wide)ingot_vi_load(table + INGOT_LANES));
  return ingot_upper_halves(even + (ingot_wide)ingot_vi_load(table + 2 * INGOT_LANES),
                            odd + (ingot_wide)ingot_vi_load(table + 3 * INGOT_LANES));
}

//: ingot_vi_pack_bytes
INGOT_INLINE ingot_vi ingot_vi_pack_bytes(ingot_vi a, ingot_vi b, ingot_vi c, ingot_vi d,
                                          int32_t zero, int32_t low, int32_t high, int is_signed,
                                          int clamps) {
  const ingot_vi zeros = ingot_vi_splat((int32_t)((uint16_t)zero * 0x10001u));
  const ingot_vi lows = ingot_vi_splat((int32_t)((uint8_t)low * 0x1010101u));
  const ingot_vi highs = ingot_vi_splat((int32_t)((uint8_t)high * 0x1010101u));
  INGOT_APPLY("vpackssdw", a, b);
  INGOT_APPLY("vpackssdw", c, d);
  INGOT_APPLY("vpaddsw", a, zeros);
  INGOT_APPLY("vpaddsw", c, zeros);
  if (is_signed) {
    INGOT_APPLY("vpacksswb", a, c);
    if (clamps) INGOT_APPLY("vpmaxsb", a, lows);
    if (clamps) INGOT_APPLY("vpminsb", a, highs);
  } else {
    INGOT_APPLY("vpackuswb", a, c);
    if (clamps) INGOT_APPLY("vpmaxub", a, lows);
    if (clamps) INGOT_APPLY("vpminub", a, highs);
  }
  /* The instructions pack within each 128 bits. */
  const ingot_vi lane = {INGOT_STEPS(0, 1)};
  ingot_vi order = lane % (INGOT_LANES / 4) * 4 + lane / (INGOT_LANES / 4);
  INGOT_APPLY("vpermd", order, a);
  return order;
}

//: ingot_vf_load_float16
INGOT_INLINE ingot_vf ingot_vf_load_float16(const uint16_t* p) {
  ingot_vf v;
  __asm__("vcvtph2ps %1, %0" : "=v"(v) : "m"(*(const char(*)[2 * INGOT_LANES]) p));
  return v;
}

//: ingot_vi_dot_pairs
INGOT_INLINE ingot_vi ingot_vi_dot_pairs(ingot_vi sums, ingot_vi w, ingot_vi x) {
  ingot_vi products;
  __asm__ volatile("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0"
                   : "+v"(sums), "=&v"(products)
                   : "v"(w), "v"(x));
  return sums;
}

//: ingot_vi_widen_pairs
INGOT_INLINE ingot_vi ingot_vi_widen_pairs(ingot_vi sum, ingot_vi pairs) {
  return ingot_vi_dot_halves(sum, pairs, ingot_vi_splat(0x10001));
}
