// QDQ and QOperator graphs become integer kernels that agree with their float definitions.

#include <algorithm>
#include <numeric>
#include <set>

#include "passes/ir/interpret/evaluate.h"
#include "tests/onnx/models.h"
#include "tests/testing/harness.h"

namespace ingot::test {
namespace {

// A graph that takes uint8 `x`, dequantises it to `a` and, in another format, to `b`, runs `nodes`,
// and quantises their `c`. Its weights `w` and `bias` are dequantised already.
struct QdqCase {
  std::string nodes;
  Shape input = {1, 4, 6, 6};
  Shape weights = {4, 4, 3, 3};
  int channel_axis = 0;
  double output_scale = 0.05;
};

// With `opaque`, a Max of one input hides the integers, so that the graph is computed in floats.
Model QdqModel(const QdqCase& qdq, bool opaque) {
  Random random(3);
  const int64_t channels = qdq.weights[qdq.channel_axis];
  const std::string text = fmt::format(R"(g (uint8[{0}] x) => (uint8[] y) {{
      a0 = DequantizeLinear(x, a_scale, a_zero)
      b0 = DequantizeLinear(x, b_scale, y_zero)
      w = DequantizeLinear <axis = {1}> (w8, w_scale)
      bias = DequantizeLinear <axis = 0> (bias32, w_scale)
      a = {2}(a0)
      b = {2}(b0)
      {3}
      y = QuantizeLinear(c, y_scale, y_zero) }})",
                                       fmt::join(qdq.input, ","), qdq.channel_axis,
                                       opaque ? "Max" : "Identity", qdq.nodes);
  return ImportText(OnnxWriter(text)
                        .Weights("a_scale", FloatTensor({}, {0.02}))
                        .Weights("b_scale", FloatTensor({}, {0.013}))
                        .Weights("y_scale", FloatTensor({}, {qdq.output_scale}))
                        .Weights("a_zero", Tensor::FromInts({DType::kU8, {}}, {120}))
                        .Weights("y_zero", Tensor::FromInts({DType::kU8, {}}, {100}))
                        .Weights("w8", random.Values({DType::kI8, qdq.weights}))
                        .Weights("w_scale", random.Values({DType::kF32, {channels}}, 0.001, 0.004))
                        .Weights("bias32", random.Values({DType::kI32, {channels}}, -500, 500))
                        .Weights("scales", FloatTensor({4}, {1, 1, 2, 2}))
                        .Ints("pads", {0, 0, 1, 2, 0, 0, 2, 1}));
}

bool ComputesInFloats(const Graph& graph) {
  return std::any_of(graph.values.begin(), graph.values.end(),
                     [](const ValueInfo& v) { return IsFloat(v.type.dtype); });
}

void ExpectWithinOneStep(const Model& model, const Model& reference) {
  const Tensor x = Random(5).Values(model.graph.type(model.graph.inputs[0]));
  const Numbers got = Evaluate(model.graph, {x})[0].ToDoubles(),
                want = Evaluate(reference.graph, {x})[0].ToDoubles();
  EXPECT_THAT(got, testing::Pointwise(testing::DoubleNear(1), want));
  EXPECT_GT(std::set<double>(want.begin(), want.end()).size(), 2) << "the case shows nothing";
}

