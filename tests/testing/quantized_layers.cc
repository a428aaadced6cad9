#include "tests/testing/quantized_layers.h"

#include <cmath>

#include "passes/ir/fixed_point.h"

namespace ingot::test {

Value RandomLayer(Random& random, Value x, const LayerSpec& spec) {
  const bool depthwise = spec.outputs == 0;
  const int64_t outputs = depthwise ? x.dim(-1) : spec.outputs;
  const TensorType type{DType::kI8, {outputs, spec.size, spec.size, depthwise ? 1 : x.dim(-1)}};
  const int64_t depth = type.elements() / outputs;
  std::vector<int64_t> weights = random.Values(type, -127, 127).ToInts();
  std::fill_n(weights.begin(), spec.zero_filters * depth, 0);

  op::QConv conv{.window = Window::Of({spec.size, spec.size}), .groups = depthwise ? outputs : 1};
  conv.window.stride = {spec.stride, spec.stride};
  PadToSame(conv.window, x.shape());
  const auto source = x.As<op::QConv>();
  conv.values.input_zero = source ? source->values.output.zero_point : 3;
  conv.values.output = {.zero_point = spec.relu ? -128 : 5, .min = -128, .max = 127};
  for (int64_t o = 0; o < outputs; ++o) {
    conv.values.bias.push_back(random.Int(-3000, 3000));
    conv.values.output.rescales.push_back(RescaleOf(random.Real(0.005, 0.015) / std::sqrt(depth)));
  }
  return AddWindowed(std::move(conv), {x, x.builder().Const(Tensor::FromInts(type, weights))});
}

Value RandomSum(Random& random, Value a, Value b) {
  op::QAdd add;
  add.values = {
      .zero_a = 5,
      .zero_b = -7,
      .rescale_a = RescaleOf(0.5),
      .rescale_b = RescaleOf(random.Real(0.26, 0.49)),
      .output = {{RescaleOf(random.Real(1.1, 1.9) / (1 << add.left_shift))}, 3, -128, 127}};
  return a.builder().Add(std::move(add), {a, b});
}

}  // namespace ingot::test
