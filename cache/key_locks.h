#pragma once

#include <functional>
#include <set>

#include "cache/key.h"
#include "support/mutex.h"

namespace ingot::cache {

// Called now and then during a wait or long work. Throws to give up.
using Checkpoint = std::function<void()>;

// One lock per key, so that equal work is done once: the first caller computes and stores, and the
// others then find its entry. If it fails or is cancelled, the next one takes over.
class KeyLocks {
 public:
  class Guard {
   public:
    // Waits until no other guard holds `key`.
    Guard(KeyLocks& locks, const Key& key, const Checkpoint& checkpoint);
    Guard(const Guard&) = delete;
    Guard& operator=(const Guard&) = delete;
    ~Guard();

   private:
    KeyLocks& locks_;
    Digest digest_;
  };

 private:
  bool TryTake(const Digest& digest);

  absl::Mutex mutex_;
  std::set<Digest> held_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace ingot::cache
