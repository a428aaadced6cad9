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

//: ingot_vi_word
/* The four bytes at p, in every lane. */
INGOT_INLINE ingot_vi ingot_vi_word(const void* p) {
  int32_t word;
  memcpy(&word, p, 4);
  return ingot_vi_splat(word);
}

//: ingot_vi_add_pairs
INGOT_INLINE ingot_vi ingot_vi_add_pairs(ingot_vi a, ingot_vi b) {
  return ingot_vi_add((ingot_vi)ingot_vf_evens((ingot_vf)a, (ingot_vf)b),
                      (ingot_vi)ingot_vf_odds((ingot_vf)a, (ingot_vf)b));
}

//: ingot_vi_min ingot_vi_max
INGOT_INLINE ingot_vi ingot_vi_min(ingot_vi a, ingot_vi b) {
#if defined(INGOT_X86)
  __asm__("vpminsd %2, %1, %0" : "=v"(a) : "v"(a), INGOT_ANYWHERE(b));
  return a;
#elif defined(INGOT_NEON)
  return vminq_s32(a, b);
#else
  return ingot_vi_select(a < b, a, b);
#endif
}
INGOT_INLINE ingot_vi ingot_vi_max(ingot_vi a, ingot_vi b) {
#if defined(INGOT_X86)
  __asm__("vpmaxsd %2, %1, %0" : "=v"(a) : "v"(a), INGOT_ANYWHERE(b));
  return a;
#elif defined(INGOT_NEON)
  return vmaxq_s32(a, b);
#else
  return ingot_vi_select(a > b, a, b);
#endif
}

//: ingot_vi_load_bytes
/* Widens n bytes, and reads nothing past them. */
INGOT_INLINE ingot_vi ingot_vi_load_bytes(const void* p, int n, int is_signed) {
  ingot_vi v = {0};
#if defined(INGOT_AVX512)
  const uint16_t mask = (uint16_t)((1u << n) - 1);
  if (n == 16 && is_signed) {
    __asm__("vpmovsxbd %1, %0" : "=v"(v) : "m"(*(const char(*)[16])p));
  } else if (n == 16) {
    __asm__("vpmovzxbd %1, %0" : "=v"(v) : "m"(*(const char(*)[16])p));
  } else if (is_signed) {
    __asm__("vpmovsxbd %1, %0%{%2%}%{z%}" : "=v"(v) : "m"(*(const char(*)[16])p), "Yk"(mask));
  } else {
    __asm__("vpmovzxbd %1, %0%{%2%}%{z%}" : "=v"(v) : "m"(*(const char(*)[16])p), "Yk"(mask));
  }
#elif defined(INGOT_AVX2)
  char copy[8] = {0};
  if (n < 8) p = memcpy(copy, p, (size_t)n);
  if (is_signed) {
    __asm__("vpmovsxbd %1, %0" : "=x"(v) : "m"(*(const char(*)[8])p));
  } else {
    __asm__("vpmovzxbd %1, %0" : "=x"(v) : "m"(*(const char(*)[8])p));
  }
#elif defined(INGOT_NEON)
  uint32_t word = 0;
  memcpy(&word, p, (size_t)n);
  const uint8x8_t bytes = vreinterpret_u8_u32(vdup_n_u32(word));
  v = is_signed ? vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_u8(bytes))))
                : vreinterpretq_s32_u32(vmovl_u16(vget_low_u16(vmovl_u8(bytes))));
#else
  for (int i = 0; i < n; ++i) v[i] = is_signed ? ((const int8_t*)p)[i] : ((const uint8_t*)p)[i];
#endif
  return v;
}

