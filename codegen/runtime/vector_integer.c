/* Integer operations of the vector abstraction. Narrow integers are held in 32-bit lanes. No
 * operation here saturates a partial sum, so results have the reference kernels' bits. */

//: ingot_vi_load ingot_vi_zero ingot_vi_add ingot_vi_sub ingot_vi_mul
INGOT_INLINE ingot_vi ingot_vi_load(const void* p) { return (ingot_vi)ingot_vf_load(p); }
INGOT_INLINE ingot_vi ingot_vi_zero(void) { return (ingot_vi){0}; }
/* These wrap. */
INGOT_INLINE ingot_vi ingot_vi_add(ingot_vi a, ingot_vi b) {
  return (ingot_vi)((ingot_vu)a + (ingot_vu)b);
}
INGOT_INLINE ingot_vi ingot_vi_sub(ingot_vi a, ingot_vi b) {
  return (ingot_vi)((ingot_vu)a - (ingot_vu)b);
}
INGOT_INLINE ingot_vi ingot_vi_mul(ingot_vi a, ingot_vi b) {
  return (ingot_vi)((ingot_vu)a * (ingot_vu)b);
}

//: ingot_vi_add_pairs
INGOT_INLINE ingot_vi ingot_vi_add_pairs(ingot_vi a, ingot_vi b) {
  return ingot_vi_add((ingot_vi)ingot_vf_evens((ingot_vf)a, (ingot_vf)b),
                      (ingot_vi)ingot_vf_odds((ingot_vf)a, (ingot_vf)b));
}

//: ingot_vi_min ingot_vi_max
INGOT_INLINE ingot_vi ingot_vi_min(ingot_vi a, ingot_vi b) { return ingot_vi_select(a < b, a, b); }
INGOT_INLINE ingot_vi ingot_vi_max(ingot_vi a, ingot_vi b) { return ingot_vi_select(a > b, a, b); }

//: ingot_vi_to_float
INGOT_INLINE ingot_vf ingot_vi_to_float(ingot_vi x) { return __builtin_convertvector(x, ingot_vf); }

//: ingot_vf_to_int
/* Towards zero, with 0 for NaN. Every other value must fit. */
INGOT_INLINE ingot_vi ingot_vf_to_int(ingot_vf x) {
  return __builtin_convertvector((ingot_vf)((ingot_vi)x & (x == x)), ingot_vi);
}

//: ingot_vb ingot_vub
/* A byte for each lane. */
typedef int8_t ingot_vb __attribute__((vector_size(INGOT_LANES)));
typedef uint8_t ingot_vub __attribute__((vector_size(INGOT_LANES)));

//: ingot_vi_load_bytes
/* Widens n bytes, and reads nothing past them. */
INGOT_INLINE ingot_vi ingot_vi_load_bytes(const void* p, int n, int is_signed) {
  ingot_vb bytes = {0};
  memcpy(&bytes, p, (size_t)n);
  return is_signed ? __builtin_convertvector(bytes, ingot_vi)
                   : __builtin_convertvector((ingot_vub)bytes, ingot_vi);
}

//: ingot_vi_store_bytes
/* Writes the lowest byte of the first n lanes. */
INGOT_INLINE void ingot_vi_store_bytes(void* p, ingot_vi v, int n) {
  const ingot_vb bytes = __builtin_convertvector(v, ingot_vb);
  memcpy(p, &bytes, (size_t)n);
}

//: ingot_vi_load_halves ingot_vi_store_halves
INGOT_INLINE ingot_vi ingot_vi_load_halves(const void* p, int n) {
  ingot_vh halves = {0};
  memcpy(&halves, __builtin_assume_aligned(p, 2), 2 * (size_t)n);
  return __builtin_convertvector(halves, ingot_vi);
}
INGOT_INLINE void ingot_vi_store_halves(void* p, ingot_vi v, int n) {
  const ingot_vh halves = __builtin_convertvector(v, ingot_vh);
  memcpy(__builtin_assume_aligned(p, 2), &halves, 2 * (size_t)n);
}

//: ingot_vs_load_bytes
/* Widens two bytes for each lane. */
INGOT_INLINE ingot_vs ingot_vs_load_bytes(const void* p, int is_signed) {
  typedef int8_t signed_bytes __attribute__((vector_size(2 * INGOT_LANES)));
  typedef uint8_t unsigned_bytes __attribute__((vector_size(2 * INGOT_LANES)));
  signed_bytes bytes;
  memcpy(&bytes, p, sizeof bytes);
  return is_signed ? __builtin_convertvector(bytes, ingot_vs)
                   : __builtin_convertvector((unsigned_bytes)bytes, ingot_vs);
}

