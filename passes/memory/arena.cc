#include "passes/memory/arena.h"

#include <algorithm>
#include <numeric>

#include "passes/memory/alias.h"
#include "passes/memory/lifetimes.h"
#include "passes/memory/packing.h"

namespace ingot {
namespace {

void ApplyNeeds(Program& program, const std::vector<KernelNeeds>& all_needs,
                const ArenaOptions& options) {
  for (Step& step : program.steps) {
    if (step.kind != Step::kKernel) continue;
    const KernelNeeds& needs = all_needs[step.group];
    const auto apply = [&](const Ref& ref, int64_t overread) {
      Buffer& buffer = program.buffers[ref.buffer];
      buffer.alignment = std::max(buffer.alignment, needs.alignment);
      buffer.overread = std::max(buffer.overread, overread);
    };
    for (size_t i = 0; i < step.inputs.size(); ++i) apply(step.inputs[i], needs.inputs[i].overread);
    apply(step.outputs[0], 0);
    if (needs.scratch_bytes == 0) continue;
    const int64_t others = needs.rows > 1 ? options.threads - 1 : 0;
    step.scratch = {program.AddBuffer(
        {{DType::kU8, {others * ScratchStride(needs, options) + needs.scratch_bytes}}})};
    program.buffers[step.scratch.buffer].alignment = options.alignment;
  }
}

class ArenaPlanner {
 public:
  ArenaPlanner(Program& program, const std::vector<KernelNeeds>& needs, const ArenaOptions& options)
      : program_(program),
        needs_(needs),
        options_(options),
        lifetimes_(LifetimesOf(program)),
        slot_of_(program.buffers.size(), -1) {}

  ArenaPlan Run() {
    MakeSlots();
    for (const Step& step : program_.steps) {
      if (step.kind == Step::kCopy) TryToJoinEnds(step);
    }
    ArenaPlan plan;
    std::vector<Slot> slots = DescribeSlots();
    plan.state_bytes = PinStates(slots);
    std::vector<Separation> separations = FindSeparations();
    if (options_.reserved_bytes > 0) Reserve(slots, separations);

    plan.live_bytes = LiveBytes();
    const int64_t least = *std::max_element(plan.live_bytes.begin(), plan.live_bytes.end());
    const std::vector<int64_t> offsets =
        PackSlots(slots, separations, least + least / 200 + options_.alignment);
    plan.bytes = plan.state_bytes;
    for (BufferId id = 0; id < slot_of_.size(); ++id) {
      if (slot_of_[id] < 0) continue;
      Buffer& buffer = program_.buffers[id];
      buffer.offset = offsets[slot_of_[id]];
      plan.bytes = std::max(plan.bytes, buffer.offset + BytesOf(id) + buffer.overread);
    }
    plan.bytes = RoundUp(std::max<int64_t>(plan.bytes, 1), options_.alignment);
    return plan;
  }

 private:
  int64_t BytesOf(BufferId id) const { return program_.buffers[id].type.bytes(); }

  void MakeSlots() {
    for (BufferId id = 0; id < program_.buffers.size(); ++id) {
      const Buffer& buffer = program_.buffers[id];
      if (buffer.space != Space::kArena || !lifetimes_[id].used()) continue;
      const bool follows_twin = buffer.twin >= 0 && buffer.twin < id;
      slot_of_[id] = follows_twin ? slot_of_[buffer.twin] : static_cast<int32_t>(members_.size());
      (follows_twin ? members_[slot_of_[id]] : members_.emplace_back()).push_back(id);
    }
  }

  // How far below `high` the buffer `low` must start while both are alive: its size, unless it is
  // the output of a step that consumes `high` and may overwrite it.
  int64_t Clearance(BufferId low, BufferId high) const {
    const int32_t index = lifetimes_[low].first;
    if (index != lifetimes_[high].last || index < 0 || index >= program_.steps.size())
      return BytesOf(low);
    const Step& step = program_.steps[index];
    if (step.outputs.size() != 1 || step.outputs[0].buffer != low || step.scratch.buffer == high)
      return BytesOf(low);
    if (step.kind == Step::kCopy)
      return std::max<int64_t>(0, step.outputs[0].offset - step.inputs[0].offset);
    if (step.kind != Step::kKernel || !options_.overlap) return BytesOf(low);

    int64_t clearance = 0;
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      if (step.inputs[i].buffer != high) continue;
      const InputUse& use = needs_[step.group].inputs[i];
      if (!use.lead || RunsInThreads(step)) return BytesOf(low);
      clearance = std::max(clearance, step.outputs[0].offset + *use.lead - step.inputs[i].offset);
    }
    return std::min(clearance, BytesOf(low));
  }

  bool RunsInThreads(const Step& step) const {
    return options_.threads > 1 && needs_[step.group].rows > 1;
  }

  bool CanShareAddress(BufferId a, BufferId b) const {
    return !lifetimes_[a].Meets(lifetimes_[b]) || Clearance(a, b) == 0 || Clearance(b, a) == 0;
  }

