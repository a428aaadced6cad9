#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "daemon/records/store.h"
#include "daemon/tuning/jobs/verdict.h"

namespace ingot::tuning {

// How often a device may fail at one thing before it is left to the others.
class Setbacks {
 public:
  bool Bars(int64_t device) const;
  void Add(int64_t device) { ++counts_[device]; }

 private:
  std::map<int64_t, int> counts_;
};

// The searches of a running job, and how its trials are shared among them. It is made from the
// model and the team's records whenever the job starts or goes on. Not thread-safe.
class Campaign {
 public:
  struct Front {
    std::unique_ptr<KernelTuner> tuner;
    bool reused = false;  // The team had tuned it, so it gets no trial.
    bool open = true;     // It may have more schedules to try.
    int64_t reserved = 0;
    Setbacks setbacks;
  };

  Campaign(std::unique_ptr<Workload> workload, const v1::TuningJob& job, RecordStore& store);

  const Workload& workload() const { return *workload_; }
  std::deque<Front>& fronts() { return fronts_; }
  // The sequence numbers of the final records that its kernels already had.
  const std::vector<uint64_t>& reused_records() const { return reused_records_; }

  // Where a trial on `device` is worth most, or null if there is none left for it. Trials go in
  // proportion to a kernel's share of the time, and less so the longer it has not improved.
  Front* MostPromising(int64_t device);
  // The share of the model's time that the best schedules so far would save.
  double EstimatedGain() const;
  std::vector<Entrant> Entrants() const;

 private:
  // What a layer's estimate must be multiplied by, to judge from the kernels that were measured.
  double CostPerEstimate() const;
  double DefaultCost(const Front& front, double cost_per_estimate) const;

  std::unique_ptr<Workload> workload_;
  std::deque<Front> fronts_;
  std::vector<uint64_t> reused_records_;
  double untunable_estimate_ = 0;
};

}  // namespace ingot::tuning
