#pragma once

#include <optional>

#include "codegen/kernels/mcu/axis.h"
#include "passes/ir/graph.h"

namespace ingot::mcu {

// The geometry and types of a QConv, in the form in which it is computed.
//
// Tiles are neighbouring pixels of one row, so long rows are best. A layer that slides along one
// axis or none (pointwise, fully connected, over time) therefore becomes a single *line*.
struct Layer {
  int64_t batch = 1;
  Axis y, x;
  int64_t in_channels = 1, out_channels = 1, groups = 1;
  DType input = DType::kI8, weights = DType::kI8, output = DType::kI8;
  bool raw = false;   // The output is the accumulator.
  bool wide = false;  // 16x8 rounding.
  // For a line, how many of its pixels make one of the kernel's rows. Otherwise zero.
  int64_t line_row_pixels = 0;

  bool is_line() const { return line_row_pixels > 0; }
  bool is_padded() const { return y.is_padded() || x.is_padded(); }
  int64_t taps() const { return y.kernel * x.kernel; }
  // The products in one output.
  int64_t depth() const { return taps() * in_channels / groups; }
  int64_t rows() const { return is_line() ? x.out / line_row_pixels : batch * y.out; }
};

// The layer, if `group` is one two-dimensional QConv with constant 8-bit weights.
std::optional<Layer> LayerOf(const Graph& group);

// Whether the layer has one filter of modest size per channel. Other depthwise layers are computed
// as grouped convolutions.
bool IsChannelwise(const Layer& layer);

// Whether it is a dense 3x3 layer of stride 1 on bytes, with inputs that come in pairs.
bool SuitsWinograd(const Layer& layer);

}  // namespace ingot::mcu
