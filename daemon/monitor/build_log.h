#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "cache/key.h"
#include "daemon/monitor/metrics.h"
#include "ingot/v1/compiler.pb.h"
#include "support/mutex.h"

namespace ingot {

struct BuildRecord {
  enum Outcome { kHit, kCompiled, kRefused };

  int64_t number = 0;  // Counts this team's builds.
  std::chrono::system_clock::time_point time;
  double seconds = 0;
  std::string name;
  std::string target;
  Outcome outcome = kHit;
  std::string reason;                      // Why it missed the cache, or was refused.
  std::vector<std::string> kernel_misses;  // Why each of the first few lowered kernels did.
  v1::Work work;

  Digest model;
  std::map<std::string, Digest> options;  // Of each field that was set.
  cache::Key result_key;                  // Where the cache has its report, unless it was refused.
  cache::Key details_key;                 // And its layers.
};

std::string_view OutcomeName(BuildRecord::Outcome outcome);

// Each team's latest builds on this daemon, in memory. Thread-safe.
class BuildLog {
 public:
  static constexpr size_t kBuildsPerTeam = 200;

  struct TeamHistory {
    std::deque<std::shared_ptr<const BuildRecord>> recent;  // The newest first.
    std::map<BuildRecord::Outcome, int64_t> builds;         // Since the daemon started.
    int64_t kernels = 0;                                    // Of the builds that compiled.
    int64_t kernels_lowered = 0;
  };

  // Also counts builds in `metrics`, and with `log_each`, writes a line of the log for each.
  BuildLog(Metrics& metrics, bool log_each) : metrics_(metrics), log_each_(log_each) {}

  // `record` has its `seconds`, `model` and keys; the rest is filled in here.
  void Add(const std::string& team, BuildRecord record, const v1::CompileOptions& options,
           const v1::CompileResult& result);

  TeamHistory HistoryOf(const std::string& team) const;

 private:
  void Publish(const std::string& team, const BuildRecord& record, const v1::CompileResult& result);

  Metrics& metrics_;
  const bool log_each_;
  mutable absl::Mutex mutex_;
  std::map<std::string, TeamHistory> teams_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace ingot
