#include "daemon/farm/worker_pool.h"

#include <algorithm>
#include <utility>

#include <absl/cleanup/cleanup.h>
#include "support/diagnostic.h"
#include "wire/convert.h"
#include "wire/farm.h"

namespace ingot {
namespace {

constexpr auto kFarmPollInterval = std::chrono::milliseconds(100);
constexpr size_t kMostQueuedReplies = 16;

}  // namespace

LentDevice::LentDevice(std::string team, v1::Device hello,
                       std::function<bool(const v1::DeviceRequest&)> send)
    : team_(std::move(team)), info_(std::move(hello)), send_(std::move(send)) {
  for (const std::string& target : info_.targets()) targets_.push_back(ParseTarget(target));
  info_.clear_busy();
  info_.clear_leases();
}

void LentDevice::Deliver(v1::DeviceReply reply) {
  const Lock lock(mutex_);
  const auto is_stale = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return lease_ == 0 || reply.lease() != lease_;
  };
  lock.Await([&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return is_stale() || replies_.size() < kMostQueuedReplies;
  });
  if (!is_stale()) replies_.push_back(std::move(reply));
}

void LentDevice::SendHeartbeat() {
  v1::DeviceRequest heartbeat;
  heartbeat.set_heartbeat(true);
  IfFree(send_mutex_, [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(send_mutex_) {
    if (send_) send_(heartbeat);
  });
}

bool LentDevice::Send(const v1::DeviceRequest& request) {
  const Lock lock(send_mutex_);
  return send_ && send_(request);
}

void LentDevice::Disconnect() {
  const Lock sending(send_mutex_);
  const Lock lock(mutex_);
  send_ = nullptr;
  lost_ = true;
}

DeviceLease::DeviceLease(WorkerPool& pool, std::shared_ptr<LentDevice> worker)
    : pool_(pool), worker_(std::move(worker)), info_(worker_->info_) {
  const Lock lock(worker_->mutex_);
  worker_->lease_ = info_.leases();
}

DeviceLease::~DeviceLease() {
  {
    const Lock lock(worker_->mutex_);
    worker_->lease_ = 0;
    worker_->replies_.clear();
  }
  v1::DeviceRequest unload;
  unload.set_lease(info_.leases());
  unload.set_unload(true);
  worker_->Send(unload);
  pool_.Release(*worker_);
}

void DeviceLease::Load(const std::map<std::string, cache::Blob>& files, const v1::LoadModels& load,
                       const FarmCheckpoint& checkpoint) {
  v1::DeviceRequest request;
  for (const auto& [path, blob] : files) {
    uint64_t offset = 0;
    do {
      checkpoint();
      request.mutable_file()->set_path(path);
      std::string& data = *request.mutable_file()->mutable_data();
      data.clear();
      blob.Read(offset, std::min<uint64_t>(wire::kFarmPartBytes, blob.size() - offset),
                [&](std::string_view piece) { data += piece; });
      Send(request);
    } while ((offset += wire::kFarmPartBytes) < blob.size());
    if (!blob.IsIntact()) Fail(code::kUnavailable, "a cached output was damaged while in use");
  }
  *request.mutable_load() = load;
  Send(request);
  const v1::DeviceReply reply = Receive(checkpoint);
  if (reply.has_loaded()) return;
  if (reply.failure().diagnostics().empty()) FailAsLost();
  throw Error(wire::DiagnosticsOf(reply.failure().diagnostics()));
}

void DeviceLease::Send(v1::DeviceRequest request) {
  request.set_lease(info_.leases());
  if (!worker_->Send(request)) FailAsLost();
}

v1::DeviceReply DeviceLease::Receive(const FarmCheckpoint& checkpoint) {
  LentDevice& worker = *worker_;
  while (true) {
    checkpoint();
    const Lock lock(worker.mutex_);
    const auto has_news = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(worker.mutex_) {
      return worker.lost_ || !worker.replies_.empty();
    };
    if (!lock.Await(has_news, kFarmPollInterval)) continue;
    if (worker.replies_.empty()) FailAsLost();
    v1::DeviceReply reply = std::move(worker.replies_.front());
    worker.replies_.pop_front();
    reply.clear_lease();
    return reply;
  }
}

void DeviceLease::FailAsLost() const {
  Fail(kWorkerLost, "lost the worker that lent '{}' at {}", Printable(info_.device()),
       Printable(info_.hostname()));
}

v1::Device WorkerPool::Add(const std::shared_ptr<LentDevice>& worker) {
  const Lock lock(mutex_);
  worker->info_.set_id(++last_id_);
  workers_.push_back(worker);
  ++changes_;
  return worker->info_;
}

void WorkerPool::Remove(const std::shared_ptr<LentDevice>& worker) {
  {
    const Lock lock(mutex_);
    std::erase(workers_, worker);
    ++changes_;
  }
  worker->Disconnect();
}

std::vector<v1::Device> WorkerPool::List(const std::string& team) const {
  const Lock lock(mutex_);
  std::vector<v1::Device> devices;
  for (const auto& worker : workers_) {
    if (worker->team_ == team) devices.push_back(worker->info_);
  }
  return devices;
}

std::vector<v1::Device> WorkerPool::List(const DeviceWish& wish) const {
  const Lock lock(mutex_);
  std::vector<v1::Device> devices;
  for (const auto& worker : workers_) {
    if (Suits(*worker, wish)) devices.push_back(worker->info_);
  }
  return devices;
}

bool WorkerPool::Suits(const LentDevice& worker, const DeviceWish& wish) {
  const auto& labels = worker.info_.labels();
  return worker.team_ == wish.team &&
         (wish.label.empty() || std::count(labels.begin(), labels.end(), wish.label) != 0) &&
         std::any_of(worker.targets_.begin(), worker.targets_.end(),
                     [&](const Target& target) { return target.Runs(wish.target); }) &&
         (!wish.accept || wish.accept(worker.info_));
}

std::shared_ptr<LentDevice> WorkerPool::FindFree(Queue::const_iterator place) const {
  bool any_suits = false;
  for (const auto& worker : workers_) {
    const auto suits = [&](const DeviceWish* wish) { return Suits(*worker, *wish); };
    if (!suits(*place)) continue;
    any_suits = true;
    if (!worker->info_.busy() && std::none_of(waiting_.begin(), place, suits)) return worker;
  }
  if (!any_suits) FailOnWish(**place);
  return nullptr;
}

void WorkerPool::FailOnWish(const DeviceWish& wish) const {
  constexpr size_t kMostListed = 10;
  Diagnostic failure{
      .code = kNoDevice,
      .message = fmt::format("no worker{} runs code for {}",
                             wish.label.empty() ? "" : fmt::format(" labelled '{}'", wish.label),
                             wish.target.name),
      .hint = "start one with `ingot worker --device DEVICE`; `ingot devices` lists them"};
  for (const auto& worker : workers_) {
    if (worker->team_ != wish.team || failure.notes.size() == kMostListed) continue;
    const v1::Device& info = worker->info_;
    failure.notes.push_back(fmt::format("{} at {} [{}] runs {}", info.device(), info.hostname(),
                                        fmt::join(info.labels(), ", "),
                                        fmt::join(info.targets(), ", ")));
  }
  throw Error(std::move(failure));
}

std::unique_ptr<DeviceLease> WorkerPool::Acquire(const DeviceWish& wish,
                                                 const FarmCheckpoint& checkpoint) {
  Queue::iterator place;
  {
    const Lock lock(mutex_);
    place = waiting_.insert(waiting_.end(), &wish);
  }
  const absl::Cleanup leave_queue = [&] {
    const Lock lock(mutex_);
    waiting_.erase(place);
    ++changes_;
  };
  for (;; checkpoint()) {
    const Lock lock(mutex_);
    if (std::shared_ptr<LentDevice> worker = FindFree(place)) {
      worker->info_.set_busy(true);
      worker->info_.set_leases(worker->info_.leases() + 1);
      return std::unique_ptr<DeviceLease>(new DeviceLease(*this, std::move(worker)));
    }
    const uint64_t seen = changes_;
    lock.Await([&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return changes_ != seen; },
               kFarmPollInterval);
  }
}

bool WorkerPool::IsWanted(const DeviceLease& lease) const {
  const Lock lock(mutex_);
  return std::any_of(waiting_.begin(), waiting_.end(),
                     [&](const DeviceWish* wish) { return Suits(*lease.worker_, *wish); });
}

void WorkerPool::Release(LentDevice& worker) {
  const Lock lock(mutex_);
  worker.info_.set_busy(false);
  ++changes_;
}

}  // namespace ingot
