#include "passes/memory/lifetimes.h"

#include <algorithm>
#include <set>

namespace ingot {

std::vector<Lifetime> LifetimesOf(const Program& program) {
  std::vector<Lifetime> lifetimes(program.buffers.size());
  const auto touch = [&](BufferId id, int32_t step) {
    lifetimes[id] = {std::min(lifetimes[id].first, step), std::max(lifetimes[id].last, step)};
  };
  for (const Ref& input : program.inputs) touch(input.buffer, -1);
  for (const BufferId state : program.states) touch(state, -1);

  // What a loop uses from outside must last to its end, since the next round uses it again. Its
  // carried values are the exception: each round writes them anew.
  struct OpenBlock {
    int32_t start;
    std::set<BufferId> from_outside;
  };
  std::vector<OpenBlock> open;
  for (int32_t index = 0; index < program.steps.size(); ++index) {
    const Step& step = program.steps[index];
    const auto use = [&](const Ref& ref) {
      touch(ref.buffer, index);
      for (OpenBlock& block : open) {
        if (lifetimes[ref.buffer].first < block.start) block.from_outside.insert(ref.buffer);
      }
    };
    std::for_each(step.inputs.begin(), step.inputs.end(), use);
    std::for_each(step.outputs.begin(), step.outputs.end(), use);
    if (step.scratch.buffer >= 0) use(step.scratch);

    if (step.kind == Step::kIf || step.kind == Step::kLoop) open.push_back({index});
    if (step.kind != Step::kEnd) continue;
    const Step& head = program.steps[open.back().start];
    if (head.kind == Step::kLoop) {
      for (const Ref& carried : head.inputs) open.back().from_outside.erase(carried.buffer);
      for (const BufferId id : open.back().from_outside) touch(id, index);
    }
    open.pop_back();
  }

  const auto after = static_cast<int32_t>(program.steps.size());
  for (const Ref& output : program.outputs) touch(output.buffer, after);
  for (const BufferId state : program.states) touch(program.buffers[state].twin, after);
  return lifetimes;
}

}  // namespace ingot
