// Cameras, a model in front, and what a front end refuses.

#include <gmock/gmock.h>

#include "passes/import/labels.h"
#include "passes/import/sensor/sensor.h"
#include "passes/ir/interpret/evaluate.h"
#include "tests/testing/harness.h"

namespace ingot::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Model PassThrough(const TensorType& type, std::optional<Port::Quantization> format = {}) {
  Builder b;
  Model model = ModelOf(b, {b.Input(type)});
  model.inputs[0].quantization = model.outputs[0].quantization = format;
  return model;
}

std::vector<double> SeenThrough(std::string_view camera, const Model& model,
                                const std::vector<int64_t>& frame) {
  const Model whole = sensor::Chained(sensor::CameraFrontEnd(camera, "", model), model);
  return Evaluate(whole.graph,
                  {Tensor::FromInts(whole.graph.type(whole.graph.inputs[0]), frame)})[0]
      .ToDoubles();
}

TEST(Cameras, DecodeEachFormat) {
  const Model two = PassThrough({DType::kU8, {1, 1, 2, 3}});
  EXPECT_THAT(SeenThrough("rgb565,size=2x1", two, {0x00, 0xf8, 0x10, 0x04}),
              ElementsAre(255, 0, 0, 0, 130, 132));
  EXPECT_THAT(SeenThrough("RGB565BE,size=2x1", two, {0x07, 0xe0, 0xff, 0xff}),
              ElementsAre(0, 255, 0, 255, 255, 255));
  EXPECT_THAT(SeenThrough("bgr888,size=2x1", two, {1, 2, 3, 4, 5, 6}),
              ElementsAre(3, 2, 1, 6, 5, 4));
  EXPECT_THAT(SeenThrough("grey,size=2x1", two, {7, 9}), ElementsAre(7, 7, 7, 9, 9, 9));
  // BT.601's red, and the same colour with the brightness of black.
  const auto reds = ElementsAre(255, 0, 0, 179, 0, 0);
  EXPECT_THAT(SeenThrough("yuyv,size=2x1", two, {81, 90, 16, 240}), reds);
  EXPECT_THAT(SeenThrough("uyvy,size=2x1", two, {90, 81, 240, 16}), reds);
  EXPECT_THAT(SeenThrough("nv12,size=2x2,crop=0:1:2:1", two, {0, 0, 81, 16, 90, 240}), reds);
  EXPECT_THAT(SeenThrough("nv21,size=2x2,crop=0:1:2:1", two, {0, 0, 81, 16, 240, 90}), reds);
}

TEST(Cameras, CropResizeAndNormalise) {
  const std::vector<int64_t> frame = {255, 10, 20, 255, 255, 30, 60, 255};
  const Model one = PassThrough({DType::kU8, {1, 1, 1, 1}});
  EXPECT_THAT(SeenThrough("grey,size=4x2", one, frame), ElementsAre(30));
  EXPECT_THAT(SeenThrough("grey,size=4x2,resize=nearest", one, frame), ElementsAre(60));
  EXPECT_THAT(SeenThrough("grey,size=4x2",
                          PassThrough({DType::kI8, {1, 1, 1, 1}}, {{1 / 255.0, -128}}), frame),
              ElementsAre(-98));
  const Model planes = PassThrough({DType::kF32, {1, 3, 1, 2}});
  EXPECT_THAT(SeenThrough("rgb888,size=2x1,order=bgr,mean=0:0.2:0.4,std=0.2", planes,
                          {0, 51, 102, 153, 204, 255}),
              testing::Pointwise(testing::DoubleNear(1e-5), std::vector{2, 5, 0, 3, -2, 1}));
}

TEST(ModelsInFront, MeetTheInputsFormat) {
  const Model whole = sensor::Chained(PassThrough({DType::kF32, {2}}),
                                      PassThrough({DType::kI8, {1, 2}}, {{0.5, 3}}));
  EXPECT_THAT(
      Evaluate(whole.graph, {Tensor::FromDoubles({DType::kF32, {2}}, {1, 100})})[0].ToInts(),
      ElementsAre(5, 127));
  EXPECT_THROW(
      sensor::Chained(PassThrough({DType::kF32, {2, 3}}), PassThrough({DType::kF32, {3, 2}})),
      Error);
}

TEST(FrontEnds, SayWhatIsWrongWithTheirSettings) {
  const auto problem = [](std::string_view text, const Shape& shape) {
    try {
      sensor::AudioFrontEnd(text, PassThrough({DType::kF32, shape}), false);
    } catch (const Error& error) {
      return Render(error.diagnostic(), "");
    }
    return std::string();
  };
  EXPECT_EQ(problem("micro-speech", {1, 1960}), "");
  EXPECT_THAT(problem("mel", {1, 9, 40}), HasSubstr("librosa-log-mel"));
  EXPECT_THAT(problem("micro-speech,hop=160", {1, 9, 40}), HasSubstr("no setting 'hop'"));
  EXPECT_THAT(problem("micro-speech,bands=32", {1, 9, 40}), HasSubstr("not frames of 32"));
  EXPECT_THAT(problem("micro-speech", {1, 40, 40}), HasSubstr("layout=frames-first"));
  EXPECT_THAT(problem("micro-speech,high=9000", {1, 9, 40}), HasSubstr("half the sample rate"));
  EXPECT_THAT(problem("torchaudio-mfcc,samples=9", {1, 40, 9}), HasSubstr("1600 do"));
}

TEST(Labels, AreReadAsExportersWriteThem) {
  for (const char* text : {R"({1: "it's", 0: 'a 2'})", R"({"0": "a 2", "1": "it's"})",
                           R"(['a 2', 'it\'s'])", "a 2, it's", "a 2\r\nit's\r\n"})
    EXPECT_THAT(LabelsInText(text), ElementsAre("a 2", "it's")) << text;
  EXPECT_THAT(LabelsInText("{5: 'gap'}"), ElementsAre());
}

}  // namespace
}  // namespace ingot::test
