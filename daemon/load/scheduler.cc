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
// How long a compile may keep its turn while it waits for its client, in all; and how long a team
// with no turn waits for one with several.
constexpr auto kClientAllowance = std::chrono::milliseconds(200);
constexpr auto kStarvationTime = std::chrono::seconds(2);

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

Diagnostic OverMemoryBudget(int64_t budget) {
  return {.code = code::kOverLimit,
          .message = "compiling this model takes more than the daemon's " + FormatByteSize(budget),
          .hint = "raise ingotd's --memory-budget, or compile on a larger machine"};
}

Scheduler::Scheduler(LoadLimits limits, std::function<int64_t()> own_memory)
    : limits_(WithDefaults(limits)),
      own_memory_(own_memory ? std::move(own_memory) : [] { return UsedMemory(getpid()); }) {}

Scheduler::State Scheduler::state() const {
  const Lock lock(mutex_);
  return {static_cast<int>(running_.size()), waiting_, reserved_bytes_, UsedBytes()};
}

void Scheduler::Enqueue(Turn& turn) {
  const bool alone = std::count(run_alone_.begin(), run_alone_.end(), turn.job_.identity) > 0;
  const int64_t estimate = kBytesPerCompile + kBytesPerInputByte * turn.job_.input_bytes;
  turn.reserved_bytes_ = alone ? limits_.memory_budget : std::min(estimate, limits_.memory_budget);
  turn.phase_ = Turn::kWaiting;
  turn.waiting_since_ = Turn::Clock::now();
  // One that has started goes first, since it holds memory.
  std::list<Turn*>& waiting = teams_[turn.job_.team].waiting;
  waiting.insert(turn.worker_.kill ? waiting.begin() : waiting.end(), &turn);
  ++waiting_;
  Dispatch();
}

void Scheduler::Suspend(Turn& turn) {
  Team& team = teams_[turn.job_.team];
  if (turn.phase_ == Turn::kRunning) {
    running_.remove(&turn);
    --team.running;
    reserved_bytes_ -= turn.reserved_bytes_;
  } else if (turn.phase_ == Turn::kWaiting) {
    team.waiting.remove(&turn);
    --waiting_;
  }
  turn.phase_ = Turn::kSuspended;
}

void Scheduler::Leave(Turn& turn) {
  const Lock lock(mutex_);
  Suspend(turn);
  started_.remove(&turn);
  Dispatch();
}

bool Scheduler::HasRoomFor(const Team& team) const {
  if (running_.size() < limits_.compiles) return true;
  const auto has_several = [](const auto& other) { return other.second.running > 1; };
  return team.running == 0 && std::ranges::any_of(teams_, has_several) &&
         Turn::Clock::now() - team.waiting.front()->waiting_since_ > kStarvationTime;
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
  if (waiting_ == 0) return;
  for (Turn* turn : std::list(running_)) {
    if (turn->away_since_ &&
        turn->time_away_ + (Turn::Clock::now() - *turn->away_since_) > kClientAllowance) {
      Suspend(*turn);
    }
  }
  while (true) {
    Team* team = NextTeam();
    if (team == nullptr || !HasRoomFor(*team)) return;
    Turn& turn = *team->waiting.front();
    // Nobody overtakes, or a stream of small models would keep a large one waiting for ever.
    if (reserved_bytes_ + turn.reserved_bytes_ > limits_.memory_budget) return;
    team->waiting.pop_front();
    --waiting_;
    ++team->running;
    team->last_served = ++turns_given_;
    reserved_bytes_ += turn.reserved_bytes_;
    running_.push_back(&turn);
    if (std::ranges::count(started_, &turn) == 0) started_.push_back(&turn);
    turn.phase_ = Turn::kRunning;
    turn.time_away_ = {};
  }
}

int64_t Scheduler::UsedBytes() const {
  int64_t bytes = own_memory_();
  for (const Turn* turn : started_) {
    if (turn->worker_.used_memory && !turn->stopped_) bytes += turn->worker_.used_memory();
  }
  return bytes;
}

