// Random operators. They draw from one variable, which the caller can seed.
#include "passes/ir/random.h"

#include "passes/import/tflite/operator.h"

namespace ingot::tflite {
namespace {

Value TakeDraw(const Operator& op) {
  Value& state = op.scope().variables().at(kSeedVariable);
  return std::exchange(state, NextDraw(state));
}

uint32_t StreamOfSeeds(const Operator& op) {
  return static_cast<uint32_t>(op.Option<uint64_t>("seed") * 1000003 +
                               op.Option<uint64_t>("seed2"));
}

template <Value (*kDraw)(Value, uint32_t, const TensorType&)>
Value RandomTensor(Operator& op) {
  return kDraw(TakeDraw(op), StreamOfSeeds(op), {DType::kF32, op.ResultShape(0)});
}

Value Multinomial(Operator& op) {
  const int64_t count = op.Int(1, "the number of samples");
  return Cast(RandomClasses(TakeDraw(op), StreamOfSeeds(op), op.In(0, 2), count),
              op.OutInfo().dtype());
}

}  // namespace

std::span<const Row> RandomRows() {
  static constexpr Row kRows[] = {
      {"MULTINOMIAL", kFloat, Multinomial, "seed seed2"},
      {"RANDOM_STANDARD_NORMAL", kInts, RandomTensor<RandomNormal>, "seed seed2"},
      {"RANDOM_UNIFORM", kInts, RandomTensor<RandomUniform>, "seed seed2"},
  };
  return kRows;
}

}  // namespace ingot::tflite
