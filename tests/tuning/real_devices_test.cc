// Tuning with real workers, C compilers and QEMU.

#include <gmock/gmock.h>

#include <future>
#include <map>
#include <set>

#include "daemon/records/record.h"
#include "tests/tuning/tuning_fixture.h"

namespace ingot::test {
namespace {

using tuning::Record;

class RealDevices : public TuningWorkspace {
 protected:
  // A worker for the host, whose C compiler runs `script` first.
  std::unique_ptr<Process> StartWorker(const std::string& name, const std::string& script) {
    PutScript(name + "/cc",
              fmt::format("cd_back=$PWD; cd {}\n{}\ncd \"$cd_back\"; exec {} \"$@\" -O0\n",
                          ShellQuoted(At(".").string()), script,
                          ShellQuoted(FindProgram("cc")->string())));
    Command command = CommandOf({"ingot", "worker", "--device", "host"});
    command.environment["PATH"].insert(0, At(name).string() + ":");
    command.environment["TMPDIR"] = At(name);
    return std::make_unique<Process>(command);
  }

  std::map<std::string, std::string> CompileWith(const Arguments& flags) {
    Compile(ReadFile(At("model")), Arguments{"-t", "cortex-m4"} + flags);
    return Snapshot(At("out"));
  }
};

std::multiset<std::string> LinesOf(const std::vector<Record>& records) {
  std::multiset<std::string> lines;
  for (const Record& record : records) lines.insert(wire::FormatRecord(record));
  return lines;
}

TEST_F(RealDevices, AJobOutlivesAWorkerAndTheDaemon) {
  Put("model", WriteSmallCnn({.size = 32, .blocks = 1, .quantized = false}));
  UseDaemon();
  // Each program that is linked takes a ticket, so the test decides how far the job gets.
  std::vector<std::unique_ptr<Process>> workers;
  for (const std::string name : {"a", "b", "c"}) {
    workers.push_back(StartWorker(name, fmt::format(R"(case "$*" in *"-o harness"*)
      until [ -e open ] || rmdir ticket1 || rmdir ticket2 || rmdir ticket3 || rmdir ticket4; do
        touch {}/waits; sleep 0.05
      done 2>/dev/null;; esac)",
                                                    name)));
  }
  AwaitDevices(3);
  auto client = std::async(std::launch::async, [this] {
    return Ingot({"tune", "model", "-t", "c", "--device", "farm", "--trials", "14", "--batch", "2",
                  "--log", "log"});
  });
  const auto advance = [&](const Arguments& tickets, size_t records) {
    for (const std::string& ticket : tickets) MakeDirectories(At(ticket));
    EXPECT_TRUE(Eventually([&] { return RecordsIn("log").size() >= records; }));
  };
  advance({"ticket1", "ticket2"}, 2);
  std::filesystem::remove(At("a/waits"));
  EXPECT_TRUE(Eventually([&] { return exists(At("a/waits")); }));
  workers[0]->Kill();
  workers[0]->AwaitEnd(kNoDeadline);
  AwaitDevices(2);
  advance({"ticket3", "ticket4"}, RecordsIn("log").size() + 2);

  daemon_->process().Kill();
  daemon_->process().AwaitEnd(kNoDeadline);
  const std::multiset<std::string> acknowledged = LinesOf(RecordsIn("log"));
  std::filesystem::remove_all(At("daemon"));  // Its cache, and the model in it.
  daemon_ = StartDaemon("daemon", {"--data-dir", "data"});
  Put("open", "");

