/* What the harness needs of a device. The file that defines it is compiled ahead of harness.c, in
 * the same unit. */
#ifndef INGOT_HARNESS_PLATFORM_H_
#define INGOT_HARNESS_PLATFORM_H_

#include <stddef.h>
#include <stdint.h>

/* Move all of the bytes, or end the program. */
static void platform_read(void* data, size_t size);
static void platform_write(const void* data, size_t size);
static void platform_exit(void) __attribute__((noreturn));

/* Frees the earlier block, and returns a new one or null. */
static void* platform_memory(size_t size);

/* A reading of the clock, and the nanoseconds or instructions between two readings. */
static uint64_t platform_clock(void);
static uint64_t platform_elapsed(uint64_t start, uint64_t end);

/* Defined by harness.c. */
static void harness_serve(void) __attribute__((noreturn));
static void harness_fail(uint32_t kind, uint32_t detail, uint64_t value) __attribute__((noreturn));

#endif
