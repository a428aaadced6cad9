#include "codegen/loops/emitter.h"

namespace ingot {

PackedBlock BlockOf(std::string bytes, int alignment) {
  const Bytes shared(std::move(bytes));
  return {static_cast<int64_t>(shared.size()), [shared] { return shared; }, alignment};
}

PackedBlock BlockOf(const Constant& constant) {
  return {constant.type().bytes(), [constant] { return constant.Load().bytes(); },
          SizeOf(constant.type().dtype)};
}

}  // namespace ingot
