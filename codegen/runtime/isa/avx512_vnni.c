/* AVX-512 VNNI: products and their sums in one instruction. */

//: INGOT_CPU_IS_FIT
#define INGOT_CPU_IS_FIT (INGOT_CPU_HAS_AVX512 && __builtin_cpu_supports("avx512vnni"))

//: ingot_vi_dot_halves
INGOT_INLINE ingot_vi ingot_vi_dot_halves(ingot_vi sum, ingot_vi w, ingot_vi x) {
  __asm__ volatile("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(x), "v"(w));
  return sum;
}

//: ingot_vi_dot_bytes
INGOT_INLINE ingot_vi ingot_vi_dot_bytes(ingot_vi sum, ingot_vi w, ingot_vi x) {
  __asm__ volatile("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(x), "v"(w));
  return sum;
}
