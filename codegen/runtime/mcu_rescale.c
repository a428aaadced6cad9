//: INGOT_SHORT_MULTIPLY
/* Whether the core has no instruction for the upper half of a product. */
#if (defined(__thumb__) && !defined(__thumb2__)) ||        \
    (defined(__XTENSA__) && defined(__XCHAL_HAVE_MAC16) && \
     !(defined(__XCHAL_HAVE_MUL32_HIGH) && __XCHAL_HAVE_MUL32_HIGH))
#define INGOT_SHORT_MULTIPLY 1
#else
#define INGOT_SHORT_MULTIPLY 0
#endif

//: ingot_mul_high
/* (x * multiplier + 2^30) >> 31, for a multiplier that is not negative. */
INGOT_SMALL_INLINE int32_t ingot_mul_high(int32_t x, int32_t multiplier) {
#if INGOT_SHORT_MULTIPLY
  /* The library's long multiply is slower than these four short ones. */
  const int32_t x_high = x >> 16, high = multiplier >> 16;
  const uint32_t x_low = (uint16_t)x, low = (uint16_t)multiplier;
  const uint32_t first = x_low * (uint32_t)high + (x_low * low >> 16) + 0x4000;
  const int32_t second = x_high * (int32_t)low + (int32_t)(first & 0x7fff);
  return (int32_t)((uint32_t)(x_high * high) * 2 + (first >> 15) + (uint32_t)(second >> 15));
#else
  return (int32_t)(((int64_t)x * multiplier + (1 << 30)) >> 31);
#endif
}

//: ingot_mul_high_small
/* The same, for x within 2^30. */
INGOT_SMALL_INLINE int32_t ingot_mul_high_small(int32_t x, int32_t multiplier) {
#if INGOT_ARM_DSP
  __asm__("smmulr %0, %1, %2" : "=r"(x) : "r"(x * 2), "r"(multiplier));
  return x;
#elif defined(__riscv)
  return (int32_t)(((int64_t)(x * 2) * multiplier + 0x80000000u) >> 32);
#else
  return ingot_mul_high(x, multiplier);
#endif
}

//: ingot_round_shift_unsigned
/* x / 2^count, with ties upwards, for an x that is not negative. */
INGOT_SMALL_INLINE int32_t ingot_round_shift_unsigned(int32_t x, int32_t count) {
  return (int32_t)(((uint32_t)x + ((1u << count) >> 1)) >> count);
}

//: ingot_round_shift_small
/* x / 2^count, with ties away from zero, for x within 2^30. */
INGOT_SMALL_INLINE int32_t ingot_round_shift_small(int32_t x, int32_t count) {
  const int32_t half = (int32_t)((1u << count) >> 1);
  return (x + half - (int32_t)((uint32_t)x >> 31 & (uint32_t)(count > 0))) >> count;
}

//: ingot_round_shift
/* x / 2^count, with ties away from zero, for x above INT32_MIN. */
INGOT_SMALL_INLINE int32_t ingot_round_shift(int32_t x, int32_t count) {
  if (count == 0) return x;
  x = (x + (x >> 31)) >> (count - 1);
  return (x >> 1) + (x & 1);
}

//: ingot_rescale_plain
static inline int32_t ingot_rescale_plain(int32_t x, int32_t multiplier, int32_t shift,
                                          int32_t zero) {
  if (shift > 0) x = (int32_t)((uint32_t)x << shift);
  x = ingot_round_shift(ingot_mul_high(x, multiplier), shift > 0 ? 0 : -shift);
  return (int32_t)((uint32_t)x + (uint32_t)zero);
}

//: ingot_rescale_any
/* The rescales of convolutions are two words, and include the output's zero point. Here they are
 * twice the multiplier, and zero_point << 16 | left_shift << 8 | right_shift. */
static inline int32_t ingot_rescale_any(int32_t x, int32_t multiplier, int32_t shift) {
  return ingot_rescale_plain(x, (int32_t)((uint32_t)multiplier >> 1),
                             (uint8_t)(shift >> 8) - (uint8_t)shift, shift >> 16);
}

