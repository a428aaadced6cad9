#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "support/tensor.h"

// An ONNX file as plain structs, so that only its parser needs protobuf. Nothing here has been
// checked. The default domain is always spelt "".
namespace ingot::onnx_import {

// TensorProto.DataType. A file may hold other numbers too.
enum class Element : int32_t {
  kUndefined = 0,
  kFloat = 1,
  kUint8 = 2,
  kInt8 = 3,
  kUint16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kString = 8,
  kBool = 9,
  kFloat16 = 10,
  kDouble = 11,
  kUint32 = 12,
  kUint64 = 13,
  kBfloat16 = 16,
  kUint4 = 21,
  kInt4 = 22,
  kUint2 = 25,
  kInt2 = 26,
};

struct TensorDef {
  std::string name;
  Element element = Element::kUndefined;
  Shape shape;
  Bytes data;  // Little-endian, whichever field held it. `raw_data` is a view of the file.
  // The `location` and `offset` of data in another file.
  std::optional<std::map<std::string, std::string>> external;
  // If there are two, the tensor is sparse: these are its values and their indices.
  std::vector<TensorDef> sparse;
};

struct GraphDef;

// A single number or string is a list of one.
struct AttributeDef {
  std::string name;
  std::string reference;  // In a function: the caller's attribute that this one stands for.
  std::vector<int64_t> ints;
  std::vector<double> floats;
  std::vector<std::string> strings;
  std::shared_ptr<const TensorDef> tensor;
  std::shared_ptr<const GraphDef> graph;
};

struct NodeDef {
  std::string name, domain, op, overload;
  std::vector<std::string> inputs, outputs;  // "" stands for an absent one.
  std::vector<AttributeDef> attributes;
  std::vector<std::string> captures;  // What its subgraphs read from the graphs around them.
};

struct ValueDef {
  std::string name;
  bool is_tensor = true;  // Not a sequence, map or optional.
  Element element = Element::kUndefined;
  std::optional<Shape> shape;  // -1 marks an open size.
  std::map<int, std::string> symbols;
};

struct GraphDef {
  std::vector<NodeDef> nodes;
  std::vector<TensorDef> initializers;
  std::vector<ValueDef> inputs, outputs, intermediates;
};

using Opsets = std::map<std::string, int64_t>;  // Versions by domain.

struct FunctionDef {
  std::string domain, name, overload;
  Opsets opsets;
  std::vector<AttributeDef> defaults;
  GraphDef body;
};

struct ModelDef {
  Opsets opsets;
  GraphDef graph;
  std::vector<FunctionDef> functions;
  std::map<std::string, std::string> metadata;
};

// Throws `invalid-model` or `over-limit`. Reads none of the weights that `raw_data` holds.
ModelDef ParseModel(const Bytes& file);

}  // namespace ingot::onnx_import
