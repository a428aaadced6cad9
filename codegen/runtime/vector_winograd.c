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

//: ingot_winograd_is_spoiled
/* The transforms spread a NaN, an infinity or an overflow over the results of a whole patch. */
INGOT_INLINE int ingot_winograd_is_spoiled(ingot_vf rows[][6], int size) {
  ingot_vf total = rows[0][0];
#pragma GCC unroll 16
  for (int i = 1; i < size * size; ++i) total += rows[i / size][i % size];
  return ingot_vi_any((ingot_vi)(total - total));
}

//: ingot_winograd_directly
/* A filter's three taps, from the first three and the last of their transform. */
INGOT_INLINE void ingot_winograd_recover(ingot_vf* taps, const ingot_vf* u, int size) {
  const float a = INGOT_WINOGRAD_A, b = INGOT_WINOGRAD_B;
  const ingot_vf difference = u[1] - u[2];
  taps[0] = u[0] * (size == 2 ? -1 : a * a * b * b), taps[2] = u[3];
  taps[1] = difference * (size == 2 ? 1 : a * (a * a - b * b));
}
/* The results of a spoiled patch, as a plain convolution gives them. A vector's weights are
 * `stride` floats apart between positions, and `pitch` between inputs. */
static __attribute__((noinline, unused)) void ingot_winograd_directly(
    float* to, const float* patch, ptrdiff_t y_stride, ptrdiff_t channels, const float* weights,
    ptrdiff_t stride, ptrdiff_t pitch, int size) {
  ingot_vf sums[16] = {{0}};
  for (ptrdiff_t k = 0; k < channels; ++k) {
    ingot_vf u[4], rows[4][3], filter[3][3], scale = {0};
    for (int y = 0; y < 4; ++y) {
      for (int x = 0; x < 4; ++x) {
        const int position = (y < 3 ? y : size + 1) * (size + 2) + (x < 3 ? x : size + 1);
        u[x] = ingot_vf_load(weights + position * stride + k * pitch);
      }
      if (y == 1 || y == 2) scale += ingot_vf_abs(u[1]) + ingot_vf_abs(u[2]);
      ingot_winograd_recover(rows[y], u, size);
    }
    for (int x = 0; x < 3; ++x) {
      for (int y = 0; y < 4; ++y) u[y] = rows[y][x];
      ingot_winograd_recover(filter[x], u, size);
    }
    /* Only at the centre can rounding hide a zero, whose product with infinity is a NaN. */
    filter[1][1] =
        (ingot_vf)((ingot_vi)filter[1][1] & (ingot_vf_abs(filter[1][1]) > scale * 4e-7f));
    for (int y = 0; y < size; ++y) {
      for (int x = 0; x < size; ++x) {
        const float* const corner = patch + y * y_stride + x * channels + k;
#pragma GCC unroll 9
        for (int tap = 0; tap < 9; ++tap)
          sums[y * size + x] +=
              filter[tap % 3][tap / 3] * corner[tap / 3 * y_stride + tap % 3 * channels];
      }
    }
  }
  memcpy(to, sums, sizeof *sums * (size_t)(size * size));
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
