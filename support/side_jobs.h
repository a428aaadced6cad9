#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <future>

namespace ingot {

// How many threads are worth starting for work that keeps a core busy.
size_t UsefulThreads();

// Runs jobs on other cores, a few at a time. Methods throw what a job has thrown. Destruction waits
// for the jobs, so declare this after what they use.
class SideJobs {
 public:
  // Waits for the oldest job if enough are running.
  void Start(std::function<void()> job);
  void Finish();

 private:
  void AwaitOldest();

  std::deque<std::future<void>> running_;
};

// Calls `job` with each number below `count`, on several cores.
void ForEachInParallel(size_t count, const std::function<void(size_t)>& job);

}  // namespace ingot
