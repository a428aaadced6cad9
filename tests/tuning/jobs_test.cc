// Jobs and records through the real daemon and client, on devices whose behaviour the test decides.

#include <gmock/gmock.h>

#include <atomic>
#include <mutex>
#include <random>
#include <set>

#include "daemon/records/record.h"
#include "tests/tuning/simulator/simulated_worker.h"
#include "tests/tuning/tuning_fixture.h"

namespace ingot::test {
namespace {

using testing::HasSubstr;

constexpr int64_t kSlowLayer = 10'000'000;  // Long enough to need few repeats.

// Finds every schedule a fifth faster than the default.
SimulatedDevice Flatterer() {
  return {.counts_instructions = true,
          .cost = [](const std::string& name) { return name == "standard" ? 1000 : 800; }};
}

// Holds a device's loads back, and lets a given number through.
class Turnstile {
 public:
  SimulatedDevice Guarding(SimulatedDevice device) {
    device.load = [this](const auto&) {
      ++arrived_;
      return Eventually([&] { return arrived_ <= allowed_; });
    };
    return device;
  }
  void AllowUpTo(int loads) { allowed_ = loads; }
  void AwaitArrival(int load) const {
    ASSERT_TRUE(Eventually([&] { return arrived_ >= load; }));
  }

 private:
  std::atomic<int> arrived_ = 0;
  std::atomic<int> allowed_ = 0;
};

class Jobs : public TuningWorkspace {
 protected:
  Jobs() { UseDaemon(); }
  ~Jobs() override { turnstile_.AllowUpTo(INT32_MAX); }

  void Lend(SimulatedDevice device) {
    workers_.push_back(std::make_unique<SimulatedWorker>(daemon_->address(), std::move(device)));
    AwaitDevices(workers_.size());
  }

  Reply Tune(const Arguments& flags, const std::string& model = "model") {
    return Ingot(Arguments{"tune", model, "-t", "cortex-m4", "--device", "farm"} + flags);
  }
  nlohmann::json TuneWell(const Arguments& flags, const std::string& model = "model") {
    const Reply reply = Tune(flags, model);
    EXPECT_EQ(reply.status, 0) << reply.log;
    return reply.json.value("job", nlohmann::json());
  }

  Reply Build(const Arguments& flags) {
    return Compile(ReadFile(At("model")), Arguments{"-t", "cortex-m4"} + flags);
  }
  std::map<std::string, std::string> FilesOf(const Arguments& flags) {
    Build(flags);
    return Snapshot(At("out"));
  }

