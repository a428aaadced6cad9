#include <cmath>

#include "passes/ir/fixed_point.h"
#include "passes/ir/interpret/evaluate.h"
#include "tests/testing/harness.h"

namespace ingot::test {
namespace {

constexpr DType kAllTypes[] = {DType::kBool, DType::kI8,  DType::kU8,  DType::kI16,
                               DType::kU16,  DType::kI32, DType::kU32, DType::kI64,
                               DType::kU64,  DType::kF16, DType::kF32, DType::kF64};

// The values at which C has undefined behaviour, or roundings differ.
Tensor AwkwardValues(DType type) {
  const TensorType list{type, {14}};
  if (IsFloat(type)) {
    return Tensor::FromDoubles(list, {0, -0.5, 0.5, 1.5, -2.5, 3e-8, 6.1e-5, 2049, 65520, -3e9,
                                      1e19, HUGE_VAL, -HUGE_VAL, NAN});
  }
  const int64_t low = LowestOf(type), high = HighestOf(type);
  return Tensor::FromInts(list,
                          {0, 1, -1, 2, -3, 7, 8, 15, 31, 64, high / 2 + 1, low + 1, low, high});
}

// The values as a state, so that nothing folds and they are not random.
template <typename Outputs>
Model OnAwkwardValues(DType type, Outputs outputs_of) {
  Builder b;
  const Constant values(AwkwardValues(type));
  const Value x = b.Input(values.type());
  std::vector<Value> outputs = outputs_of(x);
  outputs.push_back(x);
  return ModelOf(b, outputs, {values});
}

const Check kSanitized{.compiler = {.passes = {.disabled = {"tuned-kernels"}}},
                       .runner = {.optimization = "-O0", .sanitize = true},
                       .tolerance = 1e-6};

TEST(Scalars, EveryFunctionMatchesOnEveryPairOfAwkwardValues) {
  std::vector<Model> models;
  for (const DType type : kAllTypes) {
    models.push_back(OnAwkwardValues(type, [](Value x) {
      std::vector<Value> outputs;
      for (int code = 0; code <= static_cast<int>(Fn::kSaturatingShiftLeft); ++code) {
        const auto fn = static_cast<Fn>(code);
        try {
          outputs.push_back(InfoOf(fn).arity == 1 ? Apply(fn, x) : Apply(fn, Unsqueeze(x, 1), x));
        } catch (const Error& error) {
          EXPECT_EQ(error.diagnostic().code, code::kInvalidModel);  // Not defined for the type.
        }
      }
      return outputs;
    }));
  }
  ExpectMatchInterpreter(models, kSanitized);
}

TEST(Scalars, EveryCastMatches) {
  std::vector<Model> models;
  for (const DType from : kAllTypes) {
    models.push_back(OnAwkwardValues(from, [](Value x) {
      std::vector<Value> outputs;
      for (const DType to : kAllTypes) outputs.push_back(Cast(x, to));
      return outputs;
    }));
  }
  ExpectMatchInterpreter(models, kSanitized);
}

TEST(FixedPoint, RescalingRoundsTwiceAsTheReferenceKernelsDo) {
  const Rescale quarter = RescaleOf(0.25);
  EXPECT_EQ(quarter, (Rescale{1 << 30, -1}));
  EXPECT_EQ(Rescaled(1, quarter), 1);  // 0.25 becomes 0.5, and then 1.
  EXPECT_EQ(Rescaled(-1, quarter), 0);
  EXPECT_EQ(Rescaled(-2, quarter), -1);
  EXPECT_EQ(Rescaled(100, RescaleOf(3)), 300);
  EXPECT_EQ(RescaleOf(0x1p-40), Rescale{});
}

TEST(Interpreter, ConvolvesAsDefined) {
  Window window = Window::Of({2});
  window.dilation = {2};
  window.pad_before = {1};
  const Tensor x = Tensor::FromInts({DType::kI32, {1, 4, 1}}, {1, 2, 3, 4});
  const Tensor weights = Tensor::FromInts({DType::kI32, {1, 2, 1}}, {10, 1});
  EXPECT_EQ(Evaluate(op::Conv{window}, {x, weights})[0].ToInts(),
            (std::vector<int64_t>{2, 13, 24}));
}

TEST(Interpreter, RanksEqualValuesByPositionAndNanLast) {
  const Tensor x = Tensor::FromDoubles({DType::kF32, {5}}, {NAN, 2, 7, 2, 7});
  EXPECT_EQ(Evaluate(op::TopK{0, 5}, {x})[0].ToInts(), (std::vector<int64_t>{2, 4, 1, 3, 0}));
}

}  // namespace
}  // namespace ingot::test
