// --emit lib.

#include <gmock/gmock.h>

#include <future>
#include <sstream>

#include "devices/load/load.h"
#include "support/diagnostic.h"
#include "support/toolchain.h"
#include "tests/e2e/models.h"
#include "tests/workspace/workspace.h"

namespace ingot::test {
namespace {

using testing::HasSubstr;

class Library : public Workspace {
 protected:
  // A daemon whose only C compiler is GatedCompiler.
  Arguments UseGatedCompiler() {
    const Path compiler = PutScript("gated-cc", GatedCompiler(At("hold"), At("runs")));
    daemon_ = StartDaemon("shared", {"--toolchain", "gated=" + compiler.string()});
    return {"--emit", "lib", "-t", "c", "--server", daemon_->address()};
  }

  // Runs the output folder's library, and its sources, and expects the same answer.
  void ExpectLibraryMatchesSources(const std::string& device) {
    const CompiledModel sources = CompiledModel::Load(At("out"), "net");
    CompiledModel library = sources;
    library.sources.clear();
    library.ldflags.insert(library.ldflags.begin(), At("out/libnet.a"));
    // Such as one about an executable stack. Bare-metal images have warnings of their own.
    if (device == "host") library.ldflags.emplace_back("-Wl,--fatal-warnings");
    const TensorType& type = sources.inputs[0].type;
    const Tensor input(type, RandomFloats({type.bytes()}, 1).bytes().Slice(0, type.bytes()));
    EXPECT_EQ(LoadRunner({library}, {.device = device})->Infer({input}),
              LoadRunner({sources}, {.device = device, .optimization = "-O1"})->Infer({input}));
  }

