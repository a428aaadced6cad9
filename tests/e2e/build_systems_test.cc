// The examples for CMake and Make, on a model that changes between builds.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "devices/load/load.h"
#include "tests/e2e/models.h"
#include "tests/workspace/workspace.h"

namespace ingot::test {
namespace {

struct BuildSystem {
  std::string name;
  Arguments configure;  // CMake's arguments; none for plain Make.
  std::string build;    // A shell command.
};

void PrintTo(const BuildSystem& system, std::ostream* out) { *out << system.name; }

class BuildSystems : public Workspace, public testing::WithParamInterface<BuildSystem> {
 protected:
  // If the daemon that a cold build starts kept the pipe open, `cat` would never end.
  void Build() {
    const ProcessResult result =
        RunProcess(CommandOf({"bash", "-o", "pipefail", "-c", GetParam().build + " 2>&1 | cat"}),
                   {.timeout = std::chrono::minutes(5)});
    ASSERT_TRUE(result.ok()) << result.output;
  }

  std::string Answer() { return RunTool(CommandOf({At("build/classify"), "input.bin"})); }

  // From the portable target, by another route.
  std::string RightAnswer() {
    Compile(ReadFile(At("shapes/shapes.tflite")), {"-t", "c"});
    const auto runner = LoadRunner(At("out"), "net", {.optimization = "-O0"});
    const Tensor input(runner->model().inputs[0].type, Bytes(ReadFile(At("input.bin"))));
    return fmt::format("scores: {}\n", fmt::join(runner->Infer({input})[0].ToInts(), " "));
  }

  std::map<Path, std::filesystem::file_time_type> ProductTimes() {
    std::map<Path, std::filesystem::file_time_type> times;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(At("build"))) {
      const Path extension = entry.path().extension();
      if (extension == ".o" || extension == ".stamp" || entry.path().filename() == "classify") {
        times[entry] = entry.last_write_time();
      }
    }
    return times;
  }
};

TEST_P(BuildSystems, FollowTheModelWithoutReconfiguringAndThenDoNothing) {
  std::filesystem::copy(SourceFolder() / "examples", At(""),
                        std::filesystem::copy_options::recursive);
  Put("input.bin", RandomFloats({8 * 8 * 3 / 4}, 1).bytes().view());
  Put("shapes/shapes.tflite", WriteSmallCnn({.size = 8, .blocks = 0}));
  if (!GetParam().configure.empty()) {
    RunTool(CommandOf(Arguments{"cmake", "-S", "cmake", "-B", "build"} + GetParam().configure));
  }
  Build();
  std::string answer = Answer();
  EXPECT_EQ(answer, RightAnswer());

  for (const SmallCnn& edit :
       {SmallCnn{.seed = 2, .size = 8, .blocks = 0}, SmallCnn{.size = 8, .blocks = 1}}) {
    Put("shapes/shapes.tflite", WriteSmallCnn(edit));
    Build();
    EXPECT_NE(Answer(), answer);
    answer = Answer();
    EXPECT_EQ(answer, RightAnswer());

    const auto times = ProductTimes();
    Build();
    EXPECT_TRUE(ProductTimes() == times);
  }
}

constexpr char kMakeExample[] = "make -C make -j2 BUILD=../build TARGET=c CFLAGS=-O0 WEIGHTS=";

INSTANTIATE_TEST_SUITE_P(
    Examples, BuildSystems,
    testing::Values(BuildSystem{"NinjaIncbin", {"-GNinja", "-DWEIGHTS=incbin"}, "ninja -C build"},
                    BuildSystem{"NinjaWeightsInC",
                                {"-GNinja", "-DWEIGHTS=c", "-DINGOT_TARGET=cortex-m4"},
                                "ninja -C build"},
                    BuildSystem{"NinjaPrebuilt",
                                {"-GNinja", "-DPREBUILT=ON", "-DINGOT_TARGET=c"},
                                "ninja -C build"},
                    BuildSystem{"MakefilesIncbin",
                                {"-GUnix Makefiles", "-DWEIGHTS=incbin", "-DINGOT_TARGET=c"},
                                "make -C build -j2"},
                    BuildSystem{"MakeIncbin", {}, kMakeExample + std::string("incbin")},
                    BuildSystem{"MakeWeightsInC", {}, kMakeExample + std::string("c")}),
    testing::PrintToStringParamName());

}  // namespace
}  // namespace ingot::test
