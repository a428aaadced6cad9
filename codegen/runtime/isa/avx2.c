/* AVX2 with FMA. The rest is in x86.c. */

//: INGOT_CPU_IS_FIT
#define INGOT_CPU_IS_FIT INGOT_CPU_HAS_AVX2

//: INGOT_BROADCAST_FOUR INGOT_ROUND
#define INGOT_BROADCAST_FOUR "vbroadcastf128"
#define INGOT_ROUND "vroundps"

//: ingot_vf_load_part
INGOT_INLINE ingot_vf ingot_vf_load_part(const void* p, int n) {
  ingot_vf v;
  __asm__("vmaskmovps %1, %2, %0" : "=x"(v) : "m"(*(const char(*)[32])p), "x"(ingot_vi_first(n)));
  return v;
}

//: ingot_vf_store_part
INGOT_INLINE void ingot_vf_store_part(void* p, ingot_vf v, int n) {
  __asm__("vmaskmovps %1, %2, %0" : "+m"(*(char(*)[32])p) : "x"(v), "x"(ingot_vi_first(n)));
}

//: ingot_vi_load_bytes
INGOT_INLINE ingot_vi ingot_vi_load_bytes(const void* p, int n, int is_signed) {
  ingot_vi v;
  char copy[8] = {0};
  if (n < 8) p = memcpy(copy, p, (size_t)n);
  if (is_signed) {
    __asm__("vpmovsxbd %1, %0" : "=x"(v) : "m"(*(const char(*)[8])p));
  } else {
    __asm__("vpmovzxbd %1, %0" : "=x"(v) : "m"(*(const char(*)[8])p));
  }
  return v;
}

//: ingot_vi_store_bytes
INGOT_INLINE void ingot_vi_store_bytes(void* p, ingot_vi v, int n) {
  typedef int64_t pair __attribute__((vector_size(16)));
  pair low;
  __asm__("vpshufb %1, %0, %0" : "+x"(v) : "x"(ingot_vi_splat(0x0c080400)));
  __asm__("vpermd %1, %2, %t0" : "=x"(low) : "x"(v), "x"((ingot_vi){0, 4}));
  const int64_t bytes = low[0];
  memcpy(p, &bytes, (size_t)n);
}

//: ingot_upper_halves
INGOT_INLINE ingot_vi ingot_upper_halves(ingot_wide even, ingot_wide odd) {
  __asm__("vpblendd $0x55, %1, %0, %0" : "+x"(odd) : "x"(even >> 32));
  return (ingot_vi)odd;
}

//: ingot_vi_any
INGOT_INLINE int ingot_vi_any(ingot_vi v) {
  int any;
  __asm__("vptest %1, %1" : "=@ccnz"(any) : "x"(v));
  return any;
}

//: ingot_vf_fma_crossed
INGOT_INLINE ingot_vf ingot_vf_fma_crossed(ingot_vf sum, ingot_vf w0, ingot_vf w1, ingot_vf x0,
                                           ingot_vf x1) {
  ingot_vf a, b;
  __asm__ volatile("vaddps %4, %5, %1\n\tvaddps %3, %6, %2\n\tvfmadd231ps %1, %2, %0"
                   : "+x"(sum), "=&x"(a), "=&x"(b)
                   : "x"(w0), "x"(w1), "x"(x0), "x"(x1));
  return sum;
}
