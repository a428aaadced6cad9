#include "daemon/records/record.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace ingot::tuning {
namespace {

constexpr double kInfinitelyFar = std::numeric_limits<double>::infinity();

// A timed schedule must save this much, and be the faster in this share of the rounds.
constexpr double kLargestWinningRatio = 0.99;
constexpr double kShareOfRoundsToWin = 0.75;

}  // namespace

v1::KernelDescription DescribeKernel(const KernelIdentity& identity) {
  v1::KernelDescription kernel;
  kernel.set_emitter(identity.emitter);
  kernel.set_target(identity.target);
  kernel.set_optimize(identity.goal);
  kernel.set_threads(identity.threads);
  kernel.mutable_operations()->Assign(identity.operations.begin(), identity.operations.end());
  kernel.mutable_facts()->insert(identity.facts.begin(), identity.facts.end());
  for (const TensorType& type : identity.operands) {
    auto& operand = *kernel.add_operands();
    operand.set_dtype(std::string(DTypeName(type.dtype)));
    operand.mutable_shape()->Assign(type.shape.begin(), type.shape.end());
  }
  return kernel;
}

double KernelDistance(const v1::KernelDescription& a, const v1::KernelDescription& b) {
  if (a.emitter() != b.emitter() || a.target() != b.target() || a.optimize() != b.optimize()) {
    return kInfinitelyFar;
  }
  constexpr double kUnlikeOperand = 4;
  double distance = std::abs(a.operands_size() - b.operands_size());
  for (int i = 0; i < std::min(a.operands_size(), b.operands_size()); ++i) {
    const auto &x = a.operands(i), &y = b.operands(i);
    if (x.dtype() != y.dtype() || x.shape_size() != y.shape_size()) {
      distance += kUnlikeOperand;
      continue;
    }
    const auto log_size = [](int64_t size) { return std::log(std::max<int64_t>(size, 1)); };
    for (int axis = 0; axis < x.shape_size(); ++axis) {
      distance += std::abs(log_size(x.shape(axis)) - log_size(y.shape(axis)));
    }
  }
  return distance;
}

std::optional<Settings> ScheduleUnder(const std::vector<Knob>& knobs, const Record& record) {
  Settings schedule;
  size_t known = 0;
  for (const Knob& knob : knobs) {
    const auto found = record.schedule().find(knob.name);
    const bool is_known = found != record.schedule().end();
    known += is_known ? 1 : 0;
    const int64_t choice = schedule[knob.name] = is_known ? found->second : knob.preferred;
    if (std::count(knob.choices.begin(), knob.choices.end(), choice) == 0) return std::nullopt;
  }
  if (known != record.schedule().size()) return std::nullopt;
  return schedule;
}

int64_t LeastCost(const Record& record) {
  return *std::min_element(record.costs().begin(), record.costs().end());
}

int64_t LeastDefaultCost(const Record& record) {
  return *std::min_element(record.default_costs().begin(), record.default_costs().end());
}

double CostRatio(const Record& record) {
  if (record.outcome() != Record::OUTCOME_OK) return kInfinitelyFar;
  return static_cast<double>(LeastCost(record)) / static_cast<double>(LeastDefaultCost(record));
}

bool IsCounted(v1::CostUnit unit) {
  return unit == v1::COST_UNIT_INSTRUCTIONS || unit == v1::COST_UNIT_ESTIMATED_CYCLES;
}

std::string RecordedClass(const std::string& device_class, const Board* board) {
  const bool is_modelled =
      device_class == "qemu" && board != nullptr && board->flash.wait_states > 0;
  return is_modelled ? fmt::format("qemu/{}", board->name) : device_class;
}

bool IsWin(const Record& record) {
  if (IsCounted(record.unit())) return CostRatio(record) < 1;
  if (CostRatio(record) > kLargestWinningRatio) return false;
  int rounds_won = 0;
  for (int i = 0; i < record.costs_size(); ++i) {
    if (record.costs(i) < record.default_costs(i)) ++rounds_won;
  }
  return rounds_won >= kShareOfRoundsToWin * record.costs_size();
}

bool IsFrugal(const Record& record) {
  return record.extra_ram_bytes() <= 0 && record.extra_weight_bytes() <= 0;
}

}  // namespace ingot::tuning
