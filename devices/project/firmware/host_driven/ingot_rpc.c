/* Host-driven firmware: decodes microTVM's RPC packets and encodes the answers. */
#include <string.h>

#include "ingot_calls.h"
#include "ingot_config.h"
#include "ingot_firmware.h"
#include "ingot_link.h"

enum rpc_code {
  RPC_SHUTDOWN = 1,
  RPC_INIT = 2,
  RPC_CALL = 3,
  RPC_RETURN = 4,
  RPC_EXCEPTION = 5,
  RPC_COPY_FROM = 6,
  RPC_COPY_TO = 7,
  RPC_COPY_ACK = 8,
  RPC_GET_GLOBAL = 9,
  RPC_FREE_HANDLE = 10,
  RPC_ALLOCATE = 13,
  RPC_FREE_DATA = 14,
  RPC_SYNC = 15,
  RPC_COPY_AMONG = 16,
  RPC_ALLOCATE_TENSOR = 17
};

static const char malformed[] = "malformed request";
static const char out_of_bounds[] = "the copy is outside the model's tensors";

/* Holds a request, and then the start of its answer. */
static uint64_t packet[INGOT_LINK_PACKET_BYTES / 8];
static uint8_t* cursor;
static uint8_t* request_end;

static int codes[INGOT_MAX_ARGUMENTS];
static union ingot_value arguments[INGOT_MAX_ARGUMENTS];
static struct ingot_tensor tensors[INGOT_MAX_ARGUMENTS];

/* ---- Reading. Each function returns 0 or null if the request is too short. ---- */

static uint8_t* skip(uint64_t size) {
  if (size > (uint64_t)(request_end - cursor)) return NULL;
  cursor += size;
  return cursor - size;
}

static int take(void* value, size_t size) {
  const uint8_t* bytes = skip(size);
  if (bytes) memcpy(value, bytes, size);
  return bytes != NULL;
}

/* Strings and shapes stay in the packet. They slide back over bytes that were already read, to make
 * room for a NUL or to be aligned. */
static const char* take_string(void) {
  uint64_t size;
  uint8_t* text = take(&size, sizeof size) ? skip(size) : NULL;
  if (!text) return NULL;
  char* string = memmove(text - 1, text, (size_t)size);
  string[size] = '\0';
  return string;
}

static int take_tensor(struct ingot_tensor* tensor) {
  uint64_t address;
  if (!take(&address, 8) || !take(tensor->device, 8) || !take(&tensor->rank, 4) ||
      !take(&tensor->kind, 1) || !take(&tensor->bits, 1) || !take(&tensor->lanes, 2)) {
    return 0;
  }
  const uint64_t size = (uint64_t)(uint32_t)tensor->rank * 8;
  const uint8_t* shape = skip(size);
  if (!shape) return 0;
  tensor->data = (void*)(uintptr_t)address;
  tensor->shape = memmove(&packet[(shape - (uint8_t*)packet) / 8], shape, (size_t)size);
  tensor->strides = NULL;
  return take(&tensor->byte_offset, 8);
}

static int take_argument(int index) {
  union ingot_value* value = &arguments[index];
  switch (codes[index]) {
    case INGOT_NULL:
      value->integer = 0;
      return 1;
    case INGOT_STRING:
    case INGOT_BYTES:
      return (value->string = take_string()) != NULL;
    case INGOT_TENSOR:
      return take_tensor(value->pointer = &tensors[index]);
    default:
      return take(&value->integer, 8);
  }
}

/* Returns how many arguments there are, or -1. */
static int take_arguments(void) {
  uint32_t count;
  if (!take(&count, 4) || count > INGOT_MAX_ARGUMENTS) return -1;
  for (int i = 0; i < (int)count; ++i) {
    int32_t code;
    if (!take(&code, 4)) return -1;
    codes[i] = (int)code;
  }
  for (int i = 0; i < (int)count; ++i) {
    if (!take_argument(i)) return -1;
  }
  return (int)count;
}

static uint64_t address_of(const struct ingot_tensor* tensor) {
  return (uintptr_t)tensor->data + tensor->byte_offset;
}

static uint64_t bytes_of(const struct ingot_tensor* tensor) {
  uint64_t size = ((uint32_t)tensor->bits * tensor->lanes + 7) / 8;
  for (int32_t axis = 0; axis < tensor->rank; ++axis) size *= (uint64_t)tensor->shape[axis];
  return size;
}

/* ---- Answering ---- */

static void put(const void* value, size_t size) {
  memcpy(cursor, value, size);
  cursor += size;
}

static void put32(int32_t value) { put(&value, 4); }
static void put64(int64_t value) { put(&value, 8); }

static void begin(enum rpc_code code) {
  cursor = (uint8_t*)&packet[1];
  put32(code);
}

static const char* finish(const void* tail, size_t tail_size) {
  const size_t head_size = (size_t)(cursor - (uint8_t*)packet);
  packet[0] = head_size - 8 + tail_size;
  ingot_link_send(packet, head_size, tail, tail_size);
  return NULL;
}

static const char* answer_one(int code, int64_t value) {
  begin(RPC_RETURN);
  put32(1);
  put32(code);
  if (code != INGOT_NULL) put64(value);
  return finish(NULL, 0);
}

