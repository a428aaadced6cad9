// How well one real daemon keeps many workers busy. Each simulated worker takes a fixed time for a
// batch of one candidate; the daemon searches, lowers, sends and syncs as it always does.

#include <atomic>
#include <chrono>
#include <cstdio>
#include <list>
#include <thread>

#include "support/diagnostic.h"
#include "support/flags/flags.h"
#include "tests/tflite_writer/small_cnn.h"
#include "tests/tuning/simulator/simulated_worker.h"
#include "tests/workspace/workspace.h"

namespace ingot::test {
namespace {

using Clock = std::chrono::steady_clock;

struct FarmSize {
  int workers = 200;
  int jobs = 20;
  int batch_seconds = 1;
  int seconds = 15;
};

nlohmann::json AskDaemon(const TestDaemon& daemon, const Arguments& arguments) {
  return nlohmann::json::parse(
      RunTool({.argv = Arguments{BuildFolder() / "bin/ingot"} + arguments +
                       Arguments{"--server", daemon.address(), "--json"}}));
}

// Counted only once they are on the disk.
int64_t StoredTrials(const TestDaemon& daemon) {
  const nlohmann::json list = AskDaemon(daemon, {"tune", "list"});
  int64_t trials = 0;
  for (const nlohmann::json& job : list.at("jobs")) {
    if (job.at("state") != "running") Fail(code::kInternal, "a job has ended: add --jobs");
    trials += job.at("trials").get<int64_t>();
  }
  return trials;
}

void MeasureFarm(const FarmSize& size) {
  const TempDir folder;
  const TestDaemon daemon(
      {.argv = {BuildFolder() / "bin/ingotd", "--cache-dir", folder.path(), "--data-dir",
                folder / "data", "--listen", "unix:" + (folder / "socket").string()}});
  for (int job = 0; job < size.jobs; ++job) {
    WriteFile(folder / "model",
              WriteSmallCnn({.size = 32 + 2 * job, .channels = 64, .quantized = false}));
    AskDaemon(daemon, {"tune", folder / "model", "-t", "x86-64-v4", "--device", "farm", "--time",
                       "1h", "--batch", "1", "--detach"});
  }
  const std::chrono::seconds batch_time(size.batch_seconds);
  const auto take_time = [&](const auto&) {
    std::this_thread::sleep_for(batch_time);
    return true;
  };
  std::list<SimulatedWorker> workers;
  for (int i = 0; i < size.workers; ++i) {
    workers.emplace_back(
        daemon.address(),
        SimulatedDevice{.target = "x86-64-v4", .counts_instructions = true, .load = take_time});
    // Workers in step would finish in waves, and the count would depend on where it starts.
    std::this_thread::sleep_for(std::chrono::microseconds(batch_time) / size.workers);
  }
  std::this_thread::sleep_for(2 * batch_time);

  const int64_t before = StoredTrials(daemon);
  const Clock::time_point start = Clock::now();
  std::this_thread::sleep_for(std::chrono::seconds(size.seconds));
  const auto trials = static_cast<double>(StoredTrials(daemon) - before);
  const double rate = trials / std::chrono::duration<double>(Clock::now() - start).count();
  fmt::print("{} workers, {} s a batch: {:.1f} synced records a second, {:.0f}% of the ideal\n",
             size.workers, size.batch_seconds, rate,
             100 * rate * size.batch_seconds / size.workers);
}

}  // namespace
}  // namespace ingot::test

int main(int argc, char** argv) try {
  ingot::test::FarmSize size;
  std::vector<ingot::CommandSyntax> syntax = {{"", "Measures a daemon with simulated workers."}};
  ingot::Flags& flags = syntax[0].flags;
  flags.Add("--workers", "N", "(default: 200)", &size.workers);
  flags.Add("--jobs", "N", "(default: 20)", &size.jobs);
  flags.Add("--batch-seconds", "N", "What a worker takes for a batch (default: 1)",
            &size.batch_seconds);
  flags.Add("--seconds", "N", "How long to count (default: 15)", &size.seconds);
  if (ingot::ParseCommandLine("tuning_farm_bench", syntax, argc, argv))
    ingot::test::MeasureFarm(size);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
