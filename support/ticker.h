#pragma once

#include <chrono>
#include <functional>
#include <future>
#include <thread>
#include <utility>

namespace ingot {

// Calls `tick`, which must not throw, at intervals from a thread of its own until it is destroyed.
class Ticker {
 public:
  Ticker(std::chrono::milliseconds interval, std::function<void()> tick)
      : thread_([interval, tick = std::move(tick), end = end_.get_future()] {
          while (end.wait_for(interval) == std::future_status::timeout) tick();
        }) {}
  ~Ticker() { end_.set_value(); }

 private:
  std::promise<void> end_;
  std::jthread thread_;
};

}  // namespace ingot
