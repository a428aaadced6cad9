#include "passes/memory/choose_chains.h"

#include <algorithm>
#include <map>

#include "passes/memory/lifetimes.h"
#include "passes/memory/row_chain.h"

namespace ingot {
namespace {

constexpr int32_t kLongestChain = 24;
// Finer rows than this are elements, and a call for each would cost more than its work.
constexpr int64_t kMostChainRows = 2048;
// Entering a kernel takes about as long as sliding this many bytes.
constexpr int64_t kBytesPerCall = 256;

struct Candidate {
  int32_t first;  // It ends at the step whose list it is in.
  int64_t live_bytes;
  int64_t cost = 0;
  std::optional<Step> chain;  // Unset for a step on its own.
};

class ChainChooser {
 public:
  ChainChooser(const Program& program, const std::vector<KernelNeeds>& needs, bool overlap)
      : program_(program), needs_(needs), overlap_(overlap), lifetimes_(LifetimesOf(program)) {}

  // The steps [first, last] as one chain, if they can be.
  std::optional<Candidate> Chain(int32_t first, int32_t last) const {
    RowChain chain;
    Step step{.kind = Step::kChain, .outputs = program_.steps[last].outputs};
    std::map<BufferId, int32_t> inner;  // To the stage that writes it.
    for (int32_t index = first; index <= last; ++index) {
      if (!AddStage(program_.steps[index], inner, chain, step.inputs)) return std::nullopt;
      if (index == last) break;
      const BufferId id = program_.steps[index].outputs[0].buffer;
      const Buffer& buffer = program_.buffers[id];
      const RowChain::Stage& stage = chain.stages.back();
      if (buffer.space != Space::kArena || buffer.type.bytes() != stage.rows * stage.row_bytes ||
          lifetimes_[id].last > last) {
        return std::nullopt;
      }
      inner[id] = index - first;
    }
    if (!chain.Schedule()) return std::nullopt;

    Candidate candidate{first, LiveBytes(step, chain, inner, {first, last}), chain.slid_bytes};
    for (const RowChain::Stage& stage : chain.stages) candidate.cost += kBytesPerCall * stage.rows;
    step.chain = std::make_shared<const RowChain>(std::move(chain));
    candidate.chain = std::move(step);
    return candidate;
  }

  bool WorksByRows(const Step& step) const {
    if (step.kind != Step::kKernel) return false;
    const KernelNeeds& needs = needs_[step.group];
    const auto by_rows = [](const InputUse& use) { return use.rows.has_value(); };
    return needs.rows <= kMostChainRows &&
           std::any_of(needs.inputs.begin(), needs.inputs.end(), by_rows);
  }

 private:
  bool AddStage(const Step& step, const std::map<BufferId, int32_t>& inner, RowChain& chain,
                std::vector<Ref>& inputs) const {
    const KernelNeeds& needs = needs_[step.group];
    const Graph& group = program_.groups[step.group];
    RowChain::Stage stage{.group = step.group,
                          .rows = needs.rows,
                          .row_bytes = group.type(group.outputs[0]).bytes() / needs.rows,
                          .scratch_bytes = needs.scratch_bytes,
                          .alignment = needs.alignment};
    if (stage.row_bytes % needs.alignment != 0) return false;
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      const InputUse& use = needs.inputs[i];
      const int64_t bytes = group.type(group.inputs[i]).bytes();
      const auto writer = inner.find(step.inputs[i].buffer);
      if (writer == inner.end()) {
        stage.sources.push_back({.input = static_cast<int32_t>(inputs.size()), .use = use});
        inputs.push_back(step.inputs[i]);
        chain.input_bytes.push_back(bytes);
        continue;
      }
      const RowChain::Stage& from = chain.stages[writer->second];
      if (!use.rows || use.rows->stride == 0 || use.rows->count != from.rows ||
          bytes != from.rows * from.row_bytes || from.row_bytes % needs.alignment != 0) {
        return false;
      }
      stage.sources.push_back({.stage = writer->second, .use = use});
    }
    chain.stages.push_back(std::move(stage));
    return true;
  }

