#include <gmock/gmock.h>

#include "passes/ir/integer_ops.h"
#include "passes/ir/interpret/evaluate.h"
#include "passes/rewrite/passes.h"
#include "tests/testing/quantized_layers.h"

namespace ingot::test {
namespace {

template <typename T>
int64_t CountOps(const Graph& graph) {
  return std::count_if(graph.nodes.begin(), graph.nodes.end(),
                       [](const Node& node) { return node.as<T>(); });
}

// Runs every rewrite, and expects the same answers afterwards.
Graph Rewritten(const Graph& original) {
  Graph graph = original;
  for (const Pass& pass : AllPasses())
    graph = pass.rewrite != nullptr ? pass.rewrite(graph, {}) : graph;
  Random random(1);
  std::vector<Tensor> inputs;
  for (const ValueId id : graph.inputs) inputs.push_back(random.Values(graph.type(id)));
  EXPECT_TRUE(TensorsMatch(Evaluate(graph, inputs), Evaluate(original, inputs), 1e-5));
  return graph;
}

Value ChannelsFirstConv(Random& random, Value x, int64_t outputs) {
  const Value weights = x.builder().Const(random.Values({DType::kF32, {outputs, 3, 3, x.dim(1)}}));
  return MoveAxis(Conv(MoveAxis(x, 1, -1), weights, Window::Of({3, 3})), -1, 1);
}

TEST(Rewrite, AChannelsFirstNetworkIsTransposedOnlyAtItsEnds) {
  Random random(1);
  Builder b;
  Value x = Relu(ChannelsFirstConv(random, b.Input({DType::kF32, {1, 3, 8, 8}}), 4));
  x = Concat({x, Sigmoid(x) * Mean(x, {2, 3})}, 1);
  x = Reshape(Normalize(Reshape(x, {1, 2, 4, 6, 6}), {2, 3, 4}, b.Scalar(DType::kF32, 1e-3)),
              x.shape());
  x = ChannelsFirstConv(random, Pad(x, {0, 0, 1, 1}, {0, 0, 1, 1}, 0.0), 5);
  const Graph graph = Rewritten(b.Finish({x}));
  EXPECT_EQ(CountOps<op::Transpose>(graph), 2);
  EXPECT_EQ(CountOps<op::Pad>(graph), 0);
}

TEST(Rewrite, ABatchNormBecomesWeightsAndOneBias) {
  Random random(2);
  Builder b;
  const auto per_channel = [&] { return b.Const(random.Values({DType::kF32, {4, 1, 1}}, 0.5, 2)); };
  Value x = ChannelsFirstConv(random, b.Input({DType::kF32, {1, 3, 5, 5}}), 4) + per_channel();
  x = (x - per_channel()) / per_channel() * per_channel() + per_channel();
  EXPECT_EQ(CountOps<op::Map>(Rewritten(b.Finish({x}))), 1);
}

TEST(Rewrite, AConvolutionWithTwoReadersIsNotRepeated) {
  Random random(3);
  Builder b;
  const Value y = ChannelsFirstConv(random, b.Input({DType::kF32, {1, 3, 5, 5}}), 4);
  const Value biased = y + b.Const(random.Values({DType::kF32, {4, 1, 1}}));
  EXPECT_EQ(CountOps<op::Conv>(Rewritten(b.Finish({biased * 3.0, Relu(y)}))), 1);
}

TEST(Rewrite, ASpelledOutLayerNormIsFound) {
  Builder b;
  const Value x = b.Input({DType::kF32, {3, 16}});
  const Value centered = x - Mean(x, {-1});
  const Value variance = Mean(Apply(Fn::kPow, centered, b.Scalar(DType::kF32, 2)), {-1});
  const Graph graph =
      Rewritten(b.Finish({centered / Sqrt(variance + b.Scalar(DType::kF32, 1e-5))}));
  ASSERT_EQ(graph.nodes.size(), 1);
  EXPECT_TRUE(graph.nodes[0].as<op::Normalize>()->center);
}

Shape ChannelsOfLayers(const Graph& graph) {
  Shape channels;
  for (const Node& node : graph.nodes) channels.push_back(graph.shape(node.results[0]).back());
  return channels;
}

Value QuantizedProduct(Value a, Value b) {
  const Requantize output = Affine{DType::kI8, 1, -20}.Limited({RescaleOf(0.006)});
  return a.builder().Add(op::QMul{.values = {3, -128, output}}, {a, b});
}

TEST(Tabulate, HardSwishInPiecesBecomesOneTable) {
  Random random(3);
  Builder b;
  const Value x = b.Input({DType::kI8, {1, 8, 8, 16}});
  const Value gate = RandomSum(random, x, b.Scalar(DType::kI8, 40));
  const Value y = QuantizedProduct(QuantizedProduct(gate, x), b.Scalar(DType::kI8, 99));
  const Graph graph = Rewritten(b.Finish({y}));
  EXPECT_EQ(CountOps<op::Gather>(graph), 1);
  EXPECT_EQ(CountOps<op::QMul>(graph) + CountOps<op::QAdd>(graph), 0);
}

TEST(Tabulate, AGateFromAnotherTensorStaysAProduct) {
  Random random(3);
  Builder b;
  const Value x = b.Input({DType::kI8, {512}}), other = b.Input(x.type());
  const Value gate = Lookup(other, random.Values({DType::kI8, {256}}));
  EXPECT_EQ(CountOps<op::QMul>(Rewritten(b.Finish({QuantizedProduct(x, gate)}))), 1);
}

TEST(ShareWeights, AnUnrolledRecurrenceStoresThemOnce) {
  constexpr int64_t kUnits = 64, kSteps = 10;
  Random random(4);
  Builder b;
  const Value weights = b.Const(random.Values({DType::kI8, {kUnits, kUnits}}));
  Value x = b.Input({DType::kI8, {1, kUnits}});
  for (int32_t step = 0; step < kSteps; ++step) {
    const Requantize output = Affine{DType::kI8, 1, step}.Limited({RescaleOf(1e-3 + 1e-5 * step)});
    x = QuantizedDense(x, weights, {.values = {step - 1, 0, Shape(kUnits, 50), output}});
  }
  const Checked checked =
      ExpectMatchInterpreter({ModelOf(b, {x})}, {.compiler = {.target = "cortex-m4"}}).at(0);
  EXPECT_LT(checked.result.report.weight_bytes, 2 * kUnits * kUnits);
}

TEST(DeadChannels, ZeroFiltersGoFromEveryLayerThatCarriesThem) {
  for (uint32_t seed = 0; seed < 8; ++seed) {
    Random random(seed);
    Builder b;
    Value x = RandomLayer(random, b.Input({DType::kI8, {1, 6, 6, 8}}),
                          {.outputs = 32, .zero_filters = 16});
    x = RandomLayer(random, x, {.size = 1});
    x = RandomLayer(random, x, {.outputs = 8, .relu = false});
    EXPECT_THAT(ChannelsOfLayers(Rewritten(b.Finish({x}))),
                testing::ElementsAre(testing::Le(16), testing::Le(16), 8));
  }
}

TEST(DeadChannels, AConstantThatPaddingWouldChangeStays) {
  for (uint32_t seed = 0; seed < 8; ++seed) {
    Random random(seed);
    Builder b;
    Value x = RandomLayer(random, b.Input({DType::kI8, {1, 6, 6, 8}}),
                          {.outputs = 32, .zero_filters = 28});
    x = RandomLayer(random, x, {.outputs = 8, .size = 3, .relu = false});
    // About half of the biases are below the ReLU, and so give the value that padding has.
    EXPECT_THAT(ChannelsOfLayers(Rewritten(b.Finish({x})))[0],
                testing::AllOf(testing::Gt(4), testing::Lt(32)));
  }
}

TEST(DeadChannels, AnOutputKeepsAllOfItsChannels) {
  Random random(1);
  Builder b;
  const Value x =
      RandomLayer(random, b.Input({DType::kI8, {1, 4, 4, 8}}), {.outputs = 16, .zero_filters = 12});
  EXPECT_THAT(ChannelsOfLayers(Rewritten(b.Finish({x, RandomLayer(random, x, {.outputs = 4})}))),
              testing::ElementsAre(16, 4));
}

}  // namespace
}  // namespace ingot::test
