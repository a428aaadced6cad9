#include "passes/memory/arena.h"

#include <algorithm>
#include <numeric>

#include "passes/memory/alias.h"
#include "passes/memory/choose_chains.h"
#include "passes/memory/slots.h"

namespace ingot {
namespace {

void ApplyOperandNeeds(Program& program, const std::vector<KernelNeeds>& all_needs) {
  for (const Step& step : program.steps) {
    const KernelNeeds* needs = NeedsOfStep(step, all_needs);
    if (needs == nullptr) continue;
    const auto apply = [&](const Ref& ref, int64_t overread) {
      Buffer& buffer = program.buffers[ref.buffer];
      buffer.alignment = std::max(buffer.alignment, needs->alignment);
      buffer.overread = std::max(buffer.overread, overread);
    };
    for (size_t i = 0; i < step.inputs.size(); ++i)
      apply(step.inputs[i], needs->inputs[i].overread);
    apply(step.outputs[0], 0);
  }
}

void AddScratch(Program& program, const std::vector<KernelNeeds>& all_needs,
                const ArenaOptions& options) {
  for (Step& step : program.steps) {
    const KernelNeeds* needs = NeedsOfStep(step, all_needs);
    if (needs == nullptr || needs->scratch_bytes == 0) continue;
    const int64_t others = needs->rows > 1 ? options.threads - 1 : 0;
    const int64_t bytes =
        others * RoundUp(needs->scratch_bytes, options.alignment) + needs->scratch_bytes;
    step.scratch = {program.AddBuffer({{DType::kU8, {bytes}}})};
    program.buffers[step.scratch.buffer].alignment = options.alignment;
  }
}

// Gives the slots their addresses, in the fast arena and in the main one.
class Placement {
 public:
  Placement(Program& program, const std::vector<KernelNeeds>& needs, const ArenaOptions& options)
      : program_(program),
        options_(options),
        map_(program, needs, options),
        slots_(map_.Slots()),
        separations_(map_.Separations()),
        fast_offsets_(slots_.size(), -1) {}

  ArenaPlan Run(Memo& memo) {
    ArenaPlan plan{.live_bytes = map_.LiveBytes()};
    if (options_.fast_bytes > 0) FillFastArena();
    plan.bytes = plan.state_bytes = PinStart();
    const int64_t least = *std::max_element(plan.live_bytes.begin(), plan.live_bytes.end());
    const int64_t good_enough = options_.fast_bytes > 0 ? 0
                                                        : options_.reserved_bytes + least +
                                                              least / 200 + options_.alignment;
    const std::vector<int64_t> offsets = memo.Answer(
        "packing " + EncodePlain(slots_) + EncodePlain(separations_) + EncodePlain(good_enough),
        [&] { return PackSlots(slots_, separations_, good_enough); });

    for (BufferId id = 0; id < program_.buffers.size(); ++id) {
      const int32_t slot = map_.SlotOf(id);
      if (slot < 0) continue;
      Buffer& buffer = program_.buffers[id];
      const bool fast = fast_offsets_[slot] >= 0;
      buffer.space = fast ? Space::kFastArena : Space::kArena;
      buffer.offset = fast ? fast_offsets_[slot] : offsets[slot];
      int64_t& top = fast ? plan.fast_bytes : plan.bytes;
      top = std::max(top, buffer.offset + buffer.type.bytes() + buffer.overread);
    }
    plan.bytes = RoundUp(std::max<int64_t>(plan.bytes, 1), options_.alignment);
    return plan;
  }

 private:
  // How often each slot's bytes are read or written, roughly. Zero for those that the caller finds
  // through the main arena, and for states.
  std::vector<double> Heat() const {
    std::vector<double> heat(slots_.size());
    const auto warm = [&](const Ref& ref, double accesses) {
      const int32_t slot = ref.buffer < 0 ? -1 : map_.SlotOf(ref.buffer);
      if (slot >= 0 && slots_[slot].bytes > 0)
        heat[slot] += 1 + accesses / static_cast<double>(slots_[slot].bytes);
    };
    for (const Step& step : program_.steps) {
      double macs = 0;
      for (const int32_t index : step.Groups()) {
        const Graph& group = program_.groups[index];
        for (const Node& node : group.nodes) macs += static_cast<double>(CountMacs(group, node));
      }
      // A kernel with scratch reads its operands from there in its inner loop.
      warm(step.scratch, macs);
      for (const Ref& input : step.inputs) warm(input, step.scratch.buffer < 0 ? macs : 0);
      for (const Ref& output : step.outputs) warm(output, 0);
    }
    const auto pin = [&](BufferId id) {
      if (map_.SlotOf(id) >= 0) heat[map_.SlotOf(id)] = 0;
    };
    for (const Ref& input : program_.inputs) pin(input.buffer);
    for (const Ref& output : program_.outputs) pin(output.buffer);
    for (const BufferId state : program_.states) pin(state);
    return heat;
  }