  int64_t LiveBytes(const Step& step, const RowChain& chain,
                    const std::map<BufferId, int32_t>& inner, Lifetime span) const {
    const auto bytes_of = [&](BufferId id) {
      return program_.buffers[id].space == Space::kArena ? program_.buffers[id].type.bytes() : 0;
    };
    int64_t live = chain.needs.scratch_bytes;
    for (BufferId id = 0; id < lifetimes_.size(); ++id) {
      if (lifetimes_[id].Meets(span) && !inner.contains(id)) live += bytes_of(id);
    }
    const BufferId output = step.outputs[0].buffer;
    std::map<BufferId, int64_t> leads;
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      int64_t& lead = leads[step.inputs[i].buffer];
      lead = std::max(lead, *chain.needs.inputs[i].lead);
    }
    int64_t shared = 0;
    for (const auto& [id, lead] : leads) {
      if (overlap_ && lifetimes_[id].last <= span.last && lifetimes_[output].first == span.last) {
        shared = std::max(shared, std::min(bytes_of(id), bytes_of(output) - lead));
      }
    }
    return live - shared;
  }

  const Program& program_;
  const std::vector<KernelNeeds>& needs_;
  bool overlap_;
  std::vector<Lifetime> lifetimes_;
};

// The lowest peak that any choice of candidates reaches. `ending` lists them by their last step.
int64_t LowestPeak(const std::vector<std::vector<Candidate>>& ending) {
  std::vector<int64_t> peak = {0};  // Of the steps before each.
  for (const std::vector<Candidate>& candidates : ending) {
    int64_t best = INT64_MAX;
    for (const Candidate& c : candidates)
      best = std::min(best, std::max(peak[c.first], c.live_bytes));
    peak.push_back(best);
  }
  return peak.back();
}

// The cheapest candidates that cover all steps within `limit`, last first.
std::vector<const Candidate*> CheapestCover(const std::vector<std::vector<Candidate>>& ending,
                                            int64_t limit) {
  struct Best {
    int64_t cost = INT64_MAX;
    const Candidate* last = nullptr;
  };
  std::vector<Best> before = {{0}};
  for (const std::vector<Candidate>& candidates : ending) {
    Best best;
    for (const Candidate& c : candidates) {
      if (c.live_bytes > limit || before[c.first].cost == INT64_MAX) continue;
      if (before[c.first].cost + c.cost < best.cost) best = {before[c.first].cost + c.cost, &c};
    }
    before.push_back(best);
  }
  std::vector<const Candidate*> cover;
  for (size_t end = ending.size(); end > 0; end = cover.back()->first)
    cover.push_back(before[end].last);
  return cover;
}

}  // namespace

void ChooseRowChains(Program& program, const std::vector<KernelNeeds>& needs,
                     const std::vector<int64_t>& live_bytes, int64_t target_bytes, bool overlap) {
  const ChainChooser chooser(program, needs, overlap);
  const auto steps = static_cast<int32_t>(program.steps.size());
  // A chain cannot help where the steps that must stay whole already need as much.
  for (int32_t index = 0; index < steps; ++index) {
    if (!chooser.WorksByRows(program.steps[index]))
      target_bytes = std::max(target_bytes, live_bytes[index]);
  }
  std::vector<std::vector<Candidate>> ending(steps);
  for (int32_t last = 0; last < steps; ++last) {
    ending[last].push_back({last, live_bytes[last]});
    int64_t unchained = 0;
    for (int32_t first = last;
         first >= 0 && last - first < kLongestChain && chooser.WorksByRows(program.steps[first]);
         --first) {
      unchained = std::max(unchained, live_bytes[first]);
      if (first == last || unchained <= target_bytes) continue;
      if (auto chain = chooser.Chain(first, last)) ending[last].push_back(std::move(*chain));
    }
  }
  const std::vector<const Candidate*> cover =
      CheapestCover(ending, std::max(target_bytes, LowestPeak(ending)));
  std::vector<Step> chosen;
  for (auto it = cover.rbegin(); it != cover.rend(); ++it)
    chosen.push_back((*it)->chain.value_or(program.steps[(*it)->first]));
  program.steps = std::move(chosen);
}

}  // namespace ingot
