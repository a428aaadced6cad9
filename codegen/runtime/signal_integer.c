//: ingot_pair ingot_pair_load ingot_pair_store ingot_pair_shifted ingot_pair_add ingot_pair_sub
//: ingot_pair_add_turned ingot_pair_sub_turned ingot_pair_scaled ingot_pair_scaled_conjugate
//: ingot_pair_times ingot_pair_mean ingot_pair_mirror_mean
/* A complex number of two int16. Sums wrap. "Turned" is times -i, and a fraction is Q15. */
#if INGOT_ARM_DSP
typedef uint32_t ingot_pair;
#define INGOT_PAIR_OPERATION(name, text)                           \
  INGOT_SMALL_INLINE ingot_pair name(ingot_pair a, ingot_pair b) { \
    __asm__(text : "=r"(a) : "r"(a), "r"(b));                      \
    return a;                                                      \
  }
#define INGOT_PAIR_PRODUCT(name, text)                                          \
  INGOT_SMALL_INLINE uint32_t name(ingot_pair a, ingot_pair b, uint32_t more) { \
    __asm__(text " %0, %1, %2, %3" : "=r"(a) : "r"(a), "r"(b), "r"(more));      \
    return a;                                                                   \
  }
INGOT_PAIR_OPERATION(ingot_pair_add, "sadd16 %0, %1, %2")
INGOT_PAIR_OPERATION(ingot_pair_sub, "ssub16 %0, %1, %2")
INGOT_PAIR_OPERATION(ingot_pair_add_turned, "ssax %0, %1, %2")
INGOT_PAIR_OPERATION(ingot_pair_sub_turned, "sasx %0, %1, %2")
INGOT_PAIR_OPERATION(ingot_pair_mean, "shadd16 %0, %1, %2")
INGOT_PAIR_OPERATION(ingot_pair_half_difference, "shsub16 %0, %1, %2")
INGOT_PAIR_OPERATION(ingot_pair_of_tops, "pkhtb %0, %2, %1, asr #16")
INGOT_PAIR_OPERATION(ingot_pair_of_parts, "pkhbt %0, %1, %2")
INGOT_PAIR_OPERATION(ingot_pair_of_doubled, "pkhbt %0, %1, %2, lsl #1")
INGOT_PAIR_PRODUCT(ingot_pair_low_times, "smlabb")
INGOT_PAIR_PRODUCT(ingot_pair_high_times, "smlatb")
INGOT_PAIR_PRODUCT(ingot_pair_real_product, "smlsd")
INGOT_PAIR_PRODUCT(ingot_pair_imaginary_product, "smladx")
INGOT_SMALL_INLINE ingot_pair ingot_pair_load(const int16_t* from) {
  ingot_pair a;
  __builtin_memcpy(&a, from, 4);
  return a;
}
INGOT_SMALL_INLINE void ingot_pair_store(int16_t* to, ingot_pair a) { __builtin_memcpy(to, &a, 4); }
INGOT_SMALL_INLINE ingot_pair ingot_pair_shifted(ingot_pair a, int32_t shift) {
  return (a << shift) & ((UINT32_C(0xffff0000) << shift) | 0xffff);
}
INGOT_SMALL_INLINE ingot_pair ingot_pair_scaled(ingot_pair a, uint32_t fraction) {
  return ingot_pair_of_tops(ingot_pair_low_times(a, 2 * fraction, 0x8000),
                            ingot_pair_high_times(a, 2 * fraction, 0x8000));
}
INGOT_SMALL_INLINE ingot_pair ingot_pair_scaled_conjugate(ingot_pair a, uint32_t fraction) {
  return ingot_pair_of_tops(ingot_pair_low_times(a, 2 * fraction, 0x8000),
                            ingot_pair_high_times(ingot_pair_sub(0, a), 2 * fraction, 0x8000));
}
INGOT_SMALL_INLINE ingot_pair ingot_pair_times(ingot_pair a, ingot_pair b) {
  return ingot_pair_of_doubled(ingot_pair_real_product(a, b, 0x4000) >> 15,
                               ingot_pair_imaginary_product(a, b, 0x4000));
}
INGOT_SMALL_INLINE ingot_pair ingot_pair_mirror_mean(ingot_pair a, ingot_pair b) {
  return ingot_pair_of_parts(ingot_pair_half_difference(a, b), ingot_pair_half_difference(b, a));
}
#else
typedef struct {
  int32_t re, im;
} ingot_pair;
#define INGOT_PAIR_FUNCTION(head, real, imaginary) \
  INGOT_SMALL_INLINE ingot_pair head {             \
    const ingot_pair result = {real, imaginary};   \
    return result;                                 \
  }
