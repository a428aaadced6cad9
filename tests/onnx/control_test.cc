// Branches, loops, functions and recurrent layers.

#include "tests/onnx/models.h"
#include "tests/testing/harness.h"

namespace ingot::test {
namespace {

// Adds up the first `n` rows of x, each scaled by exp(s).
constexpr char kSumOfRows[] =
    R"(g (float[rows,2] x, int64 n, float[1,2] zero, float s) => (float[1,2] y) {
    go = Constant <value = bool {1}> ()
    y = Loop (n, go, zero) <body = b (int64 i, bool c, float[1,2] sum) => (bool c, float[1,2] next) {
      start = Unsqueeze(i, first)
      end = Add(start, one)
      row = Slice(x, start, end, first)
      scale = Exp(s)
      scaled = Mul(row, scale)
      next = Add(sum, scaled) }> })";

Model SumOfRows(int64_t rows = 4) {
  return ImportText(OnnxWriter(kSumOfRows).Ints("first", {0}).Ints("one", {1}),
                    {.input_shapes = {{"x", {rows, 2}}}});
}

// Doubles x five times, and keeps every step. The condition, not a limit, ends it.
Model Doublings() {
  return ImportText(OnnxWriter(R"(g (float[1] x) => (float[1] last, float[5,1] all) {
      go = Constant <value = bool {1}> ()
      many = Constant <value = int64 {1000000000000}> ()
      four = Constant <value = int64 {4}> ()
      last, all = Loop (many, go, x) <body = b (int64 i, bool c, float[1] v) => (bool more, float[1] w, float[1] w) {
        more = Less(i, four)
        w = Add(v, v) }> })"));
}

constexpr char kOneBranchInvalid[] = R"(g (float[2,3] x, bool c) => (float[2,3] y) {
    y = If (c) <then_branch = p () => (float[2,3] r) { r = Neg(x) },
                else_branch = q () => (float[2,3] r) { r = MatMul(x, x) }> })";

Model BidirectionalLstm() {
  Random random(1);
  return ImportText(OnnxWriter(R"(g (float[6,2,3] x) => (float[] y, float[] h, float[] c) {
      y, h, c = LSTM <hidden_size = 4, direction = "bidirectional"> (x, w, r, b, lengths) })")
                        .Weights("w", random.Values({DType::kF32, {2, 16, 3}}, -1, 1))
                        .Weights("r", random.Values({DType::kF32, {2, 16, 4}}, -1, 1))
                        .Weights("b", random.Values({DType::kF32, {2, 32}}, -1, 1))
                        .Weights("lengths", Tensor::FromInts({DType::kI32, {2}}, {6, 3})));
}

TEST(OnnxLoop, StaysALoopAndSlicesByItsCounter) {
  const Model model = SumOfRows();
  EXPECT_THAT(RunOn(model, {{1, 2, 3, 4, 5, 6, 7, 8}, {3}, {0, 0}, {0}})[0], ElementsAre(9, 12));
  EXPECT_THAT(RunOn(model, {{1, 2, 3, 4, 5, 6, 7, 8}, {-1}, {7, 7}, {0}})[0], ElementsAre(7, 7));
  EXPECT_THROW(RunOn(model, {{1, 2, 3, 4, 5, 6, 7, 8}, {5}, {0, 0}, {0}}), Error);
}

TEST(OnnxLoop, ComputesWhatDoesNotVaryOnce) {
  const Graph graph = SumOfRows().graph;
  const auto is_exp = [](const Node& node) { return node.op == Op(op::Map{Fn::kExp}); };
  EXPECT_EQ(std::count_if(graph.nodes.begin(), graph.nodes.end(), is_exp), 1);
}

TEST(OnnxLoop, ScanOutputsTakeTheirLengthFromTheCondition) {
  const Model model = Doublings();
  EXPECT_EQ(CountOf<op::Loop>(model.graph), 1);
  EXPECT_THAT(RunOn(model, {{1}}), ElementsAre(Numbers{32}, Numbers{2, 4, 8, 16, 32}));
}

