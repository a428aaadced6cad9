/* What NEON spells alike in 32-bit and 64-bit Arm. */

//: ingot_vf_minimum ingot_vf_maximum
INGOT_INLINE ingot_vf ingot_vf_minimum(ingot_vf a, ingot_vf b) {
  return (ingot_vf)vminq_f32((float32x4_t)a, (float32x4_t)b);
}
INGOT_INLINE ingot_vf ingot_vf_maximum(ingot_vf a, ingot_vf b) {
  return (ingot_vf)vmaxq_f32((float32x4_t)a, (float32x4_t)b);
}

//: ingot_vi_min ingot_vi_max
INGOT_INLINE ingot_vi ingot_vi_min(ingot_vi a, ingot_vi b) {
  return (ingot_vi)vminq_s32((int32x4_t)a, (int32x4_t)b);
}
INGOT_INLINE ingot_vi ingot_vi_max(ingot_vi a, ingot_vi b) {
  return (ingot_vi)vmaxq_s32((int32x4_t)a, (int32x4_t)b);
}

//: ingot_vi_load_bytes
INGOT_INLINE ingot_vi ingot_vi_load_bytes(const void* p, int n, int is_signed) {
  const uint8x8_t bytes = ingot_few_bytes(p, n);
  return is_signed ? (ingot_vi)vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_u8(bytes))))
                   : (ingot_vi)vmovl_u16(vget_low_u16(vmovl_u8(bytes)));
}

//: ingot_vi_store_bytes
INGOT_INLINE void ingot_vi_store_bytes(void* p, ingot_vi v, int n) {
  const int16x4_t halves = vmovn_s32((int32x4_t)v);
  const int8x8_t narrow = vmovn_s16(vcombine_s16(halves, halves));
  const int32_t bytes = vget_lane_s32(vreinterpret_s32_s8(narrow), 0);
  memcpy(p, &bytes, (size_t)n);
}

//: ingot_vs_load_bytes
INGOT_INLINE ingot_vs ingot_vs_load_bytes(const void* p, int is_signed) {
  return is_signed ? (ingot_vs)vmovl_s8(vld1_s8((const int8_t*)p))
                   : (ingot_vs)vmovl_u8(vld1_u8((const uint8_t*)p));
}

//: ingot_vi_load_centered ingot_vi_dot_low
/* Both operands have their four int16 in the lower half. */
INGOT_INLINE ingot_vi ingot_vi_load_centered(const void* p, int n, int is_signed, int32_t zero) {
  const uint8x8_t bytes = ingot_few_bytes(p, n);
  return is_signed ? (ingot_vi)vsubl_s8(vreinterpret_s8_u8(bytes), vdup_n_s8((int8_t)zero))
                   : (ingot_vi)vsubl_u8(bytes, vdup_n_u8((uint8_t)zero));
}
INGOT_INLINE ingot_vi ingot_vi_dot_low(ingot_vi sum, ingot_vi w, ingot_vi x) {
  __asm__ volatile(INGOT_MULTIPLY_LOWER_HALVES : "+w"(sum) : "w"(w), "w"(x));
  return sum;
}

//: ingot_vi_mul_high
INGOT_INLINE ingot_vi ingot_vi_mul_high(ingot_vi a, ingot_vi b) {
  return (ingot_vi)vqrdmulhq_s32((int32x4_t)a, (int32x4_t)b);
}

//: ingot_vi_scale_down
INGOT_INLINE ingot_vi ingot_vi_scale_down(ingot_vi x, ingot_vi exponent) {
  return (ingot_vi)vrshlq_s32((int32x4_t)x, (int32x4_t)exponent);
}

//: ingot_vi_rounding_shift
INGOT_INLINE ingot_vi ingot_vi_rounding_shift(ingot_vi x, ingot_vi count) {
  /* The instruction rounds ties upwards, so negative values first step down. */
  return ingot_vi_scale_down((ingot_vi)vqaddq_s32((int32x4_t)x, (int32x4_t)((x & -count) >> 31)),
                             -count);
}

//: ingot_vi_pack_bytes
INGOT_INLINE ingot_vi ingot_vi_pack_bytes(ingot_vi a, ingot_vi b, ingot_vi c, ingot_vi d,
                                          int32_t zero, int32_t low, int32_t high, int is_signed,
                                          int clamps) {
  const int16x8_t zeros = vdupq_n_s16((int16_t)zero);
  const int16x8_t first =
      vqaddq_s16(vcombine_s16(vqmovn_s32((int32x4_t)a), vqmovn_s32((int32x4_t)b)), zeros);
  const int16x8_t second =
      vqaddq_s16(vcombine_s16(vqmovn_s32((int32x4_t)c), vqmovn_s32((int32x4_t)d)), zeros);
  if (is_signed) {
    int8x16_t v = vcombine_s8(vqmovn_s16(first), vqmovn_s16(second));
    if (clamps) v = vminq_s8(vmaxq_s8(v, vdupq_n_s8((int8_t)low)), vdupq_n_s8((int8_t)high));
    return (ingot_vi)v;
  }
  uint8x16_t v = vcombine_u8(vqmovun_s16(first), vqmovun_s16(second));
  if (clamps) v = vminq_u8(vmaxq_u8(v, vdupq_n_u8((uint8_t)low)), vdupq_n_u8((uint8_t)high));
  return (ingot_vi)v;
}

//: ingot_vi_store_quarters
INGOT_INLINE void ingot_vi_store_quarters(void* p, ingot_vi v, int quarter, int n) {
  if (n == 16) {
    ingot_vf_store(p, (ingot_vf)v);
  } else if (n == 8 && quarter % 2 == 0) {
    vst1_s8((int8_t*)p, quarter == 0 ? vget_low_s8((int8x16_t)v) : vget_high_s8((int8x16_t)v));
  } else if (n == 4) {
    *(ingot_float_bits*)p = ((ingot_vf)v)[quarter];
  } else {
    memcpy(p, (const char*)&v + 4 * quarter, (size_t)n);
  }
}
