#include "driver/footprint.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "codegen/package/package.h"
#include "passes/memory/lifetimes.h"

namespace ingot {
namespace {

constexpr size_t kMostNotes = 5;

std::string_view RoleOf(const Step& step, BufferId id) {
  const auto has = [&](const std::vector<Ref>& refs) {
    return std::any_of(refs.begin(), refs.end(), [&](const Ref& ref) { return ref.buffer == id; });
  };
  if (step.scratch.buffer == id) return "scratch";
  return has(step.outputs) ? "output" : has(step.inputs) ? "input" : "another layer's tensor";
}

// A note for each of the largest of these, which are sizes with what has them.
std::vector<std::string> LargestHolders(std::vector<std::pair<int64_t, std::string>> holders) {
  std::stable_sort(holders.begin(), holders.end(),
                   [](const auto& a, const auto& b) { return a.first > b.first; });
  holders.resize(std::min(holders.size(), kMostNotes));
  std::vector<std::string> notes;
  for (const auto& [bytes, what] : holders)
    notes.push_back(fmt::format("{} holds {} bytes", what, bytes));
  return notes;
}

std::vector<std::string> DescribeLiveBuffers(const Program& program, int32_t step) {
  const std::vector<Lifetime> lifetimes = LifetimesOf(program);
  std::vector<std::pair<int64_t, std::string>> live;
  for (BufferId id = 0; id < lifetimes.size(); ++id) {
    const Buffer& buffer = program.buffers[id];
    if (buffer.space != Space::kArena || !lifetimes[id].Meets({step, step})) continue;
    live.emplace_back(buffer.type.bytes(), fmt::format("{} {}", RoleOf(program.steps[step], id),
                                                       buffer.type.ToString()));
  }
  return LargestHolders(std::move(live));
}

// These lie at or above what GCC 12 makes of the MLPerf Tiny models at -O2, on every core.
int64_t EstimatedCodeBytes(const std::string& source) {
  constexpr int64_t kPerInstruction = 4, kPerStatement = 16;
  // A routine in assembly has a string for each instruction, and a twin in C that is not built.
  const int64_t instructions = std::count(source.begin(), source.end(), '"') / 2;
  return instructions > 0 ? instructions * kPerInstruction
                          : std::count(source.begin(), source.end(), ';') * kPerStatement;
}

// Leaves out what is in `counted`, and adds the rest to it.
int64_t EstimatedCodeBytes(const Kernel& kernel, std::set<std::string_view>& counted) {
  int64_t bytes = counted.insert(kernel.id).second ? EstimatedCodeBytes(kernel.code.body) : 0;
  for (const Helper& helper : kernel.code.helpers) {
    if (counted.insert(helper.name).second) bytes += EstimatedCodeBytes(helper.text);
  }
  return bytes;
}

PlacedPrograms PlaceWeights(const Programs& programs) {
  BlockWriter nowhere([](std::string_view) {});
  WeightStream stream(nowhere);
  PlacedPrograms placed;
  for (const auto& program : programs) placed.push_back({program.get(), stream.Add(*program)});
  stream.Seal(placed);
  return placed;
}

}  // namespace

FlashUse FlashOf(const Programs& programs, int64_t limit, Compilation& c) {
  FlashUse use{.weight_bytes = PlaceWeights(programs).front().weights.bytes};
  if (use.weight_bytes > limit) return use;
  if (c.options.outputs.link_parts) {
    DiscardingSink nowhere;
    const Package package = WritePackage(PointersTo(programs), nowhere, /*with_link_parts=*/true);
    const std::vector<int64_t> sizes = c.host.CodeBytes(package.link_parts.Pieces());
    use.code_bytes = std::accumulate(sizes.begin(), sizes.end(), int64_t{0});
    return use;
  }
  constexpr int64_t kPerCall = 40, kSharedRoutines = 1024;
  use.code_bytes = kSharedRoutines;
  std::set<std::string_view> counted;
  for (const auto& program : programs) {
    for (const Layer& layer : program->layers)
      use.code_bytes += kPerCall + EstimatedCodeBytes(*layer.kernel, counted);
  }
  return use;
}

void MeasureCandidates(Compilation& c) {
  std::vector<KernelCandidate*> candidates;
  std::vector<LinkParts::Piece> pieces;
  std::set<std::string> routines;
  for (KernelChoice& choice : c.kernels.choices()) {
    for (KernelCandidate& candidate : choice.candidates) {
      std::set<std::string_view> counted;
      candidate.code_bytes = EstimatedCodeBytes(*candidate.kernel, counted);
      if (!c.options.outputs.link_parts) continue;
      candidates.push_back(&candidate);
      pieces.push_back(PieceOf(*candidate.kernel, c.options.name, routines));
    }
  }
  if (pieces.empty()) return;
  const std::vector<int64_t> sizes = c.host.CodeBytes(pieces);
  for (size_t i = 0; i < candidates.size(); ++i) candidates[i]->code_bytes = sizes.at(i);
}

Diagnostic TooMuchRam(const CompiledProgram& compiled, int64_t limit) {
  const int64_t needed = compiled.arena.bytes;
  Diagnostic diagnostic{
      .code = code::kDoesNotFit,
      .message = fmt::format("needs {} bytes of RAM; the limit is {}", needed, limit),
      .hint = fmt::format("the smallest plan needs --ram-limit {}; below that, use a smaller input "
                          "or a narrower model",
                          needed)};
  const Program& program = compiled.program;
  if (!program.steps.empty()) {
    const auto first = compiled.arena.live_bytes.begin();
    const auto peak =
        static_cast<int32_t>(std::max_element(first, first + program.steps.size()) - first);
    const std::vector<int32_t> groups = program.steps[peak].Groups();
    if (!groups.empty()) diagnostic.node = compiled.layers[groups.front()].nodes;
    diagnostic.notes = DescribeLiveBuffers(program, peak);
  }
  if (!compiled.label.empty())
    diagnostic.notes.push_back(fmt::format("at the shape '{}'", compiled.label));
  return diagnostic;
}

Diagnostic TooMuchFlash(const Programs& programs, const FlashUse& use, int64_t limit) {
  std::vector<std::pair<int64_t, std::string>> layers;
  for (const auto& [compiled, weights] : PlaceWeights(programs)) {
    for (size_t i = 0; i < compiled->layers.size(); ++i)
      layers.emplace_back(weights.layer_bytes[i], compiled->layers[i].nodes);
  }
  return {
      .code = code::kDoesNotFit,
      .message = use.weight_bytes > limit
                     ? fmt::format("the weights alone need {} bytes of flash; the limit is {}",
                                   use.weight_bytes, limit)
                     : fmt::format("needs {} bytes of flash, {} of them for code; the limit is {}",
                                   use.bytes(), use.code_bytes, limit),
      .notes = LargestHolders(std::move(layers)),
      .hint = "quantise the model to 8 bits, or make the largest layers narrower"};
}

}  // namespace ingot
