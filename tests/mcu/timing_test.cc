#include "support/timing.h"

#include <gmock/gmock.h>

#include "passes/ir/fixed_point.h"
#include "passes/ir/windows.h"
#include "support/diagnostic.h"
#include "tests/mcu/devices.h"

namespace ingot::test {
namespace {

int CyclesOfLines(const CoreTiming& core, std::initializer_list<std::string_view> lines) {
  Pipeline pipeline(core);
  int cycles = 0;
  for (const std::string_view line : lines) {
    const size_t space = line.find(' ');
    cycles += pipeline.Issue(Instruction::Parse(line.substr(0, space), line.substr(space)));
  }
  return cycles;
}

TEST(PipelineModel, OverlapsTheLoadsOfACortexM4UnlessOneFeedsTheNext) {
  EXPECT_EQ(CyclesOfLines(kCortexM4Timing, {"ldr r0, [r1]", "ldr r2, [r1, #4]", "ldrb r3, [r1]"}),
            4);
  EXPECT_EQ(CyclesOfLines(kCortexM4Timing, {"ldr r0, [r1]", "ldr r2, [r0]"}), 4);
  EXPECT_EQ(CyclesOfLines(kCortexM0Timing, {"ldr r0, [r1]", "ldr r2, [r1, #4]"}), 4);
  EXPECT_EQ(CyclesOfLines(kCortexM4Timing, {"push {r4-r11, lr}", "vpush {d8-d9}"}), 15);
  EXPECT_EQ(CyclesOfLines(kCortexM4Timing, {"vfma.f32 s0, s1, s2", "sdiv r0, r1, r2"}), 10);
}

TEST(PipelineModel, PairsALoadWithAMultiplyOnACortexM7) {
  EXPECT_EQ(CyclesOfLines(kCortexM7Timing, {"smlad r0, r1, r2, r0", "ldr r3, [r4]",
                                            "smlad r0, r1, r2, r0", "ldr r5, [r4]"}),
            2);
  EXPECT_EQ(CyclesOfLines(kCortexM7Timing, {"smlad r0, r1, r2, r0", "smlad r3, r1, r2, r3"}), 2);
  EXPECT_EQ(CyclesOfLines(kCortexM7Timing, {"ldr r0, [r1]", "adds r2, r0, #1"}), 3);
}

TEST(PipelineModel, OverlapsTheBeatsOfVectorsInDifferentUnits) {
  constexpr std::string_view kLoad = "vldrb.u8 q0, [r1]", kDot = "vmladava.s8 r0, q1, q2";
  EXPECT_EQ(CyclesOfLines(kCortexM55Timing, {kLoad, kDot, kLoad, kDot}), 4);
  EXPECT_EQ(CyclesOfLines(kCortexM55Timing, {kDot, kDot, kDot, kDot}), 7);
}

// A 3x3, a depthwise and a pointwise layer, and a pool.
Model TimedNetwork() {
  Random random(2);
  Builder b;
  Value x = b.Input({DType::kI8, {1, 12, 12, 16}});
  for (int i = 0; i < 3; ++i) {
    op::QConv conv = {.window = Window::Of(i < 2 ? Shape{3, 3} : Shape{1, 1}),
                      .groups = i == 1 ? 24 : 1};
    PadToSame(conv.window, x.shape());
    conv.values = {
        .bias = std::vector<int64_t>(24),
        .output = {.rescales = {RescaleOf(0.002)}, .zero_point = -128, .min = -128, .max = 127}};
    const Shape filters = {24, conv.window.size[0], conv.window.size[1], x.dim(3) / conv.groups};
    x = AddWindowed(conv, {x, b.Const(random.Values({DType::kI8, filters}, -127, 127))});
  }
  return ModelOf(b, {Pool(x, Window::Of({2, 2}), Combine::kMax)});
}

TEST(CycleEstimates, AgreeWithTheTraceAndGrowWithWaitStates) {
  std::vector<double> traced;
  for (const char* target : {"cortex-m4", "nucleo_l4r5zi", "rp2040"}) {
    SCOPED_TRACE(target);
    const Checked checked = ExpectMatchInterpreter(
        {TimedNetwork()},
        {.compiler = {.target = target}, .runner = {.profile = true, .trace = true}})[0];
    traced.push_back(static_cast<double>(checked.cost.cycles));
    EXPECT_GT(checked.cost.cycles, checked.cost.runs[0]);
    EXPECT_NEAR(
        static_cast<double>(checked.result.report.programs[0].cycles_estimate) / traced.back(), 1,
        0.1);
    EXPECT_NEAR(static_cast<double>(checked.layers()[0].cycles_estimate) /
                    static_cast<double>(checked.cost.layer_cycles.at(0)),
                1, 0.1);
  }
  EXPECT_GT(traced[1], 1.08 * traced[0]);
}

ProgramReport TimedBuild(const CompilerOptions& options) {
  MemoryHost host;
  return Compile(TimedNetwork(), options, host).report.programs[0];
}

std::string RefusalOfTimedBuild(const CompilerOptions& options) try {
  TimedBuild(options);
  return "";
} catch (const Error& error) {
  return error.what();
}

TEST(LatencyLimit, TakesFasterKernelsOrSaysWhatItWouldNeed) {
  const int64_t fastest = TimedBuild({.target = "cortex-m4"}).cycles_estimate;
  const int64_t smallest = TimedBuild({.target = "cortex-m4", .goal = Goal::kSize}).cycles_estimate;
  const int64_t between = (fastest + smallest) / 2;
  const int64_t limited =
      TimedBuild({.target = "cortex-m4", .goal = Goal::kSize, .limits = {.cycles = between}})
          .cycles_estimate;
  EXPECT_LE(limited, between);
  EXPECT_GT(limited, fastest);
  EXPECT_THAT(RefusalOfTimedBuild({.target = "nucleo_l4r5zi", .limits = {.microseconds = 1000}}),
              testing::HasSubstr("the limit is 1.00 ms (120,000 cycles)"));
  EXPECT_THAT(RefusalOfTimedBuild({.target = "cortex-m4", .limits = {.microseconds = 1000}}),
              testing::HasSubstr("clock is not known"));
  EXPECT_THAT(RefusalOfTimedBuild({.target = "c", .limits = {.cycles = 1000}}),
              testing::HasSubstr("for microcontrollers"));
}

}  // namespace
}  // namespace ingot::test
