// The kernels of the routines against their definitions, and those against plain arithmetic.

#include "passes/ir/routines.h"

#include <gmock/gmock.h>

#include "passes/ir/fourier.h"
#include "passes/ir/integer_ops.h"
#include "passes/ir/interpret/evaluate.h"
#include "passes/ir/random.h"
#include "passes/ir/sequence.h"
#include "tests/testing/harness.h"

namespace ingot::test {
namespace {

Model ModelOfRoutines() {
  Builder b;
  Random random(1);
  std::vector<Value> outputs;
  // Both first radices, and rows that are short, odd or unaligned.
  for (const auto& [count, length] : {std::pair{25, 32}, {64, 64}}) {
    const Value x = b.Input({DType::kI16, {2, count}});
    const Value quiet = Routine(RoutineKind::kWindow,
                                {x, b.Const(random.Values({DType::kI16, {count}}, -40, 40))}, {9});
    const Value shift = Routine(RoutineKind::kHeadroom, {quiet}, {0});
    outputs.push_back(Routine(RoutineKind::kFourier, {quiet, shift}, {length}));
  }
  const Value x = b.Input({DType::kI16, {40, 11}});
  const Value clipped = Routine(RoutineKind::kWindow,
                                {x, b.Ints(DType::kI16, {9, 9, 9, 9, 9, 1, 1, 1, 1, 0, 1})}, {2});
  outputs.push_back(Routine(RoutineKind::kHeadroom, {clipped}, {1}));
  outputs.push_back(Routine(RoutineKind::kEnergy, {b.Input({DType::kI16, {2, 28}})}, {1, 12}));
  const Value levels = Cast(b.Input({DType::kI16, {3, 9}}), DType::kU32);
  const Value sums =
      FilterBank(levels, {{7, 1, 0, 0, 0, 0, 0, 0, 0}, {0, 0, 0, 0, 5, 9, 65535, 2, 1}});
  outputs.insert(outputs.end(), {sums, Routine(RoutineKind::kRoot, {sums})});
  for (const int fresh : {3, 8})
    outputs.push_back(Routine(RoutineKind::kSlide,
                              {b.Input({DType::kI8, {52}}), b.Input({DType::kI8, {fresh}})}));
  for (const DType type : {DType::kI8, DType::kI16}) {
    const Value direct = b.Input({DType::kI16, {2, 200}}), recurrent = b.Input(direct.type());
    const Value cell = LstmCell(direct, recurrent, b.Input({DType::kI16, {2, 50}}),
                                RescaleOf(0x1p-19), type == DType::kI8 ? 20000 : 0);
    outputs.push_back(LstmHidden(direct, recurrent, cell, type == DType::kI8 ? -11 : -13,
                                 {type, type == DType::kI8 ? 0.007f : 3e-5f, 1}));
    outputs.push_back(QuantizedSoftmax(b.Input({DType::kI8, {5, 13}}), 0.03, type));
  }
  const Value weights = b.Const(random.Values({DType::kI16, {6, 35}}));
  const Value head = Cast(And(b.Input({DType::kI8, {}}), 31), DType::kI32);
  outputs.push_back(TimeFilters(b.Input({DType::kI16, {2, 6, 35}}), head, weights,
                                b.Ints(DType::kI32, {5, -70000, 0}), 2, RescaleOf(5e-8), -3));
  const Value taps = Reshape(b.Ints(DType::kI32, {0, 0, 0, 0, 1, 512, 1, 2, 1000}), {3, 3});
  outputs.push_back(Bilinear(b.Input({DType::kI8, {2, 3, 3, 5}}), taps, taps));
  outputs.push_back(RealFourier(b.Input({DType::kF32, {9, 231}}), 240));
  return ModelOf(b, outputs);
}

TEST(Routines, GiveTheirDefinitionsResults) {
  for (const std::string target : {"x86-64-v3", "cortex-m4"}) {
    const Checked checked =
        ExpectMatchInterpreter({ModelOfRoutines()}, {.compiler = {.target = target}, .runs = 2})[0];
    EXPECT_EQ(std::ranges::count(checked.layers(), "routine", &LayerReport::emitter), 22) << target;
  }
}

TEST(Routines, RootsAreTheNearest) {
  const std::vector<int64_t> x = {
      0, 2, 3, 6, 7, UINT32_MAX, int64_t{1} << 32, (int64_t{1} << 62) - 1, -1};
  EXPECT_THAT(
      Evaluate(op::Routine{RoutineKind::kRoot}, {Tensor::FromInts({DType::kU64, {9}}, x)})[0]
          .ToInts(),
      testing::ElementsAre(0, 1, 2, 2, 3, 65535, 65536, int64_t{1} << 31, UINT32_MAX));
}

TEST(Fourier, AgreesWithTheSumThatDefinesIt) {
  Random random(2);
  for (const int64_t length : {4, 6, 7, 14, 40, 60, 64}) {
    Builder b;
    const Tensor x = random.Values({DType::kF32, {length}}, -1, 1);
    std::vector<double> expected;
    for (int64_t bin = 0; bin <= length / 2; ++bin) {
      std::complex<double> sum;
      for (int64_t i = 0; i < length; ++i)
        sum += x.ToDoubles()[i] * Twiddle(DType::kF64, bin * i, length);
      expected.insert(expected.end(), {sum.real(), sum.imag()});
    }
    const Value spectrum = RealFourier(b.Input(x.type()), length);
    EXPECT_TRUE(
        TensorsMatch(Evaluate(b.Finish({spectrum, InverseRealFourier(spectrum, length)}), {x}),
                     {Tensor::FromDoubles(spectrum.type(), expected), x}, 1e-5))
        << length;
  }
}

TEST(RandomDraws, FollowTheirDistributionsAndTheSeed) {
  Builder b;
  const TensorType type{DType::kF32, {4000}};
  const Value seed = b.Input(InitialSeed().type()), normal = RandomNormal(seed, 1, type);
  const Value logits = b.Const(Tensor::FromDoubles({DType::kF32, {1, 2}}, {0, std::log(3)}));
  const auto mean = [](Value x) { return Mean(Cast(Reshape(x, {-1}), DType::kF32), {0}); };
  const Graph graph =
      b.Finish({Concat({mean(RandomUniform(seed, 2, type)), mean(normal), mean(normal * normal),
                        mean(normal * RandomNormal(NextDraw(seed), 1, type)),
                        mean(RandomClasses(seed, 3, logits, 4000))},
                       0)});
  const auto moments = [&](int64_t value) {
    return Evaluate(graph, {Tensor::FromInts(seed.type(), {value, 0})})[0].ToDoubles();
  };
  EXPECT_THAT(moments(0),
              testing::Pointwise(testing::DoubleNear(0.06), std::vector{0.5, 0.0, 1.0, 0.0, 0.75}));
  EXPECT_NE(moments(0), moments(1));
}

}  // namespace
}  // namespace ingot::test
