#pragma once

#include <vector>

#include "codegen/loops/emitter.h"

namespace ingot {

// The emitters for vector units, best first. On a core with an FPU and no vectors, those that have
// a one-lane form serve float32. Empty for other targets.
std::vector<const Emitter*> VectorEmitters(const Target& target);

}  // namespace ingot
