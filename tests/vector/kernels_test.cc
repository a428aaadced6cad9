#include <gtest/gtest.h>

#include "codegen/loops/c_writer.h"
#include "passes/ir/fixed_point.h"
#include "passes/ir/windows.h"
#include "tests/vector/layers.h"

namespace ingot::test {
namespace {

using Input = Layers::Input;

Value Gelu(Value x) { return x * (Apply(Fn::kErf, x * 0.70710678) + 1.0) * 0.5; }
Value ToChannelsFirst(Value x) { return Transpose(x, {0, 3, 1, 2}); }
Value ToChannelsLast(Value x) { return Transpose(x, {0, 2, 3, 1}); }

void AddConvolutions(Layers& layers) {
  layers.AddConv("product", {.input = {2, 5, 3, 7}, .outputs = 83});
  layers.AddConv("product", {.input = {1, 6, 11, 4}, .outputs = 3, .size = {3, 3}});
  layers.AddConv("product", {.input = {2, 9, 8, 6},
                             .outputs = 10,
                             .size = {2, 3},
                             .stride = {2, 1},
                             .dilation = {2, 3},
                             .groups = 2});
  layers.AddConv(
      "channelwise",
      {.input = {2, 6, 19, 19}, .outputs = 19, .size = {3, 3}, .stride = {2, 2}, .groups = 19});
  layers.Add("product", [&](Builder&, const Input& input) {
    const ConvCase first{.input = {1, 9, 10, 3}, .outputs = 16, .size = {3, 3}, .stride = {2, 2}};
    return ToChannelsFirst(layers.Conv(ToChannelsLast(input({1, 3, 9, 10})), first));
  });
  layers.Add("channelwise", [&](Builder&, const Input& input) {
    const ConvCase pool{.input = {1, 7, 6, 16}, .size = {3, 3}, .stride = {2, 2}};
    return Pool(input(pool.input), pool.window(), Combine::kMax);
  });
}

void AddMatrixProducts(Layers& layers) {
  layers.Add("product", [&](Builder& b, const Input& input) {
    const Value y = MatMul(input({5, 33}), layers.Weights(b, {33, 20}, 0.3));
    return Gelu(y + layers.Weights(b, {20})) + input({5, 20});
  });
  layers.Add("product", [&](Builder&, const Input& input) {
    const Value a = Transpose(input({2, 5, 3, 18}), {0, 2, 1, 3});
    return MatMul(a, Transpose(input({1, 21, 3, 18}), {0, 2, 3, 1})) * 0.125;
  });
}

class VectorKernels : public testing::TestWithParam<std::string> {};

TEST_P(VectorKernels, FloatProductsMatchTheInterpreter) {
  Layers layers(1);
  AddConvolutions(layers);
  AddMatrixProducts(layers);
  layers.Add("winograd", [&](Builder&, const Input& input) {
    const ConvCase conv{.input = {2, 13, 18, 35}, .outputs = 30, .size = {3, 3}};
    return Relu(layers.Conv(input(conv.input), conv) + input({2, 13, 18, 30}));
  });
  layers.Add("winograd", [&](Builder&, const Input& input) {  // With a depth to space.
    const ConvCase conv{.input = {1, 12, 12, 32}, .outputs = 64, .size = {3, 3}};
    const Value y = Reshape(layers.Conv(input(conv.input), conv), {12, 12, 16, 2, 2});
    return Transpose(y, {0, 3, 1, 4, 2});
  });
  layers.Add("product", [&](Builder& b, const Input& input) {  // Deep enough for slices.
    return MatMul(input({16, 4800}), layers.Weights(b, {4800, 64}, 0.01));
  });
  layers.Expect(CheckFor(GetParam()));
}

TEST_P(VectorKernels, AttentionKeepsNoScoreMatrix) {
  Layers layers(5);
  layers.Add("attention", [&](Builder&, const Input& input) {
    const auto heads = [&](int64_t length, std::vector<int> order) {
      return Transpose(input({2, length, 2, 6}), std::move(order));
    };
    const Value scores = MatMul(heads(70, {0, 2, 1, 3}), heads(150, {0, 2, 3, 1})) * 0.4;
    // The first blocks of keys are wholly masked.
    const Value hidden =
        Less(Cast(Iota(scores.builder(), 150), DType::kF32), input({2, 1, 1, 150}) + 100.0);
    const Value weights = Softmax(Select(hidden, -HUGE_VAL, scores), -1);
    return Transpose(MatMul(weights, heads(150, {0, 2, 1, 3})), {0, 2, 1, 3});
  });
  layers.Add("attention", [&](Builder&, const Input& input) {  // Heads that lie far apart.
    const Value all = Transpose(input({9, 4, 32}), {1, 0, 2});
    return MatMul(Softmax(MatMul(all, Transpose(all, {0, 2, 1})) * 0.1, -1), all);
  });
  EXPECT_LT(layers.Expect(CheckFor(GetParam()))[0].layers().back().live_bytes, 4 * 70 * 150 * 4);
}

TEST_P(VectorKernels, IntegerLayersAreExact) {
  Layers layers(2);
  layers.AddQConv("product",
                  {.input = {1, 9, 7, 3}, .outputs = 8, .size = {3, 3}, .stride = {2, 2}},
                  {.rectified = true});
  layers.Add("product", [&](Builder& b, const Input&) {  // A picture in planes.
    const ConvCase first{.input = {1, 3, 37, 3}, .outputs = 4, .size = {3, 3}};
    op::QConv conv{first.window(), 1, DType::kI8, DType::kI32, /*raw=*/true};
    conv.values = {.input_zero = 5, .bias = {1, 2, 3, 4}};
    return b.Add(conv, {ToChannelsLast(b.Input({DType::kI8, {1, 3, 3, 37}})),
                        b.Const(layers.random().Values({DType::kI8, first.weights()}, -64, 64))});
  });
  layers.Add("product", [&](Builder& b, const Input&) {
    const ConvCase wide{.input = {1, 4, 5, 7}, .outputs = 19, .size = {3, 3}};
    op::QConv conv{wide.window(), 1, DType::kI16, DType::kI64};
    conv.values.output = {.min = -30000, .max = 32767};
    for (int64_t i = 0; i < wide.outputs; ++i) {
      conv.values.bias.push_back((i % 3 - 1) << (2 * i));
      conv.values.output.rescales.push_back(RescaleOf(layers.random().Real(1e-6, 1e-3)));
    }
    return b.Add(conv, {b.Input({DType::kI16, wide.input}),
                        b.Const(layers.random().Values({DType::kI8, wide.weights()}))});
  });
  layers.AddQConv("product", {.input = {1, 4, 4, 40}, .outputs = 21});
  layers.AddQConv("product", {.input = {1, 3, 4, 10}, .outputs = 6, .size = {1, 3}, .groups = 2},
                  {.type = DType::kU8, .gain = 900});
  layers.AddQConv("product", {.input = {1, 1, 2, 13}, .outputs = 17},
                  {.raw = true, .stored_weights = false});
  layers.AddQConv("channelwise",
                  {.input = {1, 5, 6, 19}, .outputs = 19, .size = {3, 3}, .groups = 19});
  layers.AddQConv(
      "channelwise",
      {.input = {1, 7, 9, 8}, .outputs = 8, .size = {3, 3}, .stride = {2, 2}, .groups = 8},
      {.type = DType::kU8, .rectified = true});
  layers.Add("channelwise", [&](Builder& b, const Input&) {
    const ConvCase pool{.input = {1, 5, 5, 18}, .size = {3, 2}, .stride = {2, 2}};
    return b.Add(op::QAveragePool{pool.window(), {-100, 90}}, {b.Input({DType::kI8, pool.input})});
  });
  layers.Add("reduction", [&](Builder& b, const Input&) {
    return Reduce(Cast(b.Input({DType::kI8, {2, 3, 5, 21}}), DType::kI32), Combine::kSum, {1, 2});
  });
  layers.Add("elementwise", [&](Builder& b, const Input&) {
    const op::QAdd add{
        .values = {-3, 17, RescaleOf(0.5), RescaleOf(0.31), {{RescaleOf(2.1e-6)}, 5, -128, 127}}};
    const Value sum =
        b.Add(add, {b.Input({DType::kI8, {9, 131}}), b.Input({DType::kI8, {9, 131}})});
    return Max(Cast(Lookup(sum, layers.random().Values({DType::kI8, {256}})), DType::kI16),
               b.Input({DType::kI16, {131}}));
  });
  layers.Expect(CheckFor(GetParam()));
}

TEST_P(VectorKernels, ReductionsAndElementwiseLayersMatchTheInterpreter) {
  Layers layers(3);
  const auto add = [&](const char* emitter, const Shape& shape,
                       const std::function<Value(Value)>& layer) {
    layers.Add(emitter, [&](Builder&, const Input& input) { return layer(input(shape)); });
  };
  const auto epsilon = [](Value x) { return x.builder().Scalar(DType::kF32, 1e-5); };
  add("reduction", {5, 77}, [](Value x) { return Softmax(x * 9.0, 1); });
  add("reduction", {2, 5, 19}, [](Value x) { return Softmax(x, 1); });
  add("reduction", {3, 37}, [](Value x) { return Reduce(x, Combine::kMax, {1}); });
  add("reduction", {2, 3, 3, 21}, [](Value x) { return Mean(x, {1, 2}); });
  add("reduction", {3, 90},
      [&](Value x) { return Normalize(x, {1}, epsilon(x)) * layers.Weights(x.builder(), {90}); });
  add("reduction", {2, 6, 7, 24}, [&](Value x) {  // A group norm as ONNX spells it.
    const Value groups = Normalize(Reshape(ToChannelsFirst(x), {2, 4, -1}), {2}, epsilon(x));
    const Value y = Reshape(groups, {2, 24, 6, 7}) * layers.Weights(x.builder(), {24, 1, 1});
    return ToChannelsLast(y * Sigmoid(y));
  });
  add("elementwise", {4099},
      [](Value x) { return Tanh(x) + Exp(x) * Select(Less(x, 0.5), x, Sqrt(Abs(x))); });
  add("elementwise", {48, 3}, [&](Value x) {
    const Value scaled = Apply(Fn::kRoundEven, x * layers.Weights(x.builder(), {3}, 200));
    return Cast(Clamp(scaled, -128.0, 127.0), DType::kI8);
  });
  add("elementwise", {5, 19}, [](Value x) {
    return Gather(x, x.builder().Ints(DType::kI64, {4, 0, 9, -1, 2, 2}), 0) * 2.0;
  });
  for (const Shape& shape : {Shape{5, 19}, Shape{19}}) {
    add("elementwise", shape, [](Value x) {
      const Value picks = x.builder().Ints(DType::kI64, {4, 0, 99, -1, 2, 2, 18, 7, 7, 1, 3});
      return Tanh(Gather(x, picks, x.type().rank() - 1));
    });
  }
  add("elementwise", {5, 19}, [](Value x) { return Concat({x, Slice(x, 1, 2, 7), x * x}, 1); });
  add("transpose", {2, 37, 3, 9}, [](Value x) { return Transpose(x, {0, 3, 2, 1}); });
  layers.Expect(CheckFor(GetParam()));
}

INSTANTIATE_TEST_SUITE_P(Targets, VectorKernels,
                         testing::Values("x86-64-v3", "x86-64-v4+vnni", "aarch64+dotprod"),
                         [](const auto& info) { return CIdentifierPart(info.param); });

TEST(Volumes, AreConvolvedAndPooledByTheKernelsForPlanes) {
  Layers layers(10);
  const Window window{{3, 2, 3}, {2, 1, 1}, {2, 1, 1}, {1, 0, 1}, {2, 1, 1}};
  layers.Add("product", [&](Builder& b, const Input& input) {
    return Conv(input({2, 7, 4, 5, 6}), layers.Weights(b, {10, 3, 2, 3, 3}, 0.2), window, 2);
  });
  layers.Add("product", [&](Builder& b, const Input&) {
    op::QConv conv{window, 1, DType::kI8, DType::kI32, /*raw=*/true};
    conv.values = {.input_zero = 9, .bias = {1, 2, 3}};
    return b.Add(conv, {b.Input({DType::kI8, {1, 6, 3, 4, 5}}),
                        b.Const(layers.random().Values({DType::kI8, {3, 3, 2, 3, 5}}))});
  });
  layers.Add("channelwise", [&](Builder&, const Input& input) {
    return Pool(input({2, 7, 4, 5, 9}), window, Combine::kMax);
  });
  layers.Expect(CheckFor("x86-64-v3"));
}

// The extremes of every input and weight, where a sum in too few bits would show.
TEST(IntegerProducts, AreExactAtTheirLimitsByWinogradAndByPairs) {
  Layers layers(8);
  const auto add = [&](const char* emitter, const ConvCase& layer, int64_t weight) {
    layers.Add(emitter, [&](Builder& b, const Input&) {
      op::QConv conv{layer.window(), 1, DType::kI8, DType::kI32, /*raw=*/true};
      conv.values = {.input_zero = -128, .bias = std::vector<int64_t>(layer.outputs)};
      std::vector<int64_t> values(Product(layer.weights()), weight);
      std::fill_n(values.begin(), values.size() / 2, -weight);
      const Value x = Select(Less(b.Input({DType::kI8, layer.input}), -120),
                             b.Scalar(DType::kI8, -128), b.Scalar(DType::kI8, 127));
      return b.Add(conv, {x, b.Const(Tensor::FromInts({DType::kI8, layer.weights()}, values))});
    });
  };
  add("winograd", {.input = {1, 16, 16, 112}, .outputs = 16, .size = {3, 3}}, 127);
  add("product", {.input = {1, 16, 16, 128}, .outputs = 16, .size = {3, 3}}, 127);
  for (const int64_t weight : {64, 65})
    add("product", {.input = {1, 2, 2, 16}, .outputs = 8}, weight);
  layers.Expect(CheckFor("x86-64-v3"));
}

TEST(OneLaneKernels, MatchTheInterpreterInStrictC99AndOnACortexM7) {
  Layers layers(4);
  AddConvolutions(layers);
  AddMatrixProducts(layers);
  for (const char* target : {"c", "cortex-m7"}) layers.Expect(CheckFor(target));
}

}  // namespace
}  // namespace ingot::test
