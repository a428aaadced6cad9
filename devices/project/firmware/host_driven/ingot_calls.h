/* The functions and the memory that a host reaches by RPC. Values have the layout of TVM's C API.
 */
#ifndef INGOT_CALLS_H_
#define INGOT_CALLS_H_

#include <stddef.h>
#include <stdint.h>

enum ingot_type_code {
  INGOT_INT = 0,
  INGOT_HANDLE = 3,
  INGOT_NULL = 4,
  INGOT_TENSOR = 7,
  INGOT_MODULE = 9,
  INGOT_FUNCTION = 10,
  INGOT_STRING = 11,
  INGOT_BYTES = 12,
  INGOT_ARRAY = 13
};

union ingot_value {
  int64_t integer; /* Also the handles of modules and functions. */
  void* pointer;
  const char* string;
};

struct ingot_tensor {
  void* data;
  int32_t device[2];
  int32_t rank;
  uint8_t kind;
  uint8_t bits;
  uint16_t lanes;
  const int64_t* shape;
  const int64_t* strides;
  uint64_t byte_offset;
};

struct ingot_call {
  int count;
  int* codes;
  union ingot_value* arguments;

  int result_code; /* INGOT_NULL unless the function sets it. */
  union ingot_value result;
  size_t result_size; /* Of INGOT_BYTES. */
};

/* The handle of a global function, or 0. */
int64_t ingot_find_global(const char* name);

/* Returns null, or what went wrong. */
const char* ingot_invoke(int64_t function, struct ingot_call* call);

/* Whether the host may read and write these bytes. */
int ingot_may_access(uint64_t address, uint64_t size);

/* Memory for the tensors of a graph executor on the host, or null. It is reused once all of it is
 * freed, or a host connects. */
void* ingot_allocate(uint64_t size);
void ingot_free(void);
void ingot_free_all(void);

#endif
