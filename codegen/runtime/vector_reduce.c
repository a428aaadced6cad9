/* Statistics of rows and of columns, for softmax and normalisation. */

//: ingot_vf_load_or
/* Reads n lanes. The others hold `rest`. */
INGOT_INLINE ingot_vf ingot_vf_load_or(const float* p, int n, ingot_vf rest) {
  return ingot_vf_select(ingot_vi_first(n), ingot_vf_load_first(p, n), rest);
}

//: ingot_row_moment
/* The mean of x - origin, or of its square, in every lane. */
INGOT_INLINE ingot_vf ingot_row_moment(const float* x, ptrdiff_t n, ingot_vf origin, int squared) {
  const ptrdiff_t fours = n - n % (4 * INGOT_LANES), whole = n - n % INGOT_LANES;
  const ptrdiff_t block = 64 * INGOT_LANES;
  ingot_vf sum = {0}, excess = {0};
  for (ptrdiff_t start = 0; start < fours; start += block) {
    const ptrdiff_t stop = fours - start < block ? fours : start + block;
    ingot_vf sums[4] = {{0}};
    for (ptrdiff_t i = start; i < stop; i += 4 * INGOT_LANES) {
#pragma GCC unroll 4
      for (int j = 0; j < 4; ++j) {
        const ingot_vf d = ingot_vf_load(x + i + j * INGOT_LANES) - origin;
        sums[j] = squared ? ingot_vf_fma(sums[j], d, d) : sums[j] + d;
      }
    }
    const ingot_vf part = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    sum = fours > block ? ingot_vf_add_compensated(sum, part, &excess) : part;
  }
#pragma GCC unroll 4
  for (ptrdiff_t i = fours; i < n; i += INGOT_LANES) {
    const ingot_vf d =
        (i < whole ? ingot_vf_load(x + i) : ingot_vf_load_or(x + i, (int)(n - whole), origin)) -
        origin;
    sum = squared ? ingot_vf_fma(sum, d, d) : sum + d;
  }
  return ingot_vf_total(sum) * (1.0f / (float)n);
}

//: ingot_row_exponentials
/* Writes exp(x - max(x)) in whole vectors, and gives one over their sum in every lane. */
INGOT_INLINE ingot_vf ingot_row_exponentials(float* to, const float* x, ptrdiff_t n) {
  const int rest = (int)(n % INGOT_LANES);
  const ptrdiff_t whole = n - rest;
  const ingot_vf lowest = ingot_vf_splat(-INFINITY);
  const ingot_vf tail = rest > 0 ? ingot_vf_load_or(x + whole, rest, lowest) : lowest;
  ingot_vf top = tail, sum = ingot_vf_zero(), excess = sum;
  for (ptrdiff_t i = 0; i < whole; i += INGOT_LANES) top = ingot_vf_max(ingot_vf_load(x + i), top);
  top = ingot_vf_largest(top);
  for (ptrdiff_t i = 0; i < n; i += INGOT_LANES) {
    const ingot_vf e = ingot_vf_exp_bounded((i < whole ? ingot_vf_load(x + i) : tail) - top);
    ingot_vf_store(to + i, e);
    sum = n > 512 * INGOT_LANES ? ingot_vf_add_compensated(sum, e, &excess) : sum + e;
  }
  return 1.0f / ingot_vf_total(sum);
}

//: ingot_column_moments
/* Merges `count` rows into the mean and the sum of squared deviations of the `seen` before them.
 * The mean is kept as a distance from the row `first`, so that small steps still move it. */
INGOT_INLINE void ingot_merge_moments(float* mean, float* squares, const float* first,
                                      const float* x, ptrdiff_t stride, int count, int lanes,
                                      float seen, float share) {
  ingot_vf v[8], sums[2] = {{0}}, spread[2] = {{0}};
#pragma GCC unroll 8
  for (int i = 0; i < count; ++i) sums[i % 2] += v[i] = ingot_vf_load_first(x + i * stride, lanes);
  const ingot_vf center = (sums[0] + sums[1]) * (1.0f / (float)count);
#pragma GCC unroll 8
  for (int i = 0; i < count; ++i)
    spread[i % 2] = ingot_vf_fma(spread[i % 2], v[i] - center, v[i] - center);
  const ingot_vf step = (center - ingot_vf_load_first(first, lanes)) - ingot_vf_load(mean);
  ingot_vf_store(mean, ingot_vf_load(mean) + step * share);
  ingot_vf_store(squares,
                 ingot_vf_load(squares) + (spread[0] + spread[1] + step * (step * (seen * share))));
}
/* Each column's mean and sum of squared deviations, in one pass that does not cancel. */
static __attribute__((noinline)) void ingot_column_moments(float* mean, float* squares,
                                                           const float* x, ptrdiff_t rows,
                                                           ptrdiff_t stride, ptrdiff_t width) {
  for (ptrdiff_t k = 0; k < width; k += INGOT_LANES) {
    ingot_vf_store(mean + k, ingot_vf_zero());
    ingot_vf_store(squares + k, ingot_vf_zero());
  }
  for (ptrdiff_t row = 0, count; row < rows; row += count) {
    count = rows - row >= 8 ? 8 : 1;
    const float seen = (float)row, share = (float)count / (float)(row + count);
    for (ptrdiff_t k = 0; k < width; k += INGOT_LANES) {
      const int lanes = width - k < INGOT_LANES ? (int)(width - k) : INGOT_LANES;
      const float* const at = x + row * stride + k;
      if (count == 8) {
        ingot_merge_moments(mean + k, squares + k, x + k, at, stride, 8, lanes, seen, share);
      } else {
        ingot_merge_moments(mean + k, squares + k, x + k, at, stride, 1, lanes, seen, share);
      }
    }
  }
  for (ptrdiff_t k = 0; k < width; ++k) mean[k] += x[k];
}

//: ingot_group_moments
/* Pools column moments over groups of `size` neighbours, which recur every `period` columns. Leaves
 * each column its group's mean, and in `squares` the factor that normalises it. */
static __attribute__((noinline)) void ingot_group_moments(float* mean, float* squares,
                                                          ptrdiff_t rows, ptrdiff_t width,
                                                          ptrdiff_t period, ptrdiff_t size,
                                                          float epsilon, int center) {
  const ptrdiff_t members = width / period * size;
  const float share = 1.0f / (float)members, per_row = 1.0f / (float)rows;
  for (ptrdiff_t group = 0; group < period; group += size) {
    double total = 0, variance = 0;
    for (ptrdiff_t at = group; center && at < width; at += period) {
      for (ptrdiff_t k = at; k < at + size; ++k) total += mean[k];
    }
    const float origin = (float)(total / (double)members);
    for (ptrdiff_t at = group; at < width; at += period) {
      for (ptrdiff_t k = at; k < at + size; ++k)
        variance += squares[k] * per_row + (mean[k] - origin) * (mean[k] - origin);
    }
    const float factor = 1.0f / sqrtf((float)variance * share + epsilon);
    for (ptrdiff_t at = group; at < width; at += period) {
      for (ptrdiff_t k = at; k < at + size; ++k) mean[k] = origin, squares[k] = factor;
    }
  }
}
