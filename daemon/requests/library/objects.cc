#include "daemon/requests/library/objects.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <deque>
#include <future>
#include <map>

#include "codegen/target/target.h"
#include "support/diagnostic.h"
#include "support/tensor.h"

namespace ingot {
namespace {

// Bounds a compiler's memory, and what is lost when it is cancelled.
constexpr int64_t kMostUnitsPerCompiler = 32;

class ObjectMaker {
 public:
  ObjectMaker(const BuildResources& resources, const ObjectRecipe& recipe)
      : resources_(resources), recipe_(recipe) {}

  void Fill(std::vector<ObjectOrder>& orders, Requester& requester) {
    std::vector<ObjectOrder*> missing;
    for (ObjectOrder& order : orders) {
      if (!Find(order)) missing.push_back(&order);
    }
    PlanRuns(missing);
    std::vector<std::future<void>> workers;
    try {
      while (workers.size() < std::min<size_t>(runs_.size(), resources_.toolchains.jobs())) {
        workers.push_back(std::async(std::launch::async, [this] { Work(); }));
      }
      for (const std::future<void>& worker : workers) {
        while (worker.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready) {
          requester.Checkpoint(fmt::format("compiling C, {} of {}", done_.load(), missing.size()));
        }
      }
    } catch (...) {
      given_up_ = true;
      throw;
    }
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  // What one compiler is given.
  struct Run {
    std::map<Digest, ObjectOrder*> orders;  // Sorted, so that runs take their locks in one order.
    size_t bytes = 0;
  };

  cache::Key KeyOf(const ObjectOrder& order) const {
    const std::string flags = fmt::format("{}", fmt::join(recipe_.flags, "\n"));
    return cache::Key::Of("object",
                          {order.team, recipe_.tools->identity(), flags, order.unit.source});
  }

  bool Find(ObjectOrder& order) const {
    order.object = resources_.store.Get(KeyOf(order)).value_or(Bytes());
    return !order.object.empty();
  }

  bool Joins(const ObjectOrder& order) const {
    return recipe_.joins_units && !order.unit.symbol.empty() && IsThinKernel(order.unit.source);
  }

  // Longest first, so that the last compiler does not run alone for long.
  void PlanRuns(std::vector<ObjectOrder*> missing) {
    std::ranges::stable_sort(missing, std::greater(),
                             [](const ObjectOrder* order) { return order->unit.source.size(); });
    const int64_t joining =
        std::ranges::count_if(missing, [&](auto* each) { return Joins(*each); });
    const int64_t joint_runs = std::min(
        joining, RoundUp(CeilDiv(joining, kMostUnitsPerCompiler), resources_.toolchains.jobs()));
    runs_.resize(joint_runs);
    for (ObjectOrder* order : missing) {
      Run& run = Joins(*order) ? *std::ranges::min_element(
                                     runs_.begin(), runs_.begin() + joint_runs, {}, &Run::bytes)
                               : runs_.emplace_back();
      run.orders.emplace(KeyOf(*order).digest, order);
      run.bytes += order->unit.source.size();
    }
  }

  void Work() {
    try {
      for (size_t index = next_++; index < runs_.size(); index = next_++) {
        Perform(runs_[index]);
        done_ += runs_[index].orders.size();
      }
    } catch (...) {
      if (!given_up_.exchange(true)) failure_ = std::current_exception();
    }
  }

  void Perform(const Run& run) {
    const cache::Checkpoint checkpoint = [this] {
      if (given_up_) Fail(code::kCancelled, "the library is no longer wanted");
    };
    std::deque<cache::KeyLocks::Guard> guards;
    std::vector<ObjectOrder*> orders;
    std::vector<CompileUnit> units;
    for (const auto& [digest, order] : run.orders) {
      guards.emplace_back(resources_.store.locks(), KeyOf(*order), checkpoint);
      if (Find(*order)) {
        guards.pop_back();
        continue;
      }
      orders.push_back(order);
      units.push_back(order->unit);
    }
    if (orders.empty()) return;
    const auto compile = [&](std::string_view source) {
      return resources_.toolchains.Compile(*recipe_.tools, recipe_.flags, source, checkpoint);
    };
    std::vector<std::string> objects =
        Joins(*orders[0]) ? CompileJointly(units, compile) : std::vector{compile(units[0].source)};
    for (size_t i = 0; i < orders.size(); ++i) {
      resources_.store.Put(KeyOf(*orders[i]), objects[i]);
      orders[i]->object = Bytes(std::move(objects[i]));
      orders[i]->compiled = true;
    }
  }

  const BuildResources& resources_;
  const ObjectRecipe& recipe_;
  std::vector<Run> runs_;
  std::atomic<size_t> next_ = 0;
  std::atomic<size_t> done_ = 0;
  std::atomic<bool> given_up_ = false;
  std::exception_ptr failure_;  // The first one.
};

}  // namespace

ObjectRecipe RecipeFor(const BuildResources& resources, const v1::CompileOptions& options,
                       bool for_size) {
  const Target target = ParseTarget(options.target(), options.float_abi());
  ObjectRecipe recipe{resources.toolchains.Find(target.name, options.toolchain()), target.cflags};
  recipe.flags.insert(recipe.flags.end(),
                      {for_size ? "-Os" : "-O2", "-ffunction-sections", "-fdata-sections"});
  // So that the library can go into a shared one.
  if (target.may_be_posix()) recipe.flags.emplace_back("-fPIC");
  recipe.joins_units = target.isa == Isa::kArmM && !recipe.tools->toolchain().is_clang;
  if (recipe.joins_units) std::ranges::copy(JointCompileFlags(), std::back_inserter(recipe.flags));
  return recipe;
}

void FillOrders(const BuildResources& resources, const ObjectRecipe& recipe, Requester& requester,
                std::vector<ObjectOrder>& orders) {
  ObjectMaker(resources, recipe).Fill(orders, requester);
}

}  // namespace ingot
