#pragma once

#include <string>

#include "codegen/kernels/vector/panels.h"

// The weights of crossed_product.cc. They are *balanced*: divided by a power of two for each input
// and one for each channel, so that all are near 1.
namespace ingot::simd {

// Whether each channel takes much the same of every input, once balanced. Crossing would let an
// input whose weight is zero or tiny disturb the sum.
bool SuitsCrossing(const Panels& panels, const Convolution& conv, const Simd& simd);

// Gives the argument of these floats: the balanced panels; each input's factor; and for each vector
// of channels, what its sums start from and then its factors.
std::string PackCrossed(const Panels& panels, const Convolution& conv, const Simd& simd,
                        Arguments& arguments);

}  // namespace ingot::simd
