#include "tests/vector/layers.h"

#include <gmock/gmock.h>

#include <cmath>

#include "passes/ir/fixed_point.h"
#include "passes/ir/windows.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace ingot::test {

Window ConvCase::window() const {
  Window window = Window::Of(size);
  window.stride = stride;
  window.dilation = dilation;
  if (same) PadToSame(window, input);
  return window;
}

void Layers::Add(std::string emitter, const std::function<Value(Builder&, const Input&)>& build) {
  Builder b;
  const Value output =
      build(b, [&](Shape shape) { return b.Input({DType::kF32, std::move(shape)}); });
  models_.push_back(ModelOf(b, {output}));
  emitters_.push_back(std::move(emitter));
}

Value Layers::Weights(Builder& b, const Shape& shape, double limit) {
  return b.Const(random_.Values({DType::kF32, shape}, -limit, limit));
}

Value Layers::Conv(Value x, const ConvCase& layer) {
  const double limit = 1 / std::sqrt(Product(layer.weights()) / layer.outputs);
  const Value weights = Weights(x.builder(), layer.weights(), limit);
  const Value products = ingot::Conv(x, weights, layer.window(), layer.groups);
  return products + Weights(x.builder(), {layer.outputs});
}

void Layers::AddConv(std::string emitter, const ConvCase& layer) {
  Add(std::move(emitter), [&](Builder&, const Input& input) {
    return Clamp(Conv(input(layer.input), layer), -2.0, 6.0);
  });
}

void Layers::AddQConv(std::string emitter, const ConvCase& layer, const QuantCase& quant) {
  const auto lowest = static_cast<int32_t>(LowestOf(quant.type));
  const auto zero_point = [&] { return lowest + static_cast<int32_t>(random_.Int(60, 190)); };
  op::QConv conv{layer.window(), layer.groups, quant.type, DType::kI32, quant.raw};
  conv.values = {.input_zero = zero_point(), .weight_zero = lowest == 0 ? zero_point() : 0};
  Requantize& output = conv.values.output;
  output.zero_point = zero_point();
  output.min = quant.rectified ? output.zero_point : lowest;
  output.max = lowest + (layer.outputs % 2 == 0 ? 255 : 250);
  const double scale = quant.gain / (100 * std::sqrt(Product(layer.weights()) / layer.outputs));
  for (int64_t i = 0; i < layer.outputs; ++i) {
    conv.values.bias.push_back(random_.Int(-3000, 3000));
    // Powers of two make ties common.
    const double factor = scale * random_.Real(0.3, 1);
    output.rescales.push_back(
        RescaleOf(i % 3 == 0 ? std::exp2(std::floor(std::log2(factor))) : factor));
  }
  Add(std::move(emitter), [&](Builder& b, const Input&) {
    const Value x = b.Input({quant.type, layer.input});
    const TensorType weights{quant.type, layer.weights()};
    const Tensor values = lowest == 0 ? random_.Values(weights)
                                      : random_.Values(weights, -quant.largest_weight,
                                                       std::min(quant.largest_weight, 127));
    const Value y = b.Add(conv, {x, quant.stored_weights ? b.Const(values) : b.Input(weights)});
    if (quant.raw) return Cast(y, DType::kF32) * Weights(b, {layer.outputs});
    if (layer.outputs % 3 != 0) return y;
    const op::QAdd residual{.values = {output.zero_point,
                                       zero_point(),
                                       RescaleOf(0.5),
                                       RescaleOf(0.37),
                                       {{RescaleOf(1.3e-6)}, zero_point(), lowest, lowest + 255}}};
    return b.Add(residual, {y, b.Input(y.type())});
  });
}

std::vector<Checked> Layers::Expect(const Check& check) const {
  std::vector<Checked> checked = ExpectMatchInterpreter(models_, check);
  for (size_t i = 0; i < checked.size(); ++i) {
    if (emitters_[i].empty()) continue;
    std::vector<std::string> used;
    for (const LayerReport& layer : checked[i].layers()) used.push_back(layer.emitter);
    EXPECT_THAT(used, testing::Contains("vector_" + emitters_[i])) << "model m" << i;
  }
  return checked;
}

Check CheckFor(const std::string& target) {
  Check check{.compiler = {.target = target}, .tolerance = 2e-5};
  if (!target.starts_with("x86-64")) return check;
  check.runner.device = "host";
#ifdef __x86_64__
  unsigned leaf[4] = {};
  __get_cpuid_count(7, 1, &leaf[0], &leaf[1], &leaf[2], &leaf[3]);
  if (target == "x86-64-v3+vnni" && (leaf[0] & bit_AVXVNNI) == 0)
    check.runner.flags = {"-mno-avxvnni"};
  if (target.starts_with("x86-64-v4") && !__builtin_cpu_supports("avx512vnni"))
    check.runner.flags = {"-mno-avx512vnni"};
  if (target.starts_with("x86-64-v4") && !__builtin_cpu_supports("avx512vl"))
    check.runner.flags = {"-mno-avx512f"};
  if (!__builtin_cpu_supports("avx2")) check.runner.flags = {"-mno-avx"};
#endif
  return check;
}

}  // namespace ingot::test
