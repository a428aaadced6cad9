// Crashes, damage, full disks and other versions cost time, and never a result.

#include <gmock/gmock.h>

#include <csignal>
#include <future>
#include <random>
#include <thread>

#include "support/diagnostic.h"
#include "tests/e2e/models.h"
#include "tests/workspace/workspace.h"

namespace ingot::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

// Its file and its weights are too large for the index, so the store keeps them as files.
std::string FileSizedModel(uint32_t seed) { return TwoLayerModel(512, 256, seed).Serialize(); }

class Robustness : public Workspace {
 protected:
  int DaemonPid() const { return Ingot({"daemon", "status"}).json.at("pid"); }

  void GarbleFilesIn(const Path& folder) const {
    for (const auto& entry : fs::recursive_directory_iterator(At(folder))) {
      if (!entry.is_regular_file()) continue;
      std::string bytes = ReadFile(entry);
      for (size_t i = bytes.size() / 2; i < bytes.size(); i += 1000) bytes[i] ^= 0x55;
      WriteFile(entry, bytes);
    }
  }

  // Makes the private daemon's C compiler wait while the file "hold" exists.
  void GatePrivateCompiler() const {
    const Path compiler = PutScript("gated-cc", GatedCompiler(At("hold"), At("runs")));
    Put("home/.config/ingot/ingotd.toml",
        fmt::format("[toolchain]\ngated = '{}'\n", compiler.string()));
    Put("hold", "");
  }

  // A client that has got as far as the C compiler, and stays there until "hold" is removed.
  std::future<Reply> StartHeldCompile() const {
    GatePrivateCompiler();
    auto client =
        std::async(std::launch::async, [this] { return Compile(FileSizedModel(1), lib_); });
    EXPECT_TRUE(Eventually([&] { return CountLines(At("runs")) > 0; }));
    return client;
  }

  const Arguments plain_ = {"-t", "c", "--weights", "incbin"};
  const Arguments lib_ = plain_ + Arguments{"--emit", "lib"};
};

TEST_F(Robustness, TwentyKillsInMidCompileLoseNothing) {
  const Path compiler = PutScript("gated-cc", GatedCompiler(At("hold"), At("runs")));
  Put("hold", "");  // No library is ever finished, so every kill comes before the end.
  std::mt19937 random(1);
  for (uint32_t round = 0; round < 20; ++round) {
    const auto daemon = StartDaemon("shared", {"--toolchain", "gated=" + compiler.string()});
    const Arguments server = {"--server", daemon->address()};
    // This is the model that the last daemon died on.
    Compile(FileSizedModel(round), plain_ + server);
    const auto earlier = Snapshot(At("out"));
    ASSERT_EQ(earlier, ColdBuild(plain_)) << round;

    Put("model", FileSizedModel(round + 1));
    Process client(CommandOf(Arguments{"ingot", "compile", "model", "--name", "net", "-o", "out"} +
                             lib_ + server + Arguments{"--retry-for", "0"}));
    ASSERT_TRUE(Eventually(
        [&] { return Ingot(Arguments{"daemon", "status"} + server).json["active_calls"] == 1; }));
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 30'000));
    daemon->process().Kill();
    EXPECT_EQ(client.Finish(kNoDeadline).exit_code, 3);
    ASSERT_EQ(Snapshot(At("out")), earlier) << round;
  }
}

TEST_F(Robustness, AClientWhosePrivateDaemonIsKilledStartsAnother) {
  std::future<Reply> client = StartHeldCompile();
  kill(DaemonPid(), SIGKILL);
  fs::remove(At("hold"));
  EXPECT_EQ(client.get().status, 0);
  EXPECT_EQ(Snapshot(At("out")), ColdBuild(lib_));
}

TEST_F(Robustness, EvictionInMidCompileFailsNothing) {
  std::future<Reply> client = StartHeldCompile();
  EXPECT_GT(Ingot({"cache", "gc", "--keep", "0"}).json["removed_entries"], 0);
  fs::remove(At("hold"));
  EXPECT_EQ(client.get().status, 0);
  EXPECT_EQ(Snapshot(At("out")), ColdBuild(lib_));
}

TEST_F(Robustness, DamageInMidCompileFailsNothing) {
  std::future<Reply> client = StartHeldCompile();
  for (const auto& file : fs::directory_iterator(At("cache/store/files")))
    fs::resize_file(file, 10);
  fs::remove(At("hold"));
  EXPECT_EQ(client.get().status, 0);
  EXPECT_EQ(Snapshot(At("out")), ColdBuild(lib_));
}

TEST_F(Robustness, SigtermLetsARunningCompileFinish) {
  std::future<Reply> client = StartHeldCompile();
  kill(DaemonPid(), SIGTERM);
  ASSERT_TRUE(Eventually([&] { return !ReadFile(At("cache/run/daemon.log")).empty(); }));
  fs::remove(At("hold"));
  // A second attempt would have found them in the cache.
  EXPECT_GT(client.get().lowered(), 0);
  EXPECT_TRUE(Eventually([&] { return !fs::exists(At("cache/run/socket")); }));
}