//: ingot_copy_flipped
/* Copies n bytes and inverts their top bits, which turns int8 into uint8 and back. */
static __attribute__((unused)) void ingot_copy_flipped(void* to, const void* from, ptrdiff_t n) {
  uint8_t bytes __attribute__((vector_size(4 * INGOT_LANES)));
  const ptrdiff_t width = sizeof bytes;
  if (n < width) {
    for (ptrdiff_t i = 0; i < n; ++i) ((uint8_t*)to)[i] = ((const uint8_t*)from)[i] ^ 128;
    return;
  }
  for (ptrdiff_t i = 0; i < n; i += width) {
    if (i > n - width) i = n - width;
    memcpy(&bytes, (const char*)from + i, sizeof bytes);
    bytes ^= 128;
    memcpy((char*)to + i, &bytes, sizeof bytes);
  }
}

//: ingot_mix_planes
/* Byte j of the result is of pixel j / 3. The first shuffle takes it from one of two planes, and
 * the second puts in those of the third. */
#define INGOT_OF_TWO_PLANES(j) (j) / 3 + ((j) % 3 == 1) * 16
#define INGOT_OF_THIRD_PLANE(j) ((j) % 3 == 2 ? 16 + (j) / 3 : (j) % 16)
#define INGOT_FOUR_OF(f, j) f(j), f(j + 1), f(j + 2), f(j + 3)
#define INGOT_SIXTEEN_OF(f, j) \
  INGOT_FOUR_OF(f, j), INGOT_FOUR_OF(f, j + 4), INGOT_FOUR_OF(f, j + 8), INGOT_FOUR_OF(f, j + 12)
#ifdef __clang__
#define INGOT_MIX(a, b, f, j) __builtin_shufflevector(a, b, INGOT_SIXTEEN_OF(f, j))
#else
#define INGOT_MIX(a, b, f, j) __builtin_shuffle(a, b, (sixteen){INGOT_SIXTEEN_OF(f, j)})
#endif
#define INGOT_MIXED(v, j) \
  INGOT_MIX(INGOT_MIX(v[0], v[1], INGOT_OF_TWO_PLANES, j), v[2], INGOT_OF_THIRD_PLANE, j)
/* Interleaves n bytes of each of three planes, and inverts the bits of `flip`. */
INGOT_INLINE void ingot_mix_planes(void* to, const void* from, ptrdiff_t stride, ptrdiff_t n,
                                   uint8_t flip) {
  typedef uint8_t sixteen __attribute__((vector_size(16)));
  uint8_t* const pixels = (uint8_t*)to;
  const uint8_t* const planes = (const uint8_t*)from;
  if (n < 16) {
    for (ptrdiff_t j = 0; j < 3 * n; ++j) pixels[j] = planes[j % 3 * stride + j / 3] ^ flip;
    return;
  }
  for (ptrdiff_t i = 0; i < n; i += 16) {
    if (i > n - 16) i = n - 16;
    sixteen v[3];
#pragma GCC unroll 3
    for (int k = 0; k < 3; ++k) memcpy(&v[k], planes + k * stride + i, 16);
    const sixteen mixed[] = {INGOT_MIXED(v, 0) ^ flip, INGOT_MIXED(v, 16) ^ flip,
                             INGOT_MIXED(v, 32) ^ flip};
#pragma GCC unroll 3
    for (int k = 0; k < 3; ++k) memcpy(pixels + 3 * i + 16 * k, &mixed[k], 16);
  }
}

//: ingot_vs_store
INGOT_INLINE void ingot_vs_store(int16_t* p, ingot_vs v) {
  typedef int16_t in_memory __attribute__((vector_size(4 * INGOT_LANES), aligned(2), may_alias));
  *(in_memory*)p = v;
}

//: ingot_copy_widened
INGOT_INLINE void ingot_copy_widened(int16_t* to, const void* from, ptrdiff_t n, int is_signed,
                                     int32_t zero) {
  const ptrdiff_t width = 2 * INGOT_LANES;
  if (n < width) {
    for (ptrdiff_t i = 0; i < n; ++i)
      to[i] = (int16_t)((is_signed ? ((const int8_t*)from)[i] : ((const uint8_t*)from)[i]) - zero);
    return;
  }
  const char* const bytes = (const char*)from;
#pragma GCC unroll 4
  for (ptrdiff_t i = 0; i < n - width; i += width)
    ingot_vs_store(to + i, ingot_vs_load_bytes(bytes + i, is_signed) - (int16_t)zero);
  ingot_vs_store(to + n - width, ingot_vs_load_bytes(bytes + n - width, is_signed) - (int16_t)zero);
}

