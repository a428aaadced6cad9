#include "codegen/kernels/mcu/conv/layer.h"

#include "codegen/kernels/mcu/constants.h"

namespace ingot::mcu {
namespace {

constexpr int64_t kMostChannelwiseTaps = 128;

bool IsByte(DType type) { return type == DType::kI8 || type == DType::kU8; }

Layer Straightened(Layer layer) {
  const auto is_point = [](const Axis& axis) { return axis.in == 1 && axis.is_identity(); };
  if (layer.y.is_identity() && layer.x.is_identity()) {
    const int64_t pixels = layer.batch * layer.y.in * layer.x.in;
    layer.line_row_pixels = layer.y.in == 1 ? 1 : layer.x.in;
    layer.batch = 1;
    layer.y = {};
    layer.x = {.in = pixels, .out = pixels};
  } else if (layer.batch == 1 && (is_point(layer.y) || is_point(layer.x))) {
    if (is_point(layer.x)) std::swap(layer.x, layer.y);
    layer.line_row_pixels = 1;
  }
  return layer;
}

}  // namespace

std::optional<Layer> LayerOf(const Graph& group) {
  const auto* conv = group.nodes.size() == 1 ? group.nodes[0].as<op::QConv>() : nullptr;
  if (conv == nullptr || conv->window.rank() != 2) return std::nullopt;
  const Node& node = group.nodes[0];
  if (group.inputs != std::vector{node.operands[0]} || !group.values[node.operands[1]].constant) {
    return std::nullopt;
  }
  const TensorType& in = group.type(node.operands[0]);
  const TensorType& weights = group.type(node.operands[1]);
  const TensorType& out = group.type(node.results[0]);
  for (const TensorType* type : {&in, &weights, &out}) {
    if (!IsAddressable(*type)) return std::nullopt;
  }
  if (!IsNarrow(in.dtype) || !IsByte(weights.dtype)) return std::nullopt;
  if (!conv->raw && !IsNarrow(out.dtype) && out.dtype != DType::kI32) return std::nullopt;
  return Straightened({.batch = in.shape[0],
                       .y = AxisOf(conv->window, 0, in.shape, out.shape),
                       .x = AxisOf(conv->window, 1, in.shape, out.shape),
                       .in_channels = in.shape[3],
                       .out_channels = out.shape[3],
                       .groups = conv->groups,
                       .input = in.dtype,
                       .weights = weights.dtype,
                       .output = out.dtype,
                       .raw = conv->raw,
                       .wide = conv->accumulator == DType::kI64});
}

bool SuitsWinograd(const Layer& layer) {
  const auto suits = [](const Axis& a) {
    return a.kernel == 3 && a.stride == 1 && a.dilation == 1;
  };
  return suits(layer.y) && suits(layer.x) && layer.y.out >= 2 && layer.x.out >= 4 &&
         layer.groups == 1 && IsByte(layer.input) && !layer.raw && !layer.wide &&
         layer.in_channels % 2 == 0 && layer.out_channels >= 2;
}

bool IsChannelwise(const Layer& layer) {
  return layer.groups > 1 && layer.groups == layer.in_channels &&
         layer.groups == layer.out_channels && layer.taps() <= kMostChannelwiseTaps;
}

}  // namespace ingot::mcu
