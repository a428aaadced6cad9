/* WebAssembly's 128-bit SIMD. */

//: INGOT_PRELUDE
#include <wasm_simd128.h>

//: ingot_vf_min ingot_vf_max
INGOT_INLINE ingot_vf ingot_vf_min(ingot_vf a, ingot_vf b) {
  return (ingot_vf)wasm_f32x4_pmin((v128_t)b, (v128_t)a);
}
INGOT_INLINE ingot_vf ingot_vf_max(ingot_vf a, ingot_vf b) {
  return (ingot_vf)wasm_f32x4_pmax((v128_t)b, (v128_t)a);
}

//: ingot_vf_sqrt
INGOT_INLINE ingot_vf ingot_vf_sqrt(ingot_vf x) { return (ingot_vf)wasm_f32x4_sqrt((v128_t)x); }

//: ingot_vf_round_even ingot_vf_floor ingot_vf_ceil ingot_vf_trunc
INGOT_INLINE ingot_vf ingot_vf_round_even(ingot_vf x) {
  return (ingot_vf)wasm_f32x4_nearest((v128_t)x);
}
INGOT_INLINE ingot_vf ingot_vf_floor(ingot_vf x) { return (ingot_vf)wasm_f32x4_floor((v128_t)x); }
INGOT_INLINE ingot_vf ingot_vf_ceil(ingot_vf x) { return (ingot_vf)wasm_f32x4_ceil((v128_t)x); }
INGOT_INLINE ingot_vf ingot_vf_trunc(ingot_vf x) { return (ingot_vf)wasm_f32x4_trunc((v128_t)x); }

//: ingot_vi_min ingot_vi_max
INGOT_INLINE ingot_vi ingot_vi_min(ingot_vi a, ingot_vi b) { return wasm_i32x4_min(a, b); }
INGOT_INLINE ingot_vi ingot_vi_max(ingot_vi a, ingot_vi b) { return wasm_i32x4_max(a, b); }

//: ingot_vf_to_int
INGOT_INLINE ingot_vi ingot_vf_to_int(ingot_vf x) { return wasm_i32x4_trunc_sat_f32x4((v128_t)x); }

//: ingot_vi_dot_halves
INGOT_INLINE ingot_vi ingot_vi_dot_halves(ingot_vi sum, ingot_vi w, ingot_vi x) {
  return ingot_vi_add(sum, wasm_i32x4_dot_i16x8(w, x));
}

//: ingot_vi_scaled_product
/* (a * b + addend) >> 31, in 64 bits. */
INGOT_INLINE ingot_vi ingot_vi_scaled_product(ingot_vi a, ingot_vi b, int64_t addend) {
  const v128_t low = wasm_i64x2_add(wasm_i64x2_extmul_low_i32x4(a, b), wasm_i64x2_splat(addend));
  const v128_t high = wasm_i64x2_add(wasm_i64x2_extmul_high_i32x4(a, b), wasm_i64x2_splat(addend));
  return wasm_i32x4_shuffle(wasm_u64x2_shr(low, 31), wasm_u64x2_shr(high, 31), 0, 2, 4, 6);
}

//: ingot_vi_mul_high
INGOT_INLINE ingot_vi ingot_vi_mul_high(ingot_vi a, ingot_vi b) {
  return ingot_vi_scaled_product(a, b, 1 << 30);
}

//: ingot_vi_scale_down
/* Lanes cannot shift by counts of their own, so they multiply by a float's power of two. */
INGOT_INLINE ingot_vi ingot_vi_scale_down(ingot_vi x, ingot_vi exponent) {
  return ingot_vi_mul_high(x, ingot_vf_to_int((ingot_vf)((exponent + 127 + 31) << 23)));
}

//: ingot_vi_pack_bytes
INGOT_INLINE ingot_vi ingot_vi_pack_bytes(ingot_vi a, ingot_vi b, ingot_vi c, ingot_vi d,
                                          int32_t zero, int32_t low, int32_t high, int is_signed,
                                          int clamps) {
  a = wasm_i16x8_add_sat(wasm_i16x8_narrow_i32x4(a, b), wasm_i16x8_splat((int16_t)zero));
  c = wasm_i16x8_add_sat(wasm_i16x8_narrow_i32x4(c, d), wasm_i16x8_splat((int16_t)zero));
  const v128_t lows = wasm_u8x16_splat((uint8_t)low), highs = wasm_u8x16_splat((uint8_t)high);
  a = is_signed ? wasm_i8x16_narrow_i16x8(a, c) : wasm_u8x16_narrow_i16x8(a, c);
  if (!clamps) return a;
  return is_signed ? wasm_i8x16_min(wasm_i8x16_max(a, lows), highs)
                   : wasm_u8x16_min(wasm_u8x16_max(a, lows), highs);
}
