// The importer against answers that others computed.

#include <cstdlib>
#include <fstream>
#include <iterator>
#include <set>

#include "passes/import/onnx/importer.h"
#include "tests/cases/cases.h"
#include "tests/cases/onnx_backend.h"
#include "tests/onnx/models.h"

namespace ingot::test {
namespace {

TEST(OnnxBackendTests, PassOrAreRefused) {
  using Kind = test::BackendOutcome::Kind;
  const Path root = "/usr/share/libonnx-testdata/data";
  if (!exists(root)) GTEST_SKIP() << "install libonnx-testdata to run these";
  std::set<std::string> refused;
  int passed = 0;
  for (const char* group : {"node", "pytorch-converted", "pytorch-operator"}) {
    for (const auto& entry : std::filesystem::directory_iterator(root / group)) {
      const test::BackendOutcome outcome = test::InterpretBackendTest(entry.path());
      EXPECT_NE(outcome.kind, Kind::kWrong) << entry.path() << ": " << outcome.detail;
      if (outcome.kind == Kind::kRefused) refused.insert(entry.path().filename());
      passed += outcome.kind == Kind::kPassed;
    }
  }
  // A test that starts to pass comes off the list, so that it cannot go back unnoticed.
  std::ifstream list(Path(INGOT_SOURCE_DIR) / "tests/onnx/refused_backend_tests.txt");
  EXPECT_THAT(refused, testing::ContainerEq(
                           std::set<std::string>(std::istream_iterator<std::string>(list), {})));
  EXPECT_EQ(passed + refused.size(), 997);
}

TEST(OnnxBackendTests, NoBoundReachesAResultWhereSizesVary) {
  using Kind = test::BackendOutcome::Kind;
  const Path root = "/usr/share/libonnx-testdata/data/node";
  if (!exists(root)) GTEST_SKIP() << "install libonnx-testdata to run these";
  int passed = 0;
  for (const auto& entry : std::filesystem::directory_iterator(root)) {
    for (const test::BackendOutcome& outcome : test::InterpretWithinRanges(entry.path())) {
      EXPECT_NE(outcome.kind, Kind::kWrong) << entry.path() << ": " << outcome.detail;
      passed += outcome.kind == Kind::kPassed;
    }
  }
  EXPECT_GT(passed, 2000);
}

TEST(OnnxCorpus, ModelsGiveTheReferenceOutputs) {
  const Path root = Path(INGOT_SOURCE_DIR) / "../shared/corpus";
  if (!exists(root)) GTEST_SKIP() << "there is no corpus at " << root;
  for (const char* group : {"onnx", "edits/onnx_resnet"}) {
    for (const auto& entry : std::filesystem::directory_iterator(root / group)) {
      if (!entry.is_directory()) continue;
      EXPECT_EQ(test::InterpretCase(entry.path(), /*most_sets=*/2), "") << entry.path();
    }
  }
}

TEST(OnnxManual, ListsTheImportersOperators) {
  const Path path = Path(INGOT_SOURCE_DIR) / "docs/onnx-operators.md";
  const std::string page = ReadFile(path);
  const std::string expected = page.substr(0, page.find("| Domain |")) + OnnxOperatorTable();
  if (std::getenv("INGOT_UPDATE_DOCS") != nullptr) WriteFile(path, expected);
  EXPECT_TRUE(ReadFile(path) == expected) << "run this test with INGOT_UPDATE_DOCS=1";
}

// ---- Versions that the backend tests leave out.

TEST(OnnxOpsets, SoftmaxFlattenedItsInputBeforeOpset13) {
  constexpr char kText[] = "g (float[1,2,2] x) => (float[1,2,2] y) { y = Softmax <axis = 1> (x) }";
  EXPECT_THAT(RunOn(ImportText(OnnxWriter(kText, 12)), {{0, 0, 0, 0}})[0], testing::Each(0.25));
  EXPECT_THAT(RunOn(ImportText(OnnxWriter(kText, 13)), {{0, 0, 0, 0}})[0], testing::Each(0.5));
}

TEST(OnnxOpsets, BroadcastNamedAnAxisInOpset6) {
  const OnnxWriter model(
      "g (float[2,2] x, float[2] v) => (float[2,2] y) { y = Add <broadcast = 1, axis = 0> (x, v) }",
      6);
  EXPECT_THAT(RunOn(ImportText(model), {{0, 1, 2, 3}, {10, 20}})[0], ElementsAre(10, 11, 22, 23));
}

TEST(OnnxOpsets, GroupNormalizationScaledEachGroupInOpset18) {
  const OnnxWriter model(R"(g (float[1,4,1] x, float[2] s, float[2] b) => (float[1,4,1] y) {
      y = GroupNormalization <num_groups = 2, epsilon = 0.0> (x, s, b) })",
                         18);
  EXPECT_THAT(RunOn(ImportText(model), {{1, 3, 8, 4}, {2, 3}, {10, 20}})[0],
              ElementsAre(8, 12, 23, 17));
}

