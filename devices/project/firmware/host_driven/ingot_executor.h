/* The loaded model, its memory and its timings. */
#ifndef INGOT_EXECUTOR_H_
#define INGOT_EXECUTOR_H_

#include "ingot_config.h"
#include "ingot_firmware.h"
#include "ingot_model.h"

static inline size_t ingot_aligned(size_t size) {
  return (size + INGOT_MEMORY_ALIGN - 1) / INGOT_MEMORY_ALIGN * INGOT_MEMORY_ALIGN;
}

/* Puts that entry of `ingot_models` in its first state. Returns its init function's status. */
int32_t ingot_executor_load(int index);
/* Null until one is loaded. */
const struct ingot_model* ingot_executor_model(void);

/* A port's bytes. Inputs keep their values from run to run. */
void* ingot_executor_data(int port);
int32_t ingot_executor_run(void);

/* Of the last run. */
uint64_t ingot_executor_ticks(void);
uint64_t ingot_executor_layer_ticks(int layer);

#endif
