#include "support/side_hasher.h"

#include <utility>

namespace ingot {

void SideHasher::Update(std::string_view data) {
  constexpr size_t kBatchBytes = 512 << 10, kMostBatches = 4;
  filling_ += data;
  if (filling_.size() < kBatchBytes) return;
  if (!hashing_.valid()) hashing_ = std::async(std::launch::async, [this] { HashBatches(); });
  const Lock lock(mutex_);
  lock.Await([&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return full_.size() < kMostBatches; });
  full_.push_back(std::exchange(filling_, std::exchange(used_, {})));
  filling_.clear();
}

Digest SideHasher::Finish() {
  Stop();
  hasher_.Update(filling_);
  return hasher_.Finish();
}

void SideHasher::HashBatches() {
  for (std::string batch;; hasher_.Update(batch)) {
    const Lock lock(mutex_);
    lock.Await(
        [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return is_stopping_ || !full_.empty(); });
    if (full_.empty()) return;
    used_ = std::exchange(batch, std::move(full_.front()));
    full_.pop_front();
  }
}

void SideHasher::Stop() {
  if (!hashing_.valid()) return;
  {
    const Lock lock(mutex_);
    is_stopping_ = true;
  }
  std::exchange(hashing_, {}).wait();
}

}  // namespace ingot
