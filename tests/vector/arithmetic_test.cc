// The ways to multiply that take fewer instructions, at the values that would show their flaws.

#include <gtest/gtest.h>

#include <cmath>
#include <map>

#include "codegen/loops/c_writer.h"
#include "passes/ir/windows.h"
#include "tests/vector/layers.h"

namespace ingot::test {
namespace {

// Random inputs, plus `odd` values at their offsets.
Value WithOddValues(const Layers::Input& input, const Shape& shape,
                    const std::map<int64_t, double>& odd) {
  std::vector<double> added(Product(shape));
  for (const auto& [at, value] : odd) added[at] = value;
  const Value x = input(shape);
  return x + x.builder().Const(Tensor::FromDoubles({DType::kF32, shape}, added));
}

// As trained weights are, with a few at the limits.
std::vector<int64_t> BellShaped(Random& random, int64_t count, double spread) {
  std::vector<int64_t> values(count);
  for (int64_t& value : values) {
    const double sum = random.Real(-1, 1) + random.Real(-1, 1) + random.Real(-1, 1);
    value = random.Int(0, 400) == 0 ? random.Pick({-128, 127}) : std::lround(sum * spread);
  }
  return values;
}

class BytePairSums : public testing::TestWithParam<std::string> {};

// Each output pixel sees the inputs that take one channel's sums to their highest, or lowest.
TEST_P(BytePairSums, AreExactWhateverSpills) {
  Layers layers(11);
  const auto add = [&](int64_t channels, Shape size, int64_t inputs, double spread) {
    layers.Add("product", [&](Builder& b, const Layers::Input&) {
      const ConvCase layer{{1, size[0], 2 * channels * size[1], inputs}, channels, size, size};
      std::vector<int64_t> weights = BellShaped(layers.random(), Product(layer.weights()), spread);
      weights[0] = weights[1] = weights[2] = -128;
      const int64_t run = size[1] * inputs;
      std::vector<int64_t> worst(Product(layer.input));
      for (int64_t i = 0; i < std::ssize(worst); ++i) {
        const int64_t pixel = i / run % (2 * channels), y = i / run / (2 * channels);
        const bool is_positive = weights[(pixel / 2 * size[0] + y) * run + i % run] > 0;
        worst[i] = is_positive == (pixel % 2 == 0) ? 127 : -128;
      }
      const Value noise = b.Input({DType::kI8, layer.input});
      const Value x =
          Select(Less(noise, -126), noise, b.Const(Tensor::FromInts(noise.type(), worst)));
      op::QConv conv{layer.window(), 1, DType::kI8, DType::kI32, /*raw=*/true};
      conv.values = {.input_zero = -7, .bias = std::vector<int64_t>(channels)};
      return b.Add(conv, {x, b.Const(Tensor::FromInts({DType::kI8, layer.weights()}, weights))});
    });
  };
  add(43, {1, 1}, 96, 6);
  add(40, {1, 1}, 512, 20);
  add(32, {1, 1}, 100, 32);
  add(29, {3, 3}, 3, 20);
  add(26, {2, 2}, 24, 16);
  add(3, {2, 3}, 16, 12);
  add(32, {1, 1}, 2304, 16);
  Check check = CheckFor(GetParam());
  check.choose_schedule = [](const Emitter&, const std::vector<Knob>& knobs, Settings& schedule) {
    for (const Knob& knob : knobs) {
      if (knob.name == "slice_kib") schedule[knob.name] = knob.choices[0];
    }
  };
  layers.Expect(check);
}

INSTANTIATE_TEST_SUITE_P(On, BytePairSums, testing::Values("x86-64-v3", "x86-64-v4", "aarch64"),
                         [](const auto& info) { return CIdentifierPart(info.param); });

class WinogradPatches : public testing::TestWithParam<std::string> {};

TEST_P(WinogradPatches, KeepWhatIsNotFiniteToItsWindows) {
  Layers layers(12);
  for (const ConvCase& conv : {ConvCase{.input = {1, 19, 18, 32}, .outputs = 43, .size = {3, 3}},
                               ConvCase{.input = {1, 2, 58, 32}, .outputs = 32, .size = {3, 3}}}) {
    layers.Add("winograd", [&](Builder& b, const Layers::Input& input) {
      std::vector<double> weights =
          layers.random().Values({DType::kF32, conv.weights()}, -0.1, 0.1).ToDoubles();
      for (size_t i = 0; i < weights.size(); i += 7) weights[i] = 0;
      const int64_t last = Product(conv.input) - 1;
      const Value x = WithOddValues(
          input, conv.input,
          {{5, NAN}, {32 * 47, INFINITY}, {32 * 48 + 1, -INFINITY}, {last, INFINITY}});
      return Conv(x, b.Const(Tensor::FromDoubles({DType::kF32, conv.weights()}, weights)),
                  conv.window(), 1);
    });
  }
  layers.Expect(CheckFor(GetParam()));
}

INSTANTIATE_TEST_SUITE_P(On, WinogradPatches, testing::Values("x86-64-v3", "aarch64"),
                         [](const auto& info) { return CIdentifierPart(info.param); });

TEST(CrossedProducts, MatchTheInterpreterForAnyWindowAndSchedule) {
  Layers layers(13);
  layers.AddConv("crossed", {.input = {2, 7, 9, 400}, .outputs = 261});
  layers.AddConv("crossed", {.input = {1, 16, 15, 128}, .outputs = 270, .stride = {2, 2}});
  layers.AddConv("crossed", {.input = {1, 13, 16, 24},
                             .outputs = 256,
                             .size = {3, 2},
                             .stride = {2, 2},
                             .dilation = {1, 2}});
  Check check = CheckFor("x86-64-v3+zen3");
  layers.Expect(check);
  check.compiler.api.threads = 3;
  check.runner.flags = {"-mno-avx"};
  check.runner.sanitize = true;
  check.choose_schedule = [](const Emitter&, const std::vector<Knob>& knobs, Settings& schedule) {
    for (const Knob& knob : knobs) schedule[knob.name] = knob.choices[0];
  };
  layers.Expect(check);
}

TEST(CrossedProducts, KeepTheirDigitsAtAnyScale) {
  constexpr int64_t kRows = 16, kDepth = 256, kChannels = 256;
  Layers layers(14);
  const auto powers = [&](Builder& b, const Shape& shape, double limit) {
    std::vector<double> values(Product(shape));
    for (double& value : values) value = std::pow(10, layers.random().Real(-limit, limit));
    return b.Const(Tensor::FromDoubles({DType::kF32, shape}, values));
  };
  // Rows, inputs and channels each have a scale of their own, and all inputs are positive.
  layers.Add("crossed", [&](Builder& b, const Layers::Input& input) {
    const Value of_row = powers(b, {kRows, 1}, 24), of_input = powers(b, {kDepth, 1}, 4),
                of_channel = powers(b, {kChannels}, 4);
    const Value x = Abs(input({kRows, kDepth})) * of_row / Reshape(of_input, {kDepth});
    const Value weights = layers.Weights(b, {kDepth, kChannels}, 0.1) * of_input * of_channel;
    return MatMul(x, weights) / (of_row * of_channel);
  });
  layers.Add("crossed", [&](Builder& b, const Layers::Input& input) {
    const Value x = WithOddValues(input, {kRows, kDepth},
                                  {{1, INFINITY}, {kDepth, -INFINITY}, {7 * kDepth + 2, NAN}});
    return MatMul(x, layers.Weights(b, {kDepth, kChannels}, 0.1));
  });
  layers.Add("crossed", [&](Builder& b, const Layers::Input& input) {  // Zeros stay exact.
    const Value y =
        MatMul(Max(input({kRows, kDepth}) - 100.0, 0.0), layers.Weights(b, {kDepth, kChannels}));
    return Cast(NotEqual(y, 0.0), DType::kF32);
  });
  // A bank of filters must shut out what lies beyond each band, however loud.
  layers.Add("product", [&](Builder& b, const Layers::Input& input) {
    std::vector<double> bands(kDepth * kChannels);
    for (int64_t i = 0; i < std::ssize(bands); ++i)
      bands[i] = std::abs(i / kChannels - i % kChannels) < 40 ? 0.5 : 0;
    return MatMul(WithOddValues(input, {kRows, kDepth}, {{0, 1e12}}),
                  b.Const(Tensor::FromDoubles({DType::kF32, {kDepth, kChannels}}, bands)));
  });
  Check check = CheckFor("x86-64-v3+zen3");
  check.tolerance = 1e-5;
  layers.Expect(check);
}

TEST(Float16Products, AreNearFloat32AndTakeHalfTheWeights) {
  Layers layers(15);
  layers.AddConv("product", {.input = {1, 1, 7, 516}, .outputs = 35});
  layers.AddConv(
      "product",
      {.input = {2, 9, 8, 6}, .outputs = 10, .size = {2, 3}, .stride = {2, 1}, .groups = 2});
  layers.Add("product", [&](Builder&, const Layers::Input& input) {
    const ConvCase first{.input = {1, 9, 10, 3}, .outputs = 16, .size = {3, 3}, .stride = {2, 2}};
    return layers.Conv(Transpose(input({1, 3, 9, 10}), {0, 2, 3, 1}), first);
  });
  layers.Add("product", [&](Builder& b, const Layers::Input& input) {  // Too large for float16.
    return MatMul(input({4, 8}), layers.Weights(b, {8, 8}, 1e6));
  });
  Check check = CheckFor("aarch64+dotprod+fp16");
  check.tolerance = 1e-2;
  EXPECT_LT(layers.Expect(check)[0].result.report.weight_bytes, 516 * 36 * 2 + 1024);
  check.runner.compiler = "clang-19";
  layers.Expect(check);
  check.runner = {.device = "host", .optimization = "-O0", .sanitize = true};
  layers.Expect(check);
}

}  // namespace
}  // namespace ingot::test
