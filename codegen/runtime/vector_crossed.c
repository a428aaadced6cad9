/* The rows and sums of codegen/kernels/vector/crossed_product.cc. */

//: ingot_row_layout
/* A staged row has `slices` of `part` floats. */
typedef struct {
  ptrdiff_t slices, part, slice_stride, vector_stride;
} ingot_row_layout;

//: ingot_balance
/* A staged row's products are its crossed sums, times `scale`, plus `offset`. A negative scale
 * marks a row that is not balanced. */
typedef struct {
  float scale, offset;
} __attribute__((may_alias)) ingot_balance;

//: ingot_vf_fma_crossed
INGOT_INLINE ingot_vf ingot_vf_fma_crossed(ingot_vf sum, ingot_vf w0, ingot_vf w1, ingot_vf x0,
                                           ingot_vf x1) {
  return ingot_vf_fma(sum, x0 + w1, x1 + w0);
}

//: ingot_balance_row
/* Stores a row times its `factors`, and times a power of two that takes its mean square near 1. */
INGOT_INLINE ingot_balance ingot_balance_row(float* to, ingot_row_layout layout, const float* from,
                                             const float* factors) {
  const ptrdiff_t depth = layout.slices * layout.part;
  typedef uint64_t pairs __attribute__((vector_size(4 * INGOT_LANES)));
  /* Two of each take turns. Only the first lane of each four of `crossed` counts. */
  ingot_vf squares = {0}, more_squares = {0}, crossed = {0}, more_crossed = {0};
#pragma GCC unroll 2
  for (ptrdiff_t k = 0; k < depth; k += INGOT_LANES) {
    const ingot_vf x = ingot_vf_load(from + k) * ingot_vf_load(factors + k);
    const ingot_vf a = ingot_vf_fma(squares, x, x),
                   b = ingot_vf_fma(crossed, x, (ingot_vf)((pairs)x >> 32));
    squares = more_squares, more_squares = a, crossed = more_crossed, more_crossed = b;
  }
  squares += more_squares, crossed += more_crossed;
  float square = 0, extra = 0;
#pragma GCC unroll 4
  for (int i = 0; i < INGOT_LANES; i += 4) {
    square += (squares[i] + squares[i + 1]) + (squares[i + 2] + squares[i + 3]);
    extra += crossed[i];
  }
  square *= 1.0f / (float)depth;
  ingot_balance balance = {0, 0};
  float inverse = 1;
  if (__builtin_expect(square > 1e-30f && square < 1e30f, 1)) {
    uint32_t bits;
    memcpy(&bits, &square, 4);
    bits = ((bits >> 23) + 128) >> 1 << 23;
    memcpy(&balance.scale, &bits, 4);
    bits = 0x7f000000 - bits;
    memcpy(&inverse, &bits, 4);
    balance.offset = -extra * inverse;
  } else {
    ingot_vi used = {0};
    for (ptrdiff_t k = 0; k < depth; k += INGOT_LANES) used |= ingot_vf_load(from + k) != 0;
    if (ingot_vi_any(used)) balance.scale = -1;
  }
  for (ptrdiff_t first = 0; first < depth; first += layout.part, to += layout.slice_stride) {
    float* at = to;
#pragma GCC unroll 4
    for (ptrdiff_t k = 0; k < layout.part; k += INGOT_LANES, at += layout.vector_stride)
      ingot_vf_store(
          at, ingot_vf_load(from + first + k) * ingot_vf_load(factors + first + k) * inverse);
  }
  return balance;
}

//: ingot_uncross
INGOT_INLINE ingot_vf ingot_uncross(ingot_vf sum, ingot_balance balance, const float* factors) {
  return ingot_vf_fma(ingot_vf_splat(balance.offset), sum, ingot_vf_splat(balance.scale)) *
         ingot_vf_load(factors);
}

//: ingot_any_unbalanced ingot_multiply_plainly
/* Both take a tile of four rows. */
INGOT_INLINE int ingot_any_unbalanced(const ingot_balance* rows) {
  uint64_t words[4];
  memcpy(words, rows, sizeof words);
  return __builtin_expect((int32_t)(words[0] | words[1] | words[2] | words[3]) < 0, 0) != 0;
}
static __attribute__((noinline, unused)) void ingot_multiply_plainly(
    ingot_vf* done, const ingot_balance* rows, const float* tile, ingot_row_layout layout,
    const float* panel, const float* entry, int vectors) {
  for (int at = 0; at < 4 * vectors; ++at) {
    const int i = at / vectors, j = at % vectors;
    if (rows[i].scale >= 0) continue;
    const ingot_vf factors = ingot_vf_load(entry + (2 * j + 1) * INGOT_LANES);
    const float* w = panel + 4 * INGOT_LANES * j;
    ingot_vf sum = {0};
    for (ptrdiff_t slice = 0; slice < layout.slices; ++slice) {
      for (ptrdiff_t k = 0; k < layout.part; k += 4, w += 4 * INGOT_LANES * vectors) {
        const float* const x = tile + slice * layout.slice_stride + i * INGOT_LANES +
                               k / INGOT_LANES * layout.vector_stride + k % INGOT_LANES;
        for (int n = 0; n < 4; ++n) sum += ingot_vf_load(w + n * INGOT_LANES) * factors * x[n];
      }
    }
    done[at] = sum;
  }
}
