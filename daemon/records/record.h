#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "codegen/loops/emitter.h"
#include "driver/kernel_identity.h"
#include "ingot/v1/tuning.pb.h"
#include "support/boards.h"

// What a tuning record means. Pure functions, so that a log means the same to every daemon.
namespace ingot::tuning {

using Record = v1::TuningRecord;

inline Settings SettingsOf(const google::protobuf::Map<std::string, int64_t>& named) {
  return {named.begin(), named.end()};
}

v1::KernelDescription DescribeKernel(const KernelIdentity& identity);

// Zero for kernels of equal shapes; grows with the ratios of their sizes. Infinite if their
// schedules have nothing to do with each other.
double KernelDistance(const v1::KernelDescription& a, const v1::KernelDescription& b);

// The record's schedule under today's `knobs`: those that it does not know get their preferred
// choice. Nothing if it names a knob or a choice that no longer exists.
std::optional<Settings> ScheduleUnder(const std::vector<Knob>& knobs, const Record& record);

// The least cost of its rounds: noise only ever adds time. The record must not be a failure.
int64_t LeastCost(const Record& record);
int64_t LeastDefaultCost(const Record& record);
// The one over the other, and infinite for a failure.
double CostRatio(const Record& record);

// Whether the schedule beat the default by more than noise explains.
bool IsWin(const Record& record);

// Whether it needs no more memory than the default.
bool IsFrugal(const Record& record);

// Whether a device that reports this unit gives the same cost every time.
bool IsCounted(v1::CostUnit unit);

// What QEMU estimates depends on the board's flash, so its records are of the class "qemu/BOARD".
std::string RecordedClass(const std::string& device_class, const Board* board);

}  // namespace ingot::tuning
