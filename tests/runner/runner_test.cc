#include "devices/load/load.h"

#include <gmock/gmock.h>

#include "support/diagnostic.h"
#include "tests/runner/scripted_model.h"

namespace ingot {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

// It overwrites its input, as compiled models may.
constexpr char kAccumulate[] = "*state += x[0]; y[0] = *state; y[1] = x[1] * 1.5f; x[0] = -99;";

struct EmulatedCore {
  const char* name;
  const char* cflags;
};
void PrintTo(const EmulatedCore& core, std::ostream* out) { *out << core.name; }

constexpr EmulatedCore kCortexM0{"cortex-m0plus", R"("-mcpu=cortex-m0plus")"};
constexpr EmulatedCore kCortexM4{"cortex-m4", R"("-mcpu=cortex-m4", "-mfloat-abi=hard")"};
constexpr EmulatedCore kRiscv{"rv32imac", R"("-march=rv32imac", "-mabi=ilp32")"};

std::unique_ptr<Runner> LoadScript(std::string_view body, EmulatedCore core = {"c", ""},
                                   const RunnerOptions& options = {}) {
  const TempDir folder;
  return LoadRunner({WriteScriptedModel(folder.path(), body, core.name, core.cflags)}, options);
}

class Microcontroller : public testing::TestWithParam<EmulatedCore> {};

TEST_P(Microcontroller, RunsAndCountsInstructionsExactly) {
  const auto runner = LoadScript(
      fmt::format("{} LAYER(0); if (x[1] == 4) __asm__ volatile(\".rept 41\\n nop\\n .endr\"); "
                  "else __asm__ volatile(\"nop\"); LAYER(1);",
                  kAccumulate),
      GetParam(), {.optimization = "-O0", .profile = true});
  runner->SetInput("x", IntPair(5, 4));
  const RunCost cost = runner->Run(3);
  EXPECT_THAT(runner->outputs(), ElementsAre(IntPair(15, 6)));
  EXPECT_EQ(cost.unit, CostUnit::kInstructions);
  EXPECT_THAT(cost.runs, testing::Each(cost.runs[0]));

  runner->SetInput(0, IntPair(1, 8));
  // The longer branch also jumps over the shorter one.
  EXPECT_EQ(cost.layers[1] - runner->Run().layers[1], 41);
}

INSTANTIATE_TEST_SUITE_P(
    Qemu, Microcontroller,
    testing::Values(kCortexM0, EmulatedCore{"cortex-m3", R"("-mcpu=cortex-m3")"}, kCortexM4,
                    EmulatedCore{"cortex-m7", R"("-mcpu=cortex-m7", "-mfloat-abi=hard")"},
                    EmulatedCore{"cortex-m33", R"("-mcpu=cortex-m33", "-mfloat-abi=hard")"},
                    EmulatedCore{"cortex-m55", R"("-mcpu=cortex-m55", "-mfloat-abi=hard")"},
                    kRiscv));

TEST(Runner, KeepsInputsAndStateUntilReset) {
  for (const EmulatedCore core : {EmulatedCore{"c", ""}, EmulatedCore{"aarch64", ""}}) {
    const auto runner = LoadScript(kAccumulate, core);
    EXPECT_THAT(runner->Infer({IntPair(5, 2)}), ElementsAre(IntPair(5, 3)));
    EXPECT_EQ(runner->Run(2).runs.size(), 2);
    EXPECT_THAT(runner->outputs(), ElementsAre(IntPair(15, 3)));
    runner->Reset();
    runner->Run();
    EXPECT_THAT(runner->outputs(), ElementsAre(IntPair(5, 3)));
  }
}

TEST(Runner, RunsFirmwareSourcesOnTheHostAndBuildsThemWithClang) {
  for (const RunnerOptions& options : {RunnerOptions{.device = "host"}, {.compiler = "clang-19"}}) {
    for (const EmulatedCore core : {kCortexM4, kRiscv}) {
      EXPECT_THAT(LoadScript(kAccumulate, core, options)->Infer({IntPair(1, 2)}),
                  ElementsAre(IntPair(1, 3)));
    }
  }
}

TEST(Runner, RefusesMissingAndMistypedInputs) {
  const auto runner = LoadScript("");
  EXPECT_THAT([&] { runner->Run(); }, ThrowsMessage<Error>("input 'x' (int32[2]) has no value"));
  EXPECT_THAT([&] { runner->SetInput("z", IntPair(0, 0)); },
              ThrowsMessage<Error>("the model has no input 'z'"));
  EXPECT_THAT([&] { runner->SetInput(0, Tensor::Zeros({DType::kF32, {2}})); },
              ThrowsMessage<Error>("input 'x' is int32[2], not float32[2]"));
}

constexpr char kMisbehave[] = R"(
  if (x[0] == 1) ((char*)arena)[66] = 0;
  if (x[0] == 2) return -7;
  if (x[0] == 3) __builtin_trap();
  while (x[0] == 4) {}
  y[0] = y[1] = 9;)";

