// Gathers and scatters.

#include "passes/import/onnx/operators/common.h"

namespace ingot::onnx_import {
namespace {

Results DefineGather(const Call& call) {
  const Value x = call.input(0);
  const int64_t axis = call.Int("axis", 0);
  return Gather(x, SignedIndicesInto(x, axis, call.input(1)), axis);
}

// `indices` name an element of `x` each: by their value on `axis`, and by their place elsewhere.
Value ElementIndices(Value x, int64_t axis, Value indices) {
  for (int other = 0; other < x.rank(); ++other) {
    if (other != x.Axis(axis))
      CheckAtMost(SizeAlong(indices, other), SizeAlong(x, other), Fault::kShape, x.builder());
  }
  return SignedIndicesInto(x, axis, indices);
}

Results DefineGatherElements(const Call& call) {
  const Value x = call.input(0);
  const int64_t axis = call.Int("axis", 0);
  return GatherElements(x, ElementIndices(x, axis, call.input(1, x.rank())), axis);
}

// Each tuple on the last axis of `indices` names a slice of `x`, after `batch` shared axes. Gives
// the number of that slice among all of its size.
Value SliceNumbers(Value x, Value indices, int64_t batch) {
  const int64_t depth = indices.dim(-1);
  Require(batch >= 0 && batch < indices.rank() && batch + depth <= x.rank(),
          "indices of {} do not fit {}", indices.type().ToString(), x.type().ToString());
  Shape shape = indices.shape();
  shape.pop_back();
  Value number = Full(x.builder(), {DType::kI32, shape}, 0);
  for (int axis = 0; axis < batch + depth; ++axis) {
    const Value at = axis < batch ? Positions(x.builder(), shape, axis)
                                  : SignedIndicesInto(x, axis, Pick(indices, -1, axis - batch));
    number = axis == 0 ? at : number * static_cast<double>(x.dim(axis)) + at;
  }
  return Broadcast(number, shape);
}

Results DefineGatherND(const Call& call) {
  const Value x = call.input(0), indices = call.input(1);
  const int64_t batch = call.Int("batch_dims", 0), named = batch + indices.dim(-1);
  const Value numbers = SliceNumbers(x, indices, batch);
  if (x.varies()) {
    const Value slices = Reshape(Whole(x, named), JoinShapes({-1}, SizesFrom(x, named)));
    return Gather(slices, numbers, 0);
  }
  return Reshape(Gather(AsMatrix(x, named), numbers, 0),
                 JoinShapes(numbers.shape(), SizesFrom(x, named)));
}

// Applies the node's reduction. `scatter` combines its second operand into its first.
Value Scattered(const Call& call, Value x, Value updates,
                const std::function<Value(Value, Value, Combine)>& scatter) {
  const std::string_view name =
      call.Choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
  if (name == "none") return scatter(x, updates, Combine::kReplace);
  if (name == "add") return scatter(x, updates, Combine::kSum);
  if (name == "mul") return scatter(x, updates, Combine::kProduct);
  if (name != "mean") return scatter(x, updates, name == "min" ? Combine::kMin : Combine::kMax);
  const DType wide = IsFloat(x.dtype()) ? x.dtype() : DType::kI64;
  const Value ones = Full(call.b(), {wide, x.shape()}, 1), wide_x = Cast(x, wide);
  const Value counts = scatter(ones, Full(call.b(), {wide, updates.shape()}, 1), Combine::kSum);
  const Value sums = scatter(wide_x, Cast(updates, wide), Combine::kSum);
  return Cast((IsFloat(wide) ? sums : sums - FlooredRemainder(sums, counts)) / counts, x.dtype());
}

// Sees `x` as a matrix whose rows span the axes before `axis`, and updates the rows `numbers`.
Value ScatterRows(Value x, int64_t axis, Value numbers, Value updates, Combine combine) {
  if (x.varies() || numbers.varies() || updates.varies()) {
    // Slices that do not exist go nowhere.
    const int leading = numbers.rank();
    Require(updates.rank() == leading + x.rank() - axis, "the updates do not fit the indices");
    const Sizes sizes = SizesOfAxes(x);
    for (int i = 0; i < leading; ++i) Agree({{&numbers, i}, {&updates, i}}, Fixed::kTakesTheSize);
    for (int i = leading; i < updates.rank(); ++i) {
      const int64_t own = i - leading + axis;
      CheckEqual(SizeAlong(updates, i), sizes[own], x.builder());
      updates = Limited(updates, i, x.dim(own));
    }
    return Limited(ScatterRows(Whole(x), axis, Filled(numbers, -1.0), Whole(updates), combine),
                   sizes);
  }
  const Value rows = AsMatrix(x, axis);
  const int64_t count = numbers.elements();
  return Reshape(x.builder().Add(op::Scatter{0, combine}, {rows, Reshape(numbers, {count}),
                                                           Reshape(updates, {count, rows.dim(1)})}),
                 x.shape());
}

// Updates `x` at the position of each element of `updates`, but for `index` on `axis`.
Value ScatterAlong(Value x, int axis, int rank, Value index, Value updates, Combine combine) {
  for (int i = 0; i < rank && index.rank() == rank; ++i) {
    if (index.dim(i) != 1) Agree({{&index, i}, {&updates, i}}, Fixed::kMayStandIn);
  }
  const Shape all = updates.shape(), shape(all.begin(), all.begin() + rank);
  Value number;
  for (int i = 0; i < rank; ++i) {
    const Value at = i == axis ? index : Positions(x.builder(), shape, i);
    number = i == 0 ? at : number * static_cast<double>(x.dim(i)) + at;
  }
  return ScatterRows(x, rank, Broadcast(number, shape), updates, combine);
}

Results DefineScatterElements(const Call& call) {
  const Value x = call.input(0);
  const int axis = x.Axis(call.Int("axis", 0));
  const Value index = ElementIndices(x, axis, call.input(1, x.rank()));
  return Scattered(call, x, call.input(2, x.rank()), [&](Value into, Value updates, Combine how) {
    return ScatterAlong(into, axis, x.rank(), index, updates, how);
  });
}

Results DefineScatterND(const Call& call) {
  const Value x = call.input(0), indices = call.input(1);
  const Value numbers = SliceNumbers(x, indices, 0);
  return Scattered(call, x, call.input(2), [&](Value into, Value updates, Combine how) {
    return ScatterRows(into, indices.dim(-1), numbers, updates, how);
  });
}

Results DefineTensorScatter(const Call& call) {
  const Value cache = call.input(0), update = call.input(1, cache.rank());
  const int axis = cache.Axis(call.Int("axis", -2));
  const Shape all = update.shape();
  Value index = Positions(call.b(), {all.begin(), all.begin() + axis + 1}, axis);
  const bool circular = call.Choice("mode", {"linear", "circular"}) == "circular";
  if (call.has(2)) {
    CheckIndices(call.input(2, 1), 0,
                 (circular ? INT32_MAX : SizeAlong(cache, axis)) - SizeAlong(update, axis));
    index = index + AlignedAt(Cast(call.input(2), DType::kI32), index, 0);
  }
  if (circular) {
    index = Apply(Fn::kRem, index, SizeAlong(cache, axis).As(DType::kI32, call.b()));
  }
  return ScatterAlong(cache, axis, axis + 1, index, update, Combine::kReplace);
}

Results DefineReverseSequence(const Call& call) {
  const Value x = call.input(0);
  const int time = x.Axis(call.Int("time_axis", 0));
  CheckIndices(call.input(1), 0, x.dim(time));
  const Value length = AlignedAt(Cast(call.input(1, 1), DType::kI32), x, call.Int("batch_axis", 1));
  return ReversePrefixes(x, time, length);
}

}  // namespace

Operators IndexingOperators() {
  return {
      {"Gather", 1, DefineGather},           {"GatherElements", 11, DefineGatherElements},
      {"GatherND", 11, DefineGatherND},      {"ReverseSequence", 10, DefineReverseSequence},
      {"Scatter", 9, DefineScatterElements}, {"ScatterElements", 11, DefineScatterElements},
      {"ScatterND", 11, DefineScatterND},    {"TensorScatter", 24, DefineTensorScatter},
  };
}

}  // namespace ingot::onnx_import
