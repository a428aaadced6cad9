#include "support/side_jobs.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <utility>

namespace ingot {

size_t SideJobs::UsefulThreads() {
  constexpr int kMost = 8;  // More would only wait for memory.
  cpu_set_t cores = {};
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? std::min(CPU_COUNT(&cores), kMost)
                                                         : kMost;
}

void SideJobs::Start(std::function<void()> job) {
  if (running_.size() >= most_) AwaitOldest();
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
  for (size_t left = std::min(count, helpers.most()); left > 1; --left) helpers.Start(work);
  work();
  helpers.Finish();
}

void ForEachInParallel(const std::vector<int64_t>& bytes, const std::function<void(size_t)>& job) {
  const auto most = static_cast<int64_t>((32 << 20) / SideJobs::UsefulThreads());
  std::vector<size_t> small;
  for (size_t index = 0; index < bytes.size(); ++index) {
    if (bytes[index] > most) {
      job(index);
    } else {
      small.push_back(index);
    }
  }
  ForEachInParallel(small.size(), [&](size_t i) { job(small[i]); });
}

}  // namespace ingot