TEST(OnnxOpsets, CumProdAndBitCastCameWithOpset26) {
  const auto model = OnnxWriter(R"(g (int8[3] x) => (int8[3] y, uint8[3] z) {
      y = CumProd <exclusive = 1, reverse = 1> (x, axis)
      z = BitCast <to = 2> (x) })",
                                26)
                         .Ints("axis", {0});
  EXPECT_THAT(RunOn(ImportText(model), {{2, -3, 4}}),
              ElementsAre(Numbers{-12, 4, 1}, Numbers{2, 253, 4}));
}

TEST(OnnxOpsets, AlignedCornersMeetWhenAScaleGivesNoWholeSize) {
  const auto model = OnnxWriter(R"(g (float[3] x) => (float[4] y) {
      y = Resize <mode = "linear", coordinate_transformation_mode = "align_corners"> (x, , scales) })")
                         .Weights("scales", FloatTensor({1}, {1.5}));
  EXPECT_THAT(RunOn(ImportText(model), {{0, 3, 6}})[0],
              testing::Pointwise(testing::DoubleNear(1e-5), Numbers{0, 2, 4, 6}));
}

TEST(OnnxOpsets, WhatReleasesDisagreeOnIsRefusedWithAWayOut) {
  const auto unpool = OnnxWriter(R"(g (float[1,2,1] x, int64[1,2,1] at) => (float[1,2,3] y) {
      y = MaxUnpool <kernel_shape = [2], strides = [2]> (x, at, shape) })")
                          .Ints("shape", {1, 2, 3});
  const auto resize = OnnxWriter(R"(g (float[5] x) => (float[2] y) {
      y = Resize <mode = "linear", coordinate_transformation_mode = "align_corners"> (x, , scales) })")
                          .Weights("scales", FloatTensor({1}, {0.5}));
  const OnnxWriter attention(R"(g (float[1,1,2,1] q) => (float[] scores) {
      y, keys, values, scores = Attention <softcap = 2.0, qk_matmul_output_mode = 1> (q, q, q) })",
                             23);
  for (const std::string& file : {unpool.Serialize(), resize.Serialize(), attention.Serialize()}) {
    EXPECT_THAT(MessagesOf(file), ElementsAre(Says("unsupported", "releases disagree")));
  }
}

TEST(OnnxOpsets, HalfASpectrumGivesARealSignal) {
  const OnnxWriter model(
      "g (float[1,3,2] x) => (float[1,4,1] y) { y = DFT <inverse = 1, onesided = 1> (x) }");
  EXPECT_THAT(RunOn(ImportText(model), {{10, 0, -2, 2, -2, 0}})[0],
              testing::Pointwise(testing::DoubleNear(1e-5), Numbers{1, 2, 3, 4}));
}

TEST(OnnxOpsets, AnEmptyBinHasAPhase) {
  const auto model = OnnxWriter(R"(g (float[1,4,1] x) => (float[1,4,1] y) {
      bins = DFT <axis = 1> (x)
      re, im = Split <axis = 2> (bins)
      slope = Div(im, re)
      y = Atan(slope) })",
                                17);
  EXPECT_THAT(RunOn(ImportText(model), {{3, 3, 3, 3}})[0], testing::Each(0));
}

TEST(OnnxOpsets, AnyOtherZeroOverZeroHasNoArcTangent) {
  const auto model = OnnxWriter(R"(g (float[1,4,1] x) => (float[1,4,2] bins, float[1,4,1] y) {
      bins = DFT <axis = 1> (x)
      slope = Div(x, x)
      y = Atan(slope) })",
                                17);
  EXPECT_THAT(RunOn(ImportText(model), {{0, 0, 0, 0}})[1], testing::Each(testing::IsNan()));
}

TEST(OnnxOpsets, LpNormalizationKeepsAVectorOfZeros) {
  const OnnxWriter model("g (float[2,2] x) => (float[2,2] y) { y = LpNormalization <p = 1> (x) }");
  EXPECT_THAT(RunOn(ImportText(model), {{0, 0, 1, -3}})[0], ElementsAre(0, 0, 0.25, -0.75));
}

