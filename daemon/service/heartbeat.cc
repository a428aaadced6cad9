#include "daemon/service/heartbeat.h"

#include <chrono>
#include <utility>

namespace ingot {

Heartbeat::Heartbeat(std::function<void(const std::string&)> send)
    : send_(std::move(send)), ticker_(std::chrono::milliseconds(500), [this] { Beat(); }) {}

void Heartbeat::SetStage(std::string_view stage) {
  const Lock lock(mutex_);
  stage_ = stage;
}

void Heartbeat::Beat() {
  constexpr int kMostSilentTicks = 20;
  {
    const Lock lock(mutex_);
    if (stage_ == sent_ && ++silent_ticks_ < kMostSilentTicks) return;
    sent_ = stage_;
  }
  silent_ticks_ = 0;
  send_(sent_);
}

}  // namespace ingot
