#include "passes/memory/order.h"

#include <algorithm>
#include <map>
#include <set>

#include "passes/group/partition.h"

namespace ingot {
namespace {

// The search copies a state per candidate, so its width shrinks as graphs grow, down to none.
constexpr int64_t kOrderSearchBudget = 4'000'000;
constexpr int64_t kWidestBeam = 48;
constexpr size_t kMostChoices = 8;

// A beam search over the sets of tasks that have run.
class OrderSearch {
 public:
  OrderSearch(const Graph& graph, const std::vector<Task>& tasks)
      : graph_(graph), tasks_(tasks), reads_(tasks.size()) {
    for (int32_t task = 0; task < tasks.size(); ++task) {
      for (const ValueId id : tasks[task].outputs) writer_[id] = task;
      for (const ValueId id : tasks[task].inputs) {
        if (!graph.values[id].is_stored()) reads_[task].insert(StorageOf(graph, id));
      }
      for (const ValueId id : reads_[task]) readers_[id].push_back(task);
    }
    for (const ValueId id : graph.outputs) kept_.insert(StorageOf(graph, id));
  }

  // Nothing if the given order is as good as any found.
  std::optional<std::vector<int32_t>> Run(size_t width) const {
    State start{.done = std::vector<bool>(tasks_.size())};
    for (int32_t task = 0; task < tasks_.size(); ++task) {
      if (IsReady(start, task)) start.ready.push_back(task);
    }
    State given = start;
    for (int32_t task = 0; task < tasks_.size(); ++task) Advance(given, task);

    std::vector<State> beam = {start};
    for (size_t step = 0; step < tasks_.size(); ++step) {
      std::vector<State> next;
      for (const State& state : beam) {
        for (size_t i = 0; i < std::min(state.ready.size(), kMostChoices); ++i) {
          Advance(next.emplace_back(state), state.ready[i]);
          if (next.back().peak >= given.peak) next.pop_back();
        }
      }
      std::stable_sort(next.begin(), next.end(), [](const State& a, const State& b) {
        return std::tie(a.live, a.peak) < std::tie(b.live, b.peak);
      });
      beam.clear();
      std::set<std::vector<bool>> seen;
      for (State& state : next) {
        if (beam.size() < width && seen.insert(state.done).second) beam.push_back(std::move(state));
      }
      if (beam.empty()) return std::nullopt;
    }
    return beam[0].order;
  }

 private:
  struct State {
    std::vector<bool> done;
    std::vector<int32_t> ready, order;
    int64_t live = 0;  // Relative to the graph's inputs.
    int64_t peak = 0;
  };

  bool IsReady(const State& state, int32_t task) const {
    return std::all_of(reads_[task].begin(), reads_[task].end(), [&](ValueId id) {
      return !writer_.contains(id) || state.done[writer_.at(id)];
    });
  }

  void Advance(State& state, int32_t task) const {
    state.done[task] = true;
    state.order.push_back(task);
    std::erase(state.ready, task);
    for (const ValueId id : tasks_[task].outputs) {
      state.live += graph_.type(id).bytes();
      if (!readers_.contains(id)) continue;
      for (const int32_t reader : readers_.at(id)) {
        const auto at = std::lower_bound(state.ready.begin(), state.ready.end(), reader);
        if ((at == state.ready.end() || *at != reader) && IsReady(state, reader))
          state.ready.insert(at, reader);
      }
    }
    state.peak = std::max(state.peak, state.live);
    for (const ValueId id : reads_[task]) {
      const std::vector<int32_t>& readers = readers_.at(id);
      const bool last =
          std::all_of(readers.begin(), readers.end(), [&](int32_t r) { return state.done[r]; });
      if (last && !kept_.contains(id)) state.live -= graph_.type(id).bytes();
    }
  }

  const Graph& graph_;
  const std::vector<Task>& tasks_;
  std::vector<std::set<ValueId>> reads_;
  std::map<ValueId, int32_t> writer_;
  std::map<ValueId, std::vector<int32_t>> readers_;
  std::set<ValueId> kept_;
};

}  // namespace

std::vector<Task> OrderForMemory(const Graph& graph, std::vector<Task> tasks) {
  const auto count = static_cast<int64_t>(tasks.size());
  const int64_t width = count < 3 ? 0 : std::min(kWidestBeam, kOrderSearchBudget / (count * count));
  // The user's functions may have effects, so their order stays.
  const auto calls = [](const Task& task) { return task.control && task.control->as<op::Call>(); };
  if (width == 0 || std::count_if(tasks.begin(), tasks.end(), calls) > 1) return tasks;
  const auto order = OrderSearch(graph, tasks).Run(width);
  if (!order) return tasks;
  std::vector<Task> ordered;
  for (const int32_t task : *order) ordered.push_back(std::move(tasks[task]));
  return ordered;
}

}  // namespace ingot
