#include "daemon/records/book.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "wire/tuning_log.h"

namespace ingot::tuning {
namespace {

using NewestRecords = std::map<Digest, std::map<Settings, const Record*>>;

struct ClassRecords {
  bool is_real = false;
  NewestRecords newest;
};

// The text breaks ties, so that the order of a log never does.
bool IsNewer(const Record& a, const Record& b) {
  if (a.unix_milliseconds() != b.unix_milliseconds()) {
    return a.unix_milliseconds() > b.unix_milliseconds();
  }
  return wire::FormatRecord(a) > wire::FormatRecord(b);
}

std::map<std::string, ClassRecords> FinalsByClass(const std::vector<Record>& records,
                                                  const std::string& target) {
  std::map<std::string, ClassRecords> classes;
  for (const Record& record : records) {
    if (!record.final() || record.kernel().target() != target) continue;
    ClassRecords& of_class = classes[record.device_class()];
    of_class.is_real = of_class.is_real || record.unit() == v1::COST_UNIT_NANOSECONDS;
    const Settings schedule = SettingsOf(record.schedule());
    const Record*& newest = of_class.newest[wire::KernelId(record.kernel())][schedule];
    if (newest == nullptr || IsNewer(record, *newest)) newest = &record;
  }
  return classes;
}

}  // namespace

ScheduleBook::ScheduleBook(const std::vector<Record>& records, const std::string& target,
                           const std::string& device_class, const Board* board) {
  const std::map<std::string, ClassRecords> classes = FinalsByClass(records, target);
  const std::string modelled = RecordedClass("qemu", board);
  const auto merit = [](const std::string& name, const ClassRecords& c) {
    return std::tuple(c.is_real, name.starts_with("qemu/"), c.newest.size());
  };
  const ClassRecords* chosen = nullptr;
  for (const auto& [name, of_class] : classes) {
    all_classes_.push_back(name);
    if (!device_class.empty() && name != device_class) continue;
    if (device_class.empty() && name.starts_with("qemu/") && name != modelled) continue;
    if (chosen != nullptr && merit(name, of_class) <= merit(device_class_, *chosen)) continue;
    chosen = &of_class;
    device_class_ = name;
  }
  if (chosen == nullptr) return;
  for (const auto& [kernel, by_schedule] : chosen->newest) {
    std::vector<Record>& winners = winners_[kernel];
    for (const auto& [schedule, record] : by_schedule) {
      if (IsWin(*record)) winners.push_back(*record);
    }
    std::stable_sort(winners.begin(), winners.end(),
                     [](const Record& a, const Record& b) { return CostRatio(a) < CostRatio(b); });
  }
}

const std::vector<Record>& ScheduleBook::Winners(const Digest& kernel) const {
  static const std::vector<Record> kNone;
  const auto found = winners_.find(kernel);
  return found == winners_.end() ? kNone : found->second;
}

std::vector<Record> ScheduleBook::WinnersNear(const v1::KernelDescription& kernel,
                                              size_t count) const {
  std::multimap<double, const Record*> by_distance;
  for (const auto& [id, winners] : winners_) {
    if (winners.empty()) continue;
    const double distance = KernelDistance(kernel, winners[0].kernel());
    if (std::isfinite(distance)) by_distance.emplace(distance, winners.data());
  }
  std::vector<Record> nearest;
  for (const auto& [distance, record] : by_distance) {
    if (nearest.size() < count) nearest.push_back(*record);
  }
  return nearest;
}

Digest ScheduleBook::digest() const {
  Hasher hasher;
  hasher.Field(device_class_);
  hasher.Field(fmt::format("{}", fmt::join(all_classes_, "\n")));
  for (const auto& [kernel, winners] : winners_) {
    hasher.Field(kernel.raw());
    for (const Record& record : winners) {
      hasher.Field(fmt::format("{}", CostRatio(record)));
      for (const auto& [knob, choice] : SettingsOf(record.schedule())) {
        hasher.Field(fmt::format("{}={}", knob, choice));
      }
    }
  }
  return hasher.Finish();
}

}  // namespace ingot::tuning
