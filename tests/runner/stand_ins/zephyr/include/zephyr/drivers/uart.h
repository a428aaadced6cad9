#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <zephyr/device.h>

static inline int uart_poll_in(const struct device* uart, unsigned char* byte) {
  (void)uart;
  fflush(stdout);
  if (fread(byte, 1, 1, stdin) != 1) exit(0);
  return 0;
}

static inline void uart_poll_out(const struct device* uart, unsigned char byte) {
  (void)uart;
  putchar(byte);
}
