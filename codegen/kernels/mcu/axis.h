#pragma once

#include <cstdint>

#include "passes/ir/ops.h"

namespace ingot::mcu {

// How a window slides along one spatial axis.
struct Axis {
  int64_t in = 1, out = 1, kernel = 1, stride = 1, dilation = 1, pad = 0;

  int64_t span() const { return (kernel - 1) * dilation + 1; }
  // Whether any window reaches beyond the input.
  bool is_padded() const { return pad > 0 || (out - 1) * stride + span() > in; }
  bool is_identity() const { return kernel == 1 && !is_padded() && in == out && stride == 1; }
};

// Spatial axis `axis` of a layer between two [batch, height, width, channels] tensors.
Axis AxisOf(const Window& window, int axis, const Shape& in, const Shape& out);

// The first pixel of an image that output (row, column), or any later one, reads. `column` may be
// the end of the row. After the last output, it is the end of the image.
int64_t FirstNeededPixel(const Axis& y, const Axis& x, int64_t row, int64_t column);

}  // namespace ingot::mcu
