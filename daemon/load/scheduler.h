#pragma once

#include <sys/types.h>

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

// Decides when each compile runs. Cache hits never come here. Thread-safe.
//
// The next turn goes to the team that has the fewest compiles running, and then to the one that was
// served longest ago. A compile reserves memory by the size of its inputs, and one that would
// reserve more than the budget runs alone. An estimate can be wrong, so memory is measured too:
// above the budget, the compile that has touched the most pages is stopped. If it had company it is
// told to retry, and then runs alone; if it had none it is refused.
class Scheduler {
 public:
  struct Job {
    std::string team;
    Digest identity;  // Equal for a retry.
    int64_t input_bytes = 0;
  };

  // The right to compile, until it is destroyed. For the thread that made it.
  class Turn {
   public:
    // Waits, calling `checkpoint`, which throws to give up. Throws `overloaded` if the queue is
    // full.
    Turn(Scheduler& scheduler, Job job, const std::function<void()>& checkpoint);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

    // Throws, now and ever after, if the compile must stop for its time or its memory. Cheap.
    void Check();

   private:
    friend class Scheduler;
    using Clock = std::chrono::steady_clock;

    std::optional<Diagnostic> ReasonToStop(Clock::time_point now);

    Scheduler& scheduler_;
    const Job job_;
    const pid_t thread_;
    const int64_t earlier_faults_;
    Clock::time_point start_;
    Clock::time_point next_check_;
    std::optional<Diagnostic> stopped_;

    // Guarded by the scheduler's mutex.
    int64_t reserved_bytes_ = 0;
    bool running_ = false;
  };

  struct State {
    int running = 0;
    int waiting = 0;
    int64_t reserved_bytes = 0;
  };

  explicit Scheduler(LoadLimits limits, std::function<int64_t()> used_memory = UsedMemory);

  const LoadLimits& limits() const { return limits_; }
  State state() const;

 private:
  struct Team {
    int running = 0;
    std::list<Turn*> waiting;
    int64_t last_served = 0;
  };

  void Enqueue(Turn& turn);
  void Leave(Turn& turn);
  Team* NextTeam() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Dispatch() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::optional<Diagnostic> BlameForMemory(const Turn& turn);

  const LoadLimits limits_;
  const std::function<int64_t()> used_memory_;

  mutable absl::Mutex mutex_;
  std::map<std::string, Team> teams_ ABSL_GUARDED_BY(mutex_);
  std::list<Turn*> running_ ABSL_GUARDED_BY(mutex_);
  int waiting_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t reserved_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t turns_given_ ABSL_GUARDED_BY(mutex_) = 0;
  // The last few jobs that were stopped for their memory.
  std::deque<Digest> run_alone_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace ingot
