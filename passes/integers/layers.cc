#include <algorithm>
#include <cmath>

#include "passes/integers/forms.h"
#include "passes/ir/narrow.h"
#include "passes/rewrite/patterns.h"

namespace ingot::integers {
namespace {

// Leaves an int32 room for the products, and for a rescale's shift to the left.
constexpr double kLargestSum = 1 << 30;
// A bias is rounded to a unit of the accumulator. This is the most that it may move, in steps.
constexpr double kMostBiasError = 1.0 / 8;

// The floats sums * steps + biases, where `sums` is the product of two tensors of integers.
struct IntegerLayer {
  Value product;
  Source x;
  Value weights;  // int8, laid out as the product's.
  int32_t weight_zero = 0;
  std::vector<double> steps, biases;  // Per channel.

  bool is_conv() const { return product.As<op::Conv>().has_value(); }

  Value Add(op::QConv layer) const {
    const OriginScope origin(product);
    layer.accumulator = x.format.dtype == DType::kI8 ? DType::kI32 : DType::kI64;
    layer.values.input_zero = x.format.zero_point;
    layer.values.weight_zero = weight_zero;
    layer.values.bias.resize(steps.size());
    if (const auto conv = product.As<op::Conv>()) {
      layer.window = conv->window;
      layer.groups = conv->groups;
      return product.builder().Add(std::move(layer), {x.integers, weights});
    }
    if (weights.rank() == 2) return QuantizedDense(x.integers, Transpose(weights, {1, 0}), layer);
    layer.values.output.rescales.resize(1);
    return QuantizedMatMul(x.integers, weights, std::move(layer));
  }

