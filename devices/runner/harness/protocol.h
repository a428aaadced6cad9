/* What a runner and its harness say to each other. Both come from one build of Ingot.
 *
 * SELECT is answered by READY. RUN is followed by the inputs' bytes, and is answered by one RAN per
 * repeat, one LAYER per layer, the outputs' bytes and READY. A failure takes the place of any
 * record, and is the last one. If a shape of the model varies, each tensor follows its int32 sizes.
 */
#ifndef INGOT_HARNESS_PROTOCOL_H_
#define INGOT_HARNESS_PROTOCOL_H_

#include <stdint.h>

struct harness_record {
  uint32_t kind;
  uint32_t detail;
  uint64_t value;
};

enum harness_kind {
  HARNESS_SELECT = 0x1460A001, /* detail: the model's index. Stray text never reads as a kind. */
  HARNESS_RUN,                 /* detail: how many times. */

  HARNESS_READY,
  HARNESS_RAN,   /* value: the run's cost. */
  HARNESS_LAYER, /* value: the layer's cost over all repeats. */

  HARNESS_INIT_FAILED,  /* value: the status. */
  HARNESS_RUN_FAILED,   /* value: the status. */
  HARNESS_WROTE_BEFORE, /* value: how far from the arena. */
  HARNESS_WROTE_AFTER,  /* value: how far from the arena. */
  HARNESS_NO_MEMORY,    /* value: the bytes asked for. */
  HARNESS_FAULT         /* value: the program counter; detail: CFSR or mcause. */
};

#endif
