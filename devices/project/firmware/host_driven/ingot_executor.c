#include "ingot_executor.h"

#include <string.h>

/* The arena, then the inputs (which a run would overwrite there). */
static uint8_t memory[INGOT_MEMORY_BYTES] __attribute__((aligned(INGOT_MEMORY_ALIGN)));
static const struct ingot_model* model;
static void* buffers[INGOT_MAX_PORTS];

static uint32_t interval_start;
static uint64_t run_ticks;
static uint64_t layer_ticks[INGOT_MAX_LAYERS + 1];

int32_t ingot_executor_load(int index) {
  const struct ingot_model* next = &ingot_models[index];
  if (model) model->deinit(memory);
  model = NULL;
  const int32_t status = next->init(memory);
  if (status != 0) return status;

  model = next;
  size_t offset = ingot_aligned(model->arena_bytes);
  for (int i = 0; i < model->input_count + model->output_count; ++i) {
    if (i >= model->input_count) {
      buffers[i] = model->output(memory, i - model->input_count);
    } else {
      buffers[i] = memory + offset;
      offset += ingot_aligned(model->ports[i].bytes);
    }
  }
  return 0;
}

const struct ingot_model* ingot_executor_model(void) { return model; }

void* ingot_executor_data(int port) { return buffers[port]; }

void ingot_layer_done(int index) {
  const uint32_t ticks = ingot_board_ticks() - interval_start;
  run_ticks += ticks;
  layer_ticks[index < INGOT_MAX_LAYERS ? index : INGOT_MAX_LAYERS] += ticks;
  interval_start = ingot_board_ticks();
}

int32_t ingot_executor_run(void) {
  for (int i = 0; i < model->input_count; ++i) {
    memcpy(model->input(memory, i), buffers[i], model->ports[i].bytes);
  }
  memset(layer_ticks, 0, sizeof layer_ticks);
  run_ticks = 0;
  interval_start = ingot_board_ticks();
  const int32_t status = model->run(memory);
  run_ticks += ingot_board_ticks() - interval_start;
  return status;
}

uint64_t ingot_executor_ticks(void) { return run_ticks; }

uint64_t ingot_executor_layer_ticks(int layer) { return layer_ticks[layer]; }
