#include "daemon/tuning/jobs/kernel_tuner.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace ingot::tuning {
namespace {

constexpr size_t kSimilarKernelsToCopy = 3;
// Each proposal fits the cost model anew, which small batches should share.
constexpr int kLeastProposal = 8;
constexpr double kNotableImprovement = 0.995;

uint64_t SeedFor(const TunableKernel& kernel, uint64_t job_seed) {
  for (int i = 0; i < 8; ++i) job_seed = job_seed * 257 + kernel.id.bytes[i];
  return job_seed;
}

int64_t CostIn(const Round& round, const std::vector<size_t>& layers) {
  int64_t cost = layers.empty() ? round.total : 0;
  for (const size_t layer : layers) cost += round.layers[layer];
  return cost;
}

}  // namespace

KernelTuner::KernelTuner(const Workload& workload, const TunableKernel& kernel,
                         const v1::TuningSettings& settings, const ScheduleBook& book,
                         const std::vector<v1::StoredRecord>& history)
    : workload_(workload),
      kernel_(kernel),
      device_class_(RecordedClass(settings.device_class(), workload.target().board)),
      default_(Lower(kernel.schedule)),
      search_(Space(kernel.knobs),
              settings.search() == "random" ? Strategy::kRandom : Strategy::kGuided,
              SeedFor(kernel, settings.seed())),
      fingerprints_{default_.fingerprint} {
  search_.Observe(search_.space().Preferred(), 1);
  // The best winner that the emitter still takes.
  for (const Record& winner : book.Winners(kernel.id)) {
    const std::optional<Settings> schedule = ScheduleUnder(kernel.knobs, winner);
    const auto candidate = schedule ? workload.Lower(kernel, *schedule) : std::nullopt;
    if (!candidate) continue;
    inherited_ = BlankRecord(*candidate);
    *inherited_->mutable_costs() = winner.costs();
    *inherited_->mutable_default_costs() = winner.default_costs();
    break;
  }
  for (const v1::StoredRecord& stored : history) {
    const Record& record = stored.record();
    // A ratio to another version's default says nothing about this one's.
    if (SettingsOf(record.default_schedule()) != kernel.schedule) continue;
    if (ScheduleUnder(kernel.knobs, record) != SettingsOf(record.schedule())) continue;
    LearnLocked(record);
    unfingerprinted_.push_back(SettingsOf(record.schedule()));
  }
  // The kernel's own winner, if there is one, is the nearest.
  for (const Record& record : book.WinnersNear(kernel.description, kSimilarKernelsToCopy)) {
    search_.Suggest(search_.space().Nearest(SettingsOf(record.schedule())));
  }
}

Candidate KernelTuner::Lower(const Settings& schedule) const {
  if (std::optional<Candidate> candidate = workload_.Lower(kernel_, schedule)) return *candidate;
  Fail(code::kInternal, "{} refuses a schedule that it took", kernel_.identity.emitter);
}

bool KernelTuner::IsWorthATrial(const Candidate& candidate) {
  return kernel_.HasRoomFor(candidate.ram_bytes - default_.ram_bytes,
                            candidate.weight_bytes - default_.weight_bytes) &&
         (kernel_.code_may_grow || candidate.code_bytes <= default_.code_bytes) &&
         fingerprints_.insert(candidate.fingerprint).second;
}

std::vector<Candidate> KernelTuner::Take(int count) {
  const int64_t room = workload_.CopiesThatFit(default_.weight_bytes) - 1;
  count = static_cast<int>(std::clamp<int64_t>(room, 1, count));
  const Lock lock(search_mutex_);
  for (const Settings& schedule : std::exchange(unfingerprinted_, {})) {
    if (auto known = workload_.Lower(kernel_, schedule)) fingerprints_.insert(known->fingerprint);
  }
  if (waiting_.size() < count) {
    const int wanted = std::max(count, kLeastProposal) - static_cast<int>(waiting_.size());
    search_.Propose(wanted, [&](const Point& point) ABSL_EXCLUSIVE_LOCKS_REQUIRED(search_mutex_) {
      std::optional<Candidate> candidate =
          workload_.Lower(kernel_, search_.space().ScheduleOf(point));
      if (!candidate || !IsWorthATrial(*candidate)) return false;
      waiting_.push_back(std::move(*candidate));
      return true;
    });
  }
  std::vector<Candidate> candidates;
  for (; candidates.size() < count && !waiting_.empty(); waiting_.pop_front()) {
    candidates.push_back(std::move(waiting_.front()));
  }
  has_waiting_ = !waiting_.empty();
  return candidates;
}

void KernelTuner::PutBack(const std::vector<Candidate>& candidates) {
  const Lock lock(search_mutex_);
  waiting_.insert(waiting_.begin(), candidates.begin(), candidates.end());
  has_waiting_ = true;
}

