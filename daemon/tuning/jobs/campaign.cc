#include "daemon/tuning/jobs/campaign.h"

#include <algorithm>
#include <utility>

namespace ingot::tuning {
namespace {

constexpr int kMostSetbacks = 2;
// A kernel's claim to trials halves after this many that found nothing.
constexpr double kPatience = 24;
// Keeps a kernel that has had no trial from an endless claim.
constexpr double kHeadStart = 4;

}  // namespace

bool Setbacks::Bars(int64_t device) const {
  const auto found = counts_.find(device);
  return found != counts_.end() && found->second >= kMostSetbacks;
}

Campaign::Campaign(std::unique_ptr<Workload> workload, const v1::TuningJob& job, RecordStore& store)
    : workload_(std::move(workload)) {
  const v1::TuningSettings& settings = job.settings();
  const std::string device_class =
      RecordedClass(settings.device_class(), workload_->target().board);
  const auto book = store.Book(job.team(), workload_->target().tuned_name(), device_class);
  for (const LayerOutline& layer : workload_->layers()) untunable_estimate_ += layer.estimate;
  for (const TunableKernel& kernel : workload_->kernels()) {
    for (const size_t layer : kernel.layers)
      untunable_estimate_ -= workload_->layers()[layer].estimate;
    const auto history = store.History(job.team(), kernel.id, device_class);
    for (const v1::StoredRecord& stored : history) {
      if (stored.record().final()) reused_records_.push_back(stored.sequence());
    }
    Front& front = fronts_.emplace_back();
    front.tuner = std::make_unique<KernelTuner>(*workload_, kernel, settings, *book, history);
    // Its winners may have been for knobs that no longer exist.
    const bool is_outdated = !book->Winners(kernel.id).empty() && !front.tuner->inherited();
    front.reused = book->HasTuned(kernel.id) && !is_outdated && !settings.again();
    front.open = !front.reused;
  }
}

double Campaign::CostPerEstimate() const {
  double cost = 0, estimate = 0;
  for (const Front& front : fronts_) {
    const int64_t measured = front.tuner->standing().default_cost;
    if (measured == 0) continue;
    cost += static_cast<double>(measured);
    estimate += workload_->layers()[front.tuner->kernel().layers[0]].estimate;
  }
  return estimate > 0 ? cost / estimate : 1;
}

double Campaign::DefaultCost(const Front& front, double cost_per_estimate) const {
  const std::vector<size_t>& layers = front.tuner->kernel().layers;
  const auto measured = static_cast<double>(front.tuner->standing().default_cost);
  const double once =
      measured > 0 ? measured : cost_per_estimate * workload_->layers()[layers[0]].estimate;
  return once * static_cast<double>(layers.size());
}

Campaign::Front* Campaign::MostPromising(int64_t device) {
  const double cost_per_estimate = CostPerEstimate();
  Front* best = nullptr;
  double best_claim = 0;
  for (Front& front : fronts_) {
    if (!front.open || front.setbacks.Bars(device)) continue;
    const KernelTuner::Standing standing = front.tuner->standing();
    const double claim = DefaultCost(front, cost_per_estimate) * standing.best_ratio /
                         (static_cast<double>(standing.trials + front.reserved) + kHeadStart) /
                         (1 + static_cast<double>(standing.trials_since_gain) / kPatience);
    if (claim <= best_claim) continue;
    best = &front;
    best_claim = claim;
  }
  return best;
}

double Campaign::EstimatedGain() const {
  const double cost_per_estimate = CostPerEstimate();
  double total = untunable_estimate_ * cost_per_estimate, saved = 0;
  for (const Front& front : fronts_) {
    const std::optional<Record>& inherited = front.tuner->inherited();
    const double ratio = !front.reused ? front.tuner->standing().best_ratio
                         : inherited   ? CostRatio(*inherited)
                                       : 1;
    const double cost = DefaultCost(front, cost_per_estimate);
    total += cost;
    saved += cost * (1 - ratio);
  }
  return total > 0 ? saved / total : 0;
}

std::vector<Entrant> Campaign::Entrants() const {
  std::vector<Entrant> entrants;
  for (const Front& front : fronts_) {
    const bool searched = !front.reused && front.tuner->standing().trials > 0;
    if (searched || front.tuner->inherited()) entrants.push_back({front.tuner.get(), searched});
  }
  return entrants;
}

}  // namespace ingot::tuning