void Scheduler::EnforceBudget() {
  if (UsedBytes() <= limits_.memory_budget) return;
  ReleaseFreeMemory();
  if (UsedBytes() <= limits_.memory_budget) return;
  // Those that have lost their turn go before any that is at work.
  std::multimap<std::pair<bool, int64_t>, Turn*> ranks;
  for (Turn* turn : started_) {
    if (!turn->worker_.used_memory || turn->stopped_) continue;
    ranks.emplace(std::pair(turn->phase_ != Turn::kRunning, turn->worker_.used_memory()), turn);
  }
  if (ranks.empty()) return;
  Turn& turn = *ranks.rbegin()->second;
  turn.worker_.kill();
  const auto is_company = [&](const Turn* other) { return other != &turn && !other->is_resting_; };
  if (std::ranges::none_of(started_, is_company)) {
    turn.stopped_ = OverMemoryBudget(limits_.memory_budget);
    return;
  }
  run_alone_.push_back(turn.job_.identity);
  if (run_alone_.size() > kMostRememberedJobs) run_alone_.pop_front();
  turn.stopped_ = Overload(
      fmt::format("the running compiles need more than {}; this one will run alone next time",
                  FormatByteSize(limits_.memory_budget)));
}

Scheduler::Turn::Turn(Scheduler& scheduler, Job job, const std::function<void()>& checkpoint)
    : scheduler_(scheduler), job_(std::move(job)) {
  {
    const Lock lock(scheduler.mutex_);
    const size_t of_team = scheduler.teams_[job_.team].waiting.size();
    if (of_team >= scheduler.limits_.team_queue) {
      throw Error(Overload(
          fmt::format("the team '{}' already has {} compiles waiting", job_.team, of_team)));
    }
    if (scheduler.waiting_ >= scheduler.limits_.queue) {
      throw Error(
          Overload(fmt::format("the daemon already has {} compiles waiting", scheduler.waiting_)));
    }
    scheduler.Enqueue(*this);
  }
  try {
    AwaitRunning(checkpoint);
  } catch (...) {
    scheduler.Leave(*this);
    throw;
  }
  start_ = Clock::now();
}

Scheduler::Turn::~Turn() { scheduler_.Leave(*this); }

void Scheduler::Turn::AwaitRunning(const std::function<void()>& checkpoint) {
  for (;; checkpoint()) {
    const Lock lock(scheduler_.mutex_);
    if (lock.Await([&] { return phase_ == kRunning; }, kWaitSlice)) return;
    scheduler_.Dispatch();  // Time alone can free a turn.
  }
}

void Scheduler::Turn::Watch(Worker worker) {
  const Lock lock(scheduler_.mutex_);
  worker_ = std::move(worker);
}

void Scheduler::Turn::Away(const std::function<void()>& wait,
                           const std::function<void()>& checkpoint) {
  const Clock::time_point since = Clock::now();
  {
    const Lock lock(scheduler_.mutex_);
    away_since_ = since;
  }
  // If this throws, the compile is lost, and need not wait to end.
  wait();
  {
    const Lock lock(scheduler_.mutex_);
    away_since_.reset();
    time_away_ += Clock::now() - since;
    if (stopped_) throw Error(*stopped_);
    if (phase_ == kSuspended) scheduler_.Enqueue(*this);
  }
  AwaitRunning(checkpoint);
  start_ += Clock::now() - since;
}

void Scheduler::Turn::Rest() {
  const Lock lock(scheduler_.mutex_);
  is_resting_ = true;
  scheduler_.Suspend(*this);
  scheduler_.Dispatch();
}

void Scheduler::Turn::Check() {
  const Clock::time_point now = Clock::now();
  const Lock lock(scheduler_.mutex_);
  if (!stopped_ && now >= next_check_) {
    next_check_ = now + kCheckInterval;
    const int seconds = scheduler_.limits_.compile_seconds;
    if (seconds > 0 && !is_resting_ && now - start_ > std::chrono::seconds(seconds)) {
      stopped_ = {.code = code::kOverLimit,
                  .message = fmt::format("the compile took more than the daemon's {} s", seconds),
                  .hint = "raise ingotd's --compile-timeout"};
    }
    scheduler_.EnforceBudget();
  }
  if (stopped_) throw Error(*stopped_);
}

}  // namespace ingot
