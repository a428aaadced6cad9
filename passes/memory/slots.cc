#include "passes/memory/slots.h"

#include <algorithm>
#include <numeric>

#include "passes/memory/row_chain.h"

namespace ingot {

const KernelNeeds* NeedsOfStep(const Step& step, const std::vector<KernelNeeds>& needs) {
  if (step.kind == Step::kChain) return &step.chain->needs;
  return step.kind == Step::kKernel ? &needs[step.group] : nullptr;
}

SlotMap::SlotMap(const Program& program, const std::vector<KernelNeeds>& needs,
                 const ArenaOptions& options)
    : program_(program),
      needs_(needs),
      options_(options),
      lifetimes_(LifetimesOf(program)),
      slot_of_(program.buffers.size(), -1) {
  for (BufferId id = 0; id < program.buffers.size(); ++id) {
    const Buffer& buffer = program.buffers[id];
    if (buffer.space != Space::kArena || !lifetimes_[id].used()) continue;
    const bool follows_twin = buffer.twin >= 0 && buffer.twin < id;
    slot_of_[id] = follows_twin ? slot_of_[buffer.twin] : static_cast<int32_t>(members_.size());
    (follows_twin ? members_[slot_of_[id]] : members_.emplace_back()).push_back(id);
  }
  if (options.overlap) JoinInPlaceKernels();
  for (const Step& step : program.steps) {
    if (step.kind == Step::kCopy) TryToJoinEnds(step);
  }
}

// Whether the kernel's output may take the address of `input`, but not merely overlap it.
bool SlotMap::CanReplace(const Step& step, BufferId input) const {
  if (BytesOf(input) != BytesOf(step.outputs[0].buffer)) return false;
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    if (slot_of_[step.inputs[i].buffer] != slot_of_[input]) continue;
    const InputUse& use = needs_[step.group].inputs[i];
    if (use.lead || !use.rows_independent || step.inputs[i].offset != step.outputs[0].offset)
      return false;
  }
  return true;
}

void SlotMap::JoinInPlaceKernels() {
  std::vector<int32_t> last_use(members_.size(), -1);  // By slot.
  for (BufferId id = 0; id < slot_of_.size(); ++id) {
    if (slot_of_[id] >= 0)
      last_use[slot_of_[id]] = std::max(last_use[slot_of_[id]], lifetimes_[id].last);
  }
  for (int32_t index = 0; index < program_.steps.size(); ++index) {
    const Step& step = program_.steps[index];
    if (step.kind != Step::kKernel || step.outputs.size() != 1) continue;
    const BufferId output = step.outputs[0].buffer;
    const int32_t own = slot_of_[output];
    if (own < 0 || members_[own].size() != 1 || lifetimes_[output].first != index) continue;
    for (const Ref& input : step.inputs) {
      const int32_t slot = slot_of_[input.buffer];
      if (slot < 0 || slot == own || last_use[slot] != index || !CanReplace(step, input.buffer))
        continue;
      members_[own].clear();
      members_[slot].push_back(output);
      slot_of_[output] = slot;
      last_use[slot] = lifetimes_[output].last;
      break;
    }
  }
}

// How far below `high` the buffer `low` must start while both are alive: its size, unless it is the
// output of a step that consumes `high` and may overwrite it.
int64_t SlotMap::Clearance(BufferId low, BufferId high) const {
  const int32_t index = lifetimes_[low].first;
  if (index != lifetimes_[high].last || index < 0 || index >= program_.steps.size())
    return BytesOf(low);
  const Step& step = program_.steps[index];
  if (step.outputs.size() != 1 || step.outputs[0].buffer != low || step.scratch.buffer == high)
    return BytesOf(low);
  if (step.kind == Step::kCopy)
    return std::max<int64_t>(0, step.outputs[0].offset - step.inputs[0].offset);
  const KernelNeeds* needs = NeedsOfStep(step, needs_);
  if (needs == nullptr || !options_.overlap || (options_.threads > 1 && needs->rows > 1))
    return BytesOf(low);

  int64_t clearance = 0;
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    if (step.inputs[i].buffer != high) continue;
    const std::optional<int64_t> lead = needs->inputs[i].lead;
    if (!lead) return BytesOf(low);
    clearance = std::max(clearance, step.outputs[0].offset + *lead - step.inputs[i].offset);
  }
  return std::min(clearance, BytesOf(low));
}

