#include "daemon/load/scheduler.h"

#include <atomic>
#include <mutex>
#include <thread>

#include "tests/service/service.h"
#include "wire/convert.h"

namespace ingot::test {
namespace {

using testing::ElementsAre;

constexpr int64_t kGiB = int64_t{1} << 30;

std::string CodeThrownBy(const std::function<void()>& action) {
  try {
    action();
    return "";
  } catch (const Error& error) {
    return error.diagnostic().code;
  }
}

class Turns : public testing::Test {
 protected:
  void Limit(LoadLimits limits) {
    scheduler_.emplace(limits, [this] { return used_memory_.load(); });
  }

  std::unique_ptr<Scheduler::Turn> Take(const std::string& team, const std::string& name = "") {
    return std::make_unique<Scheduler::Turn>(*scheduler_, Scheduler::Job{team, Digest::Of(name)},
                                             [] {});
  }

  // Returns once the job waits. When its turn comes, it adds its name to the order and ends.
  void Queue(const std::string& team, const std::string& name, int64_t bytes = 0) {
    const int waiting = scheduler_->state().waiting;
    threads_.emplace_back([=, this] {
      const Scheduler::Turn turn(*scheduler_, {team, Digest::Of(name), bytes}, [] {});
      const std::lock_guard lock(mutex_);
      order_.push_back(name);
    });
    ASSERT_TRUE(Eventually([&] { return scheduler_->state().waiting > waiting; }));
  }

  const std::vector<std::string>& Order() {
    threads_.clear();
    return order_;
  }

  std::atomic<int64_t> used_memory_ = 0;
  std::optional<Scheduler> scheduler_;

 private:
  std::mutex mutex_;
  std::vector<std::string> order_;
  std::vector<std::jthread> threads_;
};

TEST_F(Turns, TeamsAlternateHoweverMuchEachHasQueued) {
  Limit({.compiles = 1});
  auto running = Take("a");
  for (const std::string name : {"a1", "a2", "a3", "b1", "b2", "c1"})
    Queue(name.substr(0, 1), name);
  running.reset();
  EXPECT_THAT(Order(), ElementsAre("b1", "c1", "a1", "b2", "a2", "a3"));
}

TEST_F(Turns, QuotasHoldBackOnlyTheirOwnTeam) {
  Limit({.compiles = 2, .team_compiles = 1, .queue = 2, .team_queue = 1});
  auto first = Take("a");
  Queue("a", "a1");
  EXPECT_EQ(CodeThrownBy([&] { Take("a"); }), wire::kOverloaded);
  auto second = Take("b");
  Queue("c", "c1");
  EXPECT_EQ(CodeThrownBy([&] { Take("d"); }), wire::kOverloaded);
  first.reset();
  EXPECT_THAT(Order(), ElementsAre("c1", "a1"));
}

TEST_F(Turns, AModelAboveTheBudgetRunsAloneAndIsNotOvertaken) {
  Limit({.compiles = 4, .memory_budget = kGiB});
  auto running = Take("a");
  Queue("b", "huge", 5 * kGiB);
  Queue("a", "small");
  running.reset();
  EXPECT_THAT(Order(), ElementsAre("huge", "small"));
  EXPECT_EQ(scheduler_->state().reserved_bytes, 0);
}

TEST_F(Turns, ACancelledJobLeavesTheQueue) {
  Limit({.compiles = 1});
  const auto running = Take("a");
  const auto cancel = [] { Fail(code::kCancelled, "gone"); };
  EXPECT_EQ(CodeThrownBy([&] { Scheduler::Turn(*scheduler_, {"a"}, cancel); }), code::kCancelled);
  EXPECT_EQ(scheduler_->state().waiting, 0);
}

TEST_F(Turns, AboveTheBudgetTheGreediestRetriesAloneAndThenIsRefused) {
  Limit({.compiles = 4, .memory_budget = kGiB});
  std::vector<std::string> killed;
  const auto start = [&](const std::string& name, int64_t bytes) {
    auto turn = Take(name, name);
    turn->Watch({[=] { return bytes; }, [&, name] { killed.push_back(name); }});
    return turn;
  };
  auto modest = start("modest", kGiB / 4);
  auto greedy = start("greedy", kGiB * 7 / 8);
  EXPECT_NO_THROW(modest->Check());
  EXPECT_THAT(killed, ElementsAre("greedy"));
  EXPECT_EQ(CodeThrownBy([&] { greedy->Check(); }), wire::kOverloaded);
  modest.reset();
  greedy.reset();

  greedy = start("greedy", kGiB * 7 / 8);
  EXPECT_EQ(scheduler_->state().reserved_bytes, kGiB);
  used_memory_ = kGiB / 4;
  EXPECT_EQ(CodeThrownBy([&] { greedy->Check(); }), code::kOverLimit);
}

TEST_F(Turns, ARestingProcessHoldsNoTurnAndIsTheFirstToGo) {
  Limit({.compiles = 1, .memory_budget = kGiB});
  const auto resting = Take("a");
  resting->Watch({[] { return kGiB / 4; }, [] {}});
  resting->Rest();
  const auto working = Take("b");
  working->Watch({[] { return kGiB * 7 / 8; }, [] {}});
  EXPECT_NO_THROW(working->Check());
  EXPECT_EQ(CodeThrownBy([&] { resting->Check(); }), wire::kOverloaded);

  used_memory_ = kGiB / 4;
  EXPECT_TRUE(Eventually([&] { return !CodeThrownBy([&] { working->Check(); }).empty(); }));
  EXPECT_EQ(CodeThrownBy([&] { working->Check(); }), code::kOverLimit);
}

TEST_F(Turns, WaitingForAClientHoldsUpNobody) {
  Limit({.compiles = 1});
  const auto slow = Take("a");
  slow->Away([&] { Take("b"); }, [] {});
  EXPECT_EQ(scheduler_->state().running, 1);
}

TEST_F(Turns, ATeamThatHoldsEveryTurnDoesNotStarveAnother) {
  Limit({.compiles = 2});
  const auto first = Take("a");
  const auto second = Take("a");
  const auto other = Take("b");
  EXPECT_EQ(scheduler_->state().running, 3);
}

TEST_F(Turns, ACompileIsStoppedAtItsDeadline) {
  Limit({.compile_seconds = 1});
  const auto turn = Take("a");
  EXPECT_TRUE(Eventually([&] { return CodeThrownBy([&] { turn->Check(); }) == code::kOverLimit; }));
}

}  // namespace
}  // namespace ingot::test
