/* A process as a board: its serial line is its standard input and output. */
#define _POSIX_C_SOURCE 200809L
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "ingot_firmware.h"

uint8_t ingot_board_read(void) {
  fflush(stdout);
  const int byte = getchar();
  if (byte == EOF) exit(0);
  return (uint8_t)byte;
}

void ingot_board_write(uint8_t byte) { putchar(byte); }

uint32_t ingot_board_ticks(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (uint32_t)((uint64_t)now.tv_sec * 100000000 + (uint64_t)now.tv_nsec / 10);
}

uint32_t ingot_board_ticks_per_second(void) { return 100000000; }

/* A standalone program runs its model once. */
void ingot_board_pause(void) { exit(0); }

int main(void) {
  ingot_firmware_start();
  for (;;) ingot_firmware_step();
}
