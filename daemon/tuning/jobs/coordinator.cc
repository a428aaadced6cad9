#include "daemon/tuning/jobs/coordinator.h"

#include <algorithm>
#include <utility>

#include "daemon/requests/options.h"
#include "daemon/tuning/jobs/job.h"
#include "daemon/tuning/jobs/job_files.h"
#include "support/log.h"
#include "wire/convert.h"

namespace ingot::tuning {
namespace {

constexpr auto kDispatchInterval = std::chrono::milliseconds(50);
constexpr int kStrikesBeforeQuarantine = 3;
constexpr auto kQuarantineTime = std::chrono::minutes(10);

constexpr int64_t kDefaultTrials = 200;
constexpr int kDefaultBatch = 8;
constexpr int kLargestBatch = 64;
constexpr uint32_t kDefaultTimeoutMilliseconds = 30'000;
constexpr uint32_t kLongestTimeoutMilliseconds = 24 * 3600'000;

v1::TuningSettings NormalizeSettings(v1::TuningSettings settings) {
  const auto require = [](bool holds, std::string_view otherwise) {
    if (!holds) Fail(code::kInvalidOption, "{}", otherwise);
  };
  if (settings.trials() == 0 && settings.seconds() == 0) settings.set_trials(kDefaultTrials);
  if (settings.batch() == 0) settings.set_batch(kDefaultBatch);
  if (settings.timeout_milliseconds() == 0) {
    settings.set_timeout_milliseconds(kDefaultTimeoutMilliseconds);
  }
  if (settings.search().empty()) settings.set_search("guided");
  require(settings.trials() >= 0 && settings.seconds() >= 0, "a budget cannot be negative");
  require(settings.batch() >= 1 && settings.batch() <= kLargestBatch,
          "a batch holds from 1 to 64 candidates");
  require(settings.timeout_milliseconds() <= kLongestTimeoutMilliseconds,
          "the timeout may be at most a day");
  require(settings.search() == "guided" || settings.search() == "random",
          "the search must be 'guided' or 'random'");
  require(settings.key().size() <= 64 && settings.label().size() <= 256 &&
              settings.device_class().size() <= 256,
          "the job's key, label or device class is too long");
  return settings;
}

// Differs between the targets of one request.
std::string RequestKey(const std::string& key, const v1::File& model,
                       const v1::CompileOptions& options) {
  Hasher hasher;
  hasher.Field(key);
  hasher.Field(wire::DigestOf(model).raw());
  hasher.Field(wire::Canonical(options));
  return hasher.Finish().Hex();
}

// An executor's emulators count as devices with negative ids, for a job that counts instructions.
void AddExecutorSeats(const cache::Executor& executor, const Job& job,
                      std::vector<v1::Device>& devices) {
  const int seats = executor.JobsFor(cache::RemoteAction::kTrial);
  if (seats == 0 || job.Status().settings().device_class() != "qemu") return;
  if (const DeviceWish wish = job.Wish(); !wish.label.empty() || !wish.target.is_microcontroller())
    return;
  for (int seat = 1; seat <= seats; ++seat) {
    v1::Device& device = devices.emplace_back();
    device.set_id(-seat);
    device.set_device("qemu");
    device.set_device_class("qemu");
    device.set_hostname("the executor");
  }
}

}  // namespace

// One assignment on one device.
struct Coordinator::Shift {
  v1::Device device;
  std::shared_ptr<Job> job;
  Job::Assignment assignment;
};

Coordinator::Coordinator(const BuildResources& resources, WorkerPool& pool, bool resumes)
    : resources_(resources),
      store_(resources.records),
      pool_(pool),
      resumes_(resumes),
      watcher_([this] { Watch(); }) {}

Coordinator::~Coordinator() {
  {
    const Lock lock(mutex_);
    stopping_ = true;
  }
  watcher_.join();
  for (auto& [id, station] : stations_) {
    if (station.thread.joinable()) station.thread.join();
  }
}

void Coordinator::LoadJobs() {
  if (loaded_) return;
  std::map<int64_t, std::shared_ptr<Job>> jobs;
  for (v1::TuningJob& state : store_.Jobs()) {
    last_id_ = state.id();
    jobs[last_id_] = std::make_shared<Job>(resources_, std::move(state));
  }
  jobs_ = std::move(jobs);
  loaded_ = true;
  for (const auto& [id, job] : jobs_) Enrol(job);
}

// A job that joins is owed nothing for the time before.
void Coordinator::Enrol(const std::shared_ptr<Job>& job) {
  if (!resumes_ || !job->is_running()) return;
  Clock::duration least = running_.empty() ? Clock::duration() : Clock::duration::max();
  for (const auto& [id, share] : running_) least = std::min(least, share.used);
  running_.try_emplace(job->id(), Share{.job = job, .used = least});
  Dispatch();
}

int64_t Coordinator::Start(Requester& requester, const v1::File& model,
                           const v1::CompileOptions& options, v1::TuningSettings settings) {
  if (!options.shapes().empty()) {
    Fail(code::kInvalidOption, "tune one shape at a time: their records all serve the library");
  }
  v1::TuningJob state;
  state.set_team(requester.team());
  state.set_state(v1::TuningJob::STATE_RUNNING);
  state.set_created_unix_milliseconds(std::chrono::system_clock::now().time_since_epoch() /
                                      std::chrono::milliseconds(1));
  *state.mutable_model() = model;
  *state.mutable_options() = NormalizeOptions(options);
  state.mutable_options()->clear_emit();
  state.mutable_options()->clear_runtime();
  state.mutable_options()->clear_executor();
  state.mutable_options()->clear_update_of();
  state.mutable_options()->clear_tuning();
  state.mutable_options()->clear_tuning_log();
  *state.mutable_settings() = NormalizeSettings(std::move(settings));
  if (std::string& key = *state.mutable_settings()->mutable_key(); !key.empty()) {
    key = RequestKey(key, model, state.options());
    for (const v1::TuningJob& earlier : Jobs(requester.team())) {
      if (earlier.settings().key() == key) return earlier.id();
    }
  }
  store_.Append(requester.team(), {});  // Fails now if it is going to.
  {
    const Lock lock(mutex_);
    LoadJobs();
    state.set_id(++last_id_);
  }
  const Path folder = Job::FolderOf(store_, state.id());
  try {
    SaveJobFiles(resources_, requester, folder, state);
    store_.PutJob(state);
    store_.Sync();
  } catch (...) {
    std::error_code ignored;
    std::filesystem::remove_all(folder, ignored);
    throw;
  }
  const auto job = std::make_shared<Job>(resources_, state);
  const Lock lock(mutex_);
  jobs_[job->id()] = job;
  Enrol(job);
  return job->id();
}

std::vector<v1::TuningJob> Coordinator::Jobs(const std::string& team) {
  const Lock lock(mutex_);
  LoadJobs();
  std::vector<v1::TuningJob> jobs;
  for (const auto& [id, job] : jobs_) {
    if (job->team() == team) jobs.push_back(job->Status());
  }
  return jobs;
}

std::shared_ptr<Job> Coordinator::Find(const std::string& team, int64_t id) {
  const Lock lock(mutex_);
  LoadJobs();
  const auto found = jobs_.find(id);
  if (found != jobs_.end() && found->second->team() == team) return found->second;
  throw Error(Diagnostic{.code = kNoSuchJob,
                         .message = fmt::format("there is no tuning job {}", id),
                         .hint = "`ingot tune list` shows them"});
}

v1::TuningJob Coordinator::Status(const std::string& team, int64_t id) {
  return Find(team, id)->Status();
}

void Coordinator::Cancel(const std::string& team, int64_t id, bool discard) {
  Find(team, id)->Cancel(discard);
}

void Coordinator::Resume(const std::string& team, int64_t id) {
  const std::shared_ptr<Job> job = Find(team, id);
  job->Resume();
  const Lock lock(mutex_);
  // Whoever resumes a job believes that its devices work again.
  for (const v1::Device& device : pool_.List(job->Wish())) {
    stations_[device.id()].quarantined_until = {};
  }
  Enrol(job);
}

void Coordinator::Watch() {
  const Lock lock(mutex_);
  try {
    if (resumes_) LoadJobs();
  } catch (const std::exception& error) {
    Log(Severity::kWarning, "{}", error.what());
  }
  while (!stopping_) {
    Dispatch();
    const bool is_idle = running_.empty();
    const auto has_news = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
      return stopping_ || (is_idle && !running_.empty());
    };
    if (is_idle && stations_.empty()) {
      lock.Await(has_news);
    } else {
      lock.Await(has_news, is_idle ? kDispatchInterval * 100 : kDispatchInterval);
    }
  }
}