void SlotMap::TryToJoinEnds(const Step& copy) {
  const Ref from = copy.inputs[0], to = copy.outputs[0];
  const int32_t kept = slot_of_[from.buffer], joined = slot_of_[to.buffer];
  if (kept < 0 || joined < 0 || kept == joined || from.offset != to.offset) return;
  if (BytesOf(from.buffer) != BytesOf(to.buffer)) return;
  for (const BufferId a : members_[kept]) {
    for (const BufferId b : members_[joined]) {
      if (lifetimes_[a].Meets(lifetimes_[b]) && Clearance(a, b) > 0 && Clearance(b, a) > 0) return;
    }
  }
  for (const BufferId id : std::exchange(members_[joined], {})) {
    slot_of_[id] = kept;
    members_[kept].push_back(id);
  }
}

// The buffer that this step alone brings to life, or -1.
BufferId SlotMap::NewOutputOf(int32_t index) const {
  if (index < 0 || index >= program_.steps.size()) return -1;
  const std::vector<Ref>& outputs = program_.steps[index].outputs;
  return outputs.size() == 1 && lifetimes_[outputs[0].buffer].first == index ? outputs[0].buffer
                                                                             : -1;
}

// Each step is two times. What it consumes ends at the first, and its output starts at the second,
// so that Separations alone says how far those may overlap.
TimeSpan SlotMap::UseOf(BufferId id) const {
  const auto [first, last] = lifetimes_[id];
  return {2 * (first + 1) + (NewOutputOf(first) == id ? 1 : 0),
          2 * (last + 1) + (first == last ? 1 : 0)};
}

std::vector<Slot> SlotMap::Slots() const {
  std::vector<Slot> slots(members_.size());
  for (size_t i = 0; i < slots.size(); ++i) {
    for (const BufferId id : members_[i]) {
      slots[i].bytes = BytesOf(id);
      const int preferred =
          BytesOf(id) >= 4 * options_.preferred_alignment ? options_.preferred_alignment : 1;
      slots[i].alignment =
          std::max({slots[i].alignment, program_.buffers[id].alignment, preferred});
      slots[i].first_use = lifetimes_[id].first;
      const TimeSpan use = UseOf(id);
      std::vector<TimeSpan>& uses = slots[i].uses;
      if (!uses.empty() && uses.back().last + 1 == use.first) {
        uses.back().last = use.last;
      } else {
        uses.push_back(use);
      }
    }
  }
  return slots;
}

std::vector<Separation> SlotMap::Separations() const {
  std::vector<Separation> separations;
  for (BufferId id = 0; id < slot_of_.size(); ++id) {
    if (slot_of_[id] < 0 || lifetimes_[id].first == lifetimes_[id].last) continue;
    const BufferId output = NewOutputOf(lifetimes_[id].last);
    if (output < 0 || slot_of_[output] < 0 || slot_of_[output] == slot_of_[id]) continue;
    separations.push_back(
        {slot_of_[output], slot_of_[id], Clearance(output, id), Clearance(id, output)});
  }
  return separations;
}

std::vector<int64_t> SlotMap::LiveBytes() const {
  std::vector<int64_t> live(program_.steps.size() + 2);
  for (BufferId id = 0; id < slot_of_.size(); ++id) {
    if (slot_of_[id] < 0) continue;
    live[std::max(lifetimes_[id].first, 0)] += BytesOf(id);
    live[std::max(lifetimes_[id].last, 0) + 1] -= BytesOf(id);
  }
  std::partial_sum(live.begin(), live.end(), live.begin());
  live.pop_back();
  for (size_t index = 0; index < program_.steps.size(); ++index) {
    const Step& step = program_.steps[index];
    if (step.outputs.empty() || slot_of_[step.outputs[0].buffer] < 0) continue;
    const BufferId output = step.outputs[0].buffer;
    int64_t shared = 0;
    for (const Ref& input : step.inputs) {
      if (slot_of_[input.buffer] < 0) continue;
      if (input.buffer != output && slot_of_[input.buffer] == slot_of_[output])
        shared = BytesOf(output);
      shared = std::max(shared, std::min(BytesOf(input.buffer),
                                         BytesOf(output) - Clearance(output, input.buffer)));
    }
    live[index] -= shared;
  }
  return live;
}

}  // namespace ingot