TEST(OnnxQdq, OperatorsRunInIntegers) {
  const QdqCase cases[] = {
      {"c = Conv <pads = [1, 0, 1, 2], strides = [2, 1]> (a, w, bias)"},
      {"t = Conv <group = 4> (a, w, bias) c = Relu(t)", {1, 4, 6, 6}, {8, 1, 3, 3}},
      {"t = Conv(a, w) c = Clip <min = -1.0, max = 2.0> (t)", {2, 4, 9}, {5, 4, 3}},
      {"c = ConvTranspose <strides = [2, 2], pads = [1, 1, 0, 0]> (a, w, bias)",
       {1, 4, 3, 3},
       {4, 5, 3, 3},
       1},
      {"c = Gemm <transB = 1> (a, w, bias)", {3, 16}, {5, 16}},
      {"c = MatMul(a, w)", {2, 3, 16}, {16, 5}, 1},
      {"t = Transpose(w) c = MatMul(a, t)", {3, 16}, {5, 16}},
      {.nodes = "c = MatMul(a, b)", .output_scale = 0.1},
      {"t = Add(a, b) u = Relu(t) c = Clip <min = -1.0, max = 2.0> (u)"},
      {"c = Sub(a, b)"},
      {"c = Mul(a, b)"},
      {"c = Concat <axis = 1> (a, b)"},
      {"c = MaxPool <kernel_shape = [2, 2]> (a)"},
      {"c = AveragePool <kernel_shape = [3, 3], pads = [1, 1, 1, 1], count_include_pad = 1> (a)"},
      {.nodes = "c = GlobalAveragePool(a)", .output_scale = 0.01},
      {"c = ReduceMean <axes = [1], keepdims = 0> (a)"},
      {"t = Pad(a, pads) c = Flatten(t)"},
      {"c = Upsample(a, scales)"},
      {"c = HardSwish(a)"},
      {"t = Sigmoid(a) c = Mul(a, t)"},
  };
  for (const QdqCase& qdq : cases) {
    SCOPED_TRACE(qdq.nodes);
    const Model model = QdqModel(qdq, /*opaque=*/false);
    EXPECT_FALSE(ComputesInFloats(model.graph));
    ExpectWithinOneStep(model, QdqModel(qdq, /*opaque=*/true));
  }
}

TEST(OnnxQdq, ALayerThatFeedsFloatsStillMultipliesIntegers) {
  const QdqCase qdq{.nodes = "t = Conv(a, w, bias) c = Softmax(t)", .output_scale = 0.01};
  const Model model = QdqModel(qdq, /*opaque=*/false);
  EXPECT_EQ(CountOf<op::QConv>(model.graph), 1);
  ExpectWithinOneStep(model, QdqModel(qdq, /*opaque=*/true));
}

// int8 `x`, dequantised to `a`; then `nodes`, whose `c` is quantised. `w` and `bias` have two
// channels.
struct EdgeCase {
  std::string nodes;
  Shape input = {1, 2, 1, 1};
  double output_scale = 0.05;
  Numbers weights = {3, -2, 0, 0}, weight_scales = {0.01, 1}, biases = {0, 0};
};

// How far each result is from that of the graph in floats, in steps.
Numbers ErrorsOf(const EdgeCase& edge) {
  std::vector<Numbers> results;
  for (const std::string_view link : {"Identity", "Max"}) {
    const std::string text = fmt::format(R"(g (int8[{}] x) => (int8[] y) {{
        a0 = DequantizeLinear(x, x_scale, zero)
        w = DequantizeLinear <axis = 0> (w8, w_scale)
        a = {}(a0)
        {}
        y = QuantizeLinear(c, y_scale, zero) }})",
                                         fmt::join(edge.input, ","), link, edge.nodes);
    const Model model =
        ImportText(OnnxWriter(text)
                       .Weights("x_scale", FloatTensor({}, {0.0625}))
                       .Weights("y_scale", FloatTensor({}, {edge.output_scale}))
                       .Weights("zero", Tensor::FromInts({DType::kI8, {}}, {-128}))
                       .Weights("w8", Tensor::FromDoubles({DType::kI8, {2, 2, 1, 1}}, edge.weights))
                       .Weights("w_scale", FloatTensor({2}, edge.weight_scales))
                       .Weights("bias", FloatTensor({2}, edge.biases)));
    const Tensor x = Random(5).Values({DType::kI8, edge.input}, -128, 0);
    results.push_back(Evaluate(model.graph, {x})[0].ToDoubles());
  }
  for (size_t i = 0; i < results[0].size(); ++i) results[0][i] -= results[1][i];
  return results[0];
}

