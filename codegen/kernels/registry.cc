#include "codegen/kernels/registry.h"

#include "codegen/kernels/mcu/emitters.h"

namespace ingot {

std::vector<const Emitter*> TunedEmitters(const Target& target) { return mcu::Emitters(target); }

}  // namespace ingot
