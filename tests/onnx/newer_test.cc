// What the importer does not know, and what opsets 27 to 29 added.

#include <cmath>

#include "tests/onnx/models.h"

namespace ingot::test {
namespace {

auto NearlyAre(const Numbers& values) {
  return testing::Pointwise(testing::DoubleNear(1e-5), values);
}

std::vector<std::string> MessagesOfNode(std::string_view node, int opset) {
  return MessagesOf(
      OnnxWriter(fmt::format("g (float[1,1,2,2] x) => (float[] y) {{ y = {} }}", node), opset)
          .Serialize());
}

TEST(OnnxUnread, ANewerOpsetServesOperatorsThatGainedNothing) {
  EXPECT_THAT(MessagesOfNode("Relu(x)", 99), ElementsAre(Says("warning", "opset 99")));
  EXPECT_THAT(MessagesOfNode("Relu <limit = 6.0> (x)", 99),
              testing::Contains(Says("unsupported", "'limit'", "for opset 29")));
}

TEST(OnnxUnread, AnAttributeOrInputRefusesTheNode) {
  EXPECT_THAT(MessagesOfNode("Softmax <temperature = 2.0> (x)", 17),
              ElementsAre(Says("unsupported", "'temperature'")));
  EXPECT_THAT(MessagesOfNode("Sigmoid(x, x)", 17), ElementsAre(Says("unsupported", "input 1")));
  EXPECT_THAT(MessagesOfNode("MeanVarianceNormalization <across_channels = 1> (x)", 1),
              ElementsAre(Says("unsupported", "'across_channels'")));
}

TEST(OnnxUnread, WhatCannotChangeTheResultPasses) {
  for (const char* node :
       {"MeanVarianceNormalization <across_channels = 0> (x)", "Dropout <ratio = 0.5> (x)",
        "MaxPool <kernel_shape = [2, 2], storage_order = 1> (x)"}) {
    EXPECT_THAT(MessagesOfNode(node, 9), ElementsAre()) << node;
  }
}

TEST(OnnxUnread, SoDoesTheBranchThatAConstantConditionLeavesOut) {
  const auto model = OnnxWriter(R"(g (float[1] x) => (float[1] y) {
      y = If <then_branch = t () => (float[1] a) { a = Neg(x) },
              else_branch = e () => (float[1] b) { b = Abs(x) }> (known) })")
                         .Weights("known", Tensor::FromInts({DType::kBool, {}}, {1}));
  EXPECT_THAT(RunOn(ImportText(model), {{2}})[0], ElementsAre(-2));
}

TEST(OnnxCutHints, KeepEveryResult) {
  const OnnxWriter model(R"(g (float[2] x) => (float[2] y, float[2] other) {
      a = Exp(x)
      b = Neg(x)
      unknown = acme.Thing(a)
      y = Add(unknown, b)
      other = Abs(x) })");
  EXPECT_THAT(MessagesOf(model.Serialize()),
              ElementsAre(Says("--cut-at 'other' --cut-at 'b' --cut-at 'a'")));
}

TEST(OnnxExternalData, APointerIsNotTakenForSmallWeights) {
  const auto model = OnnxWriter("g (float[2] x) => (float[2] y) { y = Add(x, w) }")
                         .ExternalWeights("w", {DType::kF32, {2}}, "w.bin");
  ImportHooks hooks;
  hooks.read_file = [](const std::string&) {
    return Bytes(std::string("version https://git-lfs\noid sha256:0\nsize 8\n"));
  };
  EXPECT_THAT(MessagesOf(model.Serialize(), {}, hooks), ElementsAre(Says("Git LFS pointer")));
}

TEST(OnnxCasts, Bfloat16RoundsToEven) {
  const OnnxWriter model(R"(g (float[6] x) => (float[6] y) {
      narrow = Cast <to = 16> (x)
      y = Cast <to = 1> (narrow) })");
  EXPECT_THAT(RunOn(ImportText(model), {{257, 259, -0.99999994, 0, 3.4e38, 0x1.018p-20}})[0],
              ElementsAre(256, 260, -1, 0, HUGE_VAL, 0x1.02p-20));
}

TEST(OnnxMl, AnUnknownCategoryCanFailTheRun) {
  const Model model = ImportText(OnnxWriter(R"(g (int64[1] x) => (float[1,2] y) {
      y = ai.onnx.ml.OneHotEncoder <cats_int64s = [3, 5], zeros = 0> (x) })"));
  EXPECT_THAT(RunOn(model, {{5}})[0], ElementsAre(0, 1));
  EXPECT_THROW(RunOn(model, {{4}}), Error);
}

TEST(OnnxOpset29, OlderOperatorsChanged) {
  const auto model =
      OnnxWriter(
          R"(g (float[1,1,2] x) => (float[] normal, float[] window, float[] mean, float[] product) {
      normal = MeanVarianceNormalization <axes = [2], epsilon = 3.0> (x)
      window = HammingWindow(size)
      mean = ScatterElements <axis = 2, reduction = "mean"> (x, at, x)
      product = Gemm(x, w) })",
          29)
          .Weights("size", Tensor::FromInts({DType::kI64, {}}, {2}))
          .Weights("at", Tensor::FromInts({DType::kI64, {1, 1, 2}}, {0, 0}))
          .Weights("w", FloatTensor({2, 1}, {1, 10}));
  EXPECT_THAT(RunOn(ImportText(model), {{2, 4}}),
              ElementsAre(NearlyAre({-0.25, 0.25}), NearlyAre({0.08, 1}), NearlyAre({8 / 3.0, 4}),
                          NearlyAre({42})));
}

TEST(OnnxOpset29, LogCumSumExpNeitherOverflowsNorUnderflows) {
  const OnnxWriter model("g (float[3] x) => (float[3] y) { y = LogCumSumExp(x) }", 29);
  EXPECT_THAT(RunOn(ImportText(model), {{-HUGE_VAL, -500, 500}})[0],
              ElementsAre(-HUGE_VAL, -500, 500));
  EXPECT_THAT(RunOn(ImportText(model), {{0, 0, 0}})[0], NearlyAre({0, std::log(2), std::log(3)}));
}

TEST(OnnxOpset29, CodesArePackedAcrossWords) {
  const auto model = OnnxWriter(R"(g (uint8[8] x) => (uint8[3] words, uint8[8] y) {
      words = Pack <bits = 3> (x)
      y = Unpack <bits = 3> (words, count) })",
                                29)
                         .Ints("count", {8});
  const Numbers codes = {0, 1, 2, 3, 4, 5, 6, 7};
  EXPECT_THAT(RunOn(ImportText(model), {codes}), ElementsAre(Numbers{136, 198, 250}, codes));
}

TEST(OnnxOpset27, StatesCarryOverFromTheLastChunk) {
  const OnnxWriter model(R"(g (float[1,1,2] x, float[1,1,2] w, float[1,1,1] past, float[1,2,1] k)
      => (float[] y, float[] present, float[] z, float[] state) {
      y, present = CausalConvWithState(x, w, , past)
      z, state = LinearAttention <q_num_heads = 1, kv_num_heads = 1, update_rule = "linear"> (k, k, k) })",
                         27);
  EXPECT_THAT(RunOn(ImportText(model), {{1, 2}, {10, 1}, {3}, {2, 3}}),
              ElementsAre(Numbers{31, 12}, Numbers{2}, Numbers{8, 39}, Numbers{13}));
}

}  // namespace
}  // namespace ingot::test
