#pragma once

#include <string>

#include "codegen/package/compiled.h"

namespace ingot::mlf {

// Both of the AOT executor's interfaces. In TVM they share the symbol `tvmgen_NAME_run`. Here the C
// interface has it, and the packed function is registered under that name, so one archive serves
// hand-written firmware and host-driven projects alike.
struct AotInterface {
  std::string header;  // tvmgen_NAME.h
  std::string source;  // To follow NAME.h and `header`.
  std::string main_signature;
};
AotInterface MakeAotInterface(const CompiledProgram& compiled);

}  // namespace ingot::mlf
