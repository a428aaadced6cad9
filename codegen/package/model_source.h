#pragma once

#include <string>

#include "codegen/package/compiled.h"
#include "codegen/package/weights.h"

namespace ingot {

// The text of NAME.c: the functions that NAME.h declares.
std::string ModelSource(const PlacedPrograms& programs);

// What those functions keep at the start of the arena.
int64_t ReservedArenaBytes(int threads, bool fast_arena);

}  // namespace ingot
