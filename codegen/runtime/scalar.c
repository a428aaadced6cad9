/* Scalar operations of the general lowering that C lacks. */

//: INGOT_UNROLL
#if defined(__clang__)
#define INGOT_UNROLL( \
    count) /* Clang unrolls by itself, and warns when it cannot do as it is asked. */
#elif defined(__GNUC__) && __GNUC__ >= 8
#define INGOT_PRAGMA_TEXT(text) _Pragma(#text)
#define INGOT_UNROLL(count) INGOT_PRAGMA_TEXT(GCC unroll count)
#else
#define INGOT_UNROLL(count)
#endif

//: ingot_add_compensated
/* A step of Kahan's sum. `excess` starts at zero, and holds what rounding has added so far. */
static inline float ingot_add_compensated(float sum, float term, float* excess) {
  const float corrected = term - *excess, next = sum + corrected;
  *excess = fabsf(next) < INFINITY ? (next - sum) - corrected : 0.0f;
  return next;
}

//: ingot_leading_zeros
static inline int32_t ingot_leading_zeros(uint64_t x, int32_t width) {
#if defined(__GNUC__)
  if (x == 0) return width;
  return width <= 32 ? __builtin_clz((uint32_t)x) - (32 - width) : __builtin_clzll(x);
#else
  for (; x != 0; x >>= 1) --width;
  return width;
#endif
}

//: ingot_mul_high16
static inline int16_t ingot_mul_high16(int16_t a, int16_t b) {
  const int32_t high = ((int32_t)a * b + (1 << 14)) >> 15;
  return (int16_t)(high > INT16_MAX ? INT16_MAX : high);
}

//: ingot_mul_high32
static inline int32_t ingot_mul_high32(int32_t a, int32_t b) {
  const uint32_t high = (uint32_t)(((int64_t)a * b + (1 << 30)) >> 31);
  /* Only INT32_MIN squared gives 2^31. */
  return high == 0x80000000u ? INT32_MAX : (int32_t)high;
}

//: ingot_rounding_shift_right
static inline int32_t ingot_rounding_shift_right(int32_t x, int32_t count, int32_t width) {
  const int32_t n = count < 0 ? 0 : count >= width ? width - 1 : count;
  const int32_t mask = (int32_t)((1u << n) - 1);
  return (x >> n) + ((x & mask) > (mask >> 1) + (x < 0));
}

//: ingot_saturating_shift_left
static inline int32_t ingot_saturating_shift_left(int32_t x, int32_t count, int32_t width) {
  const int32_t n = count < 0 ? 0 : count >= width ? width - 1 : count;
  const int32_t highest = (int32_t)((1u << (width - 1)) - 1);
  if (x > highest >> n) return highest;
  return x < (-highest - 1) >> n ? -highest - 1 : (int32_t)((uint32_t)x << n);
}

//: ingot_double_to_int
static inline int64_t ingot_double_to_int(double x) {
  if (fabs(x) < 9223372036854775808.0) return (int64_t)x;
  return x > 0 ? INT64_MAX : x < 0 ? INT64_MIN : 0;
}

//: ingot_float_to_int
/* Needs no 64-bit conversion, which microcontrollers do in a library, in double precision. */
static inline int64_t ingot_float_to_int(float x) {
  if (fabsf(x) < 2147483648.0f) return (int32_t)x;
  if (fabsf(x) < 9223372036854775808.0f) {
    const int32_t high = (int32_t)(x * (1.0f / 4294967296.0f));
    const int32_t low = (int32_t)((x - (float)high * 4294967296.0f) * 0.5f);
    return (int64_t)high * 4294967296 + (int64_t)low * 2;
  }
  return x > 0 ? INT64_MAX : x < 0 ? INT64_MIN : 0;
}

//: ingot_half_to_float
static inline float ingot_half_to_float(uint16_t half) {
  const uint32_t magnitude = half & 0x7fffu;
  const uint32_t bits = (magnitude << 13) + (magnitude >= 0x7c00u ? 0x70000000u : 0x38000000u);
  float value;
  memcpy(&value, &bits, sizeof value);
  if (magnitude < 0x400u) value = (float)magnitude * (1.0f / 16777216.0f);
  return half & 0x8000u ? -value : value;
}

//: ingot_float_to_half
static inline uint16_t ingot_float_to_half(float value) {
  uint32_t bits, half;
  memcpy(&bits, &value, sizeof bits);
  const uint32_t magnitude = bits & 0x7fffffffu;
  if (magnitude >= 0x477ff000u) {
    half = magnitude > 0x7f800000u ? 0x7e00u : 0x7c00u;
  } else if (magnitude >= 0x38800000u) {
    half = (magnitude - 0x38000000u + 0xfffu + (magnitude >> 13 & 1)) >> 13;
  } else {
    /* The last place of 0.5f is that of a subnormal half, so the addition does the rounding. */
    const float sum = fabsf(value) + 0.5f;
    memcpy(&half, &sum, sizeof half);
    half -= 0x3f000000u;
  }
  return (uint16_t)(half | (bits >> 16 & 0x8000u));
}

//: ingot_double_to_half
static inline uint16_t ingot_double_to_half(double value) {
  /* Rounding to odd on the way keeps the two roundings from adding up. */
  float narrow = (float)value;
  uint32_t bits;
  memcpy(&bits, &narrow, sizeof bits);
  if (fabs((double)narrow) > fabs(value)) bits = (bits - 1) | 1;
  if (fabs((double)narrow) < fabs(value)) bits |= 1;
  memcpy(&narrow, &bits, sizeof narrow);
  return ingot_float_to_half(narrow);
}

//: ingot_size
/* A size that was computed at run time. Memory is safe whatever it is. */
static inline int32_t ingot_size(const void* size, int32_t bound) {
  const int64_t value = *(const int64_t*)size;
  return value < 0 ? 0 : value < bound ? (int32_t)value : bound;
}

//: ingot_share_rows
/* Makes a call's share of `rows` the same share of the `needed` ones. */
static inline void ingot_share_rows(int32_t* begin, int32_t* end, int32_t rows, int32_t needed) {
  needed = needed < 0 ? 0 : needed < rows ? needed : rows;
  if (*begin > 0) *begin = (int32_t)((int64_t)*begin * needed / rows);
  *end = *end == rows ? needed : (int32_t)((int64_t)*end * needed / rows);
}
