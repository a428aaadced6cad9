#pragma once

#include <string>

#include "codegen/package/weights.h"

namespace ingot {

// The text of NAME.h.
std::string HeaderSource(const PlacedPrograms& programs);

// The size of an arena that serves any of the programs.
int64_t LargestArena(const PlacedPrograms& programs);

}  // namespace ingot
