#include "codegen/kernels/registry.h"

#include "codegen/kernels/mcu/emitters.h"
#include "codegen/kernels/vector/emitters.h"

namespace ingot {

std::vector<const Emitter*> TunedEmitters(const Target& target) {
  std::vector<const Emitter*> emitters = mcu::Emitters(target);
  for (const Emitter* emitter : VectorEmitters(target)) emitters.push_back(emitter);
  return emitters;
}

}  // namespace ingot
