//: INGOT_HAS_PAIRS ingot_dot2 ingot_signed_pair ingot_unsigned_pair ingot_load_word
/* The DSP extension for C that stands in for assembly. A pair is two int16 in a word: here, the
 * word's first and third bytes. */
#if INGOT_ARM_INTRINSICS && defined(__ARM_FEATURE_SIMD32) && !defined(__ARM_BIG_ENDIAN)
#define INGOT_HAS_PAIRS 1

INGOT_SMALL_INLINE uint32_t ingot_dot2(int32_t a, int32_t b, uint32_t sum) {
  return (uint32_t)__builtin_arm_smlad(a, b, (int32_t)sum);
}

INGOT_SMALL_INLINE int32_t ingot_signed_pair(int32_t word) { return __builtin_arm_sxtb16(word); }

INGOT_SMALL_INLINE int32_t ingot_unsigned_pair(int32_t word) { return word & 0x00ff00ff; }

INGOT_SMALL_INLINE int32_t ingot_load_word(const void* unaligned) {
  /* Where unaligned loads are forbidden, memcpy would be a call. Elsewhere this is one load. */
  const uint8_t* const at = (const uint8_t*)unaligned;
  return (int32_t)(at[0] | (uint32_t)at[1] << 8 | (uint32_t)at[2] << 16 | (uint32_t)at[3] << 24);
}
#else
#define INGOT_HAS_PAIRS 0
#endif

//: ingot_quad ingot_quad_of_word ingot_quad_of_int8 ingot_quad_of_int16 ingot_dot4
#if INGOT_HAS_PAIRS
typedef struct {
  int32_t even, odd; /* Pairs. */
} ingot_quad;

INGOT_SMALL_INLINE ingot_quad ingot_quad_of_word(int32_t bytes) {
  const ingot_quad quad = {ingot_signed_pair(bytes), ingot_signed_pair(bytes >> 8)};
  return quad;
}

INGOT_SMALL_INLINE ingot_quad ingot_quad_of_int8(const int8_t* x) {
  return ingot_quad_of_word(ingot_load_word(x));
}

INGOT_SMALL_INLINE ingot_quad ingot_quad_of_int16(const int16_t* x) {
  const ingot_quad quad = {(uint16_t)x[0] + x[2] * 65536, (uint16_t)x[1] + x[3] * 65536};
  return quad;
}

INGOT_SMALL_INLINE uint32_t ingot_dot4(ingot_quad a, ingot_quad b, uint32_t sum) {
  return ingot_dot2(a.odd, b.odd, ingot_dot2(a.even, b.even, sum));
}
#endif

//: INGOT_MAX4
/* Defines the bytewise maximum of two words. */
#if INGOT_ARM_DSP
#define INGOT_MAX4(name, type, subtract)                                                    \
  INGOT_SMALL_INLINE int32_t name(int32_t a, int32_t b) {                                   \
    int32_t max;                                                                            \
    __asm__(subtract " %0, %1, %2\n  sel %0, %1, %2" : "=&r"(max) : "r"(a), "r"(b) : "cc"); \
    return max;                                                                             \
  }
#else
#define INGOT_MAX4(name, type, subtract)                          \
  INGOT_SMALL_INLINE int32_t name(int32_t a, int32_t b) {         \
    type x[4], y[4];                                              \
    memcpy(x, &a, 4);                                             \
    memcpy(y, &b, 4);                                             \
    for (int i = 0; i < 4; ++i) x[i] = x[i] > y[i] ? x[i] : y[i]; \
    memcpy(&a, x, 4);                                             \
    return a;                                                     \
  }
#endif

//: ingot_max4_int8
INGOT_MAX4(ingot_max4_int8, int8_t, "ssub8")

//: ingot_max4_uint8
INGOT_MAX4(ingot_max4_uint8, uint8_t, "usub8")

//: ingot_add_vectors
/* Does a linear sum's elements eight at a time if there are vectors, and says how many it did.
 * `form` is the two factors and the addend. */
INGOT_SMALL_INLINE int32_t ingot_add_vectors(const int8_t* a, const int8_t* b, int8_t* out,
                                             int32_t count, const ingot_word* form) {
#if INGOT_ARM_HELIUM
  int32_t left = count & ~7;
  if (left == 0) return 0;
  __asm__ volatile(
      "1:\n"
      "  vldrb.s16 q0, [%0], #8\n"
      "  vmovlb.s16 q2, q0\n"
      "  vldrb.s16 q1, [%1], #8\n"
      "  vmul.i32 q2, q2, %4\n"
      "  vmovlb.s16 q3, q1\n"
      "  vmla.s32 q2, q3, %5\n"
      "  vmovlt.s16 q0, q0\n"
      "  vmul.i32 q0, q0, %4\n"
      "  vmovlt.s16 q1, q1\n"
      "  vmla.s32 q0, q1, %5\n"
      "  vadd.i32 q2, q2, %6\n"
      "  vshrnb.i32 q1, q2, #16\n"
      "  vadd.i32 q0, q0, %6\n"
      "  vshrnt.i32 q1, q0, #16\n"
      /* GNU as 2.40 assembles VQSHRNB as its rounding variant, so this is two instructions. */
      "  vshr.s16 q1, q1, #5\n"
      "  vqmovnb.s16 q1, q1\n"
      "  vstrb.16 q1, [%2], #8\n"
      "  subs %3, #8\n"
      "  bne 1b\n"
      : "+l"(a), "+l"(b), "+l"(out), "+r"(left)
      : "r"(form[0]), "r"(form[1]), "r"(form[2])
      : "q0", "q1", "q2", "q3", "cc", "memory");
  return count & ~7;
#else
  (void)a, (void)b, (void)out, (void)count, (void)form;
  return 0;
#endif
}

