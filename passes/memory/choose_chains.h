#pragma once

#include <vector>

#include "passes/memory/kernel_needs.h"
#include "passes/memory/program.h"

namespace ingot {

// Replaces runs of kernel steps by row chains: those that cost the least time while they bring the
// live bytes of every step down to `target_bytes`, or as low as chains can. `live_bytes` is per
// step, without chains.
void ChooseRowChains(Program& program, const std::vector<KernelNeeds>& needs,
                     const std::vector<int64_t>& live_bytes, int64_t target_bytes, bool overlap);

}  // namespace ingot
