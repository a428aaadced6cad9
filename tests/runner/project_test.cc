#include "devices/project/project.h"

#include <gmock/gmock.h>

#include <sstream>

#include "devices/microtvm/firmware_runner.h"
#include "devices/project/template.h"
#include "support/diagnostic.h"
#include "support/process.h"
#include "tests/runner/scripted_model.h"
#include "tests/runner/stand_ins.h"

namespace ingot {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;
using testing::ThrowsMessage;

constexpr char kSumAndCount[] =
    "y[0] = (x[0] + x[1]) * 1.0f; LAYER(0); y[1] = --*state; x[0] = 0; LAYER(1);";
constexpr char kM7Flags[] = R"("-mcpu=cortex-m7", "-mfloat-abi=hard")";

class Projects : public testing::Test {
 protected:
  std::shared_ptr<Project> Create(const ProjectTemplate& from, ProjectOptions options,
                                  std::string_view cflags = "", const char* body = kSumAndCount) {
    const char* target = cflags.empty() ? "c" : "cortex-m4";
    from.Generate(folder_, {.models = {WriteScriptedModel(temp_ / "out", body, target, cflags)},
                            .options = std::move(options),
                            .sample_inputs = {{0, IntPair(4, 7)}}});
    return OpenProject(folder_);
  }

  // The firmware as a process that a stand-in for a vendor's tools built.
  std::vector<Tensor> InferWith(const std::string& program) {
    const Command command{.argv = {folder_ / program}};
    return ConnectToFirmware({OpenProject(folder_)->firmware().model},
                             {.open = [&] { return std::make_unique<Process>(command); }}, {})
        ->Infer({IntPair(4, 7)});
  }

  const TempDir temp_;
  const Path folder_ = temp_ / "my firmware";
  const ProjectTemplate bare_ = ProjectTemplate::BuiltIn("bare");
};

class Boards : public Projects,
               public testing::WithParamInterface<std::pair<const char*, const char*>> {};

TEST_P(Boards, HostDrivenFirmwareServesRuns) {
  const auto project = Create(bare_, {{"board", GetParam().first}}, GetParam().second);
  project->Build();
  project->Flash();
  const auto runner = ConnectToProject(project, {.profile = true});
  runner->SetInput("x", IntPair(4, 7));
  EXPECT_EQ(runner->Run(2).layers.size(), 2);
  EXPECT_THAT(runner->outputs(), ElementsAre(IntPair(11, -2)));
  runner->Reset();
  EXPECT_THAT(runner->Infer({IntPair(-1, -1)}), ElementsAre(IntPair(-2, -1)));
}

INSTANTIATE_TEST_SUITE_P(
    Bare, Boards,
    testing::Values(std::pair("host", ""), std::pair("mps2_an385", R"("-mcpu=cortex-m0plus")"),
                    std::pair("mps2_an386", R"("-mcpu=cortex-m4", "-mfloat-abi=hard")"),
                    std::pair("mps2_an500", kM7Flags),
                    std::pair("mps2_an521", R"("-mcpu=cortex-m33", "-mfloat-abi=hard")"),
                    std::pair("mps3_an547", R"("-mcpu=cortex-m55", "-mfloat-abi=hard")")),
    [](const auto& board) { return board.param.first; });

TEST_F(Projects, StandaloneFirmwareNeedsNoHost) {
  const auto project =
      Create(bare_, {{"board", "mps2_an500"}, {"project_type", "standalone"}}, kM7Flags);
  project->Build();
  EXPECT_THAT(ReadStandaloneReport(*project), StartsWith("model net\noutput 0: 11 -1\nstatus 0"));
  EXPECT_THROW(ConnectToProject(project), Error);
}

TEST_F(Projects, AFaultOnTheBoardIsAnErrorNotAHang) {
  const auto project = Create(bare_, {{"board", "mps2_an500"}}, kM7Flags, "__builtin_trap();");
  project->Build();
  EXPECT_THAT([&] { ConnectToProject(project)->Infer({IntPair(0, 0)}); },
              ThrowsMessage<Error>(HasSubstr("the board restarted")));
}

TEST_F(Projects, NucleoFirmwareLiesWithinTheChipsMemories) {
  Create(bare_, {{"board", "nucleo_f746zg"}}, kM7Flags)->Build();
  std::istringstream symbols(
      RunTool({.argv = {"arm-none-eabi-nm", folder_ / "build/firmware.elf"}}));
  std::map<std::string, uint32_t> addresses;
  for (std::string address, kind, name; symbols >> address >> kind >> name;) {
    const uint32_t at = addresses[name] = std::stoul(address, nullptr, 16);
    EXPECT_TRUE(at - 0x08000000 <= 1024 * 1024 || at - 0x20000000 <= 320 * 1024) << name;
  }
  EXPECT_EQ(addresses["vectors"], 0x08000000);
  EXPECT_EQ(addresses["stack_top"], 0x20002000);
}

TEST_F(Projects, ZephyrAndArduinoProjectsRunOnStandIns) {
  const ScopedVariable path = UseStandIns();
  Create(ProjectTemplate::BuiltIn("zephyr"), {{"board", "nucleo_f746zg"}}, kM7Flags,
         "y[0] = x[0] + x[1]; y[1] = *state;")
      ->Build();
  EXPECT_THAT(InferWith("build/app"), ElementsAre(IntPair(11, 0)));
  remove_all(folder_);
  Create(ProjectTemplate::BuiltIn("arduino"), {{"board", "teensy41"}}, kM7Flags)->Build();
  EXPECT_THAT(InferWith("build/sketch"), ElementsAre(IntPair(11, -1)));
}

TEST_F(Projects, ABoardIsAddedAsData) {
  bare_.Export(temp_ / "mine");
  std::string manifest = ReadFile(temp_ / "mine/template.json");
  manifest.insert(manifest.find("\"host\": {"), R"("tiny": {"target": "cortex-m7",
      "variables": {"ram_bytes": "2K", "stack_bytes": "1K"}},)");
  WriteFile(temp_ / "mine/template.json", manifest);
  const auto project =
      Create(ProjectTemplate::FromFolder(temp_ / "mine"), {{"board", "tiny"}}, kM7Flags);
  try {
    project->Build();
    ADD_FAILURE() << "the firmware cannot fit";
  } catch (const Error& error) {
    EXPECT_THAT(error.diagnostic().notes, testing::Contains(HasSubstr("region `RAM' overflowed")));
  }
}

