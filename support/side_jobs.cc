#include "support/side_jobs.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <utility>

namespace ingot {

size_t UsefulThreads() {
  constexpr int kMost = 8;  // More would only wait for memory.
  cpu_set_t cores = {};
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? std::min(CPU_COUNT(&cores), kMost)
                                                         : kMost;
}

void SideJobs::Start(std::function<void()> job) {
  if (running_.size() >= UsefulThreads()) AwaitOldest();
  // Deferred if no thread can be had.
  running_.push_back(std::async(std::launch::async | std::launch::deferred, std::move(job)));
}

void SideJobs::Finish() {
  while (!running_.empty()) AwaitOldest();
}

void SideJobs::AwaitOldest() {
  std::future<void> oldest = std::move(running_.front());
  running_.pop_front();
  oldest.get();
}

void ForEachInParallel(size_t count, const std::function<void(size_t)>& job) {
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t index = next++; index < count; index = next++) job(index);
  };
  SideJobs helpers;
  for (size_t left = std::min(count, UsefulThreads()); left > 1; --left) helpers.Start(work);
  work();
  helpers.Finish();
}

}  // namespace ingot