  std::unique_ptr<TestDaemon> daemon_;
};

TEST_F(Library, GivesTheSourcesAnswerOnEveryArchitectureAndExportsOnlyItsName) {
  const std::pair<std::string, std::string> targets[] = {
      {"host", "host"}, {"cortex-m4", "qemu"}, {"rv32imac", "qemu"}, {"aarch64", "qemu"}};
  for (const auto& [target, device] : targets) {
    SCOPED_TRACE(target);
    Compile(WriteSmallCnn({.size = 8, .blocks = 0}), {"--emit", "lib", "-t", target});
    ExpectLibraryMatchesSources(device);
    std::istringstream symbols(
        RunTool(CommandOf({FindToolchain(target).Tool("nm"), "-j", "--extern-only",
                           "--defined-only", "out/libnet.a"})));
    int count = 0;
    for (std::string symbol; symbols >> symbol; ++count)
      EXPECT_TRUE(symbol.starts_with("net_")) << symbol;
    EXPECT_GT(count, 8);
  }
}

TEST_F(Library, NewWeightsStartNoCompilerAndANewNameOnlyOne) {
  const Arguments flags = UseGatedCompiler();
  const Reply cold = Compile(WriteSmallCnn({.blocks = 1}), flags);
  const int runs = CountLines(At("runs"));
  EXPECT_EQ(runs, cold.json["objects"]["compiled"].get<int>() + 1);

  EXPECT_EQ(Compile(WriteSmallCnn({.seed = 2, .blocks = 1}), flags).json["objects"]["compiled"], 0);
  EXPECT_EQ(CountLines(At("runs")), runs);
  EXPECT_EQ(Snapshot(At("out")), ColdBuild(flags));
  ExpectLibraryMatchesSources("host");

  Compile(WriteSmallCnn({.blocks = 1}), flags + Arguments{"--name", "renamed"});
  EXPECT_EQ(CountLines(At("runs")), runs + 1);
}

TEST_F(Library, OnlyThinKernelsShareACompilerAndTheyGiveTheBytesOfOneEach) {
  const Path compiler =
      PutScript("arm-none-eabi-gcc",
                GatedCompiler(At("hold"), At("runs"), FindToolchain("cortex-m4").compiler));
  for (const bool quantized : {true, false}) {
    SCOPED_TRACE(quantized);
    const auto build = [&](const std::string& jobs) {
      Put("runs", "");
      const auto daemon = StartDaemon(fmt::format("{}{}", quantized, jobs),
                                      {"--toolchain", "a=" + compiler.string(), "--jobs", jobs});
      return Compile(WriteSmallCnn({.size = 12, .blocks = 1, .quantized = quantized}),
                     {"--emit", "lib", "-t", "cortex-m4", "--server", daemon->address()});
    };
    const int files = build("64").json["objects"]["compiled"].get<int>() + 1;
    EXPECT_EQ(CountLines(At("runs")), files);
    const auto apart = Snapshot(At("out"));
    build("1");
    // Three convolutions and the dense layer are assembly. Float kernels are nests of loops in C.
    EXPECT_EQ(CountLines(At("runs")), quantized ? files - 3 : files);
    EXPECT_EQ(Snapshot(At("out")), apart);
  }
}

TEST_F(Library, ObjectsThatCannotBeCutApartAreCompiledOneByOne) {
  const Path compiler = PutScript("arm-none-eabi-gcc", "exec arm-none-eabi-gcc -g \"$@\"\n");
  const auto daemon =
      StartDaemon("shared", {"--toolchain", "debug=" + compiler.string(), "--jobs", "1"});
  Compile(WriteSmallCnn({.size = 8, .blocks = 0}),
          {"--emit", "lib", "-t", "cortex-m4", "--server", daemon->address()});
  ExpectLibraryMatchesSources("qemu");
  EXPECT_THAT(RunTool(CommandOf({"arm-none-eabi-nm", "--line-numbers", "out/libnet.a"})),
              testing::ContainsRegex("T net_mcu_conv_[0-9a-f]+\t[^\n]*ingot.c:"));
}

TEST_F(Library, ATightLimitMeasuresEqualCandidatesInOneCompiler) {
  const Arguments flags = {"--emit", "lib", "-t", "cortex-m4"};
  const int64_t bytes = Compile(WriteSmallCnn({.blocks = 1}), flags).json.at("flash_bytes");
  const auto daemon = StartDaemon("one", {"--jobs", "1"});
  const Reply tight = Compile(
      WriteSmallCnn({.blocks = 1}),
      flags + Arguments{"--flash-limit", std::to_string(bytes - 8), "--server", daemon->address()});
  EXPECT_LE(tight.json.at("flash_bytes"), bytes - 8);
  EXPECT_EQ(tight.json["objects"]["compiled"], tight.json["objects"]["total"]);
}

TEST_F(Library, KernelsShareOneCopyOfTheRuntimesRoutines) {
  Compile(WriteSmallCnn({.blocks = 2, .first_block_channels = 12}),
          {"--emit", "lib", "-t", "cortex-m4"});
  const std::string symbols = RunTool(CommandOf({"arm-none-eabi-nm", "out/libnet.a"}));
  EXPECT_THAT(symbols, HasSubstr("U net_ingot_depthwise_row\n"));
  const std::string_view definition = "T net_ingot_depthwise_row\n";
  EXPECT_THAT(symbols, HasSubstr(definition));
  EXPECT_EQ(symbols.find(definition), symbols.rfind(definition));
}

TEST_F(Library, ReportsItsExactSizeAndIsHeldToTheFlashLimit) {
  const Arguments flags = {"--emit", "lib", "-t", "cortex-m4"};
  const int64_t bytes =
      Compile(WriteSmallCnn({.size = 8, .blocks = 0}), flags).json.at("flash_bytes");
  const std::string sizes = RunTool(CommandOf({"arm-none-eabi-size", "--totals", "out/libnet.a"}));
  EXPECT_EQ(bytes, std::stoll(sizes.substr(sizes.rfind('\n', sizes.size() - 2))));
  const auto within = [&](int64_t limit) {
    return Ingot(
        Arguments{"compile", "model", "--name", "net", "--flash-limit", std::to_string(limit)} +
        flags);
  };
  EXPECT_EQ(within(bytes).json.at("flash_bytes"), bytes);
  const Reply tight = within(bytes - 8);
  EXPECT_LE(tight.json.at("flash_bytes"), bytes - 8);
  EXPECT_EQ(within(tight.json.at("weight_bytes").get<int64_t>() + 200).code(), "does-not-fit");
}

TEST_F(Library, ConcurrentClientsCompileEachObjectOnce) {
  const Arguments flags = UseGatedCompiler();
  Put("hold", "");
  std::vector<std::future<Reply>> clients;
  for (uint32_t seed = 1; seed <= 3; ++seed) {
    const std::string name = "model" + std::to_string(seed);
    Put(name, TwoLayerModel(8, 8, seed).Serialize());
    clients.push_back(std::async(std::launch::async, [=, this] {
      return Ingot(Arguments{"compile", name, "--name", "net", "-o", name + ".out"} + flags);
    }));
  }
  EXPECT_TRUE(Eventually([&] {
    return Ingot({"daemon", "status", "--server", daemon_->address()}).json["active_calls"] == 3;
  }));
  std::filesystem::remove(At("hold"));
  int objects = 0;
  for (auto& client : clients) objects = client.get().json["objects"]["total"];
  EXPECT_EQ(CountLines(At("runs")), objects + 1);
}

TEST_F(Library, AClientPicksAToolchainByNameAndNeverByPath) {
  const Arguments command = Arguments{"compile", "model", "-o", "out"} + UseGatedCompiler();
  Put("model", TwoLayerModel(4, 4, 1).Serialize());
  EXPECT_EQ(Ingot(command + Arguments{"--toolchain", "gated"}).status, 0);
  for (const std::string& name : {std::string("gcc"), At("gated-cc").string()}) {
    const Reply reply = Ingot(command + Arguments{"--toolchain", name});
    EXPECT_EQ(reply.code(), "invalid-option");
    EXPECT_THAT(reply.log, HasSubstr("it has gated"));
  }
  EXPECT_THAT(Ingot(command + Arguments{"-t", "cortex-m4"}).log,
              HasSubstr("no toolchain for cortex-m4"));
  // A private daemon's owner may name any installed compiler, and still nothing else.
  EXPECT_EQ(Ingot(command + Arguments{"--server", "", "--toolchain", "gcc"}).status, 0);
  EXPECT_EQ(Ingot(command + Arguments{"--server", "", "--toolchain", "true"}).code(),
            "invalid-option");
}

TEST_F(Library, AFailingCompilerIsReportedWithItsWords) {
  const Path compiler = PutScript(
      "cc",
      "case \" $* \" in *' -c ingot.c '*) echo no licence >&2; exit 1; esac\nexec cc \"$@\"\n");
  const auto daemon = StartDaemon("shared", {"--toolchain", "a=" + compiler.string()});
  Put("model", TwoLayerModel(4, 4, 1).Serialize());
  const Reply reply =
      Ingot({"compile", "model", "-o", "out", "--emit", "lib", "--server", daemon->address()});
  EXPECT_EQ(reply.code(), "tool-failed");
  EXPECT_THAT(reply.log, HasSubstr("no licence"));
  EXPECT_FALSE(std::filesystem::exists(At("out")));
}

TEST_F(Library, FollowsTheCompilerAndTheFlagsBehindAWrapper) {
  const Path wrapper = PutScript("my-cc", "exec $(cat " + At("behind").string() + ") \"$@\"\n");
  const auto daemon = StartDaemon("shared", {"--toolchain", "a=" + wrapper.string()});
  const auto library = [&](const std::string& behind) {
    Put("behind", behind);
    Compile(TwoLayerModel(4, 4, 1).Serialize(),
            {"--emit", "lib", "-t", "c", "--server", daemon->address()});
    return ReadFile(At("out/libnet.a"));
  };
  const std::string first = library("gcc");
  EXPECT_THAT(first, testing::Not(HasSubstr("__stack_chk_fail")));
  EXPECT_THAT(library("gcc -fstack-protector-all"), HasSubstr("__stack_chk_fail"));
  EXPECT_THAT(library("clang"), testing::Not(HasSubstr("GCC: ")));
  EXPECT_TRUE(library("gcc") == first);
}

}  // namespace
}  // namespace ingot::test
