// Indices out of range.
#include "tests/onnx/models.h"

namespace ingot::test {
namespace {

using testing::Contains;

struct IndexCase {
  const char* graph;  // Takes x, with six elements, and the indices i.
  Numbers good;
  std::vector<Numbers> bad;
};

TEST(OnnxIndices, OneOutOfRangeFailsTheRun) {
  const IndexCase cases[] = {
      {"int64[2] i) => (float y) { y = Gather<axis = 1>(x, i)",
       {-3, 2},
       {{0, 3}, {-4, 0}, {0x1p32, 0}}},
      {"int32[2, 1] i) => (float y) { y = GatherElements<axis = 1>(x, i)", {-1, 2}, {{3, 0}}},
      {"int64[1, 2] i) => (float y) { y = GatherND(x, i)", {1, 2}, {{0, 4}, {2, 0}}},
      {"int64[1, 2] i) => (float y) { u = Constant<value = float[1] {7}>() y = ScatterND(x, i, u)",
       {1, -1},
       {{0, 4}}},
      {"int64[1, 1] i) => (float y) { u = Constant<value = float[1, 1] {7}>() "
       "y = ScatterElements<axis = 1>(x, i, u)",
       {2},
       {{3}}},
      {"int64[2] i) => (float y) { y = NegativeLogLikelihoodLoss<ignore_index = 9>(x, i)",
       {9, 2},
       {{3, 0}, {-1, 0}}},
      {"int64[3] i) => (float y) { y = ReverseSequence(x, i)", {2, 1, 0}, {{3, 1, 1}}},
      {"int64[1] i) => (float y) { n = Constant<value = int64[1] {2}>() a = Constant<value = "
       "int64[1] {1}>() "
       "e = Add(i, n) y = Slice(x, i, e, a)",
       {1},
       {{2}, {-2}}},
  };
  const Numbers x = {1, 2, 3, 4, 5, 6};
  for (const IndexCase& c : cases) {
    SCOPED_TRACE(c.graph);
    const Model model = ImportText(OnnxWriter(std::string("net (float[2, 3] x, ") + c.graph + "}"));
    EXPECT_NO_THROW(RunOn(model, {x, c.good}));
    for (const Numbers& bad : c.bad) EXPECT_THROW(RunOn(model, {x, bad}), Error);
  }
}

TEST(OnnxIndices, AConstantOneIsRefused) {
  const OnnxWriter text("net (float[3] x) => (float y) { y = Gather(x, i) }");
  EXPECT_THAT(MessagesOf(OnnxWriter(text).Ints("i", {7}).Serialize()),
              Contains(Says("index 7 is out of range", "-3 to 2")));
}

TEST(OnnxDivision, AnIntegerZeroFailsTheRunOrTheCompile) {
  for (const std::string op : {"Div", "Mod"}) {
    const Model model = ImportText(
        OnnxWriter("net (int32[2] x, int32[2] d) => (int32 y) { y = " + op + "(x, d) }"));
    EXPECT_NO_THROW(RunOn(model, {{7, 0}, {2, -3}}));
    EXPECT_THROW(RunOn(model, {{7, 0}, {2, 0}}), Error);
  }
  OnnxWriter constant("net (int64[1] x) => (int64 y) { y = Div(x, d) }");
  EXPECT_THAT(MessagesOf(constant.Ints("d", {0}).Serialize()), Contains(Says("divided by zero")));
}

TEST(OnnxIndices, ProvedOnesAreNotTested) {
  const Model model = ImportText(OnnxWriter(R"(
      net (float[5] scores, float[5] x) => (float y) { i = ArgMax(scores) y = Gather(x, i) })"));
  EXPECT_EQ(CountOf<op::Check>(model.graph), 0);
}

TEST(OnnxIndices, OnlyTheBranchThatIsTakenCanFail) {
  const Model model = ImportText(OnnxWriter(R"(
      net (bool c, float[2] x, float[4] z, int64 i) => (float y) {
        y = If(c) <then_branch = t () => (float a) { a = Gather(x, i) },
                   else_branch = e () => (float b) { b = Gather(z, i) }>
      })"));
  EXPECT_THAT(RunOn(model, {{0}, {1, 2}, {3, 4, 5, 6}, {3}}), ElementsAre(Numbers{6}));
  EXPECT_THROW(RunOn(model, {{1}, {1, 2}, {3, 4, 5, 6}, {3}}), Error);
  EXPECT_THROW(RunOn(model, {{0}, {1, 2}, {3, 4, 5, 6}, {4}}), Error);
}

}  // namespace
}  // namespace ingot::test