  // For each channel, the most that its sum of products can be.
  std::vector<double> Bounds(bool from_values) const {
    const size_t channels = steps.size();
    const int64_t depth = is_conv() ? weights.elements() / weights.dim(0) : weights.dim(-2);
    const double input = std::ldexp(1, 8 * SizeOf(x.format.dtype));
    const bool known = from_values && weights.constant() && (is_conv() || weights.rank() == 2);
    std::vector<double> bounds(channels, known ? 0 : input * 256 * static_cast<double>(depth));
    if (!known) return bounds;
    const Tensor values = weights.constant()->Load();
    const bool outputs_first = is_conv();
    size_t i = 0;
    for (const int8_t weight : values.as<int8_t>()) {
      bounds[outputs_first ? i / depth : i % channels] += input * std::abs(weight - weight_zero);
      ++i;
    }
    return bounds;
  }
};

// Fills in weights that have one zero point, and one scale or one per channel.
bool FindWeights(IntegerLayer& layer) {
  const Value weights = layer.product.operand(1);
  const int64_t channels = layer.product.dim(-1);
  if (const std::optional<Source> source = SourceOf(weights)) {
    layer.weights = source->integers;
    layer.weight_zero = source->format.zero_point;
    layer.steps.assign(channels, source->format.scale);
    return source->format.dtype == DType::kI8;
  }
  const ScaledIntegers* form = ScaledFormOf(weights);
  const int axis = layer.is_conv() ? 0 : 1;
  if (!form || form->zeros.type().rank() > 0 || (!layer.is_conv() && weights.rank() > 2) ||
      form->scales.type().elements() != form->scales.type().shape[axis]) {
    return false;
  }
  const Value stored = weights.builder().Const(form->integers);
  const double zero = form->zeros.Load().ToDoubles()[0] - (IsSigned(stored.dtype()) ? 0 : 128);
  if (zero != std::clamp<double>(std::round(zero), INT8_MIN, INT8_MAX)) return false;
  layer.weights = ToInt8(stored);
  layer.weight_zero = static_cast<int32_t>(zero);
  const std::vector<double> scales = form->scales.Load().ToDoubles();
  for (int64_t c = 0; c < channels; ++c) layer.steps.push_back(scales[c / form->block[axis]]);
  return true;
}

std::optional<IntegerLayer> LayerOf(Value y, int nodes_left = 8) {
  if (y.constant() || y.rank() == 0 || nodes_left == 0) return {};
  if (y.As<op::Conv>() || y.As<op::MatMul>()) {
    const std::optional<Source> x = SourceOf(y.operand(0));
    if (!x) return {};
    IntegerLayer layer{y, *x};
    if (!FindWeights(layer)) return {};
    for (double& step : layer.steps) step *= x->format.scale;
    layer.biases.resize(layer.steps.size());
    return layer;
  }
  if (y.As<op::Reshape>()) {
    const Value inner = y.operand(0);
    return inner.rank() > 0 && inner.dim(-1) == y.dim(-1) ? LayerOf(inner, nodes_left - 1)
                                                          : std::nullopt;
  }
  if (!y.Is(Fn::kAdd) && !y.Is(Fn::kMul)) return {};
  const int side = y.operand(0).constant() ? 1 : 0;
  const Value inner = y.operand(side), constant = y.operand(1 - side);
  if (!constant.constant() || !IsPerChannel(constant, inner)) return {};
  std::optional<IntegerLayer> layer = LayerOf(inner, nodes_left - 1);
  if (!layer || (!layer->is_conv() && layer->weights.rank() > 2)) return {};
  const std::vector<double> numbers = constant.constant()->Load().ToDoubles();
  const bool adds = y.Is(Fn::kAdd);
  for (size_t c = 0; c < layer->steps.size(); ++c) {
    const double number = numbers[c % numbers.size()];
    layer->biases[c] = adds ? layer->biases[c] + number : layer->biases[c] * number;
    if (!adds) layer->steps[c] *= number;
  }
  return layer;
}

// The layer's biases and rescales, if they give its floats when no sum exceeds its bound.
std::optional<op::QConv> InFixedPoint(const IntegerLayer& layer, const std::vector<double>& bounds,
                                      const Wanted& to) {
  op::QConv conv{.result = to.format.dtype,
                 .values = {.output = {{}, to.format.zero_point, to.min, to.max}}};
  double drift = 0;
  for (size_t c = 0; c < bounds.size(); ++c) {
    // Any unit suits a pruned filter, whose scale is often far too coarse for its bias.
    const double step = bounds[c] == 0 ? to.format.scale / 256.0 : layer.steps[c];
    const double factor = step / to.format.scale, exact = layer.biases[c] / step;
    const double bias = std::nearbyint(exact);
    if (!(factor > 0 && std::abs(bias) <= kLargestSum &&
          (bounds[c] + std::abs(bias)) * factor <= kLargestSum &&
          std::abs(bias - exact) * factor <= kMostBiasError)) {
      return {};
    }
    conv.values.bias.push_back(static_cast<int64_t>(bias));
    drift += BiasOf(conv.values.output.rescales.emplace_back(RescaleOf(factor)));
  }
  // Wide accumulators are rounded once.
  const bool is_biased =
      layer.x.format.dtype == DType::kI8 && drift > kMostBias * static_cast<double>(bounds.size());
  return is_biased ? std::nullopt : std::optional(std::move(conv));
}

}  // namespace

Value LayerForm(Value y, const Wanted& to) {
  const std::optional<IntegerLayer> layer = LayerOf(y);
  if (!layer) return {};
  std::optional<op::QConv> conv = InFixedPoint(*layer, layer->Bounds(/*from_values=*/false), to);
  if (!conv) conv = InFixedPoint(*layer, layer->Bounds(/*from_values=*/true), to);
  return conv ? Reshape(layer->Add(*std::move(conv)), y.shape()) : Value();
}

Value LayerInFloats(Value y) {
  const std::optional<IntegerLayer> layer = LayerOf(y);
  if (!layer || layer->x.format.dtype != DType::kI8 || !layer->weights.constant()) return {};
  const Tensor steps = Tensor::FromDoubles({DType::kF32, {y.dim(-1)}}, layer->steps);
  const Value sums = Cast(layer->Add({.raw = true}), DType::kF32);
  return sums * y.builder().Const(steps);
}

}  // namespace ingot::integers
