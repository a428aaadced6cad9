#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "passes/import/tflite/flatbuffer.h"
#include "passes/ir/constant.h"

// A .tflite file as plain structs. Every index in them is in range.
namespace ingot::tflite {

// The element types that need more than a DType, with the schema's numbers.
enum class Encoding : int8_t { kComplex64 = 8, kResource = 13, kInt4 = 17, kInt2 = 19 };

// Tables of `size` values, one after the other, that indices of `bits` bits choose from.
struct Palette {
  Bytes values;
  int bits = 0;
  int64_t size = 0;
};

struct TensorInfo {
  std::string name;  // "tensor_N" if the file gives none.
  int8_t type_code = 0;
  Shape shape;
  Shape signature;  // `shape`, with -1 for each size that is decided at run time.
  Bytes data;       // Empty unless it is a constant.
  Table sparsity;
  bool is_variable = false;
  // Empty, one, or one per element of `quantized_axis`.
  std::vector<float> scales;
  std::vector<int64_t> zero_points;
  int32_t quantized_axis = 0;
  // Set in place of `scales` if each run of `size` elements on the last axis has a scale of its
  // own.
  struct Blocks {
    int32_t scales, zero_points;  // Tensors of the subgraph. The second may be -1.
    int32_t size;                 // Zero if the blocks have any other form.
  };
  std::optional<Blocks> blocks;
  std::optional<Palette> palette;  // If `data` holds indices.

  bool Is(Encoding encoding) const { return type_code == static_cast<int8_t>(encoding); }
  // The width of an element that shares its byte with others, or else zero.
  int packed_bits() const { return Is(Encoding::kInt4) ? 4 : Is(Encoding::kInt2) ? 2 : 0; }
  // The type of an element (of each part, if it is complex; int8 if it is packed). Throws
  // `unsupported-operator` for strings and the like.
  DType dtype() const;
  bool is_constant() const;
  // The constant's elements: unpacked, dense, and where possible a view of the file.
  Constant Load() const;
};

struct OperatorInfo {
  std::string_view name;  // A builtin's name in the schema, or a custom operator's own.
  bool is_custom = false;
  std::vector<int32_t> inputs;  // -1 marks an omitted one.
  std::vector<int32_t> outputs;
  Table options;
  std::string_view custom_options;
};

struct Subgraph {
  std::vector<TensorInfo> tensors;
  std::vector<int32_t> inputs, outputs;
  std::vector<OperatorInfo> operators;
};

// An entry point, with the names that the model's author gave to its tensors.
struct Signature {
  std::string key;
  uint32_t subgraph = 0;
  std::multimap<int32_t, std::string> inputs, outputs;  // By tensor.
};

struct ModelFile {
  std::vector<Subgraph> subgraphs;  // At least one.
  std::vector<Signature> signatures;
};

// The result refers to `file`, which must outlive it. Throws `invalid-model` or `over-limit`.
ModelFile ReadModelFile(const Bytes& file);

// The schema's name for a builtin operator, or an empty string if `code` is newer than Ingot.
std::string_view BuiltinName(int32_t code);

}  // namespace ingot::tflite
