/* Runs the model "probe" once: its inputs come from standard input, and its outputs go to standard
 * output. sizes.h lists their sizes in bytes, and ends each list with -1. */
#include <stdio.h>
#include <stdlib.h>

#include "probe.h"
#include "sizes.h"

int main(void) {
  char* memory = malloc((size_t)PROBE_ARENA_BYTES + PROBE_ARENA_ALIGN);
  void* arena;
  int i;
  if (memory == NULL) {
    fputs("out of memory\n", stderr);
    return 1;
  }
  arena = memory + (PROBE_ARENA_ALIGN - (size_t)memory % PROBE_ARENA_ALIGN);
  if (probe_init(arena) != 0) return 2;
  for (i = 0; input_sizes[i] >= 0; ++i) {
    const size_t size = (size_t)input_sizes[i];
    if (fread(probe_input(arena, i), 1, size, stdin) != size) return 3;
  }
  if (probe_run(arena) != 0) return 4;
  for (i = 0; output_sizes[i] >= 0; ++i) {
    fwrite(probe_output(arena, i), 1, (size_t)output_sizes[i], stdout);
  }
  return fflush(stdout) == 0 ? 0 : 5;
}