#define INGOT_PAIR_ROUND(x) ((int16_t)(((x) + 0x4000) >> 15))
INGOT_PAIR_FUNCTION(ingot_pair_load(const int16_t* from), from[0], from[1])
INGOT_PAIR_FUNCTION(ingot_pair_shifted(ingot_pair a, int32_t shift),
                    (int16_t)((uint32_t)a.re << shift), (int16_t)((uint32_t)a.im << shift))
INGOT_PAIR_FUNCTION(ingot_pair_add(ingot_pair a, ingot_pair b), a.re + b.re, a.im + b.im)
INGOT_PAIR_FUNCTION(ingot_pair_sub(ingot_pair a, ingot_pair b), a.re - b.re, a.im - b.im)
INGOT_PAIR_FUNCTION(ingot_pair_add_turned(ingot_pair a, ingot_pair b), a.re + b.im, a.im - b.re)
INGOT_PAIR_FUNCTION(ingot_pair_sub_turned(ingot_pair a, ingot_pair b), a.re - b.im, a.im + b.re)
INGOT_PAIR_FUNCTION(ingot_pair_mean(ingot_pair a, ingot_pair b), (a.re + b.re) >> 1,
                    (a.im + b.im) >> 1)
INGOT_PAIR_FUNCTION(ingot_pair_mirror_mean(ingot_pair a, ingot_pair b), (a.re - b.re) >> 1,
                    (b.im - a.im) >> 1)
INGOT_PAIR_FUNCTION(ingot_pair_scaled(ingot_pair a, int32_t fraction),
                    INGOT_PAIR_ROUND(fraction* a.re), INGOT_PAIR_ROUND(fraction* a.im))
INGOT_PAIR_FUNCTION(ingot_pair_scaled_conjugate(ingot_pair a, int32_t fraction),
                    INGOT_PAIR_ROUND(fraction* a.re), INGOT_PAIR_ROUND((int16_t)-a.im* fraction))
INGOT_PAIR_FUNCTION(ingot_pair_times(ingot_pair a, ingot_pair b),
                    INGOT_PAIR_ROUND(a.re* b.re - a.im * b.im),
                    INGOT_PAIR_ROUND(a.re* b.im + a.im * b.re))
INGOT_SMALL_INLINE void ingot_pair_store(int16_t* to, ingot_pair a) {
  to[0] = (int16_t)a.re;
  to[1] = (int16_t)a.im;
}
#endif

//: ingot_butterfly16
INGOT_SMALL_INLINE void ingot_butterfly16(int16_t* z, int32_t stride, ingot_pair a, ingot_pair b,
                                          ingot_pair c, ingot_pair d) {
  const ingot_pair even = ingot_pair_add(a, c), odd = ingot_pair_sub(a, c);
  const ingot_pair sum = ingot_pair_add(b, d), difference = ingot_pair_sub(b, d);
  a = ingot_pair_add(even, sum);
  b = ingot_pair_add_turned(odd, difference);
  c = ingot_pair_sub(even, sum);
  d = ingot_pair_sub_turned(odd, difference);
  ingot_pair_store(z, a);
  ingot_pair_store(z + stride, b);
  ingot_pair_store(z + 2 * stride, c);
  ingot_pair_store(z + 3 * stride, d);
}

//: ingot_fft16_first
/* Samples `at` and `at + 1` of `count`, with zeros past the end. */
INGOT_SMALL_INLINE ingot_pair ingot_fft16_leg(const int16_t* x, int32_t at, int32_t count,
                                              int32_t shift, int32_t radix) {
  int16_t last[2] = {0, 0};
  if (count % 2 != 0 && at == count - 1) last[0] = x[at];
  const ingot_pair a = at + 1 < count ? ingot_pair_load(x + at) : ingot_pair_load(last);
  return ingot_pair_scaled(ingot_pair_shifted(a, shift), 32767 / radix);
}

/* The first butterflies, which need no twiddles, each to its place in `z`. */
INGOT_SMALL_INLINE void ingot_fft16_first(const int16_t* x, int32_t count, int32_t shift,
                                          int16_t* z, int32_t length, int32_t radix,
                                          const uint16_t* places) {
  const int32_t apart = length / radix;
  for (int32_t at = 0; at < apart; at += 2) {
    int16_t* const to = z + *places++;
    const ingot_pair a = ingot_fft16_leg(x, at, count, shift, radix);
    const ingot_pair b = ingot_fft16_leg(x, at + apart, count, shift, radix);
    if (radix == 2) {
      ingot_pair_store(to, ingot_pair_add(a, b));
      ingot_pair_store(to + 2, ingot_pair_sub(a, b));
    } else {
      ingot_butterfly16(to, 2, a, b, ingot_fft16_leg(x, at + 2 * apart, count, shift, 4),
                        ingot_fft16_leg(x, at + 3 * apart, count, shift, 4));
    }
  }
}

