#pragma once

#include <string>

#include "passes/import/context.h"

namespace ingot {

// Reports problems to `context`, or throws them. The result means nothing if `context` has failed.
Model ImportTflite(const Bytes& file, ImportContext& context);

// The supported operators, as a Markdown table.
std::string TfliteOperatorTable();

}  // namespace ingot
