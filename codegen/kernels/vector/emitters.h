#pragma once

#include <vector>

#include "codegen/loops/emitter.h"

namespace ingot {

// The emitters for vector units, best first. On a core without vectors, those that have a one-lane
// form serve float32.
std::vector<const Emitter*> VectorEmitters(const Target& target, Goal goal);

}  // namespace ingot
