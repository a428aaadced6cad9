#include "driver/arena_report.h"

#include <algorithm>

#include "passes/memory/lifetimes.h"

namespace ingot {

void ReportArenaBlocks(const Program& program, std::vector<LayerReport>& layers) {
  if (layers.empty()) return;
  std::vector<int> layers_before = {0};  // Each step, and the end.
  for (const Step& step : program.steps) {
    layers_before.push_back(layers_before.back() + (step.kind == Step::kKernel ? 1 : 0));
  }
  const auto count_before = [&](int step) {
    return layers_before[std::clamp<int>(step, 0, program.steps.size())];
  };
  const int last_layer = static_cast<int>(layers.size()) - 1;

  const std::vector<Lifetime> lifetimes = LifetimesOf(program);
  for (size_t id = 0; id < lifetimes.size(); ++id) {
    const Buffer& buffer = program.buffers[id];
    if (buffer.space != Space::kArena || !lifetimes[id].used()) continue;
    const int first = std::min(count_before(lifetimes[id].first), last_layer);
    const int last = std::clamp(count_before(lifetimes[id].last + 1) - 1, first, last_layer);
    layers[first].blocks.push_back({buffer.type, buffer.offset, last - first + 1});
  }
}

}  // namespace ingot
