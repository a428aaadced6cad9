#include "tests/compiler/c_api.h"

namespace ingot::test {
namespace {

constexpr std::string_view kRefusesItsWeights = R"(
    #include "net.h"
    alignas(NET_ARENA_ALIGN) char arena[NET_ARENA_BYTES];
    int main() { CHECK(net_init(arena) == NET_ERROR_WEIGHTS && net_run(arena) == NET_ERROR_WEIGHTS); })";

TEST_F(CApi, TheWeightsFileOfAnotherTrainingNeverRuns) {
  Add(SmallPerceptron(1), {.name = "net", .api = {.weights = WeightsForm::kIncbin}});
  const std::string stale = ReadFile(folder_ / "net_weights.bin");
  Add(SmallPerceptron(2), {.name = "net", .api = {.weights = WeightsForm::kIncbin}});
  WriteFile(folder_ / "net_weights.bin", stale);
  ExpectSucceeds(kRefusesItsWeights);
}

TEST_F(CApi, TheWeightsOfAnotherArchitectureNeverRun) {
  Add(SmallPerceptron(1, /*width=*/80), {.name = "net"});
  const std::string stale = ReadFile(folder_ / "net_weights.c");
  Add(SmallPerceptron(1), {.name = "net"});
  WriteFile(folder_ / "net_weights.c", stale);
  ExpectSucceeds(kRefusesItsWeights);
}

TEST_F(CApi, TheSelfTestCatchesAnyOneDamagedPage) {
  Add(SmallPerceptron(1), {.name = "net", .api = {.self_test = true}});
  // Without `const`, the weights are writable.
  std::string source = ReadFile(folder_ / "net_weights.c");
  WriteFile(folder_ / "net_weights.c", source.insert(source.find("extern"), "#define const\n"));
  const auto report = nlohmann::json::parse(ReadFile(folder_ / "net.json"));
  ExpectSucceeds(fmt::format("constexpr int kBytes = {};\n", report["weight_bytes"].get<int>()) +
                 R"(
    #include "net.h"
    extern "C" unsigned char net_weights[];
    alignas(NET_ARENA_ALIGN) char arena[NET_ARENA_BYTES];
    unsigned char good[kBytes];
    bool Passes() { return net_init(arena) == NET_OK && net_self_test(arena) == NET_OK; }
    int main() {
      memcpy(good, net_weights, kBytes);
      for (int fill = 0; fill < 256; fill += 255) {
        for (int start = 0; start < kBytes; start += 512) {
          memset(net_weights + start, fill, kBytes - start < 512 ? kBytes - start : 512);
          CHECK(!Passes());
          memcpy(net_weights, good, kBytes);
        }
        memset(net_weights, fill, kBytes);
        CHECK(!Passes() && net_self_test(arena) == NET_ERROR_SELF_TEST);
        memcpy(net_weights, good, kBytes);
      }
      CHECK(Passes());
      net_weights[100] ^= 1;
      CHECK(net_self_test(arena) == NET_ERROR_SELF_TEST);
    })");
}

TEST_F(CApi, IncludedWeightsAssembleForMacOsAndWindows) {
  Add(SmallPerceptron(1), {.name = "net", .api = {.weights = WeightsForm::kIncbin}});
  const std::string weights = ReadFile(folder_ / "net_weights.bin");
  for (const auto& [triple, symbol] :
       std::map<std::string, std::string>{{"arm64-apple-macos11", "_net_weights"},
                                          {"x86_64-apple-macos11", "_net_weights"},
                                          {"x86_64-w64-windows-gnu", "net_weights"},
                                          {"i686-w64-windows-gnu", "_net_weights"},
                                          {"x86_64-pc-windows-msvc", "net_weights"},
                                          {"aarch64-linux-android", "net_weights"}}) {
    const ProcessResult result =
        RunProcess({.argv = {"clang-19", "--target=" + triple, "-ffreestanding", "-Werror", "-I",
                             folder_.path(), "-c", folder_ / "net_weights.c", "-o", "-"}});
    EXPECT_TRUE(result.ok()) << triple << result.log;
    EXPECT_NE(result.output.find(weights), std::string::npos) << triple;
    EXPECT_NE(result.output.find(symbol), std::string::npos) << triple;
  }
}

}  // namespace
}  // namespace ingot::test
