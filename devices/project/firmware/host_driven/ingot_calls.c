/* What a host can call: microTVM's AOT executor over Ingot's table of models, the system library of
 * a graph archive, and Ingot's own functions, which make a run safe to retry. */
#include "ingot_calls.h"

#include <ctype.h>
#include <string.h>

#include "ingot_config.h"
#include "ingot_executor.h"
#include "ingot_link.h"

enum { MODULE_SYSTEM = 1, MODULE_EXECUTOR = 2 };
/* Handles below these count through `functions`. */
enum { FUNCTION_TIMED = 0x100, FUNCTION_FIRST_PACKED = 0x200 };
enum { MAX_TIMED_REPEATS = 16, MAX_ARRAY_RANK = 32 };

static int64_t find_function(int64_t module, const char* name);

static const char* give(struct ingot_call* call, int code, int64_t value) {
  call->result_code = code;
  call->result.integer = value;
  return NULL;
}

static const char* give_pointer(struct ingot_call* call, int code, const void* data, size_t size) {
  call->result_code = code;
  call->result.string = data;
  call->result_size = size;
  return NULL;
}

/* ---- The system library ---- */

#if INGOT_HEAP_BYTES > 0
typedef int (*packed_function)(union ingot_value*, int*, int, union ingot_value*, int*, void*);
struct registry {
  const char* names; /* A 16-bit count, then the names. */
  const packed_function* functions;
};
const struct registry* const* TVMSystemLibEntryPoint(void);

static int packed_count(void) {
  const uint8_t* names = (const uint8_t*)(*TVMSystemLibEntryPoint())->names;
  return names[0] | names[1] << 8;
}

static int64_t find_packed(const char* name) {
  const char* entry = (*TVMSystemLibEntryPoint())->names + 2;
  for (int i = 0; i < packed_count(); ++i, entry += strlen(entry) + 1) {
    if (strcmp(entry, name) == 0) return FUNCTION_FIRST_PACKED + i;
  }
  return 0;
}

static const char* call_packed(int64_t index, struct ingot_call* call) {
  if (index >= packed_count()) return "no such function";
  const int status = (*TVMSystemLibEntryPoint())
                         ->functions[index](call->arguments, call->codes, call->count,
                                            &call->result, &call->result_code, NULL);
  return status == 0 ? NULL : "the operator failed";
}
#else
static int64_t find_packed(const char* name) { return (void)name, 0; }
static const char* call_packed(int64_t index, struct ingot_call* call) {
  return (void)index, (void)call, "no such function";
}
#endif

static uint8_t heap[INGOT_HEAP_BYTES + 1] __attribute__((aligned(INGOT_MEMORY_ALIGN)));
static size_t heap_used;
static int heap_blocks;

void* ingot_allocate(uint64_t size) {
  const size_t start = ingot_aligned(heap_used);
  if (start > sizeof heap || size > sizeof heap - start) return NULL;
  heap_used = start + (size_t)size;
  ++heap_blocks;
  return heap + start;
}

void ingot_free_all(void) { heap_used = 0, heap_blocks = 0; }

void ingot_free(void) {
  if (--heap_blocks <= 0) ingot_free_all();
}

static int lies_within(uint64_t address, uint64_t size, const void* start, size_t limit) {
  const uint64_t offset = address - (uintptr_t)start;
  return offset <= limit && size <= limit - offset;
}

int ingot_may_access(uint64_t address, uint64_t size) {
  const struct ingot_model* model = ingot_executor_model();
  for (int i = 0; model && i < model->input_count + model->output_count; ++i) {
    if (lies_within(address, size, ingot_executor_data(i), model->ports[i].bytes)) return 1;
  }
  return lies_within(address, size, heap, heap_used);
}

static const char* system_lib(struct ingot_call* call) {
  return give(call, INGOT_MODULE, MODULE_SYSTEM);
}

static const char* module_get_function(struct ingot_call* call) {
  const int64_t function = find_function(call->arguments[0].integer, call->arguments[1].string);
  return give(call, function ? INGOT_FUNCTION : INGOT_NULL, function);
}

static const char* max_packet_size(struct ingot_call* call) {
  return give(call, INGOT_INT, INGOT_LINK_PACKET_BYTES - 8); /* Without the packet's length. */
}

/* ---- The executor ---- */

static int64_t last_sequence;

/* TVM's client always asks for "default", so any unknown name means the first model. */
static const char* create_executor(struct ingot_call* call) {
  int index = ingot_model_count - 1;
  while (index > 0 && strcmp(ingot_models[index].name, call->arguments[2].string) != 0) --index;
  last_sequence = 0;
  if (ingot_executor_load(index) != 0) return "the model's init function failed";
  return give(call, INGOT_MODULE, MODULE_EXECUTOR);
}

