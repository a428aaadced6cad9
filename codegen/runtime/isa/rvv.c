/* RISC-V's vectors. A vector is 256 bits: two registers of the least size that the extension
 * allows. Compilers choose the instructions, and this file only puts the work in a shape that suits
 * them. */

//: ingot_vf_in_memory ingot_float_bits
/* Cores may trap on an element that is not aligned. */
typedef float ingot_vf_in_memory
    __attribute__((vector_size(4 * INGOT_LANES), aligned(4), may_alias));
typedef float ingot_float_bits __attribute__((may_alias));

//: ingot_vi_min ingot_vi_max
INGOT_INLINE ingot_vi ingot_vi_min(ingot_vi a, ingot_vi b) {
  return __builtin_elementwise_min(a, b);
}
INGOT_INLINE ingot_vi ingot_vi_max(ingot_vi a, ingot_vi b) {
  return __builtin_elementwise_max(a, b);
}

//: ingot_scalar_factor
/* Hides that it is narrow. Clang would split most widening products from their sums, and spill. */
INGOT_INLINE int32_t ingot_scalar_factor(int32_t x) {
  __asm__("" : "+r"(x));
  return x;
}

//: ingot_vi_load_centered ingot_vi_dot_low
INGOT_INLINE ingot_vi ingot_vi_load_centered(const void* p, int n, int is_signed, int32_t zero) {
  const ingot_vh x = __builtin_convertvector(ingot_vi_load_bytes(p, n, is_signed), ingot_vh);
  return __builtin_convertvector(x - (int16_t)zero, ingot_vi);
}
INGOT_INLINE ingot_vi ingot_vi_dot_low(ingot_vi sum, ingot_vi w, ingot_vi x) {
  const ingot_vh first = __builtin_shufflevector((ingot_vs)w, (ingot_vs)w, INGOT_STEPS(0, 1));
  return ingot_vi_add(sum, __builtin_convertvector(first, ingot_vi) * x);
}

//: ingot_vi_store_quarters
INGOT_INLINE void ingot_vi_store_quarters(void* p, ingot_vi v, int quarter, int n) {
  memcpy(p, (const char*)&v + quarter * INGOT_LANES, (size_t)n);
}
