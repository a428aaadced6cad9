#include "driver/memory_limits.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "passes/memory/lifetimes.h"

namespace ingot {
namespace {

constexpr size_t kMostNotes = 5;
// Offsets into the arena must fit a 32-bit processor's signed integers.
constexpr int64_t kLargestSmallArena = INT32_MAX;

std::string_view RoleOf(const Step& step, BufferId id) {
  const auto has = [&](const std::vector<Ref>& refs) {
    return std::any_of(refs.begin(), refs.end(), [&](const Ref& ref) { return ref.buffer == id; });
  };
  if (step.scratch.buffer == id) return "scratch";
  return has(step.outputs) ? "output" : has(step.inputs) ? "input" : "another layer's tensor";
}

std::vector<std::string> DescribeLiveBuffers(const Program& program, int32_t step) {
  const std::vector<Lifetime> lifetimes = LifetimesOf(program);
  std::vector<BufferId> live;
  for (BufferId id = 0; id < lifetimes.size(); ++id) {
    if (program.buffers[id].space == Space::kArena && lifetimes[id].Meets({step, step}))
      live.push_back(id);
  }
  const auto bytes = [&](BufferId id) { return program.buffers[id].type.bytes(); };
  std::stable_sort(live.begin(), live.end(),
                   [&](BufferId a, BufferId b) { return bytes(a) > bytes(b); });
  live.resize(std::min(live.size(), kMostNotes));
  std::vector<std::string> notes;
  for (const BufferId id : live) {
    notes.push_back(fmt::format("{} {} holds {} bytes", RoleOf(program.steps[step], id),
                                program.buffers[id].type.ToString(), bytes(id)));
  }
  return notes;
}

// These lie at or above what GCC 12 makes of the MLPerf Tiny models at -O2, on every core.
int64_t EstimatedCodeBytes(const std::string& source) {
  constexpr int64_t kPerInstruction = 4, kPerStatement = 16;
  // A routine in assembly has a string for each instruction, and a twin in C that is not built.
  const int64_t instructions = std::count(source.begin(), source.end(), '"') / 2;
  return instructions > 0 ? instructions * kPerInstruction
                          : std::count(source.begin(), source.end(), ';') * kPerStatement;
}

}  // namespace

int64_t RamLimit(const Target& target, const CompilerOptions& options) {
  if (options.ram_limit > 0) return options.ram_limit;
  const bool small = target.is_microcontroller();
  return target.ram_bytes > 0 ? target.ram_bytes : small ? kLargestSmallArena : 0;
}

int64_t FlashLimit(const Target& target, const CompilerOptions& options) {
  return options.flash_limit > 0 ? options.flash_limit : target.flash_bytes;
}

bool MayExceedFlash(const std::vector<std::unique_ptr<CompiledProgram>>& programs,
                    const CompilerOptions& options) {
  constexpr int64_t kPerCall = 40, kSharedRoutines = 1024;
  const int64_t limit = FlashLimit(programs[0]->target, options);
  if (limit == 0) return false;
  int64_t code = kSharedRoutines, weights = 0;
  std::set<std::string_view> counted;
  for (const auto& program : programs) {
    int64_t own_weights = 0;
    for (const Layer& layer : program->layers) {
      const Kernel& kernel = *layer.kernel;
      code += kPerCall;
      if (counted.insert(kernel.id).second) code += EstimatedCodeBytes(kernel.code.body);
      for (const Helper& helper : kernel.code.helpers) {
        if (counted.insert(helper.name).second) code += EstimatedCodeBytes(helper.text);
      }
      for (const PackedBlock& block : layer.blocks) own_weights += block.bytes;
    }
    weights = std::max(weights, own_weights);  // The shapes of one model share most of theirs.
  }
  return code + weights > limit;
}

void CheckRam(const CompiledProgram& compiled, const CompilerOptions& options) {
  const int64_t limit = RamLimit(compiled.target, options), needed = compiled.arena.bytes;
  if (limit == 0 || needed <= limit) return;
  Diagnostic diagnostic{
      .code = code::kDoesNotFit,
      .message = fmt::format("needs {} bytes of RAM; the limit is {}", needed, limit),
      .hint = fmt::format("this plan needs --ram-limit {}; below that, {}use a smaller input or a "
                          "narrower model",
                          needed, options.optimize == "ram" ? "" : "try --optimize ram, or ")};
  const Program& program = compiled.program;
  if (!program.steps.empty()) {
    const auto first = compiled.arena.live_bytes.begin();
    const auto peak =
        static_cast<int32_t>(std::max_element(first, first + program.steps.size()) - first);
    const std::vector<int32_t> groups = program.steps[peak].Groups();
    if (!groups.empty()) diagnostic.node = compiled.layers[groups.front()].nodes;
    diagnostic.notes = DescribeLiveBuffers(program, peak);
  }
  throw Error(std::move(diagnostic));
}

void CheckFlash(const CompiledProgram& compiled, const WeightLayout& weights,
                const CompilerOptions& options) {
  const int64_t limit = FlashLimit(compiled.target, options);
  if (limit == 0 || weights.bytes <= limit) return;
  Diagnostic diagnostic{
      .code = code::kDoesNotFit,
      .message = fmt::format("the weights alone need {} bytes of flash; the limit is {}",
                             weights.bytes, limit),
      .hint = "quantise the model to 8 bits, or make the largest layers narrower"};
  std::vector<size_t> largest(compiled.layers.size());
  std::iota(largest.begin(), largest.end(), 0);
  std::stable_sort(largest.begin(), largest.end(), [&](size_t a, size_t b) {
    return weights.layer_bytes[a] > weights.layer_bytes[b];
  });
  largest.resize(std::min(largest.size(), kMostNotes));
  for (const size_t layer : largest) {
    diagnostic.notes.push_back(
        fmt::format("{} holds {} bytes", compiled.layers[layer].nodes, weights.layer_bytes[layer]));
  }
  throw Error(std::move(diagnostic));
}

}  // namespace ingot
