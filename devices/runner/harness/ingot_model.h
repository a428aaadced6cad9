/* Compiled models as a table, for programs that serve any model. Ingot generates the table. */
#ifndef INGOT_MODEL_H_
#define INGOT_MODEL_H_

#include <stddef.h>
#include <stdint.h>

/* Signed, unsigned, floating-point and boolean elements. The first three are DLPack's codes. */
enum ingot_kind { INGOT_KIND_I, INGOT_KIND_U, INGOT_KIND_F, INGOT_KIND_B };

struct ingot_port {
  const char* name;
  size_t bytes;
  uint8_t kind;
  uint8_t element_bytes;
  uint8_t rank;
  const int64_t* shape;
};

struct ingot_model {
  const char* name;
  size_t arena_bytes;
  size_t arena_align;
  size_t state_bytes;
  int input_count;
  int output_count;
  int layer_count;
  const struct ingot_port* ports; /* The inputs, then the outputs. */

  int32_t (*init)(void* arena);
  void (*deinit)(void* arena);
  int32_t (*run)(void* arena);
  void* (*input)(void* arena, int index);
  void* (*output)(void* arena, int index);
  /* Null unless a shape varies. `ports` then has the largest. */
  int32_t (*set_input_shape)(void* arena, int index, const int32_t* shape);
  const int32_t* (*input_shape)(void* arena, int index);
  const int32_t* (*output_shape)(void* arena, int index);
};

/* The present size of entry `port` of a model's ports. */
static inline size_t ingot_port_bytes(const struct ingot_model* model, void* arena, int port) {
  const int output = port - model->input_count;
  if (!model->input_shape) return model->ports[port].bytes;
  const int32_t* shape =
      output < 0 ? model->input_shape(arena, port) : model->output_shape(arena, output);
  size_t bytes = model->ports[port].element_bytes;
  for (int axis = 0; axis < model->ports[port].rank; ++axis) bytes *= (size_t)shape[axis];
  return bytes;
}

extern const struct ingot_model ingot_models[];
extern const int ingot_model_count;

/* A model that is built for profiling calls this after each layer. */
void ingot_layer_done(int index);

#endif
