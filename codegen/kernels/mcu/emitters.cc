#include "codegen/kernels/mcu/emitters.h"

namespace ingot::mcu {

std::vector<const Emitter*> Emitters(const Target& target) {
  if (target.vectors) return {};
  return {&CodedConvEmitter(),   &ConvEmitter(), &MatMulEmitter(),
          &ElementwiseEmitter(), &PoolEmitter(), &LookupEmitter()};
}

}  // namespace ingot::mcu
