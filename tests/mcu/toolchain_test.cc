// Firmware builds the generated C with flags of its own. None may change an answer.

#include "support/toolchain.h"
#include "passes/ir/fixed_point.h"
#include "passes/ir/windows.h"
#include "support/diagnostic.h"
#include "support/process.h"
#include "tests/mcu/devices.h"

namespace ingot::test {
namespace {

// What instrumented code calls, and the harness does not have.
constexpr std::string_view kInstrumentationHooks = R"(
#define HOOK __attribute__((weak, used, no_instrument_function, no_profile_instrument_function))
__attribute__((weak, used)) void* __stack_chk_guard = (void*)0x5ca1ab1e;
HOOK void __stack_chk_fail(void) { __builtin_trap(); }
HOOK void __cyg_profile_func_enter(void* f, void* caller) { (void)f, (void)caller; }
HOOK void __cyg_profile_func_exit(void* f, void* caller) { (void)f, (void)caller; }
__asm__(".irp name, __gcov_init, __gcov_exit, __gcov_merge_add\n"
        ".ifndef \\name\n.weak \\name\n.thumb_set \\name, __cyg_profile_func_exit\n.endif\n.endr");
)";

// A gathered, a depthwise and a direct layer.
Model SeparableBlock() {
  Random random(11);
  Builder b;
  Value x = b.Input({DType::kI8, {1, 5, 6, 3}});
  for (int i = 0; i < 3; ++i) {
    op::QConv conv = {.window = Window::Of(i < 2 ? Shape{3, 3} : Shape{1, 1}),
                      .groups = i == 1 ? 8 : 1,
                      .result = DType::kI8};
    PadToSame(conv.window, x.shape());
    conv.values = {.input_zero = 3,
                   .bias = std::vector<int64_t>(8, 100),
                   .output = {.rescales = {RescaleOf(0.003)}, .min = -128, .max = 127}};
    const Shape filters = {8, conv.window.size[0], conv.window.size[1], x.dim(3) / conv.groups};
    x = AddWindowed(conv, {x, b.Const(random.Values({DType::kI8, filters}, -127, 127))});
  }
  return ModelOf(b, {x});
}

const std::vector<Device>& FirmwareBuilds() {
  const std::vector<std::string> guarded = {"-fstack-protector-all", "-finstrument-functions",
                                            "-fno-omit-frame-pointer"};
  static const std::vector<Device> kBuilds = {
      {"M4Guarded", "cortex-m4", {.flags = guarded}},
      {"M4Coverage", "cortex-m4", {.optimization = "-Og", .flags = {"--coverage"}}},
      {"M4WholeProgram",
       "cortex-m4",
       {.flags = {"-flto", "-flto-partition=max", "-fipa-ra", "-mlong-calls"}}},
      {"M4Aligned", "cortex-m4", {.flags = {"-mno-unaligned-access", "-fsigned-char"}}},
      {"M0plusGuarded", "cortex-m0plus", {.optimization = "-Os", .flags = guarded}},
      {"M55ClangGuarded", "cortex-m55", {.compiler = "clang", .flags = guarded}},
      {"M33ClangNoAssembly", "cortex-m33", {.compiler = "clang", .flags = {"-DINGOT_NO_ASSEMBLY"}}},
  };
  return kBuilds;
}

using FirmwareFlags = testing::TestWithParam<Device>;

// Two copies of the model define each routine twice in one program.
TEST_P(FirmwareFlags, LeaveTheAnswersAlone) {
  const TempDir folder;
  WriteFile(folder.path() / "hooks.h", kInstrumentationHooks);
  RunnerOptions runner = GetParam().runner;
  runner.flags.insert(runner.flags.end(), {"-include", folder.path() / "hooks.h"});
  ExpectMatchInterpreter({SeparableBlock(), SeparableBlock()},
                         {.compiler = {.target = GetParam().target}, .runner = runner});
}

INSTANTIATE_TEST_SUITE_P(Builds, FirmwareFlags, testing::ValuesIn(FirmwareBuilds()), DeviceLabel);

TEST(EitherCompiler, BuildsTheAssembly) {
  for (const char* compiler : {"", "clang"}) {
    const auto instructions = [&](const std::string& flag) {
      const Check check = {.compiler = {.target = "cortex-m55"},
                           .runner = {.compiler = compiler, .flags = {flag}}};
      return ExpectMatchInterpreter({SeparableBlock()}, check)[0].cost.runs[0];
    };
    EXPECT_LT(2 * instructions("-g"), instructions("-DINGOT_NO_ASSEMBLY")) << compiler;
  }
}

TEST(SixteenBitInt, StopsTheBuild) {
  MemoryHost host;
  Compile(SeparableBlock(), {.name = "net", .target = "c"}, host);
  const TempDir folder;
  host.SaveTo(folder.path());
  WriteFile(folder.path() / "math.h", "");
  WriteFile(folder.path() / "string.h", "");
  try {
    RunTool({.argv = {FindToolchain("c", "clang").compiler, "--target=msp430", "-ffreestanding",
                      "-I.", "-E", "net_kernels.c"},
             .directory = folder.path()});
    ADD_FAILURE() << "it was built";
  } catch (const Error& error) {
    EXPECT_NE(fmt::format("{}", fmt::join(error.diagnostic().notes, "\n")).find("32 bits"),
              std::string::npos);
  }
}

}  // namespace
}  // namespace ingot::test
