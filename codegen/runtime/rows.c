/* For layers that run row by row. */

//: ingot_lines
/* A stage of a chain: how many rows it has made, and the first that its line buffer still holds. */
typedef struct ingot_lines {
  int32_t done, first;
} ingot_lines;

//: ingot_least
static inline int32_t ingot_least(int32_t a, int32_t b) { return a < b ? a : b; }

//: ingot_lines_origin
/* Where row 0 would be if the buffer held every row. Kernels touch only the rows that it holds. */
static inline void* ingot_lines_origin(const ingot_lines* lines, uint8_t* buffer,
                                       size_t row_bytes) {
  return (void*)((uintptr_t)buffer - (size_t)lines->first * row_bytes);
}

//: ingot_lines_slide
/* Drops the rows before `first`, and moves the rest to the buffer's start. */
static void ingot_lines_slide(ingot_lines* lines, int32_t first, uint8_t* buffer,
                              size_t row_bytes) {
  const uint8_t* from = buffer + (size_t)(first - lines->first) * row_bytes;
  size_t bytes = (size_t)(lines->done - first) * row_bytes;
  lines->first = first;
#if defined(__GNUC__) && !defined(__linux__)
  /* The C libraries of microcontrollers move overlapping memory a byte at a time. */
  typedef struct __attribute__((may_alias)) {
    uint32_t words[4];
  } block;
  for (; row_bytes % 4 == 0 && bytes >= sizeof(block) && from >= buffer + sizeof(block);
       bytes -= sizeof(block)) {
    *(block*)buffer = *(const block*)from;
    buffer += sizeof(block);
    from += sizeof(block);
    __asm__("" : "+r"(buffer)); /* Keeps the loop from becoming a library call. */
  }
#endif
  for (size_t i = 0; i < bytes; ++i) buffer[i] = from[i];
}
