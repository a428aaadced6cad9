/* The parts of TVM's C ABI that this file needs, so that it builds with or without TVM's headers.
 */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifndef TVM_DLL
#define TVM_DLL
#endif

#if defined(__GNUC__)
#define MLF_ALIGNED(bytes) __attribute__((aligned(bytes)))
/* Every module has a system library. When several are linked, the first one's is used. */
#define MLF_WEAK __attribute__((weak))
#else
#define MLF_ALIGNED(bytes) _Alignas(bytes)
#define MLF_WEAK
#endif

typedef union {
  int64_t integer;
  const void* pointer;
} mlf_value;

typedef struct {
  uint8_t code, bits;
  uint16_t lanes;
} mlf_dtype;

typedef struct {
  void* data;
  int32_t device_type, device_id, rank;
  mlf_dtype dtype;
  const int64_t *shape, *strides;
  uint64_t byte_offset;
} mlf_tensor;

typedef struct {
  const char* name;
  const int64_t* shape;
  int64_t rank;
  mlf_dtype dtype;
} mlf_tensor_info;

typedef struct {
  int64_t version;
  struct {
    const mlf_tensor_info* items;
    int64_t count;
  } inputs, outputs, workspace_pools, constant_pools;
  const char* name;
} mlf_metadata;

#define MLF_PACKED_PARAMETERS \
  mlf_value *args, int *codes, int count, mlf_value *result, int *result_code, void *resource
typedef int32_t (*mlf_function)(MLF_PACKED_PARAMETERS);

typedef struct {
  const char* names;
  const mlf_function* functions;
} mlf_registry;

enum { MLF_HANDLE = 3, MLF_TENSOR = 7, MLF_ARRAY = 13 };

/* Finds each argument's elements. Fails unless they are `expected` tensors of at least `sizes`. */
static inline int mlf_unpack(const mlf_value* args, const int* codes, int count, int expected,
                             const size_t* sizes, void** data) {
  if (count != expected) return 0;
  for (int i = 0; i < count; ++i) {
    if (codes[i] != MLF_TENSOR && codes[i] != MLF_ARRAY && codes[i] != MLF_HANDLE) return 0;
    const mlf_tensor* tensor = (const mlf_tensor*)args[i].pointer;
    uint64_t size = (tensor->dtype.bits + 7u) / 8u;
    for (int32_t axis = 0; axis < tensor->rank; ++axis) size *= (uint64_t)tensor->shape[axis];
    if (size < sizes[i]) return 0;
    data[i] = (char*)tensor->data + tensor->byte_offset;
  }
  return 1;
}
