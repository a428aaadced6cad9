#include "cache/remote/remote_tier.h"

#include <algorithm>
#include <optional>

#include "support/log.h"
#include "wire/convert.h"

namespace ingot::cache {
namespace {

constexpr int64_t kMostQueuedBytes = 64 << 20;
constexpr int kMostWriteAttempts = 3;
constexpr std::chrono::seconds kFirstRest{1};
constexpr std::chrono::seconds kLongestRest{30};
constexpr std::chrono::seconds kReadOnlyTime{60};
constexpr std::chrono::seconds kFinalWriteTime{5};

// A large value is an open file, so this bounds those too: to a few models' blocks.
int64_t QueueCost(const Blob& value) {
  const bool is_file = value.size() > BlobWriter::kMostInMemory;
  return is_file ? kMostQueuedBytes / 1024 : static_cast<int64_t>(value.size()) + 1024;
}

}  // namespace

RemoteTier::RemoteTier(const RemoteSettings& settings, std::set<std::string> local_kinds)
    : store_(settings),
      local_kinds_(std::move(local_kinds)),
      counts_{.reads = {{"hit", 0}, {"miss", 0}, {"forged", 0}, {"failed", 0}, {"skipped", 0}},
              .writes = {{"written", 0}, {"refused", 0}, {"failed", 0}, {"dropped", 0}}},
      writer_([this] { WriteQueued(); }) {}

RemoteTier::~RemoteTier() {
  const Lock lock(mutex_);
  lock.Await([&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return queue_.empty() || !counts_.up; },
             kFinalWriteTime);
  stopping_ = true;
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
}

void RemoteTier::NoteFailure(std::string_view reason) {
  if (std::exchange(counts_.up, false)) {
    Log(Severity::kWarning, "going on without the remote cache for now: {}", reason);
    rest_ = kFirstRest;
  }
  next_try_ = Clock::now() + rest_;
}

bool RemoteTier::Fetch(const Key& key, const Append& append) {
  if (local_kinds_.contains(key.kind)) return false;
  if (const Lock lock(mutex_); !MayCall()) {
    ++counts_.reads["skipped"];
    return false;
  }
  try {
    using Found = ActionStore::Found;
    const Found found = store_.Read(key, append);
    if (found == Found::kForged) {
      Log(Severity::kWarning, "ignoring a remote {} with a wrong MAC or digest", key.kind);
    }
    const Lock lock(mutex_);
    NoteSuccess();
    ++counts_.reads[found == Found::kYes ? "hit" : found == Found::kNo ? "miss" : "forged"];
    return found == Found::kYes;
  } catch (const Error& error) {
    const Lock lock(mutex_);
    NoteFailure(error.what());
    ++counts_.reads["failed"];
    return false;
  }
}

void RemoteTier::Offer(const Key& key, const Blob& value) {
  if (local_kinds_.contains(key.kind)) return;
  const Lock lock(mutex_);
  if (read_only_until_ > Clock::now()) {
    ++counts_.writes["refused"];
    return;
  }
  if (queued_bytes_ + QueueCost(value) > kMostQueuedBytes) {
    ++counts_.writes["dropped"];
    return;
  }
  queued_bytes_ += QueueCost(value);
  queue_.push_back({key, value});
}

std::optional<RemoteTier::PendingWrite> RemoteTier::NextWrite() {
  const Lock lock(mutex_);
  while (true) {
    lock.Await([&]()
                   ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return stopping_ || !queue_.empty(); });
    if (stopping_) return std::nullopt;
    if (MayCall()) return queue_.front();
    lock.Await([&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return stopping_ || counts_.up; },
               next_try_ - Clock::now());
  }
}

void RemoteTier::WriteQueued() {
  while (const std::optional<PendingWrite> write = NextWrite()) {
    Diagnostic failure;
    try {
      store_.Write(write->key, write->value);
    } catch (const std::exception&) {
      failure = wire::CurrentError().diagnostic();
    }
    const Lock lock(mutex_);
    if (failure.code.empty()) {
      NoteSuccess();
      ++counts_.writes["written"];
    } else if (failure.code == code::kUnavailable) {
      NoteFailure(failure.message);
      if (++queue_.front().attempts < kMostWriteAttempts) continue;
      ++counts_.writes["failed"];
    } else {
      NoteSuccess();
      ++counts_.writes["refused"];
      if (failure.code == wire::kAccessDenied &&
          !std::exchange(read_only_until_, Clock::now() + kReadOnlyTime)) {
        Log(Severity::kNote, "only reading the remote cache: {}", failure.message);
      }
    }
    queued_bytes_ -= QueueCost(write->value);
    queue_.pop_front();
  }
}

RemoteTier::Counts RemoteTier::counts() const {
  const Lock lock(mutex_);
  Counts counts = counts_;
  counts.queued = static_cast<int64_t>(queue_.size());
  return counts;
}

}  // namespace ingot::cache