//: ingot_fft16_stage
INGOT_SMALL_INLINE ingot_pair ingot_fft16_turn(const int16_t* z, const int16_t* twiddle) {
  return ingot_pair_times(ingot_pair_scaled(ingot_pair_load(z), 8191), ingot_pair_load(twiddle));
}

/* Joins each four transforms that lie `stride` elements apart. Twiddles come in threes. */
INGOT_SMALL_INLINE void ingot_fft16_stage(int16_t* z, int32_t length, int32_t stride,
                                          const int16_t* twiddles) {
  for (int16_t* const end = z + length; z != end; z += 3 * stride) {
    for (const int16_t* w = twiddles; w != twiddles + 3 * stride; w += 6, z += 2) {
      ingot_butterfly16(z, stride, ingot_pair_scaled(ingot_pair_load(z), 8191),
                        ingot_fft16_turn(z + stride, w), ingot_fft16_turn(z + 2 * stride, w + 2),
                        ingot_fft16_turn(z + 3 * stride, w + 4));
    }
  }
}

//: ingot_fft16_split
/* From the transform of the even samples plus i times the odd ones, in place. */
INGOT_SMALL_INLINE void ingot_fft16_split(int16_t* z, int32_t length, const int16_t* twiddles) {
  int16_t* mirror = z + length;
  ingot_pair_store(z, ingot_pair_scaled(ingot_pair_load(z), 16383));
  mirror[0] = (int16_t)(z[0] - z[1]);
  z[0] = (int16_t)(z[0] + z[1]);
  z[1] = mirror[1] = 0;
  do {
    z += 2, mirror -= 2;
    const ingot_pair low = ingot_pair_scaled(ingot_pair_load(z), 16383);
    const ingot_pair high = ingot_pair_scaled_conjugate(ingot_pair_load(mirror), 16383);
    const ingot_pair sum = ingot_pair_add(low, high);
    const ingot_pair turned =
        ingot_pair_times(ingot_pair_sub(low, high), ingot_pair_load(twiddles));
    ingot_pair_store(z, ingot_pair_mean(sum, turned));
    ingot_pair_store(mirror, ingot_pair_mirror_mean(sum, turned));
    twiddles += 2;
  } while (z != mirror);
}

//: INGOT_WINDOW16
/* A macro, since an instruction holds the shift. `out` may be `x`. */
#if INGOT_ARM_DSP
#define INGOT_WINDOW16_PAIR(out, x, weights, shift)                \
  {                                                                \
    uint32_t both, top, factors;                                   \
    __builtin_memcpy(&both, x, 4);                                 \
    __builtin_memcpy(&factors, weights, 4);                        \
    __asm__(                                                       \
        "smultt %1, %0, %2\n\tsmulbb %0, %0, %2\n\t"               \
        "ssat %1, #16, %1, asr %3\n\tssat %0, #16, %0, asr %3\n\t" \
        "pkhbt %0, %0, %1, lsl #16"                                \
        : "+r"(both), "=&r"(top)                                   \
        : "r"(factors), "n"(shift));                               \
    __builtin_memcpy(out, &both, 4);                               \
  }
#else
#define INGOT_WINDOW16_PAIR(out, x, weights, shift)           \
  (out)[0] = INGOT_WINDOW16_ONE((x)[0], (weights)[0], shift), \
  (out)[1] = INGOT_WINDOW16_ONE((x)[1], (weights)[1], shift)
#endif
#define INGOT_WINDOW16_ONE(x, weight, shift) \
  ingot_saturate_int16((int32_t)(x) * (weight) >> (shift))
#define INGOT_WINDOW16(out, x, weights, count, shift)                          \
  for (const int16_t* const last = weights + (count) / 8 * 8; weights != last; \
       out += 8, x += 8, weights += 8) {                                       \
    INGOT_WINDOW16_PAIR(out, x, weights, shift);                               \
    INGOT_WINDOW16_PAIR(out + 2, x + 2, weights + 2, shift);                   \
    INGOT_WINDOW16_PAIR(out + 4, x + 4, weights + 4, shift);                   \
    INGOT_WINDOW16_PAIR(out + 6, x + 6, weights + 6, shift);                   \
  }                                                                            \
  for (int32_t i = 0; i < (count) % 8; ++i) out[i] = INGOT_WINDOW16_ONE(x[i], weights[i], shift)