TEST(OnnxLoop, IsUnrolledIfItsShapesGrow) {
  const OnnxWriter writer(R"(g (float[1] x, int64 n) => (float[] y) {
      go = Constant <value = bool {1}> ()
      y = Loop (n, go, x) <body = b (int64 i, bool c, float[] v) => (bool c, float[] w) {
        negated = Neg(v)
        w = Concat <axis = 0> (v, negated) }> })");
  EXPECT_THAT(MessagesOf(writer.Serialize()), ElementsAre(Says("needs-constant", "--bind 'n=")));
  const ImportOptions twice{.bindings = {{"n", Tensor::FromInts({DType::kI64, {}}, {2}).bytes()}}};
  EXPECT_THAT(RunOn(ImportText(writer, twice), {{1}})[0], ElementsAre(1, -1, -1, 1));
}

TEST(OnnxIf, AnInvalidBranchFailsOnlyWhenItIsTaken) {
  const OnnxWriter writer(kOneBranchInvalid);
  EXPECT_THAT(MessagesOf(writer.Serialize()),
              ElementsAre(Says("warning", "else branch", "MatMul")));
  EXPECT_THAT(RunOn(ImportText(writer), {Numbers(6, 1), {1}})[0], testing::Each(-1));
  EXPECT_THROW(RunOn(ImportText(writer), {Numbers(6, 1), {0}}), Error);
}

TEST(OnnxIf, AConditionThatDecidesAShapeMustBeBound) {
  const OnnxWriter writer(R"(g (float[2,3] x, bool c) => (float[] y) {
      y = If (c) <then_branch = p () => (float[] r) { r = Neg(x) },
                  else_branch = q () => (float[] r) { r = Transpose(x) }> })");
  EXPECT_THAT(MessagesOf(writer.Serialize()), ElementsAre(Says("needs-constant", "--bind 'c=")));
}

TEST(OnnxFunction, TakesItsCallersAttributesOrElseTheOperatorsDefaults) {
  const OnnxWriter writer(R"(g (float[1] x) => (float[1] y, float[1] z) {
        y = local.Leak <slope = 0.5> (x)
        z = local.Leak (x) }
      <domain: "local", opset_import: ["": 17]>
      Leak <slope> (a) => (b) { b = LeakyRelu <alpha: float = @slope> (a) })");
  EXPECT_THAT(RunOn(ImportText(writer), {{-100}}), ElementsAre(Numbers{-50}, Numbers{-1}));
}

TEST(OnnxFunction, ThatCallsItselfIsOverTheLimit) {
  const OnnxWriter writer(R"(g (float[1] x) => (float[1] y) { y = local.F(x) }
      <domain: "local", opset_import: ["": 17]> F (a) => (b) { b = local.F(a) })");
  EXPECT_THAT(MessagesOf(writer.Serialize()), ElementsAre(Says("over-limit", "nest")));
}

TEST(OnnxRecurrent, StepsPastASequencesLengthGiveZeros) {
  const Model model = BidirectionalLstm();
  EXPECT_EQ(CountOf<op::Loop>(model.graph), 2);
  const Numbers y = RunOn(model, {Numbers(36, 1)})[0];  // [step, direction, batch, hidden].
  for (size_t i = 0; i < y.size(); ++i) EXPECT_EQ(y[i] == 0, i / 16 >= 3 && i / 4 % 2 == 1) << i;
}

TEST(OnnxControl, TheGeneratedCAgreesWithTheInterpreter) {
  ExpectMatchInterpreter({SumOfRows(20), Doublings(), BidirectionalLstm()}, {.runs = 3});
}

TEST(OnnxRoiAlign, TakesASamplePerPixelUnlessARatioIsGiven) {
  const OnnxWriter model(
      R"(g (float[1,1,1,4] x, float[3,4] boxes, int64[3] images) => (float[3,1,1,1] y) {
      y = RoiAlign(x, boxes, images) })");
  EXPECT_THAT(
      RunOn(ImportText(model), {{1, 2, 4, 9}, {0, 0, 4, 1, 1, 0, 3, 1, 2, 0, 2, 1}, {0, 0, 0}})[0],
      ElementsAre(4, 3, 0));
}

}  // namespace
}  // namespace ingot::test