//: ingot_matmul
/* Adds to two sums the products of four weights with four elements of each of two rows. `x` holds
 * the first row's elements 0 and 2, then 1 and 3, then the second row's, as halfwords. */
INGOT_SMALL_INLINE void ingot_matmul_step(const int8_t* w, const ingot_word* x, int32_t* first,
                                          int32_t* second) {
#if INGOT_ARM_DSP
  int32_t even, odd;
  __builtin_memcpy(&odd, w, 4);
  __asm__("sxtb16 %0, %1\n  sxtb16 %1, %1, ror #8" : "=&r"(even), "+r"(odd));
  __asm__("smlad %0, %1, %2, %0\n  smlad %0, %3, %4, %0"
          : "+&r"(*first)
          : "r"(even), "r"(x[0]), "r"(odd), "r"(x[1]));
  __asm__("smlad %0, %1, %2, %0\n  smlad %0, %3, %4, %0"
          : "+&r"(*second)
          : "r"(even), "r"(x[2]), "r"(odd), "r"(x[3]));
#else
  const ingot_halfword* h = (const ingot_halfword*)x;
  *first += w[0] * h[0] + w[2] * h[1] + w[1] * h[2] + w[3] * h[3];
  *second += w[0] * h[4] + w[2] * h[5] + w[1] * h[6] + w[3] * h[7];
#endif
}

/* Centres a row into every other pair of words of `panel`, and gives its sum. */
static int32_t ingot_matmul_widen(const int8_t* x, int32_t depth, int32_t zero, ingot_word* panel) {
  int32_t sum = 0;
  for (; depth >= 4; depth -= 4, x += 4, panel += 4) {
#if INGOT_ARM_DSP
    int32_t even, odd;
    __builtin_memcpy(&odd, x, 4);
    __asm__("sxtab16 %0, %2, %1\n  sxtab16 %1, %2, %1, ror #8"
            : "=&r"(even), "+r"(odd)
            : "r"((uint16_t)-zero * 0x10001u));
    __asm__("smlad %0, %1, %3, %0\n  smlad %0, %2, %3, %0"
            : "+&r"(sum)
            : "r"(even), "r"(odd), "r"(0x10001));
    panel[0] = even, panel[1] = odd;
#else
    ingot_halfword* const to = (ingot_halfword*)panel;
    const int32_t x0 = x[0] - zero, x1 = x[1] - zero, x2 = x[2] - zero, x3 = x[3] - zero;
    to[0] = (int16_t)x0, to[1] = (int16_t)x2, to[2] = (int16_t)x1, to[3] = (int16_t)x3;
    sum += x0 + x1 + x2 + x3;
#endif
  }
  for (int32_t i = 0; depth > 0 && i < 4; ++i) {
    const int32_t value = i < depth ? x[i] - zero : 0;
    ((ingot_halfword*)panel)[(i & 1) * 2 + (i >> 1)] = (int16_t)value;
    sum += value;
  }
  return sum;
}

INGOT_SMALL_INLINE int8_t ingot_matmul_result(int32_t y, const ingot_word* limits, int to_type) {
  return to_type ? ingot_saturate_int8(y) : (int8_t)ingot_bound(y, limits[0], limits[1]);
}

/* One of `groups` products that lie side by side in the rows of `x` and `out`. `constants` are the
 * zero points of x, w and out, the lowest and highest output, and the rescale. It is inlined
 * because constant sizes free the registers that its sums need. */
INGOT_SMALL_INLINE void ingot_matmul(const int8_t* x, const int8_t* w, int8_t* out, int32_t rows,
                                     int32_t depth, int32_t columns, int32_t groups,
                                     const ingot_word* constants, int to_type, ingot_word* panel) {
  const ingot_shrink shrink = ingot_shrink_at(constants + 5);
  const int32_t zero = constants[2];
  const ingot_word* const end = panel + (depth + 3) / 4 * 4;
  for (int32_t row = 0; row < rows; row += 2) {
    /* An odd last row or column is computed twice. */
    const int32_t other = row + 1 < rows ? row + 1 : row;
    const int32_t start0 =
        -constants[1] * ingot_matmul_widen(x + row * groups * depth, depth, constants[0], panel);
    const int32_t start1 = -constants[1] * ingot_matmul_widen(x + other * groups * depth, depth,
                                                              constants[0], panel + 2);
    int8_t* const out0 = out + row * groups * columns;
    int8_t* const out1 = out + other * groups * columns;
    for (int32_t left = 0; left < columns; left += 2) {
      const int32_t right = left + 1 < columns ? left + 1 : left;
      const int8_t* w0 = w + left * depth;
      const int8_t* w1 = w + right * depth;
      int32_t s00 = start0, s01 = start0, s10 = start1, s11 = start1;
      for (const ingot_word* at = panel; at != end; at += 4, w0 += 4, w1 += 4) {
        ingot_matmul_step(w0, at, &s00, &s10);
        ingot_matmul_step(w1, at, &s01, &s11);
      }
      out0[left] = ingot_matmul_result(ingot_shrunk(s00, shrink) + zero, constants + 3, to_type);
      out0[right] = ingot_matmul_result(ingot_shrunk(s01, shrink) + zero, constants + 3, to_type);
      out1[left] = ingot_matmul_result(ingot_shrunk(s10, shrink) + zero, constants + 3, to_type);
      out1[right] = ingot_matmul_result(ingot_shrunk(s11, shrink) + zero, constants + 3, to_type);
    }
  }
}
