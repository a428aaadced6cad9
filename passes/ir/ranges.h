#pragma once

#include <span>
#include <vector>

#include "passes/ir/graph.h"

// Interval analysis: what can be proved of integers, whatever the inputs.
namespace ingot {

// Bounds on the elements of an integer or bool tensor. Wide enough for any product of two int64s.
struct ValueRange {
  __extension__ using Bound = __int128;
  Bound low = 0, high = 0;

  static ValueRange Of(DType type);
  bool IsWithin(Bound lowest, Bound highest) const { return low >= lowest && high <= highest; }
  bool IsWithin(const ValueRange& other) const { return IsWithin(other.low, other.high); }
};

// The range of one value of `graph`, which has its values. The ranges of floats mean nothing.
ValueRange RangeOf(const Graph& graph, ValueId id);
// The same for every value.
std::vector<ValueRange> RangesOf(const Graph& graph);

// The range of an accumulator: `bias` plus the sum of weights[i] * inputs[i % inputs.size()].
ValueRange AccumulatorRange(int64_t bias, std::span<const int16_t> weights,
                            std::span<const ValueRange> inputs);

}  // namespace ingot
