/* Uses the names of the generated C, with their types. Add to this, and take nothing away. */
#include <stddef.h>
#include <string.h>

#include "add.h"
#include "detector.h"
#include "net.h"

#define HAS_TYPE(value, type) _Static_assert(_Generic(value, type: 1, default: 0), #value)
#define EXPECT(condition) \
  if (!(condition)) return __LINE__

HAS_TYPE(&net_init, int32_t (*)(void*));
HAS_TYPE(&net_init_with, int32_t (*)(void*, const net_config*));
HAS_TYPE(&net_input, void* (*)(void*, int));
HAS_TYPE(&net_output, void* (*)(void*, int));
HAS_TYPE(&net_input_image, int8_t* (*)(void*));
HAS_TYPE(&net_output_scores, const int8_t* (*)(void*));
HAS_TYPE(&net_run, int32_t (*)(void*));
HAS_TYPE(&net_run_io, int32_t (*)(void*, const void* const*, void* const*));
HAS_TYPE(&net_self_test, int32_t (*)(void*));
HAS_TYPE(&net_deinit, void (*)(void*));
HAS_TYPE(&detector_small_init, int32_t (*)(void*));
HAS_TYPE(&detector_small_run, int32_t (*)(void*));
HAS_TYPE(&detector_small_output_found, const uint8_t* (*)(void*));
HAS_TYPE(NET_INPUT_0_SCALE, float);
HAS_TYPE(NET_OUTPUT_0_SCALE, float);

_Static_assert(NET_OK == 0 && NET_ERROR_ARENA == -1 && NET_ERROR_CPU == -2, "statuses");
_Static_assert(NET_ERROR_THREADS == -3 && NET_ERROR_BRANCH == -4, "statuses");
_Static_assert(NET_ERROR_SELF_TEST == -5, "statuses");
_Static_assert(NET_INPUT_COUNT == 1 && NET_OUTPUT_COUNT == 1 && NET_THREADS == 2, "counts");
_Static_assert(NET_INPUT_0_ELEMENTS == 1024 && NET_OUTPUT_0_ELEMENTS == 4, "sizes");
_Static_assert(NET_INPUT_0_ZERO_POINT == -128 && NET_OUTPUT_0_ZERO_POINT == -128, "zero points");
_Static_assert(NET_STATE_BYTES <= NET_RUN_IO_ARENA_BYTES, "arenas");
_Static_assert(DETECTOR_SMALL_ARENA_BYTES <= DETECTOR_ARENA_BYTES, "arenas");

static _Alignas(NET_ARENA_ALIGN) uint8_t arena[NET_ARENA_BYTES];
static _Alignas(NET_ARENA_ALIGN) uint8_t fast_arena[NET_FAST_ARENA_BYTES + 1];
static _Alignas(ADD_ARENA_ALIGN) uint8_t add_arena[ADD_ARENA_BYTES];
int hooks;

static void in_turn(void* context, int32_t count, void (*task)(void*, int32_t), void* data) {
  (void)context;
  for (int32_t i = 0; i < count; ++i) task(data, i);
}

int32_t my_add(const void* const* inputs, void* const* outputs) {
  *(float*)outputs[0] = *(const float*)inputs[0] + 10 * *(const float*)inputs[1];
  return 0;
}

int main(void) {
  const int input_shape[NET_INPUT_0_RANK] = NET_INPUT_0_SHAPE;
  const int output_shape[NET_OUTPUT_0_RANK] = NET_OUTPUT_0_SHAPE;
  EXPECT(input_shape[1] == 32 && output_shape[1] == 4);

  const net_config config = {.fast_arena = fast_arena, .parallel_for = in_turn, .context = NULL};
  EXPECT(net_init_with(arena, &config) == NET_OK && net_self_test(arena) == NET_OK);
  const int8_t image[NET_INPUT_0_BYTES] = {127};
  int8_t scores[NET_OUTPUT_0_BYTES];
  EXPECT(net_run_io(arena, (const void*[]){image}, (void*[]){scores}) == NET_OK);
  memcpy(net_input(arena, 0), image, sizeof image);
  hooks = 0;
  EXPECT(net_run(arena) == NET_OK && hooks == NET_LAYER_COUNT);
  EXPECT(memcmp(net_output(arena, 0), scores, sizeof scores) == 0);
  net_deinit(arena);

  EXPECT(add_init(add_arena) == ADD_OK);
  *add_input_a(add_arena) = 4;
  *add_input_b(add_arena) = 7;
  EXPECT(add_run(add_arena) == ADD_OK && *add_output_sum(add_arena) == 74);
  return 0;
}
