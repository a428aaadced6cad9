#include "codegen/kernels/mcu/axis.h"

#include <algorithm>

namespace ingot::mcu {

Axis AxisOf(const Window& window, int axis, const Shape& in, const Shape& out) {
  return {.in = in[axis + 1],
          .out = out[axis + 1],
          .kernel = window.size[axis],
          .stride = out[axis + 1] == 1 ? 1 : window.stride[axis],
          .dilation = window.size[axis] == 1 ? 1 : window.dilation[axis],
          .pad = window.pad_before[axis]};
}

int64_t FirstNeededPixel(const Axis& y, const Axis& x, int64_t row, int64_t column) {
  const auto start = [](const Axis& axis, int64_t position) {
    if (position == axis.out) return axis.in;
    return std::clamp<int64_t>(position * axis.stride - axis.pad, 0, axis.in);
  };
  const int64_t next_row = start(y, row + 1) * x.in;
  return column == x.out ? next_row : std::min(next_row, start(y, row) * x.in + start(x, column));
}

}  // namespace ingot::mcu
