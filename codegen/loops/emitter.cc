#include "codegen/loops/emitter.h"

#include "codegen/loops/cycles.h"

namespace ingot {

double Emitter::Cycles(const KernelSpec& spec) const {
  return CyclesOfLoops(spec.graph, spec.target);
}

PackedBlock BlockOf(std::string bytes, int alignment) {
  const auto size = static_cast<int64_t>(bytes.size());
  return {size, [shared = Bytes(std::move(bytes))] { return shared; }, alignment};
}

PackedBlock BlockOf(const Constant& constant) {
  return {constant.type().bytes(), [constant] { return constant.Load().bytes(); },
          SizeOf(constant.type().dtype)};
}

}  // namespace ingot