TEST(OnnxQdq, ExtremeScalesNeitherWrapNorLoseTheBias) {
  const Shape image = {1, 2, 8, 8};
  const EdgeCase cases[] = {
      {"c = Conv(a, w)", image, 1e-12},
      {"t = Transpose <perm = [0, 1, 3, 2]> (a) c = Add(a, t)", image, 1e-12},
      {"t = Transpose <perm = [0, 1, 3, 2]> (a) c = Mul(a, t)", image, 1e-9},
      {"t = Transpose <perm = [0, 1, 3, 2]> (a) c = MatMul(a, t)", image, 1e-9},
      {"c = GlobalAveragePool(a)", image, 1e-12},
      {.nodes = "c = Conv(a, w, bias)", .input = image, .output_scale = 0.002, .biases = {0, 0.09}},
      {"c = Conv(a, w, bias)", image, 0.004, {3, -2, 1, -1}, {0.01, 1}, {0.1, 0.09}},
  };
  for (const EdgeCase& edge : cases)
    EXPECT_THAT(ErrorsOf(edge), testing::Each(testing::DoubleNear(0, 1))) << edge.nodes;
}

TEST(OnnxQdq, ResultsAreNotOffInOneDirection) {
  const EdgeCase cases[] = {
      {"c = GlobalAveragePool(a)", {1, 1024, 3, 3}, 0.04},
      {"c = ReduceMean <axes = [2, 3]> (a)", {1, 1024, 2, 2}, 0.047},
      {"c = AveragePool <kernel_shape = [2, 2]> (a)", {1, 1024, 2, 2}, 0.0625},
      {"c = AveragePool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (a)", {1, 64, 4, 4}, 0.0625},
      {"t = Transpose(a) c = Add(a, t)", {32, 32}, 0.125},
      {"c = Conv(a, w)", {1, 2, 32, 32}, 0.05, {1, 1, 2, 1}, {0.31, 0.27}},
  };
  for (const EdgeCase& edge : cases) {
    const Numbers errors = ErrorsOf(edge);
    EXPECT_NEAR(std::accumulate(errors.begin(), errors.end(), 0.0) / errors.size(), 0, 0.02)
        << edge.nodes;
  }
}

TEST(OnnxQOperator, Uint8IsShiftedOnlyAtTheEnds) {
  const Model model = ImportText(OnnxWriter(R"(g (uint8[1,2,4,4] x) => (uint8[] y) {
      c = QLinearConv(x, s, z, w, s, z, s, z)
      p = MaxPool <kernel_shape = [2, 2]> (c)
      y = com.microsoft.QLinearAdd(p, s, z, p, s, z, s, z) })")
                                     .Weights("s", FloatTensor({}, {0.01}))
                                     .Weights("z", Tensor::FromInts({DType::kU8, {}}, {128}))
                                     .Weights("w", Random(1).Values({DType::kU8, {2, 2, 1, 1}})));
  EXPECT_EQ(CountOf<op::QConv>(model.graph), 1);
  EXPECT_EQ(CountOf<op::QAdd>(model.graph), 1);
  EXPECT_EQ(CountOf<op::Cast>(model.graph), 2);
}

TEST(OnnxIntegerProducts, AZeroPointFromTheInputIsExactAtPaddedBorders) {
  const Model model =
      ImportText(OnnxWriter(R"(g (uint8[1,1,3] x, uint8 z) => (int32[1,1,3] y) {
      y = ConvInteger <pads = [1, 1]> (x, w, z, w_zero) })")
                     .Weights("w", Tensor::FromInts({DType::kU8, {1, 1, 3}}, {6, 15, 105}))
                     .Weights("w_zero", Tensor::FromInts({DType::kU8, {}}, {5})));
  EXPECT_EQ(CountOf<op::QConv>(model.graph), 1);
  EXPECT_THAT(RunOn(model, {{201, 202, 203}, {200}})[0], ElementsAre(210, 321, 32));
}

}  // namespace
}  // namespace ingot::test
