/* NEON in 32-bit Arm, without the fused multiply-add that the Cortex-A8 and A9 lack. The rest is in
 * neon.c. Products are `volatile` assembly, which keeps a tile in order. */

//: INGOT_PRELUDE
/* NEON takes denormals for zero here, so GCC uses it for floats only if told. The rest of that
 * option stays off. As a flag it would also link code that changes the whole process's mode. */
#ifndef __clang__
#pragma GCC optimize("unsafe-math-optimizations", "no-associative-math", "no-reciprocal-math", \
                     "signed-zeros", "trapping-math")
#endif
#include <arm_neon.h>

//: INGOT_CPU_IS_FIT
#ifdef __linux__
#include <sys/auxv.h>
#define INGOT_CPU_IS_FIT (getauxval(AT_HWCAP) & 1ul << 12) /* HWCAP_NEON */
#else
#define INGOT_CPU_IS_FIT 1
#endif

//: ingot_few_bytes INGOT_MULTIPLY_LOWER_HALVES
INGOT_INLINE uint8x8_t ingot_few_bytes(const void* p, int n) {
  uint8x8_t bytes = {0};
  if (n == 4) {
    __asm__("vld1.32 {%P0[]}, [%1]" : "=w"(bytes) : "r"(p), "m"(*(const char(*)[4])p));
  } else {
    memcpy(&bytes, p, (size_t)n);
  }
  return bytes;
}
#define INGOT_MULTIPLY_LOWER_HALVES "vmlal.s16 %q0, %e1, %e2"

//: ingot_vf_fma
INGOT_INLINE ingot_vf ingot_vf_fma(ingot_vf sum, ingot_vf a, ingot_vf b) {
  __asm__ volatile("vmla.f32 %q0, %q1, %q2" : "+w"(sum) : "w"(a), "w"(b));
  return sum;
}

//: INGOT_FMA_LANE
#define INGOT_FMA_HALF(sum, a, b, half, lane) \
  __asm__ volatile("vmla.f32 %q0, %q1, %" #half "2[%c3]" : "+w"(sum) : "w"(a), "t"(b), "n"(lane))
#define INGOT_FMA_LANE(sum, a, b, lane)     \
  if (lane < 2)                             \
    INGOT_FMA_HALF(sum, a, b, e, lane % 2); \
  else                                      \
    INGOT_FMA_HALF(sum, a, b, f, lane % 2)

//: INGOT_DOT_HALF_LANE
/* The letters choose the lower or the upper half of a register. */
#define INGOT_DOT_HALF(sum, weights, words, of_weights, of_words, half)     \
  __asm__ volatile("vmlal.s16 %q0, %" #of_weights "1, %" #of_words "2[%c3]" \
                   : "+w"(sum)                                              \
                   : "w"(weights), "x"(words), "n"(half % 4))
#define INGOT_DOT_HALF_LANE(sum, weights, words, half) \
  if (half < 4 && half % 2 == 0)                       \
    INGOT_DOT_HALF(sum, weights, words, e, e, half);   \
  else if (half < 4)                                   \
    INGOT_DOT_HALF(sum, weights, words, f, e, half);   \
  else if (half % 2 == 0)                              \
    INGOT_DOT_HALF(sum, weights, words, e, f, half);   \
  else                                                 \
    INGOT_DOT_HALF(sum, weights, words, f, f, half)