TEST_F(Robustness, ACachedResultWhoseFilesAreDamagedIsMadeAgain) {
  Compile(FileSizedModel(1), plain_);
  const auto right = Snapshot(At("out"));
  GarbleFilesIn("cache/store/files");
  fs::remove_all(At("out"));
  Compile(FileSizedModel(1), plain_);
  EXPECT_EQ(Snapshot(At("out")), right);
  EXPECT_EQ(Ingot({"cache", "stats"}).json["damaged_entries"], 2);

  GarbleFilesIn("cache/store/files");
  EXPECT_EQ(Ingot({"cache", "verify"}).json["removed_entries"], 2);
  EXPECT_EQ(Ingot({"cache", "verify"}).json["removed_entries"], 0);
}

TEST_F(Robustness, AWhollyCorruptedCacheStartsAgain) {
  Compile(FileSizedModel(1), plain_);
  const auto right = Snapshot(At("out"));
  for (const char* part : {"cache/store/index", "cache"}) {
    Ingot({"daemon", "stop"});
    GarbleFilesIn(part);
    fs::remove_all(At("out"));
    EXPECT_THAT(Compile(FileSizedModel(1), plain_).log, testing::Not(HasSubstr("temporary")));
    EXPECT_EQ(Snapshot(At("out")), right);
    EXPECT_EQ(Compile(FileSizedModel(1), plain_).json["result_cached"], true);
  }
}

TEST_F(Robustness, AFullCacheDiskCompilesWithoutStoring) {
  fs::create_directories(At("small"));
  const Arguments on_small_disk = {
      "unshare", "--map-root-user",
      "--mount", "sh",
      "-c",      "mount -t tmpfs -o size=400k none small && exec \"$@\"",
      "sh"};
  if (!RunProcess(CommandOf(on_small_disk + Arguments{"true"})).ok()) {
    GTEST_SKIP() << "this system does not let a test mount a small disk";
  }
  TestDaemon daemon(CommandOf(
      on_small_disk + Arguments{"ingotd", "--cache-dir", "small", "--listen", "127.0.0.1:0"}));
  for (uint32_t seed = 1; seed <= 4; ++seed) {
    // The first kind of model overflows the store's files, and the second its index.
    Compile(seed % 2 ? FileSizedModel(seed) : TwoLayerModel(128 + seed, 256, seed).Serialize(),
            plain_ + Arguments{"--server", daemon.address()});
    EXPECT_EQ(Snapshot(At("out")), ColdBuild(plain_));
  }
  EXPECT_GT(Ingot({"cache", "stats", "--server", daemon.address()}).json["failed_writes"], 0);
}

TEST_F(Robustness, AFullScratchOrOutputDiskIsAClearError) {
  Compile(FileSizedModel(1), plain_);
  const auto earlier = Snapshot(At("out"));
  Put("model", FileSizedModel(2));
  const Arguments limited = {"prlimit", "--fsize=300000"};
  const Arguments compile =
      Arguments{"ingot", "compile", "model", "--name", "net", "-o", "out", "--json"} + plain_;

  const Reply output_full = ReplyOf(CommandOf(limited + compile));
  EXPECT_EQ(output_full.status, 1);
  EXPECT_THAT(output_full.log, HasSubstr("cannot write 'out/net_weights.bin'"));

  TestDaemon daemon(
      CommandOf(limited + Arguments{"ingotd", "--cache-dir", "small", "--listen", "127.0.0.1:0"}));
  const Reply scratch_full = ReplyOf(CommandOf(compile + Arguments{"--server", daemon.address()}));
  EXPECT_EQ(scratch_full.status, 1);
  EXPECT_THAT(scratch_full.log, HasSubstr("cannot write a scratch file"));
  EXPECT_EQ(Snapshot(At("out")), earlier);
  Compile(WriteSmallCnn(), {"--server", daemon.address()});
}

TEST_F(Robustness, ACacheOfANewerFormatIsLeftUntouched) {
  Put("cache/store/FORMAT", "ingot cache 999\n");
  Put("cache/store/index/CURRENT", "of the future");
  const auto before = Snapshot(At("cache/store"));
  EXPECT_THAT(Compile(WriteSmallCnn()).log, HasSubstr("from a newer Ingot"));
  EXPECT_THAT(RunProcess(CommandOf({"ingotd"})).log, HasSubstr("from a newer Ingot"));
  EXPECT_EQ(Snapshot(At("cache/store")), before);
}

TEST_F(Robustness, AnUnusableCacheFolderFallsBackToATemporaryDaemon) {
  Put("cache", "a file where the folder should be");
  fs::create_directories(At("tmp"));
  environment_["TMPDIR"] = At("tmp");
  EXPECT_THAT(Compile(WriteSmallCnn()).log, HasSubstr("temporary cache"));
  EXPECT_TRUE(fs::is_empty(At("tmp")));
}

