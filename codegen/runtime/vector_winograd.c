/* The transforms of Winograd's convolutions F(2x2, 3x3) and F(4x4, 3x3), one vector of channels at
 * a time. The first interpolates at 0, 1, -1 and infinity. The second has A, -A, B and -B in place
 * of 1 and -1: with these, its rounding error is about half of that with the usual 1 and 2.
 * codegen/kernels/vector/winograd_plan.cc transforms the weights to match.
 *
 * Integers take the usual points, and wrap: inputs in 16 bits, which hold 100 times a byte, and
 * sums in 32. */

//: INGOT_WINOGRAD_A INGOT_WINOGRAD_B ingot_vf_add_times
#define INGOT_WINOGRAD_A 0.625f
#define INGOT_WINOGRAD_B 1.5f
INGOT_INLINE ingot_vf ingot_vf_add_times(ingot_vf sum, ingot_vf x, float factor) {
  return ingot_vf_fma(sum, x, ingot_vf_splat(factor));
}

//: ingot_winograd_spread
/* Transforms the size + 2 values of `d` in place. */
INGOT_INLINE void ingot_winograd_spread(ingot_vf* d, int size) {
  const float a = INGOT_WINOGRAD_A, b = INGOT_WINOGRAD_B;
  const ingot_vf d1 = d[1], d2 = d[2], d3 = d[3];
  if (size == 2) {
    d[0] = d2 - d[0], d[1] = d2 + d1, d[2] = d2 - d1, d[3] = d3 - d1;
    return;
  }
  const ingot_vf d4 = d[4];
  d[0] = ingot_vf_add_times(ingot_vf_add_times(d4, d2, -a * a - b * b), d[0], a * a * b * b);
  d[5] = ingot_vf_add_times(ingot_vf_add_times(d[5], d3, -a * a - b * b), d1, a * a * b * b);
  ingot_vf even = ingot_vf_add_times(d4, d2, -b * b), odd = ingot_vf_add_times(d3, d1, -b * b);
  d[1] = ingot_vf_add_times(even, odd, a), d[2] = ingot_vf_add_times(even, odd, -a);
  even = ingot_vf_add_times(d4, d2, -a * a), odd = ingot_vf_add_times(d3, d1, -a * a);
  d[3] = ingot_vf_add_times(even, odd, b), d[4] = ingot_vf_add_times(even, odd, -b);
}

//: ingot_winograd_gather
/* Turns the size + 2 products of `m` into `size` results, in place. */
INGOT_INLINE void ingot_winograd_gather(ingot_vf* m, int size) {
  const float a = INGOT_WINOGRAD_A, b = INGOT_WINOGRAD_B;
  const ingot_vf sum_a = m[1] + m[2], difference_a = m[1] - m[2];
  if (size == 2) {
    m[0] += sum_a, m[1] = difference_a + m[3];
    return;
  }
  const ingot_vf sum_b = m[3] + m[4], difference_b = m[3] - m[4];
  m[0] += sum_a + sum_b;
  m[1] = ingot_vf_add_times(difference_a * a, difference_b, b);
  m[2] = ingot_vf_add_times(sum_a * (a * a), sum_b, b * b);
  m[3] = ingot_vf_add_times(ingot_vf_add_times(m[5], difference_a, a * a * a), difference_b,
                            b * b * b);
}

//: ingot_winograd_input
/* Transforms a patch of size + 2 pixels square. Its positions go `stride` floats apart. */
INGOT_INLINE void ingot_winograd_input(float* to, ptrdiff_t stride, const float* patch,
                                       ptrdiff_t y_stride, ptrdiff_t x_stride, ptrdiff_t channels,
                                       int size) {
  for (ptrdiff_t next = 0; next < channels; next += INGOT_LANES) {
    const ptrdiff_t k = next < channels - INGOT_LANES ? next : channels - INGOT_LANES;
    ingot_vf rows[6][6], d[6];
#pragma GCC unroll 6
    for (int y = 0; y < size + 2; ++y) {
#pragma GCC unroll 6
      for (int x = 0; x < size + 2; ++x)
        rows[y][x] = ingot_vf_load(patch + k + y * y_stride + x * x_stride);
      ingot_winograd_spread(rows[y], size);
    }
#pragma GCC unroll 6
    for (int x = 0; x < size + 2; ++x) {
#pragma GCC unroll 6
      for (int y = 0; y < size + 2; ++y) d[y] = rows[y][x];
      ingot_winograd_spread(d, size);
#pragma GCC unroll 6
      for (int y = 0; y < size + 2; ++y)
        ingot_vf_store(to + k + (y * (size + 2) + x) * stride, d[y]);
    }
  }
}

