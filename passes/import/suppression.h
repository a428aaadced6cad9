#pragma once

#include <cmath>
#include <functional>

#include "passes/ir/build.h"

// Non-maximum suppression. A box is its lowest y and x, and then its highest.
namespace ingot {

// The score of a box that is out of the running.
inline constexpr double kDropped = -HUGE_VAL;

struct Suppression {
  int64_t most, most_per_class;
  // The scores of a class, once a box with these overlaps has been chosen from it.
  std::function<Value(Value scores, Value overlaps)> rescore;
};

// Vectors of `most` elements. Those past the last choice are zero.
struct Choices {
  Value box, label, score, valid;

  Value Masked(Value x) const { return Select(valid, x, 0); }
  Value Count() const { return Reduce(Cast(valid, DType::kI32), Combine::kSum, {0}); }
};

// Boxes, from any two opposite corners on the last axis.
Value BoxesOfCorners(Value corners);

// Chooses the best of scores[classes, N] again and again, each time suppressing its neighbours
// among boxes[N, 4].
Choices Suppress(Value boxes, Value scores, const Suppression& rule);

}  // namespace ingot