TEST_F(Projects, CreatingAgainLosesNoEdit) {
  const ProjectOptions standalone = {{"project_type", "standalone"}};
  Create(bare_, standalone);
  const Path application = folder_ / "firmware/ingot_application.c";
  WriteFile(application, "mine");
  Create(bare_, standalone, "", "y[0] = 5;");
  EXPECT_EQ(ReadFile(application), "mine");
  EXPECT_THAT(ReadFile(folder_ / "model/net.c"), HasSubstr("y[0] = 5;"));

  EXPECT_THAT([&] { Create(bare_, {}); }, ThrowsMessage<Error>(HasSubstr("was edited")));
  EXPECT_THAT(ReadFile(folder_ / "model/net.c"), HasSubstr("y[0] = 5;"));
  remove(application);
  Create(bare_, {});
  EXPECT_FALSE(exists(folder_ / "firmware/ingot_print.c"));
}

TEST_F(Projects, MistakesAreNamed) {
  const auto refused = [&](const ProjectOptions& options, const char* message) {
    EXPECT_THAT([&] { Create(bare_, options); }, ThrowsMessage<Error>(HasSubstr(message)));
  };
  refused({{"board", "uno"}}, "has no board 'uno'");
  refused({{"board", "mps2_an500"}}, "not for this board");
  refused({{"colour", "red"}}, "no project option 'colour'");
  refused({{"serial_number", "1; exit"}}, "no value for the option");
  EXPECT_THAT([&] { ConnectToProject(Create(bare_, {})); },
              ThrowsMessage<Error>(HasSubstr("cannot find the program")));
  remove(folder_ / kProjectManifest);
  refused({}, "already in use");
}

}  // namespace
}  // namespace ingot