  // A copy does nothing if both of its ends are in one slot.
  void TryToJoinEnds(const Step& copy) {
    const Ref from = copy.inputs[0], to = copy.outputs[0];
    const int32_t kept = slot_of_[from.buffer], joined = slot_of_[to.buffer];
    if (kept < 0 || joined < 0 || kept == joined || from.offset != to.offset) return;
    if (BytesOf(from.buffer) != BytesOf(to.buffer)) return;
    for (const BufferId a : members_[kept]) {
      for (const BufferId b : members_[joined]) {
        if (!CanShareAddress(a, b)) return;
      }
    }
    for (const BufferId id : std::exchange(members_[joined], {})) {
      slot_of_[id] = kept;
      members_[kept].push_back(id);
    }
  }

  std::vector<Slot> DescribeSlots() const {
    std::vector<Slot> slots(members_.size());
    for (size_t i = 0; i < slots.size(); ++i) {
      for (const BufferId id : members_[i]) {
        slots[i].bytes = BytesOf(id);
        const int preferred =
            BytesOf(id) >= 4 * options_.preferred_alignment ? options_.preferred_alignment : 1;
        slots[i].alignment =
            std::max({slots[i].alignment, program_.buffers[id].alignment, preferred});
        slots[i].first_use = lifetimes_[id].first;
      }
    }
    return slots;
  }

  int64_t PinStates(std::vector<Slot>& slots) const {
    int64_t end = options_.reserved_bytes;
    for (const BufferId state : program_.states) {
      Slot& slot = slots[slot_of_[state]];
      slot.fixed_offset = RoundUp(end, slot.alignment);
      end = slot.fixed_offset + slot.bytes;
    }
    return end;
  }

  void Reserve(std::vector<Slot>& slots, std::vector<Separation>& separations) const {
    const auto reserved = static_cast<int32_t>(slots.size());
    for (int32_t i = 0; i < reserved; ++i)
      separations.push_back({reserved, i, options_.reserved_bytes, slots[i].bytes});
    slots.push_back({.bytes = options_.reserved_bytes, .fixed_offset = 0});
  }

  std::vector<Separation> FindSeparations() const {
    std::vector<BufferId> by_birth;
    for (const std::vector<BufferId>& ids : members_)
      by_birth.insert(by_birth.end(), ids.begin(), ids.end());
    std::stable_sort(by_birth.begin(), by_birth.end(), [&](BufferId a, BufferId b) {
      return lifetimes_[a].first < lifetimes_[b].first;
    });
    std::vector<Separation> separations;
    std::vector<BufferId> alive;
    for (const BufferId id : by_birth) {
      std::erase_if(alive,
                    [&](BufferId other) { return lifetimes_[other].last < lifetimes_[id].first; });
      for (const BufferId other : alive) {
        if (slot_of_[other] == slot_of_[id]) continue;
        separations.push_back(
            {slot_of_[id], slot_of_[other], Clearance(id, other), Clearance(other, id)});
      }
      alive.push_back(id);
    }
    return separations;
  }

  // One entry per step, and one for after the last.
  std::vector<int64_t> LiveBytes() const {
    std::vector<int64_t> live(program_.steps.size() + 2);
    live[0] = options_.reserved_bytes;
    for (BufferId id = 0; id < slot_of_.size(); ++id) {
      if (slot_of_[id] < 0) continue;
      live[std::max(lifetimes_[id].first, 0)] += BytesOf(id);
      live[std::max(lifetimes_[id].last, 0) + 1] -= BytesOf(id);
    }
    std::partial_sum(live.begin(), live.end(), live.begin());
    live.pop_back();
    for (size_t index = 0; index < program_.steps.size(); ++index) {
      const Step& step = program_.steps[index];
      int64_t shared = 0;
      for (const Ref& input : step.inputs) {
        if (step.outputs.empty() || slot_of_[input.buffer] < 0 ||
            slot_of_[step.outputs[0].buffer] < 0)
          continue;
        const BufferId output = step.outputs[0].buffer;
        shared = std::max(shared, std::min(BytesOf(input.buffer),
                                           BytesOf(output) - Clearance(output, input.buffer)));
      }
      live[index] -= shared;
    }
    return live;
  }

  Program& program_;
  const std::vector<KernelNeeds>& needs_;
  const ArenaOptions& options_;
  std::vector<Lifetime> lifetimes_;
  std::vector<int32_t> slot_of_;                // By buffer.
  std::vector<std::vector<BufferId>> members_;  // By slot: the buffers that have its address.
};

}  // namespace

int64_t ScratchStride(const KernelNeeds& needs, const ArenaOptions& options) {
  return RoundUp(needs.scratch_bytes, options.alignment);
}

ArenaPlan PlanArena(Program& program, const std::vector<KernelNeeds>& needs,
                    const ArenaOptions& options) {
  ApplyNeeds(program, needs, options);
  if (options.alias) AliasCopies(program);
  return ArenaPlanner(program, needs, options).Run();
}

}  // namespace ingot
