#include "passes/import/onnx/int8.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "passes/import/onnx/operators/common.h"
#include "passes/interpret/evaluate.h"

namespace ingot::onnx_import {
namespace {

Value FlipSignBit(Value int8) { return Apply(Fn::kXor, int8, -128.0); }

// Evaluates an elementwise function of one int8 tensor at each of its 256 values.
class Tabulator {
 public:
  // Nothing, if `result` is not such a function.
  std::optional<Tensor> Table(Value result) { return Compute(result); }
  Value source() const { return source_; }

 private:
  static constexpr int kMostNodes = 64;

  std::optional<Tensor> Visit(Value x) {
    if (x.constant())
      return x.elements() == 1 ? std::optional(x.constant()->Load().Reshaped({})) : std::nullopt;
    if (x.dtype() != DType::kI8) return Compute(x);
    if (source_ && source_ != x) return std::nullopt;
    source_ = x;
    Shape all(256);
    std::iota(all.begin(), all.end(), -128);
    return Tensor::FromInts({DType::kI8, {256}}, all);
  }

  std::optional<Tensor> Compute(Value x) {
    if (const auto known = tables_.find(x.id()); known != tables_.end()) return known->second;
    const Node* node = x.producer();
    if (node == nullptr || !IsElementwise(node->op) || ++nodes_ > kMostNodes) return std::nullopt;
    std::vector<Tensor> operands;
    for (int i = 0; i < node->operands.size(); ++i) {
      std::optional<Tensor> operand = Visit(x.operand(i));
      if (!operand) return std::nullopt;
      operands.push_back(*std::move(operand));
    }
    return tables_[x.id()] = Evaluate(node->op, operands)[0];
  }

  Value source_;
  int nodes_ = 0;
  std::map<ValueId, Tensor> tables_;
};

// A table that only clamps, as between equal formats, needs no lookup.
Value ApplyTable(Value x, const Tensor& table) {
  const Shape entries = table.ToInts();
  const int64_t low = entries.front(), high = entries.back();
  for (int64_t i = 0; i < entries.size(); ++i) {
    if (entries[i] != std::min(std::max(i - 128, low), high)) return Lookup(x, table);
  }
  if (low > -128) x = Max(x.builder().Scalar(DType::kI8, static_cast<double>(low)), x);
  return high < 127 ? Min(x.builder().Scalar(DType::kI8, static_cast<double>(high)), x) : x;
}

template <typename T>
void CollapseIfUniform(std::vector<T>& values) {
  if (std::count(values.begin(), values.end(), values[0]) == values.size()) values.resize(1);
}

}  // namespace

bool IsShiftedInt8(Value x) {
  if (x.dtype() != DType::kU8 || !x.As<op::Cast>()) return false;
  const Value flipped = x.operand(0);
  return flipped.dtype() == DType::kI8 && flipped.Is(Fn::kXor) && flipped.operand(1).rank() == 0 &&
         KnownNumber(flipped.operand(1)) == -128;
}

Value ToInt8(Value stored) {
  Require(IsInteger(stored.dtype()) && SizeOf(stored.dtype()) == 1, "{} is not an 8-bit tensor",
          stored.type().ToString());
  if (stored.dtype() == DType::kI8) return stored;
  return IsShiftedInt8(stored) ? stored.operand(0).operand(0)
                               : FlipSignBit(Cast(stored, DType::kI8));
}

Value FromInt8(Value int8, DType stored) {
  return stored == DType::kI8 ? int8 : Cast(FlipSignBit(int8), stored);
}

bool IsUsableScale(double scale) { return scale > 0 && std::isfinite(scale); }

std::optional<Dequantized> KnownQuantization(Value integers, Value scale, Value zero,
                                             int64_t axis) {
  const DType type = integers.dtype();
  const auto fits = [&](Value x) {
    return x.constant() && x.elements() > 0 &&
           (x.elements() == 1 || (x.rank() == 1 && x.dim(0) == integers.dim(axis)));
  };
  if ((SizeOf(type) != 1 && type != DType::kI32) || scale.dtype() != DType::kF32 || !fits(scale) ||
      (zero && !fits(zero))) {
    return std::nullopt;
  }
  Dequantized known{type == DType::kI32 ? integers : ToInt8(integers),
                    scale.constant()->Load().ToDoubles(),
                    zero ? zero.constant()->Load().ToInts() : Shape{0}};
  if (!std::all_of(known.scales.begin(), known.scales.end(), IsUsableScale)) return std::nullopt;
  for (int64_t& point : known.zeros) point -= type == DType::kU8 ? 128 : 0;
  CollapseIfUniform(known.zeros);
  CollapseIfUniform(known.scales);
  if (known.scales.size() > 1 || known.zeros.size() > 1) known.axis = integers.Axis(axis);
  return known;
}

Item ItemOf(Dequantized source) {
  Builder& b = source.integers.builder();
  Value x = Cast(source.integers, DType::kF32);
  x = x - AlignedAt(b.Ints(DType::kF32, source.zeros), x, source.axis);
  Item item(x * AlignedAt(FloatVector(b, DType::kF32, source.scales), x, source.axis));
  item.dequantized = std::make_shared<const Dequantized>(std::move(source));
  return item;
}

Value QuantizeToInt8(const Item& x, const Int8Format& format) {
  const auto level = [&](double bound) {
    return static_cast<int32_t>(std::clamp<double>(
        std::nearbyint(bound / format.scale) + format.zero, format.min, format.max));
  };
  if (x.to_int8) return x.to_int8({format.scale, format.zero, level(x.low), level(x.high)});
  Builder& b = x.value.builder();
  const Value rounded = Apply(Fn::kRoundEven, x.value / b.Scalar(DType::kF32, format.scale));
  const Value shifted = rounded + b.Scalar(DType::kF32, format.zero);
  const Value y = Cast(Clamp(shifted, format.min, format.max), DType::kI8);
  Tabulator tabulator;
  const std::optional<Tensor> table = y.constant() ? std::nullopt : tabulator.Table(y);
  return table && tabulator.source() ? Reshape(ApplyTable(tabulator.source(), *table), y.shape())
                                     : y;
}

Value RawConv(Value x, int32_t x_zero, Value weights, int32_t weight_zero, const Window& window,
              int64_t groups) {
  const op::QConv::Values values{x_zero, weight_zero, Shape(weights.dim(0), 0)};
  return AddWindowed(op::QConv{.window = window, .groups = groups, .raw = true, .values = values},
                     {x, weights});
}

Value ApplyDense(Value x, Value weights, const ConvKernel& kernel) {
  const Value rows = Reshape(x, {1, 1, -1, x.dim(-1)});
  Shape shape = x.shape();
  shape.back() = weights.dim(0);
  return Reshape(kernel(rows, Reshape(weights, {weights.dim(0), 1, 1, weights.dim(1)}),
                        Window::Of({1, 1}), 1, 1),
                 shape);
}

}  // namespace ingot::onnx_import
