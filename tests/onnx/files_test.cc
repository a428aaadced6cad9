// Reading the file, and the files beside it.

#include "passes/ir/limits.h"
#include "tests/onnx/models.h"

namespace ingot::test {
namespace {

constexpr char kAddWeights[] = "g (float[2] x) => (float[2] y) { y = Add(x, w) }";

const Constant& OnlyConstant(const Model& model) {
  for (const ValueInfo& value : model.graph.values) {
    if (value.constant) return *value.constant;
  }
  throw std::logic_error("the model has no constant");
}

ImportHooks WithFile(const std::string& name, const Bytes& contents) {
  return {.read_file = [=](const std::string& path) {
    return path == name ? std::optional(contents) : std::nullopt;
  }};
}

TEST(OnnxFile, WeightsAreViewsOfIt) {
  const Bytes file(OnnxWriter("g (int8[64] x) => (int8[64] y) { y = Add(x, w) }")
                       .Weights("w", Tensor::Zeros({DType::kI8, {64}}))
                       .Serialize());
  std::vector<Diagnostic> notes;
  const char* data = OnlyConstant(Import(file, {}, notes)).Load().bytes().data();
  EXPECT_TRUE(data > file.data() && data + 64 <= file.data() + file.size());
}

TEST(OnnxFile, EveryTruncationIsRefused) {
  const std::string file =
      OnnxWriter(kAddWeights).Weights("w", FloatTensor({2}, {1, 2})).Serialize();
  for (size_t size = 1; size < file.size(); ++size) {
    EXPECT_THAT(MessagesOf(file.substr(0, size)), ElementsAre(Says("invalid-model", "cut short")))
        << size;
  }
}

TEST(OnnxFile, NodesNeedNotBeSorted) {
  const OnnxWriter model("g (float[1] x) => (float[1] y) { y = Neg(t) t = Add(x, x) }");
  EXPECT_THAT(RunOn(ImportText(model), {{3}})[0], ElementsAre(-6));
}

TEST(OnnxFile, ACycleIsRefused) {
  const OnnxWriter model("g (float[1] x) => (float[1] y) { y = Neg(t) t = Add(x, y) }");
  EXPECT_THAT(MessagesOf(model.Serialize()), ElementsAre(Says("depends on itself")));
}

TEST(OnnxFile, ALongChainNeedsNoDeepStack) {
  constexpr int kLength = 50'000;
  std::string text = fmt::format("g (float[1] t0) => (float[1] t{}) {{", kLength);
  for (int i = kLength; i > 0; --i) text += fmt::format(" t{} = Neg(t{})", i, i - 1);
  EXPECT_EQ(ImportText(OnnxWriter(text + "}")).graph.nodes.size(), kLength);
}

TEST(OnnxFile, DeepSubgraphsAreOverTheLimit) {
  const auto nested = [](int depth) {
    std::string node = "y = Neg(x)";
    for (int i = 0; i < depth; ++i) {
      node = "y = If (c) <then_branch = a () => (float[1] y) {" + node +
             "}, else_branch = b () => (float[1] y) { y = Abs(x) }>";
    }
    return OnnxWriter("g (float[1] x, bool c) => (float[1] y) {" + node + "}").Serialize();
  };
  EXPECT_THAT(MessagesOf(nested(limits::kSubgraphDepth)), ElementsAre());
  EXPECT_THAT(MessagesOf(nested(limits::kSubgraphDepth + 1)), ElementsAre(Says("over-limit")));
}

TEST(OnnxFile, AHugeTensorIsOverTheLimit) {
  const std::string file = OnnxWriter("g () => (float[] y) { y = ConstantOfShape(s) }")
                               .Ints("s", {1 << 20, 1 << 20})
                               .Serialize();
  EXPECT_THAT(MessagesOf(file), ElementsAre(Says("over-limit", "ConstantOfShape")));
}

TEST(OnnxFile, AHugeTransposedWindowIsOverTheLimit) {
  const auto messages = [](const std::string& attribute) {
    return MessagesOf(OnnxWriter("g (float[1,1,1,1] x, float[1,1,2,2] w) => (float[] y) { y = "
                                 "ConvTranspose <" +
                                 attribute + "> (x, w) }")
                          .Serialize());
  };
  EXPECT_THAT(messages("strides = [512, 512]"), ElementsAre());
  EXPECT_THAT(messages("strides = [512, 513]"), ElementsAre(Says("over-limit", "[512,513]")));
  EXPECT_THAT(messages("dilations = [1, 1000000]"), ElementsAre(Says("over-limit", "[1,1000000]")));
}

TEST(OnnxExternalData, IsReadAtItsOffset) {
  const auto model =
      OnnxWriter(kAddWeights).ExternalWeights("w", {DType::kF32, {2}}, "./sub/w.bin", 4);
  const ImportHooks hooks = WithFile("sub/w.bin", FloatTensor({3}, {1, 2, 3}).bytes());
  EXPECT_THAT(RunOn(ImportText(model, {}, hooks), {{10, 10}})[0], ElementsAre(12, 13));
}

TEST(OnnxExternalData, CannotLeaveTheModelsFolder) {
  const ImportHooks hooks{.read_file = [](const std::string& path) {
    ADD_FAILURE() << "read " << path;
    return std::nullopt;
  }};
  for (const char* path : {"../w.bin", "/w.bin", "a/../../w.bin", ".//w.bin", "..\\w.bin"}) {
    const std::string file =
        OnnxWriter(kAddWeights).ExternalWeights("w", {DType::kF32, {2}}, path).Serialize();
    EXPECT_THAT(MessagesOf(file, {}, hooks), ElementsAre(Says("not within the model's folder")));
  }
}

TEST(OnnxExternalData, AMissingOrShortFileIsNamedOnce) {
  const std::string file =
      OnnxWriter("g (float[2] x) => (float[2] y, float[2] z) { y = Add(x, v) z = Add(x, w) }")
          .ExternalWeights("v", {DType::kF32, {2}}, "w.bin")
          .ExternalWeights("w", {DType::kF32, {2}}, "w.bin", 8)
          .Serialize();
  EXPECT_THAT(MessagesOf(file), ElementsAre(Says("missing-file", "w.bin")));
  EXPECT_THAT(MessagesOf(file, {}, WithFile("w.bin", Bytes("abc"))),
              ElementsAre(Says("cut short", "w.bin")));
}

}  // namespace
}  // namespace ingot::test
