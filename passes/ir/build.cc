#include "passes/ir/build.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "passes/ir/infer.h"
#include "passes/ir/limits.h"
#include "passes/ir/varying.h"
#include "support/diagnostic.h"

namespace ingot {
namespace {

std::vector<int> SortedAxes(Value x, const std::vector<int64_t>& axes) {
  std::vector<int> sorted;
  for (const int64_t axis : axes) sorted.push_back(x.Axis(axis));
  std::sort(sorted.begin(), sorted.end());
  sorted.erase(std::unique(sorted.begin(), sorted.end()), sorted.end());
  return sorted;
}

void RequireOnePerAxis(Value x, const Shape& list) {
  if (list.size() != x.rank()) {
    Fail(code::kInvalidModel, "{} values were given for the {} axes of {}", list.size(), x.rank(),
         x.type().ToString());
  }
  for (const int64_t value : list) {
    if (value < -limits::kTensorElements || value > limits::kTensorElements) {
      Fail(code::kOverLimit, "{} exceeds the largest size of an axis, {}", value,
           limits::kTensorElements);
    }
  }
}

// Drops the elements that negative padding names.
Value Crop(Value x, const Shape& before, const Shape& after) {
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t start = std::max<int64_t>(0, -before[axis]);
    const int64_t end = std::min<int64_t>(0, after[axis]);
    x = x.varies(axis) ? PadBy(x, axis, -start, end, 0.0)
                       : Slice(x, axis, start, x.dim(axis) - start + end);
  }
  return x;
}

// Where position `at` of a padded axis of `size` copies from.
Value CopiedFrom(Value at, int64_t size, PadMode mode) {
  if (mode == PadMode::kEdge || size == 1) return at;  // Gather clamps.
  const auto wrap = [&](int64_t period) {
    const auto p = static_cast<double>(period);
    return Apply(Fn::kRem, Apply(Fn::kRem, at, p) + p, p);
  };
  if (mode == PadMode::kWrap) return wrap(size);
  const bool reflect = mode == PadMode::kReflect;
  const Value phase = wrap(reflect ? 2 * size - 2 : 2 * size);
  return Min(phase, static_cast<double>(2 * size - (reflect ? 2 : 1)) - phase);
}

Value RunFrom(Value start, int64_t size) {
  return Cast(Reshape(start, {1}), DType::kI32) + Iota(start.builder(), size);
}

bool MayHoldNan(Value x) {
  if (!IsFloat(x.dtype())) return false;
  if (!x.constant() || x.elements() > 4096) return true;
  return std::ranges::any_of(x.constant()->Load().ToDoubles(),
                             [](double number) { return std::isnan(number); });
}

}  // namespace

Value Operand::Beside(const Operand& partner) const {
  return is_number_ ? partner.value_.builder().Literal(partner.value_.dtype(), number_) : value_;
}

Value Apply(Fn fn, Value x) { return x.builder().Add(op::Map{fn}, {x}); }

Value Apply(Fn fn, Operand a, Operand b) {
  const Value first = a.Beside(b), second = b.Beside(a);
  Builder& builder = first.builder();
  // The primitives let through only a NaN in their second operand.
  if ((fn == Fn::kMin || fn == Fn::kMax) && MayHoldNan(first)) {
    if (!MayHoldNan(second)) return builder.Add(op::Map{fn}, {second, first});
    const Value extreme = builder.Add(op::Map{fn}, {first, second});
    return Select(NotEqual(first, first), first, extreme);
  }
  return builder.Add(op::Map{fn}, {first, second});
}

Value Select(Value condition, Operand if_true, Operand if_false) {
  return condition.builder().Add(op::Map{Fn::kSelect},
                                 {condition, if_true.Beside(if_false), if_false.Beside(if_true)});
}

Value Cast(Value x, DType to) { return x.builder().Add(op::Cast{to}, {x}); }

Value Reshape(Value x, Shape shape) {
  const auto open = std::find(shape.begin(), shape.end(), -1);
  if (open != shape.end()) {
    *open = 1;
    CheckType({x.dtype(), shape});
    *open = x.elements() / std::max<int64_t>(Product(shape), 1);
  }
  return x.builder().Add(op::Reshape{std::move(shape)}, {x});
}

