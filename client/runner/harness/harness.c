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

enum { GUARD_BYTES = 256, GUARD_VALUE = 0xA5, MIN_ALIGN = 64 };

static const struct ingot_model* model;
static void* arena;
static void** buffers; /* One per port. */
static uint64_t* layer_costs;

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

static int port_count(void) { return model->input_count + model->output_count; }

/* Outputs that lie in the arena need no buffer. */
static size_t buffer_bytes(int port) {
  return port >= model->input_count && model->output ? 0 : model->ports[port].bytes;
}

static void* carve_guarded(uint8_t** next, size_t size, size_t align) {
  uint8_t* start = (uint8_t*)(((uintptr_t)*next + GUARD_BYTES + align - 1) & ~(align - 1));
  memset(start - GUARD_BYTES, GUARD_VALUE, GUARD_BYTES);
  memset(start + size, GUARD_VALUE, GUARD_BYTES);
  ASAN_POISON_MEMORY_REGION(start - GUARD_BYTES, GUARD_BYTES);
  ASAN_POISON_MEMORY_REGION(start + size, GUARD_BYTES);
  *next = start + size + GUARD_BYTES;
  return start;
}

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

static void allocate(void) {
  const size_t align = model->arena_align > MIN_ALIGN ? model->arena_align : MIN_ALIGN;
  const size_t tables = model->layer_count * sizeof *layer_costs + port_count() * sizeof *buffers;
  size_t size = tables + model->arena_bytes + (port_count() + 1) * (2 * GUARD_BYTES + align);
  for (int i = 0; i < port_count(); ++i) size += buffer_bytes(i);
  layer_costs = platform_memory(size);
  if (!layer_costs) harness_fail(HARNESS_NO_MEMORY, 0, size);

  buffers = (void**)(layer_costs + model->layer_count);
  uint8_t* next = (uint8_t*)(buffers + port_count());
  arena = carve_guarded(&next, model->arena_bytes, align);
  for (int i = 0; i < port_count(); ++i) buffers[i] = carve_guarded(&next, buffer_bytes(i), align);
}

/* ---- Measuring ---- */

static uint64_t end_interval(uint64_t now, uint64_t overhead) {
  const uint64_t elapsed = platform_elapsed(interval_start, now);
  const uint64_t cost = elapsed > overhead ? elapsed - overhead : 0;
  run_cost += cost;
  return cost;
}

__attribute__((noinline)) void ingot_layer_done(int index) {
  const uint64_t cost = end_interval(platform_clock(), layer_overhead);
  if (model && index < model->layer_count) layer_costs[index] += cost;
  interval_start = platform_clock();
}

__attribute__((noinline)) static int32_t timed(int32_t (*run)(void*, void* const*, void* const*),
                                               void* const* outputs) {
  run_cost = 0;
  interval_start = platform_clock();
  const int32_t status = run(arena, buffers, outputs);
  end_interval(platform_clock(), run_overhead);
  return status;
}

static int32_t do_nothing(void* unused, void* const* inputs, void* const* outputs) {
  (void)unused, (void)inputs, (void)outputs;
  return 0;
}

/* Finds what measuring costs, so that it can be left out. */
static void calibrate(void) {
  uint64_t least_run = UINT64_MAX;
  uint64_t least_layer = UINT64_MAX;
  for (int i = 0; i < 8; ++i) {
    timed(do_nothing, NULL);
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
  for (int i = 0; model->input && i < model->input_count; ++i) {
    if (buffer_bytes(i) > 0) memcpy(model->input(arena, i), buffers[i], buffer_bytes(i));
  }
  const int32_t status = timed(model->run, buffers + model->input_count);
  if (status != 0) harness_fail(HARNESS_RUN_FAILED, 0, status);
  check_guards(arena, model->arena_bytes);
  for (int i = 0; i < port_count(); ++i) check_guards(buffers[i], buffer_bytes(i));
  reply(HARNESS_RAN, 0, run_cost);
}

static void run_model(uint32_t repeat) {
  fill_with_junk(arena, model->state_bytes, model->arena_bytes);
  for (int i = 0; i < port_count(); ++i) fill_with_junk(buffers[i], 0, buffer_bytes(i));
  for (int i = 0; i < model->input_count; ++i) platform_read(buffers[i], buffer_bytes(i));
  for (int i = 0; i < model->layer_count; ++i) layer_costs[i] = 0;

  while (repeat-- > 0) run_once();

  for (int i = 0; i < model->layer_count; ++i) reply(HARNESS_LAYER, 0, layer_costs[i]);
  for (int i = 0; i < model->output_count; ++i) {
    const int port = model->input_count + i;
    const void* data = model->output ? model->output(arena, i) : buffers[port];
    platform_write(data, model->ports[port].bytes);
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