//: ingot_vi_store_bytes
/* Writes the lowest byte of the first n lanes. */
INGOT_INLINE void ingot_vi_store_bytes(void* p, ingot_vi v, int n) {
#if defined(INGOT_AVX512)
  if (n == 16) {
    __asm__("vpmovdb %1, %0" : "=m"(*(char(*)[16])p) : "v"(v));
  } else {
    __asm__("vpmovdb %1, %0%{%2%}"
            : "+m"(*(char(*)[16])p)
            : "v"(v), "Yk"((uint16_t)((1u << n) - 1)));
  }
#elif defined(INGOT_AVX2)
  typedef int64_t pair __attribute__((vector_size(16)));
  pair low;
  __asm__("vpshufb %1, %0, %0" : "+x"(v) : "x"(ingot_vi_splat(0x0c080400)));
  __asm__("vpermd %1, %2, %t0" : "=x"(low) : "x"(v), "x"((ingot_vi){0, 4}));
  const int64_t bytes = low[0];
  memcpy(p, &bytes, (size_t)n);
#elif defined(INGOT_NEON)
  const int16x4_t halves = vmovn_s32(v);
  const int32_t bytes = vreinterpret_s32_s8(vmovn_s16(vcombine_s16(halves, halves)))[0];
  memcpy(p, &bytes, (size_t)n);
#else
  for (int i = 0; i < n; ++i) ((uint8_t*)p)[i] = (uint8_t)v[i];
#endif
}

//: ingot_vi_to_float
INGOT_INLINE ingot_vf ingot_vi_to_float(ingot_vi x) { return __builtin_convertvector(x, ingot_vf); }

//: ingot_vf_to_int
/* Towards zero, with 0 for NaN. Every other value must fit. */
INGOT_INLINE ingot_vi ingot_vf_to_int(ingot_vf x) {
  return __builtin_convertvector((ingot_vf)((ingot_vi)x & (x == x)), ingot_vi);
}

