/* Decoding of narrow weights, and the rounding of the rows that are multiplied by them. */

//: ingot_float16_value
static inline float ingot_float16_value(uint16_t half) {
/* Every 32-bit Arm FPU that can fuse a multiply and an add can also convert float16. */
#if defined(__GNUC__) && defined(__arm__) && defined(__ARM_FP) && defined(__ARM_FEATURE_FMA)
  float value;
  __asm__("vmov %0, %1\n\tvcvtb.f32.f16 %0, %0" : "=t"(value) : "r"((uint32_t)half));
  return value;
#else
  return ingot_half_to_float(half);
#endif
}

//: ingot_bfloat16_value
static inline float ingot_bfloat16_value(uint16_t upper) {
  const uint32_t bits = (uint32_t)upper << 16;
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

//: ingot_vf_load_float16
INGOT_INLINE ingot_vf ingot_vf_load_float16(const uint16_t* p) {
  ingot_vf v = {0};
#if defined(INGOT_X86)
  __asm__("vcvtph2ps %1, %0" : "=v"(v) : "m"(*(const char(*)[2 * INGOT_LANES]) p));
#elif defined(INGOT_NEON) && defined(__aarch64__)
  v = vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(p)));
#else
  INGOT_EACH_LANE(i) v[i] = ingot_float16_value(p[i]);
#endif
  return v;
}

//: ingot_vf_load_bfloat16
INGOT_INLINE ingot_vf ingot_vf_load_bfloat16(const uint16_t* p) {
  return (ingot_vf)((ingot_vu)ingot_vi_load_halves(p, INGOT_LANES) << 16);
}

//: ingot_vi_dot_pairs ingot_vi_widen_pairs
/* Adds two neighbouring products of bytes to each 16-bit half of `sums`. The bytes of `w` are below
 * 128 and those of `x` are signed. The caller sees to it that no half overflows. */
INGOT_INLINE ingot_vi ingot_vi_dot_pairs(ingot_vi sums, ingot_vi w, ingot_vi x) {
#if defined(INGOT_X86)
  ingot_vi products;
  __asm__ volatile("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0"
                   : "+v"(sums), "=&v"(products)
                   : "v"(w), "v"(x));
  return sums;
#elif defined(INGOT_NEON) && defined(__aarch64__)
  const int8x16_t a = (int8x16_t)w, b = (int8x16_t)x;
  const int16x8_t low = vmull_s8(vget_low_s8(a), vget_low_s8(b));
  return (ingot_vi)vaddq_s16((int16x8_t)sums, vpaddq_s16(low, vmull_high_s8(a, b)));
#else
  typedef int16_t halves __attribute__((vector_size(4 * INGOT_LANES)));
  typedef uint16_t bits __attribute__((vector_size(4 * INGOT_LANES)));
  const halves even = ((halves)w & 255) * ((halves)((bits)x << 8) >> 8);
  return (ingot_vi)((halves)sums + even + ((halves)w >> 8) * ((halves)x >> 8));
#endif
}
/* `sum`, plus both halves of each lane of `pairs`. */
INGOT_INLINE ingot_vi ingot_vi_widen_pairs(ingot_vi sum, ingot_vi pairs) {
#if defined(INGOT_NEON) && defined(__aarch64__)
  return vpadalq_s16(sum, (int16x8_t)pairs);
#else
  return ingot_vi_dot_halves(sum, pairs, ingot_vi_splat(0x10001));
#endif
}

//: ingot_round_groups
/* Rounds `count` groups of `size` floats, a multiple of the lanes, to bytes. Gives each group's
 * scale, and `factor` times the sum of its bytes; those arrays are written in whole vectors. A
 * group that is not finite gets a scale that is not. */
INGOT_INLINE void ingot_round_groups(const float* x, ptrdiff_t count, int size, int8_t* bytes,
                                     float* scales, int32_t* sums, int32_t factor) {
  for (ptrdiff_t first = 0; first < count; first += INGOT_LANES) {
    const int groups = count - first < INGOT_LANES ? (int)(count - first) : INGOT_LANES;
    const float* const from = x + first * size;
    /* A vector for each group, which are then folded into one with a lane for each. */
    ingot_vi each[INGOT_LANES];
    INGOT_EACH_LANE(i) {
      each[i] = ingot_vi_zero();
      for (int k = 0; k < size && i < groups; k += INGOT_LANES)
        each[i] = ingot_vi_max(each[i], ingot_vi_load(from + i * size + k) & INT32_MAX);
    }
    for (int n = INGOT_LANES / 2; n > 0; n /= 2) {
      for (int i = 0; i < n; ++i) {
        const ingot_vf a = (ingot_vf)each[2 * i], b = (ingot_vf)each[2 * i + 1];
        each[i] = ingot_vi_max((ingot_vi)ingot_vf_evens(a, b), (ingot_vi)ingot_vf_odds(a, b));
      }
    }
    const ingot_vf largest = (ingot_vf)each[0];
    const ingot_vf inverse = ingot_vf_select(largest > 1e-36f, 127.0f / largest, ingot_vf_zero());
    ingot_vf_store(scales + first, largest * (1.0f / 127));
    INGOT_EACH_LANE(i) {
      each[i] = ingot_vi_zero();
      for (int k = 0; k < size && i < groups; k += INGOT_LANES) {
        const ingot_vf scaled = ingot_vf_load(from + i * size + k) * inverse[i];
        const ingot_vi level = ingot_vf_to_int(ingot_vf_round_even(scaled));
        ingot_vi_store_bytes(bytes + (first + i) * size + k, level, INGOT_LANES);
        each[i] += level;
      }
    }
    for (int n = INGOT_LANES / 2; n > 0; n /= 2) {
      for (int i = 0; i < n; ++i) each[i] = ingot_vi_add_pairs(each[2 * i], each[2 * i + 1]);
    }
    ingot_vf_store(sums + first, (ingot_vf)(each[0] * factor));
  }
}
