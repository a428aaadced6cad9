#pragma once

#include <vector>

#include "codegen/loops/emitter.h"

namespace ingot {

// The emitters for vector units, best first. On a core without vectors, those that have a one-lane
// form serve float32.
std::vector<const Emitter*> VectorEmitters(const Target& target, Goal goal);

// A fact that the driver adds if a model is compiled at several shapes. A product then lays out its
// weights in a way that does not depend on its rows, so that they are stored once.
inline constexpr char kSharedWeights[] = "shared_weights";

}  // namespace ingot
