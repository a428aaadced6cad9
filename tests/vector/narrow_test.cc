// Weights keep the width that their file gave them, and kernels decode them.

#include "passes/ir/narrow.h"

#include <gmock/gmock.h>

#include "passes/ir/interpret/evaluate.h"
#include "passes/ir/windows.h"
#include "tests/vector/layers.h"

namespace ingot::test {
namespace {

struct NarrowCase {
  int bits = 8;  // 16 is float16, and 17 bfloat16.
  int64_t block = 0;
  enum Zeros : uint8_t { kNone, kOne, kEach, kFractions } zeros = kNone;
  bool half_scales = false, rounds = false;
};

// Channels come first, and blocks run along the last axis.
Value NarrowConstant(Builder& b, Random& random, const Shape& shape, const NarrowCase& form) {
  const auto halves = [&](const Shape& sizes, double low, double high) {
    return Cast(b.Const(random.Values({DType::kF16, sizes}, low, high)), DType::kF32);
  };
  if (form.bits == 16) return halves(shape, -0.2, 0.2);
  if (form.bits == 17) {
    const Value steps = Cast(b.Const(random.Values({DType::kI8, shape})), DType::kF32);
    return b.Const((steps / 512).constant().value().WithNarrow({NarrowForm::Kind::kBfloat16}));
  }
  const bool is_signed = form.zeros == NarrowCase::kNone;
  const int levels = 1 << form.bits, low = is_signed ? -levels / 2 : 0;
  const DType type = is_signed ? DType::kI8 : DType::kU8;
  const Constant integers(random.Values({type, shape}, low, low + levels - 1));
  Shape counts(shape.size(), 1);
  counts[0] = shape[0];
  if (form.block > 0) counts.back() = CeilDiv(shape.back(), form.block);
  const double step = 0.2 / levels;
  const Value scales = form.half_scales
                           ? halves(counts, step, 2 * step)
                           : b.Const(random.Values({DType::kF32, counts}, step, 2 * step));
  const TensorType zeros{form.zeros == NarrowCase::kFractions ? DType::kF32 : type,
                         form.zeros == NarrowCase::kOne ? Shape() : counts};
  return Scaled(b.Const(integers.WithNarrow({NarrowForm::Kind::kIntegers, form.bits})), scales,
                is_signed ? Value() : b.Const(random.Values(zeros, 1, levels - 1)),
                {-1, form.block}, form.rounds);
}

// Rows that rounding to bytes leaves as they are, in any groups of 16 or more.
Value ExactRows(Value x) {
  const Value steps = Apply(Fn::kRoundEven, Clamp(x, -1, 1) * 127);
  const Value leads = Equal(And(Positions(x.builder(), x.shape(), x.rank() - 1), 15), 0);
  return Select(leads, 127, steps) / 128;
}

int64_t WeightBytesOf(const Model& model, const std::string& target) {
  MemoryHost host;
  return Compile(model, {.target = target}, host).report.weight_bytes;
}

class NarrowWeights : public testing::TestWithParam<const char*> {};

TEST_P(NarrowWeights, AreDecodedByProductsConvolutionsAndGathers) {
  using enum NarrowCase::Zeros;
  Layers layers(19);
  const auto product = [&](const std::string& emitter, const Shape& rows, int64_t channels,
                           NarrowCase form) {
    layers.Add(emitter, [&](Builder& b, const Layers::Input& input) {
      const Value weights = NarrowConstant(b, layers.random(), {channels, rows.back()}, form);
      const Value x = form.rounds ? ExactRows(input(rows)) : input(rows);
      return Relu(MatMul(x, Transpose(weights, {1, 0})) + layers.Weights(b, {channels}));
    });
  };
  product("strip_product", {1, 96}, 35, {4, 32, kOne});
  product("strip_product", {9, 70}, 17, {2, 16, kFractions, true});
  product("strip_product", {1, 7, 64}, 33, {4, 32, kOne, false, true});
  product("strip_product", {2, 128}, 5, {4, 64, kEach, true, true});
  product("strip_product", {2, 64}, 18, {8, 0, kNone, false, true});
  product("product", {3, 21}, 37, {8, 0, kEach});
  product("product", {1, 9}, 20, {17});
  const auto convolution = [&](const std::string& emitter, const ConvCase& layer, NarrowCase form) {
    layers.Add(emitter, [&](Builder& b, const Layers::Input& input) {
      const Value weights = NarrowConstant(b, layers.random(), layer.weights(), form);
      return Conv(input(layer.input), weights, layer.window(), layer.groups);
    });
  };
  convolution("product", {.input = {1, 3, 4, 6}, .outputs = 10, .size = {2, 2}, .groups = 2}, {16});
  convolution("channelwise", {.input = {1, 3, 3, 18}, .outputs = 18, .size = {2, 2}, .groups = 18},
              {8, 0, kOne});
  for (const NarrowCase& form : {NarrowCase{4, 16, kEach}, NarrowCase{16}}) {
    layers.Add("strip_gather", [&](Builder& b, const Layers::Input&) {
      return Gather(NarrowConstant(b, layers.random(), {9, 40}, form),
                    b.Input({DType::kI64, {2, 3}}), 0);
    });
  }
  layers.Expect(CheckFor(GetParam()));
}

INSTANTIATE_TEST_SUITE_P(Targets, NarrowWeights,
                         testing::Values("c", "cortex-m4", "x86-64-v3", "x86-64-v4+vnni", "aarch64",
                                         "aarch64+dotprod"));

TEST(NarrowForms, TakeWhatTheyTookInTheFile) {
  for (const std::string target : {"cortex-m0plus", "cortex-m4", "x86-64-v3"}) {
    for (const NarrowCase& form :
         {NarrowCase{16}, {8}, {4, 64}, {2, 128, NarrowCase::kOne, true}}) {
      Builder b;
      Random random(1);
      const Value weights = NarrowConstant(b, random, {64, 256}, form);
      const Model model =
          ModelOf(b, {MatMul(b.Input({DType::kF32, {3, 256}}), Transpose(weights, {1, 0}))});
      EXPECT_LT(WeightBytesOf(model, target), 64 * 256 * form.bits / 8.0 * 1.15)
          << target << " " << form.bits;
    }
  }
}

TEST(NarrowForms, ATiedTableIsStoredOnce) {
  Layers layers(3);
  for (const int bits : {32, 4}) {
    layers.Add("strip_gather", [&](Builder& b, const Layers::Input&) {
      const Shape shape = {260, 64};
      const Value table = bits == 32 ? layers.Weights(b, shape)
                                     : NarrowConstant(b, layers.random(), shape, {4, 32});
      return MatMul(Tanh(Gather(table, b.Input({DType::kI32, {3}}), 0)), Transpose(table, {1, 0}));
    });
    EXPECT_LT(WeightBytesOf(layers.models().back(), "x86-64-v3"), 260 * 64 * bits / 8.0 * 1.4);
  }
  layers.Expect(CheckFor("x86-64-v3"));
}

TEST(NarrowForms, FollowViews) {
  Random random(7);
  for (int round = 0; round < 200; ++round) {
    Builder b;
    const NarrowCase form{4, random.Pick<int64_t>({0, 2, 4, 5}),
                          random.Pick({NarrowCase::kOne, NarrowCase::kEach})};
    Value x = NarrowConstant(b, random, {4, 3, 12}, form);
    for (int step = 0; step < 3; ++step) {
      const int64_t axis = random.Int(0, x.rank() - 1), start = random.Int(0, x.dim(axis) - 1);
      const int64_t half = x.elements() % 2 == 0 ? 2 : 1;
      x = random.Pick({MoveAxis(x, axis, 0), Slice(x, axis, start, x.dim(axis) - start),
                       Reverse(x, axis), Reshape(x, {half, -1}), Reshape(x, {x.dim(0), -1}),
                       Reshape(x, {-1, half}), Concat({x, Reverse(x, 0)}, axis)});
    }
    const ScaledIntegers* scaled = ScaledFormOf(x);
    ASSERT_NE(scaled, nullptr);
    Value scales = b.Const(scaled->scales), zeros = b.Const(scaled->zeros);
    for (int axis = 0; axis < x.rank(); ++axis) {
      scales = Blocks{axis, scaled->block[axis]}.Spread(scales, x);
      zeros = Blocks{axis, scaled->block[axis]}.Spread(zeros, x);
    }
    const Value decoded = (Cast(b.Const(scaled->integers), DType::kF32) - zeros) * scales;
    ASSERT_EQ(decoded.constant().value().Load(), x.constant().value().Load()) << "round " << round;
  }
}

}  // namespace
}  // namespace ingot::test
