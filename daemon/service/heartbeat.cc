#include "daemon/service/heartbeat.h"

#include <chrono>
#include <utility>

namespace ingot {

Heartbeat::Heartbeat(std::function<void(const std::string&)> send)
    : send_(std::move(send)), thread_([this] { Beat(); }) {}

Heartbeat::~Heartbeat() {
  {
    const std::lock_guard lock(mutex_);
    done_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

void Heartbeat::SetStage(std::string_view stage) {
  const std::lock_guard lock(mutex_);
  stage_ = stage;
}

void Heartbeat::Beat() {
  constexpr auto kTick = std::chrono::milliseconds(500);
  constexpr int kMostSilentTicks = 20;
  std::string sent;
  int silent_ticks = 0;
  std::unique_lock lock(mutex_);
  while (!wake_.wait_for(lock, kTick, [&] { return done_; })) {
    if (stage_ == sent && ++silent_ticks < kMostSilentTicks) continue;
    sent = stage_;
    silent_ticks = 0;
    lock.unlock();
    send_(sent);
    lock.lock();
  }
}

}  // namespace ingot
