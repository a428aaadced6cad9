#include "daemon/tuning/jobs/job.h"

#include <algorithm>
#include <utility>

#include "support/log.h"
#include "wire/convert.h"

namespace ingot::tuning {
namespace {

using JobClock = std::chrono::steady_clock;

constexpr int kSearchRounds = 5;
constexpr int kMostCurvePoints = 256;
constexpr int kMostJobWarnings = 20;
constexpr size_t kMostLayersShown = 1000;

void ThinOut(google::protobuf::RepeatedPtrField<v1::TuningJob::Point>& curve) {
  const int kept = (curve.size() + 1) / 2;
  for (int i = 1; i < kept; ++i) curve.SwapElements(i, 2 * i);
  curve.DeleteSubrange(kept, curve.size() - kept);
}

double GainOf(const std::vector<v1::TuningJob::Layer>& layers) {
  double before = 0, after = 0;
  for (const auto& layer : layers) {
    before += static_cast<double>(layer.before());
    after += static_cast<double>(layer.after());
  }
  return before > 0 ? 1 - after / before : 0;
}

void AddSlowestLayers(const std::vector<v1::TuningJob::Layer>& layers, v1::TuningJob& job) {
  std::vector<int64_t> costs(kMostLayersShown + 1, 0);
  for (const auto& layer : layers) costs.push_back(layer.before());
  std::nth_element(costs.begin(), costs.begin() + kMostLayersShown, costs.end(), std::greater());
  for (const auto& layer : layers) {
    if (layer.before() > costs[kMostLayersShown]) *job.add_layers() = layer;
  }
}

}  // namespace

Job::Job(const BuildResources& resources, v1::TuningJob state)
    : resources_(resources),
      store_(resources.records),
      id_(state.id()),
      team_(state.team()),
      timeout_(state.settings().timeout_milliseconds()),
      running_(state.state() == v1::TuningJob::STATE_RUNNING),
      state_(std::move(state)) {
  state_.clear_devices();
  if (state_.state() == v1::TuningJob::STATE_DONE) return;
  state_.clear_trials();
  state_.clear_failed_trials();
  store_.ScanJob(id_, 0, [&](const v1::StoredRecord& stored) {
    const Lock lock(mutex_);
    Count(stored.record());
    return true;
  });
}

Path Job::FolderOf(const RecordStore& store, int64_t id) {
  return store.data_dir() / "jobs" / std::to_string(id);
}

v1::TuningJob Job::Status() const {
  const Lock lock(mutex_);
  v1::TuningJob status = state_;
  status.set_seconds(Seconds());
  if (!running_) return status;
  status.set_stage(active_ == 0  ? "waiting for a device"
                   : !campaign_  ? "finding the kernels"
                   : concluding_ ? "comparing with the default"
                                 : "searching");
  return status;
}

DeviceWish Job::Wish() const {
  const Lock lock(mutex_);
  const v1::TuningSettings& settings = state_.settings();
  return {team_, settings.label(), ParseTarget(state_.options().target()),
          [wanted = settings.device_class()](const v1::Device& device) {
            return wanted.empty() ? !device.device_class().empty()
                                  : device.device_class() == wanted;
          }};
}

double Job::Seconds() const {
  const std::chrono::duration<double> open = JobClock::now() - active_since_;
  return state_.seconds() + (active_ > 0 ? open.count() : 0);
}

int64_t Job::TrialsLeft() const {
  const int64_t budget = state_.settings().trials();
  return budget == 0 ? INT64_MAX : budget - state_.trials() - reserved_;
}

bool Job::IsSearchOver() const {
  const auto seconds = static_cast<double>(state_.settings().seconds());
  const auto& fronts = campaign_->fronts();
  return TrialsLeft() <= 0 || (seconds > 0 && Seconds() >= seconds) ||
         std::none_of(fronts.begin(), fronts.end(), [](const auto& front) { return front.open; });
}

std::optional<Job::Assignment> Job::NextAssignment(const v1::Device& device) {
  if (!campaign_ || IsSearchOver()) {
    if (active_ > 0 || verdict_setbacks_.Bars(device.id())) return std::nullopt;
    concluding_ = campaign_ != nullptr;
    return Assignment{concluding_ ? Assignment::kVerdict : Assignment::kPrepare, campaign_};
  }
  Campaign::Front* const front = campaign_->MostPromising(device.id());
  if (front == nullptr) return std::nullopt;
  const auto trials = static_cast<int>(std::min<int64_t>(state_.settings().batch(), TrialsLeft()));
  reserved_ += trials;
  front->reserved += trials;
  return Assignment{Assignment::kBatch, campaign_, front, trials};
}

std::optional<Job::Assignment> Job::Claim(const v1::Device& device) {
  const Lock lock(mutex_);
  if (!running_) return std::nullopt;
  std::string& device_class = *state_.mutable_settings()->mutable_device_class();
  if (device_class.empty()) device_class = device.device_class();
  if (device_class != device.device_class()) return std::nullopt;

  std::optional<Assignment> assignment = NextAssignment(device);
  if (!assignment) return std::nullopt;
  assignment->epoch = epoch_;
  if (active_++ == 0) active_since_ = JobClock::now();
  return assignment;
}

void Job::CheckEpoch(uint64_t epoch) const {
  if (epoch != epoch_) Fail(code::kCancelled, "the job has stopped");
}

Job::Performance Job::Perform(const Assignment& assignment, DeviceAccess access) {
  access.checkpoint = [this, epoch = assignment.epoch, outer = access.checkpoint] {
    outer();
    CheckEpoch(epoch);
  };
  Performance performance;
  std::optional<Error> problem;
  try {
    if (assignment.kind == Assignment::kPrepare) Prepare(assignment, access);
    if (assignment.kind == Assignment::kBatch) performance.measured = RunBatch(assignment, access);
    if (assignment.kind == Assignment::kVerdict) Conclude(assignment, access);
  } catch (const std::exception&) {
    problem = wire::CurrentError();
  }

  const Lock lock(mutex_);
  state_.set_seconds(Seconds());
  active_since_ = JobClock::now();
  --active_;
  reserved_ -= assignment.trials;
  if (assignment.front != nullptr) assignment.front->reserved -= assignment.trials;
  if (!problem || assignment.epoch != epoch_) return performance;

  if (assignment.front != nullptr) assignment.front->open = true;
  if (IsInterruption(*problem)) {
    performance.worker_lost = true;
  } else if (problem->diagnostic().code == kMeasurementFailed) {
    performance.device_failure = last_failure_ = problem->diagnostic();
    (assignment.front ? assignment.front->setbacks : verdict_setbacks_).Add(access.device.id());
  } else {
    FailWith(problem->diagnostics());
  }
  return performance;
}

void Job::Prepare(const Assignment& assignment, const DeviceAccess& access) {
  const v1::TuningJob state = Status();
  const auto campaign = std::make_shared<Campaign>(
      std::make_unique<Workload>(resources_, FolderOf(store_, id_), state, access.device,
                                 access.checkpoint),
      state, store_);
  const auto& fronts = campaign->fronts();

  const Lock lock(mutex_);
  CheckEpoch(assignment.epoch);
  campaign_ = campaign;
  const std::vector<uint64_t>& reused = campaign->reused_records();
  state_.mutable_reused_records()->Assign(reused.begin(), reused.end());
  state_.set_kernels(static_cast<int>(fronts.size()));
  state_.set_kernels_reused(static_cast<int>(
      std::count_if(fronts.begin(), fronts.end(), [](const auto& front) { return front.reused; })));
  NoteProgress(campaign->EstimatedGain());
  Save();
}

bool Job::RunBatch(const Assignment& assignment, const DeviceAccess& access) {
  KernelTuner& tuner = *assignment.front->tuner;
  const std::vector<Candidate> candidates = tuner.Take(assignment.trials);
  if (candidates.empty()) {
    const Lock lock(mutex_);
    // Another batch may have been put back since.
    assignment.front->open = tuner.has_waiting();
    return false;
  }
  std::vector<Record> records;
  try {
    records = tuner.Measure(access, candidates,
                            {.rounds = kSearchRounds, .drop_laggards = true, .timeout = timeout_});
    access.checkpoint();
    store_.Append(team_, records, id_);
  } catch (...) {
    tuner.PutBack(candidates);
    throw;
  }
  tuner.Learn(records);

  const Lock lock(mutex_);
  for (const Record& record : records) Count(record);
  NoteProgress(assignment.campaign->EstimatedGain());
  Save();
  return true;
}

void Job::Conclude(const Assignment& assignment, const DeviceAccess& access) {
  const Campaign& campaign = *assignment.campaign;
  const Verdict verdict = Judge(campaign.workload(), campaign.Entrants(), access, timeout_);
  {
    const Lock lock(mutex_);
    CheckEpoch(assignment.epoch);
    store_.Append(team_, verdict.records, id_);
    state_.set_unit(verdict.unit);
    AddSlowestLayers(verdict.layers, state_);
    NoteProgress(GainOf(verdict.layers));
    Stop(v1::TuningJob::STATE_DONE);
  }
  std::error_code ignored;
  std::filesystem::remove_all(FolderOf(store_, id_), ignored);
}

void Job::Count(const Record& record) {
  if (record.final()) return;
  state_.set_trials(state_.trials() + 1);
  if (record.outcome() != Record::OUTCOME_OK) state_.set_failed_trials(state_.failed_trials() + 1);
}

void Job::NoteProgress(double gain) {
  state_.set_gain(gain);
  if (state_.curve_size() >= kMostCurvePoints) ThinOut(*state_.mutable_curve());
  v1::TuningJob::Point& point = *state_.add_curve();
  point.set_trials(state_.trials());
  point.set_seconds(Seconds());
  point.set_gain(gain);
}

void Job::Save() {
  state_.set_seconds(Seconds());
  active_since_ = JobClock::now();
  store_.PutJob(state_);
}

void Job::Stop(v1::TuningJob::State state) {
  state_.set_state(state);
  state_.clear_devices();
  running_ = false;
  ++epoch_;
  campaign_.reset();
  concluding_ = false;
  verdict_setbacks_ = {};
  Save();
  store_.Sync();
}

void Job::FailWith(const std::vector<Diagnostic>& errors) {
  Log(Severity::kWarning, "tuning job {} has failed: {}", id_, errors[0].message);
  wire::AddDiagnostics(errors, *state_.mutable_diagnostics());
  try {
    Stop(v1::TuningJob::STATE_FAILED);
  } catch (const Error& error) {
    Log(Severity::kWarning, "{}", error.what());
  }
}

void Job::Review(const std::vector<int64_t>& usable, size_t quarantined) {
  const Lock lock(mutex_);
  if (!running_) return;
  state_.set_devices(static_cast<int>(usable.size()));
  if (active_ > 0 || !last_failure_ || usable.size() + quarantined == 0) return;

  const auto bars_all = [&](const Setbacks& setbacks) {
    return std::all_of(usable.begin(), usable.end(), [&](int64_t id) { return setbacks.Bars(id); });
  };
  const auto is_stuck = [&](const Campaign::Front& front) {
    return !front.open || bars_all(front.setbacks);
  };
  const bool never_worked =
      campaign_ && state_.trials() == 0 && !IsSearchOver() &&
      std::all_of(campaign_->fronts().begin(), campaign_->fronts().end(), is_stuck);
  if (never_worked || bars_all(verdict_setbacks_)) {
    Diagnostic error = *last_failure_;
    error.hint =
        fmt::format("mend the device, restart its worker, and run `ingot tune resume {}`", id_);
    return FailWith({error});
  }
  if (!campaign_) return;
  for (Campaign::Front& front : campaign_->fronts()) {
    if (!front.open || !bars_all(front.setbacks)) continue;
    front.open = false;
    Diagnostic warning = *last_failure_;
    warning.node = campaign_->workload().layers()[front.tuner->kernel().layers[0]].nodes;
    warning.message = "left this layer, as no device can run it: " + warning.message;
    AddWarning(std::move(warning));
  }
}

void Job::Warn(Diagnostic warning) {
  const Lock lock(mutex_);
  AddWarning(std::move(warning));
}

void Job::AddWarning(Diagnostic warning) {
  if (state_.diagnostics_size() >= kMostJobWarnings) return;
  warning.severity = Severity::kWarning;
  wire::AddDiagnostics({warning}, *state_.mutable_diagnostics());
}

void Job::Cancel(bool discard) {
  const Lock lock(mutex_);
  if (running_) Stop(v1::TuningJob::STATE_CANCELLED);
  std::error_code ignored;
  if (discard) std::filesystem::remove_all(FolderOf(store_, id_), ignored);
}

void Job::Resume() {
  const Lock lock(mutex_);
  if (running_ || state_.state() == v1::TuningJob::STATE_DONE) return;
  std::error_code ignored;
  if (!std::filesystem::exists(FolderOf(store_, id_), ignored)) {
    throw Error(Diagnostic{.code = code::kMissingFile,
                           .message = fmt::format("job {} has discarded its model", id_),
                           .hint = "run `ingot tune` again: it goes on from the job's records"});
  }
  state_.set_state(v1::TuningJob::STATE_RUNNING);
  state_.clear_diagnostics();
  last_failure_.reset();
  running_ = true;
  Save();
  store_.Sync();
}

}  // namespace ingot::tuning
