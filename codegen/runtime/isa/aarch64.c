/* NEON in 64-bit Arm. The rest is in neon.c. Products
 * are `volatile` assembly, which keeps a tile in order. */

//: INGOT_PRELUDE
#include <arm_neon.h>

//: ingot_vf_load_part
INGOT_INLINE ingot_vf ingot_vf_load_part(const void* p, int n) {
  typedef double pair __attribute__((aligned(1), may_alias));
  ingot_vf v = {0};
  if (n == 1) __asm__("ldr %s0, %1" : "=w"(v) : "m"(*(const ingot_float_bits*)p));
  if (n >= 2) __asm__("ldr %d0, %1" : "=w"(v) : "m"(*(const pair*)p));
  if (n == 3) v[2] = ((const ingot_float_bits*)p)[2];
  return v;
}

//: ingot_few_bytes INGOT_MULTIPLY_LOWER_HALVES
INGOT_INLINE uint8x8_t ingot_few_bytes(const void* p, int n) {
  uint8x8_t bytes = {0};
  if (n == 4) {
    __asm__("ldr %s0, %1" : "=w"(bytes) : "m"(*(const ingot_float_bits*)p));
  } else {
    memcpy(&bytes, p, (size_t)n);
  }
  return bytes;
}
#define INGOT_MULTIPLY_LOWER_HALVES "smlal %0.4s, %1.4h, %2.4h"

//: ingot_vf_fma
INGOT_INLINE ingot_vf ingot_vf_fma(ingot_vf sum, ingot_vf a, ingot_vf b) {
  return vfmaq_f32(sum, a, b);
}

//: INGOT_FMA_LANE
#define INGOT_FMA_LANE(sum, a, b, lane) \
  __asm__ volatile("fmla %0.4s, %1.4s, %2.s[" #lane "]" : "+w"(sum) : "w"(a), "w"(b))

//: ingot_vf_less_logs_of_two
INGOT_INLINE ingot_vf ingot_vf_less_logs_of_two(ingot_vf x, ingot_vf n) {
  return ingot_vf_fma(x, n, ingot_vf_splat(-0.693147181f));
}

//: ingot_vf_sqrt
INGOT_INLINE ingot_vf ingot_vf_sqrt(ingot_vf x) { return vsqrtq_f32(x); }

//: ingot_vf_round_even ingot_vf_floor ingot_vf_ceil ingot_vf_trunc
INGOT_INLINE ingot_vf ingot_vf_round_even(ingot_vf x) { return vrndnq_f32(x); }
INGOT_INLINE ingot_vf ingot_vf_floor(ingot_vf x) { return vrndmq_f32(x); }
INGOT_INLINE ingot_vf ingot_vf_ceil(ingot_vf x) { return vrndpq_f32(x); }
INGOT_INLINE ingot_vf ingot_vf_trunc(ingot_vf x) { return vrndq_f32(x); }

//: INGOT_DOT_HALF_LANE
#define INGOT_DOT_HALF(instruction, sum, weights, words, half) \
  __asm__ volatile(instruction ", %2.h[" #half "]" : "+w"(sum) : "w"(weights), "x"(words))
#define INGOT_DOT_HALF_LANE(sum, weights, words, half)               \
  if (half % 2 == 0)                                                 \
    INGOT_DOT_HALF("smlal %0.4s, %1.4h", sum, weights, words, half); \
  else                                                               \
    INGOT_DOT_HALF("smlal2 %0.4s, %1.8h", sum, weights, words, half)

//: ingot_vi_pair_word
/* The word's first half fills the first half of the vector, as in the weights. */
INGOT_INLINE ingot_vi ingot_vi_pair_word(const void* p) {
  const uint8x16_t order = {0, 1, 0, 1, 0, 1, 0, 1, 2, 3, 2, 3, 2, 3, 2, 3};
  return (ingot_vi)vqtbl1q_u8((uint8x16_t)ingot_vf_load_part(p, 1), order);
}

//: ingot_vi_begin_pairs ingot_vi_continue_pairs ingot_vi_end_pairs
INGOT_INLINE ingot_vi ingot_vi_begin_pairs(ingot_vi w, ingot_vi x) {
  ingot_vi p;
  __asm__ volatile("smull %0.8h, %1.8b, %2.8b" : "=w"(p) : "w"(w), "w"(x));
  return p;
}
INGOT_INLINE ingot_vi ingot_vi_continue_pairs(ingot_vi p, ingot_vi w, ingot_vi x) {
  __asm__ volatile("smlal2 %0.8h, %1.16b, %2.16b" : "+w"(p) : "w"(w), "w"(x));
  return p;
}
INGOT_INLINE ingot_vi ingot_vi_end_pairs(ingot_vi sum, ingot_vi p) {
  __asm__ volatile("sadalp %0.4s, %1.8h" : "+w"(sum) : "w"(p));
  return sum;
}

//: ingot_vf_load_float16
INGOT_INLINE ingot_vf ingot_vf_load_float16(const uint16_t* p) {
  return (ingot_vf)vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(p)));
}

//: INGOT_CPU_HAS_FLOAT16
#ifdef __linux__
#include <sys/auxv.h>
#define INGOT_CPU_HAS_FLOAT16 (getauxval(AT_HWCAP) & 1ul << 10) /* HWCAP_ASIMDHP */
#else
#define INGOT_CPU_HAS_FLOAT16 1
#endif

//: ingot_float16s_widen
INGOT_INLINE ingot_vf ingot_float16s_widen(ingot_vs both, int half) {
  const float16x8_t halves = (float16x8_t)both;
  return (ingot_vf)(half == 0 ? vcvt_f32_f16(vget_low_f16(halves)) : vcvt_high_f32_f16(halves));
}

//: ingot_vf_to_float16
INGOT_INLINE ingot_vh ingot_vf_to_float16(ingot_vf v) {
  return (ingot_vh)vcvt_f16_f32((float32x4_t)v);
}

//: INGOT_FLOAT16_FMA_LANE
/* It needs no flag, so it goes with those of any other feature. */
#define INGOT_FLOAT16_FMA_LANE(sum, weights, words, lane)                       \
  __asm__ volatile(".arch_extension fp16\n\tfmla %0.8h, %1.8h, %2.h[" #lane "]" \
                   : "+w"(sum)                                                  \
                   : "w"(weights), "x"(words))

//: ingot_vi_dot_pairs
INGOT_INLINE ingot_vi ingot_vi_dot_pairs(ingot_vi sums, ingot_vi w, ingot_vi x) {
  const int8x16_t a = (int8x16_t)w, b = (int8x16_t)x;
  const int16x8_t low = vmull_s8(vget_low_s8(a), vget_low_s8(b));
  return (ingot_vi)vaddq_s16((int16x8_t)sums, vpaddq_s16(low, vmull_high_s8(a, b)));
}

//: ingot_vi_widen_pairs
INGOT_INLINE ingot_vi ingot_vi_widen_pairs(ingot_vi sum, ingot_vi pairs) {
  return (ingot_vi)vpadalq_s16((int32x4_t)sum, (int16x8_t)pairs);
}
