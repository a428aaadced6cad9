/* Expansion of weights that are stored in 4 bits. */

//: ingot_expand_nibbles
/* Adds each byte of `lowest` to that of `nibbles`, which is below 16, with no carry between bytes.
 */
INGOT_SMALL_INLINE int32_t ingot_nibbles_from(uint32_t nibbles, uint32_t lowest) {
#if INGOT_ARM_DSP
  __asm__("uadd8 %0, %0, %1" : "+r"(nibbles) : "r"(lowest) : "cc");
  return (int32_t)nibbles;
#else
  return (int32_t)((nibbles + (lowest & 0x7f7f7f7fu)) ^ (lowest & 0x80808080u));
#endif
}

/* Each of `runs` makes 16 bytes from two words: of each, the lower nibbles and then the upper. */
static void ingot_expand_nibbles(ingot_word* to, const ingot_word* from, int32_t runs,
                                 uint32_t lowest) {
  for (const ingot_word* const end = from + 2 * runs; from != end; from += 2, to += 4) {
    const uint32_t a = (uint32_t)from[0], b = (uint32_t)from[1];
    const int32_t first = ingot_nibbles_from(a & 0x0f0f0f0fu, lowest);
    const int32_t second = ingot_nibbles_from(a >> 4 & 0x0f0f0f0fu, lowest);
    const int32_t third = ingot_nibbles_from(b & 0x0f0f0f0fu, lowest);
    const int32_t fourth = ingot_nibbles_from(b >> 4 & 0x0f0f0f0fu, lowest);
    to[0] = first, to[1] = second, to[2] = third, to[3] = fourth;
  }
}
