#include "passes/ir/narrow.h"
#include "passes/ir/windows.h"
#include "tests/mcu/devices.h"

namespace ingot::test {
namespace {

// As a file may store them: in float32, in either type of 16 bits, or as bytes with scales.
Constant RandomFilters(Random& random, const Shape& shape, NarrowForm::Kind kind) {
  std::vector<double> values = random.Values({DType::kI8, shape}).ToDoubles();
  const Constant bytes(Tensor::FromDoubles({DType::kI8, shape}, values));
  for (double& value : values) value /= 128;
  Constant filters(Tensor::FromDoubles({DType::kF32, shape}, values));
  if (kind == NarrowForm::Kind::kFloat32) return filters;
  if (kind != NarrowForm::Kind::kScaled) return filters.WithNarrow({kind, 16});
  const Constant scale(Tensor::FromDoubles({DType::kF32, {1, 1, 1, 1}}, std::vector{1.0 / 128}));
  const Constant zero(Tensor::Zeros({DType::kF32, {}}));
  return filters.WithNarrow({kind, 8, ScaledIntegers{bytes, scale, zero, shape}});
}

// Tiles of every height and width, depths that leave steps over, and rows beyond a load's reach.
Model RandomFloatLayer(Random& random, NarrowForm::Kind kind) {
  Builder b;
  const int64_t inputs = random.Pick<int64_t>({1, 3, 8, 21, 150});
  const int64_t outputs = random.Pick<int64_t>({3, 4, 8, 13, 16});
  const int64_t size = inputs > 100 ? 1 : random.Int(1, 3);
  const Value x = b.Input({DType::kF32, {1, random.Int(3, 4), random.Int(3, 13), inputs}});
  Window window = Window::Of({size, size});
  window.stride = {1, random.Int(1, 2)};
  window.dilation = {1, random.Int(0, 3) == 0 ? 2 : 1};
  PadToSame(window, x.shape());
  const Value filters = b.Const(RandomFilters(random, {outputs, size, size, inputs}, kind));
  return ModelOf(b, {AddWindowed(op::Conv{window}, {x, filters})});
}

using McuFloats = testing::TestWithParam<Device>;

TEST_P(McuFloats, ProductsInAssemblyMatchTheInterpreter) {
  Random random(GetParam().cases);
  std::vector<Model> models;
  for (int i = 0; i < GetParam().cases; ++i)
    models.push_back(RandomFloatLayer(random, static_cast<NarrowForm::Kind>(i % 4)));
  ExpectMatchInterpreter(models,
                         {.compiler = {.target = GetParam().target}, .runner = GetParam().runner});
  MemoryHost host;
  Builder b;
  const Value y = AddWindowed(op::Conv{Window::Of({1, 1})},
                              {b.Input({DType::kF32, {1, 2, 6, 16}}),
                               b.Const(random.Values({DType::kF32, {8, 1, 1, 16}}))});
  Compile(ModelOf(b, {y}), {.target = GetParam().target}, host);
  EXPECT_NE(host.files.at("model_kernels.c").find("#if INGOT_ARM_FLOAT"), std::string::npos);
}

INSTANTIATE_TEST_SUITE_P(Devices, McuFloats,
                         testing::Values(Device{"M4", "cortex-m4", {}, 12},
                                         Device{"M33ClangO0",
                                                "cortex-m33",
                                                {.compiler = "clang", .optimization = "-O0"},
                                                4},
                                         Device{"M55Clang", "cortex-m55", {.compiler = "clang"}, 8},
                                         Device{"M85", "cortex-m85", {}, 4}),
                         DeviceLabel);

}  // namespace
}  // namespace ingot::test
