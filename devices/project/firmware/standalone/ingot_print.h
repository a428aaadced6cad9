/* Text on the serial line, without the heap and the 20 KB that the C library's printf needs. */
#ifndef INGOT_PRINT_H_
#define INGOT_PRINT_H_

#include "ingot_model.h"

void ingot_print(const char* text);
void ingot_print_integer(int64_t value);
/* The first 64 elements, each after a space. Floats get seven significant digits. */
void ingot_print_elements(const struct ingot_port* port, const void* data);

#endif
