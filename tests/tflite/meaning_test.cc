// Nothing about a model is guessed: its entry point, its options, its variables.

#include <flatbuffers/flexbuffers.h>

#include "tests/tflite/harness.h"

namespace ingot::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

TfliteGraph EntryPoint(std::string key, TfliteOperator op) {
  TfliteGraph g{.signature = std::move(key)};
  op.inputs = {g.Input(Floats({2}, "in:0"))};
  g.outputs = {g.Apply(std::move(op), Floats({2}, "Call:0"))};
  return g;
}

TEST(TfliteSignatures, SeveralNeedAChoice) {
  const std::string file =
      WriteTflite({EntryPoint("negate", {"NEG"}), EntryPoint("square", {"SQUARE"})});
  EXPECT_THAT(Problems(file), ElementsAre(Says(code::kInvalidOption, "'negate', 'square'")));
  EXPECT_THAT(Problems(file, {.signature = "cube"}),
              ElementsAre(Says(code::kInvalidOption, "'negate', 'square'")));
  EXPECT_THAT(RunOnce(Imported(file, {.signature = "square"}), {{2, 3}}), ElementsAre(4, 9));
}

TEST(TfliteSignatures, TheDefaultNeedNotBeFirstAndItsNamesServe) {
  const std::string file =
      WriteTflite({EntryPoint("negate", {"NEG"}), EntryPoint("serving_default", {"SQUARE"})});
  const Model model = Imported(file, {.input_shapes = {{"x0", {2}}}, .cut_at = {"y0"}});
  EXPECT_THAT(RunOnce(model, {{2, 3}}), ElementsAre(4, 9));
  EXPECT_EQ(model.inputs[0].name, "in:0");
  EXPECT_EQ(model.outputs[0].signature_name, "y0");
  EXPECT_THAT(Imported(file, {.states = {{"y0", "x0"}}}).states, testing::SizeIs(1));
}

TEST(TfliteOptions, AFieldThatIsSetButNotReadRefusesTheOperator) {
  const auto with = [](TfliteOperator op) {
    return Problems(WriteTflite({EntryPoint("", std::move(op))}));
  };
  EXPECT_THAT(with({.name = "SOFTMAX", .options = {1.0f, 0.0f}}), IsEmpty());
  EXPECT_THAT(with({.name = "SOFTMAX", .options = {1.0f, 2.0f}}),
              ElementsAre(Says(code::kUnsupportedOperator, "field 1")));
  EXPECT_THAT(with({.name = "CONCATENATION", .options = {0, int8_t{1}}}),
              ElementsAre(Says(code::kUnsupportedOperator, "field 1")));
}

TEST(TfliteOptions, SoDoesAnUnknownEntryOfACustomOperator) {
  const auto with = [](const char* key) {
    flexbuffers::Builder map;
    map.Map([&] {
      for (const char* known : {"num_classes", "max_detections", "max_classes_per_detection", key})
        map.Int(known, 1);
    });
    map.Finish();
    TfliteGraph g;
    const std::vector<int32_t> inputs = {g.Input(Floats({1, 2, 4})), g.Input(Floats({1, 2, 1})),
                                         g.Input(Floats({2, 4}))};
    for (int i = 0; i < 4; ++i) g.outputs.push_back(g.Add(Floats({})));
    g.operators.push_back({.name = "TFLite_Detection_PostProcess",
                           .inputs = inputs,
                           .outputs = g.outputs,
                           .custom_options = {map.GetBuffer().begin(), map.GetBuffer().end()}});
    return Problems(WriteTflite({g}));
  };
  EXPECT_THAT(with("_output_quantized"), IsEmpty());
  EXPECT_THAT(with("soft_nms"), ElementsAre(Says(code::kUnsupportedOperator, "'soft_nms'")));
}

TEST(TfliteVariables, OneThatNothingAssignsIsRefused) {
  TfliteGraph g;
  const int32_t x = g.Input(Floats({2}));
  const int32_t handle =
      g.Apply({.name = "VAR_HANDLE", .options = {"", "dense/kernel"}}, {.type_code = 13});
  const int32_t kernel = g.Apply({"READ_VARIABLE", {handle}}, Floats({2}));
  g.outputs = {g.Apply({"ADD", {x, kernel}}, Floats({2}))};
  EXPECT_THAT(Problems(WriteTflite({g})), ElementsAre(Says(code::kInvalidModel, "'dense/kernel'")));
  g.operators.push_back({"ASSIGN_VARIABLE", {handle, g.outputs[0]}});
  EXPECT_THAT(Problems(WriteTflite({g})), IsEmpty());
}

TEST(TfliteCutHints, KeepEveryResult) {
  TfliteGraph g;
  const int32_t x = g.Input(Floats({2}));
  const int32_t a = g.Apply({"EXP", {x}}, Floats({2}, "a")),
                b = g.Apply({"NEG", {x}}, Floats({2}, "it's"));
  g.outputs = {g.Apply({"ADD", {g.Apply({"Unknown", {a}}, Floats({2})), b}}, Floats({2}))};
  EXPECT_THAT(Problems(WriteTflite({g})),
              ElementsAre(Says(code::kUnsupportedOperator, R"(--cut-at 'it'\''s' --cut-at 'a')")));
}

}  // namespace
}  // namespace ingot::test
