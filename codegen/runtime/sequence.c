//: ingot_shrink_right
/* x * multiplier >> 31, and then >> (shift + 1), rounded as TensorFlow Lite does. */
INGOT_SMALL_INLINE int32_t ingot_shrink_right(int32_t x, int32_t doubled, int32_t shift) {
#if INGOT_ARM_DSP
  __asm__("smmlar %0, %1, %2, %1" : "=r"(x) : "r"(x), "r"(doubled));
#else
  x = ingot_mul_high(x, (int32_t)((uint32_t)doubled >> 1));
#endif
  x = (x + (x >> 31)) >> shift;
  return x - (x >> 1);
}

//: ingot_dot_pair INGOT_DOT_FOUR
INGOT_SMALL_INLINE uint32_t ingot_dot_pair(const int16_t* a, const int16_t* b, uint32_t sum) {
#if INGOT_ARM_DSP
  uint32_t x, y;
  __builtin_memcpy(&x, a, 4), __builtin_memcpy(&y, b, 4);
  __asm__("smlad %0, %1, %2, %3" : "=r"(sum) : "r"(x), "r"(y), "r"(sum));
  return sum;
#else
  return sum + (uint32_t)((int32_t)a[0] * b[0]) + (uint32_t)((int32_t)a[1] * b[1]);
#endif
}
/* The barrier keeps a compiler from starting more loads than there are registers. */
#if INGOT_ARM_DSP
#define INGOT_DOT_BARRIER(sum) __asm__ volatile("" : "+r"(sum) : : "memory")
#else
#define INGOT_DOT_BARRIER(sum) (void)0
#endif
#define INGOT_DOT_FOUR(a, b, sum)                                \
  sum = ingot_dot_pair(a + 2, b + 2, ingot_dot_pair(a, b, sum)); \
  INGOT_DOT_BARRIER(sum)

//: ingot_logistic16 ingot_tanh16
/* `more` plus the line between the pair of `table` that x lies in, times 2^bits. */
INGOT_SMALL_INLINE int32_t ingot_between_steps(int32_t x, int32_t bits, const int16_t* table,
                                               int32_t more) {
  const uint32_t share = (uint32_t)x & ((1u << bits) - 1);
#if INGOT_ARM_DSP
  const int32_t pair = ((const ingot_word*)(const void*)table)[x >> bits];
  __asm__("smlad %0, %1, %2, %3"
          : "=r"(more)
          : "r"(pair), "r"((share << 16) - share + (1u << bits)), "r"(more));
  return more;
#else
  table += 2 * (x >> bits);
  return more + (int32_t)table[0] * (1 << bits) + ((int32_t)table[1] - table[0]) * (int32_t)share;
#endif
}

/* From units of 1 / (3 * 4096) to Q15. The first takes at most three times an int16. */
INGOT_SMALL_INLINE int32_t ingot_logistic16(int32_t x, const int16_t* table) {
  return (ingot_between_steps(x, 9, table, x >> 31) + (1 << 24) + (1 << 9)) >> 10;
}

INGOT_SMALL_INLINE int32_t ingot_tanh16(int32_t x, const int16_t* table) {
  INGOT_SATURATE(x, ssat, 17, -65536, 65535);
  return (ingot_between_steps(x, 8, table, x >> 31) + (1 << 7)) >> 8;
}

//: ingot_fraction_of
/* x * fraction / 2^31, rounded, for both below 2^31. */
INGOT_SMALL_INLINE uint32_t ingot_fraction_of(uint32_t x, uint32_t fraction) {
#if INGOT_ARM_DSP
  const uint64_t product = (uint64_t)x * (fraction * 2);
  return (uint32_t)(product >> 32) + ((uint32_t)product >> 31);
#else
  return (uint32_t)ingot_mul_high((int32_t)x, (int32_t)fraction);
#endif
}

//: ingot_reciprocal
/* 1 / (1 + x) in Q0, by three steps of Newton's method from 48/17 - 32/17 d, in Q2. */
static inline uint32_t ingot_reciprocal(uint32_t x) {
  const int32_t half_sum = (int32_t)(x >> 1) + (1 << 30);
  int32_t guess = ingot_mul_high_small(-1010580540, half_sum) + 1515870810;
  for (int step = 0; step < 3; ++step) {
    const int32_t product = (int32_t)ingot_fraction_of((uint32_t)guess, (uint32_t)half_sum);
    guess += 4 * ingot_mul_high_small((1 << 29) - product, guess);
  }
  return guess >= 1 << 30 ? INT32_MAX : 2 * (uint32_t)guess;
}