//: ingot_vi_word
/* The four bytes at p, in every lane. */
INGOT_INLINE ingot_vi ingot_vi_word(const void* p) {
  int32_t word;
  memcpy(&word, p, 4);
  return ingot_vi_splat(word);
}

//: ingot_scalar_factor
INGOT_INLINE int32_t ingot_scalar_factor(int32_t x) { return x; }

//: ingot_vi_join_words
/* Undoes INGOT_SPLITS_WORDS: weights with the first halves of all words before the second. */
INGOT_INLINE ingot_vi ingot_vi_join_words(ingot_vi w) {
  ingot_vs joined = (ingot_vs)w;
#if INGOT_SPLITS_WORDS
  for (int i = 0; i < 2 * INGOT_LANES; ++i) joined[i] = ((ingot_vs)w)[i % 2 * INGOT_LANES + i / 2];
#endif
  return (ingot_vi)joined;
}

//: ingot_vi_dot_halves
/* Adds the two products of each lane's signed halves. */
INGOT_INLINE ingot_vi ingot_vi_dot_halves(ingot_vi sum, ingot_vi w, ingot_vi x) {
  w = ingot_vi_join_words(w);
  const ingot_vi low =
      ((ingot_vi)((ingot_vu)w << 16) >> 16) * ((ingot_vi)((ingot_vu)x << 16) >> 16);
  return ingot_vi_add(ingot_vi_add(sum, low), (w >> 16) * (x >> 16));
}

//: INGOT_DOT_HALF_LANE
/* Counts the halves of `x`, and is called for both of a word. */
#define INGOT_DOT_HALF_LANE(sum, w, x, half) \
  if (half % 2 == 0) sum = ingot_vi_dot_halves(sum, w, ingot_vi_splat(x[half / 2]))

//: ingot_vi_dot_bytes
/* Adds the four products of each lane's bytes. Those of `w` are signed. */
INGOT_INLINE ingot_vi ingot_vi_dot_bytes(ingot_vi sum, ingot_vi w, ingot_vi x) {
  for (int shift = 0; shift < 32; shift += 8) {
    const ingot_vi byte = (ingot_vi)((ingot_vu)x << shift) >> 24;
    const ingot_vi weight = (ingot_vi)((ingot_vu)w << shift) >> 24;
    sum = ingot_vi_add(sum, weight * (INGOT_UNSIGNED_BYTES ? byte & 255 : byte));
  }
  return sum;
}

//: INGOT_DOT_BYTES_LANE
#define INGOT_DOT_BYTES_LANE(sum, w, x, lane) \
  sum = ingot_vi_dot_bytes(sum, w, ingot_vi_splat(x[lane]))

//: ingot_vi_pair_word
INGOT_INLINE ingot_vi ingot_vi_pair_word(const void* p) { return ingot_vi_word(p); }

//: ingot_vi_dot_byte_pairs
/* As ingot_vi_dot_bytes, by way of int16 sums of two products, which the weights keep from
 * overflowing. `x` is from ingot_vi_pair_word. */
INGOT_INLINE ingot_vi ingot_vi_dot_byte_pairs(ingot_vi sum, ingot_vi w, ingot_vi x) {
  return ingot_vi_dot_bytes(sum, ingot_vi_join_words(w), x);
}

//: ingot_vi_begin_pairs ingot_vi_continue_pairs ingot_vi_end_pairs
/* The same in three turns. */
INGOT_INLINE ingot_vi ingot_vi_begin_pairs(ingot_vi w, ingot_vi x) {
  return ingot_vi_dot_byte_pairs(ingot_vi_zero(), w, x);
}
INGOT_INLINE ingot_vi ingot_vi_continue_pairs(ingot_vi p, ingot_vi w, ingot_vi x) {
  return (void)w, (void)x, p;
}
INGOT_INLINE ingot_vi ingot_vi_end_pairs(ingot_vi sum, ingot_vi p) { return ingot_vi_add(sum, p); }

//: ingot_vi_chain
/* Adds two neighbouring products to each int16 of `sums`, and wraps. The bytes of `x` are unsigned.
 * codegen/kernels/vector/byte_pairs.h explains chains. */
