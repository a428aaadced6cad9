#include "cache/remote/remote_tier.h"

#include <algorithm>
#include <optional>

#include "support/log.h"

namespace ingot::cache {
namespace {

constexpr int64_t kMostQueuedBytes = 64 << 20;
constexpr int kMostWriteAttempts = 3;
constexpr std::chrono::seconds kFirstRest{1};
constexpr std::chrono::seconds kLongestRest{30};
constexpr std::chrono::seconds kFinalWriteTime{5};

// A large value is an open file, so this bounds those too.
int64_t QueueCost(const Blob& value) {
  return static_cast<int64_t>(std::min(value.size(), BlobWriter::kMostInMemory)) + 1024;
}

}  // namespace

RemoteTier::RemoteTier(const RemoteSettings& settings, std::set<std::string> local_kinds)
    : store_(settings),
      local_kinds_(std::move(local_kinds)),
      counts_{.reads = {{"hit", 0}, {"miss", 0}, {"forged", 0}, {"failed", 0}, {"skipped", 0}},
              .writes = {{"written", 0}, {"failed", 0}, {"dropped", 0}}},
      writer_([this](const std::stop_token& stop) { WriteQueued(stop); }) {}

RemoteTier::~RemoteTier() {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, kFinalWriteTime, [&] { return queue_.empty() || !counts_.up; });
}

bool RemoteTier::MayCall() {
  if (counts_.up) return true;
  if (Clock::now() < next_try_) return false;
  rest_ = std::min(2 * rest_, kLongestRest);
  next_try_ = Clock::now() + rest_;
  return true;
}

void RemoteTier::NoteSuccess() {
  if (std::exchange(counts_.up, true)) return;
  Log(Severity::kNote, "the remote cache is back");
  changed_.notify_all();
}

void RemoteTier::NoteFailure(std::string_view reason) {
  if (std::exchange(counts_.up, false)) {
    Log(Severity::kWarning, "going on without the remote cache for now: {}", reason);
    rest_ = kFirstRest;
  }
  next_try_ = Clock::now() + rest_;
  changed_.notify_all();
}

bool RemoteTier::Fetch(const Key& key, const Append& append) {
  if (local_kinds_.contains(key.kind)) return false;
  if (const std::lock_guard lock(mutex_); !MayCall()) {
    ++counts_.reads["skipped"];
    return false;
  }
  try {
    using Found = ActionStore::Found;
    const Found found = store_.Read(key, append);
    if (found == Found::kForged) {
      Log(Severity::kWarning, "ignoring a remote {} with a wrong MAC or digest", key.kind);
    }
    const std::lock_guard lock(mutex_);
    NoteSuccess();
    ++counts_.reads[found == Found::kYes ? "hit" : found == Found::kNo ? "miss" : "forged"];
    return found == Found::kYes;
  } catch (const Error& error) {
    const std::lock_guard lock(mutex_);
    NoteFailure(error.what());
    ++counts_.reads["failed"];
    return false;
  }
}

void RemoteTier::Offer(const Key& key, const Blob& value) {
  if (local_kinds_.contains(key.kind)) return;
  const std::lock_guard lock(mutex_);
  if (queued_bytes_ + QueueCost(value) > kMostQueuedBytes) {
    ++counts_.writes["dropped"];
    return;
  }
  queued_bytes_ += QueueCost(value);
  queue_.push_back({key, value});
  changed_.notify_all();
}

void RemoteTier::WriteQueued(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return !queue_.empty(); }) && !stop.stop_requested()) {
    if (!MayCall()) {
      changed_.wait_until(lock, stop, Clock::time_point(next_try_), [&] { return counts_.up; });
      continue;
    }
    PendingWrite& write = queue_.front();
    lock.unlock();
    std::optional<std::string> failure;
    try {
      store_.Write(write.key, write.value);
    } catch (const std::exception& error) {
      failure = error.what();
    }
    lock.lock();
    failure ? NoteFailure(*failure) : NoteSuccess();
    if (failure && ++write.attempts < kMostWriteAttempts) continue;
    ++counts_.writes[failure ? "failed" : "written"];
    queued_bytes_ -= QueueCost(write.value);
    queue_.pop_front();
    changed_.notify_all();
  }
}

RemoteTier::Counts RemoteTier::counts() const {
  const std::lock_guard lock(mutex_);
  Counts counts = counts_;
  counts.queued = static_cast<int64_t>(queue_.size());
  return counts;
}

}  // namespace ingot::cache
