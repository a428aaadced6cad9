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
#elif defined(INGOT_NEON) && defined(__ARM_FEATURE_DOTPROD)
  sum = vdotq_s32(sum, vreinterpretq_s8_s32(w), vreinterpretq_s8_s32(x));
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
#elif defined(INGOT_NEON)
  /* The compiler narrows each operand once for the whole tile. */
  sum = vmlal_s16(sum, vmovn_s32(w), vmovn_s32(x));
  sum = vmlal_s16(sum, vshrn_n_s32(w, 16), vshrn_n_s32(x, 16));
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
INGOT_INLINE void ingot_copy_widened(int16_t* to, const void* from, ptrdiff_t n, int is_signed) {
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
    ingot_vf_store(to + i, v);
  }
#endif
  for (; i < n; ++i) to[i] = is_signed ? ((const int8_t*)from)[i] : ((const uint8_t*)from)[i];
}

//: ingot_fill_halves
INGOT_INLINE void ingot_fill_halves(int16_t* to, int32_t value, ptrdiff_t n) {
  for (ptrdiff_t i = 0; i < n; ++i) to[i] = (int16_t)value;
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
