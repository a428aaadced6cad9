/* From 32-bit sums to 8-bit results. codegen/kernels/vector/requantizer.cc packs the tables. */

//: ingot_vi_mul_high
/* The high half of 2ab, rounded with ties upwards. Not both may be INT32_MIN. */
INGOT_INLINE ingot_vi ingot_vi_mul_high(ingot_vi a, ingot_vi b) {
  typedef int64_t wide __attribute__((vector_size(8 * INGOT_LANES)));
  const wide product = __builtin_convertvector(a, wide) * __builtin_convertvector(b, wide);
  return __builtin_convertvector((product + (1 << 30)) >> 31, ingot_vi);
}

//: ingot_vi_saturating_mul_high
INGOT_INLINE ingot_vi ingot_vi_saturating_mul_high(ingot_vi a, ingot_vi b) {
  const ingot_vi high = ingot_vi_mul_high(a, b);
  return high ^ (high == INT32_MIN);
}

//: ingot_vi_rounding_shift
/* x / 2^count, rounded with ties away from zero. The count is in [0, 31]. */
INGOT_INLINE ingot_vi ingot_vi_rounding_shift(ingot_vi x, ingot_vi count) {
  const ingot_vi mask = ~(ingot_vi)((ingot_vu)ingot_vi_splat(-1) << (ingot_vu)count);
  const ingot_vi threshold = (mask >> 1) - (x >> 31);
  return (x >> count) - ((threshold - (x & mask)) >> 31);
}

//: ingot_vi_scale_down
/* x * 2^exponent, rounded with ties upwards. The exponent is in [-31, -1]. */
INGOT_INLINE ingot_vi ingot_vi_scale_down(ingot_vi x, ingot_vi exponent) {
  x >>= ~exponent;
  return x - (x >> 1);
}

//: ingot_vi_multiply_add_high
/* The upper half of x * m + c in 64 bits. `table` has four vectors: m for the even lanes and for
 * the odd ones, each in the lower half of 64 bits, then c likewise. */
INGOT_INLINE ingot_vi ingot_vi_multiply_add_high(ingot_vi x, const int32_t* table) {
  INGOT_EACH_LANE(i) {
    const int32_t* entry = table + i % 2 * INGOT_LANES + i / 2 * 2;
    int64_t c;
    memcpy(&c, entry + 2 * INGOT_LANES, 8);
    x[i] = (int32_t)(((int64_t)x[i] * *entry + c) >> 32);
  }
  return x;
}

//: ingot_vi_rescale ingot_vi_rescale_right
/* These four take sums that have their bias, which is an entry's first vector. */
INGOT_INLINE ingot_vi ingot_vi_rescale_right(ingot_vi sum, const int32_t* entry) {
  return ingot_vi_rounding_shift(ingot_vi_mul_high(sum, ingot_vi_load(entry + INGOT_LANES)),
                                 ingot_vi_load(entry + 2 * INGOT_LANES));
}
INGOT_INLINE ingot_vi ingot_vi_rescale(ingot_vi sum, const int32_t* entry) {
  const ingot_vu left = (ingot_vu)ingot_vi_load(entry + 3 * INGOT_LANES);
  return ingot_vi_rescale_right((ingot_vi)((ingot_vu)sum << left), entry);
}

//: ingot_vi_rescale_down ingot_vi_rescale_down_rectified
INGOT_INLINE ingot_vi ingot_vi_rescale_down(ingot_vi sum, const int32_t* entry) {
  const ingot_vi x = ingot_vi_mul_high(sum, ingot_vi_load(entry + INGOT_LANES));
  /* A step down makes the ties of negative values round away from zero. */
  return ingot_vi_scale_down(x + (x >> 31), ingot_vi_load(entry + 2 * INGOT_LANES));
}
INGOT_INLINE ingot_vi ingot_vi_rescale_down_rectified(ingot_vi sum, const int32_t* entry) {
  return ingot_vi_scale_down(ingot_vi_mul_high(sum, ingot_vi_load(entry + INGOT_LANES)),
                             ingot_vi_load(entry + 2 * INGOT_LANES));
}

//: ingot_vi_rescale_fused
INGOT_INLINE ingot_vi ingot_vi_rescale_fused(ingot_vi sum, const int32_t* entry) {
  return ingot_vi_add(ingot_vi_multiply_add_high(ingot_vi_add(sum, sum), entry + INGOT_LANES),
                      sum >> 31) >>
         ingot_vi_load(entry + 5 * INGOT_LANES);
}

//: ingot_vi_rescale_rectified
INGOT_INLINE ingot_vi ingot_vi_rescale_rectified(ingot_vi sum, const int32_t* entry) {
  return ingot_vi_multiply_add_high(sum, entry) >> ingot_vi_load(entry + 4 * INGOT_LANES);
}

