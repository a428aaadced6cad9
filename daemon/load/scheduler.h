#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <optional>
#include <string>

#include "daemon/load/memory.h"
#include "support/diagnostic.h"
#include "support/digest.h"
#include "support/mutex.h"

namespace ingot {

struct LoadLimits {
  int compiles = 0;       // Running at once. Zero for one per core, and at least two.
  int team_compiles = 0;  // Of those, one team's. Zero for no limit.
  int queue = 1000;       // Waiting for a turn.
  int team_queue = 250;
  int64_t memory_budget = 0;  // Zero for three quarters of what is available.
  int compile_seconds = 0;    // Zero for no limit.
};

Diagnostic OverMemoryBudget(int64_t budget);

// Decides when each compile runs. Cache hits never come here. Thread-safe.
//
// The next turn goes to the team that has the fewest compiles running, and then to the one that was
// served longest ago. A team that has none does not wait long for one that has several, and nobody
// waits long for a compile that is itself waiting for its client.
//
// A compile reserves memory by the size of its inputs, and one that would reserve more than the
// budget runs alone. An estimate can be wrong, so memory is measured too: above the budget, the
// largest compile is stopped. If it had company it is told to retry, and then runs alone; if it had
// none it is refused.
class Scheduler {
 public:
  struct Job {
    std::string team;
    Digest identity;  // Equal for a retry.
    int64_t input_bytes = 0;
  };

  // A compile's process. Both are called from any thread, with the scheduler locked.
  struct Worker {
    std::function<int64_t()> used_memory;
    std::function<void()> kill;
  };

  // The right to compile, until it is destroyed. For one thread at a time.
  class Turn {
   public:
    // Waits, calling `checkpoint`, which throws to give up. Throws `overloaded` if the queue is
    // full.
    Turn(Scheduler& scheduler, Job job, const std::function<void()>& checkpoint);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

    // Counts `worker` against the budget, in place of the last.
    void Watch(Worker worker);
    // Calls `wait`, during which others may take the turn, and then waits to have it again.
    void Away(const std::function<void()>& wait, const std::function<void()>& checkpoint);
    // Gives up the turn and its time limit for good. The worker still counts against the budget.
    void Rest();
    // Throws, now and ever after, if the compile must stop for its time or its memory. Cheap.
    void Check();

   private:
    friend class Scheduler;
    using Clock = std::chrono::steady_clock;
    enum Phase : uint8_t { kWaiting, kRunning, kSuspended };

    void AwaitRunning(const std::function<void()>& checkpoint);

    Scheduler& scheduler_;
    const Job job_;
    Clock::time_point start_;  // Moved on by every wait.
    Clock::time_point next_check_;

    // Guarded by the scheduler's mutex.
    Phase phase_ = kSuspended;
    bool is_resting_ = false;
    int64_t reserved_bytes_ = 0;
    Clock::time_point waiting_since_;
    std::optional<Clock::time_point> away_since_;
    Clock::duration time_away_{};  // Since it last got the turn.
    Worker worker_;
    std::optional<Diagnostic> stopped_;
  };

  struct State {
    int running = 0;
    int waiting = 0;
    int64_t reserved_bytes = 0;
    int64_t used_bytes = 0;
  };

  // `own_memory` measures the daemon's process; by default, this one.
  explicit Scheduler(LoadLimits limits, std::function<int64_t()> own_memory = {});

  const LoadLimits& limits() const { return limits_; }
  State state() const;

 private:
  struct Team {
    int running = 0;
    std::list<Turn*> waiting;
    int64_t last_served = 0;
  };

  void Enqueue(Turn& turn) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Suspend(Turn& turn) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Leave(Turn& turn);
  bool HasRoomFor(const Team& team) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Team* NextTeam() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Dispatch() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  int64_t UsedBytes() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void EnforceBudget() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const LoadLimits limits_;
  const std::function<int64_t()> own_memory_;

  mutable absl::Mutex mutex_;
  std::map<std::string, Team> teams_ ABSL_GUARDED_BY(mutex_);
  std::list<Turn*> running_ ABSL_GUARDED_BY(mutex_);
  std::list<Turn*> started_ ABSL_GUARDED_BY(mutex_);  // Those, and the ones that lost their turn.
  int waiting_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t reserved_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t turns_given_ ABSL_GUARDED_BY(mutex_) = 0;
  // The last few jobs that were stopped for their memory.
  std::deque<Digest> run_alone_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace ingot
