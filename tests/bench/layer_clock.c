/* A model named `net`, with a clock read after each layer. tests/bench/host.py builds this. */
#include <time.h>

static double* spent;
static double last, reading_cost;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static void after_layer(int index) {
  if (!spent) return;
  const double time = now(), taken = time - last - reading_cost;
  spent[index] += taken > 1e-9 ? taken : 1e-9;
  last = time;
}

#define NET_LAYER_HOOK(index) after_layer(index)
#include "net.c"

/* Runs the model, and adds each layer's CPU time to `seconds` unless that is null. */
int32_t timed_run(void* arena, double* seconds) {
  spent = seconds;
  reading_cost = 1;
  for (int i = 0; seconds && i < 16; ++i) {
    const double before = now();
    last = now();
    if (last - before < reading_cost) reading_cost = last - before;
  }
  return net_run(arena);
}
