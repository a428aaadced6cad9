#pragma once

#include <string>

#include "codegen/package/compiled.h"
#include "codegen/package/weights.h"

namespace ingot {

// The text of NAME.c: the functions that NAME.h declares.
std::string ModelSource(const PlacedPrograms& programs);

}  // namespace ingot
