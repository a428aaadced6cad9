/* The harness as a process, on its standard input and output. */
#define _POSIX_C_SOURCE 200809L
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "platform.h"

static int reply_descriptor;

static void platform_exit(void) { _exit(0); }

static void platform_read(void* data, size_t size) {
  for (size_t done = 0; done < size;) {
    const ssize_t count = read(STDIN_FILENO, (char*)data + done, size - done);
    if (count <= 0) platform_exit();
    done += count;
  }
}

static void platform_write(const void* data, size_t size) {
  for (size_t done = 0; done < size;) {
    const ssize_t count = write(reply_descriptor, (const char*)data + done, size - done);
    if (count <= 0) platform_exit();
    done += count;
  }
}

static void* platform_memory(size_t size) {
  static void* block;
  free(block);
  return block = malloc(size);
}

static uint64_t platform_clock(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

static uint64_t platform_elapsed(uint64_t start, uint64_t end) { return end - start; }

int main(void) {
#ifdef __wasi__
  reply_descriptor = STDOUT_FILENO;
#else
  /* Whatever a custom operator prints goes to the log. */
  reply_descriptor = dup(STDOUT_FILENO);
  dup2(STDERR_FILENO, STDOUT_FILENO);
#endif
  harness_serve();
}