  void FillFastArena() {
    const std::vector<double> heat = Heat();
    std::vector<int32_t> hottest(slots_.size());
    std::iota(hottest.begin(), hottest.end(), 0);
    std::erase_if(hottest, [&](int32_t slot) { return heat[slot] == 0; });
    std::stable_sort(hottest.begin(), hottest.end(),
                     [&](int32_t a, int32_t b) { return heat[a] > heat[b]; });
    int64_t overread = 0;
    for (const Buffer& buffer : program_.buffers) overread = std::max(overread, buffer.overread);
    fast_offsets_ = PackWhatFits(slots_, separations_, hottest, options_.fast_bytes - overread);

    std::erase_if(separations_, [&](const Separation& s) {
      return fast_offsets_[s.a] >= 0 || fast_offsets_[s.b] >= 0;
    });
    for (size_t slot = 0; slot < slots_.size(); ++slot) {
      if (fast_offsets_[slot] >= 0) slots_[slot] = {};
    }
  }

  // Puts the reserved bytes first, then the states, and gives where they end.
  int64_t PinStart() {
    int64_t end = options_.reserved_bytes;
    const TimeSpan always{0, 2 * static_cast<int32_t>(program_.steps.size()) + 3};
    if (end > 0) slots_.push_back({.bytes = end, .fixed_offset = 0, .uses = {always}});
    for (const BufferId state : program_.states) {
      Slot& slot = slots_[map_.SlotOf(state)];
      slot.fixed_offset = RoundUp(end, slot.alignment);
      end = slot.fixed_offset + slot.bytes;
    }
    return end;
  }

  Program& program_;
  const ArenaOptions& options_;
  SlotMap map_;
  std::vector<Slot> slots_;
  std::vector<Separation> separations_;
  std::vector<int64_t> fast_offsets_;  // By slot; -1 for the main arena.
};

ArenaPlan PlaceWithScratch(Program& program, const std::vector<KernelNeeds>& needs,
                           const ArenaOptions& options, Memo& memo) {
  AddScratch(program, needs, options);
  return Placement(program, needs, options).Run(memo);
}

}  // namespace

ArenaPlan PlanArena(Program& program, const std::vector<KernelNeeds>& needs,
                    const ArenaOptions& options, Memo& memo) {
  ApplyOperandNeeds(program, needs);
  if (options.alias) AliasCopies(program);
  const std::vector<Step> steps = program.steps;
  const std::vector<Buffer> buffers = program.buffers;
  ArenaPlan plan = PlaceWithScratch(program, needs, options, memo);
  if (!options.chain_above || plan.bytes <= *options.chain_above) return plan;

  // Packing can lose a little of what chains gain, so the aim is lowered until the plan fits.
  const std::vector<int64_t> live_bytes = plan.live_bytes;
  const int64_t limit = *options.chain_above;
  for (const int64_t aim : {limit, limit * 15 / 16, limit * 3 / 4, int64_t{0}}) {
    std::vector<Step> best_steps = std::exchange(program.steps, steps);
    std::vector<Buffer> best_buffers = std::exchange(program.buffers, buffers);
    ChooseRowChains(program, needs, live_bytes, aim, options.overlap);
    ArenaPlan chained = PlaceWithScratch(program, needs, options, memo);
    if (chained.bytes < plan.bytes) {
      plan = std::move(chained);
    } else {
      program.steps = std::move(best_steps);
      program.buffers = std::move(best_buffers);
    }
    if (plan.bytes <= limit || aim == 0) break;
  }
  return plan;
}

}  // namespace ingot
