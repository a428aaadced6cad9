#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/requests/resources.h"
#include "daemon/tuning/jobs/campaign.h"
#include "support/mutex.h"

namespace ingot::tuning {

// One tuning job. It takes the model apart, searches in batches until a budget is used up, and ends
// with a verdict. Each of those steps is an assignment, which a device's thread claims and
// performs. Thread-safe.
//
// Its trials are counted from its stored records, and a batch is stored whole or not at all, so
// after a crash none is lost or counted twice.
class Job {
 public:
  Job(const BuildResources& resources, v1::TuningJob state);

  int64_t id() const { return id_; }
  const std::string& team() const { return team_; }
  // Where a job keeps its model.
  static Path FolderOf(const RecordStore& store, int64_t id);

  v1::TuningJob Status() const;
  bool is_running() const { return running_; }
  // How many assignments are out.
  int active() const { return active_; }
  DeviceWish Wish() const;

  struct Assignment {
    enum Kind : uint8_t { kPrepare, kBatch, kVerdict };
    Kind kind;
    std::shared_ptr<Campaign> campaign;
    Campaign::Front* front = nullptr;
    int trials = 0;
    uint64_t epoch = 0;
  };
  // Quick. What it returns must be performed.
  std::optional<Assignment> Claim(const v1::Device& device);

  struct Performance {
    bool measured = false;
    bool worker_lost = false;
    std::optional<Diagnostic> device_failure;
  };
  // What is left undone is claimed again later. A problem of the job's own makes it fail.
  Performance Perform(const Assignment& assignment, DeviceAccess access);

  // Tells a running job which devices suit it. One that cannot go on with those fails.
  void Review(const std::vector<int64_t>& usable, size_t quarantined);
  void Warn(Diagnostic warning);

  void Cancel(bool discard);
  void Resume();

 private:
  void Prepare(const Assignment& assignment, const DeviceAccess& access);
  bool RunBatch(const Assignment& assignment, const DeviceAccess& access);
  void Conclude(const Assignment& assignment, const DeviceAccess& access);
  void CheckEpoch(uint64_t epoch) const;

  std::optional<Assignment> NextAssignment(const v1::Device& device)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool IsSearchOver() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  int64_t TrialsLeft() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  double Seconds() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Count(const Record& record) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void NoteProgress(double gain) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Stop(v1::TuningJob::State state) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void FailWith(const std::vector<Diagnostic>& errors) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void AddWarning(Diagnostic warning) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Save() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const BuildResources& resources_;
  RecordStore& store_;
  const int64_t id_;
  const std::string team_;
  const std::chrono::milliseconds timeout_;
  std::atomic<bool> running_;
  std::atomic<int> active_ = 0;
  std::atomic<uint64_t> epoch_ = 0;  // Moves on when the job stops, which voids its assignments.

  mutable absl::Mutex mutex_;
  v1::TuningJob state_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<Campaign> campaign_ ABSL_GUARDED_BY(mutex_);
  int64_t reserved_ ABSL_GUARDED_BY(mutex_) = 0;
  bool concluding_ ABSL_GUARDED_BY(mutex_) = false;
  Setbacks verdict_setbacks_ ABSL_GUARDED_BY(mutex_);
  std::optional<Diagnostic> last_failure_ ABSL_GUARDED_BY(mutex_);
  std::chrono::steady_clock::time_point active_since_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace ingot::tuning