/* TVM's scripts write a name with underscores for all but its letters and digits. */
static int names_port(const char* name, const struct ingot_port* port) {
  const char* own = port->name;
  while (*own && (*name == *own || (*name == '_' && !isalnum((unsigned char)*own)))) ++name, ++own;
  return *name == '\0' && *own == '\0';
}

/* The input that the first argument names or numbers, or -1. */
static int input_index(const struct ingot_call* call) {
  const struct ingot_model* model = ingot_executor_model();
  for (int i = 0; i < model->input_count; ++i) {
    if (call->codes[0] == INGOT_STRING ? names_port(call->arguments[0].string, &model->ports[i])
                                       : call->arguments[0].integer == i) {
      return i;
    }
  }
  return -1;
}

static const char* give_array(struct ingot_call* call, int index) {
  static struct ingot_tensor tensor = {.device = {1, 0}, .lanes = 1};
  const struct ingot_port* port = &ingot_executor_model()->ports[index];
  const int is_bool = port->kind == INGOT_KIND_B; /* One unsigned bit, to TVM. */
  if (port->rank > MAX_ARRAY_RANK) return "the tensor has too many axes";
  tensor.data = ingot_executor_data(index);
  tensor.rank = port->rank;
  tensor.kind = is_bool ? INGOT_KIND_U : port->kind;
  tensor.bits = is_bool ? 1 : 8 * port->element_bytes;
  tensor.shape = port->shape;
  return give_pointer(call, INGOT_ARRAY, &tensor, 0);
}

static const char* get_input(struct ingot_call* call) {
  return input_index(call) < 0 ? "no such input" : give_array(call, input_index(call));
}

static const char* get_input_index(struct ingot_call* call) {
  return give(call, INGOT_INT, input_index(call));
}

static const char* get_input_name(struct ingot_call* call) {
  if (input_index(call) < 0) return "no such input";
  return give_pointer(call, INGOT_STRING, ingot_executor_model()->ports[input_index(call)].name, 0);
}

static const char* set_input(struct ingot_call* call) {
  const int index = input_index(call);
  if (index < 0) return "no such input";
  const struct ingot_tensor* from = call->arguments[1].pointer;
  const size_t size = ingot_executor_model()->ports[index].bytes;
  if (!ingot_may_access((uintptr_t)from->data, size)) return "the tensor is too small";
  memmove(ingot_executor_data(index), from->data, size);
  return NULL;
}

static const char* get_output(struct ingot_call* call) {
  const struct ingot_model* model = ingot_executor_model();
  const int64_t index = call->arguments[0].integer;
  if (index < 0 || index >= model->output_count) return "no such output";
  return give_array(call, model->input_count + (int)index);
}

static const char* get_num_inputs(struct ingot_call* call) {
  return give(call, INGOT_INT, ingot_executor_model()->input_count);
}

static const char* get_num_outputs(struct ingot_call* call) {
  return give(call, INGOT_INT, ingot_executor_model()->output_count);
}

static const char* run(struct ingot_call* call) {
  (void)call;
  return ingot_executor_run() == 0 ? NULL : "the model's run function failed";
}

/* ---- Ingot's additions ---- */

/* zlib's CRC-32 of these ports' bytes. A frame's own 16 bits let one error in 65536 pass. */
static uint32_t checksum(int first_port, int count) {
  uint32_t crc = 0xFFFFFFFFu;
  for (int port = first_port; port < first_port + count; ++port) {
    const uint8_t* data = ingot_executor_data(port);
    for (size_t i = 0; i < ingot_executor_model()->ports[port].bytes; ++i) {
      crc ^= data[i];
      for (int bit = 0; bit < 8; ++bit) crc = crc & 1 ? crc >> 1 ^ 0xEDB88320u : crc >> 1;
    }
  }
  return ~crc;
}

static const char* digest(struct ingot_call* call) {
  return give_pointer(call, INGOT_STRING, INGOT_MODEL_DIGEST, 0);
}

/* (sequence number, the inputs' checksum). A number that repeats gets its answer again without a
 * run. The answer is 64-bit words: the outputs' checksum, ticks per second, the run's ticks, and
 * each layer's ticks. */
static const char* run_checked(struct ingot_call* call) {
  static uint64_t answer[3 + INGOT_MAX_LAYERS];
  const struct ingot_model* model = ingot_executor_model();
  if (call->arguments[0].integer != last_sequence) {
    if (call->arguments[1].integer != checksum(0, model->input_count)) return "damaged inputs";
    const char* error = run(call);
    if (error) return error;
    last_sequence = call->arguments[0].integer;
    answer[0] = checksum(model->input_count, model->output_count);
    answer[1] = ingot_board_ticks_per_second();
    answer[2] = ingot_executor_ticks();
    for (int i = 0; i < model->layer_count; ++i) answer[3 + i] = ingot_executor_layer_ticks(i);
  }
  return give_pointer(call, INGOT_BYTES, answer, 8 * (3 + (size_t)model->layer_count));
}

