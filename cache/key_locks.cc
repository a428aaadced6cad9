#include "cache/key_locks.h"

#include <chrono>

namespace ingot::cache {

bool KeyLocks::TryTake(const Digest& digest) {
  const Lock lock(mutex_);
  lock.Await([&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return !held_.contains(digest); },
             std::chrono::milliseconds(50));
  return held_.insert(digest).second;
}

KeyLocks::Guard::Guard(KeyLocks& locks, const Key& key, const Checkpoint& checkpoint)
    : locks_(locks), digest_(key.digest) {
  while (!locks_.TryTake(digest_)) {
    if (checkpoint) checkpoint();
  }
}

KeyLocks::Guard::~Guard() {
  const Lock lock(locks_.mutex_);
  locks_.held_.erase(digest_);
}

}  // namespace ingot::cache
