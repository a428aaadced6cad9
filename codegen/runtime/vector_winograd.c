/* The transforms of Winograd's convolutions F(2x2, 3x3) and F(4x4, 3x3), one vector of channels at
 * a time. The first interpolates at 0, 1, -1 and infinity. The second has A, -A, B and -B in place
 * of 1 and -1: with these, its rounding error is about half of that with the usual 1 and 2.
 * codegen/kernels/vector/winograd.cc transforms the weights to match. */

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
