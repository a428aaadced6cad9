// What layers become, and how close integer functions stay to the real ones. The sweep in
// tests/tflite/sweep compares them with the reference kernels bit for bit.
#include <cmath>
#include <numeric>

#include "tests/tflite/harness.h"

namespace ingot::test {
namespace {

using testing::ElementsAre;
using testing::SizeIs;

std::vector<double> Ramp(int count, double first, double step = 1) {
  std::vector<double> values(count);
  for (int i = 0; i < count; ++i) values[i] = first + i * step;
  return values;
}

TfliteTensor Steps(DType type, Shape shape, float scale, int64_t zero_point = 0) {
  return {"", {type, std::move(shape)}, {scale}, {zero_point}};
}

TEST(TfliteLayers, OperatorsThatCopyKeepTheRealNumbersAcrossScales) {
  for (const DType type : {DType::kI8, DType::kI16}) {
    // The inputs stand for 1, -2 and 3, -4. The result counts in quarters, from 10.
    const auto run = [&](TfliteOperator op, const Shape& result) {
      TfliteGraph g;
      g.Input(Steps(type, {1, 1, 2, 1}, 0.5f, 4));
      g.Input(Steps(type, {1, 1, 2, 1}, 1, -3));
      g.Ints({0, 0, 0, 0, 1, 0, 0, 0});
      g.tensors.back().type.shape = {4, 2};
      g.outputs = {g.Apply(std::move(op), Steps(type, result, 0.25f, 10))};
      return RunOnce(Imported(WriteTflite({g})), {{6, 0}, {0, -7}});
    };
    const std::vector<TfliteOption> pool = {int8_t{1}, 1, 1, 2, 1};
    EXPECT_THAT(run({"CONCATENATION", {0, 1}, {}, {2}}, {1, 1, 4, 1}), ElementsAre(14, 2, 22, -6));
    EXPECT_THAT(run({"PACK", {0, 1}, {}, {2, 0}}, {2, 1, 1, 2, 1}), ElementsAre(14, 2, 22, -6));
    EXPECT_THAT(run({"MAXIMUM", {0, 1}}, {1, 1, 2, 1}), ElementsAre(22, 2));
    EXPECT_THAT(run({"RESHAPE", {0}}, {2}), ElementsAre(14, 2));
    EXPECT_THAT(run({"PAD", {0, 2}}, {1, 1, 3, 1}), ElementsAre(10, 14, 2));
    EXPECT_THAT(run({"MAX_POOL_2D", {0}, {}, pool}, {1, 1, 1, 1}), ElementsAre(14));
    EXPECT_THAT(run({"AVERAGE_POOL_2D", {0}, {}, pool}, {1, 1, 1, 1}), ElementsAre(8));
  }
}

struct Squashing {
  std::string name;
  double (*exact)(double);
  float output_scale;  // Of int8.
  int output_zero_point;
};

TEST(TfliteLayers, IntegerFunctionsFollowTheRealOnes) {
  const Squashing functions[] = {
      {"LOGISTIC", [](double x) { return 1 / (1 + std::exp(-x)); }, 1.0f / 256, -128},
      {"TANH", [](double x) { return std::tanh(x); }, 1.0f / 128, 0},
      {"HARD_SWISH", [](double x) { return x * std::clamp(x + 3, 0.0, 6.0) / 6; }, 0.06f, -9},
      {"ELU", [](double x) { return x < 0 ? std::expm1(x) : x; }, 0.06f, 3}};
  for (const Squashing& f : functions) {
    TfliteGraph g;
    const int32_t x = g.Input(Steps(DType::kI8, {256}, 0.05f, 5));
    g.outputs = {
        g.Apply({f.name, {x}}, Steps(DType::kI8, {256}, f.output_scale, f.output_zero_point))};
    const Model model = Imported(WriteTflite({g}));
    EXPECT_THAT(OpsOf<op::Gather>(model.graph), SizeIs(1)) << f.name << " is one table";
    const std::vector<double> y = RunOnce(model, {Ramp(256, -128)});
    for (int i = 0; i < 256; ++i) {
      const double want = f.exact((i - 133) * 0.05) / f.output_scale + f.output_zero_point;
      ASSERT_NEAR(y[i], want, 1) << f.name << " at " << i;
    }
  }
}

TEST(TfliteLayers, SoftmaxTakesRowsThatOverflowTheReference) {
  for (const int length : {4, 600, 5000}) {
    TfliteGraph g;
    const int32_t x = g.Input(Steps(DType::kI8, {length}, 0.1f));
    g.outputs = {
        g.Apply({"SOFTMAX", {x}, {}, {1.0f}}, Steps(DType::kI8, {length}, 1.0f / 256, -128))};
    EXPECT_THAT(RunOnce(Imported(WriteTflite({g})), {Ramp(length, 3, 0)}),
                testing::Each(std::round(256.0 / length) - 128));
  }
}

TEST(TfliteLayers, LegacyUint8RunsOnInt8Kernels) {
  TfliteGraph g;
  const int32_t x = g.Input(Steps(DType::kU8, {1, 2}, 1, 100));
  const int32_t w = g.Const(Tensor::FromInts({DType::kU8, {1, 2}}, {132, 127}), {1});
  g.tensors[w].zero_points = {130};
  g.outputs = {g.Apply({"FULLY_CONNECTED", {x, w, -1}}, Steps(DType::kU8, {1, 1}, 1, 150))};
  const Model model = Imported(WriteTflite({g}));
  EXPECT_EQ(OpsOf<op::QConv>(model.graph).at(0).result, DType::kI8);
  EXPECT_EQ(model.outputs[0].quantization->zero_point, 150);
  EXPECT_THAT(RunOnce(model, {{110, 90}}), ElementsAre(150 + 2 * 10 + 3 * 10));
}

TEST(TfliteLayers, SpaceToBatchAroundAConvolutionIsADilation) {
  TfliteGraph g;
  const int32_t block = g.Ints({2}), none = g.Const(Tensor::Zeros({DType::kI32, {1, 2}}));
  const int32_t taps = g.Const(Tensor::FromDoubles({DType::kF32, {1, 1, 2, 1}}, {1, 10}));
  int32_t x = g.Apply({"SPACE_TO_BATCH_ND", {g.Input(Floats({1, 6, 1})), block, none}}, Floats({}));
  x = g.Apply({"EXPAND_DIMS", {x, g.Ints({1})}}, Floats({}));
  x = g.Apply({"CONV_2D", {x, taps}, {}, {int8_t{1}, 1, 1}}, Floats({}));
  x = g.Apply({"RESHAPE", {x, g.Ints({2, 2, 1})}}, Floats({}));
  g.outputs = {g.Apply({"BATCH_TO_SPACE_ND", {x, block, none}}, Floats({}))};
  const Model model = Imported(WriteTflite({g}));
  EXPECT_THAT(OpsOf<op::Conv>(model.graph).at(0).window.dilation, ElementsAre(1, 2));
  EXPECT_THAT(OpsOf<op::Transpose>(model.graph), SizeIs(0));
  EXPECT_THAT(RunOnce(model, {Ramp(6, 1)}), ElementsAre(31, 42, 53, 64));
}

TEST(TfliteLayers, SubDividesItsScalesInFloat64) {
  const auto scaled = [](float scale) {
    return TfliteTensor{"", {DType::kI16, {1}}, {scale}, {0}};
  };
  TfliteGraph g;
  g.outputs = {g.Apply({"SUB", {g.Input(scaled(6.38423444e-6f)), g.Input(scaled(5.83032146e-4f))}},
                       scaled(9.24702254e-5f))};
  // Both references give this. In float32 it is 11,419.
  EXPECT_THAT(RunOnce(Imported(WriteTflite({g})), {{0}, {-1811}}), ElementsAre(11418));
}

TEST(TfliteLayers, Float16IsRoundedOnlyAtTheOutput) {
  TfliteGraph g;
  const TfliteTensor half{"", {DType::kF16, {1}}};
  const int32_t x = g.Input(half), small = g.Const(Tensor::FromDoubles(half.type, {0.5}));
  const int32_t difference = g.Apply({"SUB", {g.Apply({"ADD", {x, small}}, half), x}}, half);
  g.outputs = {g.Apply({"PAD", {difference, g.Ints({1, 0})}}, half)};
  const Model model = Imported(WriteTflite({g}));
  EXPECT_EQ(model.graph.type(model.graph.outputs[0]).dtype, DType::kF16);
  EXPECT_THAT(RunOnce(model, {{2048}}), ElementsAre(0, 0.5));
}

TEST(TfliteLayers, PalettesAreLookedUpByChannel) {
  const auto decoded = [](const std::vector<int64_t>& indices) {
    TfliteGraph g;
    const auto bytes = [&](const std::vector<int64_t>& values) {
      return g.Const(Tensor::FromInts({DType::kU8, {std::ssize(values)}}, values));
    };
    // Indices of 3 bits, into two tables of 5 values.
    const int32_t tables = bytes(
        {0, 1, 0, 0, 1, 3, 5, 0, 0, 0, 0, 0, 0, 0, 0, 0, 10, 11, 12, 13, 14, 20, 21, 22, 23, 24});
    const int32_t weights = g.Apply({"TFLM_DECODE", {bytes(indices), tables}},
                                    {"", {DType::kI8, {2, 2}}, {1, 0.5f}, {0, 0}});
    g.outputs = {g.Apply({"FULLY_CONNECTED", {g.Input(Floats({1, 2})), weights}}, Floats({1, 2}))};
    return WriteTflite({g});
  };
  EXPECT_THAT(RunOnce(Imported(decoded({0b100'000'01, 0b1'010'0000})), {{100, 1}}),
              ElementsAre(1410, 1161));
  EXPECT_THAT(Problems(decoded({0b101'000'00, 0})),
              ElementsAre(Says(code::kInvalidModel, "palette")));
  EXPECT_THAT(Problems(decoded({0})), ElementsAre(Says(code::kInvalidModel, "palette")));
}

TEST(TfliteLayers, DynamicRangeWeightsStayNarrow) {
  TfliteGraph g;
  const Tensor weights = Tensor::FromDoubles({DType::kI8, {2, 4096}}, Ramp(8192, 3, 0));
  const int32_t x = g.Input(Floats({1, 4096})), w = g.Const(weights, {0.5f, 0.25f});
  g.outputs = {g.Apply({"FULLY_CONNECTED", {x, w}}, Floats({1, 2}))};
  const Model model = Imported(WriteTflite({g}));
  const Node& product = model.graph.nodes.at(0);
  EXPECT_NE(model.graph.values[product.operands.at(1)].constant.value().narrow(), nullptr);
  EXPECT_THAT(RunOnce(model, {Ramp(4096, 1, 0)}), ElementsAre(6144, 3072));
}

}  // namespace
}  // namespace ingot::test
