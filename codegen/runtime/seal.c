/* Checks of the seal that ends the weights. See codegen/package/seal.h. */

//: ingot_seal_matches
/* Whether the weights that end in `seal` were made for this code. The reads are volatile so that
 * link-time optimisation does not answer from the sources what only the memory can. */
static inline int ingot_seal_matches(const void* seal, uint32_t layout_low, uint32_t layout_high) {
  const volatile uint32_t* const words = (const volatile uint32_t*)seal;
  const uint32_t checksum = words[3];
  return words[1] == layout_low && words[2] == layout_high && words[4] == checksum;
}

//: ingot_crc32
/* Continues the CRC-32 `crc`, as zlib defines it, over `count` bytes. */
static inline uint32_t ingot_crc32(uint32_t crc, const volatile uint8_t* bytes, size_t count) {
  static const uint32_t of_nibble[16] = {0x00000000u, 0x1db71064u, 0x3b6e20c8u, 0x26d930acu,
                                         0x76dc4190u, 0x6b6b51f4u, 0x4db26158u, 0x5005713cu,
                                         0xedb88320u, 0xf00f9344u, 0xd6d6a3e8u, 0xcb61b38cu,
                                         0x9b64c2b0u, 0x86d3d2d4u, 0xa00ae278u, 0xbdbdf21cu};
  crc = ~crc;
  for (size_t i = 0; i < count; ++i) {
    crc ^= bytes[i];
    crc = (crc >> 4) ^ of_nibble[crc & 15u];
    crc = (crc >> 4) ^ of_nibble[crc & 15u];
  }
  return ~crc;
}

//: ingot_is_intact
/* Whether `count` bytes of weights, with their seal, give the seal's checksum. */
static inline int ingot_is_intact(const uint8_t* weights, size_t count) {
  const void* const stated = weights + (count - 8u);
  return ingot_crc32(0u, weights, count - 8u) == *(const volatile uint32_t*)stated;
}

//: ingot_reads_intact
/* The same for weights that come through `read`, a `buffer` at a time. */
static inline int ingot_reads_intact(int32_t (*read)(void*, uint32_t, void*, uint32_t),
                                     void* context, uint32_t count, const uint32_t* seal,
                                     uint8_t* buffer, uint32_t buffer_bytes) {
  uint32_t crc = 0u;
  for (uint32_t done = 0u; done < count - 8u;) {
    const uint32_t left = count - 8u - done;
    const uint32_t bytes = left < buffer_bytes ? left : buffer_bytes;
    if (read(context, done, buffer, bytes) != 0) return 0;
    crc = ingot_crc32(crc, buffer, bytes);
    done += bytes;
  }
  return crc == seal[3];
}
