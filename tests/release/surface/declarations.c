/* The names that options add to a header, with their types. Add to this, and take nothing away. */
#include "blob.h"
#include "noise.h"
#include "reader.h"

#define HAS_TYPE(value, type) _Static_assert(_Generic(value, type: 1, default: 0), #value)

HAS_TYPE(&noise_set_input_shape, int32_t (*)(void*, int, const int32_t*));
HAS_TYPE(&noise_input_shape, const int32_t* (*)(void*, int));
HAS_TYPE(&noise_output_shape, const int32_t* (*)(void*, int));
HAS_TYPE(&noise_seed, void (*)(void*, uint32_t));
const int least_shapes[][1] = {NOISE_INPUT_0_MIN_SHAPE, NOISE_OUTPUT_0_MIN_SHAPE};

HAS_TYPE(&blob_step, int32_t (*)(void*, int*));
HAS_TYPE(&blob_input_quantization, int32_t (*)(void*, int, blob_quantization*));
HAS_TYPE(&blob_output_quantization, int32_t (*)(void*, int, blob_quantization*));
HAS_TYPE((reader_config){0}.read_weights, int32_t (*)(void*, uint32_t, void*, uint32_t));
const blob_config config = {.scratch = 0, .weights = 0, .weights_bytes = BLOB_WEIGHTS_BYTES};
const blob_quantization quantization = {.scale = 1, .zero_point = 0};
const char layout[] = BLOB_WEIGHTS_LAYOUT;
_Static_assert(BLOB_OWN_ARENA_BYTES < BLOB_SCRATCH_BYTES, "arenas");

_Static_assert(BLOB_ERROR_INDEX == -6 && BLOB_ERROR_SHAPE == -7 && BLOB_ERROR_BOUND == -8,
               "statuses");
_Static_assert(BLOB_ERROR_DOMAIN == -9 && BLOB_ERROR_WEIGHTS == -10, "statuses");
_Static_assert(BLOB_ERROR_NPU == -20, "statuses");
