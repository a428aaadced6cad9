#include <algorithm>

#include "codegen/kernels/mcu/conv/linear_rescale.h"
#include "codegen/kernels/mcu/linear_add.h"
#include "passes/ir/fixed_point.h"
#include "passes/ir/integer_ops.h"
#include "passes/ir/interpret/evaluate.h"
#include "passes/ir/windows.h"
#include "tests/mcu/devices.h"

namespace ingot::test {
namespace {

DType RandomNarrowType(Random& random) {
  return random.Pick({DType::kI8, DType::kI8, DType::kU8, DType::kI16});
}

Affine RandomAffine(Random& random, DType type) {
  // Scales in a ratio of two make ties, which no linear form follows.
  const double scale = random.Int(0, 2) == 0 ? random.Pick({0.25, 0.5}) : random.Real(0.1, 0.5);
  return {type, static_cast<float>(scale), RandomZeroPoint(random, type)};
}

Model RandomBinary(Random& random) {
  const DType type = RandomNarrowType(random);
  const Shape shape = {random.Int(1, 2), random.Int(1, 5), random.Int(1, 7), random.Int(1, 19)};
  Builder b;
  std::vector<Value> operands = {b.Input({type, shape})};
  Shape other = shape;
  for (int64_t& size : other) size = random.Int(0, 4) == 0 ? 1 : size;
  operands.push_back(random.Int(0, 3) == 0 ? b.Const(random.Values({type, other}))
                                           : b.Input({type, other}));
  if (random.Int(0, 1) == 0) std::swap(operands[0], operands[1]);
  if (random.Int(0, 2) == 0) {
    const Rescale rescale = RescaleOf(random.Real(0.5, 2) / static_cast<double>(HighestOf(type)));
    const op::QMul mul = {type,
                          {RandomZeroPoint(random, type), RandomZeroPoint(random, type),
                           RandomOutput(random, type, {rescale})}};
    return ModelOf(b, {b.Add(mul, operands)});
  }
  const Affine first = RandomAffine(random, type);
  const Affine second = RandomAffine(random, type);
  op::QAdd add = QuantizedAdd(first, second, RandomAffine(random, type));
  add.subtract = random.Int(0, 3) == 0;
  add.values.output = RandomOutput(random, type, add.values.output.rescales);
  return ModelOf(b, {b.Add(add, operands)});
}

Model RandomPool(Random& random) {
  const DType type = RandomNarrowType(random);
  const Shape shape = {random.Pick<int64_t>({1, 1, 2}), random.Int(4, 9), random.Int(4, 9),
                       random.Pick<int64_t>({4, 5, 8, 11, 12, 36})};
  Builder b;
  const Value x = b.Input({type, shape});
  Window window = Window::Of({random.Int(1, 4), random.Int(2, 4)});
  window.stride = {random.Int(1, 3), random.Int(1, 3)};
  if (random.Int(0, 1) == 0) PadToSame(window, shape);
  const Affine affine = RandomAffine(random, type);
  const Requantize clamp = RandomOutput(random, type, {});
  switch (random.Int(0, 4)) {
    case 0:
      return ModelOf(b, {QuantizedSum(x, affine, affine, {1, 2}, /*mean=*/true)});
    case 1:
    case 2:
      return ModelOf(b, {AddWindowed(op::QAveragePool{window, {clamp.min, clamp.max}}, {x})});
    default:
      return ModelOf(b, {Pool(x, window, Combine::kMax)});
  }
}

Model RandomMatMul(Random& random) {
  const int64_t batch = random.Int(1, 3);
  const int64_t depth = random.Int(2, 21);
  Builder b;
  const Value left = b.Input({DType::kI8, {batch, random.Int(1, 5), depth}});
  const Value right = b.Input({DType::kI8, {batch, depth, random.Int(1, 7)}});
  op::QConv layer;
  layer.values = {
      .input_zero = RandomZeroPoint(random, DType::kI8),
      .weight_zero = RandomZeroPoint(random, DType::kI8),
      .output = RandomOutput(random, DType::kI8, {RescaleOf(random.Real(0.0005, 0.002))})};
  return ModelOf(b, {QuantizedMatMul(left, right, layer)});
}

Model RandomFunction(Random& random) {
  const DType type = random.Pick({DType::kI8, DType::kU8});
  Builder b;
  const Value x = b.Input({type, {1, 3, random.Int(5, 7), 71}});
  if (random.Int(0, 1) == 0) return ModelOf(b, {Lookup(x, random.Values({DType::kI8, {256}}))});
  const Requantize output = RandomOutput(random, type, {RescaleOf(random.Real(0.3, 2))});
  return ModelOf(b, {Requantized(Centered(x, RandomZeroPoint(random, type)), output, type)});
}

using McuLayers = OnDevice;

TEST_P(McuLayers, FunctionsOfBytesMatchTheInterpreter) {
  ExpectExact("mcu_lookup", GetParam().cases / 8 + 1, RandomFunction);
}

TEST_P(McuLayers, SumsAndProductsMatchTheInterpreter) {
  ExpectExact("mcu_elementwise", GetParam().cases / 2, RandomBinary);
}

TEST_P(McuLayers, PoolsAndMeansMatchTheInterpreter) {
  ExpectExact("mcu_pool", GetParam().cases / 2, RandomPool);
}

TEST_P(McuLayers, ProductsOfTwoInputsMatchTheInterpreter) {
  ExpectExact("mcu_matmul", GetParam().cases / 8 + 1, RandomMatMul);
}

INSTANTIATE_TEST_SUITE_P(Devices, McuLayers, testing::ValuesIn(Devices()), DeviceLabel);

TEST(LinearRescale, IsNearlyAlwaysFoundAndThenExactForEverySum) {
  Random random(6);
  int found = 0;
  for (int i = 0; i < 40; ++i) {
    const Rescale rescale = RescaleOf(i < 4 ? 1.0 / (32 << i) : random.Real(0.002, 0.03));
    const int32_t zero = i % 2 == 0 ? -128 : RandomZeroPoint(random, DType::kI8);
    const Requantize output = {
        .zero_point = zero, .min = zero, .max = i % 3 == 0 ? std::max(zero, 90) : 127};
    const int64_t reach = random.Pick<int64_t>({10, 5000, 140000}),
                  shift = std::max<int64_t>(1, -rescale.shift - random.Int(1, 5));
    const auto form = mcu::FindLinearRescale(rescale, output, reach, shift);
    if (!form) continue;
    ++found;
    const auto clamped = [&](int64_t y) { return std::clamp<int64_t>(y, output.min, output.max); };
    int wrong = 0;
    for (int64_t sum = -std::min<int64_t>(reach, 2000); sum <= reach; ++sum) {
      wrong += clamped((((sum + form->offset) * form->multiplier >> 32) + form->addend) >> shift) !=
               clamped(Rescaled(static_cast<int32_t>(sum), rescale) + zero);
    }
    EXPECT_EQ(wrong, 0) << i;
  }
  EXPECT_EQ(found, 40);
}

TEST(LinearAdd, IsUsuallyFoundAndThenExactForEveryPair) {
  std::vector<int64_t> bytes;
  for (int64_t value = -128; value < 128; ++value) bytes.push_back(value);
  const std::vector<Tensor> inputs = {Tensor::FromInts({DType::kI8, {256, 1}}, bytes),
                                      Tensor::FromInts({DType::kI8, {256}}, bytes)};
  Random random(5);
  const auto affine = [&](double low, double high) {
    return Affine{DType::kI8, static_cast<float>(random.Real(low, high)),
                  RandomZeroPoint(random, DType::kI8)};
  };
  int found = 0;
  for (int i = 0; i < 10; ++i) {
    const Affine first = affine(0.03, 0.1);
    const Affine second = affine(0.03, 0.1);
    const op::QAdd add = QuantizedAdd(first, second, affine(0.06, 0.15));
    const std::optional<mcu::LinearAdd> form = mcu::FindLinearAdd(add, DType::kI8);
    if (!form) continue;
    ++found;
    Builder b;
    const Model model =
        ModelOf(b, {b.Add(add, {b.Input(inputs[0].type()), b.Input(inputs[1].type())})});
    std::vector<int64_t> linear;
    for (const int64_t x : bytes) {
      for (const int64_t y : bytes) {
        const int64_t sum = x * form->a_factor + y * form->b_factor + form->addend;
        linear.push_back(std::clamp<int64_t>(sum >> mcu::LinearAdd::kShift, -128, 127));
      }
    }
    EXPECT_TRUE(Interpreter(model).Run(inputs)[0].ToInts() == linear);
  }
  EXPECT_GE(found, 8);
}

}  // namespace
}  // namespace ingot::test
