#include "passes/import/onnx/operators/convolution.h"

#include <algorithm>

#include "passes/import/onnx/operators/common.h"

namespace ingot::onnx_import {
namespace {

std::string_view AutoPad(const Call& call) {
  return call.Choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

Shape PerSpatialAxis(const Call& call, std::string_view name, size_t count, int64_t least) {
  const Shape values = call.Ints(name, Shape(count, least));
  Require(values.size() == count &&
              std::all_of(values.begin(), values.end(), [&](int64_t v) { return v >= least; }),
          "the attribute '{}' is [{}], but must be {} numbers of at least {}", name,
          fmt::join(values, ","), count, least);
  return values;
}

// [inputs, outputs / groups, window...] as [outputs, window..., inputs / groups].
Value WeightsOfTransposed(Value weights, int64_t groups) {
  const Shape window = SizesFrom(weights, 2);
  const int64_t inputs = weights.dim(0) / groups, outputs = weights.dim(1);
  const Value grouped =
      MoveAxis(Reshape(weights, JoinShapes({groups, inputs, outputs}, window)), 1, -1);
  return Reshape(grouped, JoinShapes(JoinShapes({groups * outputs}, window), {inputs}));
}

auto FloatConv(ConvLayer (*layer_of)(const Call&, Value, Value)) {
  return [layer_of](const Call& call) {
    const Value x = call.input(0), weights = call.input(1);
    const auto kernel = [&](Value in, Value w, const Window& window, int64_t groups,
                            int64_t phases) {
      const Value y = Conv(in, w, window, groups);
      if (!call.has(2)) return y;
      return y + Reshape(Tile(Unsqueeze(call.input(2, 1), 1), {1, phases}), {y.dim(-1)});
    };
    return Convolve(layer_of(call, x, weights), x, weights, kernel);
  };
}

}  // namespace

Window WindowOf(const Call& call, const Shape& input, Shape size) {
  const size_t rank = size.size();
  Require(rank > 0 && rank + 2 == input.size(), "a window of [{}] does not fit an input of [{}]",
          fmt::join(size, ","), fmt::join(input, ","));
  Window window = Window::Of(std::move(size));
  window.stride = PerSpatialAxis(call, "strides", rank, 1);
  window.dilation = PerSpatialAxis(call, "dilations", rank, 1);
  const std::string_view padding = AutoPad(call);
  if (padding == "NOTSET") {
    const Shape pads = PerSpatialAxis(call, "pads", 2 * rank, 0);
    window.pad_before.assign(pads.begin(), pads.begin() + rank);
    window.pad_after.assign(pads.begin() + rank, pads.end());
  } else if (padding != "VALID") {
    Shape channels_last = input;
    std::rotate(channels_last.begin() + 1, channels_last.begin() + 2, channels_last.end());
    PadToSame(window, channels_last, padding == "SAME_LOWER");
  }
  return window;
}

ConvLayer ConvLayer::Plain(const Call& call, Value x, Value weights) {
  const int64_t groups = call.Int("group", 1);
  Require(groups > 0, "the number of groups must be positive");
  const Shape size = SizesFrom(weights, 2);
  Require(call.Ints("kernel_shape", size) == size, "'kernel_shape' does not match the weights, {}",
          weights.type().ToString());
  return {WindowOf(call, x.shape(), size), groups};
}

ConvLayer ConvLayer::Transposed(const Call& call, Value x, Value weights) {
  ConvLayer layer = Plain(call, x, weights);
  Window& window = layer.window;
  const Shape extra = PerSpatialAxis(call, "output_padding", window.rank(), 0);
  const Shape stated = call.Ints("output_shape", {});
  Require(stated.empty() || stated.size() >= window.rank(),
          "'output_shape' needs a size for each spatial axis");
  Shape& output = layer.transposed_output.emplace();
  for (int i = 0; i < window.rank(); ++i) {
    CheckType({x.dtype(), {window.Span(i)}});
    const int64_t full = window.stride[i] * (x.dim(i + 2) - 1) + extra[i] + window.Span(i);
    if (stated.empty() && !AutoPad(call).starts_with("SAME")) {
      output.push_back(full - window.pad_before[i] - window.pad_after[i]);
      continue;
    }
    // The size is given, and the padding follows from it.
    output.push_back(stated.empty() ? x.dim(i + 2) * window.stride[i]
                                    : stated.end()[i - window.rank()]);
    const int64_t total = std::max<int64_t>(0, full - output[i]);
    window.pad_before[i] = AutoPad(call) == "SAME_UPPER" ? total / 2 : total - total / 2;
  }
  return layer;
}

Value Convolve(const ConvLayer& layer, Value x, Value weights, const ConvKernel& kernel) {
  x = ChannelsLast(x);
  if (!layer.transposed_output)
    return ChannelsFirst(kernel(x, ChannelsLast(weights), layer.window, layer.groups, 1));
  const auto phase_conv = [&](Value w, const Window& window, int64_t phases) {
    return kernel(x, w, window, layer.groups, phases);
  };
  return ChannelsFirst(TransposedConv(x, WeightsOfTransposed(weights, layer.groups), layer.window,
                                      *layer.transposed_output, 0.0, phase_conv));
}

Operators ConvolutionOperators() {
  return {
      {"Conv", 1, FloatConv(ConvLayer::Plain)},
      {"ConvTranspose", 1, FloatConv(ConvLayer::Transposed)},
  };
}

}  // namespace ingot::onnx_import
