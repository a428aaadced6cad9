// The element types and stored forms of constant tensors.
#include <algorithm>
#include <cstring>
#include <iterator>

#include "passes/import/idioms.h"
#include "passes/import/tflite/palettes.h"
#include "passes/ir/infer.h"
#include "passes/ir/limits.h"
#include "passes/ir/narrow.h"
#include "support/diagnostic.h"

namespace ingot::tflite {
namespace {

// Expands the sparse format: nested levels, each dense or compressed (CSR). The first levels walk
// the tensor's axes in units of blocks, and the others walk inside a block.
class Densifier {
 public:
  Densifier(const TensorInfo& tensor, const TensorType& type)
      : name_(tensor.name), width_(SizeOf(type.dtype)), stored_(tensor.data.view()) {
    enum { kOrder, kBlockAxes, kLevels };
    const auto order = tensor.sparsity.Vector<int32_t>(kOrder);
    const auto block_axes = tensor.sparsity.Vector<int32_t>(kBlockAxes);
    const std::vector<Table> tables = tensor.sparsity.Children(kLevels);
    const int rank = type.rank();
    Require(block_axes.size() <= rank && order.size() == rank + block_axes.size() &&
            tables.size() == order.size() && type.bytes() <= limits::kFoldBytes);
    Shape strides = StridesOf(type.shape), sizes = type.shape;
    levels_.resize(order.size());
    std::vector<bool> seen(order.size());
    for (size_t i = order.size(); i-- > 0;) {
      const bool in_block = i >= rank;
      Require(order[i] >= 0 && order[i] < std::ssize(order) && (order[i] >= rank) == in_block &&
              !seen[order[i]]);
      seen[order[i]] = true;
      const int axis = in_block ? block_axes[order[i] - rank] : order[i];
      Require(axis >= 0 && axis < rank);
      Level& level = levels_[i] = ReadLevel(tables[i]);
      if (!in_block) level.size = sizes[axis];
      Require(level.size > 0 && sizes[axis] % level.size == 0);
      level.stride = strides[axis];
      strides[axis] *= level.size;
      sizes[axis] /= level.size;
    }
    dense_.resize(type.bytes());
    steps_left_ = (type.elements() + 1) * static_cast<int64_t>(levels_.size() + 1);
  }

  Bytes Run() {
    Walk(0, 0, 0);
    return Bytes(std::move(dense_));
  }

 private:
  struct Level {
    bool compressed = false;
    int64_t size = 0, stride = 0;
    Shape segments, indices;
  };

  static Shape ReadIndices(const Table& level, int type_field) {
    const Table holder = level.Child(type_field + 1);
    const auto widen = [](const auto& values) { return Shape(values.begin(), values.end()); };
    const auto kind = level.Scalar<uint8_t>(type_field);
    if (kind == 1) return widen(holder.Vector<int32_t>(0));
    return kind == 2 ? widen(holder.Vector<uint16_t>(0)) : widen(holder.Vector<uint8_t>(0));
  }

  static Level ReadLevel(const Table& table) {
    enum { kFormat, kDenseSize, kSegmentsType, kIndicesType = 4 };
    return {.compressed = table.Scalar<int8_t>(kFormat) != 0,
            .size = table.Scalar<int32_t>(kDenseSize),
            .segments = ReadIndices(table, kSegmentsType),
            .indices = ReadIndices(table, kIndicesType)};
  }

  void Require(bool holds) const {
    if (!holds) Fail(code::kInvalidModel, "the sparse layout of tensor '{}' is not valid", name_);
  }

  // `entry` counts the stored entries of the level above; `offset` is where that one lies.
  void Walk(size_t depth, int64_t entry, int64_t offset) {
    Require(--steps_left_ >= 0);
    if (depth == levels_.size()) {
      Require((entry + 1) * width_ <= std::ssize(stored_));
      std::memcpy(&dense_[offset * width_], &stored_[entry * width_], width_);
      return;
    }
    const Level& level = levels_[depth];
    if (!level.compressed) {
      for (int64_t i = 0; i < level.size; ++i) {
        Walk(depth + 1, entry * level.size + i, offset + i * level.stride);
      }
      return;
    }
    Require(entry + 1 < std::ssize(level.segments));
    for (int64_t i = level.segments[entry]; i < level.segments[entry + 1]; ++i) {
      Require(i >= 0 && i < std::ssize(level.indices) && level.indices[i] >= 0 &&
              level.indices[i] < level.size);
      Walk(depth + 1, i, offset + level.indices[i] * level.stride);
    }
  }

  const std::string& name_;
  int64_t width_;
  std::string_view stored_;
  std::vector<Level> levels_;
  std::string dense_;
  int64_t steps_left_ = 0;
};

}  // namespace

DType TensorInfo::dtype() const {
  using enum DType;
  struct Kind {
    std::optional<DType> dtype;
    std::string_view name;
  };
  // clang-format off
  static constexpr Kind kKinds[] = {
      {kF32}, {kF16}, {kI32}, {kU8}, {kI64}, {{}, "string"}, {kBool}, {kI16}, {kF32}, {kI8}, {kF64},
      {{}, "complex128"}, {kU64}, {{}, "resource"}, {{}, "variant"}, {kU32}, {kU16}, {kI8},
      {{}, "bfloat16"}, {kI8}, {{}, "uint4"}, {{}, "float8"}, {{}, "float8"}};
  // clang-format on
  const bool known = type_code >= 0 && type_code < std::ssize(kKinds);
  if (known && kKinds[type_code].dtype) return *kKinds[type_code].dtype;
  throw Error({.code = code::kUnsupportedOperator,
               .message = fmt::format("tensor '{}' has the unsupported element type {}", name,
                                      known ? kKinds[type_code].name : std::to_string(type_code)),
               .hint = "export the model with numeric tensors only"});
}

bool TensorInfo::is_constant() const {
  return !data.empty() || sparsity || std::count(shape.begin(), shape.end(), 0) > 0;
}

Constant TensorInfo::Load() const {
  if (palette) return Depaletted(*this, data, *palette);
  TensorType type{dtype(), shape};
  if (Is(Encoding::kComplex64)) type.shape.push_back(2);
  CheckType(type);
  const int bits = packed_bits();
  if (sparsity && bits == 0) return Constant(Tensor(type, Densifier(*this, type).Run()));

  const int64_t size = bits > 0 ? CeilDiv(type.elements() * bits, 8) : type.bytes();
  if (std::ssize(data) < size) {
    Fail(code::kInvalidModel, "tensor '{}' is {}, but its buffer has only {} of {} bytes", name,
         type.ToString(), data.size(), size);
  }
  const Bytes bytes = data.Slice(0, size);
  const auto load = [type, bytes, bits] {
    if (bits > 0) return UnpackIntegers(type, bytes.view(), bits);
    // Any byte but zero is true, and the IR wants exactly 1.
    if (type.dtype != DType::kBool) return Tensor(type, bytes);
    return Tensor::FromInts(type, Tensor({DType::kU8, type.shape}, bytes).ToInts());
  };
  const Constant constant = Constant::Deferred(type, load, type.bytes(), 0);
  return bits > 0 ? constant.WithNarrow({NarrowForm::Kind::kIntegers, bits}) : constant;
}

}  // namespace ingot::tflite
