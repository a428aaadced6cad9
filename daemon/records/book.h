#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "daemon/records/record.h"
#include "support/digest.h"

namespace ingot::tuning {

// The schedules that a set of records stands for, on one class of device. It depends on which
// records there are, and not on their order.
//
// Only final records count, and of those for one schedule only the newest.
class ScheduleBook {
 public:
  ScheduleBook() = default;
  // With no `device_class` it takes a real device before an emulator, and then the class that has
  // tuned the most kernels.
  ScheduleBook(const std::vector<Record>& records, const std::string& target,
               const std::string& device_class, const Board* board = nullptr);

  // Empty if there are no final records for the target.
  const std::string& device_class() const { return device_class_; }
  // Every class that has some.
  const std::vector<std::string>& all_classes() const { return all_classes_; }

  // Whether a job has finished with this kernel, even if it found nothing faster.
  bool HasTuned(const Digest& kernel) const { return winners_.contains(kernel); }
  // The records that beat the kernel's default, best first.
  const std::vector<Record>& Winners(const Digest& kernel) const;
  // The best record of each of the `count` most similar other kernels, nearest first.
  std::vector<Record> WinnersNear(const v1::KernelDescription& kernel, size_t count) const;

  // Equal for books that know the same kernels, and make the same choices.
  Digest digest() const;

 private:
  std::string device_class_;
  std::vector<std::string> all_classes_;
  std::map<Digest, std::vector<Record>> winners_;
};

}  // namespace ingot::tuning