INGOT_INLINE ingot_vi ingot_vi_chain(ingot_vi sums, ingot_vi w, ingot_vi x) {
  typedef uint16_t bits __attribute__((vector_size(4 * INGOT_LANES)));
  const bits even = (bits)((ingot_vs)((bits)w << 8) >> 8), odd = (bits)((ingot_vs)w >> 8);
  return (ingot_vi)((bits)sums + even * ((bits)x & 255) + odd * ((bits)x >> 8));
}

//: ingot_vi_begin_chain ingot_vi_ones ingot_vi_end_chain
INGOT_INLINE ingot_vi ingot_vi_begin_chain(const int32_t* center, ingot_vi w, ingot_vi x) {
  return ingot_vi_chain(ingot_vi_load(center), w, x);
}
INGOT_INLINE ingot_vi ingot_vi_ones(void) { return ingot_vi_splat(0x10001); }
INGOT_INLINE void ingot_vi_end_chain(ingot_vi* sum, ingot_vi chain, ingot_vi ones) {
  *sum = ingot_vi_dot_halves(*sum, chain, ones);
}

//: ingot_vi_add_middle ingot_vi_negate_halves ingot_find_centers
INGOT_INLINE ingot_vi ingot_vi_add_middle(ingot_vi sums, ingot_vi w) {
  return ingot_vi_chain(sums, w, ingot_vi_splat(~0x7f7f7f7f));
}
INGOT_INLINE ingot_vi ingot_vi_negate_halves(ingot_vi v) { return (ingot_vi)(0 - (ingot_vs)v); }
INGOT_INLINE void ingot_find_centers(int32_t* centers, const int8_t* weights, ptrdiff_t chains,
                                     int steps, int vectors) {
  for (; chains > 0; --chains, weights += 4 * INGOT_LANES * steps * vectors) {
    for (int j = 0; j < vectors; ++j, centers += INGOT_LANES) {
      ingot_vi sums = {0};
#pragma GCC unroll 12
      for (int k = 0; k < steps; ++k)
        sums =
            ingot_vi_add_middle(sums, ingot_vi_load(weights + 4 * INGOT_LANES * (k * vectors + j)));
      ingot_vf_store(centers, (ingot_vf)ingot_vi_negate_halves(sums));
    }
  }
}

//: ingot_vi_two_rows ingot_vi_dot_matrices ingot_vi_first_halves ingot_vi_second_halves
/* Four lanes as a square of two rows by two channels. Each half of an operand has eight bytes. */
INGOT_INLINE ingot_vi ingot_vi_two_rows(const void* upper, const void* lower) {
  ingot_vi v;
  memcpy(&v, upper, 8);
  memcpy((char*)&v + 8, lower, 8);
  return v;
}
INGOT_INLINE ingot_vi ingot_vi_dot_matrices(ingot_vi sum, ingot_vi w, ingot_vi x) {
  for (int k = 0; k < 2; ++k) {
    sum = ingot_vi_dot_bytes(sum, (ingot_vi){w[k], w[k + 2], w[k], w[k + 2]},
                             (ingot_vi){x[k], x[k], x[k + 2], x[k + 2]});
  }
  return sum;
}
INGOT_INLINE ingot_vi ingot_vi_first_halves(ingot_vi a, ingot_vi b) {
  return (ingot_vi){a[0], a[1], b[0], b[1]};
}
INGOT_INLINE ingot_vi ingot_vi_second_halves(ingot_vi a, ingot_vi b) {
  return (ingot_vi){a[2], a[3], b[2], b[3]};
}

//: ingot_vi_load_centered ingot_vi_dot_low
/* For depthwise sums: n bytes less their zero point, in a form that only the product reads, and
 * that product with words of weights whose second halves are zero. */
INGOT_INLINE ingot_vi ingot_vi_load_centered(const void* p, int n, int is_signed, int32_t zero) {
  return ingot_vi_load_bytes(p, n, is_signed) - zero;
}
INGOT_INLINE ingot_vi ingot_vi_dot_low(ingot_vi sum, ingot_vi w, ingot_vi x) {
  return ingot_vi_dot_halves(sum, w, x);
}

//: ingot_vi_look_up
/* Entries of a table of 256 bytes. Indices are in range. */
INGOT_INLINE ingot_vi ingot_vi_look_up(ingot_vi index, const int32_t* table, int is_signed) {
#pragma GCC unroll 8
  INGOT_EACH_LANE(i) {
    index[i] = is_signed ? ((const int8_t*)table)[index[i]] : ((const uint8_t*)table)[index[i]];
  }
  return index;
}
