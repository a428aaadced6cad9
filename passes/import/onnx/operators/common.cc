#include "passes/import/onnx/operators/common.h"

#include <numeric>

#include "passes/ir/limits.h"

namespace ingot::onnx_import {
namespace {

// An integer as one element of a run-time value, plus a number.
struct OffsetElement {
  Value value;
  int64_t index = 0, offset = 0;
};

// Looks through one node, if the element is a copy of another, or that plus a known number.
bool StepBack(OffsetElement& at) {
  const Value x = at.value;
  if (x.As<op::Reshape>() || (x.As<op::Cast>() && IsInteger(x.operand(0).dtype()))) {
    at.value = x.operand(0);
    return true;
  }
  if (x.As<op::Concat>() && x.rank() == 1) {
    int part = 0;
    while (at.index >= x.operand(part).elements()) at.index -= x.operand(part++).elements();
    at.value = x.operand(part);
    return true;
  }
  if (!x.Is(Fn::kAdd) && !x.Is(Fn::kSub)) return false;
  const int known = x.Is(Fn::kAdd) && x.operand(0).constant() ? 0 : 1;
  const std::optional<Constant> constant = x.operand(known).constant();
  if (!constant || x.operand(1 - known).shape() != x.shape() || x.rank() > 1) return false;
  const std::vector<int64_t> terms = constant->Load().ToInts();
  const int64_t term = terms[at.index % terms.size()];
  if (term < -limits::kTensorElements || term > limits::kTensorElements) return false;
  at.offset += x.Is(Fn::kAdd) ? term : -term;
  at.value = x.operand(1 - known);
  return true;
}

OffsetElement SourceOf(Value value, int64_t index) {
  constexpr int kMostSteps = 32;
  OffsetElement at{value, index};
  for (int steps = 0; steps < kMostSteps && StepBack(at);) ++steps;
  return at;
}

}  // namespace

Shape AxesFrom(Value x, int64_t first) {
  Shape axes(std::max<int64_t>(x.rank() - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Shape SizesFrom(Value x, int64_t first) {
  Shape sizes = AxesFrom(x, first);
  for (int64_t& size : sizes) size = x.dim(size);
  return sizes;
}

Value AsMatrix(Value x, int64_t axis) {
  const int at = axis == x.rank() ? x.rank() : x.Axis(axis);
  const Shape shape = x.shape();
  return Reshape(x, {Product(std::span(shape).first(at)), Product(std::span(shape).subspan(at))});
}

Value AlignedAt(Value x, Value target, int64_t axis) {
  if (x.elements() == 1) return OnlyElement(x);
  const int trailing = target.rank() - target.Axis(axis) - x.rank();
  if (trailing < 0) {
    Fail(code::kInvalidModel, "{} does not fit {} from axis {}", x.type().ToString(),
         target.type().ToString(), axis);
  }
  return Reshape(x, JoinShapes(x.shape(), Shape(trailing, 1)));
}

Value Stack(std::vector<Value> parts, int64_t axis) {
  for (Value& part : parts) part = Unsqueeze(part, axis);
  return Concat(parts, axis);
}

Value PositionOfMax(Value x, int64_t axis) {
  return x.builder().Add(op::TopK{x.Axis(axis), 1}, {x});
}

Value LogSoftmax(Value x, int64_t axis) {
  const Value shifted = x - Reduce(x, Combine::kMax, {axis});
  return shifted - Log(Reduce(Exp(shifted), Combine::kSum, {axis}));
}

Value Stored(Value x) { return x.constant() ? x.builder().Const(*x.constant()) : x; }

std::optional<double> KnownNumber(Value x) {
  if (x.elements() != 1 || !x.constant()) return std::nullopt;
  return x.constant()->Load().ToDoubles()[0];
}

std::optional<int64_t> KnownDistance(Value start, Value end, int64_t index) {
  if (!IsInteger(start.dtype()) || start.type() != end.type()) return std::nullopt;
  const OffsetElement from = SourceOf(start, index), to = SourceOf(end, index);
  if (from.value != to.value || from.index != to.index) return std::nullopt;
  return to.offset - from.offset;
}

Value FloatVector(Builder& b, DType type, const std::vector<double>& values) {
  return b.Const(Tensor::FromDoubles({type, {static_cast<int64_t>(values.size())}}, values));
}

std::vector<Value> SplitBySizes(Value x, int64_t axis, const Shape& sizes) {
  Require(std::accumulate(sizes.begin(), sizes.end(), int64_t{0}) == x.dim(axis),
          "parts of [{}] do not make up an axis of {}", fmt::join(sizes, ","), x.dim(axis));
  std::vector<Value> parts;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    parts.push_back(Slice(x, axis, start, size));
    start += size;
  }
  return parts;
}

}  // namespace ingot::onnx_import
