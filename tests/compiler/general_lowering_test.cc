// The general lowering's short cuts: proved ranges, moves by words, and outputs that trail inputs.
#include <gmock/gmock.h>

#include "codegen/loops/word_moves.h"
#include "passes/ir/integer_ops.h"
#include "passes/ir/ranges.h"
#include "tests/testing/harness.h"

namespace ingot::test {
namespace {

using testing::HasSubstr;
using testing::Not;

// A number near a power of two, where the proofs change their minds.
double NearPowerOfTwo(Random& random) {
  const int64_t magnitude = (int64_t{1} << random.Int(0, 31)) + random.Int(-1, 1);
  return static_cast<double>(std::min<int64_t>(magnitude, INT32_MAX) * random.Pick({1, 1, -1}));
}

// A chain of int32 arithmetic with constants, on a narrow input, so that ranges are known.
Model FixedPointChain(Random& random) {
  Builder b;
  const DType type = random.Pick({DType::kI8, DType::kU8, DType::kI16});
  const Value first = Cast(b.Input({type, {600}}), DType::kI32);
  const auto number = [&](double value) { return b.Scalar(DType::kI32, value); };
  Value x = first;
  for (int step = 0; step < 7; ++step) {
    const int64_t kind = random.Int(0, 9);
    if (kind < 3) {
      const Fn fn = random.Pick({Fn::kShiftLeft, Fn::kShiftRight, Fn::kRoundingShiftRight,
                                 Fn::kRoundingShiftRight, Fn::kSaturatingShiftLeft});
      x = Apply(fn, x, number(static_cast<double>(random.Pick({0, 1, 2, 7, 15, 16, 23, 31, 32}))));
    } else if (kind < 7) {
      const Fn fn =
          random.Pick({Fn::kAdd, Fn::kMul, Fn::kMulHigh, Fn::kMulHigh, Fn::kDiv, Fn::kAnd});
      const Value y = random.Int(0, 3) == 0 ? first : number(NearPowerOfTwo(random));
      x = random.Int(0, 3) == 0 ? Apply(fn, y, x) : Apply(fn, x, y);
    } else if (kind == 7) {
      x = Cast(Saturated(x, random.Pick({DType::kI8, DType::kU8, DType::kI16})), DType::kI32);
    } else if (kind == 8) {
      x = Select(Less(x, NearPowerOfTwo(random)), Abs(x), x + 1.0);
    } else {
      const Shape size = {random.Pick({127, 128, 255, 256})};
      x = Gather(b.Const(random.Values({DType::kI32, size}, -1e9, 1e9)), x, 0);
    }
  }
  return ModelOf(b, {x});
}

TEST(Shortcuts, KeepTheInterpretersBits) {
  Random random(5);
  std::vector<Model> models(150);
  for (Model& model : models) model = FixedPointChain(random);
  const std::vector<std::string> general = {"tuned-kernels"};
  ExpectMatchInterpreter(models, {.compiler = {.passes = {.disabled = general}},
                                  .runner = {.optimization = "-O0", .sanitize = true}});
  models.resize(40);
  for (const char* target : {"cortex-m0plus", "cortex-m4", "rv32imc"})
    ExpectMatchInterpreter(models,
                           {.compiler = {.target = target, .passes = {.disabled = general}}});
}

TEST(Shortcuts, ARescaleOfNarrowValuesHasNoGuards) {
  const auto code_for = [](DType input) {
    Builder b;
    const Requantize output = Affine{DType::kI8}.Limited({RescaleOf(0.003)});
    const Value y = Requantized(Centered(b.Input({input, {64}}), 3), output, DType::kI8);
    MemoryHost host;
    Compile(ModelOf(b, {y}), {.target = "cortex-m4"}, host);
    return host.files.at("model_kernels.c");
  };
  const std::string narrow = code_for(DType::kI16);
  EXPECT_THAT(narrow, HasSubstr("ingot_mul_high_small("));
  EXPECT_THAT(narrow, HasSubstr("ingot_round_shift_small("));
  EXPECT_THAT(narrow, HasSubstr("ingot_saturate_int8("));
  EXPECT_THAT(code_for(DType::kI32), Not(HasSubstr("ingot_mul_high_small(")));
}

TEST(Ranges, WhatMayWrapHasTheRangeOfItsType) {
  Builder b;
  const Value x = Cast(b.Input({DType::kI16, {4}}), DType::kI32);
  const Graph graph = b.Finish({x * 65536.0, x * 65537.0});
  const std::vector<ValueRange> ranges = RangesOf(graph);
  EXPECT_TRUE(ranges[graph.outputs[0]].IsWithin(INT32_MIN, 32767 * 65536));
  EXPECT_TRUE(ValueRange::Of(DType::kI32).IsWithin(ranges[graph.outputs[1]]));
}

TEST(WordMoves, TakeOnlyWhatKeepsAWordTogether) {
  using Move = std::function<Value(Value)>;
  const std::vector<std::pair<bool, Move>> moves = {
      {true, [](Value x) { return Transpose(x, {1, 0, 2}); }},
      {false, [](Value x) { return Transpose(x, {0, 2, 1}); }},
      {true, [](Value x) { return Slice(x, 2, 4, 4); }},
      {false, [](Value x) { return Slice(x, 2, 1, 4); }},
      {false, [](Value x) { return Reverse(x, 2); }},
      {true,
       [](Value x) { return Pad(x, {1, 2, 4}, {0, 1, 0}, x.builder().Scalar(x.dtype(), -7)); }},
      {false, [](Value x) { return Pad(x, {0, 0, 1}, {0, 0, 3}, 0.0); }},
      {true, [](Value x) { return Concat({x, Reverse(x, 1)}, 2); }},
      {true, [](Value x) { return PadWithCopies(x, {0, 2, 0}, {0, 1, 0}, PadMode::kReflect); }},
      {false, [](Value x) { return Gather(x, Slice(Reshape(x, {-1}), 0, 0, 4), 1); }},
      {false, [](Value x) { return Reverse(x, 0) + 1.0; }},
  };
  std::vector<Model> models;
  for (const DType type : {DType::kI8, DType::kI16}) {
    for (const auto& [by_words, move] : moves) {
      Builder b;
      const Model& model = models.emplace_back(ModelOf(b, {move(b.Input({type, {3, 4, 8}}))}));
      EXPECT_EQ(AsWordMoves(model.graph).has_value(), by_words) << models.size();
    }
  }
  ExpectMatchInterpreter(models, {.runner = {.sanitize = true}});
  // This core faults on a word that is not aligned.
  ExpectMatchInterpreter(
      models, {.compiler = {.target = "cortex-m0plus", .api = {.io = IoPlace::kExternal}}});
}

}  // namespace
}  // namespace ingot::test
