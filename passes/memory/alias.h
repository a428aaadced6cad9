#pragma once

#include "passes/memory/program.h"

namespace ingot {

// Removes copies by making the source a part of the destination (a concatenation's producer writes
// in place) or the destination a part of the source (a slice is a view), where alignment allows.
// Buffers must have their alignment and overread.
void AliasCopies(Program& program);

}  // namespace ingot