//: ingot_headroom16
/* The bits that any magnitude has. */
INGOT_SMALL_INLINE uint32_t ingot_magnitude_bits(const int16_t* x, int32_t count) {
  const int16_t* const end = x + count;
  uint32_t bits = 0;
#if INGOT_ARM_DSP
  for (const int16_t* const last = x + count / 8 * 8; x != last; x += 8) {
    uint32_t a, b, c, d, negated;
    __builtin_memcpy(&a, x, 4), __builtin_memcpy(&b, x + 2, 4);
    __builtin_memcpy(&c, x + 4, 4), __builtin_memcpy(&d, x + 6, 4);
    __asm__(
        "ssub16 %4, %5, %0\n\tsel %0, %4, %0\n\tssub16 %4, %5, %1\n\tsel %1, %4, %1\n\t"
        "ssub16 %4, %5, %2\n\tsel %2, %4, %2\n\tssub16 %4, %5, %3\n\tsel %3, %4, %3"
        : "+&r"(a), "+&r"(b), "+&r"(c), "+&r"(d), "=&r"(negated)
        : "r"(0)
        : "cc");
    bits |= a | b | c | d;
  }
  bits = (bits | bits >> 16) & 0xffff;
#endif
  for (; x != end; ++x) bits |= (uint16_t)(*x < 0 ? -(int32_t)*x : *x);
  return bits;
}

INGOT_SMALL_INLINE int32_t ingot_headroom16(const int16_t* x, int32_t count, int restarts) {
  uint32_t bits = ingot_magnitude_bits(x, count);
  int32_t room = 0;
  if (restarts && bits > INT16_MAX) {
    int32_t first = count;
    while (x[first - 1] != INT16_MIN) --first;
    while (first < count && x[first] < 0 && x[first] > x[first - 1]) ++first;
    bits = ingot_magnitude_bits(x + first, count - first);
  }
  for (bits &= INT16_MAX; room < 15 && bits << room < 0x4000;) ++room;
  return restarts && bits == 0 ? 0 : room;
}

//: ingot_plus_products
/* Two at a time, so that their loads are neighbours. */
INGOT_SMALL_INLINE uint64_t ingot_plus_products(uint64_t sum, const uint32_t* x,
                                                const uint16_t* w) {
#if INGOT_ARM_DSP
  __asm__("umlal %Q0, %R0, %1, %2\n\tumlal %Q0, %R0, %3, %4"
          : "+&r"(sum)
          : "r"(x[0]), "r"((uint32_t)w[0]), "r"(x[1]), "r"((uint32_t)w[1]));
  return sum;
#else
  return sum + (uint64_t)x[0] * w[0] + (uint64_t)x[1] * w[1];
#endif
}

//: ingot_nearest_root
/* The whole part of the root, or one more. */
INGOT_SMALL_INLINE uint32_t ingot_rough_root(uint64_t x) {
#if INGOT_ARM_FLOATS
  if (x >> 42 == 0) {
    float root = (float)(uint32_t)(x >> 32) * 4294967296.0f + (float)(uint32_t)x;
    __asm__("vsqrt.f32 %0, %0" : "+t"(root));
    return (uint32_t)(root + 0.5f);
  }
#endif
  /* The root of the top word by Newton's method, and the next 16 bits by one more division. */
  const int32_t shift = ingot_leading_zeros(x, 64) & ~1;
  const uint64_t normal = x << shift;
  const uint32_t top = (uint32_t)(normal >> 32);
  uint32_t root = ((top >> 16) * 46341 >> 16) + 23172;
  root = (root + top / root) >> 1;
  root = (root + top / root) >> 1;
  root -= root >> 16;
  root -= root * root > top;
  const uint32_t next = ((top - root * root) << 15 | (uint32_t)normal >> 17) / root;
  return ((root << 16) + next - (next >> 16)) >> (shift >> 1);
}

static inline uint32_t ingot_nearest_root(uint64_t x) {
  if (x == 0) return 0;
  const uint32_t root = ingot_rough_root(x);
  const int64_t remainder = (int64_t)(x - (uint64_t)root * root);
  if (remainder <= -(int64_t)root || (remainder < 0 && root == 0x10000)) return root - 1;
  return root + (remainder > (int64_t)root && root != 0xffff && root != UINT32_MAX);
}