void KernelTuner::Learn(const std::vector<Record>& records) {
  const Lock search_lock(search_mutex_);
  const Lock lock(mutex_);
  for (const Record& record : records) LearnLocked(record);
}

void KernelTuner::LearnLocked(const Record& record) {
  const Settings schedule = SettingsOf(record.schedule());
  const double ratio = CostRatio(record);
  if (record.outcome() != Record::OUTCOME_OK) failed_.insert(schedule);
  // A final record is the better measure, but of all of the kernel's calls together.
  const bool is_faster = record.final() ? IsWin(record) : ratio < 1;
  faster_.erase(schedule);
  if (is_faster && !failed_.contains(schedule)) faster_[schedule] = record;
  search_.Observe(search_.space().Nearest(schedule), ratio);
  if (record.final()) return;

  ++standing_.trials;
  const bool improves = ratio < kNotableImprovement * standing_.best_ratio;
  standing_.trials_since_gain = improves ? 0 : standing_.trials_since_gain + 1;
  standing_.best_ratio = std::min(standing_.best_ratio, ratio);
  if (record.outcome() == Record::OUTCOME_OK) standing_.default_cost = LeastDefaultCost(record);
}

Record KernelTuner::BlankRecord(const Candidate& candidate) const {
  const Settings& schedule = candidate.schedule;
  const Space& space = ABSL_TS_UNCHECKED_READ(search_).space();  // Which never changes.
  Record record;
  *record.mutable_kernel() = kernel_.description;
  record.set_device_class(device_class_);
  record.mutable_schedule()->insert(schedule.begin(), schedule.end());
  record.mutable_default_schedule()->insert(kernel_.schedule.begin(), kernel_.schedule.end());
  record.set_index(space.IndexOf(space.Nearest(schedule)));
  record.set_extra_ram_bytes(candidate.ram_bytes - default_.ram_bytes);
  record.set_extra_weight_bytes(candidate.weight_bytes - default_.weight_bytes);
  return record;
}

std::vector<Record> KernelTuner::Measure(const DeviceAccess& access,
                                         const std::vector<Candidate>& candidates,
                                         const ComparisonPlan& plan) const {
  const auto start = std::chrono::steady_clock::now();
  std::call_once(prepared_, [&] {
    standard_ = workload_.Package(kernel_, default_, "standard");
    exercise_ = workload_.ExerciseOf(kernel_.number);
  });
  std::vector<Contestant> contestants = {standard_};
  std::vector<Record> records;
  for (const Candidate& candidate : candidates) {
    access.checkpoint();
    records.push_back(BlankRecord(candidate));
    contestants.push_back(
        workload_.Package(kernel_, candidate, fmt::format("trial{}", contestants.size())));
  }
  const std::vector<Measurement> results = Compare(access, contestants, exercise_, plan);
  const auto spent = std::chrono::steady_clock::now() - start;
  for (size_t i = 0; i < records.size(); ++i) {
    FillResult(results[i + 1], {}, records[i]);
    records[i].set_spent_milliseconds(spent / std::chrono::milliseconds(records.size()));
  }
  return records;
}

KernelTuner::Standing KernelTuner::standing() const {
  const Lock lock(mutex_);
  return standing_;
}

std::vector<Record> KernelTuner::Leaders(size_t count, bool only_frugal) const {
  std::vector<Record> leaders;
  {
    const Lock lock(mutex_);
    for (const auto& [schedule, record] : faster_) {
      if (only_frugal && !IsFrugal(record)) continue;
      if (kernel_.HasRoomFor(record.extra_ram_bytes(), record.extra_weight_bytes()))
        leaders.push_back(record);
    }
  }
  std::stable_sort(leaders.begin(), leaders.end(),
                   [](const Record& a, const Record& b) { return CostRatio(a) < CostRatio(b); });
  // An imported record may be of a schedule that this version refuses.
  std::vector<Record> best;
  for (Record& record : leaders) {
    if (best.size() < count && workload_.Lower(kernel_, SettingsOf(record.schedule()))) {
      best.push_back(std::move(record));
    }
  }
  return best;
}

void FillResult(const Measurement& measurement, const std::vector<size_t>& layers, Record& record) {
  record.set_outcome(measurement.outcome);
  record.set_unit(measurement.unit);
  for (const Round& round : measurement.rounds) record.add_costs(CostIn(round, layers));
  for (const Round& round : measurement.default_rounds) {
    record.add_default_costs(CostIn(round, layers));
  }
  record.set_unix_milliseconds(std::chrono::system_clock::now().time_since_epoch() /
                               std::chrono::milliseconds(1));
}

}  // namespace ingot::tuning
