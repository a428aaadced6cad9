#pragma once

#include <functional>
#include <optional>

#include "passes/import/onnx/call.h"
#include "passes/ir/windows.h"

// The geometry of ONNX's convolutions, which the float and the integer kinds share.
namespace ingot::onnx_import {

// A window of `size` over x[batch, channels, spatial...], with the call's strides, dilations and
// padding.
Window WindowOf(const Call& call, const Shape& input, Shape size);

struct ConvLayer {
  static ConvLayer Plain(const Call& call, Value x, Value weights);
  static ConvLayer Transposed(const Call& call, Value x, Value weights);

  Window window;
  int64_t groups = 1;
  std::optional<Shape> transposed_output;  // Its spatial sizes.
};

// Adds one convolution in the IR's layout, with its bias and whatever follows. See PhaseConv for
// `phases`.
using ConvKernel =
    std::function<Value(Value x, Value weights, const Window&, int64_t groups, int64_t phases)>;

// Applies `layer` to operands in ONNX's layouts.
Value Convolve(const ConvLayer& layer, Value x, Value weights, const ConvKernel& kernel);

}  // namespace ingot::onnx_import
