#include "cache/key_locks.h"

#include <chrono>

namespace ingot::cache {

KeyLocks::Guard::Guard(KeyLocks& locks, const Key& key, const Checkpoint& checkpoint)
    : locks_(locks), digest_(key.digest) {
  std::unique_lock lock(locks_.mutex_);
  while (!locks_.held_.insert(digest_).second) {
    const auto is_free = [&] { return !locks_.held_.contains(digest_); };
    if (locks_.released_.wait_for(lock, std::chrono::milliseconds(50), is_free)) continue;
    lock.unlock();
    if (checkpoint) checkpoint();
    lock.lock();
  }
}

KeyLocks::Guard::~Guard() {
  const std::lock_guard lock(locks_.mutex_);
  locks_.held_.erase(digest_);
  locks_.released_.notify_all();
}

}  // namespace ingot::cache