  Turnstile turnstile_;
  std::vector<std::unique_ptr<SimulatedWorker>> workers_;
};

TEST_F(Jobs, NobodysFirmwareChangesUnlessTheyAsk) {
  const auto plain = FilesOf({});
  EXPECT_EQ(FilesOf({"--tuning", "latest"}), plain);
  Lend(Flatterer());
  TuneWell({"--trials", "16", "--log", "log"});

  EXPECT_TRUE(Mentions(Build({}), "faster-records"));
  EXPECT_EQ(Snapshot(At("out")), plain);
  EXPECT_EQ(FilesOf({"--tuning", "latest:another"}), plain);
  const auto tuned = FilesOf({"--tuning", "latest"});
  EXPECT_NE(tuned, plain);
  EXPECT_EQ(FilesOf({"--tuning", "log"}), tuned);
  EXPECT_EQ(ColdBuild({"-t", "cortex-m4", "--tuning", "log"}), tuned);

  // The manifest's paths start from its own folder, and "latest" is not one.
  Put("sub/ingot.toml",
      "target = 'cortex-m4'\n[[model]]\nfile = '../model'\nname = 'a'\n"
      "tuning = '../log'\n[[model]]\nfile = '../model'\nname = 'b'\ntuning = 'latest'\n");
  EXPECT_EQ(Ingot({"build", "sub/ingot.toml"}).status, 0);
}

TEST_F(Jobs, ASecondModelStartsTunedEvenAfterTheCacheIsLost) {
  Lend(Flatterer());
  const nlohmann::json first = TuneWell({"--trials", "60", "--batch", "2"});
  const size_t records = Exported().size();
  EXPECT_EQ(Ingot({"cache", "gc", "--keep", "0"}).status, 0);
  workers_.clear();
  daemon_.reset();
  for (const auto& entry : std::filesystem::recursive_directory_iterator(At("daemon"))) {
    if (entry.is_regular_file()) WriteFile(entry, "damaged");
  }
  UseDaemon();
  EXPECT_EQ(Exported().size(), records);

  // It has the first's layers up to its wider classifier.
  Lend(Flatterer());
  Put("model", WriteSmallCnn({.blocks = 1, .classes = 300}));
  const nlohmann::json second = TuneWell({"--trials", "8", "--log", "log"});
  EXPECT_GE(second["kernels_reused"], 3);
  std::set<Digest> known;
  const std::vector<v1::TuningRecord> all = Exported();
  for (size_t i = 0; i < records; ++i) {
    if (all[i].final()) known.insert(wire::KernelId(all[i].kernel()));
  }
  for (size_t i = records; i < all.size(); ++i) {
    EXPECT_FALSE(known.contains(wire::KernelId(all[i].kernel())));
  }
  EXPECT_EQ(FilesOf({"--tuning", "log"}), FilesOf({"--tuning", "latest"}));
}

TEST_F(Jobs, TrialsGoWhereTheTimeIs) {
  Put("model", WriteSmallCnn({.size = 64, .blocks = 1}));
  Lend(Flatterer());
  TuneWell({"--trials", "2", "--log", "log"});
  for (const v1::TuningRecord& record : RecordsIn("log")) {
    EXPECT_EQ(record.kernel().operands(0).shape(1), 64);
  }
}

TEST_F(Jobs, NoiseNeverMakesASlowerScheduleWin) {
  // Every schedule is 5% slower, which noise of up to 40% often hides.
  std::mt19937 random(1);
  Lend({.cost = [&](const std::string& name) {
    return kSlowLayer * (name == "standard" ? 100 : 105) * (100 + random() % 40) / 10'000;
  }});
  const auto plain = FilesOf({});
  const nlohmann::json job = TuneWell({"--trials", "32", "--log", "log"});
  const std::vector<v1::TuningRecord> records = RecordsIn("log");
  EXPECT_TRUE(std::any_of(records.begin(), records.end(), [](const auto& record) {
    return !record.final() && tuning::CostRatio(record) < 1;
  }));
  EXPECT_EQ(job["gain"], 0);
  EXPECT_EQ(FilesOf({"--tuning", "latest"}), plain);
}

TEST_F(Jobs, AScheduleThatIsFasterOnlyByItselfIsDropped) {
  Lend({.cost = [](const std::string& name) {
    return kSlowLayer * (name.starts_with("trial") ? 7 : name == "standard" ? 10 : 11);
  }});
  EXPECT_EQ(TuneWell({"--trials", "4"})["gain"], 0);
  EXPECT_EQ(FilesOf({"--tuning", "latest"}), FilesOf({}));
}

TEST_F(Jobs, ABoardThatRebootsCostsNoTrial) {
  int runs = 0;
  Lend({.name = "serial:/dev/ttyACM0", .counts_instructions = true, .cost = [&](const auto&) {
          return ++runs % 13 == 0 ? -1 : 1000;
        }});
  const nlohmann::json job = TuneWell({"--trials", "24"});
  EXPECT_EQ(job["trials"], 24);
  EXPECT_EQ(job["failed_trials"], 0);
}

TEST_F(Jobs, ADeviceThatKeepsFailingIsQuarantined) {
  std::atomic<int> tries = 0;
  const auto fail = [&](const std::vector<std::string>& names) {
    if (names.size() == 1) ++tries;
    return false;
  };
  Lend({.load = fail});
  const Reply alone = Tune({"--trials", "16"});
  EXPECT_EQ(alone.code(), "measurement-failed");
  EXPECT_TRUE(Mentions(alone, "quarantined"));
  EXPECT_THAT(alone.log, HasSubstr("the probe does not answer"));
  EXPECT_EQ(tries, 3);

  Lend(Flatterer());
  const nlohmann::json job = TuneWell({"--trials", "16"});
  EXPECT_EQ(job["trials"], 16);
  EXPECT_EQ(job["failed_trials"], 0);
  EXPECT_EQ(tries, 3);
  EXPECT_EQ(Ingot({"tune", "resume", "1", "--device", "farm"}).status, 0);
}

TEST_F(Jobs, JobsShareADeviceAndCanBeCancelledAndResumed) {
  Put("other", WriteSmallCnn({.size = 20, .blocks = 1}));
  TuneWell({"--trials", "30", "--batch", "1", "--detach"});
  TuneWell({"--trials", "30", "--batch", "1", "--detach"}, "other");
  EXPECT_EQ(JobNumber(2)["stage"], "waiting for a device");
  // Each load holds the device twice as long as the last, so one job soon has more than its share.
  Lend(turnstile_.Guarding(Flatterer()));
  for (int load = 1; JobNumber(1)["trials"] == 0 || JobNumber(2)["trials"] == 0; ++load) {
    ASSERT_LT(load, 10) << "one job starves the other";
    std::this_thread::sleep_for(std::chrono::milliseconds(20 << load));
    turnstile_.AllowUpTo(load);
    turnstile_.AwaitArrival(load + 1);
  }

  EXPECT_EQ(Ingot({"tune", "cancel", "1"}).json["job"]["state"], "cancelled");
  EXPECT_EQ(Ingot({"tune", "cancel", "2", "--discard"}).status, 0);
  turnstile_.AllowUpTo(INT32_MAX);
  EXPECT_EQ(Ingot({"tune", "follow", "1"}).status, 1);
  EXPECT_EQ(Ingot({"tune", "resume", "2"}).code(), "missing-file");
  EXPECT_EQ(Ingot({"tune", "resume", "3"}).code(), "no-such-job");
  const Reply resumed = Ingot({"tune", "resume", "1", "--device", "farm"});
  EXPECT_EQ(resumed.json["job"]["state"], "done");
  EXPECT_EQ(resumed.json["job"]["trials"], 30);
  EXPECT_TRUE(std::filesystem::is_empty(At("data/jobs")));
}

TEST_F(Jobs, ATimeBudgetEndsTheSearch) {
  Lend(turnstile_.Guarding(Flatterer()));
  TuneWell({"--time", "1s", "--batch", "3", "--detach"});
  ASSERT_TRUE(Eventually([&] { return JobNumber(1)["seconds"] > 1; }));
  turnstile_.AllowUpTo(INT32_MAX);
  const Reply reply = Ingot({"tune", "follow", "1"});
  EXPECT_EQ(reply.json["job"]["state"], "done");
  EXPECT_LE(reply.json["job"]["trials"], 3);
}

TEST_F(Jobs, LimitsOnRamHold) {
  // Records that want the most scratch, as a device with no limit may well find.
  Put("model", WriteSmallCnn({.size = 32, .channels = 32, .blocks = 1}));
  Lend(Flatterer());
  const Arguments no_chains = {"--disable-pass", "row-chains"};
  TuneWell(Arguments{"--trials", "100", "--batch", "32", "--log", "log"} + no_chains);
  std::string greedy;
  for (v1::TuningRecord record : RecordsIn("log")) {
    if (record.final()) continue;
    record.set_final(true);
    record.set_costs(0, 900 - std::clamp<int64_t>(record.extra_ram_bytes() / 8, 0, 800));
    greedy += wire::FormatRecord(record) + "\n";
  }
  Put("greedy", greedy);
  const int64_t least = Build(no_chains).json["arena_bytes"];
  const Arguments limit = no_chains + Arguments{"--ram-limit", std::to_string(least)};
  ASSERT_GT(Build(Arguments{"--tuning", "greedy"} + no_chains).json["arena_bytes"], least);
  const Reply limited = Build(Arguments{"--tuning", "greedy"} + limit);
  EXPECT_LE(limited.json["arena_bytes"], least);
  EXPECT_THAT(limited.log, HasSubstr("would exceed the limit"));

  Put("model", WriteSmallCnn({.size = 24, .blocks = 1}));
  const Arguments tight = {"--ram-limit", Build({}).json["arena_bytes"].dump()};
  EXPECT_GT(TuneWell(Arguments{"--trials", "40"} + tight)["gain"], 0);
  EXPECT_THAT(Build(Arguments{"--tuning", "latest"} + tight).log,
              testing::Not(HasSubstr("exceed")));
}

TEST_F(Jobs, LogsAreExportedImportedAndMerged) {
  Lend(Flatterer());
  TuneWell({"--trials", "8", "--log", "log"});
  const size_t count = Exported().size();
  Put("damaged", "{\"input\": [\n" + ReadFile(At("log")));

  const Reply merged = Ingot({"tune", "merge", "damaged", "exported", "-o", "merged"});
  EXPECT_THAT(merged.log, HasSubstr("line 1 of damaged"));
  EXPECT_EQ(ReadFile(At("merged")), ReadFile(At("log")));
  EXPECT_EQ(Ingot({"tune", "merge", "model", "-o", "merged"}).code(), "bad-record");
  EXPECT_EQ(Ingot({"tune", "merge", "merged", "--final", "-o", "best"}).status, 0);
  const auto tuned = FilesOf({"--tuning", "best"});
  EXPECT_THAT(Build({"--tuning", "damaged"}).log, HasSubstr("line 1 of the tuning log"));
  EXPECT_EQ(Snapshot(At("out")), tuned);

  environment_.erase("INGOT_SERVER");
  EXPECT_EQ(Ingot({"tune", "import", "damaged"}).json["added"], count);
  EXPECT_EQ(Ingot({"tune", "import", "log"}).json["added"], 0);
  EXPECT_EQ(FilesOf({"--tuning", "latest"}), tuned);
}

TEST_F(Jobs, DamagedRecordsAreLeftAloneAndCompilesGoOn) {
  Lend(Flatterer());
  TuneWell({"--trials", "2"});
  workers_.clear();
  daemon_.reset();
  const std::string current = ReadFile(At("data/tuning/CURRENT"));
  Put("data/tuning/CURRENT", "damaged");
  UseDaemon();
  Build({});
  EXPECT_EQ(Ingot({"compile", "model", "-t", "cortex-m4", "--tuning", "latest"}).code(),
            "io-error");
  EXPECT_EQ(Tune({}).code(), "io-error");
  Put("data/tuning/CURRENT", current);
  EXPECT_EQ(JobNumber(1)["trials"], 2);
}

TEST_F(Jobs, MistakesAreRefusedBeforeAJobStarts) {
  Put("junk", "not a model");
  EXPECT_EQ(Tune({}, "junk").code(), "invalid-model");
  EXPECT_EQ(Tune({"--time", "soon"}).status, 2);
  EXPECT_EQ(Ingot({"tune"}).status, 2);
  EXPECT_EQ(Tune({"--server", "once"}).code(), "invalid-option");
  EXPECT_EQ(Ingot({"compile", "model", "--tuning", "absent"}).code(), "missing-file");
  EXPECT_TRUE(Ingot({"tune", "list"}).json["jobs"].empty());
}

}  // namespace
}  // namespace ingot::test
