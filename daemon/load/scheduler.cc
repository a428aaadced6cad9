#include "daemon/load/scheduler.h"

#include <unistd.h>

#include <algorithm>
#include <thread>
#include <tuple>
#include <utility>

#include "support/units.h"
#include "wire/convert.h"

namespace ingot {
namespace {

constexpr int64_t kBytesPerCompile = 16 << 20;
constexpr int kBytesPerInputByte = 2;  // Weights are mapped, but folding and packing copy some.
constexpr size_t kMostRememberedJobs = 64;
constexpr auto kWaitSlice = std::chrono::milliseconds(100);
constexpr auto kCheckInterval = std::chrono::milliseconds(20);
// Giving memory back walks the whole heap, which only a compile this long makes worthwhile.
constexpr auto kLongCompile = std::chrono::milliseconds(500);

LoadLimits WithDefaults(LoadLimits limits) {
  if (limits.compiles == 0) limits.compiles = std::max<int>(2, std::thread::hardware_concurrency());
  if (limits.team_compiles == 0) limits.team_compiles = limits.compiles;
  if (limits.memory_budget == 0) limits.memory_budget = AvailableMemory() / 4 * 3;
  return limits;
}

Diagnostic Overload(std::string message) {
  return {.code = wire::kOverloaded, .message = std::move(message), .hint = "try again soon"};
}

}  // namespace

Scheduler::Scheduler(LoadLimits limits, std::function<int64_t()> used_memory)
    : limits_(WithDefaults(limits)), used_memory_(std::move(used_memory)) {}

Scheduler::State Scheduler::state() const {
  const Lock lock(mutex_);
  return {static_cast<int>(running_.size()), waiting_, reserved_bytes_};
}

void Scheduler::Enqueue(Turn& turn) {
  const Lock lock(mutex_);
  Team& team = teams_[turn.job_.team];
  if (team.waiting.size() >= limits_.team_queue) {
    throw Error(Overload(fmt::format("the team '{}' already has {} compiles waiting",
                                     turn.job_.team, team.waiting.size())));
  }
  if (waiting_ >= limits_.queue) {
    throw Error(Overload(fmt::format("the daemon already has {} compiles waiting", waiting_)));
  }
  const bool alone = std::count(run_alone_.begin(), run_alone_.end(), turn.job_.identity) > 0;
  const int64_t estimate = kBytesPerCompile + kBytesPerInputByte * turn.job_.input_bytes;
  turn.reserved_bytes_ = alone ? limits_.memory_budget : std::min(estimate, limits_.memory_budget);
  team.waiting.push_back(&turn);
  ++waiting_;
  Dispatch();
}

void Scheduler::Leave(Turn& turn) {
  const Lock lock(mutex_);
  Team& team = teams_[turn.job_.team];
  if (turn.running_) {
    running_.remove(&turn);
    --team.running;
    reserved_bytes_ -= turn.reserved_bytes_;
  } else {
    team.waiting.remove(&turn);
    --waiting_;
  }
  Dispatch();
}

Scheduler::Team* Scheduler::NextTeam() {
  const auto rank = [](const Team& team) { return std::tie(team.running, team.last_served); };
  Team* next = nullptr;
  for (auto& [name, team] : teams_) {
    if (team.waiting.empty() || team.running >= limits_.team_compiles) continue;
    if (next == nullptr || rank(team) < rank(*next)) next = &team;
  }
  return next;
}

void Scheduler::Dispatch() {
  while (running_.size() < limits_.compiles) {
    Team* team = NextTeam();
    if (team == nullptr) return;
    Turn& turn = *team->waiting.front();
    // Nobody overtakes, or a stream of small models would keep a large one waiting for ever.
    if (reserved_bytes_ + turn.reserved_bytes_ > limits_.memory_budget) return;
    team->waiting.pop_front();
    --waiting_;
    ++team->running;
    team->last_served = ++turns_given_;
    reserved_bytes_ += turn.reserved_bytes_;
    running_.push_back(&turn);
    turn.running_ = true;
  }
}

std::optional<Diagnostic> Scheduler::BlameForMemory(const Turn& turn) {
  const auto pages = [](const Turn& one) {
    return PageFaultsOf(one.thread_) - one.earlier_faults_;
  };
  const Lock lock(mutex_);
  const int64_t own_pages = pages(turn);
  for (const Turn* other : running_) {
    if (other != &turn && pages(*other) > own_pages) return std::nullopt;
  }
  const std::string budget = FormatByteSize(limits_.memory_budget);
  if (running_.size() == 1) {
    return Diagnostic{
        .code = code::kOverLimit,
        .message = fmt::format("compiling this model takes more than the daemon's {}", budget),
        .hint = "raise ingotd's --memory-budget, or compile on a larger machine"};
  }
  run_alone_.push_back(turn.job_.identity);
  if (run_alone_.size() > kMostRememberedJobs) run_alone_.pop_front();
  return Overload(
      fmt::format("the running compiles need more than {}; this one, the largest, "
                  "will run alone next time",
                  budget));
}

Scheduler::Turn::Turn(Scheduler& scheduler, Job job, const std::function<void()>& checkpoint)
    : scheduler_(scheduler),
      job_(std::move(job)),
      thread_(gettid()),
      earlier_faults_(PageFaultsOf(thread_)) {
  scheduler_.Enqueue(*this);
  try {
    while (!Lock(scheduler_.mutex_).Await([&] { return running_; }, kWaitSlice)) checkpoint();
  } catch (...) {
    scheduler_.Leave(*this);
    throw;
  }
  start_ = Clock::now();
}

Scheduler::Turn::~Turn() {
  if (stopped_ || Clock::now() - start_ > kLongCompile) ReleaseFreeMemory();
  scheduler_.Leave(*this);
}

void Scheduler::Turn::Check() {
  if (const Clock::time_point now = Clock::now(); !stopped_ && now >= next_check_) {
    next_check_ = now + kCheckInterval;
    stopped_ = ReasonToStop(now);
  }
  if (stopped_) throw Error(*stopped_);
}

std::optional<Diagnostic> Scheduler::Turn::ReasonToStop(Clock::time_point now) {
  const LoadLimits& limits = scheduler_.limits_;
  if (limits.compile_seconds > 0 && now - start_ > std::chrono::seconds(limits.compile_seconds)) {
    return Diagnostic{.code = code::kOverLimit,
                      .message = fmt::format("the compile took more than the daemon's {} s",
                                             limits.compile_seconds),
                      .hint = "raise ingotd's --compile-timeout"};
  }
  if (scheduler_.used_memory_() <= limits.memory_budget) return std::nullopt;
  ReleaseFreeMemory();
  if (scheduler_.used_memory_() <= limits.memory_budget) return std::nullopt;
  return scheduler_.BlameForMemory(*this);
}

}  // namespace ingot
