#include "daemon/requests/library/objects.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <deque>
#include <future>
#include <map>

#include "cache/remote/executor.h"
#include "codegen/target/target.h"
#include "support/diagnostic.h"

namespace ingot {
namespace {

// Bounds a compiler's memory, and what is lost when it is cancelled.
constexpr int64_t kMostUnitsPerCompiler = 32;

class ObjectMaker {
 public:
  ObjectMaker(const BuildResources& resources, const ObjectRecipe& recipe, std::string_view team)
      : resources_(resources), recipe_(recipe), team_(team) {}

  void Fill(std::vector<ObjectOrder>& orders, Requester& requester) {
    std::map<std::string_view, ObjectOrder*> first;  // By source.
    std::vector<ObjectOrder*> missing;
    for (ObjectOrder& order : orders) {
      if (first.emplace(order.unit.source, &order).second && !Find(KeyOf(order), order))
        missing.push_back(&order);
    }
    const int jobs = std::max(resources_.toolchains.jobs(),
                              resources_.executor.JobsFor(cache::RemoteAction::kKernel));
    PlanRuns(missing, jobs);
    std::vector<std::future<void>> workers;
    try {
      while (workers.size() < std::min<size_t>(runs_.size(), jobs)) {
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
    for (ObjectOrder& order : orders) order.object = first.at(order.unit.source)->object;
  }

 private:
  // What one compiler is given.
  struct Run {
    // Sorted, so that runs take their locks in one order.
    std::map<cache::Key, ObjectOrder*> orders;
    bool is_joint = false;
  };

  cache::Key KeyOf(const ObjectOrder& order) const {
    const std::string flags = fmt::format("{}", fmt::join(recipe_.flags, "\n"));
    const std::string_view owner = order.is_kernel() ? resources_.KernelOwner(team_) : team_;
    return cache::Key::Of("object", {owner, recipe_.tools->identity(), flags, order.unit.source})
        .ChargedTo(team_);
  }

  bool Find(const cache::Key& key, ObjectOrder& order) const {
    order.object = resources_.store.Get(key).value_or(Bytes());
    return !order.object.empty();
  }

  // Those that are alone come first, and the longest of them, so that the runs end together.
  void PlanRuns(std::vector<ObjectOrder*> missing, int jobs) {
    std::ranges::stable_sort(missing, std::greater(),
                             [](const ObjectOrder* order) { return order->unit.source.size(); });
    std::vector<ObjectOrder*> thin;
    for (ObjectOrder* order : missing) {
      if (recipe_.joins_units && order->is_kernel() && IsThinKernel(order->unit.source)) {
        thin.push_back(order);
      } else {
        runs_.push_back({{{KeyOf(*order), order}}});
      }
    }
    const int64_t first = std::ssize(runs_), count = std::ssize(thin);
    const int64_t joint = std::min(count, RoundUp(CeilDiv(count, kMostUnitsPerCompiler), jobs));
    runs_.resize(first + joint, {.is_joint = true});
    for (int64_t i = 0; i < count; ++i)
      runs_[first + i % joint].orders.emplace(KeyOf(*thin[i]), thin[i]);
  }

  std::string Compile(std::string_view source, bool is_kernel,
                      const cache::Checkpoint& checkpoint) const {
    using cache::RemoteAction;
    const auto kind = is_kernel ? RemoteAction::kKernel : RemoteAction::kModelCode;
    if (resources_.executor.JobsFor(kind) > 0) {
      const RemoteAction action{kind,
                                recipe_.tools->ScriptFor(Toolchains::ArgumentsFor(recipe_.flags)),
                                {{"ingot.c", cache::Blob(Bytes(std::string(source)))}},
                                {"ingot.o"}};
      const auto files = resources_.executor.Run(action, checkpoint);
      if (files && files->contains("ingot.o")) {
        recipe_.tools->CheckCurrent();
        return std::string(files->at("ingot.o").view());
      }
    }
    return resources_.toolchains.Compile(*recipe_.tools, recipe_.flags, source, checkpoint);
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
    for (const auto& [key, order] : run.orders) {
      guards.emplace_back(resources_.store.locks(), key, checkpoint);
      if (Find(key, *order)) {
        guards.pop_back();
        continue;
      }
      orders.push_back(order);
      units.push_back(order->unit);
    }
    if (orders.empty()) return;
    const auto compile = [&](std::string_view source) {
      return Compile(source, orders[0]->is_kernel(), checkpoint);
    };
    std::vector<std::string> objects =
        run.is_joint ? CompileJointly(units, compile) : std::vector{compile(units[0].source)};
    for (size_t i = 0; i < orders.size(); ++i) {
      resources_.store.Put(KeyOf(*orders[i]), objects[i]);
      orders[i]->object = Bytes(std::move(objects[i]));
      orders[i]->compiled = true;
    }
  }

  const BuildResources& resources_;
  const ObjectRecipe& recipe_;
  const std::string_view team_;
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
  ObjectMaker(resources, recipe, requester.team()).Fill(orders, requester);
}

}  // namespace ingot
