/* Ingot's firmware on the UART that is Zephyr's console. */
#include <zephyr/device.h>
#include <zephyr/drivers/uart.h>
#include <zephyr/kernel.h>

#include "ingot_firmware.h"

static const struct device* const uart = DEVICE_DT_GET(DT_CHOSEN(zephyr_console));

/* Polling is enough: the host sends nothing new before it has its answer. */
uint8_t ingot_board_read(void) {
  unsigned char byte;
  while (uart_poll_in(uart, &byte) != 0) {
  }
  return byte;
}

void ingot_board_write(uint8_t byte) { uart_poll_out(uart, byte); }

uint32_t ingot_board_ticks(void) { return k_cycle_get_32(); }

uint32_t ingot_board_ticks_per_second(void) { return sys_clock_hw_cycles_per_sec(); }

void ingot_board_pause(void) { k_msleep(1000); }

int main(void) {
  if (!device_is_ready(uart)) return 0;
  ingot_firmware_start();
  for (;;) ingot_firmware_step();
}
