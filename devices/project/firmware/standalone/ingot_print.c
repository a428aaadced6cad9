#include "ingot_print.h"

#include <float.h>
#include <string.h>

#include "ingot_firmware.h"

enum { MAX_ELEMENTS = 64, DIGITS = 7 };

void ingot_print(const char* text) {
  while (*text) ingot_board_write((uint8_t)*text++);
}

/* Prints `value` with a point before its last `decimals` digits. */
static void print_digits(uint64_t value, int decimals) {
  if (value >= 10 || decimals > 0) print_digits(value / 10, decimals - 1);
  if (decimals == 1) ingot_board_write('.');
  ingot_board_write((uint8_t)('0' + value % 10));
}

void ingot_print_integer(int64_t value) {
  if (value < 0) ingot_board_write('-');
  print_digits(value < 0 ? 0 - (uint64_t)value : (uint64_t)value, 0);
}

static void print_real(double value) {
  if (value < 0) ingot_board_write('-');
  if (value < 0) value = -value;
  if (!(value > 0 && value <= DBL_MAX)) {
    ingot_print(value == 0 ? "0" : value > 0 ? "inf" : "nan");
    return;
  }
  int exponent = DIGITS - 1; /* Of the first digit. */
  for (; value < 999999.5; --exponent) value *= 10;
  for (; value >= 9999999.5; ++exponent) value /= 10;
  const int plain = exponent >= -4 && exponent < DIGITS;
  uint32_t digits = (uint32_t)(value + 0.5);
  int decimals = DIGITS - 1 - (plain ? exponent : 0);
  for (; decimals > 0 && digits % 10 == 0; --decimals) digits /= 10;
  print_digits(digits, decimals);
  if (!plain) {
    ingot_board_write('e');
    ingot_print_integer(exponent);
  }
}

static double real_from_bits(uint64_t bits, int bytes) {
  union {
    uint64_t bits;
    double f64;
    float f32;
  } view = {bits};
  if (bytes != 2) return bytes == 8 ? view.f64 : (double)view.f32;
  /* A float16's fields in a float32's places give its value times 2^-112. */
  view.bits = (bits & 0x8000) << 16 | (bits & 0x7FFF) << 13;
  if ((bits & 0x7C00) == 0x7C00) view.bits |= 0x7F800000;
  return (double)view.f32 * 0x1p112;
}

void ingot_print_elements(const struct ingot_port* port, const void* data) {
  const size_t count = port->bytes / port->element_bytes;
  for (size_t i = 0; i < count && i < MAX_ELEMENTS; ++i) {
    const uint64_t sign = (uint64_t)1 << (8 * port->element_bytes - 1);
    uint64_t bits = 0;
    memcpy(&bits, (const uint8_t*)data + i * port->element_bytes, port->element_bytes);
    ingot_board_write(' ');
    if (port->kind == INGOT_KIND_F) {
      print_real(real_from_bits(bits, port->element_bytes));
    } else if (port->kind == INGOT_KIND_I) {
      ingot_print_integer((int64_t)((bits ^ sign) - sign));
    } else {
      print_digits(bits, 0);
    }
  }
  if (count > MAX_ELEMENTS) ingot_print(" ...");
}
