/* AVX-VNNI: the dot products of AVX-512 VNNI on the registers of AVX2. */

//: INGOT_CPU_IS_FIT
#include <cpuid.h>
/* Older compilers' __builtin_cpu_supports does not know it. */
#define INGOT_CPU_IS_FIT                 \
  (INGOT_CPU_HAS_AVX2 && __extension__({ \
     unsigned a, b, c, d;                \
     __cpuid_count(7, 1, a, b, c, d);    \
     a >> 4 & 1;                         \
   }))

//: ingot_vi_dot_halves
INGOT_INLINE ingot_vi ingot_vi_dot_halves(ingot_vi sum, ingot_vi w, ingot_vi x) {
  __asm__ volatile("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum) : "x"(x), "x"(w));
  return sum;
}

//: ingot_vi_dot_bytes
INGOT_INLINE ingot_vi ingot_vi_dot_bytes(ingot_vi sum, ingot_vi w, ingot_vi x) {
  __asm__ volatile("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(x), "x"(w));
  return sum;
}
