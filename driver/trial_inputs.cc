#include "driver/trial_inputs.h"

#include <algorithm>
#include <random>

namespace ingot {
namespace {

// The stored value that stands for zero, if a quantised convolution reads `input`.
int64_t ZeroPointOf(const Graph& graph, ValueId input) {
  for (const Node& node : graph.nodes) {
    const auto* const conv = node.as<op::QConv>();
    if (conv != nullptr && node.operands[0] == input) return conv->values.input_zero;
  }
  return (LowestOf(graph.type(input).dtype) + HighestOf(graph.type(input).dtype)) / 2;
}

// Mostly near the zero point, as activations are, but with every magnitude among them. Values
// spread evenly would drive most outputs into the clamp, where a wrong sum does not show.
int64_t ActivationNear(int64_t zero, DType dtype, uint64_t bits) {
  const int64_t lowest = LowestOf(dtype), highest = HighestOf(dtype);
  const int64_t anywhere = lowest + static_cast<int64_t>((bits >> 8) % (highest - lowest + 1));
  return zero + (anywhere - zero) / (1 << (bits & 7));
}

Tensor MakeInput(const Graph& graph, ValueId input, std::mt19937_64& random) {
  const TensorType& type = graph.type(input);
  if (IsFloat(type.dtype)) {
    std::vector<double> values(type.elements());
    for (double& value : values) value = static_cast<double>(random() >> 40) / (1 << 23) - 1;
    return Tensor::FromDoubles(type, values);
  }
  // Wider integers are mostly positions and counts.
  const bool is_activation = IsInteger(type.dtype) && SizeOf(type.dtype) <= 2;
  const int64_t zero = is_activation ? ZeroPointOf(graph, input) : 0;
  std::vector<int64_t> values(type.elements());
  for (int64_t& value : values) {
    const uint64_t bits = random();
    value = is_activation ? ActivationNear(zero, type.dtype, bits) : static_cast<int64_t>(bits % 2);
  }
  return Tensor::FromInts(type, values);
}

}  // namespace

TrialPorts TrialPortsOf(const Graph& graph, size_t inputs, size_t outputs) {
  std::mt19937_64 random(1);  // NOLINT(cert-msc51-cpp): they are meant to repeat.
  TrialPorts ports;
  for (size_t i = 0; i < inputs; ++i) {
    const Tensor input = MakeInput(graph, graph.inputs[i], random);
    ports.inputs.emplace_back(input.type(), input.bytes());
  }
  for (size_t i = 0; i < outputs; ++i) ports.outputs.push_back(graph.type(graph.outputs[i]));
  return ports;
}

}  // namespace ingot
