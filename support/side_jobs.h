#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <future>
#include <vector>

namespace ingot {

// Runs jobs on other cores, a few at a time. Methods throw what a job has thrown. Destruction waits
// for the jobs, so declare this after what they use.
class SideJobs {
 public:
  // How many threads are worth starting for work that keeps a core busy.
  static size_t UsefulThreads();

  // Waits for the oldest job if enough are running.
  void Start(std::function<void()> job);
  void Finish();
  // How many run at once.
  size_t most() const { return most_; }

 private:
  void AwaitOldest();

  const size_t most_ = UsefulThreads();
  std::deque<std::future<void>> running_;
};

// Calls `job` with each number below `count`, on several cores.
void ForEachInParallel(size_t count, const std::function<void(size_t)>& job);
// The same for jobs that each load so many bytes. Large ones run alone, so that the peak of memory
// does not grow with the number of cores.
void ForEachInParallel(const std::vector<int64_t>& bytes, const std::function<void(size_t)>& job);

}  // namespace ingot
