#pragma once

#include <vector>

#include "codegen/loops/emitter.h"

namespace ingot {

// The tuned emitters for a target, best first. The general lowering is not among them.
std::vector<const Emitter*> TunedEmitters(const Target& target, Goal goal = Goal::kSpeed);

}  // namespace ingot
