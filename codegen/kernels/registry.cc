#include "codegen/kernels/registry.h"

namespace ingot {

std::vector<const Emitter*> TunedEmitters(const Target& /*target*/) { return {}; }

}  // namespace ingot
