#pragma once

#include <optional>

#include "passes/ir/integer_ops.h"

// The integer forms of float operations. Each gives an absent value if `y` is not of its kind, or
// if fixed point would be further than a step from the floats, or off in one direction.
namespace ingot::integers {

// Integers with one scale and one zero point.
struct Source {
  Value integers;
  Affine format;
};
// Those that the floats `x` stand for, if it is a Dequantize or only moves the elements of some.
std::optional<Source> SourceOf(Value x);

// What a form must give: the result of a Quantize, within the limits of any clamps before it.
struct Wanted {
  Affine format;
  Rounding rounding = Rounding::kTiesToEven;
  int32_t min = 0, max = 0;

  // Ends a layer whose accumulator counts in `step`.
  Requantize From(double step) const {
    return {{RescaleOf(step / format.scale)}, format.zero_point, min, max};
  }
};

// A convolution or matrix product, with the biases and scales after it.
Value LayerForm(Value y, const Wanted& to);
// The product `y` alone, on weights that are stored: floats from exact integer sums.
Value LayerInFloats(Value y);
// A sum, difference or product of two tensors.
Value BinaryForm(Value y, const Wanted& to);
// A sum or a mean, over axes or under a window.
Value AverageForm(Value y, const Wanted& to);

// A rescale rounds twice, which moves results away from zero by about this many steps on average.
double BiasOf(Rescale rescale);
// The most that a form may move its results in one direction, in steps.
inline constexpr double kMostBias = 1.0 / 32;

}  // namespace ingot::integers
