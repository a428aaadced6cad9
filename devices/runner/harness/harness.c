/* Runs models at a host's request, measures them, and watches for stray writes. */
#include <string.h>

#include "ingot_model.h"
#include "platform.h"
#include "protocol.h"

#ifdef HARNESS_ASAN
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)0)
#endif

enum { GUARD_BYTES = 256, GUARD_VALUE = 0xA5, MIN_ALIGN = 64, MOST_AXES = 16 };

static const struct ingot_model* model;
static uint8_t* arena;
static uint8_t* inputs; /* One after the other. */
static uint64_t* layer_costs;

static uint32_t repeats_left;
static uint64_t interval_start;
static uint64_t run_cost;
static uint64_t run_overhead;
static uint64_t layer_overhead;

static void reply(uint32_t kind, uint32_t detail, uint64_t value) {
  const struct harness_record record = {kind, detail, value};
  platform_write(&record, sizeof record);
}

static void harness_fail(uint32_t kind, uint32_t detail, uint64_t value) {
  reply(kind, detail, value);
  platform_exit();
}

/* ---- Guarded memory ---- */

__attribute__((no_sanitize_address)) static void check_guards(const uint8_t* start, size_t size) {
  for (size_t far = GUARD_BYTES; far > 0; --far) {
    if (*(start - far) != GUARD_VALUE) harness_fail(HARNESS_WROTE_BEFORE, 0, far);
    if (start[size + far - 1] != GUARD_VALUE) harness_fail(HARNESS_WROTE_AFTER, 0, far);
  }
}

/* The words are NaNs, so floats that were never written show in the result. */
static void fill_with_junk(uint8_t* base, size_t from, size_t to) {
  for (; from < to && from % 4 != 0; ++from) base[from] = 0xFF;
  for (; from + 4 <= to; from += 4) *(uint32_t*)(base + from) = 0x7FC0005Bu + (from & 0xFFFF) * 53;
  for (; from < to; ++from) base[from] = 0xFF;
}

/* Inputs have copies outside the arena, since a run may overwrite them. */
static void allocate(void) {
  const size_t align = model->arena_align > MIN_ALIGN ? model->arena_align : MIN_ALIGN;
  size_t before_arena = model->layer_count * sizeof *layer_costs;
  for (int i = 0; i < model->input_count; ++i) before_arena += model->ports[i].bytes;
  const size_t size = before_arena + model->arena_bytes + 2 * GUARD_BYTES + align;
  layer_costs = platform_memory(size);
  if (!layer_costs) harness_fail(HARNESS_NO_MEMORY, 0, size);
  inputs = (uint8_t*)(layer_costs + model->layer_count);

  arena =
      (uint8_t*)(((uintptr_t)layer_costs + before_arena + GUARD_BYTES + align - 1) & ~(align - 1));
  memset(arena - GUARD_BYTES, GUARD_VALUE, GUARD_BYTES);
  memset(arena + model->arena_bytes, GUARD_VALUE, GUARD_BYTES);
  ASAN_POISON_MEMORY_REGION(arena - GUARD_BYTES, GUARD_BYTES);
  ASAN_POISON_MEMORY_REGION(arena + model->arena_bytes, GUARD_BYTES);
}

/* ---- Measuring ---- */

/* Marks for trace_plugin.c, which follows the last of a request's runs. */
enum { MARK_START, MARK_RUN_END, MARK_FIRST_LAYER };
#ifdef HARNESS_TRACE
#define MARK(number) (void)(repeats_left == 0 && *(volatile char*)(harness_heap_end + (number)))
#else
#define MARK(number) ((void)0)
#endif

static uint64_t end_interval(uint64_t now, uint64_t overhead) {
  const uint64_t elapsed = platform_elapsed(interval_start, now);
  const uint64_t cost = elapsed > overhead ? elapsed - overhead : 0;
  run_cost += cost;
  return cost;
}

__attribute__((noinline)) void ingot_layer_done(int index) {
  MARK(MARK_FIRST_LAYER + index);
  const uint64_t cost = end_interval(platform_clock(), layer_overhead);
  if (model && index < model->layer_count) layer_costs[index] += cost;
  interval_start = platform_clock();
  MARK(MARK_START);
}

__attribute__((noinline)) static int32_t timed(int32_t (*run)(void*)) {
  run_cost = 0;
  interval_start = platform_clock();
  MARK(MARK_START);
  const int32_t status = run(arena);
  MARK(MARK_RUN_END);
  end_interval(platform_clock(), run_overhead);
  return status;
}

static int32_t do_nothing(void* unused) {
  (void)unused;
  return 0;
}

/* Finds what measuring costs, so that it can be left out. */
static void calibrate(void) {
  uint64_t least_run = UINT64_MAX;
  uint64_t least_layer = UINT64_MAX;
  for (int i = 0; i < 8; ++i) {
    timed(do_nothing);
    if (run_cost < least_run) least_run = run_cost;
    ingot_layer_done(0);
    run_cost = 0;
    ingot_layer_done(0);
    if (run_cost < least_layer) least_layer = run_cost;
  }
  run_overhead = least_run;
  layer_overhead = least_layer;
}

/* ---- Requests ---- */

static void select_model(uint32_t index) {
  if (model) model->deinit(arena);
  model = &ingot_models[index];
  allocate();
  fill_with_junk(arena, 0, model->arena_bytes);
  const int32_t status = model->init(arena);
  if (status != 0) harness_fail(HARNESS_INIT_FAILED, 0, status);
  check_guards(arena, model->arena_bytes);
}

static void run_once(void) {
  const uint8_t* input = inputs;
  for (int i = 0; i < model->input_count; input += model->ports[i++].bytes) {
    memcpy(model->input(arena, i), input, ingot_port_bytes(model, arena, i));
  }
  const int32_t status = timed(model->run);
  if (status != 0) harness_fail(HARNESS_RUN_FAILED, 0, status);
  check_guards(arena, model->arena_bytes);
  reply(HARNESS_RAN, 0, run_cost);
}

static void run_model(uint32_t repeat) {
  uint8_t* input = inputs;
  for (int i = 0; i < model->input_count; input += model->ports[i++].bytes) {
    if (model->set_input_shape) {
      int32_t shape[MOST_AXES];
      platform_read(shape, model->ports[i].rank * sizeof *shape);
      const int32_t status = model->set_input_shape(arena, i, shape);
      if (status != 0) harness_fail(HARNESS_RUN_FAILED, 0, status);
    }
    platform_read(input, ingot_port_bytes(model, arena, i));
  }
  fill_with_junk(arena, model->state_bytes, model->arena_bytes);
  for (int i = 0; i < model->layer_count; ++i) layer_costs[i] = 0;

  while (repeat > 0) repeats_left = --repeat, run_once();

  for (int i = 0; i < model->layer_count; ++i) reply(HARNESS_LAYER, 0, layer_costs[i]);
  for (int i = 0; i < model->output_count; ++i) {
    const int port = model->input_count + i;
    if (model->output_shape)
      platform_write(model->output_shape(arena, i), model->ports[port].rank * sizeof(int32_t));
    platform_write(model->output(arena, i), ingot_port_bytes(model, arena, port));
  }
}

static void harness_serve(void) {
  calibrate();
  for (;;) {
    struct harness_record request;
    platform_read(&request, sizeof request);
    if (request.kind == HARNESS_SELECT) {
      select_model(request.detail);
    } else if (request.kind == HARNESS_RUN) {
      run_model(request.detail);
    } else {
      platform_exit();
    }
    reply(HARNESS_READY, 0, 0);
  }
}
