// Indices and values out of range.
#include "tests/tflite/harness.h"

namespace ingot::test {
namespace {

TEST(TfliteIndices, OneOutOfRangeFailsTheRun) {
  const std::vector<double> x = {1, 2, 3, 4, 5, 6};
  for (const std::string name :
       {"GATHER", "GATHER_ND", "EMBEDDING_LOOKUP", "UNSORTED_SEGMENT_SUM"}) {
    SCOPED_TRACE(name);
    TfliteGraph g;
    std::vector<int32_t> inputs = {g.Input(Floats({2, 3}, "x")), g.Input(Int32s({2}))};
    if (name == "EMBEDDING_LOOKUP") std::swap(inputs[0], inputs[1]);
    const bool segments = name == "UNSORTED_SEGMENT_SUM";
    if (segments) inputs.push_back(g.Ints({2}));
    g.outputs = {g.Apply({name, inputs}, Floats({2, 3}))};
    const Model model = Imported(WriteTflite({g}));
    EXPECT_NO_THROW(RunOnce(model, {x, {0, 1}}));
    EXPECT_THROW(RunOnce(model, {x, {0, 3}}), Error);
    if (segments) {
      EXPECT_THAT(RunOnce(model, {x, {-1, 0}}), testing::ElementsAre(4, 5, 6, 0, 0, 0));
    } else {
      EXPECT_THROW(RunOnce(model, {x, {-1, 0}}), Error);
    }
  }
}

TEST(TfliteRoots, OfANegativeIntegerFailTheRun) {
  for (const std::string name : {"SQRT", "RSQRT"}) {
    for (const DType type : {DType::kI8, DType::kI16}) {
      SCOPED_TRACE(name);
      const TfliteTensor steps = {.type = {type, {2}}, .scales = {0.25f}, .zero_points = {0}};
      TfliteGraph g;
      g.outputs = {g.Apply({name, {g.Input(steps)}}, steps)};
      const Model model = Imported(WriteTflite({g}));
      EXPECT_EQ(RunOnce(model, {{4, 0}})[0], 4);
      EXPECT_THROW(RunOnce(model, {{4, -1}}), Error);
    }
  }
}

}  // namespace
}  // namespace ingot::test
