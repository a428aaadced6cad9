#include "passes/ir/canonicalize.h"

#include <algorithm>

#include "passes/ir/size.h"

namespace ingot {
namespace {

// Whether every value of `from` survives a cast to `to`.
bool CastIsExact(DType from, DType to) {
  if (from == DType::kBool) return true;
  if (IsFloat(from)) return IsFloat(to) && SizeOf(to) >= SizeOf(from);
  if (IsFloat(to)) return SizeOf(to) > SizeOf(from);
  return to != DType::kBool && SizeOf(to) > SizeOf(from) && (IsSigned(to) || !IsSigned(from));
}

Value CanonicalCast(Value x, DType to) {
  if (x.dtype() == to) return x;
  if (!x.As<op::Cast>() || !CastIsExact(x.operand(0).dtype(), x.dtype())) return {};
  return Cast(x.operand(0), to);
}

Value CanonicalTranspose(Value x, const std::vector<int>& order, const TensorType& type) {
  if (const auto inner = x.As<op::Transpose>()) {
    std::vector<int> composed;
    for (const int axis : order) composed.push_back(inner->order[axis]);
    return Transpose(x.operand(0), composed);
  }
  return std::is_sorted(order.begin(), order.end()) ? Reshape(x, type.shape) : Value();
}

Value CanonicalSlice(Value x, op::Slice slice, const TensorType& type) {
  bool whole = type == x.type();
  for (int i = 0; i < type.rank(); ++i) whole = whole && (slice.step[i] == 1 || type.shape[i] == 1);
  if (whole) return x;
  const auto inner = x.As<op::Slice>();
  if (!inner) return {};
  for (int i = 0; i < type.rank(); ++i) {
    slice.start[i] = inner->start[i] + slice.start[i] * inner->step[i];
    slice.step[i] = type.shape[i] == 1 ? 1 : slice.step[i] * inner->step[i];
  }
  return x.builder().Add(slice, {x.operand(0)});
}

Value CanonicalConcat(const std::vector<Value>& operands, int axis) {
  std::vector<Value> parts = operands;
  std::erase_if(parts, [](const Value& part) { return part.elements() == 0; });
  if (parts.size() == 1) return parts[0];
  return parts.size() < operands.size() ? Concat(parts, axis) : Value();
}

Value CanonicalVary(Value x, const op::Vary& vary, Value size) {
  if (SizeAlong(x, vary.axis) == Size::Of(size)) return x;
  const auto inner = x.As<op::Vary>();
  return inner && inner->axis == vary.axis ? x.builder().Add(vary, {x.operand(0), size}) : Value();
}

// A reduction over nothing gives its identity.
Value Identity(Builder& b, Combine combine, const TensorType& type) {
  return Broadcast(b.Const(Constant::Literal(IdentityOf(combine, type.dtype))), type.shape);
}

}  // namespace

Value Canonicalize(const Op& op, const std::vector<Value>& operands, const TensorType& type) {
  if (operands.empty()) return {};
  const Value x = operands[0];
  const bool empty = x.elements() == 0;
  const Overloaded rules{
      [&](const op::Cast& cast) { return CanonicalCast(x, cast.to); },
      [&](const op::Reshape&) {
        if (x.type() == type) return x;
        return x.As<op::Reshape>() ? Reshape(x.operand(0), type.shape) : Value();
      },
      [&](const op::Transpose& transpose) { return CanonicalTranspose(x, transpose.order, type); },
      [&](const op::Slice& slice) { return CanonicalSlice(x, slice, type); },
      [&](const op::Broadcast&) {
        if (x.elements() == type.elements()) return Reshape(x, type.shape);
        return x.As<op::Broadcast>() ? Broadcast(x.operand(0), type.shape) : Value();
      },
      [&](const op::Vary& vary) { return CanonicalVary(x, vary, operands[1]); },
      [&](const op::Concat& concat) { return CanonicalConcat(operands, concat.axis); },
      [&](const op::Pad&) {
        if (empty) return Broadcast(Reshape(operands[1], {}), type.shape);
        return x.type() == type ? x : Value();
      },
      [&](const op::Scatter&) { return operands[1].elements() == 0 ? x : Value(); },
      [&](const op::Reduce& reduce) {
        if (empty) return Identity(x.builder(), reduce.combine, type);
        return x.type() == type ? x : Value();
      },
      [&](const op::Pool& pool) {
        return empty ? Identity(x.builder(), pool.combine, type) : Value();
      },
      [&](const op::Conv&) { return empty ? Identity(x.builder(), Combine::kSum, type) : Value(); },
      [&](const op::MatMul&) {
        return empty ? Identity(x.builder(), Combine::kSum, type) : Value();
      },
      [](const auto&) { return Value(); },
  };
  return std::visit(rules, op);
}

}  // namespace ingot
