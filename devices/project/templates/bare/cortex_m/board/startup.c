/* From reset to the firmware's loop, on any Cortex-M. */
#include <string.h>

#include "board.h"

#define SCB_VTOR REGISTER(0xE000ED08u)
#define SCB_AIRCR REGISTER(0xE000ED0Cu)
#define SCB_CPACR REGISTER(0xE000ED88u)
#define AIRCR_RESET_SYSTEM 0x05FA0004u

extern char stack_top[], data_image[], data_start[], data_end[], bss_start[], bss_end[];

void reset(void);

/* A restart tells a waiting host at once that its run is lost. */
static void on_fault(void) {
  SCB_AIRCR = AIRCR_RESET_SYSTEM;
  for (;;) synchronize();
}

/* Interrupts stay masked, and every fault escalates to HardFault. */
__attribute__((section(".vectors"), used)) static const struct {
  void* stack;
  void (*reset)(void), (*nmi)(void), (*hard_fault)(void);
} vectors = {stack_top, reset, on_fault, on_fault};

void reset(void) {
  __asm__ volatile("cpsid i");
  SCB_VTOR = (uintptr_t)&vectors;
#if defined(__ARM_FP) || defined(__ARM_FEATURE_MVE)
  SCB_CPACR |= 0xFu << 20;
#endif
  synchronize();
  memcpy(data_start, data_image, (size_t)(data_end - data_start));
  memset(bss_start, 0, (size_t)(bss_end - bss_start));
  board_init();
  ingot_firmware_start();
  for (;;) ingot_firmware_step();
}

void ingot_board_pause(void) {
  const uint32_t start = ingot_board_ticks();
  while (ingot_board_ticks() - start < ingot_board_ticks_per_second()) {
  }
}
