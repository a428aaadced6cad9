// Sizes that are decided at run time.
#include "tests/tflite/harness.h"

namespace ingot::test {
namespace {

// The sum of the elements that exist, so that the result has one shape.
int32_t SumOfVector(TfliteGraph& g, int32_t x, TfliteTensor result) {
  return g.Apply({"SUM", {x, g.Ints({0})}}, std::move(result));
}

TEST(TfliteSizes, WhereFeedsAGather) {
  TfliteGraph g;
  const int32_t x = g.Input(Floats({4}, "x")), mask = g.Input(Floats({4}, "mask"));
  const TfliteTensor places{"", {DType::kI64, {1, 1}}};
  const int32_t chosen =
      g.Apply({"GATHER_ND", {x, g.Apply({"WHERE", {mask}}, places)}}, Floats({1}));
  g.outputs = {SumOfVector(g, chosen, Floats({}))};
  const Model model = Imported(WriteTflite({g}));
  EXPECT_THAT(RunOnce(model, {{1, 2, 4, 8}, {0, 1, 0, 1}}), testing::ElementsAre(10));
  EXPECT_THAT(RunOnce(model, {{1, 2, 4, 8}, {0, 0, 0, 0}}), testing::ElementsAre(0));
}

TEST(TfliteSizes, UniqueKeepsEachValueOnce) {
  TfliteGraph g;
  const int32_t x = g.Input(Floats({5}, "x"));
  const int32_t values = g.Add(Floats({1})), which = g.Add(Int32s({5}));
  g.operators.push_back({"UNIQUE", {x}, {values, which}});
  g.outputs = {SumOfVector(g, values, Floats({}))};
  EXPECT_THAT(RunOnce(Imported(WriteTflite({g})), {{4, 1, 4, 2, 1}}), testing::ElementsAre(7));
}

TEST(TfliteDivision, AnIntegerZeroFailsTheRun) {
  for (const std::string name : {"DIV", "FLOOR_DIV", "FLOOR_MOD"}) {
    TfliteGraph g;
    g.outputs = {g.Apply({name, {g.Input(Int32s({1})), g.Input(Int32s({1}))}}, Int32s({1}))};
    const Model model = Imported(WriteTflite({g}));
    EXPECT_NO_THROW(RunOnce(model, {{7}, {2}}));
    EXPECT_THROW(RunOnce(model, {{7}, {0}}), Error);
  }
}

}  // namespace
}  // namespace ingot::test
