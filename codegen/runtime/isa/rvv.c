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

//: ingot_vi_word
/* Products take scalars, so only two lanes are used. */
INGOT_INLINE ingot_vi ingot_vi_word(const void* p) {
  return (ingot_vi){((const int16_t*)p)[0], ((const int16_t*)p)[1]};
}

//: ingot_vi_half
INGOT_INLINE ingot_vi ingot_vi_half(ingot_vi w, int is_second) {
  const ingot_vs v = (ingot_vs)w;
  return __builtin_convertvector(is_second ? __builtin_shufflevector(v, v, INGOT_STEPS(8, 1))
                                           : __builtin_shufflevector(v, v, INGOT_STEPS(0, 1)),
                                 ingot_vi);
}

//: ingot_vi_dot_halves
INGOT_INLINE ingot_vi ingot_vi_dot_halves(ingot_vi sum, ingot_vi w, ingot_vi x) {
  sum = ingot_vi_add(sum, ingot_vi_half(w, 0) * x[0]);
  return ingot_vi_add(sum, ingot_vi_half(w, 1) * x[1]);
}

//: ingot_vi_load_centered ingot_vi_dot_low
INGOT_INLINE ingot_vi ingot_vi_load_centered(const void* p, int n, int is_signed, int32_t zero) {
  const ingot_vh x = __builtin_convertvector(ingot_vi_load_bytes(p, n, is_signed), ingot_vh);
  return __builtin_convertvector(x - (int16_t)zero, ingot_vi);
}
INGOT_INLINE ingot_vi ingot_vi_dot_low(ingot_vi sum, ingot_vi w, ingot_vi x) {
  return ingot_vi_add(sum, ingot_vi_half(w, 0) * x);
}

//: ingot_vi_store_quarters
INGOT_INLINE void ingot_vi_store_quarters(void* p, ingot_vi v, int quarter, int n) {
  memcpy(p, (const char*)&v + quarter * INGOT_LANES, (size_t)n);
}
