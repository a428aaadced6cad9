#include "daemon/requests/library/objects.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <future>

#include "cache/remote/executor.h"
#include "codegen/target/target.h"
#include "support/diagnostic.h"

namespace ingot {
namespace {

class ObjectMaker {
 public:
  ObjectMaker(const BuildResources& resources, const ObjectRecipe& recipe, std::string_view team)
      : resources_(resources), recipe_(recipe), team_(team) {}

  void Fill(std::vector<ObjectOrder>& orders, Requester& requester) {
    for (ObjectOrder& order : orders) {
      order.object = resources_.store.Get(KeyOf(order)).value_or(Bytes());
      if (order.object.empty()) missing_.push_back(&order);
    }
    // Longest first, so that the last compiler does not run alone for long.
    std::ranges::stable_sort(missing_, std::greater(),
                             [](const ObjectOrder* order) { return order->source.size(); });
    const int jobs = std::max(resources_.toolchains.jobs(),
                              resources_.executor.JobsFor(cache::RemoteAction::kKernel));
    std::vector<std::future<void>> workers;
    try {
      while (workers.size() < std::min<size_t>(missing_.size(), jobs)) {
        workers.push_back(std::async(std::launch::async, [this] { Work(); }));
      }
      for (const std::future<void>& worker : workers) {
        while (worker.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready) {
          requester.Checkpoint(fmt::format("compiling C, {} of {}", done_.load(), missing_.size()));
        }
      }
    } catch (...) {
      given_up_ = true;
      throw;
    }
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  cache::Key KeyOf(const ObjectOrder& order) const {
    const std::string flags = fmt::format("{}", fmt::join(recipe_.flags, "\n"));
    const std::string_view owner = order.is_kernel ? resources_.KernelOwner(team_) : team_;
    return cache::Key::Of("object", {owner, recipe_.tools->identity(), flags, order.source});
  }

  std::string Compile(const ObjectOrder& order, const cache::Checkpoint& checkpoint) const {
    using cache::RemoteAction;
    const auto kind = order.is_kernel ? RemoteAction::kKernel : RemoteAction::kModelCode;
    if (resources_.executor.JobsFor(kind) > 0) {
      const RemoteAction action{kind,
                                recipe_.tools->ScriptFor(Toolchains::ArgumentsFor(recipe_.flags)),
                                {{"ingot.c", cache::Blob(Bytes(std::string(order.source)))}},
                                {"ingot.o"}};
      const auto files = resources_.executor.Run(action, checkpoint);
      if (files && files->contains("ingot.o")) {
        recipe_.tools->CheckCurrent();
        return std::string(files->at("ingot.o").view());
      }
    }
    return resources_.toolchains.Compile(*recipe_.tools, recipe_.flags, order.source, checkpoint);
  }

  void Work() {
    const cache::Checkpoint checkpoint = [this] {
      if (given_up_) Fail(code::kCancelled, "the library is no longer wanted");
    };
    try {
      for (size_t index = next_++; index < missing_.size(); index = next_++, ++done_) {
        ObjectOrder& order = *missing_[index];
        order.object =
            resources_.store.GetOrCompute(KeyOf(order).ChargedTo(team_), checkpoint, [&] {
              order.compiled = true;
              return Compile(order, checkpoint);
            });
      }
    } catch (...) {
      if (!given_up_.exchange(true)) failure_ = std::current_exception();
    }
  }

  const BuildResources& resources_;
  const ObjectRecipe& recipe_;
  const std::string_view team_;
  std::vector<ObjectOrder*> missing_;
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
  return recipe;
}

void FillOrders(const BuildResources& resources, const ObjectRecipe& recipe, Requester& requester,
                std::vector<ObjectOrder>& orders) {
  ObjectMaker(resources, recipe, requester.team()).Fill(orders, requester);
}

}  // namespace ingot
