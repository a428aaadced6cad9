#include "passes/quantize/weights.h"

#include <algorithm>
#include <cmath>

#include "passes/ir/interpret/evaluate.h"

namespace ingot::quantize {
namespace {

// Leaves room in an int32 accumulator for the products.
constexpr double kLargestBias = 1 << 30;

Tensor OutputsFirst(const Constant& weights, bool is_matrix) {
  return is_matrix ? Evaluate(op::Transpose{{1, 0}}, {weights.Load()})[0] : weights.Load();
}

std::vector<float> ChannelScales(const Tensor& weights, const std::vector<double>& bias,
                                 float input_scale) {
  const int64_t depth = weights.elements() / weights.shape()[0];
  std::vector<float> scales;
  for (size_t channel = 0; channel < bias.size(); ++channel) {
    float scale = static_cast<float>(std::abs(bias[channel]) / input_scale / kLargestBias);
    for (const float weight : weights.as<float>().subspan(channel * depth, depth)) {
      if (!std::isfinite(weight + bias[channel])) {
        Fail(code::kInvalidModel, "a weight or bias is not finite, so it cannot be quantised");
      }
      scale = std::max(scale, std::abs(weight) / INT8_MAX);
    }
    scales.push_back(scale);
  }
  // Any scale suits a channel of zeros; a neighbour's keeps the layer's shifts alike.
  const float largest = *std::max_element(scales.begin(), scales.end());
  for (float& scale : scales) {
    if (!std::isnormal(scale * input_scale)) scale = std::isnormal(largest) ? largest : 1;
  }
  return scales;
}

Tensor RoundedWeights(const Tensor& weights, const std::vector<float>& scales) {
  const int64_t depth = weights.elements() / weights.shape()[0];
  const std::span<const float> real = weights.as<float>();
  return Tensor::Build<int8_t>({DType::kI8, weights.shape()}, [&](int8_t* out) {
    for (size_t i = 0; i < real.size(); ++i) {
      out[i] = static_cast<int8_t>(std::nearbyint(real[i] / scales[i / depth]));
    }
  });
}

// Takes from each channel's bias what rounding its weights adds to the mean of its output.
void CorrectBias(const Tensor& weights, const std::vector<float>& scales,
                 const std::vector<double>& input_means, std::vector<double>& bias) {
  const Tensor rounded = RoundedWeights(weights, scales);
  const size_t inputs = weights.shape().back(), depth = weights.elements() / bias.size();
  const size_t channels_per_group = bias.size() / (input_means.size() / inputs);
  for (size_t channel = 0; channel < bias.size(); ++channel) {
    const double* means = &input_means[channel / channels_per_group * inputs];
    const float* real = &weights.as<float>()[channel * depth];
    const int8_t* stored = &rounded.as<int8_t>()[channel * depth];
    for (size_t i = 0; i < depth; ++i) {
      bias[channel] -= (double{scales[channel]} * stored[i] - real[i]) * means[i % inputs];
    }
  }
}

}  // namespace

IntegerWeights QuantizeWeights(const Graph& graph, const IntegerStep& step, float input_scale,
                               const std::vector<double>& input_means) {
  const Node& node = graph.nodes[step.anchor];
  const Constant source = *graph.values[node.operands[1]].constant;
  const bool is_matrix = node.as<op::MatMul>() != nullptr;
  const Tensor weights = OutputsFirst(source, is_matrix);
  std::vector<double> bias = {0};
  if (step.bias >= 0) bias = graph.values[step.bias].constant->Load().ToDoubles();
  bias.resize(weights.shape()[0], double{bias[0]});

  const std::vector<float> scales = ChannelScales(weights, bias, input_scale);
  if (!input_means.empty()) CorrectBias(weights, scales, input_means, bias);
  // Rounded anew at each load, so that a large model's weights are never all in memory.
  IntegerWeights result{Constant::Deferred(
                            {DType::kI8, weights.shape()},
                            [=] { return RoundedWeights(OutputsFirst(source, is_matrix), scales); },
                            weights.elements()),
                        scales};
  for (size_t i = 0; i < bias.size(); ++i) {
    result.bias.push_back(std::llround(bias[i] / input_scale / scales[i]));
  }
  return result;
}

}  // namespace ingot::quantize
