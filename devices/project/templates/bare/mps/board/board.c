/* Arm's MPS2 and MPS3 boards, as QEMU emulates them. */
#include "board.h"

#include "board_config.h"

#define UART_DATA REGISTER(BOARD_UART + 0x00)
#define UART_STATE REGISTER(BOARD_UART + 0x04)
#define UART_CTRL REGISTER(BOARD_UART + 0x08)
#define UART_INTCLEAR REGISTER(BOARD_UART + 0x0C)
#define UART_BAUDDIV REGISTER(BOARD_UART + 0x10)
#define FPGA_COUNTER REGISTER(BOARD_FPGA_IO + 0x18)
#define NVIC_ISER REGISTER(0xE000E100u + BOARD_UART_RX_IRQ / 32 * 4)
#define NVIC_ICPR REGISTER(0xE000E280u + BOARD_UART_RX_IRQ / 32 * 4)

enum { UART_TX = 1 << 0, UART_RX = 1 << 1, UART_RX_INTERRUPT_ENABLE = 1 << 3 };

void board_init(void) {
  UART_BAUDDIV = BOARD_COUNTER_HZ / 115200;
  UART_CTRL = UART_TX | UART_RX | UART_RX_INTERRUPT_ENABLE;
  NVIC_ISER = 1u << BOARD_UART_RX_IRQ % 32;
  (void)UART_DATA; /* QEMU looks for waiting input only when the register is read. */
}

/* A masked interrupt still ends `wfi`, so the emulator sleeps between requests. */
uint8_t ingot_board_read(void) {
  for (;;) {
    UART_INTCLEAR = UART_RX;
    NVIC_ICPR = 1u << BOARD_UART_RX_IRQ % 32;
    if (UART_STATE & UART_RX) return (uint8_t)UART_DATA;
    __asm__ volatile("wfi");
  }
}

void ingot_board_write(uint8_t byte) {
  while (UART_STATE & UART_TX) {
  }
  UART_DATA = byte;
}

uint32_t ingot_board_ticks(void) { return FPGA_COUNTER; }

uint32_t ingot_board_ticks_per_second(void) { return BOARD_COUNTER_HZ; }
