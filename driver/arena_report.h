#pragma once

#include <vector>

#include "driver/compiler.h"
#include "passes/memory/program.h"

namespace ingot {

// Gives each of the planned program's layers the arena's buffers that it is the first to need.
void ReportArenaBlocks(const Program& program, std::vector<LayerReport>& layers);

}  // namespace ingot