//: ingot_vi_rescale_wide
/* An entry has the multiplier, the shift, and in 64 bits what the bias and the rounding add. */
INGOT_INLINE ingot_vi ingot_vi_rescale_wide(ingot_vi sum, const int32_t* entry) {
  typedef int64_t wide __attribute__((vector_size(8 * INGOT_LANES)));
  wide x;
  memcpy(&x, entry + 2 * INGOT_LANES, sizeof x);
  x += __builtin_convertvector(sum, wide) * __builtin_convertvector(ingot_vi_load(entry), wide);
  return __builtin_convertvector(
      x >> __builtin_convertvector(ingot_vi_load(entry + INGOT_LANES), wide), ingot_vi);
}

//: ingot_vi_offset_and_clamp
INGOT_INLINE ingot_vi ingot_vi_offset_and_clamp(ingot_vi x, int32_t zero, int32_t low,
                                                int32_t high) {
  x = ingot_vi_max(ingot_vi_add(x, ingot_vi_splat(zero)), ingot_vi_splat(low));
  return ingot_vi_min(x, ingot_vi_splat(high));
}

//: ingot_vi_pack_bytes
/* Adds the zero point to four vectors, clamps them, and gives their lanes as bytes, in order.
 * Unless it `clamps`, the limits are those of the type. */
INGOT_INLINE ingot_vi ingot_vi_pack_bytes(ingot_vi a, ingot_vi b, ingot_vi c, ingot_vi d,
                                          int32_t zero, int32_t low, int32_t high, int is_signed,
                                          int clamps) {
  const ingot_vi parts[] = {a, b, c, d};
  (void)is_signed, (void)clamps;
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    ingot_vi_store_bytes((char*)&a + i * INGOT_LANES,
                         ingot_vi_offset_and_clamp(parts[i], zero, low, high), INGOT_LANES);
  }
  return a;
}

//: ingot_vi_store_quarters
/* Writes n bytes of v, from the start of a quarter of it. */
INGOT_INLINE void ingot_vi_store_quarters(void* p, ingot_vi v, int quarter, int n) {
  if (n == 4 * INGOT_LANES) {
    ingot_vf_store(p, (ingot_vf)v);
  } else {
    memcpy(p, (const char*)&v + quarter * INGOT_LANES, (size_t)n);
  }
}

//: ingot_vi_average
/* sum / count with ties away from zero, clamped. Floats hold every step exactly. */
INGOT_INLINE ingot_vi ingot_vi_average(ingot_vi sum, int32_t count, const int32_t* limits) {
  const ingot_vf x = ingot_vi_to_float(sum);
  const int32_t half = count / 2;
  const ingot_vf mean = (x + ingot_vf_with_sign(ingot_vf_splat((float)half), x)) / (float)count;
  return ingot_vi_offset_and_clamp(ingot_vf_to_int(mean), 0, limits[0], limits[1]);
}

//: ingot_vi_quantized_sum
/* Rescales (x - zero) << left. An entry has the multiplier, the shift and the zero point. */
INGOT_INLINE ingot_vi ingot_vi_rescale_term(ingot_vi x, int32_t zero, int left,
                                            const int32_t* entry) {
  x = ingot_vi_mul_high((ingot_vi)((ingot_vu)(x - zero) << left), ingot_vi_splat(entry[0]));
  return ingot_vi_rounding_shift(x, ingot_vi_splat(entry[1]));
}
/* TensorFlow Lite's sum or difference of 8-bit values. */
INGOT_INLINE ingot_vi ingot_vi_quantized_sum(ingot_vi a, ingot_vi b, const int32_t* table, int left,
                                             int subtract) {
  a = ingot_vi_rescale_term(a, table[2], left, table);
  b = ingot_vi_rescale_term(b, table[5], left, table + 3);
  return ingot_vi_offset_and_clamp(ingot_vi_rescale_term(subtract ? a - b : a + b, 0, 0, table + 6),
                                   table[8], table[9], table[10]);
}

//: ingot_vi_linear_sum
/* The same, where two factors and an addend are known to give it. Each fills a vector. */
INGOT_INLINE ingot_vi ingot_vi_linear_sum(ingot_vi a, ingot_vi b, const int32_t* table, int shift) {
  a = ingot_vi_add(ingot_vi_load(table + 2 * INGOT_LANES), ingot_vi_mul(a, ingot_vi_load(table)));
  a = ingot_vi_add(a, ingot_vi_mul(b, ingot_vi_load(table + INGOT_LANES))) >> shift;
  return ingot_vi_min(ingot_vi_max(a, ingot_vi_load(table + 3 * INGOT_LANES)),
                      ingot_vi_load(table + 4 * INGOT_LANES));
}
