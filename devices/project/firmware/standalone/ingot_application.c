/* Standalone firmware: runs the model with no host attached. Make it yours by changing
 * `fill_input` and `use_output`. */
#include <string.h>

#include "ingot_config.h"
#include "ingot_firmware.h"
#include "ingot_model.h"
#include "ingot_print.h"

/* The values given to `ingot project create --input`; null stands for zeros. */
extern const void* const ingot_sample_inputs[];
/* Their shapes, for the inputs that vary; null stands for the largest. */
extern const int32_t* const ingot_sample_shapes[];

static void fill_input(int index, const struct ingot_port* port, void* data) {
  if (ingot_sample_inputs[index]) {
    memcpy(data, ingot_sample_inputs[index], port->bytes);
  } else {
    memset(data, 0, port->bytes);
  }
}

static void use_output(int index, const struct ingot_port* port, const void* data) {
  ingot_print("output ");
  ingot_print_integer(index);
  ingot_print(":");
  ingot_print_elements(port, data);
  ingot_print("\r\n");
}

static uint8_t arena[INGOT_MEMORY_BYTES] __attribute__((aligned(INGOT_MEMORY_ALIGN)));
static const struct ingot_model* const model = &ingot_models[0];
static int32_t init_status;

void ingot_firmware_start(void) { init_status = model->init(arena); }

void ingot_firmware_step(void) {
  ingot_print("model ");
  ingot_print(model->name);
  ingot_print("\r\n");
  for (int i = 0; i < model->input_count; ++i) {
    struct ingot_port port = model->ports[i];
    if (ingot_sample_shapes[i]) model->set_input_shape(arena, i, ingot_sample_shapes[i]);
    port.bytes = ingot_port_bytes(model, arena, i);
    fill_input(i, &port, model->input(arena, i));
  }

  const uint32_t start = ingot_board_ticks();
  const int32_t status = init_status != 0 ? init_status : model->run(arena);
  const uint64_t ticks = (uint32_t)(ingot_board_ticks() - start);

  for (int i = 0; status == 0 && i < model->output_count; ++i) {
    struct ingot_port port = model->ports[model->input_count + i];
    port.bytes = ingot_port_bytes(model, arena, model->input_count + i);
    use_output(i, &port, model->output(arena, i));
  }
  ingot_print("status ");
  ingot_print_integer(status);
  ingot_print(" after ");
  ingot_print_integer((int64_t)(ticks * 1000000 / ingot_board_ticks_per_second()));
  ingot_print(" us\r\n");
  ingot_board_pause();
}
