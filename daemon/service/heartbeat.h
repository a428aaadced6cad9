#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "support/mutex.h"
#include "support/ticker.h"

namespace ingot {

// Tells a client what stage its work is at: soon after that changes, and regularly if it does not,
// so that neither the client nor a proxy takes a long compile for a dead one.
class Heartbeat {
 public:
  // `send` is called from a thread of this object's own.
  explicit Heartbeat(std::function<void(const std::string& stage)> send);

  void SetStage(std::string_view stage);

 private:
  void Beat();

  const std::function<void(const std::string&)> send_;
  absl::Mutex mutex_;
  std::string stage_ ABSL_GUARDED_BY(mutex_);
  // These two are for the ticker's thread alone.
  std::string sent_;
  int silent_ticks_ = 0;
  const Ticker ticker_;
};

}  // namespace ingot
