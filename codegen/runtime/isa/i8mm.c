/* AArch64's products of small matrices of bytes. */

//: INGOT_CPU_IS_FIT
#ifdef __linux__
#include <sys/auxv.h>
#define INGOT_CPU_IS_FIT (getauxval(AT_HWCAP2) & 1ul << 13) /* HWCAP2_I8MM */
#else
#define INGOT_CPU_IS_FIT 1
#endif

//: ingot_vi_two_rows ingot_vi_dot_matrices ingot_vi_first_halves ingot_vi_second_halves
INGOT_INLINE ingot_vi ingot_vi_two_rows(const void* upper, const void* lower) {
  return (ingot_vi)vzip1q_f64((float64x2_t)ingot_vf_load_part(upper, 2),
                              (float64x2_t)ingot_vf_load_part(lower, 2));
}
INGOT_INLINE ingot_vi ingot_vi_dot_matrices(ingot_vi sum, ingot_vi w, ingot_vi x) {
  __asm__ volatile("smmla %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(x), "w"(w));
  return sum;
}
INGOT_INLINE ingot_vi ingot_vi_first_halves(ingot_vi a, ingot_vi b) {
  return (ingot_vi)vzip1q_s64((int64x2_t)a, (int64x2_t)b);
}
INGOT_INLINE ingot_vi ingot_vi_second_halves(ingot_vi a, ingot_vi b) {
  return (ingot_vi)vzip2q_s64((int64x2_t)a, (int64x2_t)b);
}
