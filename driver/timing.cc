#include "driver/timing.h"

#include <algorithm>
#include <cmath>

#include "codegen/loops/cycles.h"
#include "support/boards.h"
#include "support/timing.h"

namespace ingot {
namespace {

int MegahertzOf(const Target& target) { return target.board ? target.board->megahertz : 0; }

}  // namespace

int64_t EstimateCycles(const CompiledProgram& compiled) {
  const Target& target = compiled.target;
  const double call = CyclesOf({.alu = 7, .stores = 3, .jumps = 1}, target);
  const double call_for_a_row =
      CyclesOf({.alu = 60, .loads = 30, .stores = 15, .jumps = 8}, target);
  double cycles = 2 * call;
  for (const Step& step : compiled.program.steps) {
    if (step.kind == Step::kCopy && step.inputs[0] != step.outputs[0])
      cycles += static_cast<double>(step.bytes) / 4 *
                CyclesOf({.alu = 1, .loads = 1, .stores = 1, .jumps = 0.25}, target);
    for (const int32_t group : step.Groups()) {
      const Kernel& kernel = *compiled.layers[group].kernel;
      cycles += kernel.cycles + (step.kind == Step::kChain
                                     ? static_cast<double>(kernel.code.rows) * call_for_a_row
                                     : call);
    }
  }
  return std::llround(cycles);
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
