#pragma once

#include <deque>
#include <future>
#include <string>
#include <string_view>

#include "support/digest.h"
#include "support/mutex.h"

namespace ingot {

// A Hasher that works on another core, while its caller goes on with the same bytes.
class SideHasher {
 public:
  SideHasher() = default;
  SideHasher(const SideHasher&) = delete;
  SideHasher& operator=(const SideHasher&) = delete;
  ~SideHasher() { Stop(); }

  void Update(std::string_view data);
  Digest Finish();

 private:
  void HashBatches();
  // Waits until all full batches are hashed.
  void Stop();

  Hasher hasher_;
  std::string filling_;
  absl::Mutex mutex_;
  std::deque<std::string> full_ ABSL_GUARDED_BY(mutex_);
  std::string used_ ABSL_GUARDED_BY(mutex_);  // Its memory serves again.
  bool is_stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::future<void> hashing_;
};

}  // namespace ingot
