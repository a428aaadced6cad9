#pragma once

#include <vector>

#include "passes/ir/ops.h"

namespace ingot {

// The types of `op`'s results. Throws `invalid-model` if the operands or attributes do not suit it,
// so everything downstream may trust both.
std::vector<TensorType> InferTypes(const Op& op, const std::vector<TensorType>& operands);

// Throws `invalid-model` for a negative size, and `over-limit` for too many axes or elements.
void CheckType(const TensorType& type);

// NumPy's broadcast of two shapes. Throws `invalid-model` if there is none.
Shape BroadcastShapes(const Shape& a, const Shape& b);

// The shape that `window` gives when it slides over `input`, with the input's channels.
Shape WindowedShape(const Shape& input, const Window& window);

}  // namespace ingot
