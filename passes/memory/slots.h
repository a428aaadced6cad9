#pragma once

#include <vector>

#include "passes/memory/arena.h"
#include "passes/memory/lifetimes.h"
#include "passes/memory/packing.h"

namespace ingot {

// What a kernel or chain step needs; null for other steps. `needs` is by group.
const KernelNeeds* NeedsOfStep(const Step& step, const std::vector<KernelNeeds>& needs);

// A program's buffers as a packing problem. A slot is a set of buffers with one address: twins, the
// two ends of a copy where that lets the copy do nothing, and the input and output of a kernel that
// can overlap them only exactly.
class SlotMap {
 public:
  SlotMap(const Program& program, const std::vector<KernelNeeds>& needs,
          const ArenaOptions& options);

  // -1 for a buffer that is not in an arena.
  int32_t SlotOf(BufferId id) const { return slot_of_[id]; }
  std::vector<Slot> Slots() const;
  std::vector<Separation> Separations() const;
  // What is in use during each step, less what overlaps; and one entry for after the last.
  std::vector<int64_t> LiveBytes() const;

 private:
  int64_t BytesOf(BufferId id) const { return program_.buffers[id].type.bytes(); }
  int64_t Clearance(BufferId low, BufferId high) const;
  BufferId NewOutputOf(int32_t index) const;
  TimeSpan UseOf(BufferId id) const;
  void JoinInPlaceKernels();
  bool CanReplace(const Step& step, BufferId input) const;
  void TryToJoinEnds(const Step& copy);

  const Program& program_;
  const std::vector<KernelNeeds>& needs_;
  const ArenaOptions& options_;
  std::vector<Lifetime> lifetimes_;
  std::vector<int32_t> slot_of_;
  std::vector<std::vector<BufferId>> members_;  // By slot.
};

}  // namespace ingot
