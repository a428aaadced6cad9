/* Ingot's firmware, and what it needs of a board. It uses no heap, interrupts or threads. */
#ifndef INGOT_FIRMWARE_H_
#define INGOT_FIRMWARE_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Call `start` once, with the board set up, and then `step` for ever. In host-driven firmware a
 * step serves one request; in standalone firmware it runs the model once and prints the result. */
void ingot_firmware_start(void);
void ingot_firmware_step(void);

/* ---- Defined by the board ---- */

/* The serial line. Both wait as long as it takes. */
uint8_t ingot_board_read(void);
void ingot_board_write(uint8_t byte);

/* A counter that may wrap, but not twice within one layer of the model. */
uint32_t ingot_board_ticks(void);
uint32_t ingot_board_ticks_per_second(void);

/* Called between the runs of standalone firmware. */
void ingot_board_pause(void);

#ifdef __cplusplus
}
#endif

#endif
