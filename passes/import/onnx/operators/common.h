#pragma once

#include <optional>
#include <vector>

#include "passes/import/idioms.h"
#include "passes/import/onnx/operator_table.h"
#include "passes/import/sized_idioms.h"
#include "passes/ir/checks.h"
#include "passes/ir/infer.h"

// What the definitions of several operators share.
namespace ingot::onnx_import {

// [batch, channels, spatial...], as ONNX has it, to the IR's layout, and back. The layout pass
// cancels these against each other.
inline Value ChannelsLast(Value x) { return MoveAxis(x, 1, -1); }
inline Value ChannelsFirst(Value x) { return MoveAxis(x, -1, 1); }

// The axes from `first` up to the last of `x`.
Shape AxesFrom(Value x, int64_t first);
// The sizes of those axes.
Shape SizesFrom(Value x, int64_t first);

// `x` as a matrix, whose rows span the axes before `axis`.
Value AsMatrix(Value x, int64_t axis);
// `x` with trailing axes of size 1, so that its first axis lines up with `axis` of `target`.
Value AlignedAt(Value x, Value target, int64_t axis);
// The one element of `x`, with rank 0.
inline Value OnlyElement(Value x) { return Reshape(x, {}); }
// Stacks along a new axis.
Value Stack(std::vector<Value> parts, int64_t axis);
// Element `index` of `axis`, without that axis.
inline Value Pick(Value x, int64_t axis, int64_t index) {
  return Squeeze(Slice(x, axis, index, 1), axis);
}

// The int32 position of the first largest element along `axis`, which keeps size 1.
Value PositionOfMax(Value x, int64_t axis);
Value LogSoftmax(Value x, int64_t axis);
// `x`, which is known now, as stored data, however much smaller a formula for it is.
Value Stored(Value x);
// The value of `x`, if it is one known number.
std::optional<double> KnownNumber(Value x);
// Element `index` of `end` less that of `start`, if that is known though they are not: as for
// x[i : i + 4], with i computed at run time.
std::optional<int64_t> KnownDistance(Value start, Value end, int64_t index);

// Data of rank 1.
Value FloatVector(Builder& b, DType type, const std::vector<double>& values);
// Consecutive parts of these sizes, which must cover the axis.
std::vector<Value> SplitBySizes(Value x, int64_t axis, const Shape& sizes);

}  // namespace ingot::onnx_import