Value Unsqueeze(Value x, int64_t axis) {
  if (axis < -x.rank() - 1 || axis > x.rank()) {
    Fail(code::kInvalidModel, "cannot insert axis {} into {}", axis, x.type().ToString());
  }
  Shape shape = x.shape();
  shape.insert(shape.begin() + (axis < 0 ? axis + x.rank() + 1 : axis), 1);
  return Reshape(x, shape);
}

Value Squeeze(Value x, int64_t axis) {
  Shape shape = x.shape();
  shape.erase(shape.begin() + x.Axis(axis));
  return Reshape(x, shape);
}

Value Transpose(Value x, std::vector<int> order) {
  return x.builder().Add(op::Transpose{std::move(order)}, {x});
}

Value MoveAxis(Value x, int64_t from, int64_t to) {
  std::vector<int> order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  const int moved = x.Axis(from);
  order.erase(order.begin() + moved);
  order.insert(order.begin() + x.Axis(to), moved);
  return Transpose(x, order);
}

Value Broadcast(Value x, Shape shape) {
  return x.builder().Add(op::Broadcast{std::move(shape)}, {x});
}

Value Tile(Value x, const Shape& repeats) {
  RequireOnePerAxis(x, repeats);
  Shape spread, repeated, tiled;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (repeats[axis] != 1) {
      spread.push_back(1);
      repeated.push_back(repeats[axis]);
    }
    spread.push_back(x.dim(axis));
    repeated.push_back(x.dim(axis));
    tiled.push_back(x.dim(axis) * repeats[axis]);
  }
  return Reshape(Broadcast(Reshape(x, spread), repeated), tiled);
}

Value Slice(Value x, int64_t axis, int64_t start, int64_t size, int64_t step) {
  op::Slice slice{Shape(x.rank(), 0), Shape(x.rank(), 1), x.shape()};
  const int at = x.Axis(axis);
  slice.start[at] = start;
  slice.step[at] = size == 1 ? 1 : step;
  slice.shape[at] = size;
  return x.builder().Add(std::move(slice), {x});
}

Value Reverse(Value x, int64_t axis) {
  if (x.varies(axis)) return SliceOf(x, axis, SizeAlong(x, axis) - 1, SizeAlong(x, axis), -1);
  return Slice(x, axis, x.dim(axis) - 1, x.dim(axis), -1);
}

Value Iota(Builder& b, int64_t size) { return b.Add(op::Iota{size}, {}); }

Value Positions(Builder& b, const Shape& shape, int axis) {
  Shape spread(shape.size(), 1);
  spread.at(axis) = shape[axis];
  return Reshape(Iota(b, shape[axis]), spread);
}

Value Full(Builder& b, const TensorType& type, double value) {
  return Broadcast(b.Literal(type.dtype, value), type.shape);
}

Value Concat(const std::vector<Value>& parts, int64_t axis) {
  const Value first = parts.empty() ? Value() : parts[0];
  const int at = first.Axis(axis);
  if (std::none_of(parts.begin(), parts.end() - 1, [&](Value part) { return part.varies(at); }))
    return first.builder().Add(op::Concat{at}, parts);
  return std::accumulate(parts.begin() + 1, parts.end(), first,
                         [&](Value x, Value more) { return Appended(x, more, at); });
}

Value Pad(Value x, const Shape& before, const Shape& after, Operand fill) {
  RequireOnePerAxis(x, before);
  RequireOnePerAxis(x, after);
  op::Pad pad{before, after};
  for (Shape* amounts : {&pad.before, &pad.after}) {
    for (int64_t& amount : *amounts) amount = std::max<int64_t>(amount, 0);
  }
  return Crop(x.builder().Add(std::move(pad), {x, fill.Beside(x)}), before, after);
}

Value PadWithCopies(Value x, const Shape& before, const Shape& after, PadMode mode) {
  RequireOnePerAxis(x, before);
  RequireOnePerAxis(x, after);
  x = Crop(x, before, after);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t lead = std::max<int64_t>(before[axis], 0);
    const int64_t size = lead + x.dim(axis) + std::max<int64_t>(after[axis], 0);
    if (size == x.dim(axis)) continue;
    if (x.varies(axis)) {
      x = PadBy(x, axis, lead, size - x.dim(axis) - lead, 0.0, mode);
      continue;
    }
    const Value at = Iota(x.builder(), size) - static_cast<double>(lead);
    x = Gather(x, CopiedFrom(at, x.dim(axis), mode), axis);
  }
  return x;
}

