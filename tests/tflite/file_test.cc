// Files, options and diagnostics.
#include <cstdlib>
#include <random>

#include "passes/import/tflite/importer.h"
#include "passes/ir/print.h"
#include "support/files.h"
#include "tests/tflite/harness.h"
#include "tests/tflite_writer/small_cnn.h"

namespace ingot::test {
namespace {

using testing::ElementsAre;

// x -> NEG -> "negated" -> `second` -> "y"
TfliteGraph TwoSteps(const std::string& second, Shape signature = {}) {
  TfliteGraph g;
  TfliteTensor x = Floats({1, 2}, "x");
  x.signature = std::move(signature);
  const int32_t negated = g.Apply({"NEG", {g.Input(x)}}, Floats({1, 2}, "negated"));
  g.outputs = {g.Apply({second, {negated}}, Floats({1, 2}, "y"))};
  return g;
}

TEST(TfliteFile, ReadsBuffersThatFollowTheFlatBuffer) {
  TfliteGraph g;
  const int32_t addend = g.Const(Tensor::FromDoubles({DType::kF32, {2}}, {10, 20}));
  g.outputs = {g.Apply({"ADD", {g.Input(Floats({2})), addend}}, Floats({2}))};
  const std::string file = WriteTflite({g}, /*append_buffers=*/true);
  EXPECT_THAT(RunOnce(Imported(file), {{1, 2}}), ElementsAre(11, 22));
  EXPECT_THAT(Problems(file.substr(0, file.size() - 1)),
              ElementsAre(Says("invalid-model", "cut short")));
}

TEST(TfliteFile, UnpacksInt4Weights) {
  TfliteGraph g;
  const int32_t packed =
      g.Add({.type = {DType::kI8, {3}}, .scales = {0.5f}, .data = "\x8f\x07", .type_code = 17});
  g.outputs = {g.Apply({"DEQUANTIZE", {packed}}, Floats({3}))};
  EXPECT_THAT(RunOnce(Imported(WriteTflite({g})), {}), ElementsAre(-0.5, -4, 3.5));
}

TEST(TfliteFile, RefusesEveryTruncation) {
  const std::string file = WriteSmallCnn({.size = 4, .channels = 2, .blocks = 0});
  // The very end is a buffer that nothing refers to.
  for (size_t size = 8; size + 16 < file.size(); ++size) {
    ASSERT_THAT(Problems(file.substr(0, size)), ElementsAre(Says("invalid-model", "cut short")));
  }
}

TEST(TfliteFile, DamageIsNeverAnInternalError) {
  const std::string file = WriteSmallCnn({.size = 4, .channels = 2, .blocks = 1});
  std::mt19937 random(1);
  for (int trial = 0; trial < 500; ++trial) {
    std::string damaged = file;
    damaged[8 + random() % (file.size() - 8)] = static_cast<char>(random());
    for (const Diagnostic& problem : Problems(damaged)) ASSERT_NE(problem.code, "internal");
  }
}

TEST(TfliteFile, ARetrainedModelHasTheSameStructure) {
  const auto structure = [](uint32_t seed) {
    return Print(EraseValues(Imported(WriteSmallCnn({.seed = seed})).graph));
  };
  EXPECT_EQ(structure(1), structure(2));
}

TEST(TfliteDiagnostics, NameEveryUnsupportedOperatorInOnePass) {
  TfliteGraph g = TwoSteps("FlexErf");
  g.outputs = {g.Apply({"SKIP_GRAM", g.outputs}, Floats({2}))};
  EXPECT_THAT(Problems(WriteTflite({g})),
              ElementsAre(Says("unsupported-operator", "node 1 (FlexErf)"),
                          Says("unsupported-operator", "node 2 (SKIP_GRAM)")));
}

TEST(TfliteDiagnostics, ListTheTypesThatAnOperatorTakes) {
  EXPECT_THAT(Problems(WriteTflite({TwoSteps("LOGICAL_NOT")})),
              ElementsAre(Says("unsupported-operator", "it takes bool")));
}

TEST(TfliteOptions, CutAtSkipsWhatFollows) {
  const std::string file = WriteTflite({TwoSteps("FlexErf")});
  const Model model = Imported(file, {.cut_at = {"negated"}});
  EXPECT_EQ(model.outputs.at(0).name, "negated");
  EXPECT_THAT(RunOnce(model, {{1, -2}}), ElementsAre(-1, 2));
  EXPECT_THAT(Problems(file, {.cut_at = {"negatd"}}),
              ElementsAre(Says("invalid-option", "did you mean 'negated'")));
}

TEST(TfliteOptions, ACustomOperatorCallsTheUsersFunction) {
  const Model model =
      Imported(WriteTflite({TwoSteps("Mine")}), {.custom_operators = {{"Mine", {"my_function"}}}});
  EXPECT_THAT(OpsOf<op::Call>(model.graph),
              ElementsAre(op::Call{"my_function", {{DType::kF32, {1, 2}}}}));
}

TEST(TfliteOptions, OnlyAnOpenBatchHasADefault) {
  const std::string file = WriteTflite({TwoSteps("ABS", {-1, 2})});
  EXPECT_THAT(RunOnce(Imported(file), {{1, -2}}), ElementsAre(1, 2));
  EXPECT_THAT(RunOnce(Imported(file, {.input_shapes = {{"x", {2, 2}}}}), {{1, -2, 3, -4}}),
              ElementsAre(1, 2, 3, 4));
  TfliteGraph open = TwoSteps("ABS", {1, -1});
  open.tensors[0].type.shape = {1, 1};
  EXPECT_THAT(Problems(WriteTflite({open})),
              ElementsAre(Says("needs-shape", "--input-shape 'x=1,SIZE'")));
}

TEST(TfliteOptions, AShapeThatTheFileStatesBeatsNeedsConstant) {
  TfliteGraph g;
  const int32_t x = g.Input(Floats({6})), sizes = g.Input({"sizes", {DType::kI32, {2}}});
  g.outputs = {g.Apply({"RESHAPE", {x, sizes}}, Floats({2, 3}))};
  const Graph graph = Imported(WriteTflite({g})).graph;
  EXPECT_THAT(graph.shape(graph.outputs[0]), ElementsAre(2, 3));
  g.tensors.back().signature = {-1, -1};
  EXPECT_THAT(Problems(WriteTflite({g})), ElementsAre(Says("needs-constant", "--bind 'sizes=")));
}

TEST(TfliteManual, ListsTheImportersOperators) {
  const Path path = Path(INGOT_SOURCE_DIR) / "docs/tflite-operators.md";
  const std::string page = ReadFile(path);
  const std::string expected = page.substr(0, page.find("| Input types |")) + TfliteOperatorTable();
  if (std::getenv("INGOT_UPDATE_DOCS") != nullptr) WriteFile(path, expected);
  EXPECT_EQ(ReadFile(path), expected) << "run this test with INGOT_UPDATE_DOCS=1";
}

}  // namespace
}  // namespace ingot::test