TEST(OnnxOpsets, SpaceToDepthMayKeepChannelsTogether) {
  const OnnxWriter model(R"(g (float[1,2,2,2] x) => (float[1,8,1,1] y) {
      y = SpaceToDepth <blocksize = 2, mode = "CRD"> (x) })",
                         28);
  EXPECT_THAT(RunOn(ImportText(model), {{1, 2, 3, 4, 5, 6, 7, 8}})[0],
              ElementsAre(1, 2, 3, 4, 5, 6, 7, 8));
}

TEST(OnnxOpsets, ExperimentalOperatorsStillImport) {
  const OnnxWriter model(R"(g (float[1,2,2,2] x) => (float[1,2,1,1] y) {
      scaled = ImageScaler <scale = 2.0, bias = [10.0, 20.0]> (x)
      corner = Crop <border = [1, 0, 0, 1]> (scaled)
      y = Affine <alpha = 0.5, beta = 1.0> (corner) })",
                         8);
  EXPECT_THAT(RunOn(ImportText(model), {{1, 2, 3, 4, 5, 6, 7, 8}})[0], ElementsAre(8, 17));
}

TEST(OnnxOptimized, NhwcMaxPoolHasItsChannelsLast) {
  const OnnxWriter model(R"(g (uint8[1,1,2,2] x) => (uint8[1,1,1,2] y) {
      y = com.microsoft.NhwcMaxPool <kernel_shape = [1, 2]> (x) })");
  EXPECT_THAT(RunOn(ImportText(model), {{1, 200, 3, 4}})[0], ElementsAre(3, 200));
}

TEST(OnnxOptimized, QuantisedOperatorsKeepToSizesThatVary) {
  const Numbers x = {9, 200, 30, 4, 50, 60, 7, 80, 90, 100, 11, 120};
  for (const char* node : {"NhwcMaxPool <kernel_shape = [1, 2]> (x)",
                           "QLinearSoftmax <axis = 2, opset = 13> (x, s, z, t, z)",
                           "QLinearConcat <axis = 2> (s, z, x, s, z, x, t, z)"}) {
    SCOPED_TRACE(node);
    const auto model =
        OnnxWriter(
            fmt::format("g (uint8[1,2,W,2] x) => (uint8[A,B,C,D] y) {{ y = com.microsoft.{} }}",
                        node))
            .Weights("s", FloatTensor({}, {1.0 / 64}))
            .Weights("t", FloatTensor({}, {1.0 / 256}))
            .Weights("z", Tensor::Zeros({DType::kU8, {}}));
    ImportOptions options;
    options.input_shapes["x"] = {1, 2, 3, 2};
    const Numbers expected = RunOn(ImportText(model, options), {x})[0];

    options.input_shapes["x"] = {1, 2, 5, 2};
    options.least_shapes["x"] = {1, 2, 2, 2};
    const Model varying = ImportText(model, options);
    std::vector<Numbers> arguments = {x};
    arguments[0].resize(20, 255);
    for (const Constant& state : varying.states) arguments.push_back(state.Load().ToDoubles());
    arguments.at(1 + varying.inputs[0].shape_state) = {1, 2, 3, 2};
    Numbers got = RunOn(varying, arguments)[0];
    got.resize(expected.size());
    EXPECT_EQ(got, expected);
  }
}

TEST(OnnxOptimized, FusedConvAddsItsResidualBeforeItsActivation) {
  const OnnxWriter model(
      R"(g (float[1,1,3] x, float[1,1,1] w, float[1] b, float[1,1,3] z) => (float[1,1,3] y) {
    y = com.microsoft.FusedConv <activation = "Clip", activation_params = [0.0, 6.0]> (x, w, b, z)
  })");
  EXPECT_THAT(RunOn(ImportText(model), {{-4, 1, 2}, {2}, {1}, {3, -2, 3}})[0],
              ElementsAre(0, 1, 6));
}

TEST(OnnxOptimized, FusedMatMulMayHaveItsRowsFirst) {
  const OnnxWriter model(R"(g (float[2,2,1] a, float[2,1,1] b) => (float[2,2,1] y) {
    y = com.microsoft.FusedMatMul <transBatchA = 1> (a, b)
  })");
  EXPECT_THAT(RunOn(ImportText(model), {{1, 2, 3, 4}, {10, 100}})[0],
              ElementsAre(10, 30, 200, 400));
}

TEST(OnnxFloat16, RoundsOnlyAtCastsAndOutputs) {
  const Model model =
      ImportText(OnnxWriter(R"(g (float16[1] x, float16[1] d) => (float16[1] y, float[1] z) {
      sum = Add(x, d)
      y = Sub(sum, x)
      wide = Cast <to = 1> (sum)
      half = Cast <to = 10> (wide)
      z = Cast <to = 1> (half) })"));
  EXPECT_EQ(model.graph.type(model.graph.outputs[0]).dtype, DType::kF16);
  EXPECT_THAT(RunOn(model, {{2048}, {0.5}}), ElementsAre(Numbers{0.5}, Numbers{2048}));
}

