#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <utility>

#include "cache/remote/action_store.h"
#include "cache/second_tier.h"
#include "support/mutex.h"

namespace ingot::cache {

// An ActionStore as the tier that replicas share. It costs time when it fails, and nothing else.
//
// Writes wait in a bounded queue and go out in order, so a result follows its files. After a
// failure the server is left alone for a while, which doubles each time, and then one call tries it
// again. Meanwhile reads miss at once, and writes wait. A server that only refuses a write is not
// down; if it forbids them, none is tried for a minute.
class RemoteTier final : public SecondTier {
 public:
  struct Counts {
    // By outcome: "hit", "miss", "forged", "failed" or "skipped".
    std::map<std::string, int64_t> reads;
    // "written", "refused", "failed" or "dropped".
    std::map<std::string, int64_t> writes;
    int64_t queued = 0;
    bool up = true;
  };

  // Entries of `local_kinds` are neither fetched nor sent. Throws if the settings are wrong.
  RemoteTier(const RemoteSettings& settings, std::set<std::string> local_kinds);
  // Goes on writing for a few seconds, unless the server is down.
  ~RemoteTier() override;

  bool Fetch(const Key& key, const Append& append) override;
  void Offer(const Key& key, const Blob& value) override;

  Counts counts() const;

 private:
  using Clock = std::chrono::steady_clock;
  struct PendingWrite {
    Key key;
    Blob value;
    int attempts = 0;
  };

  bool MayCall() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void NoteSuccess() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void NoteFailure(std::string_view reason) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Nothing once the tier is destroyed.
  std::optional<PendingWrite> NextWrite();
  void WriteQueued();

  const ActionStore store_;
  const std::set<std::string> local_kinds_;

  mutable absl::Mutex mutex_;
  std::deque<PendingWrite> queue_
      ABSL_GUARDED_BY(mutex_);  // The first stays here while it is written.
  int64_t queued_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  std::chrono::seconds rest_ ABSL_GUARDED_BY(mutex_){
      0};  // Between two tries, while the server is down.
  Clock::time_point next_try_ ABSL_GUARDED_BY(mutex_);
  std::optional<Clock::time_point> read_only_until_ ABSL_GUARDED_BY(mutex_);
  Counts counts_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::jthread writer_;
};

}  // namespace ingot::cache
