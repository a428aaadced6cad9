/* For codegen/kernels/mcu/conv/xtensa_tile.cc. */

//: INGOT_XTENSA_MAC16
/* Older compilers say what the core has only in a header. */
#if defined(__XTENSA__) && !defined(__XCHAL_HAVE_MAC16) && defined(__has_include)
#if __has_include(<xtensa/config/core-isa.h>)
#include <xtensa/config/core-isa.h>
#endif
#endif
#if defined(__GNUC__) && !defined(INGOT_NO_ASSEMBLY) &&                           \
    ((defined(__XCHAL_HAVE_MAC16) && __XCHAL_HAVE_MAC16 && __XCHAL_HAVE_LOOPS) || \
     (defined(XCHAL_HAVE_MAC16) && XCHAL_HAVE_MAC16 && XCHAL_HAVE_LOOPS))
#define INGOT_XTENSA_MAC16 1
#else
#define INGOT_XTENSA_MAC16 0
#endif

//: ingot_mac16_widen
/* Each word of four int8 becomes two of int16, which are 256 times as large. */
INGOT_SMALL_INLINE void ingot_mac16_widen(ingot_word* to, const ingot_word* from, int32_t words) {
#if INGOT_XTENSA_MAC16
  __asm__("" : "+r"(to)); /* Stores then count up from it: Xtensa has no negative offsets. */
#endif
  for (const ingot_word* const end = from + words; from != end; ++from, to += 2) {
    const uint32_t word = (uint32_t)*from;
    to[0] = (int32_t)(word << 8 & 0xff00ff00u);
    to[1] = (int32_t)(word & 0xff00ff00u);
  }
}

//: ingot_mac16
/* The sum of 4 * `steps` products of int16, over 256. Both arrays are aligned to words. */
INGOT_SMALL_INLINE uint32_t ingot_mac16(const void* x, const void* weights, int32_t steps) {
#if INGOT_XTENSA_MAC16
  /* Loads add 4 first. The last step loads nothing ahead, so nothing is read past the ends. */
  uintptr_t a = (uintptr_t)x - 4, b = (uintptr_t)weights - 4;
  uint32_t low, high;
  __asm__ __volatile__(
      "movi %0, 0\n wsr %0, acclo\n wsr %0, acchi\n ldinc m0, %2\n ldinc m2, %3\n"
#ifdef __clang__
      /* A loop's first instruction must lie within a word. GNU's assembler sees to that itself. */
      "j 1f\n .p2align 2\n 1: nop.n\n"
#endif
      "loopnez %4, 2f\n"
      "mula.dd.ll.ldinc m1, %2, m0, m2\n mula.dd.hh.ldinc m3, %3, m0, m2\n"
      "mula.dd.ll.ldinc m0, %2, m1, m3\n mula.dd.hh.ldinc m2, %3, m1, m3\n"
      "2: mula.dd.ll.ldinc m1, %2, m0, m2\n mula.dd.hh.ldinc m3, %3, m0, m2\n"
      "mula.dd.ll m1, m3\n mula.dd.hh m1, m3\n rsr %0, acclo\n rsr %1, acchi"
      : "=&r"(low), "=&r"(high), "+r"(a), "+r"(b)
      : "r"(steps - 1)
#ifdef __clang__
      : "memory");
#else
      : "acc", "memory");
#endif
  return low >> 8 | high << 24;
#else
  const ingot_halfword *const a = (const ingot_halfword*)x, *const b =
                                                                (const ingot_halfword*)weights;
  uint32_t sum = 0;
  for (int32_t i = 0; i < 4 * steps; ++i) sum += (uint32_t)(a[i] * (b[i] / 256));
  return sum;
#endif
}
