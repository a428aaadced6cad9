// The quantiser alone: the interpreter runs its probes and its results.
#include "passes/quantize/quantize.h"

#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "passes/import/import.h"
#include "passes/ir/interpret/evaluate.h"
#include "passes/ir/narrow.h"
#include "passes/quantize/histogram.h"
#include "tests/onnx_writer/onnx_writer.h"
#include "tests/tflite_writer/small_cnn.h"

namespace ingot::quantize {
namespace {

using testing::HasSubstr;
using testing::SizeIs;

Tensor Noise(const Shape& shape, uint32_t seed, double low, double high) {
  std::mt19937 random(seed);
  std::vector<double> values(Product(shape));
  for (double& value : values) value = low + (high - low) * (random() % 10000) / 10000;
  return Tensor::FromDoubles({DType::kF32, shape}, values);
}

// Every kind of step: linear, table, product, sum, pools, mean, join and views.
std::string BlockNet() {
  return OnnxWriter(R"(
      net (float[1, 3, 10, 10] x) => (float[1, 5] y) {
        c1 = Conv <pads = [1, 1, 1, 1]> (x, w1, b1)
        gate = Sigmoid(c1)
        swish = Mul(c1, gate)
        c2 = Conv <pads = [1, 1, 1, 1], group = 8> (swish, w2)
        sum = Add(c2, swish)
        r = Relu(sum)
        squeezed = GlobalAveragePool(r)
        c3 = Conv(squeezed, w3)
        excited = Sigmoid(c3)
        scaled = Mul(r, excited)
        most = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (scaled)
        mean = AveragePool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]> (r)
        both = Concat <axis = 1> (most, mean)
        flat = Flatten(both)
        y = Gemm <transB = 1> (flat, w4, b4)
      })")
      .Weights("w1", Noise({8, 3, 3, 3}, 1, -0.5, 0.5))
      .Weights("b1", Noise({8}, 2, -0.5, 0.5))
      .Weights("w2", Noise({8, 1, 3, 3}, 3, -0.5, 0.5))
      .Weights("w3", Noise({8, 8, 1, 1}, 4, -1, 1))
      .Weights("w4", Noise({5, 400}, 5, -0.1, 0.1))
      .Weights("b4", Noise({5}, 6, -1, 1))
      .Serialize();
}

class Subject {
 public:
  explicit Subject(const std::string& file) {
    std::vector<Diagnostic> notes;
    const auto note = [&](const std::string& node, std::string_view type, std::string_view) {
      types_[node] = type;
    };
    model_ = Import(Bytes(file), {}, notes, {.note_node = note});
  }

  const Model& model() const { return model_; }
  Tensor Sample(uint32_t seed) const {
    return Noise(model_.graph.shape(model_.graph.inputs[0]), seed, 0, 1);
  }

  Result Quantized(const Options& options, const Device& device = {}) const {
    return Quantize(
        model_, types_, options,
        [&](const Model& probe, const auto& take) {
          Interpreter interpreter(probe);
          for (uint32_t seed = 0; seed < 8; ++seed) take(interpreter.Run({Sample(seed)}));
        },
        device);
  }

  // Signal to noise in decibels, on a sample that calibration has not seen.
  double Agreement(const Model& a, const Model& b) const {
    const std::vector<double> first = Interpreter(a).Run({Sample(99)})[0].ToDoubles();
    const std::vector<double> second = Interpreter(b).Run({Sample(99)})[0].ToDoubles();
    double signal = 0, noise = 1e-30;
    for (size_t i = 0; i < first.size(); ++i) {
      signal += first[i] * first[i];
      noise += (first[i] - second.at(i)) * (first[i] - second[i]);
    }
    return 10 * std::log10(signal / noise);
  }

