#include "codegen/kernels/registry.h"

#include "codegen/kernels/mcu/emitters.h"
#include "codegen/kernels/routines/routine.h"
#include "codegen/kernels/vector/emitters.h"

namespace ingot {

std::vector<const Emitter*> TunedEmitters(const Target& target, Goal goal) {
  std::vector<const Emitter*> emitters = mcu::Emitters(target);
  for (const Emitter* emitter : VectorEmitters(target, goal)) emitters.push_back(emitter);
  // For the 16-bit activations that no vector kernel takes, its tiles in C beat plain loops.
  if (target.vectors) emitters.push_back(&mcu::ConvEmitter());
  emitters.push_back(&routines::RoutineEmitter());
  return emitters;
}

}  // namespace ingot