//: ingot_vi_dot_bytes
/* Adds the four products of each lane's bytes. `w` is signed; `x` is unsigned, except on NEON. */
INGOT_INLINE ingot_vi ingot_vi_dot_bytes(ingot_vi sum, ingot_vi w, ingot_vi x) {
#if defined(INGOT_AVX512) && defined(__AVX512VNNI__)
  __asm__ volatile("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(x), "v"(w));
#else
  for (int shift = 0; shift < 32; shift += 8) {
    const ingot_vi byte = (ingot_vi)((ingot_vu)x << shift) >> 24;
    const ingot_vi weight = (ingot_vi)((ingot_vu)w << shift) >> 24;
    sum = ingot_vi_add(sum, weight * (INGOT_LANES == 4 ? byte : byte & 255));
  }
#endif
  return sum;
}

//: ingot_vi_dot_halves
/* Adds the two products of each lane's signed halves. */
INGOT_INLINE ingot_vi ingot_vi_dot_halves(ingot_vi sum, ingot_vi w, ingot_vi x) {
#if defined(INGOT_AVX512) && defined(__AVX512VNNI__)
  __asm__ volatile("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(x), "v"(w));
#elif defined(INGOT_X86)
  ingot_vi products;
  __asm__ volatile("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
                   : "+v"(sum), "=&v"(products)
                   : "v"(x), "v"(w));
#else
  const ingot_vi low =
      ((ingot_vi)((ingot_vu)w << 16) >> 16) * ((ingot_vi)((ingot_vu)x << 16) >> 16);
  sum = ingot_vi_add(ingot_vi_add(sum, low), (w >> 16) * (x >> 16));
#endif
  return sum;
}

//: ingot_vi_dot_low
/* Adds the product of each lane's lower signed halves. The upper half of `w` is zero. */
INGOT_INLINE ingot_vi ingot_vi_dot_low(ingot_vi sum, ingot_vi w, ingot_vi x) {
#if defined(INGOT_NEON)
  return vmlal_s16(sum, vmovn_s32(w), vmovn_s32(x));
#else
  return ingot_vi_dot_halves(sum, w, x);
#endif
}

//: ingot_vi_mul_high
/* The high half of 2ab, rounded with ties upwards. Not both may be INT32_MIN. */
INGOT_INLINE ingot_vi ingot_vi_mul_high(ingot_vi a, ingot_vi b) {
#if defined(INGOT_X86)
  typedef uint64_t wide __attribute__((vector_size(4 * INGOT_LANES)));
  wide even, odd;
  __asm__("vpmuldq %2, %1, %0" : "=v"(even) : "v"(a), "v"(b));
  __asm__("vpmuldq %2, %1, %0" : "=v"(odd) : "v"((wide)a >> 32), "v"((wide)b >> 32));
  even = (even + (1u << 30)) >> 31;
  odd = (odd + (1u << 30)) << 1;
#if defined(INGOT_AVX512)
  __asm__("vpblendmd %2, %1, %0%{%3%}" : "=v"(a) : "v"(even), "v"(odd), "Yk"((uint16_t)0xaaaa));
#else
  __asm__("vpblendd $0xaa, %2, %1, %0" : "=x"(a) : "x"(even), "x"(odd));
#endif
#elif defined(INGOT_NEON)
  a = vqrdmulhq_s32(a, b);
#else
  INGOT_EACH_LANE(i) a[i] = (int32_t)(((int64_t)a[i] * b[i] + (1 << 30)) >> 31);
#endif
  return a;
}

//: ingot_vi_saturating_mul_high
INGOT_INLINE ingot_vi ingot_vi_saturating_mul_high(ingot_vi a, ingot_vi b) {
  const ingot_vi high = ingot_vi_mul_high(a, b);
  return high ^ (high == INT32_MIN);
}

//: ingot_vi_rounding_shift
/* x / 2^count, rounded with ties away from zero. The count is in [0, 31]. */
INGOT_INLINE ingot_vi ingot_vi_rounding_shift(ingot_vi x, ingot_vi count) {
#if defined(INGOT_NEON)
  /* The instruction rounds ties upwards, so negative values first step down. */
  return vrshlq_s32(vqaddq_s32(x, (x & -count) >> 31), -count);
#else
  const ingot_vi mask = ~(ingot_vi)((ingot_vu)ingot_vi_splat(-1) << (ingot_vu)count);
  const ingot_vi threshold = (mask >> 1) - (x >> 31);
  return (x >> count) - ((threshold - (x & mask)) >> 31);
#endif
}

//: ingot_vi_multiply_add_high
/* The upper half of x * m + c in 64 bits. `table` has four vectors: m for the even lanes and for
 * the odd ones, each in the lower half of 64 bits, then c likewise. */
INGOT_INLINE ingot_vi ingot_vi_multiply_add_high(ingot_vi x, const int32_t* table) {
#if defined(INGOT_X86)
  typedef uint64_t wide __attribute__((vector_size(4 * INGOT_LANES)));
  wide even, odd;
  __asm__("vpmuldq %2, %1, %0" : "=v"(even) : "v"(x), INGOT_ANYWHERE(ingot_vi_load(table)));
  __asm__("vpmuldq %2, %1, %0"
          : "=v"(odd)
          : "v"((wide)x >> 32), INGOT_ANYWHERE(ingot_vi_load(table + INGOT_LANES)));
  even += (wide)ingot_vi_load(table + 2 * INGOT_LANES);
  odd += (wide)ingot_vi_load(table + 3 * INGOT_LANES);
#if defined(INGOT_AVX512)
  __asm__("vpshufd $0xf5, %1, %0%{%2%}" : "+v"(odd) : "v"(even), "Yk"((uint16_t)0x5555));
#else
  __asm__("vpblendd $0x55, %1, %0, %0" : "+x"(odd) : "x"(even >> 32));
#endif
  x = (ingot_vi)odd;
#else
  INGOT_EACH_LANE(i) {
    const int32_t* entry = table + i % 2 * INGOT_LANES + i / 2 * 2;
    int64_t c;
    memcpy(&c, entry + 2 * INGOT_LANES, 8);
    x[i] = (int32_t)(((int64_t)x[i] * *entry + c) >> 32);
  }
#endif
  return x;
}

//: ingot_copy_flipped
/* Copies n bytes and inverts their top bits, which turns int8 into uint8 and back. */
static __attribute__((unused)) void ingot_copy_flipped(void* to, const void* from, ptrdiff_t n) {
  const ptrdiff_t width = 4 * INGOT_LANES;
  if (n < width) {
    for (ptrdiff_t i = 0; i < n; ++i) ((uint8_t*)to)[i] = ((const uint8_t*)from)[i] ^ 128;
    return;
  }
  for (ptrdiff_t i = 0; i < n; i += width) {
    if (i > n - width) i = n - width;
    ingot_vf_store((char*)to + i, (ingot_vf)(ingot_vi_load((const char*)from + i) ^ ~0x7f7f7f7f));
  }
}

//: ingot_copy_widened
INGOT_INLINE void ingot_copy_widened(int16_t* to, const void* from, ptrdiff_t n, int is_signed,
                                     int32_t zero) {
  ptrdiff_t i = 0;
#if defined(INGOT_X86) || defined(INGOT_NEON)
  for (; i + 2 * INGOT_LANES <= n; i += 2 * INGOT_LANES) {
    const char* p = (const char*)from + i;
    ingot_vf v;
#if defined(INGOT_NEON)
    v = is_signed ? (ingot_vf)vmovl_s8(vld1_s8((const int8_t*)p))
                  : (ingot_vf)vmovl_u8(vld1_u8((const uint8_t*)p));
#else
    if (is_signed) {
      __asm__("vpmovsxbw %1, %0" : "=v"(v) : "m"(*(const char(*)[2 * INGOT_LANES]) p));
    } else {
      __asm__("vpmovzxbw %1, %0" : "=v"(v) : "m"(*(const char(*)[2 * INGOT_LANES]) p));
    }
#endif
    typedef int16_t halves __attribute__((vector_size(4 * INGOT_LANES)));
    ingot_vf_store(to + i, (ingot_vf)((halves)v - (int16_t)zero));
  }
#endif
  for (; i < n; ++i)
    to[i] = (int16_t)((is_signed ? ((const int8_t*)from)[i] : ((const uint8_t*)from)[i]) - zero);
}

//: ingot_vi_rescale ingot_vi_rescale_right
/* The rescales of codegen/kernels/vector/requantizer.cc, which packs their entries. */
INGOT_INLINE ingot_vi ingot_vi_rescale_biased(ingot_vi x, const int32_t* entry) {
  return ingot_vi_rounding_shift(ingot_vi_mul_high(x, ingot_vi_load(entry + INGOT_LANES)),
                                 ingot_vi_load(entry + 2 * INGOT_LANES));
}
INGOT_INLINE ingot_vi ingot_vi_rescale_right(ingot_vi sum, const int32_t* entry) {
  return ingot_vi_rescale_biased(ingot_vi_add(sum, ingot_vi_load(entry)), entry);
}
INGOT_INLINE ingot_vi ingot_vi_rescale(ingot_vi sum, const int32_t* entry) {
  const ingot_vu x = (ingot_vu)ingot_vi_add(sum, ingot_vi_load(entry));
  return ingot_vi_rescale_biased((ingot_vi)(x << (ingot_vu)ingot_vi_load(entry + 3 * INGOT_LANES)),
                                 entry);
}

//: ingot_vi_rescale_fused
INGOT_INLINE ingot_vi ingot_vi_rescale_fused(ingot_vi sum, const int32_t* entry) {
  const ingot_vi x = ingot_vi_add(sum, ingot_vi_load(entry + 5 * INGOT_LANES));
  /* A step down makes the ties of negative values round away from zero. */
  return ingot_vi_add(ingot_vi_multiply_add_high(ingot_vi_add(x, x), entry), x >> 31) >>
         ingot_vi_load(entry + 4 * INGOT_LANES);
}

//: ingot_vi_rescale_rectified
INGOT_INLINE ingot_vi ingot_vi_rescale_rectified(ingot_vi sum, const int32_t* entry) {
  return ingot_vi_multiply_add_high(sum, entry) >> ingot_vi_load(entry + 4 * INGOT_LANES);
}

//: ingot_vi_offset_and_clamp
INGOT_INLINE ingot_vi ingot_vi_offset_and_clamp(ingot_vi x, int32_t zero, int32_t low,
                                                int32_t high) {
  x = ingot_vi_max(ingot_vi_add(x, ingot_vi_splat(zero)), ingot_vi_splat(low));
  return ingot_vi_min(x, ingot_vi_splat(high));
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
/* Rescales x << left. */
INGOT_INLINE ingot_vi ingot_vi_rescale_term(ingot_vi x, int left, const int32_t* entry) {
  const ingot_vi right = ingot_vi_load(entry + 4 * INGOT_LANES);
#if defined(INGOT_NEON)
  return ingot_vi_rounding_shift(
      ingot_vi_mul_high((ingot_vi)((ingot_vu)x << left), ingot_vi_load(entry)), right);
#else
  const ingot_vi high = ingot_vi_multiply_add_high((ingot_vi)((ingot_vu)x << (left + 1)), entry);
  return (high + ((x >> 31) & ingot_vi_load(entry + 5 * INGOT_LANES))) >> right;
#endif
}
/* TensorFlow Lite's sum or difference of 8-bit values. */
INGOT_INLINE ingot_vi ingot_vi_quantized_sum(ingot_vi a, ingot_vi b, const int32_t* table, int left,
                                             int subtract) {
  const int32_t *const second = table + 7 * INGOT_LANES, *const last = second + 7 * INGOT_LANES;
  a = ingot_vi_rescale_term(a - ingot_vi_load(table + 6 * INGOT_LANES), left, table);
  b = ingot_vi_rescale_term(b - ingot_vi_load(second + 6 * INGOT_LANES), left, second);
  a = ingot_vi_rescale_term(subtract ? a - b : a + b, 0, last) +
      ingot_vi_load(last + 6 * INGOT_LANES);
  return ingot_vi_min(ingot_vi_max(a, ingot_vi_load(last + 7 * INGOT_LANES)),
                      ingot_vi_load(last + 8 * INGOT_LANES));
}

//: INGOT_DOT_BYTES_LANE
/* ingot_vi_dot_bytes with one lane of x. */
#if defined(INGOT_NEON) && defined(__ARM_FEATURE_DOTPROD)
#define INGOT_DOT_BYTES_LANE(sum, w, x, lane) \
  __asm__ volatile("sdot %0.4s, %1.16b, %2.4b[" #lane "]" : "+w"(sum) : "w"(w), "w"(x))
#else
#define INGOT_DOT_BYTES_LANE(sum, w, x, lane) \
  sum = ingot_vi_dot_bytes(sum, w, ingot_vi_splat(x[lane]))
#endif

//: INGOT_DOT_HALVES_LANE ingot_vi_load_pairs
/* ingot_vi_dot_halves with one lane of x, and weights from ingot_vi_load_pairs. */
#if defined(INGOT_NEON)
#define INGOT_DOT_HALVES_LANE(sum, weights, words, lane)                           \
  __asm__ volatile("smlal %0.4s, %1.4h, %2.h[%3]\n\tsmlal2 %0.4s, %1.8h, %2.h[%4]" \
                   : "+&w"(sum)                                                    \
                   : "w"(weights), "x"(words), "n"(2 * lane), "n"(2 * lane + 1))
INGOT_INLINE ingot_vi ingot_vi_load_pairs(const void* p) {
  const uint8x16_t lower_halves_first = {0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15};
  return vreinterpretq_s32_u8(vqtbl1q_u8(vld1q_u8(p), lower_halves_first));
}
#else
#define INGOT_DOT_HALVES_LANE(sum, w, x, lane) \
  sum = ingot_vi_dot_halves(sum, w, ingot_vi_splat(x[lane]))
INGOT_INLINE ingot_vi ingot_vi_load_pairs(const void* p) { return ingot_vi_load(p); }
#endif

//: ingot_vi_pack_bytes
/* Adds the zero point to four vectors, clamps them, and gives their lanes as bytes, in order. */
INGOT_INLINE ingot_vi ingot_vi_pack_bytes(ingot_vi a, ingot_vi b, ingot_vi c, ingot_vi d,
                                          int32_t zero, int32_t low, int32_t high, int is_signed) {
#if defined(INGOT_X86)
  const ingot_vi zeros = ingot_vi_splat((int32_t)((uint16_t)zero * 0x10001u));
  const ingot_vi lows = ingot_vi_splat((int32_t)((uint8_t)low * 0x1010101u));
  const ingot_vi highs = ingot_vi_splat((int32_t)((uint8_t)high * 0x1010101u));
  /* The instructions pack within each 128 bits. */
#if defined(INGOT_AVX512)
  ingot_vi order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
#else
  ingot_vi order = {0, 4, 1, 5, 2, 6, 3, 7};
#endif
#define INGOT_APPLY(instruction, x, y) \
  __asm__(instruction " %2, %1, %0" : "=v"(x) : "v"(x), INGOT_ANYWHERE(y))
  INGOT_APPLY("vpackssdw", a, b);
  INGOT_APPLY("vpackssdw", c, d);
  INGOT_APPLY("vpaddsw", a, zeros);
  INGOT_APPLY("vpaddsw", c, zeros);
  if (is_signed) {
    INGOT_APPLY("vpacksswb", a, c);
    INGOT_APPLY("vpmaxsb", a, lows);
    INGOT_APPLY("vpminsb", a, highs);
  } else {
    INGOT_APPLY("vpackuswb", a, c);
    INGOT_APPLY("vpmaxub", a, lows);
    INGOT_APPLY("vpminub", a, highs);
  }
  INGOT_APPLY("vpermd", order, a);
  return order;
#elif defined(INGOT_NEON)
  const int16x8_t first = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(a), b), vdupq_n_s16((int16_t)zero));
  const int16x8_t second =
      vqaddq_s16(vqmovn_high_s32(vqmovn_s32(c), d), vdupq_n_s16((int16_t)zero));
  if (is_signed) {
    const int8x16_t bytes = vqmovn_high_s16(vqmovn_s16(first), second);
    return (ingot_vi)vminq_s8(vmaxq_s8(bytes, vdupq_n_s8((int8_t)low)), vdupq_n_s8((int8_t)high));
  }
  const uint8x16_t bytes = vqmovun_high_s16(vqmovun_s16(first), second);
  return (ingot_vi)vminq_u8(vmaxq_u8(bytes, vdupq_n_u8((uint8_t)low)), vdupq_n_u8((uint8_t)high));
#else
  const ingot_vi parts[] = {a, b, c, d};
  (void)is_signed;
  for (int i = 0; i < 4; ++i) {
    ingot_vi_store_bytes((char*)&a + i * INGOT_LANES,
                         ingot_vi_offset_and_clamp(parts[i], zero, low, high), INGOT_LANES);
  }
  return a;
#endif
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

//: ingot_vi_load_halves ingot_vi_store_halves
typedef int16_t ingot_vh __attribute__((vector_size(2 * INGOT_LANES)));
INGOT_INLINE ingot_vi ingot_vi_load_halves(const void* p, int n) {
  ingot_vh halves = {0};
  memcpy(&halves, p, 2 * (size_t)n);
  return __builtin_convertvector(halves, ingot_vi);
}
INGOT_INLINE void ingot_vi_store_halves(void* p, ingot_vi v, int n) {
  const ingot_vh halves = __builtin_convertvector(v, ingot_vh);
  memcpy(p, &halves, 2 * (size_t)n);
}

//: ingot_vi_look_up
/* Entries of a table of 256 bytes. Indices are in range. */
INGOT_INLINE ingot_vi ingot_vi_look_up(ingot_vi index, const int32_t* table, int is_signed) {
#if defined(INGOT_AVX512)
  ingot_vi lower = index >> 2, upper = lower;
  __asm__("vpermi2d %2, %1, %0"
          : "+v"(lower)
          : "v"(ingot_vi_load(table)), INGOT_ANYWHERE(ingot_vi_load(table + 16)));
  __asm__("vpermi2d %2, %1, %0"
          : "+v"(upper)
          : "v"(ingot_vi_load(table + 32)), INGOT_ANYWHERE(ingot_vi_load(table + 48)));
  const ingot_vu top = (ingot_vu)ingot_vi_select(index > 127, upper, lower)
                       << (ingot_vu)((~index & 3) << 3);
  return is_signed ? (ingot_vi)top >> 24 : (ingot_vi)(top >> 24);
#else
#pragma GCC unroll 8
  INGOT_EACH_LANE(i) {
    index[i] = is_signed ? ((const int8_t*)table)[index[i]] : ((const uint8_t*)table)[index[i]];
  }
  return index;
#endif
}
