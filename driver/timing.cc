#include "driver/timing.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "codegen/loops/cycles.h"
#include "support/boards.h"
#include "support/timing.h"

namespace ingot {
namespace {

int MegahertzOf(const Target& target) { return target.board ? target.board->megahertz : 0; }

// The bound of a test that a counter is below a constant, or zero if the group is no such test.
int64_t CounterBound(const Graph& group) {
  if (group.type(group.outputs[0]).dtype != DType::kBool ||
      group.type(group.outputs[0]).elements() != 1)
    return 0;
  for (const Node& node : group.nodes) {
    const auto* map = node.as<op::Map>();
    if (map == nullptr || map->fn != Fn::kLess) continue;
    const ValueInfo& bound = group.values[node.operands[1]];
    if (bound.is_stored() && bound.type.elements() == 1 && !IsFloat(bound.type.dtype))
      return bound.constant->Load().ToInts()[0];
  }
  return 0;
}

double CyclesOfStep(const CompiledProgram& compiled, const Step& step) {
  const Target& target = compiled.target;
  const double call = CyclesOf({.alu = 7, .stores = 3, .jumps = 1}, target);
  const auto place = [&](const Ref& ref) {
    const Buffer& buffer = compiled.program.buffers[ref.buffer];
    return std::pair(buffer.space, buffer.offset + ref.offset);
  };
  if (step.kind == Step::kCopy && place(step.inputs[0]) != place(step.outputs[0]))
    return call + static_cast<double>(step.bytes) / 4 *
                      CyclesOf({.alu = 1, .loads = 1, .stores = 1, .jumps = 0.25}, target);
  const double call_for_a_row =
      CyclesOf({.alu = 60, .loads = 30, .stores = 15, .jumps = 8}, target);
  double cycles = 0;
  for (const int32_t group : step.Groups()) {
    const Kernel& kernel = *compiled.layers[group].kernel;
    cycles +=
        kernel.cycles +
        (step.kind == Step::kChain ? static_cast<double>(kernel.code.rows) * call_for_a_row : call);
  }
  return cycles;
}

}  // namespace

int64_t EstimateCycles(const CompiledProgram& compiled) {
  // Larger bounds stand for "until another test fails".
  constexpr int64_t kMostCountedPasses = 1 << 20;
  constexpr double kEntryCycles = 30, kMostCycles = 1e18;
  struct Block {
    bool is_loop = false;
    double cycles = 0, other_branch = 0;
    int64_t passes = 1;
  };
  std::vector<Block> open = {{.cycles = kEntryCycles}};
  for (const Step& step : compiled.program.steps) {
    Block& block = open.back();
    block.cycles += CyclesOfStep(compiled, step);
    if (step.kind == Step::kIf || step.kind == Step::kLoop) {
      open.push_back({.is_loop = step.kind == Step::kLoop});
    } else if (step.kind == Step::kElse) {
      block.other_branch = std::exchange(block.cycles, 0);
    } else if (step.kind == Step::kEnd) {
      const double cycles =
          std::max(block.cycles, block.other_branch) * static_cast<double>(block.passes);
      open.pop_back();
      open.back().cycles += cycles;
    } else if (step.kind == Step::kKernel && block.is_loop) {
      const int64_t bound = CounterBound(compiled.program.groups[step.group]);
      if (bound > 0 && bound <= kMostCountedPasses) block.passes = bound;
    }
  }
  return std::llround(std::min(open[0].cycles, kMostCycles));
}

std::string EstimateBasis(const Target& target) {
  const bool has_waits = target.board != nullptr && target.board->flash.wait_states > 0;
  return fmt::format("a model of the {}, {}", target.core,
                     has_waits ? fmt::format("running from the flash of the {}", target.board->name)
                               : "with no wait states");
}

int64_t CycleLimitOn(const Target& target, const Limits& limits) {
  if (limits.cycles <= 0 && limits.microseconds <= 0) return 0;
  if (!target.is_microcontroller()) {
    throw Error(
        {.code = code::kInvalidOption,
         .message = fmt::format(
             "--latency-limit is for microcontrollers; {} has no estimate of time", target.name),
         .hint = "`ingot run --repeat 100` measures it"});
  }
  if (limits.cycles > 0) return limits.cycles;
  if (MegahertzOf(target) == 0) {
    throw Error(
        {.code = code::kInvalidOption,
         .message = "--latency-limit is a time, but the target's clock is not known",
         .hint = "give cycles, as in --latency-limit 4000000cycles, or name a board with -t"});
  }
  return std::min(limits.microseconds, INT64_MAX / MegahertzOf(target)) * MegahertzOf(target);
}

Diagnostic TooSlow(const CompiledProgram& compiled, int64_t cycle_limit) {
  constexpr size_t kMostSlowLayers = 5;
  const int megahertz = MegahertzOf(compiled.target);
  Diagnostic diagnostic{.code = code::kDoesNotFit,
                        .message = fmt::format("a run takes an estimated {}; the limit is {}",
                                               FormatCycles(EstimateCycles(compiled), megahertz),
                                               FormatCycles(cycle_limit, megahertz)),
                        .hint =
                            "allow more RAM or flash if they are limited, or use a smaller input "
                            "or a narrower model"};
  std::vector<const Layer*> layers;
  for (const Layer& layer : compiled.layers) layers.push_back(&layer);
  std::ranges::stable_sort(layers, std::greater(),
                           [](const Layer* layer) { return layer->kernel->cycles; });
  layers.resize(std::min(layers.size(), kMostSlowLayers));
  for (const Layer* layer : layers) {
    diagnostic.notes.push_back(fmt::format(
        "{} takes {}", layer->nodes, FormatCycles(std::llround(layer->kernel->cycles), megahertz)));
  }
  return diagnostic;
}

}  // namespace ingot
