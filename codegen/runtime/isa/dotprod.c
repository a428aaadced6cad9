/* AArch64's dot products of bytes. */

//: INGOT_CPU_IS_FIT
#ifdef __linux__
#include <sys/auxv.h>
#define INGOT_CPU_IS_FIT (getauxval(AT_HWCAP) & 1ul << 20) /* HWCAP_ASIMDDP */
#else
#define INGOT_CPU_IS_FIT 1
#endif

//: ingot_vi_dot_bytes
INGOT_INLINE ingot_vi ingot_vi_dot_bytes(ingot_vi sum, ingot_vi w, ingot_vi x) {
  __asm__ volatile("sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(w), "w"(x));
  return sum;
}

//: INGOT_DOT_BYTES_LANE
#define INGOT_DOT_BYTES_LANE(sum, w, x, lane) \
  __asm__ volatile("sdot %0.4s, %1.16b, %2.4b[" #lane "]" : "+w"(sum) : "w"(w), "w"(x))
