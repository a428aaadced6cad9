/* For bringing a board up. */

//: ingot_forbids_unaligned
/* Whether an unaligned load from `memory` is sure to fault. A Cortex-M takes the addresses of
 * external SDRAM for devices unless its MPU says otherwise, and only the M3 and M4 bear that. */
static inline int ingot_forbids_unaligned(const void* memory) {
#if defined(__GNUC__) && defined(__ARM_FEATURE_UNALIGNED) && defined(__ARM_ARCH_PROFILE) && \
    __ARM_ARCH_PROFILE == 'M'
  uint32_t control;
  if ((uintptr_t)memory - 0xA0000000u >= 0x40000000u) return 0;
  __asm__ __volatile__("mrs %0, control" : "=r"(control));
  /* Unprivileged code cannot look. */
  if ((control & 1u) != 0u) return 0;
  const uint32_t part = (*(const volatile uint32_t*)0xE000ED00u >> 4) & 0xFFFu; /* CPUID */
  const uint32_t mpu = *(const volatile uint32_t*)0xE000ED94u;                  /* MPU_CTRL */
  return part != 0xC23u && part != 0xC24u && (mpu & 1u) == 0u;
#else
  (void)memory;
  return 0;
#endif
}

//: ingot_mix
static inline uint32_t ingot_mix(uint32_t x) {
  x = (x ^ (x >> 15)) * 0x2c1b3c6du;
  return (x ^ (x >> 12)) * 0x297a2d39u;
}

//: ingot_digest_bytes
/* Adds the elements [begin, end) of a layer's result to its digest, in any order. For integers that
 * is a hash in the first word; the second stays zero. */
static inline void ingot_digest_bytes(void* digest, const void* data, uint32_t begin,
                                      uint32_t end) {
  uint32_t sum;
  memcpy(&sum, digest, sizeof sum);
  for (uint32_t i = begin; i < end; ++i) sum += ingot_mix(i << 8 | ((const uint8_t*)data)[i]);
  memcpy(digest, &sum, sizeof sum);
}

//: ingot_digest_floats
/* For floats it is their sum with scattered signs, and the sum of their squares. */
static inline void ingot_digest_floats(void* digest, const void* data, uint32_t begin,
                                       uint32_t end) {
  float sums[2];
  memcpy(sums, digest, sizeof sums);
  for (uint32_t i = begin; i < end; ++i) {
    const float x = ((const float*)data)[i];
    sums[0] += (ingot_mix(i) >> 31) != 0u ? x : -x;
    sums[1] += x * x;
  }
  memcpy(digest, sums, sizeof sums);
}