Value Gather(Value x, Value indices, int64_t axis) {
  const int at = x.Axis(axis);
  // One known index is a slice: a view, which needs neither a table nor a kernel.
  if (indices.elements() == 1 && indices.constant() && IsInteger(indices.dtype()) &&
      x.dim(at) > 0) {
    const int64_t index = indices.constant()->Load().ToInts()[0];
    Shape shape = x.shape();
    shape.insert(shape.erase(shape.begin() + at), indices.rank(), 1);
    if (x.varies(at)) x = Limited(x, at, x.dim(at));
    return Reshape(Slice(x, at, std::clamp<int64_t>(index, 0, x.dim(at) - 1), 1), shape);
  }
  return x.builder().Add(op::Gather{at}, {x, indices});
}

Value GatherElements(Value x, Value indices, int64_t axis) {
  RequireOnePerAxis(x, indices.shape());
  const Shape strides = StridesOf(x.shape());
  const int at = x.Axis(axis);
  const Value clamped = Clamp(Cast(indices, DType::kI32), 0.0, static_cast<double>(x.dim(at) - 1));
  Value flat = clamped * static_cast<double>(strides[at]);
  for (int other = 0; other < x.rank(); ++other) {
    if (other == at || indices.dim(other) == 1) continue;
    flat =
        flat + Positions(x.builder(), indices.shape(), other) * static_cast<double>(strides[other]);
  }
  return Gather(Reshape(Whole(x), {x.elements()}), flat, 0);
}

Value DynamicSlice(Value x, int64_t axis, Value start, int64_t size) {
  return Gather(x, RunFrom(start, size), axis);
}

Value DynamicUpdate(Value x, int64_t axis, Value start, Value update) {
  return x.builder().Add(op::Scatter{x.Axis(axis)}, {x, RunFrom(start, update.dim(axis)), update});
}

Value Lookup(Value x, Tensor table) {
  Value index = Cast(x, DType::kI32);
  if (IsSigned(x.dtype())) index = index - static_cast<double>(LowestOf(x.dtype()));
  return Gather(x.builder().Const(std::move(table)), index, 0);
}

Value Reduce(Value x, Combine combine, const std::vector<int64_t>& axes, bool keep_dims) {
  const std::vector<int> sorted = SortedAxes(x, axes);
  const Value reduced = x.builder().Add(op::Reduce{sorted, combine}, {x});
  if (keep_dims) return reduced;
  Shape shape = x.shape();
  for (size_t i = sorted.size(); i-- > 0;) shape.erase(shape.begin() + sorted[i]);
  return Reshape(reduced, shape);
}

Value Mean(Value x, const std::vector<int64_t>& axes, bool keep_dims) {
  Size count = 1;
  for (const int axis : SortedAxes(x, axes)) count = count * SizeAlong(x, axis);
  const Value sum = Reduce(x, Combine::kSum, axes, keep_dims);
  if (count.known()) return sum / static_cast<double>(*count.known());
  return sum / count.As(x.dtype(), x.builder());
}

Tensor IdentityOf(Combine combine, DType type) {
  const TensorType scalar{type, {}};
  if (combine != Combine::kMin && combine != Combine::kMax) {
    return Tensor::FromInts(scalar, {combine == Combine::kProduct ? 1 : 0});
  }
  const bool lowest = combine == Combine::kMax;
  if (IsFloat(type)) return Tensor::FromDoubles(scalar, {lowest ? -HUGE_VAL : HUGE_VAL});
  const int64_t highest = type == DType::kU64 ? -1 : HighestOf(type);
  return Tensor::FromInts(scalar, {lowest ? LowestOf(type) : highest});
}

Value MatMul(Value a, Value b) {
  if (a.rank() == 1) return Squeeze(MatMul(Unsqueeze(a, 0), b), b.rank() == 1 ? -1 : -2);
  if (b.rank() == 1) return Squeeze(MatMul(a, Unsqueeze(b, 1)), -1);
  return a.builder().Add(op::MatMul{}, {a, b});
}

Value Softmax(Value x, int64_t axis) { return x.builder().Add(op::Softmax{x.Axis(axis)}, {x}); }

Value Normalize(Value x, const std::vector<int64_t>& axes, Value epsilon, bool center) {
  return x.builder().Add(op::Normalize{SortedAxes(x, axes), center}, {x, Reshape(epsilon, {})});
}

}  // namespace ingot