 private:
  Model model_;
  NodeTypes types_;
};

template <typename T>
int64_t CountOf(const Model& model) {
  return std::count_if(model.graph.nodes.begin(), model.graph.nodes.end(),
                       [](const Node& node) { return node.as<T>() != nullptr; });
}

TEST(Quantize, EveryStepBecomesAnIntegerOperation) {
  const Subject net(BlockNet());
  const Model model = net.Quantized({}).model;
  EXPECT_EQ(CountOf<op::QConv>(model), 4);
  EXPECT_EQ(CountOf<op::QAdd>(model), 1);
  EXPECT_EQ(CountOf<op::QMul>(model), 1);
  EXPECT_EQ(CountOf<op::QAveragePool>(model), 1);
  int floats = 0;
  for (const Node& node : model.graph.nodes) {
    const TensorType& type = model.graph.type(node.results[0]);
    floats += IsFloat(type.dtype) && type.elements() != 300 && type.elements() != 5 ? 1 : 0;
  }
  EXPECT_EQ(floats, 0) << "only the input and the output are floats";
}

TEST(Quantize, StaysNearTheFloatModelByEveryMethod) {
  for (const std::string& file : {BlockNet(), test::WriteSmallCnn({.quantized = false})}) {
    const Subject net(file);
    for (const auto method :
         {RangeMethod::kLeastError, RangeMethod::kMinMax, RangeMethod::kPercentile}) {
      EXPECT_GT(net.Agreement(net.model(), net.Quantized({.ranges = method}).model), 30);
    }
    EXPECT_GT(net.Agreement(net.model(), net.Quantized({.scheme = Scheme::k16a8w}).model), 36);
  }
}

TEST(Quantize, BiasCorrectionRemovesTheMeanErrorOfRounding) {
  // One large weight makes every other round down to zero.
  std::vector<double> weights(200, 0.003);
  weights[0] = 1;
  const Subject net(OnnxWriter("net (float[1, 200] x) => (float[1, 1] y) { y = MatMul(x, w) }")
                        .Weights("w", Tensor::FromDoubles({DType::kF32, {200, 1}}, weights))
                        .Serialize());
  EXPECT_GT(net.Agreement(net.model(), net.Quantized({}).model),
            net.Agreement(net.model(), net.Quantized({.correct_bias = false}).model) + 15);
}

TEST(Quantize, APointwiseLayerJoinsTheOneBefore) {
  const Subject net(OnnxWriter(R"(
      net (float[1, 3, 6, 6] x) => (float[1, 2, 4, 4] y) { h = Conv(x, w1, b1) y = Conv(h, w2, b2) })")
                        .Weights("w1", Noise({4, 3, 3, 3}, 1, -1, 1))
                        .Weights("b1", Noise({4}, 2, -1, 1))
                        .Weights("w2", Noise({2, 4, 1, 1}, 3, -1, 1))
                        .Weights("b2", Noise({2}, 4, -1, 1))
                        .Serialize());
  const Model model = net.Quantized({}).model;
  EXPECT_EQ(CountOf<op::QConv>(model), 1);
  EXPECT_GT(net.Agreement(net.model(), model), 35);
}

TEST(Quantize, KeepsNamedNodesAndTypesInFloat) {
  const Subject net(BlockNet());
  EXPECT_EQ(CountOf<op::Conv>(net.Quantized({.keep_float = {"node 0"}}).model), 1);
  EXPECT_EQ(CountOf<op::QConv>(net.Quantized({.keep_float = {"Conv"}}).model), 1);
  EXPECT_EQ(CountOf<op::QAdd>(net.Quantized({.keep_float = {"Add"}}).model), 0);
  EXPECT_THAT(net.Quantized({.keep_float = {"Conv", "Gemm"}}).warnings, SizeIs(1));
  try {
    net.Quantized({.keep_float = {"Sigmod"}});
    FAIL() << "a name that matches nothing was taken";
  } catch (const Error& error) {
    EXPECT_THAT(error.diagnostic().hint, HasSubstr("'Sigmoid'"));
  }
}

TEST(Quantize, IntegerPortsCarryTheirScales) {
  const Model model = Subject(BlockNet()).Quantized({.integer_io = true}).model;
  EXPECT_EQ(model.graph.type(model.graph.inputs[0]).dtype, DType::kI8);
  EXPECT_EQ(model.graph.type(model.graph.outputs[0]).dtype, DType::kI8);
  EXPECT_NEAR(model.inputs[0].quantization->scale, 1.0 / 255, 1e-5);
  EXPECT_EQ(model.inputs[0].quantization->zero_point, -128);
}

TEST(Quantize, TheLayerReportFindsTheLayerThatSuffers) {
  // The second layer's output is a small difference of large inputs.
  const auto matrix = [](const std::vector<double>& v) {
    return Tensor::FromDoubles({DType::kF32, {2, 2}}, v);
  };
  const Subject net(
      OnnxWriter("net (float[8, 2] x) => (float[8, 2] y) { h = MatMul(x, a) y = MatMul(h, b) }")
          .Weights("a", matrix({1, 1, 0.01, 0}))
          .Weights("b", matrix({1, -1, -1, 1}))
          .Serialize());
  const std::vector<LayerError> layers = net.Quantized({.measure_layers = true}).layers;
  ASSERT_THAT(layers, SizeIs(2));
  EXPECT_EQ(layers[1].type, "MatMul");
  EXPECT_GT(layers[0].alone, layers[1].alone + 20);
  EXPECT_EQ(layers[0].alone, layers[0].accumulated);
}

TEST(Quantize, TheQdqExportComputesTheSameModel) {
  for (const std::string& file : {BlockNet(), test::WriteSmallCnn({.quantized = false})}) {
    const Subject net(file);
    for (const Scheme scheme : {Scheme::k8a8w, Scheme::k16a8w}) {
      const Result result = net.Quantized({.scheme = scheme, .export_qdq = true});
      EXPECT_GT(net.Agreement(result.model, Subject(result.qdq).model()), 40);
    }
  }
}

// An embedding and two products. One input of the last has weights far above the others', which
// drown when they share a scale, though that input is zero.
std::string TextNet() {
  std::vector<double> last = Noise({64, 16}, 3, -0.2, 0.2).ToDoubles(), mask(64, 1);
  for (int row = 0; row < 64; row += 32)
    std::fill_n(last.begin() + 16L * row, 16, 8), mask[row] = 0;
  return OnnxWriter(R"(
      net (float[4] x) => (float[4, 16] y) {
        scaled = Mul(x, count)
        ids = Cast <to = 7> (scaled)
        words = Gather(table, ids)
        h = MatMul(words, w1)
        t = Tanh(h)
        masked = Mul(t, mask)
        y = MatMul(masked, w2)
      })")
      .Weights("count", Tensor::FromDoubles({DType::kF32, {}}, {32}))
      .Weights("table", Noise({32, 64}, 1, -1, 1))
      .Weights("w1", Noise({64, 64}, 2, -0.2, 0.2))
      .Weights("mask", Tensor::FromDoubles({DType::kF32, {64}}, mask))
      .Weights("w2", Tensor::FromDoubles({DType::kF32, {64, 16}}, last))
      .Serialize();
}

// The bits of each large float constant, in the order of their use.
std::vector<int> BitsOfWeights(const Model& model) {
  std::vector<int> bits;
  for (const ValueInfo& value : model.graph.values) {
    if (!value.is_stored() || value.type.dtype != DType::kF32 || value.type.elements() < 1024)
      continue;
    const NarrowForm form = FormOf(*value.constant);
    bits.push_back(form.scaled ? form.bits : form.kind == NarrowForm::Kind::kFloat16 ? 16 : 32);
  }
  return bits;
}

TEST(Quantize, WeightsAloneNeedNoSamples) {
  const Subject net(TextNet());
  for (const auto& [scheme, bits, decibels] : {std::tuple(Scheme::kFloat16, 16, 60),
                                               {Scheme::k8w, 8, 12},
                                               {Scheme::kDynamic8w, 8, 12},
                                               {Scheme::k4w, 4, -1}}) {
    const Model model = Quantize(net.model(), {}, {.scheme = scheme}, nullptr).model;
    EXPECT_THAT(BitsOfWeights(model), testing::ElementsAre(bits, bits, bits));
    EXPECT_GT(net.Agreement(net.model(), model), decibels);
  }
  const Subject plain(BlockNet());
  EXPECT_GT(plain.Agreement(plain.model(), plain.Quantized({.scheme = Scheme::k4w}).model), 15);
  EXPECT_THAT(BitsOfWeights(net.Quantized({}).model), testing::ElementsAre(8)) << "the embedding";
}

TEST(Quantize, ALimitOnTheErrorSparesTheLayerThatSuffers) {
  const Subject net(TextNet());
  const Result chosen = net.Quantized({.scheme = Scheme::kAuto, .max_error = 0.02});
  EXPECT_THAT(BitsOfWeights(chosen.model), testing::ElementsAre(8, 8, 16));
  EXPECT_LE(chosen.error.value(), 0.02);
  EXPECT_GT(net.Agreement(net.model(), chosen.model), 33);
  EXPECT_THAT(chosen.trade, SizeIs(testing::Ge(2)));

  const Result integers = net.Quantized({.max_error = 0.03});
  EXPECT_EQ(CountOf<op::QConv>(integers.model), 1);
  EXPECT_THAT(integers.kept_float, SizeIs(1));
  EXPECT_GT(net.Agreement(net.model(), integers.model), 29);
}

TEST(Quantize, ALimitOnTheFlashNarrowsNoMoreThanItMust) {
  const Subject net(TextNet());
  const auto device = [](int64_t limit) {
    return Device{.spare_flash = [limit](const Model& model) {
      const std::vector<int> bits = BitsOfWeights(model);
      return limit - (2048 * bits[0] + 4096 * bits[1] + 1024 * bits[2]) / 8;
    }};
  };
  const Options options{.scheme = Scheme::kAuto};
  EXPECT_THAT(BitsOfWeights(net.Quantized(options, device(30000)).model), testing::Each(32));
  EXPECT_THAT(BitsOfWeights(net.Quantized(options, device(9000)).model),
              testing::ElementsAre(8, 8, 16));
  EXPECT_THROW(net.Quantized({.scheme = Scheme::kAuto, .max_error = 0.02}, device(5000)), Error);
  EXPECT_THROW(net.Quantized(options), Error);
}

TEST(Histogram, RangesGiveUpARareOutlier) {
  Histogram histogram;
  histogram.Add(0, 1, std::vector<int32_t>(512, 100000000), 51200000000);
  histogram.Add(8, 8, std::vector<int32_t>{1}, 1);
  EXPECT_EQ(histogram.Extremes().high, 8);
  EXPECT_NEAR(histogram.Percentile(99).high, 0.99, 0.01);
  EXPECT_NEAR(histogram.LeastError(255).high, 1, 0.13);
  EXPECT_EQ(histogram.LeastError(255).low, 0);
}

}  // namespace
}  // namespace ingot::quantize