TEST_F(Robustness, APrivateDaemonOutlivesItsFirstClientsScratchFolder) {
  fs::create_directories(At("sandbox"));
  environment_["TMPDIR"] = At("sandbox");
  Compile(WriteSmallCnn());
  const int first = DaemonPid();
  fs::remove_all(At("sandbox"));
  environment_.erase("TMPDIR");
  Compile(WriteSmallCnn({.size = 8, .blocks = 0}), lib_);
  EXPECT_EQ(DaemonPid(), first);
  EXPECT_EQ(Snapshot(At("out")), ColdBuild(lib_));
}

TEST_F(Robustness, ACacheFolderMayBeDeeperThanASocketAddressAndMayBeDeleted) {
  const Path deep = At(std::string(150, 'd'));
  environment_["INGOT_CACHE_DIR"] = deep;
  Compile(WriteSmallCnn());
  const int first = DaemonPid();
  fs::remove_all(deep);
  EXPECT_EQ(Compile(WriteSmallCnn()).json["result_cached"], false);
  EXPECT_NE(DaemonPid(), first);
  EXPECT_TRUE(Eventually([&] { return !fs::exists(fmt::format("/proc/{}/exe", first)); }));
  EXPECT_EQ(Compile(WriteSmallCnn()).json["result_cached"], true);
}

TEST_F(Robustness, ADaemonOfAnotherBuildIsReplacedUnlessItIsBusy) {
  fs::create_directories(At("other"));
  for (const char* name : {"ingot", "ingotd"})
    fs::copy(BuildFolder() / "bin" / name, At("other") / name);
  const Command other = CommandOf({At("other/ingot"), "targets", "--json"});

  std::future<Reply> client = StartHeldCompile();
  const int first = DaemonPid();
  EXPECT_THAT(ReplyOf(other).log, HasSubstr("another build is busy"));
  EXPECT_EQ(DaemonPid(), first);
  fs::remove(At("hold"));
  client.get();

  ASSERT_TRUE(Eventually([&] { return ReplyOf(other).log.empty(); }));
  EXPECT_EQ(fs::read_symlink(fmt::format("/proc/{}/exe", DaemonPid())), At("other/ingotd"));
}

TEST_F(Robustness, ASecondDaemonTakesNeitherTheSocketNorTheCache) {
  const auto daemon = StartDaemon("shared");
  EXPECT_THAT(RunProcess(CommandOf({"ingotd", "--listen", daemon->address()})).log,
              HasSubstr("another program"));
  EXPECT_THAT(RunProcess(CommandOf({"ingotd", "--cache-dir", "shared"})).log,
              HasSubstr("another daemon"));
  EXPECT_EQ(Ingot({"daemon", "stop", "--server", daemon->address()}).status, 0);
  EXPECT_TRUE(daemon->process().Finish(kNoDeadline).ok());
}

TEST_F(Robustness, ATemporaryDaemonLeavesThePageToThePrivateOne) {
  Put("home/.config/ingot/ingotd.toml", "web = '127.0.0.1:0'\n");
  Compile(TwoLayerModel(4, 4, 1).Serialize(), {"--server", "once"});
}

TEST_F(Robustness, OneInterruptEndsAnEvaluationThatWaitsForItsCompile) {
  GatePrivateCompiler();
  Put("model", TwoLayerModel(4, 4, 1).Serialize());
  Put("samples/a.bin", RandomFloats({4}, 1).bytes().view());
  Command command = CommandOf(Arguments{"ingot", "eval", "model", "--inputs", "samples"} + lib_);
  command.argv = Arguments{"sh", "-c", "echo $$ > pid; exec \"$@\"", "sh"} + command.argv;
  Process client(command);
  ASSERT_TRUE(Eventually([&] { return CountLines(At("runs")) > 0; }));
  kill(std::stoi(ReadFile(At("pid"))), SIGINT);
  EXPECT_EQ(client.Finish(DeadlineAfter(std::chrono::minutes(1))).signal, SIGINT);
  fs::remove(At("hold"));
}

TEST_F(Robustness, TheUsersOwnFilesInTheCacheAndDataFoldersStay) {
  const std::string digest(64, 'a');
  const Arguments own = {
      "store/files/" + digest, "store/index/000001.log", "store/incoming/notes", "run/build",
      "run/daemon.log",        "records/notes",          "tuning/LOG",           "jobs/1/notes"};
  for (const std::string& path : own) Put("cache/" + path, "mine");
  Compile(FileSizedModel(1), plain_);
  EXPECT_EQ(Compile(FileSizedModel(1), plain_).json["result_cached"], true);
  Ingot({"cache", "gc", "--keep", "0"});
  Ingot({"daemon", "stop"});
  const auto daemon = StartDaemon("cache", {"--data-dir", "cache"});
  EXPECT_EQ(Ingot({"daemon", "status", "--server", daemon->address()}).json["data_dir"],
            At("cache/ingot-data").string());
  for (const std::string& path : own) EXPECT_EQ(ReadFile(At("cache/" + path)), "mine") << path;
}

}  // namespace
}  // namespace ingot::test