//: ingot_rescale_signed
/* The same words, for shifts to the right. */
INGOT_SMALL_INLINE int32_t ingot_rescale_signed(int32_t x, int32_t multiplier, int32_t shift) {
  x = ingot_mul_high(x, (int32_t)((uint32_t)multiplier >> 1));
  x = (x + (x >> 31)) >> ((uint8_t)shift - 1);
  return (x >> 1) + (x & 1) + (shift >> 16);
}

//: ingot_rescale_positive
/* The same words, for shifts to the right and a clamp that hides all below the zero point. */
INGOT_SMALL_INLINE int32_t ingot_rescale_positive(int32_t x, int32_t multiplier, int32_t shift) {
  if (x <= 0) return shift >> 16;
  const uint32_t a = (uint32_t)x, b = (uint32_t)multiplier;
#if INGOT_SHORT_MULTIPLY
  const uint32_t first =
      (uint16_t)a * (b >> 16) + ((uint32_t)(uint16_t)a * (uint16_t)b >> 16) + 0x8000;
  const uint32_t second = (a >> 16) * (uint16_t)b + (uint16_t)first;
  const uint32_t high = (a >> 16) * (b >> 16) + (first >> 16) + (second >> 16);
#else
  const uint64_t product = (uint64_t)a * b;
  const uint32_t high = (uint32_t)(product >> 32) + ((uint32_t)product >> 31);
#endif
  return (int32_t)((high + (1u << (uint8_t)shift >> 1)) >> (uint8_t)shift) + (shift >> 16);
}

//: ingot_rescale_aligned
/* The multiplier, and addend << 8 | left_shift. The addend holds both roundings and the zero point.
 */
static inline int32_t ingot_rescale_aligned(int32_t x, int32_t multiplier, int32_t shift,
                                            int32_t point) {
  x = (int32_t)((uint32_t)x << (uint8_t)shift);
  return ((int32_t)((int64_t)x * multiplier >> 32) + (shift >> 8)) >> (point - 1);
}

//: ingot_rescale_wide
/* One rounding, as in 16x8 models: the multiplier's top 16 bits, and zero_point << 16 with a signed
 * byte that is the right shift less 16. */
static inline int32_t ingot_rescale_wide(int64_t x, int32_t multiplier, int32_t shift) {
  const int64_t halves =
      (int64_t)((uint64_t)x * (uint32_t)(multiplier >> 16)) >> ((int8_t)shift + 15);
  return (int32_t)((uint32_t)((halves + 1) >> 1) + (uint32_t)(shift >> 16));
}

//: ingot_shrink ingot_shrink_at ingot_shrunk
/* A rescale that shifts right or not at all, for values within 2^30. It needs no branch. */
typedef struct {
  int32_t doubled; /* Twice the multiplier, less 2^32. */
  int32_t shift, half;
  int32_t tie; /* -1 if the shift rounds. */
} ingot_shrink;

INGOT_SMALL_INLINE ingot_shrink ingot_shrink_at(const ingot_word* words) {
  const ingot_shrink shrink = {words[0], words[1], words[2], words[3]};
  return shrink;
}

INGOT_SMALL_INLINE int32_t ingot_shrunk(int32_t x, ingot_shrink shrink) {
#if INGOT_ARM_DSP
  __asm__("smmlar %0, %1, %2, %1" : "=r"(x) : "r"(x), "r"(shrink.doubled));
#else
  x = ingot_mul_high(x, (int32_t)((uint32_t)shrink.doubled >> 1));
#endif
  return (x + (x >> 31 & shrink.tie) + shrink.half) >> shrink.shift;
}

//: ingot_round_divide
/* sum / count, with ties away from zero. */
INGOT_SMALL_INLINE int32_t ingot_round_divide(int32_t sum, int32_t count) {
  return (sum > 0 ? sum + count / 2 : sum - count / 2) / count;
}
