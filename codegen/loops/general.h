#pragma once

#include "codegen/loops/emitter.h"

namespace ingot {

// Lowers any group of primitives to portable C99. Concat, Scatter, Scan and TopK must come last in
// their groups, since they are not computed element by element.
const Emitter& GeneralEmitter();

}  // namespace ingot