void Coordinator::Dispatch() {
  if (stopping_) return;
  const Clock::time_point now = Clock::now();
  std::erase_if(running_, [](const auto& entry) { return !entry.second.job->is_running(); });
  std::map<int64_t, v1::Device> idle;
  for (auto& [id, share] : running_) {
    std::vector<int64_t> usable;
    std::vector<v1::Device> suitable = pool_.List(share.job->Wish());
    AddExecutorSeats(resources_.executor, *share.job, suitable);
    for (const v1::Device& device : suitable) {
      const Station& station = stations_[device.id()];
      if (station.quarantined_until > now) continue;
      usable.push_back(device.id());
      if (!station.working && !device.busy()) idle.emplace(device.id(), device);
    }
    share.devices = {usable.begin(), usable.end()};
    share.job->Review(usable, suitable.size() - usable.size());
  }
  for (auto& [id, station] : stations_) {
    if (!station.working && station.thread.joinable()) station.thread.join();
  }
  for (const auto& [id, device] : idle) {
    std::optional<Shift> shift = ClaimFor(device);
    if (!shift) continue;
    stations_[id].working = true;
    stations_[id].thread = std::thread(&Coordinator::Work, this, std::move(*shift));
  }
  std::erase_if(stations_, [&](const auto& entry) {
    const Station& station = entry.second;
    return !station.working && station.strikes == 0 && station.quarantined_until <= now;
  });
}

