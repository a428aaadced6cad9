#pragma once

#include <string>

#include "codegen/package/compiled.h"
#include "codegen/package/weights.h"

namespace ingot {

// The text of NAME.json.
std::string ReportText(const PlacedPrograms& programs);

}  // namespace ingot
