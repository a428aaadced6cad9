#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "daemon/records/book.h"
#include "daemon/tuning/jobs/workload.h"
#include "daemon/tuning/search/search.h"
#include "support/mutex.h"

namespace ingot::tuning {

// The search for one kernel on one class of device. Its state follows from the kernel's records, so
// nothing else need be stored. Thread-safe; several devices may work for it at once.
class KernelTuner {
 public:
  // `history` is all that the team has measured of this kernel on this class.
  KernelTuner(const Workload& workload, const TunableKernel& kernel,
              const v1::TuningSettings& settings, const ScheduleBook& book,
              const std::vector<v1::StoredRecord>& history);

  const TunableKernel& kernel() const { return kernel_; }
  // The team's schedule, if the kernel was tuned before and something beat its default.
  const std::optional<Record>& inherited() const { return inherited_; }

  // Up to `count` candidates to measure; none if there are no more. Each must come back through
  // Learn or PutBack.
  std::vector<Candidate> Take(int count);
  void PutBack(const std::vector<Candidate>& candidates);
  bool has_waiting() const { return has_waiting_; }
  void Learn(const std::vector<Record>& records);

  // For a schedule that the emitter is known to take.
  Candidate Lower(const Settings& schedule) const;
  // One record per candidate. Throws what Compare does.
  std::vector<Record> Measure(const DeviceAccess& access, const std::vector<Candidate>& candidates,
                              const ComparisonPlan& plan) const;
  // A record of `candidate` that lacks only its result.
  Record BlankRecord(const Candidate& candidate) const;

  struct Standing {
    int64_t trials = 0;
    int64_t trials_since_gain = 0;
    int64_t default_cost = 0;  // Zero until it has been measured.
    double best_ratio = 1;
  };
  Standing standing() const;
  // The best schedules that beat the default and for which there is room, best first.
  std::vector<Record> Leaders(size_t count, bool only_frugal) const;

 private:
  bool IsWorthATrial(const Candidate& candidate) ABSL_EXCLUSIVE_LOCKS_REQUIRED(search_mutex_);
  void LearnLocked(const Record& record) ABSL_EXCLUSIVE_LOCKS_REQUIRED(search_mutex_, mutex_);

  const Workload& workload_;
  const TunableKernel& kernel_;
  const std::string device_class_;
  const Candidate default_;
  std::optional<Record> inherited_;

  // What every batch needs, made for the first.
  mutable std::once_flag prepared_;
  mutable Contestant standard_;
  mutable Exercise exercise_;

  absl::Mutex search_mutex_;  // Held for as long as a proposal takes.
  Search search_ ABSL_GUARDED_BY(search_mutex_);
  std::set<std::string> fingerprints_ ABSL_GUARDED_BY(search_mutex_);
  std::vector<Settings> unfingerprinted_
      ABSL_GUARDED_BY(search_mutex_);                             // Measured by earlier jobs.
  std::deque<Candidate> waiting_ ABSL_GUARDED_BY(search_mutex_);  // Proposed ahead, or put back.
  std::atomic<bool> has_waiting_ = false;

  mutable absl::Mutex mutex_;
  std::map<Settings, Record> faster_ ABSL_GUARDED_BY(mutex_);
  std::set<Settings> failed_ ABSL_GUARDED_BY(mutex_);
  Standing standing_ ABSL_GUARDED_BY(mutex_);
};

// Gives `record` the result and the time of day. With `layers`, its costs are the sums of theirs.
void FillResult(const Measurement& measurement, const std::vector<size_t>& layers, Record& record);

}  // namespace ingot::tuning
