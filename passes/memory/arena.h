#pragma once

#include <vector>

#include "passes/memory/kernel_needs.h"
#include "passes/memory/program.h"
#include "support/memo.h"

namespace ingot {

struct ArenaOptions {
  int alignment = 16;  // Of the arena and of scratch.
  // What buffers of a few cache lines or more are aligned to for speed, though no kernel needs it.
  int preferred_alignment = 4;
  int threads = 1;
  int64_t reserved_bytes = 0;  // At the start, for the run function's own use.
  bool alias = true;           // Views and concatenations share memory with their parts.
  bool overlap = true;         // Outputs may overwrite the inputs that they consume.
  int64_t fast_bytes = 0;      // The size of a second, quicker arena, if there is one.
  // If the arena would be larger than this, layers run row by row until it is not, or is as small
  // as it can be.
  std::optional<int64_t> chain_above;
};

struct ArenaPlan {
  int64_t bytes = 0;
  int64_t state_bytes = 0;  // The start, which lasts between runs.
  int64_t fast_bytes = 0;
  std::vector<int64_t> live_bytes;  // In use during each step.
};

// Gives each of the program's buffers its place, and each kernel its scratch, and removes the
// copies that this makes needless. `needs` has one entry per group.
ArenaPlan PlanArena(Program& program, const std::vector<KernelNeeds>& needs,
                    const ArenaOptions& options, Memo& memo);

}  // namespace ingot
