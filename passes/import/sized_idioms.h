#pragma once

#include <string>
#include <string_view>

#include "passes/import/context.h"
#include "passes/ir/varying.h"

// What TFLite and ONNX define alike for sizes that are decided at run time.
namespace ingot {

// Throws `dynamic-shape` for an operator that cannot take `x`, whose sizes vary.
[[noreturn]] void RefuseSizes(std::string_view what, Value x);

// The tensor called `name`: start, start + delta, ... up to `limit`.
Value RangeBetween(ImportContext& context, const std::string& name, Value start, Value limit,
                   Value delta);

// The int32 positions of the `k` best elements along `axis`.
Value PositionsOfBest(Value x, int axis, const Size& k, bool largest);

// The distinct slices along the first axis of a tensor, as int32 vectors.
struct Distinct {
  Value firsts;  // Where each first occurs. In that order or, if sorted, in the order of values.
  Value counts;  // How often.
  Value which;   // For each slice of the tensor, its place among those.
};
Distinct FindDistinct(Value x, bool sorted);

// A pixel along one axis, as a whole float, and its share of the value at a position.
struct Tap {
  Value position, weight;
};
using Taps = std::vector<Tap>;
Taps LinearTaps(Value at);
Taps CubicTaps(Value at, double a = -0.75);

// Resamples `axis` by the taps of a vector of positions, or at whole ones. The edges repeat.
Value SampledBy(Value x, int axis, const Taps& taps);
Value SampledAt(Value x, int axis, Value sources);

}  // namespace ingot