TEST(Runner, ExplainsMisbehaviourAndRecovers) {
  for (const EmulatedCore core : {EmulatedCore{"c", ""}, kCortexM4, kRiscv}) {
    SCOPED_TRACE(core.name);
    const auto runner = LoadScript(kMisbehave, core, {.timeout = std::chrono::seconds(1)});
    const auto run = [&](int x) { return [&, x] { runner->Infer({IntPair(x, 0)}); }; };
    EXPECT_THAT(run(1), ThrowsMessage<Error>(HasSubstr("wrote 3 bytes past its arena")));
    EXPECT_THAT(run(2), ThrowsMessage<Error>(HasSubstr("run function returned -7")));
    EXPECT_THAT(run(3), ThrowsMessage<Error>(HasSubstr(*core.cflags ? "in net_run" : "signal")));
    if (*core.cflags == 0) {
      EXPECT_THAT(run(4), ThrowsMessage<Error>(HasSubstr("did not finish within 1 s")));
    }
    EXPECT_THAT(runner->Infer({IntPair(0, 0)}), ElementsAre(IntPair(9, 9)));
  }
}

TEST(Runner, FaultsOnUnalignedAccessAsACortexM0Does) {
  const auto runner = LoadScript("y[0] = *(volatile int32_t*)((char*)arena + x[0]);", kCortexM0);
  runner->Infer({IntPair(4, 0)});
  EXPECT_THAT([&] { runner->Infer({IntPair(1, 0)}); }, ThrowsMessage<Error>(HasSubstr("faulted")));
}

TEST(Runner, SanitizersCatchAReadOneBytePastTheArena) {
  const auto runner = LoadScript("y[0] = ((char*)arena)[x[0]];", {"c", ""}, {.sanitize = true});
  runner->Infer({IntPair(63, 0)});
  runner->Reset();
  try {
    runner->Infer({IntPair(64, 0)});
    ADD_FAILURE() << "the read went unnoticed";
  } catch (const Error& error) {
    EXPECT_THAT(error.diagnostic().notes, Contains(HasSubstr("AddressSanitizer")));
  }
}

TEST(Runner, ShowsTheCompilersMessages) {
  try {
    LoadScript("int idle;", {"c", ""}, {.flags = {"-Wall", "-Werror"}});
    ADD_FAILURE() << "the warning was not fatal";
  } catch (const Error& error) {
    EXPECT_THAT(error.diagnostic().notes, Contains(AllOf(HasSubstr("unused"), HasSubstr("idle"))));
  }
}

TEST(Runner, HoldsManyModelsInOneProgram) {
  const TempDir folder;
  const auto runner =
      LoadRunner({WriteScriptedModel(folder.path(), "y[0] = y[1] = 1;", "c", "", "a"),
                  WriteScriptedModel(folder.path(), "y[0] = y[1] = 2;", "c", "", "b")},
                 {});
  for (const int index : {1, 0}) {
    runner->Select(index);
    EXPECT_THAT(runner->Infer({IntPair(0, 0)}), ElementsAre(IntPair(index + 1, index + 1)));
  }
}

}  // namespace
}  // namespace ingot
