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
  const ingot_vi half = ingot_vi_load_halves(p, INGOT_LANES), magnitude = half & 0x7fff;
  const ingot_vi bits = (magnitude << 13) + 0x38000000 + ((magnitude >= 0x7c00) & 0x38000000);
  const ingot_vf tiny = ingot_vi_to_float(magnitude) * (1.0f / 16777216.0f);
  return ingot_vf_with_sign(ingot_vf_select(magnitude < 0x400, tiny, (ingot_vf)bits),
                            (ingot_vf)half);
}

//: ingot_float16s_widen
/* One of the two vectors that a register of float16 holds. */
INGOT_INLINE ingot_vf ingot_float16s_widen(ingot_vs both, int half) {
  uint16_t bits[2 * INGOT_LANES];
  memcpy(bits, &both, sizeof bits);
  return ingot_vf_load_float16(bits + half * INGOT_LANES);
}

//: ingot_vf_to_float16
INGOT_INLINE ingot_vh ingot_vf_to_float16(ingot_vf v) {
  const ingot_vi size = ingot_vi_min((ingot_vi)ingot_vf_abs(v), ingot_vi_splat(0x47800000));
  /* Ties go to even. Beside a half, a float rounds to the steps of subnormals. */
  const ingot_vi normal = (size - 0x38000000 + 0xfff + (size >> 13 & 1)) >> 13;
  const ingot_vi tiny = (ingot_vi)((ingot_vf)size + 0.5f) - 0x3f000000;
  const ingot_vi bits = ingot_vi_select(size < 0x38800000, tiny, normal) | ((v != v) & 0x200);
  return __builtin_convertvector(bits | ((ingot_vi)v >> 16 & ~0x7fff), ingot_vh);
}

//: ingot_copy_to_float16s
INGOT_INLINE void ingot_copy_to_float16s(uint16_t* to, const float* from, ptrdiff_t n) {
  if (n < INGOT_LANES) {
    for (ptrdiff_t i = 0; i < n; ++i)
      to[i] = (uint16_t)ingot_vf_to_float16(ingot_vf_splat(from[i]))[0];
    return;
  }
#pragma GCC unroll 4
  for (ptrdiff_t i = 0; i < n - INGOT_LANES; i += INGOT_LANES) {
    const ingot_vh halves = ingot_vf_to_float16(ingot_vf_load(from + i));
    memcpy(to + i, &halves, sizeof halves);
  }
  const ingot_vh last = ingot_vf_to_float16(ingot_vf_load(from + n - INGOT_LANES));
  memcpy(to + n - INGOT_LANES, &last, sizeof last);
}

//: INGOT_FLOAT16_FMA_LANE
/* All three hold float16. */
static __attribute__((noinline, unused)) ingot_vs ingot_float16s_fma(ingot_vs sum, ingot_vs w,
                                                                     ingot_vs x, int lane) {
  const float factor = ingot_float16s_widen(x, lane / INGOT_LANES)[lane % INGOT_LANES];
  ingot_vh halves[2];
  for (int i = 0; i < 2; ++i)
    halves[i] =
        ingot_vf_to_float16(ingot_float16s_widen(sum, i) + ingot_float16s_widen(w, i) * factor);
  memcpy(&sum, halves, sizeof sum);
  return sum;
}
#define INGOT_FLOAT16_FMA_LANE(sum, w, x, lane) \
  sum = ingot_float16s_fma(sum, (ingot_vs)w, (ingot_vs)x, lane)

//: ingot_vf_load_bfloat16
INGOT_INLINE ingot_vf ingot_vf_load_bfloat16(const uint16_t* p) {
  return (ingot_vf)((ingot_vu)ingot_vi_load_halves(p, INGOT_LANES) << 16);
}

//: ingot_vi_dot_pairs
/* Adds two neighbouring products of bytes to each 16-bit half of `sums`. The bytes of `w` are below
 * 128 and those of `x` are signed. The caller sees to it that no half overflows. */
INGOT_INLINE ingot_vi ingot_vi_dot_pairs(ingot_vi sums, ingot_vi w, ingot_vi x) {
  typedef int16_t halves __attribute__((vector_size(4 * INGOT_LANES)));
  typedef uint16_t bits __attribute__((vector_size(4 * INGOT_LANES)));
  const halves even = ((halves)w & 255) * ((halves)((bits)x << 8) >> 8);
  return (ingot_vi)((halves)sums + even + ((halves)w >> 8) * ((halves)x >> 8));
}

//: ingot_vi_widen_pairs
/* `sum`, plus both halves of each lane of `pairs`. */
INGOT_INLINE ingot_vi ingot_vi_widen_pairs(ingot_vi sum, ingot_vi pairs) {
  return sum + ((ingot_vi)((ingot_vu)pairs << 16) >> 16) + (pairs >> 16);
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