TEST(OnnxMl, AScaledLinearClassifierGivesLabelsAndScores) {
  const OnnxWriter model(R"(g (float[2,2] x) => (int64[2] label, float[2,2] maps) {
      s = ai.onnx.ml.Scaler <offset = [1.0, 1.0], scale = [2.0, 1.0]> (x)
      label, scores = ai.onnx.ml.LinearClassifier
          <coefficients = [1.0, 0.0, 0.0, 1.0], intercepts = [0.0, 0.5], classlabels_ints = [7, 9]> (s)
      maps = ai.onnx.ml.ZipMap <classlabels_int64s = [7, 9]> (scores) })");
  EXPECT_THAT(RunOn(ImportText(model), {{3, 2, 1, 5}}),
              ElementsAre(Numbers{7, 9}, Numbers{4, 1.5, 0, 4.5}));
  EXPECT_THAT(MessagesOf(model.Serialize()), ElementsAre(Says("note", "one column per class")));
}

TEST(OnnxMl, ALabelFromATableOfStringsIsItsPosition) {
  const OnnxWriter model(
      R"(g (int64[2] best) => (string[1,2] label) <string[3] classes = {"a", "b", "c"}> {
      label = ai.onnx.ml.ArrayFeatureExtractor(classes, best) })");
  EXPECT_THAT(RunOn(ImportText(model), {{2, 0}})[0], ElementsAre(2, 0));
  EXPECT_THAT(MessagesOf(model.Serialize()),
              ElementsAre(Says("note", "position in the tensor 'classes'")));
}

TEST(OnnxMl, CDistComparesEveryPairOfRows) {
  const OnnxWriter model(R"(g (float[1,2] a, float[2,2] b) => (float[1,2] y) {
      y = com.microsoft.CDist <metric = "euclidean"> (a, b) })");
  EXPECT_THAT(RunOn(ImportText(model), {{1, 1}, {4, 5, 1, 3}})[0], ElementsAre(5, 2));
}

TEST(OnnxMl, PairwiseOddsBecomeClassProbabilities) {
  // The pairs' scores are the logarithms of 2, 4 and 2, as for probabilities of 4, 2 and 1
  // sevenths.
  const OnnxWriter model(R"(g (float[1,1] x) => (int64[1] label, float[1,3] p) {
      label, p = ai.onnx.ml.SVMClassifier <classlabels_ints = [5, 6, 7], vectors_per_class = [1, 1, 1],
          support_vectors = [1.0, 1.0, 1.0], coefficients = [0.0, 0.0, 0.0, 0.0, 0.0, 0.0],
          rho = [0.6931, 1.3863, 0.6931], prob_a = [-1.0, -1.0, -1.0], prob_b = [0.0, 0.0, 0.0]> (x) })");
  EXPECT_THAT(RunOn(ImportText(model), {{0}}),
              ElementsAre(Numbers{5}, testing::Pointwise(testing::DoubleNear(0.005),
                                                         Numbers{4 / 7.0, 2 / 7.0, 1 / 7.0})));
}

TEST(OnnxMl, TreesOfDifferentDepthsAddUp) {
  const OnnxWriter model(R"(g (float[3,2] x) => (float[3,1] y) {
      y = ai.onnx.ml.TreeEnsembleRegressor <n_targets = 1, base_values = [0.5],
          nodes_treeids = [0, 0, 0, 0, 0, 1], nodes_nodeids = [0, 1, 2, 3, 4, 0],
          nodes_modes = ["BRANCH_LEQ", "LEAF", "BRANCH_GT", "LEAF", "LEAF", "LEAF"],
          nodes_featureids = [0, 0, 1, 0, 0, 0], nodes_values = [1.0, 0.0, 5.0, 0.0, 0.0, 0.0],
          nodes_truenodeids = [1, 0, 3, 0, 0, 0], nodes_falsenodeids = [2, 0, 4, 0, 0, 0],
          target_treeids = [0, 0, 0, 1], target_nodeids = [1, 3, 4, 0], target_ids = [0, 0, 0, 0],
          target_weights = [1.0, 2.0, 3.0, 10.0]> (x) })");
  EXPECT_THAT(RunOn(ImportText(model), {{1, 9, 2, 9, 2, 5}})[0], ElementsAre(11.5, 12.5, 13.5));
}

}  // namespace
}  // namespace ingot::test