/* ---- TVM's time evaluator ---- */

static struct {
  int64_t function, number, repeat;
} timed;

static const char* time_evaluator(struct ingot_call* call) {
  timed.function = find_function(call->arguments[0].integer, call->arguments[1].string);
  timed.number = call->arguments[4].integer;
  timed.repeat = call->arguments[5].integer;
  if (!timed.function) return "no such function";
  if (timed.number < 1 || timed.repeat < 1 || timed.repeat > MAX_TIMED_REPEATS) {
    timed.function = 0;
    return "number must be at least 1, and repeat from 1 to 16";
  }
  return give(call, INGOT_FUNCTION, FUNCTION_TIMED);
}

static const char* call_timed(struct ingot_call* call) {
  static double seconds[MAX_TIMED_REPEATS];
  const char* error = ingot_invoke(timed.function, call); /* To warm the caches, as TVM does. */
  for (int i = 0; !error && i < timed.repeat; ++i) {
    uint64_t ticks = 0;
    for (int64_t n = 0; !error && n < timed.number; ++n) {
      const uint32_t start = ingot_board_ticks();
      error = ingot_invoke(timed.function, call);
      ticks += ingot_board_ticks() - start;
    }
    seconds[i] = (double)ticks / (double)ingot_board_ticks_per_second() / (double)timed.number;
  }
  give_pointer(call, INGOT_BYTES, seconds, (size_t)timed.repeat * sizeof *seconds);
  return error;
}

/* ---- Dispatch ---- */

static const struct function {
  int module; /* 0 for a global. */
  const char* name;
  const char* signature; /* One letter per leading argument: string, tensor, or any (.). */
  const char* (*call)(struct ingot_call*);
} functions[] = {
    {0, "runtime.SystemLib", "", system_lib},
    {0, "runtime.RPCTimeEvaluator", ".s....", time_evaluator},
    {0, "tvm.rpc.server.ModuleGetFunction", ".s", module_get_function},
    {0, "tvm.rpc.server.GetCRTMaxPacketSize", "", max_packet_size},
    {0, "tvm.aot_executor.create", "..s", create_executor},
    {0, "ingot.digest.v1", "", digest},
    {MODULE_EXECUTOR, "get_input", ".", get_input},
    {MODULE_EXECUTOR, "get_input_index", ".", get_input_index},
    {MODULE_EXECUTOR, "get_input_name", ".", get_input_name},
    {MODULE_EXECUTOR, "set_input", ".t", set_input},
    {MODULE_EXECUTOR, "get_output", ".", get_output},
    {MODULE_EXECUTOR, "get_num_inputs", "", get_num_inputs},
    {MODULE_EXECUTOR, "get_num_outputs", "", get_num_outputs},
    {MODULE_EXECUTOR, "run", "", run},
    {MODULE_EXECUTOR, "ingot.run.v1", "..", run_checked},
};
enum { FUNCTION_COUNT = sizeof functions / sizeof *functions };

static int64_t find_function(int64_t module, const char* name) {
  if (module == MODULE_SYSTEM) return find_packed(name);
  for (int i = 0; i < FUNCTION_COUNT; ++i) {
    if (functions[i].module == module && strcmp(functions[i].name, name) == 0) return i + 1;
  }
  return 0;
}

int64_t ingot_find_global(const char* name) { return find_function(0, name); }

static int matches(const char* signature, const struct ingot_call* call) {
  for (int i = 0; signature[i] != '\0'; ++i) {
    if (i >= call->count || (signature[i] == 's' && call->codes[i] != INGOT_STRING) ||
        (signature[i] == 't' && call->codes[i] != INGOT_TENSOR)) {
      return 0;
    }
  }
  return 1;
}

const char* ingot_invoke(int64_t handle, struct ingot_call* call) {
  if (handle >= FUNCTION_FIRST_PACKED) return call_packed(handle - FUNCTION_FIRST_PACKED, call);
  if (handle == FUNCTION_TIMED) return call_timed(call);
  if (handle < 1 || handle > FUNCTION_COUNT) return "no such function";
  const struct function* function = &functions[handle - 1];
  if (function->module == MODULE_EXECUTOR && !ingot_executor_model()) return "no model is loaded";
  return matches(function->signature, call) ? function->call(call) : "wrong arguments";
}
