#include "passes/ir/random.h"

#include <numbers>

namespace ingot {
namespace {

// One to one, and each bit of the result depends on every bit of `x`.
Value Scrambled(Value x) {
  const auto folded = [](Value v, int bits) {
    return Apply(Fn::kXor, v, Apply(Fn::kShiftRight, v, bits));
  };
  return folded(folded(folded(x, 16) * 0x85ebca6b, 13) * 0xc2b2ae35, 16);
}

Value UniformPart(Value state, uint32_t stream, uint32_t part, const TensorType& type) {
  Builder& b = state.builder();
  const Value seed = Scrambled(Slice(state, 0, 0, 1) + 0x9e3779b9);
  const Value key = Scrambled(seed + b.Scalar(DType::kU32, stream));
  const Value draw = Scrambled(key + Slice(state, 0, 1, 1));
  // The position is scrambled before it meets the key, so that no draw is a shifted copy of
  // another.
  const Value position = Scrambled(Cast(Iota(b, type.elements()), DType::kU32) * 2 + part);
  const Value bits = Scrambled(Apply(Fn::kXor, Scrambled(position + draw), key));
  return Reshape(Cast(Apply(Fn::kShiftRight, bits, 8), type.dtype) * 0x1p-24, type.shape);
}

}  // namespace

const Constant& InitialSeed() {
  static const Constant seed(Tensor::Zeros({DType::kU32, {2}}));
  return seed;
}

std::optional<size_t> FindSeedState(const Model& model) {
  for (size_t i = 0; i < model.states.size(); ++i) {
    if (model.states[i].identity() == InitialSeed().identity()) return i;
  }
  return std::nullopt;
}

Value NextDraw(Value state) { return state + state.builder().Ints(DType::kU32, {0, 1}); }

Value RandomUniform(Value state, uint32_t stream, const TensorType& type) {
  return UniformPart(state, stream, 0, type);
}

Value RandomNormal(Value state, uint32_t stream, const TensorType& type) {
  const Value radius = Sqrt(Abs(Log(1 - UniformPart(state, stream, 0, type)) * 2));
  return radius * Apply(Fn::kCos, UniformPart(state, stream, 1, type) * (2 * std::numbers::pi));
}

Value RandomClasses(Value state, uint32_t stream, Value logits, int64_t count) {
  const Value odds = Exp(logits - Reduce(logits, Combine::kMax, {1}));
  const Value bounds = logits.builder().Add(op::Scan{1, Combine::kSum}, {odds});
  const int64_t last = logits.dim(1) - 1;
  const Value uniform = RandomUniform(state, stream, {logits.dtype(), {logits.dim(0), count}});
  const Value points = Unsqueeze(uniform * Slice(bounds, 1, last, 1), 2);
  const Value passed = LessEqual(Unsqueeze(Slice(bounds, 1, 0, last), 1), points);
  return Reduce(Cast(passed, DType::kI32), Combine::kSum, {2}, /*keep_dims=*/false);
}

}  // namespace ingot
