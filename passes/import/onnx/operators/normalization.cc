#include <algorithm>

#include "passes/import/onnx/operators/common.h"
#include "passes/ir/windows.h"

namespace ingot::onnx_import {
namespace {

Value Epsilon(const Call& call, double fallback = 1e-5f) {
  return call.b().Scalar(call.input(0).dtype(), call.Float("epsilon", fallback));
}

// Input `index`, in the type of input 0.
Value Parameter(const Call& call, int index) {
  return Cast(call.input(index), call.input(0).dtype());
}

Value Variance(Value x, const Shape& axes, bool keep_dims = true) {
  const Value centered = x - Mean(x, axes);
  return Mean(centered * centered, axes, keep_dims);
}

// x * scale + bias, with one of each per channel.
Value ScaleChannels(Value x, Value scale, Value bias) {
  const int axis = std::min(1, x.rank() - 1);
  const Value scaled = x * AlignedAt(scale, x, axis);
  return scaled + AlignedAt(bias, x, axis);
}

Results DefineBatchNormalization(const Call& call) {
  const Value x = call.input(0);
  Value mean = Parameter(call, 3), variance = Parameter(call, 4);
  Results results = {x};
  if (call.Flag("training_mode") || (call.opset() < 14 && call.wants(1) && !call.Flag("is_test"))) {
    const Shape axes = JoinShapes({0}, AxesFrom(x, 2));
    const double momentum = call.Float("momentum", 0.9f);
    const auto running = [&](Value old, Value now) { return (old - now) * momentum + now; };
    const Value batch_mean = Mean(x, axes, false), batch_variance = Variance(x, axes, false);
    results = {x, running(mean, batch_mean), running(variance, batch_variance), batch_mean,
               batch_variance};
    mean = batch_mean;
    variance = batch_variance;
  }
  const Value deviation = Sqrt(variance + Epsilon(call));
  const Value scale = Parameter(call, 1) / deviation, shift = mean * scale;
  results[0] = ScaleChannels(x, scale, Parameter(call, 2) - shift);
  return results;
}

Results DefineInstanceNormalization(const Call& call) {
  const Value x = call.input(0);
  return ScaleChannels(Normalize(x, AxesFrom(x, 2), Epsilon(call)), call.input(1), call.input(2));
}

Results DefineGroupNormalization(const Call& call) {
  const Value x = ChannelsLast(call.input(0));
  const int64_t groups = call.Int("num_groups"), channels = x.dim(-1);
  Require(groups > 0 && channels % groups == 0, "{} channels do not make {} groups", channels,
          groups);
  // Axes that vary cannot be merged.
  const Shape pixels = x.varies() ? SizesFrom(call.input(0), 2) : Shape{-1};
  const Value grouped =
      Reshape(x, JoinShapes(JoinShapes({x.dim(0)}, pixels), {groups, channels / groups}));
  Shape axes = AxesFrom(grouped, 1);
  axes.erase(axes.end() - 2);
  const Value y = Reshape(Normalize(grouped, axes, Epsilon(call)), x.shape());
  // Before opset 21, there was one scale and one bias per group.
  const auto per_channel = [&](Value v) {
    return v.elements() == channels
               ? v
               : Reshape(Tile(Unsqueeze(v, 1), {1, channels / groups}), {channels});
  };
  const Value scaled = y * per_channel(call.input(1, 1));
  return ChannelsFirst(scaled + per_channel(call.input(2, 1)));
}

Shape NormalizedAxes(const Call& call) {
  return AxesFrom(call.input(0), call.input(0).Axis(call.Int("axis", -1)));
}

Results DefineLayerNormalization(const Call& call) {
  const Value x = call.input(0), epsilon = Epsilon(call);
  const Shape axes = NormalizedAxes(call);
  Value y = Normalize(x, axes, epsilon) * call.input(1);
  if (call.has(2)) y = y + call.input(2);
  if (call.output_count() == 1) return y;
  return {y, Cast(Mean(x, axes), DType::kF32),
          Cast(1.0 / Sqrt(Variance(x, axes) + epsilon), DType::kF32)};
}

Results DefineRmsNormalization(const Call& call) {
  const Value scale = call.input(1);
  return Cast(Normalize(call.input(0), NormalizedAxes(call), Epsilon(call), /*center=*/false),
              scale.dtype()) *
         scale;
}

// (x, skip, scale, shift if `center`, bias): normalises x + skip + bias.
auto SkipNormalization(bool center) {
  return [center](const Call& call) -> Results {
    const int bias = center ? 4 : 3;
    Value sum = call.input(0) + call.input(1);
    if (call.has(bias)) sum = sum + call.input(bias);
    const Value epsilon = Epsilon(call, 1e-12f);
    Value y = Normalize(sum, {-1}, epsilon, center) * call.input(2);
    if (center && call.has(3)) y = y + call.input(3);
    const Value spread = center ? Variance(sum, {-1}) : Mean(sum * sum, {-1});
    return {y, Mean(sum, {-1}), 1.0 / Sqrt(spread + epsilon), sum};
  };
}

Results DefineLpNormalization(const Call& call) {
  const Value x = call.input(0);
  const int64_t p = call.Int("p", 2), axis = call.Int("axis", -1);
  Require(p == 1 || p == 2, "p must be 1 or 2");
  const Value norm =
      p == 1 ? Reduce(Abs(x), Combine::kSum, {axis}) : Sqrt(Reduce(x * x, Combine::kSum, {axis}));
  return x / Select(Equal(norm, 0.0), 1.0, norm);
}

Results DefineMeanVarianceNormalization(const Call& call) {
  const Value x = call.input(0);
  const Shape axes = call.Has("axes") ? call.Ints("axes", AxesFrom(x, 0)) : Shape{0, 2, 3};
  const Value deviation = Sqrt(Variance(x, axes)) + Epsilon(call, 1e-9);
  return (x - Mean(x, axes)) / deviation;
}

Results DefineLrn(const Call& call) {
  const Value x = ChannelsLast(call.input(0));
  const int64_t size = call.Int("size");
  Window window = Window::Of({size});
  window.pad_before = {(size - 1) / 2};
  window.pad_after = {size / 2};
  const Value sums =
      Reshape(Pool(Reshape(x * x, {-1, x.dim(-1), 1}), window, Combine::kSum), x.shape());
  const Value base =
      sums * (call.Float("alpha", 1e-4f) / static_cast<double>(size)) + call.Float("bias", 1);
  return ChannelsFirst(x / Apply(Fn::kPow, base, call.Float("beta", 0.75)));
}

}  // namespace

Operators NormalizationOperators() {
  return {
      {"BatchNormalization", 1, DefineBatchNormalization},
      {"GroupNormalization", 18, DefineGroupNormalization},
      {"InstanceNormalization", 1, DefineInstanceNormalization},
      {"LRN", 1, DefineLrn},
      {"LayerNormalization", 17, DefineLayerNormalization},
      {"LpNormalization", 1, DefineLpNormalization},
      {"MeanVarianceNormalization", 9, DefineMeanVarianceNormalization},
      {"RMSNormalization", 23, DefineRmsNormalization},
      {"SimplifiedLayerNormalization", 1, DefineRmsNormalization,
       "ONNX Runtime's name for `RMSNormalization`"},
      {"com.microsoft.SkipLayerNormalization", 1, SkipNormalization(true)},
      {"com.microsoft.SkipSimplifiedLayerNormalization", 1, SkipNormalization(false)},
  };
}

}  // namespace ingot::onnx_import
