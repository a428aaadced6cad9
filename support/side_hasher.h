#pragma once

#include <future>
#include <string>
#include <string_view>

#include "support/digest.h"

namespace ingot {

// A Hasher that works on another core, while its caller goes on with the same bytes.
class SideHasher {
 public:
  void Update(std::string_view data) {
    filling_ += data;
    if (filling_.size() < kBatchBytes) return;
    if (hashing_.valid()) hashing_.get();
    batch_.swap(filling_);
    filling_.clear();
    hashing_ =
        std::async(std::launch::async | std::launch::deferred, [this] { hasher_.Update(batch_); });
  }

  Digest Finish() {
    if (hashing_.valid()) hashing_.get();
    hasher_.Update(filling_);
    return hasher_.Finish();
  }

 private:
  static constexpr size_t kBatchBytes = 1 << 20;

  Hasher hasher_;
  std::string filling_;
  std::string batch_;
  std::future<void> hashing_;  // Last, since it waits for the thread that uses the others.
};

}  // namespace ingot
