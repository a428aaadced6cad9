/* AVX-512 F, BW, DQ and VL. The rest is in x86.c. */

//: INGOT_CPU_HAS_AVX512
#define INGOT_CPU_HAS_AVX512                                                   \
  (INGOT_CPU_HAS_AVX2 && __builtin_cpu_supports("avx512f") &&                  \
   __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") && \
   __builtin_cpu_supports("avx512vl"))

//: INGOT_CPU_IS_FIT
#define INGOT_CPU_IS_FIT INGOT_CPU_HAS_AVX512

//: INGOT_BROADCAST_FOUR INGOT_ROUND INGOT_FIRST
#define INGOT_BROADCAST_FOUR "vbroadcastf32x4"
#define INGOT_ROUND "vrndscaleps"
/* An operand that masks all but n lanes. */
#define INGOT_FIRST(n) "Yk"((uint16_t)((1u << n) - 1))

//: ingot_vf_load_part
INGOT_INLINE ingot_vf ingot_vf_load_part(const void* p, int n) {
  ingot_vf v;
  __asm__("vmovups %1, %0%{%2%}%{z%}" : "=v"(v) : "m"(*(const char(*)[64])p), INGOT_FIRST(n));
  return v;
}

//: ingot_vf_store_part
INGOT_INLINE void ingot_vf_store_part(void* p, ingot_vf v, int n) {
  __asm__("vmovups %1, %0%{%2%}" : "+m"(*(char(*)[64])p) : "v"(v), INGOT_FIRST(n));
}

//: ingot_vf_fma_by
INGOT_INLINE ingot_vf ingot_vf_fma_by(ingot_vf sum, ingot_vf a, const float* b) {
  __asm__ volatile("vfmadd231ps %2%{1to16%}, %1, %0" : "+v"(sum) : "v"(a), "m"(*b));
  return sum;
}

//: ingot_vi_load_bytes
INGOT_INLINE ingot_vi ingot_vi_load_bytes(const void* p, int n, int is_signed) {
  const char(*const bytes)[16] = (const char(*)[16])p;
  ingot_vi v;
  if (n == 16 && is_signed) {
    __asm__("vpmovsxbd %1, %0" : "=v"(v) : "m"(*bytes));
  } else if (n == 16) {
    __asm__("vpmovzxbd %1, %0" : "=v"(v) : "m"(*bytes));
  } else if (is_signed) {
    __asm__("vpmovsxbd %1, %0%{%2%}%{z%}" : "=v"(v) : "m"(*bytes), INGOT_FIRST(n));
  } else {
    __asm__("vpmovzxbd %1, %0%{%2%}%{z%}" : "=v"(v) : "m"(*bytes), INGOT_FIRST(n));
  }
  return v;
}

//: ingot_vi_store_bytes
INGOT_INLINE void ingot_vi_store_bytes(void* p, ingot_vi v, int n) {
  if (n == 16) {
    __asm__("vpmovdb %1, %0" : "=m"(*(char(*)[16])p) : "v"(v));
  } else {
    __asm__("vpmovdb %1, %0%{%2%}" : "+m"(*(char(*)[16])p) : "v"(v), INGOT_FIRST(n));
  }
}

//: ingot_upper_halves
INGOT_INLINE ingot_vi ingot_upper_halves(ingot_wide even, ingot_wide odd) {
  __asm__("vpshufd $0xf5, %1, %0%{%2%}" : "+v"(odd) : "v"(even), "Yk"((uint16_t)0x5555));
  return (ingot_vi)odd;
}

//: ingot_vi_look_up
INGOT_INLINE ingot_vi ingot_vi_look_up(ingot_vi index, const int32_t* table, int is_signed) {
  ingot_vi lower = index >> 2, upper = lower;
  __asm__("vpermi2d %2, %1, %0"
          : "+v"(lower)
          : "v"(ingot_vi_load(table)), INGOT_ANYWHERE(ingot_vi_load(table + 16)));
  __asm__("vpermi2d %2, %1, %0"
          : "+v"(upper)
          : "v"(ingot_vi_load(table + 32)), INGOT_ANYWHERE(ingot_vi_load(table + 48)));
  const ingot_vu top = (ingot_vu)ingot_vi_select(index > 127, upper, lower)
                       << (ingot_vu)((~index & 3) << 3);
  return is_signed ? (ingot_vi)top >> 24 : (ingot_vi)(top >> 24);
}
