#include "passes/import/onnx/operators/activations.h"

#include <numbers>

#include "passes/import/onnx/operators/common.h"
#include "passes/import/regions.h"

namespace ingot::onnx_import {
namespace {

Value ExactGelu(Value x) {
  return (Apply(Fn::kErf, x * (1 / std::numbers::sqrt2)) + 1.0) * x * 0.5;
}

Value TanhGelu(Value x) {
  constexpr double kRootOfTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return (Tanh((x * x * 0.044715 + 1.0) * x * kRootOfTwoOverPi) + 1.0) * x * 0.5;
}

Results DefineGelu(const Call& call) {
  return call.Choice("approximate", {"none", "tanh"}) == "tanh" ? TanhGelu(call.input(0))
                                                                : ExactGelu(call.input(0));
}

Value WithOptionalBias(const Call& call) {
  return call.has(1) ? call.input(0) + call.input(1) : call.input(0);
}

auto SwishWith(double alpha) {
  return [alpha](const Call& call) {
    return call.input(0) * Sigmoid(call.input(0) * call.Float("alpha", alpha));
  };
}

auto SeluWith(float alpha, float gamma) {
  return [=](const Call& call) {
    return Elu(call.input(0), call.Float("alpha", alpha)) * call.Float("gamma", gamma);
  };
}

Results DefineCelu(const Call& call) {
  const Value x = call.input(0);
  const double alpha = call.Float("alpha", 1);
  const Value negative_part = Min(0.0, Apply(Fn::kExpm1, x / alpha) * alpha);
  return Relu(x) + negative_part;
}

Results DefineClip(const Call& call) {
  Value x = call.input(0);
  if (call.Has("min")) x = Max(call.Float("min"), x);
  if (call.has(1)) x = Max(OnlyElement(call.input(1)), x);
  if (call.Has("max")) x = Min(call.Float("max"), x);
  if (call.has(2)) x = Min(OnlyElement(call.input(2)), x);
  return x;
}

// Before opset 7, a vector of slopes had one per channel.
Results DefinePerChannelPRelu(const Call& call) {
  const Value x = call.input(0), slope = call.input(1);
  return LeakyRelu(x, slope.rank() == 1 && x.rank() > 1 ? AlignedAt(slope, x, 1) : slope);
}

Results DefineShrink(const Call& call) {
  const Value x = IsFloat(call.input(0).dtype()) ? call.input(0) : Cast(call.input(0), DType::kF64);
  const double bias = call.Float("bias", 0), limit = call.Float("lambd", 0.5);
  const Value lowered = x - bias, raised = x + bias;
  const Value unless_low = Select(Greater(x, limit), lowered, 0.0);
  return Cast(Select(Less(x, -limit), raised, unless_low), call.input(0).dtype());
}

Value Hardmax(Value x, int64_t axis) {
  const Value best = PositionOfMax(x, axis);
  return Cast(Equal(Positions(x.builder(), x.shape(), x.Axis(axis)), best), x.dtype());
}

using AlongAxis = Value (*)(Value, int64_t);

// Before opset 13, `axis` flattened the input to a matrix.
auto OverRowsFrom(AlongAxis apply) {
  return [apply](const Call& call) {
    const Value x = call.input(0);
    const int axis = x.Axis(call.Int("axis", std::min(1, x.rank() - 1)));
    if (Product(SizesFrom(x, axis + 1)) == 1) return apply(x, axis);
    if (!x.varies()) return Reshape(apply(AsMatrix(x, axis), 1), x.shape());
    const Sizes sizes = SizesOfAxes(x);
    Sizes rows(sizes.begin(), sizes.begin() + axis);
    rows.push_back(Volume(std::span(sizes).subspan(axis)));
    return ReshapeTo(apply(ReshapeTo(x, rows), axis), sizes);
  };
}

auto OverAxis(AlongAxis apply) {
  return [apply](const Call& call) { return apply(call.input(0), call.Int("axis", -1)); };
}

// The identity, unless the model asks to train: that is refused, if need be at run time.
Results DefineDropout(const Call& call) {
  Values kept = {call.input(0)};
  if (call.has(2)) {
    Value drops = OnlyElement(call.input(2));
    if (KnownNumber(drops) != 0 && call.has(1))
      drops = And(drops, NotEqual(OnlyElement(call.input(1)), 0.0));
    if (KnownNumber(drops) == 1)
      Unsupported("Dropout in training mode is random", "export the model in evaluation mode");
    if (!drops.constant()) kept = Region(call.b()).Branch(drops, nullptr, &kept);
  }
  const DType mask = call.opset() < 10 ? kept[0].dtype() : DType::kBool;
  return {kept[0], Full(call.b(), {mask, kept[0].shape()}, 1)};
}

}  // namespace

Value LeakyRelu(Value x, Operand slope) {
  const Value negative = Less(x, 0.0);
  return Select(negative, x * slope, x);
}

Value ThresholdedRelu(Value x, double threshold) { return Select(Greater(x, threshold), x, 0.0); }

Value HardSigmoid(Value x, double slope, double offset) {
  return Clamp(x * slope + offset, 0.0, 1.0);
}

Value Elu(Value x, double alpha) {
  const Value negative = Less(x, 0.0);
  return Select(negative, Apply(Fn::kExpm1, x) * alpha, x);
}

Value Softsign(Value x) { return x / (Abs(x) + 1.0); }

Value Softplus(Value x) {
  // Exp gets nothing positive, so it cannot overflow.
  const Value tail = Apply(Fn::kLog1p, Exp(-Abs(x)));
  return Relu(x) + tail;
}

namespace {

// The activation that ONNX Runtime's optimiser folded into a layer.
Value FusedActivation(const Call& call, Value x, const std::vector<double>& parameters) {
  const std::string_view name = call.Choice(
      "activation", {"", "Relu", "Tanh", "Sigmoid", "LeakyRelu", "HardSigmoid", "Clip"});
  const auto parameter = [&](size_t index) {
    Require(index < parameters.size(), "the activation lacks a parameter");
    return parameters[index];
  };
  if (name == "LeakyRelu") return LeakyRelu(x, parameter(0));
  if (name == "HardSigmoid") return HardSigmoid(x, parameter(0), parameter(1));
  if (name == "Clip") return Clamp(x, parameter(0), parameter(1));
  return name == "Relu" ? Relu(x) : name == "Tanh" ? Tanh(x) : name.empty() ? x : Sigmoid(x);
}

Results DefineFusedConv(const Call& call) {
  const Value y = Invoke("Conv", call.With({call.item(0), call.item(1), call.item(2)})).at(0).value;
  return FusedActivation(call, call.has(3) ? y + call.input(3) : y,
                         call.Floats("activation_params"));
}

Results DefineFusedGemm(const Call& call) {
  const double alpha =
      call.Float("activation_alpha", call.String("activation", "") == "LeakyRelu" ? 0.01f : 0.2f);
  return FusedActivation(call, Invoke("Gemm", call).at(0).value,
                         {alpha, call.Float("activation_beta", 0.5)});
}

}  // namespace

Operators ActivationOperators() {
  return {
      {"Celu", 12, DefineCelu},
      {"Clip", 1, DefineClip},
      {"Dropout", 1, DefineDropout, "Not in training mode, unless the ratio is zero"},
      {"Elu", 1, [](const Call& c) { return Elu(c.input(0), c.Float("alpha", 1)); }},
      {"GeGLU", 29, [](const Call& c) { return DefineGelu(c)[0].value * c.input(1); }},
      {"Gelu", 20, DefineGelu},
      {"HardSigmoid", 1,
       [](const Call& c) {
         return HardSigmoid(c.input(0), c.Float("alpha", 0.2f), c.Float("beta", 0.5));
       }},
      {"HardSwish", 14,
       [](const Call& c) { return c.input(0) * HardSigmoid(c.input(0), 1.0 / 6, 0.5); }},
      {"Hardmax", 1, OverRowsFrom(Hardmax)},
      {"Hardmax", 13, OverAxis(Hardmax)},
      {"LeakyRelu", 1,
       [](const Call& c) { return LeakyRelu(c.input(0), c.Float("alpha", 0.01f)); }},
      {"LogSoftmax", 1, OverRowsFrom(LogSoftmax)},
      {"LogSoftmax", 13, OverAxis(LogSoftmax)},
      {"Mish", 18, [](const Call& c) { return c.input(0) * Tanh(Softplus(c.input(0))); }},
      {"PRelu", 1, DefinePerChannelPRelu},
      {"PRelu", 7, [](const Call& c) { return LeakyRelu(c.input(0), c.input(1)); }},
      {"Relu", 1, [](const Call& c) { return Relu(c.input(0)); }},
      {"Selu", 1, SeluWith(1.6732f, 1.0507f)},
      {"Selu", 6, SeluWith(1.67326319f, 1.05070102f)},
      {"Shrink", 9, DefineShrink},
      {"Softmax", 1, OverRowsFrom(Softmax)},
      {"Softmax", 13, OverAxis(Softmax)},
      {"Softplus", 1, [](const Call& c) { return Softplus(c.input(0)); }},
      {"Softsign", 1, [](const Call& c) { return Softsign(c.input(0)); }},
      {"SwiGLU", 28, [](const Call& c) { return SwishWith(1)(c) * c.input(1); }},
      {"Swish", 24, SwishWith(1)},
      {"ThresholdedRelu", 10,
       [](const Call& c) { return ThresholdedRelu(c.input(0), c.Float("alpha", 1)); }},
      {"com.microsoft.BiasGelu", 1, [](const Call& c) { return ExactGelu(WithOptionalBias(c)); }},
      {"com.microsoft.FastGelu", 1, [](const Call& c) { return TanhGelu(WithOptionalBias(c)); }},
      {"com.microsoft.FusedConv", 1, DefineFusedConv},
      {"com.microsoft.FusedGemm", 1, DefineFusedGemm, "With the activations of `FusedConv`"},
      {"com.microsoft.Gelu", 1, [](const Call& c) { return ExactGelu(c.input(0)); }},
      {"com.microsoft.QuickGelu", 1, SwishWith(1.702f)},
  };
}

}  // namespace ingot::onnx_import