std::optional<Coordinator::Shift> Coordinator::ClaimFor(const v1::Device& device) {
  // Equal numbers of devices first, and equal time on them second.
  std::multimap<std::pair<int, Clock::duration>, const Share*> by_need;
  for (const auto& [id, share] : running_) {
    if (!share.devices.contains(device.id())) continue;
    by_need.emplace(std::pair(share.job->active(), share.used), &share);
  }
  for (const auto& [need, share] : by_need) {
    if (auto assignment = share->job->Claim(device)) return Shift{device, share->job, *assignment};
  }
  return std::nullopt;
}

void Coordinator::Work(Shift shift) {
  const v1::Device device = shift.device;
  const FarmCheckpoint checkpoint = [this] {
    if (stopping_) Fail(code::kCancelled, "the daemon is stopping");
  };
  while (true) {
    DeviceWish wish = shift.job->Wish();
    wish.accept = [&](const v1::Device& other) { return other.id() == device.id(); };
    const auto load = [&](const TrialProgram& program, const FarmCheckpoint& wait) {
      if (device.id() < 0) return LoadOnExecutor(resources_.executor, program, wait);
      return LoadOnLease(pool_.Acquire(wish, wait), program, wait);
    };
    const Clock::time_point start = Clock::now();
    const Job::Performance result =
        shift.job->Perform(shift.assignment, {device, load, checkpoint});
    shift.assignment = {};  // It may hold the last of a model, which takes a while to free.

    const Lock lock(mutex_);
    if (const auto share = running_.find(shift.job->id()); share != running_.end()) {
      share->second.used += Clock::now() - start;
    }
    Station& station = stations_[device.id()];
    if (result.measured) station.strikes = 0;
    if (result.device_failure) Strike(device, *shift.job, *result.device_failure);
    const bool goes_on =
        !stopping_ && !result.worker_lost && station.quarantined_until <= Clock::now();
    std::optional<Shift> next = goes_on ? ClaimFor(device) : std::nullopt;
    if (!next) {
      station.working = false;
      return;
    }
    shift = std::move(*next);
  }
}

// After its quarantine a device has one chance.
void Coordinator::Strike(const v1::Device& device, Job& job, const Diagnostic& failure) {
  Station& station = stations_[device.id()];
  if (++station.strikes < kStrikesBeforeQuarantine) return;
  station.quarantined_until = Clock::now() + kQuarantineTime;
  Diagnostic warning = failure;
  warning.code = "quarantined";
  warning.message = fmt::format("'{}' at {} is in quarantine for {} minutes: {}", device.device(),
                                device.hostname(), kQuarantineTime.count(), failure.message);
  Log(Severity::kWarning, "{}", Printable(warning.message));
  job.Warn(std::move(warning));
}

}  // namespace ingot::tuning
