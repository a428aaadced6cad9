#pragma once

#include <string>

#include "codegen/package/compiled.h"

namespace ingot {

// The text of NAME.h.
std::string HeaderSource(const CompiledProgram& compiled);

}  // namespace ingot