static const char* answer_nothing(void) { return answer_one(INGOT_NULL, 0); }

static void answer_error(const char* message) {
  begin(RPC_EXCEPTION);
  put32(1);
  put32(INGOT_STRING);
  put64((int64_t)strlen(message));
  finish(message, strlen(message));
}

static const char* answer_array(const struct ingot_tensor* tensor) {
  begin(RPC_RETURN);
  put32(3);
  put32(INGOT_INT);
  put32(INGOT_TENSOR);
  put32(INGOT_HANDLE);
  put64(INGOT_ARRAY);
  put64((int64_t)(uintptr_t)tensor->data);
  put(tensor->device, 8);
  put32(tensor->rank);
  put(&tensor->kind, 1);
  put(&tensor->bits, 1);
  put(&tensor->lanes, 2);
  put(tensor->shape, (size_t)tensor->rank * 8);
  put64(0);
  put64((int64_t)(uintptr_t)tensor); /* The handle that the host will free. */
  return finish(NULL, 0);
}

/* A result travels as its type code and then its value. */
static const char* answer_call(const struct ingot_call* call) {
  const int code = call->result_code;
  if (code == INGOT_ARRAY) return answer_array(call->result.pointer);
  begin(RPC_RETURN);
  put32(2);
  put32(INGOT_INT);
  put32(code == INGOT_MODULE || code == INGOT_FUNCTION ? INGOT_HANDLE : code);
  put64(code);
  if (code == INGOT_STRING || code == INGOT_BYTES) {
    const size_t size = code == INGOT_BYTES ? call->result_size : strlen(call->result.string);
    put64((int64_t)size);
    return finish(call->result.pointer, size);
  }
  if (code != INGOT_NULL) put64(call->result.integer);
  return finish(NULL, 0);
}

/* ---- Requests. Each either answers and returns null, or returns an error to be sent. ---- */

static const char* serve_call(void) {
  int64_t function;
  struct ingot_call call = {.codes = codes, .arguments = arguments, .result_code = INGOT_NULL};
  if (!take(&function, 8) || (call.count = take_arguments()) < 0) return malformed;
  const char* error = ingot_invoke(function, &call);
  return error ? error : answer_call(&call);
}

static const char* serve_copy(int32_t code) {
  uint64_t size;
  if (!take_tensor(&tensors[0]) || !take(&size, 8)) return malformed;
  if (!ingot_may_access(address_of(&tensors[0]), size)) return out_of_bounds;
  void* memory = (void*)(uintptr_t)address_of(&tensors[0]);
  if (code == RPC_COPY_TO) return take(memory, (size_t)size) ? answer_nothing() : malformed;
  begin(RPC_COPY_ACK);
  return finish(memory, (size_t)size);
}

static const char* serve_copy_among(const struct ingot_tensor* from,
                                    const struct ingot_tensor* to) {
  const uint64_t size = bytes_of(from);
  if (!ingot_may_access(address_of(from), size) || !ingot_may_access(address_of(to), size)) {
    return out_of_bounds;
  }
  memmove((void*)(uintptr_t)address_of(to), (void*)(uintptr_t)address_of(from), (size_t)size);
  return answer_nothing();
}

static const char* serve_allocation(uint64_t size) {
  const void* memory = ingot_allocate(size);
  if (!memory) return "out of memory: raise the project option workspace_size_bytes";
  return answer_one(INGOT_HANDLE, (int64_t)(uintptr_t)memory);
}

static const char* serve_system_call(int32_t code) {
  const int count = take_arguments();
  if (count < 1) return malformed;
  switch (code) {
    case RPC_GET_GLOBAL:
      if (codes[0] != INGOT_STRING) return malformed;
      return answer_one(INGOT_HANDLE, ingot_find_global(arguments[0].string));
    case RPC_ALLOCATE:
      return count < 2 ? malformed : serve_allocation((uint64_t)arguments[1].integer);
    case RPC_ALLOCATE_TENSOR:
      return codes[0] != INGOT_TENSOR ? malformed : serve_allocation(bytes_of(&tensors[0]));
    case RPC_COPY_AMONG:
      if (count < 2 || codes[0] != INGOT_TENSOR || codes[1] != INGOT_TENSOR) return malformed;
      return serve_copy_among(&tensors[0], &tensors[1]);
    case RPC_FREE_DATA:
      ingot_free();
      return answer_nothing();
    case RPC_FREE_HANDLE: /* Handles own nothing. */
    case RPC_SYNC:
      return answer_nothing();
    default:
      return "unsupported request";
  }
}

static const char* serve(void) {
  int32_t code;
  if (!skip(8) || !take(&code, 4)) return malformed;
  switch (code) {
    case RPC_SHUTDOWN:
      return NULL;
    case RPC_INIT:
      ingot_free_all();
      return answer_nothing();
    case RPC_CALL:
      return serve_call();
    case RPC_COPY_FROM:
    case RPC_COPY_TO:
      return serve_copy(code);
    default:
      return serve_system_call(code);
  }
}

void ingot_firmware_start(void) { ingot_link_start(); }

void ingot_firmware_step(void) {
  cursor = (uint8_t*)packet;
  request_end = cursor + ingot_link_receive(cursor);
  const char* error = serve();
  if (error) answer_error(error);
}
