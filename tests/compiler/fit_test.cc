#include <gmock/gmock.h>

#include "support/plain_data.h"
#include "tests/testing/quantized_layers.h"
#include "tests/tflite_writer/small_cnn.h"

namespace ingot::test {
namespace {

// Its C compiler makes a byte of every eight characters, or of every ten with -Os.
class MeasuringHost : public MemoryHost {
 public:
  std::vector<int64_t> CodeBytes(const std::vector<LinkParts::Piece>& pieces) override {
    std::vector<int64_t> sizes;
    for (const LinkParts::Piece& piece : pieces)
      sizes.push_back(std::ssize(piece.source) / (piece.for_size ? 10 : 8));
    return sizes;
  }
};

struct Fitted {
  CompilerResult result;
  std::string kernels;
  int64_t ram = 0, flash = 0;
  int64_t small_kernels = 0;
};

Fitted FitSmallCnn(CompilerOptions options, bool measured = true) {
  MeasuringHost host;
  options.target = "cortex-m4";
  options.outputs.link_parts = measured;
  const Bytes model(WriteSmallCnn({.size = 32, .channels = 32}));
  Fitted fitted{CompileModel(model, options, host, host), host.files.at("model_kernels.c")};
  const LinkParts& parts = fitted.result.link_parts;
  fitted.ram = fitted.result.report.programs[0].arena_bytes;
  fitted.flash = fitted.result.report.weight_bytes;
  for (const int64_t bytes : host.CodeBytes(parts.Pieces())) fitted.flash += bytes;
  fitted.small_kernels = std::ranges::count(parts.kernels, true, &LinkParts::Piece::for_size);
  return fitted;
}

TEST(Fit, LimitsThatTheFastestBuildMeetsCostNothing) {
  const Fitted fastest = FitSmallCnn({});
  const Fitted limited = FitSmallCnn({.limits = {fastest.ram, fastest.flash}});
  EXPECT_EQ(limited.kernels, fastest.kernels);
  EXPECT_THAT(limited.result.diagnostics, testing::IsEmpty());
}

TEST(Fit, OnlyAsManyKernelsShrinkAsTheFlashDemands) {
  const Fitted fastest = FitSmallCnn({}), smallest = FitSmallCnn({.goal = Goal::kSize});
  const int64_t limit = (3 * fastest.flash + smallest.flash) / 4;
  const Fitted limited = FitSmallCnn({.limits = {.flash_bytes = limit}});
  EXPECT_LE(limited.flash, limit);
  EXPECT_GT(limited.flash, smallest.flash);
  EXPECT_LT(limited.small_kernels, smallest.small_kernels);
  EXPECT_EQ(limited.result.diagnostics.at(0).code, "tight-flash");
}

TEST(Fit, TheSizesOfEachGoalsBuildAreMetWithoutNamingTheGoal) {
  for (const Goal goal : {Goal::kSize, Goal::kRam}) {
    const Fitted known = FitSmallCnn({.goal = goal});
    const Fitted found = FitSmallCnn({.limits = {known.ram, known.flash}});
    EXPECT_LE(found.ram, known.ram);
    EXPECT_LE(found.flash, known.flash);
  }
}

TEST(Fit, OptimizingForRamNeverTakesMoreOfIt) {
  Random random(1);
  Builder b;
  Value x = RandomLayer(random, b.Input({DType::kI8, {1, 25, 5, 1}}), {.outputs = 64, .size = 3});
  for (int block = 0; block < 2; ++block)
    x = RandomLayer(random, RandomLayer(random, x, {.size = 3}), {.outputs = 64});
  const auto arena = [&](Goal goal) {
    MemoryHost host;
    return Compile(ModelOf(b, {x}), {.target = "cortex-m4", .goal = goal}, host)
        .report.programs[0]
        .arena_bytes;
  };
  EXPECT_LE(arena(Goal::kRam), arena(Goal::kSpeed));
}

TEST(Fit, AMeasuredSizeRefusesAndAnEstimateWarns) {
  const CompilerOptions options{
      .limits = {.flash_bytes = FitSmallCnn({}).result.report.weight_bytes / 4}};
  EXPECT_THAT([&] { FitSmallCnn(options, false); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("the weights alone")));
  const CompilerOptions tight{
      .limits = {.flash_bytes =
                     FitSmallCnn({.goal = Goal::kSize}).result.report.weight_bytes + 500}};
  EXPECT_THAT([&] { FitSmallCnn(tight); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("of them for code")));
  EXPECT_EQ(FitSmallCnn(tight, false).result.diagnostics.at(0).severity, Severity::kWarning);
}

TEST(CompilerResult, CrossesAPipeWhole) {
  const CompilerResult sent = FitSmallCnn({}).result;
  const std::string bytes = EncodePlain(sent);
  const auto received = DecodePlain<CompilerResult>(bytes);
  DiscardingSink nowhere;
  EXPECT_EQ(WriteReport(received.report, nowhere), WriteReport(sent.report, nowhere));
  EXPECT_EQ(received.link_parts.weights.data.view(), sent.link_parts.weights.data.view());
  EXPECT_EQ(received.kernels.back().key.parts, sent.kernels.back().key.parts);
  EXPECT_THROW(DecodePlain<CompilerResult>(bytes.substr(0, bytes.size() - 1)), Error);
}

}  // namespace
}  // namespace ingot::test
