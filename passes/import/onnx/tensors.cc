#include "passes/import/onnx/tensors.h"

#include <charconv>
#include <cstring>

#include "passes/import/idioms.h"
#include "passes/import/lookalikes.h"
#include "passes/ir/infer.h"
#include "passes/ir/limits.h"
#include "passes/ir/narrow.h"
#include "support/chunker.h"
#include "support/files.h"

namespace ingot::onnx_import {
namespace {

struct ElementRow {
  Element element;
  int bits;
  DType held_as;
};
// The first row for a DType is its own.
constexpr ElementRow kElementRows[] = {
    {Element::kBool, 8, DType::kBool},     {Element::kInt8, 8, DType::kI8},
    {Element::kUint8, 8, DType::kU8},      {Element::kInt16, 16, DType::kI16},
    {Element::kUint16, 16, DType::kU16},   {Element::kInt32, 32, DType::kI32},
    {Element::kUint32, 32, DType::kU32},   {Element::kInt64, 64, DType::kI64},
    {Element::kUint64, 64, DType::kU64},   {Element::kFloat16, 16, DType::kF16},
    {Element::kFloat, 32, DType::kF32},    {Element::kDouble, 64, DType::kF64},
    {Element::kBfloat16, 16, DType::kF32}, {Element::kInt4, 4, DType::kI8},
    {Element::kUint4, 4, DType::kU8},      {Element::kInt2, 2, DType::kI8},
    {Element::kUint2, 2, DType::kU8},
};

std::string ElementName(Element element) {
  // From TensorProto.DataType's 14 on.
  constexpr std::string_view kRareNames[] = {
      "complex64",  "complex128",     "bfloat16", "float8e4m3fn", "float8e4m3fnuz",
      "float8e5m2", "float8e5m2fnuz", "uint4",    "int4",         "float4e2m1",
      "float8e8m0", "uint2",          "int2",     "float6e2m3",   "float6e3m2"};
  if (element == Element::kString) return "string";
  const auto index = static_cast<size_t>(element) - 14;
  if (index < std::size(kRareNames)) return std::string(kRareNames[index]);
  return fmt::format("number {}", static_cast<int>(element));
}

const ElementRow& RowOf(Element element) {
  for (const ElementRow& row : kElementRows) {
    if (row.element == element) return row;
  }
  if (element == Element::kUndefined) Fail(code::kInvalidModel, "an element type is not stated");
  throw Error(
      {.code = code::kUnsupportedOperator,
       .message = fmt::format("the element type {} is not supported", ElementName(element)),
       .hint = "export the model with tensors of bool, integers, float16, float32 or float64"});
}

Tensor Decode(Element element, const TensorType& type, const Bytes& data) {
  const int64_t count = type.elements();
  if (BitsOf(element) < 8) return UnpackIntegers(type, data.view(), BitsOf(element));
  if (element == Element::kBool) {
    return Tensor::Build<uint8_t>(type, [&](uint8_t* out) {
      for (int64_t i = 0; i < count; ++i) out[i] = data.data()[i] != 0;
    });
  }
  if (element == Element::kBfloat16) {  // The upper half of a float32.
    return Tensor::Build<char>(type, [&](char* out) {
      for (int64_t i = 0; i < count; ++i) std::memcpy(out + 4 * i + 2, data.data() + 2 * i, 2);
    });
  }
  return {type, data};
}

// Every tensor of a missing file has the same fault. Under this one name it is reported once.
constexpr char kExternalDataNode[] = "external data";

}  // namespace

int BitsOf(Element element) {
  for (const ElementRow& row : kElementRows) {
    if (row.element == element) return row.bits;
  }
  return 0;
}

DType ComputeType(Element element) {
  return element == Element::kFloat16 ? DType::kF32 : RowOf(element).held_as;
}

DType PortType(Element element) {
  const DType type = RowOf(element).held_as;
  if (ElementOf(type) == element) return type;
  throw Error(
      {.code = code::kUnsupportedOperator,
       .message = fmt::format("inputs and outputs cannot be {}", ElementName(element)),
       .hint = fmt::format("add a Cast, so that the model takes and gives {}", DTypeName(type))});
}

Element ElementOf(DType type) {
  for (const ElementRow& row : kElementRows) {
    if (row.held_as == type) return row.element;
  }
  return Element::kUndefined;
}

const Constant& TensorLoader::Load(const TensorDef& tensor) {
  if (const auto known = constants_.find(&tensor); known != constants_.end()) return known->second;
  return constants_.emplace(&tensor, tensor.sparse.empty() ? Dense(tensor) : Sparse(tensor))
      .first->second;
}

Constant TensorLoader::Dense(const TensorDef& tensor) {
  const ElementRow& row = RowOf(tensor.element);
  const TensorType type{row.held_as, tensor.shape};
  CheckType(type);
  const int64_t size = CeilDiv(type.elements() * row.bits, 8);
  const Bytes data = tensor.external ? ExternalData(tensor, size) : tensor.data;
  if (data.size() != size) {
    Fail(code::kInvalidModel, "tensor '{}' is {}, which takes {} bytes, but it has {}", tensor.name,
         type.ToString(), size, data.size());
  }
  const auto load = [element = tensor.element, type, data] { return Decode(element, type, data); };
  const auto recipe = [element = tensor.element, data] {
    return fmt::format("ONNX {} {}", static_cast<int>(element), Fingerprinter::Of(data.view()));
  };
  Constant constant = Constant::Deferred(type, load, type.bytes(), 0).WithRecipe(recipe);
  if (row.bits < 8) return constant.WithNarrow({NarrowForm::Kind::kIntegers, row.bits});
  if (tensor.element != Element::kBfloat16) return constant;
  return constant.WithNarrow({NarrowForm::Kind::kBfloat16});
}

Constant TensorLoader::Sparse(const TensorDef& tensor) {
  const Tensor values = Dense(tensor.sparse[0]).Load();
  const std::vector<int64_t> indices = Dense(tensor.sparse[1]).Load().ToInts();
  const TensorType type{values.dtype(), tensor.shape};
  CheckType(type);
  // Each value has one flat index, or one index per axis.
  const Shape sizes = indices.size() == values.elements() ? Shape{type.elements()} : type.shape;
  bool valid =
      indices.size() == values.elements() * sizes.size() && type.elements() >= values.elements();
  std::vector<int64_t> positions(values.elements());
  for (size_t i = 0; valid && i < indices.size(); ++i) {
    const int64_t size = sizes[i % sizes.size()];
    valid = indices[i] >= 0 && indices[i] < size;
    if (valid) positions[i / sizes.size()] = positions[i / sizes.size()] * size + indices[i];
  }
  if (!valid) Fail(code::kInvalidModel, "sparse tensor '{}' has bad indices", tensor.name);
  if (type.bytes() > limits::kFoldBytes) {
    Fail(code::kOverLimit, "sparse tensor '{}' expands to more than {} bytes", tensor.name,
         limits::kFoldBytes);
  }
  const auto load = [type, values, positions] {
    const int width = SizeOf(type.dtype);
    return Tensor::Build<char>(type, [&](char* out) {
      for (size_t i = 0; i < positions.size(); ++i) {
        std::memcpy(out + positions[i] * width, values.bytes().data() + i * width, width);
      }
    });
  };
  return Constant::Deferred(type, load, type.bytes(), 0);
}

Bytes TensorLoader::ExternalData(const TensorDef& tensor, int64_t size) {
  const auto entry = [&](const char* key, const char* fallback) {
    const auto found = tensor.external->find(key);
    return found == tensor.external->end() ? std::string(fallback) : found->second;
  };
  const std::string location = entry("location", ""), digits = entry("offset", "0");
  const Bytes& file = ExternalFile(location);
  uint64_t offset = 0;
  const auto parsed = std::from_chars(digits.data(), digits.data() + digits.size(), offset);
  if (parsed.ec != std::errc() || parsed.ptr != digits.data() + digits.size()) {
    Fail(code::kInvalidModel, "tensor '{}' has the offset '{}'", tensor.name, digits);
  }
  if (const std::string length = entry("length", "");
      !length.empty() && length != std::to_string(size)) {
    Fail(code::kInvalidModel,
         "tensor '{}' takes {} bytes, but its external data has the length '{}'", tensor.name, size,
         length);
  }
  if (offset > file.size() || size > file.size() - offset) {
    throw Error(
        {.code = code::kInvalidModel,
         .node = kExternalDataNode,
         .message = fmt::format("'{}' is cut short: it has only {} bytes", location, file.size()),
         .hint = "check that the export or download finished"});
  }
  return file.Slice(offset, size);
}

const Bytes& TensorLoader::ExternalFile(const std::string& location) {
  std::string path = location;
  while (path.starts_with("./")) path.erase(0, 2);
  if (!IsPlainRelativePath(path)) {
    throw Error({.code = code::kInvalidModel,
                 .node = kExternalDataNode,
                 .message = fmt::format("the path '{}' is not within the model's folder", location),
                 .hint = "save the model with its data beside it"});
  }
  const auto [file, is_new] = files_.try_emplace(path);
  if (is_new && hooks_.read_file) file->second = hooks_.read_file(path);
  if (const Lookalike* stand_in = file->second ? FindStandIn(file->second->view()) : nullptr) {
    throw Error({.code = code::kInvalidModel,
                 .node = kExternalDataNode,
                 .message = fmt::format("'{}' is {}, not weights", location, stand_in->what),
                 .hint = std::string(stand_in->fix)});
  }
  if (file->second) return *file->second;
  throw Error(
      {.code = code::kMissingFile,
       .node = kExternalDataNode,
       .message = fmt::format("the model keeps weights in '{}', which is missing", location),
       .hint = "put that file beside the model"});
}

}  // namespace ingot::onnx_import