//: ingot_winograd_columns
/* The first half of the output transform. ingot_winograd_gather on a row finishes that row. */
INGOT_INLINE void ingot_winograd_columns(ingot_vf rows[][6], const float* from, ptrdiff_t stride,
                                         int size) {
#pragma GCC unroll 6
  for (int x = 0; x < size + 2; ++x) {
    ingot_vf m[6];
#pragma GCC unroll 6
    for (int y = 0; y < size + 2; ++y) m[y] = ingot_vf_load(from + (y * (size + 2) + x) * stride);
    ingot_winograd_gather(m, size);
#pragma GCC unroll 4
    for (int y = 0; y < size; ++y) rows[y][x] = m[y];
  }
}

//: ingot_winograd_input_bytes
INGOT_INLINE void ingot_winograd_whole_spread(ingot_vs* d, int size) {
  const ingot_vs d1 = d[1], d2 = d[2], d3 = d[3];
  if (size == 2) {
    d[0] = d2 - d[0], d[1] = d2 + d1, d[2] = d2 - d1, d[3] = d3 - d1;
    return;
  }
  const ingot_vs even = d[4] - d2, odd = d3 - d1, far_even = d[4] - d2 * 4, far_odd = d3 - d1 * 4;
  d[0] = (d[0] - d2) * 4 + even, d[5] = (d[5] - d3) - odd * 4;
  d[1] = far_even + far_odd, d[2] = far_even - far_odd;
  d[3] = even + odd * 2, d[4] = even - odd * 2;
}
/* As for floats, with two channels to a lane. */
INGOT_INLINE void ingot_winograd_input_bytes(int16_t* to, ptrdiff_t stride, const void* patch,
                                             ptrdiff_t y_stride, ptrdiff_t x_stride,
                                             ptrdiff_t channels, int size, int is_signed,
                                             int32_t zero) {
  for (ptrdiff_t next = 0; next < channels; next += 2 * INGOT_LANES) {
    const ptrdiff_t k = next < channels - 2 * INGOT_LANES ? next : channels - 2 * INGOT_LANES;
    ingot_vs rows[6][6], d[6];
#pragma GCC unroll 6
    for (int y = 0; y < size + 2; ++y) {
#pragma GCC unroll 6
      for (int x = 0; x < size + 2; ++x)
        rows[y][x] =
            ingot_vs_load_bytes((const char*)patch + k + y * y_stride + x * x_stride, is_signed);
      ingot_winograd_whole_spread(rows[y], size);
    }
#pragma GCC unroll 6
    for (int x = 0; x < size + 2; ++x) {
#pragma GCC unroll 6
      for (int y = 0; y < size + 2; ++y) d[y] = rows[y][x];
      ingot_winograd_whole_spread(d, size);
      /* A constant reaches only this position. */
      if (x == 1) d[1] -= (int16_t)(zero * (size == 2 ? 4 : 36));
#pragma GCC unroll 6
      for (int y = 0; y < size + 2; ++y)
        ingot_vs_store(to + k + (y * (size + 2) + x) * stride, d[y]);
    }
  }
}

//: ingot_winograd_whole_gather ingot_winograd_whole_columns ingot_winograd_unscaled
INGOT_INLINE void ingot_winograd_whole_gather(ingot_vu* m, int size) {
  const ingot_vu sum_a = m[1] + m[2], difference_a = m[1] - m[2];
  if (size == 2) {
    m[0] += sum_a, m[1] = difference_a + m[3];
    return;
  }
  const ingot_vu sum_b = m[3] + m[4], difference_b = m[3] - m[4], twice = difference_b * 2;
  m[0] += sum_a + sum_b, m[1] = difference_a + twice, m[2] = sum_a + sum_b * 4;
  m[3] = difference_a + (twice + m[5]) * 4;
}
INGOT_INLINE void ingot_winograd_whole_columns(ingot_vu rows[][6], const float* from,
                                               ptrdiff_t stride, int size) {
#pragma GCC unroll 6
  for (int x = 0; x < size + 2; ++x) {
    ingot_vu m[6];
#pragma GCC unroll 6
    for (int y = 0; y < size + 2; ++y)
      m[y] = (ingot_vu)ingot_vf_load(from + (y * (size + 2) + x) * stride);
    ingot_winograd_whole_gather(m, size);
#pragma GCC unroll 4
    for (int y = 0; y < size; ++y) rows[y][x] = m[y];
  }
}
/* Divides exactly by 4, or by 576. The factor is the inverse of 9. */
INGOT_INLINE ingot_vi ingot_winograd_unscaled(ingot_vu x, int size) {
  return size == 2 ? (ingot_vi)x >> 2 : (ingot_vi)(x * 0x38e38e39u) >> 6;
}
