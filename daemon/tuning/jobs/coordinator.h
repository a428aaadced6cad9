#pragma once

#include <atomic>
#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "daemon/farm/worker_pool.h"
#include "daemon/requests/requester.h"
#include "daemon/requests/resources.h"
#include "ingot/v1/tuning.pb.h"
#include "support/diagnostic.h"
#include "support/mutex.h"

namespace ingot::tuning {

class Job;
class RecordStore;

inline constexpr char kNoSuchJob[] = "no-such-job";

// Owns the tuning jobs, and shares the farm's devices among them. Thread-safe.
//
// One thread watches the pool while any job runs. Each device that has work gets a thread of its
// own, which takes one assignment after the other from whichever job has had least. It holds a
// lease only while it measures, so whoever else wants the device gets it between two batches.
class Coordinator {
 public:
  // Stored jobs that were running go on, unless `resumes` is false.
  Coordinator(const BuildResources& resources, WorkerPool& pool, bool resumes);
  // Leaves running jobs to the next daemon.
  ~Coordinator();

  // Returns the new job's id, once it is on the disk. `options` must compile.
  int64_t Start(Requester& requester, const v1::File& model, const v1::CompileOptions& options,
                v1::TuningSettings settings);

  // Oldest first.
  std::vector<v1::TuningJob> Jobs(const std::string& team);
  // These throw `no-such-job`.
  v1::TuningJob Status(const std::string& team, int64_t id);
  void Cancel(const std::string& team, int64_t id, bool discard);
  void Resume(const std::string& team, int64_t id);

 private:
  using Clock = std::chrono::steady_clock;

  struct Share {
    std::shared_ptr<Job> job;
    std::set<int64_t> devices;  // Those that suit it, and are not in quarantine.
    Clock::duration used{};     // Device time.
  };
  struct Station {
    std::thread thread;
    bool working = false;
    int strikes = 0;  // Failures in a row.
    Clock::time_point quarantined_until;
  };
  struct Shift;

  std::shared_ptr<Job> Find(const std::string& team, int64_t id);
  void Watch();
  void Work(Shift shift);

  void LoadJobs() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Enrol(const std::shared_ptr<Job>& job) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Dispatch() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::optional<Shift> ClaimFor(const v1::Device& device) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Strike(const v1::Device& device, Job& job, const Diagnostic& failure)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const BuildResources& resources_;
  RecordStore& store_;
  WorkerPool& pool_;
  const bool resumes_;
  std::atomic<bool> stopping_ = false;

  absl::Mutex mutex_;
  bool loaded_ ABSL_GUARDED_BY(mutex_) = false;
  int64_t last_id_ ABSL_GUARDED_BY(mutex_) = 0;
  std::map<int64_t, std::shared_ptr<Job>> jobs_ ABSL_GUARDED_BY(mutex_);
  std::map<int64_t, Share> running_ ABSL_GUARDED_BY(mutex_);
  std::map<int64_t, Station> stations_ ABSL_GUARDED_BY(mutex_);  // By device.
  std::thread watcher_;
};

}  // namespace ingot::tuning
