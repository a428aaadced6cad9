/* What the Cortex-M start-up code and a board's own file share. */
#ifndef BOARD_H_
#define BOARD_H_

#include "ingot_firmware.h"

#define REGISTER(address) (*(volatile uint32_t*)(address))

/* Waits for earlier writes to system registers to take effect. */
static inline void synchronize(void) { __asm__ volatile("dsb\n isb" ::: "memory"); }

/* Sets up clocks, the serial line and the counter. Memory and the FPU are ready by then. */
void board_init(void);

#endif