  const Reply reply = client.get();
  ASSERT_EQ(reply.status, 0) << reply.log;
  EXPECT_EQ(reply.json["job"]["trials"], 14);
  EXPECT_EQ(reply.json["job"]["failed_trials"], 0);
  const std::vector<Record> stored = Exported();
  EXPECT_THAT(LinesOf(stored), testing::IsSupersetOf(acknowledged));
  EXPECT_EQ(LinesOf(stored), LinesOf(RecordsIn("log")));
  std::vector<std::pair<Digest, int64_t>> trials;
  for (const Record& record : stored) {
    if (!record.final()) trials.emplace_back(wire::KernelId(record.kernel()), record.index());
  }
  EXPECT_EQ(trials.size(), 14);
  EXPECT_EQ(std::set(trials.begin(), trials.end()).size(), 14);
}

TEST_F(RealDevices, BadCandidatesAreRecordedAndNeverChosen) {
  Put("model", WriteSmallCnn({.size = 32, .blocks = 1, .quantized = false}));
  UseDaemon();
  // The wrong answer comes from doing nothing, so it is by far the fastest.
  const auto worker = StartWorker("saboteur", R"(for file; do
      spoil() { sed -i "s/(void)scratch, (void)begin, (void)end;/$1/" "$file"; }
      case $file in
        */trial1_kernels.c) spoil '__builtin_trap();';;
        */trial2_kernels.c) spoil 'for (;;) {}';;
        */trial3_kernels.c) spoil 'return;';;
        */trial4_kernels.c) spoil 'this is not C';;
      esac
    done)");
  AwaitDevices(1);
  const Reply reply =
      Ingot({"tune", "model", "-t", "c", "--trials", "5", "--timeout", "2", "--log", "log"});
  ASSERT_EQ(reply.status, 0) << reply.log;
  EXPECT_EQ(reply.json["job"]["failed_trials"], 4);

  std::vector<int> outcomes;
  std::set<int64_t> failed;
  for (const Record& record : RecordsIn("log")) {
    if (!record.final()) outcomes.push_back(record.outcome());
    if (record.outcome() != Record::OUTCOME_OK) failed.insert(record.index());
    EXPECT_FALSE(record.final() && failed.contains(record.index()));
  }
  EXPECT_THAT(outcomes, testing::ElementsAre(Record::OUTCOME_CRASHED, Record::OUTCOME_HUNG,
                                             Record::OUTCOME_WRONG_ANSWER,
                                             Record::OUTCOME_BUILD_FAILED, Record::OUTCOME_OK));
}

TEST_F(RealDevices, TuningOnQemuGivesTheSameAnswersInTheCyclesItPromises) {
  Put("input", std::string(16 * 16 * 3, '\x11'));
  const auto run = [&](const Arguments& flags) {
    const Reply reply =
        Ingot(Arguments{"run", "model", "-t", "cortex-m4", "--input", "input"} + flags);
    EXPECT_EQ(reply.status, 0) << reply.log;
    return reply.json;
  };
  const auto untuned_files = CompileWith({});
  const nlohmann::json untuned = run({});

  // There is no worker, so it lends QEMU by itself, and takes it back.
  const Reply tuned = Ingot({"tune", "model", "-t", "cortex-m4", "--trials", "16", "--log", "log"});
  ASSERT_EQ(tuned.status, 0) << tuned.log;
  EXPECT_EQ(tuned.json["job"]["settings"]["device_class"], "qemu");
  AwaitDevices(0);

  int64_t promised = 0;
  for (const nlohmann::json& layer : tuned.json["job"]["layers"]) {
    promised += layer["before"].get<int64_t>() - layer["after"].get<int64_t>();
  }
  const nlohmann::json faster = run({"--tuning", "latest"});
  EXPECT_EQ(faster.at("outputs"), untuned.at("outputs"));
  EXPECT_NEAR(untuned["cost"].at("cycles_estimate").get<double>() -
                  faster["cost"].at("cycles_estimate").get<double>(),
              promised, 50);
  EXPECT_EQ(CompileWith({}), untuned_files);
}

TEST_F(RealDevices, AModelThatIsQuantisedIsTunedAsItIsCompiled) {
  Put("model", WriteSmallCnn({.blocks = 1, .quantized = false}));
  Put("samples/grey.bin", std::string(sizeof(float) * 16 * 16 * 3, '\x3e'));
  const Arguments flags = {"model",         "-t",     "cortex-m4", "--quantize", "8a8w",
                           "--calibration", "samples"};
  const Reply tuned = Ingot(Arguments{"tune"} + flags + Arguments{"--trials", "2", "--log", "log"});
  ASSERT_EQ(tuned.status, 0) << tuned.log;
  AwaitDevices(0);
  EXPECT_THAT(Ingot(Arguments{"compile"} + flags + Arguments{"--tuning", "log"}).log,
              testing::HasSubstr("tunable kernels use a schedule"));
}

}  // namespace
}  // namespace ingot::test
