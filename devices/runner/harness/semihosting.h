/* The part of platform.h that QEMU's bare-metal machines share. Bytes travel by semihosting,
 * through descriptors 3 and 4 of the emulator's process. */
#ifndef INGOT_HARNESS_SEMIHOSTING_H_
#define INGOT_HARNESS_SEMIHOSTING_H_

#include "platform.h"
#include "protocol.h"

enum { SYS_OPEN = 1, SYS_WRITE = 5, SYS_READ = 6, SYS_EXIT = 0x18 };
enum { OPEN_TO_READ = 1, OPEN_TO_WRITE = 5, APPLICATION_EXIT = 0x20026 };

static uintptr_t semihost(uintptr_t operation, uintptr_t argument);

extern char harness_heap[], harness_heap_end[];
static uintptr_t request_handle;
static uintptr_t reply_handle;

static uintptr_t semihost3(uintptr_t operation, uintptr_t a, uintptr_t b, uintptr_t c) {
  const uintptr_t block[] = {a, b, c};
  return semihost(operation, (uintptr_t)block);
}

static void platform_exit(void) {
  for (;;) semihost(SYS_EXIT, APPLICATION_EXIT);
}

/* Both calls return how many bytes they did not move. */
static void transfer(uintptr_t operation, uintptr_t handle, uintptr_t address, size_t size) {
  while (size > 0) {
    const size_t piece = size < 65536 ? size : 65536;
    const uintptr_t left = semihost3(operation, handle, address, piece);
    if (left >= piece) platform_exit();
    address += piece - left;
    size -= piece - left;
  }
}

static void platform_read(void* data, size_t size) {
  transfer(SYS_READ, request_handle, (uintptr_t)data, size);
}

static void platform_write(const void* data, size_t size) {
  transfer(SYS_WRITE, reply_handle, (uintptr_t)data, size);
}

static void* platform_memory(size_t size) {
  return size <= (size_t)(harness_heap_end - harness_heap) ? harness_heap : NULL;
}

/* QEMU has loaded every section where it runs, into zeroed memory. */
__attribute__((used, noreturn, noinline)) static void harness_start(void) {
  request_handle = semihost3(SYS_OPEN, (uintptr_t)"/dev/fd/3", OPEN_TO_READ, 9);
  reply_handle = semihost3(SYS_OPEN, (uintptr_t)"/dev/fd/4", OPEN_TO_WRITE, 9);
  harness_serve();
}

#endif
